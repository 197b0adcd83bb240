// The routines of cuBLASLt, cuFFT, cuRAND, cuSPARSE and cuSOLVER.
#include <cublasLt.h>
#include <cusolverDn.h>
#include <cusparse.h>

#include "generators.h"
#include "harness.h"
#include "transforms.h"

constexpr int M = 11, W = 4, K = 5;
static const cudaDataType DATA[] = {CUDA_R_32F, CUDA_R_64F, CUDA_C_32F, CUDA_C_64F, CUDA_R_16F, CUDA_R_16BF};
static cudaStream_t stream;

static double gelu(double x) { return 0.5 * x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))); }

// `is_by_rows` takes the matrix, which must have been made as a transposed one, for one that is stored by rows.
static cublasLtMatrixLayout_t layout_of(Matrix it, int rows, int columns, int batch, bool is_by_rows = false) {
  cublasLtMatrixLayout_t layout;
  bool is_turned = it.turn && !is_by_rows;
  cublasLtMatrixLayoutCreate(&layout, DATA[it.type], is_turned ? columns : rows, is_turned ? rows : columns, it.leading);
  int order = is_by_rows ? CUBLASLT_ORDER_ROW : CUBLASLT_ORDER_COL;
  long stride = it.count / batch;
  cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_ORDER, &order, sizeof order);
  cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch, sizeof batch);
  cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof stride);
  return layout;
}

static void matmul(cublasLtHandle_t h, Type type, cublasLtEpilogue_t epilogue, Turn turn, bool is_on_the_device, bool is_by_rows) {
  auto is = [=](std::initializer_list<int> all) {
    for (int one : all) if (one == epilogue) return true;
    return false;
  };
#define E(name) CUBLASLT_EPILOGUE_##name
  bool has_bias = is({E(BIAS), E(RELU_BIAS), E(RELU_AUX_BIAS), E(GELU_BIAS), E(GELU_AUX_BIAS)});
  bool is_relu = is({E(RELU), E(RELU_BIAS), E(RELU_AUX), E(RELU_AUX_BIAS)});
  bool is_gelu = is({E(GELU), E(GELU_BIAS), E(GELU_AUX), E(GELU_AUX_BIAS)});
  bool keeps_bits = is({E(RELU_AUX), E(RELU_AUX_BIAS)}), keeps_input = is({E(GELU_AUX), E(GELU_AUX_BIAS)});
  bool uses_bits = is({E(DRELU), E(DRELU_BGRAD)}), uses_input = is({E(DGELU), E(DGELU_BGRAD)});
  int batch = epilogue == E(DEFAULT) ? 2 : 1;
  Turn storage = is_by_rows ? TRANSPOSED : AS_IT_IS;
  Matrix a = matrix(type, M, K, turn, batch), b = matrix(type, K, W, storage, batch);
  Matrix c = matrix(type, M, W, storage, batch), d = matrix(type, M, W, storage, batch);
  Array alpha = scalar(S, 2, is_on_the_device), beta = scalar(S, turn ? 0 : 0.5, is_on_the_device);
  Array bias = array(type, M), kept = array(keeps_bits || uses_bits ? BYTE : type, 16 * W), workspace = array(BYTE, 8);

  Value sums[M];
  int bits[2][W] = {};
  EACH(member, batch) {
    auto own = [=](Matrix it) { return it.moved(member * it.count / batch); };
    product(M, W, K, alpha.get(), own(a), own(b), beta.get(), own(c), [&](int i, int j, Value value) {
      double x = value.re + (has_bias ? bias.get(i).re : 0);
      bits[i / 8][j] |= (x > 0) << i % 8;
      if (keeps_bits) kept.set(16 * j + i / 8, bits[i / 8][j]);
      if (keeps_input) kept.set(16 * j + i, x);
      if (is_relu) x = fmax(x, 0);
      if (is_gelu) x = gelu(x);
      if (uses_bits) x *= (int)kept.get(16 * j + i / 8).re >> i % 8 & 1;
      if (uses_input) x *= (gelu(kept.get(16 * j + i).re + 1e-6) - gelu(kept.get(16 * j + i).re - 1e-6)) / 2e-6;
      sums[i] = sums[i] + x;
      own(d).put(i, j, x);
    });
  }
  if (is({E(DRELU_BGRAD), E(DGELU_BGRAD)})) EACH(i, M) bias.set(i, sums[i]);
  auto ones = [](int, int) { return Value(1); };
  if (epilogue == E(BGRADA)) product(M, 1, K, 1, a, ones, 0, ones, [&](int i, int, Value sum) { bias.set(i, sum); });
  if (epilogue == E(BGRADB)) product(1, W, K, 1, ones, b, 0, ones, [&](int, int j, Value sum) { bias.set(j, sum); });
  EACH(i, 8) workspace.mark(i, WRITTEN);

  cublasLtMatmulDesc_t settings;
  cublasLtMatmulDescCreate(&settings, CUBLAS_COMPUTE_32F, CUDA_R_32F);
#define SET(name, type, ...) \
  { type value = __VA_ARGS__; cublasLtMatmulDescSetAttribute(settings, CUBLASLT_MATMUL_DESC_##name, &value, sizeof value); }
  SET(TRANSA, int, turn ? CUBLAS_OP_T : CUBLAS_OP_N);
  SET(POINTER_MODE, int, is_on_the_device ? CUBLASLT_POINTER_MODE_DEVICE : CUBLASLT_POINTER_MODE_HOST);
  SET(EPILOGUE, int, epilogue);
  SET(BIAS_POINTER, void*, bias);
  SET(EPILOGUE_AUX_POINTER, void*, kept);
  SET(EPILOGUE_AUX_LD, long, kept.type == BYTE ? 128 : 16);
  cublasLtMatrixLayout_t layouts[] = {layout_of(a, M, K, batch), layout_of(b, K, W, batch, is_by_rows),
                                      layout_of(c, M, W, batch, is_by_rows), layout_of(d, M, W, batch, is_by_rows)};
  cublasLtMatmulPreference_t preference;
  cublasLtMatmulHeuristicResult_t way;
  int ways = 0;
  cublasLtMatmulPreferenceCreate(&preference);
  cublasLtMatmulAlgoGetHeuristic(h, settings, layouts[0], layouts[1], layouts[2], layouts[3], preference, 1, &way, &ways);
  CHECK(ways == 1 && way.state == CUBLAS_STATUS_SUCCESS && sizeof way == 96);
  int status = cublasLtMatmul(h, settings, alpha, a, layouts[0], b, layouts[1], beta, c, layouts[2], d, layouts[3], &way.algo,
                              workspace, 8, stream);
  // The work no longer needs them.
  for (auto layout : layouts) cublasLtMatrixLayoutDestroy(layout);
  cublasLtMatmulDescDestroy(settings);
  cublasLtMatmulPreferenceDestroy(preference);
  COMPARE(status);
}

static void matmuls() {
  cublasLtHandle_t h;
  cublasLtCreate(&h);
  for (auto epilogue : {E(DEFAULT), E(RELU), E(RELU_AUX), E(BIAS), E(RELU_BIAS), E(RELU_AUX_BIAS), E(DRELU), E(DRELU_BGRAD),
                        E(GELU), E(GELU_AUX), E(GELU_BIAS), E(GELU_AUX_BIAS), E(DGELU), E(DGELU_BGRAD), E(BGRADA), E(BGRADB)}) {
    matmul(h, S, epilogue, AS_IT_IS, false, false);
    matmul(h, BRAIN, epilogue, TRANSPOSED, true, false);
  }
  matmul(h, HALF, E(DEFAULT), AS_IT_IS, false, true);
  cublasLtDestroy(h);
}

enum Format { CSR, CSC, COO };

// The matrix is 4 by 5. Its row 2 and its column 3 are empty.
static void sparse_product(cusparseHandle_t h, Type type, Format format, Turn turn, int count, int variant) {
  static const int ROWS[2][6] = {{0, 0, 1, 3, 3, 3}, {0, 3, 1, 3, 0, 3}}, COLUMNS[2][6] = {{0, 4, 1, 0, 2, 4}, {0, 0, 1, 2, 4, 4}};
  const int *rows = ROWS[format == CSC], *columns = COLUMNS[format == CSC];
  int base = variant & 1, m = turn ? 5 : 4, k = turn ? 4 : 5;
  bool is_on_the_device = variant & 2, is_by_rows = count > 1 && variant & 1;
  Type index_type = variant & 2 ? INT64 : INT32;
  Array starts = format == CSR ? list(index_type, {0, 2, 3, 3, 6}) : format == CSC ? list(index_type, {0, 2, 3, 4, 4, 6})
                                                                                   : list(index_type, {0, 0, 1, 3, 3, 3});
  Array indices = array(index_type, 6), values = array(type, 6);
  EACH(i, starts.count) starts.prepare(i, starts.get(i) + base);
  EACH(i, 6) indices.prepare(i, (format == CSC ? rows[i] : columns[i]) + base), indices.get(i);
  Turn storage = is_by_rows ? TRANSPOSED : AS_IT_IS;
  Matrix b = matrix(type, k, count, storage), c = matrix(type, m, count, storage);
  Array alpha = scalar(type, {2, 1}, is_on_the_device), beta = scalar(type, variant == 3 ? 0 : 0.5, is_on_the_device);
  EACH(i, m) EACH(j, count) {
    Value sum = magnitude(beta.get()) != 0 ? beta.get() * c(i, j) : 0;
    EACH(entry, 6) if ((turn ? columns : rows)[entry] == i) {
      Value value = turn == CONJUGATED ? conjugate(values.get(entry)) : values.get(entry);
      sum = sum + alpha.get() * value * b((turn ? rows : columns)[entry], j);
    }
    c.put(i, j, sum);
  }

  cusparseSpMatDescr_t a;
  auto indexing = index_type == INT64 ? CUSPARSE_INDEX_64I : CUSPARSE_INDEX_32I;
  auto first = (cusparseIndexBase_t)base;
  if (format == CSR) cusparseCreateCsr(&a, 4, 5, 6, starts, indices, values, indexing, indexing, first, DATA[type]);
  if (format == CSC) cusparseCreateCsc(&a, 4, 5, 6, starts, indices, values, indexing, indexing, first, DATA[type]);
  if (format == COO) cusparseCreateCoo(&a, 4, 5, 6, starts, indices, values, indexing, first, DATA[type]);
  cusparseSetPointerMode(h, is_on_the_device ? CUSPARSE_POINTER_MODE_DEVICE : CUSPARSE_POINTER_MODE_HOST);
  auto operation = (cusparseOperation_t)turn;
  size_t size = -1;
  if (count == 1) {
    cusparseDnVecDescr_t x, y;
    cusparseCreateDnVec(&x, k, c, DATA[type]);
    cusparseDnVecSetValues(x, b);
    cusparseCreateDnVec(&y, m, c, DATA[type]);
    cusparseSpMV_bufferSize(h, operation, alpha, a, x, beta, y, DATA[type], CUSPARSE_SPMV_ALG_DEFAULT, &size);
    CHECK(cusparseSpMV(h, operation, alpha, a, y, beta, x, DATA[type], CUSPARSE_SPMV_ALG_DEFAULT, 0) == CUSPARSE_STATUS_INVALID_VALUE);
    COMPARE(cusparseSpMV(h, operation, alpha, a, x, beta, y, DATA[type], CUSPARSE_SPMV_ALG_DEFAULT, nullptr));
  } else {
    cusparseDnMatDescr_t x, y;
    auto order = is_by_rows ? CUSPARSE_ORDER_ROW : CUSPARSE_ORDER_COL;
    auto plain = CUSPARSE_OPERATION_NON_TRANSPOSE;
    // Half the time, B is given as the transpose of a matrix in the other order.
    auto other_order = is_by_rows ? CUSPARSE_ORDER_COL : CUSPARSE_ORDER_ROW;
    if (variant & 2) cusparseCreateDnMat(&x, count, k, b.leading, b, DATA[type], other_order);
    else cusparseCreateDnMat(&x, k, count, b.leading, b, DATA[type], order);
    auto on_b = variant & 2 ? CUSPARSE_OPERATION_TRANSPOSE : plain;
    cusparseCreateDnMat(&y, m, count, c.leading, c, DATA[type], order);
    cusparseSpMM_bufferSize(h, operation, on_b, alpha, a, x, beta, y, DATA[type], CUSPARSE_SPMM_ALG_DEFAULT, &size);
    COMPARE(cusparseSpMM(h, operation, on_b, alpha, a, x, beta, y, DATA[type], CUSPARSE_SPMM_ALG_DEFAULT, nullptr));
  }
  CHECK(size < 1024);
  cusparseDestroySpMat(a);
}

static void sparse_products() {
  cusparseHandle_t h;
  cusparseCreate(&h);
  cusparseSetStream(h, stream);
  for (Type type : {S, D, C, Z}) for (Format format : {CSR, CSC, COO}) for (Turn turn : {AS_IT_IS, TRANSPOSED, CONJUGATED})
    for (int count : {1, 3}) sparse_product(h, type, format, turn, count, rand() % 4);
  cusparseDestroy(h);
}

#define LIBRARY(name) cusolverDn##name

static void lu(cusolverDnHandle_t h, Type type, Turn turn) {
  int m = turn == TRANSPOSED ? 3 : 5, n = turn == CONJUGATED ? 5 : 4, size;
  Matrix a = without_ties(matrix(type, m, n));
  Array pivots = array(INT32, 5), info = array(INT32, 1);
  if (turn == CONJUGATED) with_a_strong_diagonal(a, n);
  factorise(m, n, a, turn == CONJUGATED ? nullptr : &pivots);
  info.set(0, 0);
  TYPED(getrf_bufferSize, h, m, n, a, a.leading, &size);
  COMPARE(TYPED(getrf, h, m, n, a, a.leading, array(type, size), turn == CONJUGATED ? nullptr : (int*)pivots, info));

  Matrix b = matrix(type, W, 2);
  a = with_a_strong_diagonal(matrix(type, W, W), W), pivots = list(INT32, {3, 3, 4, 4}), info = array(INT32, 1);
  solve(W, 2, [&](int i, int j) { return unfactorised(W, a, pivots, turn, i, j); }, b,
        [&](int i, int j, Value value) { b.put(i, j, value); });
  info.set(0, 0);
  COMPARE(TYPED(getrs, h, (cublasOperation_t)turn, W, 2, a, a.leading, pivots, b, b.leading, info));
}

static void cholesky(cusolverDnHandle_t h, Type type, bool is_upper) {
  auto fill = is_upper ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
  // Through it, the factor is a lower triangle either way.
  Turn view = is_upper ? CONJUGATED : AS_IT_IS;
  auto stored = [=](Value value) { return is_upper ? conjugate(value) : value; };
  Matrix a = with_a_strong_diagonal(matrix(type, W, W, view), W);
  int size;
  TYPED(potrf_bufferSize, h, fill, W, a, a.leading, &size);
  Array info = array(INT32, 1), workspace = array(type, size);
  EACH(j, W) for (int i = j; i < W; i++) {
    Value rest = a(i, j);
    EACH(k, j) rest = rest - a(i, k) * conjugate(a(j, k));
    a.put(i, j, stored(i == j ? sqrt(rest.re) : rest / a(j, j)));
  }
  EACH(i, size) workspace.mark(i, WRITTEN);
  info.set(0, 0);
  COMPARE(TYPED(potrf, h, fill, W, a, a.leading, workspace, size, info));

  Matrix b = matrix(type, W, 2);
  a = with_a_strong_diagonal(matrix(type, W, W, view), W), info = array(INT32, 1);
  auto whole = [&](int i, int j) {
    Value sum;
    EACH(k, (i < j ? i : j) + 1) sum = sum + a(i, k) * conjugate(a(j, k));
    return sum;
  };
  solve(W, 2, whole, b, [&](int i, int j, Value value) { b.put(i, j, value); });
  info.set(0, 0);
  COMPARE(TYPED(potrs, h, fill, W, 2, a, a.leading, b, b.leading, info));
}

static void singular_matrices(cusolverDnHandle_t h) {
  Array ones = list(S, {1, 1, 1, 1}), pivots = array(INT32, 2), info = array(INT32, 1);
  EACH(i, 4) ones.set(i, ones.get(i) * (i < 3));
  EACH(i, 2) pivots.set(i, i + 1);
  info.set(0, 2);
  COMPARE(cusolverDnSgetrf(h, 2, 2, ones, 2, array(S, 16), pivots, info));

  ones = list(S, {1, 1, 1, 1}), info = array(INT32, 1);
  for (int i : {0, 1, 3}) ones.set(i, ones.get(i) * (i < 3));
  info.set(0, 2);
  COMPARE(cusolverDnSpotrf(h, CUBLAS_FILL_MODE_LOWER, 2, ones, 2, nullptr, 0, info));
}

static void solvers() {
  cusolverDnHandle_t h;
  cusolverDnCreate(&h);
  cusolverDnSetStream(h, stream);
  for (Type type : {S, D, C, Z}) {
    for (Turn turn : {AS_IT_IS, TRANSPOSED, CONJUGATED}) lu(h, type, turn);
    for (bool is_upper : {false, true}) cholesky(h, type, is_upper);
  }
  singular_matrices(h);
  cusolverDnDestroy(h);
}

int main() {
  cudaMallocManaged(&arena, ARENA_BYTES);
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  matmuls();
  transforms(stream);
  generators(stream);
  sparse_products();
  // It counts as a library's failure to start, so no routine may fail after it.
  cufftHandle plan;
  CHECK(cufftPlan1d(&plan, 0, CUFFT_C2C, 1) == CUFFT_INVALID_SIZE);
  solvers();
  return finish(failures, 0);
}
