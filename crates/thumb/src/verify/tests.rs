//! Each test shows code that passes, and then breaks it.

use cranelift_entity::EntityRef;
use planish_ir::{Block, FuncId, Trap};
use planish_mach::{Class, Code, MachBlock, MachEdge, Reg, RegSet};

use super::{Fault, FrameContract, VerifyError, finished, selected};
use crate::inst::{Alu, CallOperands, Callee, Cond, Flags, FloatUnary, Inst, Op, Operand, Precision};
use crate::regs::{CONTEXT, LR, PC, SP, r, s};

const RETURN: Op = Op::JumpTo(LR);

/// Asserts the kind of the error.
macro_rules! refused {
    ($verdict:expr, $kind:ident) => {
        let verdict = $verdict;
        assert!(matches!(verdict, Err(VerifyError::$kind { .. })), "{verdict:?}");
    };
    ($verdict:expr, Fault::$kind:ident) => {
        let verdict = $verdict;
        assert!(matches!(verdict, Err(VerifyError::Common(Fault::$kind { .. }))), "{verdict:?}");
    };
}

fn set(regs: &[Reg]) -> RegSet {
    regs.iter().copied().collect()
}

fn when(op: Op) -> Inst {
    Inst { op, when: Some(Cond::Eq) }
}

fn compare() -> Op {
    Op::cmp(r(0), Operand::Imm(1))
}

fn call() -> Op {
    let operands = CallOperands { clobbers: set(&[r(0), LR]), ..CallOperands::default() };
    Op::Call(Callee::Direct(FuncId::new(1)), Box::new(operands))
}

fn move_sp(op: Alu, bytes: u32) -> Op {
    Op::alu(op, SP, SP, Operand::Imm(bytes))
}

fn label(number: usize) -> Op {
    Op::Label(Block::new(number))
}

/// Verifies a block with so many edges. `ops` is given an integer, a single and a double.
fn block(edges: usize, ops: impl FnOnce([Reg; 3]) -> Vec<Op>) -> Result<(), VerifyError> {
    let mut code = Code::default();
    let insts = ops([Class::Int, Class::Single, Class::Double].map(|class| code.new_reg(class)));
    let (insts, edges) = (insts.into_iter().map(Into::into).collect(), vec![MachEdge::plain(Block::new(1)); edges]);
    code.blocks.push(MachBlock { insts, edges, ..MachBlock::default() });
    code.blocks.push(MachBlock { insts: vec![Op::Undefined.into()], ..MachBlock::default() });
    selected(&code)
}

/// Verifies a function that must keep r4 and s16 to s17, and has 16 bytes of stack.
fn function(insts: impl IntoIterator<Item = impl Into<Inst>>) -> Result<(), VerifyError> {
    let contract =
        FrameContract { preserved: set(&[r(4), LR, s(16), s(17)]), stack_bytes: 16, unwinds_by: [FuncId::new(0); 2] };
    finished(&insts.into_iter().map(Into::into).collect::<Vec<_>>(), contract)
}

/// The same, between a prologue and an epilogue that save r4.
fn framed(body: impl IntoIterator<Item = Op>) -> Result<(), VerifyError> {
    function([Op::Push(set(&[r(4), LR]))].into_iter().chain(body).chain([Op::Pop(set(&[r(4), PC]))]))
}

#[test]
fn operands_must_have_their_classes() {
    let negate = |rd, rm| Op::FloatUnary { op: FloatUnary::Neg, precision: Precision::Double, rd, rm };
    let right = |[int, single, double]: [Reg; 3]| {
        vec![Op::mov(int, CONTEXT), negate(double, double), Op::Transfer { rd: int, rm: single }]
    };
    assert_eq!(block(1, right), Ok(()));
    refused!(block(1, |[int, single, _]| vec![Op::mov(int, single)]), Class);
    refused!(block(1, |[_, single, double]| vec![negate(single, double)]), Class);
    refused!(block(1, |[int, _, double]| vec![Op::Transfer { rd: int, rm: double }]), Class);
    refused!(block(1, |[int, ..]| vec![Op::mov(CONTEXT, int)]), Reserved);
}

#[test]
fn a_block_must_end_as_its_edges_require() {
    let switch = |index| vec![Op::Switch { index, table: vec![0, 2] }];
    assert_eq!(block(2, |_| vec![compare(), Op::Branch(Cond::Eq)]), Ok(()));
    assert_eq!(block(3, |[int, ..]| switch(int)), Ok(()));
    assert_eq!(block(0, |_| vec![Op::Return(Box::default())]), Ok(()));
    refused!(block(1, |_| vec![compare(), Op::Branch(Cond::Eq)]), Fault::Ending);
    refused!(block(2, |[int, ..]| switch(int)), Fault::Ending);
    refused!(block(1, |_| vec![Op::Return(Box::default())]), Fault::Ending);
    refused!(block(2, |_| vec![compare()]), Fault::Ending);
    refused!(block(0, |_| Vec::new()), Fault::Ending);
    refused!(block(1, |_| vec![Op::Trap(None, Trap::Unreachable), compare()]), Fault::Ending);
}

#[test]
fn flags_must_be_set_where_they_are_read() {
    let trap = || Op::Trap(Some(Cond::Eq), Trap::Unreachable);
    let short_move = Op::Mov { flags: Flags::Any, rd: r(1), src: Operand::Imm(0) };
    let check = Op::Check { rn: r(0), offset: 0, limit: 0x1234, free: RegSet::EMPTY, hot: false };
    assert_eq!(framed([compare(), Op::mov(r(1), r(2)), trap()]), Ok(()));
    for between in [short_move, call(), check, label(1)] {
        refused!(framed([compare(), between, trap()]), Fault::Flags);
    }
    refused!(framed([Op::alu(Alu::Adc, r(0), r(0), Operand::Imm(0))]), Fault::Flags);
    refused!(framed([Op::FloatCompare { precision: Precision::Single, rn: s(0), rm: None }, trap()]), Fault::Flags);
    refused!(function([when(Op::mov(r(0), r(1))), RETURN.into()]), Fault::Flags);
    refused!(block(2, |_| vec![Op::Branch(Cond::Eq)]), Fault::Flags);
}

#[test]
fn what_the_caller_keeps_must_be_saved_first() {
    let double = Op::FloatUnary { op: FloatUnary::Mov, precision: Precision::Double, rd: s(16), rm: s(0) };
    let singles = set(&[s(16), s(17)]);
    assert_eq!(framed([Op::mov(r(4), r(0)), call(), Op::Push(singles), double.clone(), Op::Pop(singles)]), Ok(()));
    refused!(function([Op::mov(r(4), r(0)), RETURN]), Unsaved);
    refused!(function([call(), RETURN]), Unsaved);
    refused!(framed([Op::Push(set(&[s(16)])), double, Op::Pop(set(&[s(16)]))]), Unsaved);
    refused!(
        function([Op::Check { rn: r(0), offset: 0, limit: 0x1234, free: set(&[r(4)]), hot: false }, RETURN]),
        Unsaved
    );
    refused!(function([Op::Push(set(&[r(4)])), Op::Pop(set(&[r(4)])), Op::mov(r(4), r(0)), RETURN]), Unsaved);
}

#[test]
fn the_stack_must_balance_within_its_bound() {
    assert_eq!(framed([move_sp(Alu::Sub, 8), move_sp(Alu::Add, 8)]), Ok(()));
    refused!(framed([move_sp(Alu::Sub, 12), move_sp(Alu::Add, 12)]), Fault::Stack);
    refused!(framed([move_sp(Alu::Sub, 8)]), Fault::Stack);
    refused!(framed([Op::mov(SP, r(0))]), Fault::Stack);
    refused!(function([move_sp(Alu::Add, 4), move_sp(Alu::Sub, 4), RETURN]), Fault::Stack);
    refused!(function([Op::Push(set(&[r(4), LR])), move_sp(Alu::Add, 8), RETURN]), Fault::Stack);
    refused!(function([Op::Push(set(&[r(3), LR])), Op::Pop(set(&[r(4), PC]))]), Fault::Stack);
}

#[test]
fn only_the_unwinder_may_be_left_a_frame() {
    let leave_to = |callee| function([Op::Push(set(&[r(4), LR])), Op::TailCall(FuncId::new(callee))]);
    assert_eq!(leave_to(0), Ok(()));
    refused!(leave_to(1), Fault::Stack);
}

#[test]
fn every_path_counts() {
    let to = Block::new(1);
    let jumps = [Op::JumpIf(Cond::Eq, to), Op::JumpIfZero { zero: true, rn: r(0), to }];
    for jump in jumps.into_iter().chain([Op::Jump(to), Op::JumpTable { index: r(0), targets: vec![to] }]) {
        assert_eq!(function([compare(), jump.clone(), RETURN, label(1), RETURN]), Ok(()));
        refused!(function([compare(), jump.clone(), RETURN, label(1), call(), RETURN]), Unsaved);
        refused!(function([compare(), jump, RETURN, label(2), RETURN]), Fault::Flow);
    }
    refused!(function([label(1), Op::Push(set(&[r(0)])), Op::Jump(to)]), Fault::Stack);
    refused!(function([compare().into(), when(move_sp(Alu::Sub, 8)), Op::Undefined.into()]), Fault::Stack);
    refused!(function([compare().into(), when(RETURN)]), Fault::Flow);
    refused!(function([compare()]), Fault::Flow);
}
