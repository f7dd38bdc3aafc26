#include "kernels/cpu/matrix/strip.h"

#include "kernels/cpu/matrix/epilogue_vector.h"

// `last` is the number of lanes in use in the last vector.
INLINE int lanes_of(int vector, int vectors, int last) {
  return vector == vectors - 1 ? last : LANES;
}

// Each stage covers the whole tile, so that a stage that is not needed costs one branch.
INLINE void store_tile(int rows, int vectors, TileSums sums, const Strip *strip, int64_t first_row,
                       int last) {
  const Epilogue *epilogue = &strip->epilogue;
  if (epilogue->residual) {
    int64_t stride = epilogue->residual_stride;
    const float *residual = epilogue->residual + first_row * stride;
    FOR_EACH_SUM(row, vector) {
      sums[row][vector] += vector_load_some(residual + row * stride + vector * LANES,
                                            lanes_of(vector, vectors, last));
    }
  }
  if (epilogue->curve.kind == CURVE_CLIP) {
    Vector low = vector_splat(epilogue->curve.alpha);
    FOR_EACH_SUM(row, vector) {
      sums[row][vector] = vector_at_least(sums[row][vector], low);
    }
    if (epilogue->curve.beta != INFINITY) {
      Vector high = vector_splat(epilogue->curve.beta);
      FOR_EACH_SUM(row, vector) {
        sums[row][vector] = vector_at_most(sums[row][vector], high);
      }
    }
  }
  int64_t stride = strip->product->result_stride;
  float *result = strip->result + first_row * stride;
  FOR_EACH_SUM(row, vector) {
    vector_store_some(result + row * stride + vector * LANES, sums[row][vector],
                      lanes_of(vector, vectors, last));
  }
}

INLINE void fetch_result(int rows, int vectors, const Strip *strip, int64_t first_row) {
  int64_t stride = strip->product->result_stride;
  tile_fetch(rows, vectors, strip->result + first_row * stride, stride, true);
  const float *residual = strip->epilogue.residual;
  stride = strip->epilogue.residual_stride;
  if (residual && residual != strip->result)
    tile_fetch(rows, vectors, residual + first_row * stride, stride, false);
}

INLINE void multiply_strip(int rows, int vectors, Strip *strip, int64_t begin, int64_t end) {
  int last = (int)strip->columns - (vectors - 1) * LANES;
  Lookahead ahead = strip->ahead;
  for (int64_t first_row = begin; first_row < end; first_row += rows) {
    if (strip->is_first)
      fetch_result(rows, vectors, strip, first_row);
    TileSums sums;
    UNROLL
    for (int vector = 0; vector < vectors; vector++)
      sums[0][vector] =
          epilogue_bias(&strip->epilogue, (int64_t)vector * LANES, lanes_of(vector, vectors, last));
    FOR_EACH_SUM(row, vector) {
      sums[row][vector] = sums[0][vector];
    }
    const float *weights = strip->weights;
    int64_t segment = 0;
    do {
      const float *input[TILE_ROWS];
      strip_find_rows(rows, strip, segment, first_row, input);
      tile_accumulate(rows, vectors, sums, input, strip->depth, weights,
                      strip->product->panel_stride, &ahead);
      weights += strip->depth * PANEL_WIDTH;
    } while (++segment < strip->segments);
    if (last == LANES)
      store_tile(rows, vectors, sums, strip, first_row, LANES);
    else
      store_tile(rows, vectors, sums, strip, first_row, last);
  }
  strip->ahead = ahead;
}

#define DEFINE_NAMED_STRIP(name, rows, vectors)                                                    \
  static void name(Strip *strip, int64_t begin, int64_t end) {                                     \
    multiply_strip(rows, vectors, strip, begin, end);                                              \
  }
#define DEFINE_STRIP(rows, vectors) DEFINE_NAMED_STRIP(strip_##rows##_##vectors, rows, vectors)
#define STRIP_ENTRY(rows, vectors) [(rows)-1][(vectors)-1] = strip_##rows##_##vectors,

TILE_SHAPES(DEFINE_STRIP)
DEFINE_NAMED_STRIP(wide_strip_1, 1, WIDE_TILE_VECTORS(1))
DEFINE_NAMED_STRIP(wide_strip_2, 2, WIDE_TILE_VECTORS(2))
DEFINE_NAMED_STRIP(wide_strip_3, 3, WIDE_TILE_VECTORS(3))

const StripFunctions ISA_NAME(float_strips) = {
    .plain = {TILE_SHAPES(STRIP_ENTRY)},
    .wide = {wide_strip_1, wide_strip_2, wide_strip_3},
};
