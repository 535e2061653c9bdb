//! Where literals go, and how they are loaded.

use planish_thumb::inst::{Cond, Inst, Op};
use planish_thumb::regs::{r, s};

use crate::module::{Module, RETURN, STEP, block, code, filler, label};
use crate::ranges::expect;

fn word(number: u8, bits: u32) -> Op {
    Op::Literal { rd: r(number), bits }
}

/// A gap that control does not fall through, with a jump around it.
fn gap(number: u32) -> Vec<Inst> {
    code![Op::JumpIf(Cond::Eq, block(number)), Op::Jump(block(number + 1)), label(number), STEP, label(number + 1)]
}

#[test]
fn loads_are_narrow_where_they_reach_and_pools_stay_out_of_the_way() {
    let double = || Op::DoubleLiteral { rd: s(2), bits: 1 << 40 | 7 };
    let cases = vec![
        (code![word(0, 1), filler(1020), RETURN], "ldr bx"),
        (code![word(0, 1), filler(1022), RETURN], "ldr.w bx"),
        (code![STEP, word(0, 1), filler(1018), RETURN], "ldr bx"),
        (code![STEP, word(0, 1), filler(1020), RETURN], "ldr.w bx"),
        (code![word(8, 1), RETURN], "ldr.w bx"),
        (code![word(0, 1), filler(4060), RETURN], "ldr.w bx"),
        (code![word(0, 1), filler(4096), RETURN], "ldr.w b.n bx"),
        (code![double(), filler(990), RETURN], "vldr bx"),
        (code![double(), filler(1024), RETURN], "vldr b.n bx"),
        (code![word(0, 1), filler(500), gap(0), filler(5000), RETURN], "ldr beq.n b.n bx"),
        (code![word(0, 1), filler(2000), gap(0), filler(5000), RETURN], "ldr.w beq.n b.n bx"),
    ];
    expect(Module::new(), cases);
}

#[test]
fn every_distance_near_a_limit_works() {
    let mut module = Module::new();
    let conditional = |op| Inst { op, when: Some(Cond::Ne) };
    for (load, limit) in [(word(0, 9), 1020), (word(0, 9), 4092), (Op::Literal { rd: s(1), bits: 9 }, 1020)] {
        for (lead, bytes) in
            [0, 2].into_iter().flat_map(|lead| (limit - 40..limit + 10).step_by(2).map(move |bytes| (lead, bytes)))
        {
            let it_block = vec![conditional(word(9, 3)); 4];
            module.add(code![filler(lead), load.clone(), filler(bytes), it_block, RETURN]);
            module.add(code![filler(lead), load.clone(), gap(0), filler(bytes), load.clone(), filler(1100), RETURN]);
        }
    }
    module.check();
}

#[test]
fn a_literal_is_stored_once_unless_a_copy_is_cheaper() {
    let mut module = Module::new();
    let repeated = module.add(code![word(0, 5), word(1, 5), Op::Literal { rd: s(0), bits: 5 }, word(2, 6), RETURN]);
    let later = |loads| code![word(0, 5), gap(0), filler(2000), vec![word(1, 5); loads], RETURN];
    let (once, often) = (module.add(later(1)), module.add(later(3)));
    let linked = module.check();
    assert_eq!(linked.size(repeated), 12 + 8);
    assert_eq!((linked.outline(once).as_str(), linked.size(once)), ("ldr beq.n b.n ldr.w bx", 2020));
    assert_eq!(linked.outline(often), "ldr beq.n b.n ldr ldr ldr bx");
}

#[test]
fn only_small_code_is_worth_another_branch_around() {
    let loads = || code![(0..20).map(|bits| word(0, bits)).collect::<Vec<_>>(), filler(2000), RETURN];
    expect(Module::new(), vec![(loads(), &("ldr.w ".repeat(20) + "bx"))]);
    expect(Module { for_size: true, ..Module::new() }, vec![(loads(), &("ldr ".repeat(20) + "b.n bx"))]);
}

#[test]
fn dense_literals_need_few_branches() {
    let mut module = Module::new();
    let words = module.add(code![(0..20_000).map(|bits| word(bits as u8 % 13, bits)).collect::<Vec<_>>(), RETURN]);
    module.add(code![(0..5000).map(|bits| Op::DoubleLiteral { rd: s(0), bits }).collect::<Vec<_>>(), RETURN]);
    // 80,000 bytes of loads, of which about 4,000 lie before each pool.
    assert_eq!(module.check().outline(words).matches("b.").count(), 19);
}

/// A pool in the midst of these branches lengthens them all, which pushes it away from its load.
#[test]
fn a_pool_stays_in_reach_when_it_lengthens_branches() {
    let mut module = Module::new();
    let near: fn(_) -> _ = |to| Op::JumpIfZero { zero: true, rn: r(0), to };
    for (branch, count) in [(near, 64), (|to| Op::JumpIf(Cond::Eq, to), 128)] {
        for lead in (500..1000).step_by(20) {
            let branches: Vec<_> = (0..count).map(|number| branch(block(number))).collect();
            let labels: Vec<_> = (0..count).map(|number| code![STEP, label(number)]).collect();
            let doubles: Vec<_> = (0..40).map(|bits| Op::DoubleLiteral { rd: s(0), bits }).collect();
            module.add(code![doubles, filler(lead - 160), branches, labels, filler(1000), RETURN]);
        }
    }
    module.check();
}

#[test]
fn a_pool_goes_before_a_table_that_it_could_not_follow() {
    let table = Op::JumpTable { index: r(1), targets: vec![block(0); 4096] };
    expect(Module::new(), vec![(code![word(0, 1), table, label(0), RETURN], "ldr b.n tbh bx")]);
}
