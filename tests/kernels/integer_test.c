// Results of bytes must equal the interpreter's exactly, on every instruction set.
#include "tests/kernels/harness.h"

#include <math.h>

static DType pick_bytes(Trial *trial) {
  return pick(trial, 0, 1) ? DTYPE_U8 : DTYPE_I8;
}

static int64_t pick_element(Trial *trial, DType dtype) {
  return pick(trial, dtype_lowest(dtype), dtype_highest(dtype));
}

// Now and then at the ends of the range alone, where sums of pairs pass 16 bits.
static Value *any_bytes(Trial *trial, Type type, bool is_constant) {
  double low = (double)dtype_lowest(type.dtype);
  Value *value = (is_constant ? trial_constant : trial_input)(trial, type, low, low + 256);
  Tensor *tensor = trial_tensor(trial, value);
  for (int64_t i = 0; trial->round % 5 == 0 && i < tensor_count(tensor); i++)
    tensor_set(tensor, i, pick(trial, 0, 1) ? low : low + UINT8_MAX);
  return value;
}

static IntegerResult pick_result(Trial *trial) {
  DType to = pick_bytes(trial);
  return (IntegerResult){to, (Rounding)pick(trial, 0, 2), pick_element(trial, to),
                         dtype_lowest(to) + PICK_FROM(trial, 0, 0, 60),
                         dtype_highest(to) - PICK_FROM(trial, 0, 0, 60)};
}

// Powers of two make many halves.
static IntegerTerm pick_term(Trial *trial, DType dtype) {
  return (IntegerTerm){pick(trial, 0, 1) ? 0.5 : random_unit(&trial->seed),
                       pick_element(trial, dtype)};
}

typedef struct {
  Op op;
  const char *kind;
  Type input, weights;
  ConvAttributes conv;
  bool is_extreme;
} LinearCase;

static void add_float_epilogue(Trial *trial, const LinearCase *c,
                               IntegerLinearAttributes *attributes, Value **operands) {
  int leading = pick(trial, 0, 1) ? 0 : c->op == OP_INTEGER_CONV ? 1 : c->input.rank - 1;
  attributes->result = (IntegerResult){DTYPE_F32};
  attributes->conv.activation.function =
      (Function)PICK_FROM(trial, FUNCTION_IDENTITY, FUNCTION_RELU, FUNCTION_SILU);
  operands[INTEGER_INPUT_ZERO] =
      any_bytes(trial, type_make(c->input.dtype, leading, c->input.dims), false);
  operands[INTEGER_INPUT_SCALE] =
      trial_input(trial, type_make(DTYPE_F32, leading, c->input.dims), 0.01, 0.1);
  if (pick(trial, 0, 1))
    operands[LINEAR_BIAS] = trial_constant(trial, TYPE_OF(DTYPE_F32, c->weights.dims[0]), -1, 1);
}

// Most bytes lie near the zero point, so that AVX2 multiplies bytes and corrects for the few that
// do not. The distances are those at which four words, two or one just fit 16 bits.
static void concentrate(Trial *trial, const Value *input, const Value *zero_point) {
  Tensor *tensor = trial_tensor(trial, input);
  bool is_centred = pick(trial, 0, 1);
  double lowest = (double)dtype_lowest(input->type.dtype);
  double centre = lowest + (double)(is_centred ? pick(trial, 70, 180) : 0);
  double distance = (double)PICK_FROM(trial, 10, 32, 33, 64, 65, 128, 129) / (is_centred ? 2 : 1);
  distance *= is_centred && pick(trial, 0, 1) ? -1 : 1;
  for (int64_t i = 0; i < tensor_count(tensor); i++)
    tensor_set(tensor, i,
               pick(trial, 0, 150) ? centre + distance - (double)pick(trial, 0, 1)
                                   : lowest + (double)PICK_FROM(trial, 0, UINT8_MAX));
  tensor_fill_random(trial_tensor(trial, zero_point), 1, centre, centre + 3);
}

// The largest sums that there are, with scales under which a wrong high bit shows.
static void maximize_sums(Trial *trial, Value **operands) {
  Tensor *input = trial_tensor(trial, operands[LINEAR_INPUT]);
  double lowest = (double)dtype_lowest(input->type.dtype);
  tensor_fill_random(input, 1, lowest, lowest + 2);
  tensor_fill_random(operands[LINEAR_WEIGHTS]->constant, 1, INT8_MIN, INT8_MIN + 2);
  tensor_fill_random(operands[INTEGER_SCALES]->constant, 1, 1e-7, 1e-6);
  if (operands[INTEGER_WEIGHT_ZEROS])
    tensor_fill_random(operands[INTEGER_WEIGHT_ZEROS]->constant, 1, INT8_MAX - 1, INT8_MAX + 1);
}

static void check_linear(Trial *trial, LinearCase c) {
  int64_t columns = c.weights.dims[0];
  double scale = 1 / (100 * sqrt((double)type_span(&c.weights, 1, c.weights.rank)));
  IntegerLinearAttributes attributes = {c.conv, pick_result(trial), -100, 150, 0.75};
  Value *operands[INTEGER_OPERAND_COUNT] = {
      any_bytes(trial, c.input, false), any_bytes(trial, c.weights, true),
      [INTEGER_SCALES] = trial_constant(trial, TYPE_OF(DTYPE_F64, columns), scale / 4, scale)};
  if (pick(trial, 0, 1))
    tensor_set(operands[INTEGER_SCALES]->constant, 0, ldexp(1, (int)pick(trial, -12, 2)));
  if (pick(trial, 0, 2) == 0)
    operands[INTEGER_WEIGHT_ZEROS] = any_bytes(trial, TYPE_OF(DTYPE_I8, columns), true);
  bool gives_floats = pick(trial, 0, 3) == 0;
  if (gives_floats) {
    add_float_epilogue(trial, &c, &attributes, operands);
  } else {
    operands[INTEGER_INPUT_ZERO] = any_bytes(trial, type_make(c.input.dtype, 0, NULL), true);
    operands[LINEAR_BIAS] = trial_constant(trial, TYPE_OF(DTYPE_I32, columns), -9000, 9000);
  }
  if (c.is_extreme)
    maximize_sums(trial, operands);
  if (trial->round % 2)
    concentrate(trial, operands[LINEAR_INPUT], operands[INTEGER_INPUT_ZERO]);
  Value *result = build_value(trial->builder, c.op, &attributes, operands, COUNT_OF(operands));
  if (result->node && pick(trial, 0, 2) == 0) {
    Type type = result->type;
    node_remove(result->node);
    type.dtype = gives_floats ? DTYPE_F32 : pick_bytes(trial);
    if (gives_floats && pick(trial, 0, 1))
      type.dims[pick(trial, 0, type.rank - 1)] = 1;
    operands[LINEAR_RESIDUAL] =
        gives_floats ? trial_input(trial, type, -1, 1) : any_bytes(trial, type, false);
    attributes.residual = gives_floats ? (IntegerTerm){0} : pick_term(trial, type.dtype);
    result = build_value(trial->builder, c.op, &attributes, operands, COUNT_OF(operands));
  }
  CHECK(trial, result, .kind = c.kind, .tolerance = gives_floats ? 1e-6 : 0,
        .absolute = gives_floats ? 1e-5 : 0);
}

typedef struct {
  int axes;
  int64_t groups, channels, columns;
  int64_t largest_input, largest_kernel;
} ConvCase;

static void check_conv(Trial *trial, ConvCase c) {
  int64_t strides[3];
  int64_t dilations[3];
  int64_t pads[6];
  bool is_depthwise = c.groups > 1 && c.channels == 1 && c.columns == 1;
  LinearCase linear = {OP_INTEGER_CONV, is_depthwise ? "integer_depthwise" : "integer_conv",
                       pick_type(trial, pick_bytes(trial), c.axes + 2, 2),
                       pick_type(trial, DTYPE_I8, c.axes + 2, c.largest_kernel)};
  linear.input.dims[c.axes + 1] = c.groups * c.channels;
  linear.weights.dims[0] = c.groups * c.columns;
  linear.weights.dims[1] = c.channels;
  for (int axis = 0; axis < c.axes; axis++) {
    strides[axis] = PICK_FROM(trial, 1, 1, 1, 2, 3);
    dilations[axis] = PICK_FROM(trial, 1, 1, 1, 2);
    int64_t reach = (linear.weights.dims[2 + axis] - 1) * dilations[axis];
    pads[axis] = PICK_FROM(trial, 0, 0, reach / 2, reach + 1);
    pads[axis + c.axes] = pick(trial, 0, reach / 2);
    linear.input.dims[1 + axis] = pick(trial, 1, c.largest_input) + reach;
  }
  linear.conv =
      (ConvAttributes){{{strides, c.axes}, {dilations, c.axes}, {pads, 2 * c.axes}}, c.groups};
  check_linear(trial, linear);
}

KERNEL_TEST(integer, conv, 150) {
  int axes = (int)PICK_FROM(trial, 1, 2, 2, 3);
  check_conv(trial, (ConvCase){axes, PICK_FROM(trial, 1, 1, 3), pick(trial, 1, 20),
                               pick(trial, 2, 70), 12 / axes, axes < 3 ? 4 : 2});
}

KERNEL_TEST(integer, large_conv, 12) {
  check_conv(trial, (ConvCase){2, 1, PICK_FROM(trial, 3, 24, 64), pick(trial, 8, 90), 30,
                               PICK_FROM(trial, 1, 3)});
}

// One image with many pixels, whose windows AMX reads in place.
KERNEL_TEST(integer, patches, 40) {
  int64_t kernel[] = {PICK_FROM(trial, 1, 3, 3, 5), PICK_FROM(trial, 1, 2, 3, 3, 7)};
  int64_t stride = PICK_FROM(trial, 1, 1, 2);
  int64_t channels = PICK_FROM(trial, 12, 20, 64);
  LinearCase c = {
      OP_INTEGER_CONV,
      "integer_conv",
      TYPE_OF(pick_bytes(trial), 1, stride * pick(trial, 9, 14), stride * pick(trial, 7, 24),
              channels),
      TYPE_OF(DTYPE_I8, PICK_FROM(trial, 7, 16, 32, 71), channels, kernel[0], kernel[1]),
      {{INTS(stride, PICK_FROM(trial, 1, stride)), INTS(pick(trial, 1, 2), 1),
        INTS(pick(trial, 0, 2), pick(trial, 0, 3), pick(trial, 0, 2), pick(trial, 0, 3))},
       1}};
  check_linear(trial, c);
}

// Deep enough that the sums are closed several times, and at times as large as they can be.
KERNEL_TEST(integer, winograd, 40) {
  int64_t kernel[] = {PICK_FROM(trial, 1, 2, 3, 3, 4, 5, 7), PICK_FROM(trial, 3, 3, 4, 5, 7)};
  int first = (int)pick(trial, 0, 1);
  int64_t stride = kernel[0] > 4 ? pick(trial, 1, 2) : 1;
  int64_t channels =
      kernel[0] * kernel[1] > 16 ? PICK_FROM(trial, 36, 64) : PICK_FROM(trial, 48, 100, 260);
  int64_t length = channels < 50 && kernel[0] < 4 ? 75 : 14;
  LinearCase c = {
      OP_INTEGER_CONV,
      "integer_conv",
      TYPE_OF(pick_bytes(trial), pick(trial, 1, 2), stride * pick(trial, 11, 14),
              stride * pick(trial, 12, length), channels),
      TYPE_OF(DTYPE_I8, PICK_FROM(trial, 16, 24, 35), channels, kernel[first], kernel[!first]),
      {{INTS(stride, stride),
        .pads = INTS(kernel[first] / 2, kernel[!first] / 2, pick(trial, 0, 2), pick(trial, 0, 2))},
       1},
      .is_extreme = trial->round % 4 == 0};
  check_linear(trial, c);
}

// The tiles and the residual's expansion both need scratch.
KERNEL_TEST(integer, winograd_with_broadcast_residual, 2) {
  enum { SIDE = 24, CHANNELS = 64, COLUMNS = 32 };
  IntegerLinearAttributes attributes = {{{.pads = INTS(1, 1, 1, 1)}}, {DTYPE_F32}};
  Value *operands[INTEGER_OPERAND_COUNT] = {
      any_bytes(trial, TYPE_OF(DTYPE_U8, 2, SIDE, SIDE, CHANNELS), false),
      any_bytes(trial, TYPE_OF(DTYPE_I8, COLUMNS, CHANNELS, 3, 3), true),
      [LINEAR_RESIDUAL] = trial_input(trial, TYPE_OF(DTYPE_F32, 2, 1, 1, COLUMNS), -1, 1),
      [INTEGER_SCALES] = trial_constant(trial, TYPE_OF(DTYPE_F64, COLUMNS), 1e-6, 2e-6),
      [INTEGER_INPUT_ZERO] = any_bytes(trial, type_make(DTYPE_U8, 0, NULL), true)};
  CHECK(trial,
        build_value(trial->builder, OP_INTEGER_CONV, &attributes, operands, COUNT_OF(operands)),
        .kind = "integer_conv", .tolerance = 1e-6);
}

KERNEL_TEST(integer, depthwise, 80) {
  check_conv(trial, (ConvCase){(int)pick(trial, 1, 2), PICK_FROM(trial, 3, 8, 8, 16, 37, 130), 1, 1,
                               PICK_FROM(trial, 6, 30), 5});
}

KERNEL_TEST(integer, depthwise_on_one_column, 20) {
  int64_t channels = PICK_FROM(trial, 5, 32, 70);
  int64_t height = pick(trial, 2, 23);
  check_linear(trial,
               (LinearCase){OP_INTEGER_CONV,
                            "integer_depthwise",
                            TYPE_OF(pick_bytes(trial), pick(trial, 1, 3), height, 1, channels),
                            TYPE_OF(DTYPE_I8, channels, 1, height, 1),
                            {{INTS(pick(trial, 1, 3), pick(trial, 1, 2))}, channels}});
}

KERNEL_TEST(integer, scaling, 20) {
  int64_t channels = PICK_FROM(trial, 2, 24, 64, 150);
  check_linear(trial, (LinearCase){OP_INTEGER_CONV,
                                   "integer_depthwise",
                                   TYPE_OF(pick_bytes(trial), pick(trial, 1, 2), pick(trial, 1, 20),
                                           pick(trial, 1, 20), channels),
                                   TYPE_OF(DTYPE_I8, channels, 1, 1, 1),
                                   {.groups = channels}});
}

KERNEL_TEST(integer, depthwise_3x3, 30) {
  int64_t channels = PICK_FROM(trial, 20, 32, 112, 132);
  LinearCase c = {
      OP_INTEGER_CONV,
      "integer_depthwise",
      TYPE_OF(pick_bytes(trial), pick(trial, 1, 2), pick(trial, 5, 9),
              channels < 40 ? pick(trial, 50, 130) : pick(trial, 3, 15), channels),
      TYPE_OF(DTYPE_I8, channels, 1, 3, 3),
      {{INTS(pick(trial, 1, 3), pick(trial, 1, 2)), INTS(pick(trial, 1, 2), 1),
        INTS(pick(trial, 0, 3), pick(trial, 0, 3), pick(trial, 0, 1), pick(trial, 0, 1))},
       channels}};
  check_linear(trial, c);
}

static Value *build_stage(Trial *trial, Builder *builder, Value *x, ConvAttributes conv,
                          Type weights, Value *residual) {
  Type columns = TYPE_OF(DTYPE_F64, weights.dims[0]);
  double scale = 1 / (100 * sqrt((double)type_span(&weights, 1, weights.rank)));
  IntegerLinearAttributes attributes = {conv, pick_result(trial), -100, 150, 0.75};
  if (residual)
    attributes.residual = pick_term(trial, residual->type.dtype);
  Value *operands[INTEGER_OPERAND_COUNT] = {
      x, any_bytes(trial, weights, true), [LINEAR_RESIDUAL] = residual,
      [INTEGER_SCALES] = trial_constant(trial, columns, scale / 4, scale),
      [INTEGER_INPUT_ZERO] = any_bytes(trial, type_make(x->type.dtype, 0, NULL), true)};
  if (pick(trial, 0, 3) == 0)
    operands[INTEGER_WEIGHT_ZEROS] = any_bytes(trial, TYPE_OF(DTYPE_I8, weights.dims[0]), true);
  return build_value(builder, OP_INTEGER_CONV, &attributes, operands, COUNT_OF(operands));
}

// Rounds take turns to have both pointwise stages, only the first, and only the last. The large
// ones have several bands to a thread, or too few lines for three threads.
KERNEL_TEST(integer, bottleneck, 48) {
  bool is_large = trial->round % 8 == 0;
  Type input = TYPE_OF(pick_bytes(trial), pick(trial, 1, 2),
                       is_large ? PICK_FROM(trial, 9, 40) : pick(trial, 9, 20),
                       is_large ? 180 : pick(trial, 9, 20), PICK_FROM(trial, 3, 8));
  Graph *region = graph_create(trial->module);
  Builder inner = builder_at_end(region, NULL);
  Value *operands[2] = {any_bytes(trial, input, false)};
  Value *y = graph_add_parameter(region, &input, NULL);
  if (trial->round % 3 != 2)
    y = build_stage(trial, &inner, y, (ConvAttributes){0},
                    TYPE_OF(DTYPE_I8, is_large ? 72 : pick(trial, 2, 40), input.dims[3], 1, 1),
                    NULL);
  int64_t channels = type_dim(&y->type, -1);
  Window window = {INTS(pick(trial, 1, 3), pick(trial, 1, 2)), INTS(pick(trial, 1, 2), 1),
                   INTS(pick(trial, 0, 6), 1, pick(trial, 0, 6), 1)};
  y = build_stage(trial, &inner, y, (ConvAttributes){window, channels},
                  TYPE_OF(DTYPE_I8, channels, 1, pick(trial, 1, 4), 3), NULL);
  if (trial->round % 3 != 1) {
    Type result = y->type;
    result.dims[3] = pick(trial, 1, 20);
    operands[1] = pick(trial, 0, 1) ? any_bytes(trial, result, false) : NULL;
    y = build_stage(trial, &inner, y, (ConvAttributes){0},
                    TYPE_OF(DTYPE_I8, result.dims[3], channels, 1, 1),
                    operands[1] ? graph_add_parameter(region, &result, NULL) : NULL);
  }
  graph_set_results(region, &y, 1);
  builder_check(trial->builder, builder_finish(&inner));
  build_with_regions(trial->builder, OP_FUSION, region, NULL, operands, region->parameter_count, &y,
                     1);
  CHECK(trial, y, .kind = "integer_bottleneck");
}

KERNEL_TEST(integer, matmul, 80) {
  int64_t depth = PICK_FROM(trial, 1, 7, 36, 64, 72, 160, 301);
  Type input = pick_type(trial, pick_bytes(trial), (int)pick(trial, 1, 3), 14);
  input.dims[input.rank - 1] = depth;
  check_linear(trial, (LinearCase){OP_INTEGER_MATMUL, "integer_matmul", input,
                                   TYPE_OF(DTYPE_I8, pick(trial, 1, 140), depth)});
}

KERNEL_TEST(integer, plain_sums, 40) {
  int64_t depth = PICK_FROM(trial, 7, 64, 301);
  int64_t columns = pick(trial, 1, 70);
  Type input = TYPE_OF(pick_bytes(trial), PICK_FROM(trial, 1, 9, 40), depth);
  Value *operands[INTEGER_OPERAND_COUNT] = {
      any_bytes(trial, input, false), any_bytes(trial, TYPE_OF(DTYPE_I8, columns, depth), true),
      [INTEGER_SCALES] = trial_constant(trial, TYPE_OF(DTYPE_F64, columns), 1, 1),
      [INTEGER_WEIGHT_ZEROS] = any_bytes(trial, TYPE_OF(DTYPE_I8, columns), true),
      [INTEGER_INPUT_ZERO] = any_bytes(trial, type_make(input.dtype, 0, NULL), false)};
  IntegerLinearAttributes attributes = {.result.to = DTYPE_I32, .small_weights = trial->round % 2};
  Tensor *weights = operands[LINEAR_WEIGHTS]->constant;
  for (int64_t i = 0; attributes.small_weights && i < tensor_count(weights); i++)
    tensor_set_int(
        weights, i,
        clamp_int(tensor_get_int(weights, i), -INTEGER_SMALL_WEIGHT, INTEGER_SMALL_WEIGHT));
  CHECK(trial,
        build_value(trial->builder, OP_INTEGER_MATMUL, &attributes, operands, COUNT_OF(operands)),
        .kind = "integer_matmul");
}

KERNEL_TEST(integer, batches, 60) {
  int64_t depth = PICK_FROM(trial, 1, 7, 32, 66);
  int64_t batch = pick(trial, 1, 3);
  Type left =
      TYPE_OF(pick_bytes(trial), pick(trial, 1, 2), batch, PICK_FROM(trial, 1, 9, 200), depth);
  Type right = TYPE_OF(pick_bytes(trial), pick(trial, 0, 1) ? batch : 1, depth, pick(trial, 1, 50));
  IntegerBinaryAttributes attributes = {pick_term(trial, left.dtype), pick_term(trial, right.dtype),
                                        pick_result(trial)};
  attributes.b.scale /= 512;
  CHECK(trial,
        BUILD(trial->builder, OP_INTEGER_BATCH_MATMUL, &attributes, any_bytes(trial, left, false),
              any_bytes(trial, right, false)),
        .kind = "integer_batches");
}

static Type pick_shape(Trial *trial, DType dtype) {
  Type type = pick_type(trial, dtype, (int)pick(trial, 1, 3), 9);
  type.dims[type.rank - 1] = PICK_FROM(trial, 1, 5, 16, 45, 9001);
  return type;
}

KERNEL_TEST(integer, binary, 60) {
  Type types[2] = {pick_shape(trial, pick_bytes(trial))};
  types[1] = type_make(pick_bytes(trial), types[0].rank, types[0].dims);
  types[pick(trial, 0, 1)].dims[pick(trial, 0, types[0].rank)] = 1;
  IntegerBinaryAttributes attributes = {pick_term(trial, types[0].dtype),
                                        pick_term(trial, types[1].dtype), pick_result(trial)};
  Op op = pick(trial, 0, 1) ? OP_INTEGER_ADD : OP_INTEGER_MUL;
  attributes.b.scale /= op == OP_INTEGER_MUL ? 32 : -1;
  CHECK(trial,
        BUILD(trial->builder, op, &attributes, any_bytes(trial, types[0], false),
              any_bytes(trial, types[1], false)),
        .kind = "integer_binary");
}

KERNEL_TEST(integer, lookup, 20) {
  Value *table = any_bytes(trial, TYPE_OF(pick_bytes(trial), LOOKUP_ENTRIES), true);
  Value *x = any_bytes(trial, pick_shape(trial, pick_bytes(trial)), false);
  CHECK(trial, build_binary(trial->builder, OP_LOOKUP, x, table), .kind = "lookup");
}

static Value *odd_floats(Trial *trial, bool finite) {
  Value *x = trial_input(trial, pick_shape(trial, DTYPE_F32), (double)pick(trial, -40, 0), 40);
  Tensor *tensor = trial_tensor(trial, x);
  static const double odd[] = {0.125, -0.375, 0.625, 0, NAN, INFINITY, -INFINITY, 3e38};
  for (int i = 0; i < (finite ? 4 : COUNT_OF(odd)); i++)
    tensor_set(tensor, pick(trial, 0, tensor_count(tensor) - 1), odd[i]);
  return x;
}

KERNEL_TEST(integer, conversions, 50) {
  Builder *builder = trial->builder;
  DType dtype = pick_bytes(trial);
  bool quantizes = trial->round % 2;
  QuantizeAttributes attributes = {quantizes ? dtype : DTYPE_F32,
                                   .rounding = (Rounding)pick(trial, 0, 2)};
  Value *x =
      quantizes ? odd_floats(trial, false) : any_bytes(trial, pick_shape(trial, dtype), false);
  Value *scale = build_scalar(builder, DTYPE_F32, pick(trial, 0, 1) ? 0.25 : 0.173);
  Value *zero = pick(trial, 0, 3) ? any_bytes(trial, type_make(dtype, 0, NULL), false) : NULL;
  Op op = quantizes ? OP_QUANTIZE : OP_DEQUANTIZE;
  CHECK(trial, BUILD(builder, op, &attributes, x, scale, zero), .kind = op_name(op));
}

KERNEL_TEST(integer, dynamic, 40) {
  Value *x = odd_floats(trial, trial->round % 4);
  Value *results[3];
  build_node(trial->builder, OP_QUANTIZE_DYNAMIC,
             &(QuantizeDynamicAttributes){pick(trial, 0, x->type.rank)}, &x, 1, results, 3);
  CHECK(trial, results[0], .kind = "quantize_dynamic");
}

KERNEL_TEST(integer, pool, 60) {
  Type type = TYPE_OF(pick_bytes(trial), pick(trial, 1, 2), pick(trial, 4, 19), pick(trial, 4, 19),
                      PICK_FROM(trial, 3, 16, 41, 83));
  IntegerPoolAttributes attributes = {
      {INTS(pick(trial, 1, 4), pick(trial, 2, 4)),
       {INTS(pick(trial, 1, 2), pick(trial, 1, 3)), .pads = INTS(pick(trial, 0, 2), 1, 0, 1)},
       pick(trial, 0, 1),
       pick(trial, 0, 1)},
      pick_term(trial, type.dtype),
      pick_result(trial)};
  Op op = pick(trial, 0, 1) ? OP_MAX_POOL : OP_INTEGER_AVERAGE_POOL;
  CHECK(trial, BUILD(trial->builder, op, &attributes, any_bytes(trial, type, false)),
        .kind = "pool");
}

// Its sums pass 16 bits.
KERNEL_TEST(integer, global_pool, 6) {
  Type type = TYPE_OF(pick_bytes(trial), 2, pick(trial, 20, 40), pick(trial, 20, 40), 70);
  IntegerPoolAttributes attributes = {
      {{type.dims + 1, 2}}, pick_term(trial, type.dtype), pick_result(trial)};
  CHECK(trial,
        BUILD(trial->builder, OP_INTEGER_AVERAGE_POOL, &attributes, any_bytes(trial, type, false)),
        .kind = "pool");
}

// The round's bits choose peepholes and a layer norm.
static void add_cell_options(Trial *trial, IntegerLstmAttributes *attributes, Value **operands,
                             const double *scales) {
  int gates = attributes->input_scales.count;
  int64_t cells = operands[INTEGER_LSTM_WEIGHTS]->type.dims[1];
  if (trial->round & 1) {
    attributes->peephole_scales = (Floats){scales, gates};
    operands[INTEGER_LSTM_PEEPHOLES] =
        trial_constant(trial, TYPE_OF(DTYPE_I16, gates - 1, cells), INT16_MIN, INT16_MAX);
  }
  if (trial->round & 2) {
    attributes->norm_scales = (Floats){scales + 4, gates};
    operands[INTEGER_LSTM_NORM_WEIGHTS] =
        trial_constant(trial, TYPE_OF(DTYPE_I16, gates, cells), INT16_MIN, INT16_MAX);
  }
}

static void add_projection(Trial *trial, IntegerLstmAttributes *attributes, Value **operands) {
  const int64_t *dims = operands[INTEGER_LSTM_HIDDEN_WEIGHTS]->type.dims;
  attributes->projection_scale = 0.002;
  attributes->projection_clip = PICK_FROM(trial, 0, 40);
  operands[INTEGER_LSTM_PROJECTION] = any_bytes(trial, TYPE_OF(DTYPE_I8, dims[2], dims[1]), true);
  if (pick(trial, 0, 1))
    operands[INTEGER_LSTM_PROJECTION_BIAS] =
        trial_constant(trial, TYPE_OF(DTYPE_I32, dims[2]), -9000, 9000);
}

KERNEL_TEST(integer, lstm, 120) {
  bool projects = trial->round & 4;
  int gates = (int)pick(trial, 3, 4);
  int64_t cells = PICK_FROM(trial, 1, 5, 16, 37);
  int64_t outputs = projects ? PICK_FROM(trial, 3, 16, 70) : cells;
  int64_t depth = PICK_FROM(trial, 3, 20, 64);
  int64_t batch = pick(trial, 1, 2);
  int64_t steps = PICK_FROM(trial, 1, 7, 51);
  double scales[16];
  for (int i = 0; i < COUNT_OF(scales); i++)
    scales[i] = ldexp(random_unit(&trial->seed), (int)pick(trial, -4, 0) - (i / 4 == 2 ? 14 : 0));
  IntegerLstmAttributes attributes = {.batch_major = pick(trial, 0, 1),
                                      .input_scales = {scales, gates},
                                      .hidden_scales = {scales + 4, gates},
                                      .gated_scale = 1.3e-7,
                                      .input_zero = pick_element(trial, DTYPE_I8),
                                      .hidden_zero = pick(trial, -9, 9),
                                      .gated_zero = pick(trial, -9, 9),
                                      .cell_bits = pick(trial, 9, 15),
                                      .cell_clip = PICK_FROM(trial, 0, 9000)};
  Type input = attributes.batch_major ? TYPE_OF(DTYPE_I8, batch, steps, depth)
                                      : TYPE_OF(DTYPE_I8, steps, batch, depth);
  Value *operands[INTEGER_LSTM_OPERAND_COUNT] = {
      any_bytes(trial, input, false),
      any_bytes(trial, TYPE_OF(DTYPE_I8, gates, cells, depth), true),
      any_bytes(trial, TYPE_OF(DTYPE_I8, gates, cells, outputs), true),
      trial_constant(trial, TYPE_OF(DTYPE_I32, gates, cells), -9000, 9000),
      any_bytes(trial, TYPE_OF(DTYPE_I8, pick(trial, 1, batch), outputs), false),
      trial_input(trial, TYPE_OF(DTYPE_I16, batch, cells), INT16_MIN, INT16_MAX)};
  add_cell_options(trial, &attributes, operands, scales + 8);
  if (projects)
    add_projection(trial, &attributes, operands);
  Value *results[3];
  build_node(trial->builder, OP_INTEGER_LSTM, &attributes, operands, COUNT_OF(operands), results,
             3);
  CHECK(trial, results[0], .kind = "integer_lstm");
}
