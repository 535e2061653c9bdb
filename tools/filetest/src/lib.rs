//! Tests that are text in and text out. A file is a series of cases:
//!
//! ```text
//! === What the case shows.
//! run: words that tell the test what to do
//! the input
//! ---
//! the output
//! ```
//!
//! `BLESS=1 cargo test file_tests` writes every output afresh. Read the difference before you commit it.

use std::fs;
use std::path::{Path, PathBuf};

/// Runs each case of each file in `folder`. `run` takes the case's words and its input. An error that it gives
/// fails the test and is never blessed.
pub fn check_folder(folder: &str, run: impl Fn(&[&str], &str) -> Result<String, String>) {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{folder}: {error}"));
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.expect("the folder can be read").path()).collect();
    paths.sort();
    assert!(!paths.is_empty(), "{folder} has no files");
    let failures: Vec<String> = paths.iter().flat_map(|path| check_file(path, &run)).collect();
    assert!(failures.is_empty(), "{}\nWhere only the output differs, BLESS=1 accepts it.", failures.join("\n"));
}

fn check_file(path: &Path, run: &impl Fn(&[&str], &str) -> Result<String, String>) -> Vec<String> {
    let name = path.display();
    let text = fs::read_to_string(path).unwrap_or_else(|error| panic!("{name}: {error}")).replace("\r\n", "\n");
    let blesses = std::env::var_os("BLESS").is_some_and(|value| value == "1");
    let (mut failures, mut cases) = (Vec::new(), Vec::new());
    for case in text.strip_prefix("=== ").unwrap_or_else(|| panic!("{name} must start with a case")).split("\n=== ") {
        let (question, expected) = case.split_once("\n---").unwrap_or((case, ""));
        let (question, mut expected) = (question.trim_end(), expected.trim().to_owned());
        let (title, rest) = question.split_once("\nrun:").unwrap_or_else(|| panic!("{name}: no `run:` in {case}"));
        let (words, input) = rest.split_once('\n').unwrap_or((rest, ""));
        match run(&words.split_whitespace().collect::<Vec<_>>(), input).as_deref().map(str::trim) {
            Ok(output) if blesses || output == expected => expected = output.to_owned(),
            Ok(output) => failures.push(format!("{name}: {title}\n--- expected\n{expected}\n--- found\n{output}\n")),
            Err(error) => failures.push(format!("{name}: {title}\n{error}\n")),
        }
        cases.push(format!("=== {question}\n---\n{expected}\n"));
    }
    if blesses {
        fs::write(path, cases.join("\n")).unwrap_or_else(|error| panic!("{name}: {error}"));
    }
    failures
}
