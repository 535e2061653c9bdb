//! Prints programs and declarations.

use std::fmt::{self, Display, Formatter};

use rustc_hash::FxHashMap;

use super::lex::{continues_word, starts_word};
use super::print_body::weight;
use super::{BodyPrinter, runtime};
use crate::{
    ContextSource, Convention, Data, DataContents, FuncId, Function, Linkage, Program, Scope, Signature, Symbol, Type,
};

/// A distinct spelling for each symbol.
pub(crate) struct Names(FxHashMap<Symbol, String>);

impl Names {
    pub fn new(scope: Scope) -> Names {
        let functions = scope.declarations.iter().map(|(id, function)| (Symbol::Func(id), &function.name));
        let data = scope.data.iter().map(|(id, data)| (Symbol::Data(id), &data.name));
        let mut occurrences = FxHashMap::default();
        let spellings = functions.chain(data).map(|(symbol, name)| {
            let plain = name.starts_with(starts_word) && name.chars().all(continues_word);
            let text = if plain { name.clone() } else { quoted(name.as_bytes()) };
            let count = *occurrences.entry(name).and_modify(|count| *count += 1).or_insert(1);
            (symbol, if count == 1 { text } else { format!("{text}#{count}") })
        });
        Names(spellings.collect())
    }

    /// The verifier quotes broken code, so a symbol that does not exist has a spelling too.
    pub fn of(&self, symbol: Symbol) -> &str {
        self.0.get(&symbol).map_or("<undeclared>", String::as_str)
    }
}

fn quoted(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in bytes {
        if (b' '..=b'~').contains(&byte) && byte != b'"' && byte != b'\\' {
            text.push(char::from(byte));
        } else {
            text += &format!("\\{byte:02x}");
        }
    }
    text + "\""
}

pub(super) fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

fn types(types: &[Type]) -> String {
    list(types.iter().map(|ty| ty.name().to_owned()))
}

/// What follows the parameters in a signature.
fn results_and_convention(signature: &Signature) -> String {
    let arrow = if signature.results.is_empty() { "" } else { " -> " };
    let convention = match signature.convention {
        Convention::Private => "",
        Convention::Preserving => " preserving",
        Convention::C => " c",
    };
    format!("{arrow}{}{convention}", types(&signature.results))
}

/// Prints single functions. Creating a printer is linear in the number of symbols, so reuse it.
pub struct Printer<'a> {
    scope: Scope<'a>,
    names: Names,
}

impl<'a> Printer<'a> {
    pub fn new(scope: Scope<'a>) -> Printer<'a> {
        Printer { scope, names: Names::new(scope) }
    }

    pub fn function(&self, id: FuncId, body: &Function) -> String {
        function(self.scope, &self.names, id, Some(body))
    }
}

fn function(scope: Scope, names: &Names, id: FuncId, body: Option<&Function>) -> String {
    let declaration = &scope.declarations[id];
    let mut traits = results_and_convention(&declaration.signature);
    traits += match declaration.linkage {
        Linkage::Local => "",
        Linkage::Exported => " exported",
        Linkage::Weak => " weak",
        Linkage::Imported => " imported",
        Linkage::Runtime { reenters: false } => " fixed",
        Linkage::Runtime { reenters: true } => " fixed reenters",
    };
    if declaration.catches {
        traits += " catches";
    }
    traits += &match declaration.context {
        ContextSource::Caller => String::new(),
        ContextSource::Param(offset) => format!(" context param {offset}"),
        ContextSource::Static(data, offset) => format!(" context static {} {offset}", names.of(Symbol::Data(data))),
    };
    let name = names.of(Symbol::Func(id));
    let Some(body) = body else {
        return format!("func {name}({}){traits}\n", types(&declaration.signature.params));
    };
    if body.frame_bytes != 0 {
        traits += &format!(" frame {}", body.frame_bytes);
    }
    if body.is_never_inlined {
        traits += " noinline";
    }
    if body.keeps_checks {
        traits += " keeps_checks";
    }
    traits += &weight(body.entry_weight);
    if let Some(heat) = body.heat {
        traits += &format!(" heat {} of {}{}", heat.calls, heat.hot_runs, if heat.is_hot { " hot" } else { "" });
    }
    let printer = BodyPrinter::new(names, body);
    format!("func {name}({}){traits} {{\n{}}}\n", printer.params(Function::ENTRY), printer.blocks())
}

fn data_contents(names: &Names, data: &Data) -> String {
    let entry = |entry: &Option<FuncId>| entry.map_or("null".into(), |id| format!("&{}", names.of(Symbol::Func(id))));
    match &data.contents {
        DataContents::Guest(bytes) => format!("guest {}", quoted(bytes)),
        DataContents::Table(bytes) => format!("table {}", quoted(bytes)),
        DataContents::Functions(entries) => format!("functions [{}]", list(entries.iter().map(entry))),
        DataContents::Reserved(bytes) => format!("reserved {bytes}"),
    }
}

impl Display for Program {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let names = Names::new(self.scope());
        let mut head = Vec::new();
        if self.pointer != Type::I32 {
            head.push(format!("pointer {}\n", self.pointer.name()));
        }
        head.extend(runtime::lines(&self.runtime, &names).into_iter().map(|line| line + "\n"));
        for (id, signature) in &self.signatures {
            head.push(format!("signature {id}({}){}\n", types(&signature.params), results_and_convention(signature)));
        }
        for (id, data) in &self.data {
            let (name, exported) = (names.of(Symbol::Data(id)), if data.exported { " exported" } else { "" });
            head.push(format!("data {name} {} align {}{exported}\n", data_contents(&names, data), data.align));
        }
        out.write_str(&head.concat())?;
        for (index, id) in self.declarations.keys().enumerate() {
            let gap = if index == 0 && head.is_empty() { "" } else { "\n" };
            write!(out, "{gap}{}", function(self.scope(), &names, id, self.bodies[id].as_ref()))?;
        }
        Ok(())
    }
}
