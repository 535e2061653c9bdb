//! The bodies of WASI's functions, under `--wasi`.
//!
//! They reach memory as the guest's own code does, so a pointer outside it traps, as the specification asks, and the
//! isolation check covers them. A hook may call back into the instance, so no native pointer is kept across one.

mod clocks;
mod descriptors;
mod poll;
mod process;
mod transfer;
mod writer;

use std::collections::BTreeMap;

use planish_ir::{Declaration, FuncId, Function, Linkage, Pointee, Pointer, Program, Terminator, Trap, Type, Value};

pub use self::descriptors::FIRST_DESCRIPTORS;
use self::writer::Writer;
use super::{c_declaration, c_signature, import, instance_params};
use crate::Abi;
use crate::plan::{Plan, function_id};
use crate::wasi::{self, Call, Hook, Param, errno};

/// A private function that several of WASI's share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Shared {
    /// `(fd) -> descriptor`
    Descriptor,
    /// `(list, count, result) -> bytes`
    CheckBuffers,
    /// `(buffer, descriptor, list, count, bytes) -> result`
    ReadScattered,
    /// `(clock) -> result, nanoseconds`
    Now,
}

/// What the bodies call. Each shared function is defined at its first use.
struct Callees<'p> {
    program: &'p mut Program,
    hooks: BTreeMap<Hook, FuncId>,
    shared: BTreeMap<Shared, FuncId>,
}

pub fn define(plan: &Plan, program: &mut Program) {
    let hooks = plan.wasi.hooks().into_iter().map(|hook| (hook, declare_hook(plan, program, hook)));
    let hooks = BTreeMap::from_iter(hooks);
    if hooks.keys().any(|hook| hook.is_optional()) {
        define_default_hook(plan, program);
    }
    let mut callees = Callees { program, hooks, shared: BTreeMap::new() };
    for (&function, &call) in &plan.wasi.0 {
        let params = plan.config.lower_all(&plan.module.function_type(function).params);
        let mut body = callees.function(plan, &params, |writer, params| writer.serve(call, params));
        // Not all their loops take fuel, as those in a guest's function must. Copies would also cost flash.
        body.is_never_inlined |= call.uses_memory();
        callees.program.bodies[function_id(function)] = Some(body);
    }
}

fn declare_hook(plan: &Plan, program: &mut Program, hook: Hook) -> FuncId {
    let mut params = instance_params(plan);
    let instance = Pointer { param: 0, to: Pointee::Instance };
    let mut pointers = Vec::from_iter((plan.config.abi == Abi::Instance).then_some(instance));
    for &(param, _) in hook.params() {
        let (position, word) = (params.len(), plan.config.target.word);
        let (ty, pointer) = match param {
            Param::I32 | Param::U32 => (Type::I32, None),
            Param::U64 => (Type::I64, None),
            Param::Source => (word, Some(Pointer::reads(position, 1, Some(position + 1)))),
            Param::Destination => (word, Some(Pointer::writes(position, 1, Some(position + 1)))),
            Param::Time => (word, Some(Pointer::writes(position, 8, None))),
        };
        params.push(ty);
        pointers.extend(pointer);
    }
    let id = import::declare_host(program, &hook.c_name(&plan.config.name), c_signature(params, vec![Type::I32]));
    program.pointers[id] = pointers;
    id
}

fn define_default_hook(plan: &Plan, program: &mut Program) {
    let signature = c_signature(instance_params(plan), vec![Type::I32]);
    let body = plan.function(&signature.params, |emit, _| {
        let absent = emit.i32(errno::NOSYS.wrapping_neg());
        emit.ret(&[absent]);
    });
    program.define(c_declaration(plan, wasi::default_hook(&plan.config.name), signature, Linkage::Weak), body);
}

impl Callees<'_> {
    fn function(&mut self, plan: &Plan, params: &[Type], write: impl FnOnce(&mut Writer, &[Value])) -> Function {
        plan.function(params, |emit, params| write(&mut Writer { emit, callees: self }, params))
    }

    fn shared(&mut self, plan: &Plan, shared: Shared) -> FuncId {
        use Type::{I32, I64};
        if let Some(&id) = self.shared.get(&shared) {
            return id;
        }
        let (name, params, results) = match shared {
            Shared::Descriptor => ("descriptor", vec![I32], vec![I32]),
            Shared::CheckBuffers => ("check_buffers", vec![I32; 3], vec![I32]),
            Shared::ReadScattered => ("read_scattered", vec![plan.config.target.word, I32, I32, I32, I32], vec![I32]),
            Shared::Now => ("now", vec![I32], vec![I32, I64]),
        };
        let mut body = self.function(plan, &params, |writer, params| match shared {
            Shared::Descriptor => writer.descriptor_body(params[0]),
            Shared::CheckBuffers => writer.check_buffers_body(take(params)),
            Shared::ReadScattered => writer.read_scattered_body(take(params)),
            Shared::Now => writer.now_body(params[0]),
        });
        body.is_never_inlined = true;
        let name = plan.config.local_name(&format!("wasi.{name}"));
        let id = self.program.define(Declaration::private(name, params, results), body);
        if shared == Shared::ReadScattered {
            self.program.pointers[id] = vec![Pointer::writes(0, transfer::SCATTERED_BYTES, None)];
        }
        self.shared.insert(shared, id);
        id
    }
}

fn take<const N: usize>(params: &[Value]) -> [Value; N] {
    params.try_into().expect("the function's type has been matched")
}

impl Writer<'_, '_, '_> {
    fn serve(&mut self, call: Call, params: &[Value]) {
        if call.uses_memory() && self.plan.module.memories.is_empty() {
            return self.end(Terminator::trap(Trap::MemoryOutOfBounds));
        }
        match call {
            Call::CountStrings(hook) => self.count_strings(hook, take(params)),
            Call::CopyStrings(hook) => self.copy_strings(hook, take(params)),
            Call::Resolution => self.clock_resolution(take(params)),
            Call::Time => self.clock_time(take(params)),
            Call::Allocate => self.allocate(take(params)),
            Call::Close => self.close(params[0]),
            Call::DescriptorStatus => self.descriptor_status(take(params)),
            Call::SetFlags => self.set_flags(take(params)),
            Call::FileStatus => self.file_status(take(params)),
            Call::Read => self.read(take(params)),
            Call::Renumber => self.renumber(take(params)),
            Call::Seek => self.seek(take(params)),
            Call::Write => self.write(take(params)),
            Call::Poll => self.poll(take(params)),
            Call::Exit => self.exit(params[0]),
            Call::Raise => self.raise(params[0]),
            Call::Random => self.random(take(params)),
            Call::Refuse { position, errno } => {
                self.open_descriptor(params[position]);
                self.give(errno);
            }
            Call::Always(errno) => self.give(errno),
        }
    }
}
