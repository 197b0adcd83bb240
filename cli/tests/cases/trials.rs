//! Turns a case into its tests: one for each language, set of flags and variant.

use libtest_mimic::{Failed, Trial};

use crate::case::{Case, Variant};
use crate::running::{self, OLDER_LLVM};

const ALL_BUILDS_VARIABLE: &str = "SCABBARD_ALL_BUILDS";

pub fn of(case: &Case) -> Vec<Trial> {
    let languages = match case.group() {
        "spmd" | "mpi" => return of_a_job(case),
        "opencl" => "cpp",
        "offload" => "c",
        _ => case.value("as").unwrap_or("cuda hip"),
    };
    let mut trials = Vec::new();
    for (index, language) in languages.split(' ').enumerate() {
        trials.extend(in_language(case, language, index == 0));
    }
    trials
}

fn of_a_job(case: &Case) -> Vec<Trial> {
    let group = case.group();
    let uses_mpi =
        case.text.contains("<mpi.h>") || (group == "spmd" && !case.text.contains("shmem"));
    let mut wrappers = vec!["mpicc.openmpi"];
    if uses_mpi {
        wrappers.push("mpicc.mpich");
    }
    let file = case.path.file_name().unwrap().display();
    let mut trials = Vec::new();
    for wrapper in wrappers {
        for variant in case.variants() {
            let name = format!("{group}/{file} {} {wrapper}", variant.name());
            let case = case.clone();
            trials.push(Trial::test(name, move || {
                running::check_job(&case, wrapper, variant)
            }));
        }
    }
    trials
}

fn in_language(case: &Case, language: &str, is_the_first_language: bool) -> Vec<Trial> {
    let extension = match language {
        "hip" => "hip",
        "c" => "c",
        "cpp" => "cpp",
        _ => "cu",
    };
    let mut trials = Vec::new();
    for flags in flags_of_each_run(case, language, is_the_first_language) {
        for variant in variants_to_run(case, is_the_first_language) {
            let what = format!("{} {flags}", variant.name());
            let flags = flags.to_owned();
            let run = move |case: &Case, extension: &str| {
                running::check(case, extension, &flags, variant)
            };
            trials.push(trial(case, extension, &what, run));
        }
    }

    let recorder = "under the GPU's recorder";
    // To save time, a core case takes only one vendor's back end, and the GPUs' recorder only in
    // the other vendor's language.
    if case.group() == "core" && back_end(case) == language {
        trials.push(trial(
            case,
            extension,
            "builds for GPUs",
            running::build_for_gpus,
        ));
    } else if case.group() == "core" {
        trials.push(trial(case, extension, recorder, running::compare_recorders));
    } else if case.value("recorders") == Some("both") {
        trials.push(trial(
            case,
            extension,
            recorder,
            running::check_under_the_gpus_recorder,
        ));
    }
    trials
}

/// A buggy build must have no other finding than its labels, so it tests much of what the fixed one
/// does. To save time, it is all that the second language gets, but for the rules that differ
/// between vendors.
fn variants_to_run(case: &Case, is_the_first_language: bool) -> Vec<Variant> {
    let mut variants = case.variants();
    let wants_all = is_the_first_language
        || case.group() == "rules"
        || std::env::var_os(ALL_BUILDS_VARIABLE).is_some();
    if !wants_all && variants.contains(&Variant::Buggy) {
        variants.retain(|it| *it == Variant::Buggy);
    }
    variants
}

fn back_end(case: &Case) -> &str {
    match case.value("back end") {
        Some(language @ ("cuda" | "hip")) => language,
        _ => panic!(
            "{} needs the line `// back end: cuda` or `hip`",
            case.path.display()
        ),
    }
}

fn flags_of_each_run<'a>(
    case: &'a Case,
    language: &str,
    is_the_first_language: bool,
) -> Vec<&'a str> {
    let usual = match case.group() {
        "core" if is_the_first_language => "-O0 | -O3",
        "core" => "-O2 -DLLVM_19",
        _ => "-O2",
    };
    let mut runs = Vec::new();
    for flags in case
        .value("each")
        .unwrap_or(usual)
        .split('|')
        .map(str::trim)
    {
        let is_wanted = if language == "cuda" {
            !flags.starts_with("--offload-arch=gfx") && !flags.contains(OLDER_LLVM)
        } else {
            // The optimisation level reaches only host code, which is the same in both languages.
            is_the_first_language || !["-O0", "-O3"].contains(&flags)
        };
        if is_wanted {
            runs.push(flags);
        }
    }
    runs
}

fn trial(
    case: &Case,
    extension: &'static str,
    what: &str,
    run: impl FnOnce(&Case, &str) -> Result<(), Failed> + Send + 'static,
) -> Trial {
    let stem = case.path.file_stem().unwrap().display();
    let name = format!("{}/{stem}.{extension} {what}", case.group());
    let is_skipped = case.values("needs").contains(&"avx2") && !has_avx2();
    let case = case.clone();
    Trial::test(name, move || run(&case, extension)).with_ignored_flag(is_skipped)
}

fn has_avx2() -> bool {
    std::fs::read_to_string("/proc/cpuinfo").is_ok_and(|processor| processor.contains(" avx2"))
}
