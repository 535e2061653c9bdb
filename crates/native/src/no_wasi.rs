//! Takes the place of `wasi.rs` on other systems than Linux, where the command builds but runs no module itself.

use planish_run::{Ending, Error, Program};

use crate::Folder;

pub enum Wasi {}

impl Wasi {
    pub fn new(_: &Program, _: &[Folder]) -> Result<Wasi, Error> {
        Err(Error::WrongCall("a module runs in this process only on Linux".to_owned()))
    }

    pub fn call(&mut self, _: &str, _: &[u64], _: &mut [u8]) -> Result<i32, Ending> {
        match *self {}
    }
}
