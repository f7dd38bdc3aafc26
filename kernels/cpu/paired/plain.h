// What the paired products do with the rows and columns that they cannot pair. Blocks have one
// segment, and no curve but a clip is applied.
#pragma once

#include "kernels/cpu/matrix/strip.h"
#include "kernels/cpu/paired/paired.h"
#include "kernels/cpu/window/span.h"

#define multiply_plainly ISA_NAME(multiply_plainly)
#define multiply_plain_rows ISA_NAME(multiply_plain_rows)
#define multiply_plain_columns ISA_NAME(multiply_plain_columns)

// For at most `most_columns` from a panel on.
void multiply_plainly(const MatrixProduct *block, Span rows, int64_t column, int64_t most_columns);

// The same for the rows that are marked.
void multiply_plain_rows(const MatrixProduct *block, const bool *is_plain, int64_t column,
                         int64_t most_columns);

typedef struct PlainColumns {
  _Alignas(64) float weights[PAIRED_STRIP_DEPTH][PANEL_WIDTH];
  float sums[PAIRED_MOST_ROWS][DOT_COLUMNS];
} PlainColumns;

// For the columns before `end` whose norms are out of range, in the rows that are not marked.
void multiply_plain_columns(const MatrixProduct *block, const float *norms, int64_t end,
                            const bool *is_plain, PlainColumns *scratch);
