// A transposed convolution whose kernel is a multiple of its stride is an ordinary one, with a set
// of channels for each phase of the stride:
//
//   %y = conv_transpose(%x, f32[3,8,4]) {strides=[2], pads=[1, 1]}
// becomes
//   %phases = conv(%x, f32[6,8,2]) {pads=[1, 1]}
//   %y = slice(the phases, interleaved)
//
// That pays where the channels are too few to fill a panel, or where Cook-Toom tiles then apply.
// It also lets a quantised one run in integers, for which another kernel is padded with zeros. The
// weights and bias must be constants, perhaps dequantised, and there must be no dilation.
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/integer/product.h"
#include "passes/passes.h"

#include <string.h>

#define MOST_AXES 3
// With this many channels in a group, the transposed kernel fills its panels.
#define WIDE_CHANNELS 16
// The rewritten convolution computes a border too; it is small beside this many cells for each tap.
#define CELLS_FOR_EACH_TAP 8
// Padding may make a kernel this many times as large.
#define MOST_GROWTH 2.5
// Stands for an open size, on which nothing that the rule reads depends.
#define PROBE_SIZE 1024

typedef struct {
  int count;
  WindowAxis axes[MOST_AXES];
  int64_t groups, columns; // the result's channels in one group
  int64_t phases;
  double growth;
} Transposed;

static int64_t phase_taps(const WindowAxis *axis) {
  return divide_up(axis->kernel, axis->stride);
}

static bool is_fixed(const Value *value) {
  return is_plain_constant(value) || is_constant_by_axis(value_producer(value, OP_DEQUANTIZE), 0);
}

static bool read_transposed(const Node *node, Transposed *conv) {
  const ConvAttributes *attributes = node->attributes;
  const Value *weights = node->operands[LINEAR_WEIGHTS];
  const Value *bias = node->operands[LINEAR_BIAS];
  Type input = node->operands[LINEAR_INPUT]->type;
  if (!is_fixed(weights) || (bias && !is_fixed(bias)) || input.dtype != DTYPE_F32 ||
      input.rank == RANK_UNKNOWN || input.rank > MOST_AXES + 2 || type_count(&weights->type) == 0)
    return false;
  *conv = (Transposed){input.rank - 2, .groups = max_int(attributes->groups, 1), .phases = 1,
                       .growth = 1};
  conv->columns = weights->type.dims[0] / conv->groups;
  for (int axis = 1; axis <= conv->count; axis++) {
    if (!dim_is_known(input.dims[axis]) && attributes->output_size.count)
      return false;
    input.dims[axis] = dim_is_known(input.dims[axis]) ? input.dims[axis] : PROBE_SIZE;
  }
  window_axes(node, &input, &weights->type, conv->axes);
  for (const WindowAxis *axis = conv->axes; axis < conv->axes + conv->count; axis++) {
    conv->growth *= (double)(phase_taps(axis) * axis->stride) / (double)axis->kernel;
    if (axis->dilation != 1 || conv->growth > MOST_GROWTH || axis->pad_start < 0 ||
        min_int(axis->input, axis->output) < 1)
      return false;
    conv->phases *= axis->stride;
  }
  return true;
}

static bool is_worthwhile(const Transposed *conv, int64_t channels, MathMode math) {
  if (conv->phases == 1 || conv->growth > 1)
    return false;
  if (conv->columns < WIDE_CHANNELS)
    return true;
  bool overlaps = false;
  for (const WindowAxis *axis = conv->axes; axis < conv->axes + conv->count; axis++) {
    int64_t border = axis->kernel / axis->stride - 1;
    if (axis->input < border * CELLS_FOR_EACH_TAP)
      return false;
    overlaps |= border > 0;
  }
  return overlaps && channels >= WIDE_CHANNELS && math != MATH_STRICT;
}

// The transposed kernel's cell for one phase and one tap. Taps run the other way. Negative in
// the padding.
static int64_t source_cell(const Transposed *conv, int64_t phase, int64_t tap) {
  int64_t cell = 0;
  int64_t step = 1;
  for (int i = conv->count - 1; i >= 0; i--) {
    const WindowAxis *axis = &conv->axes[i];
    int64_t taps = phase_taps(axis);
    int64_t position = (taps - 1 - tap % taps) * axis->stride + phase % axis->stride;
    if (position >= axis->kernel)
      return -1;
    cell += position * step;
    tap /= taps;
    phase /= axis->stride;
    step *= axis->kernel;
  }
  return cell;
}

// Weights or a bias, with [groups][phases][columns] along the first axis. Padding is the zero
// point, which may be absent.
static Value *reorder_constant(Builder *builder, const Transposed *conv, const Value *value,
                               const Value *zero_point) {
  Type type = value->type;
  type.dims[0] *= conv->phases;
  for (int axis = 2; axis < type.rank; axis++)
    type.dims[axis] = phase_taps(&conv->axes[axis - 2]);
  bool is_bias = type.rank == 1;
  int64_t channels = is_bias ? 1 : type.dims[1];
  int64_t taps = is_bias ? 1 : type_span(&type, 2, type.rank);
  int64_t cells = is_bias ? 1 : type_span(&value->type, 2, type.rank);
  Tensor *tensor = tensor_create(builder->module->arena, &type);
  int64_t size = (int64_t)dtype_size(type.dtype);
  for (int64_t output = 0; output < type.dims[0]; output++) {
    int64_t group = output / conv->columns / conv->phases;
    int64_t column = group * conv->columns + output % conv->columns;
    const char *source = (const char *)value->constant->data + column * channels * cells * size;
    double zero =
        zero_point ? tensor_get(zero_point->constant, column % tensor_count(zero_point->constant))
                   : 0;
    char *target = (char *)tensor->data + output * channels * taps * size;
    for (int64_t tap = 0; tap < taps; tap++) {
      int64_t cell = is_bias ? 0 : source_cell(conv, output / conv->columns % conv->phases, tap);
      for (int64_t channel = 0; channel < channels; channel++)
        if (cell < 0)
          tensor_set(tensor, (output * channels + channel) * taps + tap, zero);
        else
          memcpy(target + (channel * taps + tap) * size, source + (channel * cells + cell) * size,
                 (size_t)size);
    }
  }
  return module_constant(builder->module, tensor);
}

static Value *build_by_phases(Builder *builder, const Transposed *conv, const Value *value) {
  if (value->constant)
    return reorder_constant(builder, conv, value, NULL);
  Value *operands[QUANTIZE_ZERO_POINT + 1];
  for (int i = 0; i < COUNT_OF(operands); i++) {
    Value *operand = value->node->operands[i];
    bool varies = i == QUANTIZE_INPUT || (operand && type_count(&operand->type) > 1);
    operands[i] = varies ? reorder_constant(builder, conv, operand,
                                            value->node->operands[QUANTIZE_ZERO_POINT])
                         : operand;
  }
  return build_value(builder, OP_DEQUANTIZE, value->node->attributes, operands, COUNT_OF(operands));
}

// From [batch, cells..., groups * phases * columns] to [batch, cells * stride..., channels].
static Value *build_interleaved(Builder *builder, const Transposed *conv, Value *x) {
  int count = conv->count;
  int64_t shape[2 * MOST_AXES + 3] = {0};
  int64_t order[2 * MOST_AXES + 3] = {0};
  Value *sizes[MOST_AXES + 2] = {build_dim(builder, x, 0)};
  for (int i = 0; i < count; i++) {
    shape[count + 2 + i] = conv->axes[i].stride;
    order[1 + 2 * i] = 1 + i;
    order[2 + 2 * i] = count + 2 + i;
    sizes[1 + i] = build_binary(builder, OP_MUL, build_dim(builder, x, 1 + i),
                                build_int(builder, conv->axes[i].stride));
  }
  shape[count + 1] = conv->groups;
  shape[2 * count + 2] = conv->columns;
  order[2 * count + 1] = count + 1;
  order[2 * count + 2] = 2 * count + 2;
  sizes[count + 1] = build_ints(builder, INTS(conv->groups * conv->columns));
  x = build_reshape(builder, x, (Ints){shape, 2 * count + 3});
  x = build_transpose(builder, x, (Ints){order, 2 * count + 3});
  return BUILD(builder, OP_RESHAPE, NULL, x, build_concat(builder, sizes, count + 2, 0));
}

// What is left of the transposed padding along one axis: whole strides of it become less padding
// of the convolution, and the rest is cut from the result.
typedef struct {
  int64_t pad_start, pad_end, cut_start, cut_end;
} Edges;

static Edges find_edges(const WindowAxis *axis) {
  int64_t border = phase_taps(axis) - 1;
  int64_t skipped = min_int(axis->pad_start / axis->stride, border);
  // Where the result ends, counted from the end of the input's last stride.
  int64_t end = axis->pad_start + axis->output - axis->input * axis->stride;
  int64_t pad_end = divide_up(max_int(end, 0), axis->stride);
  return (Edges){border - skipped, pad_end, axis->pad_start - skipped * axis->stride,
                 pad_end * axis->stride - end};
}

static Value *build_phases(Builder *builder, const Node *node, const Transposed *conv) {
  Value *bias = node->operands[LINEAR_BIAS];
  Value *residual = node->operands[LINEAR_RESIDUAL];
  Edges edges[MOST_AXES] = {0};
  int64_t pads[2 * MOST_AXES];
  for (int i = 0; i < conv->count; i++) {
    edges[i] = find_edges(&conv->axes[i]);
    pads[i] = edges[i].pad_start;
    pads[conv->count + i] = edges[i].pad_end;
  }
  ConvAttributes attributes = {.window.pads = {pads, 2 * conv->count}, .groups = conv->groups};
  if (!residual)
    attributes.activation = linear_activation(node);
  Value *weights = build_by_phases(builder, conv, node->operands[LINEAR_WEIGHTS]);
  Value *y = BUILD(builder, OP_CONV, &attributes, node->operands[LINEAR_INPUT], weights,
                   bias ? build_by_phases(builder, conv, bias) : NULL);
  y = build_interleaved(builder, conv, y);
  for (int i = 0; i < conv->count; i++)
    if (edges[i].cut_start || edges[i].cut_end)
      y = build_slice(builder, y, 1 + i, edges[i].cut_start,
                      edges[i].cut_end ? -edges[i].cut_end : INT64_MAX);
  if (!residual)
    return y;
  return build_activation(builder, build_binary(builder, OP_ADD, y, residual),
                          linear_activation(node));
}

static bool split(Builder *builder, Node *node, void *context) {
  Transposed conv;
  if (node->op != OP_CONV_TRANSPOSE || !read_transposed(node, &conv))
    return false;
  const Value *weights = node->operands[LINEAR_WEIGHTS];
  if (weights->constant ? !is_worthwhile(&conv, weights->type.dims[1], *(MathMode *)context)
                        : !uniform_dequantize(node->operands[LINEAR_INPUT]))
    return false;
  return replace_result(node, build_phases(builder, node, &conv));
}

Status split_phases(Module *module, const PassOptions *options) {
  MathMode math = options->math;
  return rewrite_module(module, split, &math);
}
