// Convolutions, plain and transposed, as one product for each group, whose rows are the windows.
#include "runtime/opencl/steps/copy.h"
#include "runtime/opencl/steps/narrow.h"
#include "runtime/opencl/steps/winograd.h"
#include "runtime/steps/elementwise/broadcast.h"
#include "runtime/steps/matrix/weights.h"

static int64_t groups_of(const Step *step) {
  return max_int(((const ConvAttributes *)step->node->attributes)->groups, 1);
}

static bool accepts_any(const Step *step) {
  if ((step->node->op != OP_CONV && step->node->op != OP_CONV_TRANSPOSE) ||
      !conv_is_supported(step))
    return false;
  const View *weights = step->operands[LINEAR_WEIGHTS];
  AxisOrder order;
  Packing packing = conv_packing(step->node, &weights->type, order);
  return narrow_accepts(weights, &packing) && type_count(&weights->type) < MOST_DEVICE_ELEMENTS / 4;
}

// Channels that come in quads are worth a copy that puts them side by side.
static bool accepts_quads(const Step *step) {
  return accepts_any(step) && step->operands[LINEAR_WEIGHTS]->type.dims[1] % 4 == 0;
}

static bool is_pointwise(const ImageWindow *window) {
  for (const WindowAxis *axis = window->axes; axis < window->axes + 2; axis++)
    if (axis->kernel != 1 || axis->pad_start || (axis->output - 1) * axis->stride >= axis->input)
      return false;
  return !window->is_transposed;
}

// Everything but the place of f32 weights.
static Product describe(const Step *step, const ImageWindow *window) {
  const View *input = step->operands[LINEAR_INPUT];
  const View *result = step->results[0];
  const View *residual = step->operands[LINEAR_RESIDUAL];
  const Type *weights = &step->operands[LINEAR_WEIGHTS]->type;
  int rank = result->type.rank;
  Product product = {.columns = weights->dims[0] / groups_of(step),
                     .depth = type_span(weights, 1, rank),
                     .input = place_of(input),
                     .result = place_of(result),
                     .input_step = window->channel_stride,
                     .weight_column_stride = 1,
                     .weights_are_padded = true,
                     .window = is_pointwise(window) ? NULL : window,
                     .channels = weights->dims[1],
                     .bias = step->operands[LINEAR_BIAS],
                     .residual = residual,
                     .scale = 1,
                     .activation = ((const ConvAttributes *)step->node->attributes)->activation};
  if (step->operands[LINEAR_WEIGHTS]->packing)
    product.narrow = step->operands[LINEAR_WEIGHTS];
  product.weight_step = round_up(product.columns, 4);
  for (int axis = 0; axis < rank - 1; axis++) {
    int64_t step_size = axis == 0 ? 1 : product.window ? 0 : window->axes[axis + 3 - rank].stride;
    product_add_axis(&product.rows, result->type.dims[axis],
                     (int64_t[PRODUCT_ARRAYS]){
                         [AT_INPUT] = input->strides[axis] * step_size,
                         [AT_RESULT] = result->strides[axis],
                         [AT_RESIDUAL] = view_broadcast_stride(residual, axis - rank),
                     });
  }
  product_add_axis(&product.batch, groups_of(step),
                   (int64_t[PRODUCT_ARRAYS]){
                       [AT_INPUT] = product.channels * window->channel_stride,
                       [AT_RESULT] = product.columns,
                       [AT_RESIDUAL] = product.columns * view_broadcast_stride(residual, -1),
                       [AT_WEIGHTS] = product.narrow ? divide_up(product.columns, PANEL_WIDTH)
                                                     : product.depth * product.weight_step,
                       [AT_BIAS] = product.columns,
                   });
  return product;
}

// From [groups * columns, channels, taps...] to [groups, taps, channels, columns].
static Place arrange(Plan *plan, const Product *product) {
  const View *given = plan->step->operands[LINEAR_WEIGHTS];
  int64_t groups = groups_of(plan->step);
  int64_t taps = product->depth / product->channels;
  int64_t pitch = product->weight_step;
  Type type = TYPE_OF(DTYPE_F32, groups, product->columns, product->channels, taps);
  return plan_rearranged(plan, given, &type,
                         (int64_t[]){product->depth * pitch, 1, pitch, product->channels * pitch},
                         groups * product->depth * pitch);
}

static void plan_conv(Plan *plan) {
  ImageWindow window = window_of(plan->step);
  Product product = describe(plan->step, &window);
  winograd_add_candidates(plan, &product);
  Choice choice = product_choose(plan, &product);
  if (!product.narrow)
    product.weights = arrange(plan, &product);
  (choice.algorithm == ALGORITHM_WINOGRAD ? plan_winograd : plan_product)(plan, &product, choice);
}

const DeviceKind conv_kind = {
    {.name = "cl conv",
     .operand_layouts = {LAYOUT_UNIT_STRIDE, LAYOUT_DENSE, LAYOUT_DENSE, LAYOUT_ANY},
     .result_layout = LAYOUT_UNIT_STRIDE,
     .packed_operands = BIT(LINEAR_WEIGHTS),
     .accepts = accepts_quads},
    plan_conv};

const DeviceKind strided_conv_kind = {
    {.name = "cl conv",
     .operand_layouts = {LAYOUT_ANY, LAYOUT_DENSE, LAYOUT_DENSE, LAYOUT_ANY},
     .result_layout = LAYOUT_UNIT_STRIDE,
     .packed_operands = BIT(LINEAR_WEIGHTS),
     .accepts = accepts_any},
    plan_conv};
