//! `planish host`, `planish inspect` and the flags of `--emit image`.

use object::{Object, ObjectSection, ObjectSymbol};
use planish::Target;
use serde_json::{Value, json};

use super::{compile, embed, folder};
use crate::support::Folder;

#[test]
fn what_an_image_cannot_have_is_refused() {
    let folder = folder();
    folder.write("memory.wat", r#"(module (import "env" "memory" (memory 1)))"#);
    folder.write("marked.wat", r#"(module (@custom "planish.optional" "typo"))"#);
    let calls = (0..1013).map(|it| (format!(r#"(import "env" "f{it}" (func))"#), format!("(call {it})")));
    let (imports, calls): (String, String) = calls.unzip();
    folder.write("many.wat", format!(r#"(module {imports} (func (export "all") {calls}))"#));
    let before = folder.listing();
    let mistakes = [
        ("compile guest.wat --emit image -t x86_64-linux", 2, "not for x86_64-linux"),
        ("host plugin.wat -t aarch64-linux", 2, "not for aarch64-linux"),
        ("compile guest.wat --emit image -t cortex-m3 --abi direct", 2, "excludes --abi direct"),
        ("compile guest.wat --emit image -t cortex-m3 --bounds none", 2, "excludes --bounds none"),
        ("compile guest.wat --emit image -t cortex-m3 -g", 2, "excludes -g"),
        ("compile guest.wat -t cortex-m3 --host plugin.wat", 2, "are for --emit image"),
        ("compile guest.wat --emit image -t cortex-m3 --host plugin.wat -o plugin.wat", 2, "would replace the input"),
        ("compile memory.wat --emit image -t cortex-m3", 1, r#"only functions, and "env" "memory" is a memory"#),
        ("compile many.wat --emit image -t cortex-m3 -O0", 1, "at most 1012 imports"),
        ("compile guest.wat --emit image -t cortex-m3 --host check.h", 1, "in the host's description: invalid module"),
        ("host memory.wat -t cortex-m3", 1, "only functions"),
        ("host marked.wat -t cortex-m3", 1, r#"planish.optional names "typo""#),
        ("host plugin.wat -t cortex-m3 -o check.o", 1, "planish did not write it"),
        ("inspect guest.wat", 1, "not an image"),
    ];
    for (arguments, status, text) in mistakes {
        folder.planish(arguments).exits(status).says(text);
    }
    assert_eq!(folder.listing(), before);
    compile(&folder, "guest.wat", "--no-certificate");
    folder.planish("check out.pli").exits(1).says("--no-certificate");
}

#[test]
fn inspect_shows_what_was_compiled() {
    let folder = folder();
    let image = compile(&folder, "guest.wat", "-t cortex-m33 --float-abi softfp --fuel --sparse 8K");
    folder.write("slot.bin", [&image[..], &[0xff; 100]].concat());
    let ran = folder.planish("inspect slot.bin");
    ran.exits(0).says("target: cortex-m33, softfp").says("flags: --fuel --sparse").says("signature: none");
    ran.says("import: env.log (func (param i32 i32))").says("export: level (global (mut i32))");
    let facts: Value = serde_json::from_str(&folder.planish("inspect slot.bin --json").exits(0).stdout).unwrap();
    assert_eq!((&facts["bytes"], &facts["target"]), (&json!(image.len()), &json!("cortex-m33")));
    assert_eq!(facts["exports"][2], json!({"name": "step", "type": "(func (param i32) (result i32))"}));
    assert!(facts["signature"].is_null() && facts["ram_bytes"].as_u64().unwrap() <= 8192);
    // An image for rv32imac is one for rv32imc.
    for target in Target::all().filter(|target| !target.is_linux() && target.name() != "rv32imac") {
        folder.write("empty.wat", "(module)");
        assert_eq!(
            planish::inspect(&compile(&folder, "empty.wat", &format!("-t {target}"))).unwrap().target,
            Some(target)
        );
    }
}

fn link(folder: &Folder, flags: &str, arguments: &str) -> crate::support::Ran {
    let bare = "-Os -Wall -Wextra -pedantic -nostdlib -ffreestanding -Wl,--gc-sections,-e,main";
    folder.run("arm-none-eabi-gcc", &format!("{flags} {bare} {arguments}"))
}

#[test]
fn the_loader_is_small_needs_no_library_and_does_not_link_without_trust() {
    let folder = Folder::with("plugin.wat", "(module)");
    let main = "#include \"plugin.h\"\nint main(void) { plugin_image image; return (int)plugin_open(&image, 0, 0); }\n";
    folder.write("main.c", main);
    folder.write("trust.c", "int plugin_trusts(void) { return 0; }\n");
    for target in ["cortex-m3", "cortex-m55"] {
        let flags = target.parse::<Target>().unwrap().c_flags().join(" ");
        folder.planish(&format!("host plugin.wat -t {target} --wasi --fuel --suspend")).exits(0);
        link(&folder, &flags, "main.c plugin.o").exits(1).says("undefined reference to `plugin_trusts'");
        link(&folder, &flags, "main.c trust.c plugin.o").has_no_warning();
        let symbols = folder.run("arm-none-eabi-nm", "a.out");
        symbols.says("plugin_open").check(!symbols.stdout.contains("plugin_read"), "what is unused to be dropped");
        let object = folder.read("plugin.o");
        let file = object::File::parse(&*object).unwrap();
        let code = file.sections().filter(|it| it.kind() == object::SectionKind::Text).map(|it| it.size());
        let names = file.symbol_by_name("plugin.served").unwrap().size();
        assert!(code.sum::<u64>() - names <= 1536);
        folder.run("arm-none-eabi-g++", &format!("{flags} -Wall -Wextra -pedantic -x c++ -c main.c")).has_no_warning();
    }
}

#[test]
fn an_image_for_a_lesser_core_runs_in_a_firmware_that_serves_more() {
    let folder = folder();
    folder.copy("tests/c/images/stored.c", "main.c");
    folder.copy("examples/firmware/start.c", "start.c");
    folder.copy("examples/firmware/board.ld", "board.ld");
    folder.run("openssl", "genpkey -algorithm ed25519 -out key.pem").exits(0);
    embed(&folder, &[("stored", compile(&folder, "guest.wat", "-t cortex-m3 --fuel --fixed-r9 --sign key.pem"))]);
    folder.planish("host plugin.wat -t cortex-m4f --float-abi softfp --wasi").exits(0);
    let flags = "-mthumb -mcpu=cortex-m4 -mfloat-abi=softfp -mfpu=fpv4-sp-d16 -nostartfiles --specs=nano.specs --specs=rdimon.specs";
    folder.run("arm-none-eabi-gcc", &format!("{flags} -O2 -T board.ld start.c main.c plugin.o")).has_no_warning();
    folder.boot("mps2-an386", "a.out").prints("ok\n");
}
