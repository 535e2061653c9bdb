//! Writes call frame information: as `.debug_frame`, which takes no flash, or as `.eh_frame`.

use gimli::write::{Address, CallFrameInstruction, CommonInformationEntry, FrameDescriptionEntry, FrameTable};
use gimli::{AArch64, Arm, DwEhPe, Encoding, Register, RiscV, X86_64};
use planish_mach::trace::FrameChange;
use planish_object::ElfMachine;

use crate::CodeSection;

/// The address of a function refers to its section by the position in `code`.
pub fn table(code: &[CodeSection], machine: &ElfMachine, encoding: Encoding, addresses: DwEhPe) -> FrameTable {
    let (stack_pointer, return_address, pushed_by_call) = match machine {
        ElfMachine::Arm(_) => (Arm::SP, Arm::LR, 0),
        ElfMachine::Aarch64 => (AArch64::SP, AArch64::X30, 0),
        ElfMachine::Riscv(_) => (RiscV::SP, RiscV::RA, 0),
        ElfMachine::X86_64 => (X86_64::RSP, X86_64::RA, 8),
    };
    // Call frame information is versioned apart from the rest of DWARF.
    let mut common = CommonInformationEntry::new(Encoding { version: 1, ..encoding }, 1, -4, return_address);
    common.fde_address_encoding = addresses;
    common.add_instruction(CallFrameInstruction::Cfa(stack_pointer, pushed_by_call));
    if pushed_by_call > 0 {
        common.add_instruction(CallFrameInstruction::Offset(return_address, -pushed_by_call));
    }
    let mut table = FrameTable::default();
    let common = table.add_cie(common);
    for (symbol, trace) in code.iter().enumerate().flat_map(|(at, it)| it.traces.iter().map(move |trace| (at, trace))) {
        let start = Address::Symbol { symbol, addend: trace.offset as i64 };
        let mut entry = FrameDescriptionEntry::new(start, trace.size as u32);
        for &(offset, change) in &trace.frame {
            let instruction = match change {
                FrameChange::Depth(bytes) => CallFrameInstruction::CfaOffset(bytes as i32),
                FrameChange::Saved(number, below) => CallFrameInstruction::Offset(Register(number), -below as i32),
                FrameChange::Restored(number) => CallFrameInstruction::SameValue(Register(number)),
            };
            entry.add_instruction(offset, instruction);
        }
        table.add_fde(common, entry);
    }
    table
}
