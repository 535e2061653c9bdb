//! QEMU's boards, and where an image lies on each.

use planish::Target;

use crate::Error;

const MIB: u64 = 1 << 20;

pub struct Board {
    /// As QEMU's `-M`.
    pub name: &'static str,
    vectors: u64,
    /// The start of 4 MiB for code.
    code: u64,
    /// The start of the largest RAM.
    ram: u64,
    pub ram_bytes: u64,
}

impl Board {
    pub fn for_target(target: Target) -> Result<Board, Error> {
        let mps2 = |name, code, ram| Board { name, vectors: code, code, ram, ram_bytes: 16 * MIB };
        Ok(match target.name() {
            "cortex-m3" => mps2("mps2-an385", 0, 0x2100_0000),
            "cortex-m4" | "cortex-m4f" => mps2("mps2-an386", 0, 0x2100_0000),
            "cortex-m7" | "cortex-m7dp" => mps2("mps2-an500", 0, 0x6000_0000),
            "cortex-m33" => mps2("mps2-an505", 0x1000_0000, 0x8000_0000),
            // Only 512 KiB follow this board's vectors, so the code goes to its on-chip SRAM.
            "cortex-m55" => {
                Board { name: "mps3-an547", vectors: 0, code: 0x2100_0000, ram: 0x6000_0000, ram_bytes: 256 * MIB }
            }
            _ => return Err(Error::NoBoard(target)),
        })
    }

    pub fn linker_script(&self, stack_bytes: u64) -> String {
        const VECTOR_BYTES: u64 = 64;
        let Board { vectors, ram, ram_bytes, .. } = self;
        let (code, code_bytes) = (self.code + VECTOR_BYTES, 4 * MIB - VECTOR_BYTES);
        format!(
            "MEMORY {{\n  VECTORS (r) : ORIGIN = {vectors:#x}, LENGTH = {VECTOR_BYTES}\n  \
             CODE (rx) : ORIGIN = {code:#x}, LENGTH = {code_bytes:#x}\n  \
             RAM (rw) : ORIGIN = {ram:#x}, LENGTH = {ram_bytes:#x}\n}}\nSTACK_BYTES = {stack_bytes};\n{}",
            include_str!("../../c/sections.ld")
        )
    }
}
