#include "passes/conv/merge_branches.h"

#include "interp/fold.h"
#include "passes/common/channel_lines.h"
#include "passes/common/query.h"
#include "passes/common/rewrite.h"

// A batch norm is two operations.
enum { LONGEST_SHORTCUT = 4 };

// A branch's weights and bias, with the weights as large as those they are added to.
typedef struct {
  Value *weights, *bias;
} Branch;

static const ConvAttributes *conv_of(const Node *node) {
  return node->attributes;
}

static const Node *open_product(const Value *value, Op op) {
  const Node *node = private_producer(value);
  if (!node || node->op != op)
    return NULL;
  const Value *weights = node->operands[LINEAR_WEIGHTS];
  const Value *bias = node->operands[LINEAR_BIAS];
  bool open =
      linear_activation(node).function == FUNCTION_IDENTITY && !node->operands[LINEAR_RESIDUAL];
  return open && is_plain_constant(weights) && is_wide_float(weights->type.dtype) &&
                 value_only_user(weights) && (!bias || is_plain_constant(bias))
             ? node
             : NULL;
}

static const Node *open_convolution(const Value *value) {
  const Node *node = open_product(value, OP_CONV);
  const Window *window = node ? &conv_of(node)->window : NULL;
  return window && window->padding == PADDING_EXPLICIT && ints_all_equal(window->dilations, 1)
             ? node
             : NULL;
}

// The zeros that align a kernel, with its window, to that of `large`, as `pad` takes them.
static bool alignment(const Node *large, const Type *kernel, const Window *window, int64_t *pads) {
  const Type *whole = &large->operands[LINEAR_WEIGHTS]->type;
  const Window *outer = &conv_of(large)->window;
  int spatial = whole->rank - 2;
  for (int i = 0; i < spatial; i++) {
    int64_t before = ints_at(outer->pads, i, 0) - ints_at(window->pads, i, 0);
    int64_t after = ints_at(outer->pads, spatial + i, 0) - ints_at(window->pads, spatial + i, 0);
    if (before < 0 || after < 0 || before + kernel->dims[2 + i] + after != whole->dims[2 + i] ||
        ints_at(outer->strides, i, 1) != ints_at(window->strides, i, 1))
      return false;
    pads[2 + i] = before;
    pads[whole->rank + 2 + i] = after;
  }
  return kernel->dims[0] == whole->dims[0] && kernel->dims[1] == whole->dims[1];
}

static Value *build_aligned(Builder *builder, Value *weights, const int64_t *pads) {
  return build_binary(builder, OP_PAD, weights,
                      build_ints(builder, (Ints){pads, 2 * weights->type.rank}));
}

static bool convolution_branch(Builder *builder, const Node *large, const Value *value,
                               Branch *branch) {
  const Node *small = open_convolution(value);
  int64_t pads[2 * MAX_RANK] = {0};
  if (!small || small->operands[LINEAR_INPUT] != large->operands[LINEAR_INPUT] ||
      !alignment(large, &small->operands[LINEAR_WEIGHTS]->type, &conv_of(small)->window, pads))
    return false;
  *branch = (Branch){build_aligned(builder, small->operands[LINEAR_WEIGHTS], pads),
                     small->operands[LINEAR_BIAS]};
  return true;
}

// The lines that lead from x to the value. There must be some: x alone is a residual, which costs
// little and would drown small weights.
static bool shortcut_lines(const Value *x, const Value *value, ChannelLines *lines) {
  const Node *chain[LONGEST_SHORTCUT];
  int length = 0;
  for (; value && value != x && length < LONGEST_SHORTCUT; value = channel_line_input(value->node))
    chain[length++] = value->node;
  if (value != x || !length)
    return false;
  while (length)
    if (!lines_append(lines, chain[--length]))
      return false;
  return true;
}

static bool shortcut_branch(Builder *builder, const Node *large, const Value *value, Arena *scratch,
                            Branch *branch) {
  const Value *x = large->operands[LINEAR_INPUT];
  Type kernel = large->operands[LINEAR_WEIGHTS]->type;
  for (int axis = 2; axis < kernel.rank; axis++)
    kernel.dims[axis] = 1;
  int64_t pads[2 * MAX_RANK] = {0};
  ChannelLines lines;
  if (!lines_create(scratch, x, &lines) || lines.count != kernel.dims[0] ||
      !alignment(large, &kernel, &(Window){0}, pads) || !shortcut_lines(x, value, &lines))
    return false;
  Tensor *diagonal = tensor_zeros(builder->module->arena, &kernel);
  for (int64_t channel = 0; channel < lines.count; channel++)
    tensor_set(diagonal, channel * kernel.dims[1] + channel % kernel.dims[1],
               lines.items[channel].scale);
  *branch = (Branch){build_aligned(builder, module_constant(builder->module, diagonal), pads),
                     build_line_shifts(builder, &lines, TYPE_OF(kernel.dtype, lines.count))};
  return true;
}

// a + b or a - b, where either may be absent.
static Value *build_sum(Builder *builder, Op op, Value *a, Value *b) {
  if (a && b)
    return build_binary(builder, op, a, b);
  return b && op == OP_SUB ? build_unary(builder, OP_NEG, b) : a ? a : b;
}

static Branch branch_of(const Node *linear) {
  return (Branch){linear->operands[LINEAR_WEIGHTS], linear->operands[LINEAR_BIAS]};
}

static bool replace_sum(Builder *builder, Node *sum, const Node *like, const Branch *branches,
                        const PassOptions *options) {
  Value *operands[] = {like->operands[LINEAR_INPUT],
                       build_sum(builder, sum->op, branches[0].weights, branches[1].weights),
                       build_sum(builder, sum->op, branches[0].bias, branches[1].bias), NULL};
  Node merged = *like;
  for (int i = 0; i < 2; i++) {
    const Node *branch = sum->operands[i]->node;
    if (is_linear(branch) && pass_keeps_float(options, branch))
      merged.origin = branch->origin;
  }
  return replace_result(sum, build_linear_like(builder, &merged, operands, (Activation){0}));
}

// A distilled classifier averages two heads.
static bool merge_heads(Builder *builder, Node *sum, const PassOptions *options) {
  const Node *a = open_product(sum->operands[0], OP_MATMUL);
  const Node *b = open_product(sum->operands[1], OP_MATMUL);
  return is_row_product(a) && is_row_product(b) &&
         a->operands[LINEAR_INPUT] == b->operands[LINEAR_INPUT] &&
         linear_output_axis(a) == linear_output_axis(b) &&
         type_same_shape(&a->operands[LINEAR_WEIGHTS]->type, &b->operands[LINEAR_WEIGHTS]->type) &&
         replace_sum(builder, sum, a, (Branch[]){branch_of(a), branch_of(b)}, options);
}

bool merge_branches(Builder *builder, Node *node, const PassOptions *options, Arena *scratch) {
  if (node->op != OP_ADD && node->op != OP_SUB)
    return false;
  for (int i = 0; i < 2; i++) {
    const Node *large = open_convolution(node->operands[i]);
    const Value *other = node->operands[1 - i];
    Branch branches[2];
    Builder eager = builder_before(node, fold_node_always);
    if (!large || !(convolution_branch(&eager, large, other, &branches[1 - i]) ||
                    shortcut_branch(&eager, large, other, scratch, &branches[1 - i])))
      continue;
    builder_check(builder, builder_finish(&eager));
    branches[i] = branch_of(large);
    return replace_sum(builder, node, large, branches, options);
  }
  return merge_heads(builder, node, options);
}
