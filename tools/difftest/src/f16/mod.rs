//! Shows that the half-float rewrites fire where they should, and change no bit.

mod exact;
mod firing;
mod idioms;
mod oracle;
mod programs;
mod term;
mod variants;

use std::slice;

use anyhow::{Result, ensure};
use fastrand::Rng;
use planish::Options;
use planish_run::Executor;
use rayon::prelude::*;

use crate::{Generator, Setup, campaign};
use exact::Form;
use idioms::Direction;
use oracle::Sweep;

pub const GENERATOR: Generator = Generator::standard("f16", programs::generate, programs::FUEL, 10);

/// Which floats are narrowed. Every f16 is widened in either case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Floats {
    /// Every exponent, with its rounding and NaN edges.
    Edges,
    All,
}

/// Tells `report` of each check as it ends, and gives how many failed.
pub fn check(
    executor: &dyn Executor,
    options: &Options,
    floats: Floats,
    report: impl Fn(&str, &Result<()>) + Sync,
) -> usize {
    let failed = |name: String, result: Result<()>| {
        report(&name, &result);
        usize::from(result.is_err())
    };
    let narrowed = if floats == Floats::All { Sweep::of_every_float() } else { Sweep::of_edges() };
    let mut failures = 0;
    for (direction, sweeps) in [(Direction::Narrow, narrowed), (Direction::Widen, Sweep::of_every_f16())] {
        let count: u64 = sweeps.iter().map(|sweep| u64::from(sweep.count)).sum();
        let sweeps: Vec<_> = sweeps.into_par_iter().map(|sweep| (sweep, sweep.checksum(direction))).collect();
        let check = |form: Form| {
            let result = form.require_rewrite(options).and_then(|()| form.require_bits(executor, options, &sweeps));
            failed(format!("{}: {count} conversions", form.name), result)
        };
        failures += Form::all(direction).into_par_iter().map(check).sum::<usize>();
    }
    failures
        + failed("the variants are rewritten".to_owned(), require_variants_rewritten(options))
        + failed("variants and near misses keep their meaning".to_owned(), require_meanings(executor, options))
}

fn require_variants_rewritten(options: &Options) -> Result<()> {
    let mut missed = Vec::new();
    for (seed, (family, direction)) in (0..).zip(variants::kinds()) {
        for variant in family.variants(direction, &mut Rng::with_seed(seed)) {
            let Some(rewrite) = variant.rewrite else { continue };
            let module = programs::module(family, slice::from_ref(&variant), "");
            if let Err(error) = firing::require(&module, options, direction, rewrite) {
                missed.push(format!("\n  {direction:?}, {family:?}, {} (seed {seed}): {error}", variant.name));
            }
        }
    }
    ensure!(missed.is_empty(), "{}", missed.concat());
    Ok(())
}

fn require_meanings(executor: &dyn Executor, options: &Options) -> Result<()> {
    let tally =
        campaign(&[Setup::new(executor, options.clone())], &GENERATOR, 0..variants::kinds().len() as u64, |_| {});
    let failures: String =
        tally.failures.iter().map(|failure| format!("\n  seed {}: {}", failure.seed, failure.why)).collect();
    ensure!(failures.is_empty(), "`--generator f16` saves these as scripts:{failures}");
    ensure!(tally.trapped > 0 && tally.returned > 0 && tally.exhausted + tally.replaced == 0, "{tally}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::executor_and_options;

    fn check_edges(target: &str) {
        let (executor, options) = executor_and_options(target);
        let print = |name: &str, result: &Result<()>| println!("{name}: {result:?}");
        assert_eq!(check(&*executor, &options, Floats::Edges, print), 0);
    }

    #[test]
    fn half_floats_are_exact_on_x64() {
        check_edges("x86_64-linux");
    }

    #[test]
    fn half_floats_are_exact_on_aarch64() {
        check_edges("aarch64-linux");
    }

    #[test]
    fn half_floats_are_exact_on_cortex_m4f() {
        check_edges("cortex-m4f");
    }

    #[test]
    fn a_wrong_checksum_and_an_idiom_that_is_not_rewritten_are_caught() {
        let (executor, options) = executor_and_options("cortex-m4f");
        let (form, sweep) = (&Form::all(Direction::Narrow)[0], Sweep::of_edges()[0]);
        let another = Sweep { first: sweep.first + 0x2000, ..sweep }.checksum(Direction::Narrow);
        let wrong = form.require_bits(&*executor, &options, &[(sweep, another)]).unwrap_err();
        assert!(wrong.to_string().contains("expected"), "{wrong}");
        let missed = form.require_rewrite(&options.opt_level(planish::OptLevel::None)).unwrap_err();
        assert!(missed.to_string().contains("has no vcvtb"), "{missed}");
    }
}
