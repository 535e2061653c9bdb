//! `planish_add_host` and `planish_add_image`.

use std::thread::sleep;
use std::time::Duration;

use crate::support::{Folder, PLANISH, Ran, run};

fn configure(generator: &str, lines: &str) -> (Folder, Ran) {
    let folder = Folder::new();
    folder.copy("cmake/Planish.cmake", "Planish.cmake");
    folder.copy("examples/two-modules/cortex-m4f.cmake", "toolchain.cmake");
    folder.write("plugin.wat", r#"(module (func (export "step")))"#);
    folder.write("app.wat", r#"(module (func (export "step") (loop (br 0))))"#);
    folder.write("main.c", "#include \"plugin.h\"\n");
    folder.run("openssl", "genpkey -algorithm ed25519 -out key.pem").exits(0);
    let project = "cmake_minimum_required(VERSION 3.21)\nproject(app C)\ninclude(Planish.cmake)";
    folder.write("CMakeLists.txt", format!("{project}\n{lines}\n"));
    let mut cmake = folder.command("cmake", &format!("-B build {generator} --toolchain toolchain.cmake"));
    let configured = run(cmake.arg(format!("-DPLANISH_EXECUTABLE={PLANISH}")));
    (folder, configured)
}

#[test]
fn both_sides_follow_their_inputs() {
    for generator in ["", "-GNinja"] {
        let lines = "planish_add_host(plugin plugin.wat OPTIONS --fuel)\n\
                     add_library(firmware main.c)\ntarget_link_libraries(firmware plugin)\n\
                     planish_add_image(app app.wat HOST plugin KEY key.pem)";
        let (folder, configured) = configure(generator, lines);
        configured.has_no_warning();
        let build = || folder.run("cmake", "--build build");
        let rebuilds = |expected: [bool; 3]| {
            let built = build();
            let done = ["the loader plugin", "main.c", "the image app"].map(|step| built.stdout.contains(step));
            built.exits(0).check(done == expected, &format!("{expected:?}"));
            // A file system's clock may be too coarse to tell the next write from the build's.
            sleep(Duration::from_millis(20));
            folder.read("build/app.pli")
        };
        let first = rebuilds([true; 3]);
        rebuilds([false; 3]);
        folder.run("openssl", "genpkey -algorithm ed25519 -out key.pem").exits(0);
        let second = rebuilds([false, false, true]);
        folder.write("app.wat", r#"(module (func (export "step")) (func (export "stop")))"#);
        assert!(first != second && second != rebuilds([false, false, true]));
        folder.write("plugin.wat", r#"(module (func (export "step")) (func (export "stop")))"#);
        rebuilds([true; 3]);
        folder.write("plugin.wat", r#"(module (func (export "absent")))"#);
        let refused = build();
        refused.says("absent").exits(if generator.is_empty() { 2 } else { 1 });
    }
}

#[test]
fn an_image_takes_its_core_and_its_flags_from_its_host() {
    let lines = "planish_add_host(plugin plugin.wat TARGET cortex-m7dp \
                 OPTIONS --float-abi softfp --fuel --fixed-r9 --wasi)\n\
                 planish_add_image(same app.wat HOST plugin KEY key.pem)\n\
                 planish_add_image(lesser app.wat HOST plugin TARGET cortex-m3 OPTIONS --fuel=5)\n\
                 planish_add_image(apart app.wat HOST plugin.wat)";
    let (folder, configured) = configure("-GNinja", lines);
    configured.has_no_warning();
    folder.run("ninja", "-C build").exits(0);
    let demands = &["fixed-r9", "fuel"][..];
    let images = [
        ("same", "cortex-m7dp", "softfp", demands),
        ("lesser", "cortex-m3", "soft", demands),
        ("apart", "cortex-m4f", "hard", &[]),
    ];
    for (name, target, float_abi, flags) in images {
        let inspected = folder.planish(&format!("inspect --json build/{name}.pli"));
        let json: serde_json::Value = serde_json::from_str(&inspected.exits(0).stdout).unwrap();
        let is_hard = json["float_abi"] == "hard";
        let holds =
            json["target"] == target && is_hard == (float_abi == "hard") && json["flags"] == serde_json::json!(flags);
        inspected.check(holds && json["signature"].is_null() == (name != "same"), name);
    }
}

#[test]
fn mistakes_are_named() {
    for (lines, message) in [
        ("planish_add_image(app app.wat KEY ${unset})", "KEY has no value"),
        ("planish_add_image(app app.wat KEY \"\" HOST plugin.wat)", "KEY has no value"),
        ("add_custom_target(other)\nplanish_add_image(app app.wat HOST other)", "not from planish_add_host"),
        ("planish_add_host(plugin plugin.wat --fuel)", "found --fuel"),
    ] {
        configure("-GNinja", lines).1.exits(1).says(message);
    }
}
