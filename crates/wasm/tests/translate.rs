//! What the front end decides about a module, and what it refuses.

use planish_ir::{DataContents, FuncId, Function, Op, Program, Type};
use planish_target::{Os, StructPassing};
use planish_thumb::{Architecture, Cpu, FloatAbi, Fpu};
use planish_wasm::{Abi, Bounds, Config, Error, MemoryPlace, Translation, translate};

fn cortex_m(name: &str) -> Config {
    let (architecture, fpu, float_abi) = (Architecture::V7M, Fpu::None, FloatAbi::Soft);
    Config::new(
        name,
        planish_thumb::spec(&Cpu { name: "cortex-m3", architecture, dsp: false, fpu, float_abi, strict_align: false }),
        Os::BareMetal,
    )
}

fn try_with(text: &str, config: &Config) -> Result<Translation, Error> {
    let translation = translate(&wat::parse_str(text).unwrap(), config)?;
    planish_ir::verify(&translation.program).unwrap();
    Ok(translation)
}

fn compile(text: &str) -> Translation {
    try_with(text, &cortex_m("app")).unwrap()
}

fn refusal(text: &str) -> String {
    try_with(text, &cortex_m("app")).map(|_| ()).unwrap_err().to_string()
}

fn body<'a>(program: &'a Program, name: &str) -> &'a Function {
    program.functions().find(|&(id, _)| program.declarations[id].name == name).unwrap().1
}

fn count(function: &Function, wanted: impl Fn(Op) -> bool) -> usize {
    function.blocks.values().flat_map(|block| &block.insts).filter(|&&inst| wanted(function.op(inst))).count()
}

fn block_params(function: &Function) -> usize {
    function.blocks.values().skip(1).map(|block| block.params.len()).sum()
}

#[test]
fn only_locals_that_change_and_are_read_become_parameters() {
    let translation = compile(
        "(module (func $f (param $n i32) (param $unchanged i32) (result i32) (local $dead i32)
            (loop $again
                (local.set $dead (i32.sub (local.get $n) (local.get $unchanged)))
                (br_if $again (local.tee $n (local.get $dead))))
            (local.get $unchanged)))",
    );
    assert_eq!(block_params(body(&translation.program, "app.f")), 1);
}

#[test]
fn many_locals_across_many_joins_take_one_parameter_each() {
    let locals = 49_999;
    let sets: String = (1..=locals).map(|n| format!("local.get 0 if i32.const {n} local.set {n} end ")).collect();
    let sum: String = (1..=locals).map(|n| format!("local.get {n} i32.add ")).collect();
    let text = format!(
        "(module (func $f (param i32) (result i32) (local {}) {sets} i32.const 0 {sum}))",
        "i32 ".repeat(locals)
    );
    assert_eq!(block_params(body(&compile(&text).program, "app.f")), locals);
}

fn nested_loops(depth: usize, locals: usize) -> String {
    let steps: String = (0..locals).map(|n| format!("local.get {n} i32.clz local.set {n} ")).collect();
    let (open, close) = ("loop ".repeat(depth), "local.get 0 br_if 0 end ".repeat(depth));
    format!("(module (func $f (local {}) {open} {steps} {close}))", "i32 ".repeat(locals))
}

#[test]
fn deep_nesting_needs_no_native_stack() {
    assert_eq!(block_params(body(&compile(&nested_loops(100_000, 1)).program, "app.f")), 100_000);
}

#[test]
fn locals_that_every_loop_of_a_nest_changes_take_linear_room() {
    let size = |count| {
        let translation = compile(&nested_loops(count, count));
        let function = body(&translation.program, "app.f");
        assert!(function.frame_bytes > 0 && block_params(function) > 0);
        function.values.len() + function.blocks.values().map(|block| block.term.uses().count()).sum::<usize>()
    };
    let (small, large) = (size(1000), size(4000));
    assert!(large <= 5 * small, "{small} grew to {large}");
}

#[test]
fn an_interpreter_keeps_its_state_and_its_temporaries_out_of_the_frame() {
    let handler = |n: usize| {
        let (state, own) = (n % 16, 16 + n);
        format!(
            "end local.get {state} local.tee {own} if nop end local.get {own} i32.clz local.tee {state} br_if {} ",
            1999 - n
        )
    };
    let (blocks, labels) = ("block ".repeat(2000), String::from_iter((0..2000).map(|n| format!("{n} "))));
    let code = format!("loop {blocks} local.get 0 br_table {labels} {} end", String::from_iter((0..2000).map(handler)));
    let translation = compile(&format!("(module (func $f (local {}) {code}))", "i32 ".repeat(2016)));
    assert_eq!(body(&translation.program, "app.f").frame_bytes, 0);
}

#[test]
fn limits_name_the_function() {
    assert_eq!(refusal(&nested_loops(100_001, 1)), "too large: function \"f\" has more than 100000 nested blocks");
    assert_eq!(refusal(&nested_loops(1, 50_001)), "too large: function \"f\" has more than 50000 locals");
    let (types, zeros) = ("i32 ".repeat(1000), "i32.const 0 ".repeat(1000));
    let wide = |code: String| format!("(module (func $f (param {types}) (result {types}) {zeros} {code}))");
    let too_many = |what: &str| format!("too large: function \"f\" has more than {what}");
    assert_eq!(refusal(&wide("i32.const 0 br_if 0 ".repeat(16_000))), too_many("16000000 values and branch arguments"));
    assert_eq!(refusal(&wide("call $f ".repeat(505))), too_many("1000000 arguments and results of long calls"));
    assert!(refusal("(module (memory 40000))").contains("--memory"));
    assert!(refusal("(module (table (export \"t\") 1000000000 funcref))").contains("--table"));
}

#[test]
fn an_unsupported_feature_is_named() {
    for (text, feature) in [
        ("(component)", "component"),
        ("(module (type (struct)))", "gc"),
        ("(module (rec (type (func)) (type (array i8))))", "gc"),
        ("(module (func (drop (ref.test funcref (ref.null func)))))", "gc"),
        ("(module (func (local i31ref)))", "gc"),
        ("(module (global externref (extern.convert_any (ref.i31 (i32.const 0)))))", "gc"),
        ("(module (func (param anyref)))", "gc"),
        ("(module (memory 1 1 shared))", "threads"),
        ("(module (memory 1) (func (drop (i32.atomic.load (i32.const 0)))))", "threads"),
    ] {
        let message = refusal(text);
        assert!(message.starts_with("unsupported feature: ") && message.contains(feature), "{text}: {message}");
    }
}

#[test]
fn the_first_invalid_function_is_reported() {
    let text = format!("(module (func) (func $first (result i32)) {})", "(func (result i64))".repeat(100));
    let error = try_with(&text, &cortex_m("app")).map(|_| ()).unwrap_err();
    assert!(matches!(&error, Error::Invalid { function: Some(name), offset: 1.., .. } if name == "first"), "{error}");
}

#[test]
fn a_prefix_must_be_an_identifier() {
    for name in ["", "1st", "a-b", "planish"] {
        assert!(matches!(try_with("(module)", &cortex_m(name)), Err(Error::Name { .. })));
    }
}

#[test]
fn memory_gets_the_room_that_it_can_use() {
    let room = |memory: &str, bytes| {
        let interface =
            try_with(&format!("(module {memory})"), &Config { memory: bytes, ..cortex_m("app") }).unwrap().interface;
        match interface.memories[0].place {
            MemoryPlace::Fixed { bytes, .. } => ("fixed", bytes, interface.notes.len()),
            MemoryPlace::Growable { capacity, .. } => ("growable", capacity, interface.notes.len()),
            MemoryPlace::Mapped { .. } | MemoryPlace::Imported { .. } | MemoryPlace::Sparse(_) => unreachable!(),
        }
    };
    let growing = "(memory 1 3) (func (drop (memory.grow (i32.const 1))))";
    assert_eq!(room("(memory 1)", Some(1 << 20)), ("fixed", 1 << 16, 0));
    assert_eq!(room("(memory 1)", Some(1001)), ("fixed", 1001, 0));
    assert_eq!(room("(memory 1) (data (i32.const 1000) \"ab\")", Some(1002)), ("fixed", 1002, 0));
    assert_eq!(room("(memory (export \"m\") 1)", Some(200_000)), ("growable", 3 << 16, 0));
    assert_eq!(room(growing, None), ("fixed", 1 << 16, 1));
    assert_eq!(room(growing, Some(1 << 20)), ("growable", 3 << 16, 0));
}

#[test]
fn unchecked_bounds_keep_every_other_check() {
    let text =
        "(module (memory 1) (table 1 funcref) (func $f (param i32) (drop (table.get 0 (i32.load (local.get 0))))))";
    for (bounds, checks) in [(Bounds::Checked, 1), (Bounds::None, 0)] {
        let program = try_with(text, &Config { bounds, ..cortex_m("app") }).unwrap().program;
        assert_eq!(count(body(&program, "app.f"), |op| matches!(op, Op::Bounds { .. })), checks);
        assert_eq!(count(body(&program, "app.f"), |op| matches!(op, Op::TrapIf(_))), 1);
    }
}

#[test]
fn a_constant_table_takes_no_ram_and_keeps_only_what_is_called() {
    let translation = compile(
        "(module (table 1000 funcref) (elem (i32.const 1) $a $a $a $rare $never) (global (mut i64) (i64.const 1))
            (func $a (param i32)) (func $rare (param i64)) (func $never (param f32))
            (func $many (param i32) (call_indirect (param i32) (i32.const 0) (local.get 0)))
            (func $few (param i32) (call_indirect (param i64) (global.get 0) (local.get 0))))",
    );
    assert_eq!(translation.interface.instance_bytes, compile("(module)").interface.instance_bytes);
    let program = &translation.program;
    let a = Some(FuncId::from_u32(0));
    assert!(
        program.data.values().any(|data| data.contents == DataContents::Functions(vec![None, a, a, a, None, None]))
    );
    assert_eq!(count(body(program, "app.many"), |op| matches!(op, Op::CallIndirect(_))), 1);
    assert_eq!(count(body(program, "app.few"), |op| matches!(op, Op::CallIndirect(_))), 0);
    assert_eq!(count(body(program, "app.few"), |op| op == Op::Call(FuncId::from_u32(1))), 1);
}

#[test]
fn only_entries_that_can_recurse_set_a_stack_limit() {
    let flat = compile("(module (func $leaf) (func (export \"f\") (call $leaf)))");
    assert_eq!((flat.program.runtime.stack.limit, flat.interface.reentrant), (None, false));
    for (cause, reentrant) in [
        ("(func $g (call $g))", false),
        ("(table funcref (elem $g)) (func $g (call_indirect (i32.const 0)))", false),
        ("(import \"env\" \"g\" (func $g))", true),
        ("(table (export \"t\") 1 funcref) (func $g (call_indirect (i32.const 0)))", true),
    ] {
        let Translation { program, interface, .. } =
            compile(&format!("(module {cause} (func (export \"deep\") (call $g)) (func (export \"flat\")))"));
        assert!(program.runtime.stack.limit.is_some() && interface.reentrant == reentrant, "{cause}");
        let reads = |name| count(body(&program, name), |op| op == Op::StackPointer);
        assert_eq!((reads("app_call_deep"), reads("app_call_flat")), (1, 0), "{cause}");
        let checks = count(body(&program, "app_call_deep"), |op| op == Op::StackCheck);
        assert_eq!(checks, usize::from(reentrant), "{cause}");
    }
}

#[test]
fn a_target_may_pass_vectors_by_reference() {
    let mut config = cortex_m("app");
    config.target.c.structs = StructPassing::ByReference;
    let module = r#"(module (func (export "f") (import "a" "b") (param v128 i32 v128) (result i64)))"#;
    let program = try_with(module, &config).unwrap().program;
    planish_ir::verify(&program).unwrap();
    // The instance, the three parameters, and the pointer for the result.
    for name in ["app_call_f", "app_import_a_b"] {
        assert_eq!(program.declarations.values().find(|it| it.name == name).unwrap().signature.params, [Type::I32; 5]);
    }
    assert_eq!(count(body(&program, "app_call_f"), |op| matches!(op, Op::Load(access) if access.bytes == 16)), 2);
    let (_, import) = program.functions().next().unwrap();
    assert_eq!(count(import, |op| matches!(op, Op::Store(access) if access.bytes == 16)), 2);
    assert_eq!(import.frame_bytes, 8 + 2 * 16);
}

#[test]
fn clean_names_win_and_reserved_ones_get_the_prefix() {
    let exports: String =
        ["a-b", "a_b", "a_b_2", "int", "app_init", "1", "init"].map(|name| format!("(export {name:?})")).concat();
    let config = Config { abi: Abi::Direct, ..cortex_m("app") };
    let interface = try_with(&format!("(module (func {exports}))"), &config).unwrap().interface;
    let names: Vec<_> = interface.exports.iter().map(|export| export.c_name.as_str()).collect();
    assert_eq!(names, ["a_b_3", "a_b", "a_b_2", "app_int", "app_init_2", "app_1", "init"]);
}

#[test]
fn the_stack_pointer_is_found_by_its_name_or_by_its_frames() {
    let lower = "(global.set $g (i32.sub (global.get $g) (i32.const 32)))";
    let raise = "(global.set $g (i32.add (global.get $g) (i32.const 32)))";
    let own = "(global $g (mut i32) (i32.const 4096))";
    let set = "(global.set $g (i32.const 0))";
    let cases = [
        (own, format!("{lower} {raise}"), Some(0)),
        (own, format!("{lower} unreachable"), Some(0)),
        (own, format!("{lower} (loop (br 0))"), Some(0)),
        (
            "(global (mut i32) (i32.const 0)) (global $g (mut i32) (i32.const 4096))",
            format!("{lower} {raise}"),
            Some(1),
        ),
        (r#"(global $g (import "env" "__stack_pointer") (mut i32))"#, set.to_owned(), Some(0)),
        (r#"(global $g (export "__stack_pointer") (mut i32) (i32.const 0))"#, set.to_owned(), Some(0)),
        (r#"(global $g (@name "~lib/memory/__stack_pointer") (mut i32) (i32.const 4))"#, set.to_owned(), Some(0)),
        // A bump allocator, which may fail, a budget, and a count of nested calls.
        (own, "(loop (global.set $g (i32.sub (global.get $g) (i32.load (i32.const 0)))) (br 0))".to_owned(), None),
        (own, lower.to_owned(), None),
        (own, format!("{lower} (br_if 0 (global.get $g)) unreachable"), None),
        (own, format!("{lower} (if (global.get $g) (then unreachable))"), None),
        (own, format!("{lower} {raise}").replace("32", "1").replace("i1", "i32"), None),
    ];
    for (globals, body, wanted) in cases {
        let found = compile(&format!("(module {globals} (memory 1) (func {body}))")).interface.internals.restored;
        assert_eq!(found.map(|(global, _)| global), wanted, "{globals} {body}");
    }
}
