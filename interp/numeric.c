#include "interp/evaluate.h"

#include <math.h>

// Gaussian elimination with partial pivoting, in place.
static double determinant(double *matrix, int64_t size) {
  double product = 1;
  for (int64_t step = 0; step < size; step++) {
    double *top = matrix + step * size;
    double *pivot = top;
    for (double *row = top; row < matrix + size * size; row += size)
      if (fabs(row[step]) > fabs(pivot[step]) || isnan(row[step]))
        pivot = row;
    for (int64_t column = step; column < size; column++) {
      double held = top[column];
      top[column] = pivot[column];
      pivot[column] = held;
    }
    product *= pivot == top ? top[step] : -top[step];
    for (double *row = top + size; top[step] != 0 && row < matrix + size * size; row += size)
      for (int64_t column = size - 1; column >= step; column--)
        row[column] -= row[step] / top[step] * top[column];
  }
  return product;
}

Status evaluate_determinant(Evaluation *evaluation) {
  const Tensor *x = evaluation->operands[0];
  int64_t count = tensor_count(evaluation->results[0]);
  int64_t size = count ? type_dim(&x->type, -1) : 0;
  double *matrix = ARENA_ARRAY(evaluation->scratch, double, (size_t)(size * size));
  for (int64_t item = 0; item < count; item++) {
    for (int64_t i = 0; i < size * size; i++)
      matrix[i] = tensor_get(x, item * size * size + i);
    tensor_set(evaluation->results[0], item, determinant(matrix, size));
  }
  return STATUS_OK;
}

static double log_add(double a, double b) {
  if (a == b)
    return a + M_LN2;
  return (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

Status evaluate_log_accumulate(Evaluation *evaluation) {
  const AxisAttributes *along = evaluation->node->attributes;
  const Tensor *x = evaluation->operands[0];
  int axis;
  TRY(axis_resolve(along->axis, x->type.rank, &axis));
  int64_t length = x->type.dims[axis];
  int64_t inner = type_span(&x->type, axis + 1, x->type.rank);
  int64_t lines = length ? tensor_count(x) / length : 0;
  for (int64_t line = 0; line < lines; line++) {
    double total = -INFINITY;
    for (int64_t step = 0; step < length; step++) {
      int64_t at = (line / inner * length + step) * inner + line % inner;
      total = log_add(total, tensor_get(x, at));
      tensor_set(evaluation->results[0], at, total);
    }
  }
  return STATUS_OK;
}
