//! Links a route's code into a firmware, and measures it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use object::{Object, ObjectSection};
use planish_meter::{Meter, Run};
use serde::{Deserialize, Serialize};

use crate::c_guest::{COMMON, CPU};
use crate::cache::Cache;
use crate::host::{Call, command, read, read_text, repository};

pub const FIRMWARE: &str = "main.elf";
const BOARD: &str = "mps2-an386";
pub const TIME_LIMIT: Duration = Duration::from_secs(120);

/// A change to the meter makes every cached score stale.
pub const METER_SOURCES: [&str; 4] = [
    include_str!("../../../crates/meter/src/blocks.c"),
    include_str!("../../../crates/meter/src/listing.rs"),
    include_str!("../../../crates/meter/src/model.rs"),
    include_str!("../../../crates/meter/src/profile.rs"),
];

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Score {
    pub instructions: u64,
    pub cycles: u64,
    /// All the code that the program adds to a firmware.
    pub bytes: u64,
    /// The program's checksum.
    pub result: u32,
}

impl Score {
    pub fn of(Run { output, profile }: &Run, bytes: u64) -> Result<Self> {
        let result = output.lines().find_map(|line| u32::from_str_radix(line.strip_prefix("result=")?, 16).ok());
        let (total, result) = (profile.total(), result.with_context(|| format!("no result was printed: {output:?}"))?);
        Ok(Self { instructions: total.instructions, cycles: total.cycles, bytes, result })
    }
}

/// Links code into a Cortex-M4F firmware, and counts its cycles and bytes.
pub struct FirmwareMeter {
    pub plugin: Meter,
    /// Everything that a score depends on except the route's own code. It is part of the cache key.
    inputs: Vec<String>,
    empty_bytes: u64,
}

/// A file of tools/bench/harness.
pub fn harness(file: &str) -> Result<String> {
    read_text(&repository("tools/bench/harness").join(file))
}

impl FirmwareMeter {
    pub fn new(cache: &Cache) -> Result<Self> {
        let mut inputs =
            ["mps2.ld", "start.c", "main.c", "empty.h"].map(harness).into_iter().collect::<Result<Vec<_>>>()?;
        inputs.push(linker());
        inputs.extend(METER_SOURCES.map(String::from));
        let empty = cache.entry("empty", &inputs, |folder| link(folder, &harness("empty.h")?, None))?;
        Ok(Self { plugin: Meter::new()?, inputs, empty_bytes: code_bytes(&empty.join(FIRMWARE))? })
    }

    pub fn run(&self, firmware: &Path) -> Result<Run> {
        Ok(self.plugin.run(firmware, BOARD, TIME_LIMIT)?)
    }

    /// Links `code` into a firmware in `folder`, and runs it. `glue` says how to call it.
    pub fn measure(&self, folder: &Path, glue: &str, code: &Path) -> Result<Score> {
        link(folder, glue, Some(code))?;
        let firmware = folder.join(FIRMWARE);
        Score::of(&self.run(&firmware)?, code_bytes(&firmware)? - self.empty_bytes)
    }

    /// The score of `code`, and the folder of its firmware.
    pub fn measure_cached(&self, cache: &Cache, entry: &str, glue: &str, code: &Path) -> Result<(Score, PathBuf)> {
        let folder = cache.entry(entry, (&self.inputs, glue, read(code)?), |folder| {
            Ok(fs::write(folder.join("score.toml"), toml::to_string(&self.measure(folder, glue, code)?)?)?)
        })?;
        Ok((toml::from_str(&read_text(&folder.join("score.toml"))?)?, folder))
    }
}

fn linker() -> String {
    format!("arm-none-eabi-gcc {CPU} {COMMON} -Os -nostartfiles -specs=nosys.specs -Wl,--gc-sections -T mps2.ld")
}

fn link(folder: &Path, glue: &str, code: Option<&Path>) -> Result<()> {
    fs::write(folder.join("route.h"), glue)?;
    let mut gcc = command(&linker());
    for include in [folder].into_iter().chain(code.and_then(Path::parent)) {
        gcc.arg("-I").arg(include);
    }
    gcc.current_dir(repository("tools/bench/harness")).args(["start.c", "main.c"]).args(code).arg("-lm");
    gcc.writing(folder.join(FIRMWARE)).call().map(drop)
}

/// Runs planish's `object` once more, unmetered, to see that it takes no more stack than the header beside it states.
pub fn check_stack(folder: &Path, object: &Path) -> Result<()> {
    let (mut gcc, firmware) = (command(&linker()), folder.join("painted.elf"));
    gcc.current_dir(repository("tools/bench/harness")).arg("-I").arg(folder).args(["start.c", "painted.c"]).arg(object);
    gcc.writing(&firmware).call()?;
    let quiet = "-display none -serial none -monitor none -nic none -semihosting-config enable=on,target=native";
    let mut qemu = command(&format!("timeout {} qemu-system-arm -M {BOARD} {quiet} -kernel", TIME_LIMIT.as_secs()));
    qemu.arg(firmware).call().map(drop).context("on a painted stack, where the status 43 means that it took too much")
}

fn code_bytes(firmware: &Path) -> Result<u64> {
    let bytes = read(firmware)?;
    Ok(object::File::parse(&*bytes)?.section_by_name(".text").context("the firmware has no .text")?.size())
}
