//! How far a compile has come.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const WHOLE: u64 = 1 << 48;

/// The share of a compile that is done. A clone shows the same compile, so another thread can watch it.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<AtomicU64>);

/// A part of the work, in steps of one size.
pub struct Stage {
    progress: Progress,
    step: u64,
}

impl Progress {
    /// From 0 to 1. It is an estimate, and never falls during a compile.
    pub fn fraction(&self) -> f64 {
        self.0.load(Relaxed) as f64 / WHOLE as f64
    }

    #[doc(hidden)]
    pub fn restart(&self) {
        self.0.store(0, Relaxed);
    }

    /// Starts a stage that is about this many hundredths of what is left.
    #[doc(hidden)]
    pub fn stage(&self, percent: u64, steps: usize) -> Stage {
        let left = WHOLE.saturating_sub(self.0.load(Relaxed));
        Stage { progress: self.clone(), step: left * percent / 100 / steps.max(1) as u64 }
    }
}

impl Stage {
    pub fn step(&self) {
        self.progress.0.fetch_add(self.step, Relaxed);
    }
}
