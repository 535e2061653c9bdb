//! What can be outlined, and what that saves.
//!
//! Outlined code is called through ra where that is free, since only such a call can be compressed. Elsewhere it returns
//! through t0, which is free between instructions, so a run may save ra or move sp. A run that leaves its function is
//! jumped to.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, FuncId, Program};
use planish_mach::repeats::{self, ILLEGAL};
use planish_mach::{At, Finished, Flow, HOT_FREQUENCY, MachBlock, MachInst, Options, RegSet, Routine};
use rustc_hash::FxHashMap;

use crate::backend::Riscv;
use crate::emit::veneers::{SHORT_REACH, VENEER_BYTES};
use crate::inst::{Callee, Inst};
use crate::op::{Alu, Op};
use crate::regs::{RA, SCRATCH, T0};

const CALL_BYTES: i64 = 4;
const SHORT_CALL_BYTES: i64 = 2;
/// The code that one veneer serves, before outlining shrinks it.
const VENEER_SPAN: i64 = 3 * SHORT_REACH;
/// A block that runs less often than this per call is cold. For speed, only those are outlined from.
const COLD: f32 = 2e-5;
const HOT_FOR_SIZE: f32 = 2.0;

pub fn is_hot(block: &MachBlock<Inst>, options: Options) -> bool {
    // One more jump matters little beside a call.
    let calls = || block.insts.iter().any(|inst| matches!(inst.inst, Inst::Call(..) | Inst::Access(..)));
    match options {
        Options { is_counted: true, .. } => block.frequency > HOT_FREQUENCY,
        Options { for_size: true, .. } => block.frequency > HOT_FOR_SIZE && !calls(),
        _ => block.frequency > COLD,
    }
}

/// One distinct instruction.
struct Kind {
    inst: Inst,
    bytes: i64,
    /// Whether ra holds nothing before it, and is not named in it.
    spares_ra: bool,
}

#[derive(Default)]
struct Text {
    kinds: Vec<Kind>,
    numbers: Vec<u32>,
    /// An estimate of where each instruction lies.
    offsets: Vec<u32>,
    /// Whether each instruction is the second of two shifts that the isolation check takes as one step.
    is_joined: Vec<bool>,
    has_veneers: bool,
}

fn named(inst: &Inst) -> RegSet {
    let mut named = RegSet::EMPTY;
    inst.clone().visit(|&mut reg, _, _| named.insert(reg));
    named
}

/// Whether ra is live before each instruction.
fn needs_ra(insts: &[At<Inst>]) -> Vec<bool> {
    let (mut needs, mut at_label) = (vec![false; insts.len()], SecondaryMap::<Block, bool>::new());
    // Only a jump back can need another round. If those never settle, ra counts as live throughout.
    for _ in 0..8 {
        let (mut is_live, mut has_changed) = (false, false);
        for (At { inst, .. }, needs) in insts.iter().zip(&mut needs).rev() {
            is_live = match inst {
                &Inst::Label(block) => {
                    has_changed |= std::mem::replace(&mut at_label[block], is_live) != is_live;
                    is_live
                }
                &Inst::Jump(to) => at_label[to],
                Inst::JumpTable { targets, .. } => targets.iter().any(|&to| at_label[to]),
                Inst::Ret(_) | Inst::RetPointer(_) | Inst::TailCall(_) => true,
                Inst::Trap(None, _) | Inst::Op(Op::Unimp) => false,
                &Inst::JumpIf(_, to) => is_live || at_label[to],
                _ => is_live && !inst.writes().contains(RA),
            };
            inst.clone().visit(|&mut reg, role, _| is_live |= reg == RA && !role.is_def());
            *needs = is_live;
        }
        if !has_changed {
            return needs;
        }
    }
    vec![true; insts.len()]
}

pub fn outline(program: &mut Program, functions: Vec<Finished<Riscv>>, options: Options) -> Vec<Routine<At<Inst>>> {
    let mut text = Text { has_veneers: options.for_size, ..Text::default() };
    let (mut known, mut offset) = (FxHashMap::<(&Inst, bool), u32>::default(), 0);
    for Finished { insts, details: hot_blocks, .. } in &functions {
        let (mut is_hot, mut shifted) = (false, None);
        for (At { inst, .. }, needs_ra) in insts.iter().zip(needs_ra(insts)) {
            is_hot = inst.as_label().map_or(is_hot, |block| hot_blocks.contains(&block));
            let push = |kind| (text.kinds.len() as u32, text.kinds.push(kind)).0;
            let number = || as_kind(inst, needs_ra).map_or(ILLEGAL, push);
            let number = if is_hot { ILLEGAL } else { *known.entry((inst, needs_ra)).or_insert_with(number) };
            text.numbers.push(number);
            text.offsets.push(offset);
            offset += inst.bytes();
            text.is_joined
                .push(matches!(*inst, Inst::Op(Op::Imm { op: Alu::Srl | Alu::Sra, rs1, .. }) if shifted == Some(rs1)));
            shifted = if let Inst::Op(Op::Imm { op: Alu::Sll, rd, .. }) = *inst { Some(rd) } else { None };
        }
    }
    text.numbers.push(ILLEGAL);
    text.is_joined.push(false);
    repeats::outline(program, functions.into_iter().map(|function| (function.id, function.insts)).collect(), &text)
}

fn as_kind(inst: &Inst, needs_ra: bool) -> Option<Kind> {
    let bytes = match inst {
        Inst::Label(_) | Inst::Jump(_) | Inst::JumpIf(..) | Inst::JumpTable { .. } | Inst::Check { .. } => return None,
        Inst::Millicode(..) | Inst::RetPointer(_) | Inst::Trap(None, _) | Inst::Op(Op::Unimp) => return None,
        _ if !(named(inst) & SCRATCH).is_empty() => return None,
        Inst::Call(Callee::Direct(_), _) => SHORT_CALL_BYTES,
        _ => inst.bytes().into(),
    };
    Some(Kind { inst: inst.clone(), bytes, spares_ra: !needs_ra && !named(inst).contains(RA) })
}

/// Moves each routine after the first `own` to just behind the function that has its middle call.
pub fn among_callers(functions: Vec<Routine<At<Inst>>>, own: usize) -> Vec<Routine<At<Inst>>> {
    let mut callers: FxHashMap<FuncId, Vec<usize>> = functions[own..].iter().map(|it| (it.0, Vec::new())).collect();
    for (position, (_, insts)) in functions[..own].iter().enumerate() {
        for inst in insts {
            if let Inst::Call(Callee::Direct(to), _) | Inst::TailCall(Callee::Direct(to)) | Inst::Outlined(to) =
                inst.inst
            {
                callers.get_mut(&to).into_iter().for_each(|callers| callers.push(position));
            }
        }
    }
    let mut numbered = Vec::from_iter(functions.into_iter().enumerate());
    numbered.sort_by_key(|(own, (id, _))| *callers.get(id).and_then(|all| all.get(all.len() / 2)).unwrap_or(own));
    numbered.into_iter().map(|(_, function)| function).collect()
}

/// How outlined code is reached.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Link {
    Jump,
    Ra,
    T0,
}

impl Text {
    fn kinds_of(&self, start: u32, length: usize) -> impl Iterator<Item = &Kind> {
        self.numbers[start as usize..][..length].iter().map(|&number| &self.kinds[number as usize])
    }

    fn link(&self, start: u32, length: usize) -> Option<Link> {
        match self.kinds[self.numbers[start as usize + length - 1] as usize].inst {
            Inst::TailCall(_) | Inst::Ret(_) => Some(Link::Jump),
            _ if self.kinds_of(start, length).all(|kind| kind.spares_ra) => Some(Link::Ra),
            Inst::Call(..) => None,
            _ => Some(Link::T0),
        }
    }

    /// The bytes of the calls from these places, with their veneers.
    fn bytes_of_calls(&self, mut starts: &[u32]) -> i64 {
        let mut bytes = 0;
        let is_small = i64::from(self.offsets[self.offsets.len() - 1]) < VENEER_SPAN;
        while let Some(&first) = starts.first() {
            let is_near =
                |&start: &u32| i64::from(self.offsets[start as usize] - self.offsets[first as usize]) < VENEER_SPAN;
            let count = starts.partition_point(is_near);
            let by_veneer = count as i64 * SHORT_CALL_BYTES + if is_small { 0 } else { VENEER_BYTES };
            bytes += by_veneer.min(count as i64 * CALL_BYTES);
            starts = &starts[count..];
        }
        bytes
    }
}

impl repeats::Text for Text {
    type Inst = Inst;

    fn numbers(&self) -> &[u32] {
        &self.numbers
    }

    fn ends(&self, number: u32) -> bool {
        matches!(self.kinds[number as usize].inst, Inst::Call(..) | Inst::TailCall(_) | Inst::Ret(_))
    }

    fn gain(&self, start: u32, length: usize, places: usize) -> i64 {
        let Some(link) = self.link(start, length) else { return 0 };
        let call = if link != Link::T0 && self.has_veneers { SHORT_CALL_BYTES } else { CALL_BYTES };
        let bytes: i64 = self.kinds_of(start, length).map(|kind| kind.bytes).sum();
        let traps = self.kinds_of(start, length).filter(|kind| matches!(kind.inst, Inst::Trap(..))).count();
        // Without veneers, a check that is alone in a function shares no jump to its trap.
        let unshared = if self.has_veneers { 0 } else { 4 * traps as i64 };
        let back = if self.ends(self.numbers[start as usize + length - 1]) { 0 } else { 2 };
        places as i64 * (bytes - call) - (bytes + unshared + back)
    }

    fn gain_at(&self, starts: &[u32], length: usize) -> i64 {
        let Some(&first) = starts.first() else { return 0 };
        let is_short = self.has_veneers && self.link(first, length) != Some(Link::T0);
        let longer = if is_short { self.bytes_of_calls(starts) - starts.len() as i64 * SHORT_CALL_BYTES } else { 0 };
        self.gain(first, length, starts.len()) - longer
    }

    fn allows(&self, start: u32, length: usize) -> bool {
        !self.is_joined[start as usize] && !self.is_joined[start as usize + length]
    }

    fn share(&self, start: u32, length: usize, id: FuncId) -> (Vec<Inst>, Inst) {
        let mut insts = Vec::from_iter(self.kinds_of(start, length).map(|kind| kind.inst.clone()));
        let link = self.link(start, length).expect("a run with none gains nothing");
        match (&insts[length - 1], link) {
            (_, Link::Jump) => {}
            (&Inst::Call(callee, _), _) => insts[length - 1] = Inst::TailCall(callee),
            _ => insts.push(Inst::Ret(if link == Link::Ra { RA } else { T0 })),
        }
        let call = match link {
            Link::Jump => Inst::TailCall(Callee::Direct(id)),
            Link::Ra => Inst::Call(Callee::Direct(id), Box::default()),
            Link::T0 => Inst::Outlined(id),
        };
        (insts, call)
    }
}
