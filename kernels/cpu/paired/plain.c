#include "kernels/cpu/paired/plain.h"

#include "kernels/cpu/matrix/epilogue_vector.h"
#include "kernels/cpu/paired/scales.h"

void multiply_plainly(const MatrixProduct *block, Span rows, int64_t column, int64_t most_columns) {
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

void multiply_plain_rows(const MatrixProduct *block, const bool *is_plain, int64_t column,
                         int64_t most_columns) {
  for (int64_t row = 0; row < block->rows; row++) {
    int64_t first = row;
    while (row < block->rows && is_plain[row])
      row++;
    if (row > first)
      multiply_plainly(block, (Span){first, row}, column, most_columns);
  }
}

// The columns are brought side by side, and multiplied along the depth.
static void multiply_scattered(const MatrixProduct *block, const int64_t *columns, int count,
                               const bool *is_plain, PlainColumns *scratch) {
  float bias[DOT_COLUMNS];
  memset(scratch->weights, 0, (size_t)block->depth * sizeof *scratch->weights);
  for (int i = 0; i < count; i++) {
    const float *source =
        block->weights + columns[i] / PANEL_WIDTH * block->panel_stride + columns[i] % PANEL_WIDTH;
    for (int64_t k = 0; k < block->depth; k++)
      scratch->weights[k][i] = source[k * PANEL_WIDTH];
    bias[i] = block->epilogue.bias ? block->epilogue.bias[columns[i]] : 0;
  }
  MatrixProduct part = *block;
  part.columns = count;
  part.has_few_columns = true;
  part.weights = scratch->weights[0];
  part.next_weights = NULL;
  part.result = scratch->sums[0];
  part.result_stride = DOT_COLUMNS;
  part.epilogue = (Epilogue){.bias = bias};
  ISA_NAME(matrix_kernels).multiply(&part);
  Epilogue epilogue = block->epilogue;
  Clamp clamp = epilogue_clamp(&epilogue);
  for (int64_t row = 0; row < block->rows; row++) {
    float *result = block->result + row * block->result_stride;
    for (int i = 0; i < count && !is_plain[row]; i++) {
      float sum = scratch->sums[row][i];
      if (epilogue.residual)
        sum += epilogue.residual[row * epilogue.residual_stride + columns[i]];
      result[columns[i]] = clamp_apply(clamp, vector_splat(sum))[0];
    }
  }
}

void multiply_plain_columns(const MatrixProduct *block, const float *norms, int64_t end,
                            const bool *is_plain, PlainColumns *scratch) {
  int64_t columns[DOT_COLUMNS];
  int count = 0;
  for (int64_t first = 0; first < end; first += LANES) {
    IntVector plain = is_plain_column(vector_load_some(norms + first, end - first));
    for (int lane = 0; vector_any(plain) && lane < LANES; lane++) {
      if (plain[lane])
        columns[count++] = first + lane;
      if (count == DOT_COLUMNS) {
        multiply_scattered(block, columns, count, is_plain, scratch);
        count = 0;
      }
    }
  }
  if (count)
    multiply_scattered(block, columns, count, is_plain, scratch);
}
