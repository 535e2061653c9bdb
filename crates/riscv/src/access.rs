//! A guest's accesses in code for size. Each is a call of a stub, which all accesses of its kind share.
//!
//! A stub takes an address in t2, finishes and checks it, and loads or stores a5. It returns through ra, since only such a
//! call can be compressed. The isolation check takes it for outlined code.

use planish_ir::{FuncId, Program, Trap};
use planish_mach::{At, Finished, RegSet, Routine, stubs};
use rustc_hash::FxHashMap;

use crate::backend::Riscv;
use crate::immediate;
use crate::inst::{CallOperands, Callee, Inst};
use crate::millicode::{Library, Millicode};
use crate::op::{Alu, Cond, Op, Test, Width};
use crate::pinned::Pinned;
use crate::regs::{A5, BIAS, CONTEXT, RA, T1, T2, ZERO};

/// The limit that a test of the sign has.
pub const NOT_NEGATIVE: u32 = i32::MAX.cast_unsigned();

/// The steps of a stub, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SharedAccess {
    pub addend: i32,
    /// Whether [`BIAS`] holds the addend.
    pub is_biased: bool,
    /// The highest address that does not trap.
    pub limit: Option<u32>,
    pub adds_context: bool,
    pub offset: i32,
    pub width: Width,
    pub is_store: bool,
    pub is_aligned: bool,
}

impl SharedAccess {
    /// A function that checks against a limit has the pinned registers.
    fn code(self, pinned: Pinned, millicode: Library) -> Vec<Inst> {
        let add = |amount| immediate::add(T2, T2, amount).into_iter().map(Inst::Op);
        let mut insts = match self.is_biased {
            true => vec![Op::reg(Alu::Add, T2, T2, BIAS).into()],
            false => Vec::from_iter(add(self.addend)),
        };
        if self.limit == Some(NOT_NEGATIVE) {
            insts.push(Inst::Trap(Some(Test::new(Cond::Lt, T2, ZERO)), Trap::MemoryOutOfBounds));
        } else if let Some(limit) = self.limit.map(u32::cast_signed) {
            let (steps, bound) = match pinned.near(limit) {
                Some((reg, 0)) => (Default::default(), reg),
                Some((reg, distance)) => (immediate::add(T1, reg, distance), T1),
                None => (immediate::constant(T1, limit), T1),
            };
            insts.extend(steps.into_iter().map(Inst::Op));
            insts.push(Inst::Trap(Some(Test::new(Cond::Ltu, bound, T2)), Trap::MemoryOutOfBounds));
        }
        insts.extend(self.adds_context.then(|| Op::reg(Alu::Add, T2, T2, CONTEXT).into()));
        if self.width == Width::Word && !self.is_aligned {
            let routine = millicode.function(if self.is_store { Millicode::StoreA5 } else { Millicode::LoadA5 });
            insts.extend(add(self.offset).chain([Inst::TailCall(Callee::Direct(routine))]));
            return insts;
        }
        let offset = if (-2048..2047).contains(&self.offset) { self.offset } else { 0 };
        insts.extend(add(self.offset.wrapping_sub(offset)));
        let load = |width, rd, at| Op::Load { width, rd, base: T2, offset: offset + at };
        let store = |width, rs, at| Op::Store { width, rs, base: T2, offset: offset + at };
        let ops = match (self.is_store, self.is_aligned) {
            (false, true) => vec![load(self.width, A5, 0)],
            (true, true) => vec![store(self.width, A5, 0)],
            (false, false) => vec![
                load(if self.width == Width::I16 { Width::I8 } else { Width::U8 }, A5, 1),
                load(Width::U8, T1, 0),
                Op::imm(Alu::Sll, A5, A5, 8),
                Op::reg(Alu::Add, A5, A5, T1),
            ],
            (true, false) => vec![store(Width::I8, A5, 0), Op::imm(Alu::Srl, T1, A5, 8), store(Width::I8, T1, 1)],
        };
        insts.extend(ops.into_iter().map(Inst::Op).chain([Inst::Ret(RA)]));
        insts
    }
}

/// Makes each [`Inst::Access`] a call, and returns the stubs.
pub fn call_stubs(
    program: &mut Program,
    functions: &mut [Finished<Riscv>],
    pinned: Pinned,
    millicode: Library,
) -> Vec<Routine<At<Inst>>> {
    let (mut known, mut made) = (FxHashMap::<SharedAccess, FuncId>::default(), Vec::new());
    for At { inst, .. } in functions.iter_mut().flat_map(|function| &mut function.insts) {
        let Inst::Access(access, _) = inst else { continue };
        let stub = *known.entry(**access).or_insert_with(|| match access.code(pinned, millicode) {
            insts if let [Inst::TailCall(Callee::Direct(routine))] = insts[..] => routine,
            insts => {
                let id = stubs::declare(program, &format!("access.{}", made.len()));
                made.push((id, insts.into_iter().map(At::from).collect()));
                id
            }
        });
        *inst =
            Inst::Call(Callee::Direct(stub), Box::new(CallOperands { clobbers: RegSet::of(RA), ..Default::default() }));
    }
    made
}
