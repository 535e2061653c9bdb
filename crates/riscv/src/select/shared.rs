//! The accesses that code for size leaves to shared stubs, each with its bounds check if it has one of its own.

use cranelift_entity::SecondaryMap;
use planish_ir::{self as ir, Access, Block, Cfg, Function, Loops, Trap, Type, Value};
use planish_mach::convention::Binding;
use planish_mach::{RegSet, limit};
use rustc_hash::FxHashMap;

use super::Selector;
use super::memory::width;
use crate::access::{NOT_NEGATIVE, SharedAccess};
use crate::immediate::{fits, split};
use crate::inst::{CallOperands, Inst};
use crate::regs::{A5, RA, T2};

/// How many additions are looked through.
const MAX_TERMS: usize = 6;
/// In a longer loop, the bytes of checks in line are too many.
const LONGEST_TIGHT_LOOP: usize = 100;

#[derive(Default)]
pub struct Sharing {
    /// The check that comes before an access, with no other access or effect between them.
    checks: FxHashMap<Value, Value>,
    /// The blocks of short innermost loops that make no call, where time goes.
    is_tight: SecondaryMap<Block, bool>,
    /// The check that an access has most lately taken with it.
    pub latest_check: Option<Value>,
}

impl Sharing {
    pub fn of(function: &Function) -> Sharing {
        let mut sharing = Sharing::default();
        for block in function.blocks.values() {
            let mut check = None;
            for &inst in &block.insts {
                match function.op(inst) {
                    ir::Op::Load(_) | ir::Op::Store(_) => sharing.checks.extend(check.take().map(|it| (inst, it))),
                    op if op.has_effect() => check = Some(inst),
                    _ => {}
                }
            }
        }
        for found in Loops::new(&Cfg::new(function)).all.values().filter(|found| found.children.is_empty()) {
            let mut insts = found.own_blocks.iter().flat_map(|&block| &function.blocks[block].insts);
            let is_tight =
                insts.clone().count() <= LONGEST_TIGHT_LOOP && !insts.any(|&inst| function.op(inst).is_call());
            found.own_blocks.iter().for_each(|&block| sharing.is_tight[block] = is_tight);
        }
        sharing
    }
}

/// A value as a variable, a constant and perhaps the context.
#[derive(Clone, Copy)]
struct Sum {
    base: Value,
    constant: i32,
    has_context: bool,
}

impl Selector<'_> {
    fn as_sum(&self, value: Value) -> Sum {
        let step = |sum: &Sum| {
            let (ir::Op::Add, &[a, b]) = self.def(sum.base) else { return None };
            [(a, b), (b, a)].into_iter().find_map(|(base, term)| {
                let anchor = self.anchor_of(term).filter(|_| !sum.has_context);
                let constant = sum.constant.wrapping_add(anchor.or(self.constant_of(term))?);
                let has_context = sum.has_context || anchor.is_some();
                (!self.function.op(base).is_floating()).then_some(Sum { base, constant, has_context })
            })
        };
        let whole = Sum { base: value, constant: 0, has_context: false };
        std::iter::successors(Some(whole), step).take(MAX_TERMS).last().unwrap_or(whole)
    }

    /// The limit and the address of the access's own check, and how far above that address the pointer lies in memory.
    fn own_check(&self, inst: Value) -> Option<(u32, Value, i32)> {
        let check = *self.shared.checks.get(&inst)?;
        let (limit, address) = limit::as_check(self.function, check).or_else(|| match self.def(check) {
            (ir::Op::TrapIf(Trap::MemoryOutOfBounds), &[test]) => match self.def(test) {
                (ir::Op::LtS, &[address, zero]) if self.function.as_constant(zero) == Some(0) => {
                    (self.function.ty(address) == Type::I32).then_some((NOT_NEGATIVE, address))
                }
                _ => None,
            },
            _ => None,
        })?;
        let (checked, accessed) = (self.as_sum(address), self.as_sum(self.function.args(inst)[0]));
        let is_same = checked.base == accessed.base && accessed.has_context && !checked.has_context;
        is_same.then(|| (limit, address, accessed.constant.wrapping_sub(checked.constant)))
    }

    /// Selects the access as a call of a stub, if that is best.
    pub(super) fn shared_access(&mut self, inst: Value, access: Access) -> bool {
        let (args, is_aligned) = (self.function.args(inst), access.align >= access.bytes);
        let (value, is_store) = (args.get(1).copied().unwrap_or(inst), args.len() > 1);
        let check = self.own_check(inst);
        // No other code takes a halfword that may be misaligned.
        let is_best = match is_aligned {
            // A test of the sign is short, and the frame that it serves has its native address in a register.
            true => check.is_some_and(|(limit, ..)| limit != NOT_NEGATIVE) && !self.shared.is_tight[self.block],
            false => self.for_size || access.bytes == 2,
        };
        let whole = Access { align: access.bytes, signed: access.signed || is_store, ..access };
        let is_word = self.function.ty(value).bits() == 32 && self.class(value) == planish_mach::Class::Int;
        let Some(width) = width(self.class(value), whole).filter(|_| is_best && is_word) else { return false };

        let (sum, offset) = match check {
            Some((_, address, above)) => {
                self.shared.latest_check = self.shared.checks.get(&inst).copied();
                (Sum { has_context: true, ..self.as_sum(address) }, above.wrapping_add(access.offset))
            }
            None => {
                let sum = self.as_sum(args[0]);
                (Sum { constant: sum.constant.wrapping_add(access.offset), ..sum }, 0)
            }
        };
        // The caller adds what varies from one access to the next, and the stub what most have in common.
        let first = self.program.runtime.memories.first_address.cast_signed();
        let own = match sum.constant {
            constant if fits(constant.wrapping_add(first)) && !fits(constant) => constant.wrapping_add(first),
            constant => split(constant).1,
        };
        let (addend, limit) = (sum.constant.wrapping_sub(own), check.map(|(limit, ..)| limit));
        let shared = SharedAccess {
            addend,
            is_biased: self.pinned.bias == Some(addend),
            limit,
            adds_context: sum.has_context,
            offset,
            width,
            is_store,
            is_aligned,
        };
        let bind = |value, at| Binding { value, at, ty: Type::I32 };
        let mut operands = CallOperands { clobbers: RegSet::of(RA) | RegSet::of(T2), ..CallOperands::default() };
        operands.uses.push(bind(self.sum(sum.base, own), T2));
        if is_store { &mut operands.uses } else { &mut operands.defs }.push(bind(self.reg(value), A5));
        if !is_store {
            operands.clobbers.insert(A5);
        }
        self.emit(Inst::Access(Box::new(shared), Box::new(operands)));
        true
    }
}
