//! The codes of the loader.

macro_rules! refusals {
    ($($variant:ident $code:literal $name:literal $message:literal,)*) => {
        /// Why the loader refuses an image or a call. The numbers are `planish_trap` codes, and never change.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Refusal {
            $(#[doc = $message] $variant = $code,)*
        }

        impl Refusal {
            pub const ALL: &[Refusal] = &[$(Refusal::$variant,)*];

            /// What follows `PLANISH_TRAP_` in the C header.
            pub fn name(self) -> &'static str {
                match self {
                    $(Refusal::$variant => $name,)*
                }
            }

            pub fn message(self) -> &'static str {
                match self {
                    $(Refusal::$variant => $message,)*
                }
            }
        }
    };
}

// The four from 38 on are in the order of their flags.
refusals! {
    Misaligned 32 "MISALIGNED" "misaligned image or instance",
    NotAnImage 33 "NOT_AN_IMAGE" "not an image",
    Truncated 34 "TRUNCATED" "truncated image",
    Damaged 35 "DAMAGED" "damaged image",
    NewerFormat 36 "NEWER_FORMAT" "image of a newer format",
    WrongCore 37 "WRONG_CORE" "image for another core",
    WrongFloatAbi 38 "WRONG_FLOAT_ABI" "image for another float ABI",
    UsesR9 39 "USES_R9" "image without --fixed-r9",
    NoFuel 40 "NO_FUEL" "image without --fuel",
    WrongSuspend 41 "WRONG_SUSPEND" "image differs in --suspend",
    Untrusted 42 "UNTRUSTED" "untrusted image",
    MissingImport 43 "MISSING_IMPORT" "import not served",
    MissingExport 44 "MISSING_EXPORT" "missing export",
    WrongType 45 "WRONG_TYPE" "import or export of another type",
    NotOpen 46 "NOT_OPEN" "image not open",
    NotInitialized 47 "NOT_INITIALIZED" "instance not initialized",
}

impl Refusal {
    pub fn code(self) -> u32 {
        self as u32
    }

    pub fn from_code(code: u32) -> Option<Refusal> {
        Refusal::ALL.iter().copied().find(|refusal| refusal.code() == code)
    }
}

impl core::fmt::Display for Refusal {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        f.write_str(self.message())
    }
}

impl core::error::Error for Refusal {}
