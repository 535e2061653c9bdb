//! Runs programs on a Cortex-M4F under QEMU, with the start-up code of the C example. All share one build of `core`.

use std::fs;

use planish_bench::cache::Cache;
use planish_bench::host::{Call, command, repository};
use planish_bench::rust_toolchain::{ARM, Toolchain};

use super::Crate;

/// The root of a crate whose modules are files of `tests/programs`. Its `run` calls that of each of the `programs`.
pub fn root(helpers: &[&str], programs: &[&str]) -> String {
    let folder = repository("crates/build/tests/programs");
    let declare = |name: &&str| format!("#[macro_use] #[path = {:?}] mod {name};\n", folder.join(format!("{name}.rs")));
    let calls = String::from_iter(programs.iter().map(|name| format!("{name}::run(); ")));
    format!("{}fn run() {{ {calls}}}\n", String::from_iter(helpers.iter().chain(programs).map(declare)))
}

impl Crate {
    /// No two tests may give the same name.
    pub fn boots(&self, name: &str, helpers: &[&str], programs: &[&str], dependencies: &str) {
        let manifest = format!(
            "[package]\nname = \"{name}\"\nedition = \"2024\"\n[profile.release]\npanic = \"abort\"\n\
             [lib]\npath = \"main.rs\"\ncrate-type = [\"staticlib\"]\n[dependencies]\n{dependencies}"
        );
        fs::write(self.0.path().join("Cargo.toml"), manifest).unwrap();
        let source = format!("#![no_std]\n{}", root(&[&["board"], helpers].concat(), programs));
        fs::write(self.0.path().join("main.rs"), source).unwrap();

        let (cache, toolchain) = (Cache::of_user().unwrap(), Toolchain::get().unwrap());
        let mut cargo = command(&format!("cargo rustc --release --target {ARM} -- -Dwarnings -L."));
        if !toolchain.has_targets {
            toolchain.build_libraries_in(&mut cargo, &cache).unwrap();
        }
        let (built, example) = (cache.root.join("bindings"), repository("examples/firmware"));
        cargo.env("CARGO_TARGET_DIR", &built).env("OUT_DIR", self.0.path());
        cargo.current_dir(&self.0).call().unwrap_or_else(|error| panic!("{error:#}"));
        let link =
            "arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard -nostartfiles --specs=nano.specs --specs=rdimon.specs";
        let library = built.join(ARM).join(format!("release/lib{name}.a"));
        let inputs = [example.join("board.ld"), example.join("start.c"), library];
        command(link).args(["-Wl,--gc-sections", "-T"]).args(inputs).current_dir(&self.0).call().unwrap();
        let mut qemu = command("timeout 60 qemu-system-arm -M mps2-an386 -display none -semihosting -kernel a.out");
        let output = qemu.current_dir(&self.0).output().unwrap();
        assert_eq!((String::from_utf8_lossy(&output.stdout), output.status.code()), ("ok\n".into(), Some(0)));
    }
}
