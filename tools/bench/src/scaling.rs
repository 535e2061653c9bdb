//! Shows how compile time and memory grow: each shape of input at one size and at ten times that.

mod shapes;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::shapes::SHAPES;
use crate::cache::Cache;
use crate::compiler::Compiler;
use crate::docs;
use crate::host::{Call, command, read_text};

const TARGETS: [&str; 3] = ["cortex-m4f", "aarch64-linux", "x86_64-linux"];
const MOST_GROWTH: f64 = 15.0;
const CAP_BYTES: u64 = 2 << 30;
/// How much larger the larger input is.
const FACTOR: usize = 10;
/// The best of this many rounds counts. A module that compiles slowly enough for a steady time gets fewer.
const ROUNDS: usize = 4;
const STEADY_SECONDS: f64 = 10.0;
/// A script that runs its arguments and prints their CPU time. GNU time gives only hundredths of a second, which is too
/// coarse for a small input.
const WITH_TIMES: &str = r#"LC_ALL=C TIMEFORMAT='%3U %3S'; { time "$@" 2>&3; } 3>&2 2>&1"#;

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
    let text = compiler.run(&mut compile)? + &read_text(&log)?;
    let figures: Vec<f64> = text.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    let [user, system, kibibytes] = figures[..].try_into().context("time gave other than three figures")?;
    Ok(Cost { seconds: user + system, megabytes: kibibytes * 1.024e-3 })
}

/// A short run is more likely than a long one to escape the machine's noise. So each round takes the mean of [`FACTOR`]
/// runs of the smaller input, which gives both inputs about the same time.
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
    for shape in SHAPES {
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
