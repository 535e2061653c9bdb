//! The Advanced SIMD instructions as the assembler reads them.

use std::fmt::{self, Display, Formatter, from_fn};

use planish_mach::Reg;

use super::print::{name, numbered};
use crate::immediate::{self, Pattern};
use crate::inst::{RegView, Size};
use crate::neon::{Elem, Form, LaneAccess, LaneTransfer, Neon, NeonOp};

const LETTERS: [char; 5] = ['b', 'h', 's', 'd', 'q'];

/// A register as lanes of `1 << log` bytes: all of it, or half.
fn lanes(reg: Reg, log: usize, whole: bool) -> impl Display {
    from_fn(move |f| write!(f, "{}.{}{}", numbered('v', reg), (if whole { 16 } else { 8 }) >> log, LETTERS[log]))
}

impl Display for Neon {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Neon { op, elem, high, rd, rn, rm, imm, lane, .. } = *self;
        let (log, letter) = (elem as usize, LETTERS[elem as usize]);
        let all = |reg| lanes(reg, log, high || !op.form().has_half_operand());
        let (wide, general) = (|reg| lanes(reg, log + 1, true), |reg| name(reg, RegView::Int(elem.size())));
        let one = |reg, lane| from_fn(move |f| write!(f, "{}.{letter}[{lane}]", numbered('v', reg)));
        if op == NeonOp::Orr && rn == rm {
            return write!(f, "mov {}, {}", all(rd), all(rn));
        }
        write!(f, "{}{} ", op.name(), if high { "2" } else { "" })?;
        match op.form() {
            Form::Three => write!(f, "{}, {}, {}", all(rd), all(rn), all(rm)),
            Form::Table => write!(f, "{}, {{{}}}, {}", all(rd), all(rn), all(rm)),
            Form::Window => write!(f, "{}, {}, {}, #{imm}", all(rd), all(rn), all(rm)),
            Form::ByLane => write!(f, "{}, {}, {}", all(rd), all(rn), one(rm, imm)),
            Form::Two => write!(f, "{}, {}", all(rd), all(rn)),
            Form::WithZero => write!(f, "{}, {}, #{}", all(rd), all(rn), if op.is_float() { "0.0" } else { "0" }),
            Form::Long => write!(f, "{}, {}, {}", wide(rd), all(rn), all(rm)),
            Form::Wide => write!(f, "{}, {}, {}", wide(rd), wide(rn), all(rm)),
            Form::Lengthen | Form::Pairs => write!(f, "{}, {}", wide(rd), all(rn)),
            Form::Narrow => write!(f, "{}, {}", all(rd), wide(rn)),
            Form::Across => write!(f, "{}, {}", numbered(letter, rd), all(rn)),
            Form::Left | Form::Right => write!(f, "{}, {}, #{imm}", all(rd), all(rn)),
            Form::LeftLong => write!(f, "{}, {}, #{imm}", wide(rd), all(rn)),
            Form::LaneToAll => write!(f, "{}, {}", all(rd), one(rn, imm)),
            Form::LaneToLane => write!(f, "{}, {}", one(rd, lane), one(rn, imm)),
            Form::LaneToScalar => write!(f, "{}, {}", numbered(letter, rd), one(rn, imm)),
            Form::LaneToGeneral => write!(f, "{}, {}", general(rd), one(rn, imm)),
            Form::GeneralToAll => write!(f, "{}, {}", all(rd), general(rn)),
            Form::GeneralToLane => write!(f, "{}, {}", one(rd, lane), general(rn)),
            Form::ToF16 => write!(f, "{}, {}", numbered('h', rd), numbered('s', rn)),
            Form::FromF16 => write!(f, "{}, {}", numbered('s', rd), numbered('h', rn)),
        }
    }
}

impl Display for LaneTransfer {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (log, rt) = (self.elem as usize, numbered('v', self.rt));
        match self.access {
            LaneAccess::LoadAll => write!(f, "ld1r {{{}}}", lanes(self.rt, log, true)),
            LaneAccess::Load(lane, _) => write!(f, "ld1 {{{rt}.{}}}[{lane}]", LETTERS[log]),
            LaneAccess::Store(lane) => write!(f, "st1 {{{rt}.{}}}[{lane}]", LETTERS[log]),
        }?;
        write!(f, ", [{}]", name(self.base, RegView::Int(Size::X)))
    }
}

pub fn vector_imm(rd: Reg, bits: u64, both: bool, f: &mut Formatter) -> fmt::Result {
    let all = |elem: Elem| lanes(rd, elem as usize, both);
    let op = |inverted| if inverted { "mvni" } else { "movi" };
    match immediate::vector(bits) {
        Some((Pattern::Shifted { elem, shift: 0, inverted }, byte)) => {
            write!(f, "{} {}, #{byte}", op(inverted), all(elem))
        }
        Some((Pattern::Shifted { elem, shift, inverted }, byte)) => {
            write!(f, "{} {}, #{byte}, lsl #{shift}", op(inverted), all(elem))
        }
        Some((Pattern::Filled { shift, inverted }, byte)) => {
            write!(f, "{} {}, #{byte}, msl #{shift}", op(inverted), all(Elem::S))
        }
        Some((Pattern::Float(Size::W), _)) => {
            write!(f, "fmov {}, #{:?}", all(Elem::S), f64::from(f32::from_bits(bits as u32)))
        }
        Some((Pattern::Float(Size::X), _)) => write!(f, "fmov {}, #{:?}", all(Elem::D), f64::from_bits(bits)),
        Some((Pattern::Mask, _)) | None if both => write!(f, "movi {}, #{bits:#x}", all(Elem::D)),
        Some((Pattern::Mask, _)) | None => write!(f, "movi {}, #{bits:#x}", numbered('d', rd)),
    }
}
