//! Runs bare-metal code on QEMU's system boards: one link and one emulator process for each batch.

mod board;
mod diagnosis;
mod profiler;
mod toolchain;

use std::io::Write;
use std::process::Child;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use object::{Object, ObjectSection, SectionKind};
use planish::Target;

pub use board::{Board, MemoryMap, Region};
pub use profiler::Profiler;
pub use toolchain::{SEMIHOSTING, start_sources};

use crate::build_dir::{BuildDir, IMAGE, Tool, read_text};
use crate::driver::{self, CommandList};
use crate::{Command, Error, Executor, Module, Outcome, Program, Settings};

const HOST_COMPILER: Tool = Tool { name: "cc", package: "gcc" };
const ALIGNMENT_WATCH: &str = "./alignment_watch.so";

/// For the driver's frames, and for calls that pass from one instance to another.
const SPARE_STACK_BYTES: u64 = 256 << 10;

/// For the driver's code, and for the glue.
const SPARE_CODE_BYTES: u64 = 256 << 10;

/// RAM that is kept back from a linear memory, for the stack, the driver and the other instances.
const SPARE_RAM_BYTES: u64 = 2 << 20;

/// The driver's objects that are the same for every batch.
const RUNTIME: [&str; 3] = ["start.o", "driver.o", "platform.o"];

pub struct Emulator {
    target: Target,
    board: Board,
    settings: Settings,
    program: Option<Program>,
    /// The contents of [`RUNTIME`].
    runtime: Vec<Vec<u8>>,
    /// The plugin that stands in for a core on which misaligned accesses fault.
    alignment_watch: Option<Vec<u8>>,
}

impl Emulator {
    pub fn new(target: Target, settings: Settings, program: Option<Program>) -> Result<Emulator, Error> {
        let board = Board::for_target(target)?;
        let build_dir = BuildDir::new(target, "driver", settings.keep.as_deref())?;
        build_dir.run(board.emulator, &["--version"])?;
        build_dir.write_all(&start_sources(target))?;
        build_dir.write_all(&driver::SOURCES)?;
        let platform =
            if target.is_riscv() { include_str!("../../c/riscv.c") } else { include_str!("../../c/cortex_m.c") };
        build_dir.write_all(&[("platform.c", platform), ("board_files.h", include_str!("../../c/board_files.h"))])?;
        build_dir.compile_driver("-O2", &["start.c", "driver.c", "platform.c"])?;
        let mut alignment_watch = None;
        if settings.watches_alignment && target.is_riscv() {
            build_dir.write("alignment_watch.c", include_str!("../../c/alignment_watch.c"))?;
            build_dir.run(HOST_COMPILER, &["-O2", "-shared", "-fPIC", "-o", ALIGNMENT_WATCH, "alignment_watch.c"])?;
            alignment_watch = Some(fs::read(build_dir.path(ALIGNMENT_WATCH))?);
        }
        let runtime = RUNTIME.iter().map(|object| fs::read(build_dir.path(object))).collect::<Result<_, _>>()?;
        Ok(Emulator { target, board, settings, program, runtime, alignment_watch })
    }

    fn build(&self, build_dir: &BuildDir, modules: &[Module]) -> Result<(), Error> {
        let batch = driver::write_batch(build_dir, modules, self.program.as_ref())?;
        RUNTIME.iter().zip(&self.runtime).try_for_each(|(object, bytes)| build_dir.write(object, bytes))?;
        self.alignment_watch.iter().try_for_each(|plugin| build_dir.write(ALIGNMENT_WATCH, plugin))?;
        build_dir.compile_driver("-O0", &["glue.c"])?;
        let inputs = RUNTIME.into_iter().chain(batch.iter().map(|file| if file == "glue.c" { "glue.o" } else { file }));

        let deepest = modules.iter().map(|module| u64::from(module.artifacts.stack_bytes)).max().unwrap_or(0);
        let map = self.board.map.with_room_for_code(modules.iter().map(flash_bytes).sum::<u64>() + SPARE_CODE_BYTES);
        let (needed, available) = (deepest + SPARE_STACK_BYTES, map.ram.bytes);
        if needed > available {
            return Err(Error::NoRam { needed, board: self.board.name, available });
        }
        build_dir.link(&map, needed, &inputs.collect::<Vec<_>>())
    }

    /// `plugin` goes on QEMU's command line.
    fn perform(&self, build_dir: &BuildDir, list: &CommandList, plugin: &[&str]) -> Result<Vec<Outcome>, Error> {
        build_dir.write("commands", list.encode())?;
        build_dir.write("records", [])?;
        let why_stopped = if self.program.is_some() {
            self.emulate_attached(build_dir, plugin)
        } else {
            self.emulate(build_dir, plugin)
        }?;
        let records = fs::read(build_dir.path("records"))?;
        Ok(list.decode(&records, &why_stopped, |fault| {
            diagnosis::describe_fault(&build_dir.path(IMAGE), fault, self.target)
        }))
    }

    fn arguments<'a>(&self, monitor: &'a str, plugin: &[&'a str]) -> Vec<&'a str> {
        // QEMU warns of a network card with no peer. This peer reaches nothing.
        let card = if self.target.is_riscv() { "none" } else { "user,restrict=on" };
        let quiet = ["-display", "none", "-serial", "none", "-nic", card, "-monitor", monitor];
        let image = ["-semihosting-config", "enable=on,target=native", "-kernel", IMAGE];
        let watch: &[&str] = if self.alignment_watch.is_some() { &["-plugin", ALIGNMENT_WATCH] } else { &[] };
        [&["-M", self.board.name], self.board.options, &quiet[..], plugin, watch, &image].concat()
    }

    /// Like [`Emulator::emulate`], for a WASI program. It owns the standard streams, so QEMU's monitor is not
    /// available.
    fn emulate_attached(&self, build_dir: &BuildDir, plugin: &[&str]) -> Result<String, Error> {
        let mut qemu = Process(build_dir.start_attached(self.board.emulator, &self.arguments("none", plugin))?);
        let (started, timeout) = (Instant::now(), self.settings.timeout.unwrap_or(Duration::MAX));
        while started.elapsed() < timeout {
            match qemu.0.try_wait()? {
                Some(status) => return Ok(format!("QEMU ended early ({status})")),
                None => thread::sleep(Duration::from_millis(10)),
            }
        }
        Ok(format!("a hang (no result in {timeout:?})"))
    }

    /// Runs the image until it ends or hangs. Returns the reason to report if some commands have no record.
    fn emulate(&self, build_dir: &BuildDir, plugin: &[&str]) -> Result<String, Error> {
        let (child, output) = build_dir.start(self.board.emulator, &self.arguments("stdio", plugin))?;
        let mut qemu = Process(child);
        let (sender, ended) = mpsc::channel();
        thread::spawn(move || sender.send(read_text(output)));

        // Each finished command lengthens the records, so a whole timeout with no growth is a hang.
        let progress = || fs::metadata(build_dir.path("records")).map_or(0, |records| records.len());
        let place = |output: &str| diagnosis::place_in_dump(&build_dir.path(IMAGE), output);
        let timeout = self.settings.timeout.unwrap_or(Duration::MAX);
        let mut seen = 0;
        let mut idle = Duration::ZERO;
        while idle < timeout {
            let tick = Duration::from_millis(250);
            match ended.recv_timeout(tick) {
                Err(RecvTimeoutError::Timeout) if progress() == seen => idle += tick,
                Err(RecvTimeoutError::Timeout) => (seen, idle) = (progress(), Duration::ZERO),
                ending => {
                    let (output, status) = (ending.unwrap_or_default(), qemu.0.wait()?);
                    return Ok(match place(&output) {
                        _ if let Some(why) = diagnosis::misalignment(&build_dir.path(IMAGE), &output) => why,
                        Some(place) => format!("a CPU lockup {place}"),
                        None => format!("QEMU ended early ({status}): {}", complaints(&output)),
                    });
                }
            }
        }

        let monitor = qemu.0.stdin.as_mut().map(|monitor| monitor.write_all(b"stop\ninfo registers\nquit\n"));
        let dump = monitor.and_then(Result::ok).and_then(|()| ended.recv_timeout(Duration::from_secs(10)).ok());
        let place = dump.as_deref().and_then(place).unwrap_or_else(|| "at an unknown pc".to_owned());
        Ok(format!("a hang (no result in {timeout:?}) {place}"))
    }
}

impl Executor for Emulator {
    fn memory_limit(&self) -> u64 {
        self.board.map.ram.bytes - SPARE_RAM_BYTES
    }

    fn execute(&self, label: &str, modules: &[Module], commands: &[Command]) -> Result<Vec<Outcome>, Error> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        let build_dir = BuildDir::new(self.target, label, self.settings.keep.as_deref())?;
        self.build(&build_dir, modules)?;
        self.perform(&build_dir, &CommandList::new(modules, commands), &[])
    }
}

/// An object that cannot be read counts as empty, and is left for the linker to refuse.
fn flash_bytes(module: &Module) -> u64 {
    let Ok(file) = object::File::parse(&*module.artifacts.code) else { return 0 };
    let is_loaded = |section: &object::Section| matches!(section.kind(), SectionKind::Text | SectionKind::ReadOnlyData);
    file.sections().filter(is_loaded).map(|section| section.size()).sum::<u64>()
        + module.image.as_ref().map_or(0, |it| it.len() as u64)
}

/// QEMU's output without its monitor's greeting and prompt.
fn complaints(output: &str) -> String {
    let lines =
        output.lines().filter(|line| !line.contains(" monitor - ")).map(|line| line.trim_start_matches("(qemu) "));
    lines.collect::<Vec<_>>().join("; ")
}

/// A child that does not outlive its owner.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        // Either call fails only if the child is already gone.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
