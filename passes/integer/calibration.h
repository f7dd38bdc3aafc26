// How the pass quantize-model learns the ranges of values.
#pragma once

#include "ir/module.h"

typedef struct Range {
  double low, high;
} Range;

typedef struct Calibration {
  // Runs the module on every sample, and widens the range of each of its f32 values.
  Status (*measure)(const struct Calibration *calibration, Module *module, Value *const *values,
                    int count, Range *ranges);
} Calibration;
