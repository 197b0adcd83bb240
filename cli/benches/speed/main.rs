//! Prints the tables of `docs/performance.md`. Arguments pick some: `kernels`, `shapes`, `speed`,
//! `races`, `cores`, `host`, `scale`, `ranks`, `compile`, `opencl`, `libraries`, `recorder`,
//! `advice`, or a row such as `speed/triad`.

mod advice;
mod cores;
mod host;
mod kernels;
mod libraries;
mod races;
mod ranks;
mod recorder;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::io::Read;
use std::process::{Command, Stdio};

use scabbard_abi::cpu::CORES_VARIABLE;
use support::{Folder, Outcome, clang, root};

const SCABBARD: &str = env!("CARGO_BIN_EXE_scabbard");
const REPEATS: &str = "100";

struct Cost {
    /// User and system time, of the process and its children.
    seconds: f64,
    megabytes: f64,
    printed: String,
}

#[expect(clippy::zombie_processes, reason = "`wait4` reaps it")]
fn measure(folder: &Folder, words: &[&str]) -> Cost {
    let mut child = Command::new(words[0])
        .args(&words[1..])
        .current_dir(folder.path(""))
        .env(CORES_VARIABLE, "1")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut printed = String::new();
    let mut status = 0;
    child
        .stdout
        .take()
        .unwrap()
        .read_to_string(&mut printed)
        .unwrap();
    // SAFETY: `rusage` is plain numbers, and both places outlive the call.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "{words:?} failed: {printed}");
    let seconds =
        [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6);
    Cost {
        seconds: seconds.iter().sum(),
        megabytes: usage.ru_maxrss as f64 / 1024.0,
        printed,
    }
}

/// The least of three for each. They take turns, so that a slow spell of the machine's favours
/// none.
fn least<const COUNT: usize>(round: impl Fn() -> [Cost; COUNT]) -> [Cost; COUNT] {
    let mut best = round();
    for _ in 1..3 {
        for (best, new) in best.iter_mut().zip(round()) {
            if new.seconds < best.seconds {
                *best = new;
            }
        }
    }
    best
}

/// The run, and the verification.
fn check(folder: &Folder, words: &[&str]) -> [Cost; 2] {
    let run = measure(
        folder,
        &[&[SCABBARD, "trace", "-t", "trace"], words].concat(),
    );
    [run, measure(folder, &[SCABBARD, "verif", "trace"])]
}

fn source(name: &str) -> String {
    root().join(name).display().to_string()
}

fn instrument(folder: &Folder, arguments: &[&str]) -> Cost {
    measure(
        folder,
        &[
            &[SCABBARD, "instr", "--device", "cpu", &clang(), "-w"],
            arguments,
        ]
        .concat(),
    )
}

/// Those that the program lists when it is given no arguments.
fn names(folder: &Folder, wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let listed = Outcome::of(&mut folder.command("./checked"));
    (listed.stdout + &listed.stderr)
        .lines()
        .filter(|name| !name.starts_with("usage") && wanted(name))
        .map(String::from)
        .collect()
}

fn heading(titles: &[&str]) {
    println!(
        "\n| {} |\n|{}",
        titles.join(" | "),
        " --- |".repeat(titles.len())
    );
}

fn speed(wanted: impl Fn(&str) -> bool) {
    let folder = Folder::new();
    let source = source("bench/workloads.cu");
    instrument(&folder, &["-O2", &source, "-o", "checked"]);
    measure(
        &folder,
        &[&clang(), "-O2", "-xc++", &source, "-o", "native"],
    );
    measure(
        &folder,
        &[
            &clang(),
            "-O2",
            "-xc++",
            &source,
            "-o",
            "sanitized",
            "-fsanitize=thread",
        ],
    );
    heading(&[
        "Workload",
        "Native",
        "TSan",
        "Checked",
        "× native",
        "× TSan",
        "`verif`",
        "Trace",
        "Bytes an access",
        "Memory added",
    ]);
    for name in names(&folder, wanted) {
        let [native, sanitized, run, verif] = least(|| {
            let [native, sanitized] = ["./native", "./sanitized"]
                .map(|program| measure(&folder, &[program, &name, REPEATS]));
            let [run, verif] = check(&folder, &["./checked", &name, REPEATS]);
            [native, sanitized, run, verif]
        });
        let bytes = folder.path("trace").metadata().unwrap().len();
        assert_eq!(run.printed, native.printed);
        let accesses: f64 = run.printed.split(' ').nth(1).unwrap().parse().unwrap();
        let total = run.seconds + verif.seconds;
        println!(
            "| {name} | {:.2} s | {:.2} s | {total:.2} s | {:.1} | {:.2} | {:.2} s | {:.1} kB | \
             {:.3} | {:.0} MB to {:.0} |",
            native.seconds,
            sanitized.seconds,
            total / native.seconds,
            total / sanitized.seconds,
            verif.seconds,
            bytes as f64 / 1e3,
            bytes as f64 / accesses,
            run.megabytes - native.megabytes,
            native.megabytes,
        );
    }
}

fn scale(wanted: impl Fn(&str) -> bool) {
    let folder = Folder::new();
    instrument(
        &folder,
        &["-O2", &source("bench/scale.cu"), "-o", "checked"],
    );
    heading(&[
        "Many",
        "Count",
        "Run",
        "× a tenth",
        "`verif`",
        "× a tenth",
        "Run's memory",
        "`verif`'s memory",
    ]);
    for name in names(&folder, wanted) {
        let [small_run, small_verif, run, verif] = least(|| {
            let [[small_run, small_verif], [run, verif]] =
                ["1", "10"].map(|scale| check(&folder, &["./checked", &name, scale]));
            [small_run, small_verif, run, verif]
        });
        println!(
            "| {name} | {} | {:.2} s | {:.1} | {:.2} s | {:.1} | {:.0} MB | {:.0} MB |",
            run.printed.trim().trim_start_matches("count "),
            run.seconds,
            run.seconds / small_run.seconds,
            verif.seconds,
            verif.seconds / small_verif.seconds,
            run.megabytes,
            verif.megabytes,
        );
    }
}

fn jobs() {
    heading(&["Ranks", "`verif`", "× the first", "`verif`'s memory"]);
    let mut first = None;
    for size in [102, 1024] {
        let folder = Folder::new();
        ranks::write(&folder.path("trace"), size);
        let [cost] = least(|| [measure(&folder, &[SCABBARD, "verif", "trace"])]);
        let Cost {
            seconds, megabytes, ..
        } = cost;
        println!(
            "| {size} | {seconds:.2} s | {:.1} | {megabytes:.0} MB |",
            seconds / *first.get_or_insert(seconds)
        );
    }
}

/// A plain compile is always for a GPU, since the CPU device has none.
fn compile() {
    let folder = Folder::new();
    let source = source("bench/workloads.cu");
    let clang = clang();
    let toolkit = format!(
        "--cuda-path={}",
        measure(&folder, &[SCABBARD, "locate", "cuda"])
            .printed
            .trim()
    );
    heading(&["Compile", "Plain", "Instrumented", "× plain"]);
    for (title, device, language) in [
        ("C++", "cpu", "-xc++"),
        ("CUDA, CPU device", "cpu", "-xcuda"),
        ("CUDA, GPU", "gpu", "-xcuda"),
    ] {
        let command = [
            &clang,
            "-O2",
            "-w",
            "-c",
            "-Qunused-arguments",
            "--offload-arch=sm_80",
            &toolkit,
            language,
            &source,
        ];
        let instrumented = [&[SCABBARD, "instr", "--device", device][..], &command].concat();
        let [plain, ours] = least(|| [measure(&folder, &command), measure(&folder, &instrumented)])
            .map(|cost| cost.seconds);
        println!(
            "| {title} | {plain:.2} s | {ours:.2} s | {:.2} |",
            ours / plain
        );
    }
}

/// Both are given the same program and sizes. PoCL's cache is warm, as it is after any first run.
fn opencl() {
    let folder = Folder::new();
    let source = source("bench/opencl.cpp");
    instrument(&folder, &["-O2", &source, "-lOpenCL", "-o", "checked"]);
    measure(
        &folder,
        &[&clang(), "-O2", &source, "-lOpenCL", "-o", "native"],
    );
    let on_pocl = |program| {
        [
            &["env"][..],
            &support::POCL.each_ref().map(String::as_str),
            &[program],
        ]
        .concat()
    };
    // The first run of each only warms the cache.
    check(&folder, &on_pocl("./checked"));
    let [run, verif] = check(&folder, &on_pocl("./checked"));
    measure(&folder, &on_pocl("./native"));
    let native = measure(&folder, &on_pocl("./native"));
    let other = measure(&folder, &["oclgrind", "--data-races", "./native"]);
    assert_eq!([&run.printed, &other.printed], [&native.printed; 2]);
    let ours = run.seconds + verif.seconds;
    heading(&["Native", "Checked", "`oclgrind --data-races`", "× checked"]);
    println!(
        "| {:.2} s | {ours:.2} s | {:.2} s | {:.0} |",
        native.seconds,
        other.seconds,
        other.seconds / ours
    );
}

fn main() {
    let picks: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let wants_table = |table: &str| {
        picks.is_empty()
            || picks
                .iter()
                .any(|pick| pick.split('/').next() == Some(table))
    };
    let wants_row = |table: &str, row: &str| {
        picks.is_empty()
            || picks
                .iter()
                .any(|pick| [table, &format!("{table}/{row}")].contains(&pick.as_str()))
    };
    if wants_table("kernels") {
        kernels::table(|row| wants_row("kernels", row));
    }
    if wants_table("shapes") {
        kernels::table_of_shapes(|row| wants_row("shapes", row));
    }
    if wants_table("speed") {
        speed(|row| wants_row("speed", row));
    }
    if wants_table("advice") {
        advice::table(|row| wants_row("advice", row));
    }
    if wants_table("races") {
        races::table(|row| wants_row("races", row));
    }
    if wants_table("cores") {
        cores::table(|row| wants_row("cores", row));
    }
    if wants_table("host") {
        host::table(|row| wants_row("host", row));
    }
    if wants_table("scale") {
        scale(|row| wants_row("scale", row));
    }
    if wants_table("ranks") {
        jobs();
    }
    if wants_table("compile") {
        compile();
    }
    if wants_table("opencl") {
        opencl();
    }
    if wants_table("libraries") {
        libraries::table();
    }
    if wants_table("recorder") {
        recorder::table();
    }
}
