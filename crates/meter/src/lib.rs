//! Counts what a Cortex-M firmware, or a static AArch64 Linux program, executes between its calls to `meter_start`
//! and `meter_stop`.
//!
//! A QEMU plugin counts the runs of each translated block, objdump says what the blocks hold, and `model` prices each
//! instruction of a Cortex-M. Nothing is timed, so the counts repeat exactly.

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

pub use profile::{Cost, Profile};
use tool::{COMPILER, QEMU, QEMU_AARCH64, Tool};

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

/// The plugin, built once for any number of runs.
pub struct Meter {
    folder: TempDir,
}

/// One metered run of a firmware, for a caller that starts QEMU itself.
pub struct Probe<'a> {
    meter: &'a Meter,
    firmware: PathBuf,
    is_aarch64: bool,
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
        let meter = Self { folder: tempfile::tempdir()? };
        let source = meter.folder.path().join("blocks.c");
        fs::write(&source, include_str!("blocks.c"))?;
        COMPILER.output(|cc| cc.args(["-O2", "-shared", "-fPIC", "-o"]).arg(meter.plugin()).arg(&source))?;
        Ok(meter)
    }

    fn plugin(&self) -> PathBuf {
        self.folder.path().join("blocks.so")
    }

    pub fn probe(&self, firmware: &Path) -> Result<Probe<'_>, Error> {
        let bytes = fs::read(firmware)?;
        let elf = object::File::parse(&*bytes)?;
        let address = |name| elf.symbol_by_name(name).map(|symbol| symbol.address() & !1).ok_or(Error::Markers);
        let markers = [address("meter_start")?, address("meter_stop")?];
        if markers[0] == markers[1] {
            return Err(Error::Markers);
        }
        let counts = NamedTempFile::new_in(self.folder.path())?;
        let is_aarch64 = elf.architecture() == Architecture::Aarch64;
        Ok(Probe { meter: self, firmware: firmware.to_owned(), is_aarch64, markers, counts })
    }

    /// Boots `firmware` on QEMU's `board`. It must exit through semihosting, with status 0.
    pub fn run(&self, firmware: &Path, board: &str, limit: Duration) -> Result<Run, Error> {
        let probe = self.probe(firmware)?;
        let mut qemu = Command::new(QEMU.program);
        qemu.args(["-M", board, "-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none"]);
        qemu.args(probe.qemu_arguments()).args(["-semihosting", "-kernel"]).arg(firmware);
        probe.watch(&QEMU, qemu, limit)
    }

    /// Runs a static AArch64 `program` that is not position-independent. It must exit with status 0.
    pub fn run_linux(&self, program: &Path, limit: Duration) -> Result<Run, Error> {
        let probe = self.probe(program)?;
        let mut qemu = Command::new(QEMU_AARCH64.program);
        // The environment and the program's name lie on the stack, whose alignment must not depend on them.
        let folder = program.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        qemu.env_clear().current_dir(folder).args(probe.qemu_arguments()).args(program.file_name());
        probe.watch(&QEMU_AARCH64, qemu, limit)
    }
}

impl Probe<'_> {
    fn watch(self, tool: &Tool, mut command: Command, limit: Duration) -> Result<Run, Error> {
        let (mut reader, writer) = io::pipe()?;
        let started = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn();
        // It holds the pipe open.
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
        Profile::new(&fs::read_to_string(self.counts.path())?, listing::disassemble(&self.firmware, self.is_aarch64)?)
    }
}
