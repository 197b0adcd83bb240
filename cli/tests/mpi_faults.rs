//! Deadlocks, messages that do not match, and misuse of MPI, each in a function of one program.

mod support;

use std::collections::BTreeMap;

use support::{Folder, findings, marked, root};

/// By kind, the lines that a function marks.
type Marks = BTreeMap<String, Vec<u64>>;

fn marks_by_function(source: &str) -> BTreeMap<&str, Marks> {
    let mut all = BTreeMap::<_, Marks>::new();
    let mut function = None;
    for (number, line) in (1..).zip(source.lines()) {
        if let Some(rest) = line.strip_prefix("static void ") {
            function = rest.strip_suffix("(void) {");
            all.extend(function.map(|name| (name, Marks::new())));
        } else if let (Some(name), Some((_, kind))) = (function, line.split_once("//@")) {
            all.get_mut(name)
                .unwrap()
                .entry(kind.into())
                .or_default()
                .push(number);
        }
    }
    all
}

/// Gives the program's text, and a folder in which it is built as `a`.
fn build(program: &str, compiler: &str) -> (String, Folder) {
    let source = std::fs::read_to_string(root().join("tests/programs").join(program)).unwrap();
    let folder = Folder::with("a.c", &source);
    folder
        .scabbard(&format!("instr --device cpu {compiler} a.c -o a"))
        .exits(0);
    (source, folder)
}

fn check_each(mpi: &str, launcher: &str, is_wanted: impl Fn(&str) -> bool) {
    let (source, folder) = build("mpi_faults.c", &format!("mpicc.{mpi} -g"));
    let mut failures = Vec::new();
    for (name, marks) in marks_by_function(&source) {
        if !is_wanted(name) {
            continue;
        }
        let outcome = folder.scabbard(&format!("check --format json {launcher} -n 2 ./a {name}"));
        let mut report = outcome.json();
        let shown = report["findings"].as_array_mut().unwrap();
        shown.retain(|finding| finding["evidence"] != "static");
        let mut found = findings(&report);
        for (_, lines) in &mut found {
            lines.dedup();
        }
        // Ranks that disagree on a collective may or may not hang in it.
        if marks.contains_key("collective-mismatch") {
            found.retain(|(kind, _)| kind != "deadlock");
        }
        let is_status_right = !marks.is_empty() || outcome.status == 0;
        if found != Vec::from_iter(marks) || !is_status_right {
            failures.push(format!(
                "{name}: {found:?}, {}\n{}",
                report["unchecked"], outcome.stderr
            ));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn each_fault_is_found_at_its_lines_under_mpich() {
    check_each("mpich", "mpirun.mpich", |_| true);
}

#[test]
fn what_depends_on_the_library_works_under_open_mpi() {
    let launcher = "mpirun.openmpi --allow-run-as-root --oversubscribe";
    let wanted = [
        "hangs_in_receives",
        "truncates",
        "forgets_to_commit",
        "keeps_its_handler",
        "probes_and_cancels",
        "shares_memory",
    ];
    check_each("openmpi", launcher, |name| wanted.contains(&name));
}

#[test]
fn a_team_is_held_to_its_level_and_its_hang_is_ended() {
    let (source, folder) = build("mpi_in_a_team.c", "mpicc.mpich -fopenmp");
    let check = "check --format json mpirun.mpich -n 1 ./a";
    let clean = folder.scabbard(check).exits(0).json();
    assert_eq!(findings(&clean), []);
    let report = folder.scabbard(&format!("{check} single")).exits(1).json();
    let at = |mark| ("thread-safety".to_string(), vec![marked(&source, mark)]);
    assert_eq!(findings(&report), [at("start"), at("single")]);

    // The thread that spins for the lock must not pass for one that could still send.
    let report = folder.scabbard(&format!("{check} locked")).exits(1).json();
    let hang = ("deadlock".to_string(), vec![marked(&source, "locked")]);
    assert_eq!(findings(&report), [hang]);
}

#[test]
fn locks_and_flags_order_ranks_whose_clocks_disagree() {
    let (source, folder) = build("two_machines.c", "mpicc.mpich");
    let race = vec![marked(&source, "put"), marked(&source, "load")];
    for ahead in [0, 1] {
        let check = format!("check --format json mpirun.mpich -n 2 ./a {ahead}");
        assert_eq!(findings(&folder.scabbard(&check).exits(0).json()), []);
        let report = folder.scabbard(&format!("{check} early")).exits(1).json();
        assert_eq!(findings(&report), [("data-race".into(), race.clone())]);
    }
}

#[test]
fn a_wait_for_a_stream_is_a_wait_for_the_ranks_of_its_collectives() {
    let read =
        |name| std::fs::read_to_string(root().join("tests/mock_collectives").join(name)).unwrap();
    let source = read("crossed_waits.cu");
    let folder = Folder::with("a.cu", &source);
    folder.write("mock.c", read("two_ranks.c"));
    let script = "cc -shared -fPIC mock.c -o libmock.so
        MPICC=mpicc.mpich scabbard run --device cpu --ranks 2 --format json a.cu -L. -lmock -Wl,-rpath,.";
    let report = folder.shell(script).exits(1).json();
    let lines = vec![marked(&source, "receive"), marked(&source, "wait")];
    assert!(
        findings(&report).contains(&("deadlock".into(), lines)),
        "{report}"
    );
}
