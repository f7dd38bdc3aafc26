// The inverse sine and cosine, and the hyperbolic functions, on the terms of math.h.
#pragma once

#include "kernels/cpu/vector/math.h"

// The inverse sine of |x|, or where that is `steep`, half the inverse cosine.
INLINE Vector small_arc(Vector x, IntVector steep) {
  Vector z = vector_select(steep, 0.5F - 0.5F * vector_abs(x), x * x);
  Vector s = vector_select(steep, vector_sqrt(z), vector_abs(x));
  return s + s * z *
                 POLYNOMIAL(z, 0.166667521F, 0.0749529675F, 0.0454704724F, 0.0241790041F,
                            0.0421672426F);
}

INLINE Vector vector_asin(Vector x) {
  IntVector steep = vector_abs(x) > 0.5F;
  Vector arc = small_arc(x, steep);
  return vector_with_sign(vector_select(steep, (float)M_PI_2 - 2 * arc, arc), x);
}

INLINE Vector vector_acos(Vector x) {
  IntVector steep = vector_abs(x) > 0.5F;
  Vector arc = vector_with_sign(small_arc(x, steep), x);
  Vector turn = (Vector)((IntVector)vector_splat((float)M_PI) & (x < 0));
  return vector_select(steep, turn + 2 * arc, (float)M_PI_2 - arc);
}

// e^(|x| / 2) - 1. The whole power overflows before sinh and cosh do.
INLINE Vector half_growth(Vector x) {
  return expm1_bounded(vector_at_most(vector_abs(x) * 0.5F, vector_splat(45)));
}

INLINE Vector vector_sinh(Vector x) {
  Vector growth = half_growth(x);
  Vector power = growth + 1;
  Vector inverse = 1 / power;
  return vector_with_sign((growth + growth * inverse) * (0.5F * (power + inverse)), x);
}

INLINE Vector vector_cosh(Vector x) {
  Vector power = half_growth(x) + 1;
  return 0.5F * power * power + 0.5F / (power * power);
}

// log(1 + y). Where x is huge it is log 2x, which is where both inverse functions tend.
__attribute__((noinline, unused)) static Vector area_log(Vector y, Vector x) {
  IntVector huge = x > 0x1p26F;
  return vector_log1p(vector_select(huge, x, y)) +
         (Vector)((IntVector)vector_splat((float)M_LN2) & huge);
}

INLINE Vector vector_asinh(Vector x) {
  Vector a = vector_abs(x);
  return vector_with_sign(area_log(a + a * a / (1 + vector_sqrt(1 + a * a)), a), x);
}

INLINE Vector vector_acosh(Vector x) {
  return area_log((x - 1) + vector_sqrt(x - 1) * vector_sqrt(x + 1), x);
}

INLINE Vector vector_atanh(Vector x) {
  Vector a = vector_abs(x);
  return vector_with_sign(0.5F * area_log(2 * a / (1 - a), (Vector){0}), x);
}
