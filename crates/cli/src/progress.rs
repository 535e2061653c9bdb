//! The progress bar of a long compile.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use planish::{Options, Progress};

/// A smaller input is done before a bar could be read.
const LEAST_BYTES: usize = 512 << 10;
const STEPS: u64 = 1000;
const REDRAW: Duration = Duration::from_millis(100);

/// Runs `compile` on an input of this length. The bar is drawn only if standard error is a terminal.
pub fn with_bar<T>(input_bytes: usize, options: Options, compile: impl FnOnce(Options) -> T) -> T {
    if input_bytes < LEAST_BYTES {
        return compile(options);
    }
    let style =
        ProgressStyle::with_template("compiling {wide_bar} {percent:>3}%").expect("the template is well formed");
    let (bar, progress) = (ProgressBar::new(STEPS).with_style(style), Progress::default());
    let options = options.progress(&progress);
    thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            bar.tick();
            while ended.recv_timeout(REDRAW) == Err(RecvTimeoutError::Timeout) {
                bar.set_position((progress.fraction() * STEPS as f64) as u64);
            }
            bar.finish_and_clear();
        });
        compile(options)
    })
}
