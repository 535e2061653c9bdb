//! Outlining: a run of instructions that the program repeats becomes a function, and each run a call.
//!
//! Calls and returns keep the flags and sp, so any run qualifies that has no label or branch and lies where lr is dead.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, FuncId, PassControl, PassInfo, Program};
use planish_mach::repeats::{self, ILLEGAL, OUTLINE};
use planish_mach::{At, Code, HOT_FREQUENCY, Options, RegSet, Routine};
use rustc_hash::FxHashMap;

use crate::emit;
use crate::inst::{CallOperands, Callee, Inst, Op};
use crate::regs::{IP, LR, PC, SP};

const CALL_BYTES: i64 = 4;
/// In warm code a run must be this much longer than a call, or the cycles that it loses are not worth the bytes. One that
/// needs no return of its own loses half as many.
const LEAST_WARM_GAIN: i64 = 10;
const LEAST_WARM_GAIN_WITHOUT_RETURN: i64 = 6;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Temperature {
    /// Any run that saves bytes is outlined.
    #[default]
    Cold,
    /// Only long runs are.
    Warm,
    /// None is.
    Hot,
}

/// That of each block.
pub fn temperatures<I>(code: &Code<I>, options: Options) -> SecondaryMap<Block, Temperature> {
    /// A block that runs less often than this per call is cold.
    const COLD: f32 = 2e-5;
    /// For size, a block that runs more often than this per call is too hot. For speed, all but cold ones are.
    const HOT_FOR_SIZE: f32 = 2.0;
    let temperature = |frequency: f32| match frequency {
        _ if frequency <= if options.is_counted { HOT_FREQUENCY } else { COLD } => Temperature::Cold,
        ..=HOT_FOR_SIZE if options.for_size && !options.is_counted => Temperature::Warm,
        _ => Temperature::Hot,
    };
    code.blocks.iter().map(|(block, data)| (block, temperature(data.frequency))).collect()
}

/// A function that is laid out.
pub struct Candidate {
    pub id: FuncId,
    pub insts: Vec<At<Inst>>,
    /// That of the code after each label.
    pub temperatures: SecondaryMap<Block, Temperature>,
}

/// One distinct instruction.
struct Kind {
    inst: Inst,
    bytes: i64,
    /// Whether the instruction must end a run, in which case the outlined function needs no return.
    ends: bool,
}

/// The whole program as a string of instructions, by their kinds.
#[derive(Default)]
struct Text {
    kinds: Vec<Kind>,
    numbers: Vec<u32>,
    /// Whether each is conditional.
    conditional: Vec<bool>,
    warm: Vec<bool>,
}

/// The pass, if the options have it.
pub fn pass(options: Options) -> Option<PassInfo> {
    (options.optimize && options.shares_code).then_some(OUTLINE)
}

pub fn run(
    program: &mut Program,
    functions: Vec<Candidate>,
    options: Options,
    control: &PassControl,
) -> Vec<Routine<At<Inst>>> {
    let plain = |functions: Vec<Candidate>| functions.into_iter().map(|it| (it.id, it.insts)).collect();
    if !pass(options).is_some_and(|pass| control.is_enabled(pass)) {
        return plain(functions);
    }
    let outlined = control.timed(OUTLINE.name, || {
        let text = Text::new(&functions);
        repeats::outline(program, plain(functions), &text)
    });
    let text = || outlined.iter().map(|(id, insts)| planish_mach::listing(program, *id, insts)).collect();
    control.print_after(OUTLINE.name, None, text);
    outlined
}

/// The instruction as it would stand in an outlined function, if it can.
fn as_kind(inst: &Inst) -> Option<Kind> {
    let mut inst = inst.clone();
    let touched = inst.touched();
    let mut bytes = i64::from(emit::size(&inst.op, inst.when.is_some()));
    let ends = match &mut inst.op {
        Op::Label(_) | Op::Jump(_) | Op::JumpIf(..) | Op::JumpIfZero { .. } | Op::JumpTable { .. } => return None,
        Op::JumpTo(_) | Op::TailCall(_) | Op::Trap(None, _) | Op::Undefined | Op::Push(_) => return None,
        Op::Call(..) => true,
        Op::Pop(regs) => regs.contains(PC).then_some(true)?,
        _ if (touched.reads | touched.writes).contains(LR) || touched.writes.contains(SP) => return None,
        Op::Check { free, .. } => {
            bytes = if free.is_empty() { 12 } else { 8 };
            *free = *free & RegSet::of(IP);
            false
        }
        _ => false,
    };
    Some(Kind { inst, bytes, ends })
}

/// Whether lr is live before each instruction.
pub fn link_register_live(insts: &[At<Inst>]) -> Vec<bool> {
    let touched: Vec<_> = insts.iter().map(|inst| inst.touched()).collect();
    let mut jumps: Vec<(Block, usize)> = Vec::new();
    // The worklist of positions where lr is live. Liveness spreads backward from each.
    let mut pending = Vec::new();
    for (at, inst) in insts.iter().enumerate() {
        match &inst.op {
            Op::Jump(to) | Op::JumpIf(_, to) | Op::JumpIfZero { to, .. } => jumps.push((*to, at)),
            Op::JumpTable { targets, .. } => jumps.extend(targets.iter().map(|&to| (to, at))),
            Op::TailCall(_) | Op::JumpTo(_) => pending.push(at),
            _ => {}
        }
        pending.extend(touched[at].reads.contains(LR).then_some(at));
    }
    jumps.sort_unstable();
    let passes_on = |&at: &usize| match insts[at].op {
        Op::Jump(_) | Op::JumpTable { .. } | Op::Trap(None, _) | Op::Undefined => false,
        Op::Label(_) | Op::JumpIf(..) | Op::JumpIfZero { .. } => true,
        _ => (touched[at].writes & (RegSet::of(LR) | RegSet::of(PC))).is_empty(),
    };
    let mut live = vec![false; insts.len()];
    while let Some(at) = pending.pop() {
        if std::mem::replace(&mut live[at], true) {
            continue;
        }
        if let Op::Label(label) = insts[at].op {
            let from_first = jumps[jumps.partition_point(|&(to, _)| to < label)..].iter();
            pending.extend(from_first.take_while(|&&(to, _)| to == label).map(|&(_, jump)| jump));
        }
        pending.extend(at.checked_sub(1).filter(passes_on));
    }
    live
}

impl Text {
    fn new(functions: &[Candidate]) -> Text {
        let mut text = Text::default();
        let mut known: FxHashMap<Inst, u32> = FxHashMap::default();
        for Candidate { insts, temperatures, .. } in functions {
            let mut temperature = Temperature::Cold;
            for (inst, is_live) in insts.iter().zip(link_register_live(insts)) {
                if let Op::Label(label) = inst.op {
                    temperature = temperatures[label];
                }
                let kind = if temperature == Temperature::Hot || is_live { None } else { as_kind(inst) };
                text.warm.push(temperature == Temperature::Warm);
                text.conditional.push(inst.when.is_some());
                text.numbers.push(kind.map_or(ILLEGAL, |kind| {
                    *known.entry(kind.inst.clone()).or_insert_with(|| {
                        text.kinds.push(kind);
                        text.kinds.len() as u32 - 1
                    })
                }));
            }
        }
        text.numbers.push(ILLEGAL);
        text.conditional.push(false);
        text
    }

    /// Whether a run that starts or ends here would split an `it` block. The isolation check forgets between two blocks.
    fn splits_block(&self, at: usize) -> bool {
        at > 0 && self.conditional[at - 1] && self.conditional[at]
    }

    fn kinds_of(&self, start: u32, length: usize) -> impl Iterator<Item = &Kind> {
        self.numbers[start as usize..][..length].iter().map(|&number| &self.kinds[number as usize])
    }

    fn is_worth_cycles(&self, start: u32, length: usize) -> bool {
        let kinds = || self.kinds_of(start, length);
        let least = if kinds().any(|kind| kind.ends) { LEAST_WARM_GAIN_WITHOUT_RETURN } else { LEAST_WARM_GAIN };
        kinds().map(|kind| kind.bytes).sum::<i64>() - CALL_BYTES >= least
    }
}

impl repeats::Text for Text {
    type Inst = Inst;

    fn numbers(&self) -> &[u32] {
        &self.numbers
    }

    fn ends(&self, number: u32) -> bool {
        self.kinds[number as usize].ends
    }

    fn gain(&self, start: u32, length: usize, places: usize) -> i64 {
        let kinds = || self.kinds_of(start, length);
        let bytes: i64 = kinds().map(|kind| kind.bytes).sum();
        // Alone in a function, a check shares neither its literal nor its branch to the trap.
        let unshared = |kind: &Kind| match kind.inst.op {
            Op::Check { .. } => 7,
            Op::Trap(..) | Op::Literal { .. } => 2,
            _ => 0,
        };
        let body = bytes + kinds().map(unshared).sum::<i64>() + if kinds().any(|kind| kind.ends) { 0 } else { 2 };
        places as i64 * (bytes - CALL_BYTES) - body
    }

    fn allows(&self, start: u32, length: usize) -> bool {
        (!self.warm[start as usize] || self.is_worth_cycles(start, length))
            && !self.splits_block(start as usize)
            && !self.splits_block(start as usize + length)
    }

    fn share(&self, start: u32, length: usize, id: FuncId) -> (Vec<Inst>, Inst) {
        let mut insts: Vec<Inst> = self.kinds_of(start, length).map(|kind| kind.inst.clone()).collect();
        let mut call = Op::Call(Callee::Direct(id), Box::<CallOperands>::default());
        match insts[length - 1].op {
            Op::Call(Callee::Direct(callee), _) => insts[length - 1].op = Op::TailCall(callee),
            Op::Call(Callee::Indirect(reg), _) => insts[length - 1].op = Op::JumpTo(reg),
            Op::Pop(_) => call = Op::TailCall(id),
            _ => insts.push(Op::JumpTo(LR).into()),
        }
        (insts, call.into())
    }
}
