// Matrix products of f64, and of 32-bit and 64-bit integers, which wrap.
#pragma once

#include "kernels/cpu/isa.h"

#include <stdint.h>

#define TYPED_TILE_ROWS 6

// Any number of rows, times one panel of weights. Strides count elements.
typedef struct TypedProduct {
  const void *input;
  int64_t rows, depth, row_stride, depth_stride;
  const void *weights; // every row of it is read in the panel's whole width
  int64_t weight_stride;
  const void *ahead; // the first tile fetches a line from here on at each step of depth
  int64_t ahead_stride;
  const void *bias; // or NULL
  void *result;
  int64_t columns, result_stride;
} TypedProduct;

typedef void (*TypedMultiply)(const TypedProduct *product);

typedef struct TypedKernels {
  int64_t panel_bytes; // in each row of a panel
  TypedMultiply doubles, words, longs;
} TypedKernels;

ISA_DECLARE(TypedKernels, typed_kernels);
