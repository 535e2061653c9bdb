//! Clusters loads. The core pipelines a load with the load right before it, which saves a cycle, unless the second's
//! address depends on the first.

use planish_mach::At;

use crate::inst::{Inst, Op};

const WINDOW: usize = 10;

fn is_load(inst: &Inst) -> bool {
    matches!(inst.op, Op::Load { .. }) && inst.when.is_none()
}

/// Whether `load` may trade places with `other`. It may sink below a check, but never rise above one.
fn can_pass(load: &Inst, other: &Inst, sinking: bool) -> bool {
    let allowed = match other.op {
        Op::Check { .. } | Op::Trap(..) => sinking,
        Op::Store { .. } | Op::StorePair { .. } | Op::FloatStore { .. } => false,
        Op::Call(..) | Op::Entry(_) => false,
        // An `it` block stays whole.
        _ => other.when.is_none(),
    };
    let (own, theirs) = (load.touched(), other.touched());
    allowed && (own.writes & (theirs.reads | theirs.writes)).is_empty() && (own.reads & theirs.writes).is_empty()
}

pub fn cluster_loads(insts: &mut [At<Inst>]) {
    let mut previous: Option<std::ops::Range<usize>> = None;
    for at in 0..insts.len() {
        if !is_load(&insts[at]) {
            continue;
        }
        let mut run = at..at + 1;
        if let Some(before) = previous.filter(|before| at - before.end <= WINDOW) {
            let between = &insts[before.end..at];
            let overlaps = (insts[before.end - 1].touched().writes & insts[at].touched().reads).is_empty();
            let sinks = |load: &At<Inst>| between.iter().all(|other| can_pass(load, other, true));
            if between.is_empty() || (overlaps && between.iter().all(|other| can_pass(&insts[at], other, false))) {
                insts[before.end..=at].rotate_right(1);
                run = before.start..before.end + 1;
            } else if overlaps && before.len() <= WINDOW && insts[before.clone()].iter().all(sinks) {
                insts[before.start..at].rotate_left(before.len());
                run = at - before.len()..at + 1;
            }
        }
        previous = Some(run);
    }
}
