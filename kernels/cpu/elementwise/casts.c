#include "kernels/cpu/elementwise/element_loop.h"
#include "kernels/cpu/vector/halves.h"

// `convert` takes a vector's worth from `source` to `into`. A last part goes through copies.
#define VECTOR_CAST(name, From, To, convert)                                                       \
  INLINE void name##_vector(void *into, const void *source) {                                      \
    convert;                                                                                       \
  }                                                                                                \
  static void name(LOOP_PARAMETERS) {                                                              \
    int64_t i = 0;                                                                                 \
    for (; i + LANES <= count; i += LANES)                                                         \
      name##_vector((To *)target + i, (const From *)first + i);                                    \
    if (i == count)                                                                                \
      return;                                                                                      \
    From rest[LANES] = {0};                                                                        \
    To converted[LANES];                                                                           \
    memcpy(rest, (const From *)first + i, (size_t)(count - i) * sizeof(From));                     \
    name##_vector(converted, rest);                                                                \
    memcpy((To *)target + i, converted, (size_t)(count - i) * sizeof(To));                         \
  }

INLINE Vector truncate_to_i32(Vector x) {
  Vector bounded =
      vector_clamp((Vector)((IntVector)x & ~vector_is_nan(x)), -0x1p31F, 0x1.fffffep30F);
  return (Vector)(__builtin_convertvector(bounded, IntVector) | ((x >= 0x1p31F) & INT32_MAX));
}

VECTOR_CAST(F16_to_F32, uint16_t, float, vector_store(into, load_f16(source)))
VECTOR_CAST(BF16_to_F32, uint16_t, float, vector_store(into, load_bf16(source)))
VECTOR_CAST(F32_to_F16, float, uint16_t, store_f16(into, vector_load(source)))
VECTOR_CAST(F32_to_BF16, float, uint16_t, store_bf16(into, vector_load(source)))
VECTOR_CAST(F32_to_I32, float, int32_t, vector_store(into, truncate_to_i32(vector_load(source))))

INLINE int64_t saturate(double value, int64_t low, int64_t high) {
  if (value > (double)low && value < (double)high)
    return (int64_t)value;
  return isnan(value) ? 0 : value < 0 ? low : high;
}

// X(from, its C type, to, its C type, the result for the element a)
// clang-format off
#define PLAIN_CASTS(X) \
  X(F32, float, F64, double, a) X(F32, float, I64, int64_t, saturate(a, INT64_MIN, INT64_MAX)) \
  X(F64, double, F32, float, a) X(F64, double, I64, int64_t, saturate(a, INT64_MIN, INT64_MAX)) \
  X(F64, double, I32, int32_t, saturate(a, INT32_MIN, INT32_MAX)) \
  X(I32, int32_t, F32, float, a) X(I32, int32_t, F64, double, a) X(I32, int32_t, I64, int64_t, a) \
  X(I64, int64_t, F32, float, a) X(I64, int64_t, F64, double, a) X(I64, int64_t, I32, int32_t, a) \
  X(F32, float, BOOL, uint8_t, a != 0) X(F64, double, BOOL, uint8_t, a != 0) \
  X(I32, int32_t, BOOL, uint8_t, a != 0) X(I64, int64_t, BOOL, uint8_t, a != 0) \
  X(BOOL, uint8_t, I32, int32_t, a != 0) X(BOOL, uint8_t, F32, float, a != 0) \
  X(U8, uint8_t, I32, int32_t, a) X(U8, uint8_t, F32, float, a) X(I32, int32_t, U8, uint8_t, a) \
  X(I8, int8_t, I32, int32_t, a) X(I8, int8_t, F32, float, a) X(I32, int32_t, I8, int8_t, a) \
  X(U16, uint16_t, I32, int32_t, a) X(I32, int32_t, U16, uint16_t, a) \
  X(I16, int16_t, I32, int32_t, a) X(I32, int32_t, I16, int16_t, a) \
  X(U32, uint32_t, I64, int64_t, a) X(I64, int64_t, U32, uint32_t, a)
// clang-format on

#define CAST_LOOP(from, From, to, To, expression) LOOP(from##_to_##to, To, From, From, expression)
PLAIN_CASTS(CAST_LOOP) // NOLINT(bugprone-signed-char-misuse)

#define ENTRY(from, to) [NUMBER_##from][NUMBER_##to] = from##_to_##to
#define PLAIN_ENTRY(from, From, to, ...) ENTRY(from, to),

const CastKernels ISA_NAME(cast_kernels) = {{ENTRY(F16, F32), ENTRY(BF16, F32), ENTRY(F32, F16),
                                             ENTRY(F32, BF16), ENTRY(F32, I32),
                                             PLAIN_CASTS(PLAIN_ENTRY)}};
