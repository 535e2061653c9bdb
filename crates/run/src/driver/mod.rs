//! The portable part of the driver, which is the C program that carries out commands.

mod glue;
mod lifetimes;
mod protocol;
mod symbols;

pub use protocol::{CommandList, Fault};
pub use symbols::place;

use crate::build_dir::BuildDir;
use crate::hooks::{self, Host};
use crate::qemu::SEMIHOSTING;
use crate::{Error, Module, Program};

/// The files that do not depend on the modules.
pub const SOURCES: [(&str, &str); 4] = [
    ("driver.h", include_str!("../../c/driver.h")),
    ("driver.c", include_str!("../../c/driver.c")),
    ("interruptions.h", include_str!("../../c/interruptions.h")),
    ("shared_items.h", include_str!("../../c/shared_items.h")),
];

/// Writes the files that depend on the modules, and gives those to compile and link.
pub fn write_batch(build_dir: &BuildDir, modules: &[Module], program: Option<&Program>) -> Result<Vec<String>, Error> {
    build_dir.write_all(&SOURCES)?;
    let mut glue = glue::glue(modules, program.is_some());
    let is_linux = build_dir.target.is_linux();
    if let Some(program) = program {
        build_dir.write_all(if is_linux { &[hooks::LINUX] } else { &[hooks::BOARD, SEMIHOSTING] })?;
        let host = if is_linux { Host::LinuxDriver } else { Host::BoardDriver };
        glue += &hooks::definitions(&modules[0].interface, program, host);
    }
    build_dir.write("glue.c", glue)?;
    let sources = ["glue.c"].into_iter().chain(program.filter(|_| is_linux).map(|_| hooks::LINUX.0));
    sources.map(|name| Ok(name.to_owned())).chain(modules.iter().map(|module| build_dir.write_module(module))).collect()
}
