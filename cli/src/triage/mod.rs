//! Decides which findings are shown, and which of those fail the check.

mod baseline;
mod fingerprints;
mod suppressions;

use anyhow::Result;
use scabbard_findings::{FindingKind, Level, Sources};
use scabbard_verifier::Report;

use self::baseline::Baseline;
use self::suppressions::Suppressions;
use crate::arguments::ReportOptions;
use crate::report::ReportEntry;
use crate::{CLEAN, COULD_NOT_CHECK, FINDINGS};

const LEVELS: [Level; 3] = [Level::Error, Level::Warning, Level::Note];

/// What names findings by their kind.
fn kind_names() -> impl Iterator<Item = &'static str> {
    FindingKind::ALL
        .iter()
        .map(|kind| kind.name())
        .chain([FindingKind::RACE_CLASS])
}

pub(crate) fn fail_on_values() -> Vec<&'static str> {
    let is_advice = |name: &str| {
        let mut kinds = FindingKind::ALL.iter();
        kinds.any(|kind| kind.is_advice() && kind.name() == name)
    };
    LEVELS
        .map(Level::name)
        .into_iter()
        .chain(["none"])
        .chain(kind_names().filter(|name| !is_advice(name)))
        .collect()
}

pub(crate) struct Triage<'a> {
    options: &'a ReportOptions,
    suppressions: Suppressions,
    baseline: Baseline,
}

pub(crate) struct Verdict<'a> {
    pub(crate) report: &'a Report,
    /// Those that are to be shown.
    pub(crate) entries: Vec<ReportEntry<'a>>,
    /// The races that do no harm, unless they are among those.
    pub(crate) harmless: usize,
    pub(crate) suppressed: usize,
    pub(crate) in_baseline: usize,
    pub(crate) sources: Sources,
}

impl<'a> Verdict<'a> {
    /// With nothing set aside.
    pub(crate) fn of(report: &'a Report) -> Self {
        let sources = Sources::default();
        let all = report.findings.iter().chain(report.advice.iter().flatten());
        let mut entries: Vec<_> = all.map(ReportEntry::new).collect();
        fingerprints::give(&mut entries, &sources);
        Self {
            report,
            entries,
            harmless: 0,
            suppressed: 0,
            in_baseline: 0,
            sources,
        }
    }
}

impl<'a> Triage<'a> {
    /// Reads the files now, so that a slip in one does not waste a long run.
    pub(crate) fn new(options: &'a ReportOptions) -> Result<Self> {
        let baseline = match &options.baseline {
            Some(path) if path.exists() || !options.update_baseline => Baseline::read(path)?,
            _ => Baseline::default(),
        };
        Ok(Self {
            options,
            suppressions: Suppressions::read(&options.suppressions)?,
            baseline,
        })
    }

    pub(crate) fn judge<'r>(&mut self, report: &'r Report) -> Result<Verdict<'r>> {
        let mut verdict = Verdict::of(report);
        if !self.options.harmless_races {
            let harmless = verdict
                .entries
                .extract_if(.., |it| it.finding.is_a_harmless_race());
            verdict.harmless = harmless.count();
        }
        // Advice can be suppressed, but is not counted as a finding, and stays out of baselines.
        let is_advice = |entry: &mut ReportEntry| entry.finding.kind.is_advice();
        let mut advice: Vec<_> = verdict.entries.extract_if(.., is_advice).collect();
        advice.retain(|entry| !self.suppressions.cover(entry));

        let all = verdict.entries.len();
        verdict
            .entries
            .retain(|entry| !self.suppressions.cover(entry));
        let unsuppressed = verdict.entries.len();
        verdict.suppressed = all - unsuppressed;

        if self.options.update_baseline
            && let Some(path) = &self.options.baseline
        {
            if report.is_complete() {
                self.baseline = Baseline::write(path, &verdict.entries)?;
            } else {
                eprintln!(
                    "scabbard: the baseline is left as it was, since the check is incomplete"
                );
            }
        }
        verdict.entries.retain(|entry| !self.baseline.has(entry));
        verdict.in_baseline = unsuppressed - verdict.entries.len();
        verdict.entries.extend(advice);
        Ok(verdict)
    }

    pub(crate) fn exit_status(&self, verdict: &Verdict) -> u8 {
        if verdict.entries.iter().any(|entry| self.fails(entry)) {
            FINDINGS
        } else if verdict.report.is_complete() {
            CLEAN
        } else {
            COULD_NOT_CHECK
        }
    }

    /// Whether `--fail-on` names the finding's kind, its class, or a level that it reaches.
    fn fails(&self, entry: &ReportEntry) -> bool {
        let is_named = |name: &str| self.options.fail_on.iter().any(|given| given == name);
        let finding = entry.finding;
        if finding.kind.is_advice() {
            return false;
        }
        let is_of_a_named_kind = is_named(finding.kind.name()) || is_named(finding.kind.class());
        (is_of_a_named_kind && !finding.is_harmless)
            || LEVELS
                .into_iter()
                .any(|level| finding.level() >= level && is_named(level.name()))
    }
}
