#include "passes/recurrent/band.h"

#include "passes/common/query.h"
#include "passes/recurrent/run.h"

// Longer detours, and nodes with more parts, are not how models spell a gate. The limits keep the
// work for each cell constant.
#define MOST_DETOURS 16
#define MOST_PARTS 16

static int64_t width_of(const Value *value) {
  return type_dim(&value->type, -1);
}

bool is_matrix(const Value *value) {
  const Type *type = &value->type;
  if (!type_is_tensor(type) || !dim_is_known(width_of(value)) || width_of(value) == 0)
    return false;
  int long_axes = 0;
  for (int axis = 0; axis < type->rank - 1; axis++)
    long_axes += type->dims[axis] != 1;
  return long_axes <= 1 && matrix_rows(value) != 0;
}

Dim matrix_rows(const Value *value) {
  return type_span(&value->type, 0, value->type.rank - 1);
}

// The operand of a reshape that leaves the matrix as it is, or NULL.
static Value *before_reshape(const Value *value) {
  const Node *node = value->node;
  if (!node || (!op_has(node->op, TRAIT_RESHAPES) && node->op != OP_IDENTITY))
    return NULL;
  Value *source = node->operands[0];
  return is_matrix(source) && width_of(source) == width_of(value) ? source : NULL;
}

Value *matrix_source(Value *value) {
  for (int i = 0; i < MOST_DETOURS && before_reshape(value); i++)
    value = before_reshape(value);
  return value;
}

static Band inside_concat(Band band, const Node *concat) {
  if (split_concat_axis(concat) != band.value->type.rank - 1 || concat->operand_count > MOST_PARTS)
    return (Band){0};
  for (int i = 0; i < concat->operand_count && is_matrix(concat->operands[i]); i++) {
    if (band.first >= 0 && band.first + band.width <= width_of(concat->operands[i]))
      return (Band){concat->operands[i], band.first, band.width};
    band.first -= width_of(concat->operands[i]);
  }
  return (Band){0};
}

// The same columns one node earlier, or no band.
static Band step_back(Band band) {
  const Node *node = band.value->node;
  if (!node)
    return (Band){0};
  if (before_reshape(band.value))
    return (Band){node->operands[0], band.first, band.width};
  if (node->op == OP_CONCAT)
    return inside_concat(band, node);
  Piece piece;
  if (node->op == OP_GATHER || node->result_count > MOST_PARTS || !piece_of(band.value, &piece) ||
      piece.axis != piece.whole->type.rank - 1 || !is_matrix(piece.whole))
    return (Band){0};
  return (Band){piece.whole, piece.start + band.first, band.width};
}

static bool holds_zeros(const Value *value) {
  const Node *broadcast = value_producer(value, OP_BROADCAST);
  return is_filled_with(broadcast ? broadcast->operands[0] : value, 0);
}

static Band band_resolve(Band band) {
  for (int i = 0; i < MOST_DETOURS && band.value; i++) {
    Band earlier = step_back(band);
    if (!earlier.value)
      break;
    band = earlier;
  }
  return band.value && holds_zeros(band.value) ? (Band){.width = band.width} : band;
}

Band band_of(Value *value) {
  return is_matrix(value) ? band_resolve((Band){value, 0, width_of(value)}) : (Band){0};
}

Band band_in(Band band, Value *operand) {
  if (holds_zeros(operand))
    return (Band){.width = band.width};
  if (!is_matrix(operand) || width_of(operand) == 1)
    return band_of(operand);
  return band_resolve((Band){operand, band.first, band.width});
}

bool band_equal(Band a, Band b) {
  return a.value == b.value && a.first == b.first && a.width == b.width;
}

bool band_is_zero(Band band) {
  return !band.value && band.width;
}

bool band_is_whole(Band band) {
  return band.value && band.width == width_of(band.value);
}

bool band_operands(Band band, Op op, bool swapped, Band *first, Band *second) {
  const Node *node = value_producer(band.value, op);
  if (!node)
    return false;
  *first = band_in(band, node->operands[swapped]);
  *second = band_in(band, node->operands[!swapped]);
  return first->width == band.width && second->width == band.width;
}

Value *build_band(Builder *builder, Band band) {
  Value *value = band.value;
  if (value->type.rank != 2)
    value = build_reshape(builder, value, INTS(-1, width_of(value)));
  return band_is_whole(band) ? value
                             : build_slice(builder, value, 1, band.first, band.first + band.width);
}

Value *build_shaped_as(Builder *builder, Value *x, const Type *type) {
  if (type_same_shape(&x->type, type))
    return x;
  int64_t shape[MAX_RANK];
  for (int axis = 0; axis < type->rank; axis++)
    shape[axis] = dim_is_known(type->dims[axis]) ? type->dims[axis] : -1;
  return BUILD(builder, OP_RESHAPE, NULL, x, build_ints(builder, (Ints){shape, type->rank}));
}

Value *build_steps(Builder *builder, Value *x, int64_t steps, int64_t width) {
  if (x->type.rank == 3 && x->type.dims[0] == steps && x->type.dims[2] == width)
    return x;
  return build_reshape(builder, x, INTS(steps, -1, width));
}
