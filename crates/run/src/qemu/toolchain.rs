//! Builds an image for a board.

use super::MemoryMap;
use crate::Error;
use crate::build_dir::{BuildDir, IMAGE, Tool};

pub const SEMIHOSTING: (&str, &str) = ("semihosting.h", include_str!("../../c/semihosting.h"));

/// The start-up code that every image has.
pub const START_SOURCES: [(&str, &str); 2] = [SEMIHOSTING, ("start.c", include_str!("../../c/start.c"))];

const GCC: Tool = Tool { name: "arm-none-eabi-gcc", package: "gcc-arm-none-eabi" };

impl BuildDir {
    /// No image has a C library, so gcc must not turn loops into calls to one.
    pub fn gcc(&self, arguments: &[&str]) -> Result<(), Error> {
        let target = self.target.c_flags();
        let common =
            ["-std=gnu11", "-ffreestanding", "-fno-tree-loop-distribute-patterns", "-fno-strict-aliasing", "-pipe"];
        self.run(
            GCC,
            &target.iter().map(String::as_str).chain(common).chain(arguments.iter().copied()).collect::<Vec<_>>(),
        )
    }

    /// Builds [`IMAGE`] from sources and objects, with no library: a module's object must need none.
    pub fn link(&self, map: &MemoryMap, stack_bytes: u64, inputs: &[&str]) -> Result<(), Error> {
        self.write("image.ld", map.linker_script(stack_bytes))?;
        self.gcc(&[&["-nostdlib", "-T", "image.ld", "-o", IMAGE], inputs].concat())
    }
}
