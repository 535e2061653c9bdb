//! Runs other programs. One that is missing fails the test.

use std::path::Path;
use std::process::{Command, Output, Stdio};

pub fn run(folder: &Path, command: &str, input: Stdio) -> Output {
    let words: Vec<&str> = command.split_whitespace().collect();
    let output = Command::new(words[0]).args(&words[1..]).current_dir(folder).stdin(input).output();
    output.unwrap_or_else(|error| panic!("{}: {error}; ./test installs the tools", words[0]))
}

pub fn assert_success(command: &str, output: &Output) {
    assert!(output.status.success(), "{command}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
}

pub fn succeed(folder: &Path, command: &str) {
    assert_success(command, &run(folder, command, Stdio::null()));
}
