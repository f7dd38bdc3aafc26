// How a bottleneck is cut up for the cache and the threads.
//
// Channels go in chunks. Each chunk's expanded rows live in a ring that holds little more than one
// window's height, and the depthwise results of a band of rows are collected for the projection.
//
// Threads take rows, and then each expands the few rows at its edge again. On small images that
// would be much of the work, so there they take chunks, and the projection is a job of its own.
#pragma once

#include "runtime/steps/conv/bottleneck.h"
#include "runtime/steps/matrix/blocks.h"

typedef struct BottleneckPlan {
  Bottleneck stages;
  const MatrixKernels *matrix;
  const DepthwiseKernels *depthwise;
  int64_t units, chunks; // a chunk is a whole number of the matrix tile's widths
  int64_t turn_rows;     // the results that are made from one filling of the ring
  int64_t ring_rows, ring_floats;
  int64_t band_rows; // 0 unless each task projects its own rows
  int64_t row_parts, chunk_parts;
  size_t paired_bytes; // they come first in a thread's memory
  int64_t thread_floats;
  Blocks blocks; // of a projection that is a job of its own
} BottleneckPlan;

// The `bind` of a step whose state is a BottleneckPlan.
void bottleneck_bind(Step *step, const Machine *machine, Arena *arena);
