//! The table of operations on 128-bit vectors, after volume 2 of Intel's manual.

use crate::emit::format::{Map, Prefix, Vex};

/// The operands that an operation takes, which decide the variant of [`crate::inst::VectorInst`] that holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Binary,
    /// Binary, and its operands may change places.
    Commutative,
    /// Binary, with an immediate.
    BinaryImm,
    /// Binary, where the second operand is memory.
    Merge,
    /// Binary, with an integer for its second operand, and the lane for an immediate.
    Insert,
    Unary,
    UnaryImm,
    /// Unary, of a register, with an immediate and this extension of the opcode.
    Shift(u8),
    /// Unary, from a register to an integer.
    Signs,
    Blend,
    /// Out, to an integer or to memory, with the lane for an immediate.
    Extract,
    /// Out, to a vector or to memory, with an immediate.
    Narrow,
    /// Out, to memory.
    Store,
}

impl Shape {
    pub fn has_immediate(self) -> bool {
        use Shape::*;
        matches!(self, BinaryImm | Insert | UnaryImm | Shift(_) | Extract | Narrow)
    }
}

macro_rules! operations {
    ($($shape:ident$(($extension:literal))? $bytes:literal $prefix:ident $map:ident:
        $($op:ident $opcode:literal)*;)*) => {
        /// Each is named as its mnemonic, less the `v`, and with `Imm` or `Store` to tell two forms apart.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Simd {
            $($($op,)*)*
        }

        impl Simd {
            pub const ALL: &[Simd] = &[$($(Simd::$op,)*)*];

            pub fn shape(self) -> Shape {
                match self {
                    $($(Simd::$op)|* => Shape::$shape$(($extension))?,)*
                }
            }

            /// The width of the operand that may be memory.
            pub fn bytes(self) -> u8 {
                match self {
                    $($(Simd::$op)|* => $bytes,)*
                }
            }

            pub(crate) fn vex(self) -> Vex {
                match self {
                    $($(Simd::$op => Vex(Prefix::$prefix, Map::$map, $opcode),)*)*
                }
            }
        }
    };
}

operations! {
    Commutative 16 X66 X0F:
        Paddb 0xfc Paddw 0xfd Paddd 0xfe Paddq 0xd4 Paddsb 0xec Paddsw 0xed Paddusb 0xdc Paddusw 0xdd
        Pand 0xdb Por 0xeb Pxor 0xef Pavgb 0xe0 Pavgw 0xe3 Pcmpeqb 0x74 Pcmpeqw 0x75 Pcmpeqd 0x76
        Pminub 0xda Pmaxub 0xde Pminsw 0xea Pmaxsw 0xee
        Pmullw 0xd5 Pmulhw 0xe5 Pmulhuw 0xe4 Pmuludq 0xf4 Pmaddwd 0xf5 Addpd 0x58 Mulpd 0x59;
    Commutative 16 X66 X0F38:
        Pminsb 0x38 Pminsd 0x39 Pminuw 0x3a Pminud 0x3b Pmaxsb 0x3c Pmaxsd 0x3d Pmaxuw 0x3e Pmaxud 0x3f
        Pcmpeqq 0x29 Pmulld 0x40 Pmuldq 0x28 Pmulhrsw 0x0b;
    Commutative 16 None X0F: Addps 0x58 Mulps 0x59 Andps 0x54 Orps 0x56 Xorps 0x57;
    Binary 16 X66 X0F:
        Psubb 0xf8 Psubw 0xf9 Psubd 0xfa Psubq 0xfb Psubsb 0xe8 Psubsw 0xe9 Psubusb 0xd8 Psubusw 0xd9
        Pandn 0xdf Pcmpgtb 0x64 Pcmpgtw 0x65 Pcmpgtd 0x66 Packsswb 0x63 Packssdw 0x6b Packuswb 0x67
        Punpcklbw 0x60 Punpcklwd 0x61 Punpckldq 0x62 Punpcklqdq 0x6c
        Punpckhbw 0x68 Punpckhwd 0x69 Punpckhdq 0x6a Punpckhqdq 0x6d
        Psllw 0xf1 Pslld 0xf2 Psllq 0xf3 Psrlw 0xd1 Psrld 0xd2 Psrlq 0xd3 Psraw 0xe1 Psrad 0xe2
        Subpd 0x5c Minpd 0x5d Divpd 0x5e Maxpd 0x5f;
    Binary 16 X66 X0F38: Pshufb 0x00 Pmaddubsw 0x04 Packusdw 0x2b Pcmpgtq 0x37 Psrlvd 0x45 Psravd 0x46 Psllvd 0x47;
    Binary 16 None X0F: Subps 0x5c Minps 0x5d Divps 0x5e Maxps 0x5f Andnps 0x55;
    BinaryImm 16 None X0F: Cmpps 0xc2 Shufps 0xc6;
    BinaryImm 16 X66 X0F: Cmppd 0xc2;
    BinaryImm 16 X66 X0F3A: Pblendd 0x02 Blendps 0x0c Pblendw 0x0e Palignr 0x0f;
    BinaryImm 4 X66 X0F3A: Insertps 0x21;
    Merge 8 None X0F: Movlps 0x12 Movhps 0x16;
    Insert 1 X66 X0F3A: Pinsrb 0x20;
    Insert 2 X66 X0F: Pinsrw 0xc4;
    Insert 4 X66 X0F3A: Pinsrd 0x22;
    Insert 8 X66 X0F3A: Pinsrq 0x22;

    Unary 16 None X0F: Movups 0x10 Sqrtps 0x51 Cvtdq2ps 0x5b;
    Unary 16 X66 X0F: Sqrtpd 0x51 Cvtpd2ps 0x5a Cvttpd2dq 0xe6;
    Unary 16 F3 X0F: Cvttps2dq 0x5b;
    Unary 16 X66 X0F38: Pabsb 0x1c Pabsw 0x1d Pabsd 0x1e;
    Unary 8 None X0F: Cvtps2pd 0x5a;
    Unary 8 F3 X0F: Cvtdq2pd 0xe6;
    Unary 8 F2 X0F: Movddup 0x12;
    Unary 8 X66 X0F38:
        Pmovsxbw 0x20 Pmovsxwd 0x23 Pmovsxdq 0x25 Pmovzxbw 0x30 Pmovzxwd 0x33 Pmovzxdq 0x35
        Cvtph2ps 0x13 Pbroadcastq 0x59;
    Unary 4 X66 X0F38: Pmovsxbd 0x21 Pmovsxwq 0x24 Pmovzxbd 0x31 Pmovzxwq 0x34 Broadcastss 0x18 Pbroadcastd 0x58;
    Unary 2 X66 X0F38: Pmovsxbq 0x22 Pmovzxbq 0x32 Pbroadcastw 0x79;
    Unary 1 X66 X0F38: Pbroadcastb 0x78;
    UnaryImm 16 X66 X0F: Pshufd 0x70;
    UnaryImm 16 F2 X0F: Pshuflw 0x70;
    UnaryImm 16 F3 X0F: Pshufhw 0x70;
    UnaryImm 16 X66 X0F3A: Roundps 0x08 Roundpd 0x09;
    Shift(2) 16 X66 X0F: PsrlwImm 0x71 PsrldImm 0x72 PsrlqImm 0x73;
    Shift(3) 16 X66 X0F: Psrldq 0x73;
    Shift(4) 16 X66 X0F: PsrawImm 0x71 PsradImm 0x72;
    Shift(6) 16 X66 X0F: PsllwImm 0x71 PslldImm 0x72 PsllqImm 0x73;
    Shift(7) 16 X66 X0F: Pslldq 0x73;
    Signs 16 X66 X0F: Pmovmskb 0xd7 Movmskpd 0x50;
    Signs 16 None X0F: Movmskps 0x50;

    Blend 16 X66 X0F3A: Blendvps 0x4a Blendvpd 0x4b Pblendvb 0x4c;

    Extract 1 X66 X0F3A: Pextrb 0x14;
    Extract 2 X66 X0F3A: Pextrw 0x15;
    Extract 4 X66 X0F3A: Pextrd 0x16;
    Extract 8 X66 X0F3A: Pextrq 0x16;
    Narrow 8 X66 X0F3A: Cvtps2ph 0x1d;
    Store 16 None X0F: MovupsStore 0x11;
    Store 8 None X0F: MovhpsStore 0x17;
}
