//! `planish report`.

mod text;

use std::cmp::Reverse;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use planish::tooling::{self, Checks, Compilation, Extras, Usage};
use planish::{Artifacts, Features, Target};
use planish_wasm::{Interface, Memory, MemoryParts, MemoryPlace, Saving};
use serde_json::{Value, json};

use crate::flags::Code;
use crate::{files, progress, terminal};

const EXAMPLES: &str = "\
Examples:
  planish report app.wasm --target cortex-m4f
  planish report app.wasm -t cortex-m3 -Os --guest-stack 4K --memory 8K --json";

/// Above this much RAM for an instance, any saving is suggested. Few microcontrollers can spare more.
const MOST_RAM: u64 = 256 << 10;
/// A saving of this much is suggested however small the instance is.
const LEAST_SAVING: u64 = 32 << 10;
/// One page. A guest in less has been cut to size already.
const LEAST_FOR_SPARSE: u64 = 64 << 10;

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
    interface: &'a Interface,
    /// Its lists are sorted, the largest first.
    usage: Usage,
    ram: Ram,
}

/// The RAM of one instance. On Linux its memories are mappings, which take RAM only where they are used.
struct Ram {
    /// The first memory.
    parts: MemoryParts,
    /// What a sparse memory shares out as it is written. Its parts are then empty.
    sparse: u64,
    other_memories: u64,
    state: u64,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let Arguments { input, .. } = &arguments;
    let options = arguments.code.options(Features::default())?.name(tooling::default_name(input));
    let (target, module) = (options.target(), files::read(input)?);
    let extras = Extras { measures_usage: true, ..Extras::default() };
    let compiled = progress::with_bar(module.len(), options, |options| tooling::compile(&module, &options, extras));
    let Compilation { artifacts, interface, usage, .. } = compiled.with_context(|| input.display().to_string())?;

    let mut usage = usage.expect("it was asked for");
    usage.functions.sort_by_key(|&(_, bytes)| Reverse(bytes));
    usage.data.sort_by_key(|&(_, bytes)| Reverse(bytes));
    usage.checks.sort_by_key(|(_, checks)| Reverse(checks.kept));
    let report = Report { target, artifacts: &artifacts, interface: &interface, usage, ram: Ram::of(&interface) };
    if arguments.json {
        terminal::print_json(&report.json())?;
    } else {
        terminal::print_bytes(report.text(arguments.all).as_bytes())?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Ram {
    fn of(interface: &Interface) -> Ram {
        let sizes = interface.memories.iter().map(|memory| match memory.place {
            MemoryPlace::Fixed { bytes, .. } | MemoryPlace::Growable { capacity: bytes, .. } => (bytes.into(), true),
            MemoryPlace::Sparse(place) => (place.bytes.into(), true),
            MemoryPlace::Mapped { initial, .. } => (initial, false),
            MemoryPlace::Imported { .. } => (0, false),
        });
        let inside: u64 = sizes.clone().filter(|&(_, is_inside)| is_inside).map(|(bytes, _)| bytes).sum();
        let mut parts = interface.memory_parts.unwrap_or_default();
        // Count a mapping's initial size, since its capacity is only reserved address space.
        let sparse = interface.sparse().map_or(0, |place| place.bytes.into());
        parts.heap =
            sizes.clone().next().map_or(0, |(bytes, _)| bytes.saturating_sub(parts.stack + parts.data + sparse));
        let other_memories = sizes.skip(1).map(|(bytes, _)| bytes).sum();
        Ram { parts, sparse, other_memories, state: u64::from(interface.instance_bytes) - inside }
    }

    fn total(&self) -> u64 {
        self.parts.stack + self.parts.data + self.parts.heap + self.sparse + self.other_memories + self.state
    }
}

impl Report<'_> {
    fn code_bytes(&self) -> u64 {
        self.usage.flash_bytes - self.data_bytes()
    }

    fn data_bytes(&self) -> u64 {
        self.usage.data.iter().map(|(_, bytes)| bytes).sum()
    }

    /// The bytes by which the bound on the native stack exceeds the longer of the two reported call chains.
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
        let (total, saving) = (self.ram.total(), self.interface.saving.as_ref());
        let is_too_much = total > MOST_RAM;
        let saving = saving.filter(|saving| !self.target.is_linux() && (is_too_much || saving.bytes >= LEAST_SAVING));
        let suggestion = |saving: &Saving| format!("each instance takes {}K of RAM; {}", total >> 10, saving.advice);
        Vec::from_iter(saving.map(suggestion).into_iter().chain(self.sparse_suggestion()))
    }

    /// What a guest writes shows only when it runs.
    fn sparse_suggestion(&self) -> Option<String> {
        let (total, target) = (self.ram.total(), self.target);
        let run = |size: &str| format!("`planish run -t {target} --sparse {size}` on the module");
        match self.interface.memories[..] {
            [Memory { place: MemoryPlace::Fixed { .. } | MemoryPlace::Growable { .. }, .. }]
                if total >= LEAST_FOR_SPARSE =>
            {
                Some(format!(
                    "--sparse SIZE gives RAM only to what the guest writes, and reads its constants from flash; {} \
                     prints the SIZE that it needs",
                    run("1M")
                ))
            }
            [Memory { place: MemoryPlace::Sparse(_), .. }] => Some(format!(
                "{} prints the SIZE that the run used, and so does {}_peak_ram in a firmware",
                run(&total.to_string()),
                self.interface.name
            )),
            _ => None,
        }
    }

    fn json(&self) -> Value {
        let Report { usage, ram, artifacts, .. } = self;
        let sizes = |items: &[(String, u64)]| {
            items.iter().map(|(name, bytes)| json!({"name": name, "bytes": bytes})).collect::<Value>()
        };
        let frames = |calls: &[(String, u32)]| {
            calls.iter().map(|(name, bytes)| json!({"name": name, "bytes": bytes})).collect::<Value>()
        };
        let counts = |Checks { kept, shared, guard_pages, removed }| {
            json!({
                "kept": kept,
                "shared": shared,
                "guard_pages": guard_pages,
                "removed": removed,
            })
        };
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
                "sparse": ram.sparse,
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
