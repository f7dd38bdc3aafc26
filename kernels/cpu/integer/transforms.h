// The transforms of winograd.h. In 16 bits, each four channels are in the order 0, 2, 1, 3.
#pragma once

#include "kernels/cpu/integer/tile.h"
#include "kernels/cpu/integer/winograd.h"

// Strides are in elements. `rows` are those of the axis that is transformed first, or not at all.
typedef struct InputTransform {
  const Element *source;
  int64_t row_stride, cell_stride;
  bool has_rows;
  int64_t channels; // it reads and writes whole vectors
  Element *target;
  int64_t point_stride;
} InputTransform;

// Of one tile, less SIGNED_FLIP.
void ISA_NAME(integer_transform_input)(const InputTransform *given);

// One row of points, for some channels of one phase of a panel.
typedef struct WeightTransform {
  const int8_t *source;
  int64_t row_stride, cell_stride; // from tap to tap
  int64_t rows, cells;             // the taps that there are
  int64_t row_point;               // 0 without rows
  bool has_last_row, has_last_cell;
  int64_t units;
  const int32_t *zeros; // of the columns; may be NULL
  Element *target;      // as the tile reads weights
  int64_t point_stride;
} WeightTransform;

void ISA_NAME(integer_transform_weights)(const WeightTransform *transform);

// Turns six points into 3 to 5 results, for `count` rows of PANEL_WIDTH sums.
typedef struct SumTransform {
  const int32_t *source; // its rows are dense
  int64_t point_stride, count, results;
  int32_t *target; // may be the source
  int64_t result_stride, row_stride;
  int divided_axes; // 0 leaves the results multiplied by the divisor
  bool accumulates;
} SumTransform;

void ISA_NAME(integer_transform_sums)(const SumTransform *transform);
