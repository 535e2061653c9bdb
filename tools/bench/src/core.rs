//! The microcontrollers that the race runs on, and their toolchains.

use anyhow::Result;
use planish_meter::Model;

use crate::c_guest::COMMON;
use crate::host::package_versions;
use crate::program::{BuildTarget, Level, NativeBuild};
use crate::table::Figure;

const CORTEX_M4F: &str = "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16";
const CORTEX_M0: &str = "-mcpu=cortex-m0plus -mthumb -mfloat-abi=soft";
const RV32IMC: &str = "-march=rv32imc -mabi=ilp32";
const PICOLIBC: &str = "/usr/lib/picolibc/riscv64-unknown-elf";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Core {
    CortexM4f,
    CortexM0,
    Rv32imc,
}

impl Core {
    pub fn name(self) -> &'static str {
        match self {
            Core::CortexM4f => "cortex-m4f",
            Core::CortexM0 => "cortex-m0",
            Core::Rv32imc => "rv32imc",
        }
    }

    pub fn native(self, build: NativeBuild) -> BuildTarget {
        match self {
            Core::CortexM4f => BuildTarget::Arm(build),
            Core::CortexM0 => BuildTarget::Thumb1(build),
            Core::Rv32imc => BuildTarget::Riscv(build),
        }
    }

    pub fn model(self) -> Model {
        if self == Core::CortexM0 { Model::CortexM0Plus } else { Model::CortexM4 }
    }

    /// What stands for time.
    pub fn time(self) -> Figure {
        match self {
            Core::CortexM4f | Core::CortexM0 => Figure::Cycles,
            Core::Rv32imc => Figure::Instructions,
        }
    }

    /// The versions of the packages that it needs besides the usual ones, or an error that names those that are missing.
    pub fn package_versions(self) -> Result<Vec<String>> {
        match self {
            Core::CortexM4f | Core::CortexM0 => Ok(Vec::new()),
            Core::Rv32imc => {
                package_versions(&["gcc-riscv64-unknown-elf", "picolibc-riscv64-unknown-elf"], &["qemu-system-misc"])
            }
        }
    }

    /// The C compiler and its flags. For size, RISC-V's shares its prologues and epilogues.
    pub fn compiler(self, build: NativeBuild, level: Level) -> String {
        let shared = if level == Level::Size { "-msave-restore" } else { "" };
        match (self, build.is_gcc()) {
            (Core::CortexM4f, true) => format!("arm-none-eabi-gcc {CORTEX_M4F} {COMMON}"),
            (Core::CortexM4f, false) => format!(
                "clang-19 --target=thumbv7em-none-eabihf {CORTEX_M4F} {COMMON} -meabi gnu -isystem /usr/lib/arm-none-eabi/include"
            ),
            (Core::CortexM0, true) => format!("arm-none-eabi-gcc {CORTEX_M0} {COMMON}"),
            (Core::CortexM0, false) => format!(
                "clang-19 --target=thumbv6m-none-eabi {CORTEX_M0} {COMMON} -meabi gnu -isystem /usr/lib/arm-none-eabi/include"
            ),
            (Core::Rv32imc, true) => {
                format!("riscv64-unknown-elf-gcc {RV32IMC} {COMMON} {shared} -isystem {PICOLIBC}/include")
            }
            (Core::Rv32imc, false) => {
                format!("clang-19 --target=riscv32-unknown-elf {RV32IMC} {COMMON} {shared} -isystem {PICOLIBC}/include")
            }
        }
    }

    /// The command that makes a firmware, and the libraries that follow its inputs.
    pub fn linker(self) -> (String, &'static str) {
        match self {
            Core::CortexM4f | Core::CortexM0 => {
                let core = if self == Core::CortexM0 { CORTEX_M0 } else { CORTEX_M4F };
                let flags = "-Os -nostartfiles -specs=nosys.specs -Wl,--gc-sections -T mps2.ld";
                (format!("arm-none-eabi-gcc {core} {COMMON} {flags}"), "-lm")
            }
            // There are no libraries for rv32imc. Those for rv32imac have no atomic instruction, and the release build of
            // the C library is the one for speed.
            Core::Rv32imc => {
                let libraries = format!("-isystem {PICOLIBC}/include -L{PICOLIBC}/lib/release/rv32imac/ilp32");
                let flags = "-march=rv32imac -mabi=ilp32 -Os -nostdlib -Wl,--gc-sections -T virt.ld";
                (format!("riscv64-unknown-elf-gcc {COMMON} {flags} {libraries}"), "-lm -lc -lgcc")
            }
        }
    }

    /// QEMU's board, its linker script and its start-up code.
    pub fn board(self) -> [&'static str; 3] {
        match self {
            // The counts do not depend on the core that QEMU emulates.
            Core::CortexM4f | Core::CortexM0 => ["mps2-an386", "mps2.ld", "start.c"],
            Core::Rv32imc => ["virt", "virt.ld", "start_riscv.c"],
        }
    }
}
