//! Links an object's code and constants into one piece that runs at any aligned address.

use planish_boundary::Port;
use planish_image::{ALIGNMENT, prefix};
use planish_object::{Binding, Contents, Image, Relocation};
use rustc_hash::FxHashMap;

use super::port::{Core, with_port};
use crate::Error;

/// The instructions, the constants, and a veneer for each import that is called. The first keep their offsets.
pub struct Linked {
    pub isa: u8,
    pub features: u32,
    pub code: Vec<u8>,
    pub veneers: u32,
    /// The symbol that each veneer stands for.
    pub called: Vec<String>,
}

impl Linked {
    pub fn new(object: &Image, core: Core) -> Result<Linked, Error> {
        with_port!(core.isa, P => link::<P>(object, core)).expect("each core has a port")
    }
}

fn link<P: Port>(object: &Image, core: Core) -> Result<Linked, Error> {
    let (mut code, mut starts) = (Vec::new(), Vec::new());
    let align = |code: &mut Vec<u8>| code.resize(code.len().next_multiple_of(ALIGNMENT as usize), 0);
    for section in &object.sections {
        let (Contents::Code { bytes, .. } | Contents::ReadOnly(bytes)) = &section.contents else {
            unreachable!("the instance ABI has no variables")
        };
        assert!(section.align <= ALIGNMENT.into(), "{} needs more alignment than an image has", section.name);
        starts.push(code.len() as i64);
        code.extend(bytes);
        align(&mut code);
    }

    let (veneers, mut called, mut places) = (code.len() as u32, Vec::new(), FxHashMap::default());
    let too_large = |message: String| Error::TooLarge { message };
    for (section, start) in object.sections.iter().zip(&starts) {
        for &Relocation { offset, symbol, kind } in &section.relocations {
            // The default of a hook is the firmware's to give.
            let target = match object.symbols[symbol].definition.filter(|it| it.binding != Binding::Weak) {
                Some(definition) => starts[definition.section] + definition.offset as i64,
                None if let Some(&place) = places.get(&symbol) => place,
                None => {
                    let (number, place) = (called.len() as u32, code.len() as i64);
                    let veneer = P::veneer(core.features, prefix::IMPORTS + 4 * number)
                        .ok_or_else(|| too_large(format!("an image can call at most {number} imports")))?;
                    code.extend(&veneer.as_ref()[..P::veneer_bytes(core.features) as usize]);
                    called.push(object.symbols[symbol].name.clone());
                    *places.entry(symbol).or_insert(place)
                }
            };
            for (distance, kind) in kind.words() {
                let at = start + (offset + distance) as i64;
                let field = code[at as usize..].first_chunk_mut().expect("a field lies in its section");
                let filled = (core.fill)(kind, u32::from_le_bytes(*field), target - at);
                *field =
                    filled.ok_or_else(|| too_large("the image is past the reach of a call".to_owned()))?.to_le_bytes();
            }
        }
    }
    Ok(Linked { isa: core.isa, features: core.features, code, veneers, called })
}
