#include "kernels/cpu/window/groups.h"

#include "kernels/cpu/matrix/epilogue_vector.h"
#include "kernels/cpu/matrix/tile.h"
#include "kernels/cpu/vector/quad.h"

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

typedef Vector Sums[2][TILE_ROWS];

// With registers to spare, odd steps have sums of their own, which halves the wait for each.
INLINE void add_segment(int width, int rows, Sums sums, const float *const *pixels,
                        const float *weights, int count) {
  int chains = VECTOR_REGISTERS == 32 || width >= LANES ? 2 : 1;
  UNROLL
  for (int k = 0; k < width; k++) {
    Vector weight = vector_load(weights + k * PANEL_WIDTH);
    UNROLL
    for (int row = 0; row < rows; row++)
      sums[k % chains][row] =
          add_product(sums[k % chains][row], weight, group_factors(width, pixels[row], count, k));
  }
}

// Each even or each odd channel twice. GCC would spend a shuffle on that.
INLINE Vector load_doubled(const float *pixel, int count, bool odd) {
#if defined(BUILD_AVX512) || defined(BUILD_AVX2)
  if (count == LANES) {
    Vector doubled;
    if (odd)
      __asm__ volatile("vmovshdup %1, %0" : "=v"(doubled) : "m"(*(const UnalignedVector *)pixel));
    else
      __asm__ volatile("vmovsldup %1, %0" : "=v"(doubled) : "m"(*(const UnalignedVector *)pixel));
    return doubled;
  }
#endif
  Vector channels = vector_load_some(pixel, count);
  return odd ? VECTOR_SHUFFLE_QUADS(channels, channels, 1, 1, 3, 3)
             : VECTOR_SHUFFLE_QUADS(channels, channels, 0, 0, 2, 2);
}

// A load can double the even or the odd channels for nothing, so groups of four need no shuffle of
// the input. Each half of a group adds to its own columns in the first sums, and to the other
// half's in the second.
INLINE void add_segment_by_halves(int rows, Sums sums, const float *const *pixels,
                                  const float *weights, int count) {
  UNROLL
  for (int k = 0; k < 2; k++) {
    weights = opaque(weights);
    Vector low = vector_load(weights + k * PANEL_WIDTH);
    Vector high = vector_load(weights + (k + 2) * PANEL_WIDTH);
    Vector own = VECTOR_SHUFFLE_QUADS(low, high, 0, 1, 6, 7);
    Vector other = VECTOR_SHUFFLE_QUADS(low, high, 2, 3, 4, 5);
    UNROLL
    for (int row = 0; row < rows; row++) {
      Vector factors = load_doubled(pixels[row], count, k);
      sums[0][row] = add_product(sums[0][row], own, factors);
      sums[1][row] = add_product(sums[1][row], other, factors);
    }
  }
}

// One vector of columns, for `rows` rows from `first_row` on.
INLINE void multiply_tile(int width, int rows, const MatrixProduct *product, int64_t first_row,
                          int64_t column, int count) {
  const float *weights = product->weights + panel_offset(column, product->panel_stride);
  const float *const *table = product->segment_table + first_row;
  int64_t offset = (product->segment_offset + column) & -width;
  bool by_halves = width == 4 && LANES > 4;
  Sums sums = {0};
  UNROLL
  for (int row = 0; row < rows; row++)
    sums[0][row] = epilogue_bias(&product->epilogue, column, count);
  for (int64_t segment = 0; segment < product->segments; segment++, table += product->rows) {
    const float *pixels[TILE_ROWS];
    UNROLL
    for (int row = 0; row < rows; row++)
      pixels[row] = opaque(table[row] + offset);
    if (by_halves)
      add_segment_by_halves(rows, sums, pixels, weights, count);
    else
      add_segment(width, rows, sums, pixels, weights, count);
    weights += width * PANEL_WIDTH;
  }
  UNROLL
  for (int row = 0; row < rows; row++)
    sums[0][row] +=
        by_halves ? VECTOR_SHUFFLE_QUADS(sums[1][row], sums[1][row], 2, 3, 0, 1) : sums[1][row];
  Clamp clamp = epilogue_clamp(&product->epilogue);
  UNROLL
  for (int row = 0; row < rows; row++)
    vector_store_some(product->result + (first_row + row) * product->result_stride + column,
                      epilogue_after_bias(&product->epilogue, clamp, sums[0][row], first_row + row,
                                          column, count),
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
