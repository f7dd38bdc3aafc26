#include "runtime/steps/integer/linear.h"

#include "kernels/cpu/integer/depthwise.h"
#include "runtime/steps/conv/depthwise.h"
#include "runtime/steps/elementwise/curve.h"
#include "runtime/steps/integer/bytes.h"

#include <math.h>

bool integer_is_depthwise(const Node *node, const Type *weights) {
  Node plain = integer_plain_node(node);
  return conv_is_depthwise(&plain, weights) &&
         ((const ConvAttributes *)node->attributes)->groups == weights->dims[0] &&
         type_span(weights, 1, weights->rank) <= MOST_DEPTHWISE_TAPS;
}

Packing integer_packing(const Node *node, const Type *weights, AxisOrder order) {
  Node plain = integer_plain_node(node);
  Packing packing = plain.op == OP_CONV ? conv_packing(&plain, weights, order)
                                        : matmul_packing(&plain, weights, order);
  packing.depth_unit = DEPTH_UNIT;
  packing.sums = true;
  return packing;
}

static ConvShape matrix_shape(int64_t rows, int64_t stride, ConvShape shape) {
  WindowAxis single = {1, 1, 1, 1, 1};
  return (ConvShape){{single, single, {rows, rows, 1, 1, 1}},
                     .images = 1,
                     .groups = shape.groups,
                     .channels = shape.channels,
                     .columns = shape.columns,
                     .strides = {0, 0, stride}};
}

static ConvShape integer_shape(const Step *step) {
  const View *input = step->operands[LINEAR_INPUT];
  const Type *weights = &step->operands[LINEAR_WEIGHTS]->type;
  if (step->node->op == OP_INTEGER_MATMUL)
    return matrix_shape(
        type_span(&input->type, 0, input->type.rank - 1), view_row_stride(input),
        (ConvShape){.groups = 1, .channels = weights->dims[1], .columns = weights->dims[0]});
  Node node = integer_plain_node(step->node);
  return conv_shape(&(Step){.node = &node, .operands = step->operands});
}

static bool is_constant_or_absent(const Step *step, int operand) {
  return !step->operands[operand] || step->node->operands[operand]->constant;
}

bool integer_linear_accepts(const Step *step) {
  if (step->node->op != OP_INTEGER_MATMUL && step->node->op != OP_INTEGER_CONV)
    return false;
  const IntegerLinearAttributes *attributes = step->node->attributes;
  const Type *input = &step->operands[LINEAR_INPUT]->type;
  if ((step->node->op == OP_INTEGER_CONV && input->rank > CONV_AXES + 2) || type_count(input) == 0)
    return false;
  ConvShape shape = integer_shape(step);
  Curve curve;
  return type_count(&step->results[0]->type) ==
             conv_pixels(&shape) * shape.groups * shape.columns &&
         curve_from_activation(attributes->conv.activation, &curve) &&
         is_constant_or_absent(step, LINEAR_WEIGHTS) &&
         is_constant_or_absent(step, INTEGER_SCALES) &&
         is_constant_or_absent(step, INTEGER_WEIGHT_ZEROS) &&
         (attributes->result.to == DTYPE_F32 || is_constant_or_absent(step, LINEAR_BIAS));
}

// A copy with PANEL_WIDTH more entries, which repeat the first. An absent operand gives zeros.
static int32_t *column_words(const View *view, int64_t columns, Arena *arena) {
  int32_t *words = ARENA_ARRAY(arena, int32_t, (size_t)(columns + PANEL_WIDTH));
  for (int64_t i = 0; view && i < columns + PANEL_WIDTH; i++)
    words[i] = i < columns ? (int32_t)element_get_int(view->type.dtype, view->data, i)
                           : words[i - columns];
  return words;
}

void integer_bind_scales(IntegerEpilogue *epilogue, const double *given, int64_t columns,
                         bool is_fixed, Arena *arena) {
  size_t count = (size_t)(columns + PANEL_WIDTH);
  float *scales = ARENA_ARRAY(arena, float, count);
  int32_t *multipliers = is_fixed ? ARENA_ARRAY(arena, int32_t, count) : NULL;
  int32_t *shifts = is_fixed ? ARENA_ARRAY(arena, int32_t, count) : NULL;
  epilogue->is_bounded = true;
  for (int64_t i = 0; i < columns + PANEL_WIDTH; i++) {
    double scale = given[i < columns ? i : i % columns];
    scales[i] = (float)scale;
    epilogue->is_bounded &= fabsf(scales[i]) < 1;
    if (!is_fixed)
      continue;
    FixedPoint fixed = fixed_point_from_scale(scale);
    multipliers[i] = fixed.multiplier;
    shifts[i] = fixed.shift;
  }
  epilogue->scales = scales;
  epilogue->multipliers = multipliers;
  epilogue->shifts = shifts;
}

static void bind_bytes(IntegerEpilogue *epilogue, const Step *step, Arena *arena) {
  const IntegerLinearAttributes *attributes = step->node->attributes;
  const View *residual = step->operands[LINEAR_RESIDUAL];
  epilogue->bias =
      column_words(step->operands[LINEAR_BIAS], type_dim(&step->results[0]->type, -1), arena);
  epilogue->gives_sums = attributes->result.to == DTYPE_I32;
  if (epilogue->gives_sums)
    return;
  epilogue->bytes = byte_result(attributes->result);
  if (!residual)
    return;
  epilogue->residual_stride = view_row_stride(residual);
  epilogue->residual_term = byte_term(residual->type.dtype, attributes->residual);
  epilogue->product =
      (ByteResult){0, (int32_t)attributes->product_low, (int32_t)attributes->product_high};
  epilogue->product_scale = (float)attributes->product_scale;
  epilogue->is_bounded = fabs(attributes->product_scale) * INTEGER_LARGEST_PRODUCT +
                             fabs(attributes->residual.scale) * UINT8_MAX <
                         0x1p30;
}

static void bind_windows(IntegerLinear *linear, const Step *step) {
  const View *input = step->operands[LINEAR_INPUT];
  ConvShape *shape = &linear->shape;
  *shape = integer_shape(step);
  bool is_matrix = conv_is_pointwise(shape) && view_has_layout(input, LAYOUT_ROWS) &&
                   !integer_is_depthwise(step->node, &step->operands[LINEAR_WEIGHTS]->type);
  if (is_matrix)
    *shape = matrix_shape(conv_pixels(shape), view_row_stride(input), *shape);
  linear->windows = (ByteWindows){
      .is_matrix = is_matrix,
      .image_stride = shape->image_stride,
      .channels = shape->channels,
      .flip = byte_flip(input->type.dtype),
      .entry_rows = conv_pixels(shape) / type_count(&step->operands[INTEGER_INPUT_ZERO]->type),
  };
  for (int i = 0; i < CONV_AXES; i++) {
    linear->windows.axes[i] = depthwise_axis(shape->axes[i]);
    linear->windows.strides[i] = shape->strides[i];
  }
  linear->input_extent = 1;
  for (int axis = 0; axis < input->type.rank; axis++)
    linear->input_extent += (input->type.dims[axis] - 1) * input->strides[axis];
}

void integer_linear_bind(IntegerLinear *linear, Step *step, Arena *arena) {
  const IntegerResult *result = &((const IntegerLinearAttributes *)step->node->attributes)->result;
  const View *weight_zeros = step->operands[INTEGER_WEIGHT_ZEROS];
  IntegerEpilogue *epilogue = &linear->epilogue;
  bind_windows(linear, step);
  epilogue->gives_floats = result->to == DTYPE_F32;
  epilogue->result_stride = view_row_stride(step->results[0]);
  if (weight_zeros)
    epilogue->weight_zeros = column_words(weight_zeros, weight_zeros->type.dims[0], arena);
  const View *scales = step->operands[INTEGER_SCALES];
  integer_bind_scales(epilogue, scales->data, scales->type.dims[0],
                      !epilogue->gives_floats && result->rounding == ROUNDING_FIXED_POINT, arena);
  if (epilogue->gives_floats)
    linear->floats = linear_bind(step);
  else
    bind_bytes(epilogue, step, arena);
  step->flops = 2.0 * (double)type_count(&step->results[0]->type) *
                (double)(conv_taps(&linear->shape) * linear->shape.channels);
}

IntegerRun integer_linear_run(const Step *step, const StepContext *context) {
  const IntegerLinear *linear = step->state;
  const View *scales = step->operands[INTEGER_INPUT_SCALE];
  const View *residual = step->operands[LINEAR_RESIDUAL];
  IntegerRun run = {step, context, linear->windows, linear->epilogue};
  run.windows.data = step->operands[LINEAR_INPUT]->data;
  run.windows.end = run.windows.data + linear->input_extent;
  run.windows.zero_points = step->operands[INTEGER_INPUT_ZERO]->data;
  run.windows.scales = scales ? scales->data : NULL;
  run.epilogue.result = step->results[0]->data;
  if (run.epilogue.gives_floats)
    run.epilogue.floats = linear_epilogue(&linear->floats, step, context);
  else if (residual)
    run.epilogue.residual = residual->data;
  return run;
}

IntegerProduct integer_linear_product(const IntegerRun *run, int64_t column, int64_t next) {
  const IntegerLinear *linear = run->step->state;
  const ConvShape *shape = &linear->shape;
  const int8_t *weights = run->step->operands[LINEAR_WEIGHTS]->data;
  int64_t depth = conv_taps(shape) * shape->channels;
  int64_t stored_depth = round_up(depth, DEPTH_UNIT);
  int64_t columns = shape->groups * round_up(shape->columns, PANEL_WIDTH);
  return (IntegerProduct){
      {&run->windows, &run->epilogue},
      depth,
      weights + column * stored_depth,
      (const int32_t *)(weights + columns * stored_depth) + column,
      weights + next * stored_depth,
      .uses_amx = linear->uses_amx,
      .has_small_weights =
          ((const IntegerLinearAttributes *)run->step->node->attributes)->small_weights};
}
