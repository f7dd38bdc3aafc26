// Operators on the boxes of detection networks.
#include "interp/arithmetic.h"
#include "interp/ranking.h"
#include "interp/wide.h"
#include "ir/sampling.h"
#include "support/array.h"

#include <math.h>

typedef double Point __attribute__((vector_size(2 * sizeof(double)), aligned(sizeof(double))));

typedef struct {
  int64_t index;
  Point low, high;
} Candidate;

typedef ARRAY(int64_t) Indices;

// Rounded as the threshold that it is compared with was.
static double overlap(const Candidate *a, const Candidate *b, DType precision) {
  __auto_type meet = (a->high > b->low) & (b->high > a->low);
  if (!(meet[0] & meet[1]))
    return 0;
  double shared = 1;
  for (int axis = 0; axis < 2; axis++) {
    double high = a->high[axis] < b->high[axis] ? a->high[axis] : b->high[axis];
    double low = a->low[axis] > b->low[axis] ? a->low[axis] : b->low[axis];
    if (!(high > low))
      return 0;
    shared *= high - low;
  }
  double both = (a->high[0] - a->low[0]) * (a->high[1] - a->low[1]) +
                (b->high[0] - b->low[0]) * (b->high[1] - b->low[1]);
  double ratio = shared > 0 ? shared / (both - shared) : 0;
  return precision == DTYPE_F64 ? ratio : (float)ratio;
}

// A heap of the boxes that pass the threshold in one row of the scores. Its root is the best, and
// of equal ones the first, so indices are negated.
static int64_t rank_boxes(const Evaluation *evaluation, int64_t row, Ranked *heap) {
  const Tensor *scores = evaluation->operands[SUPPRESSION_SCORES];
  const Tensor *threshold = evaluation->operands[SUPPRESSION_THRESHOLD];
  double least = threshold ? tensor_get(threshold, 0) : 0;
  int64_t box_count = scores->type.dims[2];
  int64_t count = 0;
  for (int64_t index = 0; index < box_count; index++) {
    double score = wide_get(scores, row * box_count + index).real;
    if (threshold ? score > least : !isnan(score))
      heap[count++] = (Ranked){sort_key(scores, row * box_count + index), -index};
  }
  for (int64_t slot = count / 2 - 1; slot >= 0; slot--)
    heap_sink(heap, count, slot, heap[slot]);
  return count;
}

static Candidate read_box(const Evaluation *evaluation, int64_t row, int64_t index) {
  const Tensor *boxes = evaluation->operands[SUPPRESSION_BOXES];
  const Type *scores = &evaluation->operands[SUPPRESSION_SCORES]->type;
  Candidate box = {index};
  for (int axis = 0; axis < 2; axis++) {
    int64_t at = (row / scores->dims[1] * scores->dims[2] + index) * 4 + axis;
    double first = wide_get(boxes, at).real;
    double second = wide_get(boxes, at + 2).real;
    box.low[axis] = first < second ? first : second;
    box.high[axis] = first < second ? second : first;
  }
  return box;
}

// Lists the boxes of a row that are kept, best first, and counts them.
static int64_t suppress(const Evaluation *evaluation, int64_t row, Ranked *heap, Candidate *kept) {
  const Tensor *limit = evaluation->operands[SUPPRESSION_OVERLAP];
  int64_t most = tensor_get_int(evaluation->operands[SUPPRESSION_MOST], 0);
  double allowed = tensor_get(limit, 0);
  DType precision = limit->type.dtype;
  int64_t count = 0;
  for (int64_t left = rank_boxes(evaluation, row, heap); left > 0 && count < most; left--) {
    Candidate box = read_box(evaluation, row, -heap_pop(heap, left).index);
    int64_t other = 0;
    while (other < count && !(overlap(&box, &kept[other], precision) > allowed))
      other++;
    if (other == count)
      kept[count++] = box;
  }
  return count;
}

Status evaluate_non_max_suppression(Evaluation *evaluation) {
  const Type *scores = &evaluation->operands[SUPPRESSION_SCORES]->type;
  int64_t rows = type_count(scores) ? type_span(scores, 0, 2) : 0;
  size_t box_count = rows ? (size_t)scores->dims[2] : 0;
  Ranked *heap = ARENA_ARRAY(evaluation->scratch, Ranked, box_count);
  Candidate *candidates = ARENA_ARRAY(evaluation->scratch, Candidate, box_count);
  Indices selected = {0};
  for (int64_t row = 0; row < rows; row++) {
    int64_t kept = suppress(evaluation, row, heap, candidates);
    for (int64_t i = 0; i < kept; i++) {
      ARRAY_PUSH(evaluation->scratch, &selected, row / scores->dims[1]);
      ARRAY_PUSH(evaluation->scratch, &selected, row % scores->dims[1]);
      ARRAY_PUSH(evaluation->scratch, &selected, candidates[i].index);
    }
  }
  Type type = TYPE_OF(DTYPE_I64, selected.count / 3, 3);
  evaluation->results[0] = tensor_copy(evaluation->heap, &type, selected.items);
  return STATUS_OK;
}

typedef struct {
  const Tensor *x;
  int64_t image;
  RoiExtent rows, columns;
} Region;

static Status read_extent(const Evaluation *evaluation, int64_t box, int axis, RoiExtent *extent) {
  const RoiPoolAttributes *pool = evaluation->node->attributes;
  const Tensor *boxes = evaluation->operands[1];
  return roi_extent(pool, tensor_get(boxes, 4 * box + 2 - axis),
                    tensor_get(boxes, 4 * box + 4 - axis), axis == 1 ? pool->height : pool->width,
                    evaluation->operands[0]->type.dims[axis], extent);
}

static double cell_at(const Region *region, int64_t row, int64_t column, int64_t channel) {
  const Dim *dims = region->x->type.dims;
  return tensor_get(region->x,
                    ((region->image * dims[1] + row) * dims[2] + column) * dims[3] + channel);
}

static double pool_samples(const Region *region, RoiMode mode, int64_t row, int64_t column,
                           int64_t channel) {
  int64_t count = region->rows.samples * region->columns.samples;
  double result = mode == ROI_MAX && count ? -INFINITY : 0;
  for (int64_t i = 0; i < count; i++) {
    RoiSample y = roi_sample(&region->rows, row, i / region->columns.samples);
    RoiSample x = roi_sample(&region->columns, column, i % region->columns.samples);
    for (int corner = 0; corner < 4; corner++) {
      double term = 0;
      if (y.inside && x.inside)
        term = y.weights[corner / 2] * x.weights[corner % 2] *
               cell_at(region, y.cells[corner / 2], x.cells[corner % 2], channel);
      result = mode == ROI_MAX ? binary_apply(OP_MAX, result, term) : result + term / (double)count;
    }
  }
  return result;
}

// The cell at which a bin starts, or with `ceil` the one before which the previous bin ends.
static int64_t bin_edge(const RoiExtent *extent, int64_t bin, double (*to_whole)(double)) {
  double edge = extent->start + to_whole((double)bin * extent->length / (double)extent->bins);
  return (int64_t)fmin(fmax(edge, 0), (double)extent->cells);
}

static double pool_cells(const Region *region, int64_t row, int64_t column, int64_t channel) {
  int64_t top = bin_edge(&region->rows, row, floor);
  int64_t bottom = bin_edge(&region->rows, row + 1, ceil);
  int64_t left = bin_edge(&region->columns, column, floor);
  int64_t right = bin_edge(&region->columns, column + 1, ceil);
  double result = top < bottom && left < right ? -INFINITY : 0;
  for (int64_t y = top; y < bottom; y++)
    for (int64_t x = left; x < right; x++)
      result = binary_apply(OP_MAX, result, cell_at(region, y, x, channel));
  return result;
}

Status evaluate_roi_pool(Evaluation *evaluation) {
  const RoiPoolAttributes *pool = evaluation->node->attributes;
  Tensor *result = evaluation->results[0];
  int64_t channels = result->type.dims[3];
  int64_t each = type_span(&result->type, 1, 4);
  for (int64_t box = 0; box < result->type.dims[0]; box++) {
    Region region = {evaluation->operands[0], tensor_get_int(evaluation->operands[2], box)};
    if (region.image < 0 || region.image >= region.x->type.dims[0])
      return index_error(region.image, region.x->type.dims[0]);
    TRY(read_extent(evaluation, box, 1, &region.rows));
    TRY(read_extent(evaluation, box, 2, &region.columns));
    for (int64_t i = 0; i < each; i++) {
      int64_t row = i / channels / pool->width;
      int64_t column = i / channels % pool->width;
      tensor_set(result, box * each + i,
                 pool->mode == ROI_MAX_CELLS
                     ? pool_cells(&region, row, column, i % channels)
                     : pool_samples(&region, pool->mode, row, column, i % channels));
    }
  }
  return STATUS_OK;
}
