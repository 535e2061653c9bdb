//! Lets other code that is written in these files' subset of WebAssembly say what its accesses and its calls are.

use planish_ir::{Builder, Value};
use wasmparser::Operator;

/// Each method returns whether it has dealt with the matter. If not, that is translated as in any routine.
pub trait Dialect {
    fn operator(&mut self, operator: &Operator, builder: &mut Builder, stack: &mut Vec<Value>) -> bool;

    /// A call of the function with this name. `values` are its arguments, and then its results.
    fn primitive(&mut self, name: &str, builder: &mut Builder, values: &mut Vec<Value>) -> bool;
}
