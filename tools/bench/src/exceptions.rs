//! The cost of exceptions: to a program that throws none, and to loops that do nothing else.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::Arguments;
use crate::cache::empty_folder;
use crate::docs::{processor, write_part_of};
use crate::firmware::harness;
use crate::host::target_folder;
use crate::program::{BuildTarget, Level, Program};
use crate::race::{FirmwareBench, Route};
use crate::table::Table;
use crate::wasmtime::{VERSION, X64Bench};

const PAGE: &str = "docs/exceptions.md";
const TRIPS: u32 = 1000;

/// What one trip of `throws.wat` does, with its depth and its slot.
const LOOPS: [(&str, u32, u32); 3] = [
    ("The callee throws", 0, 0),
    ("Eight frames lie between", 8, 1),
    ("Each of those catches, and throws again", 8, 2),
];

pub fn race(arguments: &Arguments, bench: &FirmwareBench, programs: &[Program]) -> Result<()> {
    let (unused, thrown) = (unused(bench, Program::find(programs, "lua")?)?, thrown(arguments, bench)?);
    print!("{}\n{}", unused.plain(), thrown.plain());
    if arguments.write_docs {
        write_part_of(PAGE, "unused", &unused.markdown())?;
        let text = format!("{}\nMeasured on {}, against Wasmtime {VERSION}.\n", thrown.markdown(), processor()?);
        write_part_of(PAGE, "thrown", &text)?;
    }
    Ok(())
}

/// Lua, whose script raises no error, with a `longjmp` that works and with one that traps.
fn unused(bench: &FirmwareBench, lua: &Program) -> Result<Table> {
    let line = |level: Level| {
        let score = |target: BuildTarget| {
            let (entry, wasm) = (format!("lua{level}/{}", target.name()), lua.build(&bench.cache, level, target)?);
            anyhow::Ok(bench.planish(&entry, lua, &wasm, level, Route::Planish)?.score)
        };
        let (with, without) = (score(BuildTarget::Wasm)?, score(BuildTarget::WasmWithoutExceptions)?);
        ensure!(with.result == without.result && with.result != 0, "the two builds of Lua do not both succeed alike");
        let cells = [(with.cycles, without.cycles), (with.bytes, without.bytes)].map(|(with, without)| {
            [with.to_string(), without.to_string(), format!("{:.3}", with as f64 / without as f64)]
        });
        Ok([level.to_string()].into_iter().chain(cells.concat()).collect())
    };
    let titles = ["modelled cycles", "bytes"].map(|figure| [[figure, "with"], ["", "without"], ["", "ratio"]]);
    let titles = [["", "Lua"]].into_iter().chain(titles.concat()).collect();
    Ok(Table { titles, lines: Level::ALL.into_iter().map(line).collect::<Result<_>>()? })
}

fn thrown(arguments: &Arguments, bench: &FirmwareBench) -> Result<Table> {
    let race = X64Bench::new(arguments, &bench.cache, bench.compiler.context("this needs the compiler")?)?;
    let folder = target_folder()?.join("race/throws");
    empty_folder(&folder)?;
    let line = |(trip, depth, slot): (&str, u32, u32)| {
        let numbers = [("TRIPS", TRIPS), ("DEPTH", depth), ("THROUGH", slot)];
        let text = numbers.iter().fold(harness("throws.wat")?, |text, (key, it)| text.replace(key, &it.to_string()));
        let wasm = folder.join("throws.wasm");
        fs::write(&wasm, wat::parse_str(text)?)?;
        let times = race.run_times(&folder, &wasm, &[], None)?;
        let nanoseconds = |seconds: f64| format!("{:.1}", seconds * 1e9 / f64::from(TRIPS));
        let ratio = format!("{:.3}", times.planish / times.wasmtime);
        Ok(vec![trip.to_owned(), nanoseconds(times.planish), nanoseconds(times.wasmtime), ratio])
    };
    let titles = vec![["one throw and", "its catch"], ["planish", "ns"], ["Wasmtime", "ns"], ["", "ratio"]];
    Ok(Table { titles, lines: LOOPS.into_iter().map(line).collect::<Result<_>>()? })
}
