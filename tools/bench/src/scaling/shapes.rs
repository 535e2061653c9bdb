//! The inputs whose cost is measured, each as a function of its size.

pub struct Shape {
    pub name: &'static str,
    /// The smaller size.
    pub size: usize,
    /// The functions of a module that has a memory and imports `$g`.
    pub functions: fn(usize) -> String,
}

fn each(count: usize, text: impl Fn(usize) -> String) -> String {
    (0..count).map(text).collect::<Vec<_>>().join("\n")
}

fn export(locals: usize, body: &str) -> String {
    format!("(func (export \"f\") (param i32 i32) (result i32) (local {}) {body} local.get 1)", "i32 ".repeat(locals))
}

fn mix(n: usize) -> String {
    let product = format!("(i32.mul (local.get 1) (i32.const {}))", 7 * n + 3);
    let mixed = format!("(i32.xor {product} (i32.load offset={} (local.get 1)))", n % 500);
    format!("(i32.store offset={} (local.get 0) (local.tee 1 {mixed}))", n % 900 * 4)
}

fn branch(n: usize) -> String {
    let sum = format!("(i32.add (local.get 1) (call $g (i32.load offset={n} (local.get 0))))");
    format!("(if (i32.and (local.get 1) (i32.const {})) (then (local.set 1 {sum})))", n + 1)
}

fn short_loop(n: usize) -> String {
    format!(
        "(loop (i32.store (local.get 0) (local.get 1)) (local.set 0 (i32.add (local.get 0) (i32.const 4)))
           (br_if 0 (local.tee 1 (i32.sub (local.get 1) (i32.const 1))))) (local.set 1 (i32.load (i32.const {n})))"
    )
}

fn nested_branches(size: usize) -> String {
    let open = each(size, |n| format!("local.get 1 i32.const {n} i32.ne if local.get 1 i32.load local.set 1"));
    export(0, &(open + &" local.get 0 local.get 1 i32.store end".repeat(size)))
}

fn nested_loops(size: usize) -> String {
    let (open, close) = ("loop local.get 1 i32.load local.set 1 ", "local.get 1 local.get 0 i32.lt_u br_if 0 end ");
    export(0, &(open.repeat(size) + &close.repeat(size)))
}

fn many_locals(size: usize) -> String {
    let sums = each(size, |n| format!("(local.set {0} (i32.add (local.get {0}) (local.get {1})))", n + 2, n + 1));
    export(size, &format!("(loop {sums} (br_if 0 (call $g (local.get {}))))", size + 1))
}

fn live_values(size: usize) -> String {
    let calls = each(size, |n| format!("(local.set {} (call $g (i32.const {n})))", n + 2));
    let uses =
        each(size, |n| format!("(local.set 1 (i32.xor (i32.mul (local.get 1) (local.get 1)) (local.get {})))", n + 2));
    export(size, &(calls + &uses))
}

fn table(size: usize) -> String {
    let case =
        |n| format!("end local.get 1 i32.const {} i32.xor call $g local.tee 1 br_if {}", 3 * n + 1, size - n - 1);
    let (blocks, labels) = ("block ".repeat(size + 1), each(size, |n| n.to_string()));
    export(0, &format!("{blocks} local.get 0 br_table {labels} {} end", each(size, case)))
}

fn call_chain(size: usize) -> String {
    let link = |n| {
        let call = format!("(call $f{n} (i32.load offset={n} (local.get 0)))");
        format!("(func $f{} (param i32) (result i32) (i32.add {call} (i32.const {n})))", n + 1)
    };
    let entry = export(0, &format!("(local.set 1 (call $f{size} (local.get 0)))"));
    format!("(func $f0 (param i32) (result i32) local.get 0) {} {entry}", each(size, link))
}

fn round(n: usize) -> String {
    let turned = format!("(i32.rotl (i32.xor (local.get 1) (local.get 0)) (i32.const {}))", n % 31 + 1);
    format!("(local.set 1 (i32.add {turned} (i32.const {})))", n % 4000)
}

/// Functions of a typical size, about 750 bytes each. As in real programs, their Thumb code is under 1.5 times that, so
/// a 10 MB module stays within the 16 MiB limit on code.
fn module(size: usize) -> String {
    let function = |n: usize| {
        let body = each(12, |part| branch(n + part)) + &short_loop(n) + &each(4, |part| mix(n + part));
        let body = body + &each(22, |part| round(n + part));
        format!("(func (export \"f{n}\") (param i32 i32) (result i32) {body} local.get 1)")
    };
    each(size, function)
}

/// Loads so many locals, runs `body`, and then uses each of them.
fn across(locals: usize, body: &str) -> String {
    let loads = each(locals, |n| format!("(local.set {} (i32.load offset={n} (local.get 0)))", n + 2));
    let uses = each(locals, |n| format!("local.get {} i32.xor", n + 2));
    export(locals, &format!("{loads} {body} local.get 1 {uses} local.set 1"))
}

const NEXT: &str = "(local.tee 0 (i32.load offset=4 (local.get 1)))";

/// A loop round a `br_table`, each of whose handlers goes back or runs into the next.
fn interpreter(size: usize, locals: usize, handler: impl Fn(usize) -> String) -> String {
    let (blocks, labels) = ("block ".repeat(size), each(size, |n| n.to_string()));
    let handlers = each(size, |n| format!("end {} {NEXT} br_if {}", handler(n), size - n - 1));
    across(locals, &format!("loop {blocks} local.get 0 br_table {labels} 0 {handlers} end"))
}

fn interpreter_with_locals(size: usize, locals: usize) -> String {
    interpreter(size, locals, |n| {
        let [to, sum, address] = [3 * n, n, 7 * n + 1].map(|local| local % locals + 2);
        format!("(local.set {to} (i32.add (local.get {sum}) (i32.load offset={} (local.get {address}))))", n % 64)
    })
}

fn interpreter_with_invariants(size: usize) -> String {
    interpreter(size, size, |n| format!("(local.set 1 (i32.add (local.get 1) (local.get {})))", n + 2))
}

fn values_across_branches(size: usize) -> String {
    let test = |n| format!("(if (local.get {0}) (then (i32.store offset={n} (local.get 1) (local.get {0}))))", n + 2);
    across(size, &each(size, test))
}

fn change(n: usize) -> String {
    format!("(local.set {0} (call $g (local.get {0})))", n + 2)
}

fn locals_at_exits(size: usize) -> String {
    across(size, &format!("block {} end", each(size, |n| format!("{} local.get {} br_if 0", change(n), n + 2))))
}

fn locals_in_a_nest(size: usize) -> String {
    across(size, &("loop ".repeat(size) + &each(size, change) + &format!("{NEXT} br_if 0 end ").repeat(size)))
}

/// Each loop tests at its top, so liveness must go round all that enclose it to reach it.
fn values_across_a_nest(size: usize) -> String {
    let open = each(size, |n| format!("block loop (br_if 1 (i32.load (local.get {})))", n + 2));
    across(size, &(open + &"(i32.store (local.get 0) (local.get 1)) br 0 end end ".repeat(size)))
}

fn products_into_a_nest(size: usize) -> String {
    let products = each(size, |n| format!("(local.set {} (i32.mul (local.get 0) (i32.const {})))", n + 2, n + 3));
    let uses = each(size, |n| format!("(local.set 1 (i32.xor (local.get 1) (local.get {})))", n + 2));
    export(size, &(products + &"loop ".repeat(size) + &uses + &"(br_if 0 (call $g (local.get 1))) end ".repeat(size)))
}

fn results_of_loops(size: usize) -> String {
    let search = |n| {
        let next = format!("(local.tee {0} (i32.add (local.get {0}) (i32.const 4)))", n + 2);
        format!("(loop (br_if 0 (i32.load {next}))) (if {NEXT} (then (i32.store (local.get 0) (local.get 1))))")
    };
    across(size, &each(size, search))
}

/// Many branches to an empty block, which passes many arguments on.
fn funnel(size: usize) -> String {
    let exits = each(size, |n| format!("(br_if 0 (i32.load offset={n} (local.get 1)))"));
    across(size, &format!("block block {exits} {} br 1 end end", each(size, change)))
}

fn table_to_loops(size: usize) -> String {
    let case =
        |n| format!("end (loop (br_if 0 (local.tee 1 (i32.load offset={n} (local.get 1))))) br {}", size - n - 1);
    let (blocks, labels) = ("block ".repeat(size + 1), each(size, |n| n.to_string()));
    export(0, &format!("{blocks} local.get 0 br_table {labels} {} end", each(size, case)))
}

/// A function of few instructions, one of which is huge.
fn calls_of_a_table(size: usize) -> String {
    let choice = format!("block block local.get 0 br_table {} end i32.const 5 return end", "0 1 ".repeat(size));
    let calls = export(0, &"(local.set 1 (call $g (call $choose (local.get 1))))".repeat(size));
    format!("(func $choose (param i32) (result i32) {choice} i32.const 77) {calls}")
}

pub const SHAPES: &[Shape] = &[
    Shape { name: "a long block", size: 4000, functions: |size| export(0, &each(size, mix)) },
    Shape { name: "many branches", size: 4000, functions: |size| export(0, &each(size, branch)) },
    Shape { name: "many loops", size: 1000, functions: |size| export(0, &each(size, short_loop)) },
    Shape { name: "nested branches", size: 4000, functions: nested_branches },
    Shape { name: "nested loops", size: 4000, functions: nested_loops },
    Shape { name: "many locals", size: 4000, functions: many_locals },
    Shape { name: "many live values", size: 4000, functions: live_values },
    Shape { name: "a huge `br_table`", size: 4000, functions: table },
    Shape { name: "an interpreter", size: 1000, functions: |size| interpreter_with_locals(size, 16) },
    Shape {
        name: "an interpreter with many locals",
        size: 1000,
        functions: |size| interpreter_with_locals(size, size),
    },
    Shape { name: "an interpreter with many invariants", size: 2000, functions: interpreter_with_invariants },
    Shape { name: "many values across many branches", size: 2000, functions: values_across_branches },
    Shape { name: "many values across nested loops", size: 2000, functions: values_across_a_nest },
    Shape { name: "many values into nested loops", size: 2000, functions: products_into_a_nest },
    Shape { name: "many values out of many loops", size: 2000, functions: results_of_loops },
    Shape { name: "many locals at many exits", size: 2000, functions: locals_at_exits },
    Shape { name: "many locals in nested loops", size: 2000, functions: locals_in_a_nest },
    Shape { name: "many locals through one block", size: 2000, functions: funnel },
    Shape { name: "a `br_table` to many loops", size: 2000, functions: table_to_loops },
    Shape { name: "many calls of a huge `br_table`", size: 4000, functions: calls_of_a_table },
    Shape { name: "a chain of calls", size: 1500, functions: call_chain },
    Shape { name: "a large module", size: 1400, functions: module },
];
