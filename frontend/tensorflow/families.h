// The families of operators, and what their import functions share.
#pragma once

#include "frontend/tensorflow/node.h"

// clang-format off
#define TF_FAMILIES(X) \
  X(arithmetic) \
  X(audio) \
  X(complex) \
  X(control) \
  X(image) \
  X(indexing) \
  X(linear) \
  X(lists) \
  X(movement) \
  X(normalize) \
  X(quantize) \
  X(recurrent) \
  X(reduce) \
  X(sources) \
  X(window)
// clang-format on

#define DECLARE_FAMILY(name) extern const TfOperator tf_##name##_operators[];
TF_FAMILIES(DECLARE_FAMILY)

// The IR operator that the row's variant names, on the node's inputs as they are.
void tf_import_direct(TfNode *node);
// The first input, of whatever kind.
void tf_import_identity(TfNode *node);

// An arithmetic operator with a complex operand.
Value *tf_build_complex_arithmetic(Builder *builder, Op op, Value *a, Value *b);
Value *tf_build_conjugate(Builder *builder, Value *x);

// True if the node's data_format puts the channels before the spatial axes.
bool tf_channels_first(TfNode *node);
// A gather whose first `batch_dims` axes are shared, which the node's attribute gives.
Value *tf_build_gather(TfNode *node, Value *x, Value *indices, int64_t axis);
