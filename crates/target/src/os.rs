//! What the code runs under.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Os {
    /// Linear memory lies in the instance, and the object calls no library.
    BareMetal,
    /// Linear memory is a mapping, and the object calls the C library.
    Linux(LinuxPort),
}

/// The facts of Linux that differ between architectures. A back end that serves Linux supplies them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinuxPort {
    /// The largest page that a kernel may be built with.
    pub largest_page: u64,
    /// The offset of the program counter in a `ucontext_t`.
    pub saved_pc: i32,
    /// The offset in a `ucontext_t` of the register that holds the context.
    pub saved_context: i32,
}

impl Os {
    pub fn is_linux(self) -> bool {
        matches!(self, Os::Linux(_))
    }
}
