// The parts of the matrix product that read weights narrower than f32.
#pragma once

#include "kernels/cpu/matrix/matrix.h"

// Converts `depth` steps of the panel that holds element `index`, from that element on.
void ISA_NAME(narrow_widen)(const PanelWeights *weights, int64_t index, int64_t depth,
                            float *panel);

// The sums of at most NARROW_ROWS rows from `row` on, with NARROW_COLUMNS columns from `column` on.
// The weights are converted in registers, so they are read from memory at their own size.
#define NARROW_ROWS 2
#define NARROW_COLUMNS 32
void ISA_NAME(narrow_sums)(const MatrixProduct *product, int64_t row, int64_t column,
                           float sums[NARROW_ROWS][NARROW_COLUMNS]);
