// What all kernels share. Grids have one dimension, and indexes are ints.

#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void NAME(PARAMETERS)
#define UNROLLED _Pragma("unroll")
#define UNROLLED_BY_8 _Pragma("unroll 8")

// Declares the work-item's number, and ends the items past the last.
#define ITEM(item)                                                                                 \
  const int item = get_global_id(0);                                                               \
  if (item >= ITEMS)                                                                               \
  return

// For an `x` that is not negative, and a size from `launch_divisor`.
#define DIVIDE(x, size) QUOTIENT(x, size##_MAGIC, size##_SHIFT)
#define QUOTIENT(x, magic, shift) ((int)((mul_hi((uint)(x), (uint)magic) + (uint)(x)) >> shift))
// Moves the last digit of `rest`, to the base `size`, into `digit`.
#define TAKE(digit, rest, size)                                                                    \
  do {                                                                                             \
    const int quotient_ = QUOTIENT(rest, size##_MAGIC, size##_SHIFT);                              \
    digit = rest - quotient_ * size;                                                               \
    rest = quotient_;                                                                              \
  } while (0)

// Four floats at an aligned address.
#define LOAD_QUAD(pointer) (*(global const float4 *)(pointer))
#define STORE_QUAD(pointer, quad) (*(global float4 *)(pointer) = (quad))
#define EACH_OF_QUAD(f, quad) ((float4)(f((quad).x), f((quad).y), f((quad).z), f((quad).w)))
#define SUM_OF_QUAD(quad) (((quad).x + (quad).y) + ((quad).z + (quad).w))

// Kernels that work on WIDTH floats at a time, which is 1 or 4.
#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define FLOATS JOIN(FLOATS_, WIDTH)
#define FLOATS_1 float
#define FLOATS_4 float4
#define LOAD(pointer) (*(global const FLOATS *)(pointer))
#define STORE(pointer, value) (*(global FLOATS *)(pointer) = (value))
#define EACH(f, value) JOIN(EACH_, WIDTH)(f, value)
#define EACH_1(f, value) f(value)
#define EACH_4 EACH_OF_QUAD

#define ROUND moment.x
// Notes bad data for the host. The first report stays.
#define REPORT(value, limit)                                                                       \
  do {                                                                                             \
    if (atomic_cmpxchg((volatile global int *)fault, 0, moment.y) == 0) {                          \
      fault[1] = value;                                                                            \
      fault[2] = limit;                                                                            \
    }                                                                                              \
  } while (0)

// NaN passes through.
#define LARGER(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))
#define PLUS(a, b) ((a) + (b))
#define TIMES(a, b) ((a) * (b))

// Adds a term of one or more floats. If the sum IS_LONG, `lost` carries each rounding error on to
// the next term, as in Kahan's summation. It starts at zero.
#define ADD_TO(type, total, lost, term)                                                            \
  do {                                                                                             \
    if (IS_LONG) {                                                                                 \
      const type term_ = (term) + lost, next_ = total + term_;                                     \
      lost = isfinite(next_) ? term_ - (next_ - total) : (type)0;                                  \
      total = next_;                                                                               \
    } else {                                                                                       \
      total += term;                                                                               \
    }                                                                                              \
  } while (0)

// Gives every work-item the combination of `value` over its `lanes` companions, which lie `apart`
// work-items from each other. `lanes` is a power of two. All of the group must come here.
#define COMBINE_LANES(value, combine, shared, lane, lanes, apart)                                  \
  do {                                                                                             \
    const int own_ = get_local_id(0), first_ = own_ - (lane) * (apart);                            \
    shared[own_] = value;                                                                          \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    if ((lanes) > 16) {                                                                            \
      for (int i_ = 16; i_ < (lanes) && (lane) < 16; i_ += 16)                                     \
        value = combine(value, shared[own_ + i_ * (apart)]);                                       \
      if ((lane) < 16)                                                                             \
        shared[own_] = value;                                                                      \
      barrier(CLK_LOCAL_MEM_FENCE);                                                                \
    }                                                                                              \
    value = shared[first_];                                                                        \
    for (int i_ = 1; i_ < (lanes) && i_ < 16; i_++)                                                \
      value = combine(value, shared[first_ + i_ * (apart)]);                                       \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
  } while (0)

float clipped(float x, float low, float high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}

// A limit of 0 means none.
float limited(float x, float limit) {
  return limit > 0 ? clipped(x, -limit, limit) : x;
}

float logistic(float x) {
  return 1 / (1 + exp(-x));
}

float soft_ramp(float x) {
  return x > 0 ? x + log1p(exp(-x)) : log1p(exp(x));
}

// OpenCL lets a quotient be 2.5 units off in its last place, and floor(6 / 3) must not be 1.
float quotient(float a, float b) {
  const float rough = a / b;
#if defined(INEXACT_DIVISION)
  const float missing = fma(-rough, b, a) / b;
  if (missing != 0 && isfinite(missing))
    return rough + missing;
#endif
  return rough;
}

float floored_remainder(float a, float b) {
  const float rest = fmod(a, b);
  return rest == 0 ? copysign(0.0f, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

// The functions of ir/ops/elementwise.h.
#define CURVE(name, value)                                                                         \
  float curve_##name(float x, float alpha, float beta) {                                           \
    return value;                                                                                  \
  }
#define BUILT_IN_CURVE(name)                                                                       \
  float curve_##name(float x, float alpha, float beta) {                                           \
    return name(x);                                                                                \
  }

BUILT_IN_CURVE(floor)
BUILT_IN_CURVE(ceil)
BUILT_IN_CURVE(sqrt)
BUILT_IN_CURVE(exp)
BUILT_IN_CURVE(expm1)
BUILT_IN_CURVE(log)
BUILT_IN_CURVE(log1p)
BUILT_IN_CURVE(erf)
BUILT_IN_CURVE(sin)
BUILT_IN_CURVE(cos)
BUILT_IN_CURVE(tan)
BUILT_IN_CURVE(asin)
BUILT_IN_CURVE(acos)
BUILT_IN_CURVE(atan)
BUILT_IN_CURVE(sinh)
BUILT_IN_CURVE(cosh)
BUILT_IN_CURVE(tanh)
BUILT_IN_CURVE(asinh)
BUILT_IN_CURVE(acosh)
BUILT_IN_CURVE(atanh)
CURVE(identity, x)
CURVE(abs, fabs(x))
CURVE(neg, -x)
CURVE(sign, x > 0 ? 1.0f : x < 0 ? -1.0f : x)
CURVE(round, rint(x))
CURVE(rsqrt, 1 / sqrt(x))
CURVE(reciprocal, 1 / x)
CURVE(relu, x < 0 ? 0.0f : x)
CURVE(clip, clipped(x, alpha, beta))
CURVE(affine, beta + x * alpha)
CURVE(leaky_relu, x < 0 ? alpha * x : x)
CURVE(sigmoid, logistic(x))
CURVE(hard_sigmoid, clipped(beta + x * alpha, 0, 1))
CURVE(hard_swish, clipped(x / 6 + 0.5f, 0, 1) * x)
CURVE(elu, (x < 0 ? alpha * expm1(x) : x) * beta)
CURVE(silu, logistic(x) * x)
CURVE(gelu, 0.5f * x * erfc(-x * M_SQRT1_2_F))
CURVE(gelu_tanh, logistic(1.5957691216f * (x + 0.044715f * x * x * x)) * x)
CURVE(softplus, soft_ramp(x))
CURVE(softsign, x / (1 + fabs(x)))
CURVE(mish, tanh(soft_ramp(x)) * x)
CURVE(scaled_hard_swish, clipped(x / 6 + 0.5f, 0, 1) * x * alpha + beta)
CURVE(scaled_tanh, tanh(x * beta) * alpha)
CURVE(threshold, x > alpha ? x : 0.0f)
