//! Meters an AArch64 program whose instructions can be counted by hand.

use std::fs;
use std::process::Command;
use std::time::Duration;

use planish_meter::Meter;

const SOURCE: &str = "
    .global _start
_start:
    mov x19, #1000
    bl meter_start
1:  sub x19, x19, #1
    cbnz x19, 1b
    bl meter_stop
    mov x0, #0
    mov x8, #93
    svc #0
meter_start:
    ret
meter_stop:
    ret
";

#[test]
fn instructions_between_the_markers_are_counted() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("main.s"), SOURCE).unwrap();
    let mut gcc = Command::new("aarch64-linux-gnu-gcc");
    assert!(
        gcc.args(["-static", "-nostdlib", "main.s", "-o", "main"]).current_dir(&folder).status().unwrap().success()
    );
    let profile =
        Meter::new().unwrap().run_linux(&folder.path().join("main"), Duration::from_secs(60)).unwrap().profile;
    assert!(!profile.is_modelled());
    let counts = Vec::from_iter(profile.by_mnemonic().into_iter().map(|(name, cost)| (name, cost.instructions)));
    assert_eq!(counts, [("cbnz", 1000), ("sub", 1000), ("bl", 1), ("ret", 1)]);
}
