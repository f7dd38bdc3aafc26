// Where a Cook-Toom convolution finds its transformed weights. The compiler has transformed f32
// ones. Narrow ones are transformed in each run: all beforehand if that is little and they are used
// several times, otherwise by each thread just before it needs them.
#pragma once

#include "ir/interpolation.h"
#include "kernels/cpu/winograd/narrow_transform.h"
#include "kernels/cpu/winograd/winograd.h"
#include "runtime/step.h"
#include "runtime/steps/matrix/blocks.h"

typedef struct WinogradWeights {
  PanelWeights stored;
  const TransformKernels *kernels; // NULL if there is nothing to do
  TapTransform transform;
  int64_t panels, depth; // once transformed
  int64_t most_columns;  // in a WinogradBlock
  bool is_shared;
  size_t shared_offset, private_offset;
} WinogradWeights;

WinogradWeights winograd_weights_bind(Step *step, const Interpolation *interpolation,
                                      const Blocks *blocks, const Machine *machine, Arena *arena);

// Adds to the step's private size.
void winograd_weights_reserve(WinogradWeights *weights, Step *step);

// Call it once in each run, before the blocks.
void winograd_weights_prepare(const WinogradWeights *weights, const StepContext *context);

// Sets the weights of a block whose columns start at `column`, and those to fetch from `next` on.
void winograd_weights_point(const WinogradWeights *weights, const StepContext *context, int thread,
                            int64_t column, int64_t next, WinogradBlock *block);
