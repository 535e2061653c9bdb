//! What the command line spells: targets, features, sizes and the arguments of a call.

#![no_main]

#[path = "../../crates/cli/src/size.rs"]
mod size;

use planish::{Features, Target};
use planish_run::Value;
use planish_wasm::ValueType::{ExternRef, F32, F64, FuncRef, I32, I64, V128};

libfuzzer_sys::fuzz_target!(|word: &str| {
    _ = word.parse::<Target>();
    _ = word.parse::<Features>();
    _ = size::size::<u32>(word);
    for ty in [I32, I64, F32, F64, V128, FuncRef, ExternRef] {
        _ = Value::parse(ty, word).map(|value| value.to_string());
    }
});
