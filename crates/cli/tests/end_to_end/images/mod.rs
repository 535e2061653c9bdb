//! Loadable images, and the loader on a Cortex-M4F.

use crate::c_programs::link_firmware;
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
