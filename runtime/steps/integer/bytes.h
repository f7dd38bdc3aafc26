// The quantisation parameters of ir/ops/integer.h, as the kernels take them.
#pragma once

#include "ir/ops.h"
#include "kernels/cpu/integer/integer.h"

static inline uint8_t byte_flip(DType dtype) {
  return dtype == DTYPE_I8 ? SIGNED_FLIP : 0;
}

static inline ByteTerm byte_term(DType dtype, IntegerTerm term) {
  return (ByteTerm){byte_flip(dtype), (int32_t)term.zero_point + byte_flip(dtype),
                    (float)term.scale};
}

static inline ByteResult byte_result(IntegerResult result) {
  return (ByteResult){(int32_t)result.zero_point, (int32_t)(result.low - result.zero_point),
                      (int32_t)(result.high - result.zero_point),
                      result.rounding != ROUNDING_HALF_EVEN};
}

// For a result that may take any value of its type.
static inline ByteResult byte_result_unclipped(DType dtype, Rounding rounding, int64_t zero_point) {
  return byte_result(
      (IntegerResult){dtype, rounding, zero_point, dtype_lowest(dtype), dtype_highest(dtype)});
}

// Rows that are `stride` bytes apart, with one zero point. The caller sets that, and the flip.
static inline ByteWindows byte_matrix(const void *data, int64_t rows, int64_t stride,
                                      int64_t depth) {
  DepthwiseAxis single = {1, 1, 1, 1, 1};
  return (ByteWindows){
      .is_matrix = true,
      .axes = {single, single, {rows, rows, 1, 1, 1}},
      .strides = {0, 0, stride},
      .channels = depth,
      .data = data,
      .end = (const uint8_t *)data + (rows - 1) * stride + depth,
      .entry_rows = rows,
  };
}
