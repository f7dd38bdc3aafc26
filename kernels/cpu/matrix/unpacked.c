#include "kernels/cpu/matrix/unpacked.h"

#include "kernels/cpu/vector/lines.h"

// Sums are gathered for this many columns at a time.
#define CHUNK 512
// The weights that every row passes over before the next come in, few enough for the nearest cache.
#define BAND 16

typedef float Sums[UNPACKED_MOST_ROWS][CHUNK];

INLINE void dot_columns(int columns, const float *input, const float *weights, int64_t stride,
                        int64_t depth, float *target) {
  Vector sums[4] = {{0}};
  int64_t k = 0;
  for (; k + LANES <= depth; k += LANES) {
    UNROLL
    for (int j = 0; j < columns; j++)
      sums[j] += vector_load(input + k) * vector_load(weights + j * stride + k);
  }
  int rest = (int)(depth - k);
  UNROLL
  for (int j = 0; j < columns; j++) {
    if (rest)
      sums[j] +=
          vector_load_part(input + k, rest) * vector_load_part(weights + j * stride + k, rest);
    target[j] = fold_lanes(FOLD_SUM, sums[j]);
  }
}

// Each column is dense.
static void sum_by_columns(const MatrixProduct *chunk, int64_t stride, Sums sums) {
  for (int64_t column = 0, width; column < chunk->columns; column += width) {
    width = chunk->columns - column >= 4 ? 4 : 1;
    const float *weights = chunk->weights + column * stride;
    for (int64_t row = 0; row < chunk->rows; row++) {
      const float *input = chunk->input + row * chunk->input_stride;
      if (width == 4)
        dot_columns(4, input, weights, stride, chunk->depth, &sums[row][column]);
      else
        dot_columns(1, input, weights, stride, chunk->depth, &sums[row][column]);
    }
  }
}

INLINE void add_band(int vectors, int lanes, const float *input, const float *weights,
                     int64_t stride, int64_t depth, float *target) {
  Vector sums[8] = {{0}};
  for (int64_t k = 0; k < depth; k++) {
    UNROLL
    for (int j = 0; j < vectors; j++)
      sums[j] += input[k] * vector_load_some(weights + k * stride + j * LANES, lanes);
  }
  UNROLL
  for (int j = 0; j < vectors; j++)
    vector_store(target + j * LANES, vector_load(target + j * LANES) + sums[j]);
}

// Each step of depth is dense.
static void sum_by_bands(const MatrixProduct *chunk, int64_t stride, Sums sums) {
  int64_t columns = chunk->columns;
  for (int64_t row = 0; row < chunk->rows; row++)
    memset(sums[row], 0, (size_t)round_up(columns, LANES) * sizeof(float));
  for (int64_t k = 0; k < chunk->depth; k += BAND) {
    int64_t depth = min_int(chunk->depth - k, BAND);
    const float *weights = chunk->weights + k * stride;
    for (int64_t row = 0; row < chunk->rows; row++) {
      const float *input = chunk->input + row * chunk->input_stride + k;
      int64_t i = 0;
      for (; i + 8 * LANES <= columns; i += 8 * LANES)
        add_band(8, LANES, input, weights + i, stride, depth, &sums[row][i]);
      for (; i + 4 * LANES <= columns; i += 4 * LANES)
        add_band(4, LANES, input, weights + i, stride, depth, &sums[row][i]);
      for (; i < columns; i += LANES)
        add_band(1, (int)min_int(columns - i, LANES), input, weights + i, stride, depth,
                 &sums[row][i]);
    }
  }
}

static void multiply(const MatrixProduct *product, int64_t depth_stride, int64_t column_stride) {
  Sums sums;
  MatrixProduct chunk = *product;
  for (int64_t row = 0; row < product->rows; row += UNPACKED_MOST_ROWS) {
    chunk.rows = min_int(product->rows - row, UNPACKED_MOST_ROWS);
    chunk.input = product->input + row * product->input_stride;
    for (int64_t column = 0; column < product->columns; column += CHUNK) {
      chunk.columns = min_int(product->columns - column, CHUNK);
      chunk.weights = product->weights + column * column_stride;
      if (column_stride == 1)
        sum_by_bands(&chunk, depth_stride, sums);
      else
        sum_by_columns(&chunk, column_stride, sums);
      Epilogue epilogue = epilogue_at(&product->epilogue, row, column);
      ISA_NAME(matrix_kernels)
          .finish(&epilogue, sums[0], CHUNK,
                  product->result + row * product->result_stride + column, product->result_stride,
                  chunk.rows, chunk.columns);
    }
  }
}

const UnpackedKernels ISA_NAME(unpacked_kernels) = {multiply};
