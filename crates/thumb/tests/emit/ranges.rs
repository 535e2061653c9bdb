//! Branches, tables and `it` blocks, on both sides of each limit.

use planish_ir::{Linkage, Trap};
use planish_thumb::emit::Cause;
use planish_thumb::inst::{Callee, Cond, Flags, Inst, Op, Operand, Test};
use planish_thumb::regs::r;

use crate::module::{Module, RETURN, STEP, block, code, filler, label};
use crate::tools::Folder;

/// Checks each function, and that it comes out with the given mnemonics.
pub fn expect(mut module: Module, cases: Vec<(Vec<Inst>, &str)>) {
    let functions: Vec<_> = cases.iter().map(|(insts, _)| module.add(insts.clone())).collect();
    let linked = module.check();
    let outlines: Vec<_> = functions.into_iter().map(|function| linked.outline(function)).collect();
    assert_eq!(outlines, cases.iter().map(|(_, outline)| *outline).collect::<Vec<_>>());
}

fn forward(branch: Op, over: u32) -> Vec<Inst> {
    code![branch, filler(over), label(0), RETURN]
}

fn backward(branch: Op, over: u32) -> Vec<Inst> {
    code![STEP, label(0), filler(over), branch, RETURN]
}

fn if_zero(zero: bool, number: u8) -> Op {
    Op::JumpIfZero { zero, rn: r(number), to: block(0) }
}

fn table(targets: &[u32]) -> Op {
    Op::JumpTable { index: r(9), targets: targets.iter().copied().map(block).collect() }
}

#[test]
fn branches_are_narrow_just_as_far_as_they_reach() {
    let (jump, jump_if) = (|| Op::Jump(block(0)), || Op::JumpIf(Cond::Lt, block(0)));
    let cases = vec![
        (forward(jump(), 0), "b.n bx"),
        (forward(jump(), 2048), "b.n bx"),
        (forward(jump(), 2050), "b.w bx"),
        (backward(jump(), 2044), "b.n bx"),
        (backward(jump(), 2046), "b.w bx"),
        (forward(jump_if(), 256), "blt.n bx"),
        (forward(jump_if(), 258), "blt.w bx"),
        (backward(jump_if(), 252), "blt.n bx"),
        (backward(jump_if(), 254), "blt.w bx"),
        (forward(if_zero(true, 7), 0), "cmp beq.n bx"),
        (forward(if_zero(true, 7), 2), "cbz bx"),
        (forward(if_zero(false, 0), 128), "cbnz bx"),
        (forward(if_zero(false, 0), 130), "cmp bne.n bx"),
        (forward(if_zero(true, 8), 2), "cmp.w beq.n bx"),
        (forward(if_zero(true, 0), 256), "cmp beq.n bx"),
        (forward(if_zero(true, 0), 258), "cmp beq.w bx"),
        (backward(if_zero(true, 0), 250), "cmp beq.n bx"),
        (backward(if_zero(true, 0), 252), "cmp beq.w bx"),
    ];
    expect(Module::new(), cases);
}

#[test]
fn conditional_branches_pass_a_mebibyte() {
    let (to, mebibyte) = (|cond, number| Op::JumpIf(cond, block(number)), 1 << 20);
    // In each direction the first branch reaches with nothing to spare, and the second would be just short.
    let start = code![to(Cond::Eq, 2), to(Cond::Ne, 3), filler(10), label(0), filler(mebibyte - 18), label(2)];
    let rest = code![filler(8), label(3), filler(6), to(Cond::Hi, 0), to(Cond::Ls, 0)];
    let mut module = Module::new();
    module.add_stub(Trap::Unreachable);
    let trap = || Op::Trap(Some(Cond::Mi), Trap::Unreachable);
    let huge = code![start, rest, Op::JumpIfZero { zero: true, rn: r(0), to: block(0) }, trap(), trap(), RETURN];
    expect(module, vec![(huge, "beq.w it bne.w bhi.w it bls.w cmp it beq.w bmi.n it bmi.w bx")]);
}

#[test]
fn tables_are_of_bytes_while_they_can_be() {
    let spread = |over| code![table(&[0, 1, 0]), label(0), filler(over), label(1), RETURN];
    let cases = vec![
        (spread(506), "tbb bx"),
        (spread(508), "tbh bx"),
        (spread(100_000), "tbh bx"),
        (spread(131_066), "tbb b.w bx"),
        (
            code![STEP, label(0), filler(3000), label(1), STEP, table(&[0, 1, 2, 1, 0]), label(2), RETURN],
            "tbb b.w b.n bx",
        ),
        (code![table(&[0; 510]), label(0), RETURN], "tbb bx"),
        (code![table(&[0; 511]), label(0), RETURN], "tbh bx"),
        (code![table(&[0; 4096]), label(0), RETURN], "tbh bx"),
    ];
    expect(Module::new(), cases);
}

#[test]
fn a_full_table_reaches_as_many_earlier_labels() {
    let blocks: Vec<_> = (0..4096).map(|number| code![label(number), filler(4)]).collect();
    let mut module = Module::new();
    module.add(code![STEP, blocks, table(&(0..4096).collect::<Vec<_>>())]);
    assert_eq!(module.check().followed, 2 + 2 * 4096);
}

#[test]
fn it_blocks_are_as_long_as_they_may_be() {
    let under = |cond, op| Inst { op, when: Some(cond) };
    let steps = |conds: &[Cond]| conds.iter().map(|&cond| under(cond, STEP)).collect::<Vec<_>>();
    let compare = Op::Test { op: Test::Cmp, rn: r(0), src: Operand::Imm(0) };
    let set = Op::Mvn { flags: Flags::Set, rd: r(0), src: Operand::Reg(r(0)) };
    let mut module = Module::new();
    let (local, import) = (module.add(code![RETURN]), module.declare("import", Linkage::Imported));
    let call = Op::Call(Callee::Direct(import), Box::default());
    use Cond::{Eq, Gt, Ne};
    let cases = vec![
        (code![steps(&[Eq, Ne, Ne, Eq, Ne]), RETURN], "iteet moveq movne movne moveq it movne bx"),
        (code![steps(&[Ne, Eq, Gt]), RETURN], "ite movne moveq it movgt bx"),
        (code![steps(&[Eq]), label(0), steps(&[Eq]), RETURN], "it moveq it moveq bx"),
        (code![steps(&[Eq]), under(Eq, compare), steps(&[Eq]), RETURN], "itt moveq cmpeq it moveq bx"),
        (code![under(Eq, set), steps(&[Eq]), RETURN], "it mvnseq.w it moveq bx"),
        (code![under(Eq, call), under(Eq, RETURN), steps(&[Ne]), RETURN], "it bleq it bxeq it movne bx"),
        (code![steps(&[Eq]), under(Eq, Op::TailCall(local)), Op::TailCall(import)], "it moveq beq.w b.w"),
        (code![under(Eq, Op::TailCall(import)), steps(&[Eq]), Op::TailCall(local)], "it beq.w it moveq b.w"),
    ];
    expect(module, cases);
}

/// Each branch passes over the next, and just reaches until that one grows.
#[test]
fn a_long_cascade_of_growth_settles() {
    let count = 3000;
    let link = |number| code![Op::JumpIf(Cond::Eq, block(number + 1)), filler(76), label(number), filler(102)];
    let mut module = Module::new();
    let links: Vec<_> = (0..count).map(link).collect();
    let function = module.add(code![links, filler(200), label(count), RETURN]);
    assert_eq!(module.check().outline(function), "beq.w ".repeat(count as usize) + "bx");
}

#[test]
fn calls_reach_16_mebibytes_and_no_farther() {
    let mut module = Module::new();
    let last = module.declare("last", Linkage::Local);
    let call = |callee| Op::Call(Callee::Direct(callee), Box::default());
    let first = module.define("first", code![STEP, filler(4), call(last), Op::TailCall(last)]);
    let mut middle = first;
    for (index, bytes) in [1 << 20; 15].into_iter().chain([(1 << 20) - 30]).enumerate() {
        let function = module.add(code![filler(bytes - 2), RETURN]);
        middle = if index == 5 { function } else { middle };
    }
    let insts = code![call(middle), Op::TailCall(middle), filler(4), call(first), RETURN];
    module.unit.functions.push((last, insts));
    let folder = Folder::new();
    folder.write("big.o", module.object());
    let targets = |name: &str| {
        let text = folder.run(&format!("llvm-objdump-19 --disassemble-symbols={name} big.o"));
        let targets = text.lines().filter(|line| line.contains("\tb")).filter_map(|line| line.split(['<', '>']).nth(1));
        targets.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(targets("first"), "last last");
    assert_eq!(targets("last"), "f7 f7 first");

    module.unit.functions[1].1.insert(0, STEP.into());
    let error = module.assemble(false).unwrap_err();
    assert_eq!((error.symbol.as_str(), error.cause), ("last", Cause::OutOfReach));
}
