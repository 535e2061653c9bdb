//! The fixed runtime: the routines that talk to Linux, or follow pointers into other instances.
//!
//! Their code depends on nothing but the target, so the isolation check can match it byte for byte, and treat a call of
//! it as that of an import. Each routine has the C convention, takes and gives whole words, and uses no context. It must
//! be safe for any value of an argument that is [`Argument::Free`], within what [`Program::pointers`] and
//! [`Program::funcrefs`] say of it.

mod exceptions;
mod faults;
mod growth;
pub(crate) mod libc;
mod loans;
mod mapping;
mod references;
mod routine;
mod thread_stack;
mod trampoline;
mod types;
mod unit;

use planish_ir::{DataId, Landmark, Op, Program};
use planish_target::{Os, TargetSpec};

use self::faults::Faults;
pub use self::routine::{Part, Routine};
use self::unit::Unit;

/// One of a module's symbols for a routine, and what every call of it passes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoutineImport {
    pub routine: Routine,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// It differs from call to call.
    Free,
    Number(u64),
    /// The address at this offset from the context.
    State(i32),
    /// The pointer in the binding at this offset from the context.
    Bound(i32),
    /// The address of a table in the module's code.
    Data(DataId),
    Landmark(Landmark),
}

impl Part {
    /// The part, as a program that exports its routines. The target must have it.
    pub fn program(self, target: &TargetSpec, os: Os) -> Program {
        let mut unit = Unit::new(self, target.word, os);
        match (self, os) {
            (Part::Stack, _) => unit.routine(Routine::StackLimit, thread_stack::limit),
            (Part::Mapping, _) => mapping::define(&mut unit),
            (Part::Guard, Os::Linux(port)) => {
                let faults = Faults::define(&mut unit, port);
                mapping::define_guarded(&mut unit, faults);
            }
            (Part::Growth, Os::Linux(port)) => unit.routine(Routine::Grow, |emit, it| growth::grow(emit, port, it)),
            (Part::Sharing, _) => unit.routine(Routine::Share, references::share),
            (Part::Calls, _) => references::define_call_foreign(&mut unit),
            (Part::Types, _) => {
                unit.routine(Routine::HasType, types::has_type);
                unit.routine(Routine::HoldsType, types::holds_type);
            }
            (Part::Exceptions, _) => {
                unit.routine(Routine::SendException, exceptions::send);
                unit.routine(Routine::ReceiveException, exceptions::receive);
            }
            (Part::Tails, _) => trampoline::define(&mut unit),
            (Part::Stops, _) => unit.routine(Routine::IsStopped, loans::is_stopped),
            (Part::Loans, _) => {
                unit.routine(Routine::EnterHost, |emit, fuel| loans::count_host_call(emit, Op::Add, fuel));
                unit.routine(Routine::LeaveHost, |emit, fuel| loans::count_host_call(emit, Op::Sub, fuel));
                unit.routine(Routine::SettleLoans, loans::settle_abandoned);
            }
            (Part::Guard | Part::Growth, Os::BareMetal) => unreachable!("only Linux has {self:?}"),
        }
        unit.program
    }
}
