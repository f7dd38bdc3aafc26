#include "kernels/cpu/window/taps.h"

#include "kernels/cpu/vector/math.h"

// The vectors that go through the taps together.
#define BLOCK 4

typedef enum { COMBINE_MAXIMUM, COMBINE_SUM, COMBINE_BLEND } Combination;

typedef struct {
  const int64_t *offsets;
  const float *weights;
  int64_t count;
  float scale;
} Taps;

INLINE Vector combine_one(Combination how, Vector total, Vector value, Taps taps, int64_t tap) {
  if (how == COMBINE_MAXIMUM)
    return vector_max(total, value);
  return how == COMBINE_SUM ? total + value : total + value * taps.weights[tap];
}

INLINE void combine_block(Combination how, Taps taps, const float *source, float *target,
                          int vectors, int lanes) {
  Vector totals[BLOCK];
  UNROLL
  for (int i = 0; i < vectors; i++) {
    totals[i] = vector_load_some(source + taps.offsets[0] + i * LANES, lanes);
    if (how == COMBINE_BLEND)
      totals[i] *= taps.weights[0];
  }
  for (int64_t tap = 1; tap < taps.count; tap++) {
    const float *from = source + taps.offsets[tap];
    UNROLL
    for (int i = 0; i < vectors; i++)
      totals[i] = combine_one(how, totals[i], vector_load_some(from + i * LANES, lanes), taps, tap);
  }
  UNROLL
  for (int i = 0; i < vectors; i++)
    vector_store_some(target + i * LANES, how == COMBINE_SUM ? totals[i] * taps.scale : totals[i],
                      lanes);
}

// The last vector of a long run overlaps the one before it.
INLINE void combine_run(Combination how, Taps taps, const float *source, float *target,
                        int64_t length) {
  if (length < LANES) {
    combine_block(how, taps, source, target, 1, (int)length);
    return;
  }
  int64_t done = 0;
  for (; done + BLOCK * LANES <= length; done += BLOCK * LANES)
    combine_block(how, taps, source + done, target + done, BLOCK, LANES);
  for (; done < length; done += LANES) {
    int64_t at = min_int(done, length - LANES);
    combine_block(how, taps, source + at, target + at, 1, LANES);
  }
}

INLINE void pool_row(Combination how, PoolRow row) {
  if (row.source_stride == row.channels && row.target_stride == row.channels) {
    row.channels *= row.pixels;
    row.pixels = row.pixels > 0;
  }
  Taps taps = {row.offsets, NULL, row.taps, row.scale};
  for (int64_t pixel = 0; pixel < row.pixels; pixel++) {
    float *target = row.target + pixel * row.target_stride;
    if (row.taps)
      combine_run(how, taps, row.source + pixel * row.source_stride, target, row.channels);
    else
      for (int64_t channel = 0; channel < row.channels; channel++)
        target[channel] = how == COMBINE_MAXIMUM ? -INFINITY : 0;
  }
}

static void maximum(const PoolRow *row) {
  pool_row(COMBINE_MAXIMUM, *row);
}

static void locate_maximum(const PoolRow *given, int64_t *target) {
  const PoolRow row = *given;
  for (int64_t pixel = 0; pixel < row.pixels; pixel++, target += row.target_stride)
    for (int64_t channel = 0; channel < row.channels; channel += LANES) {
      int64_t lanes = min_int(row.channels - channel, LANES);
      Vector best = vector_splat(-INFINITY);
      IntVector found = (IntVector){0} - 1;
      for (int64_t tap = row.taps - 1; tap >= 0; tap--) {
        int64_t place = pixel * row.source_stride + row.offsets[tap];
        Vector x = vector_load_some(row.source + place * row.channels + channel, lanes);
        IntVector wins = (x >= best) | vector_is_nan(x);
        best = vector_select(wins, x, best);
        found = (wins & (int32_t)place) | (~wins & found);
      }
      for (int64_t lane = 0; lane < lanes; lane++)
        target[channel + lane] = found[lane];
    }
}

static void sum(const PoolRow *row) {
  pool_row(COMBINE_SUM, *row);
}

// The rows share the work of reading the taps.
INLINE void blend_floats(BlendTaps taps, int64_t cells, int rows, const float *source,
                         int64_t source_stride, float *target) {
  for (int64_t cell = 0, tap = taps.firsts[0]; cell < cells; cell++) {
    float totals[BLENDED_ROWS];
    UNROLL
    for (int row = 0; row < BLENDED_ROWS; row++)
      totals[row] = tap < taps.firsts[cell + 1] ? -0.0F : 0;
    for (; tap < taps.firsts[cell + 1]; tap++) {
      UNROLL
      for (int row = 0; row < BLENDED_ROWS; row++)
        if (row < rows)
          totals[row] += source[row * source_stride + taps.offsets[tap]] * taps.weights[tap];
    }
    UNROLL
    for (int row = 0; row < BLENDED_ROWS; row++)
      if (row < rows)
        target[row * cells + cell] = totals[row];
  }
}

static void blend_rows(BlendTaps taps, int64_t cells, const float *source, int64_t source_stride,
                       float *target) {
  blend_floats(taps, cells, BLENDED_ROWS, source, source_stride, target);
}

static void blend(BlendTaps taps, int64_t cells, int64_t length, const float *source,
                  float *target) {
  if (length == 1) {
    blend_floats(taps, cells, 1, source, 0, target);
    return;
  }
  for (int64_t cell = 0; cell < cells; cell++) {
    int64_t first = taps.firsts[cell];
    Taps own = {taps.offsets + first, taps.weights + first, taps.firsts[cell + 1] - first};
    if (own.count)
      combine_run(COMBINE_BLEND, own, source, target + cell * length, length);
    else
      memset(target + cell * length, 0, (size_t)length * sizeof *target);
  }
}

const TapKernels ISA_NAME(tap_kernels) = {maximum, locate_maximum, sum, blend, blend_rows};
