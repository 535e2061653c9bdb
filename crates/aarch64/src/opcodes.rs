//! The operations that the scalar instructions choose among, each with its name and its number.

/// Declares an enum whose variants have a name in assembly and a number in the encoding.
macro_rules! coded {
    ($(#[$doc:meta])* $type:ident { $($variant:ident $name:literal $code:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $type {
            $($variant,)*
        }

        impl $type {
            pub const ALL: &[$type] = &[$($type::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $($type::$variant => $name,)*
                }
            }

            pub(crate) fn code(self) -> u32 {
                match self {
                    $($type::$variant => $code,)*
                }
            }
        }
    };
}

coded!(Cond {
    Eq "eq" 0, Ne "ne" 1, Hs "hs" 2, Lo "lo" 3, Mi "mi" 4, Pl "pl" 5, Vs "vs" 6,
    Vc "vc" 7, Hi "hi" 8, Ls "ls" 9, Ge "ge" 10, Lt "lt" 11, Gt "gt" 12, Le "le" 13,
});
coded!(Shift { Lsl "lsl" 0, Lsr "lsr" 1, Asr "asr" 2, Ror "ror" 3, });
coded!(Extend {
    Uxtb "uxtb" 0, Uxth "uxth" 1, Uxtw "uxtw" 2, Uxtx "uxtx" 3, Sxtb "sxtb" 4, Sxth "sxth" 5, Sxtw "sxtw" 6,
});
coded!(
    /// The numbers are those of the form with a shifted register.
    Alu {
        Add "add" 0x0b00_0000, Adds "adds" 0x2b00_0000, Sub "sub" 0x4b00_0000, Subs "subs" 0x6b00_0000,
        And "and" 0x0a00_0000, Bic "bic" 0x0a20_0000, Orr "orr" 0x2a00_0000, Orn "orn" 0x2a20_0000,
        Eor "eor" 0x4a00_0000, Eon "eon" 0x4a20_0000, Ands "ands" 0x6a00_0000, Bics "bics" 0x6a20_0000,
    }
);
coded!(Binary {
    Udiv "udiv" 0x1ac0_0800, Sdiv "sdiv" 0x1ac0_0c00, Lsl "lsl" 0x1ac0_2000, Lsr "lsr" 0x1ac0_2400,
    Asr "asr" 0x1ac0_2800, Ror "ror" 0x1ac0_2c00, Smulh "smulh" 0x1b40_7c00, Umulh "umulh" 0x1bc0_7c00,
    Adc "adc" 0x1a00_0000, Sbc "sbc" 0x5a00_0000,
});
coded!(Unary { Rbit "rbit" 0x5ac0_0000, Rev "rev" 0x5ac0_0800, Clz "clz" 0x5ac0_1000, });
coded!(Multiply {
    Madd "madd" 0x1b00_0000, Msub "msub" 0x1b00_8000, Smaddl "smaddl" 0x1b20_0000,
    Smsubl "smsubl" 0x1b20_8000, Umaddl "umaddl" 0x1ba0_0000, Umsubl "umsubl" 0x1ba0_8000,
});
coded!(Choice {
    Csel "csel" 0x1a80_0000, Csinc "csinc" 0x1a80_0400, Csinv "csinv" 0x5a80_0000, Csneg "csneg" 0x5a80_0400,
});
coded!(Wide { Movn "movn" 0x1280_0000, Movz "movz" 0x5280_0000, Movk "movk" 0x7280_0000, });
coded!(FloatBinary {
    Mul "fmul" 0x1e20_0800, Div "fdiv" 0x1e20_1800, Add "fadd" 0x1e20_2800,
    Sub "fsub" 0x1e20_3800, Max "fmax" 0x1e20_4800, Min "fmin" 0x1e20_5800,
});
coded!(FloatUnary {
    Mov "fmov" 0x1e20_4000, Abs "fabs" 0x1e20_c000, Neg "fneg" 0x1e21_4000, Sqrt "fsqrt" 0x1e21_c000,
    Nearest "frintn" 0x1e24_4000, Ceil "frintp" 0x1e24_c000, Floor "frintm" 0x1e25_4000, Trunc "frintz" 0x1e25_c000,
});
coded!(
    /// Between a general register and a float register.
    Convert {
        Scvtf "scvtf" 0x1e22_0000, Ucvtf "ucvtf" 0x1e23_0000, FromBits "fmov" 0x1e27_0000,
        Fcvtzs "fcvtzs" 0x1e38_0000, Fcvtzu "fcvtzu" 0x1e39_0000, ToBits "fmov" 0x1e26_0000,
    }
);
coded!(
    /// On the eight bytes of a double register.
    Bytes { Count "cnt" 0x0e20_5800, Sum "addv" 0x0e31_b800, }
);

impl Cond {
    pub fn inverse(self) -> Cond {
        Cond::ALL[self.code() as usize ^ 1]
    }
}

impl Extend {
    /// How many bits of the source count.
    pub fn bits(self) -> u8 {
        8 << (self.code() & 3)
    }

    pub fn is_signed(self) -> bool {
        self.code() & 4 != 0
    }
}

impl Alu {
    pub fn is_arithmetic(self) -> bool {
        matches!(self, Alu::Add | Alu::Adds | Alu::Sub | Alu::Subs)
    }

    pub fn sets_flags(self) -> bool {
        matches!(self, Alu::Adds | Alu::Subs | Alu::Ands | Alu::Bics)
    }
}

impl Multiply {
    /// Whether its factors have 32 bits and its result 64.
    pub fn is_long(self) -> bool {
        !matches!(self, Multiply::Madd | Multiply::Msub)
    }
}

impl Convert {
    pub fn gives_float(self) -> bool {
        matches!(self, Convert::Scvtf | Convert::Ucvtf | Convert::FromBits)
    }
}
