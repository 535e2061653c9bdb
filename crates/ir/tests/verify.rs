//! The verifier refuses each kind of broken program.

use cranelift_entity::EntityRef;
use planish_ir::{Block, FuncId, Function, Op, Program, Type, Value, parse, verify};

#[track_caller]
fn assert_refused(program: &Program, rule: &str) {
    let error = verify(program).expect_err(rule);
    assert!(error.rule.contains(rule), "expected `{rule}`, found: {error}");
}

/// `|` separates the lines of the body.
fn program(body: &str) -> Program {
    let head = "data d reserved 4\nsignature s(i32)\nfunc g(i32) -> i32 c imported\nfunc f(x: i32, y: i64) -> i32 {";
    parse(&format!("{head}\n{}\n}}", body.replace('|', "\n"))).unwrap()
}

#[test]
fn broken_bodies() {
    for (body, rule) in [
        ("a = add.i32 x, y | return a", "suit the operation"),
        ("a = add.i32 x | return a", "suit the operation"),
        ("a = fadd.i32 x, x | return a", "suit the operation"),
        ("a = eq.i64 y, y | return x", "suit the operation"),
        ("a = load.i32 linear [y] | return a", "suit the operation"),
        ("bounds x, y, x | return x", "suit the operation"),
        ("trap_if y, unreachable | return x", "suit the operation"),
        ("fill linear x, y, x | return x", "suit the operation"),
        ("call g(y) | return x", "suit the operation"),
        ("call_indirect s x() | return x", "suit the operation"),
        ("c = call g(x) | r = result.i64 c, 0 | return x", "suit the operation"),
        ("c = call g(x) | r = result.i32 c, 1 | return x", "one that its call gives"),
        ("r = result.i32 x, 0 | return x", "one that its call gives"),
        ("c = call g(x) | a = clz.i32 x | r = result.i32 c, 0 | return r", "follow its call"),
        ("c = call g(x) | jump b | b: | r = result.i32 c, 0 | return r", "follow its call"),
        ("a = load.i32 field [x] | return a", "from the context"),
        ("store32 constant [x], x | return x", "must not be written"),
        ("store64 linear [x], x | return x", "width"),
        ("a = load16_u.f32 linear [x] | return x", "width"),
        ("a = load32_s.i32 linear [x] | return x", "signed"),
        ("a = table_entry.i32 d[x] | return x", "table of functions"),
        ("a = clz.i32 a | return a", "dominate"),
        ("branch x, l, r | l: | a = clz.i32 x | jump r | r: | return a", "dominate"),
        ("return a | dead: | a = clz.i32 x | return a", "reachable block"),
        ("return y", "suit the terminator"),
        ("return", "suit the terminator"),
        ("branch y, b, b | b: | return x", "suit the terminator"),
        ("branch x, b | b: | return x", "edges must suit"),
        ("switch x, b [1] | b: | return x", "edges must suit"),
        ("jump b(y) | b(p: i32): | return p", "target's parameters"),
        ("jump b | b(p: i32): | return p", "target's parameters"),
        ("branch x, l, r | l: | jump r | r: | jump l", "reducible"),
    ] {
        assert_refused(&program(body), rule);
    }
}

/// Faults that the text form cannot express.
#[test]
fn damaged_bodies() {
    const ENTRY: Block = Function::ENTRY;
    type Damage = fn(&mut Function, Value);
    let cases: [(Damage, &str); 11] = [
        (|f, sum| f.blocks[ENTRY].insts.push(sum), "placed once"),
        (|f, sum| f.blocks[ENTRY].insts.push(f.values[sum].args[1]), "lie in no block"),
        (|f, sum| f.values[sum].op = Op::Param, "their own lists"),
        (|f, sum| f.values[sum].args[0] = Value::new(99), "a value must exist"),
        (|f, sum| f.values[sum].args[0] = f.create(Op::Const(1), Type::I32, &[]), "exist once"),
        (|f, sum| f.values[sum].args[0] = f.floating(Op::Const(1 << 32), Type::I32), "fit its type"),
        (|f, sum| f.values[sum].op = Op::Call(FuncId::new(99)), "declared"),
        (|f, _| f.blocks[ENTRY].term.edges[0].to = ENTRY, "to the entry"),
        (|f, _| f.blocks[ENTRY].term.edges[0].to = Block::new(99), "target must exist"),
        (|f, _| f.blocks[ENTRY].params.truncate(1), "match the signature"),
        (|f, _| f.blocks.clear(), "have an entry"),
    ];
    for (damage, rule) in cases {
        let mut program = program("sum = add.i32 x, 1 | jump b | b: | return sum");
        verify(&program).unwrap();
        let function = program.bodies[FuncId::new(1)].as_mut().unwrap();
        damage(function, function.blocks[ENTRY].insts[0]);
        assert_refused(&program, rule);
    }
}

#[test]
fn broken_declarations() {
    for (text, rule) in [
        ("pointer f32", "an integer"),
        ("trap call f\nfunc f() c imported", "trap handler"),
        ("signature s() -> i32, i32 c", "one result at most"),
        ("data d reserved 4 align 3", "power of two"),
        ("func f() c exported", "must have a body"),
        ("func f() c imported {\nreturn\n}", "no body"),
        ("func f() c imported\nfunc f#2() c imported", "unique"),
        ("func f(i32) context param 0", "caller's context"),
        ("func f() c context param 0", "must be a pointer"),
        ("func f() c catches", "catches"),
    ] {
        assert_refused(&parse(text).unwrap(), rule);
    }
}

#[test]
fn an_error_quotes_the_printed_form() {
    let error = verify(&program("jump b | b: | a = add.i32 x, y | return a")).unwrap_err();
    assert_eq!(error.to_string(), "function \"f\", b1, `v2 = add.i32 v0, v1`: the types must suit the operation");
}
