// The epilogue of a matmul, conv or conv_transpose step, from the operands of ir/ops/linear.h.
// The result and the residual have LAYOUT_ROWS.
#pragma once

#include "kernels/cpu/matrix/epilogue.h"
#include "runtime/step.h"

// True if everything is f32, the kernels have the activation, and the residual does not widen a
// product of `product_count` elements.
bool linear_accepts(const Step *step, int64_t product_count);

typedef struct Linear {
  Curve curve;
  bool expands_residual; // it is broadcast in a way that no row stride describes
  size_t residual_offset;
} Linear;

// Reserves scratch if it needs any.
Linear linear_bind(Step *step);

// For the whole result. Call it once in each run, before anything is written.
Epilogue linear_epilogue(const Linear *linear, const Step *step, const StepContext *context);
