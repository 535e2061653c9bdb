//! A work folder, and the tools that are run in it.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use planish::Target;
use tempfile::TempDir;

use crate::{Error, Module};

pub const IMAGE: &str = "image.elf";

#[derive(Clone, Copy)]
pub struct Tool {
    pub name: &'static str,
    pub package: &'static str,
}

pub struct BuildDir {
    folder: TempDir,
    pub target: Target,
}

impl BuildDir {
    /// With `keep`, the folder is made there and is never removed.
    pub fn new(target: Target, label: &str, keep: Option<&Path>) -> Result<BuildDir, Error> {
        let label: String = label.chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
        let prefix = format!("planish-{label}-");
        let mut builder = tempfile::Builder::new();
        builder.prefix(&prefix);
        let folder = match keep {
            Some(parent) => fs::create_dir_all(parent).and_then(|()| builder.disable_cleanup(true).tempdir_in(parent)),
            None => builder.tempdir(),
        };
        Ok(BuildDir { folder: folder?, target })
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
        module.image.iter().try_for_each(|image| self.write(&format!("{name}.pli"), image))?;
        self.write(&format!("{name}.o"), &module.artifacts.code)?;
        Ok(format!("{name}.o"))
    }

    /// Starts a tool in the folder, and notes the command in `steps.txt`.
    fn spawn(&self, tool: Tool, arguments: &[&str], mut command: Command) -> Result<Child, Error> {
        let mut steps = OpenOptions::new().create(true).append(true).open(self.path("steps.txt"))?;
        steps.write_all(format!("{} {}\n", tool.name, arguments.join(" ")).as_bytes())?;
        command.args(arguments).current_dir(self.folder.path()).spawn().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::MissingTool { tool: tool.name, package: tool.package },
            _ => Error::Tool { tool: tool.name, output: error.to_string() },
        })
    }

    /// Starts a tool with all its output going to one pipe.
    pub fn start(&self, tool: Tool, arguments: &[&str]) -> Result<(Child, io::PipeReader), Error> {
        let (output, writer) = io::pipe()?;
        let mut command = Command::new(tool.name);
        command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer);
        Ok((self.spawn(tool, arguments, command)?, output))
    }

    /// Starts a tool on our own standard streams.
    pub fn start_attached(&self, tool: Tool, arguments: &[&str]) -> Result<Child, Error> {
        self.spawn(tool, arguments, Command::new(tool.name))
    }

    pub fn run(&self, tool: Tool, arguments: &[&str]) -> Result<(), Error> {
        let (mut child, output) = self.start(tool, arguments)?;
        let output = read_text(output);
        if child.wait()?.success() { Ok(()) } else { Err(Error::Tool { tool: tool.name, output }) }
    }
}

/// All that a tool prints, up to the end or an error.
pub fn read_text(mut output: impl io::Read) -> String {
    let mut bytes = Vec::new();
    let ending = output.read_to_end(&mut bytes).err().map(|error| format!("\n({error})")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).trim_end().to_owned() + &ending
}
