//! Reads the items of a program.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::lex::{Line, ParseError, Parsed, Spelling};
use super::parse_body::BodyParser;
use super::runtime;
use crate::{
    ContextSource, Convention, Data, DataContents, DataId, Declaration, Field, FuncId, Function, Heat, Linkage,
    Program, Runtime, SigId, Signature, Symbol, Type, Weight,
};

/// Parses a [`Program`] from its text form. Use [`crate::verify()`] to check the result.
pub fn parse(text: &str) -> Result<Program, ParseError> {
    let globals = Globals::collect(text)?;
    let mut program = Program::new(globals.pointer, Runtime::new(Field::new(0, globals.pointer)));
    let mut lines = Line::split(text);
    while let Some(mut line) = lines.next() {
        if line.eat("func") {
            function(&globals, &mut program, &mut line, &mut lines)?;
        } else if line.eat("data") {
            program.data.push(data(&globals, &mut line)?);
        } else if line.eat("signature") {
            line.spelling()?;
            let params = line.enclosed("()", Line::ty)?;
            program.signatures.push(signature(params, &mut line)?);
        } else if line.eat("pointer") {
            line.ty()?;
        } else if !runtime::parse_line(&globals, &mut program.runtime, &mut line)? {
            return Err(line.expected("`func`, `data`, `signature` or a property of the program"));
        }
        line.finish()?;
    }
    Ok(program)
}

/// What a line may refer to before it is declared.
pub(super) struct Globals {
    pub pointer: Type,
    symbols: FxHashMap<Spelling, Symbol>,
    signatures: FxHashMap<Spelling, SigId>,
}

impl Globals {
    fn collect(text: &str) -> Parsed<Globals> {
        let mut globals =
            Globals { pointer: Type::I32, symbols: FxHashMap::default(), signatures: FxHashMap::default() };
        let (mut functions, mut data) = (0, 0);
        for mut line in Line::split(text) {
            let Ok(keyword) = line.word("an item") else { continue };
            // A value or a block may be called `func` or `data` too, but then no name follows.
            if !line.at_word() && !line.at("\"") {
                continue;
            }
            let repeated = match keyword {
                "func" => {
                    functions += 1;
                    globals.symbols.insert(line.spelling()?, Symbol::Func(FuncId::new(functions - 1))).is_some()
                }
                "data" => {
                    data += 1;
                    globals.symbols.insert(line.spelling()?, Symbol::Data(DataId::new(data - 1))).is_some()
                }
                "signature" => {
                    let id = SigId::new(globals.signatures.len());
                    globals.signatures.insert(line.spelling()?, id).is_some()
                }
                "pointer" => {
                    globals.pointer = line.ty()?;
                    false
                }
                _ => false,
            };
            if repeated {
                return Err(line.error("the name is already taken"));
            }
        }
        Ok(globals)
    }

    pub fn symbol(&self, line: &mut Line) -> Parsed<Symbol> {
        look_up(&self.symbols, line)
    }

    pub fn signature(&self, line: &mut Line) -> Parsed<SigId> {
        look_up(&self.signatures, line)
    }

    pub fn function(&self, line: &mut Line) -> Parsed<FuncId> {
        match self.symbol(line)? {
            Symbol::Func(id) => Ok(id),
            Symbol::Data(_) => Err(line.error("expected a function, not data")),
        }
    }

    pub fn data(&self, line: &mut Line) -> Parsed<DataId> {
        match self.symbol(line)? {
            Symbol::Data(id) => Ok(id),
            Symbol::Func(_) => Err(line.error("expected data, not a function")),
        }
    }
}

fn look_up<T: Copy>(declared: &FxHashMap<Spelling, T>, line: &mut Line) -> Parsed<T> {
    let spelling = line.spelling()?;
    declared.get(&spelling).copied().ok_or_else(|| line.error(format!("{:?} is not declared", spelling.0)))
}

fn signature(params: Vec<Type>, line: &mut Line) -> Parsed<Signature> {
    let results = if line.eat("->") { line.series(Line::ty)? } else { Vec::new() };
    let named = [("c", Convention::C), ("preserving", Convention::Preserving)].into_iter().find(|it| line.eat(it.0));
    let convention = named.map_or(Convention::Private, |it| it.1);
    Ok(Signature { params, results, convention })
}

fn data(globals: &Globals, line: &mut Line) -> Parsed<Data> {
    let (name, _) = line.spelling()?;
    let contents = match line.word("the kind of data")? {
        "guest" => DataContents::Guest(line.bytes()?),
        "table" => DataContents::Table(line.bytes()?),
        "reserved" => DataContents::Reserved(line.integer()?),
        "functions" => DataContents::Functions(line.enclosed("[]", |line| {
            if line.eat("null") {
                return Ok(None);
            }
            line.expect("&")?;
            globals.function(line).map(Some)
        })?),
        other => return Err(line.error(format!("`{other}` is no kind of data"))),
    };
    let align = if line.eat("align") { line.integer()? } else { 4 };
    Ok(Data { name, contents, align, exported: line.eat("exported") })
}

fn function<'a>(
    globals: &Globals,
    program: &mut Program,
    line: &mut Line<'a>,
    lines: &mut impl Iterator<Item = Line<'a>>,
) -> Parsed<()> {
    let (name, _) = line.spelling()?;
    let mut body = BodyParser::new(globals);
    let params = line.enclosed("()", |line| line.ty().or_else(|_| body.param(line, Function::ENTRY)))?;
    let signature = signature(params, line)?;
    let mut declaration =
        Declaration { name, signature, linkage: Linkage::Local, context: ContextSource::Caller, catches: false };
    while line.at_word() {
        match line.word("an attribute")? {
            "exported" => declaration.linkage = Linkage::Exported,
            "weak" => declaration.linkage = Linkage::Weak,
            "imported" => declaration.linkage = Linkage::Imported,
            "fixed" => declaration.linkage = Linkage::Runtime { reenters: line.eat("reenters") },
            "catches" => declaration.catches = true,
            "context" if line.eat("param") => declaration.context = ContextSource::Param(line.integer()?),
            "context" => {
                line.expect("static")?;
                declaration.context = ContextSource::Static(globals.data(line)?, line.integer()?);
            }
            "frame" => body.function.frame_bytes = line.integer()?,
            "noinline" => body.function.is_never_inlined = true,
            "keeps_checks" => body.function.keeps_checks = true,
            "cold" => body.function.entry_weight = Weight::COLD,
            "weight" => body.function.entry_weight = Weight::of_count(line.integer()?),
            "heat" => {
                let calls = line.integer()?;
                line.expect("of")?;
                let hot_runs = u32::max(line.integer()?, 1);
                body.function.heat = Some(Heat { calls, hot_runs, is_hot: line.eat("hot") });
            }
            other => return Err(line.error(format!("`{other}` is no attribute of a function"))),
        }
    }
    if !line.eat("{") {
        program.declarations.push(declaration);
    } else if body.function.blocks[Function::ENTRY].params.len() == declaration.signature.params.len() {
        program.define(declaration, body.blocks(line, lines)?);
    } else {
        return Err(line.error("a function with a body must name its parameters"));
    }
    Ok(())
}
