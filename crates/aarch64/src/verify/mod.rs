//! The machine-code verifier. It runs on every compile, and only reports.
//!
//! What the encoder refuses, such as a bad immediate or a virtual register, is not checked again here.

#[cfg(test)]
mod tests;

use std::borrow::Borrow;

use planish_ir::Block;
use planish_mach::verify::{self, Fault, FrameContract, Successor};
use planish_mach::{Class, Code, Flow, Reg, RegSet, Role};

use crate::inst::{Address, Alu, Direction, Extend, Inst, Operand, PROBE_BYTES, RegView, Size, Transfer, Wide};
use crate::regs::{CLOBBERED_WITH_VECTORS, IP0, SP, ZR, x};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VerifyError {
    #[error("`{0}` has an operand of the wrong class or width")]
    Width(String),
    #[error("{0} passes a value to a parameter of another width")]
    EdgeWidth(Block),
    #[error("`{0}` writes a register that is not the allocator's to give")]
    Reserved(String),
    #[error("`{0}` writes a register that the caller keeps, and that is not saved")]
    Unsaved(String),
    #[error("{0} has a call that is taken to keep vectors in registers")]
    KeptVectors(Block),
    #[error(transparent)]
    Shape(#[from] Fault),
}

/// What the upper 32 bits of a virtual general register hold, and so at which widths it may be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upper {
    /// Undefined: the register holds an i32.
    Unknown,
    /// Zero: the register holds an i32, and also its zero extension.
    Zero,
    /// The register holds an i64.
    Value,
    /// The register holds an i64 that is also read as an i32.
    Narrowed,
}

impl Upper {
    fn is_readable(self, size: Size) -> bool {
        self != if size == Size::W { Upper::Value } else { Upper::Unknown }
    }
}

/// Checks code on virtual registers, with an entry of `upper_bits` for each. The allocator checks the SSA form.
pub fn selected(code: &Code<Inst>, upper_bits: &[Upper]) -> Result<(), VerifyError> {
    verify::blocks(code)?;
    let has_vectors = (0..code.reg_count()).any(|index| code.class(Reg::from_index(index)) == Class::Vector);
    for block in code.cfg().order {
        let data = &code.blocks[block];
        if has_vectors
            && data
                .insts
                .iter()
                .any(|inst| matches!(&inst.inst, Inst::Call(_, call) if call.clobbers != CLOBBERED_WITH_VECTORS))
        {
            return Err(VerifyError::KeptVectors(block));
        }
        data.insts.iter().try_for_each(|inst| operands(code, upper_bits, inst))?;
        let fits = |(arg, param): (&Reg, &Reg)| match upper_bits[param.index()] {
            Upper::Unknown => upper_bits[arg.index()].is_readable(Size::W),
            Upper::Zero => upper_bits[arg.index()] == Upper::Zero,
            Upper::Value | Upper::Narrowed => upper_bits[arg.index()].is_readable(Size::X),
        };
        if !data.edges.iter().all(|edge| edge.args.iter().zip(&code.blocks[edge.to].params).all(fits)) {
            return Err(VerifyError::EdgeWidth(block));
        }
    }
    let mut remats = (0..code.reg_count()).filter_map(|index| code.remat(Reg::from_index(index)));
    remats.try_for_each(|remat| operands(code, upper_bits, &remat.inst))
}

fn operands(code: &Code<Inst>, upper_bits: &[Upper], inst: &Inst) -> Result<(), VerifyError> {
    let mut fault: Option<fn(String) -> VerifyError> = None;
    inst.clone().visit(|&mut reg, role, view| {
        if !reg.is_virtual() {
            fault = fault.or((role.is_def() && reg != ZR).then_some(VerifyError::Reserved));
            return;
        }
        let upper = upper_bits[reg.index()];
        let fits = match (view, role) {
            (RegView::Byte | RegView::Half | RegView::Float(_) | RegView::Vector | RegView::Low32, _) => true,
            (RegView::Int(Size::W), Role::FixedDef(_)) => upper == Upper::Unknown,
            (RegView::Int(Size::W), Role::Def | Role::TiedDef) => matches!(upper, Upper::Zero | Upper::Unknown),
            (RegView::Int(Size::X), _) if role.is_def() => matches!(upper, Upper::Value | Upper::Narrowed),
            (RegView::Int(size), _) => upper.is_readable(size),
        };
        // A scalar may be read from a vector's first lane, and writing one clears the other lanes.
        let is_first_lane = code.class(reg) == Class::Vector && view.class() != Class::Int;
        if !fits || (code.class(reg) != view.class() && !is_first_lane) {
            fault = Some(VerifyError::Width);
        }
    });
    fault.map_or(Ok(()), |fault| Err(fault(inst.to_string())))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Stack {
    depth: u64,
    /// The preserved registers that have been stored, and not yet loaded again.
    saved: RegSet,
    /// The constant that moves have just put in [`IP0`], for a step too long for an immediate.
    step: Option<u64>,
}

/// Follows every path of a finished function, to see that it keeps its promise and reads no stale flags.
pub fn finished(insts: &[impl Borrow<Inst>], contract: FrameContract) -> Result<(), VerifyError> {
    verify::flags::<Inst>(insts)?;
    let slots = save_slots(insts, contract);
    verify::paths(insts, |inst: &Inst, before: Stack, onward| {
        let unbalanced = || VerifyError::from(Fault::Stack(inst.to_string()));
        let mut stack = moved(inst, before).ok_or_else(unbalanced)?;
        let mut writes = inst.touched().writes;
        if let Inst::Transfer(transfer) = inst {
            let own = stack_slots(transfer, before.depth.max(stack.depth)).filter(|slot| slots.contains(slot));
            let regs: RegSet = own.map(|(reg, _)| reg).collect();
            match transfer.direction {
                Direction::Store => stack.saved |= regs,
                Direction::Load => (stack.saved, writes) = (stack.saved - regs, writes - (regs & stack.saved)),
            }
        }
        if writes.contains(x(18)) || !((writes & contract.preserved) - stack.saved).is_empty() {
            return Err(VerifyError::Unsaved(inst.to_string()));
        }
        let returns = matches!(inst, Inst::Ret | Inst::TailCallTo(_))
            || matches!(*inst, Inst::TailCall(to) if !contract.unwinds_by.contains(&to));
        if stack.depth > contract.stack_bytes.into() || stack.depth % 16 != 0 || (returns && stack != Stack::default())
        {
            return Err(unbalanced());
        }
        let (targets, goes_on) = match inst {
            Inst::Jump(to) => (std::slice::from_ref(to), false),
            Inst::JumpIf(_, to) => (std::slice::from_ref(to), true),
            Inst::JumpTable { targets, .. } => (&targets[..], false),
            _ => (&[][..], inst.ending().is_none()),
        };
        onward.extend(targets.iter().map(|&to| (Successor::Label(to), stack)));
        onward.extend(goes_on.then_some((Successor::Next, stack)));
        Ok(())
    })
}

/// Each register that a transfer moves whole to or from the stack, and how far below the caller's frame.
fn stack_slots(transfer: &Transfer, depth: u64) -> impl Iterator<Item = (Reg, i64)> {
    let offset = match transfer.address {
        _ if transfer.width.bytes() != 8 => None,
        Address::Offset(SP, offset) => Some(i64::from(offset)),
        Address::Push(_) | Address::Pop(_) => Some(0),
        Address::Offset(..) | Address::Indexed { .. } | Address::Stack(..) => None,
    };
    let regs = [transfer.rt].into_iter().chain(transfer.second).zip([0, 8]);
    regs.filter_map(move |(reg, at)| Some((reg, depth as i64 - offset? - at)))
}

/// The slots of the callee-saved registers, taken from the run of stores that starts at the first push.
fn save_slots(insts: &[impl Borrow<Inst>], contract: FrameContract) -> Vec<(Reg, i64)> {
    let pushes = |inst: &Inst| matches!(inst, Inst::Transfer(Transfer { address: Address::Push(_), .. }));
    let (mut slots, mut depth) = (Vec::<(Reg, i64)>::new(), 0);
    for inst in insts.iter().map(Borrow::borrow).skip_while(|inst| !pushes(inst)) {
        let Inst::Transfer(transfer @ Transfer { direction: Direction::Store, .. }) = inst else { break };
        if let Address::Push(bytes) = transfer.address {
            depth += u64::from(bytes);
        }
        slots.extend(stack_slots(transfer, depth).filter(|&(reg, _)| contract.preserved.contains(reg)));
    }
    slots
}

/// The stack after the instruction, or `None` if it changes sp in a way that cannot be tracked.
fn moved(inst: &Inst, before: Stack) -> Option<Stack> {
    let mut stack = Stack { step: None, ..before };
    match *inst {
        Inst::Transfer(Transfer { address: Address::Push(bytes), .. }) => stack.depth += u64::from(bytes),
        Inst::Transfer(Transfer { address: Address::Pop(bytes), .. }) => {
            stack.depth = stack.depth.checked_sub(bytes.into())?;
        }
        Inst::Probe(pages) => stack.depth += u64::from(pages) * u64::from(PROBE_BYTES),
        Inst::Alu { op: op @ (Alu::Add | Alu::Sub), size: Size::X, rd: SP, rn: SP, src } => {
            let bytes = match src {
                Operand::Imm(bytes) => bytes,
                Operand::Extended(IP0, Extend::Uxtx, 0) => before.step?,
                Operand::Extended(..) | Operand::Shifted(..) => return None,
            };
            stack.depth = if op == Alu::Sub { stack.depth + bytes } else { stack.depth.checked_sub(bytes)? };
        }
        Inst::Alu { op: Alu::Orr, rd: IP0, rn: ZR, src: Operand::Imm(bits), .. } => stack.step = Some(bits),
        Inst::Wide { op, size, rd: IP0, imm, shift } => {
            let part = u64::from(imm) << shift;
            stack.step = match op {
                Wide::Movz => Some(part),
                Wide::Movn => Some(!part & size.mask()),
                Wide::Movk => before.step.map(|bits| bits & !(0xffff << shift) | part),
            };
        }
        _ if inst.touched().writes.contains(SP) => return None,
        _ => {}
    }
    Some(stack)
}
