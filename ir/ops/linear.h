// Matrix products and attention.
#pragma once

#include "ir/ops/elementwise.h"

// The operands of matmul, conv and conv_transpose, whose result is
//   activation(product(input, weights) + bias + residual).
// bias is a vector along the result's last axis; residual broadcasts as in add.
enum { LINEAR_INPUT, LINEAR_WEIGHTS, LINEAR_BIAS, LINEAR_RESIDUAL };

// The product is NumPy's matmul, of operands whose last two axes are swapped first if so marked.
typedef struct MatmulAttributes {
  bool transpose_input, transpose_weights;
  Activation activation;
} MatmulAttributes;

// attention(query [..., M, D], key [..., N, D], value [..., N, E], mask?) is
//   softmax(scale * query key^T + mask) value.
// The leading axes broadcast. The mask has the query's type, and broadcasts to [..., M, N].
typedef struct AttentionAttributes {
  double scale;
  bool zero_masked_rows; // a row whose scores are all -infinity gives zeros instead of NaN
  bool fast_products;    // kernels may use fast algorithms, which round differently
} AttentionAttributes;

enum { ATTENTION_QUERY, ATTENTION_KEY, ATTENTION_VALUE, ATTENTION_MASK };

// clang-format off
#define LINEAR_OPERATORS(X) \
  X(MATMUL, matmul, matmul, 2, 4, 1, matmul, 0) \
  X(ATTENTION, attention, attention, 3, 4, 1, attention, 0)
// clang-format on
