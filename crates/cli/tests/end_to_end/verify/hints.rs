//! What the object's record says, and what the code assumes, leads to a proof only once it has been checked.

use std::collections::BTreeMap;

use object::{Object, ObjectSection};
use planish::OptLevel;
use planish_object::record::{Home, Place, Record, SECTION};
use planish_verify::Verdict;

use super::{judge, judge_one, options, padding, state};

type Lie = fn(&mut Record);

/// The object with its record changed. The new one goes at the end of the file.
pub fn with_record(object: &[u8], change: impl Fn(&mut Record)) -> Vec<u8> {
    let file = object::File::parse(object).unwrap();
    let section = file.section_by_name(SECTION).unwrap();
    let mut record = Record::from_bytes(section.data().unwrap()).unwrap();
    change(&mut record);
    let (record, mut changed) = (record.to_bytes(), object.to_vec());
    let header = u32::from_le_bytes(object[32..36].try_into().unwrap()) as usize + 40 * section.index().0;
    changed[header + 16..header + 24]
        .copy_from_slice(&[object.len(), record.len()].map(|it| (it as u32).to_le_bytes()).concat());
    [changed, record].concat()
}

fn own(start: i32) -> Home {
    Home::Own { start, size: None }
}

#[test]
fn no_false_hint_leads_to_a_proof() {
    let text = r#"(memory 1) (global (mut i32) (i32.const 0))
        (func $inner (export "f") (param i32 i32) (result i32)
          (global.set 0 (local.get 1)) (i32.sub (i32.load (local.get 0)) (local.get 1)))
        (func (export "g"))"#;
    let object = planish::compile(text.as_bytes(), &options("cortex-m4").opt_level(OptLevel::None)).unwrap().code;
    let is_proved = |change: Lie| {
        judge(text, &with_record(&object, change)).is_ok_and(|verdicts| matches!(verdicts[0].1, Verdict::Proved { .. }))
    };
    fn inner(record: &mut Record) -> &mut planish_object::record::Function {
        record.functions.get_mut(&0).unwrap()
    }
    assert!(is_proved(|_| {}));
    let lies: [Lie; 16] = [
        |record| record.version += 1,
        |record| record.exports.swap(0, 1),
        |record| record.layout.context += 8,
        |record| record.layout.bytes -= 8,
        |record| record.layout.globals[0] = Home::Constant,
        |record| record.layout.globals[0] = own(record.layout.unwind.unwrap()),
        |record| record.layout.memories[0] = Home::Own { start: 0, size: Some(-16) },
        |record| record.flags.extend(BTreeMap::from([("memory".to_owned(), "4096".to_owned())])),
        |record| record.flags.extend(BTreeMap::from([("unheard-of".to_owned(), String::new())])),
        |record| inner(record).params.swap(0, 1),
        |record| inner(record).params[1].clear(),
        |record| inner(record).results[0] = vec![Place::Core(3)],
        |record| inner(record).clobbers = 0,
        |record| inner(record).may_trap = false,
        |record| inner(record).uses_context = false,
        |record| inner(record).offset += 2,
    ];
    for (index, lie) in lies.into_iter().enumerate() {
        assert!(!is_proved(lie), "lie {index}");
    }
}

#[test]
fn no_false_hint_about_tables_or_imports_leads_to_a_proof() {
    let lies: [(&str, &str, Lie); 11] = [
        (state::TABLES, "through", |record| record.layout.tables[0] = Home::Constant),
        (state::TABLES, "through", |record| record.layout.tables[0] = own(0)),
        (state::TABLES, "through", |record| record.layout.references.values_mut().for_each(|number| *number += 1)),
        (state::TABLES, "through", |record| record.layout.references.values_mut().for_each(|number| *number = 1)),
        (state::TABLES, "through", |record| _ = record.layout.references.pop_first()),
        (state::TABLES, "through", |record| _ = record.element_pointers.insert(0, -4)),
        (state::TABLES, "set", |record| record.layout.references.values_mut().for_each(|field| *field = -64)),
        (state::TABLES, "forget", |record| record.layout.element_lengths.clear()),
        (state::IMPORTS, "variables", |record| record.layout.globals[1] = Home::Constant),
        (state::IMPORTS, "both", |record| record.layout.memories[1] = record.layout.memories[0]),
        (state::IMPORTS, "constants", |record| record.layout.scratch.push(-32..0)),
    ];
    for (index, (text, function, lie)) in lies.into_iter().enumerate() {
        let object = planish::compile(text.as_bytes(), &options("cortex-m4")).unwrap().code;
        let is_proved = |object: &[u8]| matches!(judge_one(text, object, function), Ok(Verdict::Proved { .. }));
        assert!(is_proved(&object) && !is_proved(&with_record(&object, lie)), "lie {index}");
    }
}

/// The reason for which a function is not attempted, once a module has been changed and its object has not.
fn reason_after(text: &str, function: &str, from: &str, to: &str) -> String {
    let object = planish::compile(text.as_bytes(), &options("cortex-m4")).unwrap().code;
    assert!(matches!(judge_one(text, &object, function).unwrap(), Verdict::Proved { .. }));
    match judge_one(&text.replace(from, to), &object, function).unwrap() {
        Verdict::NotAttempted { reason } => reason,
        verdict => panic!("{to}: {verdict:?}"),
    }
}

#[test]
fn the_guest_s_stack_pointer_is_assumed_in_range_only_once_that_is_shown() {
    let raise = "(global.set $stack (i32.add (global.get $stack) (i32.const 4)))";
    for (from, to) in [
        ("(local.get 1) (i32.const 32)", "(local.get 1) (i32.const 48)"),
        ("(i32.const -16)", "(i32.const 0x7ffffff0)"),
        ("(loop", &format!("(loop {raise}")),
        ("(loop", "(loop (local.set 1 (i32.add (local.get 1) (i32.const 4)))"),
        ("(loop", "(if (local.get 0) (then (local.set 1 (local.get 0)))) (loop"),
        ("(call $push) ", ""),
        ("(call $pop)", "(call $pop) (call $pop)"),
    ] {
        assert!(reason_after(state::CALLS, "frame", from, to).contains("stack pointer"), "{to}");
    }
}

#[test]
fn arguments_are_assumed_in_range_only_once_every_caller_is_shown_to_pass_such() {
    let text = format!(
        r#"(memory 1)
        (func $peek (param i32 i32) (result i32) {} (i32.add (local.get 1) (i32.load (local.get 0))))
        (func $inlined (param i32) (result i32) (call $peek (i32.and (local.get 0) (i32.const 255)) (local.get 0)))
        (func (export "peeks") (param i32) (result i32) (call $peek (i32.const 4) (call $inlined (local.get 0))))"#,
        padding(1)
    );
    for (from, to) in [("(i32.const 4)", "(i32.const 65533)"), ("(i32.const 255)", "(i32.const 0xffff)")] {
        assert!(reason_after(&text, "peek", from, to).contains("its callers"), "{to}");
    }
}
