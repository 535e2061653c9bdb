//! Reads input, and writes output so that a failure leaves no partial file and spoils no earlier one.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use crate::terminal;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Whether both paths lead to one file that exists.
pub fn is_same(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

/// Fails as [`write_all`] would, but writes nothing.
pub fn check_writable(path: &Path) -> Result<()> {
    stage(path, &[]).map(drop).with_context(|| cannot_write(path))
}

/// Whether this is `-`, a device or a pipe: something to write to, and never to replace.
pub fn is_stream(path: &Path) -> bool {
    path == Path::new("-") || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

pub fn write_to_stream(path: &Path, bytes: &[u8]) -> Result<()> {
    if path == Path::new("-") {
        return terminal::print_bytes(bytes);
    }
    fs::write(path, bytes).with_context(|| cannot_write(path))
}

pub fn is_terminal(path: &Path) -> bool {
    if path == Path::new("-") {
        return io::stdout().is_terminal();
    }
    // Open only devices: opening and closing a pipe would send its reader an end of file.
    fs::metadata(path).is_ok_and(|found| found.file_type().is_char_device())
        && fs::OpenOptions::new().write(true).open(path).is_ok_and(|device| device.is_terminal())
}

/// Writes every file to a temporary in its folder, and renames them only once all are written.
pub fn write_all(files: &[(&Path, &[u8])]) -> Result<()> {
    let staged = files.iter().map(|&(path, bytes)| stage(path, bytes).with_context(|| cannot_write(path)));
    for (temporary, &(path, _)) in staged.collect::<Result<Vec<_>>>()?.into_iter().zip(files) {
        temporary.persist(path).map_err(io::Error::from).with_context(|| cannot_write(path))?;
    }
    Ok(())
}

fn stage(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    let folder = path.parent().unwrap_or(Path::new("."));
    // `create_new` gives the file the usual permissions. A temporary file is by default private to its owner.
    let mut file = tempfile::Builder::new().prefix(".planish-").make_in(folder, |path| fs::File::create_new(path))?;
    file.write_all(bytes)?;
    Ok(file)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
