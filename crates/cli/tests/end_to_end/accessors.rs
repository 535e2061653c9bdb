//! The routines through which Thumb-1 code for size checks and makes its accesses, against a plain array of bytes.

use std::fmt::Write;

use object::{Object, ObjectSection};

use crate::support::Folder;

const TRAP: &str = r#""out of bounds memory access""#;

/// Each load, with its bytes, and whether it extends the sign.
const LOADS: [(&str, u32, bool); 5] =
    [("load", 4, false), ("load16_u", 2, false), ("load16_s", 2, true), ("load8_u", 1, false), ("load8_s", 1, true)];
const STORES: [(&str, u32); 3] = [("store", 4), ("store16", 2), ("store8", 1)];

/// They need no sum, an immediate of each length, and a literal.
const OFFSETS: [u32; 6] = [0, 1, 4, 8, 255, 1000];

struct Script {
    text: String,
    assertions: usize,
    memory: Vec<u8>,
}

impl Script {
    fn bytes(&mut self, address: u32, offset: u32, count: u32) -> Option<&mut [u8]> {
        self.memory.get_mut(address as usize + offset as usize..)?.get_mut(..count as usize)
    }

    fn load(&mut self, address: u32, offset: u32, count: u32, is_signed: bool) -> Option<u32> {
        let value = self.bytes(address, offset, count)?.iter().rfold(0, |high, &low| high << 8 | u32::from(low));
        let spare = if is_signed { 32 - 8 * count } else { 0 };
        Some(((value << spare).cast_signed() >> spare).cast_unsigned())
    }

    fn store(&mut self, address: u32, offset: u32, count: u32, value: u32) -> Option<u32> {
        self.bytes(address, offset, count)?.copy_from_slice(&value.to_le_bytes()[..count as usize]);
        Some(0)
    }

    fn expect(&mut self, name: &str, address: u32, value: u32, result: Option<u32>) {
        let call = format!(r#"(invoke "{name}" (i32.const {address}) (i32.const {value}))"#);
        self.assertions += 1;
        match result {
            Some(result) => writeln!(self.text, "(assert_return {call} (i32.const {result}))"),
            None => writeln!(self.text, "(assert_trap {call} {TRAP})"),
        }
        .unwrap();
    }

    /// Tries each access at every alignment, across the memory's end, and where its sum wraps round.
    fn sweep(&mut self) {
        let size = self.memory.len() as u32;
        for offset in OFFSETS {
            let addresses = || (size - offset - 8..=size - offset).chain([0, 3, offset.wrapping_neg(), u32::MAX]);
            for (address, (op, count)) in addresses().flat_map(|address| STORES.map(|store| (address, store))) {
                let value = 0x9e37_79b9u32.wrapping_mul(self.assertions as u32);
                let result = self.store(address, offset, count, value);
                self.expect(&format!("{op} {offset}"), address, value, result);
            }
            for (address, (op, count, is_signed)) in addresses().flat_map(|address| LOADS.map(|load| (address, load))) {
                let result = self.load(address, offset, count, is_signed);
                self.expect(&format!("{op} {offset}"), address, 0, result);
            }
        }
        for address in (size - 14..size).chain(-9i32 as u32..=u32::MAX) {
            let sum = self.load(address, 8, 4, false).zip(self.load(address, 0, 4, false));
            let result = sum.and_then(|(high, low)| self.store(address, 4, 4, high.wrapping_add(low)));
            self.expect("add fields", address, 0, result);
            let result = self.store(address, 0, 4, address).and_then(|_| self.store(address, 4, 4, address));
            self.expect("store twice", address, address, result);
            let result = self.load(address, 0, 4, false);
            self.expect("load 0", address, 0, result);
            let result = self.load(address.wrapping_add(8), 0, 4, false);
            self.expect("load past", address, 0, result);
        }
    }
}

fn function(name: &str, body: &str) -> String {
    format!("(func (export \"{name}\") (param i32 i32) (result i32) {body})\n")
}

pub fn module(more: &str) -> String {
    let store = |op, offset, value: &str| format!("(i32.{op} offset={offset} (local.get 0) {value})");
    let load = |op, offset| format!("(i32.{op} offset={offset} (local.get 0))");
    let mut text = format!("(module (memory 1 2) {more}\n");
    for offset in OFFSETS {
        text.extend(LOADS.map(|(op, ..)| function(&format!("{op} {offset}"), &load(op, offset))));
        let body = |op| store(op, offset, "(local.get 1)") + "(i32.const 0)";
        text.extend(STORES.map(|(op, _)| function(&format!("{op} {offset}"), &body(op))));
    }
    let sum = format!("(i32.add {} {})", load("load", 8), load("load", 0));
    text += &function("add fields", &(store("store", 4, &sum) + "(i32.const 0)"));
    let stores = [0, 4].map(|offset| store("store", offset, "(local.get 1)")).concat();
    text += &function("store twice", &(stores + "(i32.const 0)"));
    text + &function("load past", "(i32.load (i32.add (local.get 0) (i32.const 8)))") + ")\n"
}

fn listing(module: &str) -> String {
    let folder = Folder::with("app.wat", module);
    folder.planish("compile app.wat -t cortex-m0 -Os --memory 128K --emit asm -o app.s").exits(0);
    String::from_utf8(folder.read("app.s")).unwrap()
}

#[test]
fn each_accessor_is_exact_in_a_memory_that_is_fixed_and_in_one_that_grows() {
    let growing = module(&function("grow", "(memory.grow (local.get 0))"));
    let mut script = Script { text: module(""), assertions: 0, memory: vec![0; 1 << 16] };
    for listing in [listing(&script.text), listing(&growing)] {
        for name in ["load8", "load16", "load32", "store8", "store16", "store32"] {
            assert!(listing.contains(&format!("planish.checked_{name}:")), "{name}");
        }
    }
    script.sweep();
    script.text += &growing;
    script.memory.fill(0);
    script.sweep();
    script.expect("grow", 1, 0, Some(1));
    script.memory.resize(2 << 16, 0);
    script.sweep();
    let folder = Folder::with("app.wast", &script.text);
    for flags in ["-t cortex-m0", "-t cortex-m23 --abi direct"] {
        folder.planish(&format!("wast app.wast -Os {flags}")).counts(script.assertions, 0, 0);
    }
}

/// Each function adds the same words in an order of its own, so each word gets a thunk and no longer run repeats.
#[test]
fn thunks_beyond_the_reach_of_a_narrow_jump_go_by_hops() {
    const WORDS: u32 = 257;
    let offset = |word: u32| 1001 + 20 * word;
    let text = "(module (memory 1) (global $base (mut i32) (i32.const 0))
        (func $get (param i32) (result i32) (i32.load (i32.add (global.get $base) (local.get 0))))";
    let mut script = Script { text: text.into(), assertions: 0, memory: vec![0; 1 << 16] };
    for word in 0..WORDS {
        script.store(0, offset(word), 1, 1 + word % 255);
        write!(script.text, r#"(data (i32.const {}) "\{:02x}")"#, offset(word), 1 + word % 255).unwrap();
    }
    let strides = 2..10;
    for stride in strides.clone() {
        let add = |at| format!("(call $get (i32.const {})) i32.add ", offset(at * stride % WORDS));
        let sum = String::from_iter((0..WORDS).map(add));
        script.text += &function(&stride.to_string(), &format!("(global.set $base (local.get 0)) (local.get 1) {sum}"));
    }
    script.text += ")";
    assert!(listing(&script.text).contains("planish.hop."));
    for (stride, address) in strides.flat_map(|stride| [0, 20, 65000].map(|address| (stride, address))) {
        let sum = (0..WORDS).map(|word| script.load(address, offset(word), 4, false)).sum();
        script.expect(&stride.to_string(), address, 0, sum);
    }
    Folder::with("app.wast", &script.text).planish("wast app.wast -t cortex-m0 -Os").counts(script.assertions, 0, 0);
}

/// Only the accessors compare with the limit register, and only the entry sets that.
#[test]
fn the_check_refuses_another_limit_and_an_altered_accessor() {
    let chase = format!("{}(local.get 0){}", "(i32.load ".repeat(100), ")".repeat(100));
    let body = format!("(i32.store (local.get 1) {chase}) (i32.const 0)");
    let folder = Folder::with("app.wat", format!("(module (memory 1) {})", function("f", &body)));
    folder.planish("compile app.wat -t cortex-m0 -Os").exits(0);
    folder.planish("check app.o").exits(0);
    let object = folder.read("app.o");
    let (start, length) =
        object::File::parse(&*object).unwrap().section_by_name(".text").unwrap().file_range().unwrap();
    let forgeries: [[u16; 2]; 3] = [
        [0xfffc, 0xfffd], // the limit's literal
        [0x78d9, 0x7919], // ldrb r1, [r3, #3], with an offset of 4
        [0x70da, 0x711a], // strb r2, [r3, #3], likewise
    ];
    for [old, new] in forgeries.map(|pair| pair.map(u16::to_le_bytes)) {
        let mut forged = object.clone();
        let code = forged[start as usize..][..length as usize].as_chunks_mut().0;
        *code.iter_mut().find(|halfword| **halfword == old).unwrap() = new;
        folder.write("forged.o", forged);
        folder.planish("check forged.o").exits(1).says("isolated");
    }
}

/// The guest compares with a size that is stale, and with one that has wrapped round.
#[test]
fn the_high_word_of_an_address_is_not_taken_for_a_check() {
    let script = r#"(module (memory i64 8 100 (pagesize 1))
         (func (export "f") (param $p i32) (param $n i64) (result i32) (local $old i32)
          (local.set $old (i32.wrap_i64 (memory.size)))
          (drop (memory.grow (local.get $n)))
          (i32.load (i64.or (i64.extend_i32_u (local.get $p))
            (i64.shl (i64.extend_i32_u (i32.lt_u (local.get $old) (local.get $p))) (i64.const 32))))))
        (assert_trap (invoke "f" (i32.const 20) (i64.const 50)) "out of bounds memory access")
        (module (memory i64 20 100 (pagesize 1))
         (func (export "g") (param i64) (result i64) (memory.grow (local.get 0)))
         (func (export "f") (param $p i32) (result i32)
          (drop (i32.load8_u (i64.shl (i64.extend_i32_u (i32.lt_u (i32.sub (i32.wrap_i64 (memory.size)) (i32.const 50)) (local.get $p))) (i64.const 32))))
          (i32.load (i64.extend_i32_u (i32.add (local.get $p) (i32.const 70))))))
        (assert_return (invoke "f" (i32.const -60)) (i32.const 0))"#;
    Folder::with("wide.wast", script).planish("wast wide.wast -t cortex-m0 -Os --memory 100").counts(2, 0, 0);
}
