//! Turns a fault in the guard pages of linear memory into a trap, and passes every other signal on.
//!
//! The handler is installed while any instance of the object is live. Objects with live instances are on one list, so
//! each can unlink its handler from under another object's. A handler that the host has installed over stays in place,
//! since the host's may chain to it.
//!
//! The host's handler may also not chain, so ours is installed again when the count of live instances next leaves zero.
//! Each installation is a generation, with its own entry point and its own record of the previous action. With a single
//! record, a host handler that does chain would form a cycle.

use planish_ir::{
    Block, Convention, DataContents, DataId, Edge, FuncId, Linkage, Memories, Op, SigId, Signature, Space, Symbol,
    Type, Value,
};
use planish_target::LinuxPort;

use super::Routine;
use super::libc::Libc;
use super::mapping::is_sealed;
use super::unit::{Unit, Writer};
use crate::linux::{
    ADDRESS_BITS, MUTEX_BYTES, SA_FLAGS, SA_HANDLER, SA_MASK, SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SA_SIGINFO,
    SI_ADDR, SI_CODE, SIG_BLOCK, SIG_DFL, SIG_IGN, SIGACTION_BYTES, SIGBUS, SIGSEGV, SIGSET_BYTES,
};
use crate::plan::descriptor::{mapping, memory};

/// The function that returns the mutex which guards changes of handlers. The list's head follows the mutex. The symbol
/// is weak, so all objects in a program share it. They read each other's state, so a new layout needs a new symbol.
const LOCK: &str = "planish_fault_lock";
const FIRST: i32 = MUTEX_BYTES as i32;

/// Once this many generations lie under other handlers, those handlers are assumed to chain.
const GENERATIONS: u32 = 8;

/// Each signal's chain holds the previous `struct sigaction` of each generation, and then the number of generations
/// that are installed.
const RECORD_BYTES: u32 = SIGACTION_BYTES.next_power_of_two();
const INSTALLED: i32 = (GENERATIONS * RECORD_BYTES) as i32;
const CHAIN_BYTES: u32 = GENERATIONS * RECORD_BYTES + 8;

/// The object's state: the next on the list, a count of live instances, and then the chain of each signal.
const NEXT: i32 = 0;
const LIVE: i32 = 8;
const SIGNALS: [(u32, u32); 2] = [(SIGSEGV, 16), (SIGBUS, 16 + CHAIN_BYTES)];
const STATE_BYTES: u32 = 16 + 2 * CHAIN_BYTES;

/// A guarded mapping is longer than a region, so no two start in the same one, and it touches three at most.
const REGION_BITS: u32 = Memories::GUARDED_BYTES.ilog2();
const REGIONS: u32 = 1 << (ADDRESS_BITS - REGION_BITS);

/// An entry of [`Faults::owners`].
const OWNER_CONTEXT: i32 = 0;
const OWNER_RECORD: i32 = 8;
const OWNER_BYTES: u32 = 16;

const HANDLER_PARAMS: [Type; 3] = [Type::I32, Type::I64, Type::I64];

#[derive(Clone, Copy)]
pub struct Faults {
    state: DataId,
    /// By region of the address space, the context of the instance whose memory starts there, and that memory's record.
    /// It tells the handler, with no lock, whether a register holds a context or junk.
    owners: DataId,
    lock: FuncId,
    /// The entry of each generation.
    handlers: DataId,
    /// [`Routine::UnmapGuarded`], on which the seals of records depend.
    pub unmap: FuncId,
}

impl Faults {
    /// Defines the handler.
    pub fn define(unit: &mut Unit, port: LinuxPort) -> Faults {
        let [state, mutex, owners] =
            [("state", STATE_BYTES), ("mutex", MUTEX_BYTES + 8), ("owners", REGIONS * OWNER_BYTES)]
                .map(|(name, bytes)| unit.add_data(name, DataContents::Reserved(bytes), 16));
        let signature =
            |params: &[Type], results| Signature { params: params.into(), results, convention: Convention::C };
        let lock = unit.declare(LOCK.to_owned(), signature(&[], vec![Type::I64]), Linkage::Weak);
        unit.define(lock, |emit, []| {
            let mutex = emit.address(Symbol::Data(mutex));
            emit.ret(&[mutex]);
        });
        let any_handler = unit.program.signatures.push(signature(&HANDLER_PARAMS, vec![]));
        let handle = unit.declare_local("handle", &[&HANDLER_PARAMS[..], &[Type::I32]].concat(), &[]);
        let entries = (0..GENERATIONS).map(|generation| {
            let entry = unit.declare_local(&format!("handler{generation}"), &HANDLER_PARAMS, &[]);
            unit.define(entry, |emit, [signal, info, registers]| {
                let generation = emit.i32(generation);
                emit.call(Op::Call(handle), &[signal, info, registers, generation], &[]);
                emit.ret(&[]);
            });
            Some(entry)
        });
        let entries = DataContents::Functions(entries.collect());
        let (handlers, unmap) = (unit.add_data("handlers", entries, 4), unit.declare_routine(Routine::UnmapGuarded));

        let faults = Faults { state, owners, lock, handlers, unmap };
        unit.define(handle, |emit, [signal, info, registers, generation]| {
            let code = emit.load_at(Space::Indirect, Type::I32, info, SI_CODE);
            let zero = emit.i32(0);
            let was_sent = emit.binary(Op::LeS, code, zero);
            let foreign = emit.function.add_block(&[]);
            emit.leave_if(was_sent, Edge::new(foreign, &[]));
            faults.resume_at_stub(emit, port, [info, registers], foreign);
            emit.block = foreign;
            faults.pass_on(emit, any_handler, &[signal, info, registers], generation, was_sent);
        });
        faults
    }

    /// Makes faults in a new mapping trap, in the instance that has this context.
    pub fn watch(self, emit: &mut Writer, base: Value, context: Value, record: Value) {
        let slot = owner_slot(emit, self.owners, base, 0);
        emit.store_at(Space::Indirect, slot, OWNER_RECORD, record);
        emit.store_at(Space::Indirect, slot, OWNER_CONTEXT, context);
        self.count_under_lock(emit, Op::Add, |emit, live, head| {
            let is_first = emit.binary_with(Op::Eq, live, 1);
            emit.when(is_first, |emit| {
                let (state, others) = (self.state_at(emit, 0), emit.load_at(Space::Indirect, Type::I64, head, NEXT));
                emit.store_at(Space::Indirect, state, NEXT, others);
                emit.store_at(Space::Indirect, head, NEXT, state);
            });
            SIGNALS.into_iter().for_each(|(signal, chain)| self.install(emit, signal, chain, live));
        });
    }

    /// Undoes [`Faults::watch`], before the mapping's addresses can go to another instance.
    pub fn unwatch(self, emit: &mut Writer, base: Value) {
        let (slot, none) = (owner_slot(emit, self.owners, base, 0), emit.word(0));
        emit.store_at(Space::Indirect, slot, OWNER_CONTEXT, none);
        self.count_under_lock(emit, Op::Sub, |emit, live, head| {
            let was_last = emit.binary_with(Op::Eq, live, 0);
            emit.when(was_last, |emit| {
                let state = self.state_at(emit, 0);
                each_object(emit, head, |emit, link, object| {
                    let is_this = emit.binary(Op::Eq, object, state);
                    emit.when(is_this, |emit| {
                        let others = emit.load_at(Space::Indirect, Type::I64, state, NEXT);
                        emit.store_at(Space::Indirect, link, NEXT, others);
                    });
                });
                SIGNALS.into_iter().for_each(|(signal, chain)| self.uninstall(emit, head, signal, chain));
            });
        });
    }

    fn state_at(self, emit: &mut Writer, offset: u32) -> Value {
        let state = emit.address(Symbol::Data(self.state));
        emit.binary_with(Op::Add, state, offset.into())
    }

    /// Steps the count of live instances, and gives it to `then`, with the address of the list's head.
    fn count_under_lock(self, emit: &mut Writer, step: Op, then: impl FnOnce(&mut Writer, Value, Value)) {
        let mutex = emit.call(Op::Call(self.lock), &[], &[Type::I64]);
        emit.call_libc(Libc::MutexLock, &mutex);
        let state = emit.address(Symbol::Data(self.state));
        let before = emit.load_at(Space::Indirect, Type::I32, state, LIVE);
        let live = emit.binary_with(step, before, 1);
        emit.store_at(Space::Indirect, state, LIVE, live);
        let head = emit.binary_with(Op::Add, mutex[0], FIRST as u64);
        then(emit, live, head);
        emit.call_libc(Libc::MutexUnlock, &mutex);
    }

    fn handler(self, emit: &mut Writer, generation: Value) -> Value {
        emit.inst(Op::TableEntry(self.handlers), Type::I64, &[generation])
    }

    /// Installs a generation, unless one is the current handler. While other instances are live, any later handler is
    /// required to chain, so then this only repairs a reset to `SIG_DFL` or `SIG_IGN`.
    fn install(self, emit: &mut Writer, signal: u32, chain: u32, live: Value) {
        let (signal, chain, null, zero) = (emit.i32(signal), self.state_at(emit, chain), emit.word(0), emit.i32(0));
        let (done, put) = (emit.function.add_block(&[]), emit.function.add_block(&[Type::I32]));
        let (action, current) = current_action(emit, signal);
        let is_reset = emit.binary_with(Op::LeU, current, SIG_IGN);
        emit.leave_if(is_reset, Edge::new(put, &[zero]));
        let is_first = emit.binary_with(Op::Eq, live, 1);
        emit.continue_if(is_first, Edge::new(done, &[]));
        let installed = emit.load_at(Space::Indirect, Type::I32, chain, INSTALLED);
        emit.repeat(installed, |emit, generation| {
            let (ours, record) = (self.handler(emit, generation), emit.index(chain, generation, RECORD_BYTES));
            let is_on_top = emit.binary(Op::Eq, current, ours);
            emit.leave_if(is_on_top, Edge::new(done, &[]));
            // If the handler that it replaced is back, this generation and the later ones are in no chain.
            let earlier = emit.load_at(Space::Indirect, Type::I64, record, SA_HANDLER);
            let is_gone = emit.binary(Op::Eq, current, earlier);
            emit.leave_if(is_gone, Edge::new(put, &[generation]));
        });
        let has_room = emit.binary_with(Op::LtU, installed, GENERATIONS.into());
        emit.continue_if(has_room, Edge::new(done, &[]));
        emit.jump(put, &[installed]);

        emit.block = put;
        let generation = emit.function.blocks[put].params[0];
        let (record, bytes) = (emit.index(chain, generation, RECORD_BYTES), emit.word(SIGACTION_BYTES.into()));
        // Another thread may fault as soon as ours is in force, so the record is filled first.
        emit.call_libc(Libc::Sigaction, &[signal, null, record]);
        emit.inst(Op::Fill(Space::Indirect), Type::Void, &[action, zero, bytes]);
        let (handler, flags) = (self.handler(emit, generation), emit.i32(SA_SIGINFO | SA_ONSTACK | SA_NODEFER));
        emit.store_at(Space::Indirect, action, SA_HANDLER, handler);
        emit.store_at(Space::Indirect, action, SA_FLAGS, flags);
        emit.call_libc(Libc::Sigaction, &[signal, action, record]);
        let installed = emit.binary_with(Op::Add, generation, 1);
        emit.store_at(Space::Indirect, chain, INSTALLED, installed);
        emit.jump(done, &[]);
        emit.block = done;
    }

    /// Removes each generation that is on top, or right under another object's, the latest first.
    fn uninstall(self, emit: &mut Writer, head: Value, signal: u32, offset: u32) {
        let (signal, chain, null) = (emit.i32(signal), self.state_at(emit, offset), emit.word(0));
        let installed = emit.load_at(Space::Indirect, Type::I32, chain, INSTALLED);
        emit.repeat(installed, |emit, removed| {
            let above = emit.binary(Op::Sub, installed, removed);
            let generation = emit.binary_with(Op::Sub, above, 1);
            let ((_, current), ours) = (current_action(emit, signal), self.handler(emit, generation));
            let (is_on_top, record) = (emit.binary(Op::Eq, current, ours), emit.index(chain, generation, RECORD_BYTES));
            emit.when(is_on_top, |emit| {
                emit.call_libc(Libc::Sigaction, &[signal, record, null]);
                emit.store_at(Space::Indirect, chain, INSTALLED, generation);
            });
            let left = emit.load_at(Space::Indirect, Type::I32, chain, INSTALLED);
            let is_latest = emit.binary(Op::Eq, left, above);
            emit.when(is_latest, |emit| {
                each_record(emit, head, offset, |emit, theirs| {
                    let earlier = emit.load_at(Space::Indirect, Type::I64, theirs, SA_HANDLER);
                    let is_ours = emit.binary(Op::Eq, earlier, ours);
                    emit.when(is_ours, |emit| {
                        // Another thread may be reading the record. Copy whole words, with the handler last.
                        for member in (0..SIGACTION_BYTES as i32).step_by(8).rev() {
                            let word = emit.load_at(Space::Indirect, Type::I64, record, member);
                            emit.store_at(Space::Indirect, theirs, member, word);
                        }
                        emit.store_at(Space::Indirect, chain, INSTALLED, generation);
                    });
                });
            });
        });
    }

    /// If an instance's code faulted in its own mapping, resumes at its stub. Otherwise jumps to `foreign`.
    fn resume_at_stub(self, emit: &mut Writer, port: LinuxPort, [info, registers]: [Value; 2], foreign: Block) {
        let address = emit.load_at(Space::Indirect, Type::I64, info, SI_ADDR);
        let context = emit.load_at(Space::Indirect, Type::I64, registers, port.saved_context);
        let is_null = emit.binary_with(Op::Eq, context, 0);
        emit.leave_if(is_null, Edge::new(foreign, &[]));
        let (owned, foreign) = (emit.function.add_block(&[Type::I64]), Edge::new(foreign, &[]));
        for regions_back in 0..3 {
            let slot = owner_slot(emit, self.owners, address, regions_back);
            let owner = emit.load_at(Space::Indirect, Type::I64, slot, OWNER_CONTEXT);
            let is_owner = emit.binary(Op::Eq, owner, context);
            emit.leave_if(is_owner, Edge::new(owned, &[slot]));
        }
        emit.jump(foreign.to, &[]);

        emit.block = owned;
        let slot = emit.function.blocks[owned].params[0];
        let record = emit.load_at(Space::Indirect, Type::I64, slot, OWNER_RECORD);
        let is_live = is_sealed(emit, self.unmap, record);
        emit.continue_if(is_live, foreign.clone());
        let [base, start, end, stub, trap_address] =
            [memory::DATA, mapping::CODE_START, mapping::CODE_END, mapping::STUB, mapping::TRAP_ADDRESS]
                .map(|word| emit.load_word(Space::Indirect, record, word));
        let pc = emit.load_at(Space::Indirect, Type::I64, registers, port.saved_pc);
        let (offset, length) = (emit.binary(Op::Sub, pc, start), emit.binary(Op::Sub, end, start));
        let is_its_code = emit.binary(Op::LtU, offset, length);
        emit.continue_if(is_its_code, foreign.clone());
        let distance = emit.binary(Op::Sub, address, base);
        let is_its_memory = emit.binary_with(Op::LtU, distance, Memories::GUARDED_BYTES);
        emit.continue_if(is_its_memory, foreign);
        let locates_traps = emit.binary_with(Op::Ne, trap_address, 0);
        emit.when(locates_traps, |emit| emit.store_at(Space::Indirect, trap_address, 0, pc));
        emit.store_at(Space::Indirect, registers, port.saved_pc, stub);
        emit.ret(&[]);
    }

    /// Does what the kernel would have done with the action that came before this generation.
    fn pass_on(self, emit: &mut Writer, any_handler: SigId, params: &[Value], generation: Value, was_sent: Value) {
        let (signal, null) = (params[0], emit.word(0));
        let [(first, first_chain), (_, second_chain)] =
            SIGNALS.map(|(signal, chain)| (signal, self.state_at(emit, chain)));
        let is_first = emit.binary_with(Op::Eq, signal, first.into());
        let chain = emit.select(is_first, first_chain, second_chain);
        let record = emit.index(chain, generation, RECORD_BYTES);
        let earlier = emit.load_at(Space::Indirect, Type::I64, record, SA_HANDLER);

        let no_handler = emit.cold_block(&[], |emit, _| {
            let done = emit.cold_block(&[], |emit, _| emit.ret(&[]));
            let is_ignored = emit.binary_with(Op::Eq, earlier, SIG_IGN);
            let is_dropped = emit.binary(Op::And, is_ignored, was_sent);
            emit.leave_if(is_dropped, Edge::new(done, &[]));
            // A fault happens again on return, and ends the process even if it is ignored.
            emit.call_libc(Libc::Sigaction, &[signal, record, null]);
            emit.when(was_sent, |emit| _ = emit.call_libc(Libc::Raise, &[signal]));
            emit.ret(&[]);
        });
        let is_special = emit.binary_with(Op::LeU, earlier, SIG_IGN);
        emit.leave_if(is_special, Edge::new(no_handler, &[]));

        let flags = emit.load_at(Space::Indirect, Type::I32, record, SA_FLAGS);
        let is_one_shot = emit.binary_with(Op::And, flags, SA_RESETHAND.into());
        emit.when(is_one_shot, |emit| {
            let default = emit.word(SIG_DFL);
            emit.store_at(Space::Indirect, record, SA_HANDLER, default);
        });
        // Linux has 64 signals, so only the first word of a set counts. Returning puts the mask back.
        let (one, number) = (emit.word(1), emit.widen(signal));
        let position = emit.binary(Op::Sub, number, one);
        let (own_bit, may_nest) =
            (emit.binary(Op::Shl, one, position), emit.binary_with(Op::And, flags, SA_NODEFER.into()));
        let (own_bit, asked) =
            (emit.select(may_nest, null, own_bit), emit.load_at(Space::Indirect, Type::I64, record, SA_MASK));
        let (blocked, set, how) = (emit.binary(Op::Or, asked, own_bit), emit.frame(SIGSET_BYTES), emit.i32(SIG_BLOCK));
        emit.store_at(Space::Indirect, set, 0, blocked);
        emit.call_libc(Libc::Sigprocmask, &[how, set, null]);
        // A handler without SA_SIGINFO ignores the registers of the other two arguments.
        emit.call(Op::CallIndirect(any_handler), &[&[earlier], params].concat(), &[]);
        emit.ret(&[]);
    }
}

/// Gives `body` the address of each link of the list, and the state that it leads to.
fn each_object(emit: &mut Writer, head: Value, body: impl FnOnce(&mut Writer, Value, Value)) {
    let (walk, done) = (emit.function.add_block(&[Type::I64]), emit.function.add_block(&[]));
    emit.jump(walk, &[head]);
    emit.block = walk;
    let link = emit.function.blocks[walk].params[0];
    let object = emit.load_at(Space::Indirect, Type::I64, link, NEXT);
    let is_end = emit.binary_with(Op::Eq, object, 0);
    emit.leave_if(is_end, Edge::new(done, &[]));
    body(emit, link, object);
    emit.jump(walk, &[object]);
    emit.block = done;
}

/// Gives `body` each record in use of the chain at this offset, in all the objects on the list.
fn each_record(emit: &mut Writer, head: Value, offset: u32, body: impl FnOnce(&mut Writer, Value)) {
    each_object(emit, head, |emit, _, object| {
        let chain = emit.binary_with(Op::Add, object, offset.into());
        let installed = emit.load_at(Space::Indirect, Type::I32, chain, INSTALLED);
        emit.repeat(installed, |emit, generation| {
            let record = emit.index(chain, generation, RECORD_BYTES);
            body(emit, record);
        });
    });
}

/// The signal's `struct sigaction`, read into the frame, and its handler.
fn current_action(emit: &mut Writer, signal: Value) -> (Value, Value) {
    let (action, null) = (emit.frame(SIGACTION_BYTES), emit.word(0));
    emit.call_libc(Libc::Sigaction, &[signal, null, action]);
    (action, emit.load_at(Space::Indirect, Type::I64, action, SA_HANDLER))
}

/// The address of the entry of [`Faults::owners`] for the region `regions_back` before the one that holds `address`.
fn owner_slot(emit: &mut Writer, owners: DataId, address: Value, regions_back: u64) -> Value {
    let own = emit.binary_with(Op::ShrU, address, REGION_BITS.into());
    let region = emit.binary_with(Op::Sub, own, regions_back);
    let (region, owners) = (emit.narrow(region), emit.address(Symbol::Data(owners)));
    let index = emit.binary_with(Op::And, region, (REGIONS - 1).into());
    emit.index(owners, index, OWNER_BYTES)
}
