// The discrete Fourier transform in N log N steps: radix 2 where N is a power of two, and otherwise
// Bluestein's convolution with a chirp, which is itself done by radix 2.
#include "interp/evaluate.h"

#include <complex.h>
#include <math.h>

typedef double complex Complex;

typedef struct {
  int64_t length, size; // of the signal, and of the radix-2 transforms
  Complex *roots;       // the first half of the size-th roots of unity, clockwise
  Complex *chirp;       // NULL if the two are equal
  Complex *filter;      // the transform of the chirp's conjugate
} Plan;

static Complex turn(int64_t part, int64_t whole) {
  double angle = -2 * M_PI * (double)part / (double)whole;
  return __builtin_complex(4 * part == whole ? 0 : cos(angle), sin(angle));
}

static void radix_two(const Plan *plan, Complex *data) {
  int64_t size = plan->size;
  for (int64_t i = 1, mirror = 0; i < size; i++) {
    int64_t bit = size / 2;
    for (; mirror & bit; bit /= 2)
      mirror ^= bit;
    mirror |= bit;
    if (i < mirror) {
      Complex held = data[i];
      data[i] = data[mirror];
      data[mirror] = held;
    }
  }
  for (int64_t half = 1, stride = size / 2; half < size; half *= 2, stride /= 2)
    for (Complex *block = data; block < data + size; block += 2 * half)
      for (int64_t i = 0; i < half; i++) {
        Complex twisted = block[half + i] * plan->roots[i * stride];
        block[half + i] = block[i] - twisted;
        block[i] += twisted;
      }
}

static Plan make_plan(Arena *arena, int64_t length) {
  bool power_of_two = (length & (length - 1)) == 0;
  Plan plan = {length, 1};
  while (plan.size < (power_of_two ? length : 2 * length - 1))
    plan.size *= 2;
  plan.roots = ARENA_ARRAY(arena, Complex, (size_t)plan.size / 2);
  for (int64_t i = 0; i < plan.size / 2; i++)
    plan.roots[i] = turn(i, plan.size);
  if (power_of_two)
    return plan;
  plan.chirp = ARENA_ARRAY(arena, Complex, (size_t)length);
  plan.filter = ARENA_ARRAY(arena, Complex, (size_t)plan.size);
  for (int64_t i = 0, square = 0; i < length; square = (square + 2 * i + 1) % (2 * length), i++) {
    plan.chirp[i] = turn(square, 2 * length);
    plan.filter[i] = plan.filter[(plan.size - i) % plan.size] = conj(plan.chirp[i]);
  }
  radix_two(&plan, plan.filter);
  return plan;
}

// `data` has room for the plan's size.
static void transform(const Plan *plan, Complex *data) {
  if (!plan->chirp) {
    radix_two(plan, data);
    return;
  }
  for (int64_t i = 0; i < plan->size; i++)
    data[i] = i < plan->length ? data[i] * plan->chirp[i] : 0;
  radix_two(plan, data);
  for (int64_t i = 0; i < plan->size; i++)
    data[i] = conj(data[i] * plan->filter[i]);
  radix_two(plan, data);
  for (int64_t i = 0; i < plan->length; i++)
    data[i] = conj(data[i]) * plan->chirp[i] / (double)plan->size;
}

// The inverse is the conjugate of the conjugate's transform.
Status evaluate_dft(Evaluation *evaluation) {
  const DftAttributes *dft = evaluation->node->attributes;
  const Tensor *x = evaluation->operands[0];
  Tensor *result = evaluation->results[0];
  if (!tensor_count(result))
    return STATUS_OK;
  int64_t length = type_dim(&x->type, -2);
  bool real = type_dim(&x->type, -1) == 1;
  double sign = dft->inverse ? -1 : 1;
  double scale = dft->inverse ? 1 / (double)length : 1;
  Plan plan = make_plan(evaluation->scratch, length);
  Complex *data = ARENA_ARRAY(evaluation->scratch, Complex, (size_t)plan.size);
  for (int64_t start = 0, end = tensor_count(result) / 2; start < end; start += length) {
    for (int64_t i = 0, at = start; i < length; i++, at++)
      data[i] = real ? tensor_get(x, at)
                     : __builtin_complex(tensor_get(x, 2 * at), sign * tensor_get(x, 2 * at + 1));
    transform(&plan, data);
    for (int64_t i = 0, at = start; i < length; i++, at++) {
      bool exactly_real = real && (i == 0 || 2 * i == length);
      tensor_set(result, 2 * at, scale * creal(data[i]));
      tensor_set(result, 2 * at + 1,
                 scale * (exactly_real ? REAL_BIN_ANGLE * creal(data[i]) : sign * cimag(data[i])));
    }
  }
  return STATUS_OK;
}

Status evaluate_power_spectrum(Evaluation *evaluation) {
  const SpectrumAttributes *spectrum = evaluation->node->attributes;
  const Tensor *x = evaluation->operands[0];
  const Tensor *window = evaluation->operands[1];
  Tensor *result = evaluation->results[0];
  int64_t frames = type_dim(&result->type, -2);
  int64_t bins = type_dim(&result->type, -1);
  Plan plan = make_plan(evaluation->scratch, spectrum->size);
  Complex *data = ARENA_ARRAY(evaluation->scratch, Complex, (size_t)plan.size);
  for (int64_t row = 0; row < tensor_count(result) / bins; row++) {
    int64_t start = row / frames * type_dim(&x->type, -1) + row % frames * spectrum->step;
    for (int64_t i = 0; i < plan.size; i++)
      data[i] = i < tensor_count(window) ? tensor_get(x, start + i) * tensor_get(window, i) : 0;
    transform(&plan, data);
    for (int64_t i = 0; i < bins; i++)
      tensor_set(result, row * bins + i, creal(data[i] * conj(data[i])));
  }
  return STATUS_OK;
}
