//! Standard streams that are closed or full, and names that a terminal would obey.

use std::fs::File;
use std::io;
use std::process::Stdio;

use crate::support::{Folder, PLANISH, Ran, run};

/// It has a note, as it grows with no room.
const MODULE: &str = r#"(module (memory 1)
    (func (export "f") (result i32) (memory.grow (i32.const 1))) (func (export "trap") unreachable))"#;

fn broken_streams() -> [Stdio; 2] {
    let (_, writer) = io::pipe().unwrap();
    [writer.into(), File::options().write(true).open("/dev/full").unwrap().into()]
}

#[test]
fn a_broken_standard_error_changes_no_status() {
    let folder = Folder::with("app.wat", MODULE);
    let calls = [
        ("compile app.wat -t cortex-m3", 0),
        ("compile absent.wat", 1),
        ("compile --frob", 2),
        ("run app.wat", 0),
        ("run app.wat --invoke trap", 134),
        ("run app.wat -t cortex-m3 --profile --invoke f", 0),
        ("verify app.wat absent.o", 1),
        ("wast absent.wast", 1),
    ];
    for (call, status) in calls {
        for stream in broken_streams() {
            run(folder.command(PLANISH, call).stderr(stream)).exits(status);
        }
    }
}

#[test]
fn a_broken_standard_output_is_a_failure_and_a_closed_pipe_a_quiet_one() {
    let folder = Folder::with("app.wat", MODULE);
    folder.write("empty.wast", "");
    folder.planish("compile app.wat -t cortex-m3").exits(0);
    let calls = [
        "compile app.wat -o -",
        "compile app.wat --emit asm -o -",
        "run app.wat --invoke f",
        "report app.wat",
        "report app.wat --json",
        "verify app.wat app.o",
        "wast empty.wast",
        "targets",
        "completions bash",
        "--help",
    ];
    for call in calls {
        let [closed, full] = broken_streams().map(|stream| run(folder.command(PLANISH, call).stdout(stream)));
        closed.exits(1).check(closed.stderr.is_empty(), "silence");
        full.exits(1).says("error: cannot write to standard output");
    }
}

/// Every kind of control character lies between `<` and `>`.
const NAME: &str = "<\x1b[2J\r\x07\x7f\u{9b}\u{202e}\nforged>";

#[track_caller]
fn shows_the_name_safely(ran: &Ran) {
    let text = ran.stdout.clone() + &ran.stderr;
    let is_raw = text.contains(['\x1b', '\r', '\x07', '\x7f', '\u{9b}', '\u{202e}']) || text.contains("\nforged");
    ran.says("forged").check(!is_raw, "no raw control character");
}

#[test]
fn no_name_reaches_the_terminal_raw() {
    let quoted: String = NAME.bytes().map(|byte| format!("\\{byte:02x}")).collect();
    let folder = Folder::new();
    let modules = [
        ("app", r#"(memory 1) (func $"N" (export "main") (param i32) (drop (i32.load offset=65536 (local.get 0))))"#),
        ("export", r#"(func (export "N"))"#),
        ("import", r#"(import "N" "N" (func))"#),
        ("twice", r#"(func (export "N") (export "N"))"#),
        ("unknown", r#"(func (call $"N"))"#),
        ("invalid", r#"(func $"N" (result i32))"#),
    ];
    for (file, fields) in modules {
        folder.write(&format!("{file}.wat"), format!("(module {})", fields.replace('N', &quoted)));
    }
    folder.write("script.wast", format!("(module) (assert_return (invoke \"{quoted}\")) (invoke $\"{quoted}\" \"f\")"));
    folder.planish("compile app.wat -t cortex-m3").exits(0);
    let calls = [
        "compile app.wat --emit asm -o -",
        "compile app.wat --emit ir -o -",
        "compile twice.wat",
        "compile unknown.wat",
        "compile invalid.wat",
        "report app.wat",
        "report app.wat --json",
        "verify app.wat app.o",
        "verify app.wat app.o --json",
        "run app.wat",
        "run app.wat -t cortex-m3 -O0 --profile",
        "run export.wat --invoke f",
        "run import.wat",
        "wast script.wast",
    ];
    for call in calls {
        shows_the_name_safely(&folder.planish(call));
    }
    let report: serde_json::Value = serde_json::from_str(&folder.planish("report app.wat --json").stdout).unwrap();
    assert_eq!(report["bounds_checks"]["functions"][0]["name"], NAME);

    // The name is now that of a file, or a word that is refused.
    folder.write(NAME, "(module (func (export \"main\") unreachable) (func $start unreachable) (start $start))");
    for call in
        ["compile", "run", "wast", "verify app.wat app.o", "compile app.wat -O", "compile app.wat -t", "targets"]
    {
        // With colours, clap does not strip what it quotes.
        let mut ran = run(folder.command(PLANISH, call).arg(NAME).env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR"));
        for colour in ["0", "1", "4", "31", "32", "33"] {
            ran.stderr = ran.stderr.replace(&format!("\x1b[{colour}m"), "");
        }
        shows_the_name_safely(&ran);
    }
}

#[test]
fn an_object_is_not_written_to_a_terminal() {
    let folder = Folder::with("app.wat", MODULE);
    for output in ["-", "/dev/stdout"] {
        let call = format!("{PLANISH} compile app.wat -o {output}");
        run(folder.command("script", "/dev/null --quiet --return --command").arg(call))
            .exits(2)
            .says("not for a terminal");
    }
}
