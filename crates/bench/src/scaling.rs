//! Shows how compile time and memory grow: each shape of input at one size and at ten times that.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::cache::Cache;
use crate::docs;
use crate::host::{Call, command, read_text};
use crate::race::Compiler;

const TARGETS: [&str; 3] = ["cortex-m4f", "aarch64-linux", "x86_64-linux"];
const MOST_GROWTH: f64 = 15.0;
const CAP_BYTES: u64 = 2 << 30;
/// How much larger the larger input is.
const FACTOR: usize = 10;
/// The best of so many rounds counts, but for a module that takes long enough to be steady.
const ROUNDS: usize = 4;
const STEADY_SECONDS: f64 = 10.0;
/// Runs its arguments, and prints their CPU time. GNU time would cut that to hundredths, of which a small input takes few.
const WITH_TIMES: &str = r#"LC_ALL=C TIMEFORMAT='%3U %3S'; { time "$@" 2>&3; } 3>&2 2>&1"#;

struct Shape {
    name: &'static str,
    /// The smaller size.
    size: usize,
    /// The functions of a module that has a memory and imports `$g`.
    functions: fn(usize) -> String,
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

/// Functions of a usual size, about 750 bytes each. As with real programs, their Thumb code is less than half as large
/// again, so that of 10 MB is within the limit of 16 MiB.
fn module(size: usize) -> String {
    let function = |n: usize| {
        let body = each(12, |part| branch(n + part)) + &short_loop(n) + &each(4, |part| mix(n + part));
        let body = body + &each(22, |part| round(n + part));
        format!("(func (export \"f{n}\") (param i32 i32) (result i32) {body} local.get 1)")
    };
    each(size, function)
}

const SHAPES: [Shape; 10] = [
    Shape { name: "a long block", size: 4000, functions: |size| export(0, &each(size, mix)) },
    Shape { name: "many branches", size: 4000, functions: |size| export(0, &each(size, branch)) },
    Shape { name: "many loops", size: 1000, functions: |size| export(0, &each(size, short_loop)) },
    Shape { name: "nested branches", size: 4000, functions: nested_branches },
    Shape { name: "nested loops", size: 4000, functions: nested_loops },
    Shape { name: "many locals", size: 4000, functions: many_locals },
    Shape { name: "many live values", size: 4000, functions: live_values },
    Shape { name: "a huge `br_table`", size: 4000, functions: table },
    Shape { name: "a chain of calls", size: 1500, functions: call_chain },
    Shape { name: "a large module", size: 1400, functions: module },
];

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    megabytes: f64,
}

fn measure(compiler: &Compiler, wasm: &Path, target: &str) -> Result<Cost> {
    let log = wasm.with_extension("time");
    let mut compile = command(&format!("prlimit --as={CAP_BYTES} time --format=%M --output"));
    compile.arg(&log).args(["bash", "-c", WITH_TIMES, "bash"]).arg(&compiler.binary).arg("compile").arg(wasm);
    compile.writing(wasm.with_extension("o")).args(["--target", target]).args(&compiler.flags);
    let text = compile.call_as("planish")? + &read_text(&log)?;
    let figures: Vec<f64> = text.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    let [user, system, kibibytes] = figures[..].try_into().context("time gave other than three figures")?;
    Ok(Cost { seconds: user + system, megabytes: kibibytes * 1.024e-3 })
}

/// A short run can fall in a quiet spell of the machine where a long one cannot. So a round gives both inputs about
/// the same time: it takes the mean of [`FACTOR`] runs of the smaller.
fn measure_both(compiler: &Compiler, [small, large]: [&Path; 2], target: &str) -> Result<[Cost; 2]> {
    let mut best = [Cost { seconds: f64::MAX, megabytes: f64::MAX }; 2];
    for _ in 0..ROUNDS {
        for (best, (wasm, runs)) in best.iter_mut().zip([(small, FACTOR), (large, 1)]) {
            let costs = (0..runs).map(|_| measure(compiler, wasm, target)).collect::<Result<Vec<Cost>>>()?;
            let mean = |figure: fn(&Cost) -> f64| costs.iter().map(figure).sum::<f64>() / runs as f64;
            best.seconds = best.seconds.min(mean(|cost| cost.seconds));
            best.megabytes = best.megabytes.min(mean(|cost| cost.megabytes));
        }
        if best[1].seconds > STEADY_SECONDS {
            break;
        }
    }
    Ok(best)
}

pub fn run(cache: &Cache, compiler: &Compiler, write_docs: bool) -> Result<()> {
    let folder = cache.root.join("scaling");
    fs::create_dir_all(&folder)?;
    let mut text =
        format!("| input | larger, kB | {} |\n|---|--:|{}\n", TARGETS.join(" | "), "--:|".repeat(TARGETS.len()));
    print!("{text}");
    let mut too_steep = Vec::new();
    for shape in &SHAPES {
        let [small, large] = ["small.wasm", "large.wasm"].map(|name| folder.join(name));
        for (path, size) in [(&small, shape.size), (&large, FACTOR * shape.size)] {
            let head = "(import \"host\" \"g\" (func $g (param i32) (result i32))) (memory 2)";
            fs::write(path, wat::parse_str(format!("(module {head} {})", (shape.functions)(size)))?)?;
        }
        let mut line = format!("| {} | {} |", shape.name, fs::metadata(&large)?.len() / 1000);
        for target in TARGETS {
            let [small, large] = measure_both(compiler, [&small, &large], target)?;
            let (time, memory) = (large.seconds / small.seconds, large.megabytes / small.megabytes);
            line += &format!(" {:.2} s ({time:.1}×), {:.0} MB ({memory:.1}×) |", large.seconds, large.megabytes);
            too_steep.extend((time.max(memory) > MOST_GROWTH).then(|| format!("{} on {target}", shape.name)));
        }
        println!("{line}");
        text += &(line + "\n");
    }
    if write_docs {
        docs::write_part("scaling", &format!("{text}\nMeasured on {}.\n", docs::processor()?))?;
    }
    ensure!(too_steep.is_empty(), "these grow more than {MOST_GROWTH} times: {}", too_steep.join(", "));
    Ok(())
}
