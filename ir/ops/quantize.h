// Quantisation. Scales and zero points are operands, whether constant or computed.
#pragma once

#include "ir/attributes.h"

typedef enum {
  ROUNDING_HALF_EVEN,
  ROUNDING_HALF_AWAY,
  // Half away from zero; an integer operator that ends here uses TFLite's fixed-point multiplier.
  ROUNDING_FIXED_POINT,
} Rounding;
extern const char *const rounding_names[];

// quantize(x, scale, zero_point?) is saturate(round(x / scale) + zero_point), of type `to`.
// dequantize(x, scale, zero_point?) is (x - zero_point) * scale, of type `to`.
// scale and zero_point have one element, or are vectors along `axis`. With a `block_size` they have
// x's rank, and an entry for each block along `axis`.
typedef struct QuantizeAttributes {
  DType to;
  int64_t axis, block_size;
  Rounding rounding;
  bool overflow; // a narrow float overflows instead of saturating
} QuantizeAttributes;

enum { QUANTIZE_INPUT, QUANTIZE_SCALE, QUANTIZE_ZERO_POINT };

// clang-format off
#define QUANTIZE_OPERATORS(X) \
  X(QUANTIZE, quantize, quantize, 2, 3, 1, quantize, 0) \
  X(DEQUANTIZE, dequantize, quantize, 2, 3, 1, quantize, TRAIT_KEPT)
// clang-format on
