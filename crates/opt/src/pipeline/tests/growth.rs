//! Inputs on which a pass could produce output quadratic in the function's size.

use planish_ir::{Exit, Program};

use super::after_passes;

const COUNT: usize = 200;

fn each(text: impl Fn(usize) -> String) -> String {
    (0..COUNT).map(text).collect()
}

/// Values, arguments and entries of tables.
fn parts(program: &Program) -> usize {
    let blocks = program.functions().flat_map(|(_, body)| body.blocks.values());
    let entries = |exit: &_| if let Exit::Switch(table) = exit { table.len() } else { 0 };
    blocks.map(|data| data.params.len() + data.insts.len() + data.term.uses().count() + entries(&data.term.exit)).sum()
}

/// `|` separates the lines of the text.
#[track_caller]
fn stays_linear(pass: &str, text: &str) {
    let text = text.replace('|', "\n");
    let [before, after] = [&[][..], &[pass]].map(|words| parts(&after_passes(words, &text).unwrap()));
    assert!(after <= 3 * before, "{before} grew to {after}");
}

#[test]
fn a_value_out_of_a_loop_takes_no_parameter_at_the_joins_beyond() {
    let search = |n| {
        format!(
            "a{n}: | jump l{n}(x) | l{n}(i{n}: i32): | j{n} = add.i32 i{n}, 4 | t{n} = load.i32 linear [j{n}] \
             | branch t{n}, l{n}(j{n}), e{n} | e{n}: | branch x, s{n}, a{0} \
             | s{n}: | store32 linear [x], x | jump a{0} |",
            n + 1
        )
    };
    let uses = each(|n| format!("store32 linear [x], j{n} |"));
    stays_linear(
        "retire-counters",
        &format!("func f(x: i32) {{ | jump a0 | {} a{COUNT}: | {uses} return | }}", each(search)),
    );
}

#[test]
fn many_edges_do_not_each_get_what_one_block_passes_on() {
    let loads = each(|n| format!("v{n} = load.i32 linear [x] |"));
    let tests = each(|n| format!("branch v{n}, empty, t{n} | t{n}: |"));
    let list = |item: &dyn Fn(usize) -> String| Vec::from_iter((0..COUNT).map(item)).join(", ");
    let (values, same, params) = (list(&|n| format!("v{n}")), list(&|_| "x".into()), list(&|n| format!("p{n}: i32")));
    let uses = each(|n| format!("store32 linear [x], p{n} |"));
    let ends = format!("jump join({same}) | empty: | jump join({values}) | join({params}): | {uses} return");
    stays_linear("flow", &format!("func f(x: i32) {{ | {loads} {tests} {ends} | }}"));
}

#[test]
fn a_huge_table_is_not_inlined_at_many_calls() {
    let choice = format!("switch i, no, yes [{}0] | no: | return 5 | yes: | return 77", "0, 1, ".repeat(5 * COUNT));
    let calls = each(|n| {
        format!(
            "v{n} = load.i32 linear [x] | c{n} = call choose(v{n}) | r{n} = result.i32 c{n}, 0 \
             | store32 linear [r{n}], x |"
        )
    });
    let text =
        format!("func choose(i: i32) -> i32 {{ | {choice} | }} | func f(x: i32) exported {{ | {calls} return | }}");
    stays_linear("callees-first", &text);
}

#[test]
fn the_parts_of_a_long_table_share_its_arguments() {
    let list = |item: &dyn Fn(usize) -> String| Vec::from_iter((0..10 * COUNT).map(item)).join(", ");
    let (same, params) = (list(&|_| "x".into()), list(&|n| format!("p{n}: i32")));
    let choice = format!("switch x, join({same}), other [{}0]", "0, 1, ".repeat(20_000));
    let text = format!("func f(x: i32) {{\n{choice}\njoin({params}):\nreturn\nother:\nreturn\n}}");
    let program = after_passes(&["switches"], &text).unwrap();
    let edges = program.functions().flat_map(|(_, body)| body.blocks.values()).flat_map(|data| &data.term.edges);
    assert_eq!(edges.map(|edge| edge.args.len()).sum::<usize>(), 10 * COUNT);
}
