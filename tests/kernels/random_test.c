#include "tests/kernels/harness.h"

KERNEL_TEST(random, normal, 8) {
  RandomAttributes random = {DTYPE_F32, true, trial->round};
  Value *shape = build_ints(trial->builder, INTS(pick(trial, 1, 9), pick(trial, 1, 3000)));
  CHECK(trial, BUILD(trial->builder, OP_RANDOM, &random, shape), .kind = "random",
        .tolerance = 1e-6);
}
