//! Turns a fault in the guard pages of linear memory into a trap, and passes every other signal on.
//!
//! The handler is installed while any instance of the object lives. It stays longer if another was installed
//! over it, since that one may pass signals on to it.

use planish_ir::{
    Block, ContextSource, DataContents, DataId, Declaration, Edge, FuncId, Landmark, Linkage, Op, Program, SigId,
    Space, Symbol, Type, Value,
};

use super::c_signature;
use crate::emit::Emitter;
use crate::linux::{
    ADDRESS_BITS, MUTEX_BYTES, SA_FLAGS, SA_HANDLER, SA_MASK, SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SA_SIGINFO,
    SI_ADDR, SI_CODE, SIG_BLOCK, SIG_DFL, SIG_IGN, SIGACTION_BYTES, SIGBUS, SIGSEGV, SIGSET_BYTES,
};
use crate::plan::Plan;
use crate::plan::libc::Libc;
use crate::{Abi, Architecture, Platform};

/// Gives the mutex under which handlers change. It is weak, so that all the objects of a program share one.
const LOCK: &str = "planish_fault_lock";

/// The object's state: a count of live instances, and then a record for each signal.
const LIVE: i32 = 0;
const SIGNALS: [(u32, u32); 2] = [(SIGSEGV, 8), (SIGBUS, 8 + RECORD_BYTES)];
const STATE_BYTES: u32 = 8 + 2 * RECORD_BYTES;

/// A record is the `struct sigaction` that came before ours, and then whether ours is installed.
const INSTALLED: i32 = SIGACTION_BYTES as i32;
const RECORD_BYTES: u32 = SIGACTION_BYTES + 8;

/// A guarded mapping is longer than a region, so no two start in the same one, and it touches three at most.
const REGION_BITS: u32 = Program::GUARDED_BYTES.ilog2();
const REGIONS: u32 = 1 << (ADDRESS_BITS - REGION_BITS);

const HANDLER_PARAMS: [Type; 3] = [Type::I32, Type::I64, Type::I64];

#[derive(Clone, Copy)]
pub struct Faults {
    state: DataId,
    /// By region of the address space, the context of the instance whose memory starts there. It tells the handler,
    /// with no lock, whether a register holds a context or junk. The direct ABI has one context, and needs none.
    owners: Option<DataId>,
    lock: FuncId,
    handler: FuncId,
}

impl Faults {
    /// Defines the handler, if the module's memory is guarded.
    pub fn define(plan: &Plan, program: &mut Program) -> Option<Faults> {
        let Platform::Linux(architecture) = plan.config.platform else { return None };
        let base_field = program.guarded?;
        let mut reserve = |name, bytes| plan.config.add_data(program, name, DataContents::Reserved(bytes), 16);
        let (state, mutex) = (reserve("faults.state", STATE_BYTES), reserve("faults.mutex", MUTEX_BYTES));
        let owners = (plan.config.abi == Abi::Instance).then(|| reserve("faults.owners", REGIONS * 8));

        // Neither function reads a context that it was called with.
        let context = if owners.is_some() { ContextSource::Caller } else { plan.entry_context };
        let declare = |name, signature, linkage| Declaration { name, signature, linkage, context, catches: false };
        let lock = plan.function(&[], |emit, _| {
            let mutex = emit.address(Symbol::Data(mutex));
            emit.ret(&[mutex]);
        });
        let lock = program.define(declare(LOCK.to_owned(), c_signature(vec![], vec![Type::I64]), Linkage::Weak), lock);
        let signature = c_signature(HANDLER_PARAMS.into(), vec![]);
        let any_handler = program.signatures.push(signature.clone());
        let handler =
            program.declarations.push(declare(plan.config.local_name("faults.handler"), signature, Linkage::Local));

        let faults = Faults { state, owners, lock, handler };
        program.bodies[handler] = Some(plan.function(&HANDLER_PARAMS, |emit, params| {
            let code = emit.load_at(Space::Indirect, Type::I32, params[1], SI_CODE);
            let zero = emit.i32(0);
            let was_sent = emit.binary(Op::LeS, code, zero);
            let foreign = emit.function.add_block(&[]);
            emit.leave_if(was_sent, Edge::new(foreign, &[]));
            faults.resume_at_stub(emit, architecture, base_field, params, foreign);
            emit.block = foreign;
            faults.pass_on(emit, any_handler, params, was_sent);
        }));
        Some(faults)
    }

    /// Makes faults in the running instance's new mapping trap.
    pub fn watch(self, emit: &mut Emitter, base: Value) {
        let context = emit.context();
        self.set_owner(emit, base, context);
        self.count_under_lock(emit, Op::Add, |emit, _| {
            SIGNALS.into_iter().for_each(|(signal, record)| self.install(emit, signal, record));
        });
    }

    /// Undoes [`Faults::watch`], before the mapping's addresses can go to another instance.
    pub fn forget(self, emit: &mut Emitter, base: Value) {
        let none = emit.word(0);
        self.set_owner(emit, base, none);
        self.count_under_lock(emit, Op::Sub, |emit, live| {
            let was_last = emit.binary_with(Op::Eq, live, 0);
            emit.when(was_last, |emit| {
                SIGNALS.into_iter().for_each(|(signal, record)| self.uninstall(emit, signal, record));
            });
        });
    }

    fn state_at(self, emit: &mut Emitter, offset: u32) -> Value {
        let state = emit.address(Symbol::Data(self.state));
        emit.binary_with(Op::Add, state, offset.into())
    }

    fn set_owner(self, emit: &mut Emitter, base: Value, context: Value) {
        if let Some(owners) = self.owners {
            let slot = owner_slot(emit, owners, base, 0);
            emit.store_at(Space::Indirect, slot, 0, context);
        }
    }

    /// Steps the count of live instances, and gives it to `then`.
    fn count_under_lock(self, emit: &mut Emitter, step: Op, then: impl FnOnce(&mut Emitter, Value)) {
        let mutex = emit.call(Op::Call(self.lock), &[], &[Type::I64]);
        emit.call_libc(Libc::MutexLock, &mutex);
        let state = emit.address(Symbol::Data(self.state));
        let before = emit.load_at(Space::Indirect, Type::I32, state, LIVE);
        let live = emit.binary_with(step, before, 1);
        emit.store_at(Space::Indirect, state, LIVE, live);
        then(emit, live);
        emit.call_libc(Libc::MutexUnlock, &mutex);
    }

    /// Installing twice could make a cycle of handlers. But one that was reset to the default is in no chain.
    fn install(self, emit: &mut Emitter, signal: u32, record: u32) {
        let (signal, record, null) = (emit.i32(signal), self.state_at(emit, record), emit.word(0));
        let (action, current) = current_action(emit, signal);
        let installed = emit.load_at(Space::Indirect, Type::I32, record, INSTALLED);
        let (is_absent, is_reset) =
            (emit.binary_with(Op::Eq, installed, 0), emit.binary_with(Op::LeU, current, SIG_IGN));
        let is_needed = emit.binary(Op::Or, is_absent, is_reset);
        emit.when(is_needed, |emit| {
            // Another thread may fault as soon as ours is in force, so the record is filled first.
            emit.call_libc(Libc::Sigaction, &[signal, null, record]);
            let (zero, bytes) = (emit.i32(0), emit.word(SIGACTION_BYTES.into()));
            emit.inst(Op::Fill(Space::Indirect), Type::Void, &[action, zero, bytes]);
            let (handler, flags) =
                (emit.address(Symbol::Func(self.handler)), emit.i32(SA_SIGINFO | SA_ONSTACK | SA_NODEFER));
            emit.store_at(Space::Indirect, action, SA_HANDLER, handler);
            emit.store_at(Space::Indirect, action, SA_FLAGS, flags);
            emit.call_libc(Libc::Sigaction, &[signal, action, record]);
            let yes = emit.i32(1);
            emit.store_at(Space::Indirect, record, INSTALLED, yes);
        });
    }

    fn uninstall(self, emit: &mut Emitter, signal: u32, record: u32) {
        let (signal, record, null) = (emit.i32(signal), self.state_at(emit, record), emit.word(0));
        let ((_, current), ours) = (current_action(emit, signal), emit.address(Symbol::Func(self.handler)));
        let is_on_top = emit.binary(Op::Eq, current, ours);
        emit.when(is_on_top, |emit| {
            emit.call_libc(Libc::Sigaction, &[signal, record, null]);
            let no = emit.i32(0);
            emit.store_at(Space::Indirect, record, INSTALLED, no);
        });
    }

    /// Returns from the handler, to the trap's stub, if our code touched the running instance's mapping.
    fn resume_at_stub(
        self,
        emit: &mut Emitter,
        architecture: Architecture,
        base_field: i32,
        params: &[Value],
        foreign: Block,
    ) {
        let (info, registers, foreign) = (params[1], params[2], Edge::new(foreign, &[]));
        let [start, end, stub] =
            Landmark::ALL.map(|landmark| emit.function.floating(Op::Landmark(landmark), Type::I64));
        let pc = emit.load_at(Space::Indirect, Type::I64, registers, architecture.saved_pc());
        let (offset, length) = (emit.binary(Op::Sub, pc, start), emit.binary(Op::Sub, end, start));
        let is_our_code = emit.binary(Op::LtU, offset, length);
        emit.continue_if(is_our_code, foreign.clone());

        let address = emit.load_at(Space::Indirect, Type::I64, info, SI_ADDR);
        let (context, base) = if let Some(owners) = self.owners {
            let context = emit.load_at(Space::Indirect, Type::I64, registers, architecture.saved_context());
            let is_null = emit.binary_with(Op::Eq, context, 0);
            emit.leave_if(is_null, foreign.clone());
            let mut is_owner = emit.i32(0);
            for regions_back in 0..3 {
                let slot = owner_slot(emit, owners, address, regions_back);
                let owner = emit.load_at(Space::Indirect, Type::I64, slot, 0);
                let matches = emit.binary(Op::Eq, owner, context);
                is_owner = emit.binary(Op::Or, is_owner, matches);
            }
            emit.continue_if(is_owner, foreign.clone());
            (context, emit.load_at(Space::Indirect, Type::I64, context, base_field))
        } else {
            let base = emit.load_field(Type::I64, base_field);
            let is_dead = emit.binary_with(Op::Eq, base, 0);
            emit.leave_if(is_dead, foreign.clone());
            (emit.context(), base)
        };
        let distance = emit.binary(Op::Sub, address, base);
        let is_our_memory = emit.binary_with(Op::LtU, distance, Program::GUARDED_BYTES);
        emit.continue_if(is_our_memory, foreign);
        if let Some(field) = emit.plan.layout.trap_address {
            emit.store_at(Space::Indirect, context, field, pc);
        }
        emit.store_at(Space::Indirect, registers, architecture.saved_pc(), stub);
        emit.ret(&[]);
    }

    /// Does what the kernel would have done with the action that came before ours.
    fn pass_on(self, emit: &mut Emitter, any_handler: SigId, params: &[Value], was_sent: Value) {
        let (signal, null) = (params[0], emit.word(0));
        let [(first, first_record), (_, second_record)] =
            SIGNALS.map(|(signal, record)| (signal, self.state_at(emit, record)));
        let is_first = emit.binary_with(Op::Eq, signal, first.into());
        let record = emit.select(is_first, first_record, second_record);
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

/// The signal's `struct sigaction`, read into the frame, and its handler.
fn current_action(emit: &mut Emitter, signal: Value) -> (Value, Value) {
    let (action, null) = (emit.frame(SIGACTION_BYTES), emit.word(0));
    emit.call_libc(Libc::Sigaction, &[signal, null, action]);
    (action, emit.load_at(Space::Indirect, Type::I64, action, SA_HANDLER))
}

/// The place in [`Faults::owners`] of the region so many before the address's own.
fn owner_slot(emit: &mut Emitter, owners: DataId, address: Value, regions_back: u64) -> Value {
    let own = emit.binary_with(Op::ShrU, address, REGION_BITS.into());
    let region = emit.binary_with(Op::Sub, own, regions_back);
    let (region, owners) = (emit.narrow(region), emit.address(Symbol::Data(owners)));
    let index = emit.binary_with(Op::And, region, (REGIONS - 1).into());
    emit.index(owners, index, 8)
}
