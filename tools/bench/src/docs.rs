//! Rewrites the figures of docs/performance.md, its chart, and the README's headline.

use std::path::Path;
use std::{fs, thread};

use anyhow::{Context, Result};
use planish_bench::rust_toolchain::Toolchain;

use crate::chart::{self, Panel};
use crate::host::{read_text, repository};
use crate::program::{Level, Program};
use crate::race::{FirmwareBench, Route, Row};
use crate::table::{Column, Figure, Table};

pub const PAGE: &str = "docs/performance.md";
const README: &str = "README.md";
const CHART: &str = "performance.svg";
const ROUTES: [Route; 4] = [Route::Planish, Route::Unchecked, Route::Tuned, Route::Wasm2c];
const OPTIONS: [Route; 2] = [Route::Fuel, Route::Debug];

/// The table of compile times is rewritten only by a fresh run. It is of `-O2`, so the peers at `-Os` stay cached.
pub fn write(mut bench: FirmwareBench, programs: &[Program]) -> Result<()> {
    let all = Vec::from_iter(programs);
    let speed: Vec<Row> =
        bench.race(&all, Level::Speed, &[&ROUTES[..], &OPTIONS].concat()).into_iter().collect::<Result<_>>()?;
    let timed = std::mem::replace(&mut bench.is_timed, false);
    let size: Vec<Row> = bench.race(&all, Level::Size, &ROUTES).into_iter().collect::<Result<_>>()?;

    let path = repository(PAGE);
    let mut page = read_text(&path)?;
    fill(&mut page, "chart", &format!("![Modelled cycles and bytes of code, as ratios to native]({CHART})\n"))?;
    for (level, rows) in [(Level::Speed, &speed), (Level::Size, &size)] {
        let ratios = Figure::ALL.map(|figure| Column::Ratio(figure, Route::Planish));
        let counts =
            [Route::Planish, Route::Native].map(|route| Figure::ALL.map(|figure| Column::Count(figure, route)));
        let table = Table::new(rows, programs, ratios.into_iter().chain(counts.into_iter().flatten()));
        fill(&mut page, &format!("planish {level}"), &table.naming_native_builds(rows).markdown())?;
        let others = ROUTES[1..].iter().flat_map(|&route| Figure::OF_CODE.map(|figure| Column::Ratio(figure, route)));
        fill(&mut page, &format!("routes {level}"), &Table::new(rows, programs, others).markdown())?;
    }
    let costs = OPTIONS.into_iter().flat_map(|route| Figure::OF_CODE.map(|figure| Column::Cost(figure, route)));
    fill(&mut page, "options", &Table::new(&speed, programs, costs).markdown())?;
    if timed {
        let seconds = [Route::Planish, Route::Wasm2c].map(Column::Seconds);
        let table = Table::new(&speed, programs, seconds.into_iter().chain([Column::Speedup, Column::PeakMemory]));
        fill(&mut page, "compile time", &format!("{}\nMeasured on {}.\n", table.markdown(), processor()?))?;
    }
    let rust = Toolchain::get()?;
    let library = if rust.has_targets { "rustup's `core`" } else { "`core` built from source" };
    let tools = format!("Measured with {}, and Rust {} with {library}.\n", bench.cache.salt.join(", "), rust.version);
    fill(&mut page, "tools", &tools)?;

    let panels = [
        Panel { title: "Modelled cycles at -O2 (lower is better)", figure: Figure::Cycles, rows: &speed },
        Panel { title: "Bytes of code of the same builds", figure: Figure::Bytes, rows: &speed },
    ];
    fs::write(path.with_file_name(CHART), chart::draw(&panels, programs)?)?;
    fs::write(&path, page)?;
    let mut readme = read_text(&repository(README))?;
    fill(&mut readme, "headline", &headline([(Level::Speed, &speed), (Level::Size, &size)]).markdown())?;
    fs::write(repository(README), readme)?;
    println!("wrote {PAGE}, {CHART} and {README}{}", if timed { "" } else { "; compile times need --fresh" });
    Ok(())
}

pub fn write_other_core(bench: &FirmwareBench, programs: &[Program]) -> Result<()> {
    let routes: &[Route] = match bench.meter.core {
        crate::core::Core::Rv32imc => &[Route::Planish, Route::Wasm2c],
        _ => &[Route::Planish, Route::Unchecked, Route::Tuned, Route::Wasm2c],
    };
    for level in Level::ALL {
        let rows: Vec<Row> = bench.race(&Vec::from_iter(programs), level, routes).into_iter().collect::<Result<_>>()?;
        let ratios = routes
            .iter()
            .flat_map(|&route| [bench.meter.core.time(), Figure::Bytes].map(|it| Column::Ratio(it, route)));
        write_part(
            &format!("{} {level}", bench.meter.core.name()),
            &Table::new(&rows, programs, ratios).naming_native_builds(&rows).markdown(),
        )?;
    }
    Ok(())
}

/// A line of means for each build. wasm2c has no flags that fit a guest into less RAM, so its RAM is not shown.
fn headline(levels: [(Level, &[Row]); 2]) -> Table {
    let mut lines = Vec::new();
    for (route, name) in [(Route::Planish, "planish"), (Route::Wasm2c, "wasm2c and clang 19")] {
        for (level, rows) in levels {
            let cells = Figure::ALL.map(|figure| {
                let is_shown = route == Route::Planish || !matches!(figure, Figure::Ram);
                let mean = Column::Ratio(figure, route).mean(&Vec::from_iter(rows)).filter(|_| is_shown);
                mean.map_or(String::new(), |mean| format!("{mean:.2}"))
            });
            lines.push([format!("{name}, `{level}`")].into_iter().chain(cells).collect());
        }
    }
    Table { titles: vec![["", "build"], ["modelled", "cycles"], ["bytes", "of code"], ["", "RAM"]], lines }
}

/// Rewrites one part of the page.
pub fn write_part(name: &str, text: &str) -> Result<()> {
    write_part_of(PAGE, name, text)
}

pub fn write_part_of(path: &str, name: &str, text: &str) -> Result<()> {
    let mut page = read_text(&repository(path))?;
    fill(&mut page, name, text)?;
    fs::write(repository(path), page)?;
    println!("wrote {path}");
    Ok(())
}

/// Puts `text` between the markers called `name`.
pub fn fill(page: &mut String, name: &str, text: &str) -> Result<()> {
    let (begin, end) = (format!("<!-- begin {name} -->"), format!("<!-- end {name} -->"));
    let from = page.find(&begin).with_context(|| format!("the page lacks {begin}"))? + begin.len();
    let length = page[from..].find(&end).with_context(|| format!("the page lacks {end}"))?;
    page.replace_range(from..from + length, &format!("\n\n{text}\n"));
    Ok(())
}

pub fn processor() -> Result<String> {
    let info = read_text(Path::new("/proc/cpuinfo"))?;
    let model = info.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim()));
    Ok(format!("{} threads of {}", thread::available_parallelism()?, model.unwrap_or(std::env::consts::ARCH)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_text_between_the_named_markers_changes() {
        let mut page = "a\n<!-- begin x -->old<!-- end x -->\n<!-- begin y -->kept".to_owned();
        fill(&mut page, "x", "new\n").unwrap();
        assert_eq!(page, "a\n<!-- begin x -->\n\nnew\n\n<!-- end x -->\n<!-- begin y -->kept");
        assert!(fill(&mut page, "y", "").is_err());
        assert!(fill(&mut page, "z", "").is_err());
    }
}
