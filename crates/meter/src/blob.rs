//! Thumb code that a firmware has only as bytes, such as a loadable image. It lies from the symbol `meter_blob_start` up to
//! `meter_blob_end`.

use std::fs;
use std::path::Path;

use object::{Object, ObjectSection, ObjectSymbol};
use tempfile::NamedTempFile;

use crate::Error;
use crate::listing::{Instruction, Listing};
use crate::tool::OBJDUMP;

const NOP: [u8; 2] = [0x00, 0xbf];

/// The blob's address and bytes.
fn find<'a>(elf: &object::File<'a>) -> Option<(u64, &'a [u8])> {
    let [start, end] = ["meter_blob_start", "meter_blob_end"].map(|name| elf.symbol_by_name(name));
    let (start, end) = start.zip(end)?;
    let section = elf.section_by_index(start.section_index()?).ok()?;
    Some((start.address(), section.data_range(start.address(), end.address().checked_sub(start.address())?).ok()??))
}

/// Puts the blob's instructions in the listing, if there is one. Nothing marks its data, which could put the disassembler out
/// of step. So that is given only the instructions that ran, with `nop`s between them.
pub fn add(firmware: &Path, counts: &str, listing: &mut Listing) -> Result<(), Error> {
    let file = fs::read(firmware)?;
    let Some((start, bytes)) = find(&object::File::parse(&*file)?) else { return Ok(()) };
    let (range, mut executed) = (start..start + bytes.len() as u64, NOP.repeat(bytes.len() / 2));
    for line in counts.lines() {
        let mut numbers = line.split(' ').flat_map(str::parse::<u64>);
        let Some((address, length)) = numbers.next().filter(|it| range.contains(it)).zip(numbers.next()) else {
            continue;
        };
        let first = (address - start) as usize;
        let end = (0..length).fold(first, |at, _| at + if bytes[at + 1] < 0xe8 { 2 } else { 4 });
        executed[first..end].copy_from_slice(&bytes[first..end]);
    }
    let raw = NamedTempFile::new()?;
    fs::write(&raw, executed)?;
    let options = ["-D", "-z", "-b", "binary", "-m", "arm", "-M", "force-thumb,reg-names-std"];
    let text = OBJDUMP.output(|it| it.args(options).arg(format!("--adjust-vma={start}")).arg(raw.path()))?;
    listing.instructions.retain(|instruction| !range.contains(&instruction.address));
    listing.instructions.extend(text.lines().filter_map(|line| Instruction::parse(line, listing.functions.len())));
    listing.instructions.sort_by_key(|instruction| instruction.address);
    listing.functions.push("blob".to_owned());
    Ok(())
}
