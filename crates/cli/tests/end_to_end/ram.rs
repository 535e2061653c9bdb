//! Fitting a stock guest into a small board's RAM: `--guest-stack`, and `--memory` below the declared size.

use planish_bench::cache::Cache;
use planish_bench::rust_toolchain::{Toolchain, WASM};

use crate::c_programs::passes_with;
use crate::support::{Folder, run};

const TARGETS: [&str; 3] = ["cortex-m3", "aarch64-linux", "x86_64-linux"];

const C_GUEST: &str = r#"
static int counts[500];
__attribute__((export_name("tally"))) int tally(int at) {
    volatile char frame[200];
    frame[at] = 1;
    return counts[499] += ++counts[at] + frame[at];
}"#;

const RUST_GUEST: &str = r#"#![no_std]
use core::hint::black_box;

static PRIMES: [u32; 4] = [2, 3, 5, 7];

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}

#[unsafe(no_mangle)]
pub extern "C" fn descend(levels: u32) -> u32 {
    let mut frame = [PRIMES[levels as usize % 4]; 64];
    black_box(&mut frame);
    if levels == 0 { frame[0] } else { descend(levels - 1) + black_box(&frame)[63] }
}
"#;

/// Links `app.wasm` from [`C_GUEST`].
fn link_c(folder: &Folder, flags: &str) {
    folder.write("app.c", C_GUEST);
    folder.run("clang-19", "--target=wasm32 -O2 -c app.c -o guest.o").has_no_warning();
    folder.run("wasm-ld-19", &format!("--no-entry {flags} guest.o -o app.wasm")).has_no_warning();
}

#[test]
fn only_the_addresses_that_are_kept_can_be_reached() {
    passes_with("guest_stack", &[("guest_stack", "app")], "--guest-stack 4K --memory 8K", "");
    passes_with("guest_stack", &[("guest_stack", "app")], "--guest-stack 4K --memory 140K", "-DGROWS");
}

#[test]
fn a_stock_rust_guest_runs_in_8k_and_traps_when_its_stack_overflows() {
    let folder = Folder::with("src/lib.rs", RUST_GUEST);
    folder.write("Cargo.toml", "[package]\nname = \"app\"\nedition = \"2024\"\n[lib]\ncrate-type = [\"cdylib\"]\n");
    let (mut cargo, cache) =
        (folder.command("cargo", &format!("build --release --target {WASM}")), Cache::of_user().unwrap());
    let toolchain = Toolchain::get().unwrap();
    if !toolchain.has_targets {
        toolchain.build_libraries_in(&mut cargo, &cache).unwrap();
    }
    let built = cache.root.join("stock-guest");
    run(cargo.env("CARGO_TARGET_DIR", &built)).exits(0);
    folder.write("app.wasm", std::fs::read(built.join(WASM).join("release/app.wasm")).unwrap());

    folder.planish("report app.wasm -t cortex-m3").says("try --guest-stack 28K --memory 32K (for recursion up to 100");
    folder.planish("run app.wasm -t cortex-m3 --guest-stack 28K --memory 32K --invoke descend -- 99").prints("425\n");
    let refusal = folder.planish("compile app.wasm -t cortex-m3 --memory 8K");
    refusal.exits(1).says("stack pointer starts at 1048576").says("--guest-stack 28K --memory 29K");
    let flags = "--guest-stack 4K --memory 8K";
    let summary = folder.planish(&format!("compile app.wasm -t cortex-m3 {flags}"));
    let ram = summary.exits(0).stderr.split(" bytes of RAM").next().unwrap().rsplit(' ').next().unwrap().parse::<u32>();
    summary.check(
        ram.is_ok_and(|bytes| (8192..8400).contains(&bytes)) && summary.stderr.lines().count() == 1,
        "one line, of about 8 KiB",
    );
    for target in TARGETS {
        folder.planish(&format!("run app.wasm -t {target} {flags} --invoke descend -- 7")).prints("34\n");
        let overflow = folder.planish(&format!("run app.wasm -t {target} {flags} --invoke descend -- 20"));
        overflow.exits(134).says("trap: out of bounds memory access\n  in descend").says("raise --guest-stack");
    }
}

#[test]
fn a_clang_guest_fits_once_it_is_linked_as_the_refusal_says() {
    let folder = Folder::new();
    link_c(&folder, "");
    let refusal = folder.planish("compile app.wasm -t cortex-m3 --memory 8K");
    refusal
        .exits(1)
        .says("8192 bytes")
        .says("stack pointer starts at 68560")
        .says("--memory 67K")
        .says("-z stack-size=4096");
    folder.planish("run app.wasm -t cortex-m3 --memory 67K --invoke tally -- 3").has_no_warning().prints("2\n");
    link_c(&folder, "-z stack-size=4096");
    folder.planish("run app.wasm -t cortex-m3 --memory 8K --invoke tally -- 3").has_no_warning().prints("2\n");
    link_c(&folder, "--export=__data_end");
    folder
        .planish("compile app.wasm -t cortex-m3 --guest-stack 4K")
        .exits(1)
        .says("above its data")
        .says("--stack-first");
    assert_eq!(folder.listing(), "app.c app.wasm guest.o");
}

#[test]
fn a_clang_guest_with_only_zeroed_statics_is_not_taken_to_have_its_stack_first() {
    let source = r#"static int counts[5000];
        __attribute__((export_name("f"))) int f(int at) { volatile int frame[4] = {at}; return ++counts[frame[0]]; }"#;
    let folder = Folder::with("app.c", source);
    let link = |flags: &str| {
        let flags = format!("--target=wasm32 -O2 -nostdlib app.c -o app.wasm -Wl,--no-entry{flags}");
        folder.run("clang-19", &flags).has_no_warning();
    };
    for flags in ["", ",--export=__heap_base"] {
        link(flags);
        folder.planish("compile app.wasm -t cortex-m3 --guest-stack 4K --memory 8K").exits(1).says("above its data");
        folder
            .planish("compile app.wasm -t cortex-m3 --memory 8K")
            .exits(1)
            .says("its zeroed statics and the stack above them end at 86560");
        folder.planish("report app.wasm -t cortex-m3").says("`-z stack-size=4096 --export=__data_end`");
    }
    link(",-z,stack-size=4096");
    folder.planish("run app.wasm -t cortex-m3 --memory 32K --invoke f -- 4999").has_no_warning().prints("1\n");
    link(",--stack-first");
    folder.planish("run app.wasm -t cortex-m3 --guest-stack 4K --memory 32K --invoke f -- 4999").prints("1\n");
}

#[test]
fn zeroed_statics_are_checked_if_the_module_shows_their_end_and_otherwise_warned_of() {
    let folder = Folder::new();
    link_c(&folder, "--stack-first");
    let blind = folder.planish("run app.wasm -t cortex-m3 --guest-stack 1K --memory 2K --invoke tally -- 3");
    blind
        .exits(134)
        .says("warning: the module does not show where its zeroed statics end")
        .says("--export=__heap_base");
    link_c(&folder, "--stack-first --export=__heap_base");
    folder
        .planish("compile app.wasm -t cortex-m3 --guest-stack 1K --memory 2K")
        .exits(1)
        .says("__heap_base is 67536")
        .says("--memory 3K");
    folder
        .planish("run app.wasm -t cortex-m3 --guest-stack 1K --memory 3K --invoke tally -- 3")
        .has_no_warning()
        .prints("2\n");
}

#[test]
fn data_that_does_not_fit_is_refused_and_an_allocator_that_grows_is_warned_of() {
    let folder = Folder::with(
        "app.wat",
        r#"(module (memory 1) (data (i32.const 5000) "x") (func (export "f") (result i32) (memory.grow (i32.const 1))))"#,
    );
    folder
        .planish("compile app.wat -t cortex-m3 --memory 4K")
        .exits(1)
        .says("data ends at 5001")
        .says("the declared 64K");
    folder
        .planish("compile app.wat -t cortex-m3 --memory 5K")
        .exits(0)
        .says("warning: the module's allocator needs memory.grow");
    folder.write("app.wat", r#"(module (memory 1) (data (i32.const 5000) "x"))"#);
    folder.planish("compile app.wat -t cortex-m3 --memory 4K").exits(1).says("--global-base=1024");
    folder.write("app.wat", r#"(module (import "host" "memory" (memory 1)))"#);
    folder.planish("compile app.wat -t cortex-m3 --guest-stack 4K").exits(1).says("no memory of its own");
}

#[test]
fn wasi_sees_the_guests_own_addresses() {
    let folder = Folder::with("app.c", "#include <stdio.h>\nint main(int n, char **words) { puts(words[n - 1]); }");
    folder.run("clang-19", "--target=wasm32-wasi -Wl,--stack-first,-z,stack-size=1000000 app.c -o app.wasm").exits(0);
    for target in TARGETS {
        folder
            .planish(&format!("run app.wasm -t {target} --guest-stack 5000 --memory 200K -- hello"))
            .prints("hello\n");
    }
}
