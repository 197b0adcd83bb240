//! What nvcc takes and clang alone does not.

mod support;

use support::{Folder, lines_of, marked};

const DIALECT: &str = include_str!("../../tests/programs/nvcc_dialect.cu");

#[test]
fn the_dialect_runs_with_the_right_values() {
    let folder = Folder::with("a.cu", DIALECT);
    folder
        .scabbard("instr --device cpu nvcc --extended-lambda -Xcompiler -Wall,-Werror -MMD -MF a.d a.cu -o a")
        .exits(0);
    folder.scabbard("check ./a").exits(0).says("PASS 1");
    assert_eq!(folder.read("a.cu"), DIALECT.as_bytes());
    let dependencies = String::from_utf8(folder.read("a.d")).unwrap();
    assert!(dependencies.contains(" a.cu"), "{dependencies}");
    assert!(!dependencies.contains("repaired"), "{dependencies}");
}

#[test]
fn a_repaired_header_keeps_its_name_and_lines() {
    let folder = Folder::with("dialect.cuh", DIALECT);
    folder.write("a.cu", "#include \"dialect.cuh\"\n");
    let report = folder
        .scabbard("run --device cpu --format json -DRACE a.cu")
        .exits(1)
        .json();
    let lines = lines_of(&report);
    assert_eq!(lines.len(), 1, "{report}");
    assert!(lines[0].contains(&marked(DIALECT, "clear")), "{report}");
    let file = report["findings"][0]["locations"][0]["file"]
        .as_str()
        .unwrap();
    assert!(file.ends_with("dialect.cuh"), "{file}");
}

#[test]
fn the_dialect_builds_for_a_gpu() {
    let folder = Folder::with("a.cu", DIALECT);
    folder.scabbard("instr nvcc -arch=sm_90 -c a.cu").exits(0);
}

#[test]
fn only_a_real_error_is_shown_beside_what_can_be_repaired() {
    let source = "__global__ void k() {}\nint main() { k<<<1, {2, 2}>>>(); return lost; }\n";
    let outcome = Folder::with("a.cu", source)
        .scabbard("run --device cpu a.cu")
        .exits(2)
        .says("undeclared identifier 'lost'");
    assert!(
        !outcome.stderr.contains("expected expression"),
        "{outcome:?}"
    );
}

#[test]
fn a_shared_variable_with_a_value_is_refused_as_by_nvcc() {
    Folder::with("a.cu", "__global__ void k() { __shared__ int x = 1; }\n")
        .scabbard("instr --device cpu nvcc -c a.cu")
        .exits(2)
        .says("initialization is not supported for __shared__");
}
