//! Numbers a module's counters, and computes its key. Both are part of the stored format, so they depend on the module's
//! operators alone, and not on which of them the translator finds reachable.

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use wasmparser::Operator;

use crate::Error;
use crate::module::{Code, Module};

pub struct Survey {
    /// A hash of the module's code.
    pub(crate) key: u32,
    pub(crate) counters: u32,
    /// For each function that has a body, the counter of its calls. Those of its branches follow.
    pub(crate) first_counters: Vec<u32>,
}

impl Survey {
    pub(crate) fn of(module: &Module) -> Result<Survey, Error> {
        let functions: Vec<_> = module.code.par_iter().map(survey_function).collect();
        let (mut key, mut counters, mut first_counters) = (crc32fast::Hasher::new(), 0, Vec::new());
        for function in functions {
            let (own_key, own_counters) = function?;
            key.combine(&own_key);
            first_counters.push(counters);
            counters += own_counters;
        }
        Ok(Survey { key: key.finalize(), counters, first_counters })
    }

    /// How many counters an operator has: one for each way that it can go.
    pub(crate) fn counters_of(operator: &Operator) -> Result<u32, Error> {
        Ok(match operator {
            Operator::If { .. } | Operator::BrIf { .. } | Operator::BrOnNull { .. } | Operator::BrOnNonNull { .. } => 2,
            Operator::BrTable { targets } => {
                let depths = targets.targets().chain([Ok(targets.default())]);
                depths.collect::<Result<FxHashSet<u32>, _>>()?.len() as u32
            }
            _ => 0,
        })
    }
}

/// Linkers pad their numbers and assemblers do not, and some drop an empty `else`. The key sees neither difference.
fn survey_function(code: &Code) -> Result<(crc32fast::Hasher, u32), Error> {
    let (bytes, start) = (code.body.as_bytes(), code.body.range().start);
    let (mut operators, mut counters, mut follows_else) = (code.body.get_operators_reader()?, 1, false);
    let mut canonical = Vec::with_capacity(4 * bytes.len());
    while !operators.eof() {
        let (operator, offset) = operators.read_with_offset()?;
        let encoded = &bytes[(offset - start) as usize..(operators.original_position() - start) as usize];
        counters += Survey::counters_of(&operator)?;
        if follows_else && matches!(operator, Operator::End) {
            canonical.pop();
        }
        follows_else = matches!(operator, Operator::Else);
        let (opcode, immediates) = encoded.split_at(1);
        canonical.extend(opcode);
        match operator {
            Operator::Block { .. } | Operator::Loop { .. } | Operator::If { .. } | Operator::Try { .. } => {}
            Operator::I32Const { value } => canonical.extend(value.to_le_bytes()),
            Operator::I64Const { value } => canonical.extend(value.to_le_bytes()),
            Operator::F32Const { .. } | Operator::F64Const { .. } => canonical.extend(immediates),
            Operator::V128Const { value } => canonical.extend(value.bytes()),
            _ => canonical.extend(unsigned_numbers(immediates).flat_map(u64::to_le_bytes)),
        }
    }
    let mut key = crc32fast::Hasher::new();
    key.update(&canonical);
    Ok((key, counters))
}

/// Reads bytes as a run of LEB128 numbers.
fn unsigned_numbers(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let value = |number: &[u8]| number.iter().rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f));
    bytes.split_inclusive(|&byte| byte < 0x80).map(value)
}
