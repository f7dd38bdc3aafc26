#include "kernels/cpu/elementwise/activation.h"

#include "kernels/cpu/vector/rare_math.h"

INLINE Vector evaluate(CurveKind kind, Vector x, float alpha, float beta) {
  // clang-format off
  switch (kind) {
  case CURVE_IDENTITY: break;
  case CURVE_CLIP: return vector_clamp(x, alpha, beta);
  case CURVE_AFFINE: return x * alpha + beta;
  case CURVE_ABS: return vector_abs(x);
  case CURVE_NEG: return -x;
  case CURVE_SIGN: return vector_select(vector_abs(x) > 0, vector_with_sign(vector_splat(1), x), x);
  case CURVE_FLOOR: return vector_floor(x);
  case CURVE_CEIL: return vector_ceil(x);
  case CURVE_ROUND: return vector_round(x);
  case CURVE_SQRT: return vector_sqrt(x);
  case CURVE_RSQRT: return 1 / vector_sqrt(x);
  case CURVE_RECIPROCAL: return 1 / x;
  case CURVE_EXP: return vector_exp(x);
  case CURVE_EXPM1: return vector_expm1(x);
  case CURVE_LOG: return vector_log(x);
  case CURVE_LOG1P: return vector_log1p(x);
  case CURVE_ERF: return vector_erf(x);
  case CURVE_SIN: return vector_sin(x);
  case CURVE_COS: return vector_cos(x);
  case CURVE_TAN: return vector_sin(x) / vector_cos(x);
  case CURVE_ASIN: return vector_asin(x);
  case CURVE_ACOS: return vector_acos(x);
  case CURVE_ATAN: return vector_atan2(x, vector_splat(1));
  case CURVE_SINH: return vector_sinh(x);
  case CURVE_COSH: return vector_cosh(x);
  case CURVE_TANH: return vector_tanh(x);
  case CURVE_ASINH: return vector_asinh(x);
  case CURVE_ACOSH: return vector_acosh(x);
  case CURVE_ATANH: return vector_atanh(x);
  case CURVE_LEAKY_RELU: return vector_select(x < 0, x * alpha, x);
  case CURVE_SIGMOID: return vector_sigmoid(x);
  case CURVE_HARD_SIGMOID: return vector_clamp(x * alpha + beta, 0, 1);
  case CURVE_HARD_SWISH: return x * (vector_clamp(x + 3, 0, 6) * (1.0F / 6));
  case CURVE_SCALED_HARD_SWISH: return x * (vector_clamp(x + 3, 0, 6) * (alpha / 6)) + beta;
  case CURVE_ELU: return beta * vector_select(x < 0, alpha * expm1_bounded(x), x);
  case CURVE_SILU: return vector_silu(x);
  case CURVE_GELU: return vector_gelu(x);
  case CURVE_GELU_TANH: return vector_gelu_tanh(x);
  case CURVE_SOFTPLUS: return vector_softplus(x);
  case CURVE_SOFTSIGN: return x / (1 + vector_abs(x));
  case CURVE_MISH: return vector_mish(x);
  case CURVE_SCALED_TANH: return alpha * vector_tanh(x * beta);
  case CURVE_THRESHOLD: return (Vector)((IntVector)x & (x > alpha));
  }
  // clang-format on
  return x;
}

typedef struct Rows {
  const float *source;
  float *target;
  int64_t rows, count, stride;
} Rows;

// Does the whole vectors of each row. gelu's chain of operations is too long for the core to
// overlap several, so a batch of vectors goes through its first half, and then through its second.
static void map_whole_gelu_vectors(Rows rows) {
  enum { BATCH = 32 };
  int64_t vectors = rows.count / LANES;
  int64_t across = clamp_int(vectors, 1, BATCH);
  for (int64_t top = 0; top < rows.rows; top += BATCH / across) {
    int64_t bottom = min_int(top + BATCH / across, rows.rows);
    for (int64_t left = 0; left < vectors; left += across) {
      int64_t end = min_int(left + across, vectors) * LANES;
      Vector exponents[BATCH];
      Vector *exponent = exponents;
      for (int64_t row = top; row < bottom; row++)
        for (int64_t i = left * LANES; i < end; i += LANES)
          *exponent++ = normal_tail_exponent(vector_load(rows.source + row * rows.stride + i));
      exponent = exponents;
      for (int64_t row = top; row < bottom; row++)
        for (int64_t i = left * LANES; i < end; i += LANES)
          vector_store(
              rows.target + row * rows.stride + i,
              gelu_from_exponent(vector_load(rows.source + row * rows.stride + i), *exponent++));
    }
  }
}

// Whether one copy of the function's code is to do: it is seldom used, or space counts most.
INLINE bool is_kept_short(CurveKind kind) {
#if defined(BUILD_GENERIC)
  return kind != CURVE_CLIP;
#else
  return kind == CURVE_TAN || kind == CURVE_ASIN || kind == CURVE_ACOS || kind == CURVE_ATAN ||
         kind == CURVE_SINH || kind == CURVE_COSH || kind == CURVE_ASINH || kind == CURVE_ACOSH ||
         kind == CURVE_ATANH || kind == CURVE_EXPM1 || kind == CURVE_LOG1P;
#endif
}

// Two vectors at a time, since one function's chain of operations leaves the core half idle.
INLINE void map_rows(CurveKind kind, const Curve *curve, Rows rows) {
  float alpha = curve->alpha;
  float beta = curve->beta;
  if (kind == CURVE_GELU)
    map_whole_gelu_vectors(rows);
  for (int64_t row = 0; row < rows.rows; row++) {
    const float *source = rows.source + row * rows.stride;
    float *target = rows.target + row * rows.stride;
    int64_t i = kind == CURVE_GELU ? rows.count / LANES * LANES : 0;
    for (; !is_kept_short(kind) && i + 2 * LANES <= rows.count; i += 2 * LANES) {
      Vector first = evaluate(kind, vector_load(source + i), alpha, beta);
      Vector second = evaluate(kind, vector_load(source + i + LANES), alpha, beta);
      vector_store(target + i, first);
      vector_store(target + i + LANES, second);
    }
    for (; i < rows.count; i += LANES) {
      int part = (int)min_int(rows.count - i, LANES);
      Vector result = evaluate(kind, vector_load_some(source + i, part), alpha, beta);
      vector_store_some(target + i, result, part);
    }
  }
}

#define DEFINE_MAP(id)                                                                             \
  static void map_##id(const Curve *curve, const Rows *rows) {                                     \
    map_rows(CURVE_##id, curve, *rows);                                                            \
  }
CURVES(DEFINE_MAP)

#define MAP_ADDRESS(id) map_##id,
static void (*const maps[])(const Curve *, const Rows *) = {CURVES(MAP_ADDRESS)};

static void apply(const Curve *curve, const float *source, float *target, int64_t count) {
  if (curve->kind != CURVE_IDENTITY || source != target)
    maps[curve->kind](curve, &(Rows){source, target, 1, count, 0});
}

static void apply_rows(const Curve *curve, float *data, int64_t rows, int64_t count,
                       int64_t stride) {
  if (count == stride)
    apply(curve, data, data, rows * count);
  else if (curve->kind != CURVE_IDENTITY)
    maps[curve->kind](curve, &(Rows){data, data, rows, count, stride});
}

const ActivationKernels ISA_NAME(activation_kernels) = {apply, apply_rows};
