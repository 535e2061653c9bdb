//! The bytes of each instruction, after volume 2 of Intel's manual.

use planish_ir::Symbol;
use planish_mach::Reg;

use super::format::{EncodeError, Encoded, Map, Prefix, Result, Rm, Vex};
use super::format::{digit, float, float_rm, general, general_rm};
use crate::inst::Size::{Byte, Dword, Qword, Word};
use crate::inst::{Alu, Bits, Callee, Cond, FloatUnary, Inst, Mem, Operand, PAGE_BYTES, Precision, Shift, Size};
use crate::inst::{Target, Unary};
use crate::regs::{LOW, RAX, RCX, RDX, RSP, SCRATCH};

/// The prefix that exempts an indirect jump from branch tracking.
const NOTRACK: u8 = 0x3e;

/// The extension that makes an arithmetic opcode a comparison.
const COMPARE: u8 = 7;

/// A jump gets its long form.
pub fn encode(inst: &Inst) -> Result<Encoded> {
    let mut encoded = Encoded::default();
    encoded.inst(inst)?;
    Ok(encoded)
}

/// The opcode of a jump with 8 bits of distance.
pub fn short_jump(cond: Option<Cond>) -> u8 {
    cond.map_or(0xeb, |cond| 0x70 + cond as u8)
}

fn tied(dst: Reg, src: Reg) -> Result {
    if dst == src { Ok(()) } else { Err(EncodeError::Untied) }
}

fn require(holds: bool) -> Result {
    if holds { Ok(()) } else { Err(EncodeError::Operand) }
}

/// The byte form of most opcodes is one less than the wider form.
fn sized(opcode: u8, size: Size) -> u8 {
    opcode - u8::from(size == Byte)
}

fn is_byte(value: i32) -> bool {
    i8::try_from(value).is_ok()
}

fn scalar(precision: Precision, opcode: u8) -> Vex {
    Vex(if precision == Precision::Double { Prefix::F2 } else { Prefix::F3 }, Map::X0F, opcode)
}

fn packed(opcode: u8) -> Vex {
    Vex(Prefix::None, Map::X0F, opcode)
}

impl Encoded {
    /// An instruction that writes a whole register from a register or memory.
    fn load_form(&mut self, size: Size, opcode: &[u8], dst: Reg, src: impl Into<Operand>) -> Result {
        require(size >= Dword)?;
        self.legacy(size, opcode, general(dst, size)?, general_rm(src, size)?)
    }

    fn bmi(&mut self, vex: Vex, size: Size, dst: Reg, second: Reg, src: Operand) -> Result {
        require(size >= Dword)?;
        self.vex(vex, size == Qword, general(dst, size)?, general(second, size)?, general_rm(src, size)?)
    }

    fn three_floats(&mut self, vex: Vex, dst: Reg, a: Reg, b: impl Into<Operand>) -> Result {
        self.vex(vex, false, float(dst)?, float(a)?, float_rm(b)?)
    }

    fn two_floats(&mut self, vex: Vex, a: Reg, b: impl Into<Operand>) -> Result {
        self.vex(vex, false, float(a)?, digit(0), float_rm(b)?)
    }

    fn arithmetic(&mut self, extension: u8, size: Size, a: Operand, b: Operand) -> Result {
        let row = extension << 3;
        match (a, b) {
            (_, Operand::Imm(value)) if size != Byte && is_byte(value) => {
                self.legacy(size, &[0x83], digit(extension), general_rm(a, size)?)?;
                self.immediate(Byte, value)
            }
            (Operand::Reg(RAX), Operand::Imm(value)) => {
                self.short(size, &[sized(row + 5, size)], digit(0))?;
                self.immediate(size, value)
            }
            (_, Operand::Imm(value)) => {
                self.legacy(size, &[sized(0x81, size)], digit(extension), general_rm(a, size)?)?;
                self.immediate(size, value)
            }
            (_, Operand::Reg(b)) => self.legacy(size, &[sized(row + 1, size)], general(b, size)?, general_rm(a, size)?),
            (Operand::Reg(a), Operand::Mem(b)) => {
                self.legacy(size, &[sized(row + 3, size)], general(a, size)?, Rm::Mem(b))
            }
            (Operand::Mem(_) | Operand::Imm(_), Operand::Mem(_)) => Err(EncodeError::Operand),
        }
    }

    /// Encodes `op r/m, reg` or `op r/m, imm`, for an instruction with no sign-extended 8-bit immediate form.
    fn with_source(&mut self, [of_reg, of_imm]: [u8; 2], size: Size, a: Operand, b: Operand) -> Result {
        match b {
            Operand::Reg(b) => self.legacy(size, &[sized(of_reg, size)], general(b, size)?, general_rm(a, size)?),
            Operand::Imm(value) => {
                self.legacy(size, &[sized(of_imm, size)], digit(0), general_rm(a, size)?)?;
                self.immediate(size, value)
            }
            Operand::Mem(_) => Err(EncodeError::Operand),
        }
    }

    fn constant(&mut self, dst: Reg, bits: u64) -> Result {
        if let Ok(bits) = u32::try_from(bits) {
            self.short(Dword, &[0xb8], general(dst, Dword)?)?;
            self.put(&bits.to_le_bytes())
        } else if let Ok(value) = i32::try_from(bits as i64) {
            self.with_source([0x89, 0xc7], Qword, dst.into(), Operand::Imm(value))
        } else {
            self.short(Qword, &[0xb8], general(dst, Qword)?)?;
            self.put(&bits.to_le_bytes())
        }
    }

    fn extend(&mut self, signed: bool, from: Size, size: Size, dst: Reg, src: Operand) -> Result {
        require(size >= Dword)?;
        let opcode: &[u8] = match (signed, from) {
            (false, Byte) => &[0x0f, 0xb6],
            (false, Word) => &[0x0f, 0xb7],
            (false, Dword) => &[0x8b],
            (true, Byte) => &[0x0f, 0xbe],
            (true, Word) => &[0x0f, 0xbf],
            (true, Dword) if size == Qword => &[0x63],
            (true, Dword) | (_, Qword) => return Err(EncodeError::Operand),
        };
        // Writing 32 bits clears the rest.
        self.legacy(if signed { size } else { Dword }, opcode, general(dst, size)?, general_rm(src, from)?)
    }

    fn divide(&mut self, signed: bool, size: Size) -> Result {
        if signed {
            self.short(size, &[0x99], digit(0))?
        } else {
            self.inst(&Inst::Zero(RDX))?
        }
        self.legacy(size, &[0xf7], digit(6 + u8::from(signed)), general_rm(RCX, size)?)
    }

    fn jump(&mut self, cond: Option<Cond>, target: Target) -> Result {
        match cond {
            Some(cond) => self.branch(&[0x0f, 0x80 + cond as u8], target),
            None => self.branch(&[0xe9], target),
        }
    }

    fn probe(&mut self, pages: u32) -> Result {
        let bytes = pages.checked_mul(PAGE_BYTES).and_then(|bytes| i32::try_from(bytes).ok());
        let bytes = bytes.filter(|&bytes| bytes > 0).ok_or(EncodeError::Operand)?;
        self.inst(&Inst::Lea { size: Qword, dst: SCRATCH, address: Mem::at(RSP, -bytes) })?;
        let start = self.bytes().len();
        self.inst(&Inst::in_place(Alu::Sub, Qword, RSP, Operand::Imm(PAGE_BYTES as i32)))?;
        self.inst(&Inst::Test { size: Dword, a: Mem::at(RSP, 0).into(), b: RAX.into() })?;
        self.inst(&Inst::Compare { size: Qword, a: RSP.into(), b: SCRATCH.into() })?;
        self.put(&[short_jump(Some(Cond::Ne)), start.wrapping_sub(self.bytes().len() + 2) as u8])
    }

    fn inst(&mut self, inst: &Inst) -> Result {
        match *inst {
            // Of the two encodings of a copy, assemblers take the store's.
            Inst::Move { size, dst, src: Operand::Reg(src) }
            | Inst::Extend { signed: false, from: size @ Dword, dst, src: Operand::Reg(src), .. } => {
                self.load_form(size, &[0x89], src, dst)
            }
            Inst::Move { size, dst, src } => self.load_form(size, &[0x8b], dst, src),
            Inst::Extend { signed, from, size, dst, src } => self.extend(signed, from, size, dst, src),
            Inst::Constant { dst, bits } => self.constant(dst, bits),
            Inst::Zero(dst) => self.arithmetic(Alu::Xor as u8, Dword, dst.into(), dst.into()),
            Inst::Store { size, to, src } => self.with_source([0x89, 0xc7], size, to.into(), src),
            Inst::LoadSwapped { size, dst, from } => self.load_form(size, &[0x0f, 0x38, 0xf0], dst, from),
            Inst::StoreSwapped { size, to, src } => self.load_form(size, &[0x0f, 0x38, 0xf1], src, to),
            Inst::Lea { size, dst, address } => self.load_form(size, &[0x8d], dst, address),
            Inst::Alu { op, size, dst, a, b } => tied(dst, a).and(self.arithmetic(op as u8, size, a.into(), b)),
            Inst::Update { op, size, at, src } => self.arithmetic(op as u8, size, at.into(), src),
            Inst::Mul { size, dst, a, b } => tied(dst, a).and(self.load_form(size, &[0x0f, 0xaf], dst, b)),
            Inst::MulImm { size, dst, src, by } => {
                let (opcode, width) = if is_byte(by) { (0x6b, Byte) } else { (0x69, Dword) };
                self.load_form(size, &[opcode], dst, src)?;
                self.immediate(width, by)
            }
            Inst::MulHigh { signed, dst, a, b } => {
                require([dst, a, b] == [if signed { RDX } else { RAX }, RDX, RAX])?;
                match signed {
                    true => self.legacy(Qword, &[0xf7], digit(5), general_rm(RDX, Qword)?),
                    // If both results of `mulx` name one register, that register gets the high 64 bits.
                    false => self.bmi(Vex(Prefix::F2, Map::X0F38, 0xf6), Qword, RAX, RAX, RAX.into()),
                }
            }
            Inst::Divide { signed, remainder, size, dst, a, b } => {
                require(size >= Dword && [dst, a, b] == [if remainder { RDX } else { RAX }, RAX, RCX])?;
                self.divide(signed, size)
            }
            Inst::Unary { op, size, dst, src } => {
                tied(dst, src).and(require(size >= Dword))?;
                match op {
                    Unary::Not => self.legacy(size, &[0xf7], digit(2), general_rm(dst, size)?),
                    Unary::Neg => self.legacy(size, &[0xf7], digit(3), general_rm(dst, size)?),
                    Unary::Bswap => self.short(size, &[0x0f, 0xc8], general(dst, size)?),
                }
            }
            Inst::Bits { op, size, dst, src } => {
                let mut count = |opcode| self.put(&[0xf3]).and(self.load_form(size, &[0x0f, opcode], dst, src));
                let extension = match op {
                    Bits::Lzcnt => return count(0xbd),
                    Bits::Tzcnt => return count(0xbc),
                    Bits::Popcnt => return count(0xb8),
                    Bits::Blsr => 1,
                    Bits::Blsi => 3,
                };
                let vex = Vex(Prefix::None, Map::X0F38, 0xf3);
                self.vex(vex, size == Qword, digit(extension), general(dst, size)?, general_rm(src, size)?)
            }
            Inst::AndNot { size, dst, inverted, src } => {
                self.bmi(Vex(Prefix::None, Map::X0F38, 0xf2), size, dst, inverted, src)
            }
            Inst::Shift { op, size, dst, src, count } => {
                tied(dst, src).and(require(size >= Dword && (1..size.bits()).contains(&count.into())))?;
                self.legacy(size, &[if count == 1 { 0xd1 } else { 0xc1 }], digit(op as u8), general_rm(dst, size)?)?;
                if count == 1 { Ok(()) } else { self.put(&[count]) }
            }
            Inst::ShiftBy { op, size, dst, src, count } => {
                let prefix = match op {
                    Shift::Shl => Prefix::X66,
                    Shift::Shr => Prefix::F2,
                    Shift::Sar => Prefix::F3,
                };
                self.bmi(Vex(prefix, Map::X0F38, 0xf7), size, dst, count, src)
            }
            Inst::RotateRight { size, dst, src, count } => {
                self.bmi(Vex(Prefix::F2, Map::X0F3A, 0xf0), size, dst, RAX, src)?;
                self.put(&[count])
            }
            Inst::Compare { size, a, b } => self.arithmetic(COMPARE, size, a, b),
            Inst::Test { size, a: Operand::Reg(RAX), b: Operand::Imm(mask) } => {
                self.short(size, &[sized(0xa9, size)], digit(0))?;
                self.immediate(size, mask)
            }
            Inst::Test { size, a, b } => self.with_source([0x85, 0xf7], size, a, b),
            Inst::BitTest { size, src, bit } => match bit {
                Operand::Reg(bit) => self.load_form(size, &[0x0f, 0xa3], bit, src),
                Operand::Imm(bit) if size >= Dword => {
                    self.legacy(size, &[0x0f, 0xba], digit(4), general_rm(src, size)?)?;
                    self.immediate(Byte, bit)
                }
                Operand::Imm(_) | Operand::Mem(_) => Err(EncodeError::Operand),
            },
            Inst::SetIf { cond, dst, zero } => {
                tied(dst, zero).and(self.legacy(Byte, &[0x0f, 0x90 + cond as u8], digit(0), general_rm(dst, Byte)?))
            }
            Inst::Select { cond, size, dst, then, otherwise } => {
                tied(dst, otherwise).and(self.load_form(size, &[0x0f, 0x40 + cond as u8], dst, then))
            }

            // The two-byte VEX prefix can extend only ModRM's `reg` field, so put the high register there.
            Inst::FloatMove { dst, src: Operand::Reg(src), .. } if LOW.contains(dst) && !LOW.contains(src) => {
                self.two_floats(packed(0x29), src, dst)
            }
            Inst::FloatMove { dst, src: Operand::Reg(src), .. } => self.two_floats(packed(0x28), dst, src),
            Inst::FloatMove { precision, dst, src } => self.two_floats(scalar(precision, 0x10), dst, src),
            Inst::FloatStore { precision, to, src } => self.two_floats(scalar(precision, 0x11), src, to),
            Inst::FloatZero { dst, .. } => self.three_floats(packed(0x57), dst, dst, dst),
            Inst::FloatAlu { op, precision, dst, a, b } => self.three_floats(scalar(precision, op as u8), dst, a, b),
            Inst::FloatLogic { op, dst, a, b, .. } => self.three_floats(packed(op as u8), dst, a, b),
            Inst::FloatUnary { op, precision, dst, src } => {
                let mode = match op {
                    FloatUnary::Sqrt => return self.three_floats(scalar(precision, 0x51), dst, src, src),
                    FloatUnary::Convert => return self.three_floats(scalar(precision.other(), 0x5a), dst, src, src),
                    FloatUnary::Nearest => 0,
                    FloatUnary::Floor => 1,
                    FloatUnary::Ceil => 2,
                    FloatUnary::Trunc => 3,
                };
                self.three_floats(Vex(Prefix::X66, Map::X0F3A, 0x0a + precision as u8), dst, src, src)?;
                // The high bit suppresses the exception for an inexact result.
                self.put(&[8 | mode])
            }
            Inst::FloatMask { predicate, precision, dst, a, b } => {
                self.three_floats(scalar(precision, 0xc2), dst, a, b)?;
                self.put(&[predicate as u8])
            }
            Inst::Blend { precision, dst, mask, then, otherwise } => {
                self.three_floats(Vex(Prefix::X66, Map::X0F3A, 0x4a + precision as u8), dst, otherwise, then)?;
                self.imm_register(float(mask)?)
            }
            Inst::FloatCompare { precision, a, b } => {
                let prefix = if precision == Precision::Double { Prefix::X66 } else { Prefix::None };
                self.two_floats(Vex(prefix, Map::X0F, 0x2e), a, b)
            }
            Inst::FloatSelect { cond, precision, dst, then, otherwise } => {
                let copy = encode(&Inst::FloatMove { precision, dst, src: then.into() })?;
                tied(dst, otherwise).and(self.put(&[short_jump(Some(cond.inverse())), copy.bytes().len() as u8]))?;
                self.put(copy.bytes())
            }
            Inst::ToInt { precision, size, dst, src } => {
                self.vex(scalar(precision, 0x2c), size == Qword, general(dst, size)?, digit(0), float_rm(src)?)
            }
            Inst::ToFloat { precision, size, dst, lanes, src } => {
                self.vex(scalar(precision, 0x2a), size == Qword, float(dst)?, float(lanes)?, general_rm(src, size)?)
            }
            Inst::FloatBits { precision, dst: bits, src: value }
            | Inst::FloatOfBits { precision, dst: value, src: bits } => {
                let opcode = if matches!(inst, Inst::FloatBits { .. }) { 0x7e } else { 0x6e };
                let (vex, size) = (Vex(Prefix::X66, Map::X0F, opcode), precision.size());
                self.vex(vex, size == Qword, float(value)?, digit(0), general_rm(bits, size)?)
            }
            Inst::Vector(inst) => self.vector(inst),

            Inst::Call(Callee::Direct(id), _) => self.branch(&[0xe8], Target::Symbol(Symbol::Func(id))),
            Inst::TailCall(Callee::Direct(id)) => self.jump(None, Target::Symbol(Symbol::Func(id))),
            Inst::Trap(cond, trap) => self.jump(cond, Target::Trap(trap)),
            Inst::Jump(cond, to) => self.jump(cond, Target::Block(to)),
            // Their bytes depend on where they lie.
            Inst::Label(_) | Inst::Align(_) => Ok(()),
            // These work on 64 bits with no prefix.
            Inst::Call(Callee::Indirect(code), _) => self.legacy(Dword, &[0xff], digit(2), general_rm(code, Qword)?),
            Inst::TailCall(Callee::Indirect(target)) => {
                self.legacy(Dword, &[0xff], digit(4), general_rm(target, Qword)?)
            }
            Inst::JumpTable { index, .. } => {
                self.put(&[NOTRACK])?;
                self.legacy(Dword, &[0xff], digit(4), general_rm(index, Qword)?)
            }
            Inst::ReadFloatModes(dst) => {
                self.legacy(Dword, &[0x0f, 0xae], digit(3), general_rm(Mem::at(RSP, -8), Dword)?)?;
                self.legacy(Dword, &[0x8b], general(dst, Dword)?, general_rm(Mem::at(RSP, -8), Dword)?)
            }
            Inst::WriteFloatModes(src) => {
                self.legacy(Dword, &[0x89], general(src, Dword)?, general_rm(Mem::at(RSP, -8), Dword)?)?;
                self.legacy(Dword, &[0x0f, 0xae], digit(2), general_rm(Mem::at(RSP, -8), Dword)?)
            }
            Inst::LandingPad => self.put(&[0xf3, 0x0f, 0x1e, 0xfa]),
            Inst::Push(Operand::Reg(reg)) => self.short(Dword, &[0x50], general(reg, Qword)?),
            Inst::Pop(Operand::Reg(reg)) => self.short(Dword, &[0x58], general(reg, Qword)?),
            Inst::Push(from) => self.legacy(Dword, &[0xff], digit(6), general_rm(from, Qword)?),
            Inst::Pop(to) => self.legacy(Dword, &[0x8f], digit(0), general_rm(to, Qword)?),
            Inst::Probe(pages) => self.probe(pages),
            Inst::Ret => self.put(&[0xc3]),
            Inst::Undefined => self.put(&[0x0f, 0x0b]),
            Inst::Cpuid => self.put(&[0x0f, 0xa2]),
            Inst::Xgetbv => self.put(&[0x0f, 0x01, 0xd0]),
            Inst::Widen { .. }
            | Inst::Switch { .. }
            | Inst::Entry(_)
            | Inst::Return(_)
            | Inst::ReturnCall(..)
            | Inst::Raise(_)
            | Inst::Branch(_) => Err(EncodeError::Abstract),
        }
    }
}
