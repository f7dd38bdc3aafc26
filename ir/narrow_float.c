#include "ir/narrow_float.h"

#include <float.h>
#include <math.h>

typedef struct {
  int mantissa_bits, bias;
  uint16_t sign;     // the sign bit
  uint16_t largest;  // the largest finite magnitude
  uint16_t nan;      // equal to `sign` in types that give up negative zero for it
  bool has_infinity; // the magnitude after `largest`
} Format;

static const Format formats[DTYPE_COUNT] = {
    [DTYPE_F4E2M1] = {1, 1, 0x8, 0x7, 0x8, false},
    [DTYPE_F6E2M3] = {3, 1, 0x20, 0x1f, 0x20, false},
    [DTYPE_F6E3M2] = {2, 3, 0x20, 0x1f, 0x20, false},
    [DTYPE_F8E4M3FN] = {3, 7, 0x80, 0x7e, 0x7f, false},
    [DTYPE_F8E4M3FNUZ] = {3, 8, 0x80, 0x7f, 0x80, false},
    [DTYPE_F8E5M2] = {2, 15, 0x80, 0x7b, 0x7e, true},
    [DTYPE_F8E5M2FNUZ] = {2, 16, 0x80, 0x7f, 0x80, false},
    [DTYPE_F8E8M0] = {0, 127, 0, 0xfe, 0xff, false},
    [DTYPE_F16] = {10, 15, 0x8000, 0x7bff, 0x7e00, true},
    [DTYPE_BF16] = {7, 127, 0x8000, 0x7f7f, 0x7fc0, true},
};

static bool lacks_negative_zero(DType dtype) {
  return dtype == DTYPE_F8E4M3FNUZ || dtype == DTYPE_F8E5M2FNUZ;
}

// Whole models' weights are converted, for which ldexp is too slow.
static double power_of_two(int exponent) {
  union {
    uint64_t bits;
    double value;
  } power = {(uint64_t)(exponent + DBL_MAX_EXP - 1) << (DBL_MANT_DIG - 1)};
  return power.value;
}

double narrow_float_decode(DType dtype, uint16_t bits) {
  const Format *format = &formats[dtype];
  if (dtype == DTYPE_F8E8M0)
    return bits == format->nan ? NAN : ldexp(1, bits - format->bias);
  if (lacks_negative_zero(dtype) && bits == format->nan)
    return NAN;
  int magnitude = bits & (format->sign - 1);
  double sign = bits & format->sign ? -1 : 1;
  if (magnitude > format->largest)
    return format->has_infinity && magnitude == format->largest + 1 ? sign * INFINITY : NAN;
  int one = 1 << format->mantissa_bits;
  int exponent = magnitude >> format->mantissa_bits;
  int significand = (magnitude & (one - 1)) + (exponent ? one : 0);
  return sign * significand *
         power_of_two((exponent ? exponent : 1) - format->bias - format->mantissa_bits);
}

// f8e8m0 holds only powers of two: no sign, no zero and no subnormals.
static uint16_t encode_power_of_two(const Format *format, double value) {
  if (!isfinite(value))
    return format->nan;
  if (fabs(value) <= ldexp(1, -format->bias))
    return 0;
  int exponent = ilogb(value);
  int code = exponent + format->bias + (fabs(ldexp(value, -exponent)) >= 1.5);
  return code > format->largest ? format->nan : (uint16_t)code;
}

static int encode_magnitude(const Format *format, double magnitude) {
  if (isinf(magnitude))
    return format->largest + 1;
  int lowest = 1 - format->bias;
  int exponent = magnitude < power_of_two(lowest) ? lowest : ilogb(magnitude);
  // A significand that rounds up to 2 carries into the exponent by itself.
  int significand = (int)rint(magnitude * power_of_two(format->mantissa_bits - exponent));
  return ((exponent - lowest) << format->mantissa_bits) + significand;
}

uint16_t narrow_float_encode(DType dtype, double value) {
  const Format *format = &formats[dtype];
  if (dtype == DTYPE_F8E8M0)
    return encode_power_of_two(format, value);
  uint16_t sign = signbit(value) ? format->sign : 0;
  if (isnan(value))
    return format->nan | sign;
  int magnitude = encode_magnitude(format, fabs(value));
  if (magnitude > format->largest) {
    if (format->has_infinity)
      return (uint16_t)(sign | (format->largest + 1));
    return sign | (dtype_bits(dtype) < 8 ? format->largest : format->nan);
  }
  return magnitude == 0 && lacks_negative_zero(dtype) ? 0 : (uint16_t)(sign | magnitude);
}

double narrow_float_largest(DType dtype) {
  return narrow_float_decode(dtype, formats[dtype].largest);
}
