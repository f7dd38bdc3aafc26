// Element types, and reading and writing single elements of any of them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { CLASS_NONE, CLASS_BOOL, CLASS_SIGNED, CLASS_UNSIGNED, CLASS_FLOAT } DTypeClass;

// X(ENUMERATOR, name, class, bits). Types under 8 bits take a byte each, sign-extended if signed.
// Complex numbers can be moved and bit-cast to pairs of floats; no arithmetic takes them.
#define DTYPES(X)                                                                                  \
  X(NONE, "none", NONE, 0)                                                                         \
  X(BOOL, "bool", BOOL, 8)                                                                         \
  X(I2, "i2", SIGNED, 2)                                                                           \
  X(I4, "i4", SIGNED, 4)                                                                           \
  X(I8, "i8", SIGNED, 8)                                                                           \
  X(I16, "i16", SIGNED, 16)                                                                        \
  X(I32, "i32", SIGNED, 32)                                                                        \
  X(I64, "i64", SIGNED, 64)                                                                        \
  X(U2, "u2", UNSIGNED, 2)                                                                         \
  X(U4, "u4", UNSIGNED, 4)                                                                         \
  X(U8, "u8", UNSIGNED, 8)                                                                         \
  X(U16, "u16", UNSIGNED, 16)                                                                      \
  X(U32, "u32", UNSIGNED, 32)                                                                      \
  X(U64, "u64", UNSIGNED, 64)                                                                      \
  X(F4E2M1, "f4e2m1", FLOAT, 4)                                                                    \
  X(F8E4M3FN, "f8e4m3fn", FLOAT, 8)                                                                \
  X(F8E4M3FNUZ, "f8e4m3fnuz", FLOAT, 8)                                                            \
  X(F8E5M2, "f8e5m2", FLOAT, 8)                                                                    \
  X(F8E5M2FNUZ, "f8e5m2fnuz", FLOAT, 8)                                                            \
  X(F8E8M0, "f8e8m0", FLOAT, 8)                                                                    \
  X(F16, "f16", FLOAT, 16)                                                                         \
  X(BF16, "bf16", FLOAT, 16)                                                                       \
  X(F32, "f32", FLOAT, 32)                                                                         \
  X(F64, "f64", FLOAT, 64)                                                                         \
  X(C64, "c64", NONE, 64)                                                                          \
  X(C128, "c128", NONE, 128)                                                                       \
  X(F6E2M3, "f6e2m3", FLOAT, 6)                                                                    \
  X(F6E3M2, "f6e3m2", FLOAT, 6)

#define DTYPE_ENUMERATOR(id, ...) DTYPE_##id,
typedef enum { DTYPES(DTYPE_ENUMERATOR) DTYPE_COUNT } DType;

// Indexed by DType, and ended by NULL.
extern const char *const dtype_names[];

const char *dtype_name(DType dtype);
// DTYPE_NONE if there is no such type.
DType dtype_from_name(const char *name);
DTypeClass dtype_class(DType dtype);
int dtype_bits(DType dtype);
size_t dtype_size(DType dtype);
bool dtype_is_float(DType dtype);
bool dtype_is_integer(DType dtype);

static inline bool dtype_is_complex(DType dtype) {
  return dtype == DTYPE_C64 || dtype == DTYPE_C128;
}

// The type of the real and imaginary parts of a complex type.
static inline DType dtype_of_parts(DType dtype) {
  return dtype == DTYPE_C64 ? DTYPE_F32 : DTYPE_F64;
}

// The range of an integer or boolean type. That of u64 is cut at INT64_MAX.
int64_t dtype_lowest(DType dtype);
int64_t dtype_highest(DType dtype);

// Elements convert as C does, but with no undefined cases: floats round to nearest even, and become
// integers by truncating and saturating, NaN giving 0; integers wrap; bool is "not zero".
// A u64 travels through int64_t bit for bit.
double element_get(DType dtype, const void *data, int64_t index);
int64_t element_get_int(DType dtype, const void *data, int64_t index);
void element_set(DType dtype, void *data, int64_t index, double value);
void element_set_int(DType dtype, void *data, int64_t index, int64_t value);
