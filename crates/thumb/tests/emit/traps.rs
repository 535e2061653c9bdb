//! Branches to the stubs of traps.

use planish_ir::{Linkage, Trap};
use planish_thumb::inst::Cond::{self, *};
use planish_thumb::inst::{Inst, Op};

use crate::module::{Module, RETURN, code, filler};
use crate::ranges::expect;

const ALWAYS: Op = Op::Trap(None, Trap::MemoryOutOfBounds);

fn trap(cond: Cond) -> Op {
    Op::Trap(Some(cond), Trap::MemoryOutOfBounds)
}

fn with_stubs() -> Module {
    let mut module = Module::new();
    module.add_stub(Trap::MemoryOutOfBounds);
    module.add_stub(Trap::DivideByZero);
    module
}

#[test]
fn one_wide_branch_serves_a_chain() {
    let cases = vec![
        (code![trap(Hi), filler(256), trap(Hi), filler(256), trap(Hi), RETURN], "bhi.n bhi.n bhi.w bx"),
        (code![trap(Hi), filler(258), trap(Hi), RETURN], "bhi.w bhi.w bx"),
        (code![trap(Hi), Op::Trap(Some(Hi), Trap::DivideByZero), RETURN], "bhi.w bhi.w bx"),
        (code![trap(Hi), trap(Lo), RETURN], "bhi.w bcc.w bx"),
        (code![trap(Hs), filler(200), trap(Hi), filler(200), trap(Hi), RETURN], "bcs.w bhi.n bhi.n bx"),
        (code![trap(Hi), trap(Mi), filler(200), ALWAYS], "bhi.n bmi.n b.w"),
        (code![ALWAYS, filler(2048), ALWAYS, filler(2050), ALWAYS], "b.n b.w b.w"),
    ];
    expect(with_stubs(), cases);
}

#[test]
fn no_branch_goes_by_way_of_one_that_might_not_be_taken() {
    let mut module = with_stubs();
    for first in Cond::ALL {
        for second in Cond::ALL {
            module.add(code![trap(first), trap(second), RETURN]);
        }
    }
    assert_eq!(module.check().followed, 2 + 3 * 14 * 14);
}

#[test]
fn an_island_is_added_only_where_it_saves_bytes() {
    let four = || code![trap(Hi), trap(Lo), trap(Mi), trap(Vs), filler(300), RETURN];
    let cases = vec![
        (code![trap(Hi), trap(Lo), trap(Mi), RETURN], "bhi.n bcc.n bmi.n bx b.w"),
        (code![RETURN, trap(Hi), trap(Lo), trap(Mi), filler(300), RETURN], "bx b.w bhi.n bcc.n bmi.n bx"),
        (four(), "bhi.w bcc.w bmi.w bvs.w bx"),
    ];
    expect(with_stubs(), cases);
    let cases = vec![
        (four(), "bhi.n b.n b.w bcc.n bmi.n bvs.n bx"),
        (code![trap(Hi), trap(Lo), trap(Mi), filler(300), RETURN], "bhi.w bcc.w bmi.w bx"),
    ];
    expect(Module { for_size: true, ..with_stubs() }, cases);
}

#[test]
fn stubs_are_reached_from_afar() {
    let mut module = Module::new();
    module.add_stub(Trap::MemoryOutOfBounds);
    let first = module.define_as("first", Linkage::Exported, code![RETURN]);
    let traps =
        || code![trap(Hi), Op::Trap(Some(Eq), Trap::DivideByZero), Inst { op: Op::TailCall(first), when: Some(Lt) }];
    let functions: Vec<_> = (0..5).map(|_| module.add(code![traps(), filler(270_000), traps(), RETURN])).collect();
    module.add_stub(Trap::DivideByZero);
    let linked = module.check();
    assert!(
        ["memory_out_of_bounds", "divide_by_zero", "first"]
            .iter()
            .all(|name| linked.has_symbol(&format!("{name}.veneer")))
    );
    for function in functions {
        assert_eq!(linked.outline(function), "bhi.w beq.w blt.w bhi.w beq.w blt.w bx");
    }
}
