//! Disabling, printing and timing of passes, and progress reports. The optimizer and the back ends share this.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::FuncId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PassInfo {
    pub name: &'static str,
    /// Whether the code would be wrong or unsafe without it, so that it cannot be disabled.
    pub is_required: bool,
}

impl PassInfo {
    pub const fn required(name: &'static str) -> PassInfo {
        PassInfo { name, is_required: true }
    }

    pub const fn optional(name: &'static str) -> PassInfo {
        PassInfo { name, is_required: false }
    }
}

/// The fraction of a compile that is done. Clones share one counter, so another thread can watch it.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<AtomicU64>);

impl Progress {
    const WHOLE: u64 = 1 << 48;

    /// From 0 to 1. It is an estimate, and never falls during a compile.
    pub fn fraction(&self) -> f64 {
        self.0.load(Relaxed) as f64 / Progress::WHOLE as f64
    }
}

/// Collects the listings and the times of passes, even if the compile fails. Clones share one log.
#[derive(Clone, Debug, Default)]
pub struct PassLog(Arc<Mutex<Entries>>);

#[derive(Debug, Default)]
struct Entries {
    phases: u32,
    /// Each listing with its phase and function. Sorting by those makes the order independent of thread scheduling.
    listings: Vec<(u32, Option<FuncId>, String)>,
    times: Vec<(&'static str, Duration)>,
}

impl PassLog {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The code after each run of the passes that were to be printed. Its syntax may change in any release.
    pub fn listings(&self) -> String {
        let mut entries = self.entries();
        entries.listings.sort_by_key(|&(phase, function, _)| (phase, function));
        entries.listings.iter().map(|(.., text)| text.as_str()).collect()
    }

    /// The time of each pass that has run, summed over its runs on all threads, the longest first.
    pub fn times(&self) -> Vec<(&'static str, Duration)> {
        let mut times = self.entries().times.clone();
        times.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
        times
    }
}

#[derive(Clone, Debug, Default)]
pub struct PassControl {
    pub progress: Progress,
    pub disabled: BTreeSet<String>,
    pub printed: BTreeSet<String>,
    /// Whether to verify the code after every pass, as well as at the usual points.
    pub verifies_each: bool,
    pub log: Option<PassLog>,
}

/// A part of the compile, divided into equal steps of progress. Phases do not overlap.
pub struct Phase<'a> {
    progress: &'a Progress,
    step: u64,
}

impl Phase<'_> {
    pub fn step(&self) {
        self.progress.0.fetch_add(self.step, Relaxed);
    }
}

impl PassControl {
    pub fn restart_progress(&self) {
        self.progress.0.store(0, Relaxed);
    }

    /// Starts a phase that takes about `percent` of the remaining compile time.
    pub fn phase(&self, percent: u64, steps: usize) -> Phase<'_> {
        self.log.iter().for_each(|log| log.entries().phases += 1);
        let left = Progress::WHOLE.saturating_sub(self.progress.0.load(Relaxed));
        Phase { progress: &self.progress, step: left * percent / 100 / steps.max(1) as u64 }
    }

    pub fn is_enabled(&self, pass: PassInfo) -> bool {
        pass.is_required || !self.disabled.contains(pass.name)
    }

    pub fn timed<T>(&self, pass: &'static str, run: impl FnOnce() -> T) -> T {
        let started = self.log.as_ref().map(|log| (log, Instant::now()));
        let result = run();
        if let Some((log, start)) = started {
            let (time, times) = (start.elapsed(), &mut log.entries().times);
            match times.iter_mut().find(|(name, _)| *name == pass) {
                Some((_, total)) => *total += time,
                None => times.push((pass, time)),
            }
        }
        result
    }

    /// Logs `text` if the pass is to be printed. `function` is `None` if the text is of the whole program.
    pub fn print_after(&self, pass: &str, function: Option<FuncId>, text: impl FnOnce() -> String) {
        if let Some(log) = self.log.as_ref().filter(|_| self.printed.contains(pass)) {
            let (text, mut entries) = (format!("; after {pass}\n{}\n", text()), log.entries());
            let phase = entries.phases;
            entries.listings.push((phase, function, text));
        }
    }
}
