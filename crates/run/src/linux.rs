//! Runs Linux code as a process: one link and one process for each batch, under QEMU if the code is not the host's.

use std::fs;

use planish::Target;

use crate::build_dir::{BuildDir, IMAGE, Tool, read_text};
use crate::driver::{self, CommandList, Fault};
use crate::{Command, Error, Executor, Module, Outcome, Program, Settings};

/// For the driver's frames, and for the C library's.
const SPARE_STACK_BYTES: u64 = 1 << 20;

/// Linux can map a memory of any size. This only limits the reference interpreter, which allocates every page.
const INTERPRETER_MEMORY_LIMIT: u64 = 64 << 20;

/// The driver's objects that are the same for every batch.
const RUNTIME: [&str; 2] = ["driver.o", "linux.o"];

/// What an emulated image is linked with.
const EMULATED: [&str; 2] = ["-Wl,--wrap=mmap,--wrap=mprotect,--wrap=munmap", "reservations.c"];

/// What an image with fenced modules has instead, on any machine.
const FENCED: [&str; 2] = ["-Wl,--wrap=mmap", "fenced_mappings.c"];

const C_FLAGS: [&str; 4] = ["-std=gnu11", "-fno-strict-aliasing", "-pipe", "-pthread"];

const SIGALRM: u64 = 14;

pub struct Linux {
    target: Target,
    compiler: Tool,
    /// Absent on the host.
    emulator: Option<Tool>,
    settings: Settings,
    program: Option<Program>,
    /// The contents of [`RUNTIME`].
    runtime: Vec<Vec<u8>>,
}

impl Linux {
    pub fn new(target: Target, settings: Settings, program: Option<Program>) -> Result<Linux, Error> {
        let qemu = |name| Some(Tool { name, package: "qemu-user" });
        let (compiler, emulator) = match target.name() {
            _ if Target::host() == Ok(target) => (Tool { name: "cc", package: "gcc" }, None),
            "aarch64-linux" => (
                Tool { name: "aarch64-linux-gnu-gcc", package: "gcc-aarch64-linux-gnu libc6-dev-arm64-cross" },
                qemu("qemu-aarch64"),
            ),
            "x86_64-linux" => (
                Tool { name: "x86_64-linux-gnu-gcc", package: "gcc-x86-64-linux-gnu libc6-dev-amd64-cross" },
                qemu("qemu-x86_64"),
            ),
            _ => return Err(Error::NoBoard(target)),
        };
        let build_dir = BuildDir::new(target, "driver", settings.keep.as_deref())?;
        emulator.into_iter().try_for_each(|emulator| build_dir.run(emulator, &["--version"]))?;
        build_dir.write_all(&driver::SOURCES)?;
        build_dir.write("linux.c", include_str!("../c/linux.c"))?;
        build_dir.run(compiler, &[&C_FLAGS[..], &["-O2", "-c", "driver.c", "linux.c"]].concat())?;
        let runtime = RUNTIME.iter().map(|object| fs::read(build_dir.path(object))).collect::<Result<_, _>>()?;
        Ok(Linux { target, compiler, emulator, settings, program, runtime })
    }

    fn build(&self, build_dir: &BuildDir, modules: &[Module]) -> Result<(), Error> {
        let batch = driver::write_batch(build_dir, modules, self.program.as_ref())?;
        RUNTIME.iter().zip(&self.runtime).try_for_each(|(object, bytes)| build_dir.write(object, bytes))?;
        // A call may pass through every instance, and each has a limit of its own.
        let stack =
            modules.iter().map(|module| u64::from(module.artifacts.stack_bytes)).sum::<u64>() + SPARE_STACK_BYTES;
        let timeout = self.settings.timeout.map_or(0, |timeout| timeout.as_secs().clamp(1, u32::MAX.into()));
        let limits =
            format!("const unsigned long thread_stack_bytes = {stack};\nconst unsigned timeout_seconds = {timeout};\n");
        build_dir.write("limits.c", limits)?;
        // Bind symbols at load time: lazy binding would use stack that the header's bound does not include.
        let linkage = if self.emulator.is_some() { "-static" } else { "-Wl,-z,now" };
        let mappings = match self.emulator {
            _ if modules.iter().any(|module| module.fence.is_some()) => &FENCED[..],
            Some(_) => &EMULATED,
            None => &[],
        };
        build_dir.write("fenced_mappings.c", include_str!("../c/fenced_mappings.c"))?;
        build_dir.write("reservations.c", include_str!("../c/reservations.c"))?;
        let fixed = [mappings, &[linkage, "-O0", "-Wl,--fatal-warnings", "-o", IMAGE, "limits.c"]].concat();
        let arguments = C_FLAGS.into_iter().chain(fixed).chain(RUNTIME).chain(batch.iter().map(String::as_str));
        build_dir.run(self.compiler, &arguments.collect::<Vec<_>>())
    }

    /// Runs the image, which enforces its own timeout. Returns the reason to report if some commands have no record.
    fn launch(&self, build_dir: &BuildDir) -> Result<String, Error> {
        let (tool, arguments): (Tool, &[&str]) = match self.emulator {
            Some(emulator) => (emulator, &["-cpu", self.emulated_cpu(), IMAGE]),
            None => (Tool { name: "./image.elf", ..self.compiler }, &[]),
        };
        if self.program.is_some() {
            return Ok(format!("the process ended early ({})", build_dir.start_attached(tool, arguments)?.wait()?));
        }
        let (mut child, output) = build_dir.start(tool, arguments)?;
        let output = read_text(output);
        Ok(format!("the process ended early ({}): {output}", child.wait()?))
    }

    /// The Cortex-A53 has Armv8.0-A and no more.
    fn emulated_cpu(&self) -> &'static str {
        if self.target.name() == "aarch64-linux" { "cortex-a53" } else { "max" }
    }

    fn describe(&self, build_dir: &BuildDir, Fault { pc, lr, status: signal, address }: Fault) -> String {
        let place = driver::place(&build_dir.path(IMAGE), pc, lr);
        let cause = match (signal, self.settings.timeout) {
            (SIGALRM, Some(timeout)) => return format!("a hang (no result in {timeout:?}) {place}"),
            (4, _) => "SIGILL".to_owned(),
            (5, _) => "SIGTRAP".to_owned(),
            (7, _) => "SIGBUS".to_owned(),
            (8, _) => "SIGFPE".to_owned(),
            (11, _) => "SIGSEGV".to_owned(),
            _ => format!("signal {signal}"),
        };
        format!("a CPU fault ({cause}, address {address:#x}) {place}")
    }
}

impl Executor for Linux {
    fn memory_limit(&self) -> u64 {
        INTERPRETER_MEMORY_LIMIT
    }

    fn execute(&self, label: &str, modules: &[Module], commands: &[Command]) -> Result<Vec<Outcome>, Error> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        let build_dir = BuildDir::new(self.target, label, self.settings.keep.as_deref())?;
        self.build(&build_dir, modules)?;
        let list = CommandList::new(modules, commands);
        build_dir.write("commands", list.encode())?;
        build_dir.write("records", [])?;
        let why_stopped = self.launch(&build_dir)?;
        Ok(list.decode(&fs::read(build_dir.path("records"))?, &why_stopped, |fault| self.describe(&build_dir, fault)))
    }
}
