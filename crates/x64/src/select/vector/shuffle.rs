//! Shuffles: one instruction where [`patterns`] finds one, and never more than three.

use planish_ir::{Lanes, Value};
use planish_mach::Reg;

use super::Selector;
use super::patterns::{self, ANY, Picks, ZERO, ZEROS};
use crate::inst::Simd::{self, *};
use crate::inst::{Operand, Shape};

/// An operand, which may still be a load to absorb.
#[derive(Clone, Copy)]
pub enum Input {
    Value(Value),
    Reg(Reg),
}

/// What `vpshufb` takes for a zero.
const CLEAR: u8 = 0x80;

impl Selector<'_> {
    pub(super) fn shuffle(&mut self, value: Value, [a, b]: [Value; 2], picks: u128) -> Reg {
        let picks = picks.to_le_bytes().map(|pick| pick % if a == b { 16 } else { 32 });
        self.pick_bytes(value, [a, b], picks)
    }

    pub(super) fn swizzle(&mut self, value: Value, a: Value, picks: Value) -> Reg {
        if let Some(picks) = self.bits_of(picks) {
            return self.pick_bytes(value, [a, a], picks.to_le_bytes().map(|pick| if pick < 16 { pick } else { ZERO }));
        }
        if self.is_below(picks, Lanes::I8, 4) {
            return self.apply2(Pshufb, a, picks);
        }
        // The saturating addition sets the top bit of indices from 16 up, and keeps the low four bits of the others.
        let (a, bias) = (self.reg(a), self.repeated(Lanes::I8, (CLEAR - 16).into()));
        let picks = self.apply_to(Paddusb, bias, picks, 0);
        self.op2(Pshufb, a, picks)
    }

    pub(super) fn permute(&mut self, a: Reg, picks: Picks) -> Reg {
        self.of_one(Input::Reg(a), picks)
    }

    fn pick_bytes(&mut self, value: Value, operands: [Value; 2], picks: Picks) -> Reg {
        let (demanded, is_zero) = (self.demanded(value), operands.map(|operand| self.bits_of(operand) == Some(0)));
        let picks = std::array::from_fn(|at| match picks[at] {
            _ if demanded >> at & 1 == 0 => ANY,
            pick if pick == ZERO || is_zero[usize::from(pick / 16)] => ZERO,
            pick => pick,
        });
        let [a, b] = operands.map(Input::Value);
        match (patterns::uses(&picks, 0), patterns::uses(&picks, 1)) {
            (false, false) => self.vector_constant(0),
            (true, false) => self.of_one(a, picks),
            (false, true) => self.of_one(b, picks.map(|pick| if pick < ZERO { pick - 16 } else { pick })),
            (true, true) => self.of_two([a, b], picks),
        }
    }

    fn input(&mut self, input: Input) -> Reg {
        match input {
            Input::Value(value) => self.reg(value),
            Input::Reg(reg) => reg,
        }
    }

    fn input_rm(&mut self, op: Simd, input: Input) -> Operand {
        match input {
            // A shift takes no memory, and `vinsertps` takes no lane of it but the first.
            Input::Value(value) if !matches!(op.shape(), Shape::Shift(_)) && op != Insertps => {
                self.vector_rm(op, value)
            }
            _ => self.input(input).into(),
        }
    }

    fn combine(&mut self, (op, imm): (Simd, u8), a: Input, b: Input) -> Reg {
        let (a, b) = (self.input(a), self.input_rm(op, b));
        self.op2_imm(op, a, b, imm)
    }

    fn of_one(&mut self, a: Input, picks: Picks) -> Reg {
        if patterns::fits(&picks, |at| at) {
            return self.input(a);
        }
        if let Some((op, imm)) = patterns::unary(&picks) {
            let src = self.input_rm(op, a);
            return self.op1_imm(op, src, imm);
        }
        if let Some(found) = patterns::binary(&picks, 0, 0) {
            let a = Input::Reg(self.input(a));
            return self.combine(found, a, a);
        }
        if patterns::uses(&picks, ZEROS) {
            let zero = Input::Reg(self.vector_constant(0));
            for (first, second, x, y) in [(ZEROS, 0, zero, a), (0, ZEROS, a, zero)] {
                if let Some(found) = patterns::binary(&picks, first, second) {
                    return self.combine(found, x, y);
                }
            }
        }
        if (0..16).zip(picks).all(|(at, pick)| pick == at || pick >= ZERO) {
            let kept = Input::Reg(self.bytes_where(picks, |pick| pick < ZERO));
            return self.combine((Pand, 0), kept, a);
        }
        self.table_lookup(a, picks, 0)
    }

    /// The bytes that are picked of one operand, and zeros for the rest.
    fn table_lookup(&mut self, a: Input, picks: Picks, operand: u8) -> Reg {
        let picks = picks.map(|pick| if pick / 16 == operand { pick % 16 } else { CLEAR });
        let (a, picks) = (self.input(a), self.vector_constant(u128::from_le_bytes(picks)));
        self.op2(Pshufb, a, picks)
    }

    fn bytes_where(&mut self, picks: Picks, test: impl Fn(u8) -> bool) -> Reg {
        self.vector_constant(u128::from_le_bytes(picks.map(|pick| if test(pick) { 0xff } else { 0 })))
    }

    pub(super) fn of_two(&mut self, [a, b]: [Input; 2], picks: Picks) -> Reg {
        for (first, second, x, y) in [(0, 1, a, b), (1, 0, b, a)] {
            if let Some(found) = patterns::binary(&picks, first, second) {
                return self.combine(found, x, y);
            }
        }
        // The blend that remains once each operand's bytes are in their final positions.
        let placed: Picks =
            std::array::from_fn(|at| if picks[at] < ZERO { picks[at] & 16 | at as u8 } else { picks[at] });
        if placed == picks && !patterns::uses(&picks, ZEROS) {
            let (mask, then, otherwise) =
                (self.bytes_where(picks, |pick| pick / 16 == 1), self.input_rm(Pblendvb, b), self.input(a));
            return self.choose_lanes(Pblendvb, mask, then, otherwise);
        }
        if let Some((op, imm, picks)) = patterns::gather(&picks) {
            let gathered = self.combine((op, imm), a, b);
            return self.permute(gathered, picks);
        }
        if let Some(found) = patterns::blend(&placed, 0, 1) {
            let [a, b] = [(a, 0), (b, 1)].map(|(input, operand)| {
                Input::Reg(self.of_one(input, picks.map(|pick| if pick / 16 == operand { pick % 16 } else { ANY })))
            });
            return self.combine(found, a, b);
        }
        let (a, b) = (self.table_lookup(a, picks, 0), self.table_lookup(b, picks, 1));
        self.op2(Por, a, b)
    }
}
