#include "kernels/cpu/elementwise/element_loop.h"
#include "kernels/cpu/vector/bytes.h"
#include "kernels/cpu/vector/halves.h"

// `convert` takes `width` elements from `source` to `into`. A last part goes through copies.
#define VECTOR_CAST(name, From, To, width, convert)                                                \
  __attribute__((noinline)) static void name(LOOP_PARAMETERS) {                                    \
    int64_t whole = count & -(width);                                                              \
    for (int64_t i = 0; i < whole; i += (width)) {                                                 \
      void *into = (To *)target + i;                                                               \
      const void *source = (const From *)first + i;                                                \
      convert;                                                                                     \
    }                                                                                              \
    if (whole == count)                                                                            \
      return;                                                                                      \
    From rest[width] = {0};                                                                        \
    To converted[width];                                                                           \
    memcpy(rest, (const From *)first + whole, (size_t)(count - whole) * sizeof(From));             \
    name(converted, rest, NULL, NULL, width);                                                      \
    memcpy((To *)target + whole, converted, (size_t)(count - whole) * sizeof(To));                 \
  }

INLINE Vector truncate_to_i32(Vector x) {
  Vector bounded =
      vector_clamp((Vector)((IntVector)x & ~vector_is_nan(x)), -0x1p31F, 0x1.fffffep30F);
  return (Vector)(__builtin_convertvector(bounded, IntVector) | ((x >= 0x1p31F) & INT32_MAX));
}

INLINE int64_t saturate(double value, int64_t low, int64_t high) {
  if (value > (double)low && value < (double)high)
    return (int64_t)value;
  return isnan(value) ? 0 : value < 0 ? low : high;
}

typedef int64_t Longs __attribute__((vector_size(LANES * 8), aligned(8), may_alias));

// Few CPUs convert vectors of i64, but most numbers fit i32.
INLINE void floats_to_longs(int64_t *target, const float *source) {
  Vector x = vector_load(source);
  if (!vector_any(~(vector_abs(x) < 0x1p31F))) {
    *(Longs *)target = __builtin_convertvector(__builtin_convertvector(x, IntVector), Longs);
    return;
  }
  for (int lane = 0; lane < LANES; lane++)
    target[lane] = saturate(source[lane], INT64_MIN, INT64_MAX);
}

INLINE void longs_to_floats(float *target, const int64_t *source) {
  IntVector low = __builtin_convertvector(*(const Longs *)source, IntVector);
  IntVector high = __builtin_convertvector(*(const Longs *)source >> 32, IntVector);
  if (!vector_any(high != low >> 31)) {
    vector_store(target, ints_to_floats(low));
    return;
  }
  for (int lane = 0; lane < LANES; lane++)
    target[lane] = (float)source[lane];
}

INLINE void floats_to_bytes(uint8_t *target, const float *source, float low, float high) {
  Words words;
  FOR_EACH_PART(part) {
    Vector x = vector_load(source + (ptrdiff_t)part * LANES);
    x = vector_clamp((Vector)((IntVector)x & ~vector_is_nan(x)), low, high);
    words.parts[part] = __builtin_convertvector(x, IntVector);
  }
  bytes_store(target, bytes_narrow(words), GROUP);
}

VECTOR_CAST(F32_to_I64, float, int64_t, LANES, floats_to_longs(into, source))
VECTOR_CAST(I64_to_F32, int64_t, float, LANES, longs_to_floats(into, source))
VECTOR_CAST(F32_to_U8, float, uint8_t, GROUP, floats_to_bytes(into, source, 0, UINT8_MAX))
VECTOR_CAST(F32_to_I8, float, uint8_t, GROUP, floats_to_bytes(into, source, INT8_MIN, INT8_MAX))
VECTOR_CAST(F16_to_F32, uint16_t, float, LANES, vector_store(into, load_f16(source)))
VECTOR_CAST(BF16_to_F32, uint16_t, float, LANES, vector_store(into, load_bf16(source)))
VECTOR_CAST(F32_to_F16, float, uint16_t, LANES, store_f16(into, vector_load(source)))
VECTOR_CAST(F32_to_BF16, float, uint16_t, LANES, store_bf16(into, vector_load(source)))
VECTOR_CAST(F32_to_I32, float, int32_t, LANES,
            vector_store(into, truncate_to_i32(vector_load(source))))

// X(from, its C type, to, its C type, the result for the element a)
// clang-format off
#define PLAIN_CASTS(X) \
  X(F32, float, F64, double, a) \
  X(F64, double, F32, float, a) X(F64, double, I64, int64_t, saturate(a, INT64_MIN, INT64_MAX)) \
  X(F64, double, I32, int32_t, saturate(a, INT32_MIN, INT32_MAX)) \
  X(I32, int32_t, F32, float, a) X(I32, int32_t, F64, double, a) X(I32, int32_t, I64, int64_t, a) \
  X(I64, int64_t, F64, double, a) X(I64, int64_t, I32, int32_t, a) \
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

const CastKernels ISA_NAME(cast_kernels) = {
    {ENTRY(F16, F32), ENTRY(BF16, F32), ENTRY(F32, F16), ENTRY(F32, BF16), ENTRY(F32, I32),
     ENTRY(F32, I64), ENTRY(I64, F32), ENTRY(F32, U8), ENTRY(F32, I8), PLAIN_CASTS(PLAIN_ENTRY)}};
