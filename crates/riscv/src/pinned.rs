//! The constants that stay in registers throughout a program, since nearly every bounds check needs them. Each entry sets
//! them, and the isolation check knows them in the functions that [`Requirements::base`] has.

use planish_ir::{Function, Op, Program};
use planish_mach::{Reg, RegSet, Requirements, limit};

use crate::immediate::fits;
use crate::regs::{BIAS, LIMIT};
use crate::spec::LIMIT_BITS;

#[derive(Clone, Copy, Default)]
pub struct Pinned {
    /// For size it is the limit that most checks have. For speed it is a little less, so that it serves longer accesses too.
    pub limit: Option<u32>,
    /// What takes the first address off a guest's pointer.
    pub bias: Option<i32>,
}

fn bias(program: &Program) -> Option<i32> {
    Some(program.runtime.memories.first_address.wrapping_neg().cast_signed()).filter(|&bias| !fits(bias))
}

impl Pinned {
    pub fn choose(program: &Program, for_size: bool) -> Pinned {
        let lowered = |limit: u32| limit & !(u32::MAX >> LIMIT_BITS >> limit.leading_zeros());
        let limit = limit::most_common(program).map(|common| if for_size { common } else { lowered(common) });
        Pinned { limit, bias: limit.and(bias(program)) }
    }

    pub fn requirements(program: &Program) -> Requirements {
        let bias = bias(program);
        let is_near =
            |op| matches!((op, bias), (Op::Const(bits), Some(bias)) if fits((bits as i32).wrapping_sub(bias)));
        let takes_bias = |body: &Function| {
            let mut insts = body.blocks.values().flat_map(|block| &block.insts);
            insts.any(|&inst| body.op(inst) == Op::Add && is_near(body.op(body.args(inst)[1])))
        };
        limit::requirements(program, takes_bias)
    }

    /// Each register with its constant.
    pub fn iter(self) -> impl Iterator<Item = (Reg, i32)> {
        self.limit.map(|limit| (LIMIT, limit.cast_signed())).into_iter().chain(self.bias.map(|bias| (BIAS, bias)))
    }

    pub fn registers(self) -> RegSet {
        self.iter().map(|(reg, _)| reg).collect()
    }

    /// A register, and an immediate to add to it, that make the constant.
    pub fn near(self, value: i32) -> Option<(Reg, i32)> {
        self.iter().map(|(reg, held)| (reg, value.wrapping_sub(held))).find(|&(_, distance)| fits(distance))
    }

    pub fn holding(self, value: i32) -> Option<Reg> {
        self.iter().find(|&(_, held)| held == value).map(|(reg, _)| reg)
    }

    /// What a function may use, given whether it is one of [`Requirements::base`].
    pub fn only_if(self, has_them: bool) -> Pinned {
        if has_them { self } else { Pinned::default() }
    }
}
