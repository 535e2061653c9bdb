//! Code that relies on where its frame was before a suspension gets no certificate. Each such program has one if its callee
//! does not suspend, so nothing else is wrong with it.

use std::fs;
use std::process::Command;

use planish_certify::{Draft, certify, check_functions};
use planish_check::certificate::{Area, Clause, Contract, Field, NONE, Policy, clause, flag, kind, usage};
use planish_check::isa::Isa;
use planish_check::thumb::Thumb;
use planish_check::{Certificate, Checker, Image};

/// The offsets of the parts of [`program`].
const ENTRY: u32 = 64;
const LEAVE: u32 = 128;
const BODY: u32 = 192;
const WAIT: u32 = 256;
const CAPTURE: u32 = 320;
const RESTORE: u32 = 384;

/// r9, and s16 to s31.
const UNCHANGED: u64 = 1 << 9 | 0xffff << 16;

#[derive(Clone, Copy)]
struct Case {
    /// How the initializer ends, what the entry does after its call, and what its callee does.
    init: &'static str,
    after: &'static str,
    body: &'static str,
    change: fn(&mut Draft, &mut [u8]),
}

const SOUND: Case = Case { init: "movs r0, #0; bx lr", after: "movs r0, #0", body: "bl wait", change: |_, _| {} };

/// The context is 16 bytes into the instance, and 64 bytes of memory follow it.
fn program(Case { init, after, body, .. }: Case, suspends: bool) -> Vec<u8> {
    let [capture, restore] = [Thumb::CAPTURE, Thumb::RESTORE]
        .map(|code| String::from_iter(code.iter().map(|byte| format!(".byte {byte};"))));
    let wait = if suspends { "bl capture" } else { "" };
    let text = format!(
        ".syntax unified
         movs r1, #0; str r1, [r0, #8]; add r1, r0, #80; str r1, [r0, #4]; {init}
         .org {ENTRY}
         entry: push {{r4-r8, r10, r11, lr}}; add r7, r0, #16; ldr r4, [r7, #-4]; push {{r4, r5}}; mov r4, sp; str r4, [r7, #-4]
         bl body; {after}; b leave
         .org {LEAVE}
         leave: ldr r1, [r7, #-4]; mov sp, r1; pop {{r4, r5}}; str r4, [r7, #-4]; pop {{r4-r8, r10, r11, pc}}
         .org {BODY}
         body: push {{r4, lr}}; sub sp, #8; {body}; out: add sp, #8; pop {{r4, pc}}
         .org {WAIT}
         wait: push {{r4-r6, r8, r10, r11, lr}}; {wait}; pop {{r4-r6, r8, r10, r11, pc}}
         .org {CAPTURE}
         capture: {capture}
         .org {RESTORE}
         restore: {restore} .org {RESTORE} + 64"
    );
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.s"), text).unwrap();
    for command in
        ["llvm-mc-19 -triple thumbv7m -filetype obj a.s -o a.o", "llvm-objcopy-19 -O binary -j .text a.o a.bin"]
    {
        let mut words = command.split(' ');
        assert!(Command::new(words.next().unwrap()).args(words).current_dir(&folder).status().unwrap().success());
    }
    fs::read(folder.path().join("a.bin")).unwrap()
}

fn draft(suspends: bool) -> Draft {
    let contract = |flags, offset| Contract {
        flags: flags | flag::RETURNS,
        offset,
        size: 64,
        clobbers: Thumb::C_CLOBBERS,
        frame: 48,
        ..Contract::default()
    };
    let entry =
        |flags, offset, first_clause| Contract { first_clause, clauses: 1, ..contract(flag::ENTRY | flags, offset) };
    let private = flag::CONTEXT | flag::TRAPS | if suspends { flag::SUSPENDS } else { 0 };
    let capture = Contract {
        clobbers: u64::from(u32::MAX) & !(UNCHANGED | 1 << Thumb::STACK | 1 << Thumb::CONTEXT),
        stack: 8,
        ..contract(private | flag::SUSPENDS | flag::CAPTURE, CAPTURE)
    };
    let field =
        |offset, kind, usage, low| Field { offset, bytes: 4, kind, usage, target: NONE, low, ..Field::default() };
    Draft {
        policy: Policy {
            isa: Thumb::ID,
            context: 16,
            elements: NONE,
            records: NONE,
            guarded: NONE,
            leave: LEAVE,
            platform_slot: NONE,
            unchanged: UNCHANGED,
            stack_bytes: 100,
            suspended_bytes: 52,
            catch_bytes: 40,
            ..Policy::default()
        },
        areas: vec![Area { unit: 1, least: 80, most: 80, ..Area::default() }],
        fields: vec![
            field(4, kind::POINTER, 0, 80),
            field(8, kind::SUSPENDED, 0, 0),
            field(12, kind::UNWIND, usage::GIVEN, 0),
        ],
        contracts: vec![
            entry(flag::INIT, 0, 0),
            entry(flag::SUSPENDABLE, ENTRY, 1),
            contract(private, BODY),
            contract(private, WAIT),
            capture,
        ],
        clauses: vec![Clause { kind: clause::ADDRESS, ..Clause::default() }; 2],
        tables: Vec::new(),
    }
}

fn is_isolated(case: Case, suspends: bool) -> bool {
    let (mut code, mut draft) = (program(case, suspends), draft(suspends));
    (case.change)(&mut draft, &mut code);
    let image = Image {
        code: &code,
        is_word_aligned: true,
        relocations: &[],
        constant_bytes: 0,
        static_bytes: 0,
        veneers: None,
        floats: planish_check::Floats::Preserved,
    };
    certify::<Thumb>(image, &[], draft).is_ok_and(|bytes| {
        let checker = Checker::<Thumb>::new(image, Certificate::parse(&bytes).unwrap()).unwrap();
        checker.check_object().is_ok() && check_functions(&checker).iter().all(|(_, result)| result.is_ok())
    })
}

#[track_caller]
fn is_refused_only_if_it_suspends(case: Case) {
    assert_eq!(
        [false, true].map(|suspends| is_isolated(case, suspends)),
        [true, false],
        "{}; {}",
        case.body,
        case.after
    );
}

#[test]
fn numbers_and_their_bounds_outlast_a_suspension() {
    for body in ["bl wait", "cmp r4, #16; bhs out; bl wait; strb r0, [r7, r4]", "bl wait; mov r4, sp; str r0, [r4]"] {
        assert!(is_isolated(Case { body, ..SOUND }, true), "{body}");
    }
}

#[test]
fn no_address_of_a_frame_outlasts_one() {
    for body in [
        "mov r4, sp; bl wait; str r0, [r4]",
        "mov r0, sp; str r0, [sp]; bl wait; ldr r0, [sp]; str r0, [r0, #4]",
        "mov r4, sp; bl wait; mov r0, sp; subs r0, r0, r4; strb r0, [r7, r0]",
    ] {
        is_refused_only_if_it_suspends(Case { body, ..SOUND });
    }
}

#[test]
fn no_fact_of_what_may_change_outlasts_one() {
    for body in [
        "mov r0, sp; and r0, #0xff; cmp r0, #16; bhs out; bl wait; mov r0, sp; and r0, #0xff; strb r0, [r7, r0]",
        "cmp r9, #16; bhs out; bl wait; strb r0, [r7, r9]",
        "ldr r0, [r7, #-4]; mov r4, r0; bl wait; ldr r0, [r7, #-4]; subs r0, r0, r4; strb r0, [r7, r0]",
    ] {
        is_refused_only_if_it_suspends(Case { body, ..SOUND });
    }
}

#[test]
fn a_frame_is_not_lent_to_a_function_that_suspends() {
    let change = |draft: &mut Draft, _: &mut [u8]| {
        (draft.contracts[3].first_clause, draft.contracts[3].clauses) = (2, 1);
        draft.clauses.push(Clause { kind: clause::WRITES, target: NONE, low: 4, ..Clause::default() });
    };
    is_refused_only_if_it_suspends(Case { body: "mov r0, sp; bl wait", change, ..SOUND });
}

#[test]
fn an_entry_may_only_leave_afterward() {
    for after in ["ldr r0, [sp]", "str r0, [r7]", "bl wait"] {
        is_refused_only_if_it_suspends(Case { after, ..SOUND });
    }
    assert!(!is_isolated(Case { after: "movs r7, #0", ..SOUND }, true));
}

#[test]
fn the_frames_must_fit_their_room_and_any_entrys_stack() {
    is_refused_only_if_it_suspends(Case { change: |draft, _| draft.policy.suspended_bytes -= 4, ..SOUND });
    is_refused_only_if_it_suspends(Case { change: |draft, _| draft.policy.catch_bytes += 8, ..SOUND });
    is_refused_only_if_it_suspends(Case { change: |draft, _| draft.contracts[2].flags &= !flag::SUSPENDS, ..SOUND });
}

#[test]
fn the_matched_routine_and_its_fields_must_be_exact() {
    let changes: [fn(&mut Draft, &mut [u8]); 5] = [
        |_, code| code[CAPTURE as usize + Thumb::CAPTURE.len() - 4] ^= 2,
        |draft, _| draft.contracts[4].clobbers &= !(1 << 4),
        |draft, _| draft.fields[1].kind = kind::PLAIN,
        |draft, _| draft.areas[0] = Area { unit: 1, least: 88, most: 88, ..Area::default() },
        |draft, _| draft.policy.unchanged &= !(1 << 9),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        assert!(!is_isolated(Case { change, ..SOUND }, true), "{index}");
    }
    assert!(!is_isolated(Case { body: "movs r0, #4; str r0, [r7, #-8]", ..SOUND }, false));
}

/// RISC-V would clear the low bit of its address, and so start at a byte that nothing has checked.
#[test]
fn a_matched_routine_cannot_lie_between_instructions() {
    fn shift<const BYTES: usize>(draft: &mut Draft, code: &mut [u8]) {
        code.copy_within(CAPTURE as usize..CAPTURE as usize + Thumb::CAPTURE.len(), CAPTURE as usize + BYTES);
        draft.contracts[4].offset += BYTES as u32;
    }
    assert!(is_isolated(Case { change: shift::<2>, ..SOUND }, false));
    assert!(!is_isolated(Case { change: shift::<1>, ..SOUND }, false));
}

#[test]
fn a_limit_that_was_stored_does_not_outlast_one() {
    let change = |draft: &mut Draft, _: &mut [u8]| {
        draft.fields.insert(0, Field { offset: 0, kind: kind::LIMIT, ..draft.fields[2] });
        draft.contracts[2].flags &= !flag::RETURNS;
    };
    let body = "str r7, [r7, #-16]; bl wait; ldr r1, [r7, #-16]; str r0, [r1]; b leave";
    is_refused_only_if_it_suspends(Case { body, change, ..SOUND });
}

#[test]
fn only_the_entry_that_resumes_restores_frames() {
    fn add_restore(draft: &mut Draft, _: &mut [u8]) {
        let capture = draft.contracts[4];
        let flags = capture.flags ^ (flag::CAPTURE | flag::RESTORE | flag::RESUMES);
        draft.contracts.push(Contract { flags, offset: RESTORE, ..capture });
        draft.contracts[2].flags |= flag::RESUMES;
    }
    let of_resumer = |draft: &mut Draft, code: &mut [u8]| {
        add_restore(draft, code);
        draft.contracts[1].flags |= flag::RESUMES;
    };
    let body = "bl restore; b leave";
    assert!(is_isolated(Case { body, change: of_resumer, ..SOUND }, true));
    assert!(!is_isolated(Case { body, change: add_restore, ..SOUND }, true));
}

#[test]
fn the_initializer_does_not_lend_its_frame_to_an_entry() {
    let lends = |draft: &mut Draft, _: &mut [u8]| {
        draft.contracts[1].clauses = 2;
        draft.clauses.push(Clause { kind: clause::WRITES, place: 1, target: NONE, low: 4, ..Clause::default() });
    };
    let init = "push {r0, lr}; mov r1, sp; bl entry; pop {r1, pc}";
    assert!(is_isolated(Case { init, ..SOUND }, true) && !is_isolated(Case { init, change: lends, ..SOUND }, true));
}
