// The matrix product for so few rows that packing the weights would take longer than using them.
#pragma once

#include "kernels/cpu/matrix/matrix.h"

// Beyond this, packing pays.
#define UNPACKED_MOST_ROWS 4

typedef struct UnpackedKernels {
  // The weights are `product->weights[k * depth_stride + column * column_stride]`, and one of the
  // two strides is 1. There is no segment table. No split by columns changes a bit of the result.
  void (*multiply)(const MatrixProduct *product, int64_t depth_stride, int64_t column_stride);
} UnpackedKernels;

ISA_DECLARE(UnpackedKernels, unpacked_kernels);
