//! Advice on the waits, barriers and transfers that a run did not need.

mod random;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeMap;

use serde_json::Value;
use support::Folder;

const OF_A_GPU: &str = include_str!("../../../tests/programs/needless.cu");
const OF_A_JOB: &str = include_str!("../../../tests/programs/needless_mpi.c");

/// Each piece of advice, by its line. The report must have no other finding.
fn advice_in(report: &Value) -> BTreeMap<usize, &Value> {
    let mut all = BTreeMap::new();
    for finding in report["findings"].as_array().unwrap() {
        let kind = finding["kind"].as_str().unwrap();
        assert!(
            ["needless-wait", "redundant-transfer"].contains(&kind),
            "{finding:#}"
        );
        let line = finding["locations"][0]["line"].as_u64().unwrap();
        all.insert(line as usize, finding);
    }
    all
}

#[track_caller]
fn assert_is_as_marked(report: &Value, source: &str) {
    let advice = advice_in(report);
    let mut wrong = Vec::new();
    for (line, number) in source.lines().zip(1..) {
        let fix = advice.get(&number).map(|it| it["fix"].as_str().unwrap());
        let is_right = match (line.split_once("//@"), fix) {
            (Some((_, mark)), Some(fix)) => fix.starts_with(mark),
            (mark, fix) => mark.is_none() && fix.is_none(),
        };
        if !is_right {
            wrong.push(format!("{number}: {line}: {fix:?}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}\n{}", report["unchecked"]);
}

#[test]
fn a_gpu_program_gets_the_advice_that_it_marks() {
    let folder = Folder::with("a.cu", OF_A_GPU);
    folder
        .scabbard("instr --device cpu clang -O1 a.cu -o a")
        .exits(0);
    let report = folder
        .scabbard("check --advice --format json ./a")
        .exits(0)
        .json();
    assert_is_as_marked(&report, OF_A_GPU);

    let advice = advice_in(&report);
    for (line, number) in OF_A_GPU.lines().zip(1..) {
        let Some(finding) = advice.get(&number) else {
            continue;
        };
        let speaks_of_the_code = finding["notes"].to_string().contains("error code");
        assert_eq!(speaks_of_the_code, line.contains("cudaSuccess"), "{line}");
        assert!(finding["caveat"].to_string().contains("this run's inputs"));
        if line.contains("time only") {
            assert_eq!(finding["count"], 3);
            assert_eq!(finding["bytes"], 2 * 8192);
        }
    }
    let all = report["findings"].as_array().unwrap().iter();
    let times = all.filter_map(|finding| finding["microseconds"].as_u64());
    assert!(times.rev().is_sorted());

    // A trace that was made for no advice still has some.
    folder.scabbard("trace ./a").exits(0);
    let of_waits = folder
        .scabbard("verif --advice --format json a.scabbard.trace")
        .exits(0)
        .says("made without `--advice`")
        .json();
    let mut expected = advice;
    expected.retain(|_, it| {
        it["microseconds"].is_u64() && !it["fix"].to_string().contains("move it down")
    });
    assert_eq!(
        Vec::from_iter(advice_in(&of_waits).keys()),
        Vec::from_iter(expected.keys())
    );

    let unasked = folder.scabbard("verif --format json a.scabbard.trace");
    assert!(advice_in(&unasked.exits(0).json()).is_empty());
    folder
        .scabbard("check --advice --skip-kernel add ./a")
        .exits(0)
        .says("no advice");
}

#[test]
fn a_job_gets_the_advice_that_it_marks() {
    let folder = Folder::with("a.c", OF_A_JOB);
    folder
        .scabbard("instr --device cpu mpicc.mpich a.c -o a")
        .exits(0);
    let check = "check --advice --format json mpirun.mpich -n 3 ./a";
    assert_is_as_marked(&folder.scabbard(check).exits(0).json(), OF_A_JOB);
    let with_races_to_lose = folder.scabbard(&format!("{check} shared")).exits(0);
    assert!(advice_in(&with_races_to_lose.json()).is_empty());
}
