// Max and average pooling over one to three axes. Where windows overlap enough, a first pass
// combines the rows under them into one, and a second slides along that.
#include "kernels/cpu/window/span.h"
#include "kernels/cpu/window/taps.h"
#include "runtime/step.h"
#include "runtime/steps/elementwise/curve.h"
#include "runtime/steps/integer/bytes.h"
#include "runtime/steps/sums.h"

enum { DEPTH, HEIGHT, WIDTH, AXES };

// Rows are done in segments of about this many input floats, which stay in L1 between the passes.
#define SEGMENT_FLOATS 4096
#define SHORTEST_SEGMENT 16
// A sum of this many bytes is exact in f32.
#define MOST_BYTE_TAPS 65536

typedef struct {
  void (*combine)(const PoolRow *row);
  void (*combine_bytes)(const BytePoolRow *row);       // used instead, in one pass, if set
  void (*locate)(const PoolRow *row, int64_t *target); // likewise; strides then count pixels
  BytePoolRow bytes;                                   // its term and result
  int64_t element_size, result_size;
  const ActivationKernels *activations;
  Curve curve;
  WindowAxis axes[AXES];
  int64_t input_strides[AXES], image_stride, output_stride, channels;
  bool counts_padding, in_two_passes;
  Span whole; // the columns whose windows lie inside the input's width
  int64_t segment_length, segments, items;
  size_t offsets_size, merged_size;
  double item_nanoseconds;
} Pooling;

// The rows of the input under one row of windows.
typedef struct {
  const void *source;
  int64_t first_column, pixel_stride;
  int64_t *offsets; // with room for every tap behind them
  int64_t count;
  double divisor;
} Rows;

static const PoolAttributes *pool_attributes(const Step *step) {
  return step->node->attributes;
}

static bool accepts_pool(const Step *step) {
  Op op = step->node->op;
  if (op != OP_MAX_POOL && op != OP_AVERAGE_POOL && op != OP_INTEGER_AVERAGE_POOL)
    return false;
  const Type *input = &step->operands[0]->type;
  Ints kernel = pool_attributes(step)->kernel;
  double taps = 1;
  for (int i = 0; i < kernel.count; i++)
    taps *= (double)kernel.items[i];
  double across = (double)kernel.items[kernel.count - 1];
  if (op == OP_AVERAGE_POOL && (across > LONGEST_PLAIN_SUM || taps / across > LONGEST_PLAIN_SUM))
    return false;
  bool takes_bytes = op != OP_AVERAGE_POOL && dtype_is_byte(input->dtype) && taps <= MOST_BYTE_TAPS;
  Curve curve;
  return input->rank <= AXES + 2 && (step_is_all(step, DTYPE_F32) || takes_bytes) &&
         type_count(input) > 0 && curve_from_activation(pool_attributes(step)->activation, &curve);
}

static bool accepts_indices(const Step *step) {
  if (step->node->op != OP_MAX_POOL_INDICES)
    return false;
  const Type *input = &step->operands[0]->type;
  return input->dtype == DTYPE_F32 && input->rank <= AXES + 2 && type_count(input) > 0 &&
         type_count(input) <= INT32_MAX &&
         pool_attributes(step)->activation.function == FUNCTION_IDENTITY;
}

static int64_t window_extent(const WindowAxis *axis) {
  return (axis->kernel - 1) * axis->dilation + 1;
}

static int64_t most_taps(const WindowAxis *axis) {
  return min_int(axis->kernel, axis->input);
}

static void cut_rows(Pooling *pooling, int64_t images) {
  const WindowAxis *axes = pooling->axes;
  const WindowAxis *width = &axes[WIDTH];
  int64_t rows = most_taps(&axes[DEPTH]) * most_taps(&axes[HEIGHT]);
  int64_t taps = rows * most_taps(width);
  pooling->in_two_passes =
      !pooling->combine_bytes && !pooling->locate &&
      (taps > LONGEST_PLAIN_SUM ||
       (double)taps > (double)(rows + 1) * (double)width->stride + (double)most_taps(width));
  int64_t length = max_int(SEGMENT_FLOATS / pooling->channels / width->stride, SHORTEST_SEGMENT);
  pooling->segments = max_int(width->output / length, 1);
  pooling->segment_length = length = divide_up(width->output, pooling->segments);
  pooling->segments = divide_up(width->output, length);
  pooling->items = images * axes[DEPTH].output * axes[HEIGHT].output * pooling->segments;
  pooling->item_nanoseconds = (double)length * (double)pooling->channels * (double)(taps + 4) / 40;

  int64_t columns = min_int((length - 1) * width->stride + window_extent(width), width->input);
  int64_t floats = pooling->in_two_passes ? columns * pooling->channels : 0;
  pooling->offsets_size =
      (size_t)round_up((rows + taps) * (int64_t)sizeof(int64_t), BLOCK_ALIGNMENT);
  pooling->merged_size = (size_t)floats * sizeof(float);
}

static void bind_bytes(Pooling *pooling, const Step *step, const Machine *machine) {
  const IntegerMapKernels *kernels = ISA_SELECT(integer_map_kernels, machine->isa);
  DType dtype = step->operands[0]->type.dtype;
  pooling->combine_bytes = kernels->maximum;
  pooling->bytes.term.flip = byte_flip(dtype);
  if (step->node->op == OP_MAX_POOL)
    return;
  const IntegerPoolAttributes *average = step->node->attributes;
  pooling->combine_bytes = kernels->average;
  pooling->bytes = (BytePoolRow){.term = byte_term(dtype, average->input),
                                 .result = byte_result(average->result)};
}

static void bind_pool(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  Pooling *pooling = step->state;
  const View *input = step->operands[0];
  const TapKernels *kernels = ISA_SELECT(tap_kernels, machine->isa);
  pooling->counts_padding = pool_attributes(step)->count_padding;
  pooling->activations = ISA_SELECT(activation_kernels, machine->isa);
  curve_from_activation(pool_attributes(step)->activation, &pooling->curve);
  pooling->combine = step->node->op == OP_AVERAGE_POOL ? kernels->sum : kernels->maximum;
  pooling->element_size = (int64_t)dtype_size(input->type.dtype);
  pooling->result_size = (int64_t)dtype_size(step->results[0]->type.dtype);
  pooling->locate = step->node->op == OP_MAX_POOL_INDICES ? kernels->locate_maximum : NULL;
  int64_t unit = pooling->locate ? type_dim(&input->type, -1) : 1;
  if (dtype_is_byte(input->type.dtype))
    bind_bytes(pooling, step, machine);
  int missing = AXES + 2 - input->type.rank;
  for (int axis = 0; axis < AXES; axis++) {
    pooling->axes[axis] = (WindowAxis){1, 1, 1, 1, 1};
    pooling->input_strides[axis] = axis < missing ? 0 : input->strides[1 + axis - missing] / unit;
  }
  window_axes(step->node, &input->type, NULL, pooling->axes + missing);
  pooling->image_stride = input->strides[0];
  pooling->output_stride = view_row_stride(step->results[0]);
  pooling->channels = type_dim(&input->type, -1);
  const WindowAxis *width = &pooling->axes[WIDTH];
  pooling->whole = span_inside(-width->pad_start, width->stride, width->output,
                               width->input - window_extent(width) + 1);
  cut_rows(pooling, input->type.dims[0]);
  step->private_size = pooling->offsets_size + pooling->merged_size;
  step->variant = pooling->in_two_passes ? "two passes" : "one pass";
}

static int64_t window_start(const WindowAxis *axis, int64_t output) {
  return output * axis->stride - axis->pad_start;
}

// The kernel cells that lie on the input. `divisor` is multiplied by those that an average counts.
static Span window_cells(const Pooling *pooling, int index, int64_t output, double *divisor) {
  const WindowAxis *axis = &pooling->axes[index];
  int64_t start = window_start(axis, output);
  Span cells = span_inside(start, axis->dilation, axis->kernel, axis->input);
  *divisor *=
      (double)(pooling->counts_padding ? positions_before(start, axis->dilation, axis->kernel,
                                                          axis->input + axis->pad_end)
                                       : cells.end - cells.begin);
  return cells;
}

static int64_t cell_position(const WindowAxis *axis, int64_t output, int64_t cell) {
  return window_start(axis, output) + cell * axis->dilation;
}

static void find_rows(const Pooling *pooling, int64_t z, int64_t y, Rows *rows) {
  Span planes = window_cells(pooling, DEPTH, z, &rows->divisor);
  Span lines = window_cells(pooling, HEIGHT, y, &rows->divisor);
  for (int64_t plane = planes.begin; plane < planes.end; plane++)
    for (int64_t line = lines.begin; line < lines.end; line++)
      rows->offsets[rows->count++] =
          cell_position(&pooling->axes[DEPTH], z, plane) * pooling->input_strides[DEPTH] +
          cell_position(&pooling->axes[HEIGHT], y, line) * pooling->input_strides[HEIGHT];
}

// The first pass: replaces the rows by one, over the columns that the segment reads.
static void merge_rows(const Pooling *pooling, Span segment, float *merged, Rows *rows) {
  const WindowAxis *width = &pooling->axes[WIDTH];
  int64_t first = clamp_int(window_start(width, segment.begin), 0, width->input - 1);
  int64_t end = clamp_int(window_start(width, segment.end - 1) + window_extent(width), first + 1,
                          width->input);
  pooling->combine(&(PoolRow){(const float *)rows->source + first * rows->pixel_stride, merged,
                              end - first, pooling->channels, rows->pixel_stride, pooling->channels,
                              rows->offsets, rows->count, 1});
  *rows = (Rows){merged, first, pooling->channels, rows->offsets, 1, rows->divisor};
  rows->offsets[0] = 0;
}

static void slide_along(const Pooling *pooling, const Rows *rows, Span segment, void *target) {
  const WindowAxis *width = &pooling->axes[WIDTH];
  int64_t *offsets = rows->offsets + rows->count;
  for (int64_t x = segment.begin, pixels; x < segment.end; x += pixels) {
    bool is_whole = x >= pooling->whole.begin && x < pooling->whole.end;
    pixels = is_whole ? min_int(pooling->whole.end, segment.end) - x : 1;
    double divisor = rows->divisor;
    Span cells = window_cells(pooling, WIDTH, x, &divisor);
    int64_t taps = 0;
    for (int64_t row = 0; row < rows->count; row++)
      for (int64_t cell = cells.begin; cell < cells.end; cell++)
        offsets[taps++] = rows->offsets[row] +
                          (cell_position(width, x, cell) - rows->first_column) * rows->pixel_stride;
    int64_t step = pixels > 1 ? width->stride * rows->pixel_stride : 0;
    if (pooling->locate)
      pooling->locate(&(PoolRow){rows->source, NULL, pixels, pooling->channels, step,
                                 pooling->output_stride, offsets, taps},
                      (int64_t *)target + x * pooling->output_stride);
    else if (pooling->combine_bytes)
      pooling->combine_bytes(&(BytePoolRow){
          rows->source, (uint8_t *)target + x * pooling->output_stride, pixels, pooling->channels,
          step, pooling->output_stride, offsets, taps, pooling->bytes.term,
          divisor > 0 ? (float)divisor : 1, pooling->bytes.result});
    else
      pooling->combine(&(PoolRow){rows->source, (float *)target + x * pooling->output_stride,
                                  pixels, pooling->channels, step, pooling->output_stride, offsets,
                                  taps, divisor > 0 ? (float)(1 / divisor) : 0});
  }
  if (pooling->curve.kind != CURVE_IDENTITY)
    pooling->activations->apply_rows(
        &pooling->curve, (float *)target + segment.begin * pooling->output_stride,
        segment.end - segment.begin, pooling->channels, pooling->output_stride);
}

static void pool_segments(void *context, int64_t begin, int64_t end, int thread) {
  const StepJob *job = context;
  const Pooling *pooling = job->step->state;
  const WindowAxis *axes = pooling->axes;
  char *scratch = step_private(job->context, thread);
  for (int64_t item = begin; item < end; item++) {
    int64_t row = item / pooling->segments;
    int64_t plane = row / axes[HEIGHT].output;
    int64_t first = item % pooling->segments * pooling->segment_length;
    Span segment = {first, min_int(first + pooling->segment_length, axes[WIDTH].output)};
    const char *input = job->step->operands[0]->data;
    Rows rows = {.source = input + plane / axes[DEPTH].output * pooling->image_stride *
                                       pooling->element_size,
                 .pixel_stride = pooling->input_strides[WIDTH],
                 .offsets = (int64_t *)scratch,
                 .divisor = 1};
    find_rows(pooling, plane % axes[DEPTH].output, row % axes[HEIGHT].output, &rows);
    if (pooling->in_two_passes && rows.count > 1)
      merge_rows(pooling, segment, (float *)(scratch + pooling->offsets_size), &rows);
    char *output = job->step->results[0]->data;
    slide_along(pooling, &rows, segment,
                output + row * axes[WIDTH].output * pooling->output_stride * pooling->result_size);
  }
}

static Status run_pool(const Step *step, const StepContext *context) {
  const Pooling *pooling = step->state;
  pool_for_ranges(context->pool, pooling->items, pooling->item_nanoseconds, pool_segments,
                  &(StepJob){step, context});
  return STATUS_OK;
}

const StepKind pool_step = {
    .name = "pool",
    .state_size = sizeof(Pooling),
    .operand_layouts = {LAYOUT_UNIT_STRIDE},
    .result_layout = LAYOUT_ROWS,
    .accepts = accepts_pool,
    .bind = bind_pool,
    .run = run_pool,
};

const StepKind pool_indices_step = {
    .name = "pool_indices",
    .state_size = sizeof(Pooling),
    .result_layout = LAYOUT_ROWS,
    .accepts = accepts_indices,
    .bind = bind_pool,
    .run = run_pool,
};
