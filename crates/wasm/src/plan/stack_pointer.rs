//! Finds the global in which a toolchain keeps the top of the guest's stack.
//!
//! The linker names it `__stack_pointer`. In a stripped module it is recognized by LLVM's prologue, which lowers the
//! global by a multiple of 16 in a function that then restores it or never returns. A counter or a bump allocator does
//! not match that pattern.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use wasmparser::{BlockType, Catch, ContType, FrameKind, FuncType, ModuleArity, Operator, RefType, SubType};

use crate::ValueType;
use crate::module::{Code, Init, Item, Module};
use crate::uses::Use;

/// The linker aligns the stack, and so every frame, to this.
pub const ALIGNMENT: u64 = 16;
const NAME: &str = "__stack_pointer";
/// How many globals are tried. Linkers put the stack pointer first.
const MOST_CANDIDATES: usize = 4;

/// `None` if there is no such global, or if the module never writes it.
pub fn find(module: &Module) -> Option<u32> {
    let is_written_address = |&global: &u32| {
        let is_integer = |it: &crate::module::Global| matches!(it.ty.value, ValueType::I32 | ValueType::I64);
        module.globals.get(global as usize).is_some_and(is_integer) && module.uses.contains(&Use::GlobalSet(global))
    };
    if let Some(global) = named(module) {
        return Some(global).filter(is_written_address);
    }
    let starts_as_a_stack = |&global: &u32| {
        let init = module.globals[global as usize].init;
        matches!(init, Some(Init::Bits(top @ 1..)) if top.is_multiple_of(ALIGNMENT))
    };
    let globals = (0..module.globals.len() as u32).filter(|_| !module.memories.is_empty());
    globals.filter(is_written_address).filter(starts_as_a_stack).take(MOST_CANDIDATES).find(|&global| {
        module
            .code
            .par_iter()
            .any(|code| code.uses.contains(&Use::GlobalSet(global)) && makes_frame(module, code, global))
    })
}

/// A library imports the global, and AssemblyScript puts a path before the name.
fn named(module: &Module) -> Option<u32> {
    let imported = module.imports.iter().find_map(|import| match import.item {
        Item::Global(global) if import.field == NAME => Some(global),
        Item::Global(_) | Item::Function(_) | Item::Memory(_) | Item::Table(_) | Item::Tag(_) => None,
    });
    let qualified = || module.global_names.iter().find(|(_, name)| name.rsplit('/').next() == Some(NAME));
    imported.or_else(|| module.named_global(NAME)).or_else(|| Some(qualified()?.0))
}

/// What is known of an operand or of a local.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Known {
    Constant(i64),
    /// This many bytes below the global's value at the start of the function.
    Below(i64),
    /// Below that by an amount that varies, as after an `alloca` or in a frame of greater alignment.
    Lowered,
    /// The same, with nothing to show that the amount is a multiple of the alignment.
    Unaligned,
    /// Some multiple of the alignment.
    Size,
    Nothing,
}

/// Whether the function makes a frame with `global`. One linear pass suffices, as a prologue precedes its epilogue.
fn makes_frame(module: &Module, code: &Code, global: u32) -> bool {
    use Known::{Below, Constant, Lowered, Nothing, Size, Unaligned};
    use Operator as O;
    let is_aligned = |bytes: i64| bytes.unsigned_abs().is_multiple_of(ALIGNMENT);
    let (mut operands, mut locals) = (Vec::new(), FxHashMap::default());
    let (mut top, mut is_lowered, mut flow) = (Below(0), false, Flow::new());
    for operator in code.body.get_operators_reader().into_iter().flatten().map_while(Result::ok) {
        flow.follow(&operator);
        let mut pop = || operands.pop().unwrap_or(Nothing);
        let result = match operator {
            O::I32Const { value } => Constant(value.into()),
            O::I64Const { value } => Constant(value),
            O::LocalGet { local_index } => locals.get(&local_index).copied().unwrap_or(Nothing),
            O::LocalTee { local_index } => *locals.entry(local_index).insert_entry(pop()).get(),
            O::LocalSet { local_index } => {
                locals.insert(local_index, pop());
                continue;
            }
            O::GlobalGet { global_index } if global_index == global => top,
            O::GlobalSet { global_index } if global_index == global => {
                top = pop();
                match top {
                    Below(0) if is_lowered => return true,
                    Below(bytes @ 1..) => is_lowered |= is_aligned(bytes),
                    Lowered => is_lowered = true,
                    Below(_) | Constant(_) | Unaligned | Size | Nothing => {}
                }
                continue;
            }
            O::I32Add | O::I64Add => match (pop(), pop()) {
                (Constant(bytes), Below(below)) => Below(below.wrapping_sub(bytes)),
                _ => Nothing,
            },
            O::I32Sub | O::I64Sub => match (pop(), pop()) {
                (Constant(bytes), Below(below)) => Below(below.wrapping_add(bytes)),
                (Size, Below(_) | Lowered) => Lowered,
                (Constant(bytes), Lowered) if is_aligned(bytes) => Lowered,
                (_, Below(_) | Lowered) => Unaligned,
                _ => Nothing,
            },
            O::I32And | O::I64And => match (pop(), pop()) {
                (Constant(mask @ ..0), Below(_) | Lowered | Unaligned) if is_aligned(mask) => Lowered,
                (Constant(mask), _) if is_aligned(mask) => Size,
                _ => Nothing,
            },
            O::I32Mul | O::I64Mul => match (pop(), pop()) {
                (Constant(factor), _) if is_aligned(factor) => Size,
                _ => Nothing,
            },
            O::I32Shl | O::I64Shl => match (pop(), pop()) {
                (Constant(bits), _) if is_aligned(1 << (bits & 31)) => Size,
                _ => Nothing,
            },
            // Keep the deeper operands: the global's value may be among them while the size of an `alloca` is computed.
            _ => {
                let (taken, given) = arity(module, &operator).unwrap_or((operands.len(), 0));
                operands.truncate(operands.len().saturating_sub(taken));
                operands.resize(operands.len() + given.min(1), Nothing);
                continue;
            }
        };
        operands.push(result);
    }
    is_lowered && !flow.returns
}

/// How many operands an operator takes and gives, unless that depends on a block or on a table's type.
fn arity(module: &Module, operator: &Operator) -> Option<(usize, usize)> {
    if let &Operator::Call { function_index } = operator {
        let ty = module.function_type(function_index);
        return Some((ty.params.len(), ty.results.len()));
    }
    operator.operator_arity(&NoContext).map(|(taken, given)| (taken as usize, given as usize))
}

struct NoContext;

impl ModuleArity for NoContext {
    fn sub_type_at(&self, _: u32) -> Option<&SubType> {
        None
    }

    fn tag_type_arity(&self, _: u32) -> Option<(u32, u32)> {
        None
    }

    fn type_index_of_function(&self, _: u32) -> Option<u32> {
        None
    }

    fn func_type_of_cont_type(&self, _: &ContType) -> Option<&FuncType> {
        None
    }

    fn sub_type_of_ref_type(&self, _: &RefType) -> Option<&SubType> {
        None
    }

    fn control_stack_height(&self) -> u32 {
        0
    }

    fn label_block(&self, _: u32) -> Option<(BlockType, FrameKind)> {
        None
    }
}

/// Tells whether a function can return.
struct Flow {
    is_reached: bool,
    returns: bool,
    /// For each open block, whether its end is reached other than by falling into it. A loop has none.
    ends: Vec<Option<bool>>,
}

impl Flow {
    fn new() -> Flow {
        Flow { is_reached: true, returns: false, ends: vec![Some(false)] }
    }

    fn branch(&mut self, depth: u32) {
        if let Some(Some(is_reached)) = self.ends.iter_mut().nth_back(depth as usize) {
            *is_reached |= self.is_reached;
        }
    }

    fn follow(&mut self, operator: &Operator) {
        use Operator as O;
        match operator {
            O::Block { .. } | O::Try { .. } => self.ends.push(Some(false)),
            O::TryTable { try_table } => {
                for &(Catch::One { label, .. }
                | Catch::OneRef { label, .. }
                | Catch::All { label }
                | Catch::AllRef { label }) in &try_table.catches
                {
                    self.branch(label);
                }
                self.ends.push(Some(false));
            }
            O::Catch { .. } | O::CatchAll => {
                self.branch(0);
                self.is_reached = true;
            }
            O::Throw { .. } | O::ThrowRef | O::Rethrow { .. } => self.is_reached = false,
            O::Loop { .. } => self.ends.push(None),
            O::If { .. } => self.ends.push(Some(self.is_reached)),
            O::Else => self.is_reached = true,
            O::End | O::Delegate { .. } => {
                self.is_reached |= self.ends.pop().flatten() == Some(true);
                self.returns |= self.ends.is_empty() && self.is_reached;
            }
            &(O::Br { relative_depth }
            | O::BrIf { relative_depth }
            | O::BrOnNull { relative_depth }
            | O::BrOnNonNull { relative_depth }) => self.branch(relative_depth),
            O::BrTable { targets } => {
                targets.targets().flatten().chain([targets.default()]).for_each(|it| self.branch(it))
            }
            O::Return | O::ReturnCall { .. } | O::ReturnCallIndirect { .. } | O::ReturnCallRef { .. } => {
                self.returns |= self.is_reached
            }
            _ => {}
        }
        self.is_reached &= !matches!(operator, O::Br { .. } | O::BrTable { .. } | O::Return | O::Unreachable);
    }
}
