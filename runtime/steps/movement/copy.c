#include "runtime/steps/movement/copy.h"

#include "runtime/steps/rates.h"

#include <stdlib.h>

#define PIECE_BYTES 16384
// Pieces are cut at multiples of this many small elements, to keep cache lines and tiles whole.
#define PIECE_MULTIPLE 16

typedef struct {
  CopyAxis items[WALK_AXES];
  int count;
} CopyAxes;

// Keeps the axes in the order of the target's memory, outermost first.
static void insert_axis(CopyAxes *axes, CopyAxis axis) {
  int slot = axes->count++;
  for (; slot > 0 && axes->items[slot - 1].target_stride < axis.target_stride; slot--)
    axes->items[slot] = axes->items[slot - 1];
  axes->items[slot] = axis;
}

// Index -1 gives an axis of one element.
static CopyAxis take_axis(CopyAxes *axes, int index) {
  if (index < 0)
    return (CopyAxis){1, 0, 0};
  CopyAxis axis = axes->items[index];
  for (axes->count--; index < axes->count; index++)
    axes->items[index] = axes->items[index + 1];
  return axis;
}

static void join_axes(CopyAxes *axes) {
  for (int i = axes->count - 1; i > 0; i--) {
    CopyAxis inner = axes->items[i];
    CopyAxis outer = axes->items[i - 1];
    if (outer.source_stride != inner.source_stride * inner.count ||
        outer.target_stride != inner.target_stride * inner.count)
      continue;
    axes->items[i].count *= outer.count;
    take_axis(axes, i - 1);
  }
}

// The block takes the target's innermost axis, and the source's if that is another.
static CopyBlock take_block(CopyAxes *axes, int64_t size) {
  CopyBlock block = {.columns = take_axis(axes, axes->count - 1), .size = size};
  if (block.columns.source_stride == size && block.columns.target_stride == size &&
      block.columns.count * size <= PIECE_BYTES) {
    block.size *= block.columns.count;
    block.columns = take_axis(axes, axes->count - 1);
  }
  int chosen = axes->count - 1;
  int64_t smallest = block.size < BLOCK_ALIGNMENT ? llabs(block.columns.source_stride) : 0;
  for (int i = 0; i < axes->count; i++) {
    int64_t stride = llabs(axes->items[i].source_stride);
    if (stride != 0 && stride < smallest) {
      smallest = stride;
      chosen = i;
    }
  }
  block.rows = take_axis(axes, chosen);
  return block;
}

static void cut_block(CopyPlan *plan) {
  const CopyBlock *block = &plan->block;
  int64_t row_bytes = block->columns.count * block->size;
  plan->cuts_rows = block->rows.count >= block->columns.count || row_bytes <= PIECE_BYTES / 4;
  int64_t length = plan->cuts_rows ? block->rows.count : block->columns.count;
  int64_t item_bytes = plan->cuts_rows ? row_bytes : block->rows.count * block->size;
  plan->piece_length = round_up(divide_up(PIECE_BYTES, item_bytes),
                                block->size < BLOCK_ALIGNMENT ? PIECE_MULTIPLE : 1);
  plan->pieces_per_block = divide_up(length, plan->piece_length);
  plan->pieces = plan->pieces_per_block;
  for (int axis = 0; axis < plan->rank; axis++)
    plan->pieces *= plan->dims[axis];
}

void copy_plan(CopyPlan *plan, Isa isa, DType dtype, int rank, const int64_t *dims,
               const int64_t *source_strides, const int64_t *target_strides) {
  int64_t size = (int64_t)dtype_size(dtype);
  plan->pieces = 0;
  CopyAxes axes;
  axes.count = 0;
  for (int axis = 0; axis < rank; axis++) {
    if (dims[axis] == 0 || size == 0)
      return;
    if (dims[axis] != 1)
      insert_axis(&axes,
                  (CopyAxis){dims[axis], source_strides[axis] * size, target_strides[axis] * size});
  }
  join_axes(&axes);
  plan->kernels = ISA_SELECT(copy_kernels, isa);
  plan->block = take_block(&axes, size);
  plan->rank = axes.count;
  for (int axis = 0; axis < axes.count; axis++) {
    plan->dims[axis] = axes.items[axis].count;
    plan->source_strides[axis] = axes.items[axis].source_stride;
    plan->target_strides[axis] = axes.items[axis].target_stride;
  }
  cut_block(plan);
}

// Each axis becomes two: the repeats, along which the source stands still, and the original.
void copy_plan_repeats(CopyPlan *plan, Isa isa, const View *source, const View *target,
                       Repetition repetition) {
  int64_t dims[2 * MAX_RANK], source_strides[2 * MAX_RANK], target_strides[2 * MAX_RANK];
  int rank = 0;
  for (int axis = 0; axis < source->type.rank; axis++, rank += 2) {
    int64_t dim = source->type.dims[axis];
    int64_t stride = target->strides[axis];
    dims[rank] = target->type.dims[axis] / dim;
    source_strides[rank] = 0;
    target_strides[rank] = repetition == REPEAT_WHOLE ? stride * dim : stride;
    dims[rank + 1] = dim;
    source_strides[rank + 1] = source->strides[axis];
    target_strides[rank + 1] = repetition == REPEAT_WHOLE ? stride : stride * dims[rank];
  }
  copy_plan(plan, isa, target->type.dtype, rank, dims, source_strides, target_strides);
}

typedef struct {
  const CopyPlan *plan;
  const char *source;
  char *target;
} CopyJob;

// Copies pieces `begin` to `end - 1` of the block at these offsets.
static void copy_part(const CopyJob *job, int64_t source_offset, int64_t target_offset,
                      int64_t begin, int64_t end) {
  const CopyPlan *plan = job->plan;
  CopyBlock block = plan->block;
  CopyAxis *cut = plan->cuts_rows ? &block.rows : &block.columns;
  int64_t first = begin * plan->piece_length;
  cut->count = min_int(end * plan->piece_length, cut->count) - first;
  plan->kernels->copy(&block, job->source + source_offset + first * cut->source_stride,
                      job->target + target_offset + first * cut->target_stride);
}

static void copy_pieces(void *context, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const CopyJob *job = context;
  const CopyPlan *plan = job->plan;
  Walk walk;
  walk_start(&walk, plan->rank, plan->dims, 2,
             (const int64_t *[]){plan->source_strides, plan->target_strides});
  int64_t per_block = plan->pieces_per_block;
  int64_t block = begin / per_block;
  walk_seek(&walk, block / walk.length);
  for (int64_t i = block % walk.length; block * per_block < end; block++) {
    copy_part(job, walk.offsets[0] + i * walk.steps[0], walk.offsets[1] + i * walk.steps[1],
              max_int(begin - block * per_block, 0), min_int(end - block * per_block, per_block));
    if (++i == walk.length) {
      i = 0;
      walk_next(&walk);
    }
  }
}

void copy_run(const CopyPlan *plan, Pool *pool, const void *source, void *target) {
  const CopyBlock *block = &plan->block;
  if (plan->pieces == 1) {
    plan->kernels->copy(block, source, target);
  } else if (plan->pieces > 1) {
    double bytes = (double)(block->rows.count * block->columns.count * block->size);
    pool_for_ranges(pool, plan->pieces,
                    bytes / (double)plan->pieces_per_block / SHARED_BYTES_PER_NANOSECOND,
                    copy_pieces, &(CopyJob){plan, source, target});
  }
}

static void bind_copy(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  const View *target = step->results[0];
  copy_plan(step->state, machine->isa, target->type.dtype, target->type.rank, target->type.dims,
            step->operands[0]->strides, target->strides);
}

Status copy_step_run(const Step *step, const StepContext *context) {
  copy_run(step->state, context->pool, step->operands[0]->data, step->results[0]->data);
  return STATUS_OK;
}

const StepKind copy_step = {
    .name = "copy",
    .state_size = sizeof(CopyPlan),
    .operand_layouts = {LAYOUT_ANY},
    .result_layout = LAYOUT_ANY,
    .bind = bind_copy,
    .run = copy_step_run,
};

static bool accepts_tile(const Step *step) {
  return step->node->op == OP_TILE;
}

static void bind_tile(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  copy_plan_repeats(step->state, machine->isa, step->operands[0], step->results[0], REPEAT_WHOLE);
}

const StepKind tile_step = {
    .name = "tile",
    .state_size = sizeof(CopyPlan),
    .operand_layouts = {LAYOUT_ANY},
    .result_layout = LAYOUT_ANY,
    .accepts = accepts_tile,
    .bind = bind_tile,
    .run = copy_step_run,
};
