//! Writes kernels that have no race, with branches, loops, barriers and warp operations. Each thread
//! writes only its own elements, and what it reads of others' is behind a barrier. Some accesses are
//! out of bounds, and some read what nothing has written.

use fastrand::Rng;

const PROLOGUE: &str = r#"#include <cstdio>
constexpr int SIZE = 8192;
struct Triple { short a; char b; long c; };
__constant__ int table[64] = {3, 1, 4, 1, 5, 9, 2, 6};
struct Given { const int* in; const char* bytes; const Triple* triples; int *out, *fresh, three, seventy; };
#ifdef __HIP__
#define SHUFFLE(how, ...) __shfl##how(__VA_ARGS__)
#define BALLOT(vote) __ballot(vote)
#else
#define SHUFFLE(how, ...) __shfl##how##_sync(~0u, __VA_ARGS__)
#define BALLOT(vote) __ballot_sync(~0u, vote)
#endif
template <class T> T* filled(int written) {
  T* it;
  cudaMallocManaged(&it, SIZE * sizeof(T));
  for (int i = 0; i < written * sizeof(T); i++) ((unsigned char*)it)[i] = i * 2654435761u >> 13;
  return it;
}
Given given() { return {filled<int>(SIZE), filled<char>(SIZE), filled<Triple>(SIZE), filled<int>(SIZE), filled<int>(0), 3, 70}; }
void print(Given given) {
  cudaDeviceSynchronize();
  unsigned sum = 0;
  for (int i = 0; i < SIZE; i++) sum = 31 * sum + given.out[i];
  printf("%u\n", sum);
}"#;

struct Writer {
    random: Rng,
    lines: Vec<String>,
    /// Those in scope, each with whether it is the same for all of a block's threads.
    counters: Vec<(String, bool)>,
    has_warp_operations: bool,
}

pub fn program(seed: u64, kernels: usize) -> String {
    let mut writer = Writer {
        random: Rng::with_seed(seed),
        lines: vec![PROLOGUE.to_string()],
        counters: Vec::new(),
        has_warp_operations: false,
    };
    let mut launches = String::new();
    for number in 0..kernels {
        let block = writer.kernel(number);
        // A second launch finds `fresh` written.
        let launch = format!("k{number}<<<3, {block}>>>(it);");
        launches += &format!("  {{ Given it = given(); {launch} {launch} print(it); }}\n");
    }
    format!("{}\nint main() {{\n{launches}}}\n", writer.lines.join("\n"))
}

impl Writer {
    fn pick(&mut self, texts: &[&str]) -> String {
        texts[self.random.usize(..texts.len())].to_string()
    }

    fn line(&mut self, text: &str) {
        self.lines.push(text.to_string());
    }

    /// Gives the shape of its blocks, which have 128 threads.
    fn kernel(&mut self, number: usize) -> &'static str {
        self.has_warp_operations = self.random.u32(..3) == 0;
        let has_rows = !self.has_warp_operations && self.random.bool();
        self.line(&format!("__global__ void k{number}(Given g) {{"));
        self.line("__shared__ int s[256];");
        let row = "(threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + ";
        self.line(&format!(
            "int t = {}threadIdx.x;",
            if has_rows { row } else { "" }
        ));
        self.line("int me = blockIdx.x * 128 + t, u = 1, own[5] = {};");
        self.line("unsigned v = t, w = 7; float f = 0.1f; const int* p = g.in + me;");
        self.statements(0, true);
        self.line("g.out[me] = v + w + u + (int)f + own[v % 5] + *p;\n}");
        if has_rows { "dim3(16, 4, 2)" } else { "128" }
    }

    fn number(&mut self, must_be_uniform: bool) -> String {
        let mut choices = vec!["1", "5", "g.three", "blockIdx.x", "u", "(g.in[u & 7] & 7)"];
        if !must_be_uniform {
            choices.extend([
                "t", "t", "me", "me", "(v & 15)", "(w % 7)", "t % 4", "t / 32",
            ]);
            choices.extend([
                "(t ^ 5)",
                "(127 - t)",
                "me / g.seventy",
                "me % g.seventy",
                "t / g.three",
            ]);
        }
        for (name, is_uniform) in &self.counters {
            if *is_uniform || !must_be_uniform {
                choices.extend([name.as_str(); 3]);
            }
        }
        choices[self.random.usize(..choices.len())].to_string()
    }

    fn index(&mut self) -> String {
        let first = self.number(false);
        let second = self.number(false);
        let forms = [
            "A",
            "A + B",
            "A * 2 + B",
            "A * g.three + B",
            "A + 3u",
            "min(int(A), 40)",
            "A - 1",
        ];
        self.pick(&forms).replace('A', &first).replace('B', &second)
    }

    /// With whether it is the same for all of a block's threads.
    fn condition(&mut self) -> (String, bool) {
        let is_uniform = self.random.u32(..3) == 0;
        let left = self.number(is_uniform);
        let comparison = self.pick(&["<", "<", "==", ">", "!="]);
        let right = match self.random.bool() {
            true => self.number(is_uniform),
            false => self.pick(&["2", "31", "32", "100"]),
        };
        (format!("int({left}) {comparison} int({right})"), is_uniform)
    }

    fn simple_statement(&mut self) {
        let forms = [
            "v = 3 * v + g.in[I];",
            "v = 3 * v + g.in[I];",
            "w += g.bytes[I];",
            "w += *(const int*)(g.bytes + 2 * (I));",
            "w ^= table[(I) % 66];",
            "{ Triple it = g.triples[I]; w += it.a + it.c; }",
            "g.out[512 + me] += v;",
            "g.out[1024 + 3 * me] = w;",
            "g.out[4096 - me] = I;",
            "((short*)g.out)[9000 + me] = v;",
            "g.out[SIZE - 370 + me] = w;",
            "g.fresh[me] = v;",
            "{ int2 it = ((int2*)g.fresh)[((I) & 63) + 300]; w += it.x == 12345; }",
            "w += g.fresh[me] == 12345;",
            "atomicAdd(g.out + 6000 + ((I) & 63), v);",
            "own[(I) & 3] += v;",
            "p += (I) & 3;",
            "f = f * 0.7f + (v & 7) * 1.1f;",
            "f = sqrtf(f + 2) + sinf(I);",
            "w = w / ((I) + 2) + (long)v * 77777 % (g.seventy + 1L);",
            "switch ((I) % 5) { case 0: v++; break; case 1: case 3: w += g.in[t]; default: v ^= w; }",
        ];
        let index = self.index();
        let text = self
            .pick(&forms)
            .replace("SIZE", "8192")
            .replace('I', &index);
        self.line(&text);
    }

    /// All the block's threads must come here.
    fn exchange(&mut self) {
        let index = self.index();
        if self.has_warp_operations && self.random.bool() {
            let forms = [
                "v += SHUFFLE(_xor, w, 4);",
                "w += SHUFFLE(_down, v, u & 3);",
                "f += SHUFFLE(_up, f, 1);",
                "v ^= SHUFFLE(, (long)w << 20, I) >> 16;",
                "w += BALLOT(v & 1);",
            ];
            let text = self.pick(&forms).replace('I', &index);
            self.line(&text);
            return;
        }
        let written = self.pick(&["t", "t", "2 * t", "255 - t"]);
        self.line(&format!("s[{written}] = v;\n__syncthreads();"));
        // What is read may be unwritten, and so must not show in the result.
        self.line(&format!(
            "if (s[{index}] == 0x7654321) g.out[7000 + me] = 1;"
        ));
        self.line(&format!("w += s[{}];", written.replace('t', "(t ^ 33)")));
        self.line("u += __syncthreads_count(v & 1) & 1;");
    }

    fn repetition(&mut self, depth: usize, is_uniform: bool) {
        let name = format!("i{depth}");
        let bound = self.number(true);
        let (header, is_even) = match self.random.u32(..5) {
            0 => (format!("= g.seventy / 8; {name} > 0; {name} /= 2"), true),
            1 => (format!("= t; {name} < 300; {name} += 128"), false),
            2 => (format!("= v & 3; {name} < g.three; {name}++"), false),
            _ => (format!("= 0; {name} <= int({bound}) % 4; {name}++"), true),
        };
        self.line(&format!("for (int {name} {header}) {{"));
        self.counters.push((name, is_even));
        let mut is_uniform = is_uniform && is_even;
        if self.random.u32(..3) == 0 {
            let (test, is_even) = self.condition();
            let way = self.pick(&["break", "continue"]);
            self.line(&format!("if ({test}) {{ w++; {way}; }}"));
            is_uniform &= is_even;
        }
        self.statements(depth + 1, is_uniform);
        self.counters.pop();
        self.line("}");
    }

    fn statements(&mut self, depth: usize, is_uniform: bool) {
        for _ in 0..self.random.usize(2..7 - 2 * depth) {
            match self.random.u32(..12) {
                0 | 1 if depth < 2 => self.repetition(depth, is_uniform),
                2..5 if depth < 2 => {
                    let (test, is_even) = self.condition();
                    self.line(&format!("if ({test}) {{"));
                    self.statements(depth + 1, is_uniform && is_even);
                    if self.random.bool() {
                        self.line("} else {");
                        self.statements(depth + 1, is_uniform && is_even);
                    }
                    self.line("}");
                }
                5 if is_uniform => self.exchange(),
                _ => self.simple_statement(),
            }
        }
    }
}
