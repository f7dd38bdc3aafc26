#include "tests/kernels/harness.h"

#include <math.h>

static Value *pick_data(Trial *trial, int rank) {
  DType dtype = (DType)PICK_FROM(trial, DTYPE_F32, DTYPE_F32, DTYPE_U8, DTYPE_I16, DTYPE_I64);
  return trial_input(trial, pick_type(trial, dtype, rank, 7), 0, 250);
}

// Indices whose last axis cycles through `depth` axes of x, from `axis` on. In every eighth round
// one is just out of range.
static Value *pick_indices(Trial *trial, Type type, const Value *x, int axis, int64_t depth,
                           const char **error) {
  type.dtype = pick(trial, 0, 1) ? DTYPE_I64 : DTYPE_I32;
  Value *indices = trial_input(trial, type, 0, 1);
  int64_t count = type_count(&type);
  int64_t bad = trial->round % 8 == 7 && count ? pick(trial, 0, count - 1) : -1;
  for (int64_t i = 0; i < count; i++) {
    int64_t dim = x->type.dims[axis + i % depth];
    tensor_set_int(trial_tensor(trial, indices), i,
                   i == bad ? PICK_FROM(trial, dim, -dim - 1) : pick(trial, -dim, dim - 1));
  }
  *error = bad >= 0 ? "is outside an axis" : NULL;
  return indices;
}

static Type shape_with_batch(Trial *trial, const Value *x, int batch_dims, int rank) {
  Type type = pick_type(trial, DTYPE_I64, rank, 5);
  for (int axis = 0; axis < batch_dims; axis++)
    type.dims[axis] = x->type.dims[axis];
  return type;
}

static Type shape_within(Trial *trial, const Value *x, int free_axis) {
  Type type = x->type;
  for (int axis = 0; axis < type.rank; axis++)
    type.dims[axis] = pick(trial, 1, axis == free_axis ? 9 : type.dims[axis]);
  return type;
}

static void check_scatter(Trial *trial, Op op, int axis, Value *x, Value *indices,
                          const Value *picked, const char *error) {
  bool combines = dtype_size(x->type.dtype) >= 4 && pick(trial, 0, 1);
  Value *updates = trial_input(trial, picked->type, 0, 250);
  ScatterAttributes attributes = {
      axis, combines ? (ScatterMode)pick(trial, SCATTER_ADD, SCATTER_MIN) : SCATTER_SET};
  CHECK(trial, BUILD(trial->builder, op, &attributes, x, indices, updates), .kind = "scatter",
        .error = error);
}

KERNEL_TEST(indexing, gather, 80) {
  Value *x = pick_data(trial, (int)pick(trial, 1, 4));
  int axis = (int)pick(trial, 0, x->type.rank - 1);
  int batch_dims = (int)pick(trial, 0, axis);
  Type type = shape_with_batch(trial, x, batch_dims, batch_dims + (int)pick(trial, 0, 2));
  const char *error;
  Value *indices = pick_indices(trial, type, x, axis, 1, &error);
  CHECK(trial,
        BUILD(trial->builder, OP_GATHER, (&(GatherAttributes){axis, batch_dims}), x, indices),
        .kind = "gather", .error = error);
}

KERNEL_TEST(indexing, embedding, 2) {
  Value *table = trial_constant(trial, TYPE_OF(DTYPE_F32, 3, 50, 131), -1, 1);
  Value *indices = trial_input(trial, TYPE_OF(DTYPE_I64, 2, 301), -50, 50);
  CHECK(trial, BUILD(trial->builder, OP_GATHER, &(GatherAttributes){1}, table, indices),
        .kind = "gather");
}

KERNEL_TEST(indexing, elements, 120) {
  Value *x = pick_data(trial, (int)pick(trial, 1, 4));
  int axis = (int)pick(trial, 0, x->type.rank - 1);
  const char *error;
  Value *indices = pick_indices(trial, shape_within(trial, x, axis), x, axis, 1, &error);
  Value *picked = BUILD(trial->builder, OP_GATHER_ELEMENTS, &(AxisAttributes){axis}, x, indices);
  if (pick(trial, 0, 1))
    CHECK(trial, picked, .kind = "gather", .error = error);
  else
    check_scatter(trial, OP_SCATTER_ELEMENTS, axis, x, indices, picked, error);
}

KERNEL_TEST(indexing, slices, 120) {
  Value *x = pick_data(trial, (int)pick(trial, 1, 4));
  bool gathers = pick(trial, 0, 1);
  int batch_dims = gathers ? (int)pick(trial, 0, x->type.rank - 1) : 0;
  Type type = shape_with_batch(trial, x, batch_dims, batch_dims + (int)pick(trial, 1, 3));
  int64_t depth = type.dims[type.rank - 1] = pick(trial, 0, x->type.rank - batch_dims);
  const char *error;
  Value *indices = pick_indices(trial, type, x, batch_dims, depth, &error);
  Value *picked =
      BUILD(trial->builder, OP_GATHER_ND, (&(GatherAttributes){0, batch_dims}), x, indices);
  if (gathers)
    CHECK(trial, picked, .kind = "gather", .error = error);
  else
    check_scatter(trial, OP_SCATTER_ND, 0, x, indices, picked, error);
}

// Few distinct values, so that there are ties.
KERNEL_TEST(indexing, top_k, 120) {
  DType dtype =
      trial->round % 2 ? DTYPE_F32 : (DType)PICK_FROM(trial, DTYPE_I32, DTYPE_U8, DTYPE_I8);
  Type type = pick_type(trial, dtype, (int)pick(trial, 1, 3), 9);
  int64_t axis = pick(trial, -type.rank, -1);
  int64_t length = type.dims[type.rank + axis] *= trial->round % 5 ? 1 : 200;
  Value *x = trial_input(trial, type, 0, 1);
  static const double values[] = {0, -0.0, 1, -1, 2.5, -7, 1e30, -INFINITY, INFINITY, NAN, -NAN};
  for (int64_t i = 0; i < type_count(&type); i++)
    tensor_set(trial_tensor(trial, x), i, values[pick(trial, 0, COUNT_OF(values) - 1)]);
  bool smallest = pick(trial, 0, 1);
  Value *results[2];
  Value *operands[] = {x, build_ints(trial->builder, INTS(pick(trial, 1, length)))};
  if (trial->round % 4 == 0)
    results[0] = BUILD(trial->builder, OP_ARG_MAX,
                       (&(ArgMaxAttributes){axis, smallest, pick(trial, 0, 1)}), x);
  else
    build_node(trial->builder, OP_TOP_K, &(TopKAttributes){axis, smallest}, operands, 2, results,
               2);
  CHECK(trial, results[0], .kind = "top_k");
}
