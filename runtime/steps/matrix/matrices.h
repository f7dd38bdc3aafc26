// The operands of a matmul, as batches of matrices.
#pragma once

#include "runtime/step.h"

// `outer` is the input's rows or the weights' columns.
typedef struct Matrices {
  int64_t outer, depth;
  int64_t outer_stride, depth_stride;
  int64_t batch_strides[MAX_RANK]; // 0 where it is broadcast
} Matrices;

// The axes before the matrices, of both operands broadcast together.
Type matrices_batch(const Step *step);

// `rank` is that of the batch.
Matrices matrices_of(const Step *step, int operand, int rank);

// Where the matrix at position `index` of the batch starts.
int64_t matrices_offset(const Matrices *matrices, const Type *batch, int64_t index);
