#include "runtime/steps/conv/windows.h"

#include "ir/graph.h"
#include "runtime/steps/matrix/linear.h"

#include <string.h>

// Below this many channels, changing segments costs more than copying the lines at the edges.
#define SHORT_SEGMENT 32

// The pointers to a block's windows stay within this, unless one tile needs more.
#define MOST_TABLE_BYTES (128 << 10)

ConvShape conv_shape(const Step *step) {
  const ConvAttributes *attributes = step->node->attributes;
  const View *input = step->operands[LINEAR_INPUT];
  const Type *weights = &step->operands[LINEAR_WEIGHTS]->type;
  ConvShape shape = {
      .images = input->type.dims[0],
      .groups = max_int(attributes->groups, 1),
      .channels = weights->dims[1],
      .image_stride = input->strides[0],
  };
  shape.columns = weights->dims[0] / shape.groups;
  int missing = CONV_AXES - (input->type.rank - 2);
  window_axes(step->node, &input->type, weights, shape.axes + missing);
  for (int axis = 0; axis < CONV_AXES; axis++)
    if (axis < missing)
      shape.axes[axis] = (WindowAxis){1, 1, 1, 1, 1, 0, 0};
    else
      shape.strides[axis] = input->strides[1 + axis - missing];
  return shape;
}

int64_t conv_pixels(const ConvShape *shape) {
  return shape->images * shape->axes[0].output * shape->axes[1].output * shape->axes[2].output;
}

int64_t conv_taps(const ConvShape *shape) {
  return shape->axes[0].kernel * shape->axes[1].kernel * shape->axes[2].kernel;
}

bool conv_is_pointwise(const ConvShape *shape) {
  for (const WindowAxis *axis = shape->axes; axis < shape->axes + CONV_AXES; axis++)
    if (axis->kernel != 1 || axis->stride != 1 || axis->pad_start || axis->pad_end)
      return false;
  return true;
}

bool conv_accepts(const Step *step, Op op) {
  if (step->node->op != op)
    return false;
  const Type *input = &step->operands[LINEAR_INPUT]->type;
  if (input->rank > CONV_AXES + 2 || type_count(input) == 0)
    return false;
  ConvShape shape = conv_shape(step);
  return linear_accepts(step, conv_pixels(&shape) * shape.groups * shape.columns);
}

Windows windows_plan(const ConvShape *shape, bool may_join_lines, Arena *arena) {
  const WindowAxis *across = &shape->axes[CONV_AXES - 1];
  Windows windows = {.shape = *shape, .segments = conv_taps(shape), .depth = shape->channels};
  windows.joins_lines = may_join_lines && shape->channels < SHORT_SEGMENT && shape->groups == 1 &&
                        across->kernel > 1 && across->dilation == 1 &&
                        shape->strides[CONV_AXES - 1] == shape->channels;
  int64_t segment_bytes = sizeof(float *);
  if (windows.joins_lines) {
    windows.segments /= across->kernel;
    windows.depth *= across->kernel;
    if (across->pad_start > 0 || across->pad_end > 0)
      segment_bytes += windows.depth * (int64_t)sizeof(float);
  }
  windows.row_bytes = windows.segments * segment_bytes;
  windows.zeros = ARENA_ARRAY(arena, float, (size_t)(windows.depth * shape->groups));
  return windows;
}

int64_t windows_most_rows(const Windows *windows) {
  return max_int(MOST_TABLE_BYTES / max_int(windows->row_bytes, 1), 1);
}

// A run of result pixels along the last axis, and where their pointers and copies go.
typedef struct {
  int64_t first, count;
  const float **table;
  float *copies;
} Line;

static const float *copy_with_padding(const Windows *windows, const float *source, int64_t start,
                                      Line *line) {
  const WindowAxis *axis = &windows->shape.axes[CONV_AXES - 1];
  int64_t begin = max_int(start, 0);
  int64_t end = min_int(start + axis->kernel, axis->input);
  if (begin >= end)
    return windows->zeros;
  int64_t channels = windows->shape.channels;
  float *copy = memset(line->copies, 0, (size_t)windows->depth * sizeof(float));
  memcpy(copy + (begin - start) * channels, source + begin * channels,
         (size_t)((end - begin) * channels) * sizeof(float));
  line->copies += windows->depth;
  return copy;
}

// One segment of each of the line's pixels. `source` is NULL for an input line in the padding.
static void point_segment(const Windows *windows, const float *source, int64_t tap, Line *line) {
  const WindowAxis *axis = &windows->shape.axes[CONV_AXES - 1];
  int64_t stride = windows->shape.strides[CONV_AXES - 1];
  int64_t last = source ? axis->input - (windows->joins_lines ? axis->kernel : 1) : -1;
  int64_t step = axis->stride;
  int64_t start = line->first * step + tap * axis->dilation - axis->pad_start;
  const float **table = line->table;
  for (const float **end = table + line->count; table < end; table++, start += step)
    if (start >= 0 && start <= last)
      *table = source + start * stride;
    else if (source && windows->joins_lines)
      *table = copy_with_padding(windows, source, start, line);
    else
      *table = windows->zeros;
}

// Moves along one axis to the input that a result cell's tap reads; NULL in the padding.
static const float *step_into(const ConvShape *shape, const float *source, int index, int64_t cell,
                              int64_t tap) {
  const WindowAxis *axis = &shape->axes[index];
  int64_t position = cell * axis->stride + tap * axis->dilation - axis->pad_start;
  return source && position >= 0 && position < axis->input
             ? source + position * shape->strides[index]
             : NULL;
}

static void point_line(const Windows *windows, const float *input, int64_t number, int64_t rows,
                       Line *line) {
  const ConvShape *shape = &windows->shape;
  const WindowAxis *axes = shape->axes;
  int64_t y = number % axes[1].output;
  int64_t z = number / axes[1].output % axes[0].output;
  const float *image = input + number / axes[1].output / axes[0].output * shape->image_stride;
  int64_t taps_across = windows->joins_lines ? 1 : axes[2].kernel;
  for (int64_t tap_z = 0; tap_z < axes[0].kernel; tap_z++)
    for (int64_t tap_y = 0; tap_y < axes[1].kernel; tap_y++) {
      const float *source = step_into(shape, step_into(shape, image, 0, z, tap_z), 1, y, tap_y);
      for (int64_t tap = 0; tap < taps_across; tap++, line->table += rows)
        point_segment(windows, source, tap, line);
    }
}

void windows_point(const Windows *windows, const float *input, int64_t first, void *scratch,
                   MatrixProduct *product) {
  const float **table = scratch;
  product->segment_table = table;
  product->segments = windows->segments;
  product->depth = windows->depth;
  product->input_stride =
      windows->shape.axes[CONV_AXES - 1].stride * windows->shape.strides[CONV_AXES - 1];
  int64_t width = windows->shape.axes[CONV_AXES - 1].output;
  Line line = {.first = first % width};
  line.copies = (float *)(table + windows->segments * product->rows);
  int64_t number = first / width;
  for (int64_t row = 0; row < product->rows; row += line.count, line.first = 0) {
    line.count = min_int(width - line.first, product->rows - row);
    line.table = table + row;
    point_line(windows, input, number++, product->rows, &line);
  }
}
