//! Bindings go through clippy and the compiler, and their programs run on this machine or under QEMU.

mod exceptions;
mod firmware;
mod images;
mod links;
mod riscv;
mod suspension;

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Output};

use planish::{Abi, Bounds, Options};
use planish_bench::rust_toolchain::ARM;
use tempfile::TempDir;

use crate::script::CargoEnv;

const EVERYTHING: &str = include_str!("../tests/programs/everything.wat");
const PLAIN: &str = "(module (memory 1) (func (export \"f\")))";
const HOST: &str = "x86_64-unknown-linux-gnu";

/// A crate's `OUT_DIR`, which holds its sources too.
struct Crate(TempDir);

impl Crate {
    fn new() -> Crate {
        Crate(TempDir::new().unwrap())
    }

    fn with(name: &str, module: &str, configure: impl FnOnce(Options) -> Options) -> Crate {
        let folder = Crate::new();
        folder.bind(name, module, configure);
        folder
    }

    fn bind(&self, name: &str, module: &str, configure: impl FnOnce(Options) -> Options) {
        self.script(&format!("{}-unknown-linux-gnu", std::env::consts::ARCH), name, module, configure).unwrap();
    }

    /// What the build script tells cargo, or its error.
    fn script(
        &self,
        triple: &str,
        name: &str,
        module: &str,
        configure: impl FnOnce(Options) -> Options,
    ) -> Result<String, String> {
        let (job, path) = self.job(triple, name, module);
        job.compile(&path, configure).map(|(_, directives)| directives).map_err(|error| error.to_string())
    }

    /// Writes a module's file, for a build script to read.
    fn job(&self, triple: &str, name: &str, module: &str) -> (CargoEnv, PathBuf) {
        let path = self.0.path().join(format!("{name}.wat"));
        fs::write(&path, module).unwrap();
        (CargoEnv { triple: triple.to_owned(), folder: self.0.path().to_owned() }, path)
    }

    /// Lints and compiles a source, or gives the errors.
    fn rustc(&self, source: &str, flags: &str) -> Result<(), String> {
        fs::write(self.0.path().join("main.rs"), source).unwrap();
        let mut rustc = Command::new("clippy-driver");
        rustc.args(["main.rs", "-Dwarnings", "-L."]).args(flags.split_whitespace());
        if !flags.contains("--edition") {
            rustc.arg("--edition=2024");
        }
        let output = rustc.current_dir(&self.0).env("OUT_DIR", self.0.path()).output().expect("clippy is installed");
        if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
    }

    #[track_caller]
    fn compiles(&self, source: &str, flags: &str) {
        self.rustc(source, flags).unwrap_or_else(|errors| panic!("{errors}"));
    }

    fn launch(&self, argument: &str) -> Output {
        Command::new("timeout").args(["60", "./main", argument]).current_dir(&self.0).output().unwrap()
    }

    #[track_caller]
    fn runs(&self, source: &str, flags: &str) {
        self.compiles(source, flags);
        let output = self.launch("");
        assert_eq!(output.stdout, b"ok\n", "{}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    }
}

fn include(name: &str) -> String {
    format!("include!(concat!(env!(\"OUT_DIR\"), \"/{name}.rs\"));\n")
}

#[test]
fn values_memories_globals_and_traps_cross_the_boundary() {
    let folder = Crate::with("everything", EVERYTHING, |options| options);
    // Build with optimization, so that undefined behaviour has a chance to show.
    folder.runs(include_str!("../tests/programs/everything.rs"), "-O");

    let output = folder.launch("panic");
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(stderr.contains("the import gave up") && stdout.is_empty(), "{stdout}{stderr}");
    assert_eq!(output.status.signal(), Some(6), "a panic in an import must abort");
}

#[test]
fn a_cut_memory_fuel_and_the_trap_address_are_bound() {
    let configure = |options: Options| options.guest_stack(4096).memory(8192).fuel(500).debug(true);
    let folder = Crate::with("limited", include_str!("../tests/programs/limited.wat"), configure);
    folder.runs(include_str!("../tests/programs/limited.rs"), "-O");
}

#[test]
fn wasi_has_a_method_for_each_hook() {
    let folder = Crate::with("wasi", include_str!("../tests/programs/wasi.wat"), |options| options.wasi(true));
    folder.runs(include_str!("../tests/programs/wasi.rs"), "-O");
    let source = format!("//! A crate.\n#![no_std]\n{}", include("wasi"));
    let lints = "-Dmissing-docs -Drust-2018-idioms -Dclippy::pedantic -Dclippy::undocumented-unsafe-blocks";
    folder.compiles(&source, &format!("--crate-type=lib --emit=metadata --edition=2018 {lints}"));
}

/// The object has a weak default, so nothing of its own makes the linker take the bindings' hook from an archive.
#[test]
fn an_optional_hook_is_linked_from_another_crate() {
    let module = r#"(module (func (export "count") (import "wasi_snapshot_preview1" "args_sizes_get")
        (param i32 i32) (result i32)) (memory 1))"#;
    let folder = Crate::with("app", module, |options| options.wasi(true));
    let program = r#"use bindings::app::{Imports, Instance, Storage};
        struct Host;
        impl Imports for Host {
            fn wasi_argument(&mut self, index: usize) -> Option<&str> { (index < 3).then_some("a") }
        }
        fn main() {
            let storage = Storage::new();
            let mut app = Instance::new(&storage, Host).unwrap();
            assert_eq!((app.call_count(0, 4), app.memory(0, 1).unwrap()[0]), (Ok(0), 3));
            drop(app);
            assert_eq!(Instance::new(&storage, ()).unwrap().call_count(0, 4), Ok(0));
            println!("ok");
        }"#;
    for level in ["", "-O"] {
        let library = format!("--crate-type=lib --crate-name=bindings {level}");
        folder.compiles(&format!("#![no_std]\n{}", include("app")), &library);
        for flags in ["", "-Clink-arg=-fuse-ld=bfd", "-O -Clto"] {
            folder.runs(program, &format!("--extern bindings {flags}"));
        }
    }
}

#[test]
fn an_instrumented_instance_gives_the_profile_that_run_saves() {
    let module = include_str!("../../../tests/stored/profiled.wat");
    let stored = include_bytes!("../../../tests/stored/profiled-1.profile");
    let folder = Crate::with("app", module, |options| options.instrument(true).use_profile(stored));
    let main = format!(
        "fn main() {{
             let storage = app::Storage::new();
             let mut app = app::Instance::new(&storage, ()).unwrap();
             assert_eq!(app.call_run(100), Ok(1750));
             assert_eq!(app.profile(), {stored:?});
             println!(\"ok\");
         }}"
    );
    folder.runs(&(include("app") + &main), "-O");
}

#[test]
fn what_would_be_unsound_does_not_compile() {
    let folder = Crate::with("app", PLAIN, |options| options);
    folder.bind("trusted", PLAIN, |options| options.bounds(Bounds::None));
    folder.bind("asks", "(module (import \"\" \"\" (func)) (memory 1))", |options| options);
    let start = "let storage = app::Storage::new(); let mut app = app::Instance::new(&storage, ()).unwrap();";
    let import = |body: &str| {
        format!(
            "struct Host<'a, 'b>(&'a [u8], &'a mut asks::Caller<'b>);
             impl asks::Imports for Host<'_, '_> {{
                 fn import__(&mut self, caller: &mut asks::Caller) -> Result<(), asks::Trap> {{ {body}; Ok(()) }}
             }}"
        )
    };
    let cases = [
        ("let bytes = app.memory(0, 1); app.call_f(); drop(bytes);".to_owned(), "E0502"),
        ("let bytes = app.memory_mut(0, 1); app.memory(0, 1); drop(bytes);".to_owned(), "E0502"),
        ("let bytes = app.memory(0, 1); app.restart(); drop(bytes);".to_owned(), "E0505"),
        ("let moved = Box::new(storage);".to_owned(), "E0505"),
        ("trusted::Instance::new(&trusted::Storage::new(), ());".to_owned(), "E0133"),
        (import("self.0 = caller.memory(0, 1)?"), "lifetime may not live long enough"),
        (import("core::mem::swap(self.1, caller)"), "lifetime may not live long enough"),
    ];
    let modules = ["app", "trusted", "asks"].map(include).concat();
    for (statements, error) in cases {
        let source = format!("{modules} fn main() {{ {start} {statements} }}");
        let errors = folder.rustc(&source, "--emit=metadata --cap-lints=allow").unwrap_err();
        assert!(errors.contains(error), "{statements}\n{errors}");
    }
}

#[test]
fn hostile_and_clashing_names_compile() {
    let names = [
        "",
        "*/",
        "/*",
        "a\nb",
        "a\rb",
        "a\0b",
        "a\\",
        "\"",
        "`",
        "```",
        "{",
        "$NAME",
        "é",
        "\u{202e}",
        "a-b",
        "a.b",
        "a_b",
        "a_b_2",
        "1",
        "_",
        "self",
        "Self",
        "fn",
        "new",
        "init",
        "memory",
        "fuel",
        "drop",
        "camelCase",
        "r#fn",
    ];
    let (mut imports, mut exports) = (String::new(), String::new());
    for name in names {
        let name: String = name.bytes().map(|byte| format!("\\{byte:02x}")).collect();
        imports += &format!("(import \"{name}\" \"{name}\" (func (param i32 externref) (result i64 f32)))").repeat(2);
        exports += &format!("(export \"{name}\" (func $own)) (export \"g{name}\" (global $own))");
        exports += &format!("(export \"m{name}\" (memory 0)) (export \"t{name}\" (table 0))");
    }
    let own = "(func $own) (global $own (mut v128) (v128.const i64x2 0 0)) (memory 1) (table 1 funcref)";
    let folder = Crate::with("type", &format!("(module {imports} {own} {exports})"), |options| options.fuel(1));
    folder.bind("3-Empty", "(module)", |options| options);
    let module = format!("(module {imports} {own} {exports})");
    folder.bind("waits", &module, |options| options.suspend(true));
    folder.bind("idle", "(module)", |options| options.suspend(true).wasi(true).fuel(1));
    folder.host("loads", &module, false, |options| options.wasi(true));
    folder.host("both", &module, false, |options| options.wasi(true).suspend(true));
    folder.host("nothing", "(module)", false, |options| options.suspend(true));
    assert!(fs::read(folder.0.path().join("type.rs")).unwrap().is_ascii());
    let modules = ["type", "_3_Empty", "waits", "idle", "loads", "both", "nothing"].map(include).concat();
    let source = format!("//! A crate.\n#![no_std]\n{modules}");
    let lints =
        "-Dunsafe-code -Dmissing-docs -Drust-2018-idioms -Dclippy::pedantic -Dclippy::undocumented-unsafe-blocks";
    for edition in [2018, 2021, 2024] {
        folder.compiles(&source, &format!("--crate-type=lib --emit=metadata --edition={edition} {lints}"));
    }
}

#[test]
fn a_crate_that_forbids_unsafe_uses_bindings_from_another() {
    let module = "(module (import \"a\" \"b\" (func (result i32))) (func (export \"f\") (result i32) (call 0)))";
    let folder = Crate::with("app", module, |options| options);
    folder.compiles(&format!("#![no_std]\n{}", include("app")), "--crate-type=lib --crate-name=bindings");
    let program = r#"#![forbid(unsafe_code)]
        use bindings::app::{Caller, Imports, Instance, Storage, Trap};
        struct Host;
        impl Imports for Host {
            fn import_a_b(&mut self, _: &mut Caller) -> Result<i32, Trap> { Ok(7) }
        }
        fn main() {
            assert_eq!(Instance::new(&Storage::new(), Host).unwrap().call_f(), Ok(7));
            println!("ok");
        }"#;
    // GNU ld minds the order of archives, and lld does not.
    for flags in ["", "-Clink-arg=-fuse-ld=bfd", "-O -Clto"] {
        folder.runs(program, &format!("--extern bindings {flags}"));
    }
}

#[test]
fn two_modules_of_one_name_do_not_link() {
    let other = Crate::with("app", PLAIN, |options| options);
    other.compiles(&include("app"), "--crate-type=lib --crate-name=other");
    let folder = Crate::with("app", "(module (memory 2))", |options| options);
    let starts = ["app", "other::app"].map(|app| format!("{app}::Instance::new(&{app}::Storage::new(), ()).unwrap();"));
    let source = format!("{} fn main() {{ {} }}", include("app"), starts.concat());
    let errors = folder.rustc(&source, &format!("--extern other={}/libother.rlib", other.0.path().display()));
    let errors = errors.unwrap_err();
    assert!(errors.contains("duplicate symbol: app_init") || errors.contains("multiple definition"), "{errors}");
}

#[test]
fn what_cannot_be_bound_is_a_clear_error() {
    type Configure = fn(Options) -> Options;
    let same: Configure = |options| options;
    let cases: [(_, _, Configure, _); 10] = [
        (HOST, "(import \"env\" \"memory\" (memory 1))", same, r#"the import "env" "memory" is not a function"#),
        (HOST, "(func (export \"f\") (param funcref))", same, r#"the export "f" passes a funcref"#),
        (HOST, "(import \"a\" \"b\" (func (result funcref)))", same, r#"the import "a" "b" passes a funcref"#),
        (HOST, "(global (export \"g\") funcref (ref.null func))", same, r#"the export "g" passes a funcref"#),
        (HOST, "", |options| options.abi(Abi::Direct), "the instance ABI"),
        (HOST, "", |options| options.name("self"), "`self` cannot name a Rust module"),
        (HOST, "(func (result i32))", same, "app.wat: invalid module"),
        ("thumbv4t-none-eabi", "", same, "the target \"thumbv4t-none-eabi\" is not supported"),
        (HOST, "", |_| Options::new("cortex-m4f".parse().unwrap()), "cannot go into a crate for x86_64"),
        ("thumbv7em-none-eabi", "", |_| Options::new("cortex-m7".parse().unwrap()), "with the hard float ABI cannot"),
    ];
    for (triple, fields, configure, message) in cases {
        let folder = Crate::new();
        let error = folder.script(triple, "app", &format!("(module {fields})"), configure).unwrap_err();
        assert!(error.contains(message), "{error}");
        assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 1, "{error}");
    }
}

#[test]
fn cargo_is_told_of_the_file_and_of_warnings() {
    let (folder, module) = (Crate::new(), "\u{feff}(module (memory 1)\r\n(func (drop (memory.grow (i32.const 1)))))");
    let better = |_| Options::new("cortex-m7dp".parse().unwrap()).memory(4096);
    let told = folder.script("thumbv7em-none-eabihf", "a\ncargo::error=b", module, better).unwrap();
    let keys = Vec::from_iter(told.lines().map(|line| line.split_once('=').unwrap().0));
    assert_eq!(keys[..2], ["cargo::rerun-if-changed", "cargo::rustc-link-search"]);
    assert!(keys[2..].iter().all(|&key| key == "cargo::warning") && told.contains("memory.grow"), "{told}");
}

/// A sparse memory is only for bare metal.
#[test]
fn a_sparse_memory_is_bound() {
    let folder = Crate::new();
    folder.script(ARM, "sparse", include_str!("../tests/programs/sparse.wat"), |options| options.sparse(4096)).unwrap();
    folder.boots("sparse", &[], &["sparse"], "");
}
