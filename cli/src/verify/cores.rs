//! The threads on which traces are checked.

use anyhow::{Context, Result, anyhow};
use rayon::{ThreadPool, ThreadPoolBuilder};
use scabbard_abi::cpu::cores_asked_for;

pub(super) fn pool() -> Result<ThreadPool> {
    let mut builder = ThreadPoolBuilder::new();
    if let Some(count) = cores_asked_for().map_err(|why| anyhow!(why))? {
        builder = builder.num_threads(count);
    }
    builder.build().context("cannot start threads")
}
