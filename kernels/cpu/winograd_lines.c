// `size` is a constant in every function here, so the compiler works the matrices out from the
// points, and leaves straight-line code.
#include "kernels/cpu/winograd_lines.h"

#include "kernels/cpu/epilogue_vector.h"
#include "kernels/cpu/vector_math.h"
#include "support/numbers.h"

#define PAIRS(size) (((size)-1) / 2)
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

// Row j holds the coefficients of the product of (y - p^2) over every pair but pair j, lowest
// first. The last row leaves out none.
typedef struct {
  float rows[WINOGRAD_MOST_PAIRS + 1][WINOGRAD_MOST_PAIRS + 1];
} Polynomials;

INLINE void find_polynomials(int size, Polynomials *polynomials) {
  UNROLL
  for (int row = 0; row <= PAIRS(size); row++) {
    double product[WINOGRAD_MOST_PAIRS + 2] = {0, 1};
    UNROLL
    for (int pair = 0; pair < PAIRS(size); pair++) {
      double square = winograd_pairs[size][pair] * winograd_pairs[size][pair];
      UNROLL
      for (int i = PAIRS(size) + 1; i > 0; i--)
        product[i] = pair == row ? product[i] : product[i - 1] - square * product[i];
    }
    UNROLL
    for (int i = 0; i <= PAIRS(size); i++)
      polynomials->rows[row][i] = (float)product[i + 1];
  }
}

// Weighs every second cell by the coefficients of a polynomial whose highest is 1.
INLINE Vector weigh(const float *coefficients, int degree, const Vector *cells) {
  Vector sum = cells[2 * degree];
  UNROLL
  for (int i = degree - 1; i >= 0; i--)
    sum += coefficients[i] * cells[2 * i];
  return sum;
}

// The value for a point weighs the cells by the product of (x - q) over the other finite points.
INLINE void transform_cells(int size, const Polynomials *polynomials, const Vector *cells,
                            float *target, int64_t step) {
  const float *all = polynomials->rows[PAIRS(size)];
  if (HAS_ZERO(size)) {
    vector_store(target, weigh(all, PAIRS(size), cells));
    ADVANCE(target, step);
    cells++;
  }
  UNROLL
  for (int pair = 0; pair < PAIRS(size); pair++) {
    Vector even = weigh(polynomials->rows[pair], PAIRS(size) - 1, cells + 1);
    Vector odd = weigh(polynomials->rows[pair], PAIRS(size) - 1, cells);
    vector_store(target, even + (float)winograd_pairs[size][pair] * odd);
    ADVANCE(target, step);
    vector_store(target, even + (float)-winograd_pairs[size][pair] * odd);
    ADVANCE(target, step);
  }
  vector_store(target, weigh(all, PAIRS(size), cells));
}

INLINE void transform_vector(int size, const Polynomials *polynomials, const float *const *sources,
                             int64_t channel, int count, float *target, int64_t step) {
  Vector cells[WINOGRAD_MOST_POINTS];
  UNROLL
  for (int i = 0; i < size; i++)
    cells[i] = vector_load_some(sources[i] + channel, count);
  transform_cells(size, polynomials, cells, target + channel, step);
}

INLINE void transform_input(int size, LinePass pass) {
  Polynomials polynomials;
  find_polynomials(size, &polynomials);
  for (int64_t line = 0; line < pass.lines; line++) {
    const float *sources[WINOGRAD_MOST_POINTS];
    int64_t offset = line * pass.source_line - pass.begin * pass.source_step;
    UNROLL
    for (int i = 0; i < size; i++, offset += pass.source_step)
      sources[i] = i >= pass.begin && i < pass.end ? pass.source + offset : pass.zeros;
    float *target = pass.target + line * pass.target_line;
    int64_t channel = 0;
    for (; SPECIALISES(size) && channel + LANES <= pass.channels; channel += LANES)
      transform_vector(size, &polynomials, sources, channel, LANES, target, pass.target_step);
    for (; channel < pass.channels; channel += LANES)
      transform_vector(size, &polynomials, sources, channel,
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

// Cell i weighs each finite point's sum by the point's i-th power.
INLINE Vector add_cell(int size, const Sums *sums, int cell, Vector total) {
  if (cell == 0 && HAS_ZERO(size))
    total += sums->zero;
  UNROLL
  for (int pair = 0; pair < PAIRS(size); pair++)
    total += (float)__builtin_powi(winograd_pairs[size][pair], cell) * sums->pairs[cell % 2][pair];
  return total;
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
INLINE void transform_sums(int size, const LinePass *pass, const float *source, float *target,
                           Finish *finish) {
  Sums sums;
  load_sums(size, source, pass->source_step, &sums);
  Vector start = finish ? finish->bias : -(Vector){0};
  Vector value = start;
  UNROLL
  for (int cell = 0; cell < size - 1; cell++) {
    value = add_cell(size, &sums, cell, start);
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
  for (int64_t line = 0; line < pass.lines; line++)
    for (int64_t channel = 0; channel < pass.channels; channel += LANES)
      transform_sums(size, &pass, pass.source + line * pass.source_line + channel,
                     pass.target + line * pass.target_line + channel, NULL);
}

// One vector of channels in every line.
INLINE void finish_channels(int size, const LinePass *pass, int64_t channel, const float *residual,
                            int64_t residual_line, Finish *finish) {
  for (int64_t line = 0; line < pass->lines; line++) {
    finish->residual = residual ? residual + line * residual_line + channel : NULL;
    transform_sums(size, pass, pass->source + line * pass->source_line + channel,
                   pass->target + line * pass->target_line + channel, finish);
  }
}

INLINE bool transform_final_result(int size, LinePass pass, const Epilogue *epilogue,
                                   int64_t residual_line) {
  Finish finish = {epilogue_clamp(epilogue), .residual_step = epilogue->residual_stride};
  for (int64_t channel = 0; channel < pass.channels; channel += LANES) {
    finish.count = pass.channels - channel < LANES ? (int)(pass.channels - channel) : LANES;
    finish.bias = epilogue_bias(epilogue, channel, finish.count);
    if (SPECIALISES(size) && finish.count == LANES && !epilogue->residual)
      finish_channels(size, &pass, channel, NULL, 0, &finish);
    else
      finish_channels(size, &pass, channel, epilogue->residual, residual_line, &finish);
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
