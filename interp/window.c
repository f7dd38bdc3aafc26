// Convolutions and pools.
#include "interp/wide.h"

// A kernel cell, and the input cell under it. Both are row-major positions among spatial cells.
typedef struct {
  int64_t kernel, input;
} Tap;

// The window of one output cell at a time.
typedef struct {
  WindowAxis axes[MAX_RANK];
  int rank;
  bool transposed;
  int64_t input_cells, output_cells;
  Tap *taps; // those inside the input
  int64_t tap_count;
  double padded_count; // of the kernel cells inside the input or its padding
} Sweep;

static Sweep sweep_create(const Evaluation *evaluation, const Type *weights) {
  const Type *input = &evaluation->operands[0]->type;
  Sweep sweep = {.rank = input->rank - 2,
                 .transposed = evaluation->node->op == OP_CONV_TRANSPOSE,
                 .input_cells = type_span(input, 1, input->rank - 1),
                 .output_cells = 1};
  window_axes(evaluation->node, input, weights, sweep.axes);
  int64_t capacity = 1;
  for (int i = 0; i < sweep.rank; i++) {
    sweep.output_cells *= sweep.axes[i].output;
    capacity *= clamp_int(sweep.axes[i].input, 1, sweep.axes[i].kernel);
  }
  sweep.taps = ARENA_ARRAY(evaluation->scratch, Tap, (size_t)capacity);
  return sweep;
}

// The number of kernel cells that lie before `limit`, if the first lies at `start`.
static int64_t cells_before(const WindowAxis *axis, int64_t start, int64_t limit) {
  return min_int(divide_up(max_int(limit - start, 0), axis->dilation), axis->kernel);
}

// The input cell under a kernel cell, or -1.
static int64_t source_cell(const Sweep *sweep, const WindowAxis *axis, int64_t output,
                           int64_t cell) {
  if (!sweep->transposed)
    return output * axis->stride + cell * axis->dilation - axis->pad_start;
  int64_t spread = output + axis->pad_start - cell * axis->dilation;
  if (spread < 0 || spread % axis->stride || spread / axis->stride >= axis->input)
    return -1;
  return spread / axis->stride;
}

// Lists the taps in row-major order: each axis, from the last, repeats the taps of those after it.
static void sweep_to(Sweep *sweep, int64_t output_cell) {
  Tap stride = {1, 1};
  sweep->taps[0] = (Tap){0};
  sweep->tap_count = 1;
  sweep->padded_count = 1;
  for (int i = sweep->rank - 1; i >= 0; i--) {
    const WindowAxis *axis = &sweep->axes[i];
    int64_t output = output_cell % axis->output;
    output_cell /= axis->output;
    int64_t first = 0;
    int64_t end = axis->kernel;
    if (!sweep->transposed) {
      int64_t start = source_cell(sweep, axis, output, 0);
      first = cells_before(axis, start, 0);
      end = cells_before(axis, start, axis->input);
      sweep->padded_count *= (double)cells_before(axis, start, axis->input + axis->pad_end);
    }
    int64_t block = sweep->tap_count;
    Tap origin = {0}; // what has been added to the first block
    sweep->tap_count = 0;
    for (int64_t cell = first; cell < end; cell++) {
      int64_t source = source_cell(sweep, axis, output, cell);
      if (source < 0)
        continue;
      Tap shift = {cell * stride.kernel - origin.kernel, source * stride.input - origin.input};
      origin = sweep->tap_count ? origin : shift;
      for (int64_t k = 0; k < block; k++)
        sweep->taps[sweep->tap_count++] =
            (Tap){sweep->taps[k].kernel + shift.kernel, sweep->taps[k].input + shift.input};
    }
    // Only convolutions read kernel positions, and a pool's kernel may have too many cells to
    // count.
    stride = (Tap){stride.kernel > MAX_ELEMENTS / axis->kernel ? 0 : stride.kernel * axis->kernel,
                   stride.input * axis->input};
  }
}

// As [kernel cell, output channel, input channel], so that sums run along memory.
static Wide *arrange_weights(Arena *arena, const Tensor *weights) {
  int64_t outputs = weights->type.dims[0];
  int64_t inputs = weights->type.dims[1];
  int64_t cells = type_span(&weights->type, 2, weights->type.rank);
  Wide *arranged = ARENA_ARRAY(arena, Wide, (size_t)tensor_count(weights));
  for (int64_t pair = 0; pair < outputs * inputs; pair++)
    for (int64_t cell = 0; cell < cells; cell++)
      arranged[cell * outputs * inputs + pair] = wide_get(weights, pair * cells + cell);
  return arranged;
}

Status evaluate_conv(Evaluation *evaluation) {
  const ConvAttributes *attributes = evaluation->node->attributes;
  const Tensor *input = evaluation->operands[LINEAR_INPUT];
  const Tensor *weights = evaluation->operands[LINEAR_WEIGHTS];
  if (tensor_count(evaluation->results[0]) == 0)
    return STATUS_OK;
  Sweep sweep = sweep_create(evaluation, &weights->type);
  int64_t groups = max_int(attributes->groups, 1);
  int64_t outputs = weights->type.dims[0];
  int64_t depth = weights->type.dims[1];
  Type type = input->type;
  for (int i = 0; i < sweep.rank; i++)
    type.dims[1 + i] = sweep.axes[i].output;
  type.dims[type.rank - 1] = outputs;

  const Wide *pixels = wide_copy(evaluation->scratch, input);
  const Wide *filters = arrange_weights(evaluation->scratch, weights);
  Wide *product = ARENA_ARRAY(evaluation->scratch, Wide, (size_t)type_count(&type));
  for (int64_t cell = 0; depth && cell < type.dims[0] * sweep.output_cells; cell++) {
    int64_t image = cell / sweep.output_cells * sweep.input_cells;
    sweep_to(&sweep, cell % sweep.output_cells);
    for (const Tap *tap = sweep.taps; tap < sweep.taps + sweep.tap_count; tap++) {
      const Wide *pixel = pixels + (image + tap->input) * groups * depth;
      const Wide *filter = filters + tap->kernel * outputs * depth;
      Wide *sum = product + cell * outputs;
      for (int64_t group = 0; group < groups; group++, pixel += depth)
        for (int64_t left = outputs / groups; left > 0; left--, sum++, filter += depth)
          *sum = wide_add(type.dtype, *sum, wide_dot(type.dtype, pixel, filter, depth));
    }
  }
  finish_product(evaluation, &type, product, attributes->activation);
  return STATUS_OK;
}

// The mean of no cells is 0. That of integers is rounded half away from zero.
static Wide window_mean(DType dtype, Wide sum, double count) {
  if (count == 0)
    return (Wide){.whole = 0};
  if (dtype_is_float(dtype))
    return (Wide){.real = sum.real / count};
  uint64_t divisor = count < 0x1p62 ? (uint64_t)count : (uint64_t)1 << 62;
  bool negative = dtype != DTYPE_U64 && (int64_t)sum.whole < 0;
  uint64_t size = ((negative ? -sum.whole : sum.whole) + divisor / 2) / divisor;
  return (Wide){.whole = negative ? -size : size};
}

// One channel of one window, whose image has that channel's first element at `start`.
// A window wholly in the padding has the lowest value as its maximum, at position -1.
static Wide pool_window(const Evaluation *evaluation, const Sweep *sweep, int64_t start) {
  const PoolAttributes *attributes = evaluation->node->attributes;
  const Tensor *input = evaluation->operands[0];
  DType dtype = input->type.dtype;
  int64_t channels = input->type.dims[input->type.rank - 1];
  bool average = evaluation->node->op == OP_AVERAGE_POOL;
  Wide value = wide_neutral(dtype, average ? REDUCE_SUM : REDUCE_MAX);
  int64_t position = -1;
  for (const Tap *tap = sweep->taps; tap < sweep->taps + sweep->tap_count; tap++) {
    Wide element = wide_get(input, start + tap->input * channels);
    if (average) {
      value = wide_add(dtype, value, element);
    } else if (position < 0 || wide_beats(dtype, element, value, false)) {
      value = element;
      position = tap->input;
    }
  }
  if (!average)
    return evaluation->node->op == OP_MAX_POOL ? value : (Wide){.whole = (uint64_t)position};
  Wide mean = window_mean(
      dtype, value, attributes->count_padding ? sweep->padded_count : (double)sweep->tap_count);
  return dtype_is_float(dtype) ? (Wide){.real = activation_apply(attributes->activation, mean.real)}
                               : mean;
}

Status evaluate_pool(Evaluation *evaluation) {
  Tensor *result = evaluation->results[0];
  if (tensor_count(result) == 0)
    return STATUS_OK;
  Sweep sweep = sweep_create(evaluation, NULL);
  int64_t channels = type_dim(&result->type, -1);
  for (int64_t cell = 0; cell < result->type.dims[0] * sweep.output_cells; cell++) {
    int64_t image = cell / sweep.output_cells * sweep.input_cells * channels;
    sweep_to(&sweep, cell % sweep.output_cells);
    for (int64_t channel = 0; channel < channels; channel++)
      wide_set(result, cell * channels + channel, pool_window(evaluation, &sweep, image + channel));
  }
  return STATUS_OK;
}
