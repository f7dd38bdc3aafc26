// A sum takes some thirty cycles to become a byte. Several rows pass each stage together, since a
// CPU's scheduler holds too few waiting instructions to overlap them by itself.
#include "kernels/cpu/integer/requantize.h"

#include "kernels/cpu/vector/fixed.h"

#define BATCH_ROWS (LANES > 4 ? SPARE_SUM_ROWS + 1 : 2)
#define BATCH_VECTORS (BATCH_ROWS * GROUP_VECTORS)
// Where a group is one vector, a batch may instead be fewer rows of two or four groups.
#define MOST_FOLDS (LANES == GROUP ? 2 : 0)
#define COLUMN_VECTORS (GROUP_VECTORS << MOST_FOLDS)

// The generic stages go lane by lane, and unrolling them would double this file's code.
#if defined(BUILD_GENERIC)
#define UNROLL_STAGE
#else
#define UNROLL_STAGE UNROLL
#endif

// Sets each of an array's vectors; `i` counts them, and `part` is the place in `Columns`.
#define STAGE(array, value)                                                                        \
  UNROLL_STAGE for (ptrdiff_t i = 0; i < BATCH_VECTORS; i++) {                                     \
    const ptrdiff_t part = i % COLUMN_VECTORS;                                                     \
    (void)part;                                                                                    \
    (array)[i] = (value);                                                                          \
    PIN((array)[i]);                                                                               \
  }

// Where a batch's vector lies, if its rows are halved and its columns doubled `folds` times.
INLINE ptrdiff_t place(int folds, ptrdiff_t i, int64_t stride) {
  ptrdiff_t row = i / GROUP_VECTORS >> folds;
  return row * stride + (i - (row << folds) * GROUP_VECTORS) * LANES;
}

// The rounded number, or any that lies beyond the same limit. NaN gives the lower one.
INLINE IntVector round_roughly(ByteResult result, bool fits_32_bits, Vector value) {
  (void)fits_32_bits;
#if defined(BUILD_NEON)
  if (!fits_32_bits)
    value = vmaxnmq_f32(value, vector_splat((float)result.low));
  return result.half_away ? vcvtaq_s32_f32(value) : vcvtnq_s32_f32(value);
#elif defined(BUILD_AVX2) || defined(BUILD_AVX512)
  value = fits_32_bits ? value : vector_at_most(value, vector_splat((float)result.high));
  if (result.half_away)
    value += vector_with_sign(vector_splat(0x1.fffffep-2F), value);
#if defined(BUILD_AVX2)
  return (IntVector)(result.half_away ? _mm256_cvttps_epi32(value) : _mm256_cvtps_epi32(value));
#else
  return (IntVector)(result.half_away ? _mm512_cvttps_epi32(value) : _mm512_cvtps_epi32(value));
#endif
#else
  result.zero_point = 0;
  return result_round(result, value);
#endif
}

// A result's zero point and limits as unsigned bytes, to which narrowing saturates.
typedef struct {
  uint8_t flip, low, high;
  int16_t zero_point;
} Unsigned;

INLINE Unsigned as_unsigned(ByteResult result) {
  uint8_t flip = result.zero_point + result.low < 0 ? SIGNED_FLIP : 0;
  int16_t zero_point = (int16_t)(result.zero_point + flip);
  return (Unsigned){flip, (uint8_t)(result.low + zero_point), (uint8_t)(result.high + zero_point),
                    zero_point};
}

// Each `store_batch` clips whole numbers, adds the zero point, and stores them.
#if defined(BUILD_AVX512)
INLINE void store_batch(ByteResult given, bool is_clipped, int folds, const IntVector *numbers,
                        uint8_t *target, int64_t stride) {
  Unsigned result = as_unsigned(given);
  __m512i pairs[2];
  UNROLL
  for (ptrdiff_t i = 0; i < 2; i++)
    pairs[i] =
        _mm512_adds_epi16(_mm512_packs_epi32((__m512i)numbers[2 * i], (__m512i)numbers[2 * i + 1]),
                          _mm512_set1_epi16(result.zero_point));
  __m512i bytes = _mm512_packus_epi16(pairs[0], pairs[1]);
  bytes = _mm512_max_epu8(bytes, _mm512_set1_epi8((char)result.low));
  bytes = is_clipped ? bytes : _mm512_min_epu8(bytes, _mm512_set1_epi8((char)result.high));
  bytes = _mm512_permutexvar_epi32(
      _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15),
      bytes ^ _mm512_set1_epi8((char)result.flip));
  if (folds == 2) {
    _mm512_storeu_si512(target, bytes);
  } else if (folds == 1) {
    _mm256_storeu_si256((__m256i *)target, _mm512_castsi512_si256(bytes));
    _mm256_storeu_si256((__m256i *)(target + stride), _mm512_extracti64x4_epi64(bytes, 1));
  } else {
    _mm_storeu_si128((__m128i *)target, _mm512_castsi512_si128(bytes));
    _mm_storeu_si128((__m128i *)(target + stride), _mm512_extracti32x4_epi32(bytes, 1));
    _mm_storeu_si128((__m128i *)(target + 2 * stride), _mm512_extracti32x4_epi32(bytes, 2));
    _mm_storeu_si128((__m128i *)(target + 3 * stride), _mm512_extracti32x4_epi32(bytes, 3));
  }
}
#elif defined(BUILD_AVX2)
INLINE void store_batch(ByteResult given, bool is_clipped, int folds, const IntVector *numbers,
                        uint8_t *target, int64_t stride) {
  (void)folds;
  Unsigned result = as_unsigned(given);
  __m256i rows[BATCH_ROWS];
  UNROLL
  for (ptrdiff_t row = 0; row < BATCH_ROWS; row++)
    rows[row] = _mm256_adds_epi16(
        _mm256_packs_epi32((__m256i)numbers[2 * row], (__m256i)numbers[2 * row + 1]),
        _mm256_set1_epi16(result.zero_point));
  UNROLL
  for (int row = 0; row < BATCH_ROWS; row += 2) {
    __m256i bytes = _mm256_packus_epi16(rows[row], rows[row + 1]);
    bytes = _mm256_max_epu8(bytes, _mm256_set1_epi8((char)result.low));
    bytes = is_clipped ? bytes : _mm256_min_epu8(bytes, _mm256_set1_epi8((char)result.high));
    bytes ^= _mm256_set1_epi8((char)result.flip);
    __m128i first = _mm256_castsi256_si128(bytes);
    __m128i second = _mm256_extracti128_si256(bytes, 1);
    bytes_store(target + row * stride, (ByteVector)_mm_unpacklo_epi32(first, second), GROUP);
    bytes_store(target + (row + 1) * stride, (ByteVector)_mm_unpackhi_epi32(first, second), GROUP);
  }
}
#else
INLINE void store_batch(ByteResult given, bool is_clipped, int folds, const IntVector *numbers,
                        uint8_t *target, int64_t stride) {
  (void)is_clipped;
  UNROLL
  for (ptrdiff_t i = 0; i < BATCH_VECTORS; i += GROUP_VECTORS, numbers += GROUP_VECTORS) {
#if defined(BUILD_NEON)
    Unsigned result = as_unsigned(given);
    int16x8_t zeros = vdupq_n_s16(result.zero_point);
    int16x8_t first = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(numbers[0]), numbers[1]), zeros);
    int16x8_t second = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(numbers[2]), numbers[3]), zeros);
    ByteVector bytes = vqmovun_high_s16(vqmovun_s16(first), second);
    bytes =
        vminq_u8(vmaxq_u8(bytes, vdupq_n_u8(result.low)), vdupq_n_u8(result.high)) ^ result.flip;
#else
    Words words;
    FOR_EACH_PART(part)
      words.parts[part] =
          (is_clipped ? numbers[part] : ints_clamp(numbers[part], given.low, given.high)) +
          given.zero_point;
    ByteVector bytes = bytes_narrow(words);
#endif
    bytes_store(target + place(folds, i, stride), bytes, GROUP);
  }
}
#endif

// `result_round` without a zero point, as a float.
INLINE Vector round_product(ByteResult product, Vector value) {
#if defined(BUILD_AVX2) || defined(BUILD_AVX512)
  if (!product.half_away)
    return vector_at_most(vector_splat((float)product.high),
                          vector_at_least(vector_splat((float)product.low), value)) +
           FLOAT_ROUNDER - FLOAT_ROUNDER;
#endif
  product.zero_point = 0;
  return ints_to_floats(result_round(product, value));
}

INLINE Vector residual_value(ByteTerm term, const uint8_t *bytes, ptrdiff_t part) {
#if defined(BUILD_AVX2) || defined(BUILD_AVX512)
#if defined(BUILD_AVX2)
  IntVector lanes =
      (IntVector)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(bytes + part * LANES)));
#else
  IntVector lanes = bytes_widen(bytes_load(bytes, GROUP)).parts[part];
#endif
  // The byte becomes the low bits of a float.
  Vector raised = (Vector)(lanes ^ ((IntVector)vector_splat(0x1p23F) | term.flip));
  return (raised - (0x1p23F + (float)term.zero_point)) * term.scale;
#else
  return term_value(term, bytes_widen(bytes_load(bytes, GROUP) ^ term.flip).parts[part]);
#endif
}

// What a strip's columns have in each row.
typedef struct {
  IntVector offsets[COLUMN_VECTORS];
  Vector scales[COLUMN_VECTORS];
  FixedScale fixed[COLUMN_VECTORS];
  ShrinkingScale shrinking[COLUMN_VECTORS];
} Columns;

// Whole batches of whole groups.
typedef struct {
  const int32_t *sums;
  const uint8_t *residual;
  uint8_t *target;
  int64_t count, sums_stride, residual_stride, target_stride;
  int folds;
} Rows;

typedef enum {
  SCALE_BOUNDED, // halves round to even, and no value passes 32 bits
  SCALE_HALF_EVEN,
  SCALE_HALF_AWAY,
  SCALE_FIXED,
  SCALE_SHRINKING
} Scaling;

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
  result.half_away = product.half_away = scaling > SCALE_HALF_EVEN;
  const ByteTerm term = epilogue->residual_term;
  const float product_scale = epilogue->product_scale;
  IntVector offsets[COLUMN_VECTORS];
  Vector scales[COLUMN_VECTORS];
  UNROLL
  for (int i = 0; i < COLUMN_VECTORS; i++) {
    offsets[i] = columns->offsets[i];
    scales[i] = columns->scales[i];
  }
  const bool is_fixed = scaling >= SCALE_FIXED;
  const int folds = MOST_FOLDS ? rows.folds : 0;
  for (int64_t row = 0; row < rows.count; row += BATCH_ROWS >> folds) {
    IntVector numbers[BATCH_VECTORS];
    Vector values[BATCH_VECTORS] = {0};
    const int32_t *sums = rows.sums + row * rows.sums_stride;
    STAGE(numbers, ints_add(ints_load(sums + place(folds, i, rows.sums_stride)), offsets[part]))
    if (is_fixed) {
      scale_fixed(scaling, columns, product.low < 0, numbers);
    } else {
      STAGE(values, ints_to_floats(numbers[i]))
      STAGE(values, values[i] * scales[part])
    }
    if (has_residual) {
      const uint8_t *residual = rows.residual + row * rows.residual_stride;
      STAGE(values, is_fixed ? ints_to_floats(ints_clamp(numbers[i], product.low, product.high))
                             : round_product(product, values[i]))
      STAGE(values, values[i] * product_scale)
      STAGE(values, values[i] + residual_value(term,
                                               residual + place(folds, i - i % GROUP_VECTORS,
                                                                rows.residual_stride),
                                               i % GROUP_VECTORS))
    }
    if (has_residual || !is_fixed) {
      STAGE(numbers, round_roughly(result, scaling == SCALE_BOUNDED, values[i]))
    }
    store_batch(result, scaling != SCALE_BOUNDED && (has_residual || !is_fixed), folds, numbers,
                rows.target + row * rows.target_stride, rows.target_stride);
  }
}

static void requantize_rows(Scaling scaling, const IntegerEpilogue *epilogue,
                            const Columns *columns, const Rows *rows) {
  if (scaling == SCALE_BOUNDED && !rows->residual)
    requantize(SCALE_BOUNDED, false, epilogue, columns, *rows);
  else if (scaling == SCALE_BOUNDED)
    requantize(SCALE_BOUNDED, true, epilogue, columns, *rows);
  else if (scaling == SCALE_SHRINKING && !rows->residual)
    requantize(SCALE_SHRINKING, false, epilogue, columns, *rows);
  else if (scaling == SCALE_SHRINKING)
    requantize(SCALE_SHRINKING, true, epilogue, columns, *rows);
  else
    requantize(scaling == SCALE_FIXED       ? SCALE_FIXED
               : scaling == SCALE_HALF_AWAY ? SCALE_HALF_AWAY
                                            : SCALE_HALF_EVEN,
               rows->residual, epilogue, columns, *rows);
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

INLINE Scaling read_columns(const IntegerBlock *block, const IntegerSums *sums, int64_t first,
                            int folds, Columns *columns) {
  const IntegerEpilogue *epilogue = block->epilogue;
  int32_t zero_point = windows_zero_point(block->input, 0) - sums->input_offset;
  UNROLL
  for (int i = 0; i < COLUMN_VECTORS; i++) {
    int64_t within = first + place(folds, i, 0);
    int64_t column = block->column + within;
    columns->offsets[i] = ints_load(epilogue->bias + column);
    if (sums->column_sums && zero_point)
      columns->offsets[i] = ints_add(
          columns->offsets[i], ints_times(ints_load(sums->column_sums + within), -zero_point));
    columns->scales[i] = vector_load(epilogue->scales + column);
  }
  if (!epilogue->multipliers)
    return epilogue->bytes.half_away ? SCALE_HALF_AWAY
           : epilogue->is_bounded    ? SCALE_BOUNDED
                                     : SCALE_HALF_EVEN;
  IntVector grows = {0};
  for (int i = 0; i < COLUMN_VECTORS; i++) {
    int64_t column = block->column + first + place(folds, i, 0);
    IntVector multipliers = ints_load(epilogue->multipliers + column);
    IntVector shifts = ints_load(epilogue->shifts + column);
    columns->fixed[i] = fixed_scale(multipliers, shifts);
    columns->shrinking[i] = shrinking_scale(multipliers, shifts);
    grows |= shifts >= 0;
  }
  return vector_any(grows) ? SCALE_FIXED : SCALE_SHRINKING;
}

// The rows' last one, as a batch that repeats it.
INLINE Rows last_row(Rows rows) {
  int64_t last = rows.count - 1;
  return (Rows){rows.sums + last * rows.sums_stride,
                rows.residual ? rows.residual + last * rows.residual_stride : NULL,
                rows.target + last * rows.target_stride, 1, .folds = rows.folds};
}

void ISA_NAME(integer_requantize)(const IntegerBlock *block, const IntegerSums *sums) {
  const IntegerEpilogue *epilogue = block->epilogue;
  for (int64_t first = 0; first < block->columns;) {
    int64_t width = block->columns - first;
    int folds = MOST_FOLDS ? (width >= 2L * GROUP) + (width >= 4L * GROUP) : 0;
    Columns columns;
    Scaling scaling = read_columns(block, sums, first, folds, &columns);
    int64_t column = block->column + first;
    int64_t whole = width < GROUP ? 0 : block->rows & -(BATCH_ROWS >> folds);
    Rows rows = {
        sums->data + first,
        epilogue->residual ? epilogue->residual + block->row * epilogue->residual_stride + column
                           : NULL,
        (uint8_t *)epilogue->result + block->row * epilogue->result_stride + column,
        whole,
        sums->stride,
        epilogue->residual_stride,
        epilogue->result_stride,
        folds,
    };
    if (whole)
      requantize_rows(scaling, epilogue, &columns, &rows);
    rows.count = block->rows;
    if (width >= GROUP && whole + 1 == rows.count) {
      rows = last_row(rows);
      requantize_rows(scaling, epilogue, &columns, &rows);
    } else if (whole < rows.count) {
      requantize_buffered(scaling, epilogue, &columns, rows, whole, width);
    }
    first += GROUP << folds;
  }
}
