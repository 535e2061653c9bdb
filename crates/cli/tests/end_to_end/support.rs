//! A scratch folder, and commands that run in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use planish::tooling::UNCERTIFIED;
use tempfile::TempDir;

pub const PLANISH: &str = env!("CARGO_BIN_EXE_planish");
pub const LEVELS: [&str; 3] = ["-O0", "-O2", "-Os"];
pub const LINUX_TARGETS: [&str; 2] = ["aarch64-linux", "x86_64-linux"];

/// A file of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Whether this is `./test --all-targets`.
pub fn all_targets() -> bool {
    std::env::var_os("PLANISH_ALL_TARGETS").is_some()
}

pub fn is_host(target: &str) -> bool {
    planish::Target::host().unwrap().name() == target
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    pub fn with(file: &str, contents: impl AsRef<[u8]>) -> Folder {
        let folder = Folder::new();
        folder.write(file, contents);
        folder
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), contents).unwrap();
    }

    /// Copies a file of the repository here, under a new name.
    pub fn copy(&self, source: &str, file: &str) {
        self.write(file, fs::read(repository(source)).unwrap());
    }

    pub fn read(&self, file: &str) -> Vec<u8> {
        fs::read(self.path(file)).unwrap_or_else(|error| panic!("{file}: {error}"))
    }

    /// The names of the files here, in order, with spaces between them.
    pub fn listing(&self) -> String {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names.join(" ")
    }

    /// The arguments are split at white space.
    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(&self.0);
        command
    }

    pub fn run(&self, program: &str, arguments: &str) -> Ran {
        run(&mut self.command(program, arguments))
    }

    pub fn planish(&self, arguments: &str) -> Ran {
        self.run(PLANISH, arguments)
    }

    /// Runs the C compiler of a Linux target, which must have no warning.
    pub fn cc(&self, target: &str, arguments: &str) {
        let flags = format!("-O2 -Wall -Wextra -pedantic -DEMULATED={} {arguments}", u8::from(!is_host(target)));
        self.run(&format!("{target}-gnu-gcc"), &flags).has_no_warning();
    }

    /// Runs a program of a Linux target. One that hangs is stopped, and gives the status 124.
    pub fn launch(&self, target: &str, program: &str) -> Ran {
        let architecture = target.trim_end_matches("-linux");
        let emulator =
            if is_host(target) { String::new() } else { format!("qemu-{architecture} -L /usr/{target}-gnu") };
        self.run("timeout", &format!("120 {emulator} {program}"))
    }

    /// An image that hangs is stopped, and gives the status 124.
    pub fn boot(&self, board: &str, image: &str) -> Ran {
        let quiet = "-display none -serial none -monitor none -nic none -semihosting-config enable=on,target=native";
        self.run("timeout", &format!("120 qemu-system-arm -M {board} {quiet} -kernel {image}"))
    }
}

#[must_use]
pub struct Ran {
    command: String,
    status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; ./test installs the tools"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
    let ran = Ran { command: format!("{command:?}"), status: output.status.code(), stdout, stderr };
    // A compile that falls back to slower code still succeeds, so no other assertion would notice.
    ran.check(!ran.stderr.contains(UNCERTIFIED), "code whose isolation is proved");
    ran
}

impl Ran {
    #[track_caller]
    pub fn exits(&self, status: i32) -> &Ran {
        self.check(self.status == Some(status), &format!("the status {status}"))
    }

    /// Succeeds with exactly this output.
    #[track_caller]
    pub fn prints(&self, stdout: &str) -> &Ran {
        self.exits(0).check(self.stdout == stdout, &format!("the output {stdout:?}"))
    }

    /// Has this text in either stream.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Ran {
        self.check(self.stdout.contains(text) || self.stderr.contains(text), &format!("the text {text:?}"))
    }

    #[track_caller]
    pub fn has_no_warning(&self) -> &Ran {
        self.exits(0).check(self.stderr.is_empty(), "nothing on standard error")
    }

    /// The last line of `planish wast`.
    #[track_caller]
    pub fn counts(&self, passed: usize, failed: usize, skipped: usize) -> &Ran {
        let line = format!("{passed} passed, {failed} failed, {skipped} skipped");
        self.check(self.stdout.lines().last() == Some(&line), &line).exits(i32::from(failed > 0))
    }

    #[track_caller]
    pub fn check(&self, holds: bool, expected: &str) -> &Ran {
        let Ran { command, status, stdout, stderr } = self;
        assert!(holds, "expected {expected} from {command}, which exited with {status:?}\n{stdout}\n{stderr}");
        self
    }
}
