//! `examples/plugins` and docs/plugins.md. No test here waits for a time: each waits for what the device says.

mod cmake;
mod device;

use std::fs;
use std::os::unix::fs::symlink;

use crate::pages::{follow, kept, shell};
use crate::support::{Folder, repository, run};
use device::{Device, transfer};

/// A folder whose Rust plugin shares the tutorial's build of `core`.
fn folder() -> Folder {
    let folder = Folder::new();
    fs::create_dir(folder.path("build")).unwrap();
    symlink(kept("guest-target"), folder.path("build/cargo")).unwrap();
    folder
}

#[test]
fn the_page_is_true() {
    follow("docs/plugins.md", &folder(), &repository(""));
}

const SIGNED: &str = "-t cortex-m4f --fuel --sign build/key.pem";

/// An image of plugin 0.
fn image(folder: &Folder, version: i32, step: &str, rest: &str, flags: &str) -> Vec<u8> {
    let module = format!(
        r#"(module {rest} (func (export "id") (result i32) (i32.const 0))
            (func (export "version") (result i32) (i32.const {version}))
            (func $step (export "step") (param $sample i32) {step}))"#
    );
    folder.write("app.wat", module);
    folder.planish(&format!("compile app.wat --emit image --no-certificate {flags}")).exits(0);
    folder.read("app.pli")
}

#[test]
fn the_firmware_keeps_its_plugins_in_service() {
    let folder = folder();
    let build = "cmake -S $CHECKOUT/examples/plugins -B build -GNinja \
                 --toolchain $CHECKOUT/examples/two-modules/cortex-m4f.cmake && cmake --build build";
    let built = run(shell(&repository(""), build).current_dir(folder.path("")));
    built.exits(0).check(!built.stdout.contains("warning"), "no warning");

    let device = &mut Device::boot(&folder);
    assert!(device.versions().is_empty());
    assert_eq!(device.send(0, &folder.read("build/smooth.pli")), "ok");
    assert_eq!(device.send(1, &folder.read("build/counter.pli")), "ok");
    let level = (0..10).fold(0.0, |level: f32, step| level + (step as f32 * 100.0 - level) / 16.0);
    device.logs("plugin 0: level");
    assert!(device.logs("plugin 1: pulses").contains(&format!("plugin 0: level {}\n", level as i32)));

    refuses_bad_images(device, &folder);
    replaces_one_while_the_other_goes_on(device, &folder);
    survives_a_cut_at_any_byte(device, &folder);
    survives_faults_in_service(device, &folder);

    // Through all of that, the Rust plugin has kept its count.
    let console = device.logs("plugin 1: pulses");
    let lines = console.split_inclusive('\n').filter(|line| line.starts_with("plugin 1") && line.ends_with('\n'));
    for (count, line) in (1..).zip(lines) {
        assert_eq!(line, format!("plugin 1: pulses {count}\n"));
    }
    survives_resets(device, &folder);
}

fn refuses_bad_images(device: &mut Device, folder: &Folder) {
    folder.run("openssl", "genpkey -algorithm ed25519 -out other.pem").exits(0);
    let signed = |step, rest| image(folder, 2, step, rest, SIGNED);
    let log = r#"(import "env" "log" (func $log (param i32 i32 i32))) (memory 16 (pagesize 1))"#;
    let mut damaged = signed("", "");
    damaged[104] ^= 1;
    let cases = [
        (image(folder, 2, "", "", "-t cortex-m4f --fuel --sign other.pem"), "untrusted"),
        (image(folder, 2, "", "", "-t cortex-m4f --fuel"), "untrusted"),
        (image(folder, 2, "", "", "-t cortex-m4f --sign build/key.pem"), "fuel"),
        (image(folder, 2, "", "", &SIGNED.replace("m4f", "m7dp")), "core"),
        (damaged, "damaged"),
        (vec![0; 32 << 10], "larger than a slot"),
        (image(folder, 1, "", "", SIGNED), "not newer"),
        (image(folder, -1, "", "", SIGNED), "not newer"),
        (folder.read("build/counter.pli"), "another plugin"),
        (signed("unreachable", ""), "unreachable"),
        (signed("(loop (br 0))", ""), "out of fuel"),
        (signed("", "(func $start (loop (br 0))) (start $start)"), "out of fuel"),
        (signed("(loop (call $log (i32.const 0) (i32.const 0) (i32.const 0)) (br 0))", log), "host trap"),
        (signed("(call $log (i32.const 0) (i32.const -1) (i32.const 0))", log), "host trap"),
        (signed("(call $log (i32.const 9) (i32.const 8) (i32.const 0))", log), "out of bounds"),
        (signed("(call $step (local.get $sample)) (call $step (i32.const 1))", ""), "too much stack"),
        (signed("(i32.store (local.get $sample) (i32.const 1))", "(memory 1)"), "too much RAM"),
        (signed("", r#"(import "env" "launch" (func))"#), "import"),
    ];
    let heap = device.free_heap();
    for (image, reason) in cases {
        let reply = device.send(0, &image);
        assert!(reply.starts_with("refused: ") && reply.contains(reason), "{reply}, and not {reason}");
        assert_eq!(device.versions(), [1, 1]);
    }
    assert_eq!(device.free_heap(), heap);
    assert!(device.logs("plugin 0: level").contains("plugin 0: no match for env.launch\n"));
    for line in ["begin 2", "begin -", "begin 00", "data AAAA", "end", &"x".repeat(500)] {
        assert!(device.ask(line).starts_with("refused: "), "{line}");
    }
}

fn replaces_one_while_the_other_goes_on(device: &mut Device, folder: &Folder) {
    let rest =
        r#"(import "env" "log" (func $log (param i32 i32 i32))) (memory 8 (pagesize 1)) (data (i32.const 0) "raw")"#;
    let step = "(call $log (i32.const 0) (i32.const 3) (local.get $sample))";
    let heap = device.free_heap();
    for (index, line) in transfer(0, &image(folder, 2, step, rest, SIGNED)).lines().enumerate() {
        if index == 2 {
            device.logs("plugin 0: level");
            device.logs("plugin 1: pulses");
        }
        assert_eq!(device.ask(line), "ok");
    }
    assert_eq!(device.versions(), [2, 1]);
    assert!(device.free_heap() > heap, "the larger old plugin has been freed");
    let console = device.logs("plugin 0: raw 900\n");
    assert!(!console.split_once("plugin 0: raw 100\n").unwrap().1.contains("level"), "{console}");
    assert!(device.send(0, &folder.read("build/smooth.pli")).contains("not newer"));
}

fn survives_a_cut_at_any_byte(device: &mut Device, folder: &Folder) {
    let (image, heap) = (image(folder, 3, "", "", SIGNED), device.free_heap());
    let wire = transfer(0, &image);
    for cut in 0..wire.len() {
        device.cut(&wire[..cut]);
        assert_eq!(device.versions(), [2, 1], "cut at {cut}");
    }
    // Here the sender believes that it has sent it all.
    for length in 0..image.len() {
        assert!(device.send(0, &image[..length]).starts_with("refused: "), "{length} bytes");
    }
    assert_eq!((device.versions(), device.free_heap()), (vec![2, 1], heap));
    device.logs("plugin 0: raw");
    assert_eq!(device.send(0, &image), "ok");
    assert_eq!(device.versions(), [3, 1]);
}

/// Each passes its trial, whose sample is 0.
fn survives_faults_in_service(device: &mut Device, folder: &Folder) {
    // Every level of this holds floats across a call, and the import runs below the last.
    let recursion = r#"(import "env" "log" (func $log (param i32 i32 i32))) (memory 8 (pagesize 1))
        (global $depth (mut i32) (i32.const 0))
        (func $dive (param $x f32) (param $left i32) (result f32)
            (if (i32.eqz (local.get $left))
                (then (call $log (i32.const 0) (i32.const 0) (i32.const -1)) (return (local.get $x))))
            (f32.div (call $dive (f32.sqrt (local.get $x)) (i32.sub (local.get $left) (i32.const 1))) (local.get $x)))"#;
    let dive_ever_deeper = "(global.set $depth (i32.add (global.get $depth) (i32.const 1)))
        (drop (i32.trunc_sat_f32_s (call $dive (f32.const 2) (global.get $depth))))";
    let cases = [
        ("(if (local.get $sample) (then unreachable))", "", "unreachable"),
        ("(loop (br_if 0 (local.get $sample)))", "", "out of fuel"),
        (dive_ever_deeper, recursion, "call stack exhausted"),
    ];
    for (version, (step, rest, trap)) in (4..).zip(cases) {
        assert_eq!(device.send(0, &image(folder, version, step, rest, &format!("{SIGNED} --stack-limit 256"))), "ok");
        // The second shows that it was started again.
        for _ in 0..2 {
            device.logs(&format!("plugin 0 trapped: {trap}\n"));
        }
        assert_eq!(device.versions(), [version, 1]);
    }
    // FreeRTOS halts the firmware if it finds the last 16 bytes written.
    let unused = device.status("bytes of stack unused");
    assert!(unused.iter().all(|&bytes| bytes >= 16), "{unused:?}");
}

/// A reset stands for a loss of power. With both slots tried in turn, no image starts that has not been accepted.
fn survives_resets(device: &mut Device, folder: &Folder) {
    for version in [6, 7] {
        let next = image(folder, version + 1, "", "", SIGNED);
        for wire in [transfer(0, &next), transfer(0, &folder.read("build/smooth.pli"))] {
            let ends: Vec<_> = wire.match_indices('\n').map(|(at, _)| at + 1).collect();
            for cut in [ends[0], ends[1], ends[ends.len() - 2]] {
                device.cut(&wire[..cut]);
                assert_eq!(device.ask("reset"), "ok");
                assert_eq!(device.versions(), [version, 1]);
            }
        }
        assert!(device.send(0, &image(folder, version, "", "", SIGNED)).contains("not newer"));
        assert_eq!(device.send(0, &next), "ok");
    }
    assert_eq!(device.ask("reset"), "ok");
    assert_eq!(device.versions(), [8, 1]);
    device.logs("plugin 1: pulses");
}
