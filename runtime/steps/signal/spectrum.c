// Power spectra, a vector's worth of frames to a task.
#include "kernels/cpu/signal/spectrum.h"

#include "runtime/step.h"
#include "runtime/steps/signal/fourier.h"

#include <math.h>

#define NANOSECONDS_PER_SAMPLE 6 // of the transform, for a whole group of frames

typedef struct {
  const SpectrumKernels *kernels;
  Spectra spectra;
  int64_t frames, groups; // of each signal
} State;

static bool accepts(const Step *step) {
  return step->node->op == OP_POWER_SPECTRUM && step_is_all(step, DTYPE_F32);
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  const SpectrumAttributes *attributes = step->node->attributes;
  State *state = step->state;
  int64_t size = attributes->size;
  const float *roots = unit_roots(arena, size, size / 2 + 1);
  state->kernels = ISA_SELECT(spectrum_kernels, machine->isa);
  state->spectra = (Spectra){NULL, step->operands[1]->type.dims[0], size, attributes->step, roots};
  state->frames = type_dim(&step->results[0]->type, -2);
  state->groups = divide_up(state->frames, state->kernels->lanes);
  step->private_size = (size_t)(size * state->kernels->lanes) * sizeof(float);
  step->flops = 5 * log2((double)size) * (double)type_count(&step->results[0]->type);
}

static void run_groups(void *context, int64_t begin, int64_t end, int thread) {
  const StepJob *job = context;
  const Step *step = job->step;
  const State *state = step->state;
  Spectra spectra = state->spectra;
  spectra.window = step->operands[1]->data;
  int lanes = state->kernels->lanes;
  for (int64_t group = begin; group < end; group++) {
    int64_t signal = group / state->groups;
    int64_t frame = group % state->groups * lanes;
    const float *samples = (const float *)step->operands[0]->data +
                           signal * type_dim(&step->operands[0]->type, -1) + frame * spectra.step;
    float *bins =
        (float *)step->results[0]->data + (signal * state->frames + frame) * (spectra.size / 2 + 1);
    state->kernels->power(&spectra, samples, (int)min_int(lanes, state->frames - frame), bins,
                          step_private(job->context, thread));
  }
}

static Status run(const Step *step, const StepContext *context) {
  const State *state = step->state;
  const Type *x = &step->operands[0]->type;
  pool_for_ranges(context->pool, type_span(x, 0, x->rank - 1) * state->groups,
                  NANOSECONDS_PER_SAMPLE * (double)state->spectra.size, run_groups,
                  &(StepJob){step, context});
  return STATUS_OK;
}

const StepKind spectrum_step = {
    "spectrum", sizeof(State), .accepts = accepts, .bind = bind, .run = run,
};
