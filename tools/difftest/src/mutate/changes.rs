//! Makes one random change to an object's code, to its certificate, or to both. The file keeps its layout.

use std::ops::Range;

use anyhow::{Context, Result};
use fastrand::Rng;
use object::{Object, ObjectSection};
use planish::Target;
use planish_check::Certificate;

use super::encodings::{Field, Machine};
use super::listing::{Instruction, instructions};

pub struct Change {
    pub object: Vec<u8>,
    pub kind: &'static str,
    pub description: String,
    pub is_in_code: bool,
}

/// An object, and the ranges of it that may be changed.
pub struct Parts<'a> {
    object: &'a [u8],
    machine: Machine,
    code: Range<usize>,
    instructions: Vec<Instruction>,
    certificate: Certificate<'a>,
    /// The two parts of the certificate.
    records: Range<usize>,
    proofs: Range<usize>,
}

impl<'a> Parts<'a> {
    pub fn new(object: &'a [u8], target: Target) -> Result<Parts<'a>> {
        let (file, machine) = (object::File::parse(object)?, Machine::of(target));
        let section = |name: &'static str| {
            let range = file.section_by_name(name).and_then(|section| section.file_range());
            range.map(|(start, length)| start as usize..(start + length) as usize).context(name)
        };
        let (code, whole) = (section(".text")?, section(".planish.certificate")?);
        let certificate = Certificate::parse(&object[whole.clone()]).context("the certificate cannot be read")?;
        let middle = whole.end - certificate.proofs.len();
        let (records, proofs) = (whole.start..middle, middle..whole.end);
        Ok(Parts { object, machine, code, instructions: instructions(object, machine)?, certificate, records, proofs })
    }

    pub fn change(&self, rng: &mut Rng) -> Change {
        // The kind is drawn once, so that one which few instructions allow is no rarer for that.
        let choice = rng.u8(..20);
        for attempt in 0.. {
            let mut object = self.object.to_vec();
            let change = match if attempt < 1000 { choice } else { 0 } {
                choice @ ..15 => self.change_code(rng, &mut object, choice).map(|(kind, _, text)| (kind, text)),
                15 | 16 => self.change_record(rng, &mut object).map(|text| ("a byte of a record", text)),
                17 => change_byte(rng, &mut object, self.proofs.clone()).map(|text| ("a byte of a proof", text)),
                _ => self.change_both(rng, &mut object).map(|text| ("an instruction and its function's proof", text)),
            };
            if let Some((kind, description)) = change.filter(|_| object != self.object) {
                let is_in_code = object[self.code.clone()] != self.object[self.code.clone()];
                return Change { object, kind, description, is_in_code };
            }
        }
        unreachable!("a bit can always be flipped")
    }

    /// Gives the kind of the change, the instruction's offset, and a description.
    fn change_code(&self, rng: &mut Rng, object: &mut [u8], choice: u8) -> Option<(&'static str, usize, String)> {
        let index = rng.usize(..self.instructions.len());
        let Instruction { offset, length, ref text } = self.instructions[index];
        (self.instructions[index].is_weighty() || rng.u8(..4) == 0).then_some(())?;
        let rest = &mut object[self.code.clone()][offset..];
        let (bytes, machine) = (rest.get_mut(..length)?, self.machine);
        let kind = match choice {
            ..3 => edit(bytes, Field { shift: rng.usize(..8 * length), bits: 1 }, |bit| !bit).map(|()| "a bit"),
            3..7 => {
                let (field, step) = (rng.choice(machine.immediates(bytes))?, step(rng));
                edit(bytes, field, |value| value.wrapping_add(step)).map(|()| "an immediate")
            }
            7..10 => edit(bytes, rng.choice(machine.registers(bytes))?, |_| rng.u64(..)).map(|()| "a register"),
            10..12 => edit(bytes, rng.choice(machine.conditions(bytes))?, |_| rng.u64(..)).map(|()| "a condition"),
            12 => {
                let both = length + self.instructions.get(index + 1)?.length;
                rest.get_mut(..both).map(|bytes| bytes.rotate_left(length)).map(|()| "two instructions swapped")
            }
            _ => {
                bytes.iter_mut().zip(machine.nop().iter().cycle()).for_each(|(byte, nop)| *byte = *nop);
                Some("an instruction removed")
            }
        }?;
        Some((kind, offset, format!("{kind} at {offset:#x}, `{text}`, now {:02x?}", &rest[..length])))
    }

    fn change_record(&self, rng: &mut Rng, object: &mut [u8]) -> Option<String> {
        let offset = rng.usize(..self.records.len());
        let byte = &mut object[self.records.start + offset..][..1];
        let change = |value: u64| match rng.u8(..8) {
            ..4 => value.wrapping_add(step(rng)),
            4..6 => value ^ 1 << rng.u32(..8),
            6 => 0,
            _ => u64::MAX,
        };
        edit(byte, Field { shift: 0, bits: 8 }, change)?;
        Some(format!("the certificate's byte at {offset:#x} is now {byte:02x?}"))
    }

    fn change_both(&self, rng: &mut Rng, object: &mut [u8]) -> Option<String> {
        let choice = rng.u8(..15);
        let (_, offset, in_code) = self.change_code(rng, object, choice)?;
        let mut functions = self.certificate.contracts.iter();
        let function = functions.find(|it| (it.offset..it.offset + it.size).contains(&(offset as u32)))?;
        let start = self.proofs.start + function.proof as usize;
        Some(format!("{in_code}, and {}", change_byte(rng, object, start..start + function.proof_bytes as usize)?))
    }
}

/// A small distance up or down, such as one access's width.
fn step(rng: &mut Rng) -> u64 {
    let distance = [1u64, 1, 1, 2, 3, 4, 4, 8, 16][rng.usize(..9)];
    if rng.bool() { distance } else { distance.wrapping_neg() }
}

fn change_byte(rng: &mut Rng, object: &mut [u8], range: Range<usize>) -> Option<String> {
    let offset = rng.choice(range)?;
    let byte = &mut object[offset];
    *byte = if rng.bool() { byte.wrapping_add(step(rng) as u8) } else { *byte ^ 1 << rng.u8(..8) };
    Some(format!("the file's byte at {offset:#x} is now {byte:#04x}"))
}

/// Gives nothing if the field lies outside the bytes, or keeps its value.
fn edit(bytes: &mut [u8], Field { shift, bits }: Field, change: impl FnOnce(u64) -> u64) -> Option<()> {
    (shift + bits <= 8 * bytes.len()).then_some(())?;
    let whole = bytes.iter().rev().fold(0, |number, &byte| number << 8 | u128::from(byte));
    let mask = (1 << bits) - 1;
    let old = (whole >> shift) as u64 & mask;
    let flips = (old ^ change(old)) & mask;
    bytes.copy_from_slice(&(whole ^ u128::from(flips) << shift).to_le_bytes()[..bytes.len()]);
    (flips != 0).then_some(())
}
