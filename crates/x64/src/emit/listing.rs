//! The whole program as source for the GNU assembler.

use planish_ir::{FuncId, Linkage, Program, Symbol};
use planish_mach::link::{self, Notes, SectionLayout};
use planish_mach::trace::Origins;

use super::assemble::{literals, tables};
use super::print::{Printer, plain_name};
use super::{PADDING, STYLE, TrapStubs, outside};
use crate::inst::{Inst, Target};

pub fn listing(
    program: &Program,
    layout: &SectionLayout,
    functions: &[(FuncId, Vec<Inst>)],
    origins: &Origins,
    stubs: &TrapStubs,
) -> String {
    link::listing(program, &STYLE, layout, "\t.intel_syntax noprefix\n", |index, names, f| {
        let (id, insts) = &functions[index];
        let is_local = |id: FuncId| program.declarations[id].linkage == Linkage::Local;
        let name = |target| match outside(target, stubs) {
            // This syntax would take a function called `rax` or `shl` for a register or an operator.
            Some(target @ link::Target::Symbol(Symbol::Func(id))) if is_local(id) => format!(".L.{}", names.of(target)),
            Some(target) => names.of(target),
            None => names.label(index, plain_name(target)),
        };
        if is_local(*id) {
            writeln!(f, "{}:", name(Target::Symbol(Symbol::Func(*id))))?;
        }
        let mut notes = Notes::new(program, *id, origins, "#");
        for (index, inst) in insts.iter().enumerate() {
            let indent = if matches!(inst, Inst::Label(_)) { "" } else { "\t" };
            notes.write(f, Some(index), format_args!("{indent}{}\n", Printer { target: &name }.text(inst)))?;
        }
        let literals = literals(insts);
        if !literals.is_empty() || tables(insts).next().is_some() {
            writeln!(f, "\t.balign 8, {PADDING}")?;
        }
        for bits in literals {
            writeln!(f, "{}:\n\t.quad {bits:#x}", name(Target::Literal(bits)))?;
        }
        for (table, targets) in tables(insts) {
            writeln!(f, "{}:", name(table))?;
            targets.iter().try_for_each(|&to| writeln!(f, "\t.long {} - {}", name(Target::Block(to)), name(table)))?;
        }
        Ok(())
    })
}
