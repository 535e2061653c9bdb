//! Gathers the constant vectors of all functions in one table.

use planish_ir::{Data, DataContents, Program, Symbol};
use rustc_hash::FxHashMap;

use crate::inst::{Base, Inst, Mem, Target};

/// Takes each function's instructions, with the vectors that its [`Target::Vector`]s number. A vector that no
/// instruction reads takes no room.
pub fn share<'a>(program: &mut Program, functions: impl Iterator<Item = (&'a mut Vec<Inst>, &'a [u128])>) {
    let table = Target::Symbol(Symbol::Data(program.data.next_key()));
    let (mut bytes, mut offsets) = (Vec::new(), FxHashMap::default());
    for (insts, vectors) in functions.filter(|(_, vectors)| !vectors.is_empty()) {
        for mem in insts.iter_mut().filter_map(Inst::address_mut) {
            let Base::Rip(Target::Vector(number)) = mem.base else { continue };
            let vector = vectors[number as usize];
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
