#include "runtime/steps/matrix/zeros.h"

#include "ir/packing.h"
#include "runtime/steps/matrix/weights.h"

#include <math.h>

// A sample has one run for this many elements, within limits.
#define ELEMENTS_PER_RUN 1024
#define FEWEST_RUNS 16
#define MOST_RUNS 128
#define RUN_LENGTH 16
// Below this, sampling would cost more than skipping could save.
#define FEWEST_FLOPS 1e5

double zeros_break_even(const MatrixKernels *kernels, int64_t rows, int64_t columns, int64_t depth,
                        double rival) {
  double with_none = kernels->sparse_time(0, rows, columns, depth);
  double with_all = kernels->sparse_time(1, rows, columns, depth);
  return with_all < rival ? (with_none - rival) / (with_none - with_all) : INFINITY;
}

double zeros_worth_skipping(const Step *step, const MatrixKernels *kernels, int64_t columns,
                            int64_t depth, double rival) {
  // The compiler packs only finite weights, so that no skipped product would have been NaN.
  const Packing *packing = step->operands[LINEAR_WEIGHTS]->packing;
  if (!packing || step->flops < FEWEST_FLOPS)
    return INFINITY;
  const Type *result = &step->results[0]->type;
  int64_t rows = type_span(result, 0, result->rank - 1);
  if (packing->storage) {
    if (weights_panels(step->operands[LINEAR_WEIGHTS], rows).few_rows)
      return INFINITY;
    rows = NARROW_SPARSE_ROWS;
  }
  return zeros_break_even(kernels, rows, columns, depth, rival);
}

// A number below `limit`, from 32 of the bits.
static int64_t scale_bits(uint32_t bits, int64_t limit) {
  return (int64_t)((uint64_t)bits * (uint64_t)min_int(limit, UINT32_MAX) >> 32);
}

double zeros_sample(const View *view, double least) {
  int last = view->type.rank - 1;
  if (least > 1 || last < 0 || type_count(&view->type) == 0)
    return 0;
  int64_t length = min_int(view->type.dims[last], RUN_LENGTH);
  int64_t runs = clamp_int(type_count(&view->type) / ELEMENTS_PER_RUN, FEWEST_RUNS, MOST_RUNS);
  uint64_t seed = 0;
  int64_t zeros = 0;
  for (int run = 0; run < runs; run++) {
    if (run == FEWEST_RUNS && zeros == 0)
      break;
    const float *start = view->data;
    for (int axis = 0; axis <= last; axis++) {
      int64_t positions = view->type.dims[axis] - (axis == last ? length - 1 : 0);
      start += scale_bits((uint32_t)random_bits(&seed), positions) * view->strides[axis];
    }
    for (int64_t i = 0; i < length; i++)
      zeros += start[i * view->strides[last]] == 0;
  }
  double share = (double)zeros / (double)(runs * length);
  return share >= least ? share : 0;
}
