//! Builds the program of one part.

use planish_ir::{
    ContextSource, Convention, Data, DataContents, DataId, Declaration, Field, FuncId, Function, Linkage, Program,
    Runtime, Signature, Type, Value,
};
use planish_target::Os;

use super::libc::{self, Library};
use super::{Part, Routine};
use crate::emit::Emitter;

/// An emitter that knows the C library, and no instance.
pub type Writer<'a> = Emitter<'a, Library>;

pub struct Unit {
    pub program: Program,
    library: Library,
}

impl Unit {
    pub fn new(part: Part, word: Type, os: Os) -> Unit {
        // No routine traps, so the field is never used.
        let mut program = Program::new(word, Runtime::new(Field::new(0, word)));
        program.section_suffix = part.section_suffix();
        let library = if os.is_linux() { libc::declare(&mut program) } else { Library::new() };
        Unit { program, library }
    }

    /// The part's name keeps its local symbols apart from the module's, and from those of other parts.
    pub fn local_name(&self, name: &str) -> String {
        format!("{}.{name}", self.program.section_suffix.trim_start_matches('.'))
    }

    pub fn declare(&mut self, name: String, signature: Signature, linkage: Linkage) -> FuncId {
        let context = ContextSource::Caller;
        self.program.declarations.push(Declaration { name, signature, linkage, context, catches: false })
    }

    pub fn declare_routine(&mut self, routine: Routine) -> FuncId {
        self.declare(routine.symbol(), routine.signature(self.program.pointer), Linkage::Exported)
    }

    /// Declares a local function of the C convention.
    pub fn declare_local(&mut self, name: &str, params: &[Type], results: &[Type]) -> FuncId {
        let signature = Signature { params: params.into(), results: results.into(), convention: Convention::C };
        self.declare(self.local_name(name), signature, Linkage::Local)
    }

    /// `emit` receives the `N` parameters.
    pub fn define<const N: usize>(&mut self, id: FuncId, emit: impl FnOnce(&mut Writer, [Value; N])) {
        let mut body = Function::new(&self.program.declarations[id].signature.params);
        let params = body.blocks[Function::ENTRY].params[..].try_into().expect("the body takes all the parameters");
        let mut writer = Writer::new(&self.library, self.program.pointer, &mut body);
        emit(&mut writer, params);
        writer.finish();
        self.program.bodies[id] = Some(body);
    }

    pub fn routine<const N: usize>(&mut self, routine: Routine, emit: impl FnOnce(&mut Writer, [Value; N])) {
        let id = self.declare_routine(routine);
        self.define(id, emit);
    }

    pub fn add_data(&mut self, name: &str, contents: DataContents, align: u32) -> DataId {
        self.program.data.push(Data { name: self.local_name(name), contents, align, exported: false })
    }
}

impl Writer<'_> {
    pub fn return_word(&mut self, number: u64) {
        let result = self.word(number);
        self.ret(&[result]);
    }

    pub fn return_word_if(&mut self, condition: Value, number: u64) {
        let result = self.word(number);
        self.return_if(condition, &[result]);
    }
}
