//! Builds an image for a board: with gcc for a Cortex-M, and with clang and lld for RISC-V.

use planish::Target;

use super::MemoryMap;
use crate::Error;
use crate::build_dir::{BuildDir, IMAGE, Tool};

pub const SEMIHOSTING: (&str, &str) = ("semihosting.h", include_str!("../../c/semihosting.h"));

const GCC: Tool = Tool { name: "arm-none-eabi-gcc", package: "gcc-arm-none-eabi" };
const CLANG: Tool = Tool { name: "clang-19", package: "clang-19" };
const LLD: Tool = Tool { name: "ld.lld-19", package: "lld-19" };

/// The start-up code that every image has, as `start.c`.
pub fn start_sources(target: Target) -> [(&'static str, &'static str); 2] {
    let start = if target.is_riscv() { include_str!("../../c/start_riscv.c") } else { include_str!("../../c/start.c") };
    [SEMIHOSTING, ("start.c", start)]
}

impl BuildDir {
    /// No image has a C library, so the compiler must not turn loops into calls to one.
    pub fn compile_c(&self, arguments: &[&str]) -> Result<(), Error> {
        let target = self.target.c_flags();
        let (tool, own) = match self.target.is_riscv() {
            true => (CLANG, "--target=riscv32-unknown-elf"),
            false => (GCC, "-fno-tree-loop-distribute-patterns"),
        };
        let common = [own, "-std=gnu11", "-ffreestanding", "-fno-strict-aliasing", "-pipe"];
        self.run(
            tool,
            &Vec::from_iter(target.iter().map(String::as_str).chain(common).chain(arguments.iter().copied())),
        )
    }

    /// Compiles a part of the driver. On a Cortex-M it leaves r9 alone, as position-independent firmware does.
    pub fn compile_driver(&self, level: &str, sources: &[&str]) -> Result<(), Error> {
        let fixed: &[&str] = if self.target.is_riscv() { &[] } else { &["-ffixed-r9"] };
        self.compile_c(&[&[level, "-c"], fixed, sources].concat())
    }

    /// Links [`IMAGE`] with no library: a module's object must need none. Only gcc's own code for Thumb-1 does.
    pub fn link(&self, map: &MemoryMap, stack_bytes: u64, objects: &[&str]) -> Result<(), Error> {
        self.write("image.ld", map.linker_script(stack_bytes, self.target))?;
        let helpers: &[&str] = if self.target.is_thumb1() { &["-lgcc"] } else { &[] };
        let arguments = [&["-nostdlib", "-T", "image.ld", "-o", IMAGE], objects, helpers].concat();
        if self.target.is_riscv() { self.run(LLD, &arguments) } else { self.compile_c(&arguments) }
    }
}
