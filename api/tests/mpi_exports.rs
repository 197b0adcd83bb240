//! Holds the descriptions of MPI's calls against a library that has all of MPI 4.

use std::process::Command;

use scabbard_api::spmd::describe;

fn output_of(script: &str) -> String {
    let output = Command::new("sh").args(["-c", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn every_function_that_mpich_exports_has_a_description() {
    let symbols = output_of("nm -D --defined-only $(cc -print-file-name=libmpich.so)");
    let mut functions = Vec::new();
    for line in symbols.lines() {
        if let [_, "T" | "W", name] = line.split(' ').collect::<Vec<_>>()[..]
            && name.starts_with("MPI_")
        {
            functions.push(name);
        }
    }
    assert!(functions.contains(&"MPI_Psend_init"), "it is not MPI 4");
    functions.retain(|name| describe(name).is_none());
    assert_eq!(functions, [""; 0]);
}
