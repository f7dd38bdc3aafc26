// A convolution whose 16-bit weights advise tiles. Which is faster depends on the CPU: Cook-Toom
// in f32, or the direct method in 16-bit arithmetic. This kind binds the one or the other.
#include "runtime/steps/conv/windows.h"
#include "runtime/steps/matrix/half_blocks.h"

// A Cook-Toom convolution's time, over that of its products alone.
#define TRANSFORM_FACTOR 1.8

extern const StepKind conv_step, winograd_step;

static bool accepts(const Step *step) {
  const Packing *packing =
      step->node->op == OP_CONV ? step->operands[LINEAR_WEIGHTS]->packing : NULL;
  return packing && packing->rounds_input && winograd_step.accepts(step) && conv_step.accepts(step);
}

static Step bind_as(const StepKind *kind, Step step, const Machine *machine, Arena *arena) {
  step.kind = kind;
  step.state = arena_array(arena, 1, kind->state_size);
  kind->bind(&step, machine, arena);
  return step;
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  Step *inner = step->state;
  const View *weights = step->operands[LINEAR_WEIGHTS];
  ConvShape shape = conv_shape(step);
  const HalfKernels *half = half_kernels_for(weights->packing, conv_pixels(&shape), machine);
  double direct_flops = 2 * (double)conv_pixels(&shape) * (double)type_count(&weights->type);
  *inner = bind_as(&winograd_step, *step, machine, arena);
  if (half && direct_flops / half->speed < inner->flops * TRANSFORM_FACTOR)
    *inner = bind_as(&conv_step, *step, machine, arena);
  const StepKind *kind = step->kind;
  *step = *inner;
  step->kind = kind;
  step->state = inner;
}

static Status run(const Step *step, const StepContext *context) {
  const Step *inner = step->state;
  return inner->kind->run(inner, context);
}

const StepKind half_conv_step = {
    .name = "conv",
    .state_size = sizeof(Step),
    CONV_OPERANDS,
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
