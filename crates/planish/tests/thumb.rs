//! The file tests in `thumb/`: the code that the Cortex-M back end makes of one exported function, `f`.
//!
//! After `run:` come the target and any flags. Then `+ldr` demands an instruction whose text starts so, and `!ldr`
//! forbids one, with `_` for a space. Blessing cannot override these, so a case keeps showing what it says.

use planish::{Abi, Bounds, OptLevel, Options, Output};

fn run_case(words: &[&str], fields: &str) -> Result<String, String> {
    let [target, words @ ..] = words else { return Err("the case names no target".into()) };
    let target = target.parse().map_err(|error| format!("{error}"))?;
    let mut options = Options::new(target).abi(Abi::Direct).output(Output::Assembly);
    let (flags, demands): (Vec<&str>, Vec<&str>) = words.iter().partition(|word| word.starts_with('-'));
    for flag in flags {
        options = match flag {
            "-Os" => options.opt_level(OptLevel::Size),
            "--bounds=none" => options.bounds(Bounds::None),
            _ => return Err(format!("`{flag}` is no flag")),
        };
    }
    let artifacts = planish::compile(format!("(module {fields})").as_bytes(), &options);
    let listing = String::from_utf8(artifacts.map_err(|error| error.to_string())?.code).expect("a listing is text");
    let code = code_of_f(&listing)?;
    for demand in demands {
        let (sign, start) = demand.split_at(1);
        let is_there = code.lines().any(|line| line.trim_start().starts_with(&start.replace('_', " ")));
        if sign != if is_there { "+" } else { "!" } {
            return Err(format!("`{demand}` does not hold of\n{code}"));
        }
    }
    Ok(code)
}

/// Its labels lose the function's number, which depends on the other functions, and its lines their origins.
fn code_of_f(listing: &str) -> Result<String, String> {
    let body = listing.split_once("\nf:\n").and_then(|(_, rest)| rest.split_once("\t.size f,"));
    let (entry, code) = body.and_then(|(body, _)| body.split_once("0:\n")).ok_or("there is no function `f`")?;
    let lines = code.lines().filter(|line| !line.starts_with("\t@ in "));
    let code: String =
        lines.map(|line| format!("{}\n", line.split(" @ wasm ").next().unwrap_or(line).trim_end())).collect();
    Ok(format!("f:\n{}", code.replace(entry, ".L").replace('\t', "  ")))
}

#[test]
fn file_tests() {
    planish_filetest::check_folder(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/thumb"), run_case);
}
