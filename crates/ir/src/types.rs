//! The types of values.

/// The type of a value. A pointer or a reference is the integer of the target's pointer width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Type {
    I32,
    I64,
    F32,
    F64,
    V128,
    /// The type of an instruction that is run only for its effect.
    Void,
}

impl Type {
    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            Type::I32 | Type::F32 => 32,
            Type::I64 | Type::F64 => 64,
            Type::V128 => 128,
            Type::Void => 0,
        }
    }

    pub fn bytes(self) -> u32 {
        self.bits() / 8
    }

    /// All of the type's bits set, up to 64. Constants are kept zero-extended under this mask.
    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX.checked_shr(64 - self.bits().min(64)).unwrap_or(0)
    }

    pub fn sign_bit(self) -> u64 {
        self.mask() ^ (self.mask() >> 1)
    }

    /// Reads the type's bits as a two's-complement number.
    #[inline]
    pub fn signed(self, bits: u64) -> i64 {
        if self.bits() == 32 { i64::from(bits as i32) } else { bits as i64 }
    }

    pub fn is_int(self) -> bool {
        matches!(self, Type::I32 | Type::I64)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Type::F32 | Type::F64)
    }

    /// The integer type of the same width.
    pub fn as_int(self) -> Type {
        match self {
            Type::I32 | Type::F32 => Type::I32,
            Type::I64 | Type::F64 => Type::I64,
            Type::V128 | Type::Void => self,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Type::I32 => "i32",
            Type::I64 => "i64",
            Type::F32 => "f32",
            Type::F64 => "f64",
            Type::V128 => "v128",
            Type::Void => "void",
        }
    }

    pub fn from_name(name: &str) -> Option<Type> {
        [Type::I32, Type::I64, Type::F32, Type::F64, Type::V128].into_iter().find(|ty| ty.name() == name)
    }
}
