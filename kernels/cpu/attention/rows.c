// Attention for too few queries to fill a vector: each has a row of scores.
#include "kernels/cpu/attention/attention.h"

#include "kernels/cpu/matrix/unpacked.h"
#include "kernels/cpu/vector/lines.h"

// The state of a block of queries, after the keys so far. Weights are relative to the peak.
typedef struct Progress {
  float *scores, *queries, *sums;
  float peaks[UNPACKED_MOST_ROWS], totals[UNPACKED_MOST_ROWS];
  int64_t first_key, keys; // the current block
} Progress;

static void score(const Head *head, const Progress *progress) {
  MatrixProduct product = {
      .rows = head->queries,
      .columns = progress->keys,
      .depth = head->depth,
      .input = progress->queries,
      .input_stride = head->depth,
      .weights = head->key.data + progress->first_key * head->key.row_stride,
      .result = progress->scores,
      .result_stride = ATTENTION_SCORE_STRIDE,
  };
  ISA_NAME(unpacked_kernels).multiply(&product, 1, head->key.row_stride);
}

// Adds the mask, which may be NULL, and fills the last vector with -infinity. Returns the peak.
INLINE float mask_row(float *scores, const float *mask, int64_t count) {
  Vector peak = vector_splat(-INFINITY);
  int64_t i = 0;
  _Pragma("GCC unroll 2") for (; i + LANES <= count; i += LANES) {
    Vector x = vector_load(scores + i);
    if (mask) {
      x += vector_load(mask + i);
      vector_store(scores + i, x);
    }
    peak = vector_at_least(peak, x);
  }
  if (i < count) {
    Vector x = vector_load(scores + i);
    if (mask)
      x += vector_load_part(mask + i, (int)(count - i));
    x = vector_fill_rest(x, (int)(count - i), -INFINITY);
    vector_store(scores + i, x);
    peak = vector_at_least(peak, x);
  }
  return peak_of_lanes(peak);
}

// Turns scores into weights, and scales down what came before where a row has a new peak.
static void weigh(const Head *head, Progress *progress) {
  for (int64_t row = 0; row < head->queries; row++) {
    float *scores = progress->scores + row * ATTENTION_SCORE_STRIDE;
    const float *mask = head->mask.data;
    float peak = mask ? mask_row(scores, mask + row * head->mask.row_stride + progress->first_key,
                                 progress->keys)
                      : mask_row(scores, NULL, progress->keys);
    if (progress->first_key == 0) {
      // A finite peak keeps the weights of a wholly masked block at zero.
      progress->peaks[row] = peak > -FLT_MAX ? peak : -FLT_MAX;
    } else if (peak > progress->peaks[row]) {
      float shrink = vector_exp_bounded(vector_splat(progress->peaks[row] - peak))[0];
      float *sums = progress->sums + row * head->width;
      row_rescale(sums, sums, head->width, 0, shrink, 0);
      progress->totals[row] *= shrink;
      progress->peaks[row] = peak;
    }
  }
  for (int64_t row = 0; row < head->queries; row++) {
    float *scores = progress->scores + row * ATTENTION_SCORE_STRIDE;
    float peak = progress->peaks[row];
    Vector total = {0};
    for (int64_t i = 0, keys = progress->keys; i < keys; i += LANES) {
      Vector weight = vector_exp_bounded(vector_load(scores + i) - peak);
      vector_store(scores + i, weight);
      total += weight;
    }
    progress->totals[row] += fold_lanes(FOLD_SUM, total);
  }
}

static void mix(const Head *head, const Progress *progress) {
  MatrixProduct product = {
      .rows = head->queries,
      .columns = head->width,
      .depth = progress->keys,
      .input = progress->scores,
      .input_stride = ATTENTION_SCORE_STRIDE,
      .weights = head->value.data + progress->first_key * head->value.row_stride,
      .result = progress->sums,
      .result_stride = head->width,
      .epilogue = {.residual = progress->first_key ? progress->sums : NULL,
                   .residual_stride = head->width},
  };
  ISA_NAME(unpacked_kernels).multiply(&product, head->value.row_stride, 1);
}

static void attend(const Head *head) {
  Progress progress = {head->scratch};
  progress.queries = progress.scores + UNPACKED_MOST_ROWS * ATTENTION_SCORE_STRIDE;
  progress.sums = progress.queries + UNPACKED_MOST_ROWS * head->depth;
  for (int64_t row = 0; row < head->queries; row++)
    row_rescale(progress.queries + row * head->depth,
                head->query.data + row * head->query.row_stride, head->depth, 0, head->scale, 0);
  for (progress.first_key = 0; progress.first_key < head->visible_keys;
       progress.first_key += ATTENTION_KEY_BLOCK) {
    progress.keys = min_int(head->visible_keys - progress.first_key, ATTENTION_KEY_BLOCK);
    score(head, &progress);
    weigh(head, &progress);
    mix(head, &progress);
  }
  for (int64_t row = 0; row < head->queries; row++) {
    float total = progress.totals[row];
    row_rescale(head->result + row * head->result_stride, progress.sums + row * head->width,
                head->width, 0, total == 0 && head->zero_masked_rows ? 0 : 1 / total, 0);
  }
}

const AttentionKernels ISA_NAME(row_attention_kernels) = {attend};
