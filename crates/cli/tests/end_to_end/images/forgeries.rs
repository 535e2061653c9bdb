//! `planish check` on images that lie, under a checksum that is right.

use planish_check::certificate::flag::{CAPTURE, SUSPENDABLE, UNCHECKED};
use planish_check::certificate::kind;
use planish_check::{Certificate, Store};
use planish_image::{Header, Image, flag, prefix};

use super::{compile, folder, forged};
use crate::support::Folder;

/// Replaces the first of some bytes in the tables of names.
pub fn rename(header: &Header, bytes: &mut [u8], old: &[u8], new: &[u8]) {
    let names = &mut bytes[header.imports as usize..header.certificate as usize];
    let at = names.windows(old.len()).position(|window| window == old).unwrap();
    names[at..][..new.len()].copy_from_slice(new);
}

pub fn value_of(bytes: &[u8], name: &str) -> u32 {
    Image::parse(bytes).unwrap().exports().find(|export| export.name() == name.as_bytes()).unwrap().value
}

fn set_value(header: &Header, bytes: &mut [u8], name: &str, value: u32) {
    rename(header, bytes, &value_of(bytes, name).to_le_bytes(), &value.to_le_bytes());
}

pub fn set_word(certificate: &mut [u8], place: std::ops::Range<usize>, word: u32) {
    assert!(u64::from(word) < 1 << (8 * place.len() - 1), "{word:#x} does not fit its column");
    certificate[place.clone()].copy_from_slice(&word.to_le_bytes()[..place.len()]);
}

/// Moves the certificate's first field, which is the fuel.
fn move_field(header: &Header, bytes: &mut [u8], offset: u32) {
    let bytes = &mut bytes[header.certificate as usize..];
    let fields = Certificate::parse(bytes).unwrap().fields;
    assert_eq!(fields.get(0).unwrap().offset, prefix::FUEL);
    set_word(bytes, fields.place(0, 1), offset);
}

/// Puts the count of fuel on the word that an interrupt may set.
fn count_down_the_stop(header: &Header, bytes: &mut [u8]) {
    let bytes = &mut bytes[header.certificate as usize..];
    let fields = Certificate::parse(bytes).unwrap().fields;
    let places = [1, 2, 3].map(|column| fields.place(0, column));
    for (place, word) in places.into_iter().zip([prefix::FUEL_SLICE + 4, 4, kind::FUEL]) {
        set_word(bytes, place, word);
    }
}

/// Takes a flag from an entry's contract.
fn hide(header: &Header, bytes: &mut [u8], entry: u32, hidden: u32) {
    let bytes = &mut bytes[header.certificate as usize..];
    let certificate = Certificate::parse(bytes).unwrap();
    let (index, contract) = certificate.function(entry - Header::BYTES - 1).unwrap();
    let flags = contract.flags & !hidden;
    set_word(bytes, certificate.contracts.place(index, 0), flags);
}

/// Asks a device for no room for symbols.
fn take_scratch(header: &Header, bytes: &mut [u8]) {
    let bytes = &mut bytes[header.certificate as usize..];
    let room = Certificate::parse(bytes).unwrap().room;
    set_word(bytes, room.place(Store::Symbols as u32, 0), 0);
}

/// Its bytes would then pass the last offset that there is.
fn move_capture_to_the_end(header: &Header, bytes: &mut [u8]) {
    let bytes = &mut bytes[header.certificate as usize..];
    let contracts = Certificate::parse(bytes).unwrap().contracts;
    let place = contracts.place(contracts.iter().position(|it| it.has(CAPTURE)).unwrap() as u32, 1);
    bytes[place].fill(0xff);
}

type Change = fn(&mut Header, &mut [u8]);

/// The guest passes as it is, and with each change is refused with that text.
fn refuses(folder: &Folder, flags: &str, lies: &[(Change, &str)]) {
    let image = compile(folder, "guest.wat", flags);
    folder
        .planish("check out.pli")
        .exits(0)
        .says("entry: step(instance in r0, writes 4 bytes at r2)")
        .says(", 0 refused");
    for (index, (change, text)) in lies.iter().enumerate() {
        folder.write(&format!("lie{index}.pli"), forged(&image, change));
        folder.planish(&format!("check lie{index}.pli")).exits(1).says(text);
    }
}

#[test]
fn an_image_that_lies_of_its_boundary_is_refused() {
    let lies: [(Change, &str); 30] = [
        (|header, bytes| count_down_the_stop(header, bytes), "not laid out"),
        (|header, bytes| hide(header, bytes, header.peek, UNCHECKED), "more stack than it states"),
        (|header, bytes| take_scratch(header, bytes), "the certificate is malformed"),
        (|header, _| header.stack -= 4, "more stack than it states"),
        (|header, _| header.stack_no_reentry -= 4, "more stack than it states"),
        (|header, _| (header.ram, header.memory_capacity) = (header.ram - 8, 0), "not laid out"),
        (|header, _| header.memory_at -= 4, "not laid out"),
        (|header, _| header.memory_size_at = prefix::LOADER, "not laid out"),
        (|header, _| header.exit_status_at = prefix::IMPORTS, "not laid out"),
        (|header, bytes| move_field(header, bytes, prefix::LOADER), "not laid out"),
        (|header, _| header.flags |= flag::FIXED_R9, "keep to its flags"),
        (|header, _| header.flags |= flag::SUSPEND, "keep to its flags"),
        (|header, _| header.flags ^= flag::HARD_FLOAT, "env.mix"),
        (|header, _| header.init = header.deinit, "no entry of that kind"),
        (|header, _| header.deinit += 2, "no entry of that kind"),
        (|header, _| header.place = header.peek, "no entry of that kind"),
        (|header, _| header.peek = 0, "no entry of that kind"),
        // A veneer that jumps through the host's context, and a call of an import that has none.
        (|header, bytes| bytes[header.veneers as usize + 2] = 0, "may not call import 0"),
        (|header, _| header.veneers += 4, "may not call import 0"),
        (|header, bytes| rename(header, bytes, b"again\0i:i", b"again\0i:I"), "env.again"),
        (|header, bytes| rename(header, bytes, b"log\0ii:", b"log\0i:i"), "env.log"),
        (|header, bytes| rename(header, bytes, b"log\0ii:", b"log\0di:"), "env.log"),
        (|header, bytes| rename(header, bytes, b"log\0ii:", b"log\0II:"), "env.log"),
        (|header, bytes| rename(header, bytes, b"step\0i:i", b"step\0ii:"), "(\"step\")"),
        (|header, bytes| rename(header, bytes, b"\0mix\0fIFivi:If", b"\0mix\0fIFivi:if"), "(\"mix\")"),
        (|header, bytes| set_value(header, bytes, "step", header.init), "(\"step\")"),
        (|header, bytes| set_value(header, bytes, "step", Header::BYTES + 1), "(\"step\")"),
        (|header, bytes| set_value(header, bytes, "spin", value_of(bytes, "step")), "(\"spin\")"),
        (|header, bytes| set_value(header, bytes, "level", prefix::IMPORTS), "(\"level\")"),
        (|header, bytes| set_value(header, bytes, "level", prefix::LOADER), "(\"level\")"),
    ];
    let folder = folder();
    refuses(&folder, "--sparse 8K --fuel", &lies);
    let unmetered = compile(&folder, "guest.wat", "");
    folder.write("lie.pli", forged(&unmetered, |header, _| header.flags |= flag::FUEL));
    folder.planish("check lie.pli").exits(1).says("keep to its flags");
}

#[test]
fn an_image_that_lies_of_its_suspension_is_refused() {
    let lies: [(Change, &str); 10] = [
        (|header, _| header.memory_size_at = header.ram - 4, "not laid out"),
        (|header, bytes| move_capture_to_the_end(header, bytes), "do not fit the object"),
        (|header, _| header.flags ^= flag::SUSPEND, "keep to its flags"),
        (|header, _| header.suspension_at -= 4, "keep to its flags"),
        (|header, _| header.ram -= 8, "not laid out"),
        (|header, _| header.resume = header.init, "no entry of that kind"),
        (|header, _| header.place = header.resume, "no entry of that kind"),
        (|header, bytes| set_value(header, bytes, "greet", header.resume), "(\"greet\")"),
        // The value of a global, over the pointer to the room for the frames.
        (|header, bytes| set_value(header, bytes, "level", header.memory_at - 24), "(\"level\")"),
        (|header, bytes| hide(header, bytes, value_of(bytes, "step"), SUSPENDABLE), "\"step\" is refused"),
    ];
    refuses(&folder(), "--suspend --sparse 8K --stack-limit 2K --fuel", &lies);
}

/// An image whose export `load` has lost its check.
pub fn without_bounds_check(folder: &Folder) -> Vec<u8> {
    const NOP: [u8; 2] = [0x00, 0xbf];
    folder.write(
        "load.wat",
        r#"(module (memory 1) (func (export "load") (param i32) (result i32) (i32.load8_u (local.get 0))))"#,
    );
    forged(&compile(folder, "load.wat", ""), |_, bytes| {
        let start = value_of(bytes, "load") as usize - 1;
        let halves = bytes[start..].as_chunks_mut().0;
        let is_branch_if = |pair: &[[u8; 2]]| pair[0][1] & 0xf8 == 0xf0 && pair[1][1] & 0xd0 == 0x80;
        let at = halves.windows(2).position(is_branch_if).unwrap();
        halves[at..at + 2].fill(NOP);
    })
}

#[test]
fn an_image_from_which_a_bounds_check_was_cut_is_refused() {
    let folder = folder();
    folder.write("cut.pli", without_bounds_check(&folder));
    folder.planish("inspect cut.pli").exits(0);
    folder.planish("check cut.pli").exits(1).says("\"load\" is refused").says(" isolated, 1 refused");
}
