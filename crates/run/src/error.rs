//! Why something could not be run.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Compile(#[from] planish::Error),
    #[error("the compiler panicked: {0}")]
    Panic(String),
    #[error("{0}")]
    Uncertified(String),
    #[error("{tool} was not found; install it (on Debian: apt-get install {package})")]
    MissingTool { tool: &'static str, package: &'static str },
    #[error("{tool} failed:\n{output}")]
    Tool { tool: &'static str, output: String },
    #[error("no board emulates {0}")]
    NoBoard(planish::Target),
    #[error("the module needs {needed} bytes of RAM, and the board {board} has {available}")]
    NoRam { needed: u64, board: &'static str, available: u64 },
    /// `parts` says what takes the bytes, and how to need fewer.
    #[error("the firmware needs {needed} bytes of {region}, and the board has {available}: {parts}")]
    DoesNotFit { region: &'static str, needed: u64, available: u64, parts: String },
    #[error("the module imports {0}, which nothing here provides")]
    UnservedImports(String),
    /// The export or the arguments that the user named do not suit the module.
    #[error("{0}")]
    WrongCall(String),
    #[error("cannot open the folder {}: {cause}", path.display())]
    Folder { path: PathBuf, cause: String },
    #[error("the run failed: {0}")]
    Failed(String),
    #[error("cannot profile: {0}")]
    Meter(#[from] planish_meter::Error),
    #[error("cannot use the work folder: {0}")]
    Io(#[from] io::Error),
}
