//! Modules from wasm-smith, under a configuration that changes with the seed.

use anyhow::Result;
use arbitrary::Unstructured;
use fastrand::Rng;
use wasm_smith::{Config, InstructionKind, InstructionKinds, MemoryOffsetChoices};
use wasmparser::{Validator, WasmFeatures};

use crate::{AFTER_EACH_CALL, Program, calls, vectors};

/// Calls and loop iterations that one call from the host may make.
const FUEL: u32 = 200;

pub fn generate(rng: &mut Rng) -> Result<Program> {
    let shares_state = rng.bool();
    let config = config(rng);
    let mut module = wasm_smith::Module::new(config, &mut Unstructured::new(&entropy(rng)))?;
    let fuel = module.ensure_termination(FUEL)?;
    let wasm = module.to_bytes();

    let types = Validator::new_with_features(WasmFeatures::all()).validate_all(&wasm)?;
    let types = types.as_ref();
    // wasm-smith likes a memory of no pages, which few accesses can test.
    if types.memory_count() > 0 && types.memory_at(0).initial == 0 && rng.u8(..8) > 0 {
        return generate(rng);
    }
    let export = |kind: &str, index: u32| format!("  (export \"{kind}{index}\" ({kind} {index}))\n");
    // Functions that stay private are free to be inlined, or to get a convention of their own.
    let last = types.function_count() - 1;
    let functions = (0..=last).filter(|&index| shares_state || index == last || rng.bool());
    let functions: Vec<u32> = functions.collect();
    let mut added: String = functions.iter().map(|&index| export("func", index)).collect();
    if shares_state {
        added.extend((0..types.memory_count()).map(|index| export("memory", index)));
        added.extend((0..types.table_count()).map(|index| export("table", index)));
        added.extend((0..types.global_count()).map(|index| export("global", index)));
    }
    let results: String =
        (0..types.global_count()).map(|index| format!(" {}", types.global_at(index).content_type)).collect();
    let reads: String = (0..types.global_count()).map(|index| format!(" global.get {index}")).collect();
    added += &format!(
        "  (func (export {AFTER_EACH_CALL:?}) (result{results})\n   {reads}\n    i32.const {FUEL} global.set {fuel})\n"
    );

    let mut text = wasmprinter::print_bytes(&wasm)?;
    // wasm-smith leaves these two conversions out when it canonicalizes NaNs.
    for (ty, conversion) in [("f32", "f32.demote_f64"), ("f64", "f64.promote_f32")] {
        text = text.replace(&format!("  {conversion}\n"), &format!("  {conversion} call $canonical_{ty}\n"));
        added += &format!(
            "  (func $canonical_{ty} (param {ty}) (result {ty})\n    \
             (select (local.get 0) ({ty}.const nan) ({ty}.eq (local.get 0) (local.get 0))))\n"
        );
    }
    added += &pin_vector_results(&mut text);
    text.insert_str(text.trim_end().len() - ")".len(), &added);
    let with_type = |&index: &u32| (format!("func{index}"), types[types.core_function_at(index)].unwrap_func());
    Ok(Program {
        wasm: planish::tooling::to_binary(text.as_bytes())?.into_owned(),
        text,
        calls: calls::at_random(rng, &functions.iter().map(with_type).collect::<Vec<_>>()),
    })
}

/// Replaces each vector operator whose result the standard leaves open with a call of a deterministic version. Returns
/// those functions.
fn pin_vector_results(text: &mut String) -> String {
    let conversions = ["f32x4.demote_f64x2_zero", "f64x2.promote_low_f32x4"].map(|op| (op.to_owned(), "X".to_owned()));
    let mut functions = String::new();
    for (operator, mut operands) in vectors::relaxed_operators().into_iter().chain(conversions) {
        let line = format!("  {operator}\n");
        if !text.contains(&line) {
            continue;
        }
        *text = text.replace(&line, &format!("  call ${operator}\n"));
        let mut parameters = String::new();
        for letter in ["X", "Y", "Z"] {
            if operands.contains(letter) {
                parameters += &format!(" (param ${letter} v128)");
                operands = operands.replace(letter, &format!("(local.get ${letter})"));
            }
        }
        let body = vectors::with_fixed_nans(&operator[..5], &format!("({operator} {operands})"), "$X");
        functions += &format!("  (func ${operator}{parameters} (result v128)\n    {body})\n");
    }
    functions
}

/// wasm-smith ends a function's body when it draws a zero, so most modules are made from bytes that have none.
fn entropy(rng: &mut Rng) -> Vec<u8> {
    let length = rng.usize(4 << 10..48 << 10);
    let lowest = u8::from(rng.u8(..4) > 0);
    (0..length).map(|_| rng.u8(lowest..)).collect()
}

fn config(rng: &mut Rng) -> Config {
    use InstructionKind::{Control, Memory, MemoryInt, Numeric, NumericInt, Parametric, Reference, Table, Variable};
    let allow_floats = rng.u8(..3) > 0;
    let (numeric, memory) = if allow_floats { (Numeric, Memory) } else { (NumericInt, MemoryInt) };
    let mut kinds = vec![numeric, Variable, Parametric];
    // Without control instructions a body runs to its end, and keeps many values alive on the way.
    kinds.extend(
        [(memory, 7), (Control, 5), (Table, 3), (Reference, 3)]
            .into_iter()
            .filter_map(|(kind, eighths)| (rng.u8(..8) < eighths).then_some(kind)),
    );
    let simd_enabled = rng.bool();
    kinds.extend(simd_enabled.then_some(if allow_floats {
        InstructionKind::Vector
    } else {
        InstructionKind::VectorInt
    }));
    let (functions, memories) = (rng.usize(1..=8), [1, 1, 1, 1, 2, 3][rng.usize(..6)]);
    // Every memory is hashed after each call.
    let memory_bytes = if memories > 1 { 1 << 16 } else { 3 << 16 };
    // Most vector instructions become many on a core without vectors.
    let lengths = if simd_enabled { [30, 100, 200, 600] } else { [50, 300, 1000, 3000] };
    Config {
        allowed_instructions: InstructionKinds::new(&kinds),
        allow_floats,
        canonicalize_nans: true,
        // Otherwise most calls would end at their first access to memory, as its address is random.
        disallow_traps: rng.u8(..8) < 5,
        allow_start_export: rng.u8(..8) == 0,
        max_instructions: lengths[rng.usize(..4)],
        min_types: 1,
        max_types: 8,
        min_funcs: functions,
        max_funcs: functions,
        min_globals: rng.usize(..6),
        max_globals: 12,
        max_imports: 0,
        max_exports: 0,
        min_memories: memories * u32::from(rng.u8(..8) > 0),
        max_memories: memories as usize,
        max_memory32_bytes: memory_bytes,
        max_memory64_bytes: memory_bytes.into(),
        memory_max_size_required: true,
        memory_offset_choices: MemoryOffsetChoices(90, 9, 1),
        max_data_segments: 4,
        min_tables: rng.u32(..2),
        max_tables: 3,
        max_table_elements: 64,
        table_max_size_required: true,
        max_element_segments: 4,
        max_elements: 16,
        bulk_memory_enabled: rng.bool(),
        simd_enabled,
        relaxed_simd_enabled: simd_enabled && rng.bool(),
        memory64_enabled: rng.u8(..3) == 0,
        custom_page_sizes_enabled: rng.u8(..3) == 0,
        tail_call_enabled: rng.bool(),
        extended_const_enabled: rng.bool(),
        wide_arithmetic_enabled: rng.bool(),
        compact_imports_enabled: false,
        exceptions_enabled: false,
        gc_enabled: false,
        threads_enabled: false,
        ..Config::default()
    }
}
