//! What it costs a Cortex-M4F to check an image's isolation, with the static library for C.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use planish_bench::check_library;
use planish_image::{Header, Image};
use rayon::prelude::*;

use crate::cache::empty_folder;
use crate::firmware::{FIRMWARE, harness};
use crate::host::{Call, command, read, repository, target_folder};
use crate::program::{BuildTarget, Level, Program};
use crate::race::FirmwareBench;
use crate::table::Table;
use crate::{docs, inspect};

/// Guests of the size of a plugin.
const SMALL_GUESTS: [&str; 3] =
    ["examples/two-modules/crc.wat", "examples/firmware/app.wat", "tests/c/images/guest.wat"];

struct Checked {
    cells: Vec<String>,
    firmware: PathBuf,
}

struct Race<'a> {
    bench: &'a FirmwareBench<'a>,
    library: PathBuf,
    level: Level,
}

impl<'a> Race<'a> {
    fn new(bench: &'a FirmwareBench, level: Level) -> Result<Self> {
        let target = target_folder()?;
        Ok(Race { bench, library: check_library::build(&target, &target.join("race/check-library"))?, level })
    }

    fn program(&self, program: &Program) -> Result<Checked> {
        let wasm = program.build(&self.bench.cache, self.level, BuildTarget::Wasm)?;
        self.module(&program.name, &wasm, &program.ram).context(program.name.clone())
    }

    fn module(&self, name: &str, module: &Path, flags: &str) -> Result<Checked> {
        let compiler = self.bench.compiler.context("this needs the compiler")?;
        let entry = format!("{name}{}/device", self.level);
        let path = target_folder()?.join("race").join(&entry).join("app.pli");
        empty_folder(path.parent().expect("it has just been joined"))?;
        let mut compile = compiler.command(module, &path, "cortex-m4f", self.level);
        compiler.run(compile.args(["--emit", "image", "--fuel"]).args(flags.split_whitespace()))?;
        let verdict = compiler.run(Command::new(&compiler.binary).arg("check").arg(&path))?;
        let scratch = verdict.lines().find_map(|line| line.strip_prefix("scratch")?.rsplit(' ').nth(1)?.parse().ok());
        let (scratch, bytes): (u32, _) = (scratch.context("`planish check` gave no scratch")?, read(&path)?);
        let header = Image::parse(&bytes)?.header;

        // The checksum makes the cache's key depend on the image.
        let glue = format!(
            "/* {:?} */\n#define IMAGE {:?}\n#define SIGNED_BYTES {}\n#define SCRATCH_BYTES {scratch}\n{}",
            bytes.last_chunk::<4>(),
            format!("{path:?}"),
            header.signature,
            harness("check.h")?
        );
        let (score, folder) = self.bench.meter.measure_cached(&self.bench.cache, &entry, &glue, &self.library)?;
        ensure!(score.result == 0, "the device gives the code {} for {}", score.result, path.display());
        // The constants lie among the code, and take no checking.
        let functions = planish_check::Certificate::parse(Image::parse(&bytes)?.certificate());
        let functions = functions.context("the certificate cannot be read")?.contracts;
        let code = functions.iter().map(|function| u64::from(function.size)).sum::<u64>();
        let (whole, certificate) = (header.imports - Header::BYTES, header.signature - header.certificate);
        let figures =
            [whole.into(), code, certificate.into(), scratch.into(), score.ram.unwrap_or(0), score.cycles / code];
        let cells = [name.to_owned()].into_iter().chain(figures.map(|figure: u64| figure.to_string())).collect();
        Ok(Checked { cells, firmware: folder.join(FIRMWARE) })
    }

    /// All of the library's code and constants, its own routines that copy and fill included.
    fn flash(&self) -> Result<u64> {
        let sizes = command("arm-none-eabi-size").arg(&self.library).call()?;
        sizes.lines().nth(1).and_then(|line| line.split_whitespace().next()?.parse().ok()).context("there is no size")
    }
}

pub fn race(bench: &FirmwareBench, chosen: &[&Program], level: Level, writes_docs: bool) -> Result<()> {
    // The manual's figures are for the level that suits a plugin.
    let race = Race::new(bench, if writes_docs { Level::Size } else { level })?;
    let small =
        SMALL_GUESTS.par_iter().map(|path| race.module(path.rsplit('/').next().unwrap_or(path), &repository(path), ""));
    let checked = small.chain(chosen.par_iter().map(|program| race.program(program)));
    let lines = checked.map(|checked| Ok(checked?.cells)).collect::<Result<_>>()?;
    let titles = vec![
        ["", "guest"],
        ["code and", "constants"],
        ["", "code"],
        ["", "certificate"],
        ["", "scratch"],
        ["", "stack"],
        ["cycles for each", "byte of code"],
    ];
    let (table, flash) = (Table { titles, lines }, format!("The library takes {} bytes of flash.\n\n", race.flash()?));
    print!("{flash}{}", table.plain());
    if writes_docs { docs::write_part("device", &(flash + &table.markdown())) } else { Ok(()) }
}

/// Where the cycles of the check of one program go.
pub fn profile(bench: &FirmwareBench, program: &Program, level: Level, function: Option<&String>) -> Result<String> {
    inspect::report(&bench.meter.run(&Race::new(bench, level)?.program(program)?.firmware)?.profile, function)
}
