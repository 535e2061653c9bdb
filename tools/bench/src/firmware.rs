//! Links a route's code into a firmware, and measures it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, ObjectSymbol};
use planish_meter::{Meter, Run};
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use crate::cache::Cache;
use crate::core::Core;
use crate::host::{Call, command, read, read_text, repository};

pub const FIRMWARE: &str = "main.elf";
pub const TIME_LIMIT: Duration = Duration::from_secs(120);

/// The input of the figures in the manual and in the baseline.
pub const DEFAULT_SEED: u32 = 0;

/// The names of the routines that copy and fill memory, in the C libraries, in Rust and in planish. A firmware has such
/// routines anyway, and each library trades their size for speed in its own way, so their bytes count on no route.
const COPY_AND_FILL: &str =
    r"^(app\.|w2c_|.*compiler_builtins.*)?mem(cpy|move|set)$|^__aeabi_mem|^planish\.(copy|fill)";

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
    /// The code that the program adds to a firmware.
    pub bytes: u64,
    /// The statics that it adds, and the stack that the run took. Only a firmware measures it.
    pub ram: Option<u64>,
    /// The program's checksum.
    pub result: u32,
}

impl Score {
    pub fn of(run: &Run, bytes: u64) -> Result<Self> {
        let total = run.profile.total();
        Ok(Self {
            instructions: total.instructions,
            cycles: total.cycles,
            bytes,
            ram: None,
            result: printed(run, "result=")?,
        })
    }
}

/// The number that the harness printed after `label`.
fn printed(Run { output, .. }: &Run, label: &str) -> Result<u32> {
    let number = output.lines().find_map(|line| u32::from_str_radix(line.strip_prefix(label)?, 16).ok());
    number.with_context(|| format!("no {label} was printed: {output:?}"))
}

/// Links code into a firmware, and counts its cycles and bytes.
pub struct FirmwareMeter {
    pub plugin: Meter,
    /// Everything that a score depends on except the route's own code. It is part of the cache key.
    inputs: Vec<String>,
    empty: Sizes,
    pub core: Core,
    pub seed: u32,
}

/// A file of tools/bench/harness.
pub fn harness(file: &str) -> Result<String> {
    read_text(&repository("tools/bench/harness").join(file))
}

/// A route's glue, with the number that the harness passes to the program.
pub fn seeded(glue: &str, seed: u32) -> String {
    format!("#define SEED {seed}u\n{glue}")
}

impl FirmwareMeter {
    pub fn new(cache: &Cache, core: Core, seed: u32) -> Result<Self> {
        let [_, script, start] = core.board();
        let mut inputs =
            [script, start, "main.c", "semihost.h", "empty.h"].map(harness).into_iter().collect::<Result<Vec<_>>>()?;
        inputs.extend([core.linker().0, COPY_AND_FILL.into()].into_iter().chain(core.package_versions()?));
        inputs.extend(METER_SOURCES.map(String::from));
        let empty = cache
            .entry("empty", &inputs, |folder| link(core, folder, &seeded(&harness("empty.h")?, DEFAULT_SEED), None))?;
        Ok(Self {
            plugin: Meter::new()?.with_model(core.model()),
            inputs,
            empty: Sizes::of(&empty.join(FIRMWARE))?,
            core,
            seed,
        })
    }

    pub fn run(&self, firmware: &Path) -> Result<Run> {
        Ok(self.plugin.run(firmware, self.core.board()[0], TIME_LIMIT)?)
    }

    /// Links `code` into a firmware in `folder`, and runs it. `glue` says how to call it. Also gives the bytes
    /// of stack that the run took.
    pub fn measure(&self, folder: &Path, glue: &str, code: &Path) -> Result<(Score, u64)> {
        link(self.core, folder, &seeded(glue, self.seed), Some(code))?;
        let firmware = folder.join(FIRMWARE);
        let (run, sizes) = (self.run(&firmware)?, Sizes::of(&firmware)?);
        let stack = u64::from(printed(&run, "stack=")?);
        let ram = Some((sizes.statics + stack).saturating_sub(self.empty.statics));
        Ok((Score { ram, ..Score::of(&run, sizes.code - self.empty.code)? }, stack))
    }

    /// Measures one of planish's objects, and fails if it takes more stack than the header beside it states.
    pub fn measure_planish(&self, folder: &Path, object: &Path) -> Result<Score> {
        let (score, taken) = self.measure(folder, &harness("planish.h")?, object)?;
        let header = read_text(&object.with_extension("h"))?;
        let defined = |name: &str| {
            let start = format!("#define {name} ");
            header.lines().find_map(|line| line.strip_prefix(&start)?.strip_suffix('u')?.parse::<u64>().ok())
        };
        let stated = defined("APP_STACK_BYTES_NO_REENTRY").or_else(|| defined("APP_STACK_BYTES"));
        let stated = stated.context("the header states no stack")?;
        // Every program takes some, so none would mean that the paint was in the wrong place.
        ensure!((1..=stated).contains(&taken), "the run took {taken} bytes of stack, and the header states {stated}");
        Ok(score)
    }

    /// The score of `code`, and the folder of its firmware.
    pub fn measure_cached(&self, cache: &Cache, entry: &str, glue: &str, code: &Path) -> Result<(Score, PathBuf)> {
        let folder = cache.entry(entry, (&self.inputs, self.seed, glue, read(code)?), |folder| {
            Ok(fs::write(folder.join("score.toml"), toml::to_string(&self.measure(folder, glue, code)?.0)?)?)
        })?;
        Ok((toml::from_str(&read_text(&folder.join("score.toml"))?)?, folder))
    }
}

fn link(core: Core, folder: &Path, glue: &str, code: Option<&Path>) -> Result<()> {
    fs::write(folder.join("route.h"), glue)?;
    let (linker, libraries) = core.linker();
    let mut gcc = command(&linker);
    for include in [folder].into_iter().chain(code.and_then(Path::parent)) {
        gcc.arg("-I").arg(include);
    }
    gcc.current_dir(repository("tools/bench/harness"))
        .args([core.board()[2], "main.c"])
        .args(code)
        .args(libraries.split(' '));
    gcc.writing(folder.join(FIRMWARE)).call().map(drop)
}

/// In bytes.
struct Sizes {
    /// Without the routines that copy and fill.
    code: u64,
    statics: u64,
}

impl Sizes {
    fn of(firmware: &Path) -> Result<Self> {
        let contents = read(firmware)?;
        let elf = object::File::parse(&*contents)?;
        let size = |name| elf.section_by_name(name).map_or(0, |section| section.size());
        let names = Regex::new(COPY_AND_FILL)?;
        let routines =
            elf.symbols().filter(|symbol| symbol.size() > 0 && symbol.name().is_ok_and(|name| names.is_match(name)));
        // By address, since one routine may have several names.
        let routines = BTreeMap::from_iter(routines.map(|symbol| (symbol.address(), symbol.size())));
        Ok(Self { code: size(".text") - routines.values().sum::<u64>(), statics: size(".data") + size(".bss") })
    }
}
