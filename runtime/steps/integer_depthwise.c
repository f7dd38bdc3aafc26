// Integer depthwise convolution on the float kernel, in which its short sums are exact. A few rows
// of a few channels at a time are widened, convolved and finished, all within L1.
#include "runtime/steps/integer_linear.h"

// Narrow images are done several rows at once, to share the cost of the calls.
#define FEWEST_PIXELS 48
#define RING_FLOATS 6144
#define RESULTS_PER_NANOSECOND 3.0

typedef struct {
  IntegerLinear linear;
  const DepthwiseKernels *convolution;
  const IntegerMapKernels *maps;
  const IntegerFinishKernels *finisher;
  Depthwise shape;
  int64_t band_rows;     // of the result, convolved at once
  int64_t chunk, chunks; // of channels
  int64_t shares;        // of the rows of all images
  bool shared;
  size_t ring_floats;
} IntegerDepthwise;

static bool accepts(const Step *step) {
  return step->node->op == OP_INTEGER_CONV &&
         integer_is_depthwise(step->node, &step->operands[LINEAR_WEIGHTS]->type) &&
         integer_linear_accepts(step);
}

static float *widen_weights(const Step *step, const int32_t *zeros, int64_t taps, Arena *arena) {
  const View *view = step->operands[LINEAR_WEIGHTS];
  const int8_t *plain = view->data;
  int64_t channels = view->type.dims[0];
  float *weights = ARENA_ARRAY(arena, float, (size_t)(round_up(channels, PANEL_WIDTH) * taps));
  for (int64_t channel = 0; channel < channels; channel++) {
    float *target = weights + channel / PANEL_WIDTH * PANEL_WIDTH * taps + channel % PANEL_WIDTH;
    for (int64_t tap = 0; tap < taps; tap++)
      target[tap * PANEL_WIDTH] = (float)(*plain++ - (zeros ? zeros[channel] : 0));
  }
  return weights;
}

// The input rows from the first that a band reads to the last.
static int64_t band_reach(const DepthwiseAxis *y, int64_t rows) {
  return (rows - 1) * y->stride + (y->kernel - 1) * y->dilation + 1;
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  IntegerDepthwise *state = step->state;
  integer_linear_bind(&state->linear, step, machine, arena);
  state->convolution = ISA_SELECT(depthwise_kernels, machine->isa);
  state->maps = ISA_SELECT(integer_map_kernels, machine->isa);
  state->finisher = ISA_SELECT(integer_finish_kernels, machine->isa);
  const ConvShape *whole = &state->linear.shape;
  Depthwise *shape = &state->shape;
  *shape = (Depthwise){state->linear.windows.axes[1], state->linear.windows.axes[2], whole->groups};
  shape->weights =
      widen_weights(step, state->linear.epilogue.weight_zeros, conv_taps(whole), arena);
  state->band_rows = min_int(divide_up(FEWEST_PIXELS, shape->x.output), shape->y.output);
  shape->stored_rows = min_int(band_reach(&shape->y, state->band_rows), shape->y.input);

  int64_t ring_pixels = shape->stored_rows * shape->x.input;
  int64_t fitting = max_int(RING_FLOATS / ring_pixels / PANEL_WIDTH, 2) * PANEL_WIDTH;
  int64_t even = divide_up(shape->channels, divide_up(shape->channels, fitting));
  state->chunk = round_up(even, PANEL_WIDTH);
  state->chunks = divide_up(shape->channels, state->chunk);
  int64_t rows = whole->images * shape->y.output;
  double nanoseconds = (double)type_count(&step->results[0]->type) / RESULTS_PER_NANOSECOND;
  int64_t tasks = pool_task_count(machine->threads, nanoseconds, machine->threads);
  state->shared = tasks > 1;
  state->shares = min_int(tasks, rows);
  state->ring_floats = (size_t)(ring_pixels * state->chunk);
  size_t sums = (size_t)(state->band_rows * shape->x.output * state->chunk + PANEL_WIDTH);
  step->private_size = (state->ring_floats + sums) * sizeof(float);
}

static void finish_band(const IntegerDepthwise *state, IntegerBlock block, const float *sums) {
  IntegerSums waiting = {sums, block.columns, .are_floats = true};
  IntegerEpilogue paired = *block.epilogue;
  // Two dense pixels of half a panel make one row, as the entries of the columns repeat.
  if (block.columns * 2 == PANEL_WIDTH && paired.result_stride == block.columns &&
      !paired.gives_floats && !paired.residual && (block.row | block.rows) % 2 == 0) {
    paired.result_stride = waiting.stride = PANEL_WIDTH;
    block = (IntegerBlock){block.input, &paired, block.row / 2, block.rows / 2, 0, PANEL_WIDTH};
  }
  state->finisher->finish(&block, &waiting);
}

// `shape` is that of one chunk of channels, from `channel` on.
static void convolve_rows(const IntegerRun *run, const Depthwise *shape, float *ring, int64_t image,
                          int64_t channel, Span rows) {
  const IntegerDepthwise *state = run->step->state;
  const ByteWindows *windows = &run->windows;
  const uint8_t *source = windows->data + image * windows->image_stride + channel;
  int64_t first_pixel = image * shape->y.output * shape->x.output;
  ByteTerm term = {windows->flip, windows_zero_point(windows, first_pixel), 1};
  for (int64_t y = rows.begin, widened = 0; y < rows.end; y += state->band_rows) {
    int64_t count = min_int(state->band_rows, rows.end - y);
    int64_t start = y * shape->y.stride - shape->y.pad_start;
    int64_t end = min_int(start + band_reach(&shape->y, count), shape->y.input);
    for (widened = max_int(widened, start); widened < end; widened++)
      state->maps->dequantize(source + widened * windows->strides[1], windows->strides[2], term,
                              ring + widened % shape->stored_rows * shape->row_stride,
                              shape->x.input, shape->channels);
    state->convolution->convolve(shape, (Span){y, y + count}, (Span){0, shape->x.output});
    finish_band(state,
                (IntegerBlock){windows, &run->epilogue, first_pixel + y * shape->x.output,
                               count * shape->x.output, channel, shape->channels},
                shape->result);
  }
}

static void run_chunk(void *context, int64_t index, int thread) {
  const IntegerRun *run = context;
  const IntegerDepthwise *state = run->step->state;
  int64_t channel = index % state->chunks * state->chunk;
  float *ring = step_private(run->context, thread);
  Depthwise shape = state->shape;
  shape.channels = min_int(state->chunk, shape.channels - channel);
  shape.pixel_stride = shape.result_stride = shape.channels;
  shape.row_stride = shape.x.input * shape.channels;
  shape.weights += channel * shape.y.kernel * shape.x.kernel;
  shape.input = ring;
  shape.result = ring + state->ring_floats;
  int64_t height = shape.y.output;
  int64_t rows = state->linear.shape.images * height;
  int64_t share = index / state->chunks;
  int64_t end = rows * (share + 1) / state->shares;
  for (int64_t row = rows * share / state->shares; row < end; row += height - row % height)
    convolve_rows(run, &shape, ring, row / height, channel,
                  (Span){row % height, min_int(row % height + end - row, height)});
}

static Status run(const Step *step, const StepContext *context) {
  const IntegerDepthwise *state = step->state;
  IntegerRun shared = integer_linear_run(step, context);
  pool_for(state->shared ? context->pool : NULL, state->shares * state->chunks, run_chunk, &shared);
  return STATUS_OK;
}

const StepKind integer_depthwise_step = {
    .name = "integer_depthwise",
    .state_size = sizeof(IntegerDepthwise),
    .operand_layouts = {LAYOUT_UNIT_STRIDE, LAYOUT_DENSE, LAYOUT_DENSE, LAYOUT_ROWS, LAYOUT_DENSE},
    .result_layout = LAYOUT_ROWS,
    .overwrites = BIT(LINEAR_RESIDUAL),
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
