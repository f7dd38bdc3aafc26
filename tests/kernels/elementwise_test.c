#include "tests/kernels/harness.h"

#include <float.h>
#include <math.h>

#define ULP ((double)FLT_EPSILON)

static const float edges[] = {
    0,      -0.0F,   1,    -1,     0.5F,    -0.5F,   1.5F,     2.5F,     3,         -3,
    87,     -87,     88,   -88,    88.7F,   -88.7F,  89,       -89,      -100,      -104,
    1e-40F, -1e-40F, 1e9F, -1e20F, FLT_MIN, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN,
};

// Edge cases, then ordinary numbers, then numbers of every magnitude.
static Value *sweep(Trial *trial, int64_t count) {
  Value *x = trial_input(trial, TYPE_OF(DTYPE_F32, count), -10, 10);
  float *data = trial_tensor(trial, x)->data;
  for (int64_t i = 0; i < count; i++) {
    if (i < COUNT_OF(edges))
      data[i] = edges[(i + trial->round) % COUNT_OF(edges)];
    else if (i % 2)
      data[i] = ldexpf(data[i], (int)(i % 8 == 1 ? pick(trial, -140, 120) : pick(trial, -12, 4)));
  }
  return x;
}

// Where the result falls steeply, rounding the argument of exp costs more than its own error.
static double relative_error_of(Op op) {
  return op == OP_GELU ? 64 * ULP : op == OP_GELU_TANH ? 256 * ULP : 4 * ULP;
}

static double absolute_error_of(Op op) {
  if (op == OP_AFFINE || op == OP_HARD_SIGMOID) // a sum may cancel
    return ULP;
  if (op == OP_GELU || op == OP_GELU_TANH) // the interpreter's 1 + erf and 1 + tanh cancel
    return 1e-14;
  return op == OP_SIGMOID || op == OP_SILU || op == OP_MISH ? 100 * FLT_MIN : 2 * FLT_TRUE_MIN;
}

KERNEL_TEST(elementwise, functions, FUNCTION_COUNT) {
  Op op = op_of_function((Function)trial->round);
  Value *y = BUILD(trial->builder, op, (&(UnaryAttributes){0.25, 0.75}), sweep(trial, 6001));
  CHECK(trial, y, .kind = "elementwise", .relative = relative_error_of(op),
        .absolute = absolute_error_of(op));
}

KERNEL_TEST(elementwise, gelu_above_its_tail, 1) {
  Value *x = trial_input(trial, TYPE_OF(DTYPE_F32, 20000), -1, 6);
  CHECK(trial, build_unary(trial->builder, OP_GELU, x), .kind = "elementwise", .relative = 4 * ULP);
}

// The floats nearest to the zeros, where taking off multiples of pi cancels most.
KERNEL_TEST(elementwise, sine_near_its_zeros, 2) {
  Value *x = trial_input(trial, TYPE_OF(DTYPE_F32, 8000), 0, 1);
  for (int i = 0; i < 8000; i++)
    tensor_set(trial_tensor(trial, x), i, (i + trial->round / 2.0) * M_PI);
  CHECK(trial, build_unary(trial->builder, trial->round ? OP_COS : OP_SIN, x),
        .kind = "elementwise", .relative = 4 * ULP);
}

// Every edge case against every other.
KERNEL_TEST(elementwise, float_pairs, 13) {
  static const Op ops[] = {OP_ADD,   OP_SUB,   OP_MUL,   OP_DIV,  OP_POW,        OP_MAX, OP_MIN,
                           OP_PRELU, OP_ATAN2, OP_EQUAL, OP_LESS, OP_LESS_EQUAL, OP_FMOD};
  Value *a = sweep(trial, 101);
  Value *b = sweep(trial, 67);
  b->type = trial_tensor(trial, b)->type = TYPE_OF(DTYPE_F32, 67, 1);
  CHECK(trial, build_binary(trial->builder, ops[trial->round], a, b), .kind = "elementwise",
        .relative = 4 * ULP, .absolute = 2 * FLT_TRUE_MIN);
}

KERNEL_TEST(elementwise, scalars, 80) {
  Op op = (Op)PICK_FROM(trial, OP_ADD, OP_SUB, OP_MUL, OP_DIV, OP_POW);
  DType dtype = op == OP_POW && trial->round % 4 == 0 ? DTYPE_I64 : DTYPE_F32;
  Value *x = sweep(trial, 203);
  Value *c = build_scalar(trial->builder, dtype, (double)pick(trial, -2, 7) / 2);
  Value *y = BUILD(trial->builder, op, NULL, trial->round % 2 ? c : x, trial->round % 2 ? x : c);
  CHECK(trial, y, .kind = "elementwise", .relative = op == OP_POW ? 4 * ULP : 0,
        .absolute = FLT_TRUE_MIN);
}

// Rows from 1 element to several blocks, and now and then enough of them for threads.
static Type pick_shape(Trial *trial) {
  int rank = (int)pick(trial, 1, 5);
  Type shape = pick_type(trial, DTYPE_F32, rank, 4);
  shape.dims[rank - 1] = PICK_FROM(trial, 1, 3, 3, 8, 21, 95, 97, 530);
  if (trial->round % 10 == 0)
    shape.dims[pick(trial, 0, rank - 1)] *= divide_up(40000, type_count(&shape));
  return shape;
}

static Value *pick_operand(Trial *trial, const Type *shape, DType dtype) {
  int dropped = pick(trial, 0, 2) ? 0 : (int)pick(trial, 0, shape->rank);
  Type type = type_make(dtype, shape->rank - dropped, shape->dims + dropped);
  for (int axis = 0; axis < type.rank; axis++)
    type.dims[axis] = pick(trial, 0, 3) ? type.dims[axis] : 1;
  return trial_input(trial, type, dtype == DTYPE_BOOL ? 0 : -5, dtype == DTYPE_BOOL ? 2 : 5);
}

KERNEL_TEST(elementwise, broadcasting, 300) {
  Type shape = pick_shape(trial);
  Value *a = pick_operand(trial, &shape, DTYPE_F32);
  Value *b = pick_operand(trial, &shape, DTYPE_F32);
  CHECK(trial, build_binary(trial->builder, OP_SUB, a, b), .kind = "elementwise");
}

KERNEL_TEST(elementwise, integers, 600) {
  Op op = (Op)PICK_FROM(trial, OP_ADD, OP_SUB, OP_MUL, OP_DIV, OP_MOD, OP_MAX, OP_MIN, OP_AND,
                        OP_OR, OP_XOR, OP_EQUAL, OP_LESS, OP_LESS_EQUAL, OP_NOT, OP_NEG, OP_ABS,
                        OP_FMOD, OP_SHIFT_LEFT, OP_SHIFT_RIGHT, OP_SIGN, OP_RELU, OP_CLIP);
  DType dtype = (DType)PICK_FROM(trial, DTYPE_I32, DTYPE_I64, DTYPE_I8, DTYPE_U8, DTYPE_I16,
                                 DTYPE_U16, DTYPE_U32);
  UnaryAttributes bounds = {(double)PICK_FROM(trial, -300, -2, 3),
                            (double)PICK_FROM(trial, -1, 5, 70000)};
  Type shape = TYPE_OF(dtype, 5, 13);
  Value *operands[] = {trial_input(trial, shape, -9, 9), pick_operand(trial, &shape, dtype)};
  for (int i = 0; i < 20; i++)
    tensor_set_int(trial_tensor(trial, operands[0]), i * 3,
                   i % 2 ? dtype_lowest(dtype) : dtype_highest(dtype));
  CHECK(trial, build_value(trial->builder, op, &bounds, operands, op_info(op)->most_operands),
        .kind = "elementwise");
}

KERNEL_TEST(elementwise, logic, 40) {
  Op op = (Op)PICK_FROM(trial, OP_AND, OP_OR, OP_XOR, OP_EQUAL, OP_NOT);
  Type shape = pick_shape(trial);
  Value *operands[] = {pick_operand(trial, &shape, DTYPE_BOOL),
                       pick_operand(trial, &shape, DTYPE_BOOL)};
  CHECK(trial, build_value(trial->builder, op, NULL, operands, op_info(op)->most_operands),
        .kind = "elementwise");
}

static const DType dtypes[] = {DTYPE_F32, DTYPE_I32, DTYPE_I64,  DTYPE_U8,  DTYPE_I8,  DTYPE_BOOL,
                               DTYPE_F64, DTYPE_F16, DTYPE_BF16, DTYPE_I16, DTYPE_U16, DTYPE_U32};

KERNEL_TEST(elementwise, select, 60) {
  Type shape = pick_shape(trial);
  DType dtype = dtypes[trial->round % (COUNT_OF(dtypes) - 3)];
  Value *condition = pick_operand(trial, &shape, DTYPE_BOOL);
  Value *a = pick_operand(trial, &shape, dtype);
  Value *b = pick_operand(trial, &shape, dtype);
  CHECK(trial, BUILD(trial->builder, OP_SELECT, NULL, condition, a, b), .kind = "elementwise");
}

static Value *sweep_of(Trial *trial, DType dtype, int64_t count) {
  const Tensor *floats = trial_tensor(trial, sweep(trial, count));
  Value *x = trial_input(trial, TYPE_OF(dtype, count), 0, 1);
  for (int64_t i = 0; i < count; i++)
    tensor_set(trial_tensor(trial, x), i, tensor_get(floats, i) * (i % 3 == 2 ? 1234.567 : 1));
  return x;
}

KERNEL_TEST(elementwise, casts, 144) {
  DType from = dtypes[trial->round / COUNT_OF(dtypes)];
  DType to = dtypes[trial->round % COUNT_OF(dtypes)];
  bool would_round_twice = to == DTYPE_BF16 ? from != DTYPE_F32 && from != DTYPE_F16
                                            : to == DTYPE_F16 && from == DTYPE_F64;
  CHECK(trial, BUILD(trial->builder, OP_CAST, &(CastAttributes){to}, sweep_of(trial, from, 1301)),
        .kind = from == to || would_round_twice ? NULL : "elementwise");
}

// f32 has over twice the digits of the narrow types, so rounding its results again is exact.
KERNEL_TEST(elementwise, other_floats, 120) {
  DType dtype = (DType)PICK_FROM(trial, DTYPE_F64, DTYPE_F16, DTYPE_BF16);
  Op op = (Op)PICK_FROM(trial, OP_ADD, OP_SUB, OP_MUL, OP_DIV, OP_MAX, OP_MIN, OP_LESS, OP_EQUAL,
                        OP_ABS, OP_NEG, OP_SQRT, OP_RELU, OP_CLIP);
  Value *operands[] = {sweep_of(trial, dtype, 77), sweep_of(trial, dtype, 41)};
  operands[1]->type = trial_tensor(trial, operands[1])->type = TYPE_OF(dtype, 41, 1);
  CHECK(trial,
        build_value(trial->builder, op, &(UnaryAttributes){-2, 3}, operands,
                    op_info(op)->most_operands),
        .kind = "elementwise");
}

KERNEL_TEST(elementwise, remainders_are_exact, 4) {
  Value *a = trial_input(trial, TYPE_OF(DTYPE_F32, 2000), -1e8, 1e8);
  Value *b = trial_input(trial, TYPE_OF(DTYPE_F32, 2000), -pow(100, trial->round), 0);
  CHECK(trial, build_binary(trial->builder, OP_FMOD, a, b), .kind = "elementwise");
}

KERNEL_TEST(elementwise, functions_of_doubles, 6) {
  static const Op ops[] = {OP_EXP, OP_SIGMOID, OP_TANH};
  Value *x = trial->round < 3 ? sweep_of(trial, DTYPE_F64, 3001)
                              : trial_input(trial, TYPE_OF(DTYPE_F64, 3001), -760, 720);
  CHECK(trial, build_unary(trial->builder, ops[trial->round % 3], x), .kind = "elementwise",
        .relative = 4 * DBL_EPSILON, .absolute = trial->round % 3 == 1 ? DBL_MIN : DBL_TRUE_MIN);
}

// The product or the sum is sometimes read twice, and must then not be merged away.
static Value *scale_and_shift(Trial *trial, Builder *builder, Value *x, Value *scale,
                              Value *shift) {
  Value *product = build_binary(builder, OP_MUL, x, scale);
  Value *sum = pick(trial, 0, 1) ? build_binary(builder, OP_ADD, product, shift)
                                 : build_binary(builder, OP_ADD, shift, product);
  Value *y = pick(trial, 0, 1) ? build_unary(builder, OP_RELU, sum) : sum;
  return pick(trial, 0, 2) ? y
                           : build_binary(builder, OP_SUB, y, pick(trial, 0, 1) ? sum : product);
}

// Each link reads the one before and any earlier value, so that several are alive at once. All
// operations round once, as the interpreter's do.
KERNEL_TEST(elementwise, chains, 150) {
  enum { INPUTS = 4, MOST_LINKS = 7 };
  Type shape = pick_shape(trial);
  Graph *region = graph_create(trial->module);
  Value *inputs[INPUTS];
  Value *values[INPUTS + 1 + MOST_LINKS];
  for (int i = 0; i < INPUTS; i++) {
    inputs[i] = pick_operand(trial, &shape, DTYPE_F32);
    values[i] = graph_add_parameter(region, &inputs[i]->type, NULL);
  }
  int count = INPUTS;
  values[count++] = trial_constant(trial, TYPE_OF(DTYPE_F32, type_dim(&shape, -1)), -2, 2);
  Builder inner = builder_at_end(region, NULL);
  Value *last = values[0];
  for (int64_t links = pick(trial, 1, MOST_LINKS); links > 0; links--) {
    Value *other = values[pick(trial, 0, count - 1)];
    Op op = (Op)PICK_FROM(trial, OP_ADD, OP_SUB, OP_MUL, OP_MAX, OP_LESS, OP_CAST, OP_AFFINE,
                          OP_BATCH_NORM);
    if (op == OP_CAST)
      last = build_cast(&inner, build_cast(&inner, last, DTYPE_I64), DTYPE_F32);
    else if (op == OP_AFFINE)
      last = build_with_scalar(&inner, OP_MUL, last, 0.3);
    else if (op == OP_BATCH_NORM)
      last = scale_and_shift(trial, &inner, last, values[INPUTS], other);
    else if (op == OP_LESS)
      last = BUILD(&inner, OP_SELECT, NULL, build_binary(&inner, op, last, other), values[1], last);
    else
      last = build_binary(&inner, op, other, last);
    values[count++] = last;
  }
  builder_check(trial->builder, builder_finish(&inner));
  graph_set_results(region, &last, 1);
  Value *result;
  build_with_regions(trial->builder, OP_FUSION, region, NULL, inputs, INPUTS, &result, 1);
  CHECK(trial, result, .kind = "elementwise");
}
