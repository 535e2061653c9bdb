//! Jumps, alignment and the data behind a function, against the GNU assembler.

use cranelift_entity::EntityRef;
use planish_ir::{Block, FuncId};
use planish_x64::emit::{TrapStubs, assemble};
use planish_x64::inst::{Cond, Inst, Mem, Operand, Size, Target};
use planish_x64::regs::RAX;

use crate::encoder::{as_source, round_trip};

fn bytes(insts: &[Inst]) -> Vec<u8> {
    assemble(FuncId::new(0), insts, None, &TrapStubs::new(), 1).unwrap().bytes
}

/// Each instruction's mnemonic and first number, which for a jump is its target.
fn outline(source: &str) -> Vec<String> {
    let lines = round_trip(source).into_iter().filter(|line| !line.starts_with("nop"));
    lines.map(|line| line.split(" <").next().unwrap().into()).collect()
}

#[test]
fn a_jump_is_short_exactly_while_it_reaches() {
    let mut insts = Vec::new();
    for (number, gap) in (118..132).enumerate() {
        let [ahead, behind, both] = [0, 1, 2].map(|rank| Block::new(3 * number + rank));
        let filler = || std::iter::repeat_n(Inst::Ret, gap);
        insts.extend([Inst::Jump(Some(Cond::ALL[number]), ahead)].into_iter().chain(filler()));
        insts.extend([Inst::Label(ahead), Inst::Label(behind)].into_iter().chain(filler()));
        // The second jump's length decides the first's.
        insts.extend([Inst::Jump(None, behind), Inst::Jump(None, both), Inst::Jump(Some(Cond::G), ahead)]);
        insts.extend(filler().chain([Inst::Label(both), Inst::Ret]));
    }
    insts.extend((1..16).flat_map(|bytes| std::iter::repeat_n(Inst::Ret, bytes).chain([Inst::Align(16)])));
    insts.extend([Inst::Label(Block::new(1000)), Inst::Jump(None, Block::new(1000))]);
    let text: String = insts.iter().map(|inst| format!("{inst}\n")).collect();
    assert_eq!(outline(&as_source(&bytes(&insts))), outline(&text));
}

#[test]
fn literals_and_tables_follow_the_code() {
    let [first, second] = [0, 1].map(Block::new);
    let insts = [
        Inst::Label(first),
        Inst::Compare { size: Size::Dword, a: Mem::rip(Target::Literal(7)).into(), b: Operand::Imm(1) },
        Inst::Label(second),
        Inst::Lea { size: Size::Qword, dst: RAX, address: Mem::rip(Target::Table(0)) },
        Inst::JumpTable { index: RAX, number: 0, targets: vec![second, first] },
    ];
    let bytes = bytes(&insts);
    let code = round_trip(&as_source(&bytes[..17]));
    assert!(code[0].contains("# 0x18 ") && code[1].contains("# 0x20 "), "{code:?}");
    assert_eq!(bytes[24..], [7, 0, 7 - 32, -32].map(i32::to_le_bytes).concat());
}

#[test]
fn a_jump_to_no_label_is_an_error() {
    assert!(assemble(FuncId::new(0), &[Inst::Jump(None, Block::new(0))], None, &TrapStubs::new(), 1).is_err());
}
