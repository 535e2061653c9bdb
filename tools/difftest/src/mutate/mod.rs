//! Tests the isolation check: objects are changed at random, and each that it still accepts runs among canaries.
//!
//! A mutant may give a wrong result, trap or hang. It depends on its seed alone, so it can be made again by itself.

mod changes;
mod encodings;
mod listing;
mod running;
mod subjects;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, bail};
use fastrand::Rng;
use planish::Target;
use planish::tooling::{CheckError, UNCERTIFIED, Verdict, check};
use planish_check::Fault;
use planish_run::{Executor, Settings, executor_for};
use rayon::prelude::*;

use changes::{Change, Parts};
use running::{Ending, Trial};
use subjects::Subject;

/// Neighbouring seeds change the same module, since a compile takes longer than a check.
const CHANGES_PER_MODULE: u64 = 10;
const MODULES_PER_IMAGE: usize = 20;
const TIMEOUT: Duration = Duration::from_secs(2);

const ACCEPTED: &str = "accepted and run";
const REFUSED_AND_RUN: &str = "of the refused, run";

/// An accepted object that broke its isolation.
#[derive(Debug)]
pub struct Harm {
    pub seed: u64,
    pub why: String,
    pub object: Vec<u8>,
}

#[derive(Debug, Default)]
pub struct Tally {
    /// By heading, and then by reason.
    counts: BTreeMap<&'static str, BTreeMap<String, usize>>,
    pub harms: Vec<Harm>,
}

impl Tally {
    fn count(&mut self, heading: &'static str, reason: impl ToString, times: usize) {
        *self.counts.entry(heading).or_default().entry(reason.to_string()).or_default() += times;
    }

    fn merge(mut self, other: Tally) -> Tally {
        for (heading, reasons) in other.counts {
            reasons.into_iter().for_each(|(reason, times)| self.count(heading, reason, times));
        }
        self.harms.extend(other.harms);
        self
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} accepted objects did harm", self.harms.len())?;
        for (heading, reasons) in &self.counts {
            write!(f, "\n{:6} {heading}", reasons.values().sum::<usize>())?;
            reasons.iter().try_for_each(|(reason, times)| write!(f, "\n{times:10} {reason}"))?;
        }
        Ok(())
    }
}

struct Mutant {
    seed: u64,
    change: Change,
    is_accepted: bool,
}

/// Makes one change for each seed. `runs_refused` also runs refused code, to show that the canaries can fail.
pub fn campaign(target: Target, seeds: Range<u64>, runs_refused: bool) -> Result<Tally> {
    anyhow::ensure!(!target.is_riscv(), "there are no mutations for {target}");
    let executor = executor_for(target, Settings { timeout: Some(TIMEOUT), keep: None, watches_alignment: true })?;
    let seeds = Vec::from_iter(seeds);
    let by_module = Vec::from_iter(seeds.chunk_by(|one, next| one / CHANGES_PER_MODULE == next / CHANGES_PER_MODULE));
    let tallies = by_module.par_chunks(MODULES_PER_IMAGE).map(|seeds| test(&*executor, target, seeds, runs_refused));
    tallies.try_reduce(Tally::default, |one, other| Ok(one.merge(other)))
}

fn test(executor: &dyn Executor, target: Target, by_module: &[&[u64]], runs_refused: bool) -> Result<Tally> {
    let (mut tally, mut families) = (Tally::default(), Vec::new());
    for seeds in by_module {
        match Subject::new(executor, target, seeds[0] / CHANGES_PER_MODULE) {
            Ok(subject) => families.push((mutants(&subject, target, seeds, runs_refused, &mut tally)?, subject)),
            Err(error) if error.to_string().contains(UNCERTIFIED) => {
                eprintln!("skipped on {target}: {error}");
                tally.count("not made", "the module's own isolation could not be proved", seeds.len());
            }
            Err(error) => return Err(error),
        }
    }
    let originals = families.iter().map(|(_, subject)| Trial { subject, object: subject.object(), seed: 0 });
    let originals = running::run(executor, &Vec::from_iter(originals))?;
    for ((_, subject), outcomes) in families.iter().zip(&originals) {
        if let Ending::Harmful(_, why) = Ending::of(subject.object(), outcomes, outcomes) {
            bail!("{subject} does harm with no change: {why}");
        }
    }
    // A module's mutants have the same symbols, so an image holds one of each module.
    for round in 0..CHANGES_PER_MODULE as usize {
        let members = families.iter().zip(&originals);
        let members =
            members.filter_map(|((mutants, subject), original)| Some((mutants.get(round)?, subject, original)));
        let trials =
            members.clone().map(|(it, subject, _)| Trial { subject, object: &it.change.object, seed: it.seed });
        let all_outcomes = running::run(executor, &Vec::from_iter(trials))?;
        for ((Mutant { seed, change, is_accepted }, subject, original), outcomes) in members.zip(all_outcomes) {
            let ending = Ending::of(&change.object, &outcomes, original);
            tally.count(if *is_accepted { ACCEPTED } else { REFUSED_AND_RUN }, &ending, 1);
            if let (true, Ending::Harmful(_, why)) = (is_accepted, ending) {
                let why = format!("in {subject}, {}: {why}", change.description);
                tally.harms.push(Harm { seed: *seed, why, object: change.object.clone() });
            }
        }
    }
    Ok(tally)
}

/// Makes and checks a module's mutants. Gives those that are to run.
fn mutants(
    subject: &Subject,
    target: Target,
    seeds: &[u64],
    runs_refused: bool,
    tally: &mut Tally,
) -> Result<Vec<Mutant>> {
    let (parts, stated) = (Parts::new(subject.object(), target)?, interface(&check(subject.object())?));
    let mut mutants = Vec::new();
    for &seed in seeds {
        let change = parts.change(&mut Rng::with_seed(seed));
        tally.count("changes", change.kind, 1);
        let verdict = match check(&change.object) {
            Ok(verdict) => verdict,
            Err(error) => {
                let is_whole = matches!(error, CheckError::Refused(_));
                tally.count("refused", if is_whole { "as a whole".to_owned() } else { error.to_string() }, 1);
                continue;
            }
        };
        let fault = verdict.functions.iter().find_map(|function| function.refusal).map(|refusal| refusal.fault);
        match fault {
            Some(Fault::Register(_)) => tally.count("refused", "a caller's register may be changed", 1),
            Some(fault) => tally.count("refused", fault, 1),
            None => {}
        }
        let (is_accepted, suits_host) = (fault.is_none(), interface(&verdict) == stated);
        // An instruction that is not allowed might be a system call, so it is not run.
        let is_shown = runs_refused && change.is_in_code && fault != Some(Fault::Instruction);
        if suits_host && (is_accepted || is_shown) {
            mutants.push(Mutant { seed, change, is_accepted });
        } else if is_accepted {
            tally.count("accepted but not run", "it states another interface", 1);
        }
    }
    Ok(mutants)
}

/// The object's side of the theorem. The host is built for the original's.
fn interface(verdict: &Verdict) -> String {
    let Verdict {
        functions: _,
        scratch_bytes: _,
        instance_bytes,
        instance,
        stack_bytes,
        runtime_bytes,
        items,
        entries,
        imports,
    } = verdict;
    let [entries, imports] = [entries, imports].map(|all| Vec::from_iter(all.iter().map(ToString::to_string)));
    format!("{:?}", (instance_bytes, instance, stack_bytes, runtime_bytes, items, entries, imports))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepted_mutants_do_no_harm_and_some_refused_ones_do() {
        for target in ["cortex-m4f", "aarch64-linux", "x86_64-linux"] {
            let tally = campaign(target.parse().unwrap(), 0..40, true).unwrap();
            let accepted: usize = tally.counts[ACCEPTED].values().sum();
            let is_caught = tally.counts[REFUSED_AND_RUN].keys().any(|ending| ending.starts_with("harm"));
            assert!(tally.harms.is_empty() && accepted >= 5 && is_caught, "{target}: {tally}");
        }
    }
}
