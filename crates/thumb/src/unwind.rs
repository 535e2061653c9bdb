//! How a trap leaves: the frames of catching functions, and the stubs that checks branch to.
//!
//! A catching function saves every register that its caller keeps, with the instance's unwind and stack limit
//! fields, and points the unwind field at them. It returns, and a trap leaves, by the same shared code, which
//! restores all that with the result in r0. An import gets the caller's r9 from that frame.
//!
//! Where a trap calls a handler, entries catch only if the program changes any of [`LOST_TO_THE_HOST`]. A trap then
//! unwinds to the entry, and goes to the handler from there.

use cranelift_entity::SecondaryMap;
use planish_ir::{ContextSource, FuncId, Function, Program, Trap, TrapExit};
use planish_mach::stubs::Exits;
use planish_mach::{Needs, Options, Reg, RegSet, stubs};

use crate::emit::{Code, Unit};
use crate::frame::{add_in_steps, saved_doubles};
use crate::fuel::Gauge;
use crate::inst::{Address, Alu, Flags, FuelOp, Inst, Op, Operand, Width};
use crate::regs::{CONTEXT, IP, LR, PC, PLATFORM, SP, r, s};

/// What the host relies on while our frames are still there: r9 in any of its code, and the doubles after a `longjmp`,
/// since newlib's does not restore them.
pub const LOST_TO_THE_HOST: RegSet = RegSet::of(PLATFORM).union(RegSet::range(s(16), s(31)));

/// The stub by which a catching function returns, where a trap calls a handler.
pub const RETURN_STUB: &str = "return";

pub struct Unwinder {
    exit: TrapExit,
    /// The offsets of the fields that a catching function saves, the unwind field first.
    fields: Vec<i32>,
    /// The core registers that it saves, but for lr.
    kept: RegSet,
    doubles: RegSet,
    /// They take the code in r0.
    pub exits: Exits,
    /// The code by which a catching function returns.
    pub returns_by: FuncId,
    pub catches: SecondaryMap<FuncId, bool>,
    /// Whether the program changes r9.
    pub lends_platform_register: bool,
    pub gauge: Option<Gauge>,
}

/// Which functions may come to run code of the host's: an import, or the trap handler.
pub fn reach_the_host(program: &Program, needs: &Needs) -> SecondaryMap<FuncId, bool> {
    let leaves = |body: &Function| body.may_trap() || body.ops().any(|op| program.leaves_by(op));
    needs.graph.spread_to_callers(program, leaves, |_| true)
}

/// The address of a field, and the instructions that must come first. They may set `spare`.
fn field(offset: i32, spare: Reg) -> (Vec<Op>, Address) {
    match offset {
        -255..4096 => (Vec::new(), Address::Offset(CONTEXT, offset)),
        ..-255 => (add_in_steps(spare, CONTEXT, Alu::Sub, offset.unsigned_abs()), Address::Offset(spare, 0)),
        _ => (add_in_steps(spare, CONTEXT, Alu::Add, offset.unsigned_abs()), Address::Offset(spare, 0)),
    }
}

fn load_field(rt: Reg, offset: i32) -> impl Iterator<Item = Op> {
    let (before, address) = field(offset, rt);
    before.into_iter().chain([Op::Load { width: Width::Word, rt, address }])
}

fn store_field(rt: Reg, offset: i32, spare: Reg) -> impl Iterator<Item = Op> {
    let (before, address) = field(offset, spare);
    before.into_iter().chain([Op::Store { width: Width::Word, rt, address }])
}

impl Unwinder {
    /// `written` are the registers that any function writes.
    pub fn declare(
        program: &mut Program,
        needs: &Needs,
        written: RegSet,
        gauge: Option<Gauge>,
        options: Options,
    ) -> Unwinder {
        let mut catches: SecondaryMap<_, _> = program.declarations.iter().map(|(id, it)| (id, it.catches)).collect();
        let entry_frame = program.entry_frame.filter(|_| !(written & LOST_TO_THE_HOST).is_empty());
        if entry_frame.is_some() {
            for (id, _) in reach_the_host(program, needs).iter().filter(|&(_, &reaches)| reaches) {
                catches[id] = program.declarations[id].context != ContextSource::Caller;
            }
        }
        let fields = stubs::caught_fields(program).into_iter().chain(entry_frame).collect();
        let exits = Exits::declare(program);
        let reserved = if options.reserves_platform_register { RegSet::of(PLATFORM) } else { RegSet::EMPTY };
        Unwinder {
            exit: program.trap_exit,
            fields,
            kept: RegSet::range(r(4), r(11)) - reserved,
            doubles: saved_doubles(written),
            exits,
            returns_by: entry_frame.map_or(exits.leave, |_| stubs::declare(program, RETURN_STUB)),
            catches,
            lends_platform_register: written.contains(PLATFORM),
            gauge,
        }
    }

    /// Loads r9 with what the innermost entry found there.
    pub fn lend_platform_register(&self) -> impl Iterator<Item = Op> {
        let below = self.carriers().len() + self.doubles.len() + (self.kept & RegSet::range(r(0), r(8))).len();
        let address = Address::Offset(PLATFORM, 4 * below as i32);
        load_field(PLATFORM, self.fields[0]).chain([Op::Load { width: Width::Word, rt: PLATFORM, address }])
    }

    /// The registers that carry the fields to and from the stack: an odd number, to keep it aligned.
    fn carriers(&self) -> RegSet {
        RegSet::range(r(4), r(if self.fields.len() > 1 { 6 } else { 4 }))
    }

    pub fn catch_bytes(&self) -> u32 {
        4 * (self.kept.len() + 1 + self.doubles.len() + self.carriers().len()) as u32
    }

    /// The start of a catching function, around the instructions that set its context.
    pub fn catch(&self, set_context: Vec<Op>) -> Vec<Op> {
        let mut ops = vec![Op::Push(self.kept | RegSet::of(LR))];
        ops.extend((!self.doubles.is_empty()).then_some(Op::Push(self.doubles)));
        ops.extend(set_context);
        ops.extend(self.carriers().iter().zip(&self.fields).flat_map(|(reg, &offset)| load_field(reg, offset)));
        ops.extend([Op::Push(self.carriers()), Op::mov(r(4), SP)]);
        ops.extend(self.fields.iter().take(1).flat_map(|&unwind| store_field(r(4), unwind, r(5))));
        ops
    }

    /// Gives up every frame of the innermost call from the host, and pops its return address into `link`.
    fn unwind(&self, scratch: Reg, link: Reg) -> Vec<Op> {
        let mut ops: Vec<Op> = load_field(scratch, self.fields[0]).collect();
        ops.extend([Op::mov(SP, scratch), Op::Pop(self.carriers())]);
        let carried = self.carriers().iter().zip(&self.fields);
        ops.extend(carried.flat_map(|(reg, &offset)| store_field(reg, offset, scratch)));
        ops.extend((!self.doubles.is_empty()).then_some(Op::Pop(self.doubles)));
        ops.push(Op::Pop(self.kept | RegSet::of(link)));
        ops
    }

    fn leave_code(&self) -> Vec<Op> {
        match self.exit {
            TrapExit::Call(handler) if self.fields.is_empty() => {
                let align = Op::alu(Alu::Bic, r(1), r(1), Operand::Imm(7));
                vec![Op::mov(r(1), SP), align, Op::mov(SP, r(1)), Op::TailCall(handler)]
            }
            TrapExit::Call(handler) => self.unwind(r(1), LR).into_iter().chain([Op::TailCall(handler)]).collect(),
            TrapExit::Unwind(_) => self.unwind(r(1), PC),
        }
    }

    /// Puts the stubs that `functions` use in their midst, where conditional branches reach them best.
    pub fn add_stubs(&self, program: &mut Program, mut functions: Vec<Code>) -> Unit {
        let insts = || functions.iter().flat_map(|function| &function.insts);
        let trap = |inst: &Inst| if let Op::Trap(_, trap) = inst.op { Some(trap) } else { None };
        let traps = stubs::declare_traps(program, insts().filter_map(trap));
        let leaves = insts().any(|inst| inst.op == Op::TailCall(self.exits.leave));
        let code = |id, ops: Vec<Op>| Code { id, insts: ops.into_iter().map(Inst::from).collect() };
        let stub = |(trap, &id): (&Trap, &FuncId)| {
            let set_code = Op::Mov { flags: Flags::Any, rd: r(0), src: Operand::Imm(trap.code()) };
            code(id, vec![set_code, Op::TailCall(self.exits.trap)])
        };
        let store_fuel = || self.gauge.into_iter().flat_map(|gauge| gauge.expand(FuelOp::Store));
        let leave = (leaves || !traps.is_empty() || self.gauge.is_some())
            .then(|| code(self.exits.leave, store_fuel().chain(self.leave_code()).collect()));
        // A result of 64 bits has r1.
        let returns = (self.returns_by != self.exits.leave)
            .then(|| code(self.returns_by, store_fuel().chain(self.unwind(IP, PC)).collect()));
        let shim = self.gauge.map(|gauge| gauge.shim(self.exits.trap));
        let middle = functions.len() / 2;
        functions.splice(middle..middle, traps.iter().map(stub).chain(shim).chain(leave).chain(returns));
        Unit { functions, trap_stubs: traps }
    }
}
