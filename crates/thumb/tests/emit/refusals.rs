//! What the encoder and the assembler must refuse.

use planish_ir::{DataContents, Linkage, Trap};
use planish_mach::link::LinkError;
use planish_mach::{Reg, RegSet};
use planish_thumb::emit::EncodeError::*;
use planish_thumb::emit::{Cause, EncodeError, encode};
use planish_thumb::inst::Operand::{Imm, Shifted};
use planish_thumb::inst::Precision::{Double, Single};
use planish_thumb::inst::*;
use planish_thumb::regs::{LR, PC, SP, r, s};

use crate::module::{CPUS, Module, RETURN, block, code, label};

const A: Reg = r(0);
const B: Reg = r(1);

fn refuses(error: EncodeError, ops: &[Op]) {
    for op in ops {
        assert_eq!([encode(op, false), encode(op, true)], [Err(error); 2], "{op}");
    }
}

fn alu(op: Alu, flags: Flags, rd: Reg, rn: Reg, src: Operand) -> Op {
    Op::Alu { op, flags, rd, rn, src }
}

fn add(rd: Reg, rn: Reg, src: Operand) -> Op {
    alu(Alu::Add, Flags::Any, rd, rn, src)
}

fn mov(flags: Flags, rd: Reg, src: Operand) -> Op {
    Op::Mov { flags, rd, src }
}

fn load(width: Width, rt: Reg, address: Address) -> Op {
    Op::Load { width, rt, address }
}

fn list(regs: &[Reg]) -> RegSet {
    regs.iter().copied().collect()
}

#[test]
fn wrong_registers() {
    let at = Address::Offset(A, 0);
    for (error, bad) in [(Virtual, Reg::from_index(64)), (WrongBank, s(0)), (Unpredictable, PC)] {
        let ops = [
            add(bad, A, Imm(1)),
            add(A, bad, Imm(1)),
            add(A, A, Operand::Reg(bad)),
            mov(Flags::Keep, bad, Operand::Reg(A)),
            mov(Flags::Keep, A, Operand::Reg(bad)),
            load(Width::U8, bad, at),
            load(Width::Word, A, Address::Offset(bad, 0)),
            Op::Store { width: Width::Word, rt: bad, address: at },
            Op::MulAdd { op: MulAdd::Mla, rd: A, rn: A, rm: A, ra: bad },
            Op::Extend { width: Width::U8, rd: A, rm: A, rotate: 0, add: Some(bad) },
            Op::Insert { rd: A, tied: A, rn: Some(bad), lsb: 0, width: 1 },
            Op::Transfer { rd: s(0), rm: bad },
            Op::JumpTo(bad),
        ];
        refuses(error, &ops);
    }
    let negate = |precision, rd| Op::FloatUnary { op: FloatUnary::Neg, precision, rd, rm: s(0) };
    refuses(WrongBank, &[negate(Single, A), Op::Transfer { rd: A, rm: B }, Op::Push(list(&[A, s(0), s(1)]))]);
    refuses(OddDouble, &[negate(Double, s(1)), Op::Push(list(&[s(1), s(2)])), Op::Pop(list(&[s(0)]))]);
    let untied = [
        Op::Movt { rd: A, tied: B, imm: 0 },
        Op::Insert { rd: A, tied: B, rn: None, lsb: 0, width: 1 },
        Op::MulLong { signed: true, lo: A, hi: B, rn: A, rm: A, tied: Some((B, B)) },
        Op::Umaal { lo: A, hi: B, rn: A, rm: A, tied: (A, A) },
        load(Width::Word, LR, Address::PostStep { base: A, updated: B, step: 4 }),
    ];
    refuses(Untied, &untied);
}

#[test]
fn unpredictable_combinations() {
    let ops = [
        add(SP, A, Imm(4)),
        add(A, B, Operand::Reg(SP)),
        add(SP, SP, Shifted(A, Shift::Lsl, 4)),
        add(SP, SP, Shifted(A, Shift::Lsr, 1)),
        alu(Alu::And, Flags::Any, A, SP, Imm(1)),
        mov(Flags::Set, A, Operand::Reg(SP)),
        mov(Flags::Any, SP, Imm(0)),
        Op::Test { op: Test::Tst, rn: SP, src: Imm(7) },
        Op::MulLong { signed: false, lo: A, hi: A, rn: B, rm: B, tied: None },
        Op::FromDouble { lo: A, hi: A, rm: s(0) },
        Op::LoadPair { rt: A, rt2: A, address: Address::Offset(B, 0) },
        Op::StorePair { rt: A, rt2: SP, address: Address::Offset(B, 0) },
        load(Width::U16, SP, Address::Offset(A, 0)),
        load(Width::Word, A, Address::Indexed(A, SP, 0)),
        load(Width::Word, A, Address::PreStep { base: A, updated: A, step: 4 }),
        Op::Store { width: Width::U8, rt: A, address: Address::PostStep { base: A, updated: A, step: 1 } },
        load(Width::Word, SP, Address::PostStep { base: A, updated: A, step: 4 }),
        Op::Push(RegSet::EMPTY),
        Op::Push(list(&[A, PC])),
        Op::Pop(list(&[LR, PC])),
        Op::Pop(list(&[A, SP])),
    ];
    refuses(Unpredictable, &ops);
}

#[test]
fn immediates_out_of_range() {
    let at = |offset| Address::Offset(A, offset);
    let mut ops = vec![
        add(A, A, Imm(4097)),
        alu(Alu::Sub, Flags::Set, A, A, Imm(257)),
        alu(Alu::Orr, Flags::Any, A, A, Imm(257)),
        mov(Flags::Any, A, Imm(0x10001 + 0x100)),
        mov(Flags::Set, A, Imm(257)),
        mov(Flags::Any, A, Shifted(A, Shift::Lsl, 0)),
        mov(Flags::Any, A, Shifted(A, Shift::Lsr, 32)),
        Op::Extend { width: Width::S8, rd: A, rm: A, rotate: 4, add: None },
        Op::FloatImm { precision: Single, rd: s(0), bits: 0 },
        Op::FloatImm { precision: Single, rd: s(0), bits: 1 << 32 | 0x3f80_0000 },
        load(Width::U8, A, Address::Indexed(A, A, 4)),
        load(Width::U8, B, Address::PreStep { base: A, updated: A, step: 256 }),
        load(Width::U8, B, Address::PostStep { base: A, updated: A, step: i32::MIN }),
    ];
    ops.extend([-256, 4096].map(|offset| load(Width::Word, A, at(offset))));
    ops.extend([-1024, 2, 1024].map(|offset| Op::LoadPair { rt: A, rt2: B, address: at(offset) }));
    ops.extend([-1024, 2, 1024].map(|offset| Op::FloatStore { precision: Single, rt: s(0), address: at(offset) }));
    ops.extend([(0, 0), (1, 32), (255, 255)].map(|(lsb, width)| Op::Extract {
        signed: true,
        rd: A,
        rn: A,
        lsb,
        width,
    }));
    ops.extend([(true, 0), (true, 33), (false, 32)].map(|(signed, bits)| Op::Saturate { signed, rd: A, rn: A, bits }));
    refuses(Immediate, &ops);
}

#[test]
fn forms_that_do_not_exist() {
    let ops = [
        Op::Mul { flags: Flags::Set, rd: A, rn: A, rm: A },
        Op::Extend { width: Width::Word, rd: A, rm: A, rotate: 0, add: None },
        Op::Store { width: Width::S8, rt: A, address: Address::Offset(A, 0) },
        Op::FloatLoad { precision: Single, rt: s(0), address: Address::Indexed(A, A, 0) },
        Op::Push(list(&[s(0), s(1), s(4), s(5)])),
    ];
    refuses(NoSuchForm, &ops);
    refuses(Pseudo, &[Op::Constant { rd: A, bits: 0 }, load(Width::Word, A, Address::Stack(Area::Spills, 0))]);
    refuses(NeedsLayout, &[Op::Jump(block(0)), Op::Literal { rd: A, bits: 0 }]);
    let round = Op::FloatUnary { op: FloatUnary::Floor, precision: Single, rd: s(0), rm: s(0) };
    assert_eq!([encode(&round, true), encode(&Op::Undefined, true)], [Err(Conditional); 2]);
}

#[test]
fn the_assembler_names_the_function_and_the_cause() {
    let refusal = |build: &dyn Fn(&mut Module) -> Vec<Inst>| {
        let mut module = Module { cpu: CPUS[1].0, ..Module::new() };
        let insts = build(&mut module);
        module.define("culprit", insts);
        let error = module.assemble(false).unwrap_err();
        assert_eq!(error.symbol, "culprit");
        error.cause
    };
    let of = |insts: Vec<Inst>| refusal(&|_| insts.clone());
    let encoding = |inst: &str, error| Cause::Encoding { inst: inst.into(), error };
    let table = |index, entries| code![Op::JumpTable { index, targets: vec![block(0); entries] }, label(0)];
    assert_eq!(of(code![Op::Branch(Cond::Eq)]), encoding("branch eq", Pseudo));
    assert_eq!(of(code![Op::Literal { rd: SP, bits: 1 }]), encoding("ldr sp, =0x1", Unpredictable));
    assert_eq!(of(table(PC, 1)), encoding("tbb [pc, pc] @ b0", Unpredictable));
    assert_eq!(of(code![Inst { op: Op::Jump(block(0)), when: Some(Cond::Eq) }]), encoding("beq b0", Conditional));
    assert!(matches!(of(code![Op::FloatFlags]), Cause::Unsupported { cpu: "cortex-m3", .. }));
    assert_eq!(of(code![Op::Jump(block(1))]), Cause::Label(block(1)));
    assert_eq!(of(code![label(1), label(1)]), Cause::Label(block(1)));
    assert_eq!([of(table(A, 0)), of(table(A, 4097))], [Cause::TableSize(0), Cause::TableSize(4097)]);
    assert_eq!(of(code![Op::Trap(None, Trap::NullElement)]), Cause::NoStub(Trap::NullElement));
    let absent = refusal(&|module| code![Op::TailCall(module.declare("absent", Linkage::Local))]);
    assert_eq!(absent, Cause::Link(LinkError::Undefined("absent".into())));

    let data = |contents, align| {
        refusal(&|module| {
            let id = module.add_data("culprit", DataContents::clone(&contents), align);
            module.program.data[id].exported = true;
            code![RETURN]
        })
    };
    assert_eq!(data(DataContents::Table(vec![]), 0), Cause::Link(LinkError::Alignment(0)));
    assert_eq!(data(DataContents::Reserved(u32::MAX), 8), Cause::Link(LinkError::TooLarge));

    let mut module = Module::new();
    module.define_as("import", Linkage::Imported, code![RETURN]);
    assert_eq!(module.assemble(false).unwrap_err().cause, Cause::Link(LinkError::Redefined));
}
