//! Where modules come from. To add a generator, write a function and list it in [`GENERATORS`].

use fastrand::Rng;

use crate::smith;

/// If a module exports a function of this name, with no parameters, it is called after each other call and
/// its results are compared. It can show globals that are not exported, and renew the module's fuel.
pub const AFTER_EACH_CALL: &str = "after-each-call";

pub struct Generator {
    pub name: &'static str,
    /// Makes a module in the text format. It has no imports, at most a few pages of memory even when grown,
    /// and no NaN whose bits the standard leaves open. Every call to it ends.
    pub generate: fn(&mut Rng) -> anyhow::Result<String>,
}

pub static GENERATORS: [Generator; 1] = [Generator { name: "smith", generate: smith::generate }];
