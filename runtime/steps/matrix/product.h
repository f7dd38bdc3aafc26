// Chooses among the plain, the paired and the 16-bit product, for a matmul or a direct conv step.
#pragma once

#include "runtime/steps/matrix/half_blocks.h"
#include "runtime/steps/matrix/paired_blocks.h"

typedef struct ProductPlan {
  const MatrixKernels *plain;
  const PairedKernels *paired; // if set, used unless zeros are skipped
  const HalfKernels *half;     // if set, always used
  const View *weights;
  Blocks blocks;
  size_t scratch_size; // of each thread, for `product_multiply`
  double least_zeros;  // see runtime/steps/matrix/zeros.h
} ProductPlan;

// Sets the step's flops. `columns` are those of one group, and `depth` that of one segment.
ProductPlan product_plan(Step *step, const BlockProblem *problem, int64_t columns, int64_t depth,
                         const Machine *machine);

// The step's variant, given those for the plain and the paired product on f32 weights.
const char *product_variant(const ProductPlan *plan, const char *plain, const char *paired);

// For a block whose weights start at `column` of the step's. `scratch` is aligned to 64 bytes.
void product_multiply(const ProductPlan *plan, const MatrixProduct *product, int64_t column,
                      void *scratch);
