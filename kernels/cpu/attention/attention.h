// softmax(scale * query key^T + mask) value, for one head on one thread. The scores of a block of
// queries and a block of keys are all that exists at a time.
#pragma once

#include "kernels/cpu/isa.h"

#include <stdbool.h>
#include <stdint.h>

#define ATTENTION_QUERY_BLOCK 48
#define ATTENTION_KEY_BLOCK 256
// Rows of scores are a little further apart, so that they do not compete for cache sets.
#define ATTENTION_SCORE_STRIDE (ATTENTION_KEY_BLOCK + 16)

// Strides count floats.
typedef struct StridedMatrix {
  const float *data;
  int64_t row_stride, column_stride;
} StridedMatrix;

typedef struct Head {
  int64_t queries, keys, depth, width; // none is 0; `width` is that of a value
  int64_t visible_keys;                // the mask hides the rest from all these queries
  StridedMatrix query, key, value;
  StridedMatrix mask; // its data may be NULL
  float *result;
  int64_t result_stride;
  float scale;
  bool zero_masked_rows;
  float *packed_keys, *packed_values; // for kernels that pack
  float *scratch; // ATTENTION_QUERY_BLOCK * (ATTENTION_SCORE_STRIDE + depth + width) floats
} Head;

// The rows of query and mask are dense.
typedef struct AttentionKernels {
  // For at most ATTENTION_QUERY_BLOCK queries.
  void (*attend)(const Head *head);
  // These two are NULL where keys and values are read in place.
  void (*packed_sizes)(const Head *head, int64_t *key_floats, int64_t *value_floats);
  // For a head with all its queries. False if these kernels cannot take its numbers.
  bool (*pack)(const Head *head);
} AttentionKernels;

// These take any numbers and strides.
ISA_DECLARE(AttentionKernels, panel_attention_kernels);
// For at most UNPACKED_MOST_ROWS queries, and dense rows.
ISA_DECLARE(AttentionKernels, row_attention_kernels);

// On the tile of kernels/cpu/paired/paired.h, so for AVX2 alone. They take no mask, a positive
// scale, dense rows, and depths and widths that are multiples of 8. They refuse numbers that are
// not finite, and queries and keys so large that their norms would swamp the scores.
extern const AttentionKernels paired_attention_kernels_avx2;
