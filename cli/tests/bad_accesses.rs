//! Random kernels with one bad access each, whose line, thread, object and distance are known as
//! they are written.

mod support;

use serde_json::{Value, json};
use support::{Folder, root};

const KERNELS: usize = 24;
const ACCESSES_IN_A_KERNEL: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Storage {
    Device,
    Managed,
    Pinned,
    PoolPart,
    Variable,
    Constant,
    Shared,
    DynamicShared,
    Local,
    Heap,
}

const STORAGES: [Storage; 10] = {
    use Storage::*;
    [
        Device,
        Managed,
        Pinned,
        PoolPart,
        Variable,
        Constant,
        Shared,
        DynamicShared,
        Local,
        Heap,
    ]
};

#[derive(Clone, Copy, PartialEq)]
enum Bug {
    /// Every index is one too high or low, so a sweep has only one bad end.
    OneOver,
    OneUnder,
    /// One thread's index is far off in one round.
    Stray,
    Freed,
    Null,
}

struct Launch {
    blocks: i64,
    threads: i64,
}

/// An array of ones, of which each thread uses `rounds` elements of its own.
struct Array {
    name: String,
    storage: Storage,
    element: (&'static str, i64),
    rounds: i64,
    /// How many threads use one instance of it, and this thread's place among them.
    lanes: i64,
    lane: &'static str,
}

impl Array {
    fn length(&self) -> i64 {
        self.lanes * self.rounds
    }

    fn memory_kind(&self) -> &'static str {
        match self.storage {
            Storage::Device | Storage::PoolPart | Storage::Variable => "device",
            Storage::Managed => "managed",
            Storage::Pinned => "pinned",
            Storage::Constant => "constant",
            Storage::Shared | Storage::DynamicShared => "shared",
            Storage::Local => "local",
            Storage::Heap => "device-heap",
        }
    }

    /// The call that makes it, if the host does.
    fn maker(&self) -> Option<&'static str> {
        match self.storage {
            Storage::Device => Some("on_device"),
            Storage::Managed => Some("as_managed"),
            Storage::Pinned => Some("as_pinned"),
            Storage::PoolPart => Some("from_a_pool"),
            _ => None,
        }
    }
}

const PRELUDE: &str = r#"#include <scabbard.h>
#include <vector>
#include "case.h"
template <class T> T* ones(T* data, int count) {
  cudaMemcpy(data, std::vector<T>(count, 1).data(), count * sizeof(T), cudaMemcpyDefault);
  return data;
}
template <class T> T* on_device(int count) { T* data; cudaMalloc(&data, count * sizeof(T)); return ones(data, count); }
template <class T> T* as_managed(int count) { return ones(managed<T>(count), count); }
template <class T> T* as_pinned(int count) { T* data; cudaMallocHost(&data, count * sizeof(T)); return ones(data, count); }
template <class T> T* from_a_pool(int count) {
  T* pool = on_device<T>(3 * count);
  for (int i = 0; i < 3; i++) scabbard_allocated(pool + i * count, count * sizeof(T), "part");
  return ones(pool + count, count);
}
template <class T> T* freed(T* data) { cudaFree(data); return data; }
template <class T> __device__ T* element(T* array, long index) { return array + index; }
long total(long* sums, int count) {
  cudaDeviceSynchronize();
  long total = 0;
  while (count--) total += sums[count];
  return total;
}"#;

struct Writer {
    random: fastrand::Rng,
    lines: Vec<String>,
    launches: Vec<String>,
    expected: Vec<Value>,
}

impl Writer {
    fn pick<Item: Copy>(&mut self, items: &[Item]) -> Item {
        items[self.random.usize(..items.len())]
    }

    fn array(&mut self, name: String, storage: Storage, launch: &Launch) -> Array {
        let (lanes, lane) = match storage {
            Storage::Local | Storage::Heap | Storage::Constant => (1, "0"),
            Storage::Shared | Storage::DynamicShared => (launch.threads, "(long)threadIdx.x"),
            _ => (launch.blocks * launch.threads, "(long)THREAD_INDEX"),
        };
        Array {
            name,
            storage,
            element: self.pick(&[("char", 1), ("short", 2), ("int", 4), ("double", 8)]),
            rounds: self.pick(&[1, 3, 20]),
            lanes,
            lane,
        }
    }

    /// Where it is not an argument. Returns what goes inside the kernel.
    fn declare(&mut self, array: &Array) -> String {
        let Array {
            name, rounds, lane, ..
        } = array;
        let (ty, _) = array.element;
        let length = array.length();
        let all_ones = vec!["1"; length as usize].join(",");
        let declaration = match array.storage {
            Storage::Variable | Storage::Constant => {
                let space = if array.storage == Storage::Variable {
                    "device"
                } else {
                    "constant"
                };
                self.lines
                    .push(format!("__{space}__ {ty} {name}[] = {{{all_ones}}};"));
                return String::new();
            }
            Storage::Shared => format!("__shared__ {ty} {name}[{length}];"),
            Storage::DynamicShared => format!("extern __shared__ {ty} {name}[];"),
            Storage::Local => format!("{ty} {name}[{length}];"),
            Storage::Heap => format!("{ty}* {name} = new {ty}[{length}];"),
            _ => return String::new(),
        };
        format!(
            "{declaration} for (int k = 0; k < {rounds}; k++) {name}[{lane} * {rounds} + k] = 1; __syncthreads();"
        )
    }

    /// Returns how many ones the threads read.
    fn access(&mut self, array: &Array, launch: &Launch, bug: Option<Bug>) -> i64 {
        let Array {
            name,
            rounds,
            lanes,
            lane,
            ..
        } = array;
        let threads = launch.blocks * launch.threads;
        let is_interleaved = self.random.bool();
        let mut index = if is_interleaved {
            format!("k * {lanes} + {lane}")
        } else {
            format!("{lane} * {rounds} + k")
        };
        // The first thread to go wrong, the element that it uses, and how many accesses are bad.
        let (culprit, element, count) = match bug {
            Some(Bug::OneOver) => {
                index += " + 1";
                (Some(lanes - 1), Some(array.length()), threads / lanes)
            }
            Some(Bug::OneUnder) => {
                index += " - 1";
                (Some(0), Some(-1), threads / lanes)
            }
            Some(Bug::Stray) => {
                let culprit = self.random.i64(..).rem_euclid(threads);
                let stray = self.pick(&[-1, 1]) * (array.length() + (1 << self.random.u32(..40)));
                index = format!("THREAD_INDEX == {culprit} && k == 0 ? {stray}L : {index}");
                (Some(culprit), Some(stray), 1)
            }
            Some(Bug::Freed | Bug::Null) => (None, None, threads * rounds),
            None => (None, None, 0),
        };
        let target = match self.random.u32(..3) {
            0 => format!("{name}[{index}]"),
            1 => format!("*({name} + ({index}))"),
            _ => format!("*element({name}, {index})"),
        };
        let reads = array.storage == Storage::Constant || self.random.bool();
        let statement = if reads {
            format!("sum += {target};")
        } else {
            format!("{target} = 1;")
        };
        let header = match self.random.u32(..3) {
            0 => format!("int k = 0; k < {rounds}; k++"),
            1 => format!("int k = 0; k < {rounds} + zero; k++"),
            _ => format!("long k = zero + {rounds} - 1; k >= 0; k--"),
        };
        self.lines.push(format!("  for ({header}) {statement}"));

        if let Some(bug) = bug {
            let (_, size) = array.element;
            let has_an_object = bug != Bug::Null;
            self.expected.push(json!({
                "kind": match bug {
                    Bug::Freed => "use-after-free",
                    Bug::Null => "invalid-access",
                    _ => "out-of-bounds",
                },
                "line": self.lines.len(),
                "count": count,
                "size": size,
                "block": culprit.map(|it| it / launch.threads),
                "thread": culprit.map(|it| it % launch.threads),
                "offset": element.map(|it| it * size),
                "memory": has_an_object.then_some(array.memory_kind()),
                "bytes": has_an_object.then_some(array.length() * size),
            }));
        }
        if reads { threads * rounds - count } else { 0 }
    }

    fn kernel(&mut self, number: usize) {
        let launch = Launch {
            blocks: self.pick(&[1, 3]),
            threads: self.pick(&[1, 7, 64]),
        };
        let mut storages = STORAGES;
        self.random.shuffle(&mut storages);
        let guilty = self.random.usize(..ACCESSES_IN_A_KERNEL);
        let bug = match storages[guilty] {
            Storage::Device | Storage::Managed => self.pick(&[
                Bug::OneOver,
                Bug::OneUnder,
                Bug::Stray,
                Bug::Freed,
                Bug::Null,
            ]),
            _ => self.pick(&[Bug::OneOver, Bug::OneUnder, Bug::Stray]),
        };

        let mut arrays = Vec::new();
        let mut declarations = Vec::new();
        let mut parameters = String::new();
        let mut arguments = String::new();
        let mut dynamic_bytes = 0;
        for (index, &storage) in storages[..ACCESSES_IN_A_KERNEL].iter().enumerate() {
            let array = self.array(format!("array_{number}_{index}"), storage, &launch);
            let (ty, size) = array.element;
            if let Some(maker) = array.maker() {
                let made = format!("{maker}<{ty}>({})", array.length());
                parameters += &format!(", {ty}* {}", array.name);
                arguments += &match bug {
                    Bug::Freed if index == guilty => format!(", freed({made})"),
                    Bug::Null if index == guilty => ", nullptr".into(),
                    _ => format!(", {made}"),
                };
            } else if storage == Storage::DynamicShared {
                dynamic_bytes = array.length() * size;
            }
            declarations.push(self.declare(&array));
            arrays.push(array);
        }

        self.lines.push(format!(
            "__global__ void kernel_{number}(long* sums, int zero{parameters}) {{"
        ));
        self.lines.push("  long sum = 0;".into());
        self.lines.extend(declarations);
        let mut total = 0;
        for (index, array) in arrays.iter().enumerate() {
            total += self.access(array, &launch, Some(bug).filter(|_| index == guilty));
        }
        self.lines.push("  sums[THREAD_INDEX] = sum; }".into());
        let Launch { blocks, threads } = launch;
        self.launches.push(format!(
            "  kernel_{number}<<<{blocks}, {threads}, {dynamic_bytes}>>>(sums, 0{arguments}); \
             CHECK(total(sums, {blocks} * {threads}) == {total});"
        ));
    }
}

/// In the form of `expected`, without what that leaves open.
fn summarise(finding: &Value, expected: &Value) -> Value {
    let mut found = json!({
        "kind": finding["kind"],
        "line": finding["locations"][0]["line"],
        "count": finding["count"],
        "size": finding["size"],
        "block": finding["block"][0],
        "thread": finding["thread"][0],
        "offset": finding["memory"]["offset"],
        "memory": finding["memory"]["kind"],
        "bytes": finding["memory"]["size"],
    });
    for key in ["block", "thread", "offset"] {
        if expected[key].is_null() {
            found[key] = Value::Null;
        }
    }
    found
}

fn finds_exactly_the_bad_accesses(seed: u64, file: &str, level: &str) {
    let mut writer = Writer {
        random: fastrand::Rng::with_seed(seed),
        lines: PRELUDE.lines().map(String::from).collect(),
        launches: Vec::new(),
        expected: Vec::new(),
    };
    for number in 0..KERNELS {
        writer.kernel(number);
    }
    let Writer {
        mut lines,
        launches,
        expected,
        ..
    } = writer;
    lines.push("int main() { long* sums = managed<long>(N);".into());
    lines.extend(launches);
    lines.push("  return finish(failures, 0); }".into());

    let include = root().join("tests/cases").display().to_string();
    let include = shlex::try_quote(&include).unwrap();
    let command = format!("run --device cpu --format json {level} -w {file} -I{include}");
    let outcome = Folder::with(file, lines.join("\n")).scabbard(&command);
    let report = outcome.exits(1).says("PASS").json();
    assert_eq!(report["complete"], true);
    let mut findings = report["findings"].as_array().unwrap().clone();
    // The kernels never free what they take from the heap.
    findings.retain(|finding| finding["kind"] != "leak");
    findings.sort_by_key(|finding| finding["locations"][0]["line"].as_u64());
    for (finding, expected) in findings.iter().zip(&expected) {
        let line = &lines[expected["line"].as_u64().unwrap() as usize - 1];
        assert_eq!(
            summarise(finding, expected),
            *expected,
            "seed {seed}: {line}"
        );
    }
    assert_eq!(findings.len(), expected.len(), "seed {seed}");
}

/// `SCABBARD_TEST_SEEDS` asks for a longer search.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SCABBARD_TEST_SEEDS").map_or(1, |count| count.parse().unwrap())
}

#[test]
fn cuda() {
    for seed in seeds() {
        finds_exactly_the_bad_accesses(2 * seed, "random.cu", "-O2");
    }
}

#[test]
fn hip() {
    for seed in seeds() {
        finds_exactly_the_bad_accesses(2 * seed + 1, "random.hip", "-O0");
    }
}

#[test]
fn a_kernel_that_uses_host_memory_is_a_finding_only_for_a_discrete_gpu() {
    let source = "__global__ void fill(int* out) { *out = \"12\"[threadIdx.x]; }
        int main() { fill<<<1, 1>>>(new int); return cudaDeviceSynchronize(); }";
    let folder = Folder::with("host.cu", source);
    folder
        .scabbard("instr --device cpu clang host.cu -o host")
        .exits(0);
    folder
        .scabbard("check ./host")
        .exits(0)
        .says("needs a machine such as MI300A or GH200");
    let report = folder
        .scabbard("check --discrete-gpu --format json ./host")
        .exits(1)
        .json();
    assert_eq!(
        support::findings(&report),
        [("invalid-access".to_owned(), vec![1])]
    );
}

#[test]
fn a_crash_that_no_check_prevents_names_its_launch() {
    let source = "__global__ void call(void (*function)()) { function(); }
        int main() { call<<<1, 1>>>(nullptr); return cudaDeviceSynchronize(); }";
    Folder::with("crash.cu", source)
        .scabbard("run --device cpu crash.cu")
        .exits(2)
        .says("the kernel that was launched here crashed")
        .says("crash.cu:2");
}

#[test]
fn a_static_device_variable_that_the_host_never_names_is_device_memory() {
    let source = r#"#include "case.h"
        static __device__ int table[32];
        __device__ int count() { static int calls; return ++calls; }
        __global__ void bump(int* out) { *out = (table[*out] += 1) + count(); }
        int main() {
          int* out;
          cudaMallocManaged(&out, sizeof *out);
          for (int round = 0; round < 2; round++) {
            *out = 3;
            bump<<<1, 1>>>(out);
            cudaDeviceSynchronize();
          }
          return finish(*out, 4);
        }"#;
    for file in ["a.cu", "a.hip"] {
        let folder = Folder::with(file, source);
        folder.write("case.h", include_str!("../../tests/cases/case.h"));
        let run = format!("run --device cpu --discrete-gpu -O2 {file}");
        folder.scabbard(&run).exits(0).says("PASS");
    }
}
