// The buffers of vendors' libraries, and annotations. The libraries are stand-ins in assembly, which only succeed.
// recorders: both
// expect: pairs
#include <scabbard.h>

#include "rules.h"

#ifdef __HIP__
#define LIBRARY(name) hip##name
#define BLAS(name) hipblas##name
enum { PLAIN = 111, TRANSPOSED = 112 };
typedef void *Plan, *Generator;
typedef int Status;
#else
#define LIBRARY(name) cu##name
#define BLAS(name) cublas##name##_v2
enum { PLAIN, TRANSPOSED };
typedef int Plan;
typedef curandGenerator_t Generator;
typedef curandStatus_t Status;
#endif

#ifdef __x86_64__
#define RETURN_ZERO "xor %eax, %eax; ret"
#else
#define RETURN_ZERO "mov w0, 0; ret"
#endif
#define QUOTED(name) #name
#if defined(__HIP_DEVICE_COMPILE__) || defined(__CUDA_ARCH__)
#define STAND_IN(name) extern "C" Status name
#else
#define STAND_IN(name) asm(".text\n" QUOTED(name) ": " RETURN_ZERO); extern "C" Status name
#endif
STAND_IN(BLAS(SetStream))(void*, cudaStream_t);
STAND_IN(BLAS(SetPointerMode))(void*, int);
STAND_IN(BLAS(Sscal))(void*, int, void*, void*, int);
STAND_IN(BLAS(Isamax))(void*, int, void*, int, int*);
STAND_IN(LIBRARY(fftPlanMany))(Plan*, int, int*, int*, int, int, int*, int, int, int, int);
STAND_IN(LIBRARY(fftExecC2R))(Plan, void*, void*);
STAND_IN(BLAS(Sgemm))(void*, int, int, int, int, int, float*, void*, int, void*, int, float*, void*, int);
STAND_IN(BLAS(Sdot))(void*, int, void*, int, void*, int, float*);
STAND_IN(LIBRARY(fftPlan2d))(Plan*, int, int, int);
STAND_IN(LIBRARY(fftExecR2C))(Plan, void*, void*);
STAND_IN(LIBRARY(randGenerateNormal))(Generator, float*, size_t, float, float);

void blas() {
  int *a = zeros(), *b = zeros(), *c = zeros(), handle;
  float factor = 1;
  cudaStream_t stream = new_stream();
  BLAS(SetStream)(&handle, stream);
  // A is stored as 4 by 2, with its columns 5 apart.
  BLAS(Sgemm)(&handle, TRANSPOSED, PLAIN, 2, 3, 4, &factor, a, 5, b, 4, &factor, c, 2);  //@blas
  a[4] = a[10] = b[12] = c[6] = 1;
  a[PICK(8, 9)] = 1;  //@blas
  cudaStreamSynchronize(stream);
  PEEK(c + 5);
}

void blas_result() {
  int *x = zeros(), *on_the_device = zeros(DEVICE), handle;
  float on_the_host;
  BLAS(SetStream)(&handle, 0);
  BLAS(Sdot)(&handle, 4, x, 2, x + 1, 2, PICK((float*)on_the_device, &on_the_host));  //@blas_result
  x[6] = 1;                                                                          //@blas_result
}

enum { HOST_POINTERS, DEVICE_POINTERS };

void blas_pointer_mode() {
  static int handle;
  int *x = zeros(), *largest = zeros(PINNED_HOST);
  BLAS(SetPointerMode)(&handle, PICK(DEVICE_POINTERS, HOST_POINTERS));
  BLAS(Isamax)(&handle, 4, x, 1, largest);  //@blas_pointer_mode
  PEEK(largest);                            //@blas_pointer_mode
}

void blas_factor() {
  static int handle;
  int *x = zeros(), *factor = zeros();
  BLAS(SetPointerMode)(&handle, PICK(DEVICE_POINTERS, HOST_POINTERS));
  BLAS(Sscal)(&handle, 4, factor, x, 1);  //@blas_factor
  *factor = 2;                            //@blas_factor
}

// Two spectra of 3 complex numbers, interleaved, become two signals of 4 reals that start 10 apart.
void fft_layouts() {
  int *spectra = zeros(), *signals = zeros(), length = 4, room = 4;
  Plan plan = {};
  LIBRARY(fftPlanMany)(&plan, 1, &length, &room, 2, 1, &room, 1, 10, 0, 2);
  LIBRARY(fftExecC2R)(plan, spectra, signals);  //@fft_layouts //@fft_overwrites_its_input
  signals[4] = signals[9] = 1;
  signals[PICK(13, 14)] = 1;     //@fft_layouts
  PEEK(spectra + PICK(11, 12));  //@fft_overwrites_its_input
}

void fft() {
  int *signal = zeros(), *spectrum = zeros();
  Plan plan = {};
  LIBRARY(fftPlan2d)(&plan, 3, 8, 0);
  LIBRARY(fftExecR2C)(plan, signal, spectrum);  //@fft
  signal[24] = 1;
  PEEK(spectrum + PICK(29, 30));  //@fft
}

void random_numbers() {
  int *x = managed<int>(8), generator;
  LIBRARY(randGenerateNormal)((Generator)&generator, (float*)x, 8, 0, 1);  //@random_numbers
  FIX(cudaDeviceSynchronize());
  PEEK(x + 7);  //@random_numbers
}

void annotated_work() {
  int* x = managed<int>(2);
  cudaStream_t stream = new_stream();
  scabbard_stream_write(stream, x, 4);  //@annotated_work
  scabbard_write(x + 1, 4);
  FIX(scabbard_waited(stream));
  seen = x[0] + x[1];  //@annotated_work
}

int main() {
  return check(blas, blas_result, blas_pointer_mode, blas_factor, fft, fft_layouts, random_numbers, annotated_work);
}
