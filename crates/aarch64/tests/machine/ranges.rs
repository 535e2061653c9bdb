//! Branches and literals at the edges of their reach, and constants, judged by running them.

use std::collections::BTreeMap;

use cranelift_entity::EntityRef;
use planish_aarch64::inst::*;
use planish_aarch64::neon::{Elem, Neon, NeonOp};
use planish_aarch64::regs::{v, x};
use planish_aarch64::{emit, immediate};
use planish_ir::{Block, Declaration, Field, Linkage, Program, Runtime, Trap, Type};
use planish_mach::{Assembly, Options, Output};
use planish_object::{Image, write_elf};

use crate::tools::{assemble_listing, run, text_of};

const MIB: usize = (1 << 20) / 4;

/// The functions are called `f0`, `f1`, and so on. A trap goes to the last.
fn image(functions: Vec<Vec<Inst>>) -> Image {
    let mut program = Program::new(Type::I64, Runtime::new(Field::new(0, Type::I64)));
    let declare = |(index, insts)| {
        let declaration = Declaration::private(format!("f{index}"), Vec::new(), Vec::new());
        (program.declarations.push(Declaration { linkage: Linkage::Exported, ..declaration }), insts)
    };
    let functions: Vec<_> = functions.into_iter().enumerate().map(declare).collect();
    let stubs = BTreeMap::from([(Trap::Unreachable, functions[functions.len() - 1].0)]);
    let listing = functions.iter().map(|(_, insts)| insts.len()).sum::<usize>() < MIB;
    let options = Options { listing, ..Options::default() };
    let assembly = Assembly { functions, origins: Default::default(), trap_stubs: stubs };
    let Output { image, listing, .. } = emit::assemble(&program, assembly, options).unwrap();
    assert!(listing.is_none_or(|listing| assemble_listing(&listing) == text_of(&write_elf(&image).unwrap())));
    image
}

fn give(value: u64) -> Vec<Inst> {
    immediate::moves(x(0), value).into_iter().chain([Inst::Ret]).collect()
}

fn gap(words: usize) -> Vec<Inst> {
    vec![Inst::Undefined; words]
}

/// What each of the functions gives for each of the arguments.
fn results(functions: Vec<Vec<Inst>>, arguments: &[u64]) -> Vec<u64> {
    let names = (0..functions.len()).map(|index| format!("f{index}"));
    let declarations: String = names.clone().map(|name| format!("long {name}(long);\n")).collect();
    let print = |name: String| arguments.iter().map(move |argument| format!("printf(\"%lu \", {name}({argument}));\n"));
    let main = format!("{declarations}int main(void) {{ {} }}", names.flat_map(print).collect::<String>());
    run(&image(functions), &main).split_whitespace().map(|number| number.parse().unwrap()).collect()
}

/// Functions that give 2 if the test holds and otherwise 1, by branches of about `reach` words in each direction.
fn around(test: Test, reach: usize) -> Vec<Vec<Inst>> {
    let [start, far] = [0, 1].map(Block::new);
    let compare = Inst::alu(Alu::Adds, Size::X, x(1), x(0), Operand::Imm(0));
    let (ask, answer) =
        ([vec![compare, Inst::JumpIf(test, far)], give(1)].concat(), [vec![Inst::Label(far)], give(2)].concat());
    let forward = |words| [ask.clone(), gap(words), answer.clone()].concat();
    let backward =
        |words| [vec![Inst::Jump(start)], answer.clone(), gap(words), vec![Inst::Label(start)], ask.clone()].concat();
    (reach - 5..reach - 1).flat_map(|words| [forward(words), backward(words)]).collect()
}

#[test]
fn conditional_branches_reach_at_every_edge() {
    for (test, reach) in [
        (Test::Bit { size: Size::X, rn: x(0), bit: 40, is_zero: false }, MIB / 32),
        (Test::Zero { size: Size::X, rn: x(0), is_zero: false }, MIB),
        (Test::Flags(Cond::Ne), MIB),
    ] {
        let functions = around(test, reach);
        let plain: Vec<u64> = functions
            .iter()
            .map(|insts| insts.iter().filter(|inst| !matches!(inst, Inst::Label(_))).count() as u64)
            .collect();
        let sizes = image(functions.clone()).symbols.into_iter().map(|symbol| symbol.definition.unwrap().size / 4);
        let added: Vec<u64> = sizes.zip(plain).map(|(size, plain)| size - plain).collect();
        assert_eq!((&added[..2], &added[6..]), (&[0, 0][..], &[1, 1][..]), "both forms occur");
        assert_eq!(results(functions, &[0, 1 << 40]), [1, 2].repeat(8));
    }
}

#[test]
fn literals_and_traps_reach_at_every_edge() {
    const BITS: u64 = 0x0123_4567_89ab_cdef;
    let load = [
        Inst::Trap(Some(Test::Zero { size: Size::W, rn: x(0), is_zero: true }), Trap::Unreachable),
        Inst::Literal { view: RegView::Float(Size::X), rd: v(0), bits: BITS },
        Inst::Literal { view: RegView::Int(Size::X), rd: x(1), bits: BITS << 1 },
        Inst::Convert { op: Convert::ToBits, int: Size::X, float: Size::X, rd: x(0), rn: v(0) },
        Inst::alu(Alu::Add, Size::X, x(0), x(0), Operand::reg(x(1))),
        Inst::Ret,
    ];
    for gaps in [vec![0, 1], (MIB - 18..MIB - 2).collect()] {
        let functions = gaps.iter().map(|&words| [&load[..], &gap(words)].concat()).chain([give(7)]);
        assert_eq!(results(functions.collect(), &[0, 1]), [[7, 3 * BITS].repeat(gaps.len()), vec![7, 7]].concat());
    }
}

#[test]
fn vector_literals_reach_at_every_edge() {
    const BITS: u128 = 0x0123_4567_89ab_cdef_0011_2233_4455_6677;
    let half = |lane| Inst::Neon(Neon { rd: x(lane), ..Neon::with_imm(NeonOp::Umov, Elem::D, v(0), lane) });
    let load = [
        Inst::Literal { view: RegView::Float(Size::W), rd: v(0), bits: 1 },
        Inst::VectorLiteral { rd: v(0), bytes: BITS.to_le_bytes() },
        half(0),
        half(1),
        Inst::alu(Alu::Sub, Size::X, x(0), x(1), Operand::reg(x(0))),
        Inst::Ret,
    ];
    for gaps in [0..4, MIB - 22..MIB - 2] {
        let functions = gaps.clone().map(|words| [&load[..], &gap(words)].concat()).collect();
        assert_eq!(results(functions, &[0]), [(BITS >> 64) as u64 - BITS as u64].repeat(gaps.len()));
    }
}

#[test]
fn a_jump_table_reaches_both_ways() {
    let [start, before, after] = [0, 1, 2].map(Block::new);
    let table = Inst::JumpTable { index: x(0), targets: vec![after, before, after] };
    for words in [0, MIB] {
        let first = [vec![Inst::Jump(start), Inst::Label(before)], give(5), gap(words)].concat();
        let rest = [vec![Inst::Label(start), table.clone()], gap(words), vec![Inst::Label(after)], give(6)].concat();
        assert_eq!(results(vec![[first, rest].concat()], &[0, 1, 2, 1 << 32 | 1]), [6, 5, 6, 5]);
    }
}

#[test]
fn moves_make_their_constants() {
    let parts = [0, 0xffff, 0x5555, 0x00ff, 0x1234];
    let part = |number: usize, at: u32| parts[number / parts.len().pow(at) % parts.len()] << (16 * at);
    let constants: Vec<u64> = (0..parts.len().pow(4)).map(|number| (0..4).map(|at| part(number, at)).sum()).collect();
    assert_eq!(results(constants.iter().map(|&bits| give(bits)).collect(), &[0]), constants);
    for (bits, length) in [(0xffff_1234, 1), (0xffff_ffff_1234_ffff, 1), (0x00ff_00ff, 1), (0x5555_1234_5555_5555, 2)] {
        assert_eq!(immediate::moves(x(0), bits).len(), length, "{bits:#x}");
    }
}
