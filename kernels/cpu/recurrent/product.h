// The matrix product of a recurrent step with few sequences. It is short and bound by reading its
// weights, so it does without the general product's set-up, and fetches every line ahead.
#pragma once

#include "kernels/cpu/matrix/matrix.h"

#define MOST_GATES 4
#define MOST_ACCUMULATED_ROWS 4

typedef struct RecurrentProductKernels {
  // result += input weights, for one whole panel of each gate. It has no epilogue, and prefetches
  // only if there are `next_weights`.
  void (*accumulate)(const MatrixProduct *product);
} RecurrentProductKernels;

ISA_DECLARE(RecurrentProductKernels, recurrent_product_kernels);
