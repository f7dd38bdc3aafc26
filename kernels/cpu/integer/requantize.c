// A sum takes some thirty cycles to become a byte. Several rows pass each stage together, since a
// CPU's scheduler holds too few waiting instructions to overlap them by itself.
#include "kernels/cpu/integer/requantize.h"

#include "kernels/cpu/vector/fixed.h"

#define BATCH_ROWS (LANES > 4 ? SPARE_SUM_ROWS + 1 : 2)
#define BATCH_VECTORS (BATCH_ROWS * GROUP_VECTORS)

// Keeps the compiler from moving the vector's work to a later stage.
#if defined(BUILD_AVX2) || defined(BUILD_AVX512)
#define PIN(vector) __asm__ volatile("" : "+v"(vector))
#else
#define PIN(vector) ((void)0)
#endif

// The generic stages go lane by lane, and unrolling them would double this file's code.
#if defined(BUILD_GENERIC)
#define UNROLL_STAGE
#else
#define UNROLL_STAGE UNROLL
#endif

// Sets each of an array's vectors; `i` counts them, and `part` is the place in the row.
#define STAGE(array, value)                                                                        \
  UNROLL_STAGE for (ptrdiff_t i = 0; i < BATCH_VECTORS; i++) {                                     \
    const ptrdiff_t part = i % GROUP_VECTORS;                                                      \
    (void)part;                                                                                    \
    (array)[i] = (value);                                                                          \
    PIN((array)[i]);                                                                               \
  }

// The rounded number, or any that lies beyond the same limit. NaN gives the lower one.
INLINE IntVector round_roughly(ByteResult result, Vector value) {
#if defined(BUILD_NEON)
  value = vmaxnmq_f32(value, vector_splat((float)result.low));
  return result.half_away ? vcvtaq_s32_f32(value) : vcvtnq_s32_f32(value);
#elif defined(BUILD_AVX2)
  value = vector_at_most(value, vector_splat((float)result.high));
  if (result.half_away)
    return (IntVector)_mm256_cvttps_epi32(value +
                                          vector_with_sign(vector_splat(0x1.fffffep-2F), value));
  return (IntVector)_mm256_cvtps_epi32(value);
#else
  result.zero_point = 0;
  return result_round(result, value);
#endif
}

// Clips whole numbers, adds the zero point, and stores a batch of rows.
INLINE void store_batch(ByteResult result, bool is_clipped, const IntVector *numbers,
                        uint8_t *target, int64_t stride) {
  (void)is_clipped;
#if defined(BUILD_AVX2) || defined(BUILD_NEON)
  // Narrowing saturates to unsigned bytes.
  uint8_t flip = result.zero_point + result.low < 0 ? SIGNED_FLIP : 0;
  int16_t zero_point = (int16_t)(result.zero_point + flip);
  uint8_t low = (uint8_t)(result.low + zero_point);
  uint8_t high = (uint8_t)(result.high + zero_point);
#endif
#if defined(BUILD_AVX2)
  __m256i rows[BATCH_ROWS];
  UNROLL
  for (ptrdiff_t row = 0; row < BATCH_ROWS; row++)
    rows[row] = _mm256_adds_epi16(
        _mm256_packs_epi32((__m256i)numbers[2 * row], (__m256i)numbers[2 * row + 1]),
        _mm256_set1_epi16(zero_point));
  UNROLL
  for (int row = 0; row < BATCH_ROWS; row += 2) {
    __m256i bytes = _mm256_packus_epi16(rows[row], rows[row + 1]);
    bytes = _mm256_max_epu8(bytes, _mm256_set1_epi8((char)low));
    bytes = is_clipped ? bytes : _mm256_min_epu8(bytes, _mm256_set1_epi8((char)high));
    bytes ^= _mm256_set1_epi8((char)flip);
    __m128i first = _mm256_castsi256_si128(bytes);
    __m128i second = _mm256_extracti128_si256(bytes, 1);
    bytes_store(target + row * stride, (ByteVector)_mm_unpacklo_epi32(first, second), GROUP);
    bytes_store(target + (row + 1) * stride, (ByteVector)_mm_unpackhi_epi32(first, second), GROUP);
  }
#else
  UNROLL
  for (int row = 0; row < BATCH_ROWS; row++, numbers += GROUP_VECTORS) {
#if defined(BUILD_NEON)
    int16x8_t zeros = vdupq_n_s16(zero_point);
    int16x8_t first = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(numbers[0]), numbers[1]), zeros);
    int16x8_t second = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(numbers[2]), numbers[3]), zeros);
    ByteVector bytes = vqmovun_high_s16(vqmovun_s16(first), second);
    bytes = vminq_u8(vmaxq_u8(bytes, vdupq_n_u8(low)), vdupq_n_u8(high)) ^ flip;
#else
    Words words;
    FOR_EACH_PART(part)
      words.parts[part] =
          (is_clipped ? numbers[part] : ints_clamp(numbers[part], result.low, result.high)) +
          result.zero_point;
    ByteVector bytes = bytes_narrow(words);
#endif
    bytes_store(target + row * stride, bytes, GROUP);
  }
#endif
}

INLINE Vector residual_value(ByteTerm term, const uint8_t *bytes, ptrdiff_t part) {
#if defined(BUILD_AVX2)
  // The byte becomes the low bits of a float.
  IntVector lanes =
      (IntVector)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(bytes + part * LANES)));
  Vector raised = (Vector)(lanes ^ ((IntVector)vector_splat(0x1p23F) | term.flip));
  return (raised - (0x1p23F + (float)term.zero_point)) * term.scale;
#else
  return term_value(term, bytes_widen(bytes_load(bytes, GROUP) ^ term.flip).parts[part]);
#endif
}

// What a strip's columns have in each row.
typedef struct {
  Words offsets;
  Vector scales[GROUP_VECTORS];
  FixedScale fixed[GROUP_VECTORS];
  ShrinkingScale shrinking[GROUP_VECTORS];
} Columns;

// Whole batches of whole groups.
typedef struct {
  const int32_t *sums;
  const uint8_t *residual;
  uint8_t *target;
  int64_t count, sums_stride, residual_stride, target_stride;
} Rows;

typedef enum { SCALE_HALF_EVEN, SCALE_HALF_AWAY, SCALE_FIXED, SCALE_SHRINKING } Scaling;

INLINE void scale_fixed(Scaling scaling, const Columns *columns, bool has_negatives,
                        IntVector *numbers) {
  if (scaling == SCALE_FIXED) {
    STAGE(numbers, multiply_fixed(numbers[i], &columns->fixed[part]))
  } else if (has_negatives) {
    STAGE(numbers, multiply_shrinking(numbers[i], &columns->shrinking[part], true))
  } else {
    STAGE(numbers, multiply_shrinking(numbers[i], &columns->shrinking[part], false))
  }
}

INLINE void requantize(Scaling scaling, bool has_residual, const IntegerEpilogue *epilogue,
                       const Columns *columns, Rows rows) {
  ByteResult result = epilogue->bytes;
  ByteResult product = has_residual ? epilogue->product : result;
  result.half_away = product.half_away = scaling != SCALE_HALF_EVEN;
  product.zero_point = 0;
  const ByteTerm term = epilogue->residual_term;
  const float product_scale = epilogue->product_scale;
  const Words offsets = columns->offsets;
  const bool is_fixed = scaling >= SCALE_FIXED;
  for (int64_t row = 0; row < rows.count; row += BATCH_ROWS) {
    IntVector numbers[BATCH_VECTORS];
    Vector values[BATCH_VECTORS];
    const int32_t *sums = rows.sums + row * rows.sums_stride;
    STAGE(numbers, ints_add(ints_load(sums + i / GROUP_VECTORS * rows.sums_stride + part * LANES),
                            offsets.parts[part]))
    if (is_fixed) {
      scale_fixed(scaling, columns, product.low < 0, numbers);
    } else {
      STAGE(values, ints_to_floats(numbers[i]))
      STAGE(values, values[i] * columns->scales[part])
    }
    if (has_residual) {
      const uint8_t *residual = rows.residual + row * rows.residual_stride;
      STAGE(numbers, is_fixed ? ints_clamp(numbers[i], product.low, product.high)
                              : result_round(product, values[i]))
      STAGE(values, ints_to_floats(numbers[i]) * product_scale)
      STAGE(values,
            values[i] +
                residual_value(term, residual + i / GROUP_VECTORS * rows.residual_stride, part))
    }
    if (has_residual || !is_fixed) {
      STAGE(numbers, round_roughly(result, values[i]))
    }
    store_batch(result, has_residual || !is_fixed, numbers, rows.target + row * rows.target_stride,
                rows.target_stride);
  }
}

static void requantize_rows(Scaling scaling, const IntegerEpilogue *epilogue,
                            const Columns *columns, const Rows *rows) {
  if (scaling == SCALE_HALF_EVEN && !rows->residual)
    requantize(SCALE_HALF_EVEN, false, epilogue, columns, *rows);
  else if (scaling == SCALE_HALF_EVEN)
    requantize(SCALE_HALF_EVEN, true, epilogue, columns, *rows);
  else if (scaling == SCALE_SHRINKING && !rows->residual)
    requantize(SCALE_SHRINKING, false, epilogue, columns, *rows);
  else if (scaling == SCALE_SHRINKING)
    requantize(SCALE_SHRINKING, true, epilogue, columns, *rows);
  else
    requantize(scaling == SCALE_FIXED ? SCALE_FIXED : SCALE_HALF_AWAY, rows->residual, epilogue,
               columns, *rows);
}

#define BUFFERED_ROWS 32

// For what is no whole batch, or no whole group.
static void requantize_buffered(Scaling scaling, const IntegerEpilogue *epilogue,
                                const Columns *columns, Rows rows, int64_t first, int64_t width) {
  ByteVector buffer[BUFFERED_ROWS];
  for (; first < rows.count; first += BUFFERED_ROWS) {
    int64_t count = min_int(rows.count - first, BUFFERED_ROWS);
    for (int64_t row = 0; rows.residual && row < count; row++)
      buffer[row] = bytes_load(rows.residual + (first + row) * rows.residual_stride, width);
    requantize_rows(scaling, epilogue, columns,
                    &(Rows){rows.sums + first * rows.sums_stride,
                            rows.residual ? (const uint8_t *)buffer : NULL, (uint8_t *)buffer,
                            count, rows.sums_stride, GROUP, GROUP});
    for (int64_t row = 0; row < count; row++)
      bytes_store(rows.target + (first + row) * rows.target_stride, buffer[row], width);
  }
}

static Scaling read_scales(const IntegerEpilogue *epilogue, int64_t column, Columns *columns) {
  if (!epilogue->multipliers) {
    FOR_EACH_PART(part)
      columns->scales[part] = vector_load(epilogue->scales + column + (ptrdiff_t)part * LANES);
    return epilogue->bytes.half_away ? SCALE_HALF_AWAY : SCALE_HALF_EVEN;
  }
  IntVector grows = {0};
  FOR_EACH_PART(part) {
    IntVector multipliers = ints_load(epilogue->multipliers + column + (ptrdiff_t)part * LANES);
    IntVector shifts = ints_load(epilogue->shifts + column + (ptrdiff_t)part * LANES);
    columns->fixed[part] = fixed_scale(multipliers, shifts);
    columns->shrinking[part] = shrinking_scale(multipliers, shifts);
    grows |= shifts >= 0;
  }
  return vector_any(grows) ? SCALE_FIXED : SCALE_SHRINKING;
}

void ISA_NAME(integer_requantize)(const IntegerBlock *block, const int32_t *sums, int64_t stride,
                                  const Words *offsets) {
  const IntegerEpilogue *epilogue = block->epilogue;
  Columns columns;
  FOR_EACH_PART(part)
    columns.offsets.parts[part] = ints_add(
        offsets->parts[part], ints_load(epilogue->bias + block->column + (ptrdiff_t)part * LANES));
  Scaling scaling = read_scales(epilogue, block->column, &columns);
  int64_t whole = block->columns < GROUP ? 0 : block->rows / BATCH_ROWS * BATCH_ROWS;
  Rows rows = {
      sums,
      epilogue->residual
          ? epilogue->residual + block->row * epilogue->residual_stride + block->column
          : NULL,
      (uint8_t *)epilogue->result + block->row * epilogue->result_stride + block->column,
      whole,
      stride,
      epilogue->residual_stride,
      epilogue->result_stride,
  };
  if (whole)
    requantize_rows(scaling, epilogue, &columns, &rows);
  rows.count = block->rows;
  if (whole < rows.count)
    requantize_buffered(scaling, epilogue, &columns, rows, whole, block->columns);
}
