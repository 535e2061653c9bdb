//! Chooses the guest's accesses that go by way of [`super::accessors`], and finds the bounds checks that those make idle.
//!
//! An accessor traps if its own bytes are out of bounds. So a check can go if the accessors that follow it would trap
//! whenever it does, and if nothing before the last of those has an effect, or reads what only the check makes safe.

use planish_ir::{Access, Block, Cfg, Function, Loops, Op, SoleMemory, Space, Trap, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::accessors::Accessor;

/// How many instructions after a check are searched for its accesses.
const WINDOW: usize = 48;

/// How many levels of sums are looked through.
const DEPTH: u32 = 4;

/// A value, or the sum of two.
pub type Base = (Value, Option<Value>);

/// An access at `base + offset` from the memory's first byte, which wraps round as a word does.
#[derive(Clone, Copy)]
pub struct Route {
    pub accessor: Accessor,
    pub base: Base,
    pub offset: u32,
    /// Whether it must also trap if the guest's address wraps round.
    pub tests_carry: bool,
}

/// Those of one function.
#[derive(Clone, Default)]
pub struct Routes {
    pub accesses: FxHashMap<Value, Route>,
    pub idle_checks: FxHashSet<Value>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    contexts: u32,
    variable: Option<Base>,
    constant: u32,
}

impl Sum {
    fn of(function: &Function, value: Value, depth: u32) -> Sum {
        let whole = Sum { variable: Some((value, None)), ..Sum::default() };
        match (function.op(value), function.args(value)) {
            (Op::Context, _) => Sum { contexts: 1, ..Sum::default() },
            (Op::Const(bits), _) => Sum { constant: bits as u32, ..Sum::default() },
            (Op::Add, &[a, b]) if depth > 0 => match [a, b].map(|term| Sum::of(function, term, depth - 1)) {
                [a, b] => {
                    let (contexts, constant) = (a.contexts + b.contexts, a.constant.wrapping_add(b.constant));
                    let variable = match (a.variable, b.variable) {
                        (Some((a, None)), Some((b, None))) if (contexts, constant) != (0, 0) => {
                            Some((a.min(b), Some(a.max(b))))
                        }
                        (Some(_), Some(_)) => return whole,
                        (a, b) => a.or(b),
                    };
                    Sum { contexts, variable, constant }
                }
            },
            _ => whole,
        }
    }
}

/// It passes if `bytes` bytes from `base + offset` lie in the memory.
struct Check {
    base: Base,
    offset: u32,
    bytes: u32,
    /// Whether it tests only the sign, and so takes one instruction.
    is_short: bool,
}

pub struct Router<'a> {
    pub function: &'a Function,
    pub memory: SoleMemory,
    pub first_address: u32,
    /// Whether the program has the accessor.
    pub has: &'a dyn Fn(Accessor) -> bool,
}

fn is_misaligned(access: Access) -> bool {
    access.align < access.bytes
}

impl Router<'_> {
    pub fn run(&self) -> Routes {
        let (function, mut routes) = (self.function, Routes::default());
        let cfg = Cfg::new(function);
        let loops = Loops::new(&cfg);
        let has_calls = |&block: &Block| function.blocks[block].insts.iter().any(|&inst| function.op(inst).is_call());
        // In an innermost loop with no call, an access that is known to be aligned stays in line.
        let tight = loops.all.values().filter(|it| it.children.is_empty() && !it.own_blocks.iter().any(has_calls));
        let hot: FxHashSet<Block> = tight.flat_map(|it| &it.own_blocks).copied().collect();
        // For each base, the checks and the aligned accesses that are left in line.
        let mut in_line: FxHashMap<Base, Vec<(Value, Block)>> = FxHashMap::default();
        for &block in &cfg.order {
            let insts = &function.blocks[block].insts;
            for (at, &inst) in insts.iter().enumerate() {
                if let Some(check) = self.check(inst) {
                    let following = &insts[at + 1..insts.len().min(at + WINDOW)];
                    if self.replace(&check, following, hot.contains(&block), &mut routes).is_some() {
                        routes.idle_checks.insert(inst);
                    } else {
                        in_line.entry(check.base).or_default().push((inst, block));
                    }
                } else if let Some((route, access)) = self.route(inst).filter(|_| !routes.accesses.contains_key(&inst))
                {
                    if is_misaligned(access) {
                        routes.accesses.insert(inst, route);
                    } else {
                        in_line.entry(route.base).or_default().push((inst, block));
                    }
                }
            }
        }
        // Taking the first address off a pointer pays only if several accesses share the result.
        for left in in_line.values().filter(|_| self.first_address != 0) {
            if let [(inst, block)] = left[..]
                && let Some((route, _)) = self.route(inst)
                && route.offset.wrapping_add(self.first_address) < 256
                && !hot.contains(&block)
            {
                routes.accesses.insert(inst, route);
            }
        }
        routes
    }

    /// The address of an access to the memory, as a distance from its first byte.
    fn address(&self, inst: Value) -> Option<(Sum, Access)> {
        let (Op::Load(access) | Op::Store(access)) = self.function.op(inst) else { return None };
        let sum = Sum::of(self.function, self.function.args(inst)[0], DEPTH);
        let sum = Sum { constant: sum.constant.wrapping_add(access.offset as u32), ..sum };
        (access.space == Space::Linear && sum.contexts == 1).then_some((sum, access))
    }

    fn route(&self, inst: Value) -> Option<(Route, Access)> {
        let (Sum { variable, constant: offset, .. }, access) = self.address(inst)?;
        let stored = self.function.args(inst).get(1).copied();
        let accessor = Accessor { stores: stored.is_some(), bytes: access.bytes };
        let is_served = self.function.ty(stored.unwrap_or(inst)) == Type::I32 && (self.has)(accessor);
        is_served.then_some((Route { accessor, base: variable?, offset, tests_carry: false }, access))
    }

    fn check(&self, inst: Value) -> Option<Check> {
        let def = |value| (self.function.op(value), self.function.args(value));
        let (Op::TrapIf(Trap::MemoryOutOfBounds), &[condition]) = def(inst) else { return None };
        let (op, &[left, right]) = def(condition) else { return None };
        let is_size = |value| self.memory.size.is_some_and(|size| self.function.op(value) == Op::Load(size.access()));
        let (address, bytes) = match (op, Sum::of(self.function, left, 1)) {
            _ if self.function.ty(left) != Type::I32 => return None,
            (Op::LtS, _) if self.function.as_constant(right) == Some(0) => (left, 0),
            (Op::LtU, Sum { contexts: 0, variable, constant }) => match variable {
                None if constant < 1 << 31 => (right, self.memory.capacity.saturating_sub(constant)),
                Some((size, None)) if is_size(size) && constant.cast_signed() <= 0 => (right, constant.wrapping_neg()),
                _ => return None,
            },
            _ => return None,
        };
        let Sum { contexts: 0, variable: Some(base), constant } = Sum::of(self.function, address, DEPTH - 1) else {
            return None;
        };
        Some(Check { base, offset: constant, bytes, is_short: op == Op::LtS })
    }

    /// Whether the instruction may run though a check before it would have failed.
    fn is_harmless(&self, inst: Value) -> bool {
        match self.function.op(inst) {
            Op::TrapIf(trap) => trap == Trap::MemoryOutOfBounds,
            Op::Load(access) if access.space == Space::Field => true,
            Op::Load(_) => self.address(inst).is_some_and(|(sum, access)| {
                sum.variable.is_none() && sum.constant <= self.memory.least - u32::from(access.bytes)
            }),
            Op::TableEntry(_) | Op::DivS | Op::DivU => false,
            op => !op.has_effect(),
        }
    }

    /// Routes the accesses that do the check's work, if there are such and it pays.
    fn replace(&self, check: &Check, following: &[Value], is_hot: bool, routes: &mut Routes) -> Option<()> {
        let (mut chosen, mut has_start, mut has_end) = (Vec::new(), false, false);
        // How many of the accesses could otherwise be made in line.
        let mut aligned = 0;
        for &inst in following {
            let Some((route, access)) = self.route(inst) else {
                self.is_harmless(inst).then_some(())?;
                continue;
            };
            aligned += usize::from(!is_misaligned(access) && !routes.accesses.contains_key(&inst));
            chosen.push((inst, route));
            let distance = route.offset.wrapping_sub(check.offset);
            if route.base == check.base && distance < self.memory.capacity {
                has_start |= distance == 0;
                has_end |= distance + u32::from(access.bytes) >= check.bytes;
                // If a sum does not wrap, its bound is that of its base too.
                if has_end && !has_start && check.offset == 0 && distance.checked_add(self.first_address).is_some() {
                    (has_start, chosen.last_mut()?.1.tests_carry) = (true, true);
                }
            }
            if (has_start && has_end) || route.accessor.stores {
                break;
            }
        }
        let most = usize::from(!is_hot && !check.is_short);
        (has_start && has_end && aligned <= most).then(|| {
            for (inst, route) in chosen {
                routes.accesses.entry(inst).or_insert(route).tests_carry |= route.tests_carry;
            }
        })
    }
}
