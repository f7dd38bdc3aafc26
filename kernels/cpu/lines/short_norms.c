#include "kernels/cpu/lines/short_norms.h"

#include "kernels/cpu/vector/lines.h"
#include "kernels/cpu/vector/quad.h"

#define ROWS SHORT_NORM_ROWS

INLINE void add_terms(Term term, Vector *sums, const float *const *rows, const float *origins,
                      int64_t at, int lanes) {
  UNROLL
  for (int row = 0; row < ROWS; row++) {
    Vector x = vector_load_some(rows[row] + at, lanes);
    sums[row] += vector_fill_rest(term_of(term, x, vector_splat(origins[row])), lanes, 0);
  }
}

INLINE void find_means(Term term, const float *const *rows, int64_t count, const float *origins,
                       float *means) {
  Vector sums[ROWS] = {{0}};
  int64_t at = 0;
  for (; at + LANES <= count; at += LANES)
    add_terms(term, sums, rows, origins, at, LANES);
  if (at < count)
    add_terms(term, sums, rows, origins, at, (int)(count - at));
  UNROLL
  for (int row = 0; row < ROWS; row += 4)
    quad_store(means + row, quad_totals(sums + row) / (float)count);
}

unsigned ISA_NAME(normalize_short_rows)(const Lines *lines, const Normalization *normalization,
                                        int64_t first) {
  int64_t count = min_int(lines->rows - first, ROWS);
  const float *rows[ROWS];
  UNROLL
  for (int row = 0; row < ROWS; row++)
    rows[row] = lines->source + (first + min_int(row, count - 1)) * lines->source_stride;
  float means[ROWS] = {0};
  float factors[ROWS > LANES ? ROWS : LANES] = {0};
  if (!normalization->rms)
    find_means(TERM_PLAIN, rows, lines->columns, means, means);
  find_means(TERM_SQUARED_OFFSET, rows, lines->columns, means, factors);
  for (int row = 0; row < ROWS; row += LANES)
    vector_store(factors + row,
                 1 / vector_sqrt(vector_load(factors + row) + (float)normalization->epsilon));
  unsigned left = 0;
  for (int row = 0; row < count; row++) {
    if (fabsf(means[row]) * factors[row] <= FAR_FROM_ZERO && factors[row] > 0)
      scale_and_shift(lines->target + (first + row) * lines->target_stride, rows[row],
                      lines->columns, means[row], factors[row], normalization->scale,
                      normalization->bias);
    else
      left |= BIT(row);
  }
  return left;
}
