//! Each refusal, beside the sound code that it differs from.

use cranelift_entity::EntityRef;
use planish_ir::FuncId;
use planish_mach::{MachBlock, MachEdge};

use super::*;
use crate::frame::save;
use crate::inst::{CallOperands, Cond, Test};
use crate::neon::{Elem, Neon, NeonOp};
use crate::regs::{CONTEXT, PRESERVED};

const UPPERS: [Upper; 4] = [Upper::Unknown, Upper::Zero, Upper::Value, Upper::Narrowed];

/// Checks a block that passes a register of the first kind to a parameter of the second, after `insts` of them.
fn check(uppers: [Upper; 2], passes: bool, insts: impl Fn(Reg) -> Vec<Inst>) -> Result<(), VerifyError> {
    let mut code = Code::default();
    let [reg, param] = [(); 2].map(|()| code.new_reg(Class::Int));
    let edges = vec![MachEdge { args: Vec::from_iter(passes.then_some(reg)), ..MachEdge::plain(Block::new(1)) }];
    code.blocks.push(MachBlock {
        insts: insts(reg).into_iter().map(Into::into).collect(),
        edges,
        ..MachBlock::default()
    });
    code.blocks.push(MachBlock { params: vec![param], insts: vec![Inst::Undefined.into()], ..MachBlock::default() });
    selected(&code, &[&[Upper::Narrowed; Reg::PHYSICAL][..], &uppers].concat())
}

fn accepted(inst: impl Fn(Reg) -> Inst) -> [bool; 4] {
    UPPERS.map(|upper| match check([upper; 2], false, |reg| vec![inst(reg)]) {
        Err(VerifyError::Width(_)) => false,
        other => other.map(|()| true).unwrap(),
    })
}

#[test]
fn widths_must_match() {
    assert_eq!(accepted(|reg| Inst::mov(Size::W, ZR, reg)), [true, true, false, true]);
    assert_eq!(accepted(|reg| Inst::mov(Size::X, ZR, reg)), [false, true, true, true]);
    assert_eq!(accepted(|reg| Inst::mov(Size::W, reg, ZR)), [true, true, false, false]);
    assert_eq!(accepted(|reg| Inst::mov(Size::X, reg, ZR)), [false, false, true, true]);
    assert_eq!(accepted(|rn| Inst::FloatCompare { size: Size::X, rn, rm: None }), [false; 4]);
    let defs = |value| vec![planish_mach::convention::Binding { value, at: x(0), ty: planish_ir::Type::I32 }];
    let entry = |reg| Inst::Entry(Box::new(CallOperands { defs: defs(reg), ..CallOperands::default() }));
    assert_eq!(accepted(entry), [true, false, false, false]);
    let passed_to = |param| UPPERS.map(|arg| check([arg, param], true, |_| Vec::new()).is_ok());
    assert_eq!(passed_to(Upper::Unknown), [true, true, false, true]);
    assert_eq!(passed_to(Upper::Zero), [false, true, false, false]);
    assert_eq!(passed_to(Upper::Value), [false, true, true, true]);
}

#[test]
fn flags_endings_and_reserved_registers_are_checked() {
    let check = |insts: &[Inst]| check([Upper::Zero; 2], false, |_| insts.to_vec());
    let (compare, call) =
        (Inst::alu(Alu::Subs, Size::X, ZR, CONTEXT, Operand::Imm(0)), Inst::Call(None, Box::default()));
    let trap = Inst::Trap(Some(Test::Flags(Cond::Eq)), planish_ir::Trap::Unreachable);
    assert_eq!(check(&[compare.clone(), trap.clone()]), Ok(()));
    assert!(matches!(check(&[compare, call, trap]), Err(VerifyError::Shape(Fault::Flags(_)))));
    assert!(matches!(check(&[Inst::Undefined]), Err(VerifyError::Shape(Fault::Ending(_)))));
    assert!(matches!(check(&[Inst::mov(Size::X, CONTEXT, ZR)]), Err(VerifyError::Reserved(_))));
}

#[test]
fn a_scalar_is_no_vector_and_no_call_keeps_one() {
    let check = |class, inst: &dyn Fn(Reg, Reg) -> Inst| {
        let mut code = Code::default();
        let (rd, rn) = (code.new_reg(Class::Vector), code.new_reg(class));
        code.blocks
            .push(MachBlock { insts: vec![inst(rd, rn).into(), Inst::Undefined.into()], ..MachBlock::default() });
        selected(&code, &[Upper::Value; Reg::PHYSICAL + 2])
    };
    let reading = |op, elem, lane| {
        let inst = |rd, rn| Inst::Neon(Neon { rd, ..Neon::with_imm(op, elem, rn, lane) });
        [Class::Int, Class::Single, Class::Double, Class::Vector].map(|class| check(class, &inst).is_ok())
    };
    assert_eq!(reading(NeonOp::DupLane, Elem::S, 0), [false, true, false, true]);
    assert_eq!(reading(NeonOp::DupLane, Elem::D, 0), [false, false, true, true]);
    assert_eq!(reading(NeonOp::DupLane, Elem::S, 1), [false, false, false, true]);
    assert_eq!(reading(NeonOp::Fneg, Elem::S, 0), [false, false, false, true]);
    assert_eq!(reading(NeonOp::Dup, Elem::D, 0), [true, false, false, false]);
    let call = |clobbers| {
        check(Class::Int, &|_, _| Inst::Call(None, Box::new(CallOperands { clobbers, ..CallOperands::default() })))
    };
    assert_eq!(
        [call(CLOBBERED_WITH_VECTORS), call(crate::regs::CLOBBERED)],
        [Ok(()), Err(VerifyError::KeptVectors(Block::new(0)))]
    );
}

#[test]
fn a_tail_call_leaves_no_frame() {
    let contract = FrameContract { preserved: PRESERVED, stack_bytes: 16, unwinds_by: [FuncId::new(0); 2] };
    let [start, end] = [Direction::Store, Direction::Load].map(|direction| save(direction, RegSet::of(x(19)), 16));
    for call in [[Inst::TailCall(FuncId::new(1))], [Inst::TailCallTo(x(15))]] {
        assert_eq!(finished(&[&start[..], &end, &call].concat(), contract), Ok(()));
        assert!(matches!(finished(&[&start[..], &call].concat(), contract), Err(VerifyError::Shape(Fault::Stack(_)))));
    }
}

#[test]
fn a_function_keeps_its_promise() {
    let regs = |numbers: &[u8]| numbers.iter().copied().map(x).collect::<RegSet>();
    let check = |body: &[Inst], restored: RegSet, bytes| {
        let (start, end) = (save(Direction::Store, regs(&[19, 20]), 16), save(Direction::Load, restored, bytes));
        let contract = FrameContract { preserved: PRESERVED, stack_bytes: 32, unwinds_by: [FuncId::new(0); 2] };
        finished(&[&start, body, &end, &[Inst::Ret]].concat(), contract)
    };
    let (saved, set) = (regs(&[19, 20]), |number| Inst::mov(Size::X, x(number), ZR));
    let step = |op, bytes| Inst::alu(op, Size::X, SP, SP, Operand::Imm(bytes));
    assert_eq!(check(&[set(19), step(Alu::Sub, 16), step(Alu::Add, 16)], saved, 16), Ok(()));
    for unsaved in [set(21), set(18), Inst::Call(None, Box::default())] {
        assert!(matches!(check(&[unsaved], saved, 16), Err(VerifyError::Unsaved(_))));
    }
    for unbalanced in [
        check(&[], regs(&[19]), 16),
        check(&[], regs(&[20]), 16),
        check(&[], saved, 32),
        check(&[step(Alu::Sub, 8), step(Alu::Add, 8)], saved, 16),
        check(&[step(Alu::Sub, 32), step(Alu::Add, 32)], saved, 16),
        check(&[Inst::alu(Alu::Add, Size::X, SP, x(0), Operand::Imm(0))], saved, 16),
    ] {
        assert!(matches!(unbalanced, Err(VerifyError::Shape(Fault::Stack(_)))));
    }
    assert_eq!(check(&[Inst::Jump(Block::new(9))], saved, 16), Err(Fault::Flow.into()));
}
