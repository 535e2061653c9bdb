//! The objects for Linux, as C programs use them.

use planish_wasm::linux;

use crate::c_programs::passes_on_linux;
use crate::support::{Folder, LEVELS, LINUX_TARGETS};

const ONE: &[(&str, &str)] = &[("faults", "app")];
const TWO: &[(&str, &str)] = &[("faults", "app"), ("faults", "other")];

#[test]
fn a_signal_that_is_not_a_guests_fault_goes_to_the_earlier_handler() {
    passes_on_linux("signals", TWO, "--bounds guard", "");
}

#[test]
fn instances_work_on_several_threads_at_once() {
    passes_on_linux("threads", TWO, "", "-pthread");
    passes_on_linux("threads", TWO, "--bounds guard", "-pthread");
}

#[test]
fn a_memory_has_exact_edges_and_is_given_back() {
    passes_on_linux("mapping", ONE, "", "-DBYTES=65536 -DMOST_PAGES=65536");
    passes_on_linux("mapping", ONE, "--bounds guard", "-DBYTES=65536 -DMOST_PAGES=65536");
    passes_on_linux("mapping", ONE, "--bounds guard --memory 200K", "-DBYTES=65536 -DMOST_PAGES=3");
}

#[test]
fn a_memory_of_less_than_a_page_has_exact_edges_and_is_given_back() {
    passes_on_linux("mapping", ONE, "--bounds guard --memory 1001", "-DBYTES=1001 -DMOST_PAGES=1");
    // Whole pages of x86-64, but not of every AArch64.
    passes_on_linux("mapping", ONE, "--bounds guard --memory 24K", "-DBYTES=24576 -DMOST_PAGES=1");
}

#[test]
fn an_object_goes_into_a_shared_library_that_can_be_unloaded() {
    let folder = Folder::new();
    folder.copy("tests/c/faults.wat", "app.wat");
    folder.copy("tests/c/plugin.c", "main.c");
    folder.copy("tests/c/check.h", "check.h");
    for (target, bounds) in LINUX_TARGETS.into_iter().flat_map(|target| [(target, "checked"), (target, "guard")]) {
        folder.planish(&format!("compile app.wat -t {target} --bounds {bounds}")).exits(0);
        folder.cc(target, "-shared -Wl,-z,text,--fatal-warnings app.o -o libapp.so");
        folder.cc(target, "-rdynamic main.c");
        folder.launch(target, "./a.out").prints("ok\n");
    }
}

#[test]
fn a_process_keeps_its_signals_stacks_and_address_space() {
    passes_on_linux("process", &[("process", "app")], "", "-pthread -fexceptions");
}

#[test]
fn a_frame_that_a_thread_has_no_room_for_traps() {
    const VALUES: usize = 5000;
    let loads: String = (0..VALUES).map(|index| format!("(v128.load (i32.const {}))", 16 * index)).collect();
    let folds = "v128.xor ".repeat(VALUES);
    let folder = Folder::new();
    folder.copy("tests/c/large_frame.c", "main.c");
    folder.copy("tests/c/check.h", "check.h");
    for middle in ["", "(if (local.get 0) (then (drop (call 0 (i32.const 0)))))"] {
        folder.write(
            "app.wat",
            format!(
                "(module (memory 2) (func (export \"wide\") (param i32) (result i32)
                   {loads} (i32.store8 (local.get 0) (i32.const 1)) {middle} (v128.load (i32.const 0)) {folds} v128.any_true))"
            ),
        );
        for target in LINUX_TARGETS {
            folder.planish(&format!("compile app.wat -t {target}")).exits(0);
            folder.cc(target, "-pthread main.c app.o");
            folder.launch(target, "./a.out").prints("ok\n");
        }
    }
}

#[test]
fn an_object_keeps_a_programs_branch_protection() {
    let folder = Folder::new();
    folder.copy("tests/c/process.wat", "app.wat");
    folder.copy("tests/c/landing_pads.c", "main.c");
    folder.copy("tests/c/check.h", "check.h");
    for edge in ["start", "end"] {
        let stack_note = ".section .note.GNU-stack, \"\", %progbits";
        folder.write(
            &format!("{edge}.s"),
            format!(".text\n.balign 65536\n.global guest_{edge}\nguest_{edge}:\n{stack_note}\n"),
        );
    }
    for level in LEVELS {
        folder.planish(&format!("compile app.wat -t aarch64-linux {level}")).exits(0);
        folder.run("aarch64-linux-gnu-ld", "-r -z force-bti --fatal-warnings app.o -o kept.o").has_no_warning();
        folder.cc("aarch64-linux", "-static main.c start.s app.o end.s");
        folder.run("qemu-aarch64", "-cpu max a.out").prints("ok\n");
    }

    // Nothing here enforces IBT, so its code is read.
    folder.planish("compile app.wat -t x86_64-linux").exits(0);
    folder.run("x86_64-linux-gnu-readelf", "--notes app.o").says("x86 feature: IBT\n");
    let code = folder.run("x86_64-linux-gnu-objdump", "--disassemble --no-show-raw-insn --no-addresses app.o").stdout;
    for function in ["app_init", "app_call_dispatch", "app.first", "app.fifth"] {
        let (_, body) = code.split_once(&format!("\n<{function}")).unwrap();
        assert!(body.lines().nth(1).unwrap().contains("endbr64"), "{function}");
    }
    assert!(code.contains("notrack"));
}

#[test]
fn a_direct_module_in_a_shared_library_gives_its_memory() {
    let folder = Folder::with(
        "app.wat",
        r#"(module (memory 1) (func (export "put") (i32.store8 (i32.const 3) (i32.const 42))))"#,
    );
    folder
        .write("main.c", "#include \"app.h\"\nint main(void) { return app_init() ? 1 : (put(), *app_memory(3, 1)); }");
    for target in LINUX_TARGETS {
        folder.planish(&format!("compile app.wat -t {target} --abi direct")).exits(0);
        folder.cc(target, "-shared app.o -o libapp.so");
        for position in ["-fPIE -pie", "-fno-PIE -no-pie"] {
            folder.cc(target, &format!("{position} main.c ./libapp.so"));
            folder.launch(target, "./a.out").exits(42);
        }
    }
}

#[test]
fn a_direct_module_may_use_the_names_of_the_c_library() {
    let module = r#"(module (import "env" "sigaction" (func $import (result i32))) (memory 1)
      (func (export "mmap") (result i32) (call $import))
      (func (export "memset") (param i32) (memory.fill (i32.const 0) (i32.const 7) (local.get 0))))"#;
    let folder = Folder::with("app.wat", module);
    let main = "#include \"app.h\"
        int32_t app_sigaction(void) { return 35; }
        int main(void) { return app_init() ? 1 : (app_memset(1000), app_mmap() + *app_memory(999, 1)); }";
    folder.write("main.c", main);
    for target in LINUX_TARGETS {
        folder.planish(&format!("compile app.wat -t {target} --abi direct")).exits(0);
        folder.cc(target, "main.c app.o");
        folder.launch(target, "./a.out").exits(42);
    }
}

#[test]
fn the_default_target_links_with_cc() {
    let folder = Folder::with("app.wat", r#"(module (memory 1) (data (i32.const 3) "*"))"#);
    let main =
        "#include \"app.h\"\nint main(void) { app_instance app; return app_init(&app) ? 1 : *app_memory(&app, 3, 1); }";
    folder.write("main.c", main);
    folder.planish("compile app.wat").exits(0);
    folder.run("cc", "main.c app.o").has_no_warning();
    folder.run("env", "./a.out").exits(42);
}

#[test]
fn an_old_x86_64_gets_an_error_from_init() {
    let folder = Folder::new();
    folder.copy("tests/c/faults.wat", "app.wat");
    let main = "#include <stdio.h>\n#include <string.h>\n#include \"app.h\"
        planish_trap app_import_host_poke(app_instance *app) { return !app; }
        int main(void) {
            app_instance app;
            memset(&app, 0xA5, sizeof app);
            puts(planish_trap_name(app_init(&app)));
            app_deinit(&app);
        }";
    folder.write("main.c", main);
    folder.planish("compile app.wat -t x86_64-linux").exits(0);
    folder.cc("x86_64-linux", "-static main.c app.o");
    for cpu in ["Nehalem", "SandyBridge", "max,-bmi2", "max,-movbe", "max,-xsave"] {
        folder.run("qemu-x86_64", &format!("-cpu {cpu} a.out")).prints("unsupported processor\n");
    }
    folder.run("qemu-x86_64", "-cpu max a.out").prints("no trap\n");
}

#[test]
fn the_systems_headers_agree_with_what_the_code_assumes() {
    macro_rules! constants {
        ($($name:ident)*) => { [$(format!("(uintptr_t){} == {}u", stringify!($name), linux::$name)),*] };
    }
    let constants = constants! {
        PROT_NONE PROT_READ PROT_WRITE MAP_PRIVATE MAP_ANONYMOUS MAP_NORESERVE MAP_FAILED
        RLIMIT_STACK RLIMIT_AS RLIM_INFINITY AT_EXECFN
        SIGBUS SIGSEGV SIG_DFL SIG_IGN SIG_BLOCK SA_SIGINFO SA_ONSTACK SA_NODEFER SA_RESETHAND
    };
    let machines = [
        ("aarch64-linux", planish_aarch64::LINUX, "pc", "regs[28]"),
        ("x86_64-linux", planish_x64::LINUX, "gregs[REG_RIP]", "gregs[REG_R15]"),
    ];
    for (target, port, pc, context) in machines {
        let layouts = [
            format!("sizeof(struct rlimit) == {} && offsetof(struct rlimit, rlim_cur) == 0", linux::RLIMIT_BYTES),
            format!("sizeof(pthread_attr_t) <= {}", linux::THREAD_ATTRIBUTES_BYTES),
            format!("PATH_MAX + 8 <= {}", linux::PATH_TO_STACK_TOP),
            "!pthread_getcpuclockid(pthread_self(), &clock_id)".to_owned(),
            format!("(uint32_t)clock_id == (~(uint32_t)getpid() << 3 | {})", linux::THREAD_CLOCK_KIND),
            format!("sizeof(sigset_t) == {}", linux::SIGSET_BYTES),
            format!("sizeof(pthread_mutex_t) <= {}", linux::MUTEX_BYTES),
            "!memcmp(&mutex, &zeros, sizeof mutex)".to_owned(),
            format!("sizeof(struct sigaction) == {}", linux::SIGACTION_BYTES),
            format!("offsetof(struct sigaction, sa_handler) == {}", linux::SA_HANDLER),
            format!("offsetof(struct sigaction, sa_sigaction) == {}", linux::SA_HANDLER),
            format!("offsetof(struct sigaction, sa_mask) == {}", linux::SA_MASK),
            format!("offsetof(struct sigaction, sa_flags) == {}", linux::SA_FLAGS),
            format!("offsetof(siginfo_t, si_code) == {}", linux::SI_CODE),
            format!("offsetof(siginfo_t, si_addr) == {}", linux::SI_ADDR),
            "SI_USER <= 0 && SI_TKILL <= 0 && SI_QUEUE <= 0 && SEGV_ACCERR > 0".to_owned(),
            format!("offsetof(ucontext_t, uc_mcontext.{pc}) == {}", port.saved_pc),
            format!("offsetof(ucontext_t, uc_mcontext.{context}) == {}", port.saved_context),
        ];
        let headers = [
            "limits",
            "pthread",
            "signal",
            "stddef",
            "stdint",
            "sys/auxv",
            "sys/mman",
            "sys/resource",
            "ucontext",
            "unistd",
        ];
        let includes = headers.map(|header| format!("#include <{header}.h>\n")).concat();
        let checks: String = constants.iter().chain(&layouts).map(|fact| format!("CHECK({fact});\n")).collect();
        let mutexes = "static pthread_mutex_t zeros, mutex = PTHREAD_MUTEX_INITIALIZER;\nstatic clockid_t clock_id;";
        let main =
            format!("{includes}#include \"check.h\"\n{mutexes}\nint main(void) {{\n{checks}return PASS();\n}}\n");
        let folder = Folder::with("main.c", main);
        folder.copy("tests/c/check.h", "check.h");
        folder.cc(target, "-D_GNU_SOURCE main.c");
        folder.launch(target, "./a.out").prints("ok\n");
    }
}
