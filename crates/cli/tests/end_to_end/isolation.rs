//! `planish check`, on sound objects and on ones that were changed.

use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol, elf};

use crate::support::{Folder, LINUX_TARGETS};

const TARGETS: [&str; 3] = ["cortex-m4f", "aarch64-linux", "x86_64-linux"];
const CERTIFICATE: &str = ".planish.certificate";

/// The import gives the code a relocation.
const MODULE: &str = r#"(module (import "env" "tick" (func $tick)) (memory 1 1)
    (func (export "get") (param i32) (result i32) (i32.load (local.get 0)))
    (func (export "visit") (call $tick)))"#;

/// A folder with `app.o` and `app.h`.
fn compiled(target: &str) -> Folder {
    let folder = Folder::with("app.wat", MODULE);
    folder.planish(&format!("compile app.wat -t {target}")).exits(0);
    folder
}

fn patch(folder: &Folder, change: impl FnOnce(&mut [u8])) {
    let mut bytes = folder.read("app.o");
    change(&mut bytes);
    folder.write("app.o", bytes);
}

/// Where a section's contents lie in the file.
fn contents(bytes: &[u8], name: &str) -> Range<usize> {
    let (start, length) = object::File::parse(bytes).unwrap().section_by_name(name).unwrap().file_range().unwrap();
    start as usize..(start + length) as usize
}

/// The file from a section's header on. In both classes of ELF, that starts with its name, type and flags.
fn header<'a>(bytes: &'a mut [u8], name: Option<&str>) -> &'a mut [u8] {
    let file = object::File::parse(&*bytes).unwrap();
    let index = name.map_or(0, |name| file.section_by_name(name).unwrap().index().0);
    let (e_shoff, size) = if file.is_64() { (0x28, 64) } else { (0x20, 40) };
    let table = u32::from_le_bytes(*bytes[e_shoff..].first_chunk().unwrap()) as usize;
    &mut bytes[table + index * size..]
}

fn find(bytes: &[u8], text: &[u8]) -> usize {
    bytes.windows(text.len()).position(|window| window == text).unwrap()
}

#[test]
fn an_object_is_accepted_and_its_interface_is_printed() {
    for (target, first, third) in [(TARGETS[0], "r0", "r2"), (TARGETS[1], "x0", "x2"), (TARGETS[2], "rdi", "rdx")] {
        let ran = compiled(target).planish("check app.o");
        ran.has_no_warning().says("instance: ").says("stack: ").says("fuel: not taken");
        ran.says(&format!("entry: app_init(initializer, instance in {first})"));
        ran.says(&format!("entry: app_call_get(instance in {first}, writes 4 bytes at {third})"));
        ran.says(&format!("import: app_import_env_tick(instance in {first})"));
        let count = ran.stdout.lines().last().and_then(|line| line.strip_suffix(" isolated, 0 refused"));
        ran.check(count.is_some_and(|count| count.parse::<u32>().unwrap() >= 4), "a count of the functions");
    }
}

#[test]
fn an_old_object_has_no_certificate_and_is_still_verified() {
    let folder = Folder::new();
    folder.copy("tests/stored/record-4.o", "app.o");
    folder.copy("tests/stored/module.wat", "app.wat");
    folder.planish("check app.o").exits(1).says("app.o: it has no certificate");
    folder.planish("verify app.wat app.o").exits(0);
}

#[test]
fn an_object_with_no_bounds_checks_has_no_certificate() {
    for target in TARGETS {
        let folder = compiled(&format!("{target} --bounds none"));
        folder.planish("check app.o").exits(1).says("it has no certificate").says("--bounds none");
    }
}

#[test]
fn a_function_whose_bounds_check_is_patched_out_is_refused_by_name() {
    let machines: [(_, _, &[u8]); 3] = [
        ("arm-none-eabi", ["bhi", "bcs"], &[0x00, 0xbf]),
        ("aarch64-linux-gnu", ["b.hi", "b.cs"], &[0x1f, 0x20, 0x03, 0xd5]),
        ("x86_64-linux-gnu", ["ja", "jae"], &[0x90]),
    ];
    for (target, (tools, branches, nop)) in TARGETS.into_iter().zip(machines) {
        let folder = compiled(target);
        let listing = folder.run(&format!("{tools}-objdump"), "-d -j .text app.o");
        let lines = listing.exits(0).stdout.lines().map(|line| Vec::from_iter(line.split('\t')));
        let checks =
            Vec::from_iter(lines.filter(|parts| {
                parts.get(2).is_some_and(|text| branches.iter().any(|branch| text.starts_with(branch)))
            }));
        let offset = |parts: &[&str]| usize::from_str_radix(parts[0].trim_matches([' ', ':']), 16).unwrap();
        patch(&folder, |bytes| {
            let file = object::File::parse(&*bytes).unwrap();
            let start = file.symbol_by_name("app_call_get").unwrap().address() as usize & !1;
            let branch = checks.iter().find(|parts| offset(parts) >= start).unwrap();
            let (at, length) = (contents(bytes, ".text").start + offset(branch), branch[1].replace(' ', "").len() / 2);
            bytes[at..at + length].copy_from_slice(&nop.repeat(length / nop.len()));
        });
        folder.planish("check app.o").exits(1).says("\"app_call_get\" is refused: at 0x").says(" isolated, 1 refused");
    }
}

#[test]
fn a_file_that_is_no_whole_object_gives_one_line_of_error() {
    for target in TARGETS {
        let folder = compiled(target);
        let whole = folder.read("app.o");
        let cuts = [0, 3, 20, 64, whole.len() / 2, whole.len() - 1].map(|length| &whole[..length]);
        for bytes in cuts.into_iter().chain([MODULE.as_bytes(), b"\0asm\x01\0\0\0"]) {
            folder.write("bad.o", bytes);
            let ran = folder.planish("check bad.o");
            ran.exits(1).says("error: bad.o: it is not an object from planish");
            ran.check(ran.stdout.is_empty() && ran.stderr.lines().count() == 1, "one line");
        }
    }
    Folder::new().planish("check missing.o").exits(1).says("missing.o");
}

#[test]
fn a_certificate_of_another_version_is_not_read() {
    let folder = compiled("cortex-m4f");
    patch(&folder, |bytes| bytes[contents(bytes, CERTIFICATE).start + 3] ^= 0x80);
    folder.planish("check app.o").exits(1).says("its certificate is damaged, or from another release");
}

#[test]
fn the_certificate_takes_no_flash() {
    let folder = compiled("cortex-m4f");
    folder.run("arm-none-eabi-objcopy", &format!("-R {CERTIFICATE} app.o bare.o")).exits(0);
    folder.planish("check bare.o").exits(1).says("it has no certificate");
    // The script does not name the certificate, so a linker places it as it sees fit.
    folder
        .write("flash.ld", "SECTIONS { .text 0x08000000 : { *(.text*) *(.rodata*) } } app_import_env_tick = app_init;");
    for linker in ["arm-none-eabi-ld", "ld.lld-19"] {
        let [with, without] = ["app.o", "bare.o"].map(|object| {
            folder.run(linker, &format!("--fatal-warnings -T flash.ld -e app_init {object} -o app.elf")).exits(0);
            folder.run("arm-none-eabi-objcopy", "-O binary app.elf app.bin").exits(0);
            folder.read("app.bin")
        });
        assert!(!with.is_empty() && with == without, "{linker}: {} bytes against {}", with.len(), without.len());
    }
}

#[test]
fn neither_the_prover_nor_the_check_can_be_disabled() {
    let folder = Folder::with("app.wat", MODULE);
    for (target, pass) in TARGETS.into_iter().flat_map(|target| [(target, "certify"), (target, "check")]) {
        let ran = folder.planish(&format!("compile app.wat -t {target} --disable-pass {pass}"));
        ran.exits(2).says(&format!("the pass {pass} cannot be disabled"));
    }
}

/// Every undefined symbol is in section 0, and would seem to be in the static instance.
#[test]
fn section_0_may_not_pose_as_the_instance() {
    for target in TARGETS {
        let folder = compiled(&format!("{target} -g"));
        patch(&folder, |bytes| {
            // A section of DWARF may have any suffix, so its name can lend one.
            let names = contents(bytes, ".shstrtab");
            let name = find(&bytes[names.clone()], b".debug_line\0") + ".debug_".len();
            bytes[names.start + name..][..4].copy_from_slice(b".bss");
            let flags = elf::SHF_ALLOC.with(elf::SHF_WRITE).0 as u32;
            let fields = [name as u32, elf::SHT_NOBITS.0, flags].map(u32::to_le_bytes);
            header(bytes, None)[..12].copy_from_slice(fields.as_flattened());
        });
        folder.planish("check app.o").exits(1).says("its section \"0\" is not as planish writes it");
    }
}

/// A linker may drop such a section, and leave the calls unbound.
#[test]
fn relocations_may_not_be_excluded() {
    let sections = LINUX_TARGETS.map(|target| (target, ".rela.text"));
    for (target, section) in [("cortex-m4f", ".rel.text")].into_iter().chain(sections) {
        let folder = compiled(target);
        patch(&folder, |bytes| header(bytes, Some(section))[11] |= (elf::SHF_EXCLUDE.0 >> 24) as u8);
        folder.planish("check app.o").exits(1).says(&format!("its section {section:?} is not as planish writes it"));
    }
}

/// A folder with `app.o`, which has an optional hook and one that is given a range.
fn with_hooks() -> Folder {
    let import = |name| {
        format!(r#"(func (export "{name}") (import "wasi_snapshot_preview1" "{name}") (param i32 i32) (result i32))"#)
    };
    let folder =
        Folder::with("app.wat", format!("(module {} {} (memory 1))", import("random_get"), import("fd_fdstat_get")));
    folder.planish("compile app.wat -t cortex-m4f --wasi -O0").exits(0);
    folder.planish("check app.o").exits(0).says("app_wasi_random(instance in r0, writes 0 + 1 * r2 bytes at r1)");
    folder
}

#[test]
fn a_hook_may_not_be_given_an_unchecked_range() {
    let folder = with_hooks();
    let listing = folder.run("arm-none-eabi-objdump", "--disassemble=app.random_get app.o");
    let lines = listing.exits(0).stdout.lines().map(|line| Vec::from_iter(line.split('\t')));
    let checks =
        Vec::from_iter(lines.filter(|parts| parts.get(3).is_some_and(|to| to.contains("memory_out_of_bounds"))));
    assert!(!checks.is_empty(), "{}", listing.stdout);
    patch(&folder, |bytes| {
        let text = contents(bytes, ".text").start;
        for parts in &checks {
            let at = text + usize::from_str_radix(parts[0].trim_matches([' ', ':']), 16).unwrap();
            let length = parts[1].replace(' ', "").len() / 2;
            bytes[at..at + length].copy_from_slice(&[0x00, 0xbf].repeat(length / 2));
        }
    });
    folder.planish("check app.o").exits(1).says("\"app.random_get\" is refused");
}

/// A default runs in its import's place, with arguments that were checked only against the import's contract.
#[test]
fn only_an_optional_hook_has_a_default_and_that_follows_no_pointer() {
    let folder = with_hooks();
    folder.run("arm-none-eabi-objcopy", "--redefine-sym app_wasi_isatty=memset app.o renamed.o").exits(0);
    folder.planish("check renamed.o").exits(1).says(r#"its symbol "memset" is not as planish writes it"#);
    patch(&folder, |bytes| {
        let file = object::File::parse(&*bytes).unwrap();
        let [hook, entry] = ["app_wasi_isatty", "app_call_random_get"].map(|name| file.symbol_by_name(name).unwrap());
        let (at, address) = (contents(bytes, ".symtab").start + 16 * hook.index().0 + 4, entry.address() as u32 | 1);
        bytes[at..at + 4].copy_from_slice(&address.to_le_bytes());
    });
    folder.planish("check app.o").exits(1).says(r#"the host could call "app_wasi_isatty", which is no entry"#);
}

/// Callers read as many bytes as this function says that there are, with no check of their own.
#[test]
fn a_function_may_not_return_more_than_can_be_read() {
    let folder = Folder::with("app.wat", "(module (memory 1) (data (i32.const 8) \"constant\"))");
    folder.planish("compile app.wat -t cortex-m4f --sparse 4K").exits(0);
    folder.planish("check app.o").exits(0);
    let listing = folder.run("arm-none-eabi-objdump", "--disassemble=planish.sparse_view app.o");
    let lines = listing.exits(0).stdout.lines().map(|line| Vec::from_iter(line.split('\t')));
    let branches = lines.filter(|parts| parts.get(2).is_some_and(|it| ["bhi.n", "bcc.n"].contains(it)));
    let sound = folder.read("app.o");
    let is_needed = |parts: &Vec<&str>| {
        folder.write("app.o", &sound);
        patch(&folder, |bytes| {
            let at =
                contents(bytes, ".text").start + usize::from_str_radix(parts[0].trim_matches([' ', ':']), 16).unwrap();
            bytes[at..at + 2].copy_from_slice(&[0x00, 0xbf]);
        });
        folder.planish("check app.o").stdout.contains("\"planish.sparse_view\" is refused")
    };
    // It makes no access at those pointers itself. One into RAM and one into flash each have a test of their end.
    assert!(branches.filter(is_needed).count() >= 2, "{}", listing.stdout);
}

/// It could forge a line of the interface that is printed.
#[test]
fn a_global_symbol_may_not_hold_a_newline() {
    for target in TARGETS {
        let folder = compiled(target);
        patch(&folder, |bytes| {
            let names = contents(bytes, ".strtab");
            bytes[names.start + find(&bytes[names], b"app_call_get\0") + "app_call".len()] = b'\n';
        });
        let ran = folder.planish("check app.o");
        ran.exits(1).says(r#"its symbol "app_call\nget" is not as planish writes it"#);
        ran.check(ran.stdout.is_empty(), "no interface");
    }
}

/// A conditional branch reaches 1 MiB, so the checks at the start of this function get to their trap by a longer form.
#[test]
fn a_function_with_over_a_mebibyte_of_code_is_isolated() {
    let loads = "i32.load8_u offset=3 i32.load ".repeat(150_000);
    let module = format!("(module (memory 19) (func (export \"f\") (param i32) (result i32) local.get 0 {loads}))");
    let folder = Folder::with("app.wat", &module);
    folder.planish("compile app.wat -t cortex-m4f -Os --disable-pass outline").exits(0);
    assert!(contents(&folder.read("app.o"), ".text").len() > 1 << 20);
}
