//! The header of an image, and the start of its instances.

macro_rules! header {
    ($($(#[$doc:meta])* $field:ident $constant:ident,)*) => {
        /// The words that an image starts with.
        ///
        /// An *entry* is the distance from the image's start to the address that C calls, so on Thumb it is odd. An *offset
        /// in the instance* is a multiple of 4. Either is 0 if there is none.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct Header {
            $($(#[$doc])* pub $field: u32,)*
        }

        /// The offset of each word of the [`Header`].
        pub mod at {
            #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
            enum Word { $($constant,)* }
            $(pub const $constant: u32 = 4 * Word::$constant as u32;)*
            /// Each with its name.
            pub const ALL: &[(&str, u32)] = &[$((stringify!($constant), $constant),)*];
        }

        impl Header {
            /// The code starts here.
            pub const BYTES: u32 = 4 * at::ALL.len() as u32;

            pub fn from_bytes(bytes: &[u8; Header::BYTES as usize]) -> Header {
                let mut words = bytes.as_chunks().0.iter();
                Header { $($field: words.next().map_or(0, |&word| u32::from_le_bytes(word)),)* }
            }

            pub fn to_bytes(self) -> impl Iterator<Item = u8> {
                [$(self.$field,)*].into_iter().flat_map(u32::to_le_bytes)
            }
        }
    };
}

header! {
    magic MAGIC,
    /// Of the whole image, with its checksum.
    length LENGTH,
    /// Two bytes of the version, one of the [`isa`], and one of the signature's [`scheme`].
    format FORMAT,
    /// What the code needs of the core. Each [`isa`] has its own bits.
    features FEATURES,
    /// See [`flag`].
    flags FLAGS,
    /// These five ascend, and say where each part starts. The veneers are the end of the code.
    veneers VENEERS,
    imports IMPORTS,
    exports EXPORTS,
    certificate CERTIFICATE,
    signature SIGNATURE,
    /// The size of an instance.
    ram RAM,
    /// The most native stack that a call takes, and the most if no import calls back in.
    stack STACK,
    stack_no_reentry STACK_NO_REENTRY,
    /// These five are entries. Only a sparse memory has the last two.
    init INIT,
    deinit DEINIT,
    resume RESUME,
    place PLACE,
    peek PEEK,
    /// These three are offsets in the instance: of the present size of memory 0, of the status that the guest exited
    /// with, and of the word that is not 0 while a call is suspended.
    memory_size_at MEMORY_SIZE_AT,
    exit_status_at EXIT_STATUS_AT,
    suspension_at SUSPENSION_AT,
    /// Where the RAM of memory 0 lies in the instance, and its bytes.
    memory_at MEMORY_AT,
    memory_capacity MEMORY_CAPACITY,
    /// The lowest address that is in bounds, and how many are unless `memory_size_at` says.
    memory_start MEMORY_START,
    memory_size MEMORY_SIZE,
}

impl Header {
    pub fn pack_format(isa: u8, scheme: u8) -> u32 {
        crate::VERSION | u32::from(isa) << 16 | u32::from(scheme) << 24
    }

    pub fn version(&self) -> u32 {
        self.format & 0xffff
    }

    pub fn isa(&self) -> u8 {
        (self.format >> 16) as u8
    }

    pub fn scheme(&self) -> u8 {
        (self.format >> 24) as u8
    }

    pub fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }
}

pub mod flag {
    /// C passes floats in the FPU's registers.
    pub const HARD_FLOAT: u32 = 1 << 0;
    /// The code never touches the platform's register, r9.
    pub const FIXED_R9: u32 = 1 << 1;
    pub const FUEL: u32 = 1 << 2;
    pub const SUSPEND: u32 = 1 << 3;
    /// An image with any of these is from a later release. A reader ignores the upper 16 bits.
    pub const UNKNOWN: u32 = 0xffff & !(HARD_FLOAT | FIXED_R9 | FUEL | SUSPEND);
    /// The code must be called in the FPU's standard modes. It cannot set them itself.
    pub const FLOAT_MODES: u32 = 1 << 31;
}

/// The instruction sets, each with its features.
pub mod isa {
    pub const THUMB: u8 = 1;
    pub const RISCV: u8 = 2;

    /// What a core may have beyond RV32IMC. No image uses atomic instructions.
    pub mod riscv {
        pub const F: u32 = 1 << 0;
    }

    /// What a core may have beyond Armv6-M.
    pub mod thumb {
        /// Division, `movw`, `cbz` and wide branches, as in Armv8-M Baseline.
        pub const BASELINE: u32 = 1 << 0;
        /// The rest of Armv7-M.
        pub const MAINLINE: u32 = 1 << 1;
        /// Loads and stores at any address.
        pub const UNALIGNED: u32 = 1 << 2;
        pub const DSP: u32 = 1 << 3;
        pub const FPV4: u32 = 1 << 4;
        pub const FPV5: u32 = 1 << 5;
        pub const DOUBLE: u32 = 1 << 6;
        pub const V8: u32 = 1 << 7;
        pub const V8_1: u32 = 1 << 8;
    }
}

/// How an image is signed. The loader does not read this: the firmware knows what its key is for.
pub mod scheme {
    pub const NONE: u8 = 0;
    pub const ED25519: u8 = 1;
    /// ECDSA with SHA-256, as r and then s, each in 32 big-endian bytes.
    pub const P256: u8 = 2;
}

/// The offsets at which every instance of an image starts. Of these, its code may touch only the fuel.
pub mod prefix {
    /// The host's pointer, and its seal.
    pub const CONTEXT: u32 = 0;
    /// Four words that are the loader's own.
    pub const LOADER: u32 = 8;
    /// A `planish_fuel`, whether or not the code takes any. So the host can set it before it has named an image.
    pub const FUEL: u32 = 24;
    /// Its member `slice`, which the code counts down.
    pub const FUEL_SLICE: u32 = FUEL + 8;
    /// Its last member, which shows whether the host has set it.
    pub const FUEL_SEAL: u32 = FUEL + 16;
    /// The address of each import, in their order.
    pub const IMPORTS: u32 = 48;
}
