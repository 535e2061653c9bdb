//! Fetches the sources of the C programs from the registries.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::cache::Cache;
use crate::host::{Call, command, user_folder};

#[derive(Deserialize, Hash)]
#[serde(rename_all = "lowercase")]
pub enum Package {
    /// `NAME@VERSION`
    Crate(String),
    /// `NAME==VERSION`
    Pypi(String),
}

impl Package {
    /// The folder of the unpacked package.
    pub fn fetch(&self, downloads: &Cache) -> Result<PathBuf> {
        match self {
            Self::Crate(package) => {
                // Outside any workspace, whose lock file cargo would consult.
                fs::create_dir_all(&downloads.root)?;
                command("cargo info").arg(package).current_dir(&downloads.root).call()?;
                unpacked_crate(&package.replace('@', "-"))
            }
            Self::Pypi(package) => {
                let (name, version) = package.split_once("==").context("a PyPI package is NAME==VERSION")?;
                let stem = format!("{name}-{version}");
                let folder = downloads.entry(name, package, |folder| {
                    let download = format!("python3 -m pip download --no-deps --no-binary {name} {package}");
                    command(&download).current_dir(folder).call()?;
                    // The archive's own folder may spell the name another way.
                    let unpack = format!("tar -xzf {stem}.tar.gz --strip-components=1 --one-top-level={stem}");
                    command(&unpack).current_dir(folder).call().map(drop)
                })?;
                Ok(folder.join(stem))
            }
        }
    }
}

/// Finds `NAME-VERSION` among cargo's sources. The folder's name may go on with `+BUILD`.
fn unpacked_crate(stem: &str) -> Result<PathBuf> {
    let mut found = Vec::new();
    for registry in fs::read_dir(user_folder("CARGO_HOME", ".cargo")?.join("registry/src"))? {
        for folder in fs::read_dir(registry?.path())? {
            let folder = folder?;
            if folder.file_name().to_string_lossy().split('+').next() == Some(stem) {
                found.push(folder.path());
            }
        }
    }
    found.into_iter().min().with_context(|| format!("cargo did not unpack {stem}"))
}
