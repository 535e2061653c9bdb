//! Serves a program WASI preview 1, on our own standard streams.

use std::ffi::CString;
use std::io;

use planish_run::{Ending, Error, Program};
use planish_wasi::{Access, Context, Stop};

use crate::Folder;

pub struct Wasi(Context);

impl Wasi {
    pub fn new(program: &Program, folders: &[Folder]) -> Result<Wasi, Error> {
        let arguments = c_strings(program.arguments.iter().cloned())?;
        let environment = c_strings(program.environment.iter().map(|(name, value)| format!("{name}={value}")))?;
        let mut context = Context::new(
            arguments,
            environment,
            [Box::new(io::stdin()), Box::new(io::stdout()), Box::new(io::stderr())],
        )
        .map_err(|error| Error::Failed(format!("cannot use the standard streams: {error}")))?;
        for Folder { host, guest, read_only } in folders {
            context
                .preopen(host, guest, if *read_only { Access::ReadOnly } else { Access::ReadWrite })
                .map_err(|error| Error::Folder { path: host.clone(), cause: error.to_string() })?;
        }
        Ok(Wasi(context))
    }

    /// Calls a function of preview 1, with a slot for each of its arguments. Gives its errno, or ends the program.
    pub fn call(&mut self, name: &str, slots: &[u64], memory: &mut [u8]) -> Result<i32, Ending> {
        self.0.call(name, slots, memory).map(i32::from).map_err(|stop| match stop {
            Stop::Exited(status) => Ending::Exited(status),
            _ => Ending::Aborted(format!("{name}: {stop}")),
        })
    }
}

fn c_strings(strings: impl Iterator<Item = String>) -> Result<Vec<CString>, Error> {
    let strings = strings.map(CString::new).collect::<Result<_, _>>();
    strings.map_err(|_| Error::WrongCall("an argument or a variable has a NUL in it".to_owned()))
}
