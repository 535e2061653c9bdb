//! The text form.

use planish_ir::{Printer, parse, verify};

const EVERYTHING: &str = include_str!("everything.ir");

#[test]
fn printing_gives_the_text_back() {
    for text in [EVERYTHING, "pointer i64\ntrap unwind -8\n\nfunc f() -> i64 {\n  return ctx\n}\n"] {
        let program = parse(text).unwrap();
        verify(&program).unwrap();
        assert_eq!(program.to_string(), text);
    }
}

#[test]
fn a_byte_order_mark_and_carriage_returns_change_nothing() {
    let saved = format!("\u{feff}{}", EVERYTHING.replace('\n', "\r\n"));
    assert_eq!(parse(&saved).unwrap().to_string(), EVERYTHING);
}

#[test]
fn printing_renumbers_and_drops_what_is_not_reached() {
    let text = "func f(x: i32) -> i32 { ; a comment
          jump first
        dead:
          unreachable
        last:
          return sum
        first:
          sum = add.i32 x, 0xffffffff
          jump last
        }";
    let program = parse(text).unwrap();
    let (id, body) = program.functions().next().unwrap();
    let expected = "func f(v0: i32) -> i32 {\n  jump b1\nb1:\n  v1 = add.i32 v0, -1\n  jump b2\nb2:\n  return v1\n}\n";
    assert_eq!(Printer::new(program.scope()).function(id, body), expected);
}

#[test]
fn errors_give_the_line_and_the_cause() {
    for (text, expected) in [
        ("func f() {\n return x\n}", "line 2: `x` is not defined"),
        ("func f() {\n jump b\n}", "line 2: `b` is not defined"),
        ("func f(x: i32) {\n x = clz.i32 1\n return\n}", "line 2: `x` is defined twice"),
        ("func f() {\n x = frob.i32 1\n}", "line 2: `frob.i32` is no operation"),
        ("func f() {\n return 0x100000000\n}", "line 2: `0x100000000` is no i32"),
        ("func f() {\n call g()\n}", "line 2: \"g\" is not declared"),
        ("func f() {\n}", "line 2: expected an instruction or a terminator at `}`"),
        ("\nfunc f() {\n return", "line 2: the function does not end"),
        ("func f()\nfunc f()", "line 2: the name is already taken"),
    ] {
        assert_eq!(parse(text).unwrap_err().to_string(), expected);
    }
}

#[test]
fn damaged_text_is_refused_or_reaches_a_fixed_point() {
    let (mut refused, mut sound) = (0, 0);
    for at in 0..EVERYTHING.len() {
        for patch in ["", "1", "é"] {
            let damaged = format!("{}{patch}{}", &EVERYTHING[..at], &EVERYTHING[at + 1..]);
            match parse(&damaged).ok().filter(|program| verify(program).is_ok()) {
                Some(program) => {
                    let printed = program.to_string();
                    assert_eq!(parse(&printed).unwrap().to_string(), printed);
                    sound += 1;
                }
                None => refused += 1,
            }
        }
    }
    assert!(refused > 1000 && sound > 100, "{refused} refused, {sound} sound");
}
