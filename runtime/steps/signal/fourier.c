// dft, a vector's worth of signals to a task.
#include "runtime/steps/signal/fourier.h"

#include "kernels/cpu/signal/fourier.h"
#include "runtime/step.h"

#include <math.h>

#define NANOSECONDS_PER_SAMPLE 15 // for a whole group of signals
#define MOST_FACTORS 40

typedef struct {
  const FourierKernels *kernels;
  Fourier fourier;
  int factors[MOST_FACTORS];
  int64_t signals;
} State;

const float *unit_roots(Arena *arena, int64_t size, int64_t count) {
  float *roots = ARENA_ARRAY(arena, float, 2 * (size_t)count);
  for (int64_t k = 0; k < count; k++) {
    double angle = 2 * M_PI * (double)k / (double)size;
    roots[2 * k] = (float)cos(angle);
    roots[2 * k + 1] = (float)-sin(angle);
  }
  return roots;
}

// False if a prime factor is too large.
static bool factorize(int64_t length, int *factors) {
  for (; length % 4 == 0; length /= 4)
    *factors++ = 4;
  for (int factor = 2; factor <= FOURIER_LARGEST_FACTOR; factor++)
    for (; length % factor == 0; length /= factor)
      *factors++ = factor;
  return length == 1;
}

static bool accepts(const Step *step) {
  int factors[MOST_FACTORS];
  return step->node->op == OP_DFT && step_is_all(step, DTYPE_F32) &&
         factorize(type_dim(&step->results[0]->type, -2), factors);
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  State *state = step->state;
  const Type *x = &step->operands[0]->type;
  int64_t length = type_dim(x, -2);
  factorize(length, state->factors);
  state->kernels = ISA_SELECT(fourier_kernels, machine->isa);
  state->fourier =
      (Fourier){length, state->factors, unit_roots(arena, length, length), type_dim(x, -1) == 1,
                ((const DftAttributes *)step->node->attributes)->inverse};
  state->signals = type_span(x, 0, x->rank - 2);
  step->private_size = (size_t)(4 * length * state->kernels->lanes) * sizeof(float);
  step->flops = 5 * log2((double)length) * (double)(state->signals * length);
}

static void settle_real_bins(float *bins, int64_t length) {
  bins[1] = (float)REAL_BIN_ANGLE * bins[0];
  if (length % 2 == 0)
    bins[length + 1] = (float)REAL_BIN_ANGLE * bins[length];
}

static void run_groups(void *context, int64_t begin, int64_t end, int thread) {
  const StepJob *job = context;
  const Step *step = job->step;
  const State *state = step->state;
  const Fourier *fourier = &state->fourier;
  int lanes = state->kernels->lanes;
  for (int64_t first = begin * lanes; first < end * lanes; first += lanes) {
    int count = (int)min_int(lanes, state->signals - first);
    const float *source =
        (const float *)step->operands[0]->data + first * fourier->length * (fourier->real ? 1 : 2);
    float *target = (float *)step->results[0]->data + first * fourier->length * 2;
    state->kernels->transform(fourier, source, count, target, step_private(job->context, thread));
    for (int i = 0; i < count && fourier->real; i++)
      settle_real_bins(target + i * fourier->length * 2, fourier->length);
  }
}

static Status run(const Step *step, const StepContext *context) {
  const State *state = step->state;
  pool_for_ranges(context->pool, divide_up(state->signals, state->kernels->lanes),
                  NANOSECONDS_PER_SAMPLE * (double)state->fourier.length, run_groups,
                  &(StepJob){step, context});
  return STATUS_OK;
}

const StepKind fourier_step = {
    "fourier", sizeof(State), .accepts = accepts, .bind = bind, .run = run,
};
