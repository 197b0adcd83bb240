// Each routine of cuBLAS, or as HIP those of hipBLAS and the forms that only rocBLAS has.
#include "harness.h"

#ifdef __HIP__
#define HIPBLAS_V2
#include <hipblas/hipblas.h>
#include <rocblas/rocblas.h>
#define LIBRARY(name) hipblas##name
#define CONSTANT(name) HIPBLAS_##name
#define DATA(name) HIP_##name
#else
#include <cublas_v2.h>
#define LIBRARY(name) cublas##name
#define CONSTANT(name) CUBLAS_##name
#define DATA(name) CUDA_##name
#endif

constexpr int M = 3, W = 4, K = 5;
static LIBRARY(Handle_t) h;

// The choices of the case in hand.
static Type type;
static bool is_on_the_device, is_upper, is_on_the_right, is_unit;
static Turn turn, other_turn;
static int step, other_step;
static Value alpha_value, beta_value;

static auto op(Turn turn) { return turn == AS_IT_IS ? CONSTANT(OP_N) : turn == TRANSPOSED ? CONSTANT(OP_T) : CONSTANT(OP_C); }
static auto fill() { return is_upper ? CONSTANT(FILL_MODE_UPPER) : CONSTANT(FILL_MODE_LOWER); }
static auto side() { return is_on_the_right ? CONSTANT(SIDE_RIGHT) : CONSTANT(SIDE_LEFT); }
static auto diagonal() { return is_unit ? CONSTANT(DIAG_UNIT) : CONSTANT(DIAG_NON_UNIT); }
static Array factor(Type type, Value value) { return scalar(type, value, is_on_the_device); }
static Array some_factor(Type type) { return factor(type, {1.5, -0.5}); }
static Array result(Type type) { return factor(type, -1); }
static bool is_stored(int row, int column) { return is_upper ? row <= column : row >= column; }
static auto into(Matrix to) {
  return [=](int i, int j, Value value) { to.put(i, j, value); };
}
static auto into(Vector to) {
  return [=](int i, int, Value value) { to.put(i, value); };
}
static auto column(Vector x) {
  return [=](int i, int) { return x(i); };
}

static auto symmetric(Matrix a, bool is_hermitian) {
  return [=](int i, int j) -> Value {
    if (is_hermitian && i == j) return a(i, i).re;
    return is_stored(i, j) ? a(i, j) : is_hermitian ? conjugate(a(j, i)) : a(j, i);
  };
}

static auto triangular(Matrix a) {
  return [=](int i, int j) -> Value {
    if (i == j && is_unit) return 1;
    return (a.turn ? is_stored(j, i) : is_stored(i, j)) ? a(i, j) : 0;
  };
}

static void two_vectors() {
  Vector x, y;
  auto prepare = [&] { x = vector(type, K, step), y = vector(type, K, other_step); };
  prepare();
  Array alpha = some_factor(type);
  EACH(i, K) y.put(i, y(i) + alpha.get() * x(i));
  COMPARE(TYPED(axpy, h, K, alpha, x, step, y, other_step));

  prepare();
  EACH(i, K) y.put(i, x(i));
  COMPARE(TYPED(copy, h, K, x, step, y, other_step));

  prepare();
  EACH(i, K) {
    Value first = x(i);
    x.put(i, y(i));
    y.put(i, first);
  }
  COMPARE(TYPED(swap, h, K, x, step, y, other_step));

  for (bool conjugates : {false, true}) {
    prepare();
    Array dot = result(type);
    Value sum;
    EACH(i, K) sum = sum + (conjugates ? conjugate(x(i)) : x(i)) * y(i);
    dot.set(0, sum);
    if (conjugates) COMPARE(ONE_OF(Sdot, Ddot, Cdotc, Zdotc, h, K, x, step, y, other_step, dot));
    else COMPARE(ONE_OF(Sdot, Ddot, Cdotu, Zdotu, h, K, x, step, y, other_step, dot));
  }

  if (is_complex(type)) return;
  prepare();
  Array cosine = factor(type, 0.6), sine = factor(type, 0.8);
  EACH(i, K) {
    Value first = x(i);
    x.put(i, cosine.get() * first + sine.get() * y(i));
    y.put(i, cosine.get() * y(i) - sine.get() * first);
  }
  COMPARE((type == S ? LIBRARY(Srot)(h, K, x, step, y, other_step, cosine, sine)
                     : LIBRARY(Drot)(h, K, x, step, y, other_step, cosine, sine)));
}

static void one_vector() {
  int step = abs(::step);
  for (bool is_real : {false, true}) {
    Vector x = vector(type, K, step);
    Array alpha = some_factor(is_real ? real_of(type) : type);
    EACH(i, K) x.put(i, alpha.get() * x(i));
    if (is_real) COMPARE(ONE_OF(Sscal, Dscal, Csscal, Zdscal, h, K, alpha, x, step));
    else COMPARE(TYPED(scal, h, K, alpha, x, step));
  }
  EACH(which, 4) {
    Vector x = vector(type, K, step);
    double squares = 0, magnitudes = 0;
    int largest = 0, smallest = 0;
    EACH(i, K) {
      squares += (x(i) * conjugate(x(i))).re;
      magnitudes += magnitude(x(i));
      if (magnitude(x(i)) > magnitude(x(largest))) largest = i;
      if (magnitude(x(i)) < magnitude(x(smallest))) smallest = i;
    }
    double answers[] = {sqrt(squares), magnitudes, largest + 1.0, smallest + 1.0};
    Array out = result(which < 2 ? real_of(type) : INT32);
    out.set(0, answers[which]);
    if (which == 0) COMPARE(ONE_OF(Snrm2, Dnrm2, Scnrm2, Dznrm2, h, K, x, step, out));
    if (which == 1) COMPARE(ONE_OF(Sasum, Dasum, Scasum, Dzasum, h, K, x, step, out));
    if (which == 2) COMPARE(ONE_OF(Isamax, Idamax, Icamax, Izamax, h, K, x, step, out));
    if (which == 3) COMPARE(ONE_OF(Isamin, Idamin, Icamin, Izamin, h, K, x, step, out));
  }
}

static void matrices_and_vectors() {
  Matrix a = matrix(type, M, W, turn);
  Vector x = vector(type, W, step), y = vector(type, M, other_step);
  Array alpha = factor(type, alpha_value), beta = factor(type, beta_value);
  product(M, 1, W, alpha.get(), a, column(x), beta.get(), column(y), into(y));
  COMPARE(TYPED(gemv, h, op(turn), turn ? W : M, turn ? M : W, alpha, a, a.leading, x, step, beta, y, other_step));

  for (bool conjugates : {false, true}) {
    a = matrix(type, M, W), x = vector(type, M, step), y = vector(type, W, other_step), alpha = some_factor(type);
    EACH(i, M) EACH(j, W) a.put(i, j, a(i, j) + alpha.get() * x(i) * (conjugates ? conjugate(y(j)) : y(j)));
    if (conjugates) COMPARE(ONE_OF(Sger, Dger, Cgerc, Zgerc, h, M, W, alpha, x, step, y, other_step, a, a.leading));
    else COMPARE(ONE_OF(Sger, Dger, Cgeru, Zgeru, h, M, W, alpha, x, step, y, other_step, a, a.leading));
  }

  a = matrix(type, W, W, turn), x = vector(type, W, step);
  product(W, 1, W, 1, triangular(a), column(x), 0, column(x), into(x));
  COMPARE(TYPED(trmv, h, fill(), op(turn), diagonal(), W, a, a.leading, x, step));

  a = with_a_strong_diagonal(matrix(type, W, W, turn), W), x = vector(type, W, step);
  solve(W, 1, triangular(a), column(x), into(x));
  COMPARE(TYPED(trsv, h, fill(), op(turn), diagonal(), W, a, a.leading, x, step));
}

static void symmetric_matrices(bool is_hermitian) {
#define EITHER(symmetric, hermitian, ...) (is_hermitian ? COMPLEX(hermitian, __VA_ARGS__) : TYPED(symmetric, __VA_ARGS__))
  Type lone = is_hermitian ? real_of(type) : type;
  auto mirror = [=](Value value) { return is_hermitian ? conjugate(value) : value; };
  auto update = [=](Matrix c, Value beta, auto added) {
    EACH(i, W) EACH(j, W) if (is_stored(i, j)) {
      Value value = added(i, j) + (magnitude(beta) != 0 ? beta * c(i, j) : 0);
      c.put(i, j, is_hermitian && i == j ? value.re : value);
    }
  };
  Matrix a = matrix(type, W, W);
  Vector x = vector(type, W, step), y = vector(type, W, other_step);
  Array alpha = factor(type, alpha_value), beta = factor(type, beta_value);
  product(W, 1, W, alpha.get(), symmetric(a, is_hermitian), column(x), beta.get(), column(y), into(y));
  COMPARE(EITHER(symv, hemv, h, fill(), W, alpha, a, a.leading, x, step, beta, y, other_step));

  a = matrix(type, W, W), x = vector(type, W, step), alpha = some_factor(lone);
  update(a, 1, [&](int i, int j) { return alpha.get() * x(i) * mirror(x(j)); });
  COMPARE(EITHER(syr, her, h, fill(), W, alpha, x, step, a, a.leading));

  a = matrix(type, W, W), x = vector(type, W, step), y = vector(type, W, other_step), alpha = some_factor(type);
  update(a, 1, [&](int i, int j) { return alpha.get() * x(i) * mirror(y(j)) + mirror(alpha.get()) * y(i) * mirror(x(j)); });
  COMPARE(EITHER(syr2, her2, h, fill(), W, alpha, x, step, y, other_step, a, a.leading));

  int square = is_on_the_right ? W : M;
  Matrix b = matrix(type, M, W), c = matrix(type, M, W);
  a = matrix(type, square, square), alpha = factor(type, alpha_value), beta = factor(type, beta_value);
  if (is_on_the_right) product(M, W, W, alpha.get(), b, symmetric(a, is_hermitian), beta.get(), c, into(c));
  else product(M, W, M, alpha.get(), symmetric(a, is_hermitian), b, beta.get(), c, into(c));
  COMPARE(EITHER(symm, hemm, h, side(), fill(), M, W, alpha, a, a.leading, b, b.leading, beta, c, c.leading));

  Turn turn = ::turn == AS_IT_IS ? AS_IT_IS : is_hermitian ? CONJUGATED : TRANSPOSED;
  auto sum = [=](Matrix first, Matrix second, int i, int j) {
    Value total;
    EACH(l, K) total = total + first(i, l) * mirror(second(j, l));
    return total;
  };
  a = matrix(type, W, K, turn), c = matrix(type, W, W), alpha = some_factor(lone), beta = factor(lone, beta_value);
  update(c, beta.get(), [&](int i, int j) { return alpha.get() * sum(a, a, i, j); });
  COMPARE(EITHER(syrk, herk, h, fill(), op(turn), W, K, alpha, a, a.leading, beta, c, c.leading));

  a = matrix(type, W, K, turn), b = matrix(type, W, K, turn), c = matrix(type, W, W);
  alpha = some_factor(type), beta = some_factor(lone);
  update(c, beta.get(), [&](int i, int j) { return alpha.get() * sum(a, b, i, j) + mirror(alpha.get()) * sum(b, a, i, j); });
  COMPARE(EITHER(syr2k, her2k, h, fill(), op(turn), W, K, alpha, a, a.leading, b, b.leading, beta, c, c.leading));
}

static void general_matrices() {
  Matrix a, b, c;
  Array alpha, beta;
  auto prepare = [&](int batch) {
    a = matrix(type, M, K, turn, batch), b = matrix(type, K, W, other_turn, batch), c = matrix(type, M, W, AS_IT_IS, batch);
    alpha = factor(type, alpha_value), beta = factor(type, beta_value);
  };
  prepare(1);
  gemm(M, W, K, alpha, a, b, beta, c, c);
  COMPARE(TYPED(gemm, h, op(turn), op(other_turn), M, W, K, alpha, a, a.leading, b, b.leading, beta, c, c.leading));

#ifndef __HIP__
  if (is_complex(type)) {
    prepare(1);
    gemm(M, W, K, alpha, a, b, beta, c, c);
    COMPARE(COMPLEX(gemm3m, h, op(turn), op(other_turn), M, W, K, alpha, a, a.leading, b, b.leading, beta, c, c.leading));
  }
#endif

  // Both members share B, and there is a gap between the others'.
  prepare(3);
  long a_stride = a.count / 3 + 1, c_stride = c.count / 3 + 3;
  EACH(i, 2) gemm(M, W, K, alpha, a.moved(i * a_stride), b, beta, c.moved(i * c_stride), c.moved(i * c_stride));
  COMPARE(TYPED(gemmStridedBatched, h, op(turn), op(other_turn), M, W, K, alpha, a, a.leading, a_stride, b, b.leading, 0,
                beta, c, c.leading, c_stride, 2));

  prepare(3);
  alpha.prepare(0, 2);
  Matrix second_a = a.moved(a_stride), second_c = c.moved(c_stride);
  gemm(M, W, K, alpha, second_a, b, beta, c, c);
  gemm(M, W, K, alpha, a, b, beta, second_c, second_c);
  COMPARE(TYPED(gemmBatched, h, op(turn), op(other_turn), M, W, K, alpha, table({second_a, a}), a.leading, table({b, b}),
                b.leading, beta, table({c, second_c}), c.leading, 2));

  a = matrix(type, M, W, turn), b = matrix(type, M, W, other_turn), c = matrix(type, M, W);
  alpha = factor(type, alpha_value), beta = factor(type, beta_value);
  auto scaled = [](Array by, Matrix it, int i, int j) { return magnitude(by.get()) != 0 ? by.get() * it(i, j) : 0; };
  EACH(i, M) EACH(j, W) c.put(i, j, scaled(alpha, a, i, j) + scaled(beta, b, i, j));
  COMPARE(TYPED(geam, h, op(turn), op(other_turn), M, W, alpha, a, a.leading, beta, b, b.leading, c, c.leading));

  int square = is_on_the_right ? W : M;
  Vector x = vector(type, square, step);
  a = matrix(type, M, W), c = matrix(type, M, W);
  EACH(i, M) EACH(j, W) c.put(i, j, a(i, j) * x(is_on_the_right ? j : i));
  COMPARE(TYPED(dgmm, h, side(), M, W, a, a.leading, x, step, c, c.leading));

  // It may be in place.
  a = matrix(type, square, square, turn), b = matrix(type, M, W), c = is_upper ? b : matrix(type, M, W);
  alpha = factor(type, alpha_value);
  if (is_on_the_right) product(M, W, W, alpha.get(), b, triangular(a), 0, c, into(c));
  else product(M, W, M, alpha.get(), triangular(a), b, 0, c, into(c));
  COMPARE(TYPED(trmm, h, side(), fill(), op(turn), diagonal(), M, W, alpha, a, a.leading, b, b.leading, c, c.leading));

  a = with_a_strong_diagonal(matrix(type, square, square, turn), square), b = matrix(type, M, W), alpha = some_factor(type);
  if (is_on_the_right) {
    solve(W, M, [&](int i, int j) { return triangular(a)(j, i); }, [&](int i, int j) { return alpha.get() * b(j, i); },
          [&](int i, int j, Value value) { b.put(j, i, value); });
  } else {
    solve(M, W, triangular(a), [&](int i, int j) { return alpha.get() * b(i, j); }, into(b));
  }
  COMPARE(TYPED(trsm, h, side(), fill(), op(turn), diagonal(), M, W, alpha, a, a.leading, b, b.leading));
}

// The batched forms of other routines than `gemm`, which follow from their plain ones.
static void batches() {
  Matrix a = matrix(type, M, W, turn, 2);
  Vector x = vector(type, W, abs(step)), y = vector(type, 2 * M, 2);
  Array alpha = some_factor(type), beta = factor(type, beta_value);
  EACH(member, 2) {
    Vector own = {y.from(member * 2 * M), M, 2};
    product(M, 1, W, alpha.get(), a.moved(member * a.count / 2), column(x), beta.get(), column(own), into(own));
  }
  COMPARE(TYPED(gemvStridedBatched, h, op(turn), turn ? W : M, turn ? M : W, alpha, a, a.leading, a.count / 2, x, x.step, 0, beta,
                y, 2, 2 * M, 2));

  a = with_a_strong_diagonal(matrix(type, M, M, turn), M), alpha = some_factor(type);
  Matrix first = matrix(type, M, W), second = matrix(type, M, W);
  for (Matrix b : {first, second}) solve(M, W, triangular(a), [&](int i, int j) { return alpha.get() * b(i, j); }, into(b));
  COMPARE(TYPED(trsmBatched, h, CONSTANT(SIDE_LEFT), fill(), op(turn), diagonal(), M, W, alpha, table({a, a}), a.leading,
                table({first, second}), first.leading, 2));
}

static void factorisations() {
  Matrix first = without_ties(matrix(type, W, W)), second = without_ties(matrix(type, W, W));
  Array pivots = array(INT32, 2 * W), later_pivots = pivots.from(W), info = array(INT32, 2);
  factorise(W, W, first, &pivots);
  factorise(W, W, second, &later_pivots);
  EACH(i, 2) info.set(i, 0);
  COMPARE(TYPED(getrfBatched, h, W, table({first, second}), first.leading, pivots, info, 2));

  Matrix a = with_a_strong_diagonal(matrix(type, W, W), W), b = matrix(type, W, 2);
  pivots = list(INT32, {3, 4, 3, 4}), info = scalar(INT32, -1, false);
  solve(W, 2, [&](int i, int j) { return unfactorised(W, a, pivots, turn, i, j); }, b, into(b));
  info.set(0, 0);
  COMPARE(TYPED(getrsBatched, h, op(turn), W, 2, table({a}), a.leading, pivots, table({b}), b.leading, info, 1));

  a = with_a_strong_diagonal(matrix(type, W, W), W), b = matrix(type, W, W);
  pivots = list(INT32, {2, 4, 4, 4}), info = array(INT32, 1);
  solve(W, W, [&](int i, int j) { return unfactorised(W, a, pivots, AS_IT_IS, i, j); },
        [](int i, int j) { return Value(i == j); }, into(b));
  info.set(0, 0);
  // It works in its result.
  EACH(i, W) EACH(j, W) b(i, j);
  COMPARE(TYPED(getriBatched, h, W, table({a}), a.leading, pivots, table({b}), b.leading, info, 1));
}

static auto data(Type type) {
  decltype(DATA(R_32F)) all[] = {DATA(R_32F), DATA(R_64F), DATA(C_32F), DATA(C_64F), DATA(R_16F),
                                 DATA(R_16BF), DATA(R_8I), DATA(R_8U), DATA(R_32I)};
  return all[type];
}

static void mixed_types() {
  struct {
    Type in, out, scale;
    decltype(CONSTANT(COMPUTE_32F)) compute;
  } mixtures[] = {{HALF, HALF, HALF, CONSTANT(COMPUTE_16F)}, {HALF, S, S, CONSTANT(COMPUTE_32F)},
                  {BRAIN, BRAIN, S, CONSTANT(COMPUTE_32F)},  {S, S, S, CONSTANT(COMPUTE_32F_FAST_TF32)},
                  {INT8, INT32, INT32, CONSTANT(COMPUTE_32I)}, {Z, Z, Z, CONSTANT(COMPUTE_64F)}};
  for (auto [in, out, scale, compute] : mixtures) EACH(form, 3) {
    Matrix a = matrix(in, M, K, turn, 2), b = matrix(in, K, W, other_turn, 2), c = matrix(out, M, W, AS_IT_IS, 2);
    Matrix a2 = a.moved(a.count / 2), b2 = b.moved(b.count / 2), c2 = c.moved(c.count / 2);
    Array alpha = factor(scale, 2), beta = factor(scale, -3);
    gemm(M, W, K, alpha, a, b, beta, c, c);
    if (form > 0) gemm(M, W, K, alpha, a2, b2, beta, c2, c2);
    if (form == 0)
      COMPARE(LIBRARY(GemmEx)(h, op(turn), op(other_turn), M, W, K, alpha, a, data(in), a.leading, b, data(in), b.leading, beta,
                              c, data(out), c.leading, compute, CONSTANT(GEMM_DEFAULT)));
    if (form == 1)
      COMPARE(LIBRARY(GemmStridedBatchedEx)(h, op(turn), op(other_turn), M, W, K, alpha, a, data(in), a.leading, a.count / 2, b,
                                            data(in), b.leading, b.count / 2, beta, c, data(out), c.leading, c.count / 2, 2,
                                            compute, CONSTANT(GEMM_DEFAULT)));
    if (form == 2)
      COMPARE(LIBRARY(GemmBatchedEx)(h, op(turn), op(other_turn), M, W, K, alpha, table({a, a2}), data(in), a.leading,
                                     table({b, b2}), data(in), b.leading, beta, table({c, c2}), data(out), c.leading, 2, compute,
                                     CONSTANT(GEMM_DEFAULT)));
  }

  Matrix a = matrix(HALF, M, K), b = matrix(HALF, K, W), c = matrix(HALF, M, W);
  Array alpha = factor(HALF, 2), beta = factor(HALF, 0);
  gemm(M, W, K, alpha, a, b, beta, c, c);
  COMPARE(LIBRARY(Hgemm)(h, op(AS_IT_IS), op(AS_IT_IS), M, W, K, alpha, a, a.leading, b, b.leading, beta, c, c.leading));

#ifndef __HIP__
  for (Type in : {HALF, C}) {
    Type out = in == C ? C : S;
    a = matrix(in, M, K, turn), b = matrix(in, K, W), c = matrix(out, M, W), alpha = some_factor(out), beta = some_factor(out);
    gemm(M, W, K, alpha, a, b, beta, c, c);
#define GEMM_EX(name) name(h, op(turn), op(AS_IT_IS), M, W, K, alpha, a, data(in), a.leading, b, data(in), b.leading, beta, c, data(out), c.leading)
    COMPARE(in == C ? GEMM_EX(cublasCgemmEx) : GEMM_EX(cublasSgemmEx));
  }
#endif

  Vector x = vector(HALF, K, 2), y = vector(HALF, K, -1);
  alpha = factor(S, 2);
  EACH(i, K) y.put(i, y(i) + alpha.get() * x(i));
  COMPARE(LIBRARY(AxpyEx)(h, K, alpha, data(S), x, data(HALF), 2, y, data(HALF), -1, data(S)));

  x = vector(BRAIN, K, 2), alpha = factor(S, 2);
  EACH(i, K) x.put(i, alpha.get() * x(i));
  COMPARE(LIBRARY(ScalEx)(h, K, alpha, data(S), x, data(BRAIN), 2, data(S)));

  for (bool is_a_norm : {false, true}) {
    x = vector(HALF, K, 2);
    Array out = result(HALF);
    Value sum;
    EACH(i, K) sum = sum + x(i) * x(i);
    out.set(0, is_a_norm ? sqrt(sum.re) : sum);
    if (is_a_norm) COMPARE(LIBRARY(Nrm2Ex)(h, K, x, data(HALF), 2, out, data(HALF), data(S)));
    else COMPARE(LIBRARY(DotEx)(h, K, x, data(HALF), 2, x, data(HALF), 2, out, data(HALF), data(S)));
  }

  x = vector(C, K, 2), y = vector(C, K, -1);
  Array dot = result(C);
  Value sum;
  EACH(i, K) sum = sum + conjugate(x(i)) * y(i);
  dot.set(0, sum);
  COMPARE(LIBRARY(DotcEx)(h, K, x, data(C), 2, y, data(C), -1, dot, data(C), data(C)));

  x = vector(S, K, 2);
  x.prepare(x.index(3), 9);
  Array place = result(INT64);
  EACH(i, K) x(i);
  place.set(0, 4);
  COMPARE(LIBRARY(Isamax_64)(h, K, x, 2, place));
}

// The host's side of each is ordinary memory.
static void copies(cudaStream_t stream) {
  float host[12] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, back[12] = {};
  Vector x = vector(S, 4, 3);
  EACH(i, 4) x.put(i, host[2 * i]);
  COMPARE(LIBRARY(SetVector)(4, 4, host, 2, x, 3));

  Matrix a = matrix(S, M, 2);
  float last = 0;
  EACH(i, M) EACH(j, 2) last = a(i, j).re;
  COMPARE(LIBRARY(GetMatrix)(M, 2, 4, a, a.leading, back, 6));
  CHECK(back[8] == last && back[3] == 0);

  a = matrix(S, M, 2);
  EACH(i, M) EACH(j, 2) a.put(i, j, host[i + 4 * j]);
  COMPARE(LIBRARY(SetMatrixAsync)(M, 2, 4, host, 4, a, a.leading, stream));

  x = vector(S, 4, 3);
  EACH(i, 4) last = x(i).re;
  COMPARE(LIBRARY(GetVectorAsync)(4, 4, x, 3, back, 3, stream));
  CHECK(back[9] == last);
}

#ifdef __HIP__
static void rocblas() {
  rocblas_handle h;
  rocblas_create_handle(&h);
  rocblas_set_pointer_mode(h, rocblas_pointer_mode_device);
  is_on_the_device = true;
  Matrix a = matrix(HALF, M, K, TRANSPOSED, 2), b = matrix(HALF, K, W), c = matrix(S, M, W), d = matrix(S, M, W, AS_IT_IS, 2);
  Array alpha = factor(S, 2), beta = factor(S, 3);
  EACH(i, 2) gemm(M, W, K, alpha, a.moved(i * a.count / 2), b, beta, c, d.moved(i * d.count / 2));
  auto half = rocblas_datatype_f16_r, single = rocblas_datatype_f32_r;
  COMPARE(rocblas_gemm_strided_batched_ex(h, rocblas_operation_transpose, rocblas_operation_none, M, W, K, alpha, a, half,
                                          a.leading, a.count / 2, b, half, b.leading, 0, beta, c, single, c.leading, 0, d,
                                          single, d.leading, d.count / 2, 2, single, rocblas_gemm_algo_standard, 0, 0));

  a = matrix(D, M, K), b = matrix(D, K, W), c = matrix(D, M, W), alpha = factor(D, 2), beta = factor(D, 0);
  gemm(M, W, K, alpha, a, b, beta, c, c);
  COMPARE(rocblas_dgemm(h, rocblas_operation_none, rocblas_operation_none, M, W, K, alpha, a, a.leading, b, b.leading, beta, c,
                        c.leading));

  Vector x = vector(S, K, -2), y = vector(S, K, 1);
  Array dots = array(S, 2);
  Value sums[2];
  EACH(i, K) sums[0] = sums[0] + x(i) * y(i), sums[1] = sums[1] + x(i) * y(i);
  EACH(i, 2) dots.set(i, sums[i]);
  COMPARE(rocblas_sdot_batched(h, K, table({x, x}), -2, table({y, y}), 1, 2, dots));

  Array all = array(S, 16), other = array(S, 16);
  alpha = factor(S, 2);
  EACH(member, 2) EACH(i, 3) other.set(7 * member + i, other.get(7 * member + i) + alpha.get() * all.get(8 * member + 2 * i));
  COMPARE(rocblas_saxpy_strided_batched(h, 3, alpha, all, 2, 8, other, 1, 7, 2));
  rocblas_destroy_handle(h);
}
#endif

// None of these is work.
static void bad_arguments() {
  Matrix a = matrix(S, M, M);
  float one = 1;
  auto plain = op(AS_IT_IS);
  CHECK(LIBRARY(Sgemm)(h, plain, plain, M, M, M, &one, a, M - 1, a, M, &one, a, M) == CONSTANT(STATUS_INVALID_VALUE));
  CHECK(LIBRARY(Sgemm)(h, plain, plain, -1, M, M, &one, a, M, a, M, &one, a, M) == CONSTANT(STATUS_INVALID_VALUE));
  CHECK(LIBRARY(Sgemv)(h, plain, M, M, &one, a, M, a, 0, &one, a, 1) == CONSTANT(STATUS_INVALID_VALUE));
  CHECK(LIBRARY(Sscal)(nullptr, M, &one, a, 1) == CONSTANT(STATUS_NOT_INITIALIZED));
  start_again();
}

int main() {
  cudaMallocManaged(&arena, ARENA_BYTES);
  cudaStream_t stream, bound;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  LIBRARY(Create)(&h);
  LIBRARY(SetStream)(h, stream);
  CHECK(LIBRARY(GetStream)(h, &bound) == 0 && bound == stream);
  bad_arguments();
  copies(stream);

  const int steps[] = {1, 2, -1, -3};
  const Value factors[] = {{1.5, -0.5}, 0, 1, {-0.25, 2}};
  // With each type, every pair of turns comes up, and every mixture of side, half and diagonal.
  EACH(round, 4 * 24) {
    int variant = round / 4;
    type = Type(round % 4);
    turn = Turn(variant % 3), other_turn = Turn(variant / 3 % 3);
    is_upper = variant & 1, is_on_the_right = variant & 2, is_unit = variant & 4;
    step = steps[rand() % 4], other_step = steps[rand() % 4];
    alpha_value = factors[rand() % 4], beta_value = factors[rand() % 4];
    is_on_the_device = rand() % 2;
    LIBRARY(SetPointerMode)(h, is_on_the_device ? CONSTANT(POINTER_MODE_DEVICE) : CONSTANT(POINTER_MODE_HOST));
    two_vectors();
    one_vector();
    matrices_and_vectors();
    symmetric_matrices(false);
    if (is_complex(type)) symmetric_matrices(true);
    general_matrices();
    factorisations();
    if (variant < 6) batches();
    if (type == S && variant < 6) mixed_types();
  }
  LIBRARY(Destroy)(h);
#ifdef __HIP__
  rocblas();
#endif
  return finish(failures, 0);
}
