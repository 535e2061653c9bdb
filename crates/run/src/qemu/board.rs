//! Where an image lies on a board, and QEMU's boards.

use planish::Target;

use crate::Error;
use crate::build_dir::Tool;

const QEMU_ARM: Tool = Tool { name: "qemu-system-arm", package: "qemu-system-arm" };
const QEMU_RISCV: Tool = Tool { name: "qemu-system-riscv32", package: "qemu-system-misc" };
const MIB: u64 = 1 << 20;
const ADDRESSES: u64 = 1 << 32;

/// The least that the architecture asks of a vector table's address.
const VECTOR_ALIGNMENT: u64 = 128;
const STACK_ALIGNMENT: u64 = 8;

/// Kinetis and S32K1 parts load their security settings from here at reset. Some values lock a part for good.
const FLASH_CONFIGURATION: Region = Region { origin: 0x400, bytes: 16 };
/// What a mass erase leaves there: no backdoor key, no protected region and the default options, all as ones. The byte
/// at 0x40c, FSEC, is 0xfe, as only 0b10 in its low bits leaves the part unsecured.
const UNSECURED: &str = "LONG(0xffffffff) LONG(0xffffffff) LONG(0xffffffff) LONG(0xfffffffe)";

#[derive(Clone, Copy, Debug)]
pub struct Region {
    pub origin: u64,
    pub bytes: u64,
}

impl Region {
    fn end(self) -> u64 {
        self.origin + self.bytes
    }
}

#[derive(Clone, Copy, Debug)]
pub struct MemoryMap {
    /// Where the vector table lies, if not at the start of the code.
    vectors: Option<Region>,
    pub(crate) code: Region,
    pub(crate) ram: Region,
}

impl MemoryMap {
    /// A board that boots from the start of `flash`.
    pub fn new(flash: Region, ram: Region) -> Result<MemoryMap, Error> {
        for (name, region, alignment) in [("flash", flash, VECTOR_ALIGNMENT), ("RAM", ram, STACK_ALIGNMENT)] {
            let (origin, end) = (region.origin, region.end());
            if origin % alignment != 0 {
                return Err(Error::WrongCall(format!("the {name} starts at {origin:#x}, no multiple of {alignment}")));
            }
            if end > ADDRESSES {
                return Err(Error::WrongCall(format!("the {name} ends at {end:#x}, past the last address")));
            }
        }
        if flash.origin < ram.end() && ram.origin < flash.end() {
            return Err(Error::WrongCall("the flash and the RAM overlap".to_owned()));
        }
        if flash.origin == FLASH_CONFIGURATION.origin {
            let why = "a vector table at 0x400 could lock a Kinetis or an S32K, which has its security settings there";
            return Err(Error::WrongCall(format!("{why}; start the flash elsewhere")));
        }
        Ok(MemoryMap { vectors: None, code: flash, ram })
    }

    /// Whether a Cortex-M may fault on an unaligned access to the RAM: it is Device memory in the architecture's default
    /// map, or it crosses from the code bus to the system bus, as a Kinetis part's does.
    pub fn faults_on_unaligned_access(self) -> bool {
        let overlaps = |start: u64, end: u64| self.ram.origin < end && start < self.ram.end();
        overlaps(0x4000_0000, 0x6000_0000) || overlaps(0xa000_0000, ADDRESSES) || overlaps(0x2000_0000, 0x2000_0000)
    }

    /// This map, or if so many bytes of code do not fit in it, one that takes them from the top of its RAM.
    pub(crate) fn with_room_for_code(self, bytes: u64) -> MemoryMap {
        let bytes = bytes.next_multiple_of(VECTOR_ALIGNMENT);
        let Some(left) = self.ram.bytes.checked_sub(bytes).filter(|_| bytes > self.code.bytes) else { return self };
        let ram = Region { bytes: left, ..self.ram };
        MemoryMap { vectors: self.vectors.or(Some(self.code)), code: Region { origin: ram.end(), bytes }, ram }
    }

    /// This map with its regions made as large as possible. An image takes the same number of bytes in both.
    pub(crate) fn unlimited(self) -> MemoryMap {
        // The origin decides how far it is to the flash configuration.
        let origin = self.code.origin.min(MIB);
        let code = Region { origin, bytes: 1024 * MIB - origin };
        let ram = Region { origin: code.end(), bytes: ADDRESSES - code.end() };
        MemoryMap { vectors: self.vectors.map(|vectors| Region { origin: 0, ..vectors }), code, ram }
    }

    pub(crate) fn linker_script(&self, stack_bytes: u64, target: Target) -> String {
        let line = |name, Region { origin, bytes }| format!("  {name} : ORIGIN = {origin:#x}, LENGTH = {bytes:#x}\n");
        let (code, ram) = (line("CODE (rx)", self.code), line("RAM (rw)", self.ram));
        let regions = match self.vectors {
            Some(vectors) => format!("MEMORY {{\n{}{code}{ram}}}", line("VECTORS (r)", vectors)),
            None => format!("MEMORY {{\n{code}{ram}}}\nREGION_ALIAS(\"VECTORS\", CODE);"),
        };
        let to_configuration = FLASH_CONFIGURATION.origin.checked_sub(self.vectors.unwrap_or(self.code).origin);
        let to_configuration = to_configuration.filter(|_| !target.is_riscv());
        // Fill the gap with ones, like erased flash. That also keeps code out of the word at 0x2fc, which read-protects
        // an LPC part.
        let configuration = to_configuration.map(|offset| format!("FILL(0xffffffff) . = {offset:#x}; {UNSECURED}"));
        let sections = include_str!("../../c/sections.ld")
            .replace("/* FLASH_CONFIGURATION */", &configuration.unwrap_or_default());
        format!("{regions}\nSTACK_BYTES = {stack_bytes};\n{sections}")
    }
}

pub struct Board {
    pub emulator: Tool,
    /// As QEMU's `-M`.
    pub name: &'static str,
    /// More arguments for QEMU, which turn off the features of the board's core that the target lacks.
    pub options: &'static [&'static str],
    /// Its RAM is the largest that the board has.
    pub map: MemoryMap,
}

impl Board {
    pub fn for_target(target: Target) -> Result<Board, Error> {
        if target.is_riscv() {
            return Ok(Board::virt(target));
        }
        let (name, vectors, code, ram, ram_bytes) = match target.name() {
            "cortex-m0" => ("microbit", None, 0, 0x2000_0000, 16 * MIB),
            "cortex-m3" => ("mps2-an385", None, 0, 0x2100_0000, 16 * MIB),
            "cortex-m4" | "cortex-m4f" => ("mps2-an386", None, 0, 0x2100_0000, 16 * MIB),
            "cortex-m7" | "cortex-m7dp" => ("mps2-an500", None, 0, 0x6000_0000, 16 * MIB),
            // QEMU has no Cortex-M23.
            "cortex-m23" | "cortex-m33" | "cortex-m33-nodsp" => {
                ("mps2-an505", None, 0x1000_0000, 0x8000_0000, 16 * MIB)
            }
            // Only 512 KiB follow this board's vectors, so the code goes to its on-chip SRAM.
            "cortex-m55" => {
                ("mps3-an547", Some(Region { origin: 0, bytes: 512 << 10 }), 0x2100_0000, 0x6000_0000, 256 * MIB)
            }
            _ => return Err(Error::NoBoard(target)),
        };
        let (code, ram) = (Region { origin: code, bytes: 4 * MIB }, Region { origin: ram, bytes: ram_bytes });
        let options: &[&str] = match target.name() {
            "cortex-m0" => &["-global", "nrf51-soc.sram-size=16777216", "-global", "nrf51-soc.flash-size=4194304"],
            "cortex-m23" | "cortex-m33-nodsp" => &["-global", "iotkit.CPU0_DSP=off"],
            _ => &[],
        };
        Ok(Board { emulator: QEMU_ARM, name, options, map: MemoryMap { vectors, code, ram } })
    }

    /// It has only RAM, and starts at the first byte of that.
    fn virt(target: Target) -> Board {
        macro_rules! core_without {
            ($lacks:literal) => {
                &["-bios", "none", "-cpu", concat!("rv32,d=off,zba=off,zbb=off,zbc=off,zbs=off", $lacks)]
            };
        }
        let options: &[&str] = match target.name() {
            "rv32imc" => core_without!(",a=off,f=off"),
            "rv32imac" => core_without!(",f=off"),
            _ => core_without!(""),
        };
        let code = Region { origin: 0x8000_0000, bytes: 16 * MIB };
        let ram = Region { origin: code.end(), bytes: 112 * MIB };
        Board { emulator: QEMU_RISCV, name: "virt", options, map: MemoryMap { vectors: None, code, ram } }
    }
}
