//! Compiles the loader. Each function is a program of its own, and the sections of all make one object.

use planish_header::host::Firmware;
use planish_ir::{
    Access, Builder, ContextSource, Convention, Data, DataContents, Declaration, Field, FuncId, Linkage, Op,
    PassControl, Program, Runtime, Signature, Space, Symbol, Type, Value,
};
use planish_object::{Binding, Definition, Image, Relocation, RelocationKind};
use planish_opt::{Level, Settings};
use planish_support::Dialect;
use planish_wasm::wasi::Hook;
use wasmparser::Operator;

use super::Source;
use super::tables::{self, Table};
use crate::Target;

const WORD: Type = Type::I32;

/// The program of one function.
struct Unit<'a> {
    program: Program,
    source: &'a Source,
    functions: &'a [planish_support::Source<'a>],
    firmware: &'a Firmware,
}

pub fn compile(source: &Source, firmware: &Firmware, target: Target) -> Image {
    let functions = planish_support::read(&source.module).expect("it has just been assembled");
    let compile = |function| {
        // Nothing traps, so the field is never used.
        let program = Program::new(WORD, Runtime::new(Field::new(0, WORD)));
        Unit { program, source, functions: &functions, firmware }.compile(function, target)
    };
    let parts = functions.iter().filter(|function| !function.name.ends_with('!')).map(compile);
    let mut image = parts.reduce(|mut image, part| (image.append(&part), image).1).expect("there are several");

    for (name, table) in [("served", &source.served), ("wanted", &source.wanted)] {
        let Some(place) = definition(&image, &symbol(firmware, name)) else { continue };
        for (offset, function) in &table.functions {
            let (offset, kind) = (place.offset + u64::from(*offset), RelocationKind::Relative32 { addend: 0 });
            image.sections[place.section].relocations.push(Relocation { offset, symbol: image.symbols.len(), kind });
            image.symbols.push(planish_object::Symbol { name: function.clone(), definition: None });
        }
    }
    for hook in Hook::ALL.into_iter().filter(|_| firmware.wasi) {
        let stand_in = definition(&image, &tables::stand_in(&firmware.name, hook.is_optional()));
        let definition = stand_in.map(|it| Definition { binding: Binding::Weak, size: 0, ..it });
        image.symbols.push(planish_object::Symbol { name: hook.c_name(&firmware.name), definition });
    }
    resolve(&mut image);
    image
}

/// A dot keeps the symbol of what is private apart from every C name.
fn symbol(firmware: &Firmware, name: &str) -> String {
    let is_public = name == "trusts" || firmware.functions().any(|it| it == name);
    format!("{}{}{name}", firmware.name, if is_public { '_' } else { '.' })
}

fn definition(image: &Image, name: &str) -> Option<Definition> {
    image.symbols.iter().filter(|symbol| symbol.name == name).find_map(|symbol| symbol.definition)
}

/// Makes each reference to what the image defines one to that definition, and drops the undefined symbols for those.
fn resolve(image: &mut Image) {
    let symbols = std::mem::take(&mut image.symbols);
    let defined =
        rustc_hash::FxHashSet::from_iter(symbols.iter().filter(|it| it.definition.is_some()).map(|it| &it.name));
    image.symbols =
        symbols.iter().filter(|it| it.definition.is_some() || !defined.contains(&it.name)).cloned().collect();
    let indices = rustc_hash::FxHashMap::from_iter(image.symbols.iter().map(|it| &it.name).zip(0..));
    for relocation in image.sections.iter_mut().flat_map(|section| &mut section.relocations) {
        relocation.symbol = indices[&symbols[relocation.symbol].name];
    }
}

fn c_signature(params: usize, results: usize) -> Signature {
    Signature { params: vec![WORD; params], results: vec![WORD; results], convention: Convention::C }
}

impl Unit<'_> {
    fn compile(mut self, function: &planish_support::Source, target: Target) -> Image {
        let (back_end, control, functions) = (target.back_end(), &PassControl::default(), self.functions);
        let body = planish_support::translate(function, functions, Some(&mut self), &mut |_| {
            unreachable!("it has every call")
        });
        let id =
            self.declare(function.name, c_signature(function.params.len(), function.results.len()), Linkage::Exported);
        let (program, name) = (&mut self.program, symbol(self.firmware, function.name));
        program.bodies[id] = Some(body);
        let settings =
            Settings { level: Level::Size, target: &back_end.spec(), os: back_end.os(), takes_census: false, control };
        planish_opt::optimize(program, settings).unwrap_or_else(|it| panic!("{name}: {}", it.error));
        planish_ir::verify(program).unwrap_or_else(|error| panic!("{name}: {error}"));
        let options = planish_mach::Options {
            optimize: true,
            for_size: true,
            is_counted: false,
            shares_code: true,
            reserves_platform_register: true,
            listing: false,
            traces: false,
        };
        let mut image =
            back_end.compile(program, options, control).unwrap_or_else(|error| panic!("{error}")).output.image;
        image.sections.iter_mut().for_each(|section| section.name = format!("{}.{name}", section.name));
        for symbol in &mut image.symbols {
            let Some(definition) = symbol.definition.as_mut().filter(|_| symbol.name.contains('.')) else { continue };
            definition.binding = Binding::Local;
        }
        image
    }

    fn declare(&mut self, name: &str, signature: Signature, linkage: Linkage) -> FuncId {
        let (name, declarations) = (symbol(self.firmware, name), &mut self.program.declarations);
        let known = declarations.iter().find(|(_, it)| it.name == name).map(|(id, _)| id);
        let context = ContextSource::Caller;
        known.unwrap_or_else(|| declarations.push(Declaration { name, signature, linkage, context, catches: false }))
    }

    fn address_of(&mut self, name: &str, table: &Table, builder: &mut Builder) -> Value {
        let (name, contents) = (symbol(self.firmware, name), DataContents::Table(table.bytes.clone()));
        let known = self.program.data.iter().find(|(_, it)| it.name == name).map(|(id, _)| id);
        let id = known.unwrap_or_else(|| self.program.data.push(Data { name, contents, align: 4, exported: false }));
        builder.function.floating(Op::Address(Symbol::Data(id)), WORD)
    }
}

impl Dialect for Unit<'_> {
    fn operator(&mut self, operator: &Operator, builder: &mut Builder, stack: &mut Vec<Value>) -> bool {
        let Operator::GlobalGet { global_index } = *operator else { return false };
        stack.push(builder.constant(WORD, self.source.constants[global_index as usize].into()));
        true
    }

    fn primitive(&mut self, name: &str, builder: &mut Builder, values: &mut Vec<Value>) -> bool {
        let access = |bytes| Access::new(Space::Indirect, bytes, 0);
        *values = match name {
            "load!" => vec![builder.load(WORD, access(4), values[0])],
            "load16!" => vec![builder.load(WORD, access(2), values[0])],
            "load8!" => vec![builder.load(WORD, access(1), values[0])],
            "store!" | "store8!" => {
                builder.store(access(if name == "store!" { 4 } else { 1 }), values[0], values[1]);
                Vec::new()
            }
            "call1!" | "call3!" | "call4!" => {
                let signature = self.program.signatures.push(c_signature(values.len() - 1, 1));
                builder.call(Op::CallIndirect(signature), values, &[WORD]).to_vec()
            }
            "get_modes!" => vec![builder.inst(Op::FloatModes, WORD, &[])],
            "set_modes!" => {
                builder.inst(Op::SetFloatModes, Type::Void, values);
                Vec::new()
            }
            "served!" => vec![self.address_of("served", &self.source.served, builder)],
            "wanted!" => vec![self.address_of("wanted", &self.source.wanted, builder)],
            "scratch!" => {
                builder.function.frame_bytes = planish_image::PEEK_BYTES;
                vec![builder.function.floating(Op::Frame, WORD)]
            }
            _ if name.ends_with('!') && name != "trusts!" => return false,
            _ => {
                let results = &self.functions.iter().find(|it| it.name == name).expect("it is called").results;
                let signature = c_signature(values.len(), results.len());
                let callee = self.declare(name.trim_end_matches('!'), signature, Linkage::Imported);
                builder.call(Op::Call(callee), values, results).to_vec()
            }
        };
        true
    }
}
