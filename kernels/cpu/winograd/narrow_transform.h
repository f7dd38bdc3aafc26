// The weights' half of a Cook-Toom convolution (ir/interpolation.h), done in each run. Narrow taps
// then stay small in memory, and the transform does not amplify their rounding.
#pragma once

#include "kernels/cpu/matrix/matrix.h"

#define TRANSFORM_AXES 3
// The floats of each tap that are transformed at once.
#define TRANSFORM_FLOATS ((int64_t)32 * PANEL_WIDTH)

typedef struct TapTerm {
  int64_t tap;
  float factor;
} TapTerm;

// One value along one axis: a sum of taps, and its share of the offset in a transformed panel.
typedef struct TapSum {
  const TapTerm *terms;
  int count;
  int64_t offset;
} TapSum;

typedef struct TapTransform {
  struct {
    const TapSum *sums;
    int64_t values, taps;
  } axes[TRANSFORM_AXES];
  int64_t channels;
} TapTransform;

typedef struct TransformKernels {
  // Transforms one panel. `scratch` has TRANSFORM_FLOATS floats for three times all the taps.
  void (*transform)(const TapTransform *transform, const PanelWeights *weights, int64_t panel,
                    float *target, float *scratch);
} TransformKernels;

ISA_DECLARE(TransformKernels, transform_kernels);
