// Convolution in which each channel has one filter of its own, on one image and one thread.
#pragma once

#include "kernels/cpu/matrix/matrix.h"
#include "kernels/cpu/window/span.h"

typedef struct DepthwiseAxis {
  int64_t input, output, kernel, stride, dilation, pad_start;
} DepthwiseAxis;

// Strides count floats.
typedef struct Depthwise {
  DepthwiseAxis y, x;
  int64_t channels;
  // The input may be a ring, in which row r is stored as row r % stored_rows.
  const float *input;
  int64_t stored_rows, row_stride, pixel_stride;
  const float *weights; // [channels / PANEL_WIDTH][y.kernel][x.kernel][PANEL_WIDTH]
  // Both are at column 0 of the first row that is asked for. Their rows are pixels.
  float *result;
  Epilogue epilogue;
  int64_t result_stride;
} Depthwise;

typedef struct DepthwiseKernels {
  int64_t lanes; // it is fastest on a multiple of this many channels
  // How the rows, and the channels at multiples of PANEL_WIDTH, are split does not change a bit.
  void (*convolve)(const Depthwise *depthwise, Span rows, Span columns);
} DepthwiseKernels;

ISA_DECLARE(DepthwiseKernels, depthwise_kernels);
