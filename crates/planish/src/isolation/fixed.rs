//! Recognizes the parts of the fixed runtime in an object. They are not proved, but must be this release's, exactly.

use std::collections::BTreeMap;

use object::elf;
use planish_wasm::fixed::{Part, Routine};

use super::CheckError;
use super::architecture::Architecture;
use super::sections::{File, Symbol};
use crate::{Target, runtime};

/// What an object has of the runtime.
#[derive(Default)]
pub struct Fixed {
    /// The indices of its sections.
    pub sections: Vec<usize>,
    /// By section and address, each routine and the stack that it takes.
    pub routines: BTreeMap<(usize, u64), (Routine, u32)>,
    pub code_bytes: u64,
}

/// All that a linker takes from the sections with this suffix, in a form that can be compared.
fn contents<'a>(file: &File<'a>, suffix: &str) -> impl PartialEq + use<'a> {
    let is_wanted = |index: usize| {
        [".text", ".bss"].into_iter().any(|start| file.sections[index].name.strip_prefix(start) == Some(suffix))
    };
    let place = |it: &Symbol<'a>| {
        (
            if it.bind == elf::STB_LOCAL { "" } else { it.name },
            it.bind,
            it.kind,
            file.sections[it.section].name,
            it.value,
        )
    };
    let sections = (0..file.sections.len()).filter(|&index| is_wanted(index)).map(|index| {
        let it = &file.sections[index];
        let relocations =
            it.relocations.iter().map(|it| (it.offset, it.kind, it.addend, place(&file.symbols[it.symbol])));
        (it.name, it.kind, it.flags, it.alignment, it.size, it.bytes, Vec::from_iter(relocations))
    });
    let visible = file.symbols.iter().filter(|it| it.bind != elf::STB_LOCAL && is_wanted(it.section)).map(place);
    (Vec::from_iter(sections), Vec::from_iter(visible))
}

impl Fixed {
    pub fn find(file: &File) -> Result<Fixed, CheckError> {
        let is_alike = |target: &Target| Architecture::of(*target) == file.architecture;
        let both = |target: Target| [false, true].map(|is_strict| target.with_strict_align(is_strict));
        let targets = Vec::from_iter(Target::all().filter(is_alike).flat_map(both));
        let mut fixed = Fixed::default();
        for part in Part::all(targets[0].back_end().os()) {
            let Some(text) = file.sections.iter().position(|it| it.name == part.text_section()) else { continue };
            let is_same = |compiled: &std::sync::Arc<runtime::CompiledPart>| {
                let reference = File::parse(&compiled.object).expect("the compiler has written it");
                contents(&reference, part.section_suffix()) == contents(file, part.section_suffix())
            };
            // Two back ends may give the same bytes different bounds on the stack, and each of those is true.
            let same = targets.iter().map(|&target| runtime::part(target, part)).filter(is_same);
            let Some(compiled) = same.min_by_key(|it| it.stack_bytes) else {
                return Err(CheckError::Refused(format!(
                    "its runtime, {}, is not that of this release",
                    part.text_section()
                )));
            };
            let bss = file.sections.iter().position(|it| it.name.strip_prefix(".bss") == Some(part.section_suffix()));
            fixed.sections.extend([text].into_iter().chain(bss));
            fixed.code_bytes += file.sections[text].size;
            let code_bit = u64::from(file.architecture == Architecture::Thumb);
            let place = |(&routine, &offset): (&Routine, &u32)| {
                ((text, u64::from(offset) + code_bit), (routine, compiled.stack_bytes))
            };
            fixed.routines.extend(compiled.routines.iter().map(place));
        }
        Ok(fixed)
    }
}
