//! The conventions: how the code is entered, how it may leave, and the calls that are not followed.

use planish_object::record::{self, Place};
use planish_smt::Term;

use super::bus::Access;
use super::{CONTEXT, Entry, Machine, State, aligned_variable, first_field};
use crate::subject::{Field, is_convention};
use crate::thumb::{Bus, Cpu, FIRST_SINGLE, LR, PC, REGISTERS, SP};
use crate::wasm::Signature;
use crate::world::{Ending, divide, word};

/// The core registers that a C function need not keep.
const C_CLOBBERS: u16 = 0b101_0000_0000_1111;

/// The routine that ends a call from the host, with a trap's code in r0.
const LEAVE: &str = "leave";
const TRAP_HANDLER: &str = "planish_trap_handler";

/// What one of the compiler's routines is taken to do. They have loops.
#[derive(Clone, Copy)]
enum Routine {
    Divide { signed: bool, remainder: bool },
    Copy,
    Fill,
}

impl Routine {
    fn named(name: &str) -> Option<Routine> {
        Some(match name {
            "i64_div_u" | "i64_div_s" | "i64_rem_u" | "i64_rem_s" => {
                Routine::Divide { signed: name.ends_with('s'), remainder: name.contains("rem") }
            }
            "copy" | "copy_tiny" => Routine::Copy,
            "fill" | "fill_tiny" => Routine::Fill,
            _ => return None,
        })
    }

    fn signature(self) -> Signature {
        match self {
            Routine::Divide { .. } => Signature { params: vec![64; 2], results: vec![64] },
            Routine::Copy | Routine::Fill => Signature { params: vec![32; 3], results: vec![] },
        }
    }
}

/// Where the AAPCS puts integers of these widths.
fn c_places(widths: impl IntoIterator<Item = u32>) -> Vec<Vec<Place>> {
    let (mut register, mut offset) = (0u32, 0u32);
    let place = |width: u32| {
        let words = width / 32;
        register = register.next_multiple_of(words) + words;
        if register <= 4 {
            return (register - words..register).map(|register| Place::Core(register as u8)).collect();
        }
        offset = offset.next_multiple_of(4 * words) + 4 * words;
        (offset - 4 * words..offset).step_by(4).map(Place::Stack).collect()
    };
    widths.into_iter().map(place).collect()
}

/// A function's form in the C interface.
struct CForm {
    /// The instance if the ABI passes it, the parameters, and the pointers to results.
    params: Vec<Vec<Place>>,
    /// The trap's code if the ABI returns it, or else a sole result.
    results: Vec<Vec<Place>>,
    /// The widths of the results that go through pointers.
    stored: Vec<u32>,
}

impl CForm {
    fn new(signature: &Signature, is_direct: bool) -> CForm {
        let stored = if is_direct && signature.results.len() == 1 { Vec::new() } else { signature.results.clone() };
        let instance = (!is_direct).then_some(32);
        let params =
            c_places(instance.into_iter().chain(signature.params.iter().copied()).chain(stored.iter().map(|_| 32)));
        let returned = instance.or(signature.results.first().copied().filter(|_| stored.is_empty()));
        CForm { params, results: c_places(returned), stored }
    }
}

/// The bytes of stack that these places take.
fn stack_bytes<'p>(places: impl IntoIterator<Item = &'p Vec<Place>>) -> u32 {
    let end = |place: &Place| if let Place::Stack(offset) = place { offset + 4 } else { 0 };
    places.into_iter().flatten().map(end).max().unwrap_or(0)
}

impl<'a> Machine<'a> {
    fn signature(&self, function: u32) -> &'a Signature {
        self.subject.module.signature(function).expect("only integer functions are entered or called")
    }

    fn access<'m>(&'m mut self, state: &'m mut State) -> Access<'m, 'a> {
        let offset = (state.cpu.registers[PC] - self.bases.text).as_constant().map_or(0, |next| next as u32 - 4);
        Access { machine: self, state, offset }
    }

    fn read(&mut self, state: &mut State, places: &[Vec<Place>]) -> Vec<Term> {
        let cpu = state.cpu.clone();
        let mut read = |place: &Place| match *place {
            Place::Core(register) => cpu.registers[usize::from(register)],
            Place::Stack(offset) => self.access(state).load(&cpu, cpu.registers[SP].plus(offset.into()), 4),
        };
        let passed = places.iter().filter(|words| !words.is_empty());
        passed.map(|words| Term::join(&words.iter().map(&mut read).collect::<Vec<_>>())).collect()
    }

    fn write(&mut self, state: &mut State, places: &[Vec<Place>], values: &[Term]) {
        let cpu = state.cpu.clone();
        for (words, value) in places.iter().zip(values) {
            for (&place, part) in words.iter().zip((0..).map(|at| value.slice(32 * at, 32))) {
                match place {
                    Place::Core(register) => state.cpu.registers[usize::from(register)] = part,
                    Place::Stack(offset) => self.access(state).store(&cpu, cpu.registers[SP].plus(offset.into()), part),
                }
            }
        }
    }

    /// Passes the arguments, and gives the place where the code starts.
    pub(super) fn enter(&mut self, state: &mut State, args: &[Term]) -> u32 {
        let Entry::Export(start) = self.entry else {
            let own = &self.subject.object.record.functions[&self.function];
            self.incoming = stack_bytes(own.params.iter().chain(&own.results));
            self.write(state, &own.params, args);
            if own.uses_context {
                state.cpu.registers[CONTEXT] = self.bases.context;
            }
            return own.offset;
        };
        let form = CForm::new(self.signature(self.function), self.subject.is_direct);
        for (index, &width) in form.stored.iter().enumerate() {
            self.bases.results.push((aligned_variable(&format!("pointer {index}"), 2), width));
            state.results.push(Term::variable(width, &format!("former result {index}")));
        }
        let instance = (!self.subject.is_direct).then_some(self.bases.instance);
        let pointers = self.bases.results.iter().map(|&(pointer, _)| pointer);
        let values: Vec<Term> = instance.into_iter().chain(args.iter().copied()).chain(pointers).collect();
        self.incoming = stack_bytes(&form.params);
        self.write(state, &form.params, &values);
        start
    }

    fn end(&mut self, state: State, trap: Term, results: Vec<Term>) {
        Ending { path: state.path, trap, results, store: state.store }.add_to(&mut self.outcome.ending);
    }

    fn require_unwind_field(&mut self, state: &State) {
        if let Some((&offset, _)) = self.subject.fields.iter().find(|&(_, &field)| field == Field::Unwind) {
            self.fault_unless(
                &state.path,
                state.fields[&offset].equals(first_field(offset)),
                "loses the frame to unwind to",
            );
        }
    }

    /// Ends a path that has gone back to its caller.
    pub(super) fn returned(&mut self, mut state: State) {
        let own = self.subject.object.record.functions.get(&self.function).filter(|_| self.entry == Entry::Private);
        for register in (0..REGISTERS).filter(|&register| is_kept(register, own.map_or(C_CLOBBERS, |own| own.clobbers)))
        {
            let kept = state.cpu.registers[register].equals(self.first.registers[register]);
            let name =
                if register < FIRST_SINGLE { format!("r{register}") } else { format!("s{}", register - FIRST_SINGLE) };
            self.fault_unless(
                &state.path,
                kept,
                format!("does not restore {}", if register == SP { "sp" } else { &name }),
            );
        }
        self.require_unwind_field(&state);
        if let Some(own) = own {
            let results = self.read(&mut state, &own.results);
            return self.end(state, word(0), results);
        }
        let form = CForm::new(self.signature(self.function), self.subject.is_direct);
        let mut results = self.read(&mut state, &form.results);
        let trap = if self.subject.is_direct { word(0) } else { results.remove(0) };
        results.extend(&state.results);
        self.end(state, trap, results);
    }

    /// Ends a path that has given up the call with a trap's code in r0.
    fn trapped(&mut self, state: State) {
        let trap = state.cpu.registers[0];
        self.fault_unless(&state.path, !trap.is_zero(), "traps with no code");
        if self.entry == Entry::Private {
            let may_trap = self.subject.object.record.functions[&self.function].may_trap;
            self.fault_unless(&state.path, Term::truth(may_trap), "traps, though its callers are told that it cannot");
            self.require_unwind_field(&state);
            if !self.subject.is_direct {
                self.require_context(&state);
            }
        }
        self.end(state, trap, Vec::new());
    }

    fn require_context(&mut self, state: &State) {
        self.fault_unless(&state.path, state.cpu.registers[CONTEXT].equals(self.bases.context), "loses the context");
    }

    /// Whether the code that starts here is not simply run.
    pub(super) fn is_summarized(&self, offset: u32) -> bool {
        let subject = self.subject;
        subject.function_at.get(&offset).is_some_and(|&function| subject.callees[function as usize].is_opaque)
            || subject.routine_at.get(&offset).is_some_and(|name| name == LEAVE || Routine::named(name).is_some())
    }

    /// An export runs the code that unwinds, so a private function need only reach it.
    fn leave(&mut self, mut state: State) {
        match (self.entry, self.subject.object.record.routines.get(LEAVE)) {
            (Entry::Private, _) => self.trapped(state),
            (Entry::Export(_), Some(leave)) => {
                state.frames.clear();
                self.descend(state, u32::MAX, leave.offset, None);
            }
            (Entry::Export(_), None) => self.fault(&state.path, "has no code to unwind a trap"),
        }
    }

    /// Forgets what a callee may destroy, and gives the address that it returns to.
    fn clobber(&mut self, state: &mut State, clobbers: u16, stack_bytes: u32) -> Term {
        let (before, fresh) = (state.cpu.clone(), self.unknown());
        state.cpu = Cpu::unknown(&format!("{fresh:?}"));
        for register in (0..REGISTERS).filter(|&register| is_kept(register, clobbers) || register == PC) {
            state.cpu.registers[register] = before.registers[register];
        }
        for offset in (0..stack_bytes).step_by(4) {
            let value = self.unknown();
            self.write(state, &[vec![Place::Stack(offset)]], &[value]);
        }
        before.registers[LR]
    }

    fn clobber_for(&mut self, state: &mut State, callee: &record::Function) -> Term {
        if callee.uses_context {
            self.require_context(state);
        }
        self.clobber(state, callee.clobbers, stack_bytes(callee.params.iter().chain(&callee.results)))
    }

    pub(super) fn call_summarized(&mut self, mut state: State, place: u32, offset: u32) {
        let subject = self.subject;
        let Some(&function) = subject.function_at.get(&offset) else {
            let name = &subject.routine_at[&offset];
            return match Routine::named(name) {
                Some(routine) => self.call_routine(state, place, name, routine),
                None => self.leave(state),
            };
        };
        if subject.module.signature(function).is_none() {
            return self.gap(&state.path, "calls a function that uses values other than integers");
        }
        let callee = &subject.object.record.functions[&function];
        let args = self.read(&mut state, &callee.params);
        let returned = self.outcome.trace.call(subject, &state.path, &mut state.store, function, args);
        let back = self.clobber_for(&mut state, callee);
        let mut unwound = state.clone();
        if unwound.path.assume(!returned.trap.is_zero()) {
            self.clobber(&mut unwound, u16::MAX, 0);
            unwound.cpu.registers[0] = returned.trap;
            if subject.is_direct { self.trapped(unwound) } else { self.leave(unwound) }
        }
        state.path.assume(returned.trap.is_zero());
        self.write(&mut state, &callee.results, &returned.results);
        self.jump(state, place, back, false)
    }

    fn call_routine(&mut self, mut state: State, place: u32, name: &str, routine: Routine) {
        let callee = &self.subject.object.record.routines[name];
        if !is_convention(callee, &routine.signature()) || callee.params.iter().any(Vec::is_empty) {
            return self.gap(&state.path, format!("calls the routine {name}, whose convention is not as expected"));
        }
        self.outcome.routines.insert(format!("planish.{name}"));
        let args = self.read(&mut state, &callee.params);
        let back = self.clobber_for(&mut state, callee);
        if let Routine::Divide { signed, remainder } = routine {
            self.fault_unless(&state.path, !args[1].is_zero(), format!("passes a divisor of 0 to {name}"));
            self.write(&mut state, &callee.results, &[divide(signed, remainder, args[0], args[1])]);
            return self.jump(state, place, back, false);
        }
        let ([to, from], bytes) = ([args[0], args[1]].map(|pointer| pointer - self.bases.context), args[2]);
        let is_copy = matches!(routine, Routine::Copy);
        let fits = state.store.contains(to, bytes) & Term::truth(is_copy).implies(state.store.contains(from, bytes));
        self.fault_unless(&state.path, bytes.is_zero() | fits, format!("has {name} reach outside linear memory"));
        if !is_copy {
            self.outcome.trace.fill(&mut state.store, to, args[1], bytes);
        } else if let Err(obstacle) = self.outcome.trace.copy(&mut state.store, to, from, bytes) {
            return self.gap(&state.path, obstacle);
        }
        self.jump(state, place, back, false)
    }

    /// Calls what the linker puts in place of a symbol.
    pub(super) fn call_outside(&mut self, mut state: State, place: u32, symbol: &str) {
        let subject = self.subject;
        if self.entry != Entry::Private {
            self.fault_unless(&state.path, state.cpu.registers[SP].slice(0, 3).is_zero(), "calls C with sp unaligned");
        }
        if subject.is_direct && symbol == TRAP_HANDLER {
            return self.trapped(state);
        }
        let Some(&function) = subject.imports.get(symbol).filter(|&&it| subject.module.signature(it).is_some()) else {
            return self.gap(&state.path, format!("calls {symbol}, which is not modelled"));
        };
        let form = CForm::new(self.signature(function), subject.is_direct);
        let mut args = self.read(&mut state, &form.params);
        let pointers = args.split_off(args.len() - form.stored.len());
        if !subject.is_direct {
            self.fault_unless(
                &state.path,
                args.remove(0).equals(self.bases.instance),
                "gives an import another instance",
            );
        }
        let returned = self.outcome.trace.call(subject, &state.path, &mut state.store, function, args);
        let back = self.clobber(&mut state, C_CLOBBERS, stack_bytes(&form.params));
        let cpu = state.cpu.clone();
        for (pointer, result) in pointers.into_iter().zip(&returned.results) {
            self.access(&mut state).require_aligned(pointer);
            for from in (0..result.width()).step_by(32) {
                self.access(&mut state).store(&cpu, pointer.plus((from / 8).into()), result.slice(from, 32));
            }
        }
        self.write(
            &mut state,
            &form.results,
            if subject.is_direct { &returned.results } else { std::slice::from_ref(&returned.trap) },
        );
        self.jump(state, place, back, false)
    }
}

/// Whether a function must leave a register as it found it, if these are the core registers that it need not.
fn is_kept(register: usize, clobbers: u16) -> bool {
    match register {
        SP | CONTEXT => true,
        LR | PC => false,
        ..FIRST_SINGLE => clobbers >> register & 1 == 0,
        _ => register >= FIRST_SINGLE + 16,
    }
}
