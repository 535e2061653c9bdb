//! Every integer operator is proved: alone, with constants at the edges of the immediates, and in each folded form.

use planish::{Abi, OptLevel};
use planish_verify::Verdict;

use super::{options, verdicts};

const TYPES: [(&str, u32); 2] = [("i32", 32), ("i64", 64)];
const LOGIC: [&str; 5] = ["add", "sub", "and", "or", "xor"];
const SHIFTS: [&str; 5] = ["shl", "shr_u", "shr_s", "rotl", "rotr"];
const DIVISIONS: [&str; 4] = ["div_u", "div_s", "rem_u", "rem_s"];
const COMPARISONS: [&str; 10] = ["eq", "ne", "lt_s", "lt_u", "gt_s", "gt_u", "le_s", "le_u", "ge_s", "ge_u"];

/// On both sides of the limits of 3, 8, 12 and 16 bits and of the sign, and each kind of modified immediate.
const EDGES: [i64; 26] = [
    0,
    1,
    7,
    8,
    255,
    256,
    257,
    4095,
    4096,
    4097,
    0xffff,
    0x1_0001,
    0xff_00ff,
    0xff00_ff00,
    0x5555_5555,
    0xff00_0000,
    0x7fff_ffff,
    0x8000_0000,
    -1,
    -7,
    -8,
    -255,
    -256,
    -257,
    -4095,
    -4097,
];
const WIDE_EDGES: [i64; 9] = [0, 255, -256, 0xffff_ffff, 1 << 32, 0x1_0000_0101, -1, i64::MAX, i64::MIN];

fn edges(width: u32) -> &'static [i64] {
    if width == 32 { &EDGES } else { &WIDE_EDGES }
}

/// Functions of `x`, `y` and `z`. In their text, `T` is the type of those.
#[derive(Default)]
struct Functions(Vec<String>);

impl Functions {
    fn add(&mut self, ty: &str, result: &str, body: &str) {
        let text = format!("(param T T T) (result {result}) {body}");
        let named = ["x", "y", "z"]
            .iter()
            .zip(0..)
            .fold(text, |text, (name, at)| text.replace(&format!("${name}"), &format!("(local.get {at})")));
        self.0.push(named.replace('T', ty));
    }

    fn prove(&self, abi: Abi, level: OptLevel, target: &str) {
        let functions: String =
            (0..).zip(&self.0).map(|(index, text)| format!("(func (export \"f{index}\") {text})\n")).collect();
        let verdicts = verdicts(
            &format!("(module (memory 1) (global (mut i64) (i64.const 0)) {functions})"),
            &options(target).abi(abi).opt_level(level),
        );
        assert_eq!(verdicts.len(), self.0.len());
        let unproved =
            self.0.iter().zip(verdicts).filter(|(_, (_, verdict))| !matches!(verdict, Verdict::Proved { .. }));
        let unproved: Vec<String> = unproved.map(|(text, (_, verdict))| format!("{text}: {verdict:?}")).collect();
        assert!(unproved.is_empty(), "{abi:?} {level:?} {target}:\n{}", unproved.join("\n"));
        println!("{} functions proved", self.0.len());
    }

    fn prove_as_usual(&self) {
        self.prove(Abi::Direct, OptLevel::Speed, "cortex-m4");
    }
}

#[test]
fn each_operator_alone() {
    let mut all = Functions::default();
    for (ty, width) in TYPES {
        LOGIC
            .iter()
            .chain(&SHIFTS)
            .chain(&DIVISIONS)
            .chain(&["mul"])
            .for_each(|op| all.add(ty, "T", &format!("(T.{op} $x $y)")));
        COMPARISONS.iter().for_each(|op| all.add(ty, "i32", &format!("(T.{op} $x $y)")));
        ["clz", "ctz", "popcnt", "extend8_s", "extend16_s"]
            .iter()
            .for_each(|op| all.add(ty, "T", &format!("(T.{op} $x)")));
        all.add(ty, "i32", "(T.eqz $x)");
        all.add(ty, "T", "(select $x $y (T.eqz $z))");
        for bits in [8, 16, 32].into_iter().filter(|&bits| bits < width) {
            ["s", "u"].iter().for_each(|sign| all.add("i32", ty, &format!("({ty}.load{bits}_{sign} $x)")));
            all.add(ty, "", &format!("(T.store{bits} (T.eqz $x) $y)"));
        }
        all.add("i32", ty, &format!("({ty}.load $x)"));
        all.add("i32", "", &format!("({ty}.store $x ({ty}.load $y))"));
    }
    ["s", "u"].iter().for_each(|sign| all.add("i32", "i64", &format!("(i64.extend_i32_{sign} $x)")));
    all.add("i64", "i64", "(i64.extend32_s $x)");
    all.add("i64", "i32", "(i32.wrap_i64 $x)");
    all.add("i64", "T T", "(i64.add128 $x $y $z $x)");
    all.add("i64", "T T", "(i64.sub128 $x $y $z $x)");
    ["s", "u"].iter().for_each(|sign| all.add("i64", "T T", &format!("(i64.mul_wide_{sign} $x $y)")));
    all.prove(Abi::Direct, OptLevel::Size, "cortex-m3");
    all.prove(Abi::Instance, OptLevel::Speed, "cortex-m4f");
}

#[test]
fn each_shift_at_each_count() {
    let mut all = Functions::default();
    for ((ty, width), op) in TYPES.into_iter().flat_map(|ty| SHIFTS.map(|op| (ty, op))) {
        (0..=width + 1).for_each(|count| all.add(ty, "T", &format!("(T.{op} $x (T.const {count}))")));
    }
    all.prove_as_usual();
}

#[test]
fn each_operator_at_the_edges_of_the_immediates() {
    let mut all = Functions::default();
    for (ty, edge) in TYPES.into_iter().flat_map(|(ty, width)| edges(width).iter().map(move |edge| (ty, edge))) {
        LOGIC.iter().chain(&["mul"]).for_each(|op| all.add(ty, "T", &format!("(T.{op} $x (T.const {edge}))")));
        COMPARISONS.iter().for_each(|op| all.add(ty, "i32", &format!("(T.{op} $x (T.const {edge}))")));
        all.add(ty, "T", &format!("(T.sub (T.const {edge}) $x)"));
    }
    for offset in [0, 31, 32, 124, 128, 255, 256, 4095, 4096, 65532, 65533] {
        all.add("i32", "T", &format!("(T.load offset={offset} $x)"));
        all.add("i32", "", &format!("(T.store8 offset={offset} $x $y)"));
        all.add("i32", "T", &format!("(T.load16_s (T.const {offset}))"));
    }
    all.prove_as_usual();
}

#[test]
fn division_by_constants() {
    let mut all = Functions::default();
    // Each kind of reciprocal: with and without a shift, with a bit too many, and with a top bit that is set.
    let divisors: [i64; 11] = [0, 1, -1, 2, 16, -16, 3, 7, 10, -10, 1_000_000_007];
    for (op, (ty, width)) in DIVISIONS.into_iter().flat_map(|op| TYPES.map(|ty| (op, ty))) {
        let wide = [1 << 40, 1_000_000_000_001].into_iter().filter(|_| width == 64);
        divisors.into_iter().chain(wide).for_each(|it| all.add(ty, "T", &format!("(T.{op} $x (T.const {it}))")));
    }
    all.prove_as_usual();
}

/// The rules that split an i64 are proved from their text. These expansions are written in Rust.
#[test]
fn each_expansion_of_an_i64_into_a_pair() {
    let mut all = Functions::default();
    for offset in [0, 1, 4092, 65528] {
        for load in ["load", "load8_s", "load8_u", "load16_s", "load16_u", "load32_s", "load32_u"] {
            all.add("i32", "i64", &format!("(i64.{load} offset={offset} $x)"));
        }
        for store in ["store", "store8", "store16", "store32"] {
            all.add("i64", "", &format!("(i64.{store} offset={offset} (i32.wrap_i64 $x) $y)"));
        }
    }
    for body in [
        "(global.get 0) (global.set 0 $x)",
        "(T.popcnt $x)",
        "(T.rem_u $x $y)",
        "(T.rem_s $x $y)",
        "(i64.extend_i32_u (i32.rem_u (i32.wrap_i64 $x) (i32.wrap_i64 $y)))",
        "(i64.extend_i32_s (i32.rem_s (i32.wrap_i64 $x) (i32.wrap_i64 $y)))",
        // The parameters of blocks, and of functions in registers and on the stack.
        "(if (result T) (T.eqz $z) (then (global.set 0 $y) $x) (else (T.load (i32.const 8))))",
        "$x $y (block (param T T) (result T T) (br_if 0 (T.eqz $z)) (global.set 0) $z) (T.sub)",
        "(call 0 $z (i32.const 5) $y $x $y $z)",
    ] {
        all.add("i64", "T", body);
    }
    all.0.insert(
        0,
        "(param i64 i32 i64 i64 i64 i64) (result i64) (i64.store (local.get 1) (local.get 4)) (global.set 0 (local.get 5))
         (i64.sub (local.get 0) (i64.xor (local.get 2) (local.get 3)))"
            .to_owned(),
    );
    all.prove(Abi::Instance, OptLevel::None, "cortex-m3");
    all.prove_as_usual();
}

#[test]
fn each_folded_form() {
    let mut all = Functions::default();
    for (op, shift) in LOGIC.into_iter().flat_map(|op| ["shl", "shr_u", "shr_s", "rotr"].map(|shift| (op, shift))) {
        (1..32).for_each(|count| all.add("i32", "T", &format!("(T.{op} $x (T.{shift} $y (T.const {count})))")));
        all.add("i32", "T", &format!("(T.{op} (T.{shift} $y (T.const 3)) $x)"));
    }
    for (ty, _) in TYPES {
        for op in COMPARISONS {
            all.add(ty, "T", &format!("(select $y $z (T.{op} $x $y))"));
            all.add(ty, "T", &format!("(if (T.{op} $x (T.shl $y (T.const 2))) (then unreachable)) $z"));
            all.add(ty, "T", &format!("(select $y $z (T.{op} (T.sub $x $y) (T.const 0)))"));
        }
        for body in [
            "(T.and $x (T.xor $y (T.const -1)))",
            "(T.or $x (T.xor $y (T.const -1)))",
            "(T.xor (T.shl $x (T.const 5)) (T.const -1))",
            "(T.add (T.mul $x $y) $z)",
            "(T.sub $z (T.mul $x $y))",
            "(T.mul (T.extend16_s $x) (T.extend16_s $y))",
            "(T.add $z (T.mul (T.extend16_s $x) (T.extend16_s $y)))",
            "(T.add $x (T.extend8_s $y))",
            "(T.add $x (T.extend16_s $y))",
            "(T.add $x (T.and $y (T.const 0xff)))",
            "(T.add $x (T.and (T.shr_u $y (T.const 8)) (T.const 0xffff)))",
            "(T.extend8_s (T.shr_u $x (T.const 16)))",
            "(T.and (T.shr_u $x (T.const 5)) (T.const 0x7ff))",
            "(T.shr_s (T.shl $x (T.const 3)) (T.const 9))",
            "(T.or (T.and $x (T.const -4081)) (T.shl (T.and $y (T.const 0xff)) (T.const 4)))",
            "(select $y $z (T.eqz (T.and $x (T.const 0x40))))",
            "(select $y $z (T.eqz (T.add $x $y)))",
            "(select (T.sub (T.const 0) $x) $x (T.lt_s $x (T.const 0)))",
            "(local.set 0 (select (T.const 127) $x (T.gt_s $x (T.const 127)))) (select (T.const -128) $x (T.lt_s $x (T.const -128)))",
            "(local.set 0 (select (T.const 255) $x (T.gt_s $x (T.const 255)))) (select (T.const 0) $x (T.lt_s $x (T.const 0)))",
        ] {
            all.add(ty, "T", body);
        }
    }
    for sign in ["s", "u"] {
        let product = format!("(i64.mul (i64.extend_i32_{sign} $x) (i64.extend_i32_{sign} $y))");
        all.add("i32", "i64", &product);
        all.add("i32", "i32", &format!("(i32.wrap_i64 (i64.shr_u {product} (i64.const 32)))"));
        all.add("i32", "i64", &format!("(i64.add {product} (i64.load (i32.const 8)))"));
        all.add("i32", "i64", &format!("(i64.add (i64.add {product} (i64.extend_i32_u $z)) (i64.extend_i32_u $x))"));
    }
    all.add(
        "i32",
        "T",
        "(T.or (T.rotr (T.and $x (T.const 0xff00ff)) (T.const 8)) (T.and (T.rotr $x (T.const 24)) (T.const 0xff00ff)))",
    );
    (0..4)
        .for_each(|count| all.add("i32", "T", &format!("(T.load (T.shl (T.and $x (T.const 255)) (T.const {count})))")));
    all.prove_as_usual();
}
