//! What a compile can tell of where flash, stack and checks go, and of where a trap happened.

use planish_debug::{CodeMap, Frame, Mapped, Source, demangle};
use planish_header::StackBytes;
use planish_ir::{FuncId, Program};
use planish_mach::trace::Trace;
use planish_mach::{Compiled, stack};
use planish_object::{Contents, ElfMachine, Image};
use planish_opt::{Census, Fate};
use planish_wasm::Interface;

use crate::{Error, Options, text};

/// Names are demangled, and have no prefix.
#[derive(Clone, Debug)]
pub struct Usage {
    /// The bytes of each function and of each table or piece of data that takes flash.
    pub functions: Vec<(String, u64)>,
    pub data: Vec<(String, u64)>,
    /// The bytes of all the object's code and constants, padding included.
    pub flash_bytes: u64,
    pub stack_without_reentry: u32,
    pub stack_limit: u32,
    /// As in [`stack::StackUse`], with the bytes of each frame.
    pub stack_from_host: Vec<(String, u32)>,
    pub stack_past_limit: Vec<(String, u32)>,
    /// For each of the module's functions that has bounds checks, what became of them.
    pub checks: Vec<(String, Checks)>,
}

/// The counts of each [`Fate`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Checks {
    pub kept: u32,
    pub shared: u32,
    pub guard_pages: u32,
    pub removed: u32,
}

fn shown(symbol: &str, interface: &Interface) -> String {
    demangle(symbol.strip_prefix(&interface.name).and_then(|rest| rest.strip_prefix('.')).unwrap_or(symbol))
}

impl Usage {
    pub(crate) fn new(
        program: &Program,
        interface: &Interface,
        compiled: &Compiled,
        stack: StackBytes,
        census: &Census,
    ) -> Usage {
        let Image { sections, symbols, .. } = &compiled.output.image;
        let in_flash = |contents: &Contents| !matches!(contents, Contents::Reserved(_));
        let sizes = |of_functions: bool| {
            let defined = symbols.iter().filter_map(|symbol| Some((&symbol.name, symbol.definition?)));
            let wanted =
                defined.filter(|(_, at)| at.is_function == of_functions && in_flash(&sections[at.section].contents));
            // The module's symbols for the routines of the runtime are aliases, with no size.
            wanted
                .filter(|(_, at)| at.size > 0 || !of_functions)
                .map(|(name, at)| (shown(name, interface), at.size))
                .collect()
        };
        let named = |calls: &stack::Calls| {
            calls.iter().map(|&(id, bytes)| (shown(&program.declarations[id].name, interface), bytes)).collect()
        };
        let mut checks: Vec<(usize, Checks)> = Vec::new();
        for (&offset, fate) in &census.0 {
            let position = program.source_functions.position(offset);
            let mut counts = checks.pop_if(|last| last.0 == position).map_or_else(Checks::default, |last| last.1);
            *match fate {
                Fate::Kept => &mut counts.kept,
                Fate::Shared => &mut counts.shared,
                Fate::GuardPages => &mut counts.guard_pages,
                Fate::Removed => &mut counts.removed,
            } += 1;
            checks.push((position, counts));
        }
        Usage {
            functions: sizes(true),
            data: sizes(false),
            flash_bytes: sections
                .iter()
                .map(|section| &section.contents)
                .filter(|it| in_flash(it))
                .map(Contents::size)
                .sum(),
            stack_without_reentry: stack.without_reentry,
            stack_limit: program.runtime.stack.budget,
            stack_from_host: named(&compiled.stack.from_host),
            stack_past_limit: named(&compiled.stack.past_limit),
            checks: checks.into_iter().map(|(at, counts)| (program.source_functions.0[at].1.clone(), counts)).collect(),
        }
    }
}

/// Builds the map from machine code to source. This consumes the program's bodies and `source_functions`.
pub(crate) fn code_map(program: &mut Program, interface: &Interface, traces: Vec<Trace>) -> CodeMap {
    let source_functions = std::mem::take(&mut program.source_functions);
    // The module's functions come first in the program, and its imports first among them.
    let end = interface.internals.functions as usize;
    let position = |id: FuncId| {
        (id.as_u32() as usize + source_functions.0.len()).checked_sub(end).filter(|&at| at < source_functions.0.len())
    };
    let mapped = |trace: Trace| Mapped {
        name: shown(&program.declarations[trace.id].name, interface),
        source: position(trace.id),
        sites: program.bodies[trace.id].take().map(|body| body.sites).unwrap_or_default(),
        trace,
    };
    CodeMap { functions: traces.into_iter().map(mapped).collect(), source_functions }
}

/// Finds traps in the source, from the addresses that an instance records.
#[derive(Clone, Debug)]
pub struct Locator {
    map: CodeMap,
    source_path: String,
    /// What a pointer to `NAME_init` holds, if `.text` starts at 0.
    init: u64,
}

impl Locator {
    pub(crate) fn new(map: CodeMap, image: &Image, options: &Options) -> Locator {
        let name = format!("{}_init", options.name);
        let init = image.symbols.iter().find(|symbol| symbol.name == name).and_then(|symbol| symbol.definition);
        let init = init.expect("every object has it").offset + u64::from(matches!(image.machine, ElfMachine::Arm(_)));
        Locator { map, source_path: options.source_path.clone(), init }
    }

    /// The function at an address, and then each that it was inlined in. `input` is the module as it was given, and
    /// `init` the address at which `NAME_init` was called.
    pub fn frames(&self, input: &[u8], address: u64, init: u64, reads_dwarf: bool) -> Result<Vec<Frame>, Error> {
        let binary = super::to_binary(input)?;
        let mut source =
            Source::new(&binary, text::lines(input, &self.source_path), reads_dwarf).map_err(Error::from_debug)?;
        self.map.frames_at(address.wrapping_sub(init).wrapping_add(self.init), &mut source).map_err(Error::from_debug)
    }
}
