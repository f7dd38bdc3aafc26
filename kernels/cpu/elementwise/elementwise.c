#include "kernels/cpu/elementwise/elementwise.h"

#include "kernels/cpu/elementwise/element_loop.h"
#include "kernels/cpu/vector/doubles.h"

// `expression` is of the vectors a and b.
#define FLOAT_LOOP(name, expression)                                                               \
  INLINE void name##_vector(float *target, const float *first, const float *second, int lanes) {   \
    Vector a = vector_load_some(first, lanes);                                                     \
    Vector b = vector_load_some(second, lanes);                                                    \
    vector_store_some(target, expression, lanes);                                                  \
  }                                                                                                \
  static void name(LOOP_PARAMETERS) {                                                              \
    const float *a = first;                                                                        \
    const float *b = second;                                                                       \
    int64_t i = 0;                                                                                 \
    _Pragma("GCC unroll 2") for (; i + LANES <= count; i += LANES)                                 \
        name##_vector((float *)target + i, a + i, b + i, LANES);                                   \
    if (i < count)                                                                                 \
      name##_vector((float *)target + i, a + i, b + i, (int)(count - i));                          \
  }

// In f64 it is exact while the quotient is short.
__attribute__((noinline)) static Vector truncated_remainder(Vector a, Vector b) {
  if (vector_any(~((vector_abs(a) < vector_abs(b) * 0x1p28F) & (vector_abs(b) < INFINITY)))) {
    for (int lane = 0; lane < LANES; lane++)
      a[lane] = fmodf(a[lane], b[lane]);
    return a;
  }
  IntVector times = __builtin_convertvector(vector_widen(a) / vector_widen(b), IntVector);
  DoubleVector rest =
      vector_widen(a) - __builtin_convertvector(times, DoubleVector) * vector_widen(b);
  return vector_with_sign(vector_abs(vector_narrow(rest)), a);
}

FLOAT_LOOP(fmod_F32, truncated_remainder(a, b))
FLOAT_LOOP(add_F32, a + b)
FLOAT_LOOP(sub_F32, a - b)
FLOAT_LOOP(mul_F32, (a * b))
FLOAT_LOOP(div_F32, a / b)
FLOAT_LOOP(pow_F32, vector_pow(a, b))
FLOAT_LOOP(atan2_F32, vector_atan2(a, b))
FLOAT_LOOP(max_F32, vector_max(a, b))
FLOAT_LOOP(min_F32, vector_min(a, b))
FLOAT_LOOP(prelu_F32, vector_select(a < 0, (a * b), a))

// Adding a zero that the compiler cannot see keeps it from fusing the product with the sum.
INLINE void multiply_add_above(float *target, const float *a, const float *b, const float *c,
                               int64_t count, float least) {
  static const volatile float minus_zero = -0.0F;
  Vector zero = vector_splat(minus_zero);
  int64_t i = 0;
  for (; i + LANES <= count; i += LANES) {
    Vector sum = vector_load(a + i) * vector_load(b + i) + zero + vector_load(c + i);
    vector_store(target + i, vector_at_least(sum, vector_splat(least)));
  }
  if (i < count) {
    int rest = (int)(count - i);
    Vector product = vector_load_some(a + i, rest) * vector_load_some(b + i, rest) + zero;
    Vector sum = product + vector_load_some(c + i, rest);
    vector_store_some(target + i, vector_at_least(sum, vector_splat(least)), rest);
  }
}

static void multiply_add(LOOP_PARAMETERS) {
  multiply_add_above(target, first, second, third, count, -INFINITY);
}

static void multiply_add_relu(LOOP_PARAMETERS) {
  multiply_add_above(target, first, second, third, count, 0);
}

#define ORDER_LOOPS(id, Type)                                                                      \
  LOOP(equal_##id, uint8_t, Type, Type, a == b)                                                    \
  LOOP(less_##id, uint8_t, Type, Type, a < b)                                                      \
  LOOP(less_equal_##id, uint8_t, Type, Type, a <= b)
#define ORDER_ENTRIES(id)                                                                          \
  [OPERATION_EQUAL] = equal_##id, [OPERATION_LESS] = less_##id,                                    \
  [OPERATION_LESS_EQUAL] = less_equal_##id

#define ARITHMETIC_ENTRIES(id)                                                                     \
  [OPERATION_ADD] = add_##id, [OPERATION_SUB] = sub_##id, [OPERATION_MUL] = mul_##id,              \
  [OPERATION_DIV] = div_##id, [OPERATION_MAX] = max_##id, [OPERATION_MIN] = min_##id

#define LOGIC_ENTRIES(id)                                                                          \
  [OPERATION_AND] = and_##id, [OPERATION_OR] = or_##id, [OPERATION_XOR] = xor_##id,                \
  [OPERATION_NOT] = not_##id

// Only doubles are divided a vector at a time, and for i32 they are exact. Dividing by 0 or -1
// might overflow, so 1 takes their place.
__attribute__((noinline)) static BitsVector quotient_I32(IntVector a, IntVector b) {
  IntVector trivial = (b == 0) | (b == -1);
  DoubleVector divisor = __builtin_convertvector((b & ~trivial) - trivial, DoubleVector);
  IntVector quotient =
      __builtin_convertvector(__builtin_convertvector(a, DoubleVector) / divisor, IntVector);
  return (BitsVector)quotient * (BitsVector)((b & trivial) | (1 & ~trivial));
}

INLINE IntVector remainder_I32(IntVector a, IntVector b, bool is_floored) {
  IntVector rest = (IntVector)((BitsVector)a - quotient_I32(a, b) * (BitsVector)b) & (b != 0);
  return is_floored ? rest + (b & (rest != 0) & ((rest ^ b) < 0)) : rest;
}

INLINE int64_t remainder_I64(int64_t a, int64_t b, bool is_floored) {
  int64_t rest = b == 0 || b == -1 ? 0 : a % b;
  return is_floored ? rest + (b & -(int64_t)((rest != 0) & ((rest ^ b) < 0))) : rest;
}

FLOAT_LOOP(div_I32, (Vector)quotient_I32((IntVector)a, (IntVector)b))
FLOAT_LOOP(mod_I32, (Vector)remainder_I32((IntVector)a, (IntVector)b, true))
FLOAT_LOOP(fmod_I32, (Vector)remainder_I32((IntVector)a, (IntVector)b, false))
LOOP(div_I64, int64_t, int64_t, int64_t, b == 0 ? 0 : b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b)
LOOP(mod_I64, int64_t, int64_t, int64_t, remainder_I64(a, b, true))
LOOP(fmod_I64, int64_t, int64_t, int64_t, remainder_I64(a, b, false))

#define CLIP_LOOP(id, Type, member)                                                                \
  INLINE Type clip_##id##_element(Type a, Type low, Type high) {                                   \
    a = a < low ? low : a;                                                                         \
    return a > high ? high : a;                                                                    \
  }                                                                                                \
  static void clip_##id(LOOP_PARAMETERS) {                                                         \
    Type low = (Type)((const Bounds *)second)->member[0];                                          \
    Type high = (Type)((const Bounds *)second)->member[1];                                         \
    FOR_EACH_ELEMENT(at, ((Type *)target)[at] =                                                    \
                             clip_##id##_element(((const Type *)first)[at], low, high))            \
  }

CLIP_LOOP(I32, int32_t, whole)
CLIP_LOOP(I64, int64_t, whole)
CLIP_LOOP(F64, double, real)

// Sums and products are unsigned, so that they wrap.
#define INTEGER_LOOPS(id, Type, Unsigned)                                                          \
  LOOP(add_##id, Unsigned, Unsigned, Unsigned, a + b)                                              \
  LOOP(sub_##id, Unsigned, Unsigned, Unsigned, a - b)                                              \
  LOOP(mul_##id, Unsigned, Unsigned, Unsigned, (a * b))                                            \
  LOOP(neg_##id, Unsigned, Unsigned, Unsigned, -a)                                                 \
  LOOP(abs_##id, Type, Type, Type, a < 0 ? (Type)(0 - (Unsigned)a) : a)                            \
  LOOP(shift_left_##id, Unsigned, Unsigned, Unsigned, b < 8 * sizeof a ? a << b : 0)               \
  LOOP(shift_right_##id, Type, Type, Unsigned, a >> (b < 8 * sizeof a ? b : 8 * sizeof a - 1))     \
  LOOP(max_##id, Type, Type, Type, a > b ? a : b)                                                  \
  LOOP(min_##id, Type, Type, Type, a < b ? a : b)                                                  \
  LOOP(and_##id, Type, Type, Type, (a & b))                                                        \
  LOOP(or_##id, Type, Type, Type, a | b)                                                           \
  LOOP(xor_##id, Type, Type, Type, a ^ b)                                                          \
  LOOP(not_##id, Type, Type, Type, ~a)                                                             \
  ORDER_LOOPS(id, Type)
#define INTEGER_ENTRIES(id)                                                                        \
  ARITHMETIC_ENTRIES(id), LOGIC_ENTRIES(id), ORDER_ENTRIES(id),                                    \
      [OPERATION_NEG] = neg_##id, [OPERATION_ABS] = abs_##id, [OPERATION_MOD] = mod_##id,          \
      [OPERATION_FMOD] = fmod_##id, [OPERATION_SHIFT_LEFT] = shift_left_##id,                      \
      [OPERATION_SHIFT_RIGHT] = shift_right_##id, [OPERATION_CLIP] = clip_##id

INTEGER_LOOPS(I32, int32_t, uint32_t)
INTEGER_LOOPS(I64, int64_t, uint64_t)
ORDER_LOOPS(F32, float)
ORDER_LOOPS(U8, uint8_t)
ORDER_LOOPS(F64, double)
LOOP(add_F64, double, double, double, a + b)
LOOP(sub_F64, double, double, double, a - b)
LOOP(mul_F64, double, double, double, (a * b))
LOOP(div_F64, double, double, double, a / b)
LOOP(max_F64, double, double, double, (a > b) | isnan(a) ? a : b)
LOOP(min_F64, double, double, double, (a < b) | isnan(a) ? a : b)
LOOP(abs_F64, double, double, double, fabs(a))
LOOP(neg_F64, double, double, double, -a)
LOOP(sqrt_F64, double, double, double, sqrt(a))

// A vector of doubles is loaded and stored as twice as many floats.
#define DOUBLE_FUNCTION(name)                                                                      \
  static void name##_F64(LOOP_PARAMETERS) {                                                        \
    for (int64_t i = 0; i < 2 * count; i += LANES) {                                               \
      Doubles x = (Doubles)vector_load_some((const float *)first + i, 2 * count - i);              \
      vector_store_some((float *)target + i, (Vector)doubles_##name(x), 2 * count - i);            \
    }                                                                                              \
  }

DOUBLE_FUNCTION(exp)
DOUBLE_FUNCTION(sigmoid)
DOUBLE_FUNCTION(tanh)
ORDER_LOOPS(I8, int8_t)
LOOP(max_U8, uint8_t, uint8_t, uint8_t, a > b ? a : b)
LOOP(min_U8, uint8_t, uint8_t, uint8_t, a < b ? a : b)
LOOP(shift_right_U32, uint32_t, uint32_t, uint32_t, b < 32 ? a >> b : 0)

// These are the same with and without a sign.
#define WRAPPING_LOOPS(id, Unsigned)                                                               \
  LOOP(add_##id, Unsigned, Unsigned, Unsigned, a + b)                                              \
  LOOP(sub_##id, Unsigned, Unsigned, Unsigned, a - b)                                              \
  LOOP(mul_##id, Unsigned, Unsigned, Unsigned, (a * (uint32_t)b))
#define WRAPPING_ENTRIES(id)                                                                       \
  [OPERATION_ADD] = add_##id, [OPERATION_SUB] = sub_##id, [OPERATION_MUL] = mul_##id

WRAPPING_LOOPS(8, uint8_t)
WRAPPING_LOOPS(16, uint16_t)
LOOP(and_BOOL, uint8_t, uint8_t, uint8_t, (a != 0) & (b != 0))
LOOP(or_BOOL, uint8_t, uint8_t, uint8_t, (a | b) != 0)
LOOP(xor_BOOL, uint8_t, uint8_t, uint8_t, (a != 0) ^ (b != 0))
LOOP(not_BOOL, uint8_t, uint8_t, uint8_t, a == 0)
LOOP(equal_BOOL, uint8_t, uint8_t, uint8_t, (a != 0) == (b != 0))

// Floats are selected as their bits.
typedef uint32_t __attribute__((may_alias)) Bits32;
typedef uint64_t __attribute__((may_alias)) Bits64;
LOOP(select_8, uint8_t, uint8_t, uint8_t, a ? b : c)
LOOP(select_16, uint16_t, uint8_t, uint16_t, a ? b : c)
LOOP(select_32, Bits32, uint8_t, Bits32, a ? b : c)
LOOP(select_64, Bits64, uint8_t, Bits64, a ? b : c)

// A row of one value, rounded up to whole vectors.
INLINE void fill_row(char *target, const char *source, int64_t count, size_t size) {
  typedef uint64_t Pattern __attribute__((vector_size(sizeof(Vector))));
  uint64_t bits = 0;
  memcpy(&bits, source, size);
  bits *= size == 1   ? 0x0101010101010101U
          : size == 2 ? 0x1000100010001U
          : size == 4 ? 0x100000001U
                      : 1;
  Pattern pattern = bits + (Pattern){0};
  for (size_t i = 0; i < (size_t)count * size; i += sizeof pattern)
    memcpy(target + i, &pattern, sizeof pattern);
}

INLINE void copy_row(char *target, int64_t target_stride, const char *source, int64_t source_stride,
                     int64_t count, size_t size) {
  size_t bytes = (size_t)count * size;
  if (target_stride != 1 || source_stride != 1 || bytes < sizeof(Vector)) {
    for (int64_t i = 0; i < count; i++)
      memcpy(target + i * target_stride * size, source + i * source_stride * size, size);
    return;
  }
  size_t last = bytes - sizeof(Vector);
  for (size_t i = 0; i < last; i += sizeof(Vector))
    memcpy(target + i, source + i, sizeof(Vector));
  memcpy(target + last, source + last, sizeof(Vector));
}

INLINE void copy_patch(char *target, const char *source, Patch patch, bool gathers, size_t size) {
  for (int64_t row = 0; row < patch.rows; row++) {
    size_t dense = (size_t)(row * patch.columns) * size;
    size_t strided = (size_t)(row * patch.row_stride) * size;
    if (!gathers)
      copy_row(target + strided, patch.column_stride, source + dense, 1, patch.columns, size);
    else if (patch.column_stride == 0)
      fill_row(target + dense, source + strided, patch.columns, size);
    else
      copy_row(target + dense, 1, source + strided, patch.column_stride, patch.columns, size);
  }
}

INLINE void copy_sized(void *target, const void *source, Patch patch, bool gathers, size_t size) {
  if (size == 4)
    copy_patch(target, source, patch, gathers, 4);
  else if (size == 8)
    copy_patch(target, source, patch, gathers, 8);
  else if (size == 2)
    copy_patch(target, source, patch, gathers, 2);
  else
    copy_patch(target, source, patch, gathers, 1);
}

static void gather(void *dense, const void *source, const Patch *patch, size_t size) {
  copy_sized(dense, source, *patch, true, size);
}

static void scatter(void *target, const void *dense, const Patch *patch, size_t size) {
  copy_sized(target, dense, *patch, false, size);
}

const ElementwiseKernels ISA_NAME(elementwise_kernels) = {
    .operations =
        {
            [NUMBER_F32] = {ARITHMETIC_ENTRIES(F32), ORDER_ENTRIES(F32), [OPERATION_POW] = pow_F32,
                            [OPERATION_PRELU] = prelu_F32, [OPERATION_ATAN2] = atan2_F32,
                            [OPERATION_FMOD] = fmod_F32, [OPERATION_SELECT] = select_32},
            [NUMBER_F64] =
                {ARITHMETIC_ENTRIES(F64),
                 ORDER_ENTRIES(F64), [OPERATION_ABS] = abs_F64, [OPERATION_NEG] = neg_F64,
                 [OPERATION_SQRT] = sqrt_F64, [OPERATION_CLIP] = clip_F64,
                 [OPERATION_EXP] = exp_F64, [OPERATION_SIGMOID] = sigmoid_F64,
                 [OPERATION_TANH] = tanh_F64, [OPERATION_SELECT] = select_64},
            [NUMBER_F16] = {[OPERATION_SELECT] = select_16},
            [NUMBER_BF16] = {[OPERATION_SELECT] = select_16},
            [NUMBER_I32] = {INTEGER_ENTRIES(I32), [OPERATION_SELECT] = select_32},
            [NUMBER_I64] = {INTEGER_ENTRIES(I64), [OPERATION_SELECT] = select_64},
            [NUMBER_U8] = {WRAPPING_ENTRIES(8), ORDER_ENTRIES(U8), [OPERATION_MAX] = max_U8,
                           [OPERATION_MIN] = min_U8, [OPERATION_SELECT] = select_8},
            [NUMBER_I8] = {WRAPPING_ENTRIES(8), ORDER_ENTRIES(I8), [OPERATION_SELECT] = select_8},
            [NUMBER_U16] = {WRAPPING_ENTRIES(16), [OPERATION_SELECT] = select_16},
            [NUMBER_I16] = {WRAPPING_ENTRIES(16), [OPERATION_SELECT] = select_16},
            [NUMBER_U32] =
                {WRAPPING_ENTRIES(I32), LOGIC_ENTRIES(I32), [OPERATION_EQUAL] = equal_I32,
                 [OPERATION_SHIFT_LEFT] = shift_left_I32, [OPERATION_SHIFT_RIGHT] = shift_right_U32,
                 [OPERATION_SELECT] = select_32},
            [NUMBER_BOOL] = {LOGIC_ENTRIES(BOOL), [OPERATION_EQUAL] = equal_BOOL,
                             [OPERATION_SELECT] = select_8},
        },
    .multiply_add = multiply_add,
    .multiply_add_relu = multiply_add_relu,
    .gather = gather,
    .scatter = scatter,
};
