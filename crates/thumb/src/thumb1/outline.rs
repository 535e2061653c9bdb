//! Outlining for Thumb-1. It takes several rounds, since the calls that one leaves form new repeats.
//!
//! A run that ends in a call becomes a *thunk*, which jumps to the callee from [nearby](super::near). A run with calls
//! before its end saves lr. Those must be of *helpers*, which do not mind where the stack pointer is.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, FuncId, Linkage, Loops, PassControl, Program};
use planish_mach::repeats::{self, ILLEGAL, OUTLINE};
use planish_mach::{At, Code, MachInst, Options, RegSet, Routine};
use rustc_hash::{FxHashMap, FxHashSet};

use super::frame::REACH;
use crate::emit;
use crate::inst::{Address, Alu, CallOperands, Callee, Inst, Op, Operand};
use crate::outline::{Candidate, Temperature, link_register_live, pass};
use crate::regs::{LR, PC, SP};

/// What an outlined function may push.
pub const STACK_BYTES: u32 = 4;

const CALL_BYTES: i64 = 4;

/// Gains are counted in so many parts of a byte.
const PARTS: i64 = 16;

/// A run that gains no more is not worth its cycles, and may lose the gain to padding.
const LEAST_GAIN: i64 = 2 * PARTS;

const ROUNDS: usize = 4;

/// Where a call of a function may stand in a run.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Callable {
    #[default]
    Last,
    /// A helper.
    Anywhere,
    /// Millicode, which the isolation check knows only as the target of a `bl`.
    WithLinkSaved,
}

/// One distinct instruction.
struct Kind {
    inst: Inst,
    bytes: i64,
    call: Option<Callable>,
    /// If it makes a large constant, what that takes on average where it stands, in parts of a byte.
    shared: Option<i64>,
}

/// How an outlined function ends.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Return,
    Jump,
    Pop,
}

/// The whole program as a string of instructions, by their kinds.
#[derive(Default)]
struct Text {
    kinds: Vec<Kind>,
    numbers: Vec<u32>,
    warm: Vec<bool>,
    /// Not for speed, where the cold code with helpers is that for misaligned addresses, which some programs run often.
    may_save_link: bool,
}

/// For size, a warm block is one of a tight loop, and none is hot.
pub fn temperatures<I: MachInst>(code: &Code<I>, options: Options) -> SecondaryMap<Block, Temperature> {
    if !options.for_size || options.is_counted {
        return crate::outline::temperatures(code, options);
    }
    let (loops, mut temperatures) = (Loops::new(&code.cfg()), SecondaryMap::new());
    let is_call = |inst: &At<I>| !inst.clobbers().is_empty() && !inst.is_preserving_call();
    for found in loops.all.values().filter(|it| it.children.is_empty()) {
        if !found.own_blocks.iter().flat_map(|&block| &code.blocks[block].insts).any(is_call) {
            found.own_blocks.iter().for_each(|&block| temperatures[block] = Temperature::Warm);
        }
    }
    temperatures
}

pub fn run(
    program: &mut Program,
    functions: Vec<Candidate>,
    mut callables: SecondaryMap<FuncId, Callable>,
    options: Options,
    control: &PassControl,
) -> Vec<Routine<At<Inst>>> {
    let (mut routines, temperatures): (Vec<_>, Vec<_>) =
        functions.into_iter().map(|it| ((it.id, it.insts), it.temperatures)).unzip();
    if !pass(options).is_some_and(|pass| control.is_enabled(pass)) {
        return routines;
    }
    let mut outlined = Vec::new();
    for _ in 0..ROUNDS {
        let new = control.timed(OUTLINE.name, || {
            let mut text = Text { may_save_link: options.for_size, ..Text::default() };
            let constants = count_constants(&routines);
            let mut known = FxHashMap::default();
            for ((_, insts), temperatures) in routines.iter().zip(&temperatures) {
                let mut temperature = Temperature::Cold;
                for (inst, is_live) in insts.iter().zip(link_register_live(insts)) {
                    temperature = if let Op::Label(label) = inst.op { temperatures[label] } else { temperature };
                    let is_open = temperature != Temperature::Hot && !is_live;
                    let kind = is_open.then(|| as_kind(inst, program, &callables)).flatten();
                    text.push(kind, temperature == Temperature::Warm, &mut known);
                }
            }
            text.push(None, false, &mut known);
            for kind in &mut text.kinds {
                let Some(&(uses, literals)) = large_constant(&kind.inst).and_then(|bits| constants.get(&bits)) else {
                    continue;
                };
                kind.shared = Some((PARTS * kind.bytes).min(2 * PARTS + 4 * PARTS * literals / uses));
            }
            routines = repeats::outline(program, std::mem::take(&mut routines), &text);
            routines.split_off(temperatures.len())
        });
        if new.is_empty() {
            break;
        }
        for (number, (id, insts)) in (outlined.len()..).zip(&new) {
            program.declarations[*id].name = format!("planish.outlined.{number}");
            let is_plain = |inst: &At<Inst>| match inst.op {
                Op::NearJump(to) => callables[to] == Callable::Anywhere,
                Op::JumpTo(to) => to == LR,
                _ => !inst.touched().reads.contains(SP),
            };
            callables[*id] = if insts.iter().all(is_plain) { Callable::Anywhere } else { Callable::Last };
        }
        outlined.extend(new);
    }
    routines.extend(outlined);
    let text = || routines.iter().map(|(id, insts)| planish_mach::listing(program, *id, insts)).collect();
    control.print_after(OUTLINE.name, None, text);
    routines
}

fn large_constant(inst: &Inst) -> Option<u32> {
    if let Op::Literal { bits, .. } | Op::Mov { src: Operand::Imm(bits @ 256..), .. } = inst.op {
        Some(bits)
    } else {
        None
    }
}

/// For each large constant, its uses, and about how many literals they would need.
fn count_constants(functions: &[Routine<At<Inst>>]) -> FxHashMap<u32, (i64, i64)> {
    /// About so many instructions share a pool.
    const SPAN: usize = 350;
    let mut counts: FxHashMap<u32, (i64, i64)> = FxHashMap::default();
    for span in functions.iter().flat_map(|(_, insts)| insts.chunks(SPAN)) {
        let mut seen = FxHashSet::default();
        for bits in span.iter().filter_map(|inst| large_constant(inst)) {
            let (uses, literals) = counts.entry(bits).or_default();
            (*uses, *literals) = (*uses + 1, *literals + i64::from(seen.insert(bits)));
        }
    }
    counts
}

/// Makes an instruction reach the same slot when lr has been pushed. Fails if it uses the stack pointer in another way.
fn below_link(op: &mut Op) -> Option<()> {
    match op {
        Op::Load { address: Address::Offset(SP, offset), .. }
        | Op::Store { address: Address::Offset(SP, offset), .. } => {
            *offset += STACK_BYTES as i32;
            (*offset <= REACH as i32).then_some(())
        }
        Op::Alu { op: Alu::Add, rn: SP, src: Operand::Imm(offset), .. } => {
            *offset += STACK_BYTES;
            (*offset <= REACH).then_some(())
        }
        _ => (!Inst::from(op.clone()).touched().reads.contains(SP)).then_some(()),
    }
}

/// The instruction as it would stand in an outlined function, if it can.
fn as_kind(inst: &Inst, program: &Program, callables: &SecondaryMap<FuncId, Callable>) -> Option<Kind> {
    let (touched, mut op) = (inst.touched(), inst.op.clone());
    let call = match &mut op {
        Op::Label(_) | Op::Jump(_) | Op::JumpIf(..) | Op::JumpIfZero { .. } | Op::JumpTable { .. } => return None,
        Op::JumpTo(_) | Op::TailCall(_) | Op::Trap(None, _) | Op::Undefined => return None,
        Op::Call(Callee::Indirect(_), _) => Some(Callable::Last),
        Op::Call(Callee::Direct(callee), _) => {
            (program.declarations[*callee].linkage == Linkage::Local).then_some(Some(callables[*callee]))?
        }
        _ if (touched.reads | touched.writes).contains(LR) || touched.writes.contains(SP) => return None,
        op => below_link(&mut op.clone()).map(|()| None)?,
    };
    Some(Kind { bytes: emit::size(&op, false).into(), inst: op.into(), call, shared: None })
}

impl Text {
    fn push(&mut self, kind: Option<Kind>, is_warm: bool, known: &mut FxHashMap<Inst, u32>) {
        self.warm.push(is_warm);
        self.numbers.push(kind.map_or(ILLEGAL, |kind| {
            *known.entry(kind.inst.clone()).or_insert_with(|| {
                self.kinds.push(kind);
                self.kinds.len() as u32 - 1
            })
        }));
    }

    fn kinds_of(&self, start: u32, length: usize) -> impl DoubleEndedIterator<Item = &Kind> {
        self.numbers[start as usize..][..length].iter().map(|&number| &self.kinds[number as usize])
    }

    /// `None` if the run cannot be outlined.
    fn ending(&self, start: u32, length: usize) -> Option<Ending> {
        let mut calls = self.kinds_of(start, length).rev().map(|kind| kind.call);
        match (calls.next()?, calls.any(|call| call.is_some())) {
            (None, false) => Some(Ending::Return),
            (Some(Callable::Last | Callable::Anywhere), false) => Some(Ending::Jump),
            (Some(Callable::Last), true) => None,
            _ => self.may_save_link.then_some(Ending::Pop),
        }
    }
}

impl repeats::Text for Text {
    type Inst = Inst;

    fn numbers(&self) -> &[u32] {
        &self.numbers
    }

    fn ends(&self, number: u32) -> bool {
        self.kinds[number as usize].call == Some(Callable::Last)
    }

    fn gain(&self, start: u32, length: usize, places: usize) -> i64 {
        let Some(ending) = self.ending(start, length) else { return 0 };
        // In its function, a branch to a trap is likely to be narrow.
        let cost = |kind: &Kind| match kind.inst.op {
            Op::Literal { .. } => (kind.bytes, kind.bytes + 1),
            Op::Trap(..) => (2, 6),
            Op::Call(Callee::Direct(_), _) if ending == Ending::Jump => (CALL_BYTES, 2),
            _ => (kind.bytes, kind.bytes),
        };
        let parts = |kind: &Kind| (kind.shared.unwrap_or(PARTS * cost(kind).0), cost(kind).1);
        let (inside, alone) = self.kinds_of(start, length).map(parts).fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1));
        let frame = match ending {
            Ending::Jump => 0,
            Ending::Return => 2,
            Ending::Pop => 4,
        };
        places as i64 * (inside - PARTS * CALL_BYTES) - PARTS * (alone + frame) - LEAST_GAIN
    }

    /// In a tight loop, only a jump is worth its cycles.
    fn allows(&self, start: u32, length: usize) -> bool {
        !self.warm[start as usize] || self.ending(start, length) == Some(Ending::Jump)
    }

    fn share(&self, start: u32, length: usize, id: FuncId) -> (Vec<Inst>, Inst) {
        let mut ops = Vec::from_iter(self.kinds_of(start, length).map(|kind| kind.inst.op.clone()));
        match (self.ending(start, length), &ops[length - 1]) {
            (Some(Ending::Jump), &Op::Call(Callee::Direct(callee), _)) => ops[length - 1] = Op::NearJump(callee),
            (Some(Ending::Jump), &Op::Call(Callee::Indirect(reg), _)) => ops[length - 1] = Op::JumpTo(reg),
            (Some(Ending::Pop), _) => {
                ops.iter_mut().for_each(|op| below_link(op).expect("each kind allows it"));
                ops.insert(0, Op::Push(RegSet::of(LR)));
                ops.push(Op::Pop(RegSet::of(PC)));
            }
            _ => ops.push(Op::JumpTo(LR)),
        }
        let operands = CallOperands { clobbers: RegSet::of(LR), ..CallOperands::default() };
        (ops.into_iter().map(Inst::from).collect(), Op::Call(Callee::Direct(id), Box::new(operands)).into())
    }
}
