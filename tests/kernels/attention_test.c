#include "tests/kernels/harness.h"

#include <float.h>
#include <math.h>

// Hides a run of keys from each query: sometimes a whole block of them, sometimes all.
static Value *pick_mask(Trial *trial, Type shape) {
  for (int axis = 0; axis < shape.rank - 1; axis++)
    shape.dims[axis] = pick(trial, 0, 1) ? shape.dims[axis] : 1;
  Value *mask = trial_input(trial, shape, -3, 3);
  float *data = trial_tensor(trial, mask)->data;
  float filler = pick(trial, 0, 1) ? -INFINITY : -FLT_MAX;
  int64_t keys = type_dim(&shape, -1);
  for (int64_t row = 0; row < type_count(&shape) / keys; row++) {
    int64_t begin = max_int(pick(trial, -keys, keys), 0);
    int64_t end = min_int(pick(trial, begin, 2 * keys), keys);
    for (int64_t i = begin; i < end; i++)
      data[row * keys + i] = filler;
  }
  return mask;
}

static void check_attention(Trial *trial, int64_t queries, int64_t keys, int64_t depth,
                            int64_t width) {
  int64_t batch = pick(trial, 1, 2);
  int64_t heads = pick(trial, 1, 3);
  int64_t key_heads = pick(trial, 0, 2) ? heads : 1;
  Value *query = trial_input(trial, TYPE_OF(DTYPE_F32, batch, heads, queries, depth), -2, 2);
  Value *key = trial_input(trial, TYPE_OF(DTYPE_F32, batch, key_heads, keys, depth), -2, 2);
  Value *value = trial_input(trial, TYPE_OF(DTYPE_F32, batch, key_heads, keys, width), -1, 1);
  Value *mask =
      pick(trial, 0, 2) ? pick_mask(trial, TYPE_OF(DTYPE_F32, batch, heads, queries, keys)) : NULL;
  if (trial->round % 7 == 0)
    tensor_set(trial_tensor(trial, query), pick(trial, 0, type_count(&query->type) - 1), NAN);
  AttentionAttributes attention = {1 / sqrt((double)depth), pick(trial, 0, 1)};
  CHECK(trial, BUILD(trial->builder, OP_ATTENTION, &attention, query, key, value, mask),
        .kind = "attention", .absolute = 3e-6);
}

KERNEL_TEST(attention, small, 120) {
  int64_t queries = pick(trial, 1, trial->round % 2 ? 14 : 53);
  int64_t keys = pick(trial, 1, 40);
  int64_t depth = pick(trial, 1, 35);
  check_attention(trial, queries, keys, depth, pick(trial, 1, 35));
}

KERNEL_TEST(attention, several_blocks, 12) {
  int64_t queries = pick(trial, 49, 121);
  check_attention(trial, queries, PICK_FROM(trial, 129, 257, 530), 8, 19);
}

// The paired tile, on the processors that have it. Queries, keys and channels differ in size, and
// later rounds have something that the tile must leave to the plain kernel.
KERNEL_TEST(attention, fast_products, 10) {
  int64_t keys = trial->round % 2 ? pick(trial, 160, 190) : pick(trial, 217, 300);
  int64_t queries = pick(trial, 160, 197);
  Value *operands[] = {trial_input(trial, TYPE_OF(DTYPE_F32, 2, queries, 24), -3, 3),
                       trial_input(trial, TYPE_OF(DTYPE_F32, 2, keys, 24), -1, 3),
                       trial_input(trial, TYPE_OF(DTYPE_F32, 2, keys, 16), 0.5, 1)};
  static const float sizes[] = {1, 1e-3F, 0, 2, 1e-9F};
  for (int i = 0; i < 3; i++) {
    Tensor *tensor = trial_tensor(trial, operands[i]);
    for (int64_t j = 0; j < tensor_count(tensor); j++)
      ((float *)tensor->data)[j] *=
          sizes[(i == ATTENTION_VALUE ? j % 16 : j / 24) % COUNT_OF(sizes)];
  }
  if (trial->round >= 4)
    tensor_set(trial_tensor(trial, operands[trial->round % 3]), pick(trial, 0, 999),
               trial->round < 7 ? NAN : INFINITY);
  AttentionAttributes attention = {0.2, .fast_products = true};
  CHECK(trial, build_value(trial->builder, OP_ATTENTION, &attention, operands, 3),
        .kind = "attention", .relative = 5e-6);
}

// Each sequence has its own length, and the padding holds numbers that must not leak.
KERNEL_TEST(attention, padding, 6) {
  enum { BATCH = 3, LENGTH = 191, DEPTH = 8 };
  Value *operands[4];
  for (int i = 0; i < 3; i++)
    operands[i] = trial_input(trial, TYPE_OF(DTYPE_F32, BATCH, LENGTH, DEPTH), -1, 1);
  operands[ATTENTION_MASK] = trial_input(trial, TYPE_OF(DTYPE_F32, BATCH, 1, LENGTH), 0, 0);
  for (int sequence = 0; sequence < BATCH; sequence++) {
    int64_t begin = PICK_FROM(trial, 1, 40, 161, 170, LENGTH);
    int64_t end = trial->round % 3 ? LENGTH : min_int(begin + 3, LENGTH);
    for (int64_t key = sequence * LENGTH + begin; key < sequence * LENGTH + end; key++) {
      tensor_set(trial_tensor(trial, operands[ATTENTION_MASK]), key, -FLT_MAX);
      tensor_set(trial_tensor(trial, operands[ATTENTION_VALUE]), key * DEPTH, 1e12);
    }
  }
  AttentionAttributes attention = {0.3, .fast_products = true};
  CHECK(trial, build_value(trial->builder, OP_ATTENTION, &attention, operands, 4),
        .kind = "attention", .absolute = 1e-6);
}

// Queries are huge where keys are tiny, so their norms are far above their scores.
KERNEL_TEST(attention, unlike_channels, 1) {
  Value *operands[3];
  for (int i = 0; i < 3; i++)
    operands[i] = trial_input(trial, TYPE_OF(DTYPE_F32, 161, 16), -1, 1);
  for (int row = 0; row < 161; row++) {
    ((float *)trial_tensor(trial, operands[ATTENTION_QUERY])->data)[row * 16] *= 1e6F;
    ((float *)trial_tensor(trial, operands[ATTENTION_KEY])->data)[row * 16] *= 1e-6F;
  }
  AttentionAttributes attention = {0.25, .fast_products = true};
  CHECK(trial, build_value(trial->builder, OP_ATTENTION, &attention, operands, 3),
        .kind = "attention", .absolute = 1e-6);
}

KERNEL_TEST(attention, few_queries, 60) {
  int64_t queries = pick(trial, 1, 4);
  int64_t keys = PICK_FROM(trial, 5, 256, 300, 600);
  int64_t depth = PICK_FROM(trial, 5, 32, 64);
  check_attention(trial, queries, keys, depth, PICK_FROM(trial, 7, 32, 64, 135));
}
