//! Removes the moves, constants, spills and reloads that would write what is there already.
//!
//! It numbers values forward through the blocks. Nothing is known at the head of a loop, or after a call.

use cranelift_entity::SecondaryMap;
use planish_ir::Block;
use planish_mach::{Code, MachInst, Reg};

use super::inst::Inst;
use crate::inst::{Address, Area, Flags, Op, Operand};
use crate::regs::LOW;

/// How many facts are kept, which keeps the time linear.
const MAX_FACTS: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Reg(Reg),
    Spill(u32),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Constant(u32),
    Anchor(u32),
    Numbered(u32),
}

/// The oldest is first.
#[derive(Clone, Default)]
struct Facts(Vec<(Place, Content)>);

impl Facts {
    fn set(&mut self, place: Place, content: Content) {
        self.0.retain(|it| it.0 != place);
        self.0.drain(..self.0.len().saturating_sub(MAX_FACTS));
        self.0.push((place, content));
    }

    fn number(&mut self, place: Place, numbers: &mut u32) -> Content {
        self.0.iter().find(|it| it.0 == place).map(|it| it.1).unwrap_or_else(|| {
            *numbers += 1;
            self.set(place, Content::Numbered(*numbers));
            Content::Numbered(*numbers)
        })
    }

    /// Follows an instruction, perhaps shortens it, and says whether it is needed.
    fn step(&mut self, inst: &mut Inst, numbers: &mut u32) -> bool {
        let (place, content) = match inst.op {
            Op::Constant { rd, bits } => (Place::Reg(rd), Content::Constant(bits)),
            Op::Anchor { rd, offset } => (Place::Reg(rd), Content::Anchor(offset)),
            Op::Mov { flags: Flags::Keep, rd, src: Operand::Reg(rm) } if LOW.contains(rd) && LOW.contains(rm) => {
                (Place::Reg(rd), self.number(Place::Reg(rm), numbers))
            }
            Op::Load { rt, address: Address::Stack(Area::Spills, at), .. } => {
                (Place::Reg(rt), self.number(Place::Spill(at), numbers))
            }
            Op::Store { rt, address: Address::Stack(Area::Spills, at), .. } => {
                (Place::Spill(at), self.number(Place::Reg(rt), numbers))
            }
            _ => {
                let (writes, is_call) = (inst.touched().writes, matches!(inst.op, Op::Call(..) | Op::Fuel(_)));
                let keeps_some = !is_call || inst.is_preserving_call();
                self.0.retain(|it| keeps_some && !matches!(it.0, Place::Reg(reg) if writes.contains(reg)));
                return true;
            }
        };
        if self.0.contains(&(place, content)) {
            return false;
        }
        if let Op::Constant { rd, bits: 256.. } | Op::Anchor { rd, .. } = inst.op
            && let Some(&(Place::Reg(holder), _)) =
                self.0.iter().find(|it| it.1 == content && matches!(it.0, Place::Reg(_)))
        {
            inst.op = Op::mov(rd, holder);
        }
        self.set(place, content);
        true
    }
}

pub fn remove_reloads(code: &mut Code<Inst>) {
    let (cfg, mut at_exit, mut numbers) = (code.cfg(), SecondaryMap::<Block, Facts>::new(), 0);
    for &block in &cfg.order {
        let mut facts = cfg.preds(block).first().map(|&pred| at_exit[pred].clone()).unwrap_or_default();
        facts.0.retain(|fact| cfg.preds(block).iter().all(|&pred| at_exit[pred].0.contains(fact)));
        code.blocks[block].insts.retain_mut(|inst| facts.step(inst, &mut numbers));
        at_exit[block] = facts;
    }
}
