//! Parallel jobs: how they are started, where their traces go, and what becomes of one that hangs.

mod support;

use support::{Folder, findings, root};

const RACY: &str = "#include <mpi.h>
int main() {
  int rank, value = 0, theirs;
  MPI_Request request;
  MPI_Init(0, 0), MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Isend(&value, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, &request);
  if (rank != 1) value = 1;
  MPI_Recv(&theirs, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  return MPI_Finalize();
}";
const BUILD: &str = "scabbard instr --device cpu mpicc.mpich a.c -o a";

fn race(lines: [u64; 2]) -> (String, Vec<u64>) {
    ("data-race".into(), lines.into())
}

#[test]
fn each_way_to_start_a_job_gives_one_trace_a_rank_and_one_report() {
    let folder = Folder::with("a.c", RACY);
    folder
        .shell(&format!(
            "{BUILD}; mkdir traces; scabbard trace -t traces/t mpirun.mpich -n 5 ./a"
        ))
        .exits(0);
    let slurm = "for r in 0 1 2; do SLURM_PROCID=$r SLURM_STEP_NUM_TASKS=3 scabbard trace -t s \
        ./a; done; ls s*";
    assert_eq!(folder.shell(slurm).exits(0).stdout, "s\ns.rank1\ns.rank2\n");
    for start in [
        "mpirun.mpich -n 4 scabbard trace -t traces/t ./a",
        "SCABBARD_TRACE_FILE=traces/t mpirun.mpich -n 4 ./a",
    ] {
        assert_eq!(
            folder.shell(&format!("{start}; ls traces")).exits(0).stdout,
            "t\nt.rank1\nt.rank2\nt.rank3\n"
        );
    }
    let whole = folder
        .scabbard("verif --format json traces/t")
        .exits(1)
        .json();
    assert_eq!(findings(&whole), [race([6, 7])]);
    assert_eq!(whole["findings"][0]["ranks"], serde_json::json!([0, 2, 3]));
    assert_eq!(whole["findings"][0]["evidence"], "both");
    for verif in [
        "scabbard verif --format json traces",
        "mpirun.mpich -n 3 scabbard verif --format json traces/*",
    ] {
        assert_eq!(folder.shell(verif).exits(1).json(), whole);
    }
    assert_eq!(folder.path("traces").read_dir().unwrap().count(), 4);

    let partial = folder
        .shell("rm traces/t traces/t.rank[23]; scabbard verif traces/t")
        .exits(2);
    partial.says("there is no trace of ranks 0, 2, 3, of 4");
}

#[test]
fn a_job_that_hangs_is_ended_and_reported() {
    let program = |body: &str| {
        format!(
            "#include <mpi.h>\n#include <stdio.h>\n\
             int main(int argc, char** argv) {{ int rank; MPI_Comm copy; MPI_Init(0, 0);
            MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_dup(MPI_COMM_WORLD, &copy);
            {body}\n MPI_Finalize(); }}"
        )
    };
    let bodies = [
        ("if (rank) MPI_Barrier(copy);", vec![5]),
        (
            "if (rank) MPI_Barrier(copy);\nMPI_Barrier(MPI_COMM_WORLD);\n\
             if (!rank) MPI_Barrier(copy);",
            vec![5, 6],
        ),
    ];
    for (body, lines) in bodies {
        let script = "MPICC=mpicc.mpich scabbard run --ranks 2 --format json a.c";
        let report = Folder::with("a.c", program(body))
            .shell(script)
            .exits(1)
            .json();
        assert_eq!(
            findings(&report)[..1],
            [("collective-mismatch".into(), lines)],
            "{report}"
        );
        assert_eq!(report["complete"], false);
        assert_eq!(report["findings"][0]["evidence"], "both");
    }
}

#[test]
fn a_wait_in_a_prebuilt_library_counts_and_an_unknown_call_is_listed() {
    // A wait for a send that has no receive yet would be a deadlock.
    let receive = "MPI_Recv(&theirs, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);";
    let wait = "void wait_for(MPI_Request*), MPIX_Novel(void); MPIX_Novel(), wait_for(&request);";
    let source = RACY
        .replace(receive, "")
        .replace("if (rank != 1)", &format!("{receive} {wait}"));
    let folder = Folder::with("a.c", source);
    folder.write(
        "wait.c",
        "#include <mpi.h>\nvoid wait_for(MPI_Request* it) { MPI_Wait(it, MPI_STATUS_IGNORE); }
        void MPIX_Novel(void) {}",
    );
    let script = "mpicc.openmpi -shared -fPIC wait.c -o libwait.so
        MPICC=mpicc.openmpi scabbard run --ranks 1 a.c -L. -lwait -Wl,-rpath,.";
    folder
        .shell(script)
        .exits(0)
        .says("not checked: `MPIX_Novel`, which has no description (at a.c:7)");
}

#[test]
fn nccl_and_nvshmem_hold_their_buffers() {
    let folder = Folder::new();
    let mock = root().join("tests/mock_collectives");
    folder.write("a.cu", std::fs::read(mock.join("program.cu")).unwrap());
    folder.write(
        "mock.c",
        std::fs::read(mock.join("nccl_and_nvshmem.c")).unwrap(),
    );
    let run = "scabbard run --device cpu --format json a.cu -L. -lmock -Wl,-rpath,.";
    let report = folder
        .shell(&format!("cc -shared -fPIC mock.c -o libmock.so; {run}"))
        .exits(1)
        .json();
    let lines: Vec<_> = support::lines_of(&report);
    assert_eq!(lines, [[4, 16], [18, 19], [20, 21], [23, 25]]);
    folder.shell(&format!("{run} -- waits")).exits(0);
}

#[test]
fn the_rarer_calls_are_followed() {
    let source = "#include <mpi.h>
void mpi_barrier_(int*, int*);
int main(int argc, char** argv) {
  int data[8] = {0}, other[8] = {0}, world = MPI_COMM_WORLD, error;
  MPI_Aint at = 0;
  MPI_Request request;
  MPI_Comm copy;
  char mode = *argv[1], packed[64];
  MPI_Init(0, 0);
  MPI_Irecv(data, 8, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
  MPI_Pack_external(\"external32\", mode == 'b' ? data : other, 8, MPI_INT, packed, 64, &at);
  MPI_Send(other, 8, MPI_INT, 0, 0, MPI_COMM_SELF), MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (mode == 'f') mpi_barrier_(&world, &error);
  MPI_Comm_idup(world, &copy, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Comm_rank(copy, &error);
  MPI_Bcast(data, 1, mode == 'd' && error ? MPI_FLOAT : MPI_INT, 0, copy);
  return MPI_Finalize();
}";
    let folder = Folder::with("a.c", source);
    folder.shell(&format!("{BUILD} -lmpichfort")).exits(0);
    let check = |mode| folder.scabbard(&format!("check mpirun.mpich -n 2 ./a {mode}"));
    check("nothing").exits(0);
    check("buffer").exits(1).says("MPI_Pack_external");
    check("fortran").exits(0);
    check("duplicate").exits(1).says("collective-mismatch");
}
