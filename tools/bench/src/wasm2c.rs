//! The two routes through wasm2c and clang.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use regex_lite::{Captures, Regex};

use crate::c_guest::compiler_at;
use crate::cache::Cache;
use crate::core::Core;
use crate::firmware::harness;
use crate::host::{Call, command, read, read_text};
use crate::program::{Level, NativeBuild};

pub struct Built {
    pub object: PathBuf,
    /// The route's header for the harness.
    pub glue: String,
    /// From module to object, unless the object came from the cache.
    pub seconds: Option<f64>,
}

/// A text of wasm2c's output, and what takes its place.
type Edit = (&'static str, &'static str);

/// Later versions of wasm2c put no barrier after each load when they check bounds.
const PLAIN_EDITS: &[Edit] = &[("#define wasm_asm __asm__", "#define wasm_asm(...)")];

/// Every advantage for LLVM: a memory of constant size, its base in a register, exact 32-bit checks.
/// The parameter `instance` becomes the memory's base, and the instance a global.
const TUNED_EDITS: &[Edit] = &[
    ("#include \"app.h\"", "#include \"app.h\"\nextern Z_app_instance_t app;"),
    ("name(wasm_rt_memory_t* mem, u64 addr", "__attribute__((always_inline)) name(void* mem, u32 addr, u32 offset"),
    ("&mem->data[addr]", "((u8*)mem + addr + offset)"),
    (
        "#define MEMCHECK(mem, a, t) RANGE_CHECK(mem, a, sizeof(t))",
        "#define MEMCHECK(mem, a, t) if (UNLIKELY(a > MEMORY_BYTES - offset - sizeof(t))) TRAP(OOB);",
    ),
    ("instance->", "app."),
];
const ACCESS: &str = r"\(&app\.w2c_memory, \(u64\)\((\w+)\)(?: \+ (\d+)u?)?";
const CALLEE_INSTANCE: &str = r"app\.w2c_T0.data\[\w+\].module_instance";

pub fn build(cache: &Cache, entry: &str, wasm: &Path, core: Core, level: Level, tuned: bool) -> Result<Built> {
    let module = read(wasm)?;
    let memory = memory_bytes(&module)?;
    let mut compiler = format!("{} -fshort-enums -c", compiler_at(core.native(NativeBuild::Clang), level));
    if tuned {
        compiler += &format!(" -DWASM_RT_USE_STACK_DEPTH_COUNT=0 -DMEMORY_BYTES={memory}u");
    }
    let mut seconds = None;
    let inputs = (module, &compiler, PLAIN_EDITS, TUNED_EDITS, ACCESS, CALLEE_INSTANCE);
    let folder = cache.entry(entry, inputs, |folder| {
        let source = folder.join("app.c");
        let began = Instant::now();
        command("wasm2c -n app").arg(wasm).writing(&source).call()?;
        let translating = began.elapsed();
        let plain = edit(read_text(&source)?, PLAIN_EDITS)?;
        fs::write(&source, if tuned { tune(plain)? } else { plain })?;
        // The rest of /usr/include is the host's C library.
        fs::copy("/usr/include/wasm-rt.h", folder.join("wasm-rt.h"))?;
        let began = Instant::now();
        command(&compiler).arg(&source).writing(folder.join("app.o")).call()?;
        seconds = Some((translating + began.elapsed()).as_secs_f64());
        Ok(())
    })?;
    let argument = if tuned { "(void *)memory" } else { "&app" };
    let glue = format!("#define MEMORY_BYTES {memory}\n#define ARGUMENT {argument}\n{}", harness("wasm2c.h")?);
    Ok(Built { object: folder.join("app.o"), glue, seconds })
}

fn edit(source: String, edits: &[Edit]) -> Result<String> {
    edits.iter().try_fold(source, |source, (old, new)| {
        ensure!(source.contains(old), "wasm2c's output is not that of wabt 1.0.32: it lacks `{old}`");
        Ok(source.replace(old, new))
    })
}

fn tune(source: String) -> Result<String> {
    let source = edit(source, TUNED_EDITS)?;
    let source = Regex::new(ACCESS)?.replace_all(&source, |access: &Captures| {
        format!("(instance, {}, {}u", &access[1], access.get(2).map_or("0", |offset| offset.as_str()))
    });
    Ok(Regex::new(CALLEE_INSTANCE)?.replace_all(&source, "instance").into_owned())
}

fn memory_bytes(module: &[u8]) -> Result<u64> {
    for payload in wasmparser::Parser::new(0).parse_all(module) {
        if let wasmparser::Payload::MemorySection(memories) = payload?
            && let Some(memory) = memories.into_iter().next()
        {
            return Ok(memory?.initial << 16);
        }
    }
    bail!("the module defines no memory")
}
