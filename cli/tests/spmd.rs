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

const SHAPES: &str = include_str!("../../tests/programs/mpi_advice.c");

#[test]
fn advice_names_only_the_safe_shapes_and_holds_when_all_is_taken() {
    let mut expected = Vec::new();
    let mut taken = String::new();
    for (number, line) in (1..).zip(SHAPES.lines()) {
        let mut new_line = line;
        for (mark, kind) in [
            ("  // wait:", Some("needless-wait")),
            ("  // transfer:", Some("redundant-transfer")),
            ("  // then:", None),
        ] {
            if let Some((_, replacement)) = line.split_once(mark) {
                new_line = replacement;
                expected.extend(kind.map(|kind| (kind.to_owned(), vec![number])));
            }
        }
        taken += &format!("{new_line}\n");
    }
    let folder = Folder::with("given.c", SHAPES);
    folder.write("taken.c", taken);

    let outcome = folder.scabbard("spmd --advice --fail-on note --format json given.c");
    let report = outcome.exits(0).json();
    assert_eq!(findings(&report), expected);
    let all = report["findings"].as_array().unwrap();
    let mut checked = all
        .iter()
        .filter(|it| it.to_string().contains("error code"));
    let title = checked.next().unwrap()["message"].as_str().unwrap();
    assert!(title.contains("MPI_Allgather") && checked.next().is_none());

    folder
        .scabbard("spmd --advice taken.c")
        .exits(0)
        .says("scabbard: clean");
    let script = "for name in given taken; do mpicc.mpich -w $name.c -lm -o $name
        mpirun.mpich -n 2 ./$name; done";
    let printed = folder.shell(script).exits(0).stdout;
    let digests: Vec<_> = printed.lines().collect();
    assert!(digests.len() == 2 && digests[0] == digests[1], "{printed}");
}

#[test]
fn a_program_that_gets_no_advice_is_told_why() {
    let source = "#include <mpi.h>
        int MPIX_Novelty(void);
        int main() {
          int rank, sum; MPI_Win window;
          MPI_Init(0, 0); MPI_Comm_rank(MPI_COMM_WORLD, &rank);
          MORE;
          MPI_Bcast(&sum, 1, MPI_INT, 0, MPI_COMM_WORLD);
          MPI_Barrier(MPI_COMM_WORLD);
          MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
          return MPI_Finalize();
        }";
    let window = "MPI_Win_create(&sum, 4, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &window)";
    for (more, status, said) in [
        ("", 0, "1 piece of advice"),
        (window, 0, "since it uses one-sided communication"),
        (
            "MPIX_Novelty()",
            0,
            "since some of it could not be followed",
        ),
        (
            "if (rank) MPI_Barrier(MPI_COMM_WORLD)",
            1,
            "since it has findings",
        ),
    ] {
        let folder = Folder::with("main.c", source.replace("MORE", more));
        let outcome = folder
            .scabbard("spmd --advice main.c")
            .exits(status)
            .says(said);
        assert_eq!(outcome.stdout.contains("needless-wait"), more.is_empty());
    }
}
