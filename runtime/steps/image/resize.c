// Resizing. Repeating each cell a whole number of times is a strided copy; anything else takes one
// pass for each axis that changes.
#include "ir/resize.h"
#include "kernels/cpu/window/taps.h"
#include "runtime/steps/movement/copy.h"

// Steps are chosen before memory is asked for, so this must be quick at sizes that will not fit.
#define MOST_CHECKED_CELLS (1 << 24)

// A pass over [outer, input cells, length].
typedef struct {
  BlendTaps taps;
  int64_t outer, input, output, length;
} ResizePass;

typedef struct {
  const TapKernels *kernels;
  const CopyKernels *copies; // set for the nearest cell, which is picked whatever its type
  int64_t size;              // of an element
  ResizePass passes[MAX_RANK];
  int pass_count;
  int64_t buffer_elements; // of each of the two buffers between passes
} Resizing;

// False for a crop, whose cells may lie outside the input.
static bool find_axes(const Step *step, ResizeAxis *axes) {
  if (step->node->op != OP_RESIZE || type_count(&step->operands[RESIZE_INPUT]->type) == 0)
    return false;
  const ResizeAttributes *attributes = step->node->attributes;
  Status status = resize_axes(step->inference, axes);
  status_free(status);
  return !status && attributes->coordinates != COORDINATES_TF_CROP_AND_RESIZE;
}

static bool picks_cell(const ResizeAttributes *attributes, const ResizeAxis *axis, int64_t cell,
                       int64_t source) {
  ResizeTap tap;
  return resize_taps(attributes, axis, cell, &tap) == 1 && tap.index == source;
}

// The picked cell never moves back, so the ends of each run tell.
static bool repeats_cells(const ResizeAttributes *attributes, const ResizeAxis *axis) {
  if (resize_axis_is_identity(axis))
    return true;
  if (attributes->mode != RESIZE_NEAREST || axis->output % axis->input ||
      axis->input > MOST_CHECKED_CELLS)
    return false;
  int64_t factor = axis->output / axis->input;
  for (int64_t cell = 0; cell < axis->input; cell++)
    if (!picks_cell(attributes, axis, cell * factor, cell) ||
        !picks_cell(attributes, axis, (cell + 1) * factor - 1, cell))
      return false;
  return true;
}

static bool accepts_upsample(const Step *step) {
  ResizeAxis axes[MAX_RANK];
  bool repeats = find_axes(step, axes);
  for (int axis = 0; repeats && axis < step->results[0]->type.rank; axis++)
    repeats = repeats_cells(step->node->attributes, &axes[axis]);
  return repeats;
}

static void bind_upsample(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  copy_plan_repeats(step->state, machine->isa, step->operands[0], step->results[0], REPEAT_CELLS);
}

const StepKind upsample_step = {
    .name = "upsample",
    .state_size = sizeof(CopyPlan),
    .operand_layouts = {LAYOUT_ANY},
    .result_layout = LAYOUT_ANY,
    .accepts = accepts_upsample,
    .bind = bind_upsample,
    .run = copy_step_run,
};

static bool picks_nearest(const Step *step) {
  return ((const ResizeAttributes *)step->node->attributes)->mode == RESIZE_NEAREST;
}

static bool accepts_resize(const Step *step) {
  ResizeAxis axes[MAX_RANK];
  return find_axes(step, axes) &&
         (picks_nearest(step) || step->results[0]->type.dtype == DTYPE_F32);
}

static BlendTaps list_taps(Arena *arena, const ResizeAttributes *attributes, const ResizeAxis *axis,
                           int64_t length) {
  size_t most = (size_t)resize_most_taps(attributes, axis);
  ResizeTap *taps = ARENA_ARRAY(arena, ResizeTap, most);
  int64_t *firsts = ARENA_ARRAY(arena, int64_t, (size_t)axis->output + 1);
  int64_t *offsets = arena_array(arena, (size_t)axis->output, most * sizeof *offsets);
  float *weights = arena_array(arena, (size_t)axis->output, most * sizeof *weights);
  for (int64_t cell = 0; cell < axis->output; cell++) {
    int64_t count = resize_taps(attributes, axis, cell, taps);
    for (int64_t i = 0; i < count; i++) {
      offsets[firsts[cell] + i] = taps[i].index * length;
      weights[firsts[cell] + i] = (float)taps[i].weight;
    }
    firsts[cell + 1] = firsts[cell] + count;
  }
  return (BlendTaps){firsts, offsets, weights};
}

// Resizes one axis of `shape`.
static void add_pass(Step *step, Arena *arena, const ResizeAxis *axes, int axis, Type *shape) {
  Resizing *resizing = step->state;
  if (resizing->pass_count)
    resizing->buffer_elements = max_int(resizing->buffer_elements, round_up(type_count(shape), 16));
  int64_t length = type_span(shape, axis + 1, shape->rank);
  ResizePass *pass = &resizing->passes[resizing->pass_count++];
  *pass = (ResizePass){list_taps(arena, step->node->attributes, &axes[axis],
                                 resizing->copies ? length * resizing->size : length),
                       type_span(shape, 0, axis), axes[axis].input, axes[axis].output, length};
  shape->dims[axis] = pass->output;
  step->flops += 2 * (double)(pass->outer * length) * (double)pass->taps.firsts[pass->output];
}

// Inner axes have the shortest runs, so they are done while the tensor is at its smallest.
static void bind_resize(Step *step, const Machine *machine, Arena *arena) {
  Resizing *resizing = step->state;
  ResizeAxis axes[MAX_RANK] = {0};
  find_axes(step, axes);
  Type shape = step->operands[RESIZE_INPUT]->type;
  step->flops = 0;
  resizing->size = (int64_t)dtype_size(shape.dtype);
  resizing->copies = picks_nearest(step) ? ISA_SELECT(copy_kernels, machine->isa) : NULL;
  for (int axis = 0; axis < shape.rank; axis++)
    if (axes[axis].output < axes[axis].input)
      add_pass(step, arena, axes, axis, &shape);
  for (int axis = shape.rank - 1; axis >= 0; axis--)
    if (axes[axis].output >= axes[axis].input && !resize_axis_is_identity(&axes[axis]))
      add_pass(step, arena, axes, axis, &shape);
  resizing->kernels = ISA_SELECT(tap_kernels, machine->isa);
  step->scratch_size =
      (size_t)(resizing->buffer_elements * min_int(resizing->pass_count - 1, 2) * resizing->size);
}

typedef struct {
  const Resizing *resizing;
  const ResizePass *pass;
  const char *source;
  char *target;
} BlendJob;

static void blend_cells(void *context, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const BlendJob *job = context;
  const Resizing *resizing = job->resizing;
  const ResizePass *pass = job->pass;
  int64_t cell_size = pass->length * resizing->size;
  for (int64_t slab = begin / pass->output, count; begin < end; slab++, begin += count) {
    int64_t cell = begin - slab * pass->output;
    count = min_int(pass->output - cell, end - begin);
    BlendTaps taps = pass->taps;
    taps.firsts += cell;
    const void *source = job->source + slab * pass->input * cell_size;
    void *target = job->target + begin * cell_size;
    if (resizing->copies) {
      resizing->copies->gather(source, taps.offsets + cell, count, cell_size, target);
    } else if (pass->length == 1 && cell == 0 && end - begin >= BLENDED_ROWS * count) {
      resizing->kernels->blend_rows(taps, count, source, pass->input, target);
      count *= BLENDED_ROWS;
      slab += BLENDED_ROWS - 1;
    } else {
      resizing->kernels->blend(taps, count, pass->length, source, target);
    }
  }
}

static Status run_resize(const Step *step, const StepContext *context) {
  const Resizing *resizing = step->state;
  const char *source = step->operands[RESIZE_INPUT]->data;
  for (int i = 0; i < resizing->pass_count; i++) {
    const ResizePass *pass = &resizing->passes[i];
    char *target =
        i + 1 == resizing->pass_count
            ? step->results[0]->data
            : (char *)context->scratch + i % 2 * resizing->buffer_elements * resizing->size;
    pool_for_ranges(context->pool, pass->outer * pass->output, 1.5 + (double)pass->length / 4,
                    blend_cells, &(BlendJob){resizing, pass, source, target});
    source = target;
  }
  return STATUS_OK;
}

// It comes after `upsample_step`, which takes the resizes that change nothing.
const StepKind resize_step = {
    .name = "resize",
    .state_size = sizeof(Resizing),
    .accepts = accepts_resize,
    .bind = bind_resize,
    .run = run_resize,
};
