//! The check that a device makes for itself: the crate on this machine, and the static library in a C firmware.
//! `PLANISH_ROUNDS=N` makes N times as many changed images.

use std::mem::MaybeUninit;
use std::path::Path;

use fastrand::Rng;
use planish_device::{Error, check, scratch_bytes};
use planish_image::{Header, Image};

use super::forgeries::{rename, without_bounds_check};
use super::native_stack::most_stack;
use super::{compile, embed, folder, forged};
use crate::c_programs::link_firmware;
use crate::support::{Folder, repository};

const SCRATCH_BYTES: usize = 48 << 10;

fn checked(image: &[u8]) -> Result<(), Error> {
    check(image, &mut [MaybeUninit::uninit(); SCRATCH_BYTES])
}

fn stored(version: u32) -> Vec<u8> {
    std::fs::read(repository(&format!("tests/stored/image-{version}.pli"))).unwrap()
}

/// A place among the signed bytes, and a new byte for it. The header and the certificate's records get their share.
fn change(image: &[u8], header: &Header, random: &mut Rng) -> (usize, u8) {
    let parts =
        [0..Header::BYTES, 0..header.signature, header.certificate..header.signature.min(header.certificate + 700)];
    let part = random.choice(parts).unwrap();
    let at = random.u32(part) as usize;
    let bytes = [image[at] ^ 1 << random.u8(..8), image[at].wrapping_add(1), 0, 0x7f, 0x80, 0xff, random.u8(..)];
    (at, random.choice(bytes).unwrap())
}

#[test]
fn a_device_accepts_the_stored_image_of_each_version() {
    (1..=planish_image::VERSION).for_each(|version| assert_eq!(checked(&stored(version)), Ok(())));
}

/// The tests' build also panics where arithmetic overflows.
#[test]
fn no_image_makes_the_check_panic() {
    let rounds = std::env::var("PLANISH_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let (folder, mut random) = (folder(), Rng::with_seed(3));
    for flags in ["--fuel", "-Os --sparse 8K --suspend --stack-limit 2K"] {
        let image = compile(&folder, "guest.wat", flags);
        let (header, mut in_code) = (Image::parse(&image).unwrap().header, 0);
        assert_eq!(checked(&image), Ok(()));
        for _ in 0..2000 * rounds {
            let mut bytes = image.clone();
            for _ in 0..random.u32(1..4) {
                let (at, byte) = change(&image, &header, &mut random);
                bytes[at] = byte;
            }
            in_code += u32::from(matches!(checked(&bytes), Err(Error::Refused { offset: 1.., .. })));
        }
        assert!(in_code > 200, "only {in_code} got as far as an instruction");
        (0..header.signature as usize).for_each(|length| assert!(checked(&image[..length]).is_err()));
    }
}

/// The C for a table of changes to the image, each with the verdict that it has here.
fn changes(image: &[u8]) -> String {
    let (header, mut random) = (Image::parse(image).unwrap().header, Rng::with_seed(5));
    let rows = (0..200).map(|_| {
        let ((at, byte), mut bytes) = (change(image, &header, &mut random), image.to_vec());
        bytes[at] = byte;
        let (code, offset) = match checked(&bytes) {
            Ok(()) => (0, 0),
            Err(Error::NoCertificate) => (1, 0),
            Err(Error::TooLittleScratch) => (2, 0),
            Err(Error::Refused { offset, .. }) => (3, offset),
        };
        format!("{{{at}, {byte}, {{{code}, {offset}u}}}},")
    });
    let rows = String::from_iter(rows);
    format!("static const struct {{ size_t at; uint8_t byte; planish_verdict verdict; }} changes[] = {{{rows}}};\n")
}

fn build_library(folder: &Folder) {
    planish_bench::check_library::build(Path::new(env!("CARGO_TARGET_TMPDIR")), &folder.path("")).unwrap();
    // It defines one symbol, and needs none.
    let symbols = folder.run("arm-none-eabi-nm", "--extern-only --just-symbols libplanish_check.a");
    symbols.exits(0).prints("planish_check\n");
}

#[test]
fn a_c_firmware_runs_only_what_passes_its_own_check() {
    let folder = folder();
    build_library(&folder);
    let with = |flags| compile(&folder, "guest.wat", flags);
    let (cut, flat) = (without_bounds_check(&folder), with(""));
    let needs = scratch_bytes(&flat).unwrap();
    folder.planish("check out.pli").exits(0).says(&format!("scratch, for a device to check it: {needs} bytes"));
    let Err(refusal @ Error::Refused { offset, .. }) = checked(&cut) else { panic!("the cut is not refused") };
    assert_eq!(refusal.to_string(), format!("at {offset:#x}, the access may be out of bounds"));

    let sizes = format!("#define SCRATCH_BYTES {SCRATCH_BYTES}\n#define FLAT_SCRATCH_BYTES {needs}\n");
    folder.write("expected.h", format!("{sizes}#define CUT_OFFSET {offset}\n{}", changes(&flat)));
    let images = [
        ("growing", with("-O0 --memory 128K --fuel")),
        ("sparse", with("-Os --sparse 8K --fuel")),
        ("suspending", with("--suspend --stack-limit 2K --fuel")),
        ("stored", stored(1)),
        ("lean", with("--no-certificate")),
        ("cut", cut),
        ("false_ram", forged(&flat, |header, _| (header.ram, header.memory_capacity) = (header.ram - 8, 0))),
        ("false_stack", forged(&flat, |header, _| header.stack -= 4)),
        ("false_type", forged(&flat, |header, bytes| rename(header, bytes, b"log\0ii:", b"log\0i:i"))),
        ("flat", flat),
    ];
    embed(&folder, &images);
    folder.copy("tests/c/images/checking.c", "main.c");
    folder.planish("host plugin.wat -t cortex-m4f").exits(0);
    link_firmware(&folder, "main.c plugin.o libplanish_check.a");
    folder.boot("mps2-an386", "a.out").prints("ok\n");

    let header = String::from_utf8(folder.read("planish_check.h")).unwrap();
    let stated = header.lines().find_map(|line| line.strip_prefix("#define PLANISH_CHECK_STACK_BYTES ")).unwrap();
    let listing = folder.command("arm-none-eabi-objdump", "-d --no-show-raw-insn a.out").output().unwrap().stdout;
    let most = most_stack(&String::from_utf8(listing).unwrap(), "planish_check");
    assert!(most <= stated.trim_end_matches('u').parse().unwrap(), "a check may take {most} bytes of stack");
}
