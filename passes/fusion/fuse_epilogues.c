// Moves a bias, a residual and an activation into the convolution or matrix product before them.
//
//   a = conv(x, w); b = add(a, r); y = relu(b)   =>   y = conv(x, w, none, r) with relu
//
// A hard swish also takes on a scalar scale and shift after it.
//
// Nothing else may read the values in between.
#include "passes/common/channel_lines.h"
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/passes.h"

#include <string.h>

// The linear node that defines the value, if it can take on more. The kernel for f64 cannot.
static const Node *open_linear(const Value *value) {
  const Node *linear = private_producer(value);
  return is_linear(linear) && dtype_is_float(value->type.dtype) && value->type.dtype != DTYPE_F64 &&
                 linear_activation(linear).function == FUNCTION_IDENTITY
             ? linear
             : NULL;
}

// A residual that widens the product is valid, but would repeat the product's work.
static bool may_widen(const Type *addend, const Type *product) {
  if (addend->rank == RANK_UNKNOWN || addend->rank > product->rank)
    return true;
  for (int back = 1; back <= addend->rank; back++)
    if (type_dim(product, -back) == 1 && type_dim(addend, -back) != 1)
      return true;
  return false;
}

// The operand of `linear` that the addend can become, or 0.
static int free_slot(const Node *linear, const Type *addend) {
  const Type *product = &linear->results[0]->type;
  if (may_widen(addend, product))
    return 0;
  if (!linear->operands[LINEAR_BIAS] && !linear->operands[LINEAR_RESIDUAL] && addend->rank == 1 &&
      dim_same(addend->dims[0], type_dim(product, -1)))
    return LINEAR_BIAS;
  return linear->operands[LINEAR_RESIDUAL] ? 0 : LINEAR_RESIDUAL;
}

static bool fuse_addend(Builder *builder, Node *add, int index) {
  const Node *linear = open_linear(add->operands[index]);
  Value *addend = add->operands[1 - index];
  int slot = linear ? free_slot(linear, &addend->type) : 0;
  if (!slot)
    return false;
  Value *operands[LINEAR_RESIDUAL + 1];
  memcpy(operands, linear->operands, sizeof operands);
  operands[slot] = addend;
  return replace_result(add, build_linear_like(builder, linear, operands, (Activation){0}));
}

// PP-LCNet and its kin follow a hard swish with one scale and one shift for all channels. The
// padding of the next convolution keeps the shift from folding into that.
static bool fuse_scalar_line(Builder *builder, Node *node, Arena *scratch) {
  Value *x = channel_line_input(node);
  const Node *linear = x ? private_producer(x) : NULL;
  if (!linear || !is_linear(linear))
    return false;
  Activation activation = linear_activation(linear);
  ChannelLines lines;
  arena_reset(scratch);
  if (activation.function != FUNCTION_HARD_SWISH || !lines_create(scratch, x, &lines))
    return false;
  Value *last = lines_append_following(&lines, x);
  Line line = lines.items[0];
  for (int64_t channel = 1; channel < lines.count; channel++)
    if (lines.items[channel].scale != line.scale || lines.items[channel].shift != line.shift)
      return false;
  if (last == x)
    return false;
  activation = (Activation){FUNCTION_SCALED_HARD_SWISH, line.scale, line.shift};
  value_replace(last, build_linear_like(builder, linear, linear->operands, activation));
  remove_if_unused(last->node);
  return true;
}

static bool fuse(Builder *builder, Node *node, void *context) {
  if (fuse_scalar_line(builder, node, context))
    return true;
  if (node->op == OP_ADD) {
    // Of two products, the one that ran last has its input still in cache.
    int last = node->operands[1]->node && node->operands[1]->node == node->previous;
    return fuse_addend(builder, node, last) || fuse_addend(builder, node, 1 - last);
  }
  Activation activation;
  const Node *linear =
      node_as_activation(node, &activation) ? open_linear(node->operands[0]) : NULL;
  return linear &&
         replace_result(node, build_linear_like(builder, linear, linear->operands, activation));
}

Status fuse_epilogues(Module *module, const PassOptions *options) {
  (void)options;
  Arena *scratch = arena_create(module->arena);
  Status status = rewrite_module(module, fuse, scratch);
  arena_destroy(scratch);
  return status;
}
