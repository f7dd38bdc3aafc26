#include "kernels/cpu/vector/lines.h"
#include "kernels/cpu/copy.h"
#include "kernels/cpu/lines/short_norms.h"
#include "kernels/cpu/vector/doubles.h"

// Rows this short are turned into columns, which fill the vectors.
#define SHORT_ROW 8
#define SHORT_SEARCHED_ROW 32
#define TURNED_ROWS 128
#define SEARCHED_FLOATS 2048 // stay in L1 between finding the best and its place
// Rows that are added up in registers, few enough for the prefetcher to follow each.
#define ROW_BAND 16

INLINE void fold_long_rows_by(const Lines *lines, Fold fold, double scale) {
  for (int64_t i = 0; i < lines->rows; i++) {
    const float *row = lines->source + i * lines->source_stride;
    double total = fold == FOLD_SUM ? row_sum(TERM_PLAIN, row, lines->columns, 0, NULL)
                                    : fold_run(fold, TERM_PLAIN, row, lines->columns, 0, NULL);
    lines->target[i * lines->target_stride] = (float)(total * scale);
  }
}

// A number for each column.
typedef union Columns {
  Vector vectors[LINES_MOST_COLUMNS / LANES];
  float items[LINES_MOST_COLUMNS];
} Columns;

typedef union WideColumns {
  DoubleVector vectors[LINES_MOST_COLUMNS / LANES];
  double items[LINES_MOST_COLUMNS];
} WideColumns;

INLINE Vector fold_band(Fold fold, Term term, const Lines *band, int64_t column, int lanes,
                        Vector origin, bool keeps) {
  Vector total = vector_splat(fold_identity(fold));
  for (int64_t row = 0; row < band->rows; row++) {
    Vector x = vector_load_some(band->source + row * band->source_stride + column, lanes);
    x = term_of(term, x, origin);
    if (keeps)
      vector_store_some(band->target + row * band->target_stride + column, x, lanes);
    total = fold_vectors(fold, total, x);
  }
  return total;
}

// Stores the terms in the target if `keeps`. `origins` is NULL for plain terms.
INLINE void fold_down(Fold fold, Term term, const Lines *lines, const Columns *origins, bool keeps,
                      WideColumns *totals) {
  for (int64_t row = 0; row < lines->rows; row += ROW_BAND) {
    Lines band = *lines;
    band.source += row * band.source_stride;
    band.target += keeps ? row * band.target_stride : 0;
    band.rows = min_int(lines->rows - row, ROW_BAND);
    for (int64_t i = 0; i * LANES < band.columns; i++) {
      Vector origin = origins ? origins->vectors[i] : (Vector){0};
      int lanes = (int)min_int(band.columns - i * LANES, LANES);
      Vector part = lanes == LANES ? fold_band(fold, term, &band, i * LANES, LANES, origin, keeps)
                                   : fold_band(fold, term, &band, i * LANES, lanes, origin, keeps);
      DoubleVector *total = &totals->vectors[i];
      if (row > 0 && fold != FOLD_SUM)
        part = fold_vectors(fold, part, vector_narrow(*total));
      if (row > 0 && fold == FOLD_SUM)
        *total += vector_widen(part);
      else
        *total = vector_widen(part);
    }
  }
}

INLINE void fold_columns_by(const Lines *lines, Fold fold, double scale) {
  WideColumns totals;
  fold_down(fold, TERM_PLAIN, lines, NULL, false, &totals);
  for (int64_t i = 0; i * LANES < lines->columns; i++)
    vector_store_some(lines->target + i * LANES, vector_narrow(totals.vectors[i] * scale),
                      (int)min_int(lines->columns - i * LANES, LANES));
}

#define SPECIALISE_FOLD(name)                                                                      \
  static void name(const Lines *lines, Fold fold, double scale) {                                  \
    if (fold == FOLD_SUM)                                                                          \
      name##_by(lines, FOLD_SUM, scale);                                                           \
    else if (fold == FOLD_PRODUCT)                                                                 \
      name##_by(lines, FOLD_PRODUCT, scale);                                                       \
    else if (fold == FOLD_MAX)                                                                     \
      name##_by(lines, FOLD_MAX, scale);                                                           \
    else                                                                                           \
      name##_by(lines, FOLD_MIN, scale);                                                           \
  }
SPECIALISE_FOLD(fold_long_rows)
SPECIALISE_FOLD(fold_columns)

// Up to TURNED_ROWS rows from `first` on, as the columns of `turned`.
static Lines turn_rows(const Lines *lines, int64_t first, float *turned) {
  int64_t count = min_int(lines->rows - first, TURNED_ROWS);
  int64_t size = sizeof(float);
  CopyBlock block = {
      {lines->columns, size, TURNED_ROWS * size}, {count, lines->source_stride * size, size}, size};
  ISA_NAME(copy_kernels)
      .copy(&block, (const char *)(lines->source + first * lines->source_stride), (char *)turned);
  return (Lines){turned, turned, lines->columns, count, TURNED_ROWS, TURNED_ROWS};
}

static void fold_rows(const Lines *lines, Fold fold, double scale) {
  if (lines->columns >= SHORT_ROW || lines->target_stride != 1) {
    fold_long_rows(lines, fold, scale);
    return;
  }
  float turned[SHORT_ROW * TURNED_ROWS];
  for (int64_t first = 0; first < lines->rows; first += TURNED_ROWS) {
    Lines columns = turn_rows(lines, first, turned);
    columns.target = lines->target + first;
    fold_columns(&columns, fold, scale);
  }
}

// target = (source - origin) * factor + shift, with the three of each column.
typedef struct Rescaling {
  Columns origins, factors, shifts;
} Rescaling;

static void rescale_columns(const Lines *lines, const Rescaling *rescaling) {
  int64_t columns = lines->columns;
  for (int64_t row = 0; row < lines->rows; row++) {
    const float *source = lines->source + row * lines->source_stride;
    float *target = lines->target + row * lines->target_stride;
    for (int64_t i = 0; i * LANES < columns; i++) {
      int lanes = (int)min_int(columns - i * LANES, LANES);
      Vector x = vector_load_some(source + i * LANES, lanes) - rescaling->origins.vectors[i];
      x = x * rescaling->factors.vectors[i] + rescaling->shifts.vectors[i];
      vector_store_some(target + i * LANES, x, lanes);
    }
  }
}

// A sum of exponentials under this is the peak's 1 and a remainder that it has rounded away in
// part. Its logarithm is taken from that remainder, summed by itself.
#define LONE_PEAK 1.01F

static void refine_logarithms(const Lines *lines, Rescaling *rescaling) {
  WideColumns rests;
  fold_down(FOLD_SUM, TERM_EXP_BELOW, lines, &rescaling->origins, false, &rests);
  for (int64_t i = 0; i * LANES < lines->columns; i++) {
    Vector rough = rescaling->shifts.vectors[i];
    Vector fine = -vector_log1p(__builtin_convertvector(rests.vectors[i], Vector));
    rescaling->shifts.vectors[i] = vector_select(rough > 1 - LONE_PEAK, fine, rough);
  }
}

static void softmax_columns(const Lines *lines, bool log) {
  WideColumns totals;
  Rescaling rescaling;
  int64_t vectors = divide_up(lines->columns, LANES);
  fold_down(FOLD_MAX, TERM_PLAIN, lines, NULL, false, &totals);
  for (int64_t i = 0; i < vectors; i++)
    rescaling.origins.vectors[i] = vector_narrow(totals.vectors[i]);
  fold_down(FOLD_SUM, TERM_EXP_OFFSET, lines, &rescaling.origins, !log, &totals);
  for (int64_t i = 0; i < vectors; i++) {
    Vector sum = vector_narrow(totals.vectors[i]);
    rescaling.origins.vectors[i] = log ? rescaling.origins.vectors[i] : (Vector){0};
    rescaling.factors.vectors[i] = log ? vector_splat(1) : 1 / sum;
    rescaling.shifts.vectors[i] = log ? -vector_log(sum) : (Vector){0};
  }
  Lines last = *lines;
  if (log) {
    refine_logarithms(lines, &rescaling);
  } else {
    last.source = last.target;
    last.source_stride = last.target_stride;
  }
  rescale_columns(&last, &rescaling);
}

static void softmax_short_rows(const Lines *lines, bool log) {
  float turned[SHORT_ROW * TURNED_ROWS];
  for (int64_t first = 0; first < lines->rows; first += TURNED_ROWS) {
    Lines columns = turn_rows(lines, first, turned);
    softmax_columns(&columns, log);
    for (int64_t column = 0; column < lines->columns; column++)
      for (int64_t i = 0; i < columns.columns; i++)
        lines->target[(first + i) * lines->target_stride + column] =
            turned[column * TURNED_ROWS + i];
  }
}

static void softmax_rows(const Lines *lines, bool log) {
  int64_t count = lines->columns;
  if (count < SHORT_ROW) {
    softmax_short_rows(lines, log);
    return;
  }
  for (int64_t i = 0; i < lines->rows; i++) {
    const float *source = lines->source + i * lines->source_stride;
    float *target = lines->target + i * lines->target_stride;
    float peak = row_peak(source, count);
    if (log) {
      float sum = (float)row_sum(TERM_EXP_OFFSET, source, count, peak, NULL);
      float logarithm = sum < LONE_PEAK
                            ? log1pf((float)row_sum(TERM_EXP_BELOW, source, count, peak, NULL))
                            : logf(sum);
      row_rescale(target, source, count, peak, 1, -logarithm);
    } else {
      float sum = (float)row_sum(TERM_EXP_OFFSET, source, count, peak, target);
      row_rescale(target, target, count, 0, 1 / sum, 0);
    }
  }
}

INLINE float inverse_deviation(double squares, double share, double epsilon) {
  return 1 / sqrtf((float)(squares * share + epsilon));
}

// How far the true mean of some columns lies from the float `origin`.
static double mean_offset(const float *source, int64_t rows, int64_t stride, int64_t columns,
                          float origin) {
  double total = 0;
  for (int64_t row = 0; row < rows; row++)
    for (int64_t column = 0; column < columns; column++)
      total += (double)source[row * stride + column] - origin;
  return total / (double)(rows * columns);
}

// A few rows go through each phase together, so that one's long chain of sums and roots overlaps
// with the next one's.
static void normalize_long_rows(const Lines *lines, const Normalization *normalization) {
  enum { TOGETHER = 4 };
  int64_t count = lines->columns;
  double share = 1 / (double)count;
  const float *scale = normalization->scale;
  const float *bias = normalization->bias;
  for (int64_t first = 0; first < lines->rows; first += TOGETHER) {
    int64_t rows = min_int(lines->rows - first, TOGETHER);
    const float *source = lines->source + first * lines->source_stride;
    float means[TOGETHER] = {0};
    float factors[TOGETHER];
    for (int64_t i = 0; i < rows && !normalization->rms; i++)
      means[i] =
          (float)(row_sum(TERM_PLAIN, source + i * lines->source_stride, count, 0, NULL) * share);
    for (int64_t i = 0; i < rows; i++) {
      const float *row = source + i * lines->source_stride;
      double squares = row_sum(TERM_SQUARED_OFFSET, row, count, means[i], NULL);
      factors[i] = inverse_deviation(squares, share, normalization->epsilon);
    }
    for (int64_t i = 0; i < rows; i++) {
      const float *row = source + i * lines->source_stride;
      float *target = lines->target + (first + i) * lines->target_stride;
      if (fabsf(means[i]) * factors[i] > FAR_FROM_ZERO) {
        row_rescale(target, row, count, means[i], 1,
                    (float)-mean_offset(row, 1, 0, count, means[i]));
        row = target;
        means[i] = 0;
        factors[i] = inverse_deviation(row_sum(TERM_SQUARED_OFFSET, row, count, 0, NULL), share,
                                       normalization->epsilon);
      }
      if (normalization->uniform)
        row_rescale(target, row, count, means[i], factors[i] * (scale ? *scale : 1),
                    bias ? *bias : 0);
      else
        scale_and_shift(target, row, count, means[i], factors[i], scale, bias);
    }
  }
}

static void normalize_rows(const Lines *lines, const Normalization *normalization) {
  if (lines->columns > SHORT_NORM_COLUMNS || normalization->uniform) {
    normalize_long_rows(lines, normalization);
    return;
  }
  for (int64_t first = 0; first < lines->rows; first += SHORT_NORM_ROWS)
    for (unsigned left = ISA_NAME(normalize_short_rows)(lines, normalization, first); left;
         left &= left - 1) {
      int64_t row = first + __builtin_ctz(left);
      normalize_long_rows(&(Lines){lines->source + row * lines->source_stride,
                                   lines->target + row * lines->target_stride, 1, lines->columns},
                          normalization);
    }
}

// Gives each column the total of its group.
static void share_totals(WideColumns *totals, int64_t columns, int64_t group) {
  for (int64_t first = 0; group > 1 && first < columns; first += group) {
    double total = 0;
    for (int64_t i = first; i < first + group; i++)
      total += totals->items[i];
    for (int64_t i = first; i < first + group; i++)
      totals->items[i] = total;
  }
}

// Finds the offsets of the means that are far from zero, and takes them out of the variances.
static void refine_means(const Lines *lines, const Normalization *normalization,
                         const Columns *origins, WideColumns *variances, Columns *offsets) {
  int64_t group = normalization->group;
  for (int64_t first = 0; first < lines->columns; first += group) {
    double origin = origins->items[first];
    if (origin * origin <=
        FAR_FROM_ZERO * FAR_FROM_ZERO * (variances->items[first] + normalization->epsilon))
      continue;
    double offset = mean_offset(lines->source + first, lines->rows, lines->source_stride, group,
                                origins->items[first]);
    for (int64_t i = first; i < first + group; i++) {
      offsets->items[i] = (float)offset;
      variances->items[i] -= fmin(offset * offset, variances->items[i]);
    }
  }
}

static void normalize_columns(const Lines *lines, const Normalization *normalization) {
  WideColumns totals;
  Rescaling rescaling;
  int64_t vectors = divide_up(lines->columns, LANES);
  double share = 1 / (double)(lines->rows * normalization->group);
  if (!normalization->rms) {
    fold_down(FOLD_SUM, TERM_PLAIN, lines, NULL, false, &totals);
    share_totals(&totals, lines->columns, normalization->group);
  }
  for (int64_t i = 0; i < vectors; i++)
    rescaling.origins.vectors[i] =
        normalization->rms ? (Vector){0} : vector_narrow(totals.vectors[i] * share);
  fold_down(FOLD_SUM, TERM_SQUARED_OFFSET, lines, &rescaling.origins, false, &totals);
  share_totals(&totals, lines->columns, normalization->group);
  Columns offsets;
  for (int64_t i = 0; i < vectors; i++) {
    totals.vectors[i] *= share;
    offsets.vectors[i] = (Vector){0};
  }
  if (!normalization->rms)
    refine_means(lines, normalization, &rescaling.origins, &totals, &offsets);
  for (int64_t i = 0; i < vectors; i++) {
    int lanes = (int)min_int(lines->columns - i * LANES, LANES);
    Vector factor = 1 / vector_sqrt(vector_narrow(totals.vectors[i] + normalization->epsilon));
    if (normalization->scale)
      factor *= vector_load_some(normalization->scale + i * LANES, lanes);
    rescaling.factors.vectors[i] = factor;
    rescaling.shifts.vectors[i] = normalization->bias
                                      ? vector_load_some(normalization->bias + i * LANES, lanes)
                                      : (Vector){0};
    rescaling.shifts.vectors[i] -= offsets.vectors[i] * factor;
  }
  rescale_columns(lines, &rescaling);
}

INLINE IntVector matches(Vector x, Vector best) {
  return (x == best) | vector_is_nan(x);
}

// A bit for each lane that is set.
INLINE unsigned lane_bits(IntVector condition) {
#if defined(BUILD_AVX512)
  return _mm512_movepi32_mask((__m512i)condition);
#elif defined(BUILD_AVX2)
  return (unsigned)_mm256_movemask_ps((__m256)condition);
#else
  unsigned bits = 0;
  UNROLL
  for (int lane = 0; lane < LANES; lane++)
    bits |= (unsigned)condition[lane] & 1U << lane;
  return bits;
#endif
}

// The row, of at least a vector, holds `best`, which is NaN if any element is. It is searched 64
// elements at a time, since a branch on where the match lies could not be predicted.
static int64_t find_in_row(const float *row, int64_t count, float best, bool last) {
  int64_t span = min_int(count, 64);
  for (int64_t done = 0;; done += span) {
    int64_t start = last ? max_int(count - span - done, 0) : min_int(done, count - span);
    uint64_t bits = 0;
    for (int64_t i = 0; i < span; i += LANES) {
      int64_t at = min_int(i, span - LANES);
      bits |= (uint64_t)lane_bits(matches(vector_load(row + start + at), vector_splat(best))) << at;
    }
    if (bits || done + span >= count)
      return start + (!bits ? 0 : last ? 63 - __builtin_clzll(bits) : __builtin_ctzll(bits));
  }
}

static void search_long_rows(const Lines *lines, Search search, int64_t *positions) {
  float best[TURNED_ROWS];
  int64_t most_rows = min_int(divide_up(SEARCHED_FLOATS, lines->columns), TURNED_ROWS);
  for (int64_t first = 0; first < lines->rows; first += most_rows) {
    Lines some = {lines->source + first * lines->source_stride,
                  best,
                  min_int(most_rows, lines->rows - first),
                  lines->columns,
                  lines->source_stride,
                  1};
    fold_long_rows(&some, search.smallest ? FOLD_MIN : FOLD_MAX, 1);
    for (int64_t i = 0; i < some.rows; i++)
      positions[first + i] =
          find_in_row(some.source + i * some.source_stride, some.columns, best[i], search.last);
  }
}

// For at most INT32_MAX rows. Of several matches, the one visited last stays.
static void search_columns(const Lines *lines, Search search, int64_t *positions) {
  Columns best;
  IntVector found[LINES_MOST_COLUMNS / LANES];
  int64_t vectors = divide_up(lines->columns, LANES);
  memset(found, 0, (size_t)vectors * sizeof *found);
  memset(&best, 0, (size_t)vectors * sizeof(Vector));
  fold_columns(
      &(Lines){lines->source, best.items, lines->rows, lines->columns, lines->source_stride},
      search.smallest ? FOLD_MIN : FOLD_MAX, 1);
  for (int64_t turn = 0; turn < lines->rows; turn++) {
    int32_t row = (int32_t)(search.last ? turn : lines->rows - 1 - turn);
    const float *source = lines->source + row * lines->source_stride;
    for (int64_t i = 0; i < vectors; i++) {
      int lanes = (int)min_int(lines->columns - i * LANES, LANES);
      IntVector match = matches(vector_load_some(source + i * LANES, lanes), best.vectors[i]);
      found[i] = (match & row) | (~match & found[i]);
    }
  }
  for (int64_t i = 0; i < lines->columns; i++)
    positions[i] = found[i / LANES][i % LANES];
}

static void search_rows(const Lines *lines, Search search, int64_t *positions) {
  if (lines->columns >= SHORT_SEARCHED_ROW) {
    search_long_rows(lines, search, positions);
    return;
  }
  float turned[SHORT_SEARCHED_ROW * TURNED_ROWS];
  for (int64_t first = 0; first < lines->rows; first += TURNED_ROWS) {
    Lines columns = turn_rows(lines, first, turned);
    search_columns(&columns, search, positions + first);
  }
}

// One vector of columns, whose totals stay in registers.
INLINE void accumulate_band(const Lines *band, int64_t column, int lanes, bool exclusive,
                            Doubles *totals) {
  Doubles halves[] = {totals[0], totals[1]};
  for (int64_t row = 0; row < band->rows; row++) {
    const float *source = band->source + row * band->source_stride + column;
    float *target = band->target + row * band->target_stride + column;
    Vector part = lanes < LANES ? vector_load_part(source, lanes) : (Vector){0};
    UNROLL
    for (int half = 0; half < 2; half++) {
      Doubles before = halves[half];
      halves[half] +=
          doubles_from_floats((lanes < LANES ? (float *)&part : source) + half * DOUBLE_LANES);
      doubles_to_floats((lanes < LANES ? (float *)&part : target) + half * DOUBLE_LANES,
                        exclusive ? before : halves[half]);
    }
    if (lanes < LANES)
      vector_store_part(target, part, lanes);
  }
  totals[0] = halves[0];
  totals[1] = halves[1];
}

static void accumulate_columns(const Lines *lines, bool exclusive, bool reverse) {
  enum { BAND = 8 };
  Doubles totals[LINES_MOST_COLUMNS / DOUBLE_LANES];
  memset(totals, 0, (size_t)divide_up(lines->columns, LANES) * sizeof(DoubleVector));
  int64_t direction = reverse ? -1 : 1;
  for (int64_t done = 0; done < lines->rows; done += BAND) {
    int64_t first = reverse ? lines->rows - 1 - done : done;
    Lines band = {lines->source + first * lines->source_stride,
                  lines->target + first * lines->target_stride,
                  min_int(lines->rows - done, BAND),
                  lines->columns,
                  direction * lines->source_stride,
                  direction * lines->target_stride};
    int64_t i = 0;
    for (; !exclusive && i + LANES <= band.columns; i += LANES)
      accumulate_band(&band, i, LANES, false, totals + i / DOUBLE_LANES);
    for (; i < band.columns; i += LANES)
      accumulate_band(&band, i, (int)min_int(band.columns - i, LANES), exclusive,
                      totals + i / DOUBLE_LANES);
  }
}

const LineKernels ISA_NAME(line_kernels) = {
    fold_rows,         fold_columns, softmax_rows,   softmax_columns,    normalize_rows,
    normalize_columns, search_rows,  search_columns, accumulate_columns,
};
