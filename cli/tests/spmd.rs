//! The inputs of `scabbard spmd`. What it finds is tested by the cases.

mod support;

use support::{Folder, findings};

const MAIN: &str = "#include <mpi.h>
void step(int rank);
int main() { int rank; MPI_Init(0, 0); MPI_Comm_rank(MPI_COMM_WORLD, &rank); step(rank); return \
    MPI_Finalize(); }";
const STEP: &str = "#include <mpi.h>
void step(int rank) {
  if (rank % STRIDE)
    MPI_Barrier(MPI_COMM_WORLD);
}";

fn mismatch() -> [(String, Vec<u64>); 1] {
    [("collective-mismatch".into(), vec![4])]
}

#[test]
fn a_program_of_two_files_in_every_form() {
    let folder = Folder::with("src/main.c", MAIN);
    folder.write(
        "src/step.c",
        format!("\u{feff}{}", STEP.replace('\n', "\r\n")),
    );
    let report = folder
        .scabbard("spmd src/main.c src/step.c -DSTRIDE=2 -O3 --ranks 4 --format json")
        .exits(1)
        .json();
    assert_eq!(findings(&report), mismatch());
    let branch = &report["findings"][0]["branch"];
    assert_eq!(branch["line"], 3);
    assert_eq!(
        branch["label"],
        "the ranks part here: this way for ranks 1, 3, and the other for ranks 0, 2"
    );
    folder
        .scabbard("spmd src/main.c src/step.c -DSTRIDE=1")
        .exits(0)
        .says("analysed 2 files for 4 ranks and 2 ranks");

    let entries = r#"[{"directory": "src", "command": "ccache mpicc -O2 -o main.o -c main.c", "file": "main.c"},
        {"directory": "src", "arguments": ["gcc", "-DSTRIDE=2", "-MD", "-c", "step.c"], "file": "step.c"}]"#;
    folder.write("compile_commands.json", format!("\u{feff}{entries}"));
    assert_eq!(
        findings(
            &folder
                .scabbard("spmd --format json compile_commands.json")
                .exits(1)
                .json()
        ),
        mismatch()
    );

    let script = "c() { MPICH_CC=${CLANG%++} mpicc.mpich -g -O1 -w -DSTRIDE=2 -emit-llvm \"$@\"; }
        c -S src/main.c; c -c src/step.c; scabbard spmd --format json main.ll step.bc";
    assert_eq!(findings(&folder.shell(script).exits(1).json()), mismatch());
}

#[test]
fn the_standard_abi() {
    let header = "typedef struct MPI_ABI_Comm* MPI_Comm;
        #define MPI_COMM_WORLD ((MPI_Comm)0x101)
        int MPI_Init(int*, char***), MPI_Finalize(void), MPI_Barrier(MPI_Comm), \
        MPI_Comm_rank(MPI_Comm, int*);";
    let folder = Folder::with("abi/mpi.h", header);
    folder.write("main.c", MAIN);
    folder.write("step.c", STEP);
    assert_eq!(
        findings(
            &folder
                .scabbard("spmd --format json main.c step.c -Iabi -DSTRIDE=2")
                .exits(1)
                .json()
        ),
        mismatch()
    );
}

#[test]
fn what_cannot_be_checked_is_named() {
    let extension = "int MPIX_Novelty(void); MPIX_Novelty();";
    let folder = Folder::with("main.c", MAIN.replace("step(rank);", extension));
    folder
        .scabbard("spmd main.c")
        .exits(0)
        .says("not checked: `MPIX_Novelty`, which has no description (at main.c:3)");
    folder
        .scabbard("spmd main.c notes.txt")
        .exits(2)
        .says("notes.txt is no C, C++");
    folder
        .scabbard("spmd --ranks 65 main.c")
        .exits(2)
        .says("65 is not in 1..=64");
    folder.write(
        "main.c",
        MAIN.replace("step(rank);", "MPI_Abort(MPI_COMM_WORLD, 1);"),
    );
    folder
        .scabbard("spmd main.c")
        .exits(2)
        .says("no way through the program");
    folder.write("bad.json", "[{}]");
    folder
        .scabbard("spmd bad.json")
        .exits(2)
        .says("entry 1 of bad.json has no command");
}

#[test]
fn a_rank_that_a_condition_names_is_tried() {
    let folder = Folder::with("main.c", MAIN);
    folder.write("step.c", STEP.replace("rank % STRIDE", "rank == SPECIAL"));
    let outcome = folder.scabbard("spmd --format json main.c step.c -DSPECIAL=6");
    assert_eq!(findings(&outcome.exits(1).json()), mismatch());
    folder
        .scabbard("spmd --ranks 4 main.c step.c -DSPECIAL=6")
        .exits(0)
        .says("not checked: what a condition does with 7 ranks or more (at step.c:3)");
    folder
        .scabbard("spmd main.c step.c -DSPECIAL=100")
        .exits(0)
        .says("with 101 ranks or more");
}
