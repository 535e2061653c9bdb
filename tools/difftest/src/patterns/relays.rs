//! Functions with many parameters of every type, which hand them on to each other in tail calls.

use fastrand::Rng;

use super::expressions::Int;
use super::{Writer, get, word};

/// The types of a relay's parameters after the first, which counts the calls that are left.
pub type Signature = Vec<&'static str>;

pub fn signatures(rng: &mut Rng, has_vectors: bool) -> Vec<Signature> {
    let types = &["i32", "i32", "i64", "f32", "f64", "v128"][..5 + usize::from(has_vectors)];
    let count = rng.usize(1..=3);
    let signature = |_| {
        // Parameters of few types use up one class of registers.
        let (few, length) = ([(); 3].map(|()| types[rng.usize(..types.len())]), [2, 6, 12, 22][rng.usize(..4)]);
        (0..rng.usize(length / 2..=length)).map(|_| few[rng.usize(..3)]).collect()
    };
    (0..count).map(signature).collect()
}

/// A value of this type that is made from an i64, and is no NaN.
fn from_wide(ty: &str, wide: &str) -> String {
    match ty {
        "i32" => format!("(i32.wrap_i64 {wide})"),
        "i64" => wide.to_owned(),
        "v128" => format!("(i64x2.replace_lane 1 (i32x4.splat (i32.wrap_i64 {wide})) {wide})"),
        _ => format!("({ty}.convert_i64_s {wide})"),
    }
}

fn to_wide(ty: &str, value: &str) -> String {
    match ty {
        "i32" => format!("(i64.extend_i32_u {value})"),
        "f32" => format!("(i64.extend_i32_u (i32.reinterpret_f32 {value}))"),
        "f64" => format!("(i64.reinterpret_f64 {value})"),
        "v128" => format!("(i64.sub (i64x2.extract_lane 0 {value}) (i64x2.extract_lane 1 {value}))"),
        _ => value.to_owned(),
    }
}

/// The relays, and the table through which some reach the others.
pub fn functions(rng: &mut Rng, relays: &[Signature]) -> String {
    let (mut text, mut elements) = (String::new(), String::new());
    for (index, signature) in relays.iter().enumerate() {
        let parameters = || signature.iter().enumerate().map(|(at, &ty)| (ty, format!("(local.get {})", at + 1)));
        let sum = parameters().fold("(global.get $wide)".to_owned(), |sum, (ty, value)| {
            format!("(i64.add (i64.rotl {sum} (i64.const 5)) {})", to_wide(ty, &value))
        });
        let next = rng.usize(..relays.len());
        // Most arguments are parameters in other places, which may be those that other arguments go to.
        let argument = |&wanted: &&str| {
            let alike = parameters().filter(|&(ty, _)| ty == wanted).map(|(_, value)| value);
            let made = from_wide(wanted, &format!("(i64.add (global.get $wide) (i64.const {}))", rng.u8(..)));
            let mut choices = Vec::from_iter(alike.chain([made]));
            format!(" {}", choices.swap_remove(rng.usize(..choices.len())))
        };
        let arguments: String = relays[next].iter().map(argument).collect();
        let arguments = format!("(i32.sub (local.get 0) (i32.const 1)){arguments}");
        let call = match rng.u8(..8) {
            0 => format!("(call $relay{next} {arguments})"),
            1..4 => format!("(return_call_indirect $relays (type $relay{next}) {arguments} (i32.const {next}))"),
            _ => format!("(return_call $relay{next} {arguments})"),
        };
        text += &format!(
            "  (type $relay{index} (func (param i32 {}) (result i32)))\n  (func $relay{index} (type $relay{index})
    (global.set $wide {sum})
    (if (i32.eqz (local.get 0)) (then (return (i32.wrap_i64 (global.get $wide)))))
    {call})\n",
            signature.join(" ")
        );
        elements += &format!(" $relay{index}");
    }
    // The calls through a table that the host may change stay indirect.
    let export = if rng.bool() { " (export \"relays\")" } else { "" };
    text + &format!("  (table $relays{export} funcref (elem{elements}))\n")
}

impl Writer<'_> {
    /// The target and the arguments of a call.
    pub(super) fn relay(&mut self) -> String {
        let module = self.module;
        let index = self.rng.usize(..module.relays.len());
        let argument = |&ty: &&str| match ty {
            "v128" => format!(" {}", self.vector(0)),
            "i32" => format!(" {}", self.leaf(Int::I32)),
            _ => format!(" {}", from_wide(ty, &self.leaf(Int::I64))),
        };
        let arguments: String = module.relays[index].iter().map(argument).collect();
        format!("$relay{index} (i32.and {} {}){arguments}", get("$n"), word(7))
    }
}
