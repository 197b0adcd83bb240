// Each MFMA instruction multiplies matrices as three plain loops do. The tables say where the CDNA
// manuals put each element.
// as: hip
// builds: fixed
// each: -O2 | --offload-arch=gfx908 | --offload-arch=gfx950
#include <string.h>

#include "case.h"

template <class T, int COUNT>
using Vector = T __attribute__((ext_vector_type(COUNT)));

// Small integers are exact in every format. Each writes one at `to`, and returns its size.
template <class T>
int put(void* to, int number) {
  T value = number;
  memcpy(to, &value, sizeof value);
  return sizeof value;
}
int put_bf16(void* to, int number) { return put<short>(to, __builtin_bit_cast(int, (float)number) >> 16); }
template <int FRACTION, int BIAS>
int put_eighth(void* to, int number) {
  int size = abs(number), exponent = size >= 4 ? 2 : size / 2;
  int bits = (exponent + BIAS) << FRACTION | ((size << FRACTION >> exponent) & ((1 << FRACTION) - 1));
  return put<char>(to, number == 0 ? 0 : number < 0 ? bits | 0x80 : bits);
}
using Put = int (*)(void*, int);

struct Registers {
  alignas(128) char a[128], b[128], c[128];
};
struct Shape {
  int side, depth, blocks;
  int sharing = 0, chosen = 0, b_pattern = 0;
};

int a_at(int block, int row, int inner) { return (block * 5 + row * 3 + inner * inner + row / 7) % 15 - 7; }
int b_at(int block, int inner, int column) { return (block * 2 + column * column + inner * 5 + inner / 3) % 13 - 6; }
int c_at(int block, int row, int column) { return block * 2000 + row * 40 + column; }

struct Slot {
  int lane, index;
};

Slot input_slot(Shape shape, int block, int outer, int inner) {
  int run = shape.depth * shape.side * shape.blocks / 64;
  return {outer + shape.side * (block + shape.blocks * (inner / run)), inner % run};
}

Slot output_slot(Shape shape, bool is_double, int block, int row, int column) {
  if (is_double) return shape.side == 16 ? Slot{16 * (row % 4) + column, row / 4} : Slot{16 * row + 4 * block + column, 0};
  if (shape.side == 4) return {4 * block + column, row};
  if (shape.side == 16) return {16 * (row / 4) + column, 4 * block + row % 4};
  return {32 * (row / 4 % 2) + column, 16 * block + 4 * (row / 8) + row % 4};
}

// The shapes that are tested with a pattern have four blocks of 16 lanes.
int b_block(Shape shape, int block) {
  const int blocks[] = {block, block % 2, 2 + block % 2, (block + 1) % 4, 0, 1, 2, 3};
  return blocks[shape.b_pattern];
}

template <class Sum>
int product(Shape shape, int block, int row, int column) {
  // For doubles, the pattern's bits negate A, B and C.
  int negations = sizeof(Sum) == 8 ? shape.b_pattern : 0;
  int group = 1 << shape.sharing;
  int sum = 0;
  for (int inner = 0; inner < shape.depth; inner++) {
    sum += a_at(block / group * group + shape.chosen, row, inner) * b_at(negations ? block : b_block(shape, block), inner, column);
  }
  return ((negations ^ negations >> 1) & 1 ? -sum : sum) + (negations & 4 ? -1 : 1) * c_at(block, row, column);
}

template <class Multiply>
__global__ void run(Multiply multiply, Registers* lanes, bool* exists) {
  bool ran = multiply(lanes[threadIdx.x]);
  if (threadIdx.x == 0) *exists = ran;
}

static int instructions_run;

template <class Sum, class Multiply>
void test(const char* name, Shape shape, Put put_a, Put put_b, Multiply multiply) {
  static Registers* lanes = managed<Registers>(64);
  static bool* exists = managed<bool>();
  memset(lanes, 0, 64 * sizeof *lanes);
  int bytes = put_a(lanes->a, 0);
  for (int block = 0; block < shape.blocks; block++) {
    for (int outer = 0; outer < shape.side; outer++) {
      for (int inner = 0; inner < shape.depth; inner++) {
        Slot slot = input_slot(shape, block, outer, inner);
        put_a(lanes[slot.lane].a + bytes * slot.index, a_at(block, outer, inner));
        put_b(lanes[slot.lane].b + bytes * slot.index, b_at(block, inner, outer));
      }
      for (int column = 0; column < shape.side; column++) {
        Slot slot = output_slot(shape, sizeof(Sum) == 8, block, outer, column);
        ((Sum*)lanes[slot.lane].c)[slot.index] = c_at(block, outer, column);
      }
    }
  }
  run<<<1, 64>>>(multiply, lanes, exists);
  cudaDeviceSynchronize();
  if (!*exists) return;
  instructions_run++;
  int wrong = 0;
  for (int element = 0; element < shape.blocks * shape.side * shape.side; element++) {
    int block = element / shape.side / shape.side, row = element / shape.side % shape.side, column = element % shape.side;
    Slot slot = output_slot(shape, sizeof(Sum) == 8, block, row, column);
    wrong += ((Sum*)lanes[slot.lane].c)[slot.index] != product<Sum>(shape, block, row, column);
  }
  if (wrong) printf("%s: %d elements are wrong\n", name, wrong), failures++;
}

template <class T, int COUNT>
using Outputs = __typeof__(__builtin_choose_expr(COUNT == 1, T(), Vector<T, COUNT>()));

#define MODIFIED(on, name, Sum, Input, put_a, put_b, side, depth, blocks, ...)                          \
  test<Sum>(#name, {side, depth, blocks, __VA_ARGS__}, put_a, put_b, [] __device__(Registers & own) {   \
    on(auto& c = *(Outputs<Sum, side * side * blocks / 64>*)own.c;                                      \
       c = __builtin_amdgcn_mfma_##name(*(Input*)own.a, *(Input*)own.b, c, __VA_ARGS__); return true;)  \
    return false;                                                                                       \
  })
#define MFMA(on, name, Sum, Input, put, side, depth, blocks) MODIFIED(on, name, Sum, Input, put, put, side, depth, blocks, 0, 0, 0)

// Each instruction runs on the one target whose macro keeps it.
#define KEEP(...) __VA_ARGS__
#define DROP(...)
#if defined(__gfx908__)
#define GFX908 KEEP
#else
#define GFX908 DROP
#endif
#if defined(__gfx942__)
#define GFX942 KEEP
#else
#define GFX942 DROP
#endif
#if defined(__gfx950__)
#define GFX950 KEEP
#else
#define GFX950 DROP
#endif

using Half4 = Vector<_Float16, 4>;
using Half8 = Vector<_Float16, 8>;
using Short2 = Vector<short, 2>;
using Short4 = Vector<short, 4>;
using Brain8 = Vector<__bf16, 8>;
using Float2 = Vector<float, 2>;
using Int4 = Vector<int, 4>;
constexpr Put FP8 = put_eighth<3, 8>, BF8 = put_eighth<2, 16>, OCP_FP8 = put_eighth<3, 7>, OCP_BF8 = put_eighth<2, 15>;

void on_gfx942() {
  MFMA(GFX942, f32_32x32x1f32, float, float, put<float>, 32, 1, 2);
  MFMA(GFX942, f32_16x16x1f32, float, float, put<float>, 16, 1, 4);
  MFMA(GFX942, f32_4x4x1f32, float, float, put<float>, 4, 1, 16);
  MFMA(GFX942, f32_32x32x2f32, float, float, put<float>, 32, 2, 1);
  MFMA(GFX942, f32_16x16x4f32, float, float, put<float>, 16, 4, 1);
  MFMA(GFX942, f32_16x16x8_xf32, float, Float2, put<float>, 16, 8, 1);
  MFMA(GFX942, f32_32x32x4_xf32, float, Float2, put<float>, 32, 4, 1);
  MFMA(GFX942, f32_32x32x4f16, float, Half4, put<_Float16>, 32, 4, 2);
  MFMA(GFX942, f32_16x16x4f16, float, Half4, put<_Float16>, 16, 4, 4);
  MFMA(GFX942, f32_4x4x4f16, float, Half4, put<_Float16>, 4, 4, 16);
  MFMA(GFX942, f32_32x32x8f16, float, Half4, put<_Float16>, 32, 8, 1);
  MFMA(GFX942, f32_16x16x16f16, float, Half4, put<_Float16>, 16, 16, 1);
  MFMA(GFX942, f32_32x32x4bf16_1k, float, Short4, put_bf16, 32, 4, 2);
  MFMA(GFX942, f32_16x16x4bf16_1k, float, Short4, put_bf16, 16, 4, 4);
  MFMA(GFX942, f32_4x4x4bf16_1k, float, Short4, put_bf16, 4, 4, 16);
  MFMA(GFX942, f32_32x32x8bf16_1k, float, Short4, put_bf16, 32, 8, 1);
  MFMA(GFX942, f32_16x16x16bf16_1k, float, Short4, put_bf16, 16, 16, 1);
  MFMA(GFX942, i32_32x32x4i8, int, int, put<char>, 32, 4, 2);
  MFMA(GFX942, i32_16x16x4i8, int, int, put<char>, 16, 4, 4);
  MFMA(GFX942, i32_4x4x4i8, int, int, put<char>, 4, 4, 16);
  MFMA(GFX942, i32_32x32x16_i8, int, long, put<char>, 32, 16, 1);
  MFMA(GFX942, i32_16x16x32_i8, int, long, put<char>, 16, 32, 1);
  MFMA(GFX942, f64_16x16x4f64, double, double, put<double>, 16, 4, 1);
  MFMA(GFX942, f64_4x4x4f64, double, double, put<double>, 4, 4, 4);
  MFMA(GFX942, f32_16x16x32_fp8_fp8, float, long, FP8, 16, 32, 1);
  MFMA(GFX942, f32_16x16x32_bf8_bf8, float, long, BF8, 16, 32, 1);
  MFMA(GFX942, f32_32x32x16_fp8_fp8, float, long, FP8, 32, 16, 1);
  MFMA(GFX942, f32_32x32x16_bf8_bf8, float, long, BF8, 32, 16, 1);
  MODIFIED(GFX942, f32_16x16x32_fp8_bf8, float, long, FP8, BF8, 16, 32, 1, 0, 0, 0);
  MODIFIED(GFX942, f32_16x16x32_bf8_fp8, float, long, BF8, FP8, 16, 32, 1, 0, 0, 0);
  MODIFIED(GFX942, f32_32x32x16_fp8_bf8, float, long, FP8, BF8, 32, 16, 1, 0, 0, 0);
  MODIFIED(GFX942, f32_32x32x16_bf8_fp8, float, long, BF8, FP8, 32, 16, 1, 0, 0, 0);

  MODIFIED(GFX942, f32_4x4x1f32, float, float, put<float>, put<float>, 4, 1, 16, 3, 5, 0);
  MODIFIED(GFX942, f32_16x16x1f32, float, float, put<float>, put<float>, 16, 1, 4, 1, 1, 1);
  MODIFIED(GFX942, f32_16x16x1f32, float, float, put<float>, put<float>, 16, 1, 4, 2, 3, 2);
  MODIFIED(GFX942, f32_16x16x1f32, float, float, put<float>, put<float>, 16, 1, 4, 0, 0, 3);
  MODIFIED(GFX942, f32_16x16x1f32, float, float, put<float>, put<float>, 16, 1, 4, 0, 0, 6);
  MODIFIED(GFX942, f64_16x16x4f64, double, double, put<double>, put<double>, 16, 4, 1, 0, 0, 5);
  MODIFIED(GFX942, f64_4x4x4f64, double, double, put<double>, put<double>, 4, 4, 4, 0, 0, 2);
}

void on_gfx908() {
  MFMA(GFX908, i32_32x32x8i8, int, int, put<char>, 32, 8, 1);
  MFMA(GFX908, i32_16x16x16i8, int, int, put<char>, 16, 16, 1);
  MFMA(GFX908, f32_32x32x2bf16, float, Short2, put_bf16, 32, 2, 2);
  MFMA(GFX908, f32_16x16x2bf16, float, Short2, put_bf16, 16, 2, 4);
  MFMA(GFX908, f32_4x4x2bf16, float, Short2, put_bf16, 4, 2, 16);
  MFMA(GFX908, f32_32x32x4bf16, float, Short2, put_bf16, 32, 4, 1);
  MFMA(GFX908, f32_16x16x8bf16, float, Short2, put_bf16, 16, 8, 1);
}

void on_gfx950() {
  MFMA(GFX950, f32_16x16x32_f16, float, Half8, put<_Float16>, 16, 32, 1);
  MFMA(GFX950, f32_32x32x16_f16, float, Half8, put<_Float16>, 32, 16, 1);
  MFMA(GFX950, f32_16x16x32_bf16, float, Brain8, put_bf16, 16, 32, 1);
  MFMA(GFX950, f32_32x32x16_bf16, float, Brain8, put_bf16, 32, 16, 1);
  MFMA(GFX950, i32_16x16x64_i8, int, Int4, put<char>, 16, 64, 1);
  MFMA(GFX950, i32_32x32x32_i8, int, Int4, put<char>, 32, 32, 1);
  MODIFIED(GFX950, f32_16x16x32_fp8_bf8, float, long, OCP_FP8, OCP_BF8, 16, 32, 1, 0, 0, 0);
}

int main() {
  on_gfx942();
  on_gfx908();
  on_gfx950();
  CHECK(instructions_run >= 7);
  return finish(failures, 0);
}
