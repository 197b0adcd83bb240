//! Finds a run's traces, and makes one report of them.

mod cores;
mod sharing;

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use scabbard_trace::{Launch, MAGIC, METADATA_FILE_VARIABLE, traces_of_run};
use scabbard_verifier::{Options, Report};

use crate::arguments::ReportOptions;
use crate::{metadata, progress};

pub(crate) fn is_a_trace(path: &Path) -> bool {
    // Opening a pipe could block.
    if !path.is_file() {
        return false;
    }
    let Ok(mut file) = File::open(path) else {
        return false;
    };
    let mut start = [0; MAGIC.len()];
    file.read_exact(&mut start).is_ok() && start == *MAGIC
}

/// The metadata file, if one is given, and the traces.
fn split(files: &[PathBuf]) -> Result<(Option<&PathBuf>, Vec<PathBuf>)> {
    if let [first, rest @ ..] = files
        && !rest.is_empty()
        && !first.is_dir()
        && !is_a_trace(first)
    {
        return Ok((Some(first), find_traces(rest)?));
    }
    Ok((None, find_traces(files)?))
}

/// Each may be a folder, or the first trace of a run.
pub(crate) fn find_traces(named: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut traces = Vec::new();
    for path in named {
        let extension = path.extension().unwrap_or_default();
        if path.is_dir() {
            traces.extend(traces_in(path)?);
        } else if named.len() > 1 && extension.as_encoded_bytes().starts_with(b"rank") {
            // Looking beside each of a job's traces would take quadratic time.
            traces.push(path.clone());
        } else {
            let found = traces_of_run(path);
            if found.is_empty() {
                // Reading it will say what is wrong.
                traces.push(path.clone());
            }
            traces.extend(found);
        }
    }
    let mut seen = HashSet::new();
    traces.retain(|trace| seen.insert(trace.canonicalize().unwrap_or_else(|_| trace.clone())));
    Ok(traces)
}

fn traces_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder
        .read_dir()
        .with_context(|| format!("cannot read {}", folder.display()))?;
    let mut found: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    found.retain(|path| is_a_trace(path));
    ensure!(
        !found.is_empty(),
        "the folder {} holds no trace",
        folder.display()
    );
    found.sort();
    Ok(found)
}

fn options_of(report: &ReportOptions) -> Options {
    Options {
        ignore_pageable_copies: report.ignore_pageable_copies,
        has_a_discrete_gpu: report.discrete_gpu,
        keeps_all_order: false,
        gives_advice: report.advice,
    }
}

fn replay(traces: &[PathBuf], options: Options) -> Result<Report> {
    let bar = progress::over_files("checking", traces);
    let pool = cores::pool()?;
    let cores_each = (pool.current_num_threads() / traces.len().max(1)).max(1);
    let reports = traces.par_iter().map(|trace| {
        scabbard_verifier::verify_file(trace, options, cores_each, &|bytes| bar.inc(bytes))
            .with_context(|| format!("cannot read {}", trace.display()))
    });
    pool.install(|| {
        reports.try_reduce(Report::default, |mut all, next| {
            all.merge(next);
            Ok(all)
        })
    })
}

fn verify(traces: &[PathBuf], options: Options, processes: u32) -> Result<Report> {
    let mut report = if processes > 1 {
        sharing::gather(traces, options, processes)?
    } else {
        replay(traces, options)?
    };
    if report.needs_all_order() {
        report = replay(
            traces,
            Options {
                keeps_all_order: true,
                ..options
            },
        )?;
    }
    report.check_across_ranks();
    report.check_across_processes();
    if options.gives_advice {
        report.give_advice();
    }
    Ok(report)
}

/// Of a command that has just written `first`.
pub(crate) fn run(first: &Path, options: &ReportOptions) -> Result<Report> {
    verify(&traces_of_run(first), options_of(options), 1)
}

/// `files` may start with a metadata file. If a launcher has started several `processes`, this is
/// the first, and the others [`help`] it.
pub(crate) fn with_metadata(
    files: &[PathBuf],
    options: &ReportOptions,
    processes: u32,
) -> Result<Report> {
    let (given, traces) = split(files)?;
    let named = crate::path_from_variable(METADATA_FILE_VARIABLE);
    let report = verify(&traces, options_of(options), processes)?;
    if let Some(meta) = given.or(named.as_ref()) {
        metadata::check(meta, &report.modules)?;
    }
    Ok(report)
}

/// Whatever goes wrong here, the first process meets too, and reports.
pub(crate) fn help(files: &[PathBuf], options: &ReportOptions, launch: Launch) {
    if let Ok((_, traces)) = split(files) {
        _ = sharing::contribute(&traces, options_of(options), launch);
    }
}
