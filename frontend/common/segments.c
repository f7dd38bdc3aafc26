#include "frontend/common/segments.h"

#include "frontend/common/shapes.h"
#include "frontend/common/slicing.h"
#include "ir/narrow_float.h"

#include <float.h>

static double neutral_element(Reduction reduction, DType dtype) {
  if (reduction != REDUCE_MAX && reduction != REDUCE_MIN)
    return reduction == REDUCE_PRODUCT;
  if (!dtype_is_float(dtype))
    return (double)(reduction == REDUCE_MAX ? dtype_lowest(dtype) : dtype_highest(dtype));
  double largest = dtype == DTYPE_F64   ? DBL_MAX
                   : dtype == DTYPE_F32 ? FLT_MAX
                                        : narrow_float_largest(dtype);
  return reduction == REDUCE_MAX ? -largest : largest;
}

// Dropped rows go to one more segment, which is cut off.
static Value *combine_rows(Builder *builder, Reduction reduction, Value *rows, Value *ids,
                           Value *count) {
  static const ScatterMode modes[] = {[REDUCE_SUM] = SCATTER_ADD,
                                      [REDUCE_MEAN] = SCATTER_ADD,
                                      [REDUCE_PRODUCT] = SCATTER_MUL,
                                      [REDUCE_MAX] = SCATTER_MAX,
                                      [REDUCE_MIN] = SCATTER_MIN};
  ids = build_select(builder, build_with_scalar(builder, OP_LESS, ids, 0), count, ids);
  Value *shape = BUILD_CONCAT(builder, 0, build_with_scalar(builder, OP_ADD, count, 1),
                              build_dims(builder, rows, 1, INT64_MAX));
  DType dtype = rows->type.dtype;
  Value *segments = BUILD(builder, OP_SCATTER_ND, &(ScatterAttributes){.mode = modes[reduction]},
                          build_fill(builder, dtype, neutral_element(reduction, dtype), shape),
                          build_unsqueeze(builder, ids, INTS(1)), rows);
  return build_slice(builder, segments, 0, 0, -1);
}

Value *build_segment_reduce(Builder *builder, Reduction reduction, Value *x, Value *ids,
                            Value *count) {
  int leading = ids->type.rank;
  if (leading == RANK_UNKNOWN)
    return builder_fail(builder, "needs to know how many dimensions its segment ids have");
  ids = build_index_vector(builder, ids);
  Value *rows = BUILD_RESHAPE(builder, x, build_dim(builder, ids, 0),
                              build_dims(builder, x, leading, INT64_MAX));
  bool zeroes_empty = !count && (reduction == REDUCE_MAX || reduction == REDUCE_MIN);
  if (!count) {
    Value *last = build_reduce(builder, REDUCE_MAX, ids, INTS(0), true);
    count = build_with_scalar(builder, OP_ADD, build_with_scalar(builder, OP_MAX, last, -1), 1);
  }
  count = build_index_vector(builder, count);
  Value *result = combine_rows(builder, reduction, rows, ids, count);
  if (!zeroes_empty && reduction != REDUCE_MEAN)
    return result;
  Value *ones = build_fill(builder, x->type.dtype, 1, build_shape(builder, rows));
  Value *sizes = combine_rows(builder, REDUCE_SUM, ones, ids, count);
  if (zeroes_empty)
    return build_select(builder, build_with_scalar(builder, OP_EQUAL, sizes, 0), sizes, result);
  return build_binary(builder, OP_DIV, result, build_with_scalar(builder, OP_MAX, sizes, 1));
}
