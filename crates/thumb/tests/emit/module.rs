//! Builds units, and takes them through the assembler, the object writer and GNU ld.

use planish_ir::{
    Block, Data, DataContents, DataId, Declaration, Field, FuncId, Linkage, Program, Runtime, Trap, Type,
};
use planish_mach::{Assembly, Options, Output};
use planish_thumb::emit;
use planish_thumb::inst::{Flags, Inst, Op, Operand};
use planish_thumb::regs::{IP, LR, r};
use planish_thumb::{Architecture, Cpu, FloatAbi, Fpu};

use crate::follow::Linked;
use crate::tools::Folder;

const fn cpu(name: &'static str, architecture: Architecture, fpu: Fpu, float_abi: FloatAbi) -> Cpu {
    Cpu { name, architecture, dsp: !matches!(architecture, Architecture::V7M), fpu, float_abi, strict_align: false }
}

/// Each with the flags that choose it in gcc and clang. The first has every instruction.
pub const CPUS: [(Cpu, &str); 11] = {
    use {Architecture::*, FloatAbi::*};
    [
        (cpu("cortex-m7", V7EM, Fpu::V5Double, Hard), "-mcpu=cortex-m7 -mfpu=fpv5-d16 -mfloat-abi=hard"),
        (cpu("cortex-m3", V7M, Fpu::None, Soft), "-mcpu=cortex-m3 -mfloat-abi=soft"),
        (cpu("cortex-m4", V7EM, Fpu::None, Soft), "-mcpu=cortex-m4 -mfloat-abi=soft"),
        (cpu("cortex-m4", V7EM, Fpu::V4Single, SoftFp), "-mcpu=cortex-m4 -mfloat-abi=softfp"),
        (cpu("cortex-m4", V7EM, Fpu::V4Single, Hard), "-mcpu=cortex-m4 -mfloat-abi=hard"),
        (cpu("cortex-m7", V7EM, Fpu::V5Single, Hard), "-mcpu=cortex-m7 -mfpu=fpv5-sp-d16 -mfloat-abi=hard"),
        (cpu("cortex-m33", V8MMain, Fpu::None, Soft), "-mcpu=cortex-m33 -mfloat-abi=soft"),
        (cpu("cortex-m33", V8MMain, Fpu::V5Single, Hard), "-mcpu=cortex-m33 -mfloat-abi=hard"),
        (cpu("cortex-m55", V81MMain, Fpu::None, Soft), "-mcpu=cortex-m55 -mfloat-abi=soft"),
        (cpu("cortex-m55", V81MMain, Fpu::V5Double, SoftFp), "-mcpu=cortex-m55 -mfloat-abi=softfp"),
        (cpu("cortex-m55", V81MMain, Fpu::V5Double, Hard), "-mcpu=cortex-m55 -mfloat-abi=hard"),
    ]
};

pub const RETURN: Op = Op::JumpTo(LR);
/// Two bytes.
pub const STEP: Op = Op::Mov { flags: Flags::Keep, rd: r(1), src: Operand::Reg(r(2)) };

pub fn block(number: u32) -> Block {
    Block::from_u32(number)
}

pub fn label(number: u32) -> Op {
    Op::Label(block(number))
}

/// So many bytes of code that falls through. Neighbours differ, so that a branch that is a little off shows.
pub fn filler(bytes: u32) -> Vec<Op> {
    let wide = (0..bytes / 4).map(|index| Op::Movt { rd: IP, tied: IP, imm: index as u16 });
    wide.chain((bytes % 4 == 2).then_some(STEP)).collect()
}

/// Joins instructions and vectors of them.
macro_rules! code {
    ($($part:expr),* $(,)?) => { [$($crate::module::Part::insts($part)),*].concat() };
}
pub(crate) use code;

pub trait Part {
    fn insts(self) -> Vec<Inst>;
}

impl Part for Op {
    fn insts(self) -> Vec<Inst> {
        vec![self.into()]
    }
}

impl Part for Inst {
    fn insts(self) -> Vec<Inst> {
        vec![self]
    }
}

impl<T: Part> Part for Vec<T> {
    fn insts(self) -> Vec<Inst> {
        self.into_iter().flat_map(Part::insts).collect()
    }
}

pub struct Module {
    pub program: Program,
    pub unit: Assembly<Inst>,
    pub cpu: Cpu,
    pub for_size: bool,
}

impl Module {
    pub fn new() -> Module {
        let program = Program::new(Type::I32, Runtime::new(Field::new(0, Type::I32)));
        let unit = Assembly { functions: Vec::new(), origins: Default::default(), trap_stubs: Default::default() };
        Module { program, unit, cpu: CPUS[0].0, for_size: false }
    }

    pub fn declare(&mut self, name: &str, linkage: Linkage) -> FuncId {
        self.program.declarations.push(Declaration { linkage, ..Declaration::private(name.into(), vec![], vec![]) })
    }

    pub fn define_as(&mut self, name: &str, linkage: Linkage, insts: Vec<Inst>) -> FuncId {
        let id = self.declare(name, linkage);
        self.unit.functions.push((id, insts));
        id
    }

    pub fn define(&mut self, name: &str, insts: Vec<Inst>) -> FuncId {
        self.define_as(name, Linkage::Local, insts)
    }

    /// Defines a function under a name of its own.
    pub fn add(&mut self, insts: Vec<Inst>) -> FuncId {
        self.define(&format!("f{}", self.program.declarations.len()), insts)
    }

    pub fn add_stub(&mut self, trap: Trap) {
        let stub = self.define(trap.name(), code![Op::Undefined]);
        self.unit.trap_stubs.insert(trap, stub);
    }

    pub fn add_data(&mut self, name: &str, contents: DataContents, align: u32) -> DataId {
        self.program.data.push(Data { name: name.into(), contents, align, exported: false })
    }

    pub fn assemble(&self, listing: bool) -> Result<Output, emit::Error> {
        emit::assemble(
            &self.unit,
            &mut self.program.clone(),
            &self.cpu,
            Options { for_size: self.for_size, listing, ..Options::default() },
        )
    }

    pub fn object(&self) -> Vec<u8> {
        planish_object::write_elf(&self.assemble(false).unwrap().image).unwrap()
    }

    /// Links `ours.elf`, and checks that the listing gives the same program.
    pub fn link(&self) -> Folder {
        let folder = Folder::new();
        let output = self.assemble(true).unwrap();
        folder.write("ours.o", planish_object::write_elf(&output.image).unwrap());
        folder.write("listed.s", output.listing.unwrap());
        let mut host = String::from(".syntax unified\n.arch armv7-m\n.thumb\n.balign 4\n");
        for import in self.program.declarations.values().filter(|import| import.linkage == Linkage::Imported) {
            host += &format!(".global {0}\n.type {0}, %function\n{0}: bx lr\n", import.name);
        }
        folder.write("host.s", host + "nop\n");
        folder.run("arm-none-eabi-as host.s -o host.o");
        folder.run("arm-none-eabi-as listed.s -o listed.o");
        let script = "SECTIONS { .rodata 0x1000 : { *(.rodata) } .text 0x8000000 : { host.o(.text) *(.text) } \
                      .bss 0x20000000 : { *(.bss) } }";
        folder.write("script.ld", script);
        for name in ["ours", "listed"] {
            folder.run(&format!("arm-none-eabi-ld -T script.ld host.o {name}.o -o {name}.elf"));
        }
        let (ours, listed) = (Linked::sections(&folder.read("ours.elf")), Linked::sections(&folder.read("listed.elf")));
        assert_eq!(ours.len(), listed.len());
        for ((start, ours), (_, listed)) in ours.iter().zip(&listed) {
            let difference = ours.iter().zip(listed).position(|(ours, listed)| ours != listed);
            assert_eq!(difference, None, "the listing gives other bytes in the section at {start:#x}");
            // The GNU assembler pads a section's end.
            assert!((ours.len()..ours.len() + 16).contains(&listed.len()));
        }
        folder
    }

    /// Links, disassembles, and checks that the code does what the unit says.
    pub fn check(&self) -> Linked<'_> {
        let mut linked = Linked::new(self, &self.link());
        linked.follow_all();
        linked
    }
}
