// A symbol always stands for a dimension, so it is never negative.
#include "ir/elements.h"

// Where each result element of a slice, transpose or broadcast lies in the operand.
typedef struct {
  int64_t offset, strides[MAX_RANK];
} Placement;

static Dim placed_element(const Fact *fact, const Type *result, Placement placement,
                          int64_t index) {
  for (int axis = result->rank - 1; axis >= 0; axis--) {
    placement.offset += index % result->dims[axis] * placement.strides[axis];
    index /= result->dims[axis];
  }
  return fact_element(fact, placement.offset);
}

static Dim broadcast_element(const Inference *inference, int operand, int64_t index) {
  const Fact *fact = &inference->operands[operand];
  Placement placement = {0};
  type_broadcast_strides(fact->type, inference->results[0].rank, placement.strides);
  return placed_element(fact, &inference->results[0], placement, index);
}

static Dim sliced_element(const Inference *inference, int64_t index) {
  SliceRanges ranges;
  Status status = slice_ranges(inference, &ranges);
  if (status) {
    status_free(status);
    return DIM_UNKNOWN;
  }
  Placement placement = {0};
  type_strides(inference->operands[0].type, placement.strides);
  for (int axis = 0; axis < inference->results[0].rank; axis++) {
    placement.offset += ranges.starts[axis] * placement.strides[axis];
    placement.strides[axis] *= ranges.steps[axis];
  }
  return placed_element(&inference->operands[0], &inference->results[0], placement, index);
}

static Dim transposed_element(const Inference *inference, int64_t index) {
  const TransposeAttributes *transpose = inference->node->attributes;
  Placement placement = {0};
  transpose_strides(inference->operands[0].type, transpose->order, placement.strides);
  return placed_element(&inference->operands[0], &inference->results[0], placement, index);
}

static int axis_of(int64_t axis, const Type *type) {
  return axis_from_start(axis, type->rank);
}

static Dim concatenated_element(const Inference *inference, int64_t index) {
  const Type *whole = &inference->results[0];
  int axis = axis_of(((const SplitConcatAttributes *)inference->node->attributes)->axis, whole);
  int64_t row_length = type_span(whole, axis, whole->rank);
  int64_t column = index % row_length;
  for (const Fact *part = inference->operands;; part++) {
    int64_t length = type_span(part->type, axis, whole->rank);
    if (column < length)
      return fact_element(part, index / row_length * length + column);
    column -= length;
  }
}

static Dim gathered_element(const Inference *inference, int64_t index) {
  const GatherAttributes *gather = inference->node->attributes;
  const Type *x = inference->operands[0].type;
  if (axis_of(gather->axis, x) != 0)
    return DIM_UNKNOWN;
  int64_t length = type_span(x, 1, x->rank);
  Dim row = fact_element(&inference->operands[1], index / length);
  if (row < -x->dims[0] || row >= x->dims[0])
    return DIM_UNKNOWN;
  row += row < 0 ? x->dims[0] : 0;
  return fact_element(&inference->operands[0], row * length + index % length);
}

static Dim reduced_element(const Inference *inference) {
  const ReduceAttributes *reduce = inference->node->attributes;
  int64_t count = type_count(inference->operands[0].type);
  if (reduce->reduction != REDUCE_PRODUCT || type_count(&inference->results[0]) != 1 ||
      count > MAX_FOLLOWED_ELEMENTS)
    return DIM_UNKNOWN;
  Dim product = 1;
  for (int64_t i = 0; i < count; i++)
    product = dim_multiply(product, fact_element(&inference->operands[0], i));
  return product;
}

static bool is_not_negative(Dim element) {
  return element >= 0 || dim_is_symbol(element);
}

// 1, 0 or unknown.
static Dim is_less(Dim a, Dim b) {
  if (dim_is_known(a) && dim_is_known(b))
    return a < b;
  if (dim_same(a, b) || (dim_is_symbol(a) && dim_is_known(b) && b <= 0))
    return 0;
  return dim_is_known(a) && a < 0 && dim_is_symbol(b) ? 1 : DIM_UNKNOWN;
}

static Dim negate_truth(Dim truth) {
  return dim_is_known(truth) ? !truth : DIM_UNKNOWN;
}

static Dim is_equal(Dim a, Dim b) {
  if (dim_same(a, b))
    return 1;
  return is_less(a, b) == 1 || is_less(b, a) == 1 ? 0 : DIM_UNKNOWN;
}

static Dim choose(Dim condition, Dim if_true, Dim if_false) {
  if (dim_is_known(condition))
    return condition ? if_true : if_false;
  return if_true == if_false ? if_true : DIM_UNKNOWN;
}

static Dim combine(Op op, Dim a, Dim b) {
  switch (op) {
  case OP_ADD:
    return dim_add(a, b);
  case OP_SUB:
    return dim_same(a, b) ? 0 : dim_add(a, dim_multiply(b, -1));
  case OP_MUL:
    return dim_multiply(a, b);
  case OP_DIV:
    return b == 1 ? a : dim_is_known(a) && b > 0 ? a / b : DIM_UNKNOWN;
  case OP_MOD:
  case OP_FMOD:
    return a >= 0 && b > 0 ? a % b : DIM_UNKNOWN;
  case OP_MAX:
    return choose(is_less(a, b), b, a);
  case OP_MIN:
    return choose(is_less(a, b), a, b);
  case OP_EQUAL:
    return is_equal(a, b);
  case OP_LESS:
    return is_less(a, b);
  case OP_LESS_EQUAL:
    return negate_truth(is_less(b, a));
  default:
    return DIM_UNKNOWN;
  }
}

static Dim unary_element(const Inference *inference, int64_t index) {
  Dim x = fact_element(&inference->operands[0], index);
  bool logical = inference->results[0].dtype == DTYPE_BOOL;
  switch (inference->node->op) {
  case OP_IDENTITY:
  case OP_CAST:
    return x;
  case OP_ABS:
  case OP_RELU:
    return is_not_negative(x) ? x : DIM_UNKNOWN;
  case OP_NEG:
    return dim_multiply(x, -1);
  case OP_NOT:
    return logical ? negate_truth(x) : DIM_UNKNOWN;
  default:
    return DIM_UNKNOWN;
  }
}

static Dim element_at(const Inference *inference, int64_t index) {
  Op op = inference->node->op;
  switch (op) {
  case OP_BROADCAST:
    return broadcast_element(inference, 0, index);
  case OP_SLICE:
    return sliced_element(inference, index);
  case OP_TRANSPOSE:
    return transposed_element(inference, index);
  case OP_CONCAT:
    return concatenated_element(inference, index);
  case OP_GATHER:
    return gathered_element(inference, index);
  case OP_REDUCE:
    return reduced_element(inference);
  case OP_SELECT:
    return choose(broadcast_element(inference, 0, index), broadcast_element(inference, 1, index),
                  broadcast_element(inference, 2, index));
  default:
    break;
  }
  if (op_has(op, TRAIT_RESHAPES))
    return fact_element(&inference->operands[0], index);
  if (!op_has(op, TRAIT_ELEMENTWISE) || inference->node->operand_count > 2)
    return DIM_UNKNOWN;
  if (inference->node->operand_count == 1)
    return unary_element(inference, index);
  return combine(op, broadcast_element(inference, 0, index),
                 broadcast_element(inference, 1, index));
}

// Symbols are taken to fit 32 bits, as the sources that cast shapes to i32 take them to.
static bool fits(DType dtype, Dim element) {
  if (!dim_is_known(element))
    return element != DIM_UNKNOWN && dtype_bits(dtype) >= 32;
  // Beyond this bound lie the stand-ins for overflow.
  int64_t bound = (int64_t)1 << 61;
  return element >= max_int(dtype_lowest(dtype), -bound) &&
         element <= min_int(dtype_highest(dtype), bound);
}

static bool operands_are_followed(const Inference *inference) {
  for (int i = 0; i < inference->node->operand_count; i++) {
    const Type *type = inference->operands[i].type;
    // A Dim cannot order the upper half of u64.
    if (type && (!type_is_static(type) || type->dtype == DTYPE_U64 ||
                 (!dtype_is_integer(type->dtype) && type->dtype != DTYPE_BOOL)))
      return false;
  }
  return true;
}

bool elements_infer(const Inference *inference, Dim *elements) {
  const Type *result = &inference->results[0];
  bool is_shape = inference->node->op == OP_SHAPE;
  if (!is_shape && !operands_are_followed(inference))
    return false;
  bool any = false;
  for (int64_t i = 0; i < type_count(result); i++) {
    Dim element = is_shape ? inference->operands[0].type->dims[i] : element_at(inference, i);
    elements[i] = fits(result->dtype, element) ? element : DIM_UNKNOWN;
    any = any || elements[i] != DIM_UNKNOWN;
  }
  return any;
}
