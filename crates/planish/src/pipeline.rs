//! From SSA to the bytes of the output.

use planish_ir::Program;

use crate::{Error, Options, Output};

pub(crate) struct Compiled {
    pub bytes: Vec<u8>,
    pub stack_bytes: u32,
    pub stack_bytes_without_reentry: u32,
}

pub(crate) fn run(program: Program, options: &Options, output: Output) -> Result<Compiled, Error> {
    let function = program.functions().next().map(|(id, _)| program.declarations[id].name.clone()).unwrap_or_default();
    let cause = format!("no back end makes {output:?} for {} at {:?}", options.target.cpu().name, options.opt_level);
    Err(Error::BackEnd { function, cause })
}
