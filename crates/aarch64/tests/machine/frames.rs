//! Frames of every size, with arguments on the stack above and below them.

use planish_mach::Options;

use crate::tools::run;

/// Keeps its last argument at both ends of its frame, across a call that gets the frame's address last of all.
fn function(bytes: u32) -> String {
    let last = bytes - 8;
    format!(
        "func f{bytes}(a: i64, b: i64, c: i64, d: i64, e: i64, f: i64, g: i64, h: i64, i: i64) -> i64 c exported frame {bytes} {{
  store64 indirect [frame], i
  store64 indirect [frame+{last}], i
  called = call peek(a, a, a, a, a, a, a, a, frame)
  seen = result.i64 called, 0
  top = load.i64 indirect [frame+{last}]
  both = add.i64 seen, top
  all = add.i64 both, h
  return all
}}
"
    )
}

#[test]
fn frames_of_any_size_hold_their_values() {
    let sizes = [8, 200, 504, 2064, 4080, 4096, 32_776, 1 << 20, (1 << 24) + 8, 40 << 20];
    let peek = "func peek(i64, i64, i64, i64, i64, i64, i64, i64, i64) -> i64 c imported\n";
    let mut program = planish_ir::parse(&format!("pointer i64\n{peek}{}", sizes.map(function).concat())).unwrap();
    planish_ir::verify(&program).unwrap();
    let options = Options { optimize: true, shares_code: true, listing: true, ..Options::default() };
    let compiled =
        planish_mach::compile(&planish_aarch64::Aarch64, &mut program, options, &Default::default()).unwrap();
    assert!(compiled.stack.most > 40 << 20);
    // Each frame of more than half a page touches its stack as it takes it.
    let listing = compiled.output.listing.unwrap();
    // The probe may be paired with the store beside it.
    let is_probe = |line: &str| (line.contains("str xzr, ") || line.contains("stp xzr, ")) && line.ends_with("[sp]");
    let probes = listing.split("%function").skip(1).map(|function| function.lines().any(is_probe));
    assert_eq!(probes.collect::<Vec<_>>(), sizes.map(|bytes| bytes > 2048));

    let longs = "long a, long b, long c, long d, long e, long f, long g, long h";
    let declarations = sizes.map(|bytes| format!("long f{bytes}({longs}, long i);\n")).concat();
    let calls = sizes.map(|bytes| format!("printf(\"%ld \", f{bytes}(1, 0, 0, 0, 0, 0, 0, 20, 300));\n")).concat();
    let main = format!("{declarations}long peek({longs}, long *i) {{ return h + *i; }}\nint main(void) {{ {calls} }}");
    assert_eq!(run(&compiled.output.image, &main), "621 ".repeat(sizes.len()));
}
