// Device math, against the host's and against known values.
// builds: fixed
#include <math.h>

#include "case.h"

#define SHARED_WITH_THE_HOST(X)                                                                                      \
  X(sin(x)) X(cosf(x)) X(tan(x)) X(asinf(x)) X(atan2(x, 2.0)) X(sinhf(x)) X(tanh(x)) X(acosh(x + 1)) X(exp(x))       \
  X(expf(x)) X(exp2f(x)) X(expm1(x)) X(logf(x)) X(log2(x)) X(log10f(x)) X(log1p(x)) X(sqrtf(x)) X(sqrt(x)) X(cbrt(x)) \
  X(powf(x, 2.5f)) X(pow(x, 3)) X(hypot(x, 2.0)) X(fmod(7.5, x)) X(fabs(-x)) X(floor(9 * x)) X(ceilf(9 * x))        \
  X(round(15 * x)) X(rintf(15 * x)) X(trunc(-9 * x)) X(fmin(x, 0.1)) X(fmaxf(x, 0.1f)) X(fma(x, x, x)) X(erf(x))     \
  X(erfcf(x)) X(tgamma(x)) X(lgammaf(x)) X(ldexp(x, 4)) X(copysign(2.0, -x)) X(j0(x)) X(ilogb(x)) X(llround(99 * x)) \
  X(!!isnan(x)) X(!!isinf(x / 0.0)) X(!!signbit(-x)) X(abs(-(int)(10 * x))) X(nextafter(x, 1.0)) X(sin(1e9 * x))

#define DEVICE_ONLY(X)                                                                                               \
  X(rsqrtf(x), 1 / sqrt(x)) X(rcbrt(x), 1 / cbrt(x)) X(sinpi(x), sin(M_PI * x)) X(cospif(x), cos(M_PI * x))          \
  X(erfinv(erf(x)), x) X(erfinv(erf(5 * x)), 5 * x) X(erfcinv(erfc(20 * x)), 20 * x) X(normcdfinv(normcdf(-x)), -x)  \
  X(erfcx(x), exp(x * x) * erfc(x)) X(cyl_bessel_i0(1.0), 1.2660658777) X(norm3d(2.0, 3.0, 20 * x), 7)               \
  X(__expf(x), exp(x)) X(__sinf(x), sin(x)) X(__fdividef(x, 2), x / 2) X(__saturatef(9 * x), 1)                      \
  X(__fmul_rn(x, 2), 2 * x) X(__float2int_rd(-x), -1) X(__float2int_ru(x), 1) X(__double2int_rn(9 * x), 3)           \
  X(__popc(n), 2) X(__clz(n), 30) X(__ffs(4 * n), 3) X(__brev(n), 3u << 30) X(__mul24(n, -2), -6)                    \
  X(__umulhi(n << 30, 8), 6) X(min(n, 2), 2) X(max(n, 2), 3) X(__byte_perm(0x11223344, n, 0x4001), 0x03444433)       \
  X(__int_as_float(__float_as_int(x)), (float)x) X(__hiloint2double(__double2hiint(x), __double2loint(x)), x)

__global__ void evaluate(double x, int n, double* out, float* parts) {
#define STORE(expression, ...) *out++ = expression;
  SHARED_WITH_THE_HOST(STORE) DEVICE_ONLY(STORE)
  sincosf(x, parts, parts + 1);
  parts[3] = modff(9 * x, parts + 2);
}

int main() {
  double x = 0.3, *out = managed<double>(100);
  float* parts = managed<float>(4);
  evaluate<<<1, 1>>>(x, 3, out, parts);
  cudaDeviceSynchronize();
#define AGAINST(expression, wanted)                                        \
  if (!(fabs(*out - (wanted)) <= 2e-6 * fabs((double)(wanted))))           \
    printf("%s is %.9g\n", #expression, *out), failures++;                 \
  out++;
#define AGAINST_THE_HOST(expression) AGAINST(expression, expression)
  SHARED_WITH_THE_HOST(AGAINST_THE_HOST) DEVICE_ONLY(AGAINST)
  CHECK(fabs(parts[0] - sin(x)) < 1e-6 && fabs(parts[1] - cos(x)) < 1e-6 && parts[2] == 2 && fabs(parts[3] - 0.7) < 1e-6);
  return finish(failures, 0);
}
