//! However a program ends, its race is reported, and it ends as it would have.

mod support;

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use support::{Folder, Outcome, findings, marked};

const SOURCE: &str = include_str!("../../tests/programs/endings.cu");

fn with_the_program() -> Folder {
    static PROGRAM: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let folder = Folder::with("a.cu", SOURCE);
        folder
            .scabbard("instr --device cpu clang -O1 -w a.cu -o a")
            .exits(0);
        folder.read("a")
    });
    // A copy made by this process could still be open in a child that another test has just forked.
    let folder = Folder::with("bytes", &*PROGRAM);
    folder.shell("install bytes a").exits(0);
    folder
}

fn has_the_race(folder: &Folder, line: &str, is_complete: bool) -> bool {
    let outcome = folder.scabbard("verif --format json a.scabbard.trace");
    let report = outcome.json();
    let lines = vec![marked(SOURCE, "kernel"), marked(SOURCE, line)];
    assert_eq!(report["complete"], is_complete, "{report:#}");
    support::lines_of(&report) == [lines] && outcome.status == 1
}

#[track_caller]
fn check(how: &str, status: i32, is_complete: bool) -> (Folder, Outcome) {
    let folder = with_the_program();
    let outcome = folder
        .shell(&format!("ulimit -c 0; ./a {how} || exit"))
        .exits(status);
    assert!(has_the_race(&folder, "sweep", is_complete), "{how}");
    (folder, outcome)
}

fn started(folder: &Folder, command: &mut Command) -> Child {
    let mut child = command
        .current_dir(folder.path(""))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    assert_eq!(
        BufReader::new(child.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap(),
        "ready"
    );
    child
}

/// Returns the signal that ended it.
fn stop(folder: &Folder, mut child: Child, signal: i32) -> Option<i32> {
    folder
        .shell(&format!("kill -{signal} {}", child.id()))
        .exits(0);
    child.wait().unwrap().signal()
}

#[test]
fn a_crash() {
    check("segfault", 128 + libc::SIGSEGV, false);
    check("overflow", 128 + libc::SIGSEGV, false);
    check("abort", 128 + libc::SIGABRT, false);
    check("_exit", 7, false);
}

#[test]
fn a_crash_that_the_program_handles_first() {
    assert_eq!(
        check("handled-once", 128 + libc::SIGSEGV, false).1.stdout,
        "handled\n"
    );
    assert_eq!(
        check("handled-abort", 128 + libc::SIGABRT, false).1.stdout,
        "handled\n"
    );
}

#[test]
fn a_handler_that_waits_for_a_broken_heap_is_ended() {
    let outcome = with_the_program().shell("ulimit -c 0; timeout 120 ./a broken-heap || exit");
    // The runtime's own thread may be the one that meets the damage.
    let ends = [128 + libc::SIGKILL, 128 + libc::SIGSEGV];
    assert!(ends.contains(&outcome.status), "{}", outcome.status);
}

#[test]
fn a_request_to_stop() {
    for (how, line, signal) in [
        ("hang", "sweep", libc::SIGTERM),
        ("scatter", "scatter", libc::SIGUSR2),
        ("busy", "sweep", libc::SIGTERM),
    ] {
        let folder = with_the_program();
        let child = started(&folder, Command::new(folder.path("a")).arg(how));
        assert_eq!(stop(&folder, child, signal), Some(signal));
        assert!(has_the_race(&folder, line, false), "{how}");
    }
}

#[test]
fn a_hung_programs_race_is_on_disk_before_any_kill() {
    for (how, line) in [("hang", "sweep"), ("scatter", "scatter")] {
        let folder = with_the_program();
        let child = started(&folder, Command::new(folder.path("a")).arg(how));
        for _ in 0..200 {
            std::thread::sleep(Duration::from_millis(100));
            if has_the_race(&folder, line, false) {
                break;
            }
        }
        assert_eq!(stop(&folder, child, libc::SIGKILL), Some(libc::SIGKILL));
        assert!(has_the_race(&folder, line, false), "{how}");
    }
}

#[test]
fn exec_ends_one_trace_and_starts_the_next() {
    assert!(check("exec", 0, true).0.path("a.scabbard.trace.2").exists());
    check("failed-exec", 7, true);
    check("fork", 7, true);
    assert_eq!(check("unseen-exec", 0, true).1.stdout, "a b c d e f g h\n");
}

#[test]
fn a_child_is_checked_whatever_becomes_of_its_environment() {
    let folder = with_the_program();
    let launcher = "#include <spawn.h>\n#include <sys/wait.h>
        int main(int count, char** words) { int child; char* none[] = {0}; posix_spawn(&child, \
        words[1], 0, 0, words + 1, none); wait(0); }";
    folder.write("launcher.c", launcher);
    folder.shell("gcc -static launcher.c -o launcher").exits(0);
    for command in [
        "env -i ./a plain",
        "env -u SCABBARD_TRACE_GROUP -u OMPI_SCABBARD_TRACE_GROUP ./a plain",
        "./a clearenv",
        "./launcher ./a plain",
        "/usr/bin/python3 -c \"import subprocess; subprocess.run([\\\"./a\\\", \\\"plain\\\"], \
         env={})\"",
        "(sleep 0.2; env -i ./a plain) &",
    ] {
        let report = folder
            .shell(&format!(
                "scabbard check --format json sh -c './a clean; {command}'"
            ))
            .exits(1)
            .json();
        assert_eq!(
            findings(&report)[0].1,
            [marked(SOURCE, "kernel"), marked(SOURCE, "sweep")],
            "{command}"
        );
    }
    folder
        .shell("scabbard check --skip-kernel fill sh -c 'env -i ./a plain; true'")
        .exits(0);
    assert!(!folder.path("a.scabbard.trace").exists());
}

#[test]
fn a_child_that_cannot_be_checked_makes_the_run_incomplete() {
    let folder = with_the_program();
    folder
        .scabbard("check ./a snapshot")
        .exits(2)
        .says("forked while work was pending");
    folder
        .scabbard("check sh -c './a clean; sleep 7 >&- 2>&- &'")
        .exits(2)
        .says("still running");
    folder
        .scabbard("check sh -c './a clean; SCABBARD_TRACE_FILE=absent/trace ./a plain'")
        .exits(2)
        .says("error: cannot create absent/trace");
}

#[test]
fn handlers_run_and_read_back_as_the_program_set_them() {
    assert_eq!(check("actions", 7, true).1.stdout, "handled\n");
    check("alarms", 7, true);
    check("blocked", 7, true);
}

#[test]
fn code_around_main() {
    check("thread", 7, true);
    check("destructor", 7, true);
}

#[test]
fn a_program_that_closes_the_trace_and_reuses_its_descriptor() {
    assert_eq!(check("closes", 7, true).0.read("own"), b"");
}

#[test]
fn a_trace_that_cannot_be_written_leaves_the_program_alone() {
    let folder = with_the_program();
    folder
        .shell("prlimit --fsize=100 ./a plain")
        .exits(7)
        .says("cannot write")
        .says("File too large");
    folder
        .scabbard("verif a.scabbard.trace")
        .exits(2)
        .says("cut off");
    folder
        .shell("SCABBARD_TRACE_FILE=absent/trace ./a plain")
        .exits(7)
        .says("cannot create absent/trace");
    folder
        .shell("SCABBARD_TRACE_FILE=bytes ./a plain")
        .exits(7)
        .says("bytes is not a trace");
    folder
        .scabbard("trace -t absent/trace ./a plain")
        .exits(2)
        .says("cannot write the trace absent/trace");
    assert_eq!(folder.read("bytes"), folder.read("a"));
}

#[test]
fn two_runs_do_not_mix() {
    let folder = with_the_program();
    let mut first = Command::new(env!("CARGO_BIN_EXE_scabbard"));
    first
        .args([
            "trace",
            "-t",
            "a.scabbard.trace",
            "sh",
            "-c",
            "echo ready; read line; ./a plain",
        ])
        .stdin(Stdio::piped());
    let mut first = started(&folder, &mut first);
    folder
        .scabbard("trace ./a clean")
        .exits(2)
        .says("being written by another run");
    folder
        .shell("./a clean")
        .exits(0)
        .says("being written by another run");
    assert_eq!(first.wait().unwrap().code(), Some(7));
    assert!(has_the_race(&folder, "sweep", true));
    assert_eq!(folder.shell("ls -A").stdout, "a\na.scabbard.trace\nbytes\n");
}

#[test]
fn a_handler_that_interrupts_the_runtime_is_checked() {
    // Each of the handler's stores is on a line of its own, and nearly every signal finds the
    // thread in the runtime.
    let stores: String = (0..20)
        .map(|index| format!("  if (calls == {index}) data[{index}] = 1;\n"))
        .collect();
    let source = format!(
        r#"#include <signal.h>
#include <string.h>
#include <sys/time.h>
int* data;
volatile int calls;
void handle(int) {{
{stores}  calls = calls + 1;
}}
__global__ void read(int* data, int* out) {{ out[threadIdx.x] = data[threadIdx.x]; }}
int main() {{
  int *out, *other;
  cudaMallocManaged(&data, 80), cudaMalloc(&out, 80), cudaMallocManaged(&other, 1 << 20);
  memset(data, 0, 80);
  read<<<1, 20>>>(data, out);
  signal(SIGALRM, handle);
  itimerval often = {{{{0, 500}}, {{0, 500}}}};
  setitimer(ITIMER_REAL, &often, nullptr);
  while (calls < 20) memmove(other, other + 1, 4096 + calls);
  cudaDeviceSynchronize();
}}"#
    );
    let report = Folder::with("a.cu", source)
        .scabbard("run --device cpu --format json a.cu")
        .exits(1)
        .json();
    let races = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["kind"] != "unmatched-read");
    assert_eq!(races.count(), 20);
}

/// With no kernel, the runtime looks for OpenCL as the process exits.
#[test]
fn a_librarys_constructor_runs_once() {
    let library = "#include <stdio.h>
        __attribute__((constructor)) void start(void) { puts(\"started\"); }";
    let folder = Folder::with("library.cpp", library);
    folder.write("main.cpp", "int main() {}");
    let script = "scabbard instr $CLANG -shared -fPIC library.cpp -o libstart.so
        scabbard instr $CLANG main.cpp -L. -Wl,--no-as-needed -lstart -o app
        LD_LIBRARY_PATH=. scabbard trace -t out ./app";
    assert_eq!(folder.shell(script).exits(0).stdout, "started\n");
}
