//! Removes the checks that cannot fail, and derives facts from the remaining checks.

use planish_ir::{Op, Trap, Type, Value};

use super::{Simplifier, key};
use crate::facts::Facts;
use crate::rules::Rewriter;

impl Simplifier<'_> {
    pub(super) fn trap_if(&mut self, inst: Value, trap: Trap) -> Option<Trap> {
        let condition = self.function.args(inst)[0];
        match self.knowledge.truth(self.function, condition) {
            Some(fails) => return fails.then_some(trap),
            None if self.is_outside_range(condition) => return None,
            None => self.insts.push(inst),
        }
        self.knowledge.assume(self.function, condition, false);
        None
    }

    pub(super) fn bounds(&mut self, inst: Value, memory: u32, least: u32) -> Option<Trap> {
        let &[address, extent, size] = self.function.args(inst) else { unreachable!("a check has three arguments") };
        let ty = self.function.ty(address);
        let [of_address, of_extent, of_size] =
            [address, extent, size].map(|value| self.knowledge.recomputed(self.function, value, 0));
        let (smallest, largest) = (u128::from(of_size.umin.max(least.into())), u128::from(of_size.umax));
        if u128::from(of_address.umin) + u128::from(of_extent.umin) > largest {
            return Some(Trap::MemoryOutOfBounds);
        }
        // Memory never shrinks, so a check need not be repeated, whatever size it was against.
        let key = key(Op::Bounds { memory, least }, ty, &[address, extent]);
        let repeats = self.numbered.get(&key).is_some_and(|&(_, home)| self.dominators.dominates(home, self.block));
        // Extents are remembered for the first memory only.
        let covered = memory == 0 && self.knowledge.extent(address).is_some_and(|bytes| bytes >= of_extent.umax);
        if repeats || covered || u128::from(of_address.umax) + u128::from(of_extent.umax) <= smallest {
            return None;
        }
        // If only a negative address can fail, test the sign, which is cheaper. That also beats guard pages on targets
        // that need a probe for each store, since one test covers a whole frame.
        let signed = match self.function.args(address) {
            &[narrow]
                if self.function.op(address) == Op::ExtendU
                    && self.context.target.memory.stores_tear
                    && largest <= 1 << 31 =>
            {
                narrow
            }
            _ => address,
        };
        let highest = self.knowledge.recomputed(self.function, signed, 0).smax;
        let highest = u128::try_from(highest).map(|address| address + u128::from(of_extent.umax));
        if self.lowering.is_some() && highest.is_ok_and(|end| end <= smallest) {
            let zero = self.function.constant(self.function.ty(signed), 0);
            // The address has its access too, so no rule may test something else in its place.
            self.uses[signed] += 1;
            let negative = self.build(Op::LtS, Type::I32, &[signed, zero]);
            let check = &mut self.function.values[inst];
            (check.op, check.args) = (Op::TrapIf(Trap::MemoryOutOfBounds), [negative][..].into());
            return self.trap_if(inst, Trap::MemoryOutOfBounds);
        }
        self.insts.push(inst);
        self.checked[address] = true;
        self.numbered.insert(key, (inst, self.block));
        if memory == 0 && of_size.constant().is_none() {
            self.knowledge.set_extent(address, self.knowledge.extent(address).unwrap_or(0).max(of_extent.umin));
        }
        self.knowledge.refine(self.function, address, Facts::unsigned(ty, 0, of_size.umax - of_extent.umin));
        self.knowledge.refine(self.function, extent, Facts::unsigned(ty, 0, of_size.umax - of_address.umin));
        None
    }
}
