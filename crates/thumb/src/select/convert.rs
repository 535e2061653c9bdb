//! Moves a call's floats between core and float registers, where the convention puts them in the other bank.
//!
//! A function with doubles allocates only whole double registers, so there two singles may have to share one.

use planish_ir::Value;
use planish_mach::convention::{Binding, Location};
use planish_mach::select::{Incoming, Select};
use planish_mach::{Class, Reg};

use super::Selector;
use crate::inst::{Inst, Op};
use crate::regs::FLOAT;

fn next(reg: Reg) -> Reg {
    Reg::from_index(reg.index() + 1)
}

/// The even single of the double register that holds `reg`.
fn double_of(reg: Reg) -> Reg {
    Reg::from_index(reg.index() & !1)
}

impl Selector<'_> {
    pub(super) fn pass_converted(&mut self, value: Value, location: Location, uses: &mut Vec<Binding>) {
        let (ty, regs, is_core) = (self.function.ty(value), self.regs(value), self.class(value) == Class::Int);
        let bind = |value, at| Binding { value, at, ty };
        match location {
            Location::Reg(first) if is_core && FLOAT.contains(first) => {
                for (word, to) in regs.into_iter().zip([first, next(first)]) {
                    uses.push(bind(self.transfer(Class::Single, word), to));
                }
            }
            Location::Reg(to) if !is_core && !FLOAT.contains(to) => {
                uses.push(bind(self.transfer(Class::Int, regs[0]), to))
            }
            Location::Pair(low, high) if !is_core => {
                let (lo, hi) = (self.temp(), self.temp());
                self.emit(Op::FromDouble { lo, hi, rm: regs[0] });
                uses.extend([bind(lo, low), bind(hi, high)]);
            }
            Location::Reg(to) if !is_core && self.has_doubles && double_of(to) != to => {
                // The convention fills singles upward, so the one below is an argument too.
                let low = uses.iter_mut().find(|used| used.at == double_of(to)).expect("it was placed before");
                let rd = self.code.new_reg(Class::Double);
                self.emit(Op::JoinSingles { rd, tied: std::mem::replace(&mut low.value, rd), high: regs[0] });
            }
            _ => uses.extend(self.bindings(value, location)),
        }
    }

    pub(super) fn receive_converted(&mut self, value: Value, location: Location, incoming: &mut Incoming<Inst>) {
        let (ty, regs, is_core) = (self.function.ty(value), self.regs(value), self.class(value) == Class::Int);
        let Incoming { values, defs, after, .. } = incoming;
        let shares_double = |reg: Reg| values.iter().any(|&(_, other)| other == Location::Reg(next(double_of(reg))));
        let mut arrives = |class, at: Reg| match defs.iter().find(|def| def.at == at) {
            Some(def) => def.value,
            None => {
                defs.push(Binding { value: self.code.new_reg(class), at, ty });
                defs[defs.len() - 1].value
            }
        };
        let rd = regs[0];
        let op = match location {
            Location::Reg(first) if is_core && FLOAT.contains(first) => {
                let words = regs.into_iter().zip([first, next(first)]);
                return after
                    .extend(words.map(|(rd, from)| Inst::from(Op::Transfer { rd, rm: arrives(Class::Single, from) })));
            }
            Location::Reg(from) if !is_core && !FLOAT.contains(from) => {
                Op::Transfer { rd, rm: arrives(Class::Int, from) }
            }
            Location::Pair(low, high) if !is_core => {
                Op::ToDouble { rd, lo: arrives(Class::Int, low), hi: arrives(Class::Int, high) }
            }
            Location::Reg(from) if !is_core && self.has_doubles && shares_double(from) => {
                Op::SplitDouble { rd, rm: arrives(Class::Double, double_of(from)), high: from != double_of(from) }
            }
            _ => return defs.extend(self.bindings(value, location)),
        };
        after.push(op.into());
    }
}
