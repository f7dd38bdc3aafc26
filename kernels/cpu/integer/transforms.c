#include "kernels/cpu/integer/transforms.h"

typedef int16_t SignedShorts __attribute__((vector_size(LANES * 4)));

#define SHORT_LANES (2L * LANES)
#define FOR_EACH_POINT(point) UNROLL for (int point = 0; (point) < INTEGER_POINTS; (point)++)

INLINE Shorts swap_middles(Shorts shorts) {
#if defined(BUILD_AVX2)
  const __m128i order = _mm_setr_epi8(0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15);
  return (Shorts)_mm256_shuffle_epi8((__m256i)shorts, _mm256_broadcastsi128_si256(order));
#elif defined(BUILD_NEON)
  const uint8x16_t order = {0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15};
  return (Shorts)vqtbl1q_u8((uint8x16_t)shorts, order);
#else
  Shorts swapped = shorts;
  for (int i = 0; i < SHORT_LANES; i += DEPTH_UNIT) {
    swapped[i + 1] = shorts[i + 2];
    swapped[i + 2] = shorts[i + 1];
  }
  return swapped;
#endif
}

// No point is above ten times the largest cell. A constant shows only at point 1, times -6.
INLINE void cells_to_points(Shorts *line) {
  Shorts even = line[4] - line[2];
  Shorts odd = line[3] - line[1];
  Shorts far_even = line[4] - (line[2] << 2);
  Shorts far_odd = line[3] - (line[1] << 2);
  line[0] = even + ((line[0] - line[2]) << 2);
  line[5] = line[5] - line[3] - (odd << 2);
  line[1] = far_even + far_odd;
  line[2] = far_even - far_odd;
  line[3] = even + (odd + odd);
  line[4] = even - (odd + odd);
}

INLINE void load_points(const Element *source, int64_t stride, Shorts *line) {
  FOR_EACH_POINT(i)
  line[i] = swap_middles((Shorts)ints_load(source + i * stride));
  cells_to_points(line);
  line[1] += 6 * SIGNED_FLIP;
}

INLINE void store_points(Element *target, int64_t stride, const Shorts *line) {
  FOR_EACH_POINT(i)
  ints_store(target + i * stride, (IntVector)line[i]);
}

void ISA_NAME(integer_transform_input)(const InputTransform *given) {
  const InputTransform transform = *given;
  for (int64_t channel = 0; channel < transform.channels; channel += SHORT_LANES) {
    const Element *source = transform.source + channel;
    Element *target = transform.target + channel;
    Shorts line[INTEGER_POINTS];
    if (!transform.has_rows) {
      load_points(source, transform.cell_stride, line);
      store_points(target, transform.point_stride, line);
      continue;
    }
    Shorts rows[INTEGER_POINTS][INTEGER_POINTS];
    for (int cell = 0; cell < INTEGER_POINTS; cell++, source += transform.cell_stride) {
      load_points(source, transform.row_stride, line);
      FOR_EACH_POINT(row)
      rows[row][cell] = line[row];
    }
    for (int row = 0; row < INTEGER_POINTS; row++) {
      FOR_EACH_POINT(cell)
      line[cell] = rows[row][cell];
      cells_to_points(line);
      store_points(target + (int64_t)row * INTEGER_POINTS * transform.point_stride,
                   transform.point_stride, line);
    }
  }
}

// The even and the odd channels of a vector of weights.
typedef struct {
  Shorts halves[2];
} Weights;

// Weights are raised by SIGNED_FLIP on x86, whose byte multiplication wants one side unsigned.
#if defined(BUILD_AVX2)
#define WEIGHT_OFFSET SIGNED_FLIP
#else
#define WEIGHT_OFFSET 0
#endif

INLINE Weights factor_of(int factor) {
  Shorts all = (Shorts){0} + (uint16_t)factor;
  return WEIGHT_OFFSET ? (Weights){{all & UINT8_MAX, all << 8}} : (Weights){{all, all}};
}

INLINE Weights add_scaled(Weights sum, const int8_t *source, const Weights *factor) {
  Shorts bytes = (Shorts)ints_load(source);
#if defined(BUILD_AVX2)
  __m256i raised = (__m256i)bytes ^ _mm256_set1_epi8(INT8_MIN);
  sum.halves[0] += (Shorts)_mm256_maddubs_epi16(raised, (__m256i)factor->halves[0]);
  sum.halves[1] += (Shorts)_mm256_maddubs_epi16(raised, (__m256i)factor->halves[1]);
#else
  sum.halves[0] += (Shorts)((SignedShorts)(bytes << 8) >> 8) * factor->halves[0];
  sum.halves[1] += (Shorts)((SignedShorts)bytes >> 8) * factor->halves[1];
#endif
  return sum;
}

INLINE Shorts in_tile_order(Shorts pairs) {
#if defined(BUILD_NEON)
  const uint8x16_t order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
  return (Shorts)vqtbl1q_u8((uint8x16_t)pairs, order);
#else
  return pairs;
#endif
}

INLINE void taps_to_points(int count, const Weights *cells, int half, bool has_last, Shorts *line) {
  Shorts taps[MOST_PHASE_TAPS] = {0};
  UNROLL
  for (int i = 0; i < count; i++)
    taps[i] = in_tile_order(cells[i].halves[half]);
  Shorts even = taps[0] + taps[2];
  Shorts odd = taps[1] + taps[3];
  Shorts far_even = taps[0] + (taps[2] << 2);
  Shorts far_odd = (taps[1] << 1) + (taps[3] << 3);
  line[0] = taps[0];
  line[1] = even + odd;
  line[2] = even - odd;
  line[3] = far_even + far_odd;
  line[4] = far_even - far_odd;
  line[5] = taps[count - 1] & (uint16_t)-has_last;
}

// The rows of taps that a point combines, and how.
typedef struct {
  const int8_t *source;
  int64_t count;
  Weights factors[MOST_PHASE_TAPS];
  Shorts starts[GROUP_VECTORS]; // take the zero points away
} Combination;

INLINE void transform_weights(int cells, const WeightTransform transform, const Combination *rows) {
  const int64_t count = rows->count;
  for (int64_t vector = 0; vector < transform.units * GROUP_VECTORS; vector++) {
    int64_t part = vector % GROUP_VECTORS;
    const int8_t *source = rows->source + vector * (int64_t)sizeof(Shorts);
    Weights taps[MOST_PHASE_TAPS];
    UNROLL
    for (int i = 0; i < cells; i++)
      taps[i] = (Weights){{rows->starts[part], rows->starts[part]}};
    for (int64_t row = 0; row < count; row++, source += transform.row_stride) {
      UNROLL
      for (int i = 0; i < cells; i++)
        taps[i] = add_scaled(taps[i], source + i * transform.cell_stride, &rows->factors[row]);
    }
    UNROLL
    for (int half = 0; half < 2; half++) {
      Shorts line[INTEGER_POINTS];
      taps_to_points(cells, taps, half, transform.has_last_cell, line);
      store_points(transform.target + (2 * vector - part + half * GROUP_VECTORS) * SHORT_LANES,
                   transform.point_stride, line);
    }
  }
}

void ISA_NAME(integer_transform_weights)(const WeightTransform *transform) {
  static const int points[INTEGER_POINTS] = {0, 1, -1, 2, -2};
  bool is_last = transform->row_point == INTEGER_POINTS - 1;
  Combination rows;
  rows.source = transform->source + is_last * (transform->rows - 1) * transform->row_stride;
  rows.count = is_last ? transform->has_last_row : transform->row_point ? transform->rows : 1;
  int total = 0;
  for (int row = 0, factor = 1; row < rows.count; row++, factor *= points[transform->row_point]) {
    rows.factors[row] = factor_of(factor);
    total += factor;
  }
  FOR_EACH_PART(part) {
    IntVector zeros =
        transform->zeros ? ints_load(transform->zeros + (ptrdiff_t)part * LANES) : (IntVector){0};
    BitsVector start = (BitsVector)((zeros + WEIGHT_OFFSET) * -total);
    rows.starts[part] = (Shorts)((start & UINT16_MAX) | start << 16);
  }
  if (transform->cells == 4)
    transform_weights(4, *transform, &rows);
  else if (transform->cells == 3)
    transform_weights(3, *transform, &rows);
  else if (transform->cells == 2)
    transform_weights(2, *transform, &rows);
  else
    transform_weights(1, *transform, &rows);
}

#define MOST_RESULTS (INTEGER_POINTS - 1)
// Three times this is 1, modulo 2^32.
#define ONE_THIRD 0xaaaaaaabU

// The results times 24.
INLINE void points_to_results(int count, const BitsVector *line, BitsVector *results) {
  BitsVector near_even = (line[1] + line[2]) << 2;
  BitsVector near_odd = (line[1] - line[2]) << 2;
  BitsVector far_even = line[3] + line[4];
  BitsVector far_odd = line[3] - line[4];
  UNROLL
  for (int i = 0; i < count; i++)
    results[i] = i % 2 ? (far_odd << i) - near_odd : (far_even << i) - near_even;
  results[0] += line[0] * 6;
  results[count - 1] += line[5] * 24;
}

INLINE void transform_sums(int count, const SumTransform transform) {
  uint32_t inverse = transform.divided_axes == 2 ? ONE_THIRD * ONE_THIRD : ONE_THIRD;
  IntVector shift = (IntVector){0} + 3 * transform.divided_axes;
  for (int64_t vector = 0; vector < transform.count * GROUP_VECTORS; vector++) {
    BitsVector line[INTEGER_POINTS];
    BitsVector results[MOST_RESULTS];
    FOR_EACH_POINT(i)
    line[i] = (BitsVector)ints_load(transform.source + vector * LANES + i * transform.point_stride);
    points_to_results(count, line, results);
    int32_t *target = transform.target + vector / GROUP_VECTORS * transform.row_stride +
                      vector % GROUP_VECTORS * LANES;
    UNROLL
    for (int i = 0; i < count; i++)
      if (transform.divided_axes)
        results[i] = (BitsVector)((IntVector)(results[i] * inverse) >> shift);
    UNROLL
    for (int i = 0; i < count; i++)
      if (transform.accumulates)
        results[i] += (BitsVector)ints_load(target + i * transform.result_stride);
    UNROLL
    for (int i = 0; i < count; i++)
      ints_store(target + i * transform.result_stride, (IntVector)results[i]);
  }
}

void ISA_NAME(integer_transform_sums)(const SumTransform *transform) {
  if (transform->results == 5)
    transform_sums(5, *transform);
  else if (transform->results == 4)
    transform_sums(4, *transform);
  else
    transform_sums(3, *transform);
}
