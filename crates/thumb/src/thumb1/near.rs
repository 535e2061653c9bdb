//! Puts each thunk in front of the function that it jumps to, within the 2 KiB that a narrow branch reaches.
//!
//! A thunk's target may be a thunk too, so they form trees, which are laid out from the root backward. Where a target
//! would fall out of reach, a *hop* is inserted: a function that only jumps on.

use cranelift_entity::SecondaryMap;
use planish_ir::{Declaration, FuncId, Program};
use planish_mach::Routine;

use crate::emit;
use crate::inst::{Inst, Op};

/// Less than a narrow branch reaches by enough for a hop to each target on the way to the root.
const REACH: u32 = 2000;

fn target(insts: &[Inst]) -> Option<FuncId> {
    if let Op::NearJump(to) = insts.last()?.op { Some(to) } else { None }
}

/// With padding, literals and long branches to traps.
fn most_bytes(insts: &[Inst]) -> u32 {
    let bytes = |inst: &Inst| match inst.op {
        Op::Trap(..) => 6,
        Op::Literal { .. } | Op::Address { .. } => 12,
        _ => emit::size(&inst.op, false),
    };
    insts.iter().map(bytes).sum()
}

struct Placer<'a> {
    program: &'a mut Program,
    thunks: SecondaryMap<FuncId, Vec<Routine<Inst>>>,
    /// The functions so far, the last first.
    placed: Vec<Routine<Inst>>,
    /// For each function whose thunks are being placed: the nearest way to it, and the bytes placed in front of that.
    open: Vec<(FuncId, u32)>,
}

pub fn place(program: &mut Program, functions: Vec<Routine<Inst>>) -> Vec<Routine<Inst>> {
    let mut placer = Placer { program, thunks: SecondaryMap::new(), placed: Vec::new(), open: Vec::new() };
    let mut roots = Vec::new();
    for function in functions {
        target(&function.1).map_or(&mut roots, |to| &mut placer.thunks[to]).push(function);
    }
    for root in roots.into_iter().rev() {
        let id = root.0;
        placer.placed.push(root);
        placer.place_thunks_of(id);
    }
    placer.placed.reverse();
    placer.placed
}

impl Placer<'_> {
    /// It recurses no deeper than there are rounds of outlining.
    fn place_thunks_of(&mut self, id: FuncId) {
        let level = self.open.len();
        self.open.push((id, 0));
        for (thunk, mut insts) in std::mem::take(&mut self.thunks[id]) {
            let bytes = most_bytes(&insts);
            for at in 0..=level {
                let (way, distance) = self.open[at];
                if distance + bytes > REACH {
                    let name = format!("planish.hop.{}", self.placed.len());
                    let hop = self.program.declarations.push(Declaration::private(name, Vec::new(), Vec::new()));
                    self.push((hop, vec![Op::NearJump(way).into()]), 2);
                    self.open[at] = (hop, 0);
                }
            }
            insts.last_mut().expect("it ends in its jump").op = Op::NearJump(self.open[level].0);
            self.push((thunk, insts), bytes);
            self.place_thunks_of(thunk);
        }
        self.open.pop();
    }

    fn push(&mut self, function: Routine<Inst>, bytes: u32) {
        self.placed.push(function);
        self.open.iter_mut().for_each(|(_, distance)| *distance += bytes);
    }
}
