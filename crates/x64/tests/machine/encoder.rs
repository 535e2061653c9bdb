//! Our bytes must disassemble as do those that the GNU assembler makes from our text.

use std::process::Command;

use planish_mach::Reg;
use planish_x64::emit::{EncodeError, encode};
use planish_x64::inst::Size::{Byte, Dword, Qword};
use planish_x64::inst::{Alu, Area, Inst, Mem, Operand, Precision, Shift, Simd, VectorInst};
use planish_x64::regs::{RAX, RCX, RSP, xmm};

use crate::forms;

/// Assembles the source, and gives each instruction's text, without its address.
pub fn round_trip(source: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.s"), format!(".intel_syntax noprefix\n{source}")).unwrap();
    let run = |tool: &str, arguments: &str| {
        let output = Command::new(tool).args(arguments.split(' ')).current_dir(folder.path()).output();
        let output = output.unwrap_or_else(|error| panic!("cannot run {tool}: {error}"));
        assert!(output.status.success(), "{tool}: {:.2000}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    // LLVM would swap the operands of some instructions to shorten them.
    run("x86_64-linux-gnu-as", "a.s -o a.o");
    let listing = run("llvm-objdump-19", "-dz --no-show-raw-insn --no-leading-addr -M intel a.o");
    listing.lines().filter(|line| line.starts_with([' ', '\t'])).map(|line| line.trim().into()).collect()
}

pub fn as_source(bytes: &[u8]) -> String {
    format!(".byte {}\n", bytes.iter().map(u8::to_string).collect::<Vec<_>>().join(","))
}

#[test]
fn every_form_is_what_its_text_says() {
    let forms = forms::all();
    let bytes = |inst: &Inst| as_source(encode(inst).unwrap_or_else(|error| panic!("{inst}: {error}")).bytes());
    let ours = round_trip(&forms.iter().map(bytes).collect::<String>());
    let theirs = round_trip(&forms.iter().map(|inst| format!("{inst}\n")).collect::<String>());
    assert!(ours.len() >= forms.len());
    // The jumps within forms show their targets, so this also sees that no encoding is longer than the assembler's.
    for (ours, theirs) in ours.iter().zip(&theirs) {
        assert_eq!(ours, theirs);
    }
    assert_eq!(ours.len(), theirs.len());
}

#[test]
fn what_has_no_encoding_is_refused() {
    let (at, add) = (Mem::at(RAX, 0), |size, reg, b| Inst::in_place(Alu::Add, size, reg, b));
    let (dst, a, precision) = (xmm(0), xmm(1), Precision::Single);
    let binary = |op, b, imm| Inst::from(VectorInst::Binary { op, dst, a, b, imm });
    for (inst, error) in [
        (Inst::Zero(Reg::from_index(Reg::PHYSICAL)), EncodeError::Register),
        (Inst::move_whole(RAX, xmm(0)), EncodeError::Register),
        (Inst::move_whole(RAX, Mem::indexed(RAX, RSP, 0)), EncodeError::Address),
        (Inst::move_whole(RAX, Mem::indexed(RAX, RCX, 4)), EncodeError::Address),
        (Inst::move_whole(RAX, Mem::stack(Area::Spills, 0)), EncodeError::Address),
        (Inst::Move { size: Byte, dst: RAX, src: RCX.into() }, EncodeError::Operand),
        (add(Byte, RCX, Operand::Imm(128)), EncodeError::Operand),
        (Inst::Store { size: Dword, to: at, src: at.into() }, EncodeError::Operand),
        (Inst::Shift { op: Shift::Shl, size: Dword, dst: RAX, src: RAX, count: 32 }, EncodeError::Operand),
        (Inst::Divide { signed: true, remainder: true, size: Qword, dst: RAX, a: RAX, b: RCX }, EncodeError::Operand),
        (Inst::Alu { op: Alu::Sub, size: Dword, dst: RAX, a: RCX, b: RAX.into() }, EncodeError::Untied),
        (Inst::Widen { dst: RAX, src: RCX }, EncodeError::Abstract),
        (binary(Simd::Pabsb, at.into(), 0), EncodeError::Operand),
        (binary(Simd::Paddb, at.into(), 1), EncodeError::Operand),
        (binary(Simd::Movhps, xmm(2).into(), 0), EncodeError::Operand),
        (binary(Simd::Pinsrb, xmm(2).into(), 0), EncodeError::Register),
        (VectorInst::Unary { op: Simd::Pslldq, dst, src: at.into(), imm: 1 }.into(), EncodeError::Operand),
        (
            VectorInst::MulAdd { negated: false, precision, dst, a, b: dst.into(), addend: a }.into(),
            EncodeError::Untied,
        ),
        (VectorInst::Recast { dst, src: a }.into(), EncodeError::Abstract),
    ] {
        assert_eq!(encode(&inst).err(), Some(error), "{inst}");
    }
}
