//! The Advanced SIMD instructions. One table gives each its name, its number and the form of its operands, from
//! which its effects, its encoding and its text all follow.

use planish_ir::Lanes;
use planish_mach::{Reg, Role};

use crate::inst::{Direction, RegView, Size};
use crate::regs::ZR;

/// The size of a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Elem {
    B,
    H,
    S,
    D,
}

impl Elem {
    pub const ALL: [Elem; 4] = [Elem::B, Elem::H, Elem::S, Elem::D];

    pub fn of(lanes: Lanes) -> Elem {
        Elem::ALL[(lanes.bits() / 8).ilog2() as usize]
    }

    pub fn of_bytes(bytes: u8) -> Option<Elem> {
        Elem::ALL.into_iter().find(|elem| elem.bytes() == bytes)
    }

    pub fn bytes(self) -> u8 {
        1 << self as u8
    }

    pub fn bits(self) -> u8 {
        8 * self.bytes()
    }

    /// The number of lanes in a register.
    pub fn count(self) -> u8 {
        16 / self.bytes()
    }

    /// The size of the general register that holds one lane.
    pub fn size(self) -> Size {
        if self == Elem::D { Size::X } else { Size::W }
    }

    /// The smallest view of a register that includes the lane.
    pub fn view(self, lane: u8) -> RegView {
        if lane == 0 { RegView::Float(self.size()) } else { RegView::Vector }
    }
}

/// The operands of an instruction. `T` stands for lanes of its [`Elem`], and `W` for lanes twice as wide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// `d.T, n.T, m.T`
    Three,
    /// `d.T, {n.16b}, m.T`
    Table,
    /// `d.T, n.T, m.T, #imm`
    Window,
    /// `d.T, n.T, m[imm]`
    ByLane,
    /// `d.T, n.T`
    Two,
    /// `d.T, n.T, #0`
    WithZero,
    /// `d.W, n.T, m.T`
    Long,
    /// `d.W, n.W, m.T`
    Wide,
    /// `d.W, n.T`, of half of the lanes.
    Lengthen,
    /// `d.W, n.T`, of adjacent pairs of lanes.
    Pairs,
    /// `d.T, n.W`
    Narrow,
    /// `d[0], n.T`
    Across,
    /// `d.T, n.T, #imm`
    Left,
    Right,
    /// `d.W, n.T, #imm`
    LeftLong,
    /// `d.T, n[imm]`
    LaneToAll,
    /// `d[lane], n[imm]`
    LaneToLane,
    /// `d[0], n[imm]`
    LaneToScalar,
    /// `w, n[imm]`
    LaneToGeneral,
    /// `d.T, w`
    GeneralToAll,
    /// `d[lane], w`
    GeneralToLane,
    /// `h, s`
    ToF16,
    /// `s, h`
    FromF16,
}

macro_rules! operations {
    ($($form:ident $elems:tt { $($op:ident $name:literal $code:literal,)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum NeonOp {
            $($($op,)*)*
        }

        impl NeonOp {
            pub const ALL: &[NeonOp] = &[$($(NeonOp::$op,)*)*];

            pub fn name(self) -> &'static str {
                match self {
                    $($(NeonOp::$op => $name,)*)*
                }
            }

            pub(crate) fn code(self) -> u32 {
                match self {
                    $($(NeonOp::$op => $code,)*)*
                }
            }

            pub fn form(self) -> Form {
                match self {
                    $($(NeonOp::$op)|* => Form::$form,)*
                }
            }

            /// The sizes of lane for which it exists.
            pub fn elems(self) -> &'static [Elem] {
                use Elem::*;
                match self {
                    $($(NeonOp::$op)|* => &$elems,)*
                }
            }
        }
    };
}

operations! {
    Three [B] {
        And "and" 0x0e20_1c00, Bic "bic" 0x0e60_1c00, Orr "orr" 0x0ea0_1c00, Orn "orn" 0x0ee0_1c00,
        Eor "eor" 0x2e20_1c00, Bsl "bsl" 0x2e60_1c00, Bit "bit" 0x2ea0_1c00, Bif "bif" 0x2ee0_1c00,
    }
    Three [B, H, S, D] {
        Add "add" 0x0e20_8400, Sub "sub" 0x2e20_8400, Addp "addp" 0x0e20_bc00,
        Sqadd "sqadd" 0x0e20_0c00, Uqadd "uqadd" 0x2e20_0c00, Sqsub "sqsub" 0x0e20_2c00, Uqsub "uqsub" 0x2e20_2c00,
        Cmeq "cmeq" 0x2e20_8c00, Cmtst "cmtst" 0x0e20_8c00, Cmgt "cmgt" 0x0e20_3400, Cmge "cmge" 0x0e20_3c00,
        Cmhi "cmhi" 0x2e20_3400, Cmhs "cmhs" 0x2e20_3c00, Sshl "sshl" 0x0e20_4400, Ushl "ushl" 0x2e20_4400,
        Uzp1 "uzp1" 0x0e00_1800, Trn1 "trn1" 0x0e00_2800, Zip1 "zip1" 0x0e00_3800,
        Uzp2 "uzp2" 0x0e00_5800, Trn2 "trn2" 0x0e00_6800, Zip2 "zip2" 0x0e00_7800,
    }
    Three [B, H, S] {
        Mul "mul" 0x0e20_9c00, Mla "mla" 0x0e20_9400, Mls "mls" 0x2e20_9400, Urhadd "urhadd" 0x2e20_1400,
        Smax "smax" 0x0e20_6400, Smin "smin" 0x0e20_6c00, Umax "umax" 0x2e20_6400, Umin "umin" 0x2e20_6c00,
        Umaxp "umaxp" 0x2e20_a400,
    }
    Three [H, S] { Sqrdmulh "sqrdmulh" 0x2e20_b400, }
    Three [S, D] {
        Fadd "fadd" 0x0e20_d400, Fsub "fsub" 0x0ea0_d400, Fmul "fmul" 0x2e20_dc00, Fdiv "fdiv" 0x2e20_fc00,
        Fmax "fmax" 0x0e20_f400, Fmin "fmin" 0x0ea0_f400, Fmla "fmla" 0x0e20_cc00, Fmls "fmls" 0x0ea0_cc00,
        Fcmeq "fcmeq" 0x0e20_e400, Fcmge "fcmge" 0x2e20_e400, Fcmgt "fcmgt" 0x2ea0_e400,
    }
    Table [B] { Tbl "tbl" 0x0e00_0000, Tbx "tbx" 0x0e00_1000, }
    Window [B] { Ext "ext" 0x2e00_0000, }
    ByLane [S, D] { FmulLane "fmul" 0x0f80_9000, FmlaLane "fmla" 0x0f80_1000, FmlsLane "fmls" 0x0f80_5000, }
    Two [B] { Mvn "mvn" 0x2e20_5800, Cnt "cnt" 0x0e20_5800, Rev16 "rev16" 0x0e20_1800, }
    Two [B, H] { Rev32 "rev32" 0x2e20_0800, }
    Two [B, H, S] { Rev64 "rev64" 0x0e20_0800, }
    Two [B, H, S, D] { Abs "abs" 0x0e20_b800, Neg "neg" 0x2e20_b800, }
    Two [S, D] {
        Fabs "fabs" 0x0ea0_f800, Fneg "fneg" 0x2ea0_f800, Fsqrt "fsqrt" 0x2ea1_f800,
        Frintn "frintn" 0x0e21_8800, Frintm "frintm" 0x0e21_9800, Frintp "frintp" 0x0ea1_8800,
        Frintz "frintz" 0x0ea1_9800, Fcvtzs "fcvtzs" 0x0ea1_b800, Fcvtzu "fcvtzu" 0x2ea1_b800,
        Scvtf "scvtf" 0x0e21_d800, Ucvtf "ucvtf" 0x2e21_d800,
    }
    WithZero [B, H, S, D] {
        CmeqZero "cmeq" 0x0e20_9800, CmgtZero "cmgt" 0x0e20_8800, CmgeZero "cmge" 0x2e20_8800,
        CmltZero "cmlt" 0x0e20_a800, CmleZero "cmle" 0x2e20_9800,
    }
    WithZero [S, D] {
        FcmeqZero "fcmeq" 0x0ea0_d800, FcmgtZero "fcmgt" 0x0ea0_c800, FcmgeZero "fcmge" 0x2ea0_c800,
        FcmltZero "fcmlt" 0x0ea0_e800, FcmleZero "fcmle" 0x2ea0_d800,
    }
    Long [B, H, S] {
        Saddl "saddl" 0x0e20_0000, Uaddl "uaddl" 0x2e20_0000, Ssubl "ssubl" 0x0e20_2000, Usubl "usubl" 0x2e20_2000,
        Smull "smull" 0x0e20_c000, Umull "umull" 0x2e20_c000, Smlal "smlal" 0x0e20_8000, Umlal "umlal" 0x2e20_8000,
        Smlsl "smlsl" 0x0e20_a000, Umlsl "umlsl" 0x2e20_a000,
    }
    Wide [B, H, S] {
        Saddw "saddw" 0x0e20_1000, Uaddw "uaddw" 0x2e20_1000, Ssubw "ssubw" 0x0e20_3000, Usubw "usubw" 0x2e20_3000,
    }
    Lengthen [H, S] { Fcvtl "fcvtl" 0x0e21_7800, }
    Pairs [B, H, S] {
        Saddlp "saddlp" 0x0e20_2800, Uaddlp "uaddlp" 0x2e20_2800,
        Sadalp "sadalp" 0x0e20_6800, Uadalp "uadalp" 0x2e20_6800,
    }
    Narrow [B, H, S] {
        Xtn "xtn" 0x0e21_2800, Sqxtn "sqxtn" 0x0e21_4800, Sqxtun "sqxtun" 0x2e21_2800, Uqxtn "uqxtn" 0x2e21_4800,
    }
    Narrow [H, S] { Fcvtn "fcvtn" 0x0e21_6800, }
    Across [B, H, S] { Addv "addv" 0x0e31_b800, Uminv "uminv" 0x2e31_a800, }
    Across [D] { AddPair "addp" 0x1e31_b800, }
    Left [B, H, S, D] { Shl "shl" 0x0f00_5400, }
    Right [B, H, S, D] {
        Sshr "sshr" 0x0f00_0400, Ushr "ushr" 0x2f00_0400, Ssra "ssra" 0x0f00_1400, Usra "usra" 0x2f00_1400,
        Sri "sri" 0x2f00_4400,
    }
    LeftLong [B, H, S] { Sshll "sshll" 0x0f00_a400, Ushll "ushll" 0x2f00_a400, }
    LaneToAll [B, H, S, D] { DupLane "dup" 0x0e00_0400, }
    LaneToLane [B, H, S, D] { InsLane "ins" 0x6e00_0400, }
    LaneToScalar [S, D] { DupScalar "dup" 0x5e00_0400, }
    LaneToGeneral [B, H, S, D] { Umov "umov" 0x0e00_3c00, }
    LaneToGeneral [B, H] { Smov "smov" 0x0e00_2c00, }
    GeneralToAll [B, H, S, D] { Dup "dup" 0x0e00_0c00, }
    GeneralToLane [B, H, S, D] { Ins "ins" 0x4e00_1c00, }
    ToF16 [H] { FcvtToF16 "fcvt" 0x1e23_c000, }
    FromF16 [H] { FcvtFromF16 "fcvt" 0x1ee2_4000, }
}

impl NeonOp {
    /// Whether its lanes are floats, whose size takes one bit of the encoding.
    pub fn is_float(self) -> bool {
        self.name().starts_with('f') || matches!(self, NeonOp::Scvtf | NeonOp::Ucvtf)
    }
}

impl Form {
    /// Whether the narrow operand is the low or the high half of a register.
    pub fn has_half_operand(self) -> bool {
        matches!(self, Form::Long | Form::Wide | Form::Lengthen | Form::Narrow | Form::LeftLong)
    }

    pub fn has_second_source(self) -> bool {
        matches!(self, Form::Three | Form::Table | Form::Window | Form::ByLane | Form::Long | Form::Wide)
    }
}

/// An instruction on whole registers. A register that its form lacks is [`ZR`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Neon {
    pub op: NeonOp,
    /// The lane size of the narrower operand, where the sizes differ.
    pub elem: Elem,
    /// Selects the high half of the narrow operand, if [`Form::has_half_operand`].
    pub high: bool,
    pub rd: Reg,
    /// The old value of `rd`, if [`Neon::reads_result`].
    pub tied: Reg,
    pub rn: Reg,
    pub rm: Reg,
    /// A count, or the lane that is read.
    pub imm: u8,
    /// The lane that is written.
    pub lane: u8,
}

impl Neon {
    /// The caller must still set `rd`.
    pub fn unary(op: NeonOp, elem: Elem, rn: Reg) -> Neon {
        Neon { op, elem, high: false, rd: ZR, tied: ZR, rn, rm: ZR, imm: 0, lane: 0 }
    }

    pub fn binary(op: NeonOp, elem: Elem, rn: Reg, rm: Reg) -> Neon {
        Neon { rm, ..Neon::unary(op, elem, rn) }
    }

    pub fn with_imm(op: NeonOp, elem: Elem, rn: Reg, imm: u8) -> Neon {
        Neon { imm, ..Neon::unary(op, elem, rn) }
    }

    pub fn copy(rn: Reg) -> Neon {
        Neon::binary(NeonOp::Orr, Elem::B, rn, rn)
    }

    pub fn reads_result(&self) -> bool {
        use NeonOp::*;
        match self.op {
            Bsl | Bit | Bif | Tbx | Ins | InsLane | Sri | Ssra | Usra | Sadalp | Uadalp => true,
            Mla | Mls | Smlal | Umlal | Smlsl | Umlsl | Fmla | Fmls | FmlaLane | FmlsLane => true,
            op => self.high && op.form() == Form::Narrow,
        }
    }

    pub(crate) fn visit(&mut self, visit: &mut impl FnMut(&mut Reg, Role, RegView)) {
        let (form, elem, is_tied) = (self.op.form(), self.elem, self.reads_result());
        let (result, source) = match form {
            Form::LaneToAll | Form::LaneToLane => (RegView::Vector, elem.view(self.imm)),
            Form::LaneToScalar => (elem.view(0), RegView::Vector),
            Form::LaneToGeneral => (RegView::Int(elem.size()), RegView::Vector),
            Form::GeneralToAll | Form::GeneralToLane => (RegView::Vector, RegView::Int(elem.size())),
            Form::ToF16 | Form::FromF16 => (RegView::Vector, RegView::Float(Size::W)),
            _ => (RegView::Vector, RegView::Vector),
        };
        if is_tied {
            visit(&mut self.tied, Role::TiedUse, result);
        }
        visit(&mut self.rn, Role::Use, source);
        if form.has_second_source() {
            visit(&mut self.rm, Role::Use, if form == Form::ByLane { elem.view(self.imm) } else { RegView::Vector });
        }
        visit(&mut self.rd, if is_tied { Role::TiedDef } else { Role::Def }, result);
    }
}

/// The kinds of single-lane load and store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LaneAccess {
    /// `ld1r`
    LoadAll,
    /// `ld1`: replaces one lane of the tied register.
    Load(u8, Reg),
    /// `st1`
    Store(u8),
}

/// An access of one element, which may fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaneTransfer {
    pub access: LaneAccess,
    pub elem: Elem,
    pub rt: Reg,
    pub base: Reg,
}

impl LaneTransfer {
    pub fn direction(&self) -> Direction {
        if matches!(self.access, LaneAccess::Store(_)) { Direction::Store } else { Direction::Load }
    }

    pub(crate) fn visit(&mut self, visit: &mut impl FnMut(&mut Reg, Role, RegView)) {
        visit(&mut self.base, Role::Use, RegView::Int(Size::X));
        let role = match &mut self.access {
            LaneAccess::LoadAll => Role::Def,
            LaneAccess::Load(_, tied) => {
                visit(tied, Role::TiedUse, RegView::Vector);
                Role::TiedDef
            }
            LaneAccess::Store(_) => Role::Use,
        };
        visit(&mut self.rt, role, RegView::Vector);
    }
}
