//! Remembers compiled modules between runs.
//!
//! An entry is found by all that was asked for and by the tools. It holds only while each file that
//! the compiler read has the same bytes. A new header that hides one of those is not noticed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use scabbard_abi::LIBRARY_PATHS_VARIABLE;
use scabbard_api::Vendor;

use crate::cache;
use crate::compile::{Compiler, Toolkit};

/// These change what the compiler reads, or what the plugin makes of it.
const VARIABLES: [&str; 4] = [
    LIBRARY_PATHS_VARIABLE,
    "SCABBARD_CUDA",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
];

pub(super) struct Compiled {
    pub(super) library: PathBuf,
    pub(super) lowered_names: Vec<String>,
    /// Each file that was read, with a hash of its bytes.
    pub(super) inputs: Vec<(PathBuf, u64)>,
}

pub(super) struct Entry(PathBuf);

impl Entry {
    pub(super) fn for_key(key: impl Hash, compiler: &Compiler, vendor: Vendor) -> Result<Self> {
        let mut tools = Vec::new();
        for path in [&std::env::current_exe()?, &compiler.path, &compiler.plugin] {
            let time = path.metadata().and_then(|it| it.modified()).ok();
            tools.push((path.clone(), time));
        }
        let toolkit = Toolkit::find(vendor, None)?.root;
        let settings = VARIABLES.map(std::env::var_os);
        let folder = cache::lasting_subfolder((key, vendor.prefix(), tools, toolkit, settings))?;
        Ok(Self(folder.join("module.json")))
    }

    /// `None` if there is none, or it is damaged or out of date.
    pub(super) fn read(&self) -> Option<Compiled> {
        let bytes = std::fs::read(&self.0).ok()?;
        let (library, lowered_names, inputs) = serde_json::from_slice(&bytes).ok()?;
        let compiled = Compiled {
            library,
            lowered_names,
            inputs,
        };
        let is_unchanged = |(path, hash): &(PathBuf, u64)| hash_of(path) == Some(*hash);
        let holds = compiled.library.exists() && compiled.inputs.iter().all(is_unchanged);
        holds.then_some(compiled)
    }

    pub(super) fn keep(&self, compiled: Compiled) -> Result<Compiled> {
        let fields = (&compiled.library, &compiled.lowered_names, &compiled.inputs);
        // JSON cannot hold every path, and such a module is just compiled each time.
        if let Ok(bytes) = serde_json::to_vec(&fields) {
            cache::write(&self.0, &bytes)?;
        }
        Ok(compiled)
    }
}

fn hash_of(path: &Path) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    std::fs::read(path).ok()?.hash(&mut hasher);
    Some(hasher.finish())
}

/// From a dependency file for `make`. Those in `scratch` are made from the key, and are left out.
pub(super) fn inputs_listed_in(rule: &Path, scratch: &Path) -> Result<Vec<(PathBuf, u64)>> {
    let rule = crate::read_text(rule)?;
    let (_target, list) = rule.split_once(": ").context("it is not a rule")?;
    // No path holds a NUL, so that keeps an escaped space from ending one.
    let list = list.replace("\\\n", " ").replace("\\ ", "\0");
    let mut inputs = Vec::new();
    for word in list.split_whitespace() {
        let unescaped = word
            .replace('\0', " ")
            .replace("\\#", "#")
            .replace("$$", "$");
        let path = PathBuf::from(unescaped);
        if !path.starts_with(scratch) {
            // A file that cannot be read will not match this either.
            let hash = hash_of(&path).unwrap_or(0);
            inputs.push((path, hash));
        }
    }
    Ok(inputs)
}
