// Normal random numbers in f32: the interpreter's, to within rounding.
#include "kernels/cpu/elementwise/activation.h"
#include "runtime/step.h"

#include <math.h>

#define BLOCK 256

static bool accepts(const Step *step) {
  const RandomAttributes *random = step->node->attributes;
  return step->node->op == OP_RANDOM && random->dtype == DTYPE_F32 && random->normal &&
         !random->twister;
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  *(ActivationKernels *)step->state = *ISA_SELECT(activation_kernels, machine->isa);
}

static void draw_block(const ActivationKernels *kernels, uint64_t *state, float *target,
                       int64_t count) {
  float angles[BLOCK];
  float lost[BLOCK]; // in rounding the logarithm's argument, which matters where that is near 1
  for (int64_t i = 0; i < count; i++) {
    double unit = 1 - random_unit(state);
    target[i] = (float)unit;
    lost[i] = (float)(unit - target[i]);
    angles[i] = (float)(2 * M_PI * random_unit(state));
  }
  kernels->apply(&(Curve){CURVE_LOG}, target, target, count);
  kernels->apply(&(Curve){CURVE_COS}, angles, angles, count);
  for (int64_t i = 0; i < count; i++)
    target[i] = sqrtf(-2 * (target[i] + lost[i])) * angles[i];
}

static Status run(const Step *step, const StepContext *context) {
  uint64_t state = random_start(step->node->attributes, context->random_state);
  float *target = step->results[0]->data;
  for (int64_t left = type_count(&step->results[0]->type); left > 0; left -= BLOCK) {
    int64_t count = min_int(left, BLOCK);
    draw_block(step->state, &state, target, count);
    target += count;
  }
  return STATUS_OK;
}

const StepKind random_step = {
    "random", sizeof(ActivationKernels), .accepts = accepts, .bind = bind, .run = run,
};
