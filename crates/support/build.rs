//! Assembles the files in `wat/` into one module, and those in `sparse/` into another.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    assemble("wat", "routines.wat")?;
    assemble("sparse", "sparse.wat")
}

/// The files are joined in the order of their names.
fn assemble(folder: &str, name: &str) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={folder}");
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "wat"));
    paths.sort();
    let fields = paths.iter().map(fs::read_to_string).collect::<Result<Vec<_>, _>>()?;
    // The joined text is written out, so that an error's line numbers refer to a real file.
    let text = Path::new(&env::var("OUT_DIR")?).join(name);
    fs::write(&text, fields.join("\n"))?;
    let module = wat::parse_file(&text).inspect_err(|error| eprintln!("{error}"))?;
    Ok(fs::write(text.with_extension("wasm"), module)?)
}
