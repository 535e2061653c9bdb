//! Aligns the heads of loops, so that a short one is fetched at once.

use cranelift_entity::SecondaryMap;
use planish_ir::Block;

use planish_mach::At;

use crate::inst::Inst;

const LOOP_ALIGNMENT: u8 = 16;
/// The least frequency, per call, of the back edges of a loop that is aligned.
const HOT: f32 = 1.0;
/// The least share of a loop header's runs that must come from back edges, since other entries may run the padding.
const LEAST_SHARE: f32 = 0.5;

pub fn align_loops(insts: Vec<At<Inst>>, frequencies: &SecondaryMap<Block, f32>) -> Vec<At<Inst>> {
    let mut from_behind: SecondaryMap<Block, Option<f32>> = SecondaryMap::new();
    let mut frequency = 0.0;
    for inst in &insts {
        match inst.inst {
            Inst::Label(block) => (from_behind[block], frequency) = (Some(0.0), frequencies[block]),
            Inst::Jump(_, to) => from_behind[to] = from_behind[to].map(|so_far| so_far + frequency),
            _ => {}
        }
    }
    let mut out = Vec::with_capacity(insts.len());
    for inst in insts {
        if let Inst::Label(block) = *inst
            && from_behind[block] >= Some(HOT.max(LEAST_SHARE * frequencies[block]))
        {
            out.push(Inst::Align(LOOP_ALIGNMENT).into());
        }
        out.push(inst);
    }
    out
}
