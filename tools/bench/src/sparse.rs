//! The race under `--sparse`.

use anyhow::Result;

use crate::docs;
use crate::program::{Level, Program};
use crate::race::{FirmwareBench, Route, Row};
use crate::table::{Column, Figure, Table};

pub fn race(
    bench: &FirmwareBench,
    chosen: &[&Program],
    all: &[Program],
    level: Level,
    writes_docs: bool,
) -> Result<()> {
    let rows: Vec<Row> =
        bench.race(chosen, level, &[Route::Planish, Route::Sparse]).into_iter().collect::<Result<_>>()?;
    let columns = [
        Column::Ratio(Figure::Cycles, Route::Sparse),
        Column::Ratio(Figure::Bytes, Route::Sparse),
        Column::Ratio(Figure::Ram, Route::Sparse),
        Column::RamBeyondKibibyte(Route::Sparse),
        Column::OverFlat,
        Column::Count(Figure::Cycles, Route::Sparse),
        Column::Count(Figure::Ram, Route::Sparse),
        Column::Count(Figure::Ram, Route::Planish),
        Column::Count(Figure::Ram, Route::Native),
    ];
    let table = Table::new(&rows, all, columns);
    print!("{}", table.plain());
    if writes_docs { docs::write_part_of("docs/sparse.md", "sparse", &table.markdown()) } else { Ok(()) }
}
