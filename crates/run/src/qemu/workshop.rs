//! A work folder, and the C toolchain that builds an image in it.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use planish::Target;
use tempfile::TempDir;

use super::Board;
use crate::{Error, Module};

pub const IMAGE: &str = "image.elf";

/// The start-up code that every image has.
pub const START_SOURCES: [(&str, &str); 2] =
    [("semihosting.h", include_str!("../../c/semihosting.h")), ("start.c", include_str!("../../c/start.c"))];

#[derive(Clone, Copy)]
pub struct Tool {
    pub name: &'static str,
    package: &'static str,
}

pub const GCC: Tool = Tool { name: "arm-none-eabi-gcc", package: "gcc-arm-none-eabi" };
pub const QEMU: Tool = Tool { name: "qemu-system-arm", package: "qemu-system-arm" };

pub struct Workshop {
    folder: TempDir,
    target: Target,
}

impl Workshop {
    /// With `keep`, the folder is made there and is never removed.
    pub fn new(target: Target, label: &str, keep: Option<&Path>) -> Result<Workshop, Error> {
        let label: String = label.chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
        let prefix = format!("planish-{label}-");
        let mut builder = tempfile::Builder::new();
        builder.prefix(&prefix);
        let folder = match keep {
            Some(parent) => fs::create_dir_all(parent).and_then(|()| builder.disable_cleanup(true).tempdir_in(parent)),
            None => builder.tempdir(),
        };
        Ok(Workshop { folder: folder?, target })
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) -> Result<(), Error> {
        Ok(fs::write(self.path(file), contents)?)
    }

    pub fn write_all(&self, files: &[(&str, &str)]) -> Result<(), Error> {
        files.iter().try_for_each(|(file, contents)| self.write(file, contents))
    }

    /// Writes the module's object and header, and its input for whoever debugs it. Gives the object's name.
    pub fn write_module(&self, module: &Module) -> Result<String, Error> {
        let name = &module.interface.name;
        self.write(&format!("{name}.wasm"), &module.wasm)?;
        self.write(&format!("{name}.h"), &module.artifacts.header)?;
        self.write(&format!("{name}.o"), &module.artifacts.code)?;
        Ok(format!("{name}.o"))
    }

    /// Starts a tool in the folder, and notes the command in `steps.txt`. All its output goes to one pipe.
    pub fn start(&self, tool: Tool, arguments: &[&str]) -> Result<(Child, io::PipeReader), Error> {
        let mut steps = OpenOptions::new().create(true).append(true).open(self.path("steps.txt"))?;
        steps.write_all(format!("{} {}\n", tool.name, arguments.join(" ")).as_bytes())?;
        let (output, writer) = io::pipe()?;
        let mut command = Command::new(tool.name);
        command.args(arguments).current_dir(self.folder.path());
        match command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer).spawn() {
            Ok(child) => Ok((child, output)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(Error::MissingTool { tool: tool.name, package: tool.package })
            }
            Err(error) => Err(Error::Tool { tool: tool.name, output: error.to_string() }),
        }
    }

    pub fn run(&self, tool: Tool, arguments: &[&str]) -> Result<(), Error> {
        let (mut child, output) = self.start(tool, arguments)?;
        let output = read_text(output);
        if child.wait()?.success() { Ok(()) } else { Err(Error::Tool { tool: tool.name, output }) }
    }

    /// No image has a C library, so gcc must not turn loops into calls to one.
    pub fn gcc(&self, arguments: &[&str]) -> Result<(), Error> {
        let target = self.target.c_flags();
        let common =
            ["-std=gnu11", "-ffreestanding", "-fno-tree-loop-distribute-patterns", "-fno-strict-aliasing", "-pipe"];
        self.run(
            GCC,
            &target.iter().map(String::as_str).chain(common).chain(arguments.iter().copied()).collect::<Vec<_>>(),
        )
    }

    /// Builds [`IMAGE`] from sources and objects, with no library: a module's object must need none.
    pub fn link(&self, board: &Board, stack_bytes: u64, inputs: &[&str]) -> Result<(), Error> {
        self.write("image.ld", board.linker_script(stack_bytes))?;
        self.gcc(&[&["-nostdlib", "-T", "image.ld", "-o", IMAGE], inputs].concat())
    }
}

/// All that a tool prints, up to the end or an error.
pub fn read_text(mut output: impl io::Read) -> String {
    let mut bytes = Vec::new();
    let ending = output.read_to_end(&mut bytes).err().map(|error| format!("\n({error})")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).trim_end().to_owned() + &ending
}
