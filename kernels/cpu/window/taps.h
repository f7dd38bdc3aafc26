// Combines runs of floats from a list of places: the inner loops of pooling and resizing.
#pragma once

#include "kernels/cpu/isa.h"

#include <stdint.h>

// Pixel p of the target combines the pixels at `source + p * source_stride + offsets[t]`.
typedef struct PoolRow {
  const float *source;
  float *target;
  int64_t pixels, channels, source_stride, target_stride;
  const int64_t *offsets;
  int64_t taps; // may be 0
  float scale;  // of a sum
} PoolRow;

// Cell c of the dense target is the sum of `weights[t]` times the `length` floats at
// `source + offsets[t]`, for t from `firsts[c]` to `firsts[c + 1] - 1`.
typedef struct BlendTaps {
  const int64_t *firsts, *offsets;
  const float *weights;
} BlendTaps;

#define BLENDED_ROWS 4

typedef struct TapKernels {
  void (*maximum)(const PoolRow *row);
  // The first of the pixels that hold each maximum, or -1. The source is dense, its stride and the
  // offsets count pixels, and there are at most INT32_MAX of those. The row's own target is not
  // used.
  void (*locate_maximum)(const PoolRow *row, int64_t *target);
  void (*sum)(const PoolRow *row);
  void (*blend)(BlendTaps taps, int64_t cells, int64_t length, const float *source, float *target);
  // The same with a length of 1, for BLENDED_ROWS rows of the source at once.
  void (*blend_rows)(BlendTaps taps, int64_t cells, const float *source, int64_t source_stride,
                     float *target);
} TapKernels;

ISA_DECLARE(TapKernels, tap_kernels);
