//! Gathers the constant vectors of all functions in one table.

use planish_ir::{Data, DataContents, Program, Symbol};
use planish_mach::Finished;
use rustc_hash::FxHashMap;

use crate::X64;
use crate::inst::{Base, Mem, Target};

/// Replaces each [`Target::Vector`]. A vector that no instruction reads takes no room.
pub fn share(program: &mut Program, functions: &mut [Finished<X64>]) {
    let table = Target::Symbol(Symbol::Data(program.data.next_key()));
    let (mut bytes, mut offsets) = (Vec::new(), FxHashMap::default());
    for Finished { insts, details, .. } in functions.iter_mut().filter(|it| !it.details.vectors.is_empty()) {
        for mem in insts.iter_mut().filter_map(|inst| inst.address_mut()) {
            let Base::Rip(Target::Vector(number)) = mem.base else { continue };
            let vector = details.vectors[number as usize];
            let offset = *offsets.entry(vector).or_insert_with(|| {
                bytes.extend(vector.to_le_bytes());
                bytes.len() as i32 - 16
            });
            *mem = Mem { offset, ..Mem::rip(table) };
        }
    }
    if !bytes.is_empty() {
        let contents = DataContents::Table(bytes);
        program.data.push(Data { name: "vectors".into(), exported: false, align: 16, contents });
    }
}
