#include "passes/common/query.h"

#include "ir/infer.h"

#include <string.h>

bool broadcasts_into(const Type *operand, const Type *shape) {
  if (operand->rank == 0)
    return true;
  if (operand->rank == RANK_UNKNOWN || operand->rank > shape->rank)
    return false;
  for (int back = 1; back <= operand->rank; back++)
    if (type_dim(operand, -back) != 1 &&
        !dim_same(type_dim(operand, -back), type_dim(shape, -back)))
      return false;
  return true;
}

bool is_plain_constant(const Value *value) {
  return value && value->constant && !value->constant->packing && type_is_tensor(&value->type) &&
         dtype_class(value->type.dtype) != CLASS_NONE;
}

bool is_filled_with(const Value *value, double number) {
  if (!is_plain_constant(value))
    return false;
  int64_t count = type_count(&value->type);
  for (int64_t i = 0; i < count; i++)
    if (tensor_get(value->constant, i) != number)
      return false;
  return true;
}

bool is_channel_constant(const Value *value, const Type *shape) {
  return is_plain_constant(value) && broadcasts_into(&value->type, shape) &&
         type_span(&value->type, 0, value->type.rank - 1) == 1;
}

bool is_linear(const Node *node) {
  return node && (node->op == OP_MATMUL || node->op == OP_CONV || node->op == OP_CONV_TRANSPOSE);
}

Activation linear_activation(const Node *linear) {
  return linear->op == OP_MATMUL ? ((const MatmulAttributes *)linear->attributes)->activation
                                 : ((const ConvAttributes *)linear->attributes)->activation;
}

int linear_output_axis(const Node *linear) {
  if (linear->op != OP_MATMUL)
    return 0;
  bool transposed = ((const MatmulAttributes *)linear->attributes)->transpose_weights;
  return linear->operands[LINEAR_WEIGHTS]->type.rank - 1 - transposed;
}

Value *build_linear_like(Builder *builder, const Node *linear, Value *const *operands,
                         Activation activation) {
  union {
    MatmulAttributes matmul;
    ConvAttributes conv;
  } attributes;
  memcpy(&attributes, linear->attributes, op_info(linear->op)->schema->size);
  *(linear->op == OP_MATMUL ? &attributes.matmul.activation : &attributes.conv.activation) =
      activation;
  builder->origin = linear->origin;
  return build_value(builder, linear->op, &attributes, operands, linear->operand_count);
}

Value *build_on_input(Builder *builder, const Node *node, const void *attributes, Value *input) {
  Value *operands[LSTM_OPERAND_COUNT] = {input};
  for (int i = 1; i < node->operand_count; i++)
    operands[i] = node->operands[i];
  builder->origin = node->origin;
  return build_value(builder, node->op, attributes ? attributes : node->attributes, operands,
                     node->operand_count);
}

typedef struct {
  Inference inference;
  Fact facts[5];
  Type result;
} KnownInference;

// False unless the first operand has a known rank and every shape operand is a constant.
static bool prepare_inference(const Node *node, KnownInference *known) {
  if (node->operands[0]->type.rank == RANK_UNKNOWN)
    return false;
  for (int i = 0; i < node->operand_count; i++) {
    known->facts[i] = fact_of_value(node->operands[i]);
    if (op_reads_shape_from(node->op, i) && node->operands[i] && !known->facts[i].data)
      return false;
  }
  known->result = node->results[0]->type;
  known->inference = (Inference){node, known->facts, &known->result};
  return true;
}

static bool succeeded(Status status) {
  bool success = !status;
  status_free(status);
  return success;
}

bool known_slice_ranges(const Node *slice, SliceRanges *ranges) {
  KnownInference known;
  return prepare_inference(slice, &known) && succeeded(slice_ranges(&known.inference, ranges));
}

bool known_pad_amounts(const Node *pad, Dim *before, Dim *after) {
  KnownInference known;
  return prepare_inference(pad, &known) && succeeded(pad_amounts(&known.inference, before, after));
}

bool known_reduce_axes(const Node *reduce, unsigned *mask) {
  KnownInference known;
  return prepare_inference(reduce, &known) && succeeded(reduce_axes(&known.inference, mask));
}

Value *build_constant_reshape(Builder *builder, Value *x, const Type *target) {
  int64_t entries[MAX_RANK];
  int copied = 0;
  int inferred = 0;
  bool empty = false;
  for (int axis = 0; axis < target->rank; axis++) {
    Dim dim = target->dims[axis];
    bool copies = !dim_is_known(dim) && axis < x->type.rank && dim_same(dim, x->type.dims[axis]);
    entries[axis] = dim_is_known(dim) ? dim : copies ? 0 : -1;
    copied += copies;
    inferred += entries[axis] < 0;
    empty = empty || dim == 0;
  }
  if (target->rank == RANK_UNKNOWN || inferred > 1 || (empty && copied + inferred))
    return NULL;
  return BUILD(builder, OP_RESHAPE, &(ReshapeAttributes){.copy_zeros = copied > 0}, x,
               build_ints(builder, (Ints){entries, target->rank}));
}

bool pool_always_sees_input(const PoolAttributes *pool) {
  Ints pads = pool->window.pads;
  for (int i = 0; i < pads.count; i++)
    if (pads.items[i] >= pool->kernel.items[i % pool->kernel.count])
      return false;
  return ints_all_equal(pool->window.dilations, 1);
}

bool is_pointwise_conv(const Node *node) {
  if (!node || node->op != OP_CONV)
    return false;
  const ConvAttributes *conv = node->attributes;
  const Type *weights = &node->operands[LINEAR_WEIGHTS]->type;
  return type_is_static(weights) && type_span(weights, 2, weights->rank) == 1 &&
         conv->groups <= 1 && ints_all_equal(conv->window.pads, 0);
}

bool is_row_product(const Node *node) {
  if (!node)
    return false;
  if (node->op == OP_MATMUL)
    return node->operands[LINEAR_WEIGHTS]->type.rank == 2 &&
           !((const MatmulAttributes *)node->attributes)->transpose_input;
  return is_pointwise_conv(node) &&
         ints_all_equal(((const ConvAttributes *)node->attributes)->window.strides, 1);
}

bool is_wide_float(DType dtype) {
  return dtype == DTYPE_F32 || dtype == DTYPE_F64;
}
