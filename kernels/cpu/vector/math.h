// Elementary functions of vectors. Each is within a few units in the last place, relative to its
// result, and treats NaN and infinity as the C library does unless it says otherwise. Coefficients
// are minimax fits for relative error, lowest power first.
#pragma once

#include "kernels/cpu/vector/vector.h"
#include "support/numbers.h"

#include <float.h>
#include <math.h>

typedef uint32_t BitsVector __attribute__((vector_size(LANES * 4)));
typedef double DoubleVector __attribute__((vector_size(LANES * 8)));

#define FLOAT_FRACTION_BITS 23
#define FLOAT_EXPONENT_BIAS 127
// Adding one of these leaves the nearest integer in the low bits of the sum.
#define FLOAT_ROUNDER 0x1.8p23F
#define DOUBLE_ROUNDER 0x1.8p52
// ln 2 in two parts. The first is short enough for its small multiples to be exact.
#define LN2_HIGH 0.693359375F
#define LN2_LOW ((float)(M_LN2 - 0.693359375))

INLINE DoubleVector vector_widen(Vector x) {
  return __builtin_convertvector(x, DoubleVector);
}

INLINE Vector vector_narrow(DoubleVector x) {
  return __builtin_convertvector(x, Vector);
}

INLINE Vector vector_abs(Vector x) {
  return (Vector)((IntVector)x & INT32_MAX);
}

// `magnitude` must not be negative.
INLINE Vector vector_with_sign(Vector magnitude, Vector sign) {
  return (Vector)((IntVector)magnitude | ((IntVector)sign & INT32_MIN));
}

INLINE Vector vector_clamp(Vector x, float low, float high) {
  return vector_at_most(vector_at_least(x, vector_splat(low)), vector_splat(high));
}

INLINE IntVector vector_is_nan(Vector x) {
  return x != x; // NOLINT(misc-redundant-expression)
}

// NaN if either is.
INLINE Vector vector_max(Vector a, Vector b) {
#if defined(BUILD_NEON)
  return vmaxq_f32(a, b);
#else
  return (Vector)((IntVector)vector_at_least(a, b) | vector_is_nan(b));
#endif
}

INLINE Vector vector_min(Vector a, Vector b) {
#if defined(BUILD_NEON)
  return vminq_f32(a, b);
#else
  return (Vector)((IntVector)vector_at_most(a, b) | vector_is_nan(b));
#endif
}

INLINE bool vector_any(IntVector condition) {
#if defined(BUILD_AVX512)
  return _mm512_movepi32_mask((__m512i)condition) != 0;
#elif defined(BUILD_AVX2)
  return _mm256_movemask_ps((__m256)condition) != 0;
#elif defined(BUILD_NEON)
  return vmaxvq_u32((uint32x4_t)condition) != 0;
#else
  int32_t any = 0;
  for (int lane = 0; lane < LANES; lane++)
    any |= condition[lane];
  return any != 0;
#endif
}

// The C library's function, lane by lane.
INLINE Vector vector_map(float (*function)(float), Vector x) {
  for (int lane = 0; lane < LANES; lane++)
    x[lane] = function(x[lane]);
  return x;
}

#if defined(BUILD_AVX512)
#define VECTOR_ROUNDING(x, x86, neon, scalar) _mm512_roundscale_ps(x, (x86) | _MM_FROUND_NO_EXC)
#elif defined(BUILD_AVX2)
#define VECTOR_ROUNDING(x, x86, neon, scalar) _mm256_round_ps(x, (x86) | _MM_FROUND_NO_EXC)
#elif defined(BUILD_NEON)
#define VECTOR_ROUNDING(x, x86, neon, scalar) neon(x)
#else
#define VECTOR_ROUNDING(x, x86, neon, scalar) vector_map(scalar, x)
#endif

// Half to even.
INLINE Vector vector_round(Vector x) {
  return VECTOR_ROUNDING(x, _MM_FROUND_TO_NEAREST_INT, vrndnq_f32, rintf);
}

INLINE Vector vector_floor(Vector x) {
  return VECTOR_ROUNDING(x, _MM_FROUND_TO_NEG_INF, vrndmq_f32, floorf);
}

INLINE Vector vector_ceil(Vector x) {
  return VECTOR_ROUNDING(x, _MM_FROUND_TO_POS_INF, vrndpq_f32, ceilf);
}

INLINE Vector vector_sqrt(Vector x) {
#if defined(BUILD_AVX512)
  return _mm512_sqrt_ps(x);
#elif defined(BUILD_AVX2)
  return _mm256_sqrt_ps(x);
#elif defined(BUILD_NEON)
  return vsqrtq_f32(x);
#else
  return vector_map(sqrtf, x);
#endif
}

INLINE Vector vector_polynomial(Vector x, const float *coefficients, int count) {
  Vector sum = vector_splat(coefficients[count - 1]);
  UNROLL
  for (int i = count - 2; i >= 0; i--)
    sum = sum * x + coefficients[i];
  return sum;
}
#define POLYNOMIAL(x, ...)                                                                         \
  vector_polynomial(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

// Returns r, where x = (n - offset) ln 2 + r. `power` is 2^n, or 0 for -127 and infinity for 128.
INLINE Vector exp_reduce(Vector x, Vector offset, Vector *power) {
  const float rounder = FLOAT_ROUNDER + FLOAT_EXPONENT_BIAS;
  Vector shifted = x * (float)M_LOG2E + (rounder + offset);
  Vector multiple = shifted - (rounder + offset);
  *power = (Vector)((BitsVector)shifted << FLOAT_FRACTION_BITS);
  return x - multiple * LN2_HIGH - multiple * LN2_LOW;
}

// For |r| up to ln 2 / 2.
INLINE Vector expm1_reduced(Vector r) {
  return r + r * r *
                 POLYNOMIAL(r, 0.49999997F, 0.166665435F, 0.0416672006F, 0.00836653821F,
                            0.00138825178F);
}

// a * b + c without rounding the product. Compilers fuse the two only when they optimise fully.
INLINE Vector vector_fused(Vector a, Vector b, Vector c) {
#if defined(BUILD_AVX512)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(BUILD_AVX2)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(BUILD_NEON)
  return vfmaq_f32(c, a, b);
#else
  return vector_narrow(vector_widen(a) * vector_widen(b) + vector_widen(c));
#endif
}

// Adding this leaves the nearest integer in the low bits, as a float's exponent field has it.
#define EXPONENT_ROUNDER (FLOAT_ROUNDER + FLOAT_EXPONENT_BIAS)

// 2^(n + r unit), where `shifted` is n + EXPONENT_ROUNDER and |r unit| is at most 1/2. It is 0 for
// an n of -127, and infinity for 128.
INLINE Vector exp2_of_parts(Vector shifted, Vector r, double unit) {
  double square = unit * unit;
  return (Vector)((BitsVector)shifted << FLOAT_FRACTION_BITS) *
         POLYNOMIAL(r, 1, (float)(0.693147004 * unit), (float)(0.240222424 * square),
                    (float)(0.0555073358 * square * unit), (float)(0.00967151299 * square * square),
                    (float)(0.00132647273 * square * square * unit));
}

// These three are for results from 2^-127 to 2^128.
INLINE Vector exp2_in_range(Vector x) {
  Vector shifted = x + EXPONENT_ROUNDER;
  return exp2_of_parts(shifted, x - (shifted - EXPONENT_ROUNDER), 1);
}

INLINE Vector exp2_of_product(Vector x, Vector factor) {
  Vector shifted = x * factor + EXPONENT_ROUNDER;
  return exp2_of_parts(shifted, vector_fused(x, factor, EXPONENT_ROUNDER - shifted), 1);
}

// e^(sign x). It takes off multiples of ln 2, which is five times nearer to a float than log2 e is.
INLINE Vector exp_in_range(Vector x, float sign) {
  Vector shifted = x * (sign * (float)M_LOG2E) + EXPONENT_ROUNDER;
  Vector r = vector_fused(shifted - EXPONENT_ROUNDER, vector_splat(-sign * (float)M_LN2), x);
  return exp2_of_parts(shifted, r, sign * M_LOG2E);
}

// e^x for x up to 88. It is 0 below -87.7.
INLINE Vector vector_exp_bounded(Vector x) {
  return exp_in_range(vector_at_least(x, vector_splat(-88)), 1);
}

INLINE Vector vector_exp(Vector x) {
  // Scaling in two steps reaches both the subnormal and the largest numbers.
  IntVector negative = x < 0;
  Vector power;
  Vector r = exp_reduce(vector_clamp(x, -105, 89),
                        vector_select(negative, vector_splat(32), vector_splat(-32)), &power);
  return (expm1_reduced(r) + 1) * power *
         vector_select(negative, vector_splat(0x1p-32F), vector_splat(0x1p32F));
}

// For x up to 88.
INLINE Vector expm1_bounded(Vector x) {
  Vector power;
  Vector r = exp_reduce(vector_at_least(x, vector_splat(-20)), (Vector){0}, &power);
  return power * expm1_reduced(r) + (power - 1);
}

INLINE Vector vector_expm1(Vector x) {
  IntVector large = x > 88;
  return vector_any(large) ? vector_select(large, vector_exp(x), expm1_bounded(x))
                           : expm1_bounded(x);
}

// 1 + e^-x
INLINE Vector sigmoid_denominator(Vector x) {
  return 1 + exp_in_range(vector_clamp(x, -89, 88), -1);
}

// Results below FLT_MIN may be 0, here and in silu and gelu_tanh.
INLINE Vector vector_sigmoid(Vector x) {
  return 1 / sigmoid_denominator(x);
}

INLINE Vector vector_silu(Vector x) {
  return x / sigmoid_denominator(x);
}

INLINE Vector vector_tanh(Vector x) {
  Vector e = expm1_bounded(vector_abs(x) * -2);
  return vector_with_sign(vector_abs(e) / (e + 2), x);
}

// The base-2 logarithm of the probability that a standard normal variable exceeds |x|.
INLINE Vector normal_tail_exponent(Vector x) {
  return POLYNOMIAL(vector_abs(x), -1, -1.15111363F, -0.459148467F, -0.0526427999F, 0.007225384F,
                    -0.000216396467F, -0.000179500334F, 4.83514523e-05F, -6.28982116e-06F,
                    4.34848232e-07F, -1.27292834e-08F);
}

// The fit ends near 8, and the tail is 0 from there on. Products can then skip gelu's zeros, and
// meet no subnormal numbers.
INLINE Vector normal_tail(Vector exponent) {
  return (Vector)((IntVector)exp2_in_range(exponent) & ~(exponent < -50));
}

INLINE Vector vector_erf(Vector x) {
  Vector a = vector_abs(x);
  Vector near = a * POLYNOMIAL(a * a, 1.12837911F, -0.37612626F, 0.112835854F, -0.0268538129F,
                               0.00518832775F, -0.000801019371F, 7.85386146e-05F);
  Vector far = 1 - exp2_in_range(POLYNOMIAL(vector_at_most(a, vector_splat(4)), -0.00589297945F,
                                            -1.60474133F, -0.95472312F, -0.12055824F, 0.0188254304F,
                                            -0.00132685306F));
  return vector_with_sign(vector_select(a < 1, near, far), x);
}

INLINE Vector gelu_from_exponent(Vector x, Vector exponent) {
  Vector tail = normal_tail(exponent);
  return x * vector_select((IntVector)x < 0, tail, 1 - tail);
}

INLINE Vector vector_gelu(Vector x) {
  return gelu_from_exponent(x, normal_tail_exponent(x));
}

// (1 + tanh u) / 2 is the sigmoid of 2u.
INLINE Vector vector_gelu_tanh(Vector x) {
  const double scale = M_2_SQRTPI * M_SQRT2;
  return x / sigmoid_denominator(x * POLYNOMIAL(x * x, (float)scale, (float)(scale * 0.044715)));
}

// Returns m, between the square roots of 1/2 and 2, where a positive finite x is m 2^exponent.
INLINE Vector log_reduce(Vector x, Vector *exponent) {
  IntVector subnormal = x < FLT_MIN;
  BitsVector bits = (BitsVector)vector_select(subnormal, x * 0x1p32F, x);
  IntVector n =
      (IntVector)(bits - (BitsVector)vector_splat((float)M_SQRT1_2)) >> FLOAT_FRACTION_BITS;
  *exponent = __builtin_convertvector(n - (subnormal & 32), Vector);
  return (Vector)(bits - ((BitsVector)n << FLOAT_FRACTION_BITS));
}

// log m is 2 atanh((m - 1) / (m + 1)).
INLINE Vector vector_log(Vector x) {
  Vector exponent;
  Vector f = log_reduce(x, &exponent) - 1;
  Vector s = f / (f + 2);
  Vector z = s * s;
  Vector series = f - s * (f - z * POLYNOMIAL(z, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9));
  Vector result = exponent * LN2_HIGH + (exponent * LN2_LOW + series);
  Vector edge = vector_select(x == 0, vector_splat(-INFINITY), (Vector)((IntVector)x | (x < 0)));
  return vector_select((x > 0) & (x < INFINITY), result, edge);
}

INLINE Vector vector_log1p(Vector x) {
  Vector sum = x + 1;
  Vector lost = (x - (sum - 1)) / sum;
  return vector_log(sum) + (Vector)((IntVector)lost & ~vector_is_nan(lost));
}

INLINE Vector vector_softplus(Vector x) {
  return vector_at_least(x, (Vector){0}) + vector_log1p(vector_exp(-vector_abs(x)));
}

// tanh(log(1 + e)) is e (e + 2) / (e (e + 2) + 2).
INLINE Vector vector_mish(Vector x) {
  Vector e = vector_exp_bounded(vector_at_most(x, vector_splat(20)));
  Vector product = e * (e + 2);
  return x * (product / (product + 2));
}

// sin(r + turns pi), for |r| up to pi / 2.
INLINE Vector sine_reduced(Vector r, IntVector turns) {
  Vector z = r * r;
  Vector sine =
      r + r * z * POLYNOMIAL(z, -0.166666597F, 0.00833306182F, -0.000198092763F, 2.60501724e-06F);
  return (Vector)((BitsVector)vector_clamp(sine, -1, 1) ^ (BitsVector)turns << 31);
}

// Up to 2^24, multiples of pi are taken off in double precision.
__attribute__((noinline, unused)) static Vector wide_sine(Vector x, double phase,
                                                          float (*library)(float)) {
  const double pi_high = 0x1.921fb54p1;
  const double pi_low = 0x1.10b4611a62633p-29;
  IntVector beyond = ~(vector_abs(x) <= 0x1p24F);
  DoubleVector wide = vector_widen((Vector)((IntVector)x & ~beyond));
  DoubleVector turns = (wide * M_1_PI + phase + DOUBLE_ROUNDER) - DOUBLE_ROUNDER;
  Vector r = vector_narrow(wide - (turns - phase) * pi_high - (turns - phase) * pi_low);
  Vector result = sine_reduced(r, __builtin_convertvector(turns, IntVector));
  return vector_any(beyond) ? vector_select(beyond, vector_map(library, x), result) : result;
}

// sin(x + phase pi). Small multiples of pi are taken off in three floats.
INLINE Vector shifted_sine(Vector x, float phase, float (*library)(float)) {
#if defined(BUILD_AVX512) || defined(BUILD_AVX2) || defined(BUILD_NEON)
  const float pi_parts[] = {0x1.921fb6p+1F, -0x1.777a5cp-24F, -0x1.ee59dap-49F};
  Vector shifted = (x * (float)M_1_PI + phase) + FLOAT_ROUNDER;
  Vector multiple = (shifted - FLOAT_ROUNDER) - phase;
  Vector r = x;
  UNROLL
  for (int i = 0; i < COUNT_OF(pi_parts); i++)
    r = vector_fused(multiple, vector_splat(-pi_parts[i]), r);
  Vector result = sine_reduced(r, (IntVector)shifted);
  IntVector large = vector_abs(x) > 0x1p14F;
  return vector_any(large) ? vector_select(large, wide_sine(x, phase, library), result) : result;
#else
  return wide_sine(x, phase, library);
#endif
}

INLINE Vector vector_sin(Vector x) {
  return shifted_sine(x, 0, sinf);
}

INLINE Vector vector_cos(Vector x) {
  return shifted_sine(x, 0.5F, cosf);
}

// The angle within the first octant, mirrored into place.
INLINE Vector vector_atan2(Vector y, Vector x) {
  IntVector steep = vector_abs(y) > vector_abs(x);
  Vector low = vector_abs(vector_select(steep, x, y));
  Vector high = vector_abs(vector_select(steep, y, x));
  Vector t =
      vector_select(low == high, (Vector)((IntVector)vector_splat(1) & (low != 0)), low / high);
  Vector z = t * t;
  Vector angle = t + t * z *
                         POLYNOMIAL(z, -0.333331525F, 0.199937731F, -0.142110541F, 0.106659994F,
                                    -0.0755220279F, 0.0432117246F, -0.0163678415F, 0.00292066997F);
  angle = vector_select(steep, (float)M_PI_2 - angle, angle);
  return vector_with_sign(vector_abs(vector_select((IntVector)x < 0, (float)M_PI - angle, angle)),
                          y);
}

// e^(y log x), with the product in double precision. Other than positive bases go to the library.
INLINE Vector vector_pow(Vector x, Vector y) {
  Vector exponent;
  DoubleVector m = vector_widen(log_reduce(x, &exponent));
  DoubleVector s = (m - 1) / (m + 1);
  DoubleVector z = s * s;
  DoubleVector series =
      2 + z * (2.0 / 3 + z * (2.0 / 5 + z * (2.0 / 7 + z * (2.0 / 9 + z * (2.0 / 11)))));
  DoubleVector product = vector_widen(y) * (vector_widen(exponent) * M_LN2 + s * series);
  Vector high = vector_narrow(product);
  Vector low = vector_narrow(product - vector_widen(high));
  Vector result = vector_exp(high) * (1 + low);
  IntVector unusual = ~((x > 0) & (x < INFINITY) & (high < 88) & (high > -200));
  if (vector_any(unusual))
    for (int lane = 0; lane < LANES; lane++)
      if (unusual[lane])
        result[lane] = powf(x[lane], y[lane]);
  return result;
}
