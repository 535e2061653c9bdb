//! Builds a program for a Linux target, and counts what it executes under qemu-user.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use object::{Object, ObjectSection, ObjectSymbol};
use planish_meter::{Meter, Run};

use crate::cache::empty_folder;
use crate::compiler::Compiler;
use crate::firmware::{DEFAULT_SEED, Score, TIME_LIMIT, harness, seeded};
use crate::host::{Call, command, read, repository};
use crate::program::Level;

pub const EXECUTABLE: &str = "main.elf";

#[derive(Clone, Copy)]
pub struct LinuxTarget {
    /// As `planish compile --target` takes it.
    pub name: &'static str,
    pub linker: &'static str,
}

pub const AARCH64: LinuxTarget =
    LinuxTarget { name: "aarch64-linux", linker: "aarch64-linux-gnu-gcc -O2 -static -Wl,--gc-sections" };
pub const X86_64: LinuxTarget =
    LinuxTarget { name: "x86_64-linux", linker: "x86_64-linux-gnu-gcc -O2 -static -Wl,--gc-sections" };

impl LinuxTarget {
    /// Empties `folder`, and compiles the module into it. Returns the object's path.
    pub fn compile(
        self,
        compiler: &Compiler,
        folder: &Path,
        wasm: &Path,
        level: Level,
        flags: &[&str],
    ) -> Result<PathBuf> {
        empty_folder(folder)?;
        let object = folder.join("app.o");
        compiler.run(compiler.command(wasm, &object, self.name, level).args(flags))?;
        Ok(object)
    }

    /// Links `code` into an executable in `folder`, and runs it. `glue` is the header that says how to call it.
    pub fn run(self, meter: &Meter, folder: &Path, glue: &str, code: &Path) -> Result<Run> {
        fs::write(folder.join("route.h"), glue)?;
        let (executable, main) = (folder.join(EXECUTABLE), repository("tools/bench/harness/linux.c"));
        command(self.linker).arg("-I").arg(folder).arg(main).arg(code).arg("-lm").writing(&executable).call()?;
        Ok(meter.run_linux(&executable, TIME_LIMIT)?)
    }

    /// Runs one of planish's objects, and counts only the instructions and the bytes of the object itself.
    ///
    /// The C library's share would differ between machines: it picks `memmove` by the CPU, and finds the thread's stack
    /// by parsing `/proc/self/maps`, which holds the executable's path.
    pub fn measure_object(self, meter: &Meter, folder: &Path, object: &Path) -> Result<Score> {
        let run = self.run(meter, folder, &seeded(&harness("planish.h")?, DEFAULT_SEED), object)?;
        let contents = read(object)?;
        let elf = object::File::parse(&*contents)?;
        let defined = elf.symbols().filter(|symbol| !symbol.is_undefined());
        let names: HashSet<&str> = defined.map(|symbol| symbol.name()).collect::<Result<_, _>>()?;
        let own = run.profile.by_function().into_iter().filter(|(name, _)| names.contains(name));
        let instructions = own.map(|(_, cost)| cost.instructions).sum();
        ensure!(instructions > 0, "the profile names no function of {}", object.display());
        Ok(Score { instructions, cycles: instructions, ..Score::of(&run, code_bytes(&elf))? })
    }
}

pub fn code_bytes(elf: &object::File) -> u64 {
    elf.sections().filter(|section| section.kind() == object::SectionKind::Text).map(|section| section.size()).sum()
}
