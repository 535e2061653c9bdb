//! Loadable images, and the loader on a Cortex-M4F and on RISC-V.

mod commands;
mod device;
mod exceptions;
mod forgeries;
mod fuzzing;
mod leaks;
mod native_stack;
mod refusals;
mod signing;
mod stack;

use planish_image::{Header, Image, checksum};

use crate::c_programs::link_firmware;
use crate::riscv;
use crate::support::{Folder, LEVELS};

/// A folder with the description, the guest and the C that the tests share.
fn folder() -> Folder {
    let folder = Folder::new();
    folder.copy("tests/c/check.h", "check.h");
    for file in ["plugin.wat", "guest.wat", "firmware.h"] {
        folder.copy(&format!("tests/c/images/{file}"), file);
    }
    folder
}

/// `flags` may name another target.
fn compile(folder: &Folder, module: &str, flags: &str) -> Vec<u8> {
    folder.planish(&format!("compile {module} -t cortex-m4f --emit image -o out.pli {flags}")).exits(0);
    folder.read("out.pli")
}

/// A copy of an image with a change, and with a checksum that is right again.
fn forged(image: &[u8], change: impl FnOnce(&mut Header, &mut [u8])) -> Vec<u8> {
    let (mut header, mut bytes) = (Image::parse(image).unwrap().header, image.to_vec());
    change(&mut header, &mut bytes);
    bytes.splice(..Header::BYTES as usize, header.to_bytes());
    mend(&mut bytes);
    bytes
}

fn mend(image: &mut [u8]) {
    let (summed, sum) = image.split_last_chunk_mut().unwrap();
    *sum = checksum(summed).to_le_bytes();
}

/// Writes `images.h`, with a constant array for each image.
fn embed(folder: &Folder, images: &[(&str, Vec<u8>)]) {
    let array = |(name, bytes): &(&str, Vec<u8>)| {
        let words = bytes.as_chunks().0.iter().map(|&word| format!("{:#x},", u32::from_le_bytes(word)));
        format!("static const uint32_t {name}[] = {{{}}};\n", String::from_iter(words))
    };
    folder.write("images.h", format!("#include <stdint.h>\n{}", String::from_iter(images.iter().map(array))));
}

/// Runs `tests/c/images/PROGRAM.c` with the loader that `planish host` makes with these flags.
fn passes(folder: &Folder, program: &str, host_flags: &str) {
    folder.copy(&format!("tests/c/images/{program}.c"), "main.c");
    folder.planish(&format!("host plugin.wat -t cortex-m4f {host_flags}")).exits(0);
    link_firmware(folder, "main.c plugin.o");
    folder.boot("mps2-an386", "a.out").prints("ok\n");
}

#[test]
fn a_firmware_for_riscv_runs_its_own_images() {
    let folder = folder();
    folder.copy("tests/c/images/running.c", "main.c");
    let kinds = [
        ("flat", "-O0"),
        ("growing", "--memory 128K --fuel"),
        ("cut", "-Os --guest-stack 1K --memory 8K"),
        ("sparse", "--sparse 8K --fuel"),
        ("lean", "-Os --no-certificate"),
    ];
    let compile = |flags| compile(&folder, "guest.wat", &format!("-t rv32imafc --host plugin.wat {flags}"));
    embed(&folder, &kinds.map(|(name, flags)| (name, compile(flags))));
    folder.planish("host plugin.wat -t rv32imafc").exits(0);
    riscv::link_firmware(&folder, "rv32imafc", "main.c plugin.o");
    riscv::boot(&folder, "a.out").prints("ok\n");
}

#[test]
fn one_firmware_runs_images_with_every_kind_of_memory() {
    let folder = folder();
    for level in LEVELS {
        let kinds = [
            ("flat", ""),
            ("growing", "--memory 128K --fuel"),
            ("cut", "--guest-stack 1K --memory 8K --fixed-r9"),
            ("sparse", "--sparse 8K --fuel"),
            ("lean", "--no-certificate"),
        ];
        let compile = |flags| compile(&folder, "guest.wat", &format!("--host plugin.wat {level} {flags}"));
        embed(&folder, &kinds.map(|(name, flags)| (name, compile(flags))));
        passes(&folder, "running", "");
    }
}

#[test]
fn a_firmware_serves_the_hooks_that_it_defines() {
    let folder = folder();
    folder.write("plugin.wat", r#"(module (func (export "_start")))"#);
    folder.copy("tests/c/images/wasi.wat", "wasi.wat");
    folder.write(
        "random.wat",
        r#"(module (import "wasi_snapshot_preview1" "random_get" (func (param i32 i32) (result i32)))
        (memory 1) (func (export "_start") (drop (call 0 (i32.const 0) (i32.const 4)))))"#,
    );
    let images = [
        ("flat", "wasi.wat", "--wasi"),
        ("sparse", "wasi.wat", "--wasi --sparse 4K"),
        ("bare", "wasi.wat", ""),
        ("chancy", "random.wat", "--wasi"),
    ];
    embed(&folder, &images.map(|(name, module, flags)| (name, compile(&folder, module, flags))));
    passes(&folder, "wasi", "--wasi");
}

#[test]
fn an_image_of_each_version_of_the_format_runs_and_is_isolated() {
    let folder = folder();
    for version in 1..=planish_image::VERSION {
        folder.copy(&format!("tests/stored/image-{version}.pli"), "stored.pli");
        folder.planish("check stored.pli").exits(0).says(" isolated, 0 refused");
        folder.planish("inspect stored.pli").exits(0).says(&format!("format: {version}")).says("signature: Ed25519");
        embed(&folder, &[("stored", folder.read("stored.pli"))]);
        passes(&folder, "stored", "--fuel");
    }
}

/// The loader does not read a certificate, so only the check needs to know its version.
#[test]
fn an_image_with_another_version_of_the_certificate_runs_if_it_is_trusted() {
    let folder = folder();
    folder.copy("tests/stored/image-1-certificate-4.pli", "stored.pli");
    folder.planish("check stored.pli").exits(1).says("from another release");
    embed(&folder, &[("stored", folder.read("stored.pli"))]);
    passes(&folder, "stored", "--fuel");
}

#[test]
fn a_call_can_be_resumed_only_while_the_firmware_knows_it_to_be_suspended() {
    let folder = folder();
    let with = |flags| compile(&folder, "guest.wat", &format!("--fuel --stack-limit 2K {flags}"));
    // Each `movs r0, #16` becomes one of 17, which is BUSY.
    let lying = forged(&with("--suspend"), |header, bytes| {
        let code = bytes[Header::BYTES as usize..header.veneers as usize].as_chunks_mut().0;
        code.iter_mut().filter(|half| **half == [16, 0x20]).for_each(|half| half[0] = 17);
    });
    let (flat, sparse) = (with("--suspend"), with("--suspend --sparse 8K -Os"));
    let clearing = forged(&flat, |header, _| header.suspension_at = planish_image::prefix::LOADER);
    embed(
        &folder,
        &[("unbroken", with("")), ("flat", flat), ("sparse", sparse), ("lying", lying), ("clearing", clearing)],
    );
    passes(&folder, "suspending", "--suspend --fuel");
}
