//! The functions of the C library that the runtime calls on Linux.

use std::collections::BTreeMap;

use planish_ir::Type::{I32, I64};
use planish_ir::{ContextSource, Convention, Declaration, FuncId, Linkage, Op, Program, Signature, Type, Value};

use super::unit::Writer;

/// The declaration of each function. It is empty where there is no C library.
pub type Library = BTreeMap<Libc, FuncId>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Libc {
    Mmap,
    Mprotect,
    Mremap,
    Munmap,
    Getauxval,
    Getpid,
    Getrlimit,
    Sigaction,
    Sigprocmask,
    Raise,
    MutexLock,
    MutexUnlock,
    ThreadSelf,
    ThreadClock,
    ThreadAttributes,
    AttributesStack,
    AttributesDestroy,
}

/// Each with its name and parameters.
const FUNCTIONS: [(Libc, &str, &[Type]); 17] = [
    (Libc::Mmap, "mmap", &[I64, I64, I32, I32, I32, I64]),
    (Libc::Mprotect, "mprotect", &[I64, I64, I32]),
    (Libc::Mremap, "mremap", &[I64, I64, I64, I32, I64]),
    (Libc::Munmap, "munmap", &[I64, I64]),
    (Libc::Getauxval, "getauxval", &[I64]),
    (Libc::Getpid, "getpid", &[]),
    (Libc::Getrlimit, "getrlimit", &[I32, I64]),
    (Libc::Sigaction, "sigaction", &[I32, I64, I64]),
    (Libc::Sigprocmask, "sigprocmask", &[I32, I64, I64]),
    (Libc::Raise, "raise", &[I32]),
    (Libc::MutexLock, "pthread_mutex_lock", &[I64]),
    (Libc::MutexUnlock, "pthread_mutex_unlock", &[I64]),
    (Libc::ThreadSelf, "pthread_self", &[]),
    (Libc::ThreadClock, "pthread_getcpuclockid", &[I64, I64]),
    (Libc::ThreadAttributes, "pthread_getattr_np", &[I64, I64]),
    (Libc::AttributesStack, "pthread_attr_getstack", &[I64, I64, I64]),
    (Libc::AttributesDestroy, "pthread_attr_destroy", &[I64]),
];

/// Those that the optimizer calls for bulk operations.
const BULK_FUNCTIONS: [&str; 3] = ["memcpy", "memmove", "memset"];

impl Libc {
    pub fn result(self) -> Type {
        if matches!(self, Libc::Mmap | Libc::Mremap | Libc::Getauxval | Libc::ThreadSelf) { I64 } else { I32 }
    }
}

/// Whether an object may need the C library's function of this name.
pub fn is_used(name: &str) -> bool {
    FUNCTIONS.iter().any(|&(_, own, _)| own == name) || BULK_FUNCTIONS.contains(&name)
}

pub fn declare(program: &mut Program) -> Library {
    let declare = |(function, name, params): (Libc, &str, &[Type])| {
        let signature =
            Signature { params: params.into(), results: vec![function.result()], convention: Convention::C };
        let (linkage, context) = (Linkage::Imported, ContextSource::Caller);
        (
            function,
            program.declarations.push(Declaration { name: name.into(), signature, linkage, context, catches: false }),
        )
    };
    FUNCTIONS.into_iter().map(declare).collect()
}

impl Writer<'_> {
    pub fn call_libc(&mut self, function: Libc, args: &[Value]) -> Value {
        let callee = self.plan[&function];
        self.call(Op::Call(callee), args, &[function.result()])[0]
    }
}
