// One step of TFLite's integer LSTM, with the roundings of its reference kernel. Numbers have 15
// bits of fraction unless said otherwise.
#include "kernels/cpu/vector/fixed.h"

#define GATE_BITS 12
#define NORM_BITS 10
#define SPLAT(number) ((IntVector){0} + (number))

INLINE IntVector choose(IntVector condition, IntVector if_true, IntVector if_false) {
  return (condition & if_true) | (~condition & if_false);
}

INLINE IntVector to_shorts(IntVector x) {
  return ints_clamp(x, INT16_MIN, INT16_MAX);
}

INLINE IntVector product(IntVector a, IntVector b) {
#if defined(BUILD_AVX2)
  // Both fit 16 bits, and this has a third of the latency of a 32-bit multiplication.
  return (IntVector)_mm256_madd_epi16((__m256i)a, (__m256i)(b & UINT16_MAX));
#else
  return a * b;
#endif
}

INLINE IntVector times(IntVector a, IntVector b) {
  return (product(a, b) + (1 << 14)) >> 15;
}

// For at least one bit. Halves go away from zero.
INLINE IntVector shift_down(IntVector x, int bits) {
  return (x + (1 << (bits - 1)) + (x >> 31)) >> bits;
}

// e^-x for x >= 1 with `bits` of fraction: a series within a quarter, and a factor for each bit of
// the whole quarters.
INLINE IntVector decay(IntVector x, int bits) {
  static const int32_t factors[] = {25520, 19875, 12055, 4435, 600, 11};
  enum { EIGHTH = 4096, THIRD = 10923, AT_EIGHTH = 28918 };
  IntVector quarters = (x - 1) >> (bits - 2);
  IntVector offset = EIGHTH - ((x - (quarters << (bits - 2))) << (15 - bits));
  IntVector square = times(offset, offset);
  IntVector tail = shift_down(times(square, square), 2) + times(square, offset);
  IntVector series = offset + shift_down(times(tail, SPLAT(THIRD)) + square, 1);
  IntVector result = to_shorts(AT_EIGHTH + times(SPLAT(AT_EIGHTH), series));
  UNROLL
  for (int i = 0; i < COUNT_OF(factors); i++)
    result = choose((quarters & 1 << i) == 0, result, times(result, SPLAT(factors[i])));
  return result & (quarters >> COUNT_OF(factors) == 0);
}

// 2 / (1 + e^-|x|) with 13 bits of fraction, by Newton's method. Any number where x is 0.
INLINE IntVector doubled_logistic(IntVector x, int bits) {
  IntVector magnitude = choose(x > 0, x, -x - (x == 0));
  IntVector mean = (decay(magnitude, bits) + (1 << 15)) >> 1;
  IntVector estimate = 23130 + times(mean, SPLAT(-15420));
  UNROLL
  for (int step = 0; step < 3; step++)
    estimate += 4 * times(estimate, (1 << 13) - times(mean, estimate));
  return estimate;
}

INLINE IntVector sigmoid(IntVector x) {
  IntVector upper = to_shorts(2 * doubled_logistic(x, GATE_BITS));
  return choose(x == 0, SPLAT(1 << 14), choose(x < 0, INT16_MAX - upper, upper));
}

INLINE IntVector hyperbolic_tangent(IntVector x, int bits) {
  IntVector upper = to_shorts(4 * (doubled_logistic(x, bits - 1) - (1 << 13)));
  return choose(x < 0, -upper, upper) & (x != 0);
}

INLINE IntVector scaled(IntVector x, CellScale scale) {
  FixedScale fixed = fixed_scale(SPLAT(scale.multiplier), SPLAT(scale.shift));
  return multiply_fixed(x, &fixed);
}

// At most `count` lanes are read.
static IntVector load_shorts(const int16_t *source, int64_t count) {
  typedef int16_t HalfWidth __attribute__((vector_size(LANES * 2)));
  HalfWidth shorts = {0};
  if (count >= LANES)
    memcpy(&shorts, source, sizeof shorts);
  else
    memcpy(&shorts, source, (size_t)count * sizeof *source);
  return __builtin_convertvector(shorts, IntVector);
}

INLINE IntVector add_saturating(IntVector shorts, IntVector any) {
  return to_shorts(shorts + ints_clamp(any, -UINT16_MAX, UINT16_MAX));
}

static int32_t *gate_at(const IntegerCell *cell, int gate) {
  return cell->activations + gate * round_up(cell->cells, GROUP);
}

static bool is_candidate(const IntegerCell *cell, int gate) {
  return gate == cell->gates - 2;
}

static void add_gate(const IntegerCell *cell, int gate) {
  int32_t *sums = gate_at(cell, gate);
  int64_t cells = cell->cells;
  for (int64_t i = 0; i < cells; i += LANES) {
    int64_t column = gate * cells + i;
    IntVector input = scaled(ints_load(cell->input_sums + column), cell->input_scales[gate]);
    IntVector hidden = scaled(ints_load(cell->hidden_sums + column), cell->hidden_scales[gate]);
    ints_store(sums + i, add_saturating(to_shorts(input), hidden));
  }
  if (!cell->peepholes || is_candidate(cell, gate))
    return;
  const int16_t *weights = cell->peepholes + min_int(gate, cell->gates - 2) * cells;
  for (int64_t i = 0; i < cells; i += LANES) {
    IntVector seen = product(load_shorts(weights + i, cells - i), ints_load(cell->state + i));
    ints_store(sums + i,
               add_saturating(ints_load(sums + i), scaled(seen, cell->peephole_scales[gate])));
  }
}

// Squares are summed in two halves, so that no lane overflows.
static CellMoments measure_gate(const IntegerCell *cell, int gate) {
  int32_t *sums = gate_at(cell, gate);
  memset(sums + cell->cells, 0, (size_t)(-cell->cells & (LANES - 1)) * sizeof *sums);
  IntVector total = {0};
  IntVector high = {0};
  IntVector low = {0};
  for (int64_t i = 0; i < cell->cells; i += LANES) {
    IntVector sum = ints_load(sums + i);
    total += sum;
    high += product(sum, sum) >> 15;
    low += product(sum, sum) & INT16_MAX;
  }
  CellMoments moments = {0};
  for (int lane = 0; lane < LANES; lane++) {
    moments.total += total[lane];
    moments.squares += ((int64_t)high[lane] << 15) + low[lane];
  }
  return moments;
}

// (x * weight + bias) / 2^NORM_BITS, with halves away from zero. The product may exceed 32 bits.
INLINE IntVector weigh(IntVector x, IntVector weight, IntVector bias) {
  enum { FRACTION = (1 << NORM_BITS) - 1, HALF = 1 << (NORM_BITS - 1) };
  IntVector low = product(x & FRACTION, weight) + (bias & FRACTION);
  IntVector whole = ints_add((IntVector)((BitsVector)(x >> NORM_BITS) * (BitsVector)weight),
                             (bias >> NORM_BITS) + (low >> NORM_BITS));
  return ints_add(whole, ((low & FRACTION) + HALF + (whole >> 31)) >> NORM_BITS);
}

static void normalize_gate(const IntegerCell *cell, int gate, int32_t mean,
                           CellScale inverse_deviation) {
  int32_t *sums = gate_at(cell, gate);
  int64_t cells = cell->cells;
  for (int64_t i = 0; i < cells; i += LANES) {
    int64_t column = gate * cells + i;
    IntVector normal = scaled(ints_load(sums + i) * (1 << NORM_BITS) - mean, inverse_deviation);
    IntVector bias = {0};
    if (cells - i >= LANES)
      bias = ints_load(cell->norm_bias + column);
    else
      memcpy(&bias, cell->norm_bias + column, (size_t)(cells - i) * sizeof(int32_t));
    IntVector weighed = weigh(normal, load_shorts(cell->norm_weights + column, cells - i), bias);
    ints_store(sums + i, to_shorts(scaled(weighed, cell->norm_scales[gate])));
  }
}

static void activate_gate(const IntegerCell *cell, int gate) {
  int32_t *sums = gate_at(cell, gate);
  for (int64_t i = 0; i < cell->cells; i += LANES) {
    IntVector sum = ints_load(sums + i);
    ints_store(sums + i,
               is_candidate(cell, gate) ? hyperbolic_tangent(sum, GATE_BITS) : sigmoid(sum));
  }
}

static void update(const IntegerCell *cell) {
  const int32_t *forgets = gate_at(cell, cell->gates - 3);
  const int32_t *candidates = gate_at(cell, cell->gates - 2);
  for (int64_t i = 0; i < cell->cells; i += LANES) {
    IntVector forget = ints_load(forgets + i);
    IntVector input = cell->gates > 3 ? ints_load(cell->activations + i) : INT16_MAX - forget;
    IntVector state = shift_down(product(forget, ints_load(cell->state + i)), 15) +
                      shift_down(product(input, ints_load(candidates + i)), 30 - cell->state_bits);
    ints_store(cell->state + i, ints_clamp(state, cell->lowest_state, cell->highest_state));
  }
}

static void finish_bytes(const ByteScaling *scaling, const int32_t *sums, int64_t count,
                         int8_t *result) {
  for (int64_t first = 0; first < count; first += GROUP) {
    Words words;
    FOR_EACH_PART(part) {
      IntVector sum = scaled(ints_load(sums + first + (int64_t)part * LANES), scaling->scale);
      words.parts[part] =
          ints_clamp(sum, scaling->lowest - scaling->zero, scaling->highest - scaling->zero) +
          scaling->zero;
    }
    bytes_store((uint8_t *)result + first, bytes_narrow(words), count - first);
  }
}

static void show(const IntegerCell *cell, int8_t *gated) {
  int32_t *outputs = gate_at(cell, cell->gates - 1);
  for (int64_t i = 0; i < cell->cells; i += LANES)
    ints_store(outputs + i,
               product(ints_load(outputs + i),
                       hyperbolic_tangent(ints_load(cell->state + i), cell->state_bits)));
  ByteScaling scaling = {cell->gated_scale, cell->gated_zero, INT8_MIN, INT8_MAX};
  finish_bytes(&scaling, outputs, cell->cells, gated);
}

const IntegerCellKernels ISA_NAME(integer_cell_kernels) = {
    add_gate, measure_gate, normalize_gate, activate_gate, update, show, finish_bytes};
