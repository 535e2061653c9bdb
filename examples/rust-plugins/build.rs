mod forge;

use std::{env, fs, path::Path};

use planish_build::Options;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    planish_build::host_with_check("plugin.wat", |options| options.fuel(true).suspend(true))?;
    println!("cargo::rerun-if-changed=memory.x");

    // These stand for images that are built elsewhere, and arrive in the field.
    let configure = |options: Options| {
        options.host(include_bytes!("plugin.wat")).certificate(true).suspend(true).fuel(0).stack_limit(512)
    };
    planish_build::image("guests/blink.wat", configure)?;
    planish_build::image("guests/stuck.wat", configure)?;
    let primes = planish_build::image("guests/primes.wat", configure)?;
    fs::write(Path::new(&env::var("OUT_DIR")?).join("forged.pli"), forge::cut_bounds_check(&primes.code))?;
    Ok(())
}
