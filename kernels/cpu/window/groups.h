// Convolution whose groups are narrower than a panel, as in ResNeXt. Several groups lie side by
// side in one vector, and each lane takes its factor from its own group.
#pragma once

#include "kernels/cpu/matrix/matrix.h"

#include <stdbool.h>

static inline bool groups_have_width(int64_t width) {
  return width == 2 || width == 4 || width == 8;
}

typedef struct GroupKernels {
  // The product has a segment table. Its depth is the width of a group, in the input and in the
  // result alike: column c reads the floats from c / depth * depth on, in each segment.
  void (*multiply)(const MatrixProduct *product);
} GroupKernels;

ISA_DECLARE(GroupKernels, group_kernels);
