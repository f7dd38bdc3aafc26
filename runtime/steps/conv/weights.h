// The weights of a direct conv or conv_transpose step, in the panels of `conv_packing`.
#pragma once

#include "runtime/steps/conv/windows.h"
#include "runtime/steps/matrix/blocks.h"

typedef struct ConvWeights {
  const MatrixKernels *kernels;
  int64_t groups, columns, channels, taps;
  int64_t padded_columns; // of a group
  size_t scratch_offset;  // where weights that are not constants are packed in each run
} ConvWeights;

// True if the weights are plain, or packed by `conv_packing`.
bool conv_weights_are_direct(const Step *step);

ConvWeights conv_weights_bind(Step *step, const ConvShape *shape, const Machine *machine);

// For a product of `rows` rows in all. Packs the weights if they are plain.
PanelWeights conv_weights_panels(const ConvWeights *weights, const Step *step, int64_t rows,
                                 const StepContext *context);

// A product whose columns are those of all the groups, each padded to whole panels.
BlockProblem conv_weights_problem(const ConvWeights *weights, const Windows *windows);

// The columns of one group.
typedef struct GroupColumns {
  int64_t group;
  int64_t first, count; // among the result's channels
  int64_t next;         // the padded column after them
} GroupColumns;

// From padded column `column` to the end of its group, or to `end`.
GroupColumns conv_weights_columns(const ConvWeights *weights, int64_t column, int64_t end);
