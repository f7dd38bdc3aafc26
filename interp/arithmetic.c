#include "interp/arithmetic.h"

#include <math.h>

static double clip(double x, double low, double high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}

static double sigmoid(double x) {
  return 1 / (1 + exp(-x));
}

static double softplus(double x) {
  return x > 0 ? x + log1p(exp(-x)) : log1p(exp(x));
}

static double (*const library_functions[FUNCTION_COUNT])(double) = {
    [FUNCTION_ABS] = fabs,        [FUNCTION_FLOOR] = floor,     [FUNCTION_CEIL] = ceil,
    [FUNCTION_ROUND] = nearbyint, [FUNCTION_SQRT] = sqrt,       [FUNCTION_EXP] = exp,
    [FUNCTION_EXPM1] = expm1,     [FUNCTION_LOG] = log,         [FUNCTION_LOG1P] = log1p,
    [FUNCTION_ERF] = erf,         [FUNCTION_SIN] = sin,         [FUNCTION_COS] = cos,
    [FUNCTION_TAN] = tan,         [FUNCTION_ASIN] = asin,       [FUNCTION_ACOS] = acos,
    [FUNCTION_ATAN] = atan,       [FUNCTION_SINH] = sinh,       [FUNCTION_COSH] = cosh,
    [FUNCTION_TANH] = tanh,       [FUNCTION_ASINH] = asinh,     [FUNCTION_ACOSH] = acosh,
    [FUNCTION_ATANH] = atanh,     [FUNCTION_SIGMOID] = sigmoid, [FUNCTION_SOFTPLUS] = softplus,
};

double activation_apply(Activation activation, double x) {
  double alpha = activation.alpha;
  double beta = activation.beta;
  switch (activation.function) {
  case FUNCTION_IDENTITY:
    return x;
  case FUNCTION_NEG:
    return -x;
  case FUNCTION_SIGN:
    return x > 0 ? 1 : x < 0 ? -1 : x;
  case FUNCTION_RSQRT:
    return 1 / sqrt(x);
  case FUNCTION_RECIPROCAL:
    return 1 / x;
  case FUNCTION_RELU:
    return x < 0 ? 0 : x;
  case FUNCTION_CLIP:
    return clip(x, alpha, beta);
  case FUNCTION_AFFINE:
    return alpha * x + beta;
  case FUNCTION_LEAKY_RELU:
    return x < 0 ? alpha * x : x;
  case FUNCTION_HARD_SIGMOID:
    return clip(alpha * x + beta, 0, 1);
  case FUNCTION_HARD_SWISH:
    return x * clip(x / 6 + 0.5, 0, 1);
  case FUNCTION_SCALED_HARD_SWISH:
    return alpha * (x * clip(x / 6 + 0.5, 0, 1)) + beta;
  case FUNCTION_ELU:
    return beta * (x < 0 ? alpha * expm1(x) : x);
  case FUNCTION_SILU:
    return x * sigmoid(x);
  case FUNCTION_GELU:
    return 0.5 * x * erfc(-x * M_SQRT1_2);
  case FUNCTION_GELU_TANH:
    return x * sigmoid(2 * sqrt(M_2_PI) * (x + 0.044715 * x * x * x));
  case FUNCTION_SOFTSIGN:
    return x / (1 + fabs(x));
  case FUNCTION_MISH:
    return x * tanh(softplus(x));
  case FUNCTION_SCALED_TANH:
    return alpha * tanh(beta * x);
  case FUNCTION_THRESHOLD:
    return x > alpha ? x : 0;
  default:
    return library_functions[activation.function](x);
  }
}

static double widen(DType dtype, int64_t x) {
  return dtype == DTYPE_U64 ? (double)(uint64_t)x : (double)x;
}

static int64_t narrow(DType dtype, double x) {
  union {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
  } element = {.u64 = 0};
  element_set(dtype, &element, 0, x);
  return element_get_int(dtype, &element, 0);
}

static bool is_below(DType dtype, int64_t a, int64_t b) {
  return dtype == DTYPE_U64 ? (uint64_t)a < (uint64_t)b : a < b;
}

static int64_t negate(int64_t x) {
  return (int64_t)(0 - (uint64_t)x);
}

int64_t activation_apply_int(Activation activation, DType dtype, int64_t x) {
  bool negative = is_below(dtype, x, 0);
  switch (activation.function) {
  case FUNCTION_IDENTITY:
  case FUNCTION_FLOOR:
  case FUNCTION_CEIL:
  case FUNCTION_ROUND:
    return x;
  case FUNCTION_ABS:
    return negative ? negate(x) : x;
  case FUNCTION_NEG:
    return negate(x);
  case FUNCTION_RELU:
    return negative ? 0 : x;
  case FUNCTION_CLIP:
    x = binary_apply_int(OP_MAX, dtype, x, narrow(dtype, activation.alpha));
    return binary_apply_int(OP_MIN, dtype, x, narrow(dtype, activation.beta));
  default:
    return narrow(dtype, activation_apply(activation, widen(dtype, x)));
  }
}

static double floored_remainder(double a, double b) {
  double remainder = fmod(a, b);
  if (remainder == 0)
    return copysign(0, b);
  return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

double binary_apply(Op op, double a, double b) {
  switch (op) {
  case OP_ADD:
    return a + b;
  case OP_SUB:
    return a - b;
  case OP_MUL:
    return a * b;
  case OP_DIV:
    return a / b;
  case OP_MOD:
    return floored_remainder(a, b);
  case OP_FMOD:
    return fmod(a, b);
  case OP_POW:
    return pow(a, b);
  case OP_MAX:
    return a > b || isnan(a) ? a : b;
  case OP_MIN:
    return a < b || isnan(a) ? a : b;
  case OP_PRELU:
    return a < 0 ? a * b : a;
  case OP_ATAN2:
    return atan2(a, b);
  case OP_EQUAL:
    return a == b;
  case OP_LESS:
    return a < b;
  default:
    return a <= b;
  }
}

static int64_t divide(Op op, DType dtype, int64_t a, int64_t b) {
  if (b == 0)
    return 0;
  if (dtype == DTYPE_U64)
    return (int64_t)(op == OP_DIV ? (uint64_t)a / (uint64_t)b : (uint64_t)a % (uint64_t)b);
  if (b == -1) // the lowest i64 would trap
    return op == OP_DIV ? negate(a) : 0;
  if (op == OP_DIV)
    return a / b;
  int64_t remainder = a % b;
  return op == OP_MOD && remainder && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

static int64_t power(DType dtype, int64_t base, int64_t exponent) {
  if (is_below(dtype, exponent, 0) && base != 1 && base != -1)
    return 0;
  uint64_t result = 1;
  uint64_t factor = (uint64_t)base;
  for (uint64_t rest = (uint64_t)exponent; rest; rest >>= 1, factor *= factor)
    result *= rest & 1 ? factor : 1;
  return (int64_t)result;
}

// Shifting by the type's width or more leaves only the sign.
static int64_t shift(Op op, DType dtype, int64_t a, uint64_t distance) {
  if (op == OP_SHIFT_RIGHT && dtype != DTYPE_U64)
    return a >> (distance < 63 ? distance : 63);
  if (distance > 63)
    return 0;
  return (int64_t)(op == OP_SHIFT_LEFT ? (uint64_t)a << distance : (uint64_t)a >> distance);
}

int64_t binary_apply_int(Op op, DType dtype, int64_t a, int64_t b) {
  switch (op) {
  case OP_ADD:
    return (int64_t)((uint64_t)a + (uint64_t)b);
  case OP_SUB:
    return (int64_t)((uint64_t)a - (uint64_t)b);
  case OP_MUL:
    return (int64_t)((uint64_t)a * (uint64_t)b);
  case OP_DIV:
  case OP_MOD:
  case OP_FMOD:
    return divide(op, dtype, a, b);
  case OP_POW:
    return power(dtype, a, b);
  case OP_MAX:
    return is_below(dtype, a, b) ? b : a;
  case OP_MIN:
    return is_below(dtype, a, b) ? a : b;
  case OP_PRELU:
    return is_below(dtype, a, 0) ? (int64_t)((uint64_t)a * (uint64_t)b) : a;
  case OP_AND:
    return a & b;
  case OP_OR:
    return a | b;
  case OP_XOR:
    return a ^ b;
  case OP_SHIFT_LEFT:
  case OP_SHIFT_RIGHT:
    return shift(op, dtype, a, (uint64_t)b);
  case OP_EQUAL:
    return a == b;
  case OP_LESS:
    return is_below(dtype, a, b);
  case OP_LESS_EQUAL:
    return !is_below(dtype, b, a);
  default:
    return narrow(dtype, binary_apply(op, widen(dtype, a), widen(dtype, b)));
  }
}
