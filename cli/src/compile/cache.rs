//! The user's cache folder.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};

/// `scripts/setup` unpacks the toolkits that a machine lacks here.
pub(super) fn folder() -> Option<PathBuf> {
    let named = std::env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    Some(named.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("scabbard"))
}

pub(super) fn lasting_folder() -> Result<PathBuf> {
    Ok(folder().context("there is no home folder: set XDG_CACHE_HOME")?.join("files"))
}

/// A file with this content. Dependency files name it, so it must outlast the command, and never change.
pub(super) fn lasting_file(name: &str, content: &[u8]) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    let folder = lasting_folder()?.join(format!("{:016x}", hasher.finish()));
    let path = folder.join(name);
    if !path.exists() {
        let write = || {
            std::fs::create_dir_all(&folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(content)?;
            file.persist(&path).map_err(|failure| failure.error)
        };
        write().with_context(|| format!("cannot write {}: set XDG_CACHE_HOME to a writable folder", path.display()))?;
    }
    Ok(path)
}
