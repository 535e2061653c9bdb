//! Rows of a race as a table with geometric means, for a terminal or in Markdown.

use crate::program::{NativeBuild, Program, Set};
use crate::race::{Route, Row};

#[derive(Clone, Copy)]
pub enum Figure {
    Cycles,
    Bytes,
    Ram,
    Instructions,
}

impl Figure {
    /// Those of the race on the Cortex-M4F.
    pub const ALL: [Self; 3] = [Self::Cycles, Self::Bytes, Self::Ram];
    /// Those that differ between routes only by their code.
    pub const OF_CODE: [Self; 2] = [Self::Cycles, Self::Bytes];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cycles => "cycles",
            Self::Bytes => "bytes",
            Self::Ram => "RAM",
            Self::Instructions => "instructions",
        }
    }

    pub fn of(self, row: &Row, route: Route) -> Option<u64> {
        let score = row.measurement(route)?.score;
        Some(match self {
            Self::Cycles => score.cycles,
            Self::Bytes => score.bytes,
            Self::Ram => score.ram?,
            Self::Instructions => score.instructions,
        })
    }
}

#[derive(Clone, Copy)]
pub enum Column {
    /// A route's figure over the native one.
    Ratio(Figure, Route),
    /// A route's figure over planish's own.
    Cost(Figure, Route),
    /// A route's instructions over those of vectorized native code.
    OverVectorized(Route),
    /// A route's RAM, less 1 KiB, over the native one.
    RamBeyondKibibyte(Route),
    /// The cycles under `--sparse` over those without.
    OverFlat,
    /// A figure under `--fuel` and `--suspend` over that under `--fuel` alone.
    OverFuel(Figure),
    Count(Figure, Route),
    Seconds(Route),
    /// How many times quicker than the wasm2c route planish compiles.
    Speedup,
    PeakMemory,
}

impl Column {
    fn title(self) -> [&'static str; 2] {
        match self {
            Self::Ratio(Figure::Cycles, route) | Self::Cost(Figure::Cycles, route) => [route.name(), "cycles ×"],
            Self::Ratio(Figure::Bytes, route) | Self::Cost(Figure::Bytes, route) => [route.name(), "bytes ×"],
            Self::Ratio(Figure::Ram, route) | Self::Cost(Figure::Ram, route) => [route.name(), "RAM ×"],
            Self::Ratio(Figure::Instructions, route) | Self::Cost(Figure::Instructions, route) => {
                [route.name(), "instructions ×"]
            }
            Self::OverVectorized(route) => [route.name(), "× vectorized"],
            Self::RamBeyondKibibyte(_) => ["RAM less", "1 KiB ×"],
            Self::OverFuel(figure) => [figure.name(), "× --fuel alone"],
            Self::OverFlat => ["cycles", "× flat"],
            Self::Count(figure, route) => [route.name(), figure.name()],
            Self::Seconds(route) => [route.name(), "seconds"],
            Self::Speedup => ["times", "quicker"],
            Self::PeakMemory => ["peak", "MB"],
        }
    }

    pub fn value(self, row: &Row) -> Option<f64> {
        let ratio = |figure: Figure, route, base| Some(figure.of(row, route)? as f64 / figure.of(row, base)? as f64);
        match self {
            Self::Ratio(figure, route) => ratio(figure, route, Route::Native),
            Self::Cost(figure, route) => ratio(figure, route, Route::Planish),
            Self::OverVectorized(route) => ratio(Figure::Instructions, route, Route::Vectorized),
            Self::RamBeyondKibibyte(route) => {
                Some(Figure::Ram.of(row, route)?.checked_sub(1024)? as f64 / Figure::Ram.of(row, Route::Native)? as f64)
            }
            Self::OverFuel(figure) => ratio(figure, Route::FuelAndSuspend, Route::Fuel),
            Self::OverFlat => ratio(Figure::Cycles, Route::Sparse, Route::Planish),
            Self::Count(figure, route) => Some(figure.of(row, route)? as f64),
            Self::Seconds(route) => row.measurement(route)?.seconds,
            Self::Speedup => Some(row.measurement(Route::Wasm2c)?.seconds? / row.measurement(Route::Planish)?.seconds?),
            Self::PeakMemory => row.measurement(Route::Planish)?.peak_megabytes,
        }
    }

    /// The geometric mean, for a column of ratios.
    pub fn mean(self, rows: &[&Row]) -> Option<f64> {
        match self {
            Self::Ratio(..)
            | Self::Cost(..)
            | Self::OverVectorized(_)
            | Self::RamBeyondKibibyte(_)
            | Self::OverFlat
            | Self::OverFuel(_)
            | Self::Speedup => {
                let logarithms: Option<f64> = rows.iter().map(|row| Some(self.value(row)?.ln())).sum();
                Some((logarithms? / rows.len() as f64).exp())
            }
            Self::Count(..) | Self::Seconds(_) | Self::PeakMemory => None,
        }
    }

    fn show(self, value: Option<f64>) -> String {
        let decimals = match self {
            Self::Ratio(..)
            | Self::Cost(..)
            | Self::OverVectorized(_)
            | Self::RamBeyondKibibyte(_)
            | Self::OverFlat
            | Self::OverFuel(_)
            | Self::Seconds(_) => 3,
            Self::Speedup => 1,
            Self::Count(..) | Self::PeakMemory => 0,
        };
        value.map_or(String::new(), |value| format!("{value:.decimals$}"))
    }
}

/// The groups of `rows` that get a mean. A group takes a set's name only if it is that whole set.
pub fn groups<'a>(rows: &'a [Row], programs: &[Program]) -> Vec<(&'static str, Vec<&'a Row>)> {
    let mut groups = Vec::new();
    for (name, set) in [("mean, core", Set::Core), ("mean, wider", Set::Wider), ("mean, firmware", Set::Firmware)] {
        let members = Vec::from_iter(rows.iter().filter(|row| row.set == set));
        if !members.is_empty() && members.len() == programs.iter().filter(|program| program.set == set).count() {
            groups.push((name, members));
        }
    }
    if rows.len() > 1 && groups.iter().all(|(_, members)| members.len() < rows.len()) {
        groups.push((if rows.len() == programs.len() { "mean, all" } else { "mean, shown" }, rows.iter().collect()));
    }
    groups
}

pub struct Table {
    pub titles: Vec<[&'static str; 2]>,
    pub lines: Vec<Vec<String>>,
}

impl Table {
    /// Leaves out the columns that this run did not measure.
    pub fn new(rows: &[Row], programs: &[Program], columns: impl IntoIterator<Item = Column>) -> Self {
        let measured = |column: &Column| rows.iter().any(|row| column.value(row).is_some());
        let columns = Vec::from_iter(columns.into_iter().filter(measured));
        let line = |name: &str, value: &dyn Fn(Column) -> Option<f64>| {
            [name.to_owned()].into_iter().chain(columns.iter().map(|&column| column.show(value(column)))).collect()
        };
        let mut lines = Vec::from_iter(rows.iter().map(|row| line(&row.name, &|column| column.value(row))));
        lines.extend(groups(rows, programs).iter().map(|(name, rows)| line(name, &|column| column.mean(rows))));
        let titles = [["", "program"]].into_iter().chain(columns.iter().map(|column| column.title())).collect();
        Self { titles, lines }
    }

    /// Adds a column that names each row's best native build.
    pub fn naming_native_builds(mut self, rows: &[Row]) -> Self {
        self.titles.push(["native", "by"]);
        for (index, line) in self.lines.iter_mut().enumerate() {
            line.push(rows.get(index).and_then(|row| row.native_build).map_or("", NativeBuild::name).to_owned());
        }
        self
    }

    pub fn plain(&self) -> String {
        let heading = [0, 1].map(|part| Vec::from_iter(self.titles.iter().map(|title| title[part].to_owned())));
        let lines = || heading.iter().chain(&self.lines);
        let width = |column: usize| lines().fold(0, |width, line| line[column].chars().count().max(width));
        let mut text = String::new();
        for line in lines() {
            let mut shown = format!("{:1$}", line[0], width(0));
            shown.extend((1..line.len()).map(|column| format!("  {:>1$}", line[column], width(column))));
            text += shown.trim_end();
            text.push('\n');
        }
        text
    }

    pub fn markdown(&self) -> String {
        let line = |cells: &[String]| format!("| {} |\n", cells.join(" | "));
        let heading = Vec::from_iter(self.titles.iter().map(|title| title.join(" ").trim().to_owned()));
        let rule = format!("|---|{}\n", "--:|".repeat(heading.len() - 1));
        [line(&heading), rule].into_iter().chain(self.lines.iter().map(|cells| line(cells))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(program: &Program, cycles: u64) -> Row {
        Row::example(&program.name, program.set, &[(Route::Native, 100, 10), (Route::Planish, cycles, 10)])
    }

    #[test]
    fn means_are_geometric_and_unmeasured_columns_are_left_out() {
        let programs = Program::all().unwrap();
        let rows = [row(&programs[0], 100), row(&programs[1], 400)];
        let columns = [Route::Planish, Route::Tuned].map(|route| Column::Ratio(Figure::Cycles, route));
        assert_eq!(
            Table::new(&rows, &programs, columns).markdown(),
            "| program | planish cycles × |\n|---|--:|\n| lz4 | 1.000 |\n| zlib | 4.000 |\n| mean, shown | 2.000 |\n"
        );
    }

    #[test]
    fn a_set_with_a_program_missing_has_no_mean() {
        let programs = Program::all().unwrap();
        let rows = Vec::from_iter(programs.iter().map(|program| row(program, 100)));
        let names = |rows| Vec::from_iter(groups(rows, &programs).into_iter().map(|(name, _)| name));
        assert_eq!(names(&rows), ["mean, core", "mean, wider", "mean, firmware", "mean, all"]);
        assert_eq!(names(&rows[1..]), ["mean, wider", "mean, firmware", "mean, shown"]);
    }
}
