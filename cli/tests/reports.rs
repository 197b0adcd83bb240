//! The formats, and the ways to set findings aside.

mod support;

use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use support::{Folder, Outcome, marked, root};

const SOURCE: &str = include_str!("../../tests/programs/solver.cu");
/// Means something to a shell, a URI, a page and a SARIF message.
const AWKWARD: &str = "sölver <img src=x> [a](b) {0}#1.cu";

/// A folder that has `source` as `file`, built as `a` and traced to `trace`.
fn traced(file: &str, source: impl AsRef<[u8]>, flags: &str) -> Folder {
    let folder = Folder::with(file, source);
    folder
        .shell(&format!(
            "scabbard instr --device cpu $CLANG -w {flags} '{file}' -o a; scabbard trace -t trace \
             ./a"
        ))
        .exits(0);
    folder
}

/// Its own folder holds the source, so the tests only read there.
static PLAIN: LazyLock<Folder> = LazyLock::new(|| traced("solver.cu", SOURCE, "-O2"));

fn verif(folder: &Folder, options: &str) -> Outcome {
    Outcome::of(
        folder
            .scabbard_command()
            .arg("verif")
            .args(options.split_whitespace())
            .arg(PLAIN.path("trace")),
    )
}

fn kinds(outcome: &Outcome) -> Vec<String> {
    let class = |(kind, _): (String, _)| {
        if kind == "unmatched-read" {
            kind
        } else {
            "race".into()
        }
    };
    support::findings(&outcome.json())
        .into_iter()
        .map(class)
        .collect()
}

fn fingerprints(report: &Value) -> Vec<&Value> {
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| &finding["fingerprint"])
        .collect()
}

fn page_as_shown(folder: &Folder, page: &str) -> String {
    let flags = "--headless --disable-gpu --disable-quic --no-first-run \
        --disable-background-networking --disable-component-update --disable-sync \
        --user-data-dir=profile --window-size=1200,800";
    // Chromium has no sandbox for root.
    folder
        .shell(&format!(
            "chromium {flags} $( ((EUID)) || echo --no-sandbox) --dump-dom {page}"
        ))
        .exits(0)
        .stdout
}

/// Runs a function's body in a copy of the page that allows scripts, and gives what it returns.
fn ask_the_page(folder: &Folder, page: &str, question: &str) -> Value {
    let text = String::from_utf8(folder.read(page)).unwrap();
    let script = format!(
        "<script>const all = selector => [...document.querySelectorAll(selector)];
        document.title = JSON.stringify((() => {{ {question} }})());</script>"
    );
    folder.write(
        "asked.html",
        text.replacen("default-src 'none';", "", 1) + &script,
    );
    let shown = page_as_shown(folder, "asked.html");
    let (_, title) = shown.split_once("<title>").unwrap();
    serde_json::from_str(title.split_once("</title>").unwrap().0).unwrap()
}

#[test]
fn both_sides_have_their_call_chains_at_every_level() {
    for folder in [&*PLAIN, &traced("solver.cu", SOURCE, "-O0")] {
        let report = folder.scabbard("verif --format json trace").exits(1).json();
        let [kernel, host] = [0, 1].map(|side| &report["findings"][0]["locations"][side]);
        let expected = [
            (kernel, [("put", "put"), ("relax", "relax")].as_slice()),
            (
                &kernel["issued_at"],
                &[("step", "launch"), ("main", "step")],
            ),
            (
                host,
                &[("total", "sum"), ("report", "total"), ("main", "report")],
            ),
        ];
        for (location, calls) in expected {
            let found = location["call_chain"]
                .as_array()
                .unwrap()
                .iter()
                .map(|frame| json!([frame["function"], frame["line"]]));
            let calls = calls
                .iter()
                .map(|(function, mark)| json!([function, marked(SOURCE, mark)]));
            assert_eq!(found.collect::<Value>(), calls.collect::<Value>());
        }
        folder
            .scabbard("verif trace")
            .says("(2) the read is in `total` at solver.cu:14")
            .says("called from `main` at");
    }
}

#[test]
fn suppressions_go_by_kind_file_and_function() {
    let folder = Folder::new();
    let table = [
        ("race:total", &["unmatched-read"][..]),
        ("race:^put$", &["unmatched-read"]),
        (
            "race:^pu$\nrace:^ut\nrace:peek\nmissing-wait:*",
            &["race", "unmatched-read"],
        ),
        ("unmatched-read:sol*.cu$", &["race"]),
        ("\u{feff}# Known.\r\n\r\n * : földer \r\n", &[]),
    ];
    for (text, left) in table {
        folder.write("known", text);
        let outcome =
            verif(&folder, "--format json --suppressions known").exits((!left.is_empty()).into());
        assert_eq!(kinds(&outcome), left, "{text}");
        assert_eq!(outcome.json()["suppressed"], 2 - left.len());
    }
    verif(&folder, "--suppressions known")
        .exits(0)
        .says("0 findings, besides 2 suppressed");
    verif(&folder, "--suppressions known --output known")
        .exits(2)
        .says("would overwrite");
    for (text, complaint) in [
        ("\nraces:a", "known:2: the kind `races`"),
        ("a", "`kind:pattern`"),
        ("race:", "is missing"),
    ] {
        folder.write("known", text);
        verif(&folder, "--suppressions known")
            .exits(2)
            .says(complaint);
    }
}

#[test]
fn fail_on_picks_the_status_and_hides_nothing() {
    let stored = |list: &str| {
        let trace = std::fs::read(root().join("tests/traces/version-2.trace")).unwrap();
        Folder::with("trace", trace)
            .scabbard(&format!("verif --fail-on {list} trace"))
            .says("2 findings")
            .status
    };
    assert_eq!(["none", "missing-sync,thread-safety"].map(stored), [0; 2]);
    assert_eq!(
        ["error", "note", "race", "missing-wait,unmatched-read"].map(stored),
        [1; 4]
    );
    let folder = Folder::with("known", "race:*");
    verif(&folder, "--suppressions known --fail-on error")
        .exits(0)
        .says("unmatched-read");
    folder.write("cut", PLAIN.read("trace").split_last().unwrap().1);
    folder.scabbard("verif --fail-on none cut").exits(2);
}

#[test]
fn a_baseline_outlasts_edits_and_lets_only_new_findings_fail() {
    let moved = SOURCE
        .replace("#include <numeric>", "#include <numeric>\n\n\n")
        .replace("*cell = 1", "*cell=1");
    let more = moved.replace(
        "  step(field, stream);  //@step",
        "  step(field, stream);\n  field[0] = 2;",
    );
    let folder = traced("src/solver.cu", more, "-O1");
    verif(&folder, "--baseline known")
        .exits(2)
        .says("cannot read the baseline known");
    verif(&folder, "--baseline known --update-baseline")
        .exits(0)
        .says("besides 2 in the baseline");
    let known = String::from_utf8(folder.read("known")).unwrap();
    folder.write("known", format!("\u{feff}{}", known.replace('\n', "\r\n")));
    let outcome = folder
        .scabbard("verif --format json --baseline known trace")
        .exits(1);
    assert_eq!(kinds(&outcome), ["race"]);
    assert_eq!(outcome.json()["in_baseline"], 2);

    let before = folder.read("known");
    folder.write("cut", &folder.read("trace")[..20]);
    folder
        .scabbard("verif --baseline known --update-baseline cut")
        .exits(2)
        .says("left as it was");
    folder
        .scabbard("verif --baseline src/solver.cu --update-baseline trace")
        .exits(2)
        .says("not a Scabbard baseline");
    assert_eq!(folder.read("known"), before);
    folder.write("known", "scabbard baseline 2\n");
    verif(&folder, "--baseline known")
        .exits(2)
        .says("has format version 2");
}

#[test]
fn a_stored_baseline_still_matches() {
    let folder = Folder::with(
        "known",
        std::fs::read(root().join("tests/traces/version-1.baseline")).unwrap(),
    );
    verif(&folder, "--baseline known")
        .exits(0)
        .says("besides 2 in the baseline");
}

fn assert_is_valid_sarif(folder: &Folder, file: &str) {
    let mut cargo = Command::new(env!("CARGO"));
    let packages = Outcome::of(
        cargo
            .args(["metadata", "--locked", "--format-version=1"])
            .current_dir(root()),
    )
    .exits(0)
    .json();
    let package = packages["packages"]
        .as_array()
        .unwrap()
        .iter()
        .find(|package| package["name"] == "serde-sarif")
        .unwrap();
    let schema = std::path::Path::new(package["manifest_path"].as_str().unwrap())
        .with_file_name("src/schema.json");
    Outcome::of(
        folder
            .command("/usr/bin/python3")
            .args(["-m", "jsonschema", "-i", file])
            .arg(schema),
    )
    .exits(0);
}

#[test]
fn sources_as_people_save_them_stay_text_in_every_format() {
    let source = SOURCE
        .replace(
            "{ *cell = 1; }",
            "{ /* caf@ */ *cell = 1; /* </td><script>\u{1b}[2J */ }",
        )
        .replace('\n', "\r\n");
    let (before, after) = source.split_once("caf@").unwrap();
    let folder = traced(
        AWKWARD,
        [
            "\u{feff}".as_bytes(),
            before.as_bytes(),
            b"caf\xe9",
            after.as_bytes(),
        ]
        .concat(),
        "-O2",
    );
    let report = folder.scabbard("verif --format json trace").exits(1).json();
    assert_eq!(
        support::findings(&report)[0].1,
        [marked(SOURCE, "put"), marked(SOURCE, "sum")]
    );
    assert!(
        !folder
            .scabbard("verif trace")
            .says(AWKWARD)
            .says("*cell = 1;")
            .stdout
            .contains(['\u{1b}', '\r'])
    );

    folder
        .scabbard("verif --format sarif --output a.sarif trace")
        .exits(1);
    assert_is_valid_sarif(&folder, "a.sarif");
    let log: Value = serde_json::from_slice(&folder.read("a.sarif")).unwrap();
    let result = &log["runs"][0]["results"][0];
    let related = &result["relatedLocations"][0]["physicalLocation"];
    assert_eq!(
        related["artifactLocation"]["uri"],
        "s%C3%B6lver%20%3Cimg%20src%3Dx%3E%20%5Ba%5D%28b%29%20%7B0%7D%231.cu"
    );
    let column = "__device__ __noinline__ void put(int* cell) { /* cafe */ *cell =".len();
    assert_eq!(
        related["region"],
        json!({ "startLine": 5, "startColumn": column, "endColumn": column + 1 })
    );
    assert_eq!(
        &result["partialFingerprints"]["scabbard/v1"],
        fingerprints(&report)[0]
    );
    assert!(
        result["message"]["text"]
            .as_str()
            .unwrap()
            .contains(r"\[a\](b) {{0}}")
    );

    folder
        .scabbard("verif --format html --output a.html trace")
        .exits(1);
    let page = page_as_shown(&folder, "a.html");
    assert!(
        page.contains("sölver &lt;img src=x&gt;") && page.contains("/* &lt;/td&gt;&lt;script&gt;"),
        "{page}"
    );
    assert!(!page.contains("<img") && !page.contains("<script"));

    std::fs::remove_file(folder.path(AWKWARD)).unwrap();
    for format in ["text", "json", "html", "sarif"] {
        folder
            .scabbard(&format!("verif --format {format} trace"))
            .exits(1)
            .says("cudaStreamSynchronize");
    }
    folder
        .scabbard("verif --format sarif --output a.sarif absent")
        .exits(2);
    assert_is_valid_sarif(&folder, "a.sarif");
    assert!(
        String::from_utf8(folder.read("a.sarif"))
            .unwrap()
            .contains(r#""executionSuccessful": false"#)
    );
}

#[test]
fn the_page_of_a_long_run_is_small_and_marks_the_race() {
    let folder = Folder::new();
    let run = ["check", "--format", "html", "--output", "a.html"];
    Outcome::of(
        folder
            .scabbard_command()
            .args(run)
            .arg(PLAIN.path("a"))
            .arg("100000"),
    )
    .exits(1);
    assert!(folder.read("a.html").len() < 500_000);
    let page = page_as_shown(&folder, "a.html");
    let race = page.split("<section").nth(1).unwrap();
    assert_eq!(
        ["kernel racing", "host racing", "class=\"race\""].map(|text| race.matches(text).count()),
        [1; 3],
        "{race}"
    );
    assert!(
        [
            "the main thread",
            "stream <code>stream</code>",
            "<path class=\"wait\""
        ]
        .iter()
        .all(|text| race.contains(text)),
        "{race}"
    );
    assert!(page.contains("100002 kernel launches") && page.contains(" more</text>"));
}

#[test]
fn a_page_keeps_accesses_in_view_draws_barriers_and_can_be_narrowed() {
    let header = "__device__ int get(int* slots) { return slots[63 - threadIdx.x]; }
        __global__ void reverse(int* out) {
          __shared__ int slots[64];
          __syncthreads();
          __syncthreads_or(0);
          slots[threadIdx.x] = threadIdx.x;  // No __syncthreads() here.
          out[threadIdx.x] = get(slots);
          __syncthreads();
        }";
    let source = "#include \"<b>.h\"
        __global__ void fill(int* out) { *out = 1; }
        int main() {
          int *out, *shared;
          cudaMalloc(&out, 256);
          cudaMallocManaged(&shared, 8);
          reverse<<<1, 64>>>(out);
          cudaStream_t a_stream_whose_name_is_much_too_long_for_the_margin_of_any_figure;
          cudaStreamCreateWithFlags(&a_stream_whose_name_is_much_too_long_for_the_margin_of_any_figure, 1);
          for (int round = 0; round < 20; round++) { fill<<<1, 1>>>(out); cudaStreamSynchronize(0); }
          fill<<<1, 1, 0, a_stream_whose_name_is_much_too_long_for_the_margin_of_any_figure>>>(shared);
          for (int round = 0; round < 20; round++) { fill<<<1, 1>>>(out); cudaStreamSynchronize(0); }
          *shared = 2;
          cudaDeviceSynchronize();
          return shared[1] == 12345;
        }";
    let folder = Folder::with("a.cu", source);
    folder.write("<b>.h", header);
    folder
        .scabbard("run --device cpu --format html --output a.html a.cu -w")
        .exits(1);
    let answer = ask_the_page(
        &folder,
        "a.html",
        "const figures = all('.entry .scroll').map(it => it.scrollWidth <= it.clientWidth);
        const picture = all('.barrier text, .thread text')
          .sort((a, b) => a.getAttribute('x') - b.getAttribute('x')).map(it => it.textContent);
        const shown = (kind, file) => {
          all('option').filter(it => it.text.startsWith(kind) || it.text.startsWith(file))
            .forEach(it => it.selected = true);
          return all('.entry').filter(it => it.offsetParent).map(it => it.id || it.value);
        };
        return { width: innerWidth, figures, picture, tags: all('option *, .place *').length,
          by_file: shown('every kind', '<b>.h'), by_kind: shown('unmatched', 'every file'),
          by_both: shown('unmatched', '<b>.h') };",
    );
    let picture = [
        "__syncthreads_or()",
        "line 5",
        "write, line 6",
        "read, line 1",
        "__syncthreads()",
        "line 8",
    ];
    let expected = json!({
        "width": 1200,
        "figures": [true, true, true, true],
        "picture": picture,
        "tags": 0,
        "by_file": [1, "finding-1"],
        "by_kind": [3, "finding-3"],
        "by_both": [],
    });
    assert_eq!(answer, expected);
}

#[test]
fn a_terminal_gets_a_progress_bar_and_colour_unless_told_not_to() {
    let on_a_terminal = |settings| {
        PLAIN
            .shell(&format!(
                "TERM=xterm {settings} script -qec 'scabbard verif trace' /dev/null"
            ))
            .exits(1)
    };
    on_a_terminal("NO_COLOR=")
        .says("checking [")
        .says("\u{1b}[1m");
    assert!(!on_a_terminal("NO_COLOR=1").stdout.contains("\u{1b}[1m"));
    let piped = PLAIN.scabbard("verif trace");
    assert!(piped.stderr.is_empty() && !piped.stdout.contains('\u{1b}'));
}

#[test]
fn stats_count_events_and_rank_lines_by_their_size() {
    let folder = Folder::new();
    Outcome::of(
        folder
            .scabbard_command()
            .args(["trace", "-t", "trace"])
            .arg(PLAIN.path("a"))
            .arg("500"),
    )
    .exits(0);
    folder
        .scabbard("stats trace")
        .exits(0)
        .says(" 502  kernel launches")
        .says(" 501  `put` at")
        .says("`peek` at");
    assert!(
        !folder
            .scabbard("stats --top 4 trace")
            .says("`put` at")
            .stdout
            .contains("`peek`")
    );
    folder.write("cut", folder.read("trace").split_last().unwrap().1);
    folder.scabbard("stats cut").exits(2).says("cut off");
}
