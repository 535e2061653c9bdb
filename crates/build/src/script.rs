//! What a build script does: it reads a module, writes files to `OUT_DIR`, and tells cargo of them.

use std::path::{Path, PathBuf};
use std::{env, fs};

use planish::tooling::{self, Compilation, Extras, HostParts};
use planish::{Artifacts, FloatAbi, Host, HostOptions, Options, Output, Target};

use crate::error::{Cause, Error};
use crate::{host, object};

/// What cargo tells a build script through its environment.
pub struct CargoEnv {
    pub triple: String,
    pub folder: PathBuf,
}

/// What has been built, and the directives to print for cargo.
pub type Built<T> = Result<(T, String), Cause>;

impl CargoEnv {
    pub fn run<T>(work: impl FnOnce(&CargoEnv) -> Built<T>) -> Result<T, Error> {
        let variable = |name| env::var_os(name).ok_or(Cause::NoBuildScript(name));
        let triple = variable("TARGET")?.to_string_lossy().into_owned();
        let (built, directives) = work(&CargoEnv { triple, folder: variable("OUT_DIR")?.into() })?;
        print!("{directives}");
        Ok(built)
    }

    pub fn compile(&self, path: &Path, configure: impl FnOnce(Options) -> Options) -> Built<Artifacts> {
        let options = self.options(path, configure)?.output(Output::Object);
        self.check_links_with(options.target())?;
        let compiled = compile(path, &options, Extras { measures_usage: true, ..Extras::default() })?;
        let bindings = object::write(&compiled, &options).map_err(|why| Cause::Bind(path.to_owned(), why))?;
        let Compilation { artifacts, interface, .. } = compiled;
        let directives = self.link(path, &interface.name, &artifacts.code, &bindings)? + &warnings(path, &artifacts);
        Ok((artifacts, directives))
    }

    pub fn image(&self, path: &Path, configure: impl FnOnce(Options) -> Options) -> Built<Artifacts> {
        let options = self.options(path, configure)?.output(Output::Image);
        let Compilation { artifacts, interface, .. } = compile(path, &options, Extras::default())?;
        self.write(&format!("{}.pli", interface.name), &artifacts.code)?;
        let directives = watch(path) + &warnings(path, &artifacts);
        Ok((artifacts, directives))
    }

    pub fn host(&self, path: &Path, checks: bool, configure: impl FnOnce(HostOptions) -> HostOptions) -> Built<Host> {
        let options = configure(HostOptions::new(self.triple.parse()?).name(tooling::default_name(path)));
        self.check_links_with(options.target())?;
        let HostParts { host, firmware, .. } =
            tooling::host_parts(&read(path)?, &options).map_err(|cause| Cause::Compile(path.to_owned(), cause))?;
        let bindings = host::write(&firmware, checks).map_err(|why| Cause::Bind(path.to_owned(), why))?;
        let directives = self.link(path, &firmware.name, &host.object, &bindings)?;
        Ok((host, directives))
    }

    fn options(&self, path: &Path, configure: impl FnOnce(Options) -> Options) -> Result<Options, Cause> {
        let options = configure(Options::new(self.triple.parse()?).name(tooling::default_name(path)));
        Ok(options.source_path(path.display().to_string()))
    }

    fn check_links_with(&self, target: Target) -> Result<(), Cause> {
        match can_stand_for(target, self.triple.parse()?) {
            true => Ok(()),
            false => Err(Cause::OtherTarget { target, triple: self.triple.clone() }),
        }
    }

    /// Writes an object and its bindings, and gives the directives for them.
    fn link(&self, path: &Path, name: &str, object: &[u8], bindings: &str) -> Result<String, Cause> {
        self.write(&format!("lib{}.a", library(name)), &archive(object))?;
        self.write(&format!("{name}.rs"), bindings.as_bytes())?;
        Ok(watch(path) + &directive("rustc-link-search", &format!("native={}", self.folder.display())))
    }

    fn write(&self, file: &str, contents: &[u8]) -> Result<(), Cause> {
        let path = self.folder.join(file);
        fs::write(&path, contents).map_err(|cause| Cause::Write(path, cause))
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Cause> {
    fs::read(path).map_err(|cause| Cause::Read(path.to_owned(), cause))
}

fn compile(path: &Path, options: &Options, extras: Extras) -> Result<Compilation, Cause> {
    tooling::compile(&read(path)?, options, extras).map_err(|cause| Cause::Compile(path.to_owned(), cause))
}

/// Cargo reads one directive a line, so a newline in a name or a path must not get through.
fn directive(key: &str, text: &str) -> String {
    format!("cargo::{key}={}\n", text.replace(['\r', '\n'], " "))
}

fn watch(path: &Path) -> String {
    directive("rerun-if-changed", &path.display().to_string())
}

fn warnings(path: &Path, artifacts: &Artifacts) -> String {
    let warn = |message| directive("warning", &tooling::printable(&format!("{}: {message}", path.display())));
    artifacts.warnings.iter().chain(&artifacts.notes).map(warn).collect()
}

/// Whether code for one target links with code for the other, and passes arguments alike.
fn can_stand_for(target: Target, other: Target) -> bool {
    let is_hard = |target: Target| target.float_abi() == FloatAbi::Hard;
    if target.is_linux() || other.is_linux() { target == other } else { is_hard(target) == is_hard(other) }
}

/// The name of the static library that holds a module's object.
pub fn library(name: &str) -> String {
    format!("planish_{name}")
}

/// An `ar` archive of one member. It is linked whole, so it needs no index.
fn archive(object: &[u8]) -> Vec<u8> {
    let (name, date, owner, group, mode, bytes) = ("module.o/", 0, 0, 0, 644, object.len());
    let header = format!("!<arch>\n{name:<16}{date:<12}{owner:<6}{group:<6}{mode:<8}{bytes:<10}`\n");
    [header.as_bytes(), object, &b"\n"[..bytes % 2]].concat()
}
