// Shares a Cook-Toom convolution among threads, in one of two ways.
//
// Usually a thread takes a block of tiles and columns through all three stages in its own cache.
// Threads with the same tiles then repeat their transform, and threads with the same columns each
// read those weights. With many threads and few tiles that costs too much, and the work is staged:
// all transform the input, then all share out the points, then all transform the sums.
#pragma once

#include "kernels/cpu/winograd/winograd.h"
#include "runtime/steps/conv/weights.h"
#include "runtime/steps/matrix/blocks.h"

// The time of transforming one float.
#define WINOGRAD_TRANSFORM_NANOSECONDS 0.3

typedef struct WinogradSplit {
  bool is_staged;
  // Rows are tiles. If staged, batches are positions, and columns are cut every WINOGRAD_COLUMNS.
  Blocks blocks;
  int64_t pass_columns; // the most whose sums a thread holds at once
} WinogradSplit;

WinogradSplit winograd_split(const Winograd *plan, const ConvWeights *weights, int64_t tiles,
                             bool may_stage, const Machine *machine);
