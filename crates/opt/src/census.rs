//! Reports what optimization did to each of the module's bounds checks, using the origins of the remaining code.

use std::collections::BTreeMap;

use planish_ir::{Access, Exit, Function, Op, Origin, Space, Trap};

/// What became of a check, from cheapest to most costly. If the check was duplicated, the most costly fate counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// The check cannot fail, is covered by an earlier check, or never runs.
    Removed,
    /// The access itself faults.
    GuardPages,
    /// One test covers several checks, and this check runs only if that test fails.
    Shared,
    Kept,
}

/// The fate of each checked operator, by its offset in the module.
#[derive(Clone, Debug, Default)]
pub struct Census(pub BTreeMap<u32, Fate>);

impl Census {
    /// Lists the checks of unoptimized functions, each as [`Fate::Removed`] until a survivor is found.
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
