// Reductions, and the operations that scale by one, along the rows or down the columns of a matrix
// of floats. A line's result does not depend on which other lines are done with it.
#pragma once

#include "kernels/cpu/isa.h"

#include <stdbool.h>
#include <stdint.h>

// The most columns that a kernel for columns takes at once.
#define LINES_MOST_COLUMNS 512

// Rows are dense, and not empty. Where `target` is a matrix, it may be `source`.
typedef struct Lines {
  const float *source;
  float *target;
  int64_t rows, columns;
  int64_t source_stride, target_stride; // between rows
} Lines;

// NaN passes through each of them.
typedef enum { FOLD_SUM, FOLD_PRODUCT, FOLD_MAX, FOLD_MIN } Fold;

typedef struct Normalization {
  const float *scale, *bias; // by column; either may be NULL
  double epsilon;
  bool rms;
  bool uniform;  // for rows: scale and bias are one number each
  int64_t group; // for columns: this many neighbours share their mean and variance
} Normalization;

typedef struct Search {
  bool smallest;
  bool last; // of equal elements
} Search;

typedef struct LineKernels {
  // One result for each row, `target_stride` apart, or a row of results. Each is times `scale`.
  void (*fold_rows)(const Lines *lines, Fold fold, double scale);
  void (*fold_columns)(const Lines *lines, Fold fold, double scale);
  void (*softmax_rows)(const Lines *lines, bool log);
  void (*softmax_columns)(const Lines *lines, bool log);
  void (*normalize_rows)(const Lines *lines, const Normalization *normalization);
  void (*normalize_columns)(const Lines *lines, const Normalization *normalization);
  // The position of each line's largest or smallest element. NaN beats every number.
  void (*search_rows)(const Lines *lines, Search search, int64_t *positions);
  void (*search_columns)(const Lines *lines, Search search, int64_t *positions);
  // Running sums. An exclusive one leaves out its own element.
  void (*accumulate_columns)(const Lines *lines, bool exclusive, bool reverse);
} LineKernels;

ISA_DECLARE(LineKernels, line_kernels);
