//! What every back end takes and gives.

use planish_ir::{FuncId, Program};
use planish_object::Image;
use rayon::prelude::*;

use crate::stack::StackUse;
use crate::trace::Trace;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub optimize: bool,
    pub for_size: bool,
    /// The bytes of stack that recursion may use.
    pub stack_limit: u32,
    /// Whether identical code from different places may be kept once.
    pub shares_code: bool,
    /// Whether the register that the ABI leaves to the platform is never touched.
    pub reserves_platform_register: bool,
    pub listing: bool,
    /// Whether to make [`Compiled::traces`].
    pub traces: bool,
}

pub struct Compiled {
    pub image: Image,
    pub listing: Option<String>,
    pub stack: StackUse,
    /// Of each function that the program has a body for, in the order in which they lie.
    pub traces: Vec<Trace>,
}

#[derive(Debug, thiserror::Error)]
#[error("{function}: {cause}")]
pub struct Error<Cause> {
    pub function: String,
    pub cause: Cause,
}

/// Runs `step` on all functions in parallel. The error is the first in their order, whatever the threads did.
pub fn each_function<In: Send, Out: Send, Cause: Send>(
    program: &Program,
    functions: Vec<(FuncId, In)>,
    step: impl Fn(FuncId, In) -> Result<Out, Cause> + Sync,
) -> Result<Vec<(FuncId, Out)>, Error<Cause>> {
    let named = |id: FuncId, cause| Error { function: program.declarations[id].name.clone(), cause };
    let stage = program.progress.stage(85, functions.len());
    let run = |(id, input)| {
        let output = step(id, input).map_err(|cause| named(id, cause))?;
        stage.step();
        Ok((id, output))
    };
    functions.into_par_iter().with_max_len(4).map(run).collect::<Vec<_>>().into_iter().collect()
}
