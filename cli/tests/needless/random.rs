//! Random programs with no race, which must stay so and print the same when all advice is taken.

use std::collections::BTreeSet;

use crate::advice_in;
use crate::support::Folder;

const SCENES: usize = 30;
const STATEMENTS: usize = 14;
/// The first is the legacy stream, the second blocks on it, and the rest do not.
const STREAMS: [&str; 4] = ["0", "blocking", "left", "right"];
const OF_KERNELS: [&str; 5] = ["managed", "shared", "device", "other", "pinned"];
const OF_THE_HOST: [&str; 4] = ["managed", "shared", "pinned", "plain"];

const PRELUDE: &str = r#"#include <cstdio>
constexpr int COUNT = 2048, BYTES = COUNT * sizeof(unsigned);
unsigned *managed, *shared, *device, *other, *pinned, *own, plain[COUNT], scratch[COUNT], total;
cudaStream_t blocking, left, right;
cudaEvent_t event;
#define AT blockIdx.x * 256 + threadIdx.x
#define ON(stream) COUNT / 256, 256, 0, stream
__global__ void mix(unsigned* to, unsigned* from) { to[AT] = to[AT] * 3 + from[AT]; }
__global__ void replace(unsigned* to, unsigned* from) { to[AT] = from[AT] * 5 + 1; }
__noinline__ void use(unsigned* data) { for (int i = 0; i < COUNT; i++) total = total * 7 + data[i]; }
__noinline__ void set(unsigned* data) { for (int i = 0; i < COUNT; i++) data[i] = total + i; }
void start() {
  cudaStreamCreate(&blocking);
  cudaStreamCreateWithFlags(&left, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&right, cudaStreamNonBlocking);
  cudaEventCreate(&event);
  for (auto each : {&managed, &shared, &own}) cudaMallocManaged(each, BYTES), set(*each);
  cudaMallocHost(&pinned, BYTES), set(pinned);
  for (auto each : {&device, &other}) cudaMalloc(each, BYTES);
  cudaMemcpy(device, pinned, BYTES, cudaMemcpyDefault);
  cudaMemcpy(other, pinned, BYTES, cudaMemcpyDefault);
}"#;

/// An access by work that the host has not waited for.
struct Pending {
    stream: &'static str,
    buffer: &'static str,
    writes: bool,
}

struct Writer {
    random: fastrand::Rng,
    lines: Vec<String>,
    pending: Vec<Pending>,
    planted: BTreeSet<usize>,
}

impl Writer {
    fn statement(&mut self, text: &str) {
        self.lines.push(format!("    {text}"));
    }

    fn wait_for_the_device(&mut self) {
        self.statement("cudaDeviceSynchronize();");
        self.pending.clear();
    }

    /// The wait itself is the last line that it writes.
    fn wait_for(&mut self, stream: &'static str) {
        match self.random.u32(0..3) {
            0 => self.wait_for_the_device(),
            1 => self.statement(&format!("cudaStreamSynchronize({stream});")),
            _ => {
                self.statement(&format!("cudaEventRecord(event, {stream});"));
                self.statement("cudaEventSynchronize(event);");
            }
        }
        self.pending.retain(|it| it.stream != stream);
    }

    /// Waits for all that conflicts with these accesses. With no stream, they are the host's.
    fn prepare(&mut self, stream: Option<&'static str>, accesses: &[(&'static str, bool)]) {
        for &(buffer, writes) in accesses {
            let conflicts = |it: &&Pending| {
                it.buffer == buffer && (writes || it.writes) && Some(it.stream) != stream
            };
            while let Some(earlier) = self.pending.iter().find(conflicts) {
                self.wait_for(earlier.stream);
                if self.random.u32(0..4) == 0 {
                    self.statement("set(scratch);");
                }
            }
        }
        let Some(stream) = stream else {
            return;
        };
        for &(buffer, writes) in accesses {
            self.pending.push(Pending {
                stream,
                buffer,
                writes,
            });
        }
    }

    /// A wait between two kernels of one stream, which the wait after those covers.
    fn plant_a_wait(&mut self, stream: &'static str) {
        let launch = format!("mix<<<ON({stream})>>>(own, own);");
        self.prepare(Some(stream), &[("own", true)]);
        self.statement(&launch);
        self.wait_for(stream);
        self.planted.insert(self.lines.len());
        self.statement(&launch);
        self.wait_for_the_device();
        if self.random.bool() {
            self.statement(&format!("cudaStreamSynchronize({stream});"));
            self.planted.insert(self.lines.len());
        }
    }

    fn add_a_step(&mut self) {
        let stream = self.random.choice(STREAMS).unwrap();
        let to = self.random.choice(OF_KERNELS).unwrap();
        let from = self.random.choice(OF_KERNELS).unwrap();
        let hosts = self.random.choice(OF_THE_HOST).unwrap();
        let moved = [(to, true), (from, false)];
        let (on, accesses, text) = match self.random.u32(0..14) {
            0 | 1 => (Some(stream), &moved[..], "mix<<<ON(STREAM)>>>(TO, FROM);"),
            2 => (
                Some(stream),
                &moved[..],
                "replace<<<ON(STREAM)>>>(TO, FROM);",
            ),
            3 | 4 if to != from => (
                Some(stream),
                &moved[..],
                "cudaMemcpyAsync(TO, FROM, BYTES, cudaMemcpyDefault, STREAM);",
            ),
            5 => (
                Some(stream),
                &moved[..1],
                "cudaMemsetAsync(TO, 1, BYTES, STREAM);",
            ),
            6 => (
                Some("0"),
                &[("device", true), (hosts, false)][..],
                "cudaMemcpy(device, HOSTS, BYTES, cudaMemcpyDefault);",
            ),
            7 => (
                Some("0"),
                &[("plain", true), (from, false)][..],
                "cudaMemcpy(plain, FROM, BYTES, cudaMemcpyDefault);",
            ),
            8 | 9 => (None, &[(hosts, false)][..], "use(HOSTS);"),
            10 => (None, &[(hosts, true)][..], "set(HOSTS);"),
            11 => return self.plant_a_wait(stream),
            _ => return self.wait_for(stream),
        };
        self.prepare(on, accesses);
        let text = text.replace("STREAM", stream).replace("HOSTS", hosts);
        self.statement(&text.replace("TO", to).replace("FROM", from));
    }

    fn add_a_scene(&mut self, number: usize) {
        self.lines.push(format!("void scene{number}() {{"));
        self.lines
            .push("  for (int round = 0; round < 3; round++) {".into());
        for _ in 0..STATEMENTS {
            self.add_a_step();
        }
        self.wait_for_the_device();
        self.lines.extend(["  }".into(), "}".into()]);
    }
}

/// Gives its lines, and the numbers of those with the planted waits.
fn program(seed: u64) -> (Vec<String>, BTreeSet<usize>) {
    let mut writer = Writer {
        random: fastrand::Rng::with_seed(seed),
        lines: PRELUDE.lines().map(String::from).collect(),
        pending: Vec::new(),
        planted: BTreeSet::new(),
    };
    for number in 0..SCENES {
        writer.add_a_scene(number);
    }
    writer.lines.push("int main() {".into());
    writer.statement("start();");
    writer.wait_for_the_device();
    for number in 0..SCENES {
        writer.statement(&format!("scene{number}();"));
    }
    writer.statement(r#"printf("total %u\n", total);"#);
    writer.lines.push("}".into());
    (writer.lines, writer.planted)
}

/// Does as `fix` says to the line with this number, and keeps all lines' numbers.
fn take(fix: &str, number: usize, lines: &mut [String], original: &[String]) {
    let call = original[number - 1].trim();
    let mut replacement = String::new();
    if let Some(place) = fix.strip_prefix("move it down to just before a.cu:") {
        lines[place.parse::<usize>().unwrap() - 1].insert_str(0, call);
    } else if let Some(rest) = fix.strip_prefix("call `cudaStreamSynchronize` on stream `") {
        let (stream, _) = rest.split_once('`').unwrap();
        replacement = format!("cudaStreamSynchronize({stream});");
    } else if fix == "make the call the first time only" {
        replacement = format!("if (round == 0) {call}");
    } else if fix == "make the call the last time only" {
        replacement = format!("if (round == 2) {call}");
    } else {
        assert_eq!(fix, "remove it");
    }
    // Another wait may have been moved to the start of this line.
    let start = lines[number - 1].rfind(call).unwrap();
    lines[number - 1].replace_range(start.., &replacement);
}

fn total_in(output: &str) -> &str {
    output.lines().find(|it| it.starts_with("total ")).unwrap()
}

#[test]
fn all_advice_holds_together_and_names_every_planted_wait() {
    // `SCABBARD_TEST_SEEDS` asks for a longer search.
    let seeds = std::env::var("SCABBARD_TEST_SEEDS").map_or(1, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let (original, planted) = program(seed);
        let folder = Folder::with("a.cu", original.join("\n"));
        let run = "run --device cpu --format json -O1 a.cu";
        let before = folder.scabbard(&format!("{run} --advice")).exits(0);
        let report = before.json();
        let advice = advice_in(&report);
        assert!(planted.len() > SCENES / 2);
        for line in &planted {
            let fix = advice.get(line).map(|it| &it["fix"]);
            assert!(
                fix.is_some_and(|it| it == "remove it"),
                "seed {seed}, line {line}: {fix:?}"
            );
        }

        let mut lines = original.clone();
        for (number, finding) in &advice {
            take(
                finding["fix"].as_str().unwrap(),
                *number,
                &mut lines,
                &original,
            );
        }
        folder.write("a.cu", lines.join("\n"));
        let after = folder.scabbard(run).exits(0);
        assert_eq!(
            total_in(&after.stderr),
            total_in(&before.stderr),
            "seed {seed}"
        );
        assert!(advice.values().any(|it| it["kind"] == "redundant-transfer"));
    }
}
