// A depthwise convolution with the pointwise one before it (expand), after it (project), or both.
// The image goes through all of them a few rows at a time, so what lies between stays in the cache.
#pragma once

#include "kernels/cpu/paired/paired.h"
#include "runtime/step.h"
#include "runtime/steps/conv/depthwise.h"

typedef struct Pointwise {
  const float *weights; // NULL if there is no such stage
  int64_t depth, columns;
  Epilogue epilogue;
  const Tensor *packed;
  double least_zeros;          // see runtime/steps/matrix/zeros.h
  const PairedKernels *paired; // if set, used unless zeros are skipped
  WeightNorms norms;
} Pointwise;

typedef struct Bottleneck {
  Pointwise expand, project;
  Depthwise depthwise; // without its input and result
  int64_t images;
  int residual; // the operand that project adds, or -1; the input is operand 0
} Bottleneck;

// False unless the step is a fusion of such convolutions, with the packings that they take alone.
bool bottleneck_read(const Step *step, Bottleneck *bottleneck);
