//! `planish_v128` in every position, held against the C compilers.

use crate::support::{Folder, LINUX_TARGETS, PLANISH, run};

/// Floats that leave registers free, that take the last one, and that go on the stack.
const FLOATS: [&[&str]; 4] =
    [&[], &["f32", "f64", "f32", "f64", "f64", "f64", "f64", "f64", "f64"], &["f64"; 9], &["f32"; 17]];

fn signatures() -> Vec<Vec<&'static str>> {
    let mut all = vec![vec!["v128"], vec!["i64", "v128"], vec!["i32", "i64", "v128", "i32"]];
    for floats in FLOATS {
        for integers in 0..=8 {
            all.push([floats, &vec!["i32"; integers], &["v128", "f64", "v128", "i32", "i64", "f32", "i32"]].concat());
        }
    }
    all
}

fn constant(position: usize, ty: &str) -> String {
    let number = 100 * position + 1;
    match ty {
        "v128" => format!("(v128.const i32x4 {number} {} {} -{number})", number + 1, number + 2),
        _ => format!("({ty}.const {number})"),
    }
}

/// Each function returns its arguments. C calls it, and so does a module, whose import is a C function.
fn script() -> String {
    let (mut owner, mut imports, mut callers, mut assertions) = <(String, String, String, String)>::default();
    for (index, types) in signatures().iter().enumerate() {
        let ty = format!("(param {0}) (result {0})", types.join(" "));
        let params: String = (0..types.len()).map(|param| format!("(local.get {param})")).collect();
        let values: String = types.iter().enumerate().map(|(position, ty)| constant(position, ty)).collect();
        owner += &format!("(func (export \"{index}\") {ty} {params})\n");
        imports += &format!("(import \"owner\" \"{index}\" (func {ty}))\n");
        callers += &format!("(func (export \"{index}\") (result {}) (call {index} {values}))\n", types.join(" "));
        assertions += &format!("(assert_return (invoke $owner \"{index}\" {values}) {values})\n");
        assertions += &format!("(assert_return (invoke \"{index}\") {values})\n");
    }
    format!("(module $owner {owner})\n(register \"owner\")\n(module {imports}{callers})\n{assertions}")
}

#[test]
fn a_vector_is_passed_as_c_passes_its_structure() {
    let folder = Folder::with("positions.wast", script());
    let boards = ["cortex-m3", "cortex-m4f", "cortex-m4f --float-abi softfp", "cortex-m4f --abi direct"];
    for flags in boards.into_iter().chain(LINUX_TARGETS).chain(["x86_64-linux --abi direct"]) {
        folder.planish(&format!("wast positions.wast -t {flags}")).counts(2 * signatures().len(), 0, 0);
    }
}

#[test]
fn run_reads_and_prints_vectors() {
    let module = r#"(module (func (export "add") (param i32 v128 i64 v128) (result v128 i32)
        (i16x8.add (local.get 1) (local.get 3)) (local.get 0)))"#;
    let folder = Folder::with("app.wat", module);
    for target in ["cortex-m3"].into_iter().chain(LINUX_TARGETS) {
        let mut command = folder.command(PLANISH, &format!("run app.wat -t {target} --invoke add --"));
        run(command.args(["7", "i16x8 1 2 3 4 5 6 7 -8", "0", "i64x2 0x10 0x20"]))
            .prints("i32x4 0x00020011 0x00040003 0x00060025 0xfff80007\n7\n");
    }
}

#[test]
fn four_half_floats_are_converted_and_stored_at_once() {
    let script = std::fs::read_to_string(crate::support::repository("tests/cases/half-float-store.wast")).unwrap();
    let module = script.split("\n(assert").next().unwrap();
    for target in LINUX_TARGETS {
        let ran = Folder::with("app.wat", module).planish(&format!("compile app.wat -t {target} --emit ir -o -"));
        let four = ran.stdout.split("\nfunc ").find(|function| function.contains("store16")).unwrap();
        let count = |text| four.matches(text).count();
        ran.check((count("f32x4_to_half"), count("store64 linear"), count("fmul")) == (1, 1, 0), "one of each");
        // The four stores that run off the end of memory are set aside.
        let (hot, _) = four.split_once("store16").unwrap();
        let label = hot.lines().rev().find_map(|line| line.strip_suffix(':')).unwrap();
        let edges = Vec::from_iter(four.lines().flat_map(|line| line.split_once(&format!(" {label}")).map(|it| it.1)));
        ran.check(!edges.is_empty() && edges.iter().all(|rest| rest.starts_with(" cold")), "cold stores");
    }
}
