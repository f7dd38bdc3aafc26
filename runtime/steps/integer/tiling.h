// Runs an integer convolution in Cook-Toom tiles, where that is faster. See
// kernels/cpu/integer/winograd.h.
#pragma once

#include "kernels/cpu/integer/winograd.h"
#include "runtime/steps/integer/linear.h"

typedef struct IntegerTiling {
  const IntegerWinogradKernels *kernels;
  IntegerWinograd winograd;
  int64_t tiles[2], blocks[2]; // of one image, down and across
  int64_t column_shares;       // each thread mostly stays within one
  int64_t panels;
  bool shared;
  size_t held_offset; // in the scratch
  double gain;        // over the plain product on widened bytes; 0 if there is none
} IntegerTiling;

// Adds its needs to those of a step that is bound as a plain product.
void integer_tiling_bind(IntegerTiling *tiling, Step *step, const Machine *machine, Arena *arena);

void integer_tiling_run(const IntegerTiling *tiling, const IntegerRun *run);
