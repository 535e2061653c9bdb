//! Headers go through real C and C++ compilers.

use std::path::Path;
use std::process::Command;

use planish_header::StackBytes;
use planish_ir::Type;
use planish_target::{Os, TargetSpec};
use planish_thumb::{Architecture, Cpu, FloatAbi, Fpu};
use planish_wasm::{Abi, Config};

fn cortex_m(name: &str) -> Config {
    let (architecture, fpu, float_abi) = (Architecture::V7M, Fpu::None, FloatAbi::Soft);
    Config::new(
        name,
        planish_thumb::spec(&Cpu { name: "cortex-m3", architecture, dsp: false, fpu, float_abi, strict_align: false }),
        Os::BareMetal,
    )
}

const HOSTILE_NAMES: &[&str] = &[
    "",
    "*/",
    "/*",
    "//",
    "a\nb",
    "a\rb",
    "a\0b",
    "a\\",
    "??/",
    "\"",
    "é",
    "\u{202e}",
    "😀",
    "a-b",
    "a.b",
    "a_b",
    "a_b_2",
    "1",
    "int",
    "class",
    "restrict",
    "main",
    "NULL",
    "offsetof",
    "size_t",
    "uint8_t",
    "INT32_MAX",
    "SIZE_MAX",
    "__attribute__",
    "__cplusplus",
    "_Bool",
    "std",
    "instance",
    "pointer",
    "memory",
    "address",
    "init",
    "state",
    "planish_trap",
    "planish_trap_handler",
    "PLANISH_I32",
    "app_init",
    "app_instance",
    "app_state",
    "app_memory",
    "app_layout_check",
    "APP_STACK_BYTES",
];

/// Imports and exports an item of each kind under each name.
fn hostile_module() -> String {
    let mut imports = String::new();
    let mut exports = String::new();
    for name in HOSTILE_NAMES {
        let name: String = name.bytes().map(|byte| format!("\\{byte:02x}")).collect();
        for item in ["(func (param i32 externref) (result i64 f32))", "(global (mut f64))", "(table 1 funcref)"] {
            imports += &format!("(import \"{name}\" \"{name}\" {item})");
        }
        exports += &format!("(export \"{name}\" (func $own))");
        for (kind, item) in [("g", "global $own"), ("t", "table $own"), ("m", "memory 0"), ("i", "global 0")] {
            exports += &format!("(export \"{kind}:{name}\" ({item}))");
        }
    }
    let own =
        "(func $own (result f64) (f64.const 0)) (global $own i32 (i32.const 0)) (table $own 2 externref) (memory 1)";
    format!("(module {imports} {own} {exports})")
}

fn write_header(folder: &Path, text: &str, config: &Config) {
    let interface = planish_wasm::translate(&wat::parse_str(text).unwrap(), config).unwrap().interface;
    let header = planish_header::write(&interface, StackBytes { most: 200, without_reentry: 100 }, None).text;
    assert!(header.is_ascii());
    std::fs::write(folder.join(format!("{}.h", config.name)), header).unwrap();
}

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
}

const WARNINGS: [&str; 6] = ["-O2", "-Wall", "-Wextra", "-pedantic", "-Wcast-align", "-Werror"];

const GROWING: &str = "(module (memory 1) (func (drop (memory.grow (i32.const 1)))))";
const IMPORTING: &str = "(module (import \"env\" \"memory\" (memory 1)) (export \"again\" (memory 0)))";

#[test]
fn hostile_names_compile_as_c_and_cpp() {
    for abi in [Abi::Instance, Abi::Direct] {
        let folder = tempfile::tempdir().unwrap();
        let hostile = hostile_module();
        let modules = [
            ("app", hostile.as_str()),
            ("empty", "(module)"),
            ("tiny", "(module (memory 0))"),
            ("fixed", "(module (memory 1))"),
            ("growing", GROWING),
            ("importing", IMPORTING),
        ];
        let mut source = String::new();
        for (name, text) in modules {
            write_header(folder.path(), text, &Config { abi, memory: Some(1 << 17), ..cortex_m(name) });
            source += &format!("#include \"{name}.h\"\n").repeat(2);
        }
        source += "char stack[APP_STACK_BYTES + APP_STACK_BYTES_NO_REENTRY + EMPTY_STACK_BYTES];\n";
        std::fs::write(folder.path().join("use.c"), source).unwrap();
        for (language, standard) in
            [("c", "-std=c99"), ("c", "-std=gnu2x"), ("c++", "-std=c++11"), ("c++", "-std=c++20")]
        {
            run(Command::new("arm-none-eabi-gcc").current_dir(folder.path()).args(WARNINGS).args([
                "-mcpu=cortex-m3",
                "-x",
                language,
                standard,
                "-fsyntax-only",
                "use.c",
            ]));
        }
    }
}

#[test]
fn inline_functions_check_seals_and_ranges() {
    let folder = tempfile::tempdir().unwrap();
    let word = if size_of::<usize>() == 8 { Type::I64 } else { Type::I32 };
    let target = TargetSpec { word, ..cortex_m("").target };
    write_header(
        folder.path(),
        "(module (memory 1))",
        &Config { target: target.clone(), memory: Some(1001), ..cortex_m("own") },
    );
    write_header(folder.path(), IMPORTING, &Config { target, ..cortex_m("user") });
    std::fs::write(folder.path().join("main.c"), include_str!("inline.c")).unwrap();
    run(Command::new("cc").current_dir(folder.path()).args(WARNINGS).args(["-std=c99", "main.c", "-o", "main"]));
    run(&mut Command::new(folder.path().join("main")));
}
