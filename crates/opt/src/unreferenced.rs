//! Drops the bodies of the functions that nothing can reach.

use cranelift_entity::SecondaryMap;
use planish_ir::{DataContents, FuncId, Linkage, Op, Program, References, Symbol};

/// Keeps what the host or `roots` can reach.
pub fn remove_unreferenced(program: &mut Program, references: &References, roots: impl IntoIterator<Item = FuncId>) {
    let exported = program.declarations.iter().filter(|(_, declaration)| declaration.linkage != Linkage::Local);
    let roots = program.runtime.implicit_callees().chain(roots);
    let mut pending: Vec<Symbol> = exported.map(|(id, _)| id).chain(roots).map(Symbol::Func).collect();
    pending.extend(program.data.iter().filter(|(_, data)| data.exported).map(|(id, _)| Symbol::Data(id)));
    let (mut functions, mut tables) = (SecondaryMap::new(), SecondaryMap::new());
    while let Some(symbol) = pending.pop() {
        match symbol {
            Symbol::Func(id) => {
                if let (false, Some(_)) = (std::mem::replace(&mut functions[id], true), &program.bodies[id]) {
                    pending.extend(references[id].iter().filter_map(|&op| match op {
                        Op::Call(callee) => Some(Symbol::Func(callee)),
                        Op::TableEntry(table) => Some(Symbol::Data(table)),
                        Op::Address(symbol) => Some(symbol),
                        _ => None,
                    }));
                }
            }
            Symbol::Data(id) => {
                if let (false, DataContents::Functions(entries)) =
                    (std::mem::replace(&mut tables[id], true), &program.data[id].contents)
                {
                    pending.extend(entries.iter().flatten().copied().map(Symbol::Func));
                }
            }
        }
    }
    for (_, body) in program.bodies.iter_mut().filter(|&(id, _)| !functions[id]) {
        *body = None;
    }
}
