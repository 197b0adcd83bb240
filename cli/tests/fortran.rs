//! Fortran programs, with each of MPI's bindings under each MPI.

mod support;

use std::collections::BTreeMap;

use support::{Folder, findings, root};

const OPEN_MPI_RUN: &str = "mpirun.openmpi --allow-run-as-root --oversubscribe";

fn source() -> String {
    std::fs::read_to_string(root().join("tests/programs/fortran/bindings.F90")).unwrap()
}

/// One for each `!@` mark: a race if two lines have it, and otherwise a mismatch.
fn marked_findings() -> Vec<(String, Vec<u64>)> {
    let source = source();
    let mut marks: BTreeMap<&str, Vec<u64>> = BTreeMap::new();
    for (number, line) in (1..).zip(source.lines()) {
        if let Some((_, mark)) = line.split_once("!@") {
            marks.entry(mark).or_default().push(number);
        }
    }
    let mut expected = Vec::new();
    for lines in marks.into_values() {
        let kind = if lines.len() == 2 {
            "data-race"
        } else {
            "collective-mismatch"
        };
        expected.push((kind.to_owned(), lines));
    }
    expected.sort();
    expected
}

fn check_each_binding(wrapper: &str, launcher: &str) {
    let folder = Folder::with("a.F90", source());
    for flags in [
        "-DHEADER -O2 -fallow-argument-mismatch",
        "-DMODULE -O0",
        "-DF08 -O3",
    ] {
        folder
            .scabbard(&format!("build --device cpu {wrapper} -w {flags} a.F90"))
            .exits(0);
        let check = format!("check --format json {launcher} -n 2 ./a.out");
        let correct = folder.scabbard(&check).exits(0).says("PASS");
        assert!(!correct.stderr.contains("DIFFERS"), "{flags}");
        let mut found = findings(&folder.scabbard(&format!("{check} buggy")).exits(1).json());
        found.sort();
        assert_eq!(found, marked_findings(), "{flags}");
    }
}

#[test]
fn under_mpich() {
    check_each_binding("mpif90.mpich", "mpirun.mpich");
}

#[test]
fn under_open_mpi() {
    check_each_binding("mpif90.openmpi", OPEN_MPI_RUN);
}

#[test]
fn code_that_is_not_instrumented_still_has_its_calls_checked() {
    let folder = Folder::with("a.F90", source());
    folder.write("b.c", "int nothing(void) { return 0; }");
    let build = "build --device cpu --other-compilers=keep-gcc";
    let script = format!(
        "scabbard {build} cc -c b.c && scabbard {build} mpif90.openmpi -DF08 a.F90 b.o && \
         scabbard check {OPEN_MPI_RUN} -n 2 ./a.out buggy"
    );
    folder
        .shell(&script)
        .exits(1)
        .says("collective-mismatch")
        .says("`a.F90`");
}

#[test]
fn run_takes_fortran_beside_cuda() {
    let main = "program main
  use mpi
  use iso_c_binding
  interface
    type(c_ptr) function fill() bind(c)
      import
    end function
  end interface
  integer, pointer :: cells(:)
  call MPI_Init(ierror)
  call c_f_pointer(fill(), cells, [4])
  print *, cells
  call MPI_Finalize(ierror)
end";
    let folder = Folder::with("main.f90", main);
    folder.write(
        "fill.cu",
        "__global__ void set(int* x) { x[threadIdx.x] = 1; }
        extern \"C\" int* fill() { int* x; cudaMallocManaged(&x, 16); set<<<1, 4>>>(x); return x; }",
    );
    let run =
        "MPICC=mpicc.mpich scabbard run --device cpu --ranks 1 --format json main.f90 fill.cu";
    assert_eq!(
        support::lines_of(&folder.shell(run).exits(1).json()),
        [[1, 12]]
    );
    folder.scabbard("spmd main.f90").exits(2).says("is Fortran");
    folder.write("main.f90", "program main\n  call (\nend");
    folder
        .scabbard("run main.f90")
        .exits(2)
        .says("main.f90 did not compile");
}
