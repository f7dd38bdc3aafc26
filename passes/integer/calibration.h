// How the pass quantize-model learns the ranges of values.
#pragma once

#include "ir/module.h"

typedef struct Range {
  double low, high;
  double *means; // NULL, or one for each index of the last axis, of a value with several axes
} Range;

typedef struct Calibration {
  // Runs the module on every sample, and fills the ranges of some f32 values. They start as zeros.
  Status (*measure)(const struct Calibration *calibration, Module *module, Value *const *values,
                    int count, Range *ranges);
} Calibration;
