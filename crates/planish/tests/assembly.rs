//! The file tests in `thumb/`, `riscv/`, `aarch64/` and `x64/`: the assembly that each back end makes of a small module.
//!
//! After `run:` come the target and any flags. A case shows the exported function `f`, or each symbol that it names
//! with `--show=`. Then `+ldr` demands an instruction whose text starts so, and `!ldr` forbids one, with `_` for a
//! space. Blessing cannot override these, so a case keeps showing what it says.

use planish::{Abi, Bounds, OptLevel, Options, Output};

fn run_case(words: &[&str], fields: &str) -> Result<String, String> {
    let [target, words @ ..] = words else { return Err("the case names no target".into()) };
    let target = target.parse().map_err(|error| format!("{error}"))?;
    let mut options = Options::new(target).abi(Abi::Direct).output(Output::Assembly);
    let (flags, demands): (Vec<&str>, Vec<&str>) = words.iter().partition(|word| word.starts_with('-'));
    let (shown, flags): (Vec<&str>, Vec<&str>) = flags.iter().partition(|flag| flag.starts_with("--show="));
    for flag in flags {
        options = match flag {
            "-Os" => options.opt_level(OptLevel::Size),
            "--abi=instance" => options.abi(Abi::Instance),
            "--bounds=none" => options.bounds(Bounds::None),
            "--bounds=guard" => options.bounds(Bounds::Guard),
            "--guest-stack=4K" => options.guest_stack(4096),
            "--fuel" => options.fuel(u64::MAX),
            _ => return Err(format!("`{flag}` is no flag")),
        };
    }
    let artifacts = planish::compile(format!("(module {fields})").as_bytes(), &options);
    let listing = String::from_utf8(artifacts.map_err(|error| error.to_string())?.code).expect("a listing is text");
    let symbols =
        if shown.is_empty() { vec!["f"] } else { shown.iter().map(|flag| &flag["--show=".len()..]).collect() };
    let code = symbols.into_iter().map(|symbol| code_of(symbol, &listing)).collect::<Result<String, _>>()?;
    // An x86-64 division shares its line with the instruction that extends the dividend.
    let instructions = Vec::from_iter(code.split(['\n', ';']).map(|text| text.trim_start().replace('_', " ")));
    for demand in demands {
        let (sign, start) = demand.split_at(1);
        let is_there = instructions.iter().any(|text| text.starts_with(&start.replace('_', " ")));
        if sign != if is_there { "+" } else { "!" } {
            return Err(format!("`{demand}` does not hold of\n{code}"));
        }
    }
    Ok(code)
}

/// One function of a listing. Its labels lose the function's number, which depends on the other functions, and the
/// comments on where each line came from are dropped.
fn code_of(symbol: &str, listing: &str) -> Result<String, String> {
    let missing = || format!("there is no function `{symbol}`");
    let (_, rest) = listing.split_once(&format!("\n{symbol}:\n")).ok_or_else(missing)?;
    let (body, _) = rest.split_once(&format!("\t.size {symbol},")).ok_or_else(missing)?;
    // x86-64 also gives each function a local name.
    let body = body.strip_prefix(&format!(".L.{symbol}:\n")).unwrap_or(body);
    // The first block's label, such as `.L7_0` or `.L7_b0`, gives the prefix of the others. A stub has no blocks.
    let first_label = body.split_once("0:\n").filter(|(label, _)| label.starts_with(".L") && !label.contains('\n'));
    let (label_prefix, code) = first_label.map_or((".L", body), |(label, code)| (label.trim_end_matches('b'), code));
    let without_origin = |line: &str| {
        let comments = ["\t@ in ", "\t// in ", "\t# in ", " @ wasm ", " // wasm ", " # wasm "];
        let end = comments.iter().filter_map(|comment| line.find(comment)).min().unwrap_or(line.len());
        (end > 0).then(|| format!("{}\n", line[..end].trim_end()))
    };
    let code: String = code.lines().filter(|&line| line != ".Lcode_end:").filter_map(without_origin).collect();
    Ok(format!("{symbol}:\n{}", code.replace(label_prefix, ".L").replace('\t', "  ")))
}

fn check(folder: &str) {
    planish_filetest::check_folder(&format!("{}/tests/{folder}", env!("CARGO_MANIFEST_DIR")), run_case);
}

#[test]
fn thumb_file_tests() {
    check("thumb");
}

#[test]
fn riscv_file_tests() {
    check("riscv");
}

#[test]
fn aarch64_file_tests() {
    check("aarch64");
}

#[test]
fn x64_file_tests() {
    check("x64");
}
