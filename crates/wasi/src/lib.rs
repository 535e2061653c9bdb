//! WASI preview 1 on Linux's system calls, for any engine that can lend its guest's memory as a slice.
//!
//! Each function does what its counterpart in POSIX does, and gives the kernel's own errno. The guest reaches nothing
//! but its three streams and what lies beneath its preopened folders.

#![cfg(target_os = "linux")]

mod clocks;
mod descriptors;
mod errno;
mod files;
mod listing;
mod memory;
mod paths;
mod poll;
mod process;
mod resolve;
mod rights;
mod sockets;
mod status;
mod transfer;

use std::ffi::CString;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use clocks::Clocks;
use descriptors::{Descriptor, Table};
use errno::Failure;
use memory::{Memory, Span};
use resolve::ReadOnlyFolders;

/// Standard input, output or error. Other processes may share it, so it is never read ahead or made non-blocking.
pub type Stream = Box<dyn AsFd + Send>;

/// What the guest may do beneath a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    ReadOnly,
    ReadWrite,
}

/// Why a call does not return to the guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// For a signal, the status is the one that a shell reports.
    #[error("the program exited with the status {0}")]
    Exited(u32),
    #[error("{length} bytes at {address:#x} are outside memory")]
    OutOfBounds { address: u32, length: u64 },
    #[error("WASI preview 1 has no function of this name with so many arguments")]
    UnknownFunction,
}

/// One program's view of the host: its arguments, environment, clocks and descriptors.
pub struct Context {
    arguments: Vec<CString>,
    environment: Vec<CString>,
    clocks: Clocks,
    descriptors: Table,
    read_only_folders: ReadOnlyFolders,
}

impl Context {
    /// The program's name is its first argument, and a variable is `NAME=VALUE`.
    pub fn new(arguments: Vec<CString>, environment: Vec<CString>, streams: [Stream; 3]) -> io::Result<Context> {
        let mut descriptors = Table::default();
        for stream in streams {
            descriptors.insert(Descriptor::stream(stream)?);
        }
        let (clocks, read_only_folders) = (Clocks::start(), ReadOnlyFolders::default());
        Ok(Context { arguments, environment, clocks, descriptors, read_only_folders })
    }

    /// Gives the program the folder `host`, at the path `guest`. A program looks for its folders as it starts.
    pub fn preopen(&mut self, host: &Path, guest: &str, access: Access) -> io::Result<()> {
        let folder = rustix::fs::open(host, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let read_only = access == Access::ReadOnly;
        if read_only {
            self.read_only_folders.add(folder.as_fd())?;
        }
        let mut descriptor = Descriptor::opened(folder, read_only)?;
        descriptor.preopened_at = Some(guest.to_owned());
        self.descriptors.insert(descriptor);
        Ok(())
    }

    /// Calls a function of `wasi_snapshot_preview1`, and gives its errno. An i32 is the low half of its argument.
    pub fn call(&mut self, name: &str, mut arguments: &[u64], memory: &mut [u8]) -> Result<u16, Stop> {
        let memory = &mut Memory(memory);
        macro_rules! dispatch {
            ($($function:ident($($parameter:ty),*))*) => {
                match name {
                    $(stringify!($function) if arguments.len() == 0 $(+ <$parameter>::COUNT)* => {
                        self.$function(memory $(, <$parameter>::take(&mut arguments))*)
                    })*
                    _ => return Err(Stop::UnknownFunction),
                }
            };
        }
        let result = dispatch! {
            args_get(u32, u32)
            args_sizes_get(u32, u32)
            clock_res_get(u32, u32)
            clock_time_get(u32, u64, u32)
            environ_get(u32, u32)
            environ_sizes_get(u32, u32)
            fd_advise(u32, u64, u64, u32)
            fd_allocate(u32, u64, u64)
            fd_close(u32)
            fd_datasync(u32)
            fd_fdstat_get(u32, u32)
            fd_fdstat_set_flags(u32, u32)
            fd_fdstat_set_rights(u32, u64, u64)
            fd_filestat_get(u32, u32)
            fd_filestat_set_size(u32, u64)
            fd_filestat_set_times(u32, u64, u64, u32)
            fd_pread(u32, Span, u64, u32)
            fd_prestat_dir_name(u32, Span)
            fd_prestat_get(u32, u32)
            fd_pwrite(u32, Span, u64, u32)
            fd_read(u32, Span, u32)
            fd_readdir(u32, Span, u64, u32)
            fd_renumber(u32, u32)
            fd_seek(u32, u64, u32, u32)
            fd_sync(u32)
            fd_tell(u32, u32)
            fd_write(u32, Span, u32)
            path_create_directory(u32, Span)
            path_filestat_get(u32, u32, Span, u32)
            path_filestat_set_times(u32, u32, Span, u64, u64, u32)
            path_link(u32, u32, Span, u32, Span)
            path_open(u32, u32, Span, u32, u64, u64, u32, u32)
            path_readlink(u32, Span, Span, u32)
            path_remove_directory(u32, Span)
            path_rename(u32, Span, u32, Span)
            path_symlink(Span, u32, Span)
            path_unlink_file(u32, Span)
            poll_oneoff(u32, u32, u32, u32)
            proc_exit(u32)
            proc_raise(u32)
            random_get(Span)
            sched_yield()
            sock_accept(u32, u32, u32)
            sock_recv(u32, Span, u32, u32, u32)
            sock_send(u32, Span, u32, u32)
            sock_shutdown(u32, u32)
        };
        result.map_or_else(Failure::code, |()| Ok(0))
    }
}

/// A parameter of a WASI function, decoded from one or more raw arguments.
trait Parameter {
    const COUNT: usize = 1;

    fn take(arguments: &mut &[u64]) -> Self;
}

impl Parameter for u64 {
    fn take(arguments: &mut &[u64]) -> u64 {
        *arguments.split_off_first().expect("the arguments were counted")
    }
}

impl Parameter for u32 {
    fn take(arguments: &mut &[u64]) -> u32 {
        u64::take(arguments) as u32
    }
}

impl Parameter for Span {
    const COUNT: usize = 2;

    fn take(arguments: &mut &[u64]) -> Span {
        Span { address: u32::take(arguments), length: u32::take(arguments) }
    }
}
