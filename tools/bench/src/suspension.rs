//! The cost of `--suspend`: in the programs, and in loops that do nothing but cross between the host and the guest.

use anyhow::{Context, Result};

use crate::cache::empty_folder;
use crate::docs;
use crate::firmware::harness;
use crate::host::{read_text, repository, target_folder};
use crate::program::{Level, Program};
use crate::race::{FirmwareBench, Route, Row};
use crate::table::{Column, Figure, Table};

const PAGE: &str = "docs/suspend.md";
const TRIPS: u64 = 10_000;

/// Each function of `crossings.h`, and what one of its trips does. The last needs `--suspend`.
const CROSSINGS: [(&str, &str); 4] = [
    ("tell", "The guest calls an import with no result"),
    ("ask", "The guest calls an import with a result"),
    ("call", "The host calls an export, which calls that import"),
    ("resume", "An import says \"not yet\", and the host resumes the call"),
];

pub fn race(
    bench: &FirmwareBench,
    chosen: &[&Program],
    all: &[Program],
    level: Level,
    writes_docs: bool,
) -> Result<()> {
    let routes = [Route::Planish, Route::Suspend, Route::Fuel, Route::FuelAndSuspend];
    let rows: Vec<Row> = bench.race(chosen, level, &routes).into_iter().collect::<Result<_>>()?;
    let alone = Figure::OF_CODE.map(|figure| Column::Cost(figure, Route::Suspend));
    let table = Table::new(&rows, all, alone.into_iter().chain(Figure::OF_CODE.map(Column::OverFuel)));
    let crossings = crossings(bench, level)?;
    print!("{}\n{}", table.plain(), crossings.plain());
    let parts = [("programs", table), ("crossings", crossings)];
    parts
        .iter()
        .filter(|_| writes_docs)
        .try_for_each(|(name, table)| docs::write_part_of(PAGE, name, &table.markdown()))
}

fn crossings(bench: &FirmwareBench, level: Level) -> Result<Table> {
    let (compiler, folder) =
        (bench.compiler.context("this needs the compiler")?, target_folder()?.join("race/crossings"));
    empty_folder(&folder)?;
    let (module, object) = (repository("tools/bench/harness/crossings.wat"), folder.join("app.o"));
    let mut lines = Vec::from(CROSSINGS.map(|(_, trip)| vec![trip.to_owned()]));
    for suspends in [false, true] {
        compiler.run(compiler.command(&module, &object, "cortex-m4f", level).args(suspends.then_some("--suspend")))?;
        let declarations = read_text(&object.with_extension("h"))? + &format!("\n#define TRIPS {TRIPS}\n");
        for (line, (function, _)) in lines.iter_mut().zip(CROSSINGS) {
            let waits = function == "resume";
            if waits && !suspends {
                line.push(String::new());
                continue;
            }
            let choice = format!("#define CROSSING {function}\n{}", if waits { "#define WAITS\n" } else { "" });
            let (entry, glue) = (format!("crossings-{function}-{suspends}"), harness("crossings.h")?);
            let glue = [declarations.as_str(), &choice, &glue].concat();
            let (score, _) = bench.meter.measure_cached(&bench.cache, &entry, &glue, &object)?;
            line.push((score.cycles / TRIPS).to_string());
        }
    }
    Ok(Table { titles: vec![["modelled cycles", "of one trip"], ["", "without"], ["with", "--suspend"]], lines })
}
