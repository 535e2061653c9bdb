//! Routines that check and make one access of the guest's, at any alignment. Code for size calls them.
//!
//! Each takes the guest's address in r3, and a value to store in ip. It loads r3, and changes no other low register. The
//! isolation check follows each call through the routine, as it does for outlined code.

use cranelift_entity::{EntityRef, SecondaryMap};
use planish_ir::{Block, FuncId, Program, SoleMemory, Trap};
use planish_mach::{At, Options, Reg, RegSet, Routine, stubs};
use rayon::prelude::*;

use super::expand::{constant, sum};
use super::inst::{alu, movs};
use super::limit::{self, LIMIT};
use super::routes::{Router, Routes};
use crate::inst::{Address, Alu, Cond, Inst, Op, Operand, Shift, Width};
use crate::regs::{CONTEXT, IP, LR, r};

/// Few calls have so many arguments, so loading one seldom displaces another.
pub const ADDRESS: Reg = r(3);
pub const CLOBBERS: RegSet = RegSet::of(ADDRESS).union(RegSet::of(IP)).union(RegSet::of(LR));
/// What a routine may push.
pub const STACK_BYTES: u32 = 4;

const SPARE: Reg = r(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Accessor {
    pub stores: bool,
    pub bytes: u8,
}

impl Accessor {
    pub const LOAD_WORD: Accessor = Accessor { stores: false, bytes: 4 };

    fn all() -> impl Iterator<Item = Accessor> {
        [1, 2, 4].into_iter().flat_map(|bytes| [false, true].map(|stores| Accessor { stores, bytes }))
    }

    /// With fewer calls than this, the routine takes more bytes than it saves.
    fn least_calls(self) -> usize {
        match self.bytes {
            1 => 6,
            2 => 4,
            _ => 1,
        }
    }
}

/// The accessors of a program, and their uses.
#[derive(Default)]
pub struct Accessors {
    declared: Vec<(Accessor, FuncId)>,
    pub routes: SecondaryMap<FuncId, Routes>,
}

impl Accessors {
    pub fn declare(program: &mut Program, options: Options) -> Accessors {
        let memories = program.runtime.memories;
        let Some(memory) = memories.sole.filter(|it| it.least >= 4 && options.shares_code) else {
            return Accessors::default();
        };
        // A function that cannot trap may have no frame for a trap to return to.
        let is_served = |id, body| options.of(program, id).for_size && limit::has_bounds_check(body);
        let bodies = Vec::from_iter(program.functions().filter(|&(id, body)| is_served(id, body)));
        let route = |has: &(dyn Fn(Accessor) -> bool + Sync)| -> Vec<(FuncId, Routes)> {
            let router = |function| Router { function, memory, first_address: memories.first_address, has };
            bodies.par_iter().map(|&(id, body)| (id, router(body).run())).collect()
        };
        let calls = |routes: &[(FuncId, Routes)], accessor| {
            routes.iter().flat_map(|(_, it)| it.accesses.values()).filter(|it| it.accessor == accessor).count()
        };
        let hoped = route(&|accessor| accessor.bytes <= 4);
        let worthy = Vec::from_iter(Accessor::all().filter(|&it| calls(&hoped, it) >= it.least_calls()));
        let routes = route(&|accessor| worthy.contains(&accessor));
        let declare = |accessor @ Accessor { stores, bytes }| {
            let name = format!("checked_{}{}", if stores { "store" } else { "load" }, 8 * bytes);
            (accessor, stubs::declare(program, &name))
        };
        let declared = worthy.into_iter().filter(|&it| calls(&routes, it) > 0).map(declare).collect();
        Accessors { declared, routes: routes.into_iter().collect() }
    }

    pub fn function(&self, accessor: Accessor) -> FuncId {
        self.declared.iter().find(|it| it.0 == accessor).expect("each that has a route is declared").1
    }

    pub fn functions(&self) -> impl Iterator<Item = FuncId> {
        self.declared.iter().map(|it| it.1)
    }

    /// `held` is what the limit register holds.
    pub fn code(&self, program: &Program, held: Option<u32>) -> Vec<Routine<At<Inst>>> {
        let memories = program.runtime.memories;
        let Some(memory) = memories.sole else { return Vec::new() };
        let code = |Accessor { stores, bytes }| {
            let (save, restore) = match stores {
                true => (Op::Push(RegSet::of(SPARE)), Op::Pop(RegSet::of(SPARE))),
                false => (Op::mov(IP, SPARE), Op::mov(SPARE, IP)),
            };
            let access = if stores { store(bytes) } else { load(bytes) };
            let check = check(memory, memories.first_address, bytes.into(), held);
            [vec![save], check, access, vec![restore, Op::JumpTo(LR)]].concat()
        };
        self.declared.iter().map(|&(accessor, id)| (id, code(accessor).into_iter().map(At::from).collect())).collect()
    }
}

/// Leaves the distance from the memory's first byte.
fn check(memory: SoleMemory, first_address: u32, bytes: u32, held: Option<u32>) -> Vec<Op> {
    let mut ops = Vec::new();
    if first_address != 0 {
        ops.extend(constant(SPARE, first_address));
        ops.push(alu(Alu::Sub, ADDRESS, ADDRESS, Operand::Reg(SPARE)));
    }
    let (limit, beyond) = match memory.size {
        Some(size) => {
            ops.extend(sum(SPARE, CONTEXT, size.offset as u32));
            ops.push(Op::Load { width: Width::Word, rt: SPARE, address: Address::Offset(SPARE, 0) });
            ops.push(alu(Alu::Sub, SPARE, SPARE, Operand::Imm(bytes)));
            (SPARE, Cond::Hi)
        }
        None if held == Some(memory.capacity - bytes) => (LIMIT, Cond::Hi),
        None => {
            ops.extend(constant(SPARE, memory.capacity - bytes + 1));
            (SPARE, Cond::Hs)
        }
    };
    ops.extend([Op::cmp(ADDRESS, Operand::Reg(limit)), Op::Trap(Some(beyond), Trap::MemoryOutOfBounds)]);
    ops
}

fn shift(rd: Reg, rm: Reg, shift: Shift, count: u8) -> Op {
    movs(rd, Operand::Shifted(rm, shift, count))
}

fn to_native() -> Op {
    alu(Alu::Add, ADDRESS, CONTEXT, Operand::Reg(ADDRESS))
}

/// The isolation check knows this test, with the two ways that follow it, by their bytes.
fn by_alignment(between: Option<Op>, in_bytes: Vec<Op>, whole: Op) -> Vec<Op> {
    let [aligned, done] = [0, 1].map(Block::new);
    let test = [to_native(), shift(SPARE, ADDRESS, Shift::Lsl, 30)].into_iter().chain(between);
    let rest = [Op::Jump(done), Op::Label(aligned), whole, Op::Label(done)];
    test.chain([Op::JumpIf(Cond::Eq, aligned)]).chain(in_bytes).chain(rest).collect()
}

fn load(bytes: u8) -> Vec<Op> {
    let byte = |rt, offset| Op::Load { width: Width::U8, rt, address: Address::Offset(ADDRESS, offset) };
    let append = |rd, high, offset| {
        [shift(high, high, Shift::Lsl, 8), byte(SPARE, offset), alu(Alu::Add, rd, high, Operand::Reg(SPARE))]
    };
    match bytes {
        1 => vec![Op::Load { width: Width::U8, rt: ADDRESS, address: Address::Indexed(CONTEXT, ADDRESS, 0) }],
        2 => {
            let sum = alu(Alu::Add, ADDRESS, ADDRESS, Operand::Reg(SPARE));
            vec![to_native(), byte(SPARE, 1), byte(ADDRESS, 0), shift(SPARE, SPARE, Shift::Lsl, 8), sum]
        }
        _ => {
            let high = r(1);
            let mut in_bytes = vec![Op::Push(RegSet::of(high)), byte(high, 3)];
            in_bytes.extend([append(high, high, 2), append(high, high, 1), append(ADDRESS, high, 0)].concat());
            in_bytes.push(Op::Pop(RegSet::of(high)));
            let whole = Op::Load { width: Width::Word, rt: ADDRESS, address: Address::Offset(ADDRESS, 0) };
            by_alignment(None, in_bytes, whole)
        }
    }
}

fn store(bytes: u8) -> Vec<Op> {
    let store = |width, address| Op::Store { width, rt: SPARE, address };
    let byte = |offset| store(Width::U8, Address::Offset(ADDRESS, offset));
    let higher = (1..bytes.into()).flat_map(|offset| [shift(SPARE, SPARE, Shift::Lsr, 8), byte(offset)]);
    let (value, in_bytes) = (Op::mov(SPARE, IP), Vec::from_iter([byte(0)].into_iter().chain(higher)));
    match bytes {
        1 => vec![value, store(Width::U8, Address::Indexed(CONTEXT, ADDRESS, 0))],
        2 => [vec![to_native(), value], in_bytes].concat(),
        _ => by_alignment(Some(value), in_bytes, store(Width::Word, Address::Offset(ADDRESS, 0))),
    }
}
