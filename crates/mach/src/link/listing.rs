//! The target-independent part of a listing: source from which the GNU assembler makes the same code.

use std::fmt::{Display, Formatter, Result, from_fn};

use planish_ir::{DataContents, Program, Symbol};
use planish_object::Binding;
use rustc_hash::FxHashSet;

use super::{Section, SectionLayout, Style, Target, needs_linker, symbol_of};

/// Rewrites local names, which may be any text, into valid and unique assembler symbols.
fn sanitize_names(names: &mut [(String, Binding)]) {
    let visible = names.iter().filter(|(_, binding)| *binding != Binding::Local);
    let mut taken: FxHashSet<String> = visible.map(|(name, _)| name.clone()).collect();
    for (index, (name, _)) in names.iter_mut().enumerate().filter(|(_, (_, binding))| *binding == Binding::Local) {
        *name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
        if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            name.insert(0, '_');
        }
        while !taken.insert(name.clone()) {
            *name = format!("{name}.{index}");
        }
    }
}

/// The directives that make the data called `name`.
fn write_data(contents: &DataContents, name: &str, names: &Names, f: &mut Formatter) -> Result {
    match contents {
        DataContents::Guest(bytes) | DataContents::Table(bytes) => bytes.chunks(16).try_for_each(|row| {
            writeln!(f, "\t.byte {}", row.iter().map(u8::to_string).collect::<Vec<_>>().join(", "))
        }),
        DataContents::Functions(entries) => entries.iter().try_for_each(|entry| match *entry {
            Some(function) => writeln!(f, "\t.long {} - {name}", names.address(Symbol::Func(function))),
            None => writeln!(f, "\t.long 0"),
        }),
        DataContents::Reserved(0) => Ok(()),
        DataContents::Reserved(size) => writeln!(f, "\t.space {size}"),
    }
}

/// The names by which a listing refers to symbols.
pub struct Names<'a> {
    program: &'a Program,
    style: &'a Style,
    layout: &'a SectionLayout,
    names: Vec<(String, Binding)>,
}

impl Names<'_> {
    /// The symbol's name. A global defined here is named by a local label, so that the linker cannot preempt it.
    pub fn of(&self, target: Target) -> String {
        match target {
            Target::CodeStart => format!(".Lcode_start{}", self.program.section_suffix),
            Target::CodeEnd => format!(".Lcode_end{}", self.program.section_suffix),
            Target::Symbol(symbol) => match &self.names[self.layout.index_of[&symbol]] {
                (name, Binding::Global) if self.layout.index_of[&symbol] < self.layout.placements.len() => {
                    format!(".L.{name}")
                }
                (name, _) => name.clone(),
            },
        }
    }

    /// The name of a label within the function that has this index.
    pub fn label(&self, function: usize, label: impl Display) -> String {
        format!(".L{}{function}_{label}", self.program.section_suffix)
    }

    /// The symbol's address, for use in a difference. Adds [`Style::code_bit`] where the assembler resolves the
    /// difference, since only the linker adds that bit itself.
    pub fn address(&self, symbol: Symbol) -> String {
        let name = self.of(Target::Symbol(symbol));
        match (symbol, self.style.code_bit) {
            (Symbol::Func(id), bit @ 1..) if !needs_linker(self.program, id) => format!("{name} + {bit}"),
            _ => name,
        }
    }
}

/// `code` writes the instructions of the function with the given index. The listing of a part of the fixed runtime
/// is to follow the module's.
pub fn listing(
    program: &Program,
    style: &Style,
    layout: &SectionLayout,
    preamble: &str,
    code: impl Fn(usize, &Names, &mut Formatter) -> Result,
) -> String {
    let placed = layout.placements.iter().map(|placement| placement.symbol);
    let symbols = placed.chain(layout.imports.iter().map(|&id| Symbol::Func(id)));
    let mut names = Names { program, style, layout, names: symbols.map(|symbol| symbol_of(program, symbol)).collect() };
    sanitize_names(&mut names.names);
    let write = |f: &mut Formatter| {
        let is_module = program.section_suffix.is_empty();
        match is_module {
            true => writeln!(f, "{preamble}\t.text")?,
            false => writeln!(f, "\n\t.section {}", Section::Text.name(program))?,
        }
        writeln!(f, "{}:", names.of(Target::CodeStart))?;
        for section in Section::ALL {
            let members = layout.placements.iter().enumerate().filter(|(_, placement)| placement.section == section);
            for (rank, (index, placement)) in members.enumerate() {
                if rank == 0 && section != Section::Text {
                    writeln!(f, "\n\t.section {}", section.name(program))?;
                }
                let ((name, binding), is_data) = (&names.names[index], matches!(placement.symbol, Symbol::Data(_)));
                let (fill, kind) = match style.padding {
                    _ if is_data => (", 0".to_owned(), "object"),
                    [byte] => (format!(", {byte}"), "function"),
                    // Multi-byte padding is the `nop` that the assembler emits by default.
                    _ => (String::new(), "function"),
                };
                writeln!(f, "\n\t.balign {}{fill}\n\t.type {name}, %{kind}", placement.align)?;
                match binding {
                    Binding::Local => {}
                    Binding::Global if is_data => writeln!(f, "\t.global {name}\n\t.hidden {name}\n.L.{name}:")?,
                    Binding::Global => writeln!(f, "\t.global {name}\n.L.{name}:")?,
                    Binding::Weak => writeln!(f, "\t.weak {name}")?,
                }
                writeln!(f, "{name}:")?;
                if let Symbol::Data(id) = placement.symbol {
                    write_data(&program.data[id].contents, name, &names, f)?;
                } else {
                    code(index, &names, f)?;
                }
                if section == Section::Text && placement.offset + placement.size == layout.text_end() {
                    writeln!(f, "{}:", names.of(Target::CodeEnd))?;
                }
                writeln!(f, "\t.size {name}, . - {name}")?;
            }
        }
        if style.may_be_shared && is_module {
            writeln!(f, "\n\t.section .note.GNU-stack, \"\", %progbits")
        } else {
            Ok(())
        }
    };
    from_fn(write).to_string()
}
