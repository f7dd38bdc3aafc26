#include "runtime/steps/winograd/weights.h"

#include "runtime/steps/matrix/linear.h"
#include "runtime/steps/matrix/weights.h"
#include "runtime/steps/rates.h"

#define MOST_SHARED_BYTES (4 << 20)

_Static_assert(TRANSFORM_AXES == MAX_KERNEL_AXES, "each axis of a kernel is transformed");

static const TapSum *list_sums(const InterpolationAxis *axis, int64_t point_step,
                               int64_t phase_step, Arena *arena) {
  double factors[MAX_AXIS_VALUES][MAX_AXIS_VALUES] = {{0}};
  interpolation_factors(axis, factors);
  int values = axis->size * axis->phases;
  TapSum *sums = ARENA_ARRAY(arena, TapSum, (size_t)values);
  TapTerm *terms = ARENA_ARRAY(arena, TapTerm, (size_t)axis->size * (size_t)axis->taps);
  for (int value = 0; value < values; terms += sums[value++].count) {
    sums[value].terms = terms;
    sums[value].offset = value / axis->phases * point_step + value % axis->phases * phase_step;
    for (int tap = 0; tap < axis->taps; tap++)
      if (factors[value][tap] != 0)
        terms[sums[value].count++] = (TapTerm){tap, (float)factors[value][tap]};
  }
  return sums;
}

static TapTransform describe_transform(const Interpolation *interpolation, Arena *arena) {
  TapTransform transform = {.channels = interpolation->channels};
  int64_t phase_step = interpolation->channels * PANEL_WIDTH;
  int64_t point_step = interpolation->phases * phase_step;
  for (int i = TRANSFORM_AXES - 1, own = interpolation->axis_count - 1; i >= 0; i--, own--) {
    InterpolationAxis axis = own < 0 ? (InterpolationAxis){1, 1, 1, 1} : interpolation->axes[own];
    transform.axes[i].sums = list_sums(&axis, point_step, phase_step, arena);
    transform.axes[i].values = (int64_t)axis.size * axis.phases;
    transform.axes[i].taps = axis.taps;
    point_step *= axis.size;
    phase_step *= axis.phases;
  }
  return transform;
}

WinogradWeights winograd_weights_bind(Step *step, const Interpolation *interpolation,
                                      const Blocks *blocks, const Machine *machine, Arena *arena) {
  WinogradWeights weights = {
      .stored = weights_panels(step->operands[LINEAR_WEIGHTS], blocks->rows),
      .panels = blocks->columns / PANEL_WIDTH,
      .depth = interpolation->positions * interpolation->phases * interpolation->channels,
      .most_columns = blocks->columns,
  };
  if (weights.stored.storage == STORAGE_F32)
    return weights;
  weights.kernels = ISA_SELECT(transform_kernels, machine->isa);
  weights.transform = describe_transform(interpolation, arena);
  size_t bytes = (size_t)(blocks->columns * weights.depth) * sizeof(float);
  weights.is_shared = blocks->row_blocks > 1 && bytes <= MOST_SHARED_BYTES;
  if (weights.is_shared)
    weights.shared_offset = step_reserve(step, bytes);
  else
    weights.most_columns = ISA_SELECT(matrix_kernels, machine->isa)->tile_columns;
  return weights;
}

// The kernel's own scratch comes first.
static int64_t scratch_floats(const WinogradWeights *weights) {
  return 3 * weights->stored.depth / weights->transform.channels * TRANSFORM_FLOATS;
}

void winograd_weights_reserve(WinogradWeights *weights, Step *step) {
  if (!weights->kernels)
    return;
  weights->private_offset = (size_t)round_up((int64_t)step->private_size, BLOCK_ALIGNMENT);
  int64_t floats =
      scratch_floats(weights) + (weights->is_shared ? 0 : weights->most_columns * weights->depth);
  step->private_size = weights->private_offset + (size_t)floats * sizeof(float);
}

static float *private_floats(const WinogradWeights *weights, const StepContext *context,
                             int thread) {
  return (float *)((char *)step_private(context, thread) + weights->private_offset);
}

static float *shared_floats(const WinogradWeights *weights, const StepContext *context) {
  return step_scratch(context, weights->shared_offset);
}

typedef struct {
  const WinogradWeights *weights;
  const StepContext *context;
} Job;

static void transform_shared(void *context, int64_t begin, int64_t end, int thread) {
  const Job *job = context;
  const WinogradWeights *weights = job->weights;
  for (int64_t panel = begin; panel < end; panel++)
    weights->kernels->transform(&weights->transform, &weights->stored, panel,
                                shared_floats(weights, job->context) +
                                    panel * PANEL_WIDTH * weights->depth,
                                private_floats(weights, job->context, thread));
}

void winograd_weights_prepare(const WinogradWeights *weights, const StepContext *context) {
  if (weights->is_shared)
    pool_for_ranges(context->pool, weights->panels,
                    (double)(weights->depth * PANEL_WIDTH) / CONVERSIONS_PER_NANOSECOND,
                    transform_shared, &(Job){weights, context});
}

void winograd_weights_point(const WinogradWeights *weights, const StepContext *context, int thread,
                            int64_t column, int64_t next, WinogradBlock *block) {
  if (!weights->kernels || weights->is_shared) {
    const float *all = weights->is_shared ? shared_floats(weights, context) : weights->stored.data;
    block->weights = all + column * weights->depth;
    block->next_weights = all + next * weights->depth;
    return;
  }
  float *scratch = private_floats(weights, context, thread);
  float *target = scratch + scratch_floats(weights);
  for (int64_t done = 0; done < block->columns; done += PANEL_WIDTH)
    weights->kernels->transform(&weights->transform, &weights->stored,
                                (column + done) / PANEL_WIDTH, target + done * weights->depth,
                                scratch);
  block->weights = block->next_weights = target;
}
