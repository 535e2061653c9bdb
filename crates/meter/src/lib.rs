//! Counts what a firmware for a Cortex-M or RISC-V, or a static Linux program for AArch64 or x86-64, executes between its calls to
//! `meter_start` and `meter_stop`.
//!
//! A QEMU plugin counts the runs of each translated block, objdump says what the blocks hold, and `model` prices each
//! instruction of a Cortex-M. Nothing is timed, so the counts repeat exactly.

mod blob;
mod listing;
mod model;
mod profile;
mod tool;

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, io, thread};

use object::{Architecture, Object, ObjectSymbol};
use tempfile::{NamedTempFile, TempDir};

pub use model::Model;
pub use profile::{Cost, Profile};
use tool::{COMPILER, QEMU, QEMU_AARCH64, QEMU_RISCV, QEMU_X86_64, Tool};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start {program}, which is in the Debian package {package}: {cause}")]
    Start { program: &'static str, package: &'static str, cause: io::Error },
    #[error("{program} failed ({status}): {output}")]
    Failed { program: &'static str, status: ExitStatus, output: String },
    #[error("the firmware did not exit within {0:?}")]
    Timeout(Duration),
    #[error("the firmware needs two distinct functions, meter_start and meter_stop")]
    Markers,
    #[error("the meter does not support this program's architecture, {0:?}")]
    Architecture(Architecture),
    #[error("meter_start was never called")]
    NeverStarted,
    #[error("{0:#x} ran, but does not disassemble as code; are the mapping symbols right?")]
    NotCode(u64),
    #[error("the plugin's counts are damaged: {0:?}")]
    Counts(String),
    #[error("the firmware is not an ELF file: {0}")]
    Elf(#[from] object::read::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Isa {
    Thumb,
    Riscv,
    Aarch64,
    X86_64,
}

impl Isa {
    /// Whether `model` gives this instruction set's cycles.
    fn is_modelled(self) -> bool {
        self == Isa::Thumb
    }
}

/// The plugin, built once for any number of runs.
pub struct Meter {
    folder: TempDir,
    model: Model,
}

/// One metered run of a firmware, for a caller that starts QEMU itself.
pub struct Probe<'a> {
    meter: &'a Meter,
    firmware: PathBuf,
    isa: Isa,
    markers: [u64; 2],
    counts: NamedTempFile,
}

/// A firmware's run to a successful exit.
pub struct Run {
    /// What the firmware and QEMU printed.
    pub output: String,
    pub profile: Profile,
}

impl Meter {
    /// Builds the plugin with the host's C compiler.
    pub fn new() -> Result<Self, Error> {
        let meter = Self { folder: tempfile::tempdir()?, model: Model::CortexM4 };
        let source = meter.folder.path().join("blocks.c");
        fs::write(&source, include_str!("blocks.c"))?;
        COMPILER.output(|cc| cc.args(["-O2", "-shared", "-fPIC", "-o"]).arg(meter.plugin()).arg(&source))?;
        Ok(meter)
    }

    /// Prices Thumb code by this model, and not as on a Cortex-M4.
    pub fn with_model(self, model: Model) -> Self {
        Self { model, ..self }
    }

    fn plugin(&self) -> PathBuf {
        self.folder.path().join("blocks.so")
    }

    pub fn probe(&self, firmware: &Path) -> Result<Probe<'_>, Error> {
        let bytes = fs::read(firmware)?;
        let elf = object::File::parse(&*bytes)?;
        let isa = match elf.architecture() {
            Architecture::Arm => Isa::Thumb,
            Architecture::Riscv32 => Isa::Riscv,
            Architecture::Aarch64 => Isa::Aarch64,
            Architecture::X86_64 => Isa::X86_64,
            other => return Err(Error::Architecture(other)),
        };
        // The lowest bit of a Thumb function's symbol is not part of its address.
        let mask = !u64::from(isa == Isa::Thumb);
        let address = |name| elf.symbol_by_name(name).map(|symbol| symbol.address() & mask).ok_or(Error::Markers);
        let markers = [address("meter_start")?, address("meter_stop")?];
        if markers[0] == markers[1] {
            return Err(Error::Markers);
        }
        let counts = NamedTempFile::new_in(self.folder.path())?;
        Ok(Probe { meter: self, firmware: firmware.to_owned(), isa, markers, counts })
    }

    /// Boots `firmware` on QEMU's `board`. It must exit through semihosting, with status 0.
    pub fn run(&self, firmware: &Path, board: &str, limit: Duration) -> Result<Run, Error> {
        let probe = self.probe(firmware)?;
        let (emulator, bare): (_, &[&str]) =
            if probe.isa == Isa::Riscv { (&QEMU_RISCV, &["-bios", "none"]) } else { (&QEMU, &[]) };
        let mut qemu = Command::new(emulator.program);
        qemu.args(bare);
        qemu.args(["-M", board, "-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none"]);
        qemu.args(probe.qemu_arguments()).args(["-semihosting", "-kernel"]).arg(firmware);
        probe.watch(emulator, qemu, limit)
    }

    /// Runs a static Linux `program` that is not position-independent. It must exit with status 0.
    pub fn run_linux(&self, program: &Path, limit: Duration) -> Result<Run, Error> {
        let probe = self.probe(program)?;
        let emulator = match probe.isa {
            Isa::Aarch64 => &QEMU_AARCH64,
            Isa::X86_64 => &QEMU_X86_64,
            Isa::Riscv => return Err(Error::Architecture(Architecture::Riscv32)),
            Isa::Thumb => return Err(Error::Architecture(Architecture::Arm)),
        };
        let mut qemu = Command::new(emulator.program);
        // This is every feature that QEMU emulates, whatever the host's CPU has.
        qemu.args(["-cpu", "max"]);
        // The environment and the program's name lie on the stack, whose alignment must not depend on them.
        let folder = program.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        qemu.env_clear().current_dir(folder).args(probe.qemu_arguments()).args(program.file_name());
        probe.watch(emulator, qemu, limit)
    }
}

impl Probe<'_> {
    fn watch(self, tool: &Tool, mut command: Command, limit: Duration) -> Result<Run, Error> {
        let (mut reader, writer) = io::pipe()?;
        let started = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn();
        // The command holds the pipe's write end, which would keep the reader from ever finishing.
        drop(command);
        let mut qemu = started.map_err(|cause| tool.cannot_start(cause))?;
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            let mut bytes = Vec::new();
            sender.send(reader.read_to_end(&mut bytes).map(|_| bytes)).ok();
        });
        let Ok(bytes) = receiver.recv_timeout(limit) else {
            qemu.kill()?;
            qemu.wait()?;
            return Err(Error::Timeout(limit));
        };
        let status = qemu.wait()?;
        // The boards' network controller warns that it is not connected.
        let output = String::from_utf8_lossy(&bytes?)
            .split_inclusive('\n')
            .filter(|line| !line.contains("has no peer"))
            .collect();
        if !status.success() {
            return Err(Error::Failed { program: "the firmware", status, output });
        }
        Ok(Run { output, profile: self.finish()? })
    }

    /// What to add to the command line of QEMU.
    pub fn qemu_arguments(&self) -> [OsString; 2] {
        let escaped = |path: &Path| path.to_string_lossy().replace(',', ",,");
        let (plugin, counts) = (escaped(&self.meter.plugin()), escaped(self.counts.path()));
        let [start, stop] = self.markers;
        ["-plugin".into(), format!("file={plugin},start={start},stop={stop},out={counts}").into()]
    }

    /// Reads the counts, which QEMU writes as it exits.
    pub fn finish(self) -> Result<Profile, Error> {
        let (counts, mut listing) =
            (fs::read_to_string(self.counts.path())?, listing::disassemble(&self.firmware, self.isa)?);
        blob::add(&self.firmware, &counts, &mut listing)?;
        Profile::new(&counts, listing, self.meter.model)
    }
}
