// What every matrix and convolution kernel does to its sums: curve(sum + bias + residual).
// kernels/cpu/matrix/epilogue_vector.h applies it.
#pragma once

#include "kernels/cpu/elementwise/activation.h"

#include <stddef.h>

// Results are rows of columns (pixels of channels). A zeroed epilogue does nothing.
typedef struct Epilogue {
  const float *bias;       // one for each column, or NULL
  const float *residual;   // rows like the result's, or NULL; it may be the result itself
  int64_t residual_stride; // between rows; may be 0
  Curve curve;
} Epilogue;

// The epilogue of the block that starts at this row and column.
static inline Epilogue epilogue_at(const Epilogue *epilogue, int64_t row, int64_t column) {
  Epilogue moved = *epilogue;
  if (moved.bias)
    moved.bias += column;
  if (moved.residual)
    moved.residual += row * moved.residual_stride + column;
  return moved;
}

// True for a curve that kernels do not apply in registers, but in a pass over what they stored.
static inline bool epilogue_needs_finish(const Epilogue *epilogue) {
  return epilogue->curve.kind != CURVE_IDENTITY && epilogue->curve.kind != CURVE_CLIP;
}
