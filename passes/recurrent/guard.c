#include "passes/recurrent/guard.h"

#include "passes/loops/index.h"
#include "passes/recurrent/band.h"
#include "passes/recurrent/run.h"

// What is the same in every column of a matrix, as a matrix of one column; or NULL.
static Value *column_of(Value *value) {
  bool is_spread = value_producer(value, OP_TILE) || value_producer(value, OP_BROADCAST);
  Value *column = is_spread ? value->node->operands[0] : value;
  return is_matrix(column) && type_dim(&column->type, -1) == 1 ? column : NULL;
}

static bool has_one_long_axis(const Value *value) {
  int count = 0;
  for (int axis = 0; axis < value->type.rank; axis++)
    count += value->type.dims[axis] != 1;
  return value->type.rank != RANK_UNKNOWN && count <= 1;
}

static bool is_step_of_mask(const Graph *body, const Value *value) {
  const Node *gather = value_producer(value, OP_GATHER);
  const GatherAttributes *attributes = gather ? gather->attributes : NULL;
  return gather && attributes->axis == 0 && !attributes->batch_dims && has_one_long_axis(value) &&
         value_graph(gather->operands[0]) != body &&
         is_iteration_plus(body, gather->operands[1], 0);
}

Guard read_guard(const Graph *body, Value *value) {
  Guard always = {.running = value};
  const Node *select = is_matrix(value) ? value_producer(matrix_source(value), OP_SELECT) : NULL;
  Value *column = select ? column_of(select->operands[0]) : NULL;
  if (!column || dim_conflict(matrix_rows(column), matrix_rows(value)) ||
      (matrix_rows(column) == 1) != (matrix_rows(value) == 1))
    return always;
  Value *condition = behind_reshapes(column);
  if (is_step_of_mask(body, condition))
    return (Guard){condition, select->operands[1], select->operands[2], .is_mask = true};
  const Node *test = condition->node;
  bool inverted = false;
  if (test && test->op == OP_NOT) {
    test = behind_reshapes(test->operands[0])->node;
    inverted = true;
  }
  if (!test || (test->op != OP_LESS && test->op != OP_LESS_EQUAL))
    return always;
  // iteration < length, or its opposite, length <= iteration
  bool opposite = test->op == OP_LESS_EQUAL;
  Value *lengths = behind_reshapes(test->operands[!opposite]);
  if (!is_iteration_plus(body, test->operands[opposite], 0) || value_graph(lengths) == body ||
      (type_count(&lengths->type) == 1) != (matrix_rows(value) == 1))
    return always;
  bool ends = inverted != opposite;
  return (Guard){lengths, select->operands[ends ? 2 : 1], select->operands[ends ? 1 : 2]};
}

// The gather stays, since it refuses a mask with too few steps.
static Value *build_mask(Builder *builder, const Node *gather, Value *steps) {
  Value *whole = gather->operands[0];
  Value *numbers =
      BUILD(builder, OP_RANGE, NULL, build_int(builder, 0), steps, build_int(builder, 1));
  Value *mask = BUILD(builder, OP_GATHER, gather->attributes, whole, numbers);
  Value *rows = build_ints(builder, INTS(1));
  for (int axis = 1; axis < whole->type.rank; axis++)
    rows = whole->type.dims[axis] == 1 ? rows : build_dim(builder, whole, axis);
  Value *shape = BUILD_CONCAT(builder, 0, build_dim(builder, mask, 0), rows);
  return BUILD(builder, OP_RESHAPE, NULL, mask, shape);
}

Value *build_lengths(Builder *builder, const Guard *guard, Value *steps) {
  if (guard->is_mask)
    return build_mask(builder, guard->lengths->node, steps);
  Value *vector = build_cast(builder, build_reshape(builder, guard->lengths, INTS(-1)), DTYPE_I64);
  return build_binary(builder, OP_MIN, build_with_scalar(builder, OP_MAX, vector, 0), steps);
}
