//! The comments of a listing that say where in the module each instruction came from.

use std::fmt::{Display, Formatter, Result};

use planish_ir::{FuncId, Origin, Program};

use crate::trace::Origins;

/// The width to which an instruction is padded, so that the comments line up.
const INSTRUCTION_WIDTH: usize = 36;

pub struct Notes<'a> {
    program: &'a Program,
    id: FuncId,
    origins: &'a [Origin],
    /// What starts a comment.
    comment: &'static str,
    /// The module's function that was last named.
    named: Option<usize>,
}

impl<'a> Notes<'a> {
    pub fn new(program: &'a Program, id: FuncId, origins: &'a Origins, comment: &'static str) -> Notes<'a> {
        Notes { program, id, origins: origins[id].as_deref().unwrap_or_default(), comment, named: None }
    }

    /// Writes `lines`, the assembly of the instruction at index `inst`, annotated with its origin.
    pub fn write(&mut self, f: &mut Formatter, inst: Option<usize>, lines: impl Display) -> Result {
        let (Notes { program, comment, .. }, functions) = (&*self, &self.program.source_functions);
        let origin = inst.and_then(|index| self.origins.get(index)).zip(program.bodies[self.id].as_ref());
        let Some(offset) = origin.and_then(|(&origin, body)| body.sites.offsets(origin).next()) else {
            return write!(f, "{lines}");
        };
        if self.named != Some(functions.position(offset)) {
            writeln!(f, "\t{comment} in {}", functions.name_at(offset).escape_debug())?;
        }
        lines.to_string().lines().try_for_each(|line| {
            match line.strip_prefix('\t').filter(|text| !text.starts_with('.')) {
                Some(text) => writeln!(f, "\t{text:INSTRUCTION_WIDTH$} {comment} wasm {offset:#x}"),
                None => writeln!(f, "{line}"),
            }
        })?;
        self.named = Some(functions.position(offset));
        Ok(())
    }
}
