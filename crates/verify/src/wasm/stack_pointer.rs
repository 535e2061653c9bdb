//! Shows, from the module alone, that a global never rises above its first value, as a guest's stack pointer does not.
//!
//! Every function is read, loops and floats included. All that is tracked of a value is that it is a constant, or that
//! it lies at least so far under what the global held when the function began. A function is summed up by how far it
//! raises the global and where it leaves it. Summaries start neutral, and hold by induction once they reproduce
//! themselves.

use std::collections::BTreeMap;

use wasmparser::{FuncValidator, FunctionBody, Operator, Parser, ValType, ValidPayload, ValidatorResources};

use super::read::validator;
use super::{Expression, Module};

/// A proof assumes that the guest's stack never runs this far below address 0.
pub const LOWEST_STACK_POINTER: i32 = -(1 << 29);

/// The first value and each distance stay within this, so no sum wraps.
const FARTHEST: i64 = 1 << 29;
const MOST_ROUNDS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    Constant(i64),
    /// At least `under` the global's value at the start, and at most `drop` below some value that it has had.
    Near {
        under: i64,
        drop: i64,
        /// Whether it may lie further under.
        is_rough: bool,
    },
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Summary {
    rise: i64,
    /// How far under its value at the start the global is on return.
    under: i64,
    is_rough: bool,
}

/// What has been shown of the global. Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Discipline {
    None,
    /// It never rises above its first value.
    NeverRises,
    /// Each function that the host or a table can reach returns with it as it was.
    Balanced,
}

#[derive(Clone, Default, PartialEq, Eq)]
struct State {
    under: i64,
    is_rough: bool,
    locals: BTreeMap<u32, Value>,
}

fn join(into: &mut Option<State>, state: &Option<State>) {
    let Some(state) = state else { return };
    let both = into.get_or_insert_with(|| state.clone());
    both.is_rough |= state.is_rough || both.under != state.under;
    both.under = both.under.min(state.under);
    both.locals.retain(|local, value| state.locals.get(local) == Some(value));
}

#[derive(Default)]
struct Label {
    /// Which of the function's loops it is, if it is one.
    repeats: Option<usize>,
    at_end: Option<State>,
    /// The state for an `else`.
    otherwise: Option<State>,
}

/// An operator, with how many operands it takes and how many there are after it.
struct WithArity<'a> {
    operator: Operator<'a>,
    takes: usize,
    gives: usize,
    height: usize,
}

fn size<'a>(mut validator: FuncValidator<ValidatorResources>, code: &FunctionBody<'a>) -> Option<Vec<WithArity<'a>>> {
    validator.read_locals(&mut code.get_binary_reader()).ok()?;
    let sized = code.get_operators_reader().ok()?.into_iter_with_offsets().map(|operator| {
        let (operator, offset) = operator.ok()?;
        let (takes, gives) = operator.operator_arity(&validator)?;
        validator.op(offset, &operator).ok()?;
        let [takes, gives, height] = [takes, gives, validator.operand_stack_height()].map(|count| count as usize);
        Some(WithArity { operator, takes, gives, height })
    });
    sized.collect()
}

pub fn discipline(module: &Module, bytes: &[u8], global: u32) -> Discipline {
    match summarize_open(module, bytes, global) {
        Some(open) if open.iter().all(|&it| it == Summary::default()) => Discipline::Balanced,
        Some(open) if open.iter().all(|it| it.rise == 0) => Discipline::NeverRises,
        _ => Discipline::None,
    }
}

/// The summaries of the functions that the host or a table can reach. Calls of those are taken to be neutral.
fn summarize_open(module: &Module, bytes: &[u8], global: u32) -> Option<Vec<Summary>> {
    let own = module.globals.get(global as usize).filter(|it| it.ty == ValType::I32 && !it.is_exported)?;
    own.first.as_ref().and_then(Expression::as_constant).filter(|&first| first <= 2 * FARTHEST as u64)?;
    let (mut validator, mut bodies) = (validator(), Vec::new());
    for payload in Parser::new(0).parse_all(bytes) {
        if let ValidPayload::Func(function, code) = validator.payload(&payload.ok()?).ok()? {
            bodies.push((function.index, size(function.into_validator(Default::default()), &code)?));
        }
    }
    let mut summaries = vec![Summary::default(); module.functions.len()];
    for _ in 0..MOST_ROUNDS {
        let before = summaries.clone();
        for (function, operators) in &bodies {
            let uses = &module.functions[*function as usize].uses;
            let is_neutral = |&callee: &u32| summaries[callee as usize] == Summary::default();
            summaries[*function as usize] =
                match uses.set_globals.contains(&global) || !uses.calls.iter().all(is_neutral) {
                    true => summarize(operators, global, &summaries)?,
                    false => Summary::default(),
                };
        }
        if summaries == before {
            let exports = module.exports.iter().filter_map(|&(_, function)| function).chain(module.start);
            let open = exports.chain(module.referenced.iter().chain(module.placed.values().flatten()).copied());
            return Some(open.map(|function| summaries[function as usize]).collect());
        }
    }
    None
}

fn summarize(operators: &[WithArity], global: u32, callees: &[Summary]) -> Option<Summary> {
    let mut walk = Walk { global, callees, heads: Vec::new(), loops: 0, labels: Vec::new(), live: None, rise: 0 };
    for _ in 0..MOST_ROUNDS {
        let (heads, mut operands) = (walk.heads.clone(), Vec::new());
        (walk.loops, walk.labels, walk.live) = (0, vec![Label::default()], Some(State::default()));
        for WithArity { operator, takes, gives, height } in operators {
            let args = operands.split_off(operands.len().saturating_sub(*takes));
            walk.control(operator);
            let result = walk.compute(operator, &args)?;
            operands.extend(std::iter::repeat_n(result, *gives));
            operands.resize(*height, None);
        }
        if walk.heads == heads {
            let State { under, is_rough, .. } = walk.live.unwrap_or_default();
            return Some(Summary { rise: walk.rise, under, is_rough });
        }
    }
    None
}

struct Walk<'a> {
    global: u32,
    callees: &'a [Summary],
    /// The state at the start of each loop, over all the ways there that have been seen.
    heads: Vec<Option<State>>,
    /// How many loops this round has met.
    loops: usize,
    labels: Vec<Label>,
    live: Option<State>,
    rise: i64,
}

impl Walk<'_> {
    fn branch(&mut self, depth: u32) {
        let label = self.labels.iter_mut().rev().nth(depth as usize).expect("the module is valid");
        match label.repeats {
            Some(index) => join(&mut self.heads[index], &self.live),
            None => join(&mut label.at_end, &self.live),
        }
    }

    fn leave(&mut self, depths: impl IntoIterator<Item = u32>) {
        depths.into_iter().for_each(|depth| self.branch(depth));
        self.live = None;
    }

    fn control(&mut self, operator: &Operator) {
        use Operator::*;
        if let (Call { function_index } | ReturnCall { function_index }, Some(state)) = (operator, &mut self.live) {
            let callee = self.callees[*function_index as usize];
            self.rise = self.rise.max(callee.rise - state.under);
            state.under = (state.under + callee.under).min(FARTHEST);
            state.is_rough |= callee.is_rough || state.under == FARTHEST;
        }
        match operator {
            Block { .. } => self.labels.push(Label::default()),
            If { .. } => self.labels.push(Label { otherwise: self.live.clone(), ..Label::default() }),
            Loop { .. } => {
                self.heads.resize(self.heads.len().max(self.loops + 1), None);
                join(&mut self.heads[self.loops], &self.live);
                self.live = self.heads[self.loops].clone();
                self.labels.push(Label { repeats: Some(self.loops), ..Label::default() });
                self.loops += 1;
            }
            Else => {
                self.branch(0);
                self.live = self.labels.last_mut().expect("the module is valid").otherwise.take();
            }
            End => {
                let label = self.labels.pop().expect("the module is valid");
                [label.at_end, label.otherwise].iter().for_each(|state| join(&mut self.live, state));
            }
            &BrIf { relative_depth } => self.branch(relative_depth),
            &Br { relative_depth } => self.leave([relative_depth]),
            BrTable { targets } => self.leave(targets.targets().flatten().chain([targets.default()])),
            Return | ReturnCall { .. } | ReturnCallIndirect { .. } => self.leave([self.labels.len() as u32 - 1]),
            Unreachable => self.live = None,
            _ => {}
        }
    }

    /// What is known of the operator's result. It fails if the global is set to something unknown.
    fn compute(&mut self, operator: &Operator, args: &[Option<Value>]) -> Option<Option<Value>> {
        use Operator::*;
        use Value::{Constant, Near};
        let Some(state) = &mut self.live else { return Some(None) };
        let near = |under: i64, drop: i64, is_rough| {
            (under.abs().max(drop) < FARTHEST).then_some(Near { under, drop, is_rough })
        };
        Some(match (operator, args) {
            (&I32Const { value }, _) => Some(Constant(value.into())),
            (LocalGet { local_index }, _) => state.locals.get(local_index).copied(),
            (&(LocalSet { local_index } | LocalTee { local_index }), &[value]) => {
                state.locals.remove(&local_index);
                state.locals.extend(value.map(|value| (local_index, value)));
                value
            }
            (&GlobalGet { global_index }, _) if global_index == self.global => near(state.under, 0, state.is_rough),
            (&GlobalSet { global_index }, _) if global_index == self.global => {
                let &[Some(Near { under, is_rough, .. })] = args else { return None };
                (state.under, state.is_rough, self.rise) = (under, is_rough, self.rise.max(-under));
                None
            }
            (I32Sub, &[Some(Near { under, drop, is_rough }), Some(Constant(by))]) => {
                near(under + by, drop + by, is_rough)
            }
            (
                _,
                &([Some(Near { under, drop, is_rough }), Some(Constant(bits))]
                | [Some(Constant(bits)), Some(Near { under, drop, is_rough })]),
            ) => match operator {
                I32Add => near(under - bits, drop - bits, is_rough),
                I32And if bits < 0 => near(under, drop + !bits, true),
                _ => None,
            },
            _ => None,
        })
    }
}
