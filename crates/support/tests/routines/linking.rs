//! What `link` adds to a program.

use planish_ir::{Field, Program, Runtime, Type, parse, verify};
use planish_support::{Linked, Routine, link};

fn empty() -> (Program, Linked) {
    (Program::new(Type::I32, Runtime::new(Field::new(0, Type::I32))), Linked::default())
}

fn defined(program: &Program) -> Vec<&str> {
    program.functions().map(|(id, _)| program.declarations[id].name.as_str()).collect()
}

#[test]
fn every_routine_is_sound() {
    let (mut program, mut linked) = empty();
    link(&mut program, &mut linked, Routine::ALL);
    verify(&program).unwrap();
    let text = program.to_string();
    assert_eq!(parse(&text).unwrap().to_string(), text);
}

#[test]
fn only_what_is_needed_is_added_and_only_once() {
    let (mut program, mut linked) = empty();
    let first = link(&mut program, &mut linked, &[Routine::F64Sub]);
    let second = link(&mut program, &mut linked, &[Routine::F64Mul, Routine::F64Sub, Routine::F64Add]);
    assert_eq!(second[1], first[0]);
    assert_eq!(program.declarations[second[2]].name, "planish.f64_add");
    assert_eq!(
        defined(&program),
        ["planish.f64_sub", "planish.f64_add", "planish.f64_round_extreme", "planish.f64_mul"]
    );
}

#[test]
fn a_dropped_routine_comes_back() {
    let (mut program, mut linked) = empty();
    let first = link(&mut program, &mut linked, &[Routine::F32Mul]);
    program.bodies.clear();
    assert_eq!(link(&mut program, &mut linked, &[Routine::F32Mul]), first);
    assert_eq!(defined(&program), ["planish.f32_mul", "planish.f32_round_extreme"]);
}
