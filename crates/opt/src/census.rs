//! Finds what has become of the module's bounds checks, by the origins of what is left of them.

use std::collections::BTreeMap;

use planish_ir::{Access, Exit, Function, Op, Origin, Space, Trap};

/// Of an access that inlining has copied, the dearest fate counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// It cannot fail, an earlier check covers it, or it never runs.
    Removed,
    /// The access itself faults.
    GuardPages,
    /// One test covers it with others, and its own runs only if that fails.
    Shared,
    Kept,
}

/// The fate of each checked operator, by its offset in the module.
#[derive(Clone, Debug, Default)]
pub struct Census(pub BTreeMap<u32, Fate>);

impl Census {
    /// Takes the functions as the front end made them.
    pub fn of_checks<'a>(functions: impl Iterator<Item = &'a Function>) -> Census {
        let mut census = Census::default();
        for function in functions {
            let checks = function.values.values().filter(|inst| matches!(inst.op, Op::Bounds { .. }));
            let offsets = checks.filter_map(|inst| function.sites.offsets(inst.origin).next());
            census.0.extend(offsets.map(|offset| (offset, Fate::Removed)));
        }
        census
    }

    /// Notes the checks that an optimized function still has.
    pub fn find_survivors(&mut self, function: &Function) {
        let mut note = |origin: Origin, found: Fate| {
            if let Some(fate) = function.sites.offsets(origin).next().and_then(|offset| self.0.get_mut(&offset)) {
                *fate = found.max(*fate);
            }
        };
        let cold = function.cold_blocks();
        for (id, block) in &function.blocks {
            let explicit = if cold[id] { Fate::Shared } else { Fate::Kept };
            for inst in block.insts.iter().map(|&inst| &function.values[inst]) {
                match inst.op {
                    Op::TrapIf(Trap::MemoryOutOfBounds) => note(inst.origin, explicit),
                    Op::Load(Access { space: Space::Guarded, .. })
                    | Op::Store(Access { space: Space::Guarded, .. }) => {
                        note(inst.origin, Fate::GuardPages);
                    }
                    _ => {}
                }
            }
            if block.term.exit == Exit::Trap(Trap::MemoryOutOfBounds) {
                note(block.term.origin, explicit);
            }
        }
    }
}
