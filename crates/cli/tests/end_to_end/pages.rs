//! Follows a page of the manual.
//!
//! A fenced block that opens with a comment is the file that the comment names. In a `console` block, each line after
//! `$ ` is run, and must print what follows it, where `...` stands for any text. It must fail if, and only if, it
//! shows an error or a trap. One that ends in `# leave it running` runs until the page ends, and the next waits for
//! its output.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, thread};

use planish_bench::cache::Cache;
use planish_bench::rust_toolchain::Toolchain;

use crate::support::{Folder, PLANISH, repository, run};

/// What cargo builds stays here from one run to the next.
pub fn kept(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("examples").join(name);
    fs::create_dir_all(&folder).unwrap();
    folder
}

pub fn shell(checkout: &Path, command: &str) -> Command {
    let mut shell = Command::new("timeout");
    let path = format!("{}:{}", Path::new(PLANISH).parent().unwrap().display(), env::var("PATH").unwrap());
    shell.args(["900", "bash", "-c"]).env("PATH", path).env("CHECKOUT", checkout).env_remove("CARGO_TARGET_DIR");
    let toolchain = Toolchain::get().unwrap();
    if !toolchain.has_targets {
        toolchain.build_libraries_in(&mut shell, &Cache::of_user().unwrap()).unwrap();
        // Only this guest has `std`, which the firmware's target lacks.
        if command.contains("json/Cargo.toml") {
            shell.env("CARGO_UNSTABLE_BUILD_STD", "std,panic_abort");
        }
    }
    shell.arg(format!("exec 2>&1; {command}"));
    shell
}

fn matches(shown: &str, printed: &str) -> bool {
    let Some((before, after)) = shown.split_once("...") else { return shown == printed };
    let Some(rest) = printed.strip_prefix(before) else { return false };
    (0..=rest.len()).filter_map(|skipped| rest.get(skipped..)).any(|rest| matches(after, rest))
}

/// A command under `timeout`, which passes the signal to end on to all that it has started.
pub struct Background(pub Child);

impl Background {
    /// Waits until the text of `log` is as wanted. The time limit only ends a hang.
    pub fn awaits(&mut self, log: &Path, is_wanted: impl Fn(&str) -> bool) -> String {
        let start = Instant::now();
        loop {
            let text = String::from_utf8_lossy(&fs::read(log).unwrap()).into_owned();
            if is_wanted(&text) {
                return text;
            }
            let goes_on = self.0.try_wait().unwrap().is_none() && start.elapsed() < Duration::from_secs(600);
            assert!(goes_on, "expected more than\n{text}");
            thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            _ = Command::new("sh").args(["-c", &format!("kill {}", self.0.id())]).status();
            _ = self.0.wait();
        }
    }
}

pub fn follow(page: &str, folder: &Folder, checkout: &Path) {
    let page = fs::read_to_string(repository(page)).unwrap();
    let (mut commands, mut left_running) = (0, Vec::new());
    for block in page.split("```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap();
        if language != "console" {
            let comment = text.lines().next().unwrap();
            folder.write(comment.split(' ').nth(1).expect("a block names its file"), text);
            continue;
        }
        for step in format!("\n{text}").split("\n$ ").skip(1) {
            let step = step.replace("\\\n", "");
            let (command, shown) = step.split_once('\n').unwrap_or((&step, ""));
            let mut shell = shell(checkout, command);
            shell.current_dir(folder.path(""));
            commands += 1;
            if command.ends_with("# leave it running") {
                let log = folder.path(&format!("{commands}.log"));
                let mut running = Background(shell.stdout(File::create(&log).unwrap()).spawn().unwrap());
                running.awaits(&log, |printed| matches(shown.trim_end(), printed));
                left_running.push(running);
                continue;
            }
            let ran = run(&mut shell);
            ran.check(matches(shown.trim_end(), ran.stdout.trim_end()), &format!("the output\n{shown}\n"));
            let failures = [("error: ", 1), ("trap: ", 134)];
            ran.exits(failures.iter().find(|(start, _)| shown.starts_with(start)).map_or(0, |&(_, status)| status));
        }
    }
    assert_eq!(commands, page.lines().filter(|line| line.starts_with("$ ")).count());
}
