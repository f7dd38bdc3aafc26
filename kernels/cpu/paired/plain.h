// What both paired products do with the rows and columns that they cannot pair.
#pragma once

#include "kernels/cpu/matrix/matrix.h"
#include "kernels/cpu/window/span.h"

// For at most `most_columns` from a panel on, in a block of one segment. It applies no curve but a
// clip.
static __attribute__((noinline)) void multiply_plainly(const MatrixProduct *block, Span rows,
                                                       int64_t column, int64_t most_columns) {
  MatrixProduct part = *block;
  part.rows = span_length(rows);
  part.columns = min_int(block->columns - column, most_columns);
  if (part.segment_table)
    part.segment_table += rows.begin;
  else
    part.input += rows.begin * part.input_stride;
  part.weights += column / PANEL_WIDTH * part.panel_stride;
  if (column + part.columns < block->columns)
    part.next_weights = part.weights + part.columns / PANEL_WIDTH * part.panel_stride;
  part.result += rows.begin * part.result_stride + column;
  part.epilogue = epilogue_at(&block->epilogue, rows.begin, column);
  if (epilogue_needs_finish(&part.epilogue))
    part.epilogue.curve.kind = CURVE_IDENTITY;
  ISA_NAME(matrix_kernels).multiply(&part);
}
