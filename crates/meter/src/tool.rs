//! The outside programs that the meter needs.

use std::io;
use std::process::Command;

use crate::Error;

pub struct Tool {
    pub program: &'static str,
    package: &'static str,
}

pub const COMPILER: Tool = Tool { program: "cc", package: "gcc" };
pub const OBJDUMP: Tool = Tool { program: "arm-none-eabi-objdump", package: "binutils-arm-none-eabi" };
pub const OBJDUMP_AARCH64: Tool = Tool { program: "aarch64-linux-gnu-objdump", package: "binutils-aarch64-linux-gnu" };
pub const QEMU_AARCH64: Tool = Tool { program: "qemu-aarch64", package: "qemu-user" };
pub const OBJDUMP_X86_64: Tool = Tool { program: "x86_64-linux-gnu-objdump", package: "binutils-x86-64-linux-gnu" };
pub const QEMU_X86_64: Tool = Tool { program: "qemu-x86_64", package: "qemu-user" };
pub const OBJDUMP_RISCV: Tool =
    Tool { program: "riscv64-unknown-elf-objdump", package: "binutils-riscv64-unknown-elf" };
pub const QEMU_RISCV: Tool = Tool { program: "qemu-system-riscv32", package: "qemu-system-misc" };
pub const QEMU: Tool = Tool { program: "qemu-system-arm", package: "qemu-system-arm" };

impl Tool {
    pub fn cannot_start(&self, cause: io::Error) -> Error {
        Error::Start { program: self.program, package: self.package, cause }
    }

    pub fn output(&self, arguments: impl FnOnce(&mut Command) -> &mut Command) -> Result<String, Error> {
        let done = arguments(&mut Command::new(self.program)).output().map_err(|cause| self.cannot_start(cause))?;
        if !done.status.success() {
            let output = String::from_utf8_lossy(&done.stderr).into_owned();
            return Err(Error::Failed { program: self.program, status: done.status, output });
        }
        Ok(String::from_utf8_lossy(&done.stdout).into_owned())
    }
}
