#include "frontend/common/blocks.h"

#include "frontend/common/shapes.h"
#include "frontend/common/slicing.h"

#include <string.h>

// The nodes that may stand between the two halves of a dilation.
#define LONGEST_CHAIN 8

typedef struct {
  int64_t sides[MAX_RANK];
  int count; // of spatial axes
  int rank;  // once each of them is two
} Blocks;

static bool read_blocks(Builder *builder, const Value *x, const Value *sides, Blocks *blocks) {
  *blocks = (Blocks){0};
  if (!value_ints(sides, blocks->sides, MAX_RANK, &blocks->count))
    builder_fail(builder, "needs a constant block shape");
  blocks->rank = x->type.rank + blocks->count;
  if (x->type.rank <= blocks->count || blocks->rank > MAX_RANK || !blocks->count)
    builder_fail(builder, "cannot arrange %s in blocks of %d axes", type_text(&x->type).text,
                 blocks->count);
  for (int i = 0; i < blocks->count; i++)
    if (blocks->sides[i] < 1)
      builder_fail(builder, "the block shape must be positive");
  return !builder->error;
}

// From [batch, rows, block, columns, block, rest...] to [blocks..., batch, rows, columns, rest...].
static Ints blocks_first(const Blocks *blocks, int64_t *order) {
  axes_between(order, 0, blocks->rank);
  for (int i = 0; i < blocks->count; i++) {
    order[i] = 2 + 2 * i;
    order[blocks->count + 1 + i] = 1 + 2 * i;
  }
  order[blocks->count] = 0;
  return (Ints){order, blocks->rank};
}

// `amounts` is every start, then every end.
static Value *pad_spatial(Builder *builder, Value *x, const Blocks *blocks, Value *amounts) {
  int64_t axes[MAX_RANK];
  return BUILD(builder, OP_PAD, NULL, x, amounts, NULL,
               build_ints(builder, axes_between(axes, 1, 1 + blocks->count)));
}

static Value *starts_then_ends(Builder *builder, Value *pairs) {
  return build_index_vector(builder, build_transpose(builder, pairs, INTS(1, 0)));
}

Value *build_space_to_batch(Builder *builder, Value *x, Value *blocks, Value *paddings) {
  Blocks shape;
  if (!read_blocks(builder, x, blocks, &shape))
    return x;
  x = pad_spatial(builder, x, &shape, starts_then_ends(builder, paddings));
  Value *dims[MAX_RANK + 1] = {build_dim(builder, x, 0)};
  for (int i = 0; i < shape.count; i++) {
    dims[2 + 2 * i] = build_size(builder, shape.sides[i]);
    dims[1 + 2 * i] = build_binary(builder, OP_DIV, build_dim(builder, x, 1 + i), dims[2 + 2 * i]);
  }
  dims[1 + 2 * shape.count] = build_dims(builder, x, 1 + shape.count, INT64_MAX);
  x = build_binary(builder, OP_RESHAPE, x, build_concat(builder, dims, 2 + 2 * shape.count, 0));
  int64_t order[MAX_RANK];
  x = build_transpose(builder, x, blocks_first(&shape, order));
  return BUILD_RESHAPE(builder, x, build_span(builder, x, 0, 1 + shape.count),
                       build_dims(builder, x, 1 + shape.count, INT64_MAX));
}

// The pad with which `build_space_to_batch` began, if it made x.
static Node *space_to_batch_pad(const Value *x, const Blocks *blocks) {
  const Node *merge = value_producer(x, OP_RESHAPE);
  const Node *transpose = merge ? value_producer(merge->operands[0], OP_TRANSPOSE) : NULL;
  const Node *cut = transpose ? value_producer(transpose->operands[0], OP_RESHAPE) : NULL;
  Node *pad = cut ? value_producer(cut->operands[0], OP_PAD) : NULL;
  int64_t order[MAX_RANK];
  if (!pad || pad->origin.name != merge->origin.name || pad->operands[2] ||
      !ints_equal(((const TransposeAttributes *)transpose->attributes)->order,
                  blocks_first(blocks, order)))
    return NULL;
  for (int i = 0; i < blocks->count; i++)
    if (transpose->results[0]->type.dims[i] != blocks->sides[i])
      return NULL;
  return pad;
}

static bool is_plain_conv(const Node *node) {
  if (node->op != OP_CONV || node->operands[LINEAR_RESIDUAL])
    return false;
  const Window *window = &((const ConvAttributes *)node->attributes)->window;
  return window->padding == PADDING_EXPLICIT && ints_all_equal(window->pads, 0) &&
         ints_all_equal(window->strides, 1) && ints_all_equal(window->dilations, 1);
}

// True if the node treats every cell of its first operand alike.
static bool is_cellwise(const Node *node) {
  if (!op_has(node->op, TRAIT_ELEMENTWISE) || node->operand_count > 2)
    return false;
  return node->operand_count == 1 ||
         (node->operands[1]->constant && node->operands[1]->type.rank <= 1);
}

// The spatial axis that a squeeze removes or an unsqueeze adds, as around a 1-D convolution, or -1.
static int unit_axis(const Node *node, Op op) {
  int64_t axis;
  int count;
  if (node->op != op || !node->operands[1] || !value_ints(node->operands[1], &axis, 1, &count) ||
      !count)
    return -1;
  int rank = (op == OP_SQUEEZE ? node->operands[0] : node->results[0])->type.rank;
  axis += axis < 0 ? rank : 0;
  return axis > 0 && axis < rank - 1 ? (int)axis - 1 : -1;
}

typedef struct {
  Node *pad, *conv;
  Node *nodes[LONGEST_CHAIN]; // last first
  int count;
  int unit_axis; // among the conv's spatial axes, or -1
} Chain;

static bool find_chain(const Value *x, const Blocks *blocks, Chain *chain) {
  *chain = (Chain){.unit_axis = -1};
  if (x->type.rank != blocks->count + 2)
    return false;
  bool squeezed = false;
  for (; x->node && chain->count < LONGEST_CHAIN; x = x->node->operands[0]) {
    Node *node = x->node;
    chain->pad = space_to_batch_pad(x, blocks);
    if (chain->pad)
      return chain->conv && !squeezed;
    if (!chain->conv && is_plain_conv(node)) {
      chain->conv = node;
    } else if (!chain->conv && !squeezed && unit_axis(node, OP_SQUEEZE) >= 0) {
      chain->unit_axis = unit_axis(node, OP_SQUEEZE);
      squeezed = true;
    } else if (chain->conv && squeezed && unit_axis(node, OP_UNSQUEEZE) == chain->unit_axis) {
      squeezed = false;
    } else if (chain->conv || !is_cellwise(node)) {
      return false;
    }
    chain->nodes[chain->count++] = node;
  }
  return false;
}

// The padding that is left after cropping, if it is constant and nowhere negative.
static bool net_padding(Builder *builder, const Chain *chain, Value *growth, int64_t *pads) {
  int count;
  if (!value_ints(build_binary(builder, OP_ADD, chain->pad->operands[1], growth), pads,
                  2 * MAX_RANK, &count))
    return false;
  for (int i = 0; i < count; i++)
    if (pads[i] < 0)
      return false;
  return true;
}

static Value *build_dilated(Builder *builder, const Chain *chain, const Blocks *blocks,
                            Value *growth) {
  int64_t net[2 * MAX_RANK];
  bool absorbed = net_padding(builder, chain, growth, net);
  int spatial = blocks->count + (chain->unit_axis >= 0);
  int64_t dilations[MAX_RANK];
  int64_t pads[2 * MAX_RANK] = {0};
  for (int axis = 0, i = 0; axis < spatial; axis++) {
    dilations[axis] = axis == chain->unit_axis ? 1 : blocks->sides[i];
    if (axis != chain->unit_axis && absorbed) {
      pads[axis] = net[i];
      pads[spatial + axis] = net[blocks->count + i];
    }
    i += axis != chain->unit_axis;
  }
  ConvAttributes conv = *(const ConvAttributes *)chain->conv->attributes;
  conv.window = (Window){.dilations = {dilations, spatial}, .pads = {pads, 2 * spatial}};
  Value *x = absorbed ? chain->pad->operands[0] : chain->pad->results[0];
  for (int i = chain->count - 1; i >= 0; i--) {
    const Node *node = chain->nodes[i];
    Value *operands[LINEAR_RESIDUAL + 1];
    memcpy(operands, node->operands, (size_t)node->operand_count * sizeof(Value *));
    operands[0] = x;
    x = build_value(builder, node->op, node == chain->conv ? &conv : node->attributes, operands,
                    node->operand_count);
  }
  return absorbed ? x : pad_spatial(builder, x, blocks, growth);
}

Value *build_batch_to_space(Builder *builder, Value *x, Value *blocks, Value *crops) {
  Blocks shape;
  if (!read_blocks(builder, x, blocks, &shape))
    return x;
  Value *growth = build_unary(builder, OP_NEG, starts_then_ends(builder, crops));
  Chain chain;
  if (find_chain(x, &shape, &chain))
    return build_dilated(builder, &chain, &shape, growth);

  Value *sides = build_ints(builder, (Ints){shape.sides, shape.count});
  Value *batch = build_binary(builder, OP_DIV, build_dim(builder, x, 0),
                              build_reduce(builder, REDUCE_PRODUCT, sides, INTS(0), true));
  Value *spatial = build_binary(builder, OP_MUL, build_dims(builder, x, 1, 1 + shape.count), sides);
  Value *rest = build_dims(builder, x, 1 + shape.count, INT64_MAX);
  int64_t order[MAX_RANK];
  int64_t inverse[MAX_RANK];
  blocks_first(&shape, order);
  for (int axis = 0; axis < shape.rank; axis++)
    inverse[order[axis]] = axis;
  x = BUILD_RESHAPE(builder, x, sides, batch, build_dims(builder, x, 1, INT64_MAX));
  x = build_transpose(builder, x, (Ints){inverse, shape.rank});
  return pad_spatial(builder, BUILD_RESHAPE(builder, x, batch, spatial, rest), &shape, growth);
}
