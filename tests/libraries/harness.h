// Compares a library's routine with a plain reference: its results, and the bytes that it touches.
//
// Every operand lies in one managed arena. The reference works on a copy of that, through accessors
// that note what it reads and writes. `compare` prints those bytes, and the test checks that the
// trace has the same for the routine's work. So each case must make exactly one call that is work.
#pragma once
#include <math.h>
#include <string.h>

#include <initializer_list>

#include "../cases/case.h"

struct Value {
  double re, im;
  Value(double re = 0, double im = 0) : re(re), im(im) {}
};
static Value operator+(Value a, Value b) { return {a.re + b.re, a.im + b.im}; }
static Value operator-(Value a, Value b) { return {a.re - b.re, a.im - b.im}; }
static Value operator*(Value a, Value b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
static Value conjugate(Value a) { return {a.re, -a.im}; }
static double magnitude(Value a) { return fabs(a.re) + fabs(a.im); }
static Value operator/(Value a, Value b) { return a * conjugate(b) * (1 / (b.re * b.re + b.im * b.im)); }

enum Type { S, D, C, Z, HALF, BRAIN, INT8, BYTE, INT32, INT64 };
static const int BYTES_OF[] = {4, 8, 8, 16, 2, 2, 1, 1, 4, 8};
static const double TOLERANCE_OF[] = {1e-4, 1e-11, 1e-4, 1e-11, 4e-3, 2e-2, 0, 0, 0, 0};
static bool is_complex(Type type) { return type == C || type == Z; }
static Type real_of(Type type) { return type == C ? S : type == Z ? D : type; }

constexpr int ARENA_BYTES = 1 << 14, MOST_OPERANDS = 32;
enum { READ = 1, WRITTEN = 2 };
alignas(16) static char expected[ARENA_BYTES];
static char *arena, marks[ARENA_BYTES];
static int used;

static Value load(const char* at, Type type) {
  switch (type) {
    case S: return *(float*)at;
    case D: return *(double*)at;
    case C: return {((float*)at)[0], ((float*)at)[1]};
    case Z: return {((double*)at)[0], ((double*)at)[1]};
    case HALF: return (double)*(_Float16*)at;
    case BRAIN: return __builtin_bit_cast(float, (unsigned)*(unsigned short*)at << 16);
    case INT8: return *(signed char*)at;
    case BYTE: return *(unsigned char*)at;
    case INT32: return *(int*)at;
    default: return *(long*)at;
  }
}

static void store(char* at, Type type, Value value) {
  switch (type) {
    case C: ((float*)at)[1] = value.im; [[fallthrough]];
    case S: *(float*)at = value.re; break;
    case Z: ((double*)at)[1] = value.im; [[fallthrough]];
    case D: *(double*)at = value.re; break;
    case HALF: *(_Float16*)at = (float)value.re; break;
    case BRAIN: *(unsigned short*)at = __builtin_bit_cast(unsigned, (float)value.re) >> 16; break;
    case INT8: case BYTE: *at = (int)value.re; break;
    case INT32: *(int*)at = value.re; break;
    default: *(long*)at = value.re;
  }
}

// It passes for a pointer of any type.
struct Array {
  int start;
  Type type;
  int count;
  // The call itself uses it, so it is no part of the work.
  bool is_the_hosts;

  template <class Element>
  operator Element*() const { return (Element*)(arena + start); }
  int offset(int index) const { return start + index * BYTES_OF[type]; }
  Array from(int index) const { return {offset(index), type, count - index, is_the_hosts}; }

  void mark(int index, int how) const {
    for (int byte = offset(index); byte < offset(index + 1) && !is_the_hosts; byte++) marks[byte] |= how;
  }
  // These two are the reference's.
  Value get(int index = 0) const {
    mark(index, READ);
    return load(expected + offset(index), type);
  }
  void set(int index, Value value) const {
    mark(index, WRITTEN);
    store(expected + offset(index), type, value);
  }
  // An input, for both.
  void prepare(int index, Value value) const {
    store(arena + offset(index), type, value);
    store(expected + offset(index), type, value);
  }
};

static Array operands[MOST_OPERANDS];
static int operand_count;

// It is full of small numbers that every type holds exactly.
static Array array(Type type, int count) {
  Array made = {used, type, count, false};
  used = (made.offset(count) + 31) / 16 * 16;
  if (used > ARENA_BYTES || operand_count == MOST_OPERANDS) abort();
  double unit = type >= INT8 ? 1 : 0.125;
  for (int i = 0; i < count; i++) made.prepare(i, {(rand() % 15 - 7) * unit, (rand() % 15 - 7) * unit});
  return operands[operand_count++] = made;
}

static Array scalar(Type type, Value value, bool is_on_the_device) {
  Array made = array(type, 1);
  made.prepare(0, value);
  made.is_the_hosts = !is_on_the_device;
  return made;
}

static Array list(Type type, std::initializer_list<int> numbers) {
  Array made = array(type, numbers.size());
  int index = 0;
  for (int number : numbers) made.prepare(index++, number);
  return made;
}

// The reference reads all of it.
static Array table(std::initializer_list<Array> members) {
  Array made = array(INT64, members.size());
  int index = 0;
  for (Array member : members) {
    made.prepare(index, (long)(char*)member);
    made.get(index++);
  }
  return made;
}

enum Turn { AS_IT_IS, TRANSPOSED, CONJUGATED };

// By columns, with room between them.
struct Matrix : Array {
  int leading;
  Turn turn;
  // Of the matrix once it is turned.
  int index(int row, int column) const { return turn ? column + row * leading : row + column * leading; }
  Value operator()(int row, int column) const {
    Value value = get(index(row, column));
    return turn == CONJUGATED ? conjugate(value) : value;
  }
  void put(int row, int column, Value value) const { set(index(row, column), value); }
  Matrix moved(int elements) const { return {from(elements), leading, turn}; }
};

static Matrix matrix(Type type, int rows, int columns, Turn turn = AS_IT_IS, int batch = 1) {
  int leading = (turn ? columns : rows) + 2;
  return {array(type, batch * leading * (turn ? rows : columns)), leading, turn};
}

struct Vector : Array {
  int length, step;
  int index(int place) const { return step < 0 ? (length - 1 - place) * -step : place * step; }
  Value operator()(int place) const { return get(index(place)); }
  void put(int place, Value value) const { set(index(place), value); }
};

static Vector vector(Type type, int length, int step) { return {array(type, length * abs(step)), length, step}; }

#define EACH(index, count) for (int index = 0; index < (count); index++)

// Replaces `to` with `alpha` times the product, plus `beta` times `addend`. What is multiplied by zero is not read.
template <class Left, class Right, class Addend, class Put>
static void product(int m, int n, int k, Value alpha, Left left, Right right, Value beta, Addend addend, Put put) {
  Value result[32][32];
  EACH(i, m) EACH(j, n) {
    if (magnitude(alpha) != 0) EACH(l, k) result[i][j] = result[i][j] + alpha * left(i, l) * right(l, j);
    if (magnitude(beta) != 0) result[i][j] = result[i][j] + beta * addend(i, j);
  }
  EACH(i, m) EACH(j, n) put(i, j, result[i][j]);
}

static void gemm(int m, int n, int k, Array alpha, Matrix a, Matrix b, Array beta, Matrix c, Matrix d) {
  product(m, n, k, alpha.get(), a, b, beta.get(), c, [&](int i, int j, Value value) { d.put(i, j, value); });
}

static void print_ranges(int how) {
  printf(" |");
  for (int byte = 0; byte < used; byte++) {
    bool is_marked = marks[byte] & how, follows_one = byte > 0 && marks[byte - 1] & how;
    if (is_marked != follows_one) printf(" %d", byte);
  }
}

static void start_again() {
  memset(marks, 0, used);
  used = operand_count = 0;
}

// Ends a case, whose reference has run. `status` is its routine's.
static void compare(int line, int status) {
  cudaDeviceSynchronize();
  if (status != 0) printf("line %d: status %d\n", line, status), failures++;
  EACH(number, operand_count) EACH(i, operands[number].count) {
    Array operand = operands[number];
    Value got = load(arena + operand.offset(i), operand.type), want = load(expected + operand.offset(i), operand.type);
    if (magnitude(got - want) <= TOLERANCE_OF[operand.type] * (1 + magnitude(want))) continue;
    printf("line %d: operand %d of type %d has %g%+gi at %d, and not %g%+gi\n", line, number, operand.type, got.re, got.im,
           i, want.re, want.im);
    failures++;
    break;
  }
  printf("footprint %d", line);
  print_ranges(READ);
  print_ranges(WRITTEN);
  printf("\n");
  start_again();
}
#define COMPARE(...) compare(__LINE__, __VA_ARGS__)

// The call for `type`, out of the four. `LIBRARY` makes a function's name.
#define ONE_OF(s, d, c, z, ...)                                                                   \
  (type == S ? LIBRARY(s)(__VA_ARGS__) : type == D ? LIBRARY(d)(__VA_ARGS__) : type == C ? LIBRARY(c)(__VA_ARGS__) \
                                                                                        : LIBRARY(z)(__VA_ARGS__))
#define TYPED(name, ...) ONE_OF(S##name, D##name, C##name, Z##name, __VA_ARGS__)
#define COMPLEX(name, ...) (type == C ? LIBRARY(C##name)(__VA_ARGS__) : LIBRARY(Z##name)(__VA_ARGS__))

// Gaussian elimination, as LAPACK does it. With no pivots, it exchanges no rows.
static void factorise(int m, int n, Matrix a, const Array* pivots) {
  EACH(k, m < n ? m : n) {
    if (pivots) {
      int best = k;
      for (int i = k; i < m; i++) best = magnitude(a(i, k)) > magnitude(a(best, k)) ? i : best;
      pivots->set(k, best + 1);
      EACH(j, n) {
        Value first = a(k, j);
        a.put(k, j, a(best, j));
        a.put(best, j, first);
      }
    }
    EACH(j, n) a.put(k, j, a(k, j));
    for (int i = k + 1; i < m; i++) {
      a.put(i, k, a(i, k) / a(k, k));
      for (int j = k + 1; j < n; j++) a.put(i, j, a(i, j) - a(i, k) * a(k, j));
    }
  }
}

// Solves a whole system by elimination. `put` gets the unknowns.
template <class Left, class Sides, class Put>
static void solve(int n, int count, Left left, Sides sides, Put put) {
  Value rows[8][16];
  EACH(i, n) EACH(j, n + count) rows[i][j] = j < n ? left(i, j) : sides(i, j - n);
  EACH(k, n) {
    int best = k;
    for (int i = k; i < n; i++) best = magnitude(rows[i][k]) > magnitude(rows[best][k]) ? i : best;
    EACH(j, n + count) {
      Value first = rows[k][j];
      rows[k][j] = rows[best][j];
      rows[best][j] = first;
    }
    EACH(i, n) {
      Value factor = rows[i][k] / rows[k][k];
      if (i != k) EACH(j, n + count) rows[i][j] = rows[i][j] - factor * rows[k][j];
    }
  }
  EACH(i, n) EACH(j, count) put(i, j, rows[i][n + j] / rows[i][i]);
}

static Matrix with_a_strong_diagonal(Matrix a, int n) {
  EACH(i, n) a.prepare(a.index(i, i), 4 + i);
  return a;
}

// So that no two candidates for a pivot are equal, or zero.
static Matrix without_ties(Matrix a) {
  EACH(i, a.count) a.prepare(i, {rand() % 2000 / 999.5 - 1, rand() % 2000 / 999.5 - 1});
  return a;
}

// An element of the matrix whose factors and pivots these are, once it is turned.
static Value unfactorised(int n, Matrix factors, Array pivots, Turn turn, int row, int column) {
  if (turn) {
    Value value = unfactorised(n, factors, pivots, AS_IT_IS, column, row);
    return turn == CONJUGATED ? conjugate(value) : value;
  }
  EACH(k, n) {
    int other = pivots.get(k).re - 1;
    row = row == k ? other : row == other ? k : row;
  }
  Value sum;
  EACH(k, (row < column ? row : column) + 1) sum = sum + (k == row ? 1 : factors(row, k)) * factors(k, column);
  return sum;
}
