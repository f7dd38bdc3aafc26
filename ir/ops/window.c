// Convolutions and pools.
#include "ir/checks.h"

#include <inttypes.h>

// Bounds kernels, strides, dilations and pads, so that products of two cannot overflow.
#define MAX_WINDOW ((int64_t)1 << 30)

static const char *const padding_names[] = {"explicit", "same_upper", "same_lower", NULL};

static const Schema window_schema =
    SCHEMA(Window, FIELD(Window, strides, INTS), FIELD(Window, dilations, INTS),
           FIELD(Window, pads, INTS), FIELD_OF(Window, padding, ENUM, padding_names));

const Schema conv_schema =
    SCHEMA(ConvAttributes, FIELD_OF(ConvAttributes, window, STRUCT, &window_schema),
           FIELD(ConvAttributes, groups, INT),
           FIELD_OF(ConvAttributes, activation, STRUCT, &activation_schema),
           FIELD(ConvAttributes, output_padding, INTS), FIELD(ConvAttributes, output_size, INTS),
           FIELD(ConvAttributes, fast_algorithms, BOOL));

const Schema pool_schema =
    SCHEMA(PoolAttributes, FIELD(PoolAttributes, kernel, INTS),
           FIELD_OF(PoolAttributes, window, STRUCT, &window_schema),
           FIELD(PoolAttributes, ceil_mode, BOOL), FIELD(PoolAttributes, count_padding, BOOL),
           FIELD_OF(PoolAttributes, activation, STRUCT, &activation_schema));

static const Window *window_of(const Node *node) {
  if (node->op == OP_CONV || node->op == OP_CONV_TRANSPOSE)
    return &((const ConvAttributes *)node->attributes)->window;
  return &((const PoolAttributes *)node->attributes)->window;
}

// The cells that the dilated kernel spans.
static int64_t reach(const WindowAxis *axis) {
  return (axis->kernel - 1) * axis->dilation + 1;
}

// `total` may be negative; the larger part is then the one nearer zero.
static void share_padding(WindowAxis *axis, int64_t total, Padding padding) {
  int64_t smaller = (total - (total & 1)) / 2;
  axis->pad_start = padding == PADDING_SAME_UPPER ? smaller : total - smaller;
  axis->pad_end = total - axis->pad_start;
}

// A window that does not fit gives an output below 1.
static void slide(WindowAxis *axis, Padding padding, bool ceil_mode) {
  bool sized = dim_is_known(axis->input);
  if (padding != PADDING_EXPLICIT) {
    axis->output = sized ? divide_up(axis->input, axis->stride)
                         : (axis->stride == 1 ? axis->input : DIM_UNKNOWN);
    if (sized && dim_is_known(axis->kernel))
      share_padding(axis, max_int((axis->output - 1) * axis->stride + reach(axis) - axis->input, 0),
                    padding);
    return;
  }
  if (!dim_is_known(axis->kernel))
    return;
  int64_t growth = axis->pad_start + axis->pad_end - reach(axis);
  if (!sized) {
    axis->output = axis->stride == 1 && growth == -1 ? axis->input : DIM_UNKNOWN;
    return;
  }
  int64_t room = axis->input + growth + (ceil_mode ? axis->stride - 1 : 0);
  axis->output = room < 0 ? 0 : room / axis->stride + 1;
  if (ceil_mode && (axis->output - 1) * axis->stride >= axis->input + axis->pad_start)
    axis->output--;
}

// An output past the size limit is left for the caller to refuse.
static void spread(WindowAxis *axis, const ConvAttributes *conv, int index) {
  bool fixed = conv->output_size.count || conv->window.padding != PADDING_EXPLICIT;
  Dim stretched = dim_multiply(axis->input, axis->stride);
  if (fixed)
    axis->output = ints_at(conv->output_size, index, stretched);
  if (!dim_is_known(axis->kernel))
    return;
  int64_t growth = reach(axis) - axis->stride + ints_at(conv->output_padding, index, 0);
  if (!fixed)
    axis->output = stretched == INT64_MAX
                       ? stretched
                       : dim_add(stretched, growth - axis->pad_start - axis->pad_end);
  else if (dim_is_known(stretched) && stretched > MAX_WINDOW * MAX_WINDOW)
    axis->output = INT64_MAX;
  else if (dim_is_known(stretched))
    share_padding(axis, stretched + growth - axis->output, conv->window.padding);
}

// Also for open types, where what cannot be known is DIM_UNKNOWN.
static WindowAxis window_axis(const Node *node, const Type *input, const Type *weights, int index,
                              int spatial) {
  const Window *window = window_of(node);
  const PoolAttributes *pool = weights ? NULL : node->attributes;
  WindowAxis axis = {
      .input = type_dim(input, 1 + index),
      .output = DIM_UNKNOWN,
      .kernel = weights ? type_dim(weights, 2 + index) : pool->kernel.items[index],
      .stride = ints_at(window->strides, index, 1),
      .dilation = ints_at(window->dilations, index, 1),
      .pad_start = ints_at(window->pads, index, 0),
      .pad_end = ints_at(window->pads, spatial + index, 0),
  };
  if (node->op == OP_CONV_TRANSPOSE)
    spread(&axis, node->attributes, index);
  else
    slide(&axis, window->padding, !weights && pool->ceil_mode);
  return axis;
}

void window_axes(const Node *node, const Type *input, const Type *weights, WindowAxis *axes) {
  for (int i = 0; i < input->rank - 2; i++)
    axes[i] = window_axis(node, input, weights, i, input->rank - 2);
}

static Status check_list(Ints list, int count, int64_t lowest, const char *name) {
  if (list.count && list.count != count)
    return status_error("%s has %d entries, but needs %d", name, list.count, count);
  for (int i = 0; i < list.count; i++)
    if (list.items[i] < lowest || list.items[i] > MAX_WINDOW)
      return status_error("%s holds %" PRId64 ", outside %" PRId64 " to 2^30", name, list.items[i],
                          lowest);
  return STATUS_OK;
}

// Sets the result to [batch, spatial..., channels].
static Status infer_window(Inference *inference, const Type *weights, int rank, Dim channels) {
  const Node *node = inference->node;
  const Window *window = window_of(node);
  const Type *input = inference->operands[0].type;
  bool transposed = node->op == OP_CONV_TRANSPOSE;
  if (rank < 3 || rank > MAX_RANK)
    return status_error("needs 1 to %d spatial axes", MAX_RANK - 2);
  int spatial = rank - 2;
  if (input->rank != RANK_UNKNOWN && input->rank != rank)
    return status_error("the kernel has %d spatial axes, but the input is %s", spatial,
                        type_text(input).text);
  TRY(check_list(window->strides, spatial, 1, "strides"));
  TRY(check_list(window->dilations, spatial, 1, "dilations"));
  TRY(check_list(window->pads, 2 * spatial, transposed ? -MAX_WINDOW : 0, "pads"));

  Type *result = &inference->results[0];
  *result = type_make(input->dtype, rank, NULL);
  result->dims[0] = type_dim(input, 0);
  result->dims[rank - 1] = channels;
  for (int i = 0; i < spatial; i++) {
    WindowAxis axis = window_axis(node, input, weights, i, spatial);
    if (!transposed && axis.input != 0 && dim_is_known(axis.output) && axis.output < 1)
      return status_error("a window of %" PRId64
                          " cells does not fit in spatial axis %d, which has "
                          "%" PRId64 " with its padding",
                          reach(&axis), i, axis.input + axis.pad_start + axis.pad_end);
    result->dims[1 + i] = axis.output;
  }
  return type_check(result);
}

static Status check_channels(const ConvAttributes *conv, const Type *input, const Type *weights) {
  if (conv->groups < 0 || conv->groups > MAX_WINDOW)
    return status_error("cannot have %" PRId64 " groups", conv->groups);
  int64_t groups = max_int(conv->groups, 1);
  Dim taken = dim_multiply(type_dim(weights, 1), groups);
  if (dim_conflict(taken, type_dim(input, -1)))
    return status_error("weights have %" PRId64 " input channels, but its input has %" PRId64,
                        taken, type_dim(input, -1));
  Dim given = type_dim(weights, 0);
  if (dim_is_known(given) && given % groups)
    return status_error("%" PRId64 " output channels do not divide into %" PRId64 " groups", given,
                        groups);
  return STATUS_OK;
}

Status infer_conv(Inference *inference) {
  const ConvAttributes *conv = inference->node->attributes;
  const Type *input = inference->operands[LINEAR_INPUT].type;
  const Type *weights = inference->operands[LINEAR_WEIGHTS].type;
  int rank = weights->rank == RANK_UNKNOWN ? input->rank : weights->rank;
  TRY(expect_number(input, "the input"));
  Type any_shape = type_make(input->dtype, RANK_UNKNOWN, NULL);
  TRY(expect_type(weights, &any_shape, "the weights"));
  inference->results[0] = any_shape;
  if (rank == RANK_UNKNOWN)
    return infer_epilogue(inference);
  for (int axis = 2; axis < weights->rank; axis++)
    if (dim_is_known(weights->dims[axis]))
      TRY(check_list(INTS(weights->dims[axis]), 1, 1, "the kernel's shape"));
  int transposed_axes = inference->node->op == OP_CONV_TRANSPOSE ? rank - 2 : 0;
  TRY(check_list(conv->output_padding, transposed_axes, 0, "output_padding"));
  TRY(check_list(conv->output_size, transposed_axes, 0, "output_size"));
  TRY(infer_window(inference, weights, rank, type_dim(weights, 0)));
  TRY(check_channels(conv, input, weights));
  return infer_epilogue(inference);
}

Status infer_pool(Inference *inference) {
  const PoolAttributes *pool = inference->node->attributes;
  const Type *input = inference->operands[0].type;
  TRY(expect_number(input, "the input"));
  if (pool->activation.function != FUNCTION_IDENTITY &&
      (inference->node->op != OP_AVERAGE_POOL || !dtype_is_float(input->dtype)))
    return status_error("only an average of floats can have an activation");
  TRY(check_list(pool->kernel, pool->kernel.count, 1, "the kernel's shape"));
  int rank = (int)min_int(pool->kernel.count, MAX_RANK) + 2;
  TRY(infer_window(inference, NULL, rank, type_dim(input, -1)));
  if (inference->node->op == OP_MAX_POOL_INDICES)
    inference->results[0].dtype = DTYPE_I64;
  return STATUS_OK;
}
