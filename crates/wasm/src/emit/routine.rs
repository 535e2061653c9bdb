//! Calls of the fixed runtime.

use planish_ir::{Op, Symbol, Value};

use super::Emitter;
use crate::fixed::Argument;
use crate::plan::routines::Service;

impl Emitter<'_> {
    /// `free` are the arguments that the service's symbol does not fix. The result is a word.
    pub fn call_routine(&mut self, service: Service, free: &[Value]) -> Value {
        let ((op, args), pointer) = (self.prepare_routine(service, free), self.pointer);
        self.call(op, &args, &[pointer])[0]
    }

    /// The operation and the arguments of such a call.
    pub fn prepare_routine(&mut self, service: Service, free: &[Value]) -> (Op, Vec<Value>) {
        let ((id, import), mut free) = (&self.plan.routines[&service], free.iter());
        let value = |&argument: &Argument| match argument {
            Argument::Free => *free.next().expect("each free argument is given"),
            _ => self.fixed_argument(argument),
        };
        (Op::Call(*id), import.arguments.iter().map(value).collect())
    }

    pub fn fixed_argument(&mut self, argument: Argument) -> Value {
        let pointer = self.pointer;
        match argument {
            Argument::Free => unreachable!("only a call knows that"),
            Argument::Number(number) => self.word(number),
            Argument::State(offset) => self.state_address(offset),
            Argument::Bound(binding) => self.load_fixed_field(binding),
            Argument::Data(data) => self.address(Symbol::Data(data)),
            Argument::Landmark(landmark) => self.function.floating(Op::Landmark(landmark), pointer),
        }
    }
}
