//! Takes an instruction apart: its prefixes, opcode, ModRM, SIB, displacement, immediate and relocation.
//!
//! It allows at most one legacy prefix and then REX, or else VEX alone. Every prefix, and every bit that is set in REX
//! or VEX, must have an effect. ah, ch, dh and bh are refused.

use super::form::{Field, Form, Map, Op, Opcode, Prefix};
use super::{RSP, allow, opcodes, vex};
use crate::fault::ensure;
use crate::{Fault, Image, Reference, Section};

// The bits of REX.
const B: u8 = 1;
const X: u8 = 2;
const R: u8 = 4;
const W: u8 = 8;
/// REX's mere presence, which turns ah to bh into spl to dil.
const PRESENT: u8 = 0x40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Address {
    Sum {
        base: Option<u32>,
        /// With its factor.
        index: Option<(u32, u64)>,
        displacement: u64,
    },
    /// An offset in the code, which may lie outside it.
    Code(u64),
    Linked(Section, u64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// No operand, or a register that is not followed.
    Nowhere,
    Register(u32),
    Memory(Address),
    /// Extended by its sign.
    Immediate(u64),
    /// A branch's target in the code.
    Label(u32),
    Import(u32),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Operand {
    pub place: Place,
    pub bytes: u32,
}

impl Operand {
    pub fn register(register: u32, bytes: u32) -> Operand {
        Operand { place: Place::Register(register), bytes }
    }
}

pub struct Instruction {
    pub op: Op,
    pub operands: [Operand; 4],
    pub end: u32,
}

struct Decoder<'a> {
    image: &'a Image<'a>,
    at: u32,
    /// VEX's bits are kept here too, without `PRESENT`.
    rex: u8,
    /// The bits of `rex` that have had an effect.
    used: u8,
    vvvv: u32,
    /// Where a distance of four bytes lies, which is all that the linker may change.
    distance_at: Option<u32>,
}

pub fn decode(image: &Image, offset: u32) -> Result<Instruction, Fault> {
    let mut decoder = Decoder { image, at: offset, rex: 0, used: 0, vvvv: 0, distance_at: None };
    let (opcode, form) = decoder.opcode()?;
    let mut operands = decoder.operands(opcode, form)?;
    let reference = decoder.reference(offset)?;
    decoder.resolve(&mut operands, form, reference)?;
    Ok(Instruction { op: form.op, operands, end: decoder.at })
}

impl Decoder<'_> {
    fn peek(&self) -> Option<u8> {
        self.image.code.get(self.at as usize).copied()
    }

    fn byte(&mut self) -> Result<u8, Fault> {
        let byte = self.peek().ok_or(Fault::WildJump)?;
        self.at = self.at.checked_add(1).ok_or(Fault::WildJump)?;
        Ok(byte)
    }

    fn skip(&mut self, byte: u8) -> Result<bool, Fault> {
        if self.peek() == Some(byte) { self.byte().map(|_| true) } else { Ok(false) }
    }

    /// A number of 1 to 8 bytes, extended by its sign.
    fn signed(&mut self, bytes: u32) -> Result<u64, Fault> {
        let mut top = 0;
        for _ in 0..bytes {
            top = top >> 8 | u64::from(self.byte()?) << 56;
        }
        Ok((top as i64 >> (64 - 8 * bytes)) as u64)
    }

    fn opcode(&mut self) -> Result<(Opcode, Form), Fault> {
        let is_vex = matches!(self.peek(), Some(0xc4 | 0xc5));
        let (prefix, map) = if is_vex { self.vex()? } else { self.legacy()? };
        let (byte, is_wide) = (self.byte()?, self.rex & W != 0);
        let opcode = Opcode { prefix, map, byte, is_wide, modrm: self.peek().unwrap_or(0) };
        let form = if is_vex { vex::form(opcode) } else { opcodes::form(opcode) };
        Ok((opcode, form.filter(|form| is_wide == (form.size == 8)).ok_or(Fault::Instruction)?))
    }

    /// Any further prefix is taken for the opcode, which no map allows.
    fn legacy(&mut self) -> Result<(Prefix, Map), Fault> {
        let prefix = match self.peek() {
            Some(0x66) => Prefix::X66,
            Some(0xf3) => Prefix::F3,
            Some(0x3e) => Prefix::NoTrack,
            _ => Prefix::None,
        };
        if prefix != Prefix::None {
            self.byte()?;
        }
        if let Some(0x40..=0x4f) = self.peek() {
            self.rex = self.byte()?;
        }
        let map = match self.skip(0x0f)? {
            false => Map::OneByte,
            true if self.skip(0x38)? => Map::X0F38,
            true => Map::X0F,
        };
        Ok((prefix, map))
    }

    fn vex(&mut self) -> Result<(Prefix, Map), Fault> {
        let (is_short, first) = (self.byte()? == 0xc5, self.byte()?);
        // The short form stands for the long one with the first map, and with no X, B or W.
        let (first, second) = if is_short { (first & 0x80 | 0x61, first & 0x7f) } else { (first, self.byte()?) };
        self.rex = !first >> 5 | second >> 7 << 3;
        self.vvvv = u32::from(!second >> 3 & 15);
        allow(second & 4 == 0)?;
        let map = match first & 31 {
            1 => Map::X0F,
            2 => Map::X0F38,
            3 => Map::X0F3A,
            _ => return Err(Fault::Instruction),
        };
        Ok(([Prefix::None, Prefix::X66, Prefix::F3, Prefix::F2][usize::from(second & 3)], map))
    }

    /// A register's number, from its low three bits and a bit of REX.
    fn extended(&mut self, low: u8, bit: u8) -> u32 {
        self.used |= bit;
        u32::from(low & 7) + if self.rex & bit == 0 { 0 } else { 8 }
    }

    fn general(&mut self, low: u8, bit: u8, bytes: u32) -> Result<Place, Fault> {
        let register = self.extended(low, bit);
        if bytes == 1 && (4..8).contains(&register) {
            allow(self.rex & PRESENT != 0)?;
            self.used |= PRESENT;
        }
        Ok(Place::Register(register))
    }

    fn vector(&mut self, bit: u8) -> Place {
        self.used |= bit;
        Place::Nowhere
    }

    /// The result counts from the instruction's end, which is not yet known.
    fn distance(&mut self, bytes: u32) -> Result<Address, Fault> {
        self.distance_at = (bytes == 4).then_some(self.at);
        self.signed(bytes).map(Address::Code)
    }

    fn address(&mut self, modrm: u8) -> Result<Address, Fault> {
        let (mode, mut base, mut index) = (modrm >> 6, modrm & 7, None);
        if (mode, base) == (0, 5) {
            return self.distance(4);
        }
        if base == 4 {
            let sib = self.byte()?;
            let register = self.extended(sib >> 3, X);
            (base, index) = (sib & 7, (register != RSP).then_some((register, 1 << (sib >> 6))));
        }
        let base = ((mode, base) != (0, 5)).then(|| self.extended(base, B));
        let displacement = match mode {
            0 if base.is_some() => 0,
            1 => self.signed(1)?,
            _ => self.signed(4)?,
        };
        Ok(Address::Sum { base, index, displacement })
    }

    fn operands(&mut self, opcode: Opcode, form: Form) -> Result<[Operand; 4], Fault> {
        let (Form { fields, size, rm_size, .. }, modrm) = (form, opcode.modrm);
        let is_rm =
            |field: &Field| matches!(field, Field::E | Field::R | Field::M | Field::W | Field::U | Field::Local);
        let memory = if fields.iter().any(is_rm) && self.byte()? < 0xc0 { Some(self.address(modrm)?) } else { None };
        let mut operands = [Operand { place: Place::Nowhere, bytes: size }; 4];
        for (operand, field) in operands.iter_mut().zip(fields) {
            if is_rm(field) || *field == Field::Z {
                operand.bytes = rm_size;
            }
            operand.place = match (*field, memory) {
                (Field::E | Field::M | Field::W, Some(address)) => Place::Memory(address),
                (
                    Field::Local,
                    Some(address @ (Address::Code(_) | Address::Sum { base: Some(RSP), index: None, .. })),
                ) => Place::Memory(address),
                (Field::R | Field::U | Field::Local, Some(_)) | (Field::M, None) => return Err(Fault::Instruction),
                (Field::E | Field::R, None) => self.general(modrm, B, rm_size)?,
                (Field::W | Field::U | Field::Local, None) => self.vector(B),
                (Field::G, _) => self.general(modrm >> 3, R, size)?,
                (Field::V, _) => self.vector(R),
                (Field::B, _) => Place::Register(self.vvvv),
                (Field::H | Field::Mxcsr, _) => Place::Nowhere,
                (Field::Z, _) => self.general(opcode.byte, B, rm_size)?,
                (Field::Fixed(register), _) => Place::Register(register),
                (Field::Ib, _) => Place::Immediate(self.signed(1)?),
                (Field::Iz, _) => Place::Immediate(self.signed(size.min(4))?),
                (Field::Iv, _) => Place::Immediate(self.signed(size)?),
                (Field::One, _) => Place::Immediate(1),
                (Field::J(bytes), _) => Place::Memory(self.distance(bytes)?),
                (Field::Suffix, _) => self.byte().map(|_| Place::Nowhere)?,
            };
        }
        allow(self.vvvv == 0 || fields.iter().any(|field| matches!(field, Field::B | Field::H)))?;
        allow(self.rex & (R | X | B) & !self.used == 0 && (self.rex != PRESENT || self.used & PRESENT != 0))?;
        Ok(operands)
    }

    /// What the linker makes of the distance, and how far that lies before the instruction's end.
    fn reference(&self, start: u32) -> Result<Option<(Reference, u32)>, Fault> {
        let within = |from| self.image.next_relocation(from).filter(|it| it.offset < self.at);
        let Some(relocation) = within(start) else { return Ok(None) };
        let is_exact = self.distance_at == Some(relocation.offset) && within(relocation.offset + 4).is_none();
        ensure(is_exact, Fault::Relocation).map(|()| Some((relocation.reference, self.at - relocation.offset)))
    }

    /// Turns a distance into the place that it leads to.
    fn resolve(&self, operands: &mut [Operand], form: Form, reference: Option<(Reference, u32)>) -> Result<(), Fault> {
        let is_branch = matches!(form.fields, [Field::J(_)]);
        for Operand { place, .. } in operands {
            let Place::Memory(Address::Code(distance)) = *place else { continue };
            let offset = distance.wrapping_add(self.at.into());
            *place = match (reference, is_branch) {
                (None, false) => Place::Memory(Address::Code(offset)),
                (None, true) => Place::Label(offset.try_into().map_err(|_| Fault::WildJump)?),
                (Some((Reference::Relative(section, addend), to_end)), false) => {
                    Place::Memory(Address::Linked(section, (i64::from(addend) + i64::from(to_end)) as u64))
                }
                (Some((Reference::Call(import) | Reference::Jump(import), _)), true) => Place::Import(import),
                _ => return Err(Fault::Relocation),
            };
        }
        Ok(())
    }
}
