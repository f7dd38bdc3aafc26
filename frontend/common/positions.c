#include "frontend/common/positions.h"

#include "frontend/common/shapes.h"

Value *build_diagonal_numbers(Builder *builder, Value *rows, Value *columns) {
  Value *row = build_unsqueeze(builder, build_iota(builder, rows), INTS(1));
  return build_binary(builder, OP_SUB, build_iota(builder, columns), row);
}

// The numbers of `vector` along an axis of `whole`, whose rank a negative axis does not need.
static Value *spread_along(Builder *builder, Value *vector, const Value *whole, int64_t axis) {
  int rank = whole->type.rank == RANK_UNKNOWN && axis < 0 ? MAX_RANK : whole->type.rank;
  int resolved = 0;
  if (rank == RANK_UNKNOWN)
    return builder_fail(builder, "needs to know how many dimensions its input has");
  if (!builder_check(builder, axis_resolve(axis, rank, &resolved)))
    return vector;
  return build_along_axis(builder, vector, resolved, rank);
}

Value *build_one_hot(Builder *builder, Value *indices, Value *depth, Value *on, Value *off,
                     int64_t axis) {
  indices = build_unsqueeze(builder, build_cast(builder, indices, DTYPE_I64), INTS(axis));
  Value *classes = spread_along(builder, build_iota(builder, depth), indices, axis);
  return build_select(builder, build_binary(builder, OP_EQUAL, indices, classes), on, off);
}

Value *build_reverse_sequence(Builder *builder, Value *x, Value *lengths, int64_t time_axis,
                              int64_t batch_axis) {
  Value *steps = build_iota(builder, build_dim(builder, x, time_axis));
  steps = spread_along(builder, steps, x, time_axis);
  lengths = spread_along(builder, build_cast(builder, lengths, DTYPE_I64), x, batch_axis);
  Value *last = build_with_scalar(builder, OP_SUB, lengths, 1);
  Value *sources = build_select(builder, build_binary(builder, OP_LESS, steps, lengths),
                                build_binary(builder, OP_SUB, last, steps), steps);
  sources = build_binary(builder, OP_BROADCAST, sources, build_shape(builder, x));
  return BUILD(builder, OP_GATHER_ELEMENTS, &(AxisAttributes){time_axis}, x, sources);
}
