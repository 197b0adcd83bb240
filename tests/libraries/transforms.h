// The routines of cuFFT, or as HIP those of hipFFT.
#pragma once
#include "harness.h"

#ifdef __HIP__
#include <hipfft/hipfft.h>
#include <hipfft/hipfftXt.h>
#define FFT(name) hipfft##name
#define FFT_CONSTANT(name) HIPFFT_##name
constexpr int FORWARD = HIPFFT_FORWARD, INVERSE = HIPFFT_BACKWARD;
static const hipDataType FFT_TYPES[] = {HIP_R_32F, HIP_R_64F, HIP_C_32F, HIP_C_64F};
#else
#include <cufftXt.h>
#define FFT(name) cufft##name
#define FFT_CONSTANT(name) CUFFT_##name
constexpr int FORWARD = CUFFT_FORWARD, INVERSE = CUFFT_INVERSE;
static const cudaDataType FFT_TYPES[] = {CUDA_R_32F, CUDA_R_64F, CUDA_C_32F, CUDA_C_64F};
#endif

// Where one side of a transform has each element. Missing dimensions are the first, and have a length of one.
struct Side {
  int room[3], step, between_batches;
  int index(int member, int x, int y, int z) const { return member * between_batches + step * ((x * room[1] + y) * room[2] + z); }
};

static void transform(cudaStream_t stream, Type from, Type to, int sign, int rank, bool is_embedded, bool is_in_place) {
  int all[] = {rank > 2 ? 2 : 1, rank > 1 ? 3 : 1, rank == 2 ? 5 : 6}, half = all[2] / 2 + 1, batch = is_embedded || rank == 1 ? 2 : 1;
  bool is_real = from != to;
  auto used_of = [&](Type type) { return is_real && is_complex(type) ? half : all[2]; };
  auto side_of = [&](Type type, int step) -> Side {
    int last = is_in_place && !is_complex(type) ? 2 * half : used_of(type);
    if (!is_embedded) return {{all[0], all[1], last}, 1, all[0] * all[1] * last};
    return {{all[0], all[1] + (rank > 2), last + 1}, step, step * all[0] * (all[1] + 1) * (last + 1) + 1};
  };
  Side in = side_of(from, 2), out = side_of(to, 1);
  Array input = array(from, batch * in.between_batches), output = input;
  output.type = to;
  if (is_in_place) operands[0].type = to, operands[0].count = batch * out.between_batches;
  else output = array(to, batch * out.between_batches);

  static Value signal[2][2][3][6];
  auto sum_at = [&](int member, int sign, int x, int y, int z) {
    Value sum;
    EACH(i, all[0]) EACH(j, all[1]) EACH(k, all[2]) {
      double angle = sign * 2 * M_PI * ((double)i * x / all[0] + (double)j * y / all[1] + (double)k * z / all[2]);
      sum = sum + signal[member][i][j][k] * Value(cos(angle), sin(angle));
    }
    return sum;
  };
#define EVERYWHERE(type) EACH(member, batch) EACH(x, all[0]) EACH(y, all[1]) EACH(z, used_of(type))
  if (is_complex(to)) {
    EVERYWHERE(from) signal[member][x][y][z] = input.get(in.index(member, x, y, z));
    EVERYWHERE(to) output.set(out.index(member, x, y, z), sum_at(member, sign, x, y, z));
  } else {
    // The spectrum must be that of a real signal. It is scratch space too.
    EVERYWHERE(to) signal[member][x][y][z] = rand() % 5 - 2;
    EVERYWHERE(from) {
      input.prepare(in.index(member, x, y, z), sum_at(member, -1, x, y, z));
      input.mark(in.index(member, x, y, z), READ | WRITTEN);
    }
    EVERYWHERE(to) output.set(out.index(member, x, y, z), signal[member][x][y][z] * (all[0] * all[1] * all[2]));
  }

  bool is_double = real_of(from) == D;
  FFT(Type) kind = is_double ? FFT_CONSTANT(Z2Z) : FFT_CONSTANT(C2C);
  if (!is_complex(from)) kind = is_double ? FFT_CONSTANT(D2Z) : FFT_CONSTANT(R2C);
  if (!is_complex(to)) kind = is_double ? FFT_CONSTANT(Z2D) : FFT_CONSTANT(C2R);
  // In double precision, the handle is made first and then given its plan.
  FFT(Handle) plan;
  int first = 3 - rank;
  size_t size;
  if (is_double || (is_embedded && rank == 1)) FFT(Create)(&plan);
#define PLAN(name, ...) (is_double ? FFT(MakePlan##name)(plan, __VA_ARGS__, &size) : FFT(Plan##name)(&plan, __VA_ARGS__))
  if (is_embedded && rank == 1) {
    long long length = all[2], in_room = in.room[2], out_room = out.room[2];
    FFT(XtMakePlanMany)(plan, 1, &length, &in_room, in.step, in.between_batches, FFT_TYPES[from], &out_room, out.step,
                        out.between_batches, FFT_TYPES[to], batch, &size, FFT_TYPES[is_double ? Z : C]);
  } else if (is_embedded && rank == 2 && is_double) {
    long long lengths[] = {all[1], all[2]}, in_room[] = {in.room[1], in.room[2]}, out_room[] = {out.room[1], out.room[2]};
    FFT(MakePlanMany64)(plan, 2, lengths, in_room, in.step, in.between_batches, out_room, out.step, out.between_batches, kind,
                        batch, &size);
  } else if (is_embedded) {
    PLAN(Many, rank, all + first, in.room + first, in.step, in.between_batches, out.room + first, out.step,
         out.between_batches, kind, batch);
  } else if (rank == 1) {
    PLAN(1d, all[2], kind, batch);
  } else if (rank == 2) {
    PLAN(2d, all[1], all[2], kind);
  } else {
    PLAN(3d, all[0], all[1], all[2], kind);
  }
  FFT(SetStream)(plan, stream);
  if (is_embedded && rank == 1) COMPARE(FFT(XtExec)(plan, input, output, sign));
  else if (kind == FFT_CONSTANT(C2C)) COMPARE(FFT(ExecC2C)(plan, input, output, sign));
  else if (kind == FFT_CONSTANT(Z2Z)) COMPARE(FFT(ExecZ2Z)(plan, input, output, sign));
  else if (kind == FFT_CONSTANT(R2C)) COMPARE(FFT(ExecR2C)(plan, input, output));
  else if (kind == FFT_CONSTANT(D2Z)) COMPARE(FFT(ExecD2Z)(plan, input, output));
  else if (kind == FFT_CONSTANT(C2R)) COMPARE(FFT(ExecC2R)(plan, input, output));
  else COMPARE(FFT(ExecZ2D)(plan, input, output));
  FFT(Destroy)(plan);
}

static void transforms(cudaStream_t stream) {
  for (Type type : {C, Z}) for (int rank : {1, 2, 3}) EACH(form, 3) {
    transform(stream, type, type, FORWARD, rank, form == 1, form == 2);
    transform(stream, type, type, INVERSE, rank, form == 1, form == 2);
    transform(stream, real_of(type), type, FORWARD, rank, form == 1, form == 2);
    transform(stream, type, real_of(type), INVERSE, rank, form == 1, form == 2);
  }
  FFT(Handle) plan;
  FFT(Plan1d)(&plan, 4, FFT_CONSTANT(C2C), 1);
  CHECK(FFT(ExecR2C)(plan, (float*)arena, (FFT(Complex)*)arena) != FFT_CONSTANT(SUCCESS));
  FFT(Destroy)(plan);
  CHECK(FFT(ExecC2C)(plan, (FFT(Complex)*)arena, (FFT(Complex)*)arena, FORWARD) == FFT_CONSTANT(INVALID_PLAN));
}
