// Prints what cuRAND's default generator gives on the host, whoever's cuRAND this is linked with.
#include <curand.h>
#include <stdio.h>

// More than one turn of the generator's 4,096 lanes.
enum { COUNT = 9000 };

int main(void) {
  static unsigned bits[COUNT];
  static float singles[COUNT];
  static double doubles[COUNT];
  curandGenerator_t generator;
  curandCreateGeneratorHost(&generator, CURAND_RNG_PSEUDO_DEFAULT);
#define SHOW(kind, array, call)                   \
  printf("status %d\n", call);                    \
  for (int i = 0; i < COUNT; i += 499) printf(kind " %.17g\n", (double)array[i]);
  SHOW("exact", bits, curandGenerate(generator, bits, COUNT));
  curandSetPseudoRandomGeneratorSeed(generator, 0x123456789abcull);
  SHOW("exact", singles, curandGenerateUniform(generator, singles, COUNT));
  SHOW("near", singles, curandGenerateNormal(generator, singles, COUNT, 1, 2));
  SHOW("exact", doubles, curandGenerateUniformDouble(generator, doubles, COUNT));
  SHOW("near", doubles, curandGenerateNormalDouble(generator, doubles, COUNT, -1, 3));
  SHOW("near", singles, curandGenerateLogNormal(generator, singles, COUNT, 0.5, 0.25));
  SHOW("near", doubles, curandGenerateLogNormalDouble(generator, doubles, COUNT, 0.5, 0.25));
  curandSetGeneratorOffset(generator, 5000000123ull);
  SHOW("exact", bits, curandGenerate(generator, bits, COUNT));
  printf("status %d\n", curandGenerateNormal(generator, singles, 3, 0, 1));
  printf("status %d\n", curandGenerateLongLong(generator, (unsigned long long*)doubles, 2));
  printf("status %d\n", curandGeneratePoisson(generator, bits, 2, -1));

  // These numbers differ, but not their mean or their variance.
  for (double mean = 0.5; mean < 1e5; mean *= 40) {
    double sum = 0, squares = 0;
    curandGeneratePoisson(generator, bits, COUNT, mean);
    for (int i = 0; i < COUNT; i++) sum += bits[i] - mean, squares += (bits[i] - mean) * (bits[i] - mean);
    printf("status %d\n", sum * sum > 16 * COUNT * mean || squares < 0.9 * COUNT * mean || squares > 1.1 * COUNT * mean);
  }
  return curandDestroyGenerator(generator);
}
