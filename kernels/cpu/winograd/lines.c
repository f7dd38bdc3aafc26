// `size` is a constant in every function here, so the compiler works the matrices out from the
// points, and leaves straight-line code.
#include "kernels/cpu/winograd/lines.h"

#include "kernels/cpu/matrix/epilogue_vector.h"
#include "kernels/cpu/vector/math.h"
#include "kernels/cpu/winograd/factors.h"
#include "support/numbers.h"

#define PAIRS(size) (((size)-1) / 2)
// The loop has a fixed length: one that is unrolled and runs once makes GCC unroll those around it.
#define FOR_EACH_PAIR(pair)                                                                        \
  UNROLL for (int pair = 0; (pair) < WINOGRAD_MOST_PAIRS; (pair)++) if ((pair) < PAIRS(size))
#define HAS_ZERO(size) ((size) % 2 == 0)

// Whole vectors get code of their own, without tests, where the speed is worth the space.
#if defined(BUILD_GENERIC)
#define SPECIALISES(size) false
#else
#define SPECIALISES(size) ((size) <= 12 || (size) == 15)
#endif

// Stops the compiler from keeping a register, or a stack slot, for each multiple of a step.
#define ADVANCE(pointer, step)                                                                     \
  do {                                                                                             \
    (pointer) += (step);                                                                           \
    __asm__("" : "+r"(pointer));                                                                   \
  } while (0)

// Where the input transform's factors start. Row j holds the coefficients of the product of
// (y - p^2) over every pair but pair j, lowest first and without the highest, which is 1. The last
// row leaves out no pair. Each pair then has its point times all the coefficients of its row.
#define ROW(size, row) ((row) * (PAIRS(size) - 1))
#define SCALED_ROW(size, row) (PAIRS(size) * (PAIRS(size) + (row)))
#define MINUS_TWO(size) SCALED_ROW(size, PAIRS(size))

// A long transform would amplify the rounding of an offset that its cells share. So it takes every
// second cell relative to the one at this place, which it weighs by the sum of the row instead.
#define IS_CENTRED(size) ((size) >= 11)
#define CENTRE(size) ((PAIRS(size) - 1) / 2)

INLINE void centre_cells(int size, const Vector *cells, int count, Vector *centred) {
  UNROLL
  for (int i = 0; i < count; i++) {
    int centre = 2 * CENTRE(size) + i % 2;
    centred[i] = IS_CENTRED(size) && i != centre ? cells[i] - cells[centre] : cells[i];
  }
}

INLINE void find_polynomials(int size, Factors *factors) {
  UNROLL
  for (int row = 0; row <= PAIRS(size); row++) {
    double product[WINOGRAD_MOST_PAIRS + 2] = {0, 1};
    double sum = 1;
    UNROLL
    for (int pair = 0; pair < PAIRS(size); pair++) {
      double square = winograd_pairs[size][pair] * winograd_pairs[size][pair];
      UNROLL
      for (int i = PAIRS(size) + 1; i > 0; i--)
        product[i] = pair == row ? product[i] : product[i - 1] - square * product[i];
      sum *= pair == row ? 1 : 1 - square;
    }
    if (IS_CENTRED(size))
      product[CENTRE(size) + 1] = sum;
    UNROLL
    for (int i = 0; i <= PAIRS(size); i++) {
      if (i < PAIRS(size) - (row < PAIRS(size)))
        factors->values[ROW(size, row) + i] = (float)product[i + 1];
      if (i < PAIRS(size) && row < PAIRS(size))
        factors->values[SCALED_ROW(size, row) + i] =
            (float)(winograd_pairs[size][row] * product[i + 1]);
    }
  }
  factors->values[MINUS_TWO(size)] = -2;
  factors_load(factors, MINUS_TWO(size) + 1);
}

// Weighs every second cell by the coefficients of a row.
INLINE Vector weigh(int size, const Factors *factors, int row, const Vector *cells) {
  int degree = PAIRS(size) - (row < PAIRS(size));
  Vector sum = cells[2 * degree];
  UNROLL
  for (int i = WINOGRAD_MOST_PAIRS - 1; i >= 0; i--)
    if (i < degree)
      sum = factors_add(factors, ROW(size, row) + i, cells[2 * i], sum);
  return sum;
}

// Returns the next target. The compiler may not put the store off, and copy the value for it.
INLINE float *store_value(float *target, int64_t step, Vector value) {
#if defined(BUILD_NEON)
  __asm__ volatile("str %q1, %0" : "=m"(*(UnalignedVector *)target) : "w"(value));
#else
  vector_store(target, value);
#endif
  ADVANCE(target, step);
  return target;
}

// Stores the values for all the pairs. For each, that takes one more operation than the plain way,
// and three copies fewer.
INLINE float *transform_pairs_in_place(int size, const Factors *factors, const Vector *cells,
                                       float *target, int64_t step) {
  int degree = PAIRS(size) - 1;
  Vector odd[WINOGRAD_MOST_PAIRS];
  Vector plus[WINOGRAD_MOST_PAIRS];
  FOR_EACH_PAIR(pair)
    odd[pair] = factors_times(factors, SCALED_ROW(size, pair) + degree, cells[2 * degree]);
  FOR_EACH_PAIR(i)
    FOR_EACH_PAIR(pair)
      if (i < degree)
        odd[pair] = factors_add(factors, SCALED_ROW(size, pair) + i, cells[2 * i], odd[pair]);
  FOR_EACH_PAIR(pair)
    plus[pair] = odd[pair] + cells[2 * degree + 1];
  FOR_EACH_PAIR(i)
    FOR_EACH_PAIR(pair)
      if (i < degree)
        plus[pair] = factors_add(factors, ROW(size, pair) + i, cells[2 * i + 1], plus[pair]);
  FOR_EACH_PAIR(pair) {
    target = store_value(target, step, plus[pair]);
    target =
        store_value(target, step, factors_add(factors, MINUS_TWO(size), odd[pair], plus[pair]));
  }
  return target;
}

// The value for a point weighs the cells by the product of (x - q) over the other finite points.
INLINE void transform_cells(int size, const Factors *factors, const Vector *line, float *target,
                            int64_t step) {
  Vector cells[WINOGRAD_MOST_POINTS];
  if (HAS_ZERO(size)) {
    centre_cells(size, line++, size - 1, cells);
    target = store_value(target, step, weigh(size, factors, PAIRS(size), cells));
  }
  centre_cells(size, line, 2 * PAIRS(size) + 1, cells);
  if (OVERWRITES_SUM && PAIRS(size) > 1) {
    Vector last = weigh(size, factors, PAIRS(size), cells);
    vector_store(transform_pairs_in_place(size, factors, cells, target, step), last);
    return;
  }
  FOR_EACH_PAIR(pair) {
    Vector even = weigh(size, factors, pair, cells + 1);
    Vector odd = weigh(size, factors, pair, cells);
    target = store_value(target, step, even + (float)winograd_pairs[size][pair] * odd);
    target = store_value(target, step, even + (float)-winograd_pairs[size][pair] * odd);
  }
  vector_store(target, weigh(size, factors, PAIRS(size), cells));
}

INLINE void transform_vector(int size, const Factors *factors, const float *const *sources,
                             int64_t channel, int count, float *target, int64_t step) {
  Vector cells[WINOGRAD_MOST_POINTS];
  UNROLL
  for (int i = 0; i < size; i++)
    cells[i] = vector_load_some(sources[i] + channel, count);
  transform_cells(size, factors, cells, target + channel, step);
}

INLINE void transform_input(int size, LinePass pass) {
  Factors factors;
  find_polynomials(size, &factors);
  uint64_t inside =
      ~(~0ULL << clamp_int(pass.end, 0, size)) & ~0ULL << clamp_int(pass.begin, 0, size);
  for (int64_t line = 0; line < pass.lines; line++) {
    const float *sources[WINOGRAD_MOST_POINTS];
    int64_t offset = line * pass.source_line - pass.begin * pass.source_step;
    UNROLL
    for (int i = 0; i < size; i++, offset += pass.source_step)
      sources[i] = inside & BIT(i) ? pass.source + offset : pass.zeros;
    float *target = pass.target + line * pass.target_line;
    int64_t channel = 0;
    for (; SPECIALISES(size) && channel + LANES <= pass.channels; channel += LANES)
      transform_vector(size, &factors, sources, channel, LANES, target, pass.target_step);
    for (; channel < pass.channels; channel += LANES)
      transform_vector(size, &factors, sources, channel,
                       SPECIALISES(size) ? (int)(pass.channels % LANES)
                                         : (int)min_int(pass.channels - channel, LANES),
                       target, pass.target_step);
  }
}

// The sums at all the points, with each pair as its sum and its difference.
typedef struct {
  Vector zero, infinity;
  Vector pairs[2][WINOGRAD_MOST_PAIRS];
} Sums;

INLINE void load_sums(int size, const float *source, int64_t step, Sums *sums) {
  sums->zero = (Vector){0};
  if (HAS_ZERO(size)) {
    sums->zero = vector_load(source);
    ADVANCE(source, step);
  }
  UNROLL
  for (int pair = 0; pair < PAIRS(size); pair++) {
    Vector plus = vector_load(source);
    ADVANCE(source, step);
    Vector minus = vector_load(source);
    ADVANCE(source, step);
    sums->pairs[0][pair] = plus + minus;
    sums->pairs[1][pair] = plus - minus;
  }
  sums->infinity = vector_load(source);
}

// The factors are each pair's point to the power of each cell.
INLINE void find_powers(int size, Factors *factors) {
  UNROLL
  for (int cell = 0; cell < size - 1; cell++) {
    FOR_EACH_PAIR(pair)
      factors->values[cell * PAIRS(size) + pair] =
          (float)__builtin_powi(winograd_pairs[size][pair], cell);
  }
  factors_load(factors, (size - 1) * PAIRS(size));
}

// Cell i weighs each finite point's sum by the point's i-th power. `bias` may be NULL.
INLINE Vector find_cell(int size, const Factors *powers, const Sums *sums, int cell,
                        const Vector *bias) {
  const Vector *pairs = sums->pairs[cell % 2];
  bool bias_first = bias && !OVERWRITES_SUM;
  Vector total = bias_first ? factors_add(powers, cell * PAIRS(size), pairs[0], *bias)
                            : factors_times(powers, cell * PAIRS(size), pairs[0]);
  if (cell == 0 && HAS_ZERO(size))
    total += sums->zero;
  FOR_EACH_PAIR(pair)
    if (pair > 0)
      total = factors_add(powers, cell * PAIRS(size) + pair, pairs[pair], total);
  return bias && !bias_first ? total + *bias : total;
}

// What the last transform adds to its cells, and what it has seen of them.
typedef struct {
  Clamp clamp;
  Vector bias;
  const float *residual;
  int64_t residual_step;
  int count;
  Vector probe; // stays zero while every sum is finite
} Finish;

INLINE float *store_cell(Vector value, float *target, int64_t step, Finish *finish) {
  if (!finish) {
    vector_store(target, value);
  } else {
    if (finish->residual) {
      value += vector_load_some(finish->residual, finish->count);
      ADVANCE(finish->residual, finish->residual_step);
    }
    vector_store_some(target, clamp_apply(finish->clamp, value), finish->count);
  }
  ADVANCE(target, step);
  return target;
}

// The point at infinity adds to the tile's last cell alone. Every point but 0 has a part in the
// last cell that is written, so that one and 0's own sum tell whether all are finite.
INLINE void transform_sums(int size, const Factors *powers, const LinePass *pass,
                           const float *source, float *target, Finish *finish) {
  Sums sums;
  load_sums(size, source, pass->source_step, &sums);
  Vector value = {0};
  UNROLL
  for (int cell = 0; cell < size - 1; cell++) {
    value = find_cell(size, powers, &sums, cell, finish ? &finish->bias : NULL);
    if (cell == pass->end - 1)
      break;
    target = store_cell(value, target, pass->target_step, finish);
  }
  if (pass->end == pass->tile)
    value += sums.infinity;
  if (finish)
    finish->probe += (value + sums.zero) * 0.0F;
  store_cell(value, target, 0, finish);
}

INLINE void transform_result(int size, LinePass pass) {
#if defined(BUILD_GENERIC) // which is built for size
  pass.channels = round_up(pass.channels, LANES);
  ISA_NAME(line_transforms)[size].final_result(&pass, &(Epilogue){0}, 0);
#else
  Factors powers;
  find_powers(size, &powers);
  for (int64_t line = 0; line < pass.lines; line++)
    for (int64_t channel = 0; channel < pass.channels; channel += LANES)
      transform_sums(size, &powers, &pass, pass.source + line * pass.source_line + channel,
                     pass.target + line * pass.target_line + channel, NULL);
#endif
}

// One vector of channels in every line.
INLINE void finish_channels(int size, const Factors *powers, const LinePass *pass, int64_t channel,
                            const float *residual, int64_t residual_line, Finish *finish) {
  for (int64_t line = 0; line < pass->lines; line++) {
    finish->residual = residual ? residual + line * residual_line + channel : NULL;
    transform_sums(size, powers, pass, pass->source + line * pass->source_line + channel,
                   pass->target + line * pass->target_line + channel, finish);
  }
}

INLINE bool transform_final_result(int size, LinePass pass, const Epilogue *epilogue,
                                   int64_t residual_line) {
  Factors powers;
  find_powers(size, &powers);
  Finish finish = {epilogue_clamp(epilogue), .residual_step = epilogue->residual_stride};
  for (int64_t channel = 0; channel < pass.channels; channel += LANES) {
    finish.count = pass.channels - channel < LANES ? (int)(pass.channels - channel) : LANES;
    finish.bias = epilogue_bias(epilogue, channel, finish.count);
    if (SPECIALISES(size) && finish.count == LANES && !epilogue->residual)
      finish_channels(size, &powers, &pass, channel, NULL, 0, &finish);
    else
      finish_channels(size, &powers, &pass, channel, epilogue->residual, residual_line, &finish);
  }
  return !vector_any(vector_is_nan(finish.probe));
}

#define DEFINE_TRANSFORMS(size)                                                                    \
  static void input_##size(const LinePass *pass) {                                                 \
    transform_input(size, *pass);                                                                  \
  }                                                                                                \
  static void result_##size(const LinePass *pass) {                                                \
    transform_result(size, *pass);                                                                 \
  }                                                                                                \
  static bool final_result_##size(const LinePass *pass, const Epilogue *epilogue,                  \
                                  int64_t residual_line) {                                         \
    return transform_final_result(size, *pass, epilogue, residual_line);                           \
  }
#define TRANSFORMS(size) [size] = {input_##size, result_##size, final_result_##size},
#define SIZES(X) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)

SIZES(DEFINE_TRANSFORMS)

const LineTransforms ISA_NAME(line_transforms)[WINOGRAD_MOST_POINTS + 1] = {SIZES(TRANSFORMS)};
