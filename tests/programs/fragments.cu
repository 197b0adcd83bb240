// Holds the layouts of NVIDIA's matrix instructions and tensor copies to plain references. It prints a line for each, and
// exits 0 if all agree. It needs only the toolkit, so it also runs on a GPU:
//
//     nvcc -std=c++17 -gencode arch=compute_90a,code=sm_90a fragments.cu
//
// The host lays out each lane's registers by the PTX manual's formulas. All values are small integers, so every sum is exact.
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <mma.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <vector>

namespace wmma = nvcuda::wmma;
typedef std::vector<uint32_t> Words;

static int failures;

static void verdict(const char* name, const char* detail, bool agrees) {
  printf("%s %s%s\n", agrees ? "agrees " : "DIFFERS", name, detail);
  failures += !agrees;
}

// Gives the kernel's output.
template <class Launch>
static Words on_the_device(const Words& input, size_t output_words, Launch launch) {
  uint32_t *in, *out;
  Words output(output_words);
  cudaMalloc(&in, input.size() * 4);
  cudaMalloc(&out, output_words * 4);
  cudaMemcpy(in, input.data(), input.size() * 4, cudaMemcpyHostToDevice);
  cudaMemset(out, 0, output_words * 4);
  launch(in, out);
  cudaError_t launched = cudaGetLastError(), copied = cudaMemcpy(output.data(), out, output_words * 4, cudaMemcpyDeviceToHost);
  if (launched || copied) verdict("a launch: ", cudaGetErrorString(launched ? launched : copied), false);
  cudaFree(in);
  cudaFree(out);
  return output;
}

typedef void Kernel(const uint32_t*, uint32_t*);

static Words run(Kernel* kernel, int threads, const Words& input, size_t output_words) {
  return on_the_device(input, output_words, [=](uint32_t* in, uint32_t* out) { kernel<<<1, threads>>>(in, out); });
}

// Numbers

enum Type { F16, BF16, TF32, F32, F64, E4M3, E5M2, S8, U8, S4, U4, B1, S32 };
static const int BITS[] = {16, 16, 32, 32, 64, 8, 8, 8, 8, 4, 4, 1, 32};

template <class Number>
static uint64_t bits_of(Number number) {
  uint64_t bits = 0;
  memcpy(&bits, &number, sizeof number);
  return bits;
}

static uint64_t encode(Type type, int value) {
  switch (type) {
    case F16: return bits_of(__float2half(value));
    case BF16: return bits_of(__float2bfloat16(value));
    case TF32:
    case F32: return bits_of((float)value);
    case F64: return bits_of((double)value);
    case E4M3: return bits_of(__nv_fp8_e4m3((float)value));
    case E5M2: return bits_of(__nv_fp8_e5m2((float)value));
    default: return (uint64_t)value & ((1ULL << BITS[type]) - 1);
  }
}

// Sets the element with this index, in an array that starts at that word.
static void put(Words& words, size_t start, Type type, size_t index, int value) {
  uint64_t bits = encode(type, value);
  size_t bit = start * 32 + index * BITS[type];
  words[bit / 32] |= (uint32_t)bits << bit % 32;
  if (type == F64) words[bit / 32 + 1] = bits >> 32;
}

struct Matrix {
  int columns;
  std::vector<int> values;

  Matrix(int rows, int columns, Type type) : columns(columns), values(rows * columns) {
    static uint32_t state = 1;
    for (int& value : values) {
      state = state * 1664525 + 1013904223;
      value = (state >> 16) % 7;
      value = type == B1 ? value % 2 : type == U8 ? value * 40 : type == U4 ? value * 2 : value - 3;
    }
  }
  int at(int row, int column) const { return values[row * columns + column]; }
};

struct Problem {
  int m, n, k;
  Type a_type, b_type, sum_type;
  bool uses_xor = false;
  Matrix a{m, k, a_type}, b{k, n, b_type}, c{m, n, sum_type};

  int d(int row, int column) const {
    int sum = c.at(row, column);
    for (int i = 0; i < k; i++) sum += uses_xor ? a.at(row, i) ^ b.at(i, column) : a.at(row, i) * b.at(i, column);
    return sum;
  }
};

// Each thread has this many words of input and of output.
enum { A_WORDS = 0, B_WORDS = 8, C_WORDS = 16, THREAD_WORDS = 24 };

// The warp has 8 or 16 rows, from `top` on.
static void lay_out_a(Words& words, const Problem& p, int thread, int top, int rows) {
  int group = thread % 32 / 4, quad = thread % 4, packed = BITS[p.a_type] < 32 ? 32 / BITS[p.a_type] : 1, halves = rows / 8;
  for (int i = 0; i < rows * p.k / 32; i++) {
    int held = i / packed, row = top + group + 8 * (held % halves), column = (held / halves * 4 + quad) * packed + i % packed;
    put(words, thread * THREAD_WORDS + A_WORDS, p.a_type, i, p.a.at(row, column));
  }
}

static void lay_out_sums(Words& input, Words& expected, const Problem& p, int thread, int top, int rows) {
  for (int i = 0; i < rows * p.n / 32; i++) {
    int row = top + thread % 32 / 4 + 8 * (i / 2 % 2), column = i / 4 * 8 + thread % 4 * 2 + i % 2;
    put(input, thread * THREAD_WORDS + C_WORDS, p.sum_type, i, p.c.at(row, column));
    put(expected, thread * THREAD_WORDS, p.sum_type, i, p.d(row, column));
  }
}

// mma

static void check_mma(const char* name, Kernel* kernel, const Problem& p) {
  Words input(32 * THREAD_WORDS), expected(32 * THREAD_WORDS);
  int packed = BITS[p.b_type] < 32 ? 32 / BITS[p.b_type] : 1;
  for (int lane = 0; lane < 32; lane++) {
    lay_out_a(input, p, lane, 0, p.m);
    for (int i = 0; i < p.k / 4; i++) {
      put(input, lane * THREAD_WORDS + B_WORDS, p.b_type, i, p.b.at((i / packed * 4 + lane % 4) * packed + i % packed, lane / 4));
    }
    lay_out_sums(input, expected, p, lane, 0, p.m);
  }
  verdict("mma.", name, run(kernel, 32, input, expected.size()) == expected);
}

// The sums are operands 0 to 3, the first factor 4 to 7, and the second 8 and 9.
#define MMA(kernel, form, Sum, sum, Factor, factor, operands)                                                          \
  __global__ void kernel(const uint32_t* in, uint32_t* out) {                                                          \
    in += threadIdx.x * THREAD_WORDS;                                                                                  \
    const Factor *a = (const Factor*)(in + A_WORDS), *b = (const Factor*)(in + B_WORDS);                               \
    const Sum* c = (const Sum*)(in + C_WORDS);                                                                         \
    Sum d[4] = {c[0], c[1], c[2], c[3]};                                                                               \
    asm("mma.sync.aligned." form " " operands ";"                                                                      \
        : "+" sum(d[0]), "+" sum(d[1]), "+" sum(d[2]), "+" sum(d[3])                                                   \
        : factor(a[0]), factor(a[1]), factor(a[2]), factor(a[3]), factor(b[0]), factor(b[1]));                         \
    for (int i = 0; i < 4; i++) ((Sum*)(out + threadIdx.x * THREAD_WORDS))[i] = d[i];                                  \
  }                                                                                                                    \
  static void check_##kernel(const Problem& problem) { check_mma(form, kernel, problem); }
#define WIDE "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3}"
#define NARROW "{%0,%1,%2,%3}, {%4,%5}, {%8}, {%0,%1,%2,%3}"
#define SMALL "{%0,%1}, {%4}, {%8}, {%0,%1}"
MMA(f16_k16, "m16n8k16.row.col.f32.f16.f16.f32", float, "f", uint32_t, "r", WIDE)
MMA(f16_k8, "m16n8k8.row.col.f32.f16.f16.f32", float, "f", uint32_t, "r", NARROW)
MMA(f16_sums, "m16n8k16.row.col.f16.f16.f16.f16", uint32_t, "r", uint32_t, "r", "{%0,%1}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1}")
MMA(bf16_k16, "m16n8k16.row.col.f32.bf16.bf16.f32", float, "f", uint32_t, "r", WIDE)
MMA(tf32_k8, "m16n8k8.row.col.f32.tf32.tf32.f32", float, "f", uint32_t, "r", WIDE)
MMA(tf32_k4, "m16n8k4.row.col.f32.tf32.tf32.f32", float, "f", uint32_t, "r", NARROW)
MMA(fp8_k32, "m16n8k32.row.col.f32.e4m3.e5m2.f32", float, "f", uint32_t, "r", WIDE)
MMA(s8_k32, "m16n8k32.row.col.satfinite.s32.s8.u8.s32", uint32_t, "r", uint32_t, "r", WIDE)
MMA(s8_k16, "m16n8k16.row.col.s32.u8.s8.s32", uint32_t, "r", uint32_t, "r", NARROW)
MMA(s8_m8, "m8n8k16.row.col.s32.s8.s8.s32", uint32_t, "r", uint32_t, "r", SMALL)
MMA(s4_k64, "m16n8k64.row.col.s32.s4.u4.s32", uint32_t, "r", uint32_t, "r", WIDE)
MMA(b1_and, "m16n8k256.row.col.s32.b1.b1.s32.and.popc", uint32_t, "r", uint32_t, "r", WIDE)
MMA(b1_xor, "m8n8k128.row.col.s32.b1.b1.s32.xor.popc", uint32_t, "r", uint32_t, "r", SMALL)
MMA(f64_m8, "m8n8k4.row.col.f64.f64.f64.f64", double, "d", double, "d", SMALL)
MMA(f64_k8, "m16n8k8.row.col.f64.f64.f64.f64", double, "d", double, "d", WIDE)

static void check_all_mma() {
  check_f16_k16({16, 8, 16, F16, F16, F32});
  check_f16_k8({16, 8, 8, F16, F16, F32});
  check_f16_sums({16, 8, 16, F16, F16, F16});
  check_bf16_k16({16, 8, 16, BF16, BF16, F32});
  check_tf32_k8({16, 8, 8, TF32, TF32, F32});
  check_tf32_k4({16, 8, 4, TF32, TF32, F32});
  check_fp8_k32({16, 8, 32, E4M3, E5M2, F32});
  check_s8_k32({16, 8, 32, S8, U8, S32});
  check_s8_k16({16, 8, 16, U8, S8, S32});
  check_s8_m8({8, 8, 16, S8, S8, S32});
  check_s4_k64({16, 8, 64, S4, U4, S32});
  check_b1_and({16, 8, 256, B1, B1, S32});
  check_b1_xor({8, 8, 128, B1, B1, S32, true});
  check_f64_m8({8, 8, 4, F64, F64, F64});
  check_f64_k8({16, 8, 8, F64, F64, F64});
}

// wmma

enum { TILE_WORDS = 1024, STRIDE = 32 };

template <int M, int N, int K, class Factor, class Stored, class Sum, class ALayout, class BLayout>
__global__ void multiply_tiles(const uint32_t* in, uint32_t* out) {
  wmma::fragment<wmma::matrix_a, M, N, K, Factor, ALayout> a;
  wmma::fragment<wmma::matrix_b, M, N, K, Factor, BLayout> b;
  wmma::fragment<wmma::accumulator, M, N, K, Sum> sums;
  wmma::load_matrix_sync(a, (const Stored*)in, STRIDE);
  wmma::load_matrix_sync(b, (const Stored*)(in + TILE_WORDS), STRIDE);
  wmma::load_matrix_sync(sums, (const Sum*)(in + 2 * TILE_WORDS), STRIDE, wmma::mem_row_major);
  wmma::mma_sync(sums, a, b, sums);
  wmma::store_matrix_sync((Sum*)out, sums, STRIDE, wmma::mem_col_major);
}

static void check_wmma(const char* name, Kernel* kernel, bool is_a_by_rows, bool is_b_by_rows, const Problem& p) {
  Words input(3 * TILE_WORDS), expected(TILE_WORDS);
  for (int i = 0; i < p.k; i++) {
    for (int row = 0; row < p.m; row++) put(input, 0, p.a_type, is_a_by_rows ? row * STRIDE + i : i * STRIDE + row, p.a.at(row, i));
    for (int column = 0; column < p.n; column++) {
      put(input, TILE_WORDS, p.b_type, is_b_by_rows ? i * STRIDE + column : column * STRIDE + i, p.b.at(i, column));
    }
  }
  for (int row = 0; row < p.m; row++) {
    for (int column = 0; column < p.n; column++) {
      put(input, 2 * TILE_WORDS, p.sum_type, row * STRIDE + column, p.c.at(row, column));
      put(expected, 0, p.sum_type, column * STRIDE + row, p.d(row, column));
    }
  }
  verdict("wmma ", name, run(kernel, 32, input, expected.size()) == expected);
}

// PTX leaves this open, but kernels count on it.
__global__ void hold_sums(const uint32_t* in, uint32_t* out) {
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums;
  wmma::load_matrix_sync(sums, (const float*)in, 16, wmma::mem_row_major);
  for (int i = 0; i < 8; i++) out[threadIdx.x * 8 + i] = __float_as_uint(sums.x[i]);
}

static void check_all_wmma() {
  typedef wmma::row_major Rows;
  typedef wmma::col_major Columns;
  typedef __nv_bfloat16 Brain;
  check_wmma("16x16x16 half", multiply_tiles<16, 16, 16, half, half, float, Rows, Columns>, true, false, {16, 16, 16, F16, F16, F32});
  check_wmma("32x8x16 half", multiply_tiles<32, 8, 16, half, half, half, Columns, Rows>, false, true, {32, 8, 16, F16, F16, F16});
  check_wmma("8x32x16 bfloat16", multiply_tiles<8, 32, 16, Brain, Brain, float, Rows, Rows>, true, true, {8, 32, 16, BF16, BF16, F32});
  check_wmma("16x16x8 tf32", multiply_tiles<16, 16, 8, wmma::precision::tf32, float, float, Columns, Columns>, false, false,
             {16, 16, 8, TF32, TF32, F32});
  check_wmma("16x16x16 s8", multiply_tiles<16, 16, 16, signed char, signed char, int, Columns, Columns>, false, false,
             {16, 16, 16, S8, S8, S32});
  check_wmma("8x8x4 double", multiply_tiles<8, 8, 4, double, double, double, Rows, Rows>, true, true, {8, 8, 4, F64, F64, F64});

  Words input(256), expected(256);
  for (int i = 0; i < 256; i++) {
    int lane = i / 8, row = lane / 4 + 8 * (i / 2 % 2), column = i % 8 / 4 * 8 + lane % 4 * 2 + i % 2;
    put(input, 0, F32, i, i);
    put(expected, 0, F32, i, row * 16 + column);
  }
  verdict("wmma ", "16x16 sums lie as two of mma's", run(hold_sums, 32, input, 256) == expected);
}

// ldmatrix, stmatrix and movmatrix

__device__ uint32_t shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Lane `l` names row `31 - l`. The outputs are four plain matrices, four transposed, one moved, and two copies of the memory.
__global__ void move_matrices(const uint32_t* in, uint32_t* out) {
  __shared__ __align__(16) uint32_t rows[128], stored[2][128];
  int lane = threadIdx.x, row = (31 - lane) * 4;
  for (int i = 0; i < 4; i++) rows[i * 32 + lane] = in[i * 32 + lane];
  __syncwarp();
  uint32_t r[9], address = shared_address(rows + row);
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(address) : "memory");
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(r[4]), "=r"(r[5]), "=r"(r[6]), "=r"(r[7]) : "r"(address) : "memory");
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(r[8]) : "r"(r[0]));
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};"
               :: "r"(shared_address(stored[0] + row)), "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]) : "memory");
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1,%2,%3,%4};"
               :: "r"(shared_address(stored[1] + row)), "r"(r[4]), "r"(r[5]), "r"(r[6]), "r"(r[7]) : "memory");
  __syncwarp();
  for (int i = 0; i < 9; i++) out[i * 32 + lane] = r[i];
  for (int i = 0; i < 8; i++) out[(9 + i) * 32 + lane] = stored[i / 4][i % 4 * 32 + lane];
}

static void check_moves() {
  Words input(128), plain(128), transposed(128);
  for (int i = 0; i < 128; i++) {
    int matrix = i / 32, group = i % 32 / 4, pair = i % 4 * 2;
    auto element = [=](int row, int column) { return (31 - matrix * 8 - row) * 8 + column; };
    input[i] = 2 * i | (2 * i + 1) << 16;
    plain[i] = element(group, pair) | element(group, pair + 1) << 16;
    transposed[i] = element(pair, group) | element(pair + 1, group) << 16;
  }
  Words out = run(move_matrices, 32, input, 17 * 32);
  auto holds = [&](int start, const Words& expected, int count) { return !memcmp(&out[start], expected.data(), count * 4); };
  verdict("ldmatrix", "", holds(0, plain, 128));
  verdict("ldmatrix", ".trans", holds(128, transposed, 128));
  verdict("movmatrix", "", holds(256, transposed, 32));
  verdict("stmatrix", "", holds(288, input, 128));
  verdict("stmatrix", ".trans", holds(416, input, 128));
}

// Conversions

__global__ void convert(const uint32_t* in, uint32_t* out) {
  float x = __uint_as_float(in[threadIdx.x]);
  uint16_t e4m3, e5m2;
  out += threadIdx.x * 4;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(e4m3) : "f"(1.0F), "f"(x));
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(e5m2) : "f"(1.0F), "f"(x));
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(out[1]) : "h"(e4m3));
  asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(out[2]) : "h"(e5m2));
  out[0] = e4m3 | e5m2 << 16;
  out[3] = __float_as_uint(wmma::__float_to_tf32(x));
}

static void check_conversions() {
  Words input(1024), expected(4096);
  for (uint32_t i = 0; i < 1024; i++) {
    // Each sign, 64 exponents around one, and fractions that include ties.
    input[i] = (i & 1) << 31 | (100 + i / 16) << 23 | (i / 2 % 8) * 0x0d0000 | (i & 2) << 11;
    float x;
    memcpy(&x, &input[i], 4);
    __nv_fp8x2_e4m3 e4m3(make_float2(x, 1));
    __nv_fp8x2_e5m2 e5m2(make_float2(x, 1));
    expected[4 * i] = bits_of(e4m3) | bits_of(e5m2) << 16;
    expected[4 * i + 1] = bits_of((__half2)e4m3);
    expected[4 * i + 2] = bits_of((__half2)e5m2);
    expected[4 * i + 3] = (input[i] + 0x1000) & ~0x1fff;
  }
  verdict("cvt", " to and from e4m3 and e5m2, and to tf32", run(convert, 1024, input, 4096) == expected);
}

// wgmma

enum { FACTOR_WORDS = 2048, IMAGE = 128 * THREAD_WORDS, DESCRIPTORS = IMAGE + 2 * FACTOR_WORDS };

static int swizzle(int byte, int width) { return byte ^ (byte / 128 % (width / 16) * 16); }

// Lays out a factor in rows of `width` bytes, and returns its descriptor, less the address.
template <class Element>
static uint64_t lay_out_factor(Words& words, int start, Type type, int count, int k, int width, bool is_transposed, Element element) {
  int size = BITS[type] / 8, across = width / size, leading, stride;
  if (!is_transposed) {
    leading = 128, stride = width == 16 ? 256 : 8 * width;
  } else if (width == 16) {
    leading = 128, stride = 256;
  } else {
    leading = 16 * width, stride = 8 * width;
  }
  for (int row = 0; row < count; row++) {
    for (int i = 0; i < k; i++) {
      int byte = !is_transposed ? row / 8 * stride + row % 8 * width + i / across * leading + i % across * size
                 : width == 16  ? row / across * stride + row % across * size + i / 8 * leading + i % 8 * width
                                : row / across * leading + row % across * size + i / 8 * stride + i % 8 * width;
      put(words, start, type, swizzle(byte, width) / size, element(row, i));
    }
  }
  uint64_t mode = width == 128 ? 1 : width == 64 ? 2 : width == 32 ? 3 : 0;
  return (uint64_t)leading / 16 << 16 | (uint64_t)stride / 16 << 32 | mode << 62;
}

static void check_wgmma(const char* name, Kernel* kernel, int width, bool is_transposed, const Problem& p) {
  Words input(DESCRIPTORS + 4), expected(128 * THREAD_WORDS);
  for (int thread = 0; thread < 128; thread++) {
    lay_out_a(input, p, thread, thread / 32 * 16, 16);
    lay_out_sums(input, expected, p, thread, thread / 32 * 16, 16);
  }
  uint64_t descriptors[] = {
      lay_out_factor(input, IMAGE, p.a_type, p.m, p.k, width, is_transposed, [&](int row, int i) { return p.a.at(row, i); }),
      lay_out_factor(input, IMAGE + FACTOR_WORDS, p.b_type, p.n, p.k, width, is_transposed, [&](int row, int i) { return p.b.at(i, row); }),
  };
  memcpy(&input[DESCRIPTORS], descriptors, sizeof descriptors);
  char detail[128];
  snprintf(detail, sizeof detail, "%s, %s-major in rows of %d bytes", name, is_transposed ? "MN" : "K", width);
  verdict("wgmma.", detail, run(kernel, 128, input, expected.size()) == expected);
}

// The sums are operands 0 to 7, the descriptors 8 and 9, and the first factor's registers 10 to 13.
#define WGMMA(kernel, form, Sum, sum, operands)                                                                        \
  __global__ void kernel(const uint32_t* in, uint32_t* out) {                                                          \
    __shared__ __align__(1024) uint32_t factors[2 * FACTOR_WORDS];                                                     \
    for (int i = threadIdx.x; i < 2 * FACTOR_WORDS; i += 128) factors[i] = in[IMAGE + i];                              \
    asm volatile("fence.proxy.async;" ::: "memory");                                                                   \
    __syncthreads();                                                                                                   \
    uint64_t a = ((const uint64_t*)(in + DESCRIPTORS))[0] | (shared_address(factors) & 0x3ffff) >> 4;                  \
    uint64_t b = ((const uint64_t*)(in + DESCRIPTORS))[1] | (shared_address(factors + FACTOR_WORDS) & 0x3ffff) >> 4;   \
    in += threadIdx.x * THREAD_WORDS;                                                                                  \
    Sum d[8];                                                                                                          \
    for (int i = 0; i < 8; i++) d[i] = ((const Sum*)(in + C_WORDS))[i];                                                \
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %14, 0; wgmma.fence.sync.aligned;"                              \
                 "wgmma.mma_async.sync.aligned." form " " operands ";"                                                 \
                 "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; }"                                 \
                 : "+" sum(d[0]), "+" sum(d[1]), "+" sum(d[2]), "+" sum(d[3]), "+" sum(d[4]), "+" sum(d[5]), "+" sum(d[6]), "+" sum(d[7]) \
                 : "l"(a), "l"(b), "r"(in[0]), "r"(in[1]), "r"(in[2]), "r"(in[3]), "r"(1) : "memory");                 \
    for (int i = 0; i < 8; i++) ((Sum*)(out + threadIdx.x * THREAD_WORDS))[i] = d[i];                                  \
  }
#define EIGHT "{%0,%1,%2,%3,%4,%5,%6,%7}"
WGMMA(group_f16, "m64n16k16.f32.f16.f16", float, "f", EIGHT ", %8, %9, keep, 1, 1, 0, 0")
WGMMA(group_transposed, "m64n16k16.f32.bf16.bf16", float, "f", EIGHT ", %8, %9, keep, -1, -1, 1, 1")
WGMMA(group_registers, "m64n16k16.f16.f16.f16", uint32_t, "r", "{%0,%1,%2,%3}, {%10,%11,%12,%13}, %9, keep, 1, 1, 1")
WGMMA(group_tf32, "m64n16k8.f32.tf32.tf32", float, "f", EIGHT ", {%10,%11,%12,%13}, %9, keep, 1, 1")
WGMMA(group_fp8, "m64n16k32.f32.e4m3.e5m2", float, "f", EIGHT ", %8, %9, keep, 1, 1")
WGMMA(group_s8, "m64n16k32.s32.s8.u8", uint32_t, "r", EIGHT ", {%10,%11,%12,%13}, %9, keep")

static void check_all_wgmma() {
  for (int width = 16; width <= 128; width *= 2) {
    check_wgmma("f32.f16.f16", group_f16, width, false, {64, 16, 16, F16, F16, F32});
    check_wgmma("f32.bf16.bf16", group_transposed, width, true, {64, 16, 16, BF16, BF16, F32});
  }
  check_wgmma("f16.f16.f16 from registers", group_registers, 32, true, {64, 16, 16, F16, F16, F16});
  check_wgmma("f32.tf32.tf32 from registers", group_tf32, 128, false, {64, 16, 8, TF32, TF32, F32});
  check_wgmma("f32.e4m3.e5m2", group_fp8, 64, false, {64, 16, 32, E4M3, E5M2, F32});
  check_wgmma("s32.s8.u8 from registers", group_s8, 16, false, {64, 16, 32, S8, U8, S32});
}

// Tensor copies

enum { COLUMNS = 40, ROWS = 20, BOX_ROWS = 16, LEFT = 28, TOP = -3, BOX_WORDS = 32 * BOX_ROWS };

// One block sends a box that overhangs the tensor to both blocks of a cluster. The second gives its memory as it is, and
// the first stores the box in another tensor, and adds it once more.
__global__ void copy_boxes(const __grid_constant__ CUtensorMap from, const __grid_constant__ CUtensorMap to, int bytes, uint32_t* out) {
  __shared__ __align__(1024) uint32_t box[BOX_WORDS];
  __shared__ uint64_t landed;
  uint32_t barrier = shared_address(&landed), is_over = 0;
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier) : "memory");
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  if (blockIdx.x == 0) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;"
                 ::"r"(shared_address(box)), "l"(&from), "r"((int)LEFT), "r"((int)TOP), "r"(barrier), "h"((uint16_t)3) : "memory");
  }
  while (!is_over) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                 : "=r"(is_over) : "r"(barrier) : "memory");
  }
  if (blockIdx.x == 1) {
    for (int i = 0; i < bytes / 4; i++) out[i] = box[i];
  } else {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                 "cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%0, {%1, %2}], [%3];"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                 ::"l"(&to), "r"((int)LEFT), "r"(8), "r"(shared_address(box)) : "memory");
  }
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

static CUtensorMap map_of(uint32_t* tensor, int width) {
  decltype(cuTensorMapEncodeTiled)* encode;
  cudaDriverEntryPointQueryResult found;
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&encode, 12000, cudaEnableDefault, &found);
  CUtensorMap map = {};
  cuuint64_t sizes[] = {COLUMNS, ROWS}, strides[] = {COLUMNS * 4};
  cuuint32_t box[] = {(cuuint32_t)width / 4, BOX_ROWS}, steps[] = {1, 1};
  CUresult status = encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT32, 2, tensor, sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                           (CUtensorMapSwizzle)__builtin_ctz(width / 16), CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) verdict("cuTensorMapEncodeTiled", "", false);
  return map;
}

static void check_tensor_copies(int width) {
  Words input(ROWS * COLUMNS), expected(BOX_WORDS + ROWS * COLUMNS);
  for (int i = 0; i < ROWS * COLUMNS; i++) input[i] = i + 1;
  for (int row = -TOP; row < BOX_ROWS; row++) {
    for (int column = 0; column < width / 4 && LEFT + column < COLUMNS; column++) {
      uint32_t value = input[(TOP + row) * COLUMNS + LEFT + column];
      expected[swizzle(row * width + column * 4, width) / 4] = value;
      if (8 + row < ROWS) expected[BOX_WORDS + (8 + row) * COLUMNS + LEFT + column] = 2 * value;
    }
  }
  Words output = on_the_device(input, expected.size(), [=](uint32_t* in, uint32_t* out) {
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim.x = 2, cluster.val.clusterDim.y = 1, cluster.val.clusterDim.z = 1;
    cudaLaunchConfig_t configuration = {dim3(2), dim3(1), 0, nullptr, &cluster, 1};
    cudaLaunchKernelEx(&configuration, copy_boxes, map_of(in, width), map_of(out + BOX_WORDS, width), width * BOX_ROWS, out);
  });
  char detail[64];
  snprintf(detail, sizeof detail, " multicast, store and add, in rows of %d bytes", width);
  verdict("cp.async.bulk.tensor", detail, output == expected);
}

int main() {
  check_all_mma();
  check_all_wmma();
  check_moves();
  check_conversions();
  check_all_wgmma();
  for (int width = 16; width <= 128; width *= 2) check_tensor_copies(width);
  printf("%d differ\n", failures);
  return failures != 0;
}
