//! The line that ends a report.

use scabbard_findings::Level;
use scabbard_findings::words::counted;
use scabbard_verifier::{Checked, Report};

use super::memory_checks;
use crate::triage::Verdict;

const NOT_IN_THE_SOURCE: &str = "races between streams or inside a kernel, unmatched reads";
const NEEDS_UNIFIED_MEMORY: &str =
    "; kernels use ordinary host memory, so the program needs a machine such as MI300A or GH200";

pub(super) fn of(verdict: &Verdict) -> String {
    let mut set_aside = Vec::new();
    if verdict.suppressed > 0 {
        set_aside.push(format!("{} suppressed", verdict.suppressed));
    }
    if verdict.in_baseline > 0 {
        set_aside.push(format!("{} in the baseline", verdict.in_baseline));
    }
    let whole = if verdict.report.analysed_ranks.is_some() {
        "program"
    } else {
        "run"
    };
    let count = verdict
        .entries
        .iter()
        .filter(|entry| entry.finding.level() > Level::Note)
        .count() as u64;
    let outcome = match (count, verdict.report.is_complete()) {
        (0, true) if set_aside.is_empty() => "clean".into(),
        (0, false) => format!("could not check the whole {whole}"),
        (count, true) => counted(count, "finding", "findings"),
        (count, false) => format!(
            "{} in part of the {whole}",
            counted(count, "finding", "findings")
        ),
    };
    let besides = if set_aside.is_empty() {
        String::new()
    } else {
        format!(", besides {}", set_aside.join(" and "))
    };
    let needs = if verdict.report.needs_unified_memory {
        NEEDS_UNIFIED_MEMORY
    } else {
        ""
    };
    let harmless = match verdict.harmless as u64 {
        0 => String::new(),
        count => format!(
            ", with {} that `--harmless-races` shows",
            counted(count, "harmless race", "harmless races")
        ),
    };
    format!(
        "{outcome}{besides}{harmless}{}; {}{needs}; {}",
        amount_of_advice(verdict),
        coverage(verdict.report),
        claims(verdict.report)
    )
}

fn amount_of_advice(verdict: &Verdict) -> String {
    if verdict.report.advice.is_none() {
        return String::new();
    }
    let entries = verdict.entries.iter();
    match entries.filter(|it| it.finding.kind.is_advice()).count() {
        0 => "; no advice".into(),
        count => format!(
            "; {}",
            counted(count as u64, "piece of advice", "pieces of advice")
        ),
    }
}

/// What was looked for, and what was not.
fn claims(report: &Report) -> String {
    let memory = memory_checks::claims(&report.memory_coverage);
    let mut subjects: Vec<_> = report.subjects.iter().map(String::as_str).collect();
    let Checked {
        kernels,
        watched_kernels,
        ..
    } = report.checked;
    if watched_kernels > 0 {
        subjects.push("races and barriers inside kernels");
    }
    subjects.extend(memory.looked_for);
    if subjects.is_empty() {
        subjects.push("nothing");
    }
    let mut left = vec![if report.analysed_ranks.is_some() {
        NOT_IN_THE_SOURCE.to_owned()
    } else if watched_kernels == 0 {
        "races inside a kernel or between host threads".to_owned()
    } else if watched_kernels < kernels {
        let unwatched = kernels - watched_kernels;
        format!("races inside {unwatched} of the launches or between host threads")
    } else {
        "races between host threads".to_owned()
    }];
    left.extend(memory.not_for);
    if let [_, .., last] = &mut left[..] {
        last.insert_str(0, "or ");
    }
    format!(
        "looked for {}; not for {}",
        subjects.join(", "),
        left.join(", ")
    )
}

fn coverage(report: &Report) -> String {
    let checked = report.checked;
    if let Some(ranks) = &report.analysed_ranks {
        let counts: Vec<_> = ranks
            .iter()
            .map(|count| format!(" {}", counted((*count).into(), "rank", "ranks")))
            .collect();
        let on = if counts.is_empty() { "" } else { " for" };
        return format!(
            "analysed {}{on}{}",
            counted(checked.modules, "file", "files"),
            counts.join(" and")
        );
    }
    let prebuilt = match checked.prebuilt_kernels {
        0 => String::new(),
        count => format!(
            "; not checked: {}",
            counted(count, "prebuilt kernel launch", "prebuilt kernel launches")
        ),
    };
    let left_out = match checked.left_out {
        0 => String::new(),
        count => format!(
            "; left out: {}",
            counted(count, "launch or transfer", "launches and transfers")
        ),
    };
    let partial = match checked.partial_kernels {
        0 => String::new(),
        count => format!(" ({count} only in part)"),
    };
    let job = match checked.ranks {
        0 => String::new(),
        ranks => format!("{}, ", counted(ranks, "rank", "ranks")),
    };
    format!(
        "checked {job}{}{partial} and {} on {}, with {}, in {}{prebuilt}{left_out}",
        counted(checked.kernels, "kernel launch", "kernel launches"),
        counted(checked.transfers, "transfer", "transfers"),
        counted(checked.streams, "stream", "streams"),
        counted(checked.threads, "host thread", "host threads"),
        counted(checked.modules, "instrumented file", "instrumented files"),
    )
}
