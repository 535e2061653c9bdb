//! Outlining.
use planish_ir::Program;

use crate::emit::Code;

pub fn outline(_program: &mut Program, _functions: &mut Vec<Code>) {}
