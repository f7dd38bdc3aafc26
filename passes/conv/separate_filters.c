// A convolution with one output channel, as at the end of a network that draws a mask, leaves a
// matrix tile nearly idle. It is the sum of the channels of a depthwise one:
//
//   %y = conv(%x, f32[1,32,3,3], %bias)
// becomes
//   %each = conv(%x, f32[32,1,3,3]) {groups=32}
//   %y = conv(%each, f32[1,32,1,1] 1.0, %bias)
//
// The weights must be constants, and the precision f32, so that the partial sums are not rounded.
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/passes.h"

// Fewer channels would leave the depthwise kernel's lanes idle instead; more suit dot products.
#define FEWEST_CHANNELS 8
#define MOST_CHANNELS 64
// With fewer taps, the sum costs more than is saved.
#define FEWEST_TAPS 5

static bool is_single_filter(const Node *node) {
  if (node->op != OP_CONV || !is_plain_constant(node->operands[LINEAR_WEIGHTS]))
    return false;
  const Type *weights = &node->operands[LINEAR_WEIGHTS]->type;
  return weights->dtype == DTYPE_F32 && weights->rank <= 4 && weights->dims[0] == 1 &&
         weights->dims[1] >= FEWEST_CHANNELS && weights->dims[1] <= MOST_CHANNELS &&
         type_span(weights, 2, weights->rank) >= FEWEST_TAPS;
}

static Value *build_ones(Builder *builder, Type type) {
  for (int axis = 2; axis < type.rank; axis++)
    type.dims[axis] = 1;
  Tensor *ones = tensor_create(builder->module->arena, &type);
  for (int64_t i = 0; i < tensor_count(ones); i++)
    tensor_set(ones, i, 1);
  return module_constant(builder->module, ones);
}

static bool separate(Builder *builder, Node *node, void *context) {
  (void)context;
  if (!is_single_filter(node))
    return false;
  const ConvAttributes *conv = node->attributes;
  Value *weights = node->operands[LINEAR_WEIGHTS];
  ConvAttributes depthwise = {.window = conv->window, .groups = weights->type.dims[1]};
  Value *each = BUILD(builder, OP_CONV, &depthwise, node->operands[LINEAR_INPUT],
                      build_move_axis(builder, weights, 1, 0));
  return replace_result(node,
                        BUILD(builder, OP_CONV, &(ConvAttributes){.activation = conv->activation},
                              each, build_ones(builder, weights->type), node->operands[LINEAR_BIAS],
                              node->operands[LINEAR_RESIDUAL]));
}

Status separate_filters(Module *module, const PassOptions *options) {
  bool is_f32 = options->precision == PRECISION_SOURCE || options->precision == PRECISION_FP32;
  return is_f32 && module->target == TARGET_CPU ? rewrite_module(module, separate, NULL)
                                                : STATUS_OK;
}
