//! Firmware that loads images.

use std::fs;

use planish::{HostOptions, Options, SigningKey};
use planish_bench::host::repository;
use planish_bench::rust_toolchain::ARM;

use super::suspension::{AWAITED, awaited};
use super::{Crate, HOST, include};

#[path = "../../../../examples/rust-plugins/forge.rs"]
mod forge;

const PLUGIN: &str = include_str!("../../tests/programs/plugin.wat");
const APP: &str = include_str!("../../tests/programs/app.wat");

impl Crate {
    pub fn host(&self, name: &str, module: &str, checks: bool, configure: impl FnOnce(HostOptions) -> HostOptions) {
        let (job, path) = self.job(ARM, name, module);
        job.host(&path, checks, configure).unwrap();
    }

    pub fn image(&self, name: &str, module: &str, configure: impl FnOnce(Options) -> Options) -> Vec<u8> {
        let (job, path) = self.job(ARM, name, module);
        job.image(&path, |options| configure(options.certificate(true).stack_limit(1024))).unwrap().0.code
    }
}

/// The Ed25519 key whose seed is all zeros.
fn key() -> SigningKey {
    let (label, seed) = ("PRIVATE KEY", "A".repeat(43));
    SigningKey::from_pem(format!("-----BEGIN {label}-----\nMC4CAQAwBQYDK2VwBCIEI{seed}\n-----END {label}-----\n"))
        .unwrap()
}

#[test]
fn images_are_checked_loaded_and_run_on_cortex_m() {
    let folder = Crate::new();
    folder.host("plugin", PLUGIN, true, |options| options.fuel(true).wasi(true));
    let flat = |options: Options| options.wasi(true).fuel(1).memory(4096);
    let signed = folder.image("flat", APP, |options| flat(options).sign(key()));
    fs::write(folder.0.path().join("signature"), planish::inspect(&signed).unwrap().signature.unwrap().bytes).unwrap();
    folder.image("sparse", APP, |options| options.wasi(true).fuel(1).sparse(4096));

    let old = Vec::from_iter(APP.lines().filter(|line| !line.ends_with(";; new"))).join("\n");
    fs::write(folder.0.path().join("cut.pli"), forge::cut_bounds_check(&folder.image("old", &old, flat))).unwrap();
    folder.image("bare", &old, |options| flat(options).certificate(false));
    folder.image("unmetered", &old, |options| options);
    folder.image("greedy", &old.replace("\"env\" \"swap\"", "\"env\" \"launch\""), flat);
    folder.image("lacking", &old.replace("\"count\"", "\"other\""), flat);
    folder.image("mistyped", &old.replace("(mut i32)", "i32"), flat);

    folder.host("waiter", AWAITED, true, |options| options.fuel(true).wasi(true).suspend(true));
    folder.image("awaited_flat", AWAITED, awaited);
    folder.image("awaited_sparse", AWAITED, |options| awaited(options).sparse(16 << 10));
    let device = format!("planish-device = {{ path = {:?} }}", repository("crates/device"));
    folder.boots("images", &["executor", "awaited"], &["loaded", "loaded_awaited"], &device);
}

#[test]
fn safe_code_neither_trusts_an_image_nor_changes_one() {
    let folder = Crate::new();
    folder.host("plugin", "(module (func (export \"f\")))", false, |options| options);
    let program = |statements: &str| {
        format!(
            "{} use plugin::*;
             fn main() {{
                 let (mut slot, mut bytes) = (vec![0; 100], vec![0; 100]);
                 let mut image = unsafe {{ Image::open_trusted(&slot, 0, |_, _| true) }}.unwrap();
                 let mut ram = Ram::new(&mut bytes);
                 let stopper = ram.stopper();
                 let mut app = Instance::new(&image, &mut ram, (), 0).unwrap();
                 {statements};
             }}",
            include("plugin")
        )
    };
    let flags = "--emit=metadata --cap-lints=allow";
    folder
        .compiles(&program("app.call_f(); Instance::new(&image, &mut ram, (), 0); stopper.stop(); slot[0] = 1"), flags);
    let cases = [
        ("Image::open_trusted(&slot, 0, |_, _| true)", "E0133"),
        ("Image::open(&slot, 0, true, |_, _| Ok(()))", "E0624"),
        ("Image::open_checked(&slot, 0, &mut [])", "E0599"),
        ("slot[0] = 1; app.call_f()", "E0502"),
        ("drop(slot); app.call_f()", "E0505"),
        ("let moved = Box::new(image); app.call_f()", "E0505"),
        ("bytes[0] = 1; app.call_f()", "E0499"),
        ("Instance::new(&image, &mut ram, (), 0); app.call_f()", "E0499"),
        ("drop(bytes); stopper.stop()", "E0505"),
        ("let view = app.memory(0, 1); app.memory(1, 1); drop(view)", "E0499"),
        ("let view = app.memory(0, 1); app.call_f(); drop(view)", "E0499"),
        (
            "let refusal = unsafe { Image::open_trusted(&slot, 0, |_, _| true) }.err(); drop(slot); drop(refusal)",
            "E0505",
        ),
    ];
    for (statements, error) in cases {
        let errors = folder.rustc(&program(statements), flags).unwrap_err();
        assert!(errors.contains(error), "{statements}\n{errors}");
    }
}

#[test]
fn what_can_have_no_loader_is_a_clear_error() {
    type Configure = fn(HostOptions) -> HostOptions;
    let same: Configure = |options| options;
    let cases: [(_, _, Configure, _); 4] = [
        (HOST, "", same, "images are for"),
        (ARM, "(func (export \"f\") (param funcref))", same, r#"the export "f" passes a funcref"#),
        (ARM, "(import \"env\" \"memory\" (memory 1))", same, "an image can import only functions"),
        (ARM, "", |_| HostOptions::new("cortex-m3".parse().unwrap()), "cannot go into a crate"),
    ];
    for (triple, fields, configure, message) in cases {
        let folder = Crate::new();
        let (job, path) = folder.job(triple, "plugin", &format!("(module {fields})"));
        let error = job.host(&path, false, configure).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
        assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 1, "{error}");
    }
}
