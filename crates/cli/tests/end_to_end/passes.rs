//! `planish passes`, and the flags that name a pass.

use std::collections::BTreeSet;

use crate::c_programs::ALL_THREE;
use crate::support::{Folder, LEVELS, repository};

const SUM: &str = r#"(module (memory 1) (func $sum (export "sum") (param $end i32) (result i32) (local $sum i32)
  (loop (local.set $sum (i32.add (local.get $sum) (i32.div_u (i32.load (local.get $end)) (i32.const 10))))
        (br_if 0 (local.tee $end (i32.sub (local.get $end) (i32.const 4)))))
  (local.get $sum)))"#;

fn passes(folder: &Folder, flags: &str) -> Vec<String> {
    folder.planish(&format!("passes {flags}")).has_no_warning().stdout.lines().map(str::to_owned).collect()
}

#[test]
fn the_passes_that_run_are_those_that_are_listed() {
    let folder = Folder::with("app.wat", SUM);
    for (target, level) in ALL_THREE.into_iter().flat_map(|target| LEVELS.map(|level| (target, level))) {
        let listed = passes(&folder, &format!("-t {target} {level}"));
        assert_eq!(BTreeSet::from_iter(&listed).len(), listed.len());
        assert_eq!((&*listed[0], &*listed[listed.len() - 1]), ("translate", "check"));

        let compile = format!("compile app.wat -t {target} {level}");
        folder.planish(&compile).exits(0);
        let plain = folder.read("app.o");
        let ran = folder.planish(&format!("{compile} --verify-each --time-passes --print-after {}", listed.join(",")));
        let lines = || ran.exits(0).stderr.lines();
        let printed = BTreeSet::from_iter(lines().filter_map(|line| line.strip_prefix("; after ")));
        let timed = BTreeSet::from_iter(lines().filter_map(|line| Some(line.split_once("%  ")?.1)));
        // The proof of isolation changes no code, so it prints none.
        let proof = BTreeSet::from(["certify", "check"]);
        assert!(&printed | &proof == timed && printed.len() >= 20, "{printed:?} {timed:?}");
        assert!(timed.iter().all(|&name| listed.iter().any(|own| own == name)), "{timed:?}");
        assert!(folder.read("app.o") == plain, "watching has changed the code");
    }
    assert!(!passes(&folder, "-t x86_64-linux").contains(&"scalarize".to_owned()));
}

#[test]
fn a_disabled_pass_does_not_run() {
    let folder = Folder::with("app.wat", SUM);
    for (flags, divides) in [("", false), ("--disable-pass reciprocals", true)] {
        let ran =
            folder.planish(&format!("compile app.wat -t cortex-m4f --emit asm -o - --print-after checks {flags}"));
        assert_eq!((ran.exits(0).stdout.contains("udiv"), ran.stderr.contains("div_u.i32")), (divides, divides));
    }
}

#[test]
fn an_unknown_pass_is_refused_and_so_is_disabling_one_that_safety_rests_on() {
    let folder = Folder::with("app.wat", SUM);
    for pass in ["checks", "stack-checks", "charges", "allocate"] {
        folder.planish(&format!("compile app.wat --disable-pass {pass}")).exits(2).says("cannot be disabled");
    }
    for flag in ["--disable-pass", "--print-after"] {
        folder.planish(&format!("compile app.wat -t x86_64-linux {flag} outline")).exits(2).says("planish passes");
    }
    assert_eq!(folder.listing(), "app.wat");
}

#[test]
fn the_cases_pass_with_every_optional_pass_disabled() {
    let folder = Folder::with("app.wat", "(module)");
    for target in ALL_THREE {
        let is_optional = |pass: &String| {
            planish::compile(b"(module)", &planish::Options::new(target.parse().unwrap()).disable_pass(pass)).is_ok()
        };
        let optional = Vec::from_iter(passes(&folder, &format!("-t {target}")).into_iter().filter(is_optional));
        assert!(optional.len() >= 20);
        let mut wast =
            folder.command(crate::support::PLANISH, &format!("wast -t {target} --disable-pass {}", optional.join(",")));
        crate::support::run(wast.arg(repository("tests/cases"))).exits(0).says(" 0 failed");
    }
}
