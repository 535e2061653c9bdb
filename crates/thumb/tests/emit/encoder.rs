//! The encoder and the printer against llvm-mc and the GNU assembler.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;

use planish_ir::Block;
use planish_mach::Reg;
use planish_thumb::emit::{as_encoded, encode, size, supported};
use planish_thumb::inst::*;
use planish_thumb::regs::{SP, r};
use planish_thumb::{Architecture, Cpu, FloatAbi, Fpu};

use crate::forms;
use crate::module::{CPUS, Module};
use crate::tools::Folder;

fn source<'a>(lines: impl Iterator<Item = (Option<Cond>, &'a str)>) -> String {
    lines.fold(".syntax unified\n".into(), |mut source, (when, line)| {
        if let Some(cond) = when {
            writeln!(source, "it {}", format!("{cond:?}").to_lowercase()).unwrap();
        }
        source + line + "\n"
    })
}

/// What llvm-mc makes of each line.
fn llvm_bytes(lines: &[(Option<Cond>, String)]) -> Vec<Vec<u8>> {
    llvm_bytes_for("cortex-m7", lines)
}

fn llvm_bytes_for(core: &str, lines: &[(Option<Cond>, String)]) -> Vec<Vec<u8>> {
    let folder = Folder::new();
    folder.write("in.s", source(lines.iter().map(|(when, line)| (*when, line.as_str()))));
    let output = folder.run(&format!("llvm-mc-19 -triple=thumb -mcpu={core} -show-encoding in.s"));
    let encodings = output.lines().filter(|line| !line.starts_with("\tit\t"));
    let byte = |text: &str| u8::from_str_radix(&text[2..4], 16).unwrap();
    let bytes: Vec<_> =
        encodings.filter_map(|line| Some(line.split_once("encoding: [")?.1.split(',').map(byte).collect())).collect();
    assert_eq!(bytes.len(), lines.len());
    bytes
}

fn our_bytes(inst: &Inst) -> Vec<u8> {
    encode(&inst.op, inst.when.is_some()).unwrap_or_else(|error| panic!("{inst}: {error}")).bytes().collect()
}

fn assert_none(faults: &[String]) {
    let sample: Vec<_> = faults.iter().step_by(faults.len() / 30 + 1).collect();
    assert!(faults.is_empty(), "{} faults, such as {sample:#?}", faults.len());
}

#[test]
fn llvm_makes_the_same_bytes_of_the_exact_text() {
    let insts = forms::all();
    let text = |inst: &Inst| as_encoded(inst, encode(&inst.op, inst.when.is_some()).unwrap()).to_string();
    let lines: Vec<_> = insts.iter().map(|inst| (inst.when, text(inst))).collect();
    let mut faults = Vec::new();
    for (inst, theirs) in insts.iter().zip(llvm_bytes(&lines)) {
        let ours = our_bytes(inst);
        assert_eq!(size(&inst.op, inst.when.is_some()) as usize, ours.len(), "{inst}");
        if ours != theirs {
            faults.push(format!("{}: {ours:02x?}, not {theirs:02x?}", text(inst)));
        }
    }
    assert_none(&faults);
}

/// The ways to write an instruction, none of which relies on what the encoder chose.
fn spellings(inst: &Inst) -> BTreeSet<String> {
    let mut ops = vec![inst.op.clone()];
    match inst.op {
        Op::Alu { op: Alu::Add, flags, rd, rn, src: Operand::Imm(u32::MAX) } => {
            ops.push(Op::Alu { op: Alu::Sub, flags, rd, rn, src: Operand::Imm(1) });
        }
        Op::Alu { op: op @ (Alu::And | Alu::Orr | Alu::Eor | Alu::Add | Alu::Adc), flags, rd, rn, src } if rn != SP => {
            if let Operand::Reg(rm) = src {
                ops.push(Op::Alu { op, flags, rd, rn: rm, src: Operand::Reg(rn) });
            }
        }
        Op::Alu { op: Alu::Sub, flags, rd, rn, src: Operand::Imm(u32::MAX) } => {
            ops.push(Op::Alu { op: Alu::Add, flags, rd, rn, src: Operand::Imm(1) });
        }
        Op::Mul { flags, rd, rn, rm } => ops.push(Op::Mul { flags, rd, rn: rm, rm: rn }),
        _ => {}
    }
    for mut op in ops.clone().into_iter().filter(|_| inst.when.is_none()) {
        let may_set = match op {
            Op::Mov { rd, src, .. } => rd != SP && src != Operand::Reg(SP) && fits(src),
            Op::Alu { src, .. } => fits(src),
            Op::Mul { rd, rn, rm, .. } => rd == rm && rn.max(rm) < r(8),
            _ => true,
        };
        if let Op::Alu { flags, .. }
        | Op::Mov { flags, .. }
        | Op::Mvn { flags, .. }
        | Op::ShiftBy { flags, .. }
        | Op::Mul { flags, .. } = &mut op
            && *flags == Flags::Any
            && may_set
        {
            *flags = Flags::Set;
            ops.push(op);
        }
    }
    let mut texts = BTreeSet::new();
    for op in ops {
        let text = Inst { op: op.clone(), when: inst.when }.to_string();
        // Assemblers take the number of operands as a choice between two encodings of one length.
        if let Op::Alu { op: Alu::Add | Alu::Sub, rd, rn, src: Operand::Imm(0..256), .. } = op
            && rd == rn
        {
            let (head, rest) = text.split_once(", ").unwrap();
            texts.insert(format!("{head}, {}", rest.split_once(", ").unwrap().1));
        }
        // Likewise between `mov.w` and `movw`.
        if matches!(op, Op::Mov { src: src @ Operand::Imm(256..), .. } if fits(src)) {
            texts.insert(text.replacen(' ', ".w ", 1));
        }
        texts.insert(text);
    }
    texts
}

fn fits(src: Operand) -> bool {
    !matches!(src, Operand::Imm(value) if modified_immediate(value).is_none())
}

#[test]
fn each_encoding_is_the_shortest_that_llvm_finds_for_any_spelling() {
    let insts = forms::all();
    let spellings: Vec<_> = insts.iter().map(spellings).collect();
    let lines =
        insts.iter().zip(&spellings).flat_map(|(inst, texts)| texts.iter().map(|text| (inst.when, text.clone())));
    let mut bytes = llvm_bytes(&lines.collect::<Vec<_>>()).into_iter();
    let mut faults = Vec::new();
    for (inst, texts) in insts.iter().zip(&spellings) {
        let (ours, theirs): (_, Vec<_>) = (our_bytes(inst), bytes.by_ref().take(texts.len()).collect());
        if !theirs.contains(&ours) || theirs.iter().any(|theirs| theirs.len() < ours.len()) {
            faults.push(format!("{texts:?}: {ours:02x?}, not {theirs:02x?}"));
        }
    }
    assert_none(&faults);
}

#[test]
fn gnu_makes_the_same_bytes_of_the_listing() {
    let mut module = Module::new();
    module.define("all", forms::all());
    module.link();
}

#[test]
fn support_agrees_with_gnu_and_llvm_on_each_core() {
    let mut mnemonics = HashSet::new();
    let mut insts = forms::all();
    // One of each mnemonic and shape of operands.
    insts.retain(|inst| {
        let text = inst.to_string();
        let (mnemonic, operands) = text.split_once(' ').unwrap();
        let shape: String = operands.split(' ').filter_map(|operand| operand.chars().next()).collect();
        inst.when.is_none() && mnemonics.insert((mnemonic.to_owned(), shape))
    });
    let folder = Folder::new();
    folder.write(
        "in.s",
        insts.iter().fold(".syntax unified; .thumb\n".to_owned(), |text, inst| format!("{text}{inst}\n")),
    );
    for (cpu, flags) in CPUS {
        // Each accepts a double-precision instruction that a single-precision unit lacks, but not the same one.
        let attempt = |compiler| folder.attempt(&format!("{compiler} {flags} -c in.s")).err().unwrap_or_default();
        let complaints = ["arm-none-eabi-gcc", "clang-19 --target=arm-none-eabi"].map(attempt).concat().to_lowercase();
        let errors: Vec<_> = complaints.lines().filter(|line| line.contains("error:")).collect();
        for (inst, line) in insts.iter().zip(2..) {
            let is_refused = errors.iter().any(|error| error.starts_with(&format!("in.s:{line}:")));
            assert_eq!(supported(&inst.op, &cpu), !is_refused, "{inst} with {flags}");
        }
    }
}

#[test]
fn virtual_registers_and_pseudo_instructions_print() {
    let (a, b) = (Reg::from_index(70), Reg::from_index(71));
    let bound = |value, at| vec![planish_mach::convention::Binding { value, at, ty: planish_ir::Type::I32 }];
    let link = Box::new(CallOperands { uses: bound(a, r(0)), defs: bound(b, r(1)), ..CallOperands::default() });
    let address = Address::PostStep { base: a, updated: b, step: 4 };
    let cases = [
        (Op::Movt { rd: a, tied: b, imm: 1 }, "movt %70, #1 @ %70 = %71"),
        (Op::Load { width: Width::S8, rt: r(0), address }, "ldrsb r0, [%70], #4 @ %71 = %70"),
        (Op::Store { width: Width::Word, rt: a, address: Address::Stack(Area::Spills, 8) }, "str %70, [spills, #8]"),
        (Op::Call(Callee::Indirect(b), link), "blx %71 @ uses %70 in r0 @ defines %71 in r1"),
        (
            Op::Select { cond: Cond::Lo, rd: a, then: Operand::Imm(1), otherwise: Operand::Reg(b) },
            "select %70, lo ? #1 : %71",
        ),
        (Op::Label(Block::from_u32(3)), "b3:"),
    ];
    for (op, text) in cases {
        assert_eq!(Inst::from(op).to_string(), text);
    }
}

#[test]
fn llvm_takes_each_form_that_a_thumb1_core_is_said_to_have() {
    for (name, architecture) in [("cortex-m0", Architecture::V6M), ("cortex-m23", Architecture::V8MBase)] {
        let cpu = Cpu { name, architecture, dsp: false, fpu: Fpu::None, float_abi: FloatAbi::Soft, strict_align: true };
        let mut insts = forms::all();
        insts.retain(|inst| inst.when.is_none() && supported(&inst.op, &cpu));
        let text = |inst: &Inst| as_encoded(inst, encode(&inst.op, false).unwrap()).to_string();
        let lines: Vec<_> = insts.iter().map(|inst| (None, text(inst))).collect();
        assert!(insts.iter().map(our_bytes).eq(llvm_bytes_for(name, &lines)), "{name}");
        assert_eq!(lines.iter().any(|(_, line)| line.starts_with("udiv")), name == "cortex-m23");
        assert!(lines.iter().any(|(_, line)| line.starts_with("muls")));
    }
}
