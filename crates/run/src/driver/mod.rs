//! The C program that carries out commands, apart from its platform.

mod glue;
mod lifetimes;
mod protocol;

pub use glue::glue;
pub use protocol::{Fault, Script};

/// The files that do not depend on the modules.
pub const SOURCES: [(&str, &str); 3] = [
    ("driver.h", include_str!("../../c/driver.h")),
    ("driver.c", include_str!("../../c/driver.c")),
    ("shared_items.h", include_str!("../../c/shared_items.h")),
];
