//! The registers and flags that each instruction reads and writes, and its effect on control flow.

use planish_ir::Block;
use planish_mach::liveness::RegEffects;
use planish_mach::{Class, Ending, FlagEffect, Flow, MachInst, Reg, RegSet, RegisterHints, Role};

use crate::inst::{
    Address, Area, Binary, Bytes, Cond, Direction, Extend, FloatUnary, Inst, Operand, RegView, Shift, Size, Test,
    Transfer, Wide, Width,
};
use crate::neon::Neon;
use crate::regs::{CLOBBERED, ZR};

const W: RegView = RegView::Int(Size::W);
const X: RegView = RegView::Int(Size::X);

fn extended_view(extend: Extend) -> RegView {
    if extend == Extend::Uxtx { X } else { W }
}

/// The view of a register of which only the lowest `bits` count.
fn low_bits(size: Size, bits: u8) -> RegView {
    if size == Size::X && bits <= 32 { RegView::Low32 } else { RegView::Int(size) }
}

impl Inst {
    /// Visits every register that the instruction names.
    pub(crate) fn visit(&mut self, mut visit: impl FnMut(&mut Reg, Role, RegView)) {
        use Role::{Def, Use};
        let mut plain = |rd: &mut Reg, result: RegView, sources: &mut [&mut Reg], view: RegView| {
            sources.iter_mut().for_each(|reg| visit(reg, Use, view));
            visit(rd, Def, result);
        };
        match self {
            Inst::Binary { size, rd, rn, rm, .. }
            | Inst::Extract { size, rd, rn, rm, .. }
            | Inst::Choose { size, rd, rn, rm, .. } => {
                plain(rd, RegView::Int(*size), &mut [rn, rm], RegView::Int(*size))
            }
            Inst::Unary { size, rd, rn, .. } => plain(rd, RegView::Int(*size), &mut [rn], RegView::Int(*size)),
            Inst::Field { size, rd, rn, top, .. } => {
                plain(rd, RegView::Int(*size), &mut [rn], low_bits(*size, *top + 1))
            }
            Inst::FloatBinary { size, rd, rn, rm, .. } | Inst::FloatChoose { size, rd, rn, rm, .. } => {
                plain(rd, RegView::Float(*size), &mut [rn, rm], RegView::Float(*size));
            }
            Inst::FloatUnary { size, rd, rn, .. } => plain(rd, RegView::Float(*size), &mut [rn], RegView::Float(*size)),
            Inst::Resize { to, rd, rn } => {
                plain(
                    rd,
                    RegView::Float(*to),
                    &mut [rn],
                    RegView::Float(if *to == Size::X { Size::W } else { Size::X }),
                );
            }
            Inst::Convert { op, int, float, rd, rn } => match op.gives_float() {
                true => plain(rd, RegView::Float(*float), &mut [rn], RegView::Int(*int)),
                false => plain(rd, RegView::Int(*int), &mut [rn], RegView::Float(*float)),
            },
            Inst::Bytes { op, rd, rn } => {
                plain(
                    rd,
                    RegView::Float(if *op == Bytes::Sum { Size::W } else { Size::X }),
                    &mut [rn],
                    RegView::Float(Size::X),
                );
            }
            Inst::Alu { size, rd, rn, src, .. } => {
                visit(rn, Use, RegView::Int(*size));
                src.visit(*size, &mut visit);
                visit(rd, Def, RegView::Int(*size));
            }
            Inst::CompareIf { size, rn, src, .. } => {
                visit(rn, Use, RegView::Int(*size));
                src.visit(*size, &mut visit);
            }
            Inst::Multiply { op, size, rd, rn, rm, ra } => {
                [rn, rm]
                    .into_iter()
                    .for_each(|reg| visit(reg, Use, if op.is_long() { W } else { RegView::Int(*size) }));
                visit(ra, Use, RegView::Int(*size));
                visit(rd, Def, RegView::Int(*size));
            }
            Inst::Insert { size, rd, tied, rn, bits, .. } => {
                visit(tied, Role::TiedUse, RegView::Int(*size));
                visit(rn, Use, low_bits(*size, *bits));
                visit(rd, Role::TiedDef, RegView::Int(*size));
            }
            Inst::Wide { op, size, rd, .. } => {
                if *op == Wide::Movk {
                    visit(rd, Use, RegView::Int(*size));
                }
                visit(rd, Def, RegView::Int(*size));
            }
            Inst::FloatCompare { size, rn, rm } => {
                [rn].into_iter().chain(rm).for_each(|reg| visit(reg, Use, RegView::Float(*size)));
            }
            Inst::FloatImm { size, rd, .. } => visit(rd, Def, RegView::Float(*size)),
            Inst::Neon(neon) => neon.visit(&mut visit),
            Inst::LaneTransfer(transfer) => transfer.visit(&mut visit),
            Inst::Blend { rd, mask, ones, zeros, .. } => {
                plain(rd, RegView::Vector, &mut [mask, ones, zeros], RegView::Vector)
            }
            Inst::VectorImm { rd, .. } | Inst::VectorLiteral { rd, .. } => visit(rd, Def, RegView::Vector),
            Inst::TailCallTo(rn) | Inst::WriteFloatModes(rn) => visit(rn, Use, X),
            Inst::ReadFloatModes(rd) => visit(rd, Def, W),
            Inst::Literal { view, rd, .. } => visit(rd, Def, *view),
            Inst::Constant { rd, bits } => visit(rd, Def, if *bits >> 32 == 0 { W } else { X }),
            Inst::Locate { rd, .. } | Inst::StackAddress { rd, .. } => visit(rd, Def, X),
            Inst::Anchor { rd, base, .. } => plain(rd, X, &mut [base], X),
            Inst::Transfer(Transfer { direction, width, rt, second, address, .. }) => {
                match address {
                    Address::Offset(base, _) => visit(base, Use, X),
                    Address::Indexed { base, index, extend, .. } => {
                        visit(base, Use, X);
                        visit(index, Use, extended_view(*extend));
                    }
                    Address::Push(_) | Address::Pop(_) | Address::Stack(..) => {}
                }
                let role = if *direction == Direction::Load { Def } else { Use };
                [rt].into_iter().chain(second).for_each(|reg| visit(reg, role, width.view()));
            }
            Inst::Call(_, operands)
            | Inst::Entry(operands)
            | Inst::Return(operands)
            | Inst::ReturnCall(_, operands)
            | Inst::Raise(operands) => {
                operands
                    .uses
                    .iter_mut()
                    .for_each(|own| visit(&mut own.value, Role::FixedUse(own.at), RegView::of(own.ty)));
                operands
                    .defs
                    .iter_mut()
                    .for_each(|own| visit(&mut own.value, Role::FixedDef(own.at), RegView::of(own.ty)));
            }
            Inst::Branch(test) | Inst::JumpIf(test, _) | Inst::Trap(Some(test), _) => match test {
                Test::Flags(_) => {}
                Test::Zero { size, rn, .. } | Test::Bit { size, rn, .. } => visit(rn, Use, RegView::Int(*size)),
            },
            Inst::Switch { index, .. } | Inst::JumpTable { index, .. } => visit(index, Use, W),
            Inst::Ret | Inst::Undefined | Inst::Label(_) | Inst::Jump(_) | Inst::Trap(None, _) => {}
            Inst::TailCall(_) | Inst::Probe(_) | Inst::LandingPad { .. } => {}
        }
    }

    /// Valid only after allocation. Omits pushes' and pops' updates of sp, and the scratch registers of expansions.
    pub(crate) fn touched(&self) -> RegEffects {
        let mut touched = RegEffects { reads: RegSet::EMPTY, writes: self.clobbers() & CLOBBERED };
        self.clone().visit(|&mut reg, role, _| match role.is_def() {
            _ if reg == ZR => {}
            true => touched.writes.insert(reg),
            false => touched.reads.insert(reg),
        });
        touched
    }

    /// The condition that the instruction reads from the flags.
    pub(crate) fn cond(&self) -> Option<Cond> {
        match *self {
            Inst::Choose { cond, .. } | Inst::CompareIf { cond, .. } | Inst::FloatChoose { cond, .. } => Some(cond),
            Inst::Branch(Test::Flags(cond)) | Inst::JumpIf(Test::Flags(cond), _) => Some(cond),
            Inst::Trap(Some(Test::Flags(cond)), _) => Some(cond),
            Inst::Binary { op: Binary::Adc | Binary::Sbc, .. } => Some(Cond::Hs),
            _ => None,
        }
    }
}

impl Operand {
    fn visit(&mut self, size: Size, visit: &mut impl FnMut(&mut Reg, Role, RegView)) {
        match self {
            Operand::Imm(_) => {}
            Operand::Shifted(reg, Shift::Lsl, count) => {
                visit(reg, Role::Use, low_bits(size, size.bits().saturating_sub(*count)));
            }
            Operand::Shifted(reg, ..) => visit(reg, Role::Use, RegView::Int(size)),
            Operand::Extended(reg, extend, _) => visit(reg, Role::Use, extended_view(*extend)),
        }
    }
}

impl MachInst for Inst {
    const JUMP_BYTES: u32 = 4;

    fn operands(&mut self, visit: &mut impl FnMut(&mut Reg, Role)) {
        self.visit(|reg, role, _| visit(reg, role));
    }

    fn clobbers(&self) -> RegSet {
        match self {
            Inst::Call(_, operands) => CLOBBERED | operands.clobbers,
            _ => RegSet::EMPTY,
        }
    }

    fn hints(&self) -> RegisterHints {
        let Inst::Blend { mask, ones, zeros, mask_lasts, .. } = *self else { return RegisterHints::default() };
        let reuse = [Some(if mask_lasts { ones } else { mask }), Some(zeros)];
        RegisterHints { reuse, reuse_saves_inst: true, ..RegisterHints::default() }
    }

    fn calls_indirectly(&self) -> bool {
        matches!(self, Inst::Call(None, _) | Inst::ReturnCall(None, _) | Inst::TailCallTo(_))
    }

    fn reads_flags(&self) -> bool {
        self.cond().is_some()
    }

    fn flag_effect(&self) -> FlagEffect {
        match self {
            Inst::Alu { op, .. } if op.sets_flags() => FlagEffect::Sets,
            Inst::CompareIf { .. } | Inst::FloatCompare { .. } => FlagEffect::Sets,
            Inst::Call(..) => FlagEffect::Destroys,
            _ => FlagEffect::Keeps,
        }
    }

    fn bytes(&self) -> u32 {
        match self {
            Inst::Label(_) => 0,
            Inst::Locate { .. } => 8,
            Inst::Switch { table, .. } => 16 + 4 * table.len() as u32,
            _ => 4,
        }
    }

    fn copy(class: Class, to: Reg, from: Reg) -> Inst {
        match Width::of(class) {
            Width::Float(size) => Inst::FloatUnary { op: FloatUnary::Mov, size, rd: to, rn: from },
            Width::Vector => Inst::Neon(Neon { rd: to, ..Neon::copy(from) }),
            _ => Inst::mov(Size::X, to, from),
        }
    }

    fn spill(class: Class, from: Reg, offset: u32) -> Inst {
        Inst::transfer(Direction::Store, Width::of(class), from, Address::Stack(Area::Spills, offset))
    }

    fn reload(class: Class, to: Reg, offset: u32) -> Inst {
        Inst::transfer(Direction::Load, Width::of(class), to, Address::Stack(Area::Spills, offset))
    }
}

impl Flow for Inst {
    fn ending(&self) -> Option<Ending<'_>> {
        match self {
            Inst::Branch(_) => Some(Ending::Branch),
            Inst::Switch { table, .. } => Some(Ending::Switch(table)),
            Inst::Return(_) | Inst::Raise(_) | Inst::Ret | Inst::TailCall(_) => Some(Ending::Leaves),
            Inst::ReturnCall(..) | Inst::TailCallTo(_) | Inst::Trap(None, _) | Inst::Undefined => Some(Ending::Leaves),
            _ => None,
        }
    }

    fn label(block: Block) -> Inst {
        Inst::Label(block)
    }

    fn as_label(&self) -> Option<Block> {
        if let Inst::Label(block) = *self { Some(block) } else { None }
    }

    fn jump(to: Block) -> Inst {
        Inst::Jump(to)
    }

    fn branch_to(self, holds: bool, to: Block) -> Inst {
        let Inst::Branch(test) = self else { unreachable!("nothing else ends in two ways") };
        Inst::JumpIf(if holds { test } else { test.inverse() }, to)
    }

    fn switch_to(self, targets: Vec<Block>) -> Inst {
        let Inst::Switch { index, .. } = self else { unreachable!("nothing else has a table") };
        Inst::JumpTable { index, targets }
    }
}
