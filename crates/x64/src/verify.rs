//! The machine-code verifier. It runs on every compile, and only reports.
//!
//! What the encoder refuses, such as a bad immediate or a virtual register, is not checked again here.

use std::borrow::Borrow;

use planish_ir::Block;
use planish_mach::verify::{self, Fault, FrameContract, Successor};
use planish_mach::{Class, Code, Reg, RegSet, Role};

use crate::effects::Kind;
use crate::inst::{Alu, Callee, Inst, Operand, PAGE_BYTES, Size};
use crate::regs::{FLOAT, GENERAL, RSP};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VerifyError {
    #[error("`{0}` has an operand of the wrong class")]
    Class(String),
    #[error("`{0}` has an operand of the wrong width")]
    Width(String),
    #[error("an edge of {0} moves a value to a parameter of another width")]
    EdgeWidth(Block),
    #[error("`{0}` writes a register that is not the allocator's to give")]
    Reserved(String),
    #[error("`{0}` writes a register that the caller keeps, and that is not saved")]
    Unsaved(String),
    #[error(transparent)]
    Common(#[from] Fault),
}

/// The width of the value in each virtual register.
#[derive(Default)]
pub struct Widths(Vec<Option<Size>>);

impl Widths {
    pub fn set(&mut self, reg: Reg, size: Size) {
        self.0.resize(self.0.len().max(reg.index() + 1), None);
        self.0[reg.index()] = Some(size);
    }

    fn of(&self, reg: Reg) -> Option<Size> {
        if reg.is_virtual() { *self.0.get(reg.index())? } else { Some(Size::Qword) }
    }
}

/// Checks code on virtual registers. The allocator checks that it is in SSA form.
pub fn selected(code: &Code<Inst>, widths: &Widths) -> Result<(), VerifyError> {
    verify::blocks(code)?;
    for (block, data) in &code.blocks {
        data.insts.iter().try_for_each(|inst| operands(code, widths, inst))?;
        let mut moves = data.edges.iter().flat_map(|edge| edge.args.iter().zip(&code.blocks[edge.to].params));
        if moves.any(|(&arg, &param)| widths.of(arg) != widths.of(param) || code.class(arg) != code.class(param)) {
            return Err(VerifyError::EdgeWidth(block));
        }
    }
    let mut remats = (0..code.reg_count()).filter_map(|index| code.remat(Reg::from_index(index)));
    remats.try_for_each(|remat| operands(code, widths, &remat.inst))
}

fn operands(code: &Code<Inst>, widths: &Widths, inst: &Inst) -> Result<(), VerifyError> {
    let mut fault: Option<fn(String) -> VerifyError> = None;
    inst.clone().visit(|&mut reg, role, kind| {
        let class = code.class(reg);
        let has_class = match (kind, role) {
            (Kind::Int | Kind::Sized(_), _) => class == Class::Int && !FLOAT.contains(reg),
            (Kind::Float(precision), _) => class == precision.class(),
            (Kind::FirstLane(precision), _) => class == precision.class() || class == Class::Vector,
            (Kind::Bytes(bytes), _) => match class {
                Class::Int => false,
                Class::Single => bytes <= 4,
                Class::Double => bytes <= 8,
                Class::Vector => true,
            },
            (Kind::Any, Role::FixedUse(at) | Role::FixedDef(at)) => (class == Class::Int) == GENERAL.contains(at),
            (Kind::Any, _) => false,
        };
        if !reg.is_virtual() && role.is_def() {
            fault = Some(VerifyError::Reserved);
        } else if !has_class {
            fault = Some(VerifyError::Class);
        } else if matches!(kind, Kind::Sized(size) if widths.of(reg) != Some(size)) {
            fault = Some(VerifyError::Width);
        }
    });
    fault.map_or(Ok(()), |fault| Err(fault(inst.to_string())))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Stack {
    depth: u32,
    /// Pushed in ascending order, so the highest is the one to pop.
    saved: RegSet,
}

/// Follows every path of a finished function, to see that it keeps its promise and reads no stale flags.
pub fn finished(insts: &[impl Borrow<Inst>], contract: FrameContract) -> Result<(), VerifyError> {
    verify::flags::<Inst>(insts)?;
    verify::paths(insts, |inst: &Inst, stack: Stack, onward| {
        let stack = step(inst, stack, contract.preserved)?;
        let returns = *inst == Inst::Ret
            || matches!(*inst, Inst::TailCall(to) if !contract.unwinds_by.map(Callee::Direct).contains(&to));
        if stack.depth > contract.stack_bytes || (returns && stack != Stack::default()) {
            return Err(Fault::Stack(inst.to_string()).into());
        }
        match inst {
            Inst::Jump(cond, to) => {
                onward.push((Successor::Label(*to), stack));
                onward.extend(cond.map(|_| (Successor::Next, stack)));
            }
            Inst::JumpTable { targets, .. } => onward.extend(targets.iter().map(|&to| (Successor::Label(to), stack))),
            Inst::Ret | Inst::TailCall(_) | Inst::Trap(None, _) | Inst::Undefined => {}
            _ => onward.push((Successor::Next, stack)),
        }
        Ok(())
    })
}

fn step(inst: &Inst, mut stack: Stack, preserved: RegSet) -> Result<Stack, VerifyError> {
    let unbalanced = || VerifyError::from(Fault::Stack(inst.to_string()));
    let is_top = stack.depth == 8 * stack.saved.len() as u32;
    let growth = match *inst {
        Inst::Push(Operand::Reg(reg)) if is_top && stack.saved.last() < Some(reg) => {
            stack.saved.insert(reg);
            8
        }
        Inst::Pop(Operand::Reg(reg)) if is_top && stack.saved.last() == Some(reg) => {
            stack.saved.remove(reg);
            -8
        }
        Inst::Push(Operand::Mem(_)) => 8,
        Inst::Push(_) | Inst::Pop(_) => return Err(unbalanced()),
        Inst::Probe(pages) => i64::from(pages) * i64::from(PAGE_BYTES),
        Inst::Alu { op: Alu::Sub, dst: RSP, b: Operand::Imm(bytes), .. } if bytes < PAGE_BYTES as i32 => bytes.into(),
        Inst::Alu { op: Alu::Add, dst: RSP, b: Operand::Imm(bytes), .. } => -i64::from(bytes),
        _ => match inst.touched().writes {
            writes if writes.contains(RSP) => return Err(unbalanced()),
            writes if ((writes & preserved) - stack.saved).is_empty() => 0,
            _ => return Err(VerifyError::Unsaved(inst.to_string())),
        },
    };
    stack.depth = (i64::from(stack.depth) + growth).try_into().map_err(|_| unbalanced())?;
    Ok(stack)
}
