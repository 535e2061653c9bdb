//! WASI preview 1, as the `wasi-common` crate implements it. That confines every path to its folder.

use std::io::{self, Write};

use planish_run::{Ending, Error, Program};
use wasi_common::WasiCtx;
use wasi_common::snapshots::preview_1::types::Errno;
use wasi_common::snapshots::preview_1::wasi_snapshot_preview1 as preview_1;
use wasi_common::sync::{Dir, WasiCtxBuilder, ambient_authority};
use wiggle::{GuestMemory, run_in_dummy_executor};

use crate::Folder;

pub struct Wasi(WasiCtx);

impl Wasi {
    pub fn new(program: &Program, folders: &[Folder]) -> Result<Wasi, Error> {
        let mut builder = WasiCtxBuilder::new();
        let described = builder.inherit_stdio().args(&program.arguments).and_then(|it| it.envs(&program.environment));
        described.map_err(|error| Error::WrongCall(error.to_string()))?;
        for Folder { host, guest } in folders {
            let refused = |cause: &dyn ToString| Error::Folder { path: host.clone(), cause: cause.to_string() };
            let folder = Dir::open_ambient_dir(host, ambient_authority()).map_err(|error| refused(&error))?;
            builder.preopened_dir(folder, guest).map_err(|error| refused(&error))?;
        }
        Ok(Wasi(builder.build()))
    }

    /// Calls a function of preview 1, with a slot for each of its arguments. Gives its errno, or ends the program.
    pub fn call(&mut self, name: &str, slots: &[u64], memory: &mut [u8]) -> Result<i32, Ending> {
        let memory = &mut GuestMemory::Unshared(memory);
        macro_rules! dispatch {
            ($($function:ident($($slot:literal)*))*) => {
                match name {
                    $(stringify!($function) => {
                        run_in_dummy_executor(preview_1::$function(&mut self.0, memory $(, slots[$slot] as _)*))
                    })*
                    // The library refuses a status above 125, which C's `exit` allows.
                    "proc_exit" => return Err(Ending::Exited(slots[0] as u32)),
                    _ => unreachable!("the imports were checked"),
                }
            };
        }
        let errno = dispatch! {
            args_get(0 1) args_sizes_get(0 1) clock_res_get(0 1) clock_time_get(0 1 2) environ_get(0 1)
            environ_sizes_get(0 1) fd_advise(0 1 2 3) fd_allocate(0 1 2) fd_close(0) fd_datasync(0)
            fd_fdstat_get(0 1) fd_fdstat_set_flags(0 1) fd_fdstat_set_rights(0 1 2) fd_filestat_get(0 1)
            fd_filestat_set_size(0 1) fd_filestat_set_times(0 1 2 3) fd_pread(0 1 2 3 4) fd_prestat_dir_name(0 1 2)
            fd_prestat_get(0 1) fd_pwrite(0 1 2 3 4) fd_read(0 1 2 3) fd_readdir(0 1 2 3 4) fd_renumber(0 1)
            fd_seek(0 1 2 3) fd_sync(0) fd_tell(0 1) fd_write(0 1 2 3) path_create_directory(0 1 2)
            path_filestat_get(0 1 2 3 4) path_filestat_set_times(0 1 2 3 4 5 6) path_link(0 1 2 3 4 5 6)
            path_open(0 1 2 3 4 5 6 7 8) path_readlink(0 1 2 3 4 5) path_remove_directory(0 1 2)
            path_rename(0 1 2 3 4 5) path_symlink(0 1 2 3 4) path_unlink_file(0 1 2) poll_oneoff(0 1 2 3)
            proc_raise(0) random_get(0 1) sched_yield() sock_accept(0 1 2) sock_recv(0 1 2 3 4 5)
            sock_send(0 1 2 3 4) sock_shutdown(0 1)
        };
        let errno = errno.flatten().map_err(|error| Ending::Aborted(format!("{name}: {}", error.root_cause())))?;
        // Rust holds back the end of a line that is not whole, which the program takes to be written.
        let is_lost = name == "fd_write" && io::stdout().flush().is_err() && slots[0] as u32 == 1;
        Ok(if is_lost && errno == 0 { Errno::Io as i32 } else { errno })
    }
}
