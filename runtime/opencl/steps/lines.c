// reduce, softmax and normalize: operators on the lines that some axes span.
#include "runtime/opencl/steps/lines.h"

#include "runtime/opencl/steps/copy.h"
#include "runtime/steps/elementwise/broadcast.h"

enum { ARRAY_INPUT, ARRAY_RESULT, ARRAY_SCALE, ARRAY_BIAS, ARRAY_COUNT };

typedef struct {
  Type type;     // the input's
  unsigned axes; // of a line
  int64_t strides[ARRAY_COUNT][MAX_RANK];
  Place input, result;
} Lines;

static Walk walk_axes(const Lines *lines, bool of_line) {
  int64_t dims[MAX_RANK];
  for (int axis = 0; axis < lines->type.rank; axis++)
    dims[axis] = (bool)(lines->axes & BIT(axis)) == of_line ? lines->type.dims[axis] : 1;
  const int64_t(*strides)[MAX_RANK] = lines->strides;
  Walk walk;
  walk_start(&walk, lines->type.rank, dims, ARRAY_COUNT,
             (const int64_t *[]){strides[0], strides[1], strides[2], strides[3]});
  return walk;
}

// More lanes while each still has several elements, or while the device would stand idle.
static int64_t choose_lanes(const Plan *plan, int64_t count, int64_t length, bool across) {
  const Device *device = plan->device;
  int64_t most = device->limits.group_size / (across && count >= 8 ? 8 : 1);
  if (!device->description.is_gpu)
    return clamp_int(most, 1, 4);
  int64_t wanted_items = 512 * (int64_t)device->description.compute_units;
  int64_t lanes = 1;
  while (lanes * 2 <= most && lanes * 2 < length &&
         (lanes * count < wanted_items || (!across && lanes < 32) || lanes * 256 < length))
    lanes *= 2;
  return lanes;
}

static Launch *launch_lines(Plan *plan, const Lines *lines) {
  Walk outer = walk_axes(lines, false);
  Walk inner = walk_axes(lines, true);
  int64_t count = outer.rows * outer.length;
  int64_t length = inner.rows * inner.length;
  bool across = inner.steps[ARRAY_INPUT] > outer.steps[ARRAY_INPUT];
  int64_t lanes = choose_lanes(plan, count, length, across);
  int64_t group_size =
      min_int(plan->device->limits.group_size, max_int(lanes * (across ? 8 : 1), 128));
  Launch *launch = launch_create(plan, &lines_template);
  launch_groups(launch, divide_up(count, group_size / lanes), group_size);
  launch_constant(launch, "LANES", lanes);
  launch_constant(launch, "ACROSS", across);
  launch_size(launch, "LINES", count);
  launch_size(launch, "LENGTH", length);
  launch_sum_length(launch, length / lanes);
  launch_walk(launch, "LINE", &outer);
  launch_walk(launch, "ELEMENT", &inner);
  launch_reads(launch, "input", "float", lines->input);
  launch_writes(launch, "result", "float", lines->result);
  return launch;
}

static void set_strides(Lines *lines, int array, const View *view) {
  for (int axis = 0; axis < lines->type.rank; axis++)
    lines->strides[array][axis] = view_broadcast_stride(view, axis - lines->type.rank);
}

static Lines lines_of(const Step *step) {
  Lines lines = {step->operands[0]->type, .input = place_of(step->operands[0]),
                 .result = place_of(step->results[0])};
  set_strides(&lines, ARRAY_INPUT, step->operands[0]);
  set_strides(&lines, ARRAY_RESULT, step->results[0]);
  return lines;
}

static unsigned axis_bit(const Lines *lines, int64_t axis) {
  return BIT(axis < 0 ? axis + lines->type.rank : axis);
}

static bool accepts_reduce(const Step *step) {
  return step->node->op == OP_REDUCE && step->operands[0]->type.dtype == DTYPE_F32;
}

static void plan_reduce(Plan *plan) {
  static const char *const operations[][2] = {
      [REDUCE_SUM] = {"PLUS", "0"},           [REDUCE_MEAN] = {"PLUS", "0"},
      [REDUCE_PRODUCT] = {"TIMES", "1"},      [REDUCE_MAX] = {"LARGER", "-INFINITY"},
      [REDUCE_MIN] = {"SMALLER", "INFINITY"},
  };
  const Step *step = plan->step;
  const ReduceAttributes *attributes = step->node->attributes;
  Lines lines = lines_of(step);
  status_free(reduce_axes(step->inference, &lines.axes));
  for (int axis = 0, kept = 0; !attributes->keep_dims && axis < lines.type.rank; axis++)
    lines.strides[ARRAY_RESULT][axis] =
        lines.axes & BIT(axis) ? 0 : step->results[0]->strides[kept++];
  Launch *launch = launch_lines(plan, &lines);
  launch_macro(launch, "REDUCE", "%s", operations[attributes->reduction][0]);
  launch_macro(launch, "NEUTRAL", "%s", operations[attributes->reduction][1]);
  bool is_mean = attributes->reduction == REDUCE_MEAN;
  launch_constant(launch, "IS_SUM", is_mean || attributes->reduction == REDUCE_SUM);
  launch_constant(launch, "IS_MEAN", is_mean);
}

static void launch_softmax(Plan *plan, const Lines *lines, bool is_log, bool zeroes_masked) {
  Launch *launch = launch_lines(plan, lines);
  launch_constant(launch, "IS_LOG", is_log);
  launch_constant(launch, "ZEROES_MASKED", zeroes_masked);
}

void plan_row_softmax(Plan *plan, const Type *type, Place input, Place result, bool zeroes_masked) {
  Lines lines = {*type, BIT(type->rank - 1), .input = input, .result = result};
  type_strides(type, lines.strides[ARRAY_INPUT]);
  type_strides(type, lines.strides[ARRAY_RESULT]);
  launch_softmax(plan, &lines, false, zeroes_masked);
}

static bool accepts_softmax(const Step *step) {
  return step->node->op == OP_SOFTMAX && step_is_all(step, DTYPE_F32);
}

static void plan_softmax(Plan *plan) {
  const SoftmaxAttributes *attributes = plan->step->node->attributes;
  Lines lines = lines_of(plan->step);
  lines.axes = axis_bit(&lines, attributes->axis);
  launch_softmax(plan, &lines, attributes->log, false);
}

static bool accepts_normalize(const Step *step) {
  return step->node->op == OP_NORMALIZE && step_is_all(step, DTYPE_F32);
}

static void plan_normalize(Plan *plan) {
  const Step *step = plan->step;
  const NormalizeAttributes *attributes = step->node->attributes;
  Lines lines = lines_of(step);
  for (int i = 0; i < attributes->axes.count; i++)
    lines.axes |= axis_bit(&lines, attributes->axes.items[i]);
  set_strides(&lines, ARRAY_SCALE, step->operands[1]);
  set_strides(&lines, ARRAY_BIAS, step->operands[2]);
  Launch *launch = launch_lines(plan, &lines);
  launch_constant(launch, "IS_RMS", attributes->rms);
  launch_float(launch, "EPSILON", attributes->epsilon);
  launch_may_read(launch, "scale", step->operands[1]);
  launch_may_read(launch, "bias", step->operands[2]);
}

#define LINES_KIND(op)                                                                             \
  const DeviceKind op##_kind = {{.name = "cl " #op,                                                \
                                 .operand_layouts = ANY_LAYOUTS,                                   \
                                 .result_layout = LAYOUT_ANY,                                      \
                                 .accepts = accepts_##op},                                         \
                                plan_##op}
LINES_KIND(reduce);
LINES_KIND(softmax);
LINES_KIND(normalize);
