//! What host code costs beside pending MPI requests, and with threads.

use crate::support::{Folder, clang};
use crate::{check, heading, instrument, least, measure, names, source};

const REPEATS: &str = "100";
/// Spinning threads would count as work.
const ENVIRONMENT: [&str; 2] = ["env", "OMP_WAIT_POLICY=passive"];

pub fn table(wanted: impl Fn(&str) -> bool) {
    let folder = Folder::new();
    let source = source("bench/mesh.cpp");
    let wrapped = measure(&folder, &["mpicc.mpich", "-show"]).printed;
    let mut arguments = vec!["-O2", "-w", "-fopenmp", &source];
    let is_of_mpi = |word: &&str| ["-I", "-L", "-l"].iter().any(|it| word.starts_with(it));
    arguments.extend(wrapped.split_whitespace().filter(is_of_mpi));
    instrument(&folder, &[&arguments[..], &["-o", "checked"]].concat());
    measure(
        &folder,
        &[&[clang().as_str()], &arguments[..], &["-o", "native"]].concat(),
    );

    heading(&["Workload", "Native", "Checked", "× native"]);
    for name in names(&folder, wanted) {
        let command = |program| [&ENVIRONMENT[..], &[program, &name, REPEATS]].concat();
        let [native, run, verif] = least(|| {
            let [run, verif] = check(&folder, &command("./checked"));
            [measure(&folder, &command("./native")), run, verif]
        });
        assert_eq!(run.printed, native.printed);
        let total = run.seconds + verif.seconds;
        println!(
            "| {name} | {:.2} s | {total:.2} s | {:.1} |",
            native.seconds,
            total / native.seconds
        );
    }
}
