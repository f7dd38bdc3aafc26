// The Cook-Toom transforms along one axis, each specialised for its number of points.
#pragma once

#include "kernels/cpu/matrix/epilogue.h"
#include "kernels/cpu/winograd/points.h"

#include <stdbool.h>

// Transforms `lines` lines, each of cells with `channels` floats. Distances count floats.
typedef struct LinePass {
  const float *source; // at cell `begin`
  int64_t source_step, source_line;
  float *target;
  int64_t target_step, target_line;
  int64_t lines, channels;
  // The input transform reads the cells from `begin` to `end`, and takes the others from `zeros`.
  // The result transform writes the cells up to `end`, of the `tile` that it could.
  int begin, end, tile;
  const float *zeros;
} LinePass;

// Only the image and the result are accessed to the exact channel; all else in whole vectors.
typedef struct LineTransforms {
  void (*input)(const LinePass *pass);
  void (*result)(const LinePass *pass);
  // With the epilogue, whose residual has cells `residual_stride` apart and lines `residual_line`.
  // False if a sum was not finite.
  bool (*final_result)(const LinePass *pass, const Epilogue *epilogue, int64_t residual_line);
} LineTransforms;

// By the number of points, from 3.
extern const LineTransforms ISA_NAME(line_transforms)[WINOGRAD_MOST_POINTS + 1];
