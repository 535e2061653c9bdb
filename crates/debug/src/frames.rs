//! `.debug_frame`: how to find the caller from any instruction. It takes no flash.

use gimli::write::{CallFrameInstruction, CommonInformationEntry, FrameDescriptionEntry, FrameTable};
use gimli::{AArch64, Arm, Encoding, Register, X86_64};
use planish_mach::trace::FrameChange;
use planish_object::Machine;

use crate::{CodeMap, Mapped, in_text};

pub fn table(map: &CodeMap, machine: &Machine, encoding: Encoding) -> FrameTable {
    let (stack_pointer, return_address, pushed_by_call) = match machine {
        Machine::Arm(_) => (Arm::SP, Arm::LR, 0),
        Machine::Aarch64 => (AArch64::SP, AArch64::X30, 0),
        Machine::X86_64 => (X86_64::RSP, X86_64::RA, 8),
    };
    // This section has versions of its own.
    let mut common = CommonInformationEntry::new(Encoding { version: 1, ..encoding }, 1, -4, return_address);
    common.add_instruction(CallFrameInstruction::Cfa(stack_pointer, pushed_by_call));
    if pushed_by_call > 0 {
        common.add_instruction(CallFrameInstruction::Offset(return_address, -pushed_by_call));
    }
    let mut table = FrameTable::default();
    let common = table.add_cie(common);
    for Mapped { trace, .. } in &map.functions {
        let mut entry = FrameDescriptionEntry::new(in_text(trace.offset), trace.size as u32);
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
