#include "kernels/cpu/window/groups.h"

#include "kernels/cpu/matrix/epilogue_vector.h"
#include "kernels/cpu/matrix/tile.h"

// Gives each lane the k-th channel of its group, where `pixel` is at the first lane's group.
INLINE Vector group_factors(int width, const float *pixel, int count, int k) {
  if (width > LANES || (width == LANES && LANES > 4))
    return vector_splat(pixel[k]);
  Vector channels = vector_load_some(pixel, count);
  IntVector lanes = {0};
  UNROLL
  for (int lane = 0; lane < LANES; lane++)
    lanes[lane] = (lane & -width) + k;
#if defined(BUILD_AVX512)
  return _mm512_permutexvar_ps((__m512i)lanes, channels);
#elif defined(BUILD_AVX2)
  return _mm256_permutevar_ps(channels, (__m256i)lanes);
#else
  Vector factors = channels;
  UNROLL
  for (int lane = 0; lane < LANES; lane++)
    factors[lane] = channels[lanes[lane]];
  return factors;
#endif
}

// One vector of columns, for `rows` rows from `first_row` on.
INLINE void multiply_tile(int width, int rows, const MatrixProduct *product, int64_t first_row,
                          int64_t column, int count) {
  const float *weights = product->weights + panel_offset(column, product->panel_stride);
  const float *const *table = product->segment_table + first_row;
  int64_t offset = (product->segment_offset + column) & -width;
  // With registers to spare, odd steps have sums of their own, which halves the wait for each.
  int chains = VECTOR_REGISTERS == 32 || width >= LANES ? 2 : 1;
  Vector sums[2][TILE_ROWS] = {0};
  UNROLL
  for (int row = 0; row < rows; row++)
    sums[0][row] = epilogue_bias(&product->epilogue, column, count);
  for (int64_t segment = 0; segment < product->segments; segment++, table += product->rows) {
    const float *pixels[TILE_ROWS];
    UNROLL
    for (int row = 0; row < rows; row++)
      pixels[row] = opaque(table[row] + offset);
    UNROLL
    for (int k = 0; k < width; k++, weights += PANEL_WIDTH) {
      Vector weight = vector_load(weights);
      UNROLL
      for (int row = 0; row < rows; row++)
        sums[k % chains][row] =
            add_product(sums[k % chains][row], weight, group_factors(width, pixels[row], count, k));
    }
  }
  Clamp clamp = epilogue_clamp(&product->epilogue);
  UNROLL
  for (int row = 0; row < rows; row++)
    vector_store_some(product->result + (first_row + row) * product->result_stride + column,
                      epilogue_after_bias(&product->epilogue, clamp,
                                          chains == 2 ? sums[0][row] + sums[1][row] : sums[0][row],
                                          first_row + row, column, count),
                      count);
}

INLINE void multiply_rows(int width, int rows, const MatrixProduct *product, int64_t first_row) {
  int64_t column = 0;
  for (; column + LANES <= product->columns; column += LANES)
    multiply_tile(width, rows, product, first_row, column, LANES);
  for (int row = 0; column < product->columns && row < rows; row++)
    multiply_tile(width, 1, product, first_row + row, column, (int)(product->columns - column));
}

INLINE void multiply_groups(int width, MatrixProduct product) {
  int64_t row = 0;
  for (; row + TILE_ROWS <= product.rows; row += TILE_ROWS)
    multiply_rows(width, TILE_ROWS, &product, row);
  for (; row < product.rows; row++)
    multiply_rows(width, 1, &product, row);
}

static void multiply(const MatrixProduct *product) {
  if (product->depth == 2)
    multiply_groups(2, *product);
  else if (product->depth == 4)
    multiply_groups(4, *product);
  else
    multiply_groups(8, *product);
  epilogue_finish(&product->epilogue, product->result, product->result_stride, product->rows,
                  product->columns);
}

const GroupKernels ISA_NAME(group_kernels) = {multiply};
