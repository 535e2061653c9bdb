//! The conventions: how the code is entered, how it may leave, and the calls that are not followed.

use planish_object::record::{self, Place};
use planish_smt::Term;

use super::bus::Access;
use super::routines::Routine;
use super::{CONTEXT, Entry, State, ThumbExecutor, first_field};
use crate::instance::Field;
use crate::thumb::{Bus, Cpu, FIRST_SINGLE, LR, PC, REGISTERS, SP};
use crate::wasm::Signature;
use crate::world::{Ending, Target, aligned_variable, word};

/// The core registers that a C function need not keep.
pub const C_CLOBBERS: u16 = 0b101_0000_0000_1111;

/// The routine that ends a call from the host, with a trap's code in r0.
const LEAVE: &str = "leave";
/// The routine that a trap runs first, if the module has state to restore.
const CLEAN_UP: &str = "clean_up";
const TRAP_HANDLER: &str = "planish_trap_handler";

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
struct CSignature {
    /// The instance if the ABI passes it, the parameters, and the pointers to results.
    params: Vec<Vec<Place>>,
    /// The trap's code if the ABI returns it, or else a sole result.
    results: Vec<Vec<Place>>,
    /// The widths of the results that go through pointers.
    stored: Vec<u32>,
}

impl CSignature {
    fn new(signature: &Signature, is_direct: bool) -> CSignature {
        let stored = if is_direct && signature.results.len() == 1 { Vec::new() } else { signature.results.clone() };
        let instance = (!is_direct).then_some(32);
        let params =
            c_places(instance.into_iter().chain(signature.params.iter().copied()).chain(stored.iter().map(|_| 32)));
        let returned = instance.or(signature.results.first().copied().filter(|_| stored.is_empty()));
        CSignature { params, results: c_places(returned), stored }
    }
}

/// The bytes of stack that these places take.
fn stack_bytes<'p>(places: impl IntoIterator<Item = &'p Vec<Place>>) -> u32 {
    let end = |place: &Place| if let Place::Stack(offset) = place { offset + 4 } else { 0 };
    places.into_iter().flatten().map(end).max().unwrap_or(0)
}

impl<'a> ThumbExecutor<'a> {
    fn signature(&self, function: u32) -> &'a Signature {
        self.subject.module.signature(function).expect("only integer functions are entered or called")
    }

    pub(super) fn access<'m>(&'m mut self, state: &'m mut State) -> Access<'m, 'a> {
        let offset = (state.cpu.registers[PC] - self.bases.text).as_constant().map_or(0, |next| next as u32 - 4);
        Access { machine: self, state, offset }
    }

    pub(super) fn read(&mut self, state: &mut State, places: &[Vec<Place>]) -> Vec<Term> {
        let cpu = state.cpu.clone();
        let mut read = |place: &Place| match *place {
            Place::Core(register) => cpu.registers[usize::from(register)],
            Place::Stack(offset) => self.access(state).load(cpu.registers[SP].plus(offset.into()), 4),
        };
        let passed = places.iter().filter(|words| !words.is_empty());
        passed.map(|words| Term::join(&words.iter().map(&mut read).collect::<Vec<_>>())).collect()
    }

    pub(super) fn write(&mut self, state: &mut State, places: &[Vec<Place>], values: &[Term]) {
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
        let form = CSignature::new(self.signature(self.function), self.subject.is_direct);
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
        if let Some((&offset, _)) = self.subject.instance.fields.iter().find(|&(_, &field)| field == Field::Unwind) {
            self.fault_unless(
                &state.path,
                state.fields[&offset].equals(first_field(offset)),
                "loses the frame to unwind to",
            );
        }
        let noted = self.subject.instance.fields.iter().filter(|&(_, &field)| field == Field::AtEntry);
        let is_private = self.entry == Entry::Private;
        for (&offset, _) in noted.filter(|_| is_private) {
            let is_kept = state.fields[&offset].equals(first_field(offset));
            self.fault_unless(&state.path, is_kept, "loses the stack pointer that a trap puts back");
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
        let form = CSignature::new(self.signature(self.function), self.subject.is_direct);
        let mut results = self.read(&mut state, &form.results);
        let trap = if self.subject.is_direct { word(0) } else { results.remove(0) };
        results.extend(&state.results);
        self.end(state, trap, results);
    }

    /// Ends a path that has given up the call with a trap's code in r0.
    fn trapped(&mut self, state: State) {
        self.assume_fuel_lasts(&state);
        let trap = state.cpu.registers[0];
        self.fault_unless(&state.path, !trap.is_zero(), "traps with no code");
        if self.entry == Entry::Private {
            let may_trap = self.subject.object.record.functions[&self.function].may_trap;
            self.fault_unless(&state.path, Term::truth(may_trap), "traps, though its callers are told that it cannot");
            self.require_unwind_field(&state);
            if !self.subject.is_direct || self.cleans_up() {
                self.require_context(&state);
            }
        }
        self.end(state, trap, Vec::new());
    }

    fn cleans_up(&self) -> bool {
        self.subject.object.record.routines.contains_key(CLEAN_UP)
    }

    fn require_context(&mut self, state: &State) {
        self.fault_unless(&state.path, state.cpu.registers[CONTEXT].equals(self.bases.context), "loses the context");
    }

    /// Whether a call of the code at this offset is modelled by a summary instead of being executed. An import's stub
    /// is always executed, up to its call of the host.
    pub(super) fn is_summarized(&self, offset: u32) -> bool {
        let subject = self.subject;
        let is_opaque =
            |&function: &u32| subject.callees[function as usize].is_opaque && !subject.module.is_imported(function);
        let is_known = |name: &String| {
            name == LEAVE || (name == CLEAN_UP && self.entry == Entry::Private) || Routine::named(name).is_some()
        };
        subject.function_at.get(&offset).is_some_and(is_opaque) || subject.routine_at.get(&offset).is_some_and(is_known)
    }

    /// Ends a path that traps. The unwinding code is executed when an export is verified, so a private function need
    /// only reach it.
    fn leave(&mut self, mut state: State, routine: &str) {
        match (self.entry, self.subject.object.record.routines.get(routine)) {
            (Entry::Private, _) => self.trapped(state),
            (Entry::Export(_), Some(leave)) => {
                self.assume_fuel_lasts(&state);
                state.frames.clear();
                self.descend(state, u32::MAX, leave.offset, None);
            }
            (Entry::Export(_), None) => self.fault(&state.path, "has no code to unwind a trap"),
        }
    }

    /// Makes everything that a callee may overwrite unknown. Returns the callee's return address.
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

    /// The same, for a callee outside the instance, which may call back into it.
    pub(super) fn clobber_by_call(&mut self, state: &mut State, clobbers: u16, stack_bytes: u32) -> Term {
        self.forget_scratch(state);
        for (&offset, _) in self.subject.instance.fields.iter().filter(|&(_, &field)| field == Field::AtEntry) {
            let overwritten = self.unknown();
            state.fields.insert(offset, overwritten);
        }
        self.clobber(state, clobbers, stack_bytes)
    }

    fn forget_scratch(&mut self, state: &mut State) {
        state.fields.retain(|offset, _| self.subject.instance.fields[offset] != Field::Scratch);
        self.find_fuel(state);
    }

    pub(super) fn clobber_for(&mut self, state: &mut State, callee: &record::Function) -> Term {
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
                None if name == LEAVE && self.entry == Entry::Private && self.cleans_up() => {
                    self.fault(&state.path, "leaves on a trap with nothing put back")
                }
                None => self.leave(state, name),
            };
        };
        if subject.module.signature(function).is_none() {
            return self.gap(&state.path, "calls a function that uses values other than integers");
        }
        let callee = &subject.object.record.functions[&function];
        let args = self.read(&mut state, &callee.params);
        self.call_private(state, place, callee, Target::Function(function), args);
    }

    /// Calls one of the module's functions, and goes on as it returns or as it traps.
    pub(super) fn call_private(
        &mut self,
        mut state: State,
        place: u32,
        callee: &record::Function,
        target: Target,
        args: Vec<Term>,
    ) {
        let subject = self.subject;
        let returned = self.outcome.trace.call(subject, &state.path, &mut state.store, target, args);
        self.forget_scratch(&mut state);
        let back = self.clobber_for(&mut state, callee);
        let mut unwound = state.clone();
        if unwound.path.assume(!returned.trap.is_zero()) {
            self.clobber(&mut unwound, u16::MAX, 0);
            unwound.cpu.registers[0] = returned.trap;
            match (self.cleans_up(), subject.is_direct) {
                (true, _) => self.leave(unwound, CLEAN_UP),
                (false, true) => self.trapped(unwound),
                (false, false) => self.leave(unwound, LEAVE),
            }
        }
        state.path.assume(returned.trap.is_zero());
        self.write(&mut state, &callee.results, &returned.results);
        self.jump(state, place, back, false)
    }

    pub(super) fn require_aligned_stack(&mut self, state: &State) {
        if self.entry != Entry::Private {
            self.fault_unless(&state.path, state.cpu.registers[SP].slice(0, 3).is_zero(), "calls C with sp unaligned");
        }
    }

    /// Stores what C gives back through a pointer.
    pub(super) fn store_words(&mut self, state: &mut State, pointer: Term, value: Term) {
        let cpu = state.cpu.clone();
        self.access(state).require_aligned(pointer);
        for from in (0..value.width()).step_by(32) {
            self.access(state).store(&cpu, pointer.plus((from / 8).into()), value.slice(from, 32));
        }
    }

    /// Calls what the linker puts in place of a symbol.
    pub(super) fn call_outside(&mut self, mut state: State, place: u32, symbol: &str) {
        let subject = self.subject;
        self.require_aligned_stack(&state);
        if subject.is_direct && symbol == TRAP_HANDLER {
            return self.trapped(state);
        }
        if symbol == crate::elf::CALL_FOREIGN {
            return self.call_foreign(state, place);
        }
        let Some(&function) = subject.imports.get(symbol).filter(|&&it| subject.module.signature(it).is_some()) else {
            return self.gap(&state.path, format!("calls {symbol}, which is not modelled"));
        };
        let form = CSignature::new(self.signature(function), subject.is_direct);
        let mut args = self.read(&mut state, &form.params);
        let pointers = args.split_off(args.len() - form.stored.len());
        if !subject.is_direct {
            self.fault_unless(
                &state.path,
                args.remove(0).equals(self.bases.instance),
                "gives an import another instance",
            );
        }
        let returned =
            self.outcome.trace.call(subject, &state.path, &mut state.store, Target::Function(function), args);
        let back = self.clobber_by_call(&mut state, C_CLOBBERS, stack_bytes(&form.params));
        for (pointer, &result) in pointers.into_iter().zip(&returned.results) {
            self.store_words(&mut state, pointer, result);
        }
        self.write(
            &mut state,
            &form.results,
            if subject.is_direct { &returned.results } else { std::slice::from_ref(&returned.trap) },
        );
        self.jump(state, place, back, false)
    }
}

/// Whether a function must preserve a register, given the core registers that it may overwrite.
fn is_kept(register: usize, clobbers: u16) -> bool {
    match register {
        SP | CONTEXT => true,
        LR | PC => false,
        ..FIRST_SINGLE => clobbers >> register & 1 == 0,
        _ => register >= FIRST_SINGLE + 16,
    }
}
