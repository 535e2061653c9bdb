//! Access to the host: folders, outside programs, and the packages that hold them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

/// The Debian packages whose versions decide the peers' figures.
const TOOLCHAIN: [&str; 8] = [
    "clang-19",
    "gcc-arm-none-eabi",
    "libclang-rt-19-dev-wasm32",
    "libnewlib-arm-none-eabi",
    "lld-19",
    "llvm-19",
    "wabt",
    "wasi-libc",
];
const OTHER_PACKAGES: [&str; 5] = ["gcc", "libc6-dev", "python3-pip", "qemu-system-arm", "time"];

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate lies in tools/");
    root.join(path)
}

/// Cargo's target folder, which holds this program in `PROFILE/`.
pub fn target_folder() -> Result<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(2).context("cannot find cargo's target folder")?.to_owned())
}

/// The folder that `variable` names, whose default is `name` in the home folder.
pub fn user_folder(variable: &str, name: &str) -> Result<PathBuf> {
    let folder = env::var_os(variable).map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(name)));
    folder.with_context(|| format!("set HOME or {variable}"))
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn read_text(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// A command from a program and its arguments with spaces between them.
pub fn command(words: &str) -> Command {
    let mut words = words.split_whitespace();
    let mut command = Command::new(words.next().expect("a command names its program"));
    command.args(words);
    command
}

/// Runs the command to a successful end. An error blames `program`, which the command may only wrap.
pub fn output_of(command: &mut Command, program: &str) -> Result<Output> {
    let done = command.output().with_context(|| format!("cannot start {program}"))?;
    let errors = String::from_utf8_lossy(&done.stderr);
    let lines = Vec::from_iter(errors.lines());
    let last_lines = lines[lines.len().saturating_sub(30)..].join("\n");
    ensure!(done.status.success(), "{program} failed ({}):\n{last_lines}", done.status);
    Ok(done)
}

pub trait Call {
    /// Runs the command to a successful end, and gives its standard output.
    fn call(&mut self) -> Result<String>;
    /// Adds `-o path`.
    fn writing(&mut self, path: impl AsRef<OsStr>) -> &mut Self;
}

impl Call for Command {
    fn call(&mut self) -> Result<String> {
        let program = self.get_program().display().to_string();
        Ok(String::from_utf8_lossy(&output_of(self, &program)?.stdout).into_owned())
    }

    fn writing(&mut self, path: impl AsRef<OsStr>) -> &mut Self {
        self.arg("-o").arg(path)
    }
}

/// The toolchain's packages with their versions, or an error that names every missing package.
pub fn toolchain_versions() -> Result<Vec<String>> {
    package_versions(&TOOLCHAIN, &OTHER_PACKAGES)
}

/// The same for any `packages`. The `others` need only be there.
pub fn package_versions(packages: &[&str], others: &[&str]) -> Result<Vec<String>> {
    let needed = || packages.iter().chain(others);
    // Its status is a failure when it does not know a package, which is reported below.
    let query = Command::new("dpkg-query")
        .args(["--show", "--showformat=${db:Status-Status} ${Package} ${Version}\n"])
        .args(needed())
        .output()
        .context("cannot start dpkg-query; the benchmark needs Debian 12's toolchain")?;
    let listing = String::from_utf8_lossy(&query.stdout);
    let version = |name: &str| listing.lines().find_map(|line| line.strip_prefix(&format!("installed {name} ")));
    let missing = Vec::from_iter(needed().copied().filter(|name| version(name).is_none()));
    ensure!(
        missing.is_empty(),
        "packages are missing. Install them with:\n    sudo apt-get install --no-install-recommends {}",
        missing.join(" ")
    );
    Ok(packages.iter().filter_map(|name| Some(format!("{name} {}", version(name)?))).collect())
}

/// Builds the release compiler, and gives its path.
pub fn build_planish() -> Result<PathBuf> {
    let status = command("cargo build --release --bin planish").current_dir(repository("")).status()?;
    ensure!(status.success(), "the compiler did not build");
    Ok(target_folder()?.join("release/planish"))
}
