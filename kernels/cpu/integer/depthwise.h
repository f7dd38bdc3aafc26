// Depthwise convolution of bytes. Input rows are arranged in cells, each with the pixels of a few
// neighbouring taps side by side, so that one instruction multiplies and adds them.
#pragma once

#include "kernels/cpu/integer/integer.h"

#define MOST_DEPTHWISE_TAPS 256
// A kernel's cells are padded with zeros to a multiple of this.
#define CELL_MULTIPLE 3

typedef struct IntegerDepthwise {
  // [channels / PANEL_WIDTH][cells][PANEL_WIDTH][cell_taps], less their zero points.
  const void *weights;
  const int32_t *column_sums;
  int64_t row_cells, cells; // of the kernel
  // An arranged row has `runs` runs of `run_cells` cells that start `step` pixels apart. There is
  // one that all the kernel's cells share, or one for each of them.
  int64_t runs, run_cells, step;
  int64_t result_step, cell_step; // in the row, to the next result and the kernel's next cell
  int64_t ring_rows;              // a power of two
  int64_t band_rows;              // of the result, finished at once
  bool is_shared;                 // by threads, so that another core may hold the memory
} IntegerDepthwise;

typedef struct IntegerDepthwiseKernels {
  int64_t cell_taps, element_bytes;
  size_t (*scratch_size)(const IntegerDepthwise *depthwise, const ByteWindows *input);
  // The block is whole lines of one image, and starts at a panel.
  void (*convolve)(const IntegerDepthwise *depthwise, const IntegerBlock *block, void *scratch);
} IntegerDepthwiseKernels;

// For a single tap without stride or padding, on pixels that are evenly spaced over all images.
ISA_DECLARE(IntegerDepthwiseKernels, integer_scaling_kernels);
