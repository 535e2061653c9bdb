//! Executes a compiled module in this process, with no other tool, and serves it WASI preview 1.
//!
//! This is the only crate with `unsafe` code. It trusts one thing: that the object came from planish, was
//! compiled for this machine with boxed calls, and is described by its interface.

#[allow(unsafe_code)]
mod guest;
mod link;
#[allow(unsafe_code)]
mod pages;
#[cfg_attr(not(target_os = "linux"), path = "no_wasi.rs")]
mod wasi;

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use planish::tooling::Extras;
use planish::{Options, Target};
use planish_run::{Entry, Error, Program, Run, check_imports};

use guest::Guest;
use wasi::Wasi;

/// For the frames of WASI's functions, below the deepest of the guest's.
const SPARE_STACK_BYTES: usize = 2 << 20;

/// A folder of the host's, and the path at which the program finds it.
#[derive(Clone, Debug)]
pub struct Folder {
    pub host: PathBuf,
    pub guest: String,
    pub read_only: bool,
}

/// A module that was compiled to run in this process.
pub struct Module(planish_run::Module);

impl Module {
    /// The options must be for the host.
    pub fn compile(input: &[u8], options: Options, extras: Extras) -> Result<Module, Error> {
        if Target::host() != Ok(options.target()) {
            return Err(Error::WrongCall(format!("this machine cannot run code for {}", options.target())));
        }
        planish_run::Module::compile_with(input, options, Extras { boxed_calls: true, ..extras }).map(Module)
    }

    pub fn compiled(&self) -> &planish_run::Module {
        &self.0
    }

    /// Runs the module on a thread of its own, with our standard streams and no files but those in `folders`.
    ///
    /// The thread is left behind after a timeout, and after a trap or an exit under the direct ABI.
    pub fn run(
        self,
        entry: Entry,
        program: &Program,
        folders: &[Folder],
        timeout: Option<Duration>,
    ) -> Result<Run, Error> {
        let Module(module) = self;
        check_imports(&module.interface)?;
        let calls = entry.call(&module)?.into_iter().map(|call| (call.export, call.arguments)).collect();
        let wasi = Wasi::new(program, folders)?;
        let (sender, ending) = mpsc::channel();
        let builder = thread::Builder::new().stack_size(module.artifacts.stack_bytes as usize + SPARE_STACK_BYTES);
        let thread = builder.name("guest".to_owned()).spawn(move || Guest::run(module, wasi, calls, sender));
        thread.map_err(|error| Error::Failed(format!("no thread with the module's stack: {error}")))?;
        let timeout = timeout.unwrap_or(Duration::MAX);
        ending.recv_timeout(timeout).map_err(|error| {
            Error::Failed(match error {
                RecvTimeoutError::Timeout => format!("a hang (no result in {timeout:?})"),
                RecvTimeoutError::Disconnected => "the module's thread panicked".to_owned(),
            })
        })?
    }
}
