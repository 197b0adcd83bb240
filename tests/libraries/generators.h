// The generators of cuRAND, or as HIP those of hipRAND.
//
// The reference is a generator for the host with the same seed, whose numbers `random.c` holds to NVIDIA's own.
#pragma once
#include "harness.h"

#ifdef __HIP__
#include <hiprand/hiprand.h>
#define RAND(name) hiprand##name
#define RAND_CONSTANT(name) HIPRAND_##name
// Unlike cuRAND, it takes an odd count of normal numbers.
constexpr int NUMBERS = 7;
#else
#include <curand.h>
#define RAND(name) curand##name
#define RAND_CONSTANT(name) CURAND_##name
constexpr int NUMBERS = 8;
#endif

template <class Element, class... Parameters>
static void generate(int line, RAND(Generator_t) on_the_device, RAND(Generator_t) on_the_host, Type type,
                     RAND(Status_t) (*routine)(RAND(Generator_t), Element*, size_t, Parameters...), Parameters... parameters) {
  Element numbers[NUMBERS];
  CHECK(routine(on_the_host, numbers, NUMBERS, parameters...) == 0 && numbers[0] != numbers[1]);
  Array out = array(type, NUMBERS + 2);
  EACH(i, NUMBERS) out.set(i, load((char*)&numbers[i], type));
  compare(line, routine(on_the_device, out, NUMBERS, parameters...));
}

static void generators(cudaStream_t stream) {
  RAND(Generator_t) on_the_device, on_the_host;
  RAND(CreateGenerator)(&on_the_device, RAND_CONSTANT(RNG_PSEUDO_DEFAULT));
  RAND(CreateGeneratorHost)(&on_the_host, RAND_CONSTANT(RNG_PSEUDO_DEFAULT));
  RAND(SetStream)(on_the_device, stream);
  for (auto generator : {on_the_device, on_the_host}) RAND(SetPseudoRandomGeneratorSeed)(generator, 42);
#define GENERATE(type, name, ...) generate(__LINE__, on_the_device, on_the_host, type, RAND(name), ##__VA_ARGS__)
  GENERATE(INT32, Generate);
  GENERATE(S, GenerateUniform);
  GENERATE(D, GenerateUniformDouble);
  GENERATE(S, GenerateNormal, 1.f, 2.f);
  GENERATE(D, GenerateNormalDouble, 1., 2.);
  GENERATE(S, GenerateLogNormal, .5f, .25f);
  GENERATE(D, GenerateLogNormalDouble, .5, .25);
  GENERATE(INT32, GeneratePoisson, 3000.);
#ifdef __HIP__
  GENERATE(INT32, GeneratePoisson, 1e6);
  // A seed starts the sequence again.
  RAND(DestroyGenerator)(on_the_host);
  RAND(CreateGeneratorHost)(&on_the_host, RAND_CONSTANT(RNG_PSEUDO_DEFAULT));
  for (auto generator : {on_the_device, on_the_host}) RAND(SetPseudoRandomGeneratorSeed)(generator, 42);
  GENERATE(INT32, Generate);
#endif
  for (auto generator : {on_the_device, on_the_host}) RAND(DestroyGenerator)(generator);
}
