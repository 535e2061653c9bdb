//! The bindings and the loader on RISC-V.

use std::fs;

use planish::Options;
use planish_bench::cache::Cache;
use planish_bench::host::{Call, command, repository};
use planish_bench::rust_toolchain::Toolchain;

use super::Crate;
use super::firmware::root;

const TRIPLE: &str = "riscv32imc-unknown-none-elf";

/// `add` gives the word at an address, plus a constant.
fn module(addend: u32) -> String {
    format!(
        r#"(module (memory 1) (data (i32.const 1) "\28")
            (func (export "add") (param i32) (result i32) (i32.add (i32.load (local.get 0)) (i32.const {addend}))))"#
    )
}

fn with_bindings() -> Crate {
    let (folder, small) = (Crate::new(), |options: Options| options.memory(1024));
    folder.script(TRIPLE, "app", &module(1), small).unwrap();
    let (job, path) = folder.job(TRIPLE, "plugin", &module(0));
    job.host(&path, true, |options| options).unwrap();
    for (name, addend) in [("first", 2), ("second", 3)] {
        let (job, path) = folder.job(TRIPLE, name, &module(addend));
        job.image(&path, |options| small(options).certificate(true)).unwrap();
    }
    folder
}

/// The triple has no Zifencei, so the assembler must be told of it. This needs no `core`.
#[test]
fn the_loaders_fence_assembles() {
    let folder = with_bindings();
    let bindings = fs::read_to_string(folder.0.path().join("plugin.rs")).unwrap();
    let fence =
        bindings.lines().find(|line| line.contains("fence.i")).unwrap().replace("core::arch::asm", "global_asm");
    let bare =
        "#![feature(no_core, rustc_attrs)] #![no_core] #[rustc_builtin_macro] macro_rules! global_asm { () => {} }";
    fs::write(folder.0.path().join("fence.rs"), format!("{bare}\n{fence}")).unwrap();
    let mut rustc = command(&format!("rustc --target {TRIPLE} --crate-type lib --emit obj fence.rs"));
    rustc.env("RUSTC_BOOTSTRAP", "1").current_dir(&folder.0).call().unwrap();
    let object = fs::read(folder.0.path().join("fence.o")).unwrap();
    assert!(object.windows(4).any(|bytes| bytes == 0x0000_100f_u32.to_le_bytes()));
}

#[test]
#[ignore = "it builds `core` for one more target, which takes a minute"]
fn a_firmware_calls_an_object_and_checks_and_runs_images_in_ram() {
    let folder = with_bindings();
    let manifest = format!(
        "[package]\nname = \"riscv\"\nedition = \"2024\"\n[profile.release]\npanic = \"abort\"\n[lib]\npath = \"main.rs\"\n\
         crate-type = [\"staticlib\"]\n[dependencies]\nplanish-device = {{ path = {:?} }}",
        repository("crates/device")
    );
    fs::write(folder.0.path().join("Cargo.toml"), manifest).unwrap();
    fs::write(folder.0.path().join("main.rs"), format!("#![no_std]\n{}", root(&["board"], &["reloaded"]))).unwrap();
    let write = "#include \"start.h\"\n\
                 int write(int fd, const char *text, size_t count) { while (count--) put_char(*text++); return fd; }";
    fs::write(folder.0.path().join("write.c"), write).unwrap();

    let cache = Cache::of_user().unwrap();
    let mut cargo = command(&format!("cargo rustc --release --target {TRIPLE} -- -Dwarnings -L."));
    Toolchain::get().unwrap().build_libraries_in(&mut cargo, &cache).unwrap();
    let (built, example) = (cache.root.join("bindings"), repository("examples/riscv-firmware"));
    cargo.env("CARGO_TARGET_DIR", &built).env("OUT_DIR", folder.0.path());
    cargo.current_dir(&folder.0).call().unwrap_or_else(|error| panic!("{error:#}"));
    let mut link =
        command("clang-19 --target=riscv32-unknown-elf -march=rv32imc -ffreestanding -nostdlib -fuse-ld=lld");
    link.args(["-Wl,--gc-sections", "write.c", "-I"]).arg(&example).arg("-T").arg(example.join("board.ld"));
    link.args([example.join("start.c"), built.join(TRIPLE).join("release/libriscv.a")]);
    link.current_dir(&folder.0).call().unwrap();
    let mut qemu =
        command("timeout 60 qemu-system-riscv32 -M virt -bios none -display none -serial stdio -kernel a.out");
    assert_eq!(qemu.current_dir(&folder.0).call().unwrap(), "ok\n");
    assert!(
        command("llvm-objdump-19 -d --mattr=+zifencei a.out")
            .current_dir(&folder.0)
            .call()
            .unwrap()
            .contains("fence.i")
    );
}
