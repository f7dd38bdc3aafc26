#include "tests/kernels/harness.h"

static Value *pick_matrices(Trial *trial, DType dtype, int rank, int64_t rows, int64_t columns) {
  Type type = pick_type(trial, dtype, rank, 1);
  type.dims[0] = pick(trial, 0, 1) && rank > 2 ? 2 : 1;
  type.dims[rank - 2] = rows;
  type.dims[rank - 1] = columns;
  double size = dtype == DTYPE_F64 ? 1 : 1e9; // so that integers wrap
  return trial_input(trial, type, -size, size);
}

KERNEL_TEST(typed, matmul, 100) {
  DType dtype =
      (DType)PICK_FROM(trial, DTYPE_F64, DTYPE_F64, DTYPE_I32, DTYPE_I64, DTYPE_U32, DTYPE_U64);
  bool is_large = trial->round % 50 == 0;
  int64_t rows = is_large ? 230 : pick(trial, 1, 15);
  int64_t depth = is_large ? 600 : pick(trial, 1, 20);
  int64_t columns = is_large ? 9 : pick(trial, 1, 70);
  MatmulAttributes attributes = {.transpose_input = pick(trial, 0, 1),
                                 .transpose_weights = pick(trial, 0, 1)};
  int ranks[] = {(int)pick(trial, 2, 4), (int)pick(trial, 2, 3)};
  Value *operands[] = {
      attributes.transpose_input ? pick_matrices(trial, dtype, ranks[0], depth, rows)
                                 : pick_matrices(trial, dtype, ranks[0], rows, depth),
      attributes.transpose_weights ? pick_matrices(trial, dtype, ranks[1], columns, depth)
                                   : pick_matrices(trial, dtype, ranks[1], depth, columns),
      trial_input(trial, TYPE_OF(dtype, columns), 0, 9)};
  CHECK(trial,
        build_value(trial->builder, OP_MATMUL, &attributes, operands, (int)pick(trial, 2, 3)),
        .kind = "typed_matmul", .tolerance = dtype == DTYPE_F64 ? 1e-13 : 0);
}

KERNEL_TEST(typed, vectors, 6) {
  Value *vector = trial_input(trial, TYPE_OF(DTYPE_I32, 7), -9, 9);
  Value *other = trial->round < 2 ? vector : trial_input(trial, TYPE_OF(DTYPE_I32, 3, 7, 7), -9, 9);
  CHECK(trial,
        BUILD(trial->builder, OP_MATMUL, NULL, trial->round % 2 ? vector : other,
              trial->round % 2 ? other : vector),
        .kind = "typed_matmul");
}
