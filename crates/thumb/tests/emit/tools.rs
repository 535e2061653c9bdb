//! Runs outside tools in a folder of their own.

use std::process::Command;

use tempfile::TempDir;

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.0.path().join(name)).unwrap()
    }

    /// The tool's output, or its complaints if it fails or has any.
    pub fn attempt(&self, command: &str) -> Result<String, String> {
        let mut words = command.split_whitespace();
        let tool = words.next().unwrap();
        let output = Command::new(tool).args(words).current_dir(self.0.path()).output();
        let output = output.unwrap_or_else(|error| panic!("cannot run {tool}: {error}"));
        if output.status.success() && output.stderr.is_empty() {
            Ok(String::from_utf8_lossy(&output.stdout).into())
        } else {
            Err(String::from_utf8_lossy(&output.stderr).into())
        }
    }

    pub fn run(&self, command: &str) -> String {
        self.attempt(command).unwrap_or_else(|complaints| panic!("{command}:\n{complaints:.3000}"))
    }
}
