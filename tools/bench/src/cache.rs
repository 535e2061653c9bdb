//! Folders of build products, each named after a hash of what made it.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::host::user_folder;

#[derive(Clone)]
pub struct Cache {
    pub root: PathBuf,
    /// Part of every key: the toolchain's versions.
    pub salt: Vec<String>,
    /// Whether to build again what is already there.
    pub fresh: bool,
}

impl Cache {
    /// The cache in the user's home, which all checkouts share.
    pub fn of_user() -> Result<Self> {
        let root = std::path::absolute(user_folder("XDG_CACHE_HOME", ".cache")?.join("planish-bench"))?;
        Ok(Self { root, salt: Vec::new(), fresh: false })
    }

    /// The folder that `build` fills from `inputs`. A build that failed or was interrupted leaves no entry.
    pub fn entry(&self, name: &str, inputs: impl Hash, build: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let mut hasher = DefaultHasher::new();
        (&self.salt, inputs).hash(&mut hasher);
        let name = format!("{name}-{:08x}", hasher.finish() as u32);
        let folder = self.root.join(&name);
        let complete = folder.join("complete");
        fs::create_dir_all(&folder)?;
        // Other threads and other checkouts share the cache.
        let lock = File::create(self.root.join(name + ".lock"))?;
        lock.lock()?;
        if self.fresh || !complete.exists() {
            empty_folder(&folder)?;
            build(&folder)?;
            File::create(complete)?;
        }
        Ok(folder)
    }

    /// The same cache, for downloads, which never go stale.
    pub fn for_downloads(&self) -> Self {
        Self { root: self.root.join("sources"), salt: Vec::new(), fresh: false }
    }
}

pub fn empty_folder(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    Ok(fs::create_dir_all(folder)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn builds_only_what_is_new_broken_or_asked_for() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache { root: root.path().into(), salt: vec!["clang 19".into()], fresh: false };
        let builds = |cache: &Cache, input: u32| {
            let mut built = false;
            let build = |_: &Path| {
                built = true;
                Ok(())
            };
            cache.entry("entry", input, build).unwrap();
            built
        };
        assert!(cache.entry("entry", 1u32, |_| anyhow::bail!("broken")).is_err());
        assert!(builds(&cache, 1));
        assert!(!builds(&cache, 1));
        assert!(builds(&cache, 2));
        assert!(builds(&Cache { fresh: true, ..cache.clone() }, 1));
        assert!(builds(&Cache { salt: vec!["clang 20".into()], ..cache }, 1));
    }
}
