//! Prints instructions in assembler syntax, and pseudo-instructions in their `Debug` form.

use std::fmt::{self, Display, Formatter, from_fn};

use planish_mach::Reg;

use super::print_neon;
use crate::immediate::is_scaled_offset;
use crate::inst::{
    Address, Alu, Bytes, Choice, Direction, Extend, Inst, Multiply, Operand, RegView, Shift, Size, Test, Transfer,
    Width,
};
use crate::regs::{SP, ZR};

pub fn name(reg: Reg, view: RegView) -> impl Display {
    let letter = match view {
        RegView::Int(Size::W) => 'w',
        RegView::Int(Size::X) | RegView::Low32 => 'x',
        RegView::Byte => 'b',
        RegView::Half => 'h',
        RegView::Float(Size::W) => 's',
        RegView::Float(Size::X) => 'd',
        RegView::Vector => 'q',
    };
    numbered(letter, reg)
}

pub fn numbered(letter: char, reg: Reg) -> impl Display {
    from_fn(move |f| match reg {
        SP => f.write_str(if letter == 'w' { "wsp" } else { "sp" }),
        ZR => write!(f, "{letter}zr"),
        _ if reg.is_virtual() => write!(f, "{letter}{reg:?}"),
        _ => write!(f, "{letter}{}", reg.index() % 32),
    })
}

fn list<const N: usize>(regs: [Reg; N], view: RegView) -> String {
    regs.map(|reg| name(reg, view).to_string()).join(", ")
}

fn ints<const N: usize>(regs: [Reg; N], size: Size) -> String {
    list(regs, RegView::Int(size))
}

fn floats<const N: usize>(regs: [Reg; N], size: Size) -> String {
    list(regs, RegView::Float(size))
}

fn source_of(extend: Extend) -> Size {
    if extend == Extend::Uxtx { Size::X } else { Size::W }
}

fn operand(src: Operand, size: Size) -> String {
    match src {
        Operand::Imm(bits @ ..0x1000) => format!("#{bits}"),
        Operand::Imm(bits) => format!("#{bits:#x}"),
        Operand::Shifted(rm, Shift::Lsl, 0) => ints([rm], size),
        Operand::Shifted(rm, shift, count) => format!("{}, {} #{count}", ints([rm], size), shift.name()),
        Operand::Extended(rm, extend, 0) => format!("{}, {}", ints([rm], source_of(extend)), extend.name()),
        Operand::Extended(rm, extend, count) => {
            format!("{}, {} #{count}", ints([rm], source_of(extend)), extend.name())
        }
    }
}

/// The text of a branch, without its target.
pub fn branch(test: Option<Test>) -> String {
    let suffix = |is_zero| if is_zero { "z" } else { "nz" };
    match test {
        None => "b".into(),
        Some(Test::Flags(cond)) => format!("b.{}", cond.name()),
        Some(Test::Zero { size, rn, is_zero }) => format!("cb{} {},", suffix(is_zero), ints([rn], size)),
        Some(Test::Bit { size, rn, bit, is_zero }) => format!("tb{} {}, #{bit},", suffix(is_zero), ints([rn], size)),
    }
}

impl Display for Inst {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match *self {
            Inst::Alu { op, size, rd, rn, src } => match (op, rd, rn, src) {
                (Alu::Subs, ZR, ..) => write!(f, "cmp {}, {}", ints([rn], size), operand(src, size)),
                (Alu::Adds, ZR, ..) => write!(f, "cmn {}, {}", ints([rn], size), operand(src, size)),
                (Alu::Ands, ZR, ..) => write!(f, "tst {}, {}", ints([rn], size), operand(src, size)),
                (Alu::Orr, _, ZR, Operand::Shifted(rm, Shift::Lsl, 0)) => write!(f, "mov {}", ints([rd, rm], size)),
                _ => write!(f, "{} {}, {}", op.name(), ints([rd, rn], size), operand(src, size)),
            },
            Inst::Binary { op, size, rd, rn, rm } => write!(f, "{} {}", op.name(), ints([rd, rn, rm], size)),
            Inst::Unary { op, size, rd, rn } => write!(f, "{} {}", op.name(), ints([rd, rn], size)),
            Inst::Multiply { op: Multiply::Madd, size, rd, rn, rm, ra: ZR } => {
                write!(f, "mul {}", ints([rd, rn, rm], size))
            }
            Inst::Multiply { op, size, rd, rn, rm, ra } => {
                let factors = ints([rn, rm], if op.is_long() { Size::W } else { size });
                write!(f, "{} {}, {factors}, {}", op.name(), ints([rd], size), ints([ra], size))
            }
            Inst::Field { signed, size, rd, rn, rotate, top } => {
                let (sign, regs, bits) = (if signed { 's' } else { 'u' }, ints([rd, rn], size), size.bits());
                match () {
                    () if top == bits - 1 => write!(f, "{} {regs}, #{rotate}", if signed { "asr" } else { "lsr" }),
                    () if top >= rotate => write!(f, "{sign}bfx {regs}, #{rotate}, #{}", top - rotate + 1),
                    () if top + 1 == rotate && !signed => write!(f, "lsl {regs}, #{}", bits.wrapping_sub(rotate)),
                    () => write!(f, "{sign}bfiz {regs}, #{}, #{}", bits.wrapping_sub(rotate), top + 1),
                }
            }
            Inst::Insert { size, rd, rn, lsb, bits, .. } => write!(f, "bfi {}, #{lsb}, #{bits}", ints([rd, rn], size)),
            Inst::Extract { size, rd, rn, rm, lsb } if rn == rm => write!(f, "ror {}, #{lsb}", ints([rd, rn], size)),
            Inst::Extract { size, rd, rn, rm, lsb } => write!(f, "extr {}, #{lsb}", ints([rd, rn, rm], size)),
            Inst::Choose { op: Choice::Csinc, size, cond, rd, rn: ZR, rm: ZR } => {
                write!(f, "cset {}, {}", ints([rd], size), cond.inverse().name())
            }
            Inst::Choose { op, size, cond, rd, rn, rm } => {
                write!(f, "{} {}, {}", op.name(), ints([rd, rn, rm], size), cond.name())
            }
            Inst::CompareIf { negated, size, rn, src, otherwise, cond } => {
                let op = if negated { "ccmn" } else { "ccmp" };
                write!(f, "{op} {}, {}, #{otherwise}, {}", ints([rn], size), operand(src, size), cond.name())
            }
            Inst::Wide { op, size, rd, imm, shift: 0 } => write!(f, "{} {}, #{imm}", op.name(), ints([rd], size)),
            Inst::Wide { op, size, rd, imm, shift } => {
                write!(f, "{} {}, #{imm}, lsl #{shift}", op.name(), ints([rd], size))
            }
            Inst::FloatBinary { op, size, rd, rn, rm } => write!(f, "{} {}", op.name(), floats([rd, rn, rm], size)),
            Inst::FloatUnary { op, size, rd, rn } => write!(f, "{} {}", op.name(), floats([rd, rn], size)),
            Inst::Resize { to, rd, rn } => {
                write!(f, "fcvt {}, {}", floats([rd], to), floats([rn], if to == Size::X { Size::W } else { Size::X }))
            }
            Inst::Convert { op, int, float, rd, rn } => match op.gives_float() {
                true => write!(f, "{} {}, {}", op.name(), floats([rd], float), ints([rn], int)),
                false => write!(f, "{} {}, {}", op.name(), ints([rd], int), floats([rn], float)),
            },
            Inst::Bytes { op, rd, rn } => match op {
                Bytes::Count => write!(f, "{} v{}.8b, v{}.8b", op.name(), rd.index() % 32, rn.index() % 32),
                Bytes::Sum => write!(f, "{} b{}, v{}.8b", op.name(), rd.index() % 32, rn.index() % 32),
            },
            Inst::FloatCompare { size, rn, rm: Some(rm) } => write!(f, "fcmp {}", floats([rn, rm], size)),
            Inst::FloatCompare { size, rn, rm: None } => write!(f, "fcmp {}, #0.0", floats([rn], size)),
            Inst::FloatChoose { size, cond, rd, rn, rm } => {
                write!(f, "fcsel {}, {}", floats([rd, rn, rm], size), cond.name())
            }
            Inst::FloatImm { rd, bits: 0, .. } => write!(f, "movi {}, #0", floats([rd], Size::X)),
            Inst::FloatImm { size, rd, bits } => {
                let value = if size == Size::W { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) };
                write!(f, "fmov {}, #{value:?}", floats([rd], size))
            }
            Inst::Transfer(ref transfer) => transfer.fmt(f),
            Inst::Neon(ref neon) => neon.fmt(f),
            Inst::VectorImm { rd, bits, both } => print_neon::vector_imm(rd, bits, both, f),
            Inst::LaneTransfer(ref transfer) => transfer.fmt(f),
            Inst::TailCallTo(rn) => write!(f, "br {}", ints([rn], Size::X)),
            Inst::Call(None, _) => f.write_str("blr x30"),
            // Spelled as the hint that it is, for an assembler that knows only Armv8.0.
            Inst::LandingPad { calls, jumps } => write!(f, "hint #{}", 32 + 2 * u8::from(calls) + 4 * u8::from(jumps)),
            Inst::ReadFloatModes(rt) => write!(f, "mrs {}, fpcr", ints([rt], Size::X)),
            Inst::WriteFloatModes(rt) => write!(f, "msr fpcr, {}", ints([rt], Size::X)),
            Inst::Ret => f.write_str("ret"),
            Inst::Undefined => f.write_str("udf #0"),
            _ => write!(f, "{self:?}"),
        }
    }
}

impl Display for Transfer {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Transfer { direction, width, rt, second, address, .. } = *self;
        let form = match address {
            _ if second.is_some() => "p",
            Address::Offset(_, offset) if !is_scaled_offset(width, offset.into()) => "ur",
            _ => "r",
        };
        let suffix = match width {
            Width::U8 => "b",
            Width::U16 => "h",
            Width::S8(_) => "sb",
            Width::S16(_) => "sh",
            Width::S32 => "sw",
            Width::Int(_) | Width::Byte | Width::Half | Width::Float(_) | Width::Vector => "",
        };
        write!(f, "{}{form}{suffix} ", if direction == Direction::Load { "ld" } else { "st" })?;
        [rt].into_iter().chain(second).try_for_each(|reg| write!(f, "{}, ", name(reg, width.view())))?;
        match address {
            Address::Offset(base, 0) => write!(f, "[{}]", ints([base], Size::X)),
            Address::Offset(base, offset) => write!(f, "[{}, #{offset}]", ints([base], Size::X)),
            Address::Indexed { base, index, extend, scaled } => {
                write!(f, "[{}, {}", ints([base], Size::X), ints([index], source_of(extend)))?;
                match (extend, scaled) {
                    (Extend::Uxtx, false) => f.write_str("]"),
                    (Extend::Uxtx, true) => write!(f, ", lsl #{}]", width.bytes().ilog2()),
                    (_, false) => write!(f, ", {}]", extend.name()),
                    (_, true) => write!(f, ", {} #{}]", extend.name(), width.bytes().ilog2()),
                }
            }
            Address::Push(bytes) => write!(f, "[sp, #-{bytes}]!"),
            Address::Pop(bytes) => write!(f, "[sp], #{bytes}"),
            Address::Stack(area, offset) => write!(f, "[{area:?}, #{offset}]"),
        }
    }
}
