//! The committed counts that a change must not make worse.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::host::{read_text, repository};
use crate::program::{Level, Program};
use crate::race::{Route, Track};

const FILE: &str = "tools/bench/baseline.toml";
const BLESS: &str = "cargo bench-race --bless";

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Counts {
    cycles: u64,
    bytes: u64,
}

/// By program and level.
type Baseline = BTreeMap<String, Counts>;

fn measure(track: &Track, programs: &[Program]) -> Result<Baseline> {
    let quick = Vec::from_iter(programs.iter().filter(|program| program.quick));
    let mut counts = Baseline::new();
    for level in Level::ALL {
        for row in track.race(&quick, level, &[Route::Planish]) {
            let row = row?;
            let score = row.laps[0].score;
            counts.insert(format!("{}{level}", row.name), Counts { cycles: score.cycles, bytes: score.bytes });
        }
    }
    Ok(counts)
}

pub fn bless(track: &Track, programs: &[Program]) -> Result<()> {
    let counts = toml::to_string(&measure(track, programs)?)?;
    fs::write(
        repository(FILE),
        format!("# Modelled cycles and bytes of code. `{BLESS}` writes this file.\n\n{counts}"),
    )?;
    println!("wrote {FILE}");
    Ok(())
}

pub fn check(track: &Track, programs: &[Program]) -> Result<()> {
    let text = read_text(&repository(FILE)).with_context(|| format!("`{BLESS}` writes the baseline"))?;
    compare(&toml::from_str(text.trim_start_matches('\u{feff}')).context(FILE)?, &measure(track, programs)?)
}

fn compare(baseline: &Baseline, now: &Baseline) -> Result<()> {
    ensure!(baseline.keys().eq(now.keys()), "{FILE} does not list the quick programs; run `{BLESS}`");
    let (mut worse, mut better) = (Vec::new(), false);
    for ((name, old), new) in baseline.iter().zip(now.values()) {
        for (figure, old, new) in [("cycles", old.cycles, new.cycles), ("bytes", old.bytes, new.bytes)] {
            println!("{name:14} {figure:6} {old:9} -> {new:9} {:+7.2}%", (new as f64 / old as f64 - 1.0) * 100.0);
            better |= new < old;
            if new > old {
                worse.push(format!("{name} {figure}"));
            }
        }
    }
    ensure!(worse.is_empty(), "worse than {FILE}: {}. If that is intended, run `{BLESS}`", worse.join(", "));
    if better {
        println!("Some counts are better. Keep the gain with `{BLESS}`.");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_cycle_or_byte_more_fails_whatever_else_improves() {
        let counts = |name: &str, cycles, bytes| Baseline::from([(name.to_owned(), Counts { cycles, bytes })]);
        let baseline = counts("lz4-O2", 100, 50);
        assert!(compare(&baseline, &baseline).is_ok());
        assert!(compare(&baseline, &counts("lz4-O2", 99, 49)).is_ok());
        assert!(compare(&baseline, &counts("lz4-O2", 101, 1)).is_err());
        assert!(compare(&baseline, &counts("lz4-O2", 1, 51)).is_err());
        assert!(compare(&baseline, &counts("zlib-O2", 1, 1)).is_err());
        assert!(compare(&Baseline::new(), &baseline).is_err());
    }
}
