#include "runtime/steps/conv/depthwise.h"

#include "runtime/steps/matrix/linear.h"
#include "runtime/steps/movement/copy.h"
#include "runtime/steps/rates.h"
#include "runtime/steps/sums.h"

// Longer rows are cut, so that threads can share a single one.
#define SEGMENT_PIXELS 256

typedef struct {
  const DepthwiseKernels *kernels;
  const MatrixKernels *packer; // set if the weights are not packed yet
  Depthwise shape;
  Linear linear;
  int64_t image_stride, segments;
  // With several filters for each input channel, the input is first copied with its channels
  // repeated.
  CopyPlan *repeat;
  size_t repeated_offset, weights_offset;
} DepthwiseStep;

bool conv_is_depthwise(const Node *node, const Type *weights) {
  return node->op == OP_CONV && ((const ConvAttributes *)node->attributes)->groups > 1 &&
         type_is_static(weights) && weights->rank <= 4 && type_count(weights) > 0 &&
         type_dim(weights, 1) == 1;
}

Packing depthwise_packing(const Type *weights) {
  return (Packing){.groups = 1, .columns = weights->dims[0], .panel_width = PANEL_WIDTH};
}

DepthwiseAxis depthwise_axis(WindowAxis axis) {
  return (DepthwiseAxis){axis.input,  axis.output,   axis.kernel,
                         axis.stride, axis.dilation, axis.pad_start};
}

Depthwise depthwise_shape(const Node *node, const Type *input, const Type *weights) {
  WindowAxis axes[2] = {{1, 1, 1, 1, 1}};
  window_axes(node, input, weights, axes + (input->rank == 3));
  return (Depthwise){.y = depthwise_axis(axes[0]),
                     .x = depthwise_axis(axes[1]),
                     .channels = weights->dims[0],
                     .stored_rows = axes[0].input};
}

static bool accepts_depthwise(const Step *step) {
  if (step->node->op != OP_CONV)
    return false;
  const Type *input = &step->operands[LINEAR_INPUT]->type;
  const View *weights = step->operands[LINEAR_WEIGHTS];
  if (!conv_is_depthwise(step->node, &weights->type) || type_count(input) == 0 ||
      type_span(&weights->type, 2, weights->type.rank) > LONGEST_PLAIN_SUM)
    return false;
  Packing packing = depthwise_packing(&weights->type);
  Depthwise shape = depthwise_shape(step->node, input, &weights->type);
  return (!weights->packing || packing_equals(weights->packing, &packing)) &&
         linear_accepts(step, input->dims[0] * shape.y.output * shape.x.output * shape.channels);
}

// Returns the view of the repeated input.
static View plan_repeat(Step *step, const Machine *machine, Arena *arena) {
  DepthwiseStep *state = step->state;
  View repeated = {step->operands[LINEAR_INPUT]->type};
  repeated.type.dims[repeated.type.rank - 1] = state->shape.channels;
  type_strides(&repeated.type, repeated.strides);
  state->repeat = ARENA_NEW(arena, CopyPlan);
  copy_plan_repeats(state->repeat, machine->isa, step->operands[LINEAR_INPUT], &repeated,
                    REPEAT_CELLS);
  state->repeated_offset = step_reserve(step, type_bytes(&repeated.type));
  return repeated;
}

static void bind_depthwise(Step *step, const Machine *machine, Arena *arena) {
  DepthwiseStep *state = step->state;
  View input = *step->operands[LINEAR_INPUT];
  const View *weights = step->operands[LINEAR_WEIGHTS];
  Depthwise *shape = &state->shape;
  *shape = depthwise_shape(step->node, &input.type, &weights->type);
  int64_t taps = shape->y.kernel * shape->x.kernel;
  state->kernels = ISA_SELECT(depthwise_kernels, machine->isa);
  state->linear = linear_bind(step);
  state->segments = divide_up(shape->x.output, SEGMENT_PIXELS);
  if (shape->channels != type_dim(&input.type, -1))
    input = plan_repeat(step, machine, arena);
  if (!weights->packing) {
    state->packer = ISA_SELECT(matrix_kernels, machine->isa);
    state->weights_offset =
        step_reserve(step, (size_t)(round_up(shape->channels, PANEL_WIDTH) * taps) * sizeof(float));
  }
  state->image_stride = input.strides[0];
  shape->row_stride = input.type.rank == 4 ? input.strides[1] : 0;
  shape->pixel_stride = input.strides[input.type.rank - 2];
  shape->result_stride = view_row_stride(step->results[0]);
  step->flops = 2 * (double)type_count(&step->results[0]->type) * (double)taps;
}

typedef struct {
  const DepthwiseStep *state;
  Depthwise whole;
} DepthwiseJob;

static void convolve_segments(void *context, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const DepthwiseJob *job = context;
  const DepthwiseStep *state = job->state;
  int64_t height = job->whole.y.output;
  int64_t width = job->whole.x.output;
  for (int64_t count; begin < end; begin += count) {
    int64_t row = begin / state->segments;
    int64_t top = row % height;
    int64_t left = begin % state->segments * SEGMENT_PIXELS;
    count = state->segments == 1 ? min_int(end - begin, height - top) : 1;
    Depthwise part = job->whole;
    part.input += row / height * state->image_stride;
    part.result += row * width * part.result_stride;
    part.epilogue = epilogue_at(&part.epilogue, row * width, 0);
    state->kernels->convolve(&part, (Span){top, top + count},
                             (Span){left, min_int(left + SEGMENT_PIXELS, width)});
  }
}

static Status run_depthwise(const Step *step, const StepContext *context) {
  const DepthwiseStep *state = step->state;
  DepthwiseJob job = {state, state->shape};
  Depthwise *whole = &job.whole;
  whole->input = step->operands[LINEAR_INPUT]->data;
  whole->weights = step->operands[LINEAR_WEIGHTS]->data;
  whole->result = step->results[0]->data;
  whole->epilogue = linear_epilogue(&state->linear, step, context);
  if (state->repeat) {
    float *repeated = step_scratch(context, state->repeated_offset);
    copy_run(state->repeat, context->pool, whole->input, repeated);
    whole->input = repeated;
  }
  if (state->packer) {
    float *packed = step_scratch(context, state->weights_offset);
    int64_t taps = whole->y.kernel * whole->x.kernel;
    state->packer->pack(whole->weights, 1, taps, taps, whole->channels, packed);
    whole->weights = packed;
  }
  int64_t items = step->results[0]->type.dims[0] * whole->y.output * state->segments;
  pool_for_ranges(context->pool, items,
                  step->flops / (double)items / DEPTHWISE_FLOPS_PER_NANOSECOND, convolve_segments,
                  &job);
  return STATUS_OK;
}

const StepKind depthwise_step = {
    .name = "depthwise",
    .state_size = sizeof(DepthwiseStep),
    .operand_layouts = {LAYOUT_UNIT_STRIDE, LAYOUT_DENSE, LAYOUT_DENSE, LAYOUT_ROWS},
    .result_layout = LAYOUT_ROWS,
    .overwrites = BIT(LINEAR_RESIDUAL),
    .packed_operands = BIT(LINEAR_WEIGHTS),
    .accepts = accepts_depthwise,
    .bind = bind_depthwise,
    .run = run_depthwise,
};
