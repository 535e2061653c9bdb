//! What function bodies do with the module's items. The instance's layout follows from it.

use wasmparser::{Catch, Operator};

use crate::Error;
use crate::module::{Module, TypeId};
use crate::plan::unwinding::Callee;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    Call(u32),
    CallIndirect {
        table: u32,
        ty: TypeId,
    },
    CallRef(TypeId),
    /// Reported in addition to the `Call`, `CallIndirect` or `CallRef`.
    TailCall,
    /// One of these two is reported with it, to say where it goes. A `return_call_ref` has no table.
    TailCallOf(u32),
    TailCallThrough {
        table: Option<u32>,
        ty: TypeId,
    },
    /// An operator whose result may depend on the processor's float modes.
    FloatModes,
    /// An operator that copies or fills a range of a memory or of a table.
    Bulk,
    RefFunc(u32),
    GlobalSet(u32),
    MemoryGrow(u32),
    MemoryInit(u32),
    DataDrop(u32),
    /// Any operator on the table but `call_indirect` and `table.size`.
    TableAccess(u32),
    TableGrow(u32),
    TableInit(u32),
    ElemDrop(u32),
    /// `throw`, `throw_ref` or `rethrow`.
    Throw,
    /// A handler of either form.
    Catch,
    /// Making an exnref, as `rethrow` needs too.
    Capture,
}

impl Use {
    pub fn callee(self) -> Option<Callee> {
        match self {
            Use::Call(function) => Some(Callee::Function(function)),
            Use::CallIndirect { ty, .. } | Use::CallRef(ty) => Some(Callee::OfType(ty)),
            _ => None,
        }
    }
}

/// Reports what a valid operator uses.
pub fn scan(operator: &Operator, module: &Module, mut report: impl FnMut(Use)) {
    let through = |table, type_index: u32| Use::TailCallThrough { table, ty: module.type_ids[type_index as usize] };
    let tail_call = match *operator {
        Operator::ReturnCall { function_index } => Some(Use::TailCallOf(function_index)),
        Operator::ReturnCallIndirect { type_index, table_index } => Some(through(Some(table_index), type_index)),
        Operator::ReturnCallRef { type_index } => Some(through(None, type_index)),
        _ => None,
    };
    tail_call.into_iter().flat_map(|used| [Use::TailCall, used]).for_each(&mut report);
    if obeys_float_modes(operator) {
        report(Use::FloatModes);
    }
    if let Operator::MemoryCopy { .. }
    | Operator::MemoryFill { .. }
    | Operator::MemoryInit { .. }
    | Operator::TableCopy { .. }
    | Operator::TableFill { .. }
    | Operator::TableInit { .. } = operator
    {
        report(Use::Bulk);
    }
    match *operator {
        Operator::Call { function_index } | Operator::ReturnCall { function_index } => {
            report(Use::Call(function_index))
        }
        Operator::CallIndirect { type_index, table_index }
        | Operator::ReturnCallIndirect { type_index, table_index } => {
            report(Use::CallIndirect { table: table_index, ty: module.type_ids[type_index as usize] });
        }
        Operator::CallRef { type_index } | Operator::ReturnCallRef { type_index } => {
            report(Use::CallRef(module.type_ids[type_index as usize]));
        }
        Operator::RefFunc { function_index } => report(Use::RefFunc(function_index)),
        Operator::GlobalSet { global_index } => report(Use::GlobalSet(global_index)),
        Operator::MemoryGrow { mem } => report(Use::MemoryGrow(mem)),
        Operator::MemoryInit { data_index, .. } => report(Use::MemoryInit(data_index)),
        Operator::DataDrop { data_index } => report(Use::DataDrop(data_index)),
        Operator::TableGet { table } | Operator::TableSet { table } | Operator::TableFill { table } => {
            report(Use::TableAccess(table));
        }
        Operator::TableGrow { table } => {
            report(Use::TableAccess(table));
            report(Use::TableGrow(table));
        }
        Operator::TableCopy { dst_table, src_table } => {
            report(Use::TableAccess(dst_table));
            report(Use::TableAccess(src_table));
        }
        Operator::TableInit { elem_index, table } => {
            report(Use::TableAccess(table));
            report(Use::TableInit(elem_index));
        }
        Operator::ElemDrop { elem_index } => report(Use::ElemDrop(elem_index)),
        Operator::Throw { .. } | Operator::ThrowRef => report(Use::Throw),
        Operator::Rethrow { .. } => [Use::Throw, Use::Capture].into_iter().for_each(report),
        Operator::Catch { .. } | Operator::CatchAll => report(Use::Catch),
        Operator::TryTable { ref try_table } => {
            for catch in &try_table.catches {
                report(Use::Catch);
                if let Catch::OneRef { .. } | Catch::AllRef { .. } = catch {
                    report(Use::Capture);
                }
            }
        }
        _ => {}
    }
}

/// The validator lets these through, since it has one flag for them and for recursive types.
pub fn refuse_gc(operator: &Operator, offset: u64) -> Result<(), Error> {
    macro_rules! by_proposal {
        (gc $op:ident) => { Err(Error::needs_gc(concat!("the operator ", stringify!($op)), offset)) };
        ($proposal:ident $op:ident) => { Ok(()) };
        ($(@$proposal:ident $op:ident $({ $($arg:ident: $ty:ty),* })? => $visit:ident ($($arity:tt)*))*) => {
            match operator {
                $(Operator::$op { .. } => by_proposal!($proposal $op),)*
                _ => Ok(()),
            }
        };
    }
    wasmparser::for_each_operator!(by_proposal)
}

/// True of every float operator that does more than move bits. The test is by name, so it covers future proposals.
fn obeys_float_modes(operator: &Operator) -> bool {
    macro_rules! by_name {
        ($(@$proposal:ident $op:ident $({ $($arg:ident: $ty:ty),* })? => $visit:ident ($($arity:tt)*))*) => {
            match operator {
                $(Operator::$op { .. } => const { computes_with_floats(stringify!($visit)) },)*
                _ => true,
            }
        };
    }
    wasmparser::for_each_operator!(by_name)
}

const fn computes_with_floats(name: &str) -> bool {
    const MOVES: &[&str] =
        &["_load", "_store", "_const", "_reinterpret", "_splat", "_lane", "_abs", "_neg", "_copysign"];
    has_any(name, &["f32", "f64", "f16"]) && !has_any(name, MOVES)
}

const fn has_any(text: &str, words: &[&str]) -> bool {
    let [word, rest @ ..] = words else { return false };
    let (mut tail, word) = (text.as_bytes(), word.as_bytes());
    while let Some((start, _)) = tail.split_at_checked(word.len()) {
        if start.eq_ignore_ascii_case(word) {
            return true;
        }
        tail = tail.split_at(1).1;
    }
    has_any(text, rest)
}
