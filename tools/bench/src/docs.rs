//! Rewrites the figures of docs/performance.md, and its chart.

use std::path::Path;
use std::{fs, thread};

use anyhow::{Context, Result};
use planish_bench::rust_toolchain::Toolchain;

use crate::chart::{self, Panel};
use crate::host::{read_text, repository};
use crate::program::{Level, Program};
use crate::race::{CortexMBench, Route, Row};
use crate::table::{Column, Figure, Table};

pub const PAGE: &str = "docs/performance.md";
const CHART: &str = "performance.svg";
const ROUTES: [Route; 4] = [Route::Planish, Route::Unchecked, Route::Tuned, Route::Wasm2c];
const OPTIONS: [Route; 2] = [Route::Fuel, Route::Debug];

/// The table of compile times is rewritten only by a fresh run. It is of `-O2`, so the peers at `-Os` stay cached.
pub fn write(mut bench: CortexMBench, programs: &[Program]) -> Result<()> {
    let all = Vec::from_iter(programs);
    let speed: Vec<Row> =
        bench.race(&all, Level::Speed, &[&ROUTES[..], &OPTIONS].concat()).into_iter().collect::<Result<_>>()?;
    let timed = std::mem::replace(&mut bench.cache.fresh, false);
    let size: Vec<Row> = bench.race(&all, Level::Size, &ROUTES).into_iter().collect::<Result<_>>()?;

    let path = repository(PAGE);
    let mut page = read_text(&path)?;
    fill(&mut page, "chart", &format!("![Modelled cycles and bytes of code, as ratios to native]({CHART})\n"))?;
    for (level, rows) in [(Level::Speed, &speed), (Level::Size, &size)] {
        for figure in Figure::ALL {
            let counts = [Route::Native, Route::Planish].map(|route| Column::Count(figure, route));
            let columns = ROUTES.map(|route| Column::Ratio(figure, route)).into_iter().chain(counts);
            fill(&mut page, &format!("{} {level}", figure.name()), &Table::new(rows, programs, columns).markdown())?;
        }
    }
    let costs = OPTIONS.into_iter().flat_map(|route| Figure::ALL.map(|figure| Column::Cost(figure, route)));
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
        Panel { title: "Bytes of code at -Os (lower is better)", figure: Figure::Bytes, rows: &size },
    ];
    fs::write(path.with_file_name(CHART), chart::draw(&panels, programs)?)?;
    fs::write(&path, page)?;
    println!("wrote {PAGE} and {CHART}{}", if timed { "" } else { "; compile times need --fresh" });
    Ok(())
}

/// Rewrites one part of the page.
pub fn write_part(name: &str, text: &str) -> Result<()> {
    let mut page = read_text(&repository(PAGE))?;
    fill(&mut page, name, text)?;
    fs::write(repository(PAGE), page)?;
    println!("wrote {PAGE}");
    Ok(())
}

/// Puts `text` between the markers called `name`.
pub fn fill(page: &mut String, name: &str, text: &str) -> Result<()> {
    let (begin, end) = (format!("<!-- begin {name} -->"), format!("<!-- end {name} -->"));
    let from = page.find(&begin).with_context(|| format!("{PAGE} lacks {begin}"))? + begin.len();
    let length = page[from..].find(&end).with_context(|| format!("{PAGE} lacks {end}"))?;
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
