#include "frontend/common/suppression.h"

#include "frontend/common/control.h"
#include "frontend/common/shapes.h"
#include "frontend/common/slicing.h"

#include <math.h>

static Survivors suppress_hard(Builder *builder, const Suppression *suppression) {
  Value *kept = BUILD(builder, OP_NON_MAX_SUPPRESSION, NULL,
                      build_unsqueeze(builder, suppression->boxes, INTS(0)),
                      build_unsqueeze(builder, suppression->scores, INTS(0, 1)),
                      build_cast(builder, suppression->most, DTYPE_I64), suppression->overlap,
                      suppression->threshold);
  Value *indices = build_gather(builder, kept, build_int(builder, 2), 1);
  return (Survivors){indices, build_gather(builder, suppression->scores, indices, 0)};
}

typedef struct {
  const Suppression *suppression;
  Value *low, *high; // the corners, [N, 2]
  Value *threshold;
  Value *decay; // the factor of a squared overlap in the exponent
} SoftSuppression;

static Value *areas(Builder *builder, Value *low, Value *high) {
  Value *sides = build_unary(builder, OP_RELU, build_binary(builder, OP_SUB, high, low));
  return build_reduce(builder, REDUCE_PRODUCT, sides, INTS(-1), false);
}

// The intersection over union of one box with each.
static Value *overlaps_with(Builder *builder, const SoftSuppression *soft, Value *index) {
  Value *low = build_gather(builder, soft->low, index, 0);
  Value *high = build_gather(builder, soft->high, index, 0);
  Value *shared = areas(builder, build_binary(builder, OP_MAX, soft->low, low),
                        build_binary(builder, OP_MIN, soft->high, high));
  Value *both = build_binary(builder, OP_ADD, areas(builder, soft->low, soft->high),
                             areas(builder, low, high));
  Value *ratio = build_binary(builder, OP_DIV, shared, build_binary(builder, OP_SUB, both, shared));
  return build_select(builder, build_with_scalar(builder, OP_EQUAL, shared, 0), shared, ratio);
}

static Value *any_left(Builder *builder, const SoftSuppression *soft, Value *scores) {
  Value *passing = build_binary(builder, OP_LESS, soft->threshold, scores);
  return build_reduce(builder, REDUCE_MAX, passing, INTS(0), false);
}

// Carries the scores, in which a box that is gone has -infinity. Scans the best box and its score.
static void take_best_box(void *context, Builder *inner, Value *const *arguments, Value **results) {
  const SoftSuppression *soft = context;
  Value *scores = arguments[1];
  Value *best = build_as_scalar(inner, build_unary(inner, OP_ARG_MAX, scores));
  Value *overlaps = overlaps_with(inner, soft, best);
  Value *exponents =
      build_binary(inner, OP_MUL, build_binary(inner, OP_MUL, overlaps, overlaps), soft->decay);
  Value *gone = build_binary(
      inner, OP_OR,
      build_binary(inner, OP_EQUAL, build_iota(inner, build_dim(inner, scores, 0)), best),
      build_binary(inner, OP_LESS, soft->suppression->overlap, overlaps));
  gone =
      build_binary(inner, OP_OR, gone, build_binary(inner, OP_LESS_EQUAL, scores, soft->threshold));
  results[1] =
      build_select(inner, gone, build_scalar(inner, scores->type.dtype, -INFINITY),
                   build_binary(inner, OP_MUL, scores, build_unary(inner, OP_EXP, exponents)));
  results[0] = any_left(inner, soft, results[1]);
  results[2] = best;
  results[3] = build_gather(inner, scores, best, 0);
}

static Survivors suppress_softly(Builder *builder, const Suppression *suppression) {
  DType dtype = suppression->scores->type.dtype;
  Value *first = build_slice(builder, suppression->boxes, 1, 0, 2);
  Value *second = build_slice(builder, suppression->boxes, 1, 2, 4);
  Value *sigma = build_as_scalar(builder, suppression->sigma);
  Value *decay = build_binary(builder, OP_DIV, build_scalar(builder, dtype, -0.5), sigma);
  SoftSuppression soft = {
      suppression, build_binary(builder, OP_MIN, first, second),
      build_binary(builder, OP_MAX, first, second),
      suppression->threshold ? suppression->threshold : build_scalar(builder, dtype, -INFINITY),
      build_select(builder, build_with_scalar(builder, OP_EQUAL, sigma, 0), sigma, decay)};
  Loop loop = {.count = build_as_scalar(builder, suppression->most),
               .condition = any_left(builder, &soft, suppression->scores),
               .carried = &suppression->scores,
               .carried_count = 1,
               .scanned_count = 2,
               .body = take_best_box,
               .context = &soft};
  Value *results[3];
  build_loop(builder, &loop, results);
  return (Survivors){results[1], results[2]};
}

static Value *pad_to(Builder *builder, Value *x, Value *length) {
  return build_binary(builder, OP_RESHAPE, build_with_length(builder, x, 0, length), length);
}

Survivors build_suppression(Builder *builder, const Suppression *suppression) {
  double sigma = 0;
  bool hard = !suppression->sigma || (value_scalar(suppression->sigma, &sigma) && sigma == 0);
  Survivors kept = (hard ? suppress_hard : suppress_softly)(builder, suppression);
  kept.indices = build_cast(builder, kept.indices, DTYPE_I32);
  kept.count =
      build_cast(builder, build_as_scalar(builder, build_dim(builder, kept.indices, 0)), DTYPE_I32);
  if (suppression->padded) {
    Value *length = build_index_vector(builder, suppression->most);
    kept.indices = pad_to(builder, kept.indices, length);
    kept.scores = pad_to(builder, kept.scores, length);
  }
  return kept;
}
