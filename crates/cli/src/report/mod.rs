//! `planish report`.

mod text;

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use planish::details::{Checks, Usage};
use planish::{Artifacts, Features, Target};
use planish_wasm::{Interface, MemoryParts, MemoryPlace};
use serde_json::{Value, json};

use crate::flags::Code;
use crate::{files, progress};

const EXAMPLES: &str = "\
Examples:
  planish report app.wasm --target cortex-m4f
  planish report app.wasm -t cortex-m3 -Os --guest-stack 4K --memory 8K --json";

/// Few microcontrollers can spare an instance more.
const MOST_RAM: u64 = 256 << 10;
/// A size that is suggested for a guest's stack, and for its heap.
const SUGGESTED: u64 = 4 << 10;
/// What wasm-ld gives a guest by default. Any more below its top is taken for zeroed statics.
const LINKERS_STACK: u64 = 64 << 10;

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The module, as .wasm or .wat
    input: PathBuf,
    /// Print one JSON object, with every function
    #[arg(long)]
    json: bool,
    /// List every function, and not only the largest
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    code: Code,
}

struct Report<'a> {
    target: Target,
    artifacts: &'a Artifacts,
    /// With its lists of functions and data sorted, the dearest first.
    usage: Usage,
    ram: Ram,
}

/// Of one instance. On Linux its memories are addresses, which take RAM only where they are used.
struct Ram {
    /// The first memory.
    parts: MemoryParts,
    other_memories: u64,
    state: u64,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let Arguments { input, .. } = &arguments;
    let options = arguments.code.options(Features::default())?.name(planish::default_name(input)).measure_usage();
    let (target, module) = (options.target(), files::read(input)?);
    let artifacts = progress::with_bar(module.len(), options, |options| planish::compile(&module, &options));
    let artifacts = artifacts.with_context(|| input.display().to_string())?;

    let mut usage = artifacts.usage().expect("the options ask for it").clone();
    usage.functions.sort_by_key(|&(_, bytes)| Reverse(bytes));
    usage.data.sort_by_key(|&(_, bytes)| Reverse(bytes));
    usage.checks.sort_by_key(|(_, checks)| Reverse(checks.kept));
    let report = Report { target, artifacts: &artifacts, usage, ram: Ram::of(artifacts.interface()) };
    let text = if arguments.json { format!("{:#}\n", report.json()) } else { report.text(arguments.all) };
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

impl Ram {
    fn of(interface: &Interface) -> Ram {
        let sizes = interface.memories.iter().map(|memory| match memory.place {
            MemoryPlace::Fixed { bytes, .. } | MemoryPlace::Growable { capacity: bytes, .. } => (bytes.into(), true),
            MemoryPlace::Mapped { initial, .. } => (initial, false),
            MemoryPlace::Imported { .. } => (0, false),
        });
        let inside: u64 = sizes.clone().filter(|&(_, is_inside)| is_inside).map(|(bytes, _)| bytes).sum();
        let mut parts = interface.memory_parts.unwrap_or_default();
        // The room to which a mapping can grow is no measure of anything.
        parts.heap = sizes.clone().next().map_or(0, |(bytes, _)| bytes.saturating_sub(parts.stack + parts.data));
        let other_memories = sizes.skip(1).map(|(bytes, _)| bytes).sum();
        Ram { parts, other_memories, state: u64::from(interface.instance_bytes) - inside }
    }

    fn total(&self) -> u64 {
        self.parts.stack + self.parts.data + self.parts.heap + self.other_memories + self.state
    }
}

impl Report<'_> {
    fn code_bytes(&self) -> u64 {
        self.usage.flash_bytes - self.data_bytes()
    }

    fn data_bytes(&self) -> u64 {
        self.usage.data.iter().map(|(_, bytes)| bytes).sum()
    }

    /// What the bound on the native stack has more than the longer of its chains.
    fn other_stack_bytes(&self) -> u64 {
        let Usage { stack_from_host, stack_past_limit, stack_limit, .. } = &self.usage;
        let sum = |chain: &[(String, u32)]| chain.iter().map(|&(_, bytes)| u64::from(bytes)).sum::<u64>();
        let recursion = if stack_past_limit.is_empty() { 0 } else { u64::from(*stack_limit) + sum(stack_past_limit) };
        u64::from(self.artifacts.stack_bytes).saturating_sub(sum(stack_from_host).max(recursion))
    }

    fn all_checks(&self) -> Checks {
        self.usage.checks.iter().fold(Checks::default(), |sum, (_, own)| Checks {
            kept: sum.kept + own.kept,
            shared: sum.shared + own.shared,
            guard_pages: sum.guard_pages + own.guard_pages,
            removed: sum.removed + own.removed,
        })
    }

    fn suggestions(&self) -> Vec<String> {
        let MemoryParts { stack, data, is_stack_first, is_data_end_known, .. } = self.ram.parts;
        let is_whole_pages = self.ram.total() >= 64 << 10 && stack > 8 * SUGGESTED;
        if self.target.is_linux() || (self.ram.total() <= MOST_RAM && !is_whole_pages) {
            return Vec::new();
        }
        let memory = |stack: u64| {
            format!(
                "--memory {}K",
                (stack + data).div_ceil(SUGGESTED) * SUGGESTED / 1024
                    + SUGGESTED / 1024 * u64::from(data.is_multiple_of(SUGGESTED))
            )
        };
        let size = SUGGESTED >> 10;
        let remedy = match (stack > SUGGESTED, is_stack_first) {
            (true, true) => format!("try --guest-stack {size}K {}", memory(SUGGESTED)),
            (true, false) => {
                let zeroed = if is_data_end_known { 0 } else { stack.saturating_sub(LINKERS_STACK) };
                format!("link the guest with `-z stack-size={SUGGESTED}`, and try {}", memory(SUGGESTED + zeroed))
            }
            (false, _) if self.ram.parts.heap > SUGGESTED => {
                format!("try {}, with as much more as the guest's heap needs", memory(stack))
            }
            (false, _) => "the guest's data, further memories or tables must be made smaller".to_owned(),
        };
        vec![format!("{}K of RAM is more than many microcontrollers have; {remedy}", self.ram.total() >> 10)]
    }

    fn json(&self) -> Value {
        let Report { usage, ram, artifacts, .. } = self;
        let sizes = |items: &[(String, u64)]| {
            items.iter().map(|(name, bytes)| json!({"name": name, "bytes": bytes})).collect::<Value>()
        };
        let frames = |calls: &[(String, u32)]| {
            calls.iter().map(|(name, bytes)| json!({"name": name, "bytes": bytes})).collect::<Value>()
        };
        let counts = |Checks { kept, shared, guard_pages, removed }| json!({"kept": kept, "shared": shared, "guard_pages": guard_pages, "removed": removed});
        let named = |(name, checks): &(String, Checks)| {
            let mut entry = counts(*checks);
            entry["name"] = name.as_str().into();
            entry
        };
        let mut checks = counts(self.all_checks());
        checks["functions"] = usage.checks.iter().map(named).collect();
        json!({
            "target": self.target.name(),
            "flash": {
                "total": usage.flash_bytes,
                "code": self.code_bytes(),
                "data": self.data_bytes(),
                "functions": sizes(&usage.functions),
                "objects": sizes(&usage.data),
            },
            "ram": {
                "total": ram.total(),
                "stack": ram.parts.stack,
                "data": ram.parts.data,
                "heap": ram.parts.heap,
                "other_memories": ram.other_memories,
                "instance": ram.state,
                "data_end_known": ram.parts.is_data_end_known,
            },
            "stack": {
                "bytes": artifacts.stack_bytes,
                "bytes_no_reentry": usage.stack_without_reentry,
                "limit": usage.stack_limit,
                "chain": frames(&usage.stack_from_host),
                "chain_past_limit": frames(&usage.stack_past_limit),
                "other": self.other_stack_bytes(),
            },
            "bounds_checks": checks,
            "suggestions": self.suggestions(),
            "warnings": artifacts.warnings,
            "notes": artifacts.notes,
        })
    }
}
