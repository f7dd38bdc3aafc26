// The matrix product for a small depth, where starting and ending a tile is much of the work. It
// does without MatrixKernels' segments and strips, and gives the same bits.
#pragma once

#include "kernels/cpu/matrix/matrix.h"

#define SHALLOW_DEPTH 256

typedef struct ShallowKernels {
  // The product has f32 weights, no segments, and a depth of at most SHALLOW_DEPTH. Step k of a row
  // is `offsets[k]` floats from its start, or k if `offsets` is NULL.
  void (*multiply)(const MatrixProduct *product, const int64_t *offsets);
} ShallowKernels;

ISA_DECLARE(ShallowKernels, shallow_kernels);
