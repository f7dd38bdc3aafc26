// Gathers and scatters. Each first turns its indices into checked byte offsets in x, one for each
// slice that it moves, so that a bad index fails before a scatter writes anything.
#include "runtime/steps/elementwise/chain.h"
#include "runtime/steps/movement/copy.h"

#include <math.h>
#include <string.h>

#define STRIP_WORDS 128

typedef struct {
  const CopyKernels *kernels;
  ElementLoop combine; // of a scatter that does not just set
  int axis, batch_dims;
  int64_t picks;      // the offsets
  int64_t slice_size; // in bytes
  // A gather does `rows` rows of x, `row_size` bytes apart. `rows_per_batch` in a row use the same
  // `picks_per_row` offsets.
  int64_t rows, row_size, rows_per_batch, picks_per_row;
} Indexing;

static bool picks_elements(Op op) {
  return op == OP_GATHER_ELEMENTS || op == OP_SCATTER_ELEMENTS;
}

static bool has_plain_indices(const Step *step) {
  DType dtype = step->operands[1]->type.dtype;
  return dtype == DTYPE_I64 || dtype == DTYPE_I32;
}

static bool accepts_gather(const Step *step) {
  Op op = step->node->op;
  return (op == OP_GATHER || op == OP_GATHER_ND || op == OP_GATHER_ELEMENTS) &&
         has_plain_indices(step);
}

static ScatterMode scatter_mode(const Step *step) {
  return ((const ScatterAttributes *)step->node->attributes)->mode;
}

static ElementLoop combining_loop(const Step *step, Isa isa) {
  static const Op ops[] = {[SCATTER_ADD] = OP_ADD,
                           [SCATTER_MUL] = OP_MUL,
                           [SCATTER_MAX] = OP_MAX,
                           [SCATTER_MIN] = OP_MIN};
  return scatter_mode(step) == SCATTER_SET
             ? NULL
             : element_loop(isa, ops[scatter_mode(step)], step->results[0]->type.dtype);
}

static bool accepts_scatter(const Step *step) {
  Op op = step->node->op;
  return (op == OP_SCATTER_ND || op == OP_SCATTER_ELEMENTS) && has_plain_indices(step) &&
         type_count(&step->operands[2]->type) > 0 &&
         (scatter_mode(step) == SCATTER_SET || combining_loop(step, ISA_GENERIC));
}

static void read_axes(const Node *node, int rank, Indexing *indexing) {
  int64_t axis = 0;
  if (node->op == OP_GATHER || node->op == OP_GATHER_ND) {
    const GatherAttributes *gather = node->attributes;
    axis = gather->axis;
    indexing->batch_dims = (int)gather->batch_dims;
  } else if (node->op == OP_GATHER_ELEMENTS) {
    axis = ((const AxisAttributes *)node->attributes)->axis;
  } else {
    axis = ((const ScatterAttributes *)node->attributes)->axis;
  }
  indexing->axis = (int)(axis < 0 ? axis + rank : axis);
}

static void bind_indexing(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  Indexing *indexing = step->state;
  Op op = step->node->op;
  const Type *x = &step->operands[0]->type;
  const Type *indices = &step->operands[1]->type;
  int64_t size = (int64_t)dtype_size(x->dtype);
  read_axes(step->node, x->rank, indexing);
  indexing->kernels = ISA_SELECT(copy_kernels, machine->isa);
  indexing->picks = indexing->picks_per_row = type_count(indices);
  indexing->slice_size = size;
  indexing->rows = indexing->rows_per_batch = 1;
  if (op == OP_GATHER) {
    indexing->slice_size *= type_span(x, indexing->axis + 1, x->rank);
    indexing->rows = type_span(x, 0, indexing->axis);
    indexing->row_size = indexing->slice_size * x->dims[indexing->axis];
    indexing->rows_per_batch = type_span(x, indexing->batch_dims, indexing->axis);
    indexing->picks_per_row = type_span(indices, indexing->batch_dims, indices->rank);
  } else if (!picks_elements(op)) {
    indexing->picks = indexing->picks_per_row = type_span(indices, 0, indices->rank - 1);
    indexing->slice_size *=
        type_span(x, indexing->batch_dims + (int)type_dim(indices, -1), x->rank);
  }
  step->scratch_size = (size_t)indexing->picks * sizeof(int64_t);
}

// The indices into an axis of `dim` elements, which lie `stride` bytes apart.
typedef struct {
  const View *indices;
  int64_t dim, stride;
} IndexedAxis;

// False if the index is out of range.
static inline bool find_offset(const void *indices, bool is_wide, int64_t at, IndexedAxis axis,
                               int64_t *offset) {
  int64_t given = is_wide ? ((const int64_t *)indices)[at] : ((const int32_t *)indices)[at];
  if (__builtin_expect((uint64_t)given >= (uint64_t)axis.dim, 0)) {
    if (given >= 0 || given < -axis.dim)
      return false;
    given += axis.dim;
  }
  *offset = given * axis.stride;
  return true;
}

static Status bad_index(IndexedAxis axis, int64_t at) {
  return index_error(element_get_int(axis.indices->type.dtype, axis.indices->data, at), axis.dim);
}

// Adds to each of `count` offsets. The indices start at position `first`, and are `spacing` apart.
static Status add_indices(IndexedAxis axis, int64_t first, int64_t spacing, int64_t count,
                          int64_t *offsets) {
  const void *indices = axis.indices->data;
  bool is_wide = axis.indices->type.dtype == DTYPE_I64;
  for (int64_t i = 0, at = first, offset; i < count; i++, at += spacing) {
    if (!find_offset(indices, is_wide, at, axis, &offset))
      return bad_index(axis, at);
    offsets[i] += offset;
  }
  return STATUS_OK;
}

// With `words` it gathers elements of that size at once, instead of noting their offsets.
static inline __attribute__((always_inline)) Status
locate_elements(const Step *step, int64_t *offsets, uint32_t *words) {
  const Indexing *indexing = step->state;
  const Type *x = &step->operands[0]->type;
  const View *indices = step->operands[1];
  const void *data = indices->data;
  const char *elements = step->operands[0]->data;
  bool is_wide = indices->type.dtype == DTYPE_I64;
  int64_t strides[MAX_RANK];
  type_strides(x, strides);
  IndexedAxis axis = {indices, x->dims[indexing->axis],
                      strides[indexing->axis] * indexing->slice_size};
  strides[indexing->axis] = 0;
  Walk walk;
  walk_start(&walk, x->rank, indices->type.dims, 1, (const int64_t *[]){strides});
  // Rows that pick from different rows of x go strip by strip, so that a strip of x stays cached.
  int64_t width = words && walk.steps[0] ? STRIP_WORDS : walk.length;
  int64_t spacing = walk.steps[0] * indexing->slice_size;
  for (int64_t left = 0; walk.rows && left < walk.length; left += width)
    for (walk_seek(&walk, 0); walk.row < walk.rows; walk_next(&walk)) {
      int64_t place = walk.offsets[0] * indexing->slice_size + left * spacing;
      int64_t at = walk.row * walk.length + left;
      for (int64_t end = at + min_int(width, walk.length - left), offset; at < end;
           at++, place += spacing) {
        if (!find_offset(data, is_wide, at, axis, &offset))
          return bad_index(axis, at);
        if (words)
          memcpy(words + at, elements + place + offset, sizeof *words);
        else
          offsets[at] = place + offset;
      }
    }
  return STATUS_OK;
}

static Status locate_slices(const Step *step, int64_t *offsets) {
  const Indexing *indexing = step->state;
  const Type *x = &step->operands[0]->type;
  const View *indices = step->operands[1];
  int64_t depth = type_dim(&indices->type, -1);
  int64_t stride = indexing->slice_size;
  memset(offsets, 0, (size_t)indexing->picks * sizeof *offsets);
  for (int64_t i = depth - 1; i >= 0; i--) {
    int64_t dim = x->dims[indexing->batch_dims + i];
    TRY(add_indices((IndexedAxis){indices, dim, stride}, i, depth, indexing->picks, offsets));
    stride *= dim;
  }
  int64_t per_batch = type_span(&indices->type, indexing->batch_dims, indices->type.rank - 1);
  for (int64_t pick = per_batch; pick < indexing->picks; pick++)
    offsets[pick] += pick / per_batch * stride;
  return STATUS_OK;
}

static Status locate(const Step *step, int64_t *offsets) {
  const Indexing *indexing = step->state;
  if (step->node->op != OP_GATHER)
    return picks_elements(step->node->op) ? locate_elements(step, offsets, NULL)
                                          : locate_slices(step, offsets);
  memset(offsets, 0, (size_t)indexing->picks * sizeof *offsets);
  IndexedAxis axis = {step->operands[1], step->operands[0]->type.dims[indexing->axis],
                      indexing->slice_size};
  return add_indices(axis, 0, 1, indexing->picks, offsets);
}

typedef struct {
  const Step *step;
  const int64_t *offsets;
} GatherJob;

static void gather_slices(void *context, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const GatherJob *job = context;
  const Indexing *indexing = job->step->state;
  const char *x = job->step->operands[0]->data;
  char *result = job->step->results[0]->data;
  int64_t per_row = indexing->picks_per_row;
  for (int64_t row = begin / per_row, count; begin < end; row++, begin += count) {
    int64_t pick = begin - row * per_row;
    count = min_int(per_row - pick, end - begin);
    indexing->kernels->gather(x + row * indexing->row_size,
                              job->offsets + row / indexing->rows_per_batch * per_row + pick, count,
                              indexing->slice_size, result + begin * indexing->slice_size);
  }
}

static Status run_gather(const Step *step, const StepContext *context) {
  const Indexing *indexing = step->state;
  if (step->node->op == OP_GATHER_ELEMENTS && indexing->slice_size == sizeof(uint32_t))
    return locate_elements(step, context->scratch, step->results[0]->data);
  TRY(locate(step, context->scratch));
  pool_for_ranges(context->pool, indexing->rows * indexing->picks_per_row,
                  0.5 + (double)indexing->slice_size / 16, gather_slices,
                  &(GatherJob){step, context->scratch});
  return STATUS_OK;
}

static void bind_scatter(Step *step, const Machine *machine, Arena *arena) {
  bind_indexing(step, machine, arena);
  ((Indexing *)step->state)->combine = combining_loop(step, machine->isa);
}

// A call for each element would cost more than the work.
static void combine_floats(ScatterMode mode, const float *updates, const int64_t *offsets,
                           int64_t count, char *result) {
  for (int64_t i = 0; i < count; i++) {
    float *target = (float *)(result + offsets[i]);
    float old = *target;
    if (mode == SCATTER_ADD || isnan(updates[i]))
      *target = old + updates[i];
    else if (mode == SCATTER_MAX)
      *target = updates[i] > old ? updates[i] : old;
    else if (mode == SCATTER_MIN)
      *target = updates[i] < old ? updates[i] : old;
    else
      *target = old * updates[i];
  }
}

static void combine_slices(const Step *step, const int64_t *offsets, char *result) {
  const Indexing *indexing = step->state;
  const View *updates = step->operands[2];
  int64_t length = indexing->slice_size / (int64_t)dtype_size(updates->type.dtype);
  if (length == 1 && updates->type.dtype == DTYPE_F32) {
    combine_floats(scatter_mode(step), updates->data, offsets, indexing->picks, result);
    return;
  }
  const char *update = updates->data;
  for (int64_t pick = 0; pick < indexing->picks; pick++, update += indexing->slice_size)
    indexing->combine(result + offsets[pick], result + offsets[pick], update, update, length);
}

static Status run_scatter(const Step *step, const StepContext *context) {
  const Indexing *indexing = step->state;
  const View *x = step->operands[0];
  char *result = step->results[0]->data;
  TRY(locate(step, context->scratch));
  if (result != x->data)
    memcpy(result, x->data, type_bytes(&x->type));
  if (indexing->combine)
    combine_slices(step, context->scratch, result);
  else
    indexing->kernels->scatter(step->operands[2]->data, context->scratch, indexing->picks,
                               indexing->slice_size, result);
  return STATUS_OK;
}

const StepKind gather_step = {
    .name = "gather",
    .state_size = sizeof(Indexing),
    .accepts = accepts_gather,
    .bind = bind_indexing,
    .run = run_gather,
};

const StepKind scatter_step = {
    .name = "scatter",
    .state_size = sizeof(Indexing),
    .overwrites = BIT(0),
    .accepts = accepts_scatter,
    .bind = bind_scatter,
    .run = run_scatter,
};
