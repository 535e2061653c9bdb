//! What the verifier must refuse.

use cranelift_entity::EntityRef;
use planish_ir::{Block, FuncId};
use planish_mach::verify::{Fault, FrameContract};
use planish_mach::{Class, Code, MachBlock, MachEdge, Reg};
use planish_x64::inst::Size::{Dword, Qword};
use planish_x64::inst::{Alu, Callee, Cond, Inst, Operand, Precision, Simd, VectorInst};
use planish_x64::regs::{CONTEXT, PRESERVED, RAX, RBP, RBX, RSP};
use planish_x64::verify::{self, VerifyError, Widths};

const NARROW: usize = 0;
const WIDE: usize = 1;
const SINGLE: usize = 2;
const VECTOR: usize = 3;

fn reg(which: usize) -> Reg {
    Reg::from_index(Reg::PHYSICAL + which)
}

/// Verifies a block of `insts` that passes `arg` to an i32 parameter.
fn selected(insts: Vec<Inst>, arg: usize) -> Result<(), VerifyError> {
    let (mut code, mut widths) = (Code::default(), Widths::default());
    for (class, size) in [(Class::Int, Dword), (Class::Int, Qword), (Class::Single, Dword), (Class::Vector, Dword)] {
        widths.set(code.new_reg(class), size);
    }
    let edges = vec![MachEdge { args: vec![reg(arg)], ..MachEdge::plain(Block::new(1)) }];
    code.blocks.push(MachBlock { insts: insts.into_iter().map(Into::into).collect(), edges, ..MachBlock::default() });
    code.blocks.push(MachBlock {
        params: vec![reg(NARROW)],
        insts: vec![Inst::Undefined.into()],
        ..MachBlock::default()
    });
    verify::selected(&code, &widths)
}

#[test]
fn widths_change_only_by_explicit_instructions() {
    let (narrow, wide) = (reg(NARROW), reg(WIDE));
    let narrowing = Inst::Extend { signed: false, from: Dword, size: Dword, dst: narrow, src: wide.into() };
    assert_eq!(selected(vec![narrowing, Inst::Widen { dst: wide, src: narrow }], NARROW), Ok(()));
    for inst in [
        Inst::Move { size: Dword, dst: narrow, src: wide.into() },
        Inst::Move { size: Qword, dst: narrow, src: wide.into() },
        Inst::Move { size: Dword, dst: wide, src: narrow.into() },
        Inst::Move { size: Qword, dst: wide, src: narrow.into() },
        Inst::Widen { dst: wide, src: wide },
        Inst::Constant { dst: narrow, bits: 1 << 32 },
        Inst::in_place(Alu::Add, Qword, narrow, Operand::Imm(1)),
    ] {
        assert_eq!(selected(vec![inst.clone()], NARROW), Err(VerifyError::Width(inst.to_string())));
    }
    assert_eq!(selected(Vec::new(), WIDE), Err(VerifyError::EdgeWidth(Block::new(0))));
}

#[test]
fn operands_flags_and_endings_are_checked_before_allocation() {
    let (narrow, single) = (reg(NARROW), reg(SINGLE));
    let check = |insts: &[Inst]| selected(insts.to_vec(), NARROW);
    assert!(matches!(check(&[Inst::test(Dword, single)]), Err(VerifyError::Class(_))));
    let double = Inst::FloatZero { precision: Precision::Double, dst: single };
    assert!(matches!(check(&[double]), Err(VerifyError::Class(_))));
    assert!(matches!(check(&[Inst::Zero(CONTEXT)]), Err(VerifyError::Reserved(_))));
    let (test, set) = (Inst::test(Dword, narrow), Inst::SetIf { cond: Cond::E, dst: narrow, zero: narrow });
    assert_eq!(check(&[test.clone(), Inst::Constant { dst: narrow, bits: 0 }, set.clone()]), Ok(()));
    assert!(matches!(check(&[test, Inst::Zero(narrow), set]), Err(VerifyError::Common(Fault::Flags(_)))));
    assert!(matches!(check(&[Inst::Undefined]), Err(VerifyError::Common(Fault::Ending(_)))));
}

#[test]
fn a_float_stands_for_no_more_of_a_vector_than_its_own_bytes() {
    let (narrow, single, dst) = (reg(NARROW), reg(SINGLE), reg(VECTOR));
    let check = |inst: VectorInst| selected(vec![inst.into()], NARROW);
    let unary = |op, src: Reg| VectorInst::Unary { op, dst, src: src.into(), imm: 0 };
    let insert = |imm| VectorInst::Binary { op: Simd::Insertps, dst, a: dst, b: single.into(), imm };
    assert_eq!([unary(Simd::Broadcastss, single), insert(0x30)].map(check), [Ok(()), Ok(())]);
    for inst in
        [unary(Simd::Movddup, single), unary(Simd::Pbroadcastd, narrow), unary(Simd::Pmovmskb, dst), insert(0x40)]
    {
        assert!(matches!(check(inst), Err(VerifyError::Class(_))), "{inst:?}");
    }
    let extract = VectorInst::Out { op: Simd::Pextrq, to: narrow.into(), src: dst, imm: 1 };
    assert!(matches!(check(extract), Err(VerifyError::Width(_))));
    assert_eq!(selected(Vec::new(), VECTOR), Err(VerifyError::EdgeWidth(Block::new(0))));
}

#[test]
fn a_finished_function_keeps_its_promise() {
    let check = |insts: &[Inst]| {
        verify::finished(
            insts,
            FrameContract { preserved: PRESERVED, stack_bytes: 8192, unwinds_by: [FuncId::new(0); 2] },
        )
    };
    let (push, pop) = (|reg: Reg| Inst::Push(reg.into()), |reg: Reg| Inst::Pop(reg.into()));
    let stack = |op, bytes| Inst::in_place(op, Qword, RSP, Operand::Imm(bytes));
    let label = Block::new(0);
    assert_eq!(
        check(&[push(RBX), Inst::Probe(1), Inst::Zero(RBX), stack(Alu::Add, 4096), pop(RBX), Inst::Ret]),
        Ok(())
    );
    assert!(matches!(check(&[Inst::Zero(RBX), Inst::Ret]), Err(VerifyError::Unsaved(_))));
    assert_eq!(check(&[Inst::Zero(RAX)]), Err(Fault::Flow.into()));
    for insts in [
        &[push(RBX), Inst::Ret][..],
        &[push(RBX), Inst::TailCall(Callee::Indirect(RAX))],
        &[push(RBX), push(RBP), pop(RBX), pop(RBP), Inst::Ret],
        &[push(RBX), stack(Alu::Sub, 8), pop(RBX), stack(Alu::Add, 8), Inst::Ret],
        &[stack(Alu::Sub, 4096), Inst::Undefined],
        &[Inst::Probe(3), Inst::Undefined],
        &[Inst::move_whole(RSP, RAX), Inst::Ret],
        &[Inst::Label(label), stack(Alu::Sub, 8), Inst::Jump(None, label)],
    ] {
        assert!(matches!(check(insts), Err(VerifyError::Common(Fault::Stack(_)))), "{insts:?}");
    }
}
