#include "kernels/cpu/integer/tile.h"

typedef IntVector Sums[TALLEST_TILE][TILE_VECTORS];

INLINE void prefetch_epilogue(IntegerTile *tile, int64_t rows) {
  if (tile->results.data)
    prefetch_rows(&tile->results, rows, true);
  if (tile->residual.data)
    prefetch_rows(&tile->residual, rows, false);
}

INLINE void store_sums(int rows, int vectors, Sums sums, const IntegerTile *tile) {
  int32_t *target = tile->sums;
  UNROLL
  for (int i = 0; i < rows * vectors; i++)
    ints_store(target + i / vectors * SUMS_STRIDE + (ptrdiff_t)(i % vectors) * LANES,
               sums[i / vectors][i % vectors]);
}

#if defined(BYTE_MATRIX)

// A vector holds eight steps of depth for two columns.
void ISA_NAME(integer_arrange)(const int8_t *packed, int64_t units, void *arranged) {
  int32x4_t *target = arranged;
  for (; units > 0; units -= 2, packed += 2 * STEP_BYTES)
    FOR_EACH_PART(part) {
      IntVector first = ints_load(packed + part * GROUP);
      IntVector second = units > 1 ? ints_load(packed + STEP_BYTES + part * GROUP) : (IntVector){0};
      *target++ = vzip1q_s32(first, second);
      *target++ = vzip2q_s32(first, second);
    }
}

// Each sum vector is two rows of two columns. An odd last row is done twice.
INLINE void multiply_tile(int rows, int vectors, IntegerTile *tile) {
  int32x4_t sums[TILE_ROWS / 2][2 * TILE_VECTORS] = {0};
  const int8_t *input = (const int8_t *)tile->input;
  const int8_t *weights = tile->weights;
  const int8_t *ahead = tile->ahead;
  int64_t stride = tile->input_stride;
  for (int64_t left = tile->depth; left > 0; left -= 8, input += 8, weights += 2 * STEP_BYTES) {
    __builtin_prefetch(ahead += tile->ahead_step, 0, 2);
    int8x16_t pairs[TILE_ROWS / 2];
    UNROLL
    for (int row = 0; row < rows; row += 2)
      pairs[row / 2] = vcombine_s8(vld1_s8(input + row * stride),
                                   vld1_s8(input + (row + (row + 1 < rows)) * stride));
    UNROLL
    for (int i = 0; i < 2 * vectors; i++) {
      int8x16_t columns = vld1q_s8(weights + i * GROUP);
      UNROLL
      for (int row = 0; row < rows; row += 2)
        __asm__ volatile("smmla %0.4s, %1.16b, %2.16b"
                         : "+w"(sums[row / 2][i])
                         : "w"(pairs[row / 2]), "w"(columns));
    }
  }
  tile->ahead = ahead;
  UNROLL
  for (int row = 0; row < rows; row++) {
    UNROLL
    for (int i = 0; i < vectors; i++) {
      int64x2_t left = (int64x2_t)sums[row / 2][2 * i];
      int64x2_t right = (int64x2_t)sums[row / 2][2 * i + 1];
      ints_store(tile->sums + row * SUMS_STRIDE + i * LANES,
                 (IntVector)(row % 2 ? vzip2q_s64(left, right) : vzip1q_s64(left, right)));
    }
  }
}

#elif defined(BYTE_PAIRS)

void ISA_NAME(integer_arrange)(const int8_t *packed, int64_t units, void *arranged) {
  for (int64_t i = 0; i < units * STEP_BYTES; i += sizeof(IntVector))
    ints_store((char *)arranged + i, ints_load(packed + i) ^ (IntVector)_mm256_set1_epi8(INT8_MIN));
}

#define ONES 0x10001 // in both halves of a lane

static const IntVector ones = {ONES, ONES, ONES, ONES, ONES, ONES, ONES, ONES};

// These are in assembly for the same reason as `add_products`.
INLINE IntVector multiply_bytes(bool is_swapped, IntVector word, IntVector weights) {
  IntVector lanes;
  __asm__ volatile("vpmaddubsw %2, %1, %0"
                   : "=x"(lanes)
                   : "x"(is_swapped ? weights : word), "x"(is_swapped ? word : weights));
  return lanes;
}

INLINE IntVector add_lanes(IntVector lanes, IntVector more) {
  __asm__ volatile("vpaddw %1, %0, %0" : "+x"(lanes) : "x"(more));
  return lanes;
}

INLINE IntVector widen_lanes(IntVector lanes) {
  __asm__ volatile("vpmaddwd %1, %0, %0" : "+x"(lanes) : "m"(ones));
  return lanes;
}

INLINE IntVector add_sums(IntVector sums, IntVector more) {
  __asm__ volatile("vpaddd %1, %0, %0" : "+x"(sums) : "x"(more));
  return sums;
}

// The weights of `size` words stay in registers while the rows pass.
INLINE void add_words(int size, bool is_swapped, int rows, int vectors, Sums sums,
                      const uint8_t *input, int64_t stride, const char *weights) {
  IntVector columns[2 * TILE_VECTORS];
  UNROLL
  for (int i = 0; i < size * TILE_VECTORS; i++)
    columns[i] = ints_load(weights + i * sizeof(IntVector));
  UNROLL
  for (int row = 0; row < rows; row++) {
    IntVector lanes[2][TILE_VECTORS];
    UNROLL
    for (int step = 0; step < size; step++) {
      IntVector word = load_word(input + row * stride + (ptrdiff_t)step * DEPTH_UNIT);
      UNROLL
      for (int i = 0; i < vectors; i++)
        lanes[step][i] = multiply_bytes(is_swapped, word, columns[step * TILE_VECTORS + i]);
    }
    UNROLL
    for (int i = 0; i < vectors; i++)
      lanes[0][i] = widen_lanes(size > 1 ? add_lanes(lanes[0][i], lanes[1][i]) : lanes[0][i]);
    UNROLL
    for (int i = 0; i < vectors; i++)
      sums[row][i] = add_sums(sums[row][i], lanes[0][i]);
  }
}

// With four words to a sum, it is the rows' lanes that stay in registers.
INLINE void add_four_words(int rows, int vectors, Sums sums, const uint8_t *input, int64_t stride,
                           const char *weights) {
  Sums lanes;
  UNROLL
  for (ptrdiff_t step = 0; step < 4; step++) {
    IntVector columns[TILE_VECTORS];
    UNROLL
    for (int i = 0; i < vectors; i++)
      columns[i] = ints_load(weights + step * STEP_BYTES + i * sizeof(IntVector));
    UNROLL
    for (int row = 0; row < rows; row++) {
      IntVector word = load_word(input + row * stride + step * DEPTH_UNIT);
      IntVector more[TILE_VECTORS];
      UNROLL
      for (int i = 0; i < vectors; i++)
        more[i] = multiply_bytes(false, word, columns[i]);
      UNROLL
      for (int i = 0; i < vectors; i++)
        lanes[row][i] = step ? add_lanes(lanes[row][i], more[i]) : more[i];
    }
  }
  UNROLL
  for (int i = 0; i < rows * vectors; i++)
    sums[i / vectors][i % vectors] =
        add_sums(sums[i / vectors][i % vectors], widen_lanes(lanes[i / vectors][i % vectors]));
}

// After an odd number of units, zeros meet the bytes that follow the panel.
INLINE void multiply_pairs(int size, bool is_swapped, int rows, int vectors, IntegerTile *tile) {
  Sums sums = {0};
  UNROLL
  for (int i = 0; i < rows * vectors; i++)
    if (is_swapped)
      sums[i / vectors][i % vectors] = load_word(tile->row_starts + i / vectors);
  const uint8_t *input = tile->input;
  const char *weights = tile->weights;
  const uint8_t *end = input + tile->depth;
  int64_t stride = tile->input_stride;
  int64_t words = max_int(size, 2);
  prefetch_epilogue(tile, rows);
  do {
    UNROLL
    for (int64_t i = 0; i < words; i += 2)
      __builtin_prefetch(tile->ahead += tile->ahead_step, 0, 2);
    if (size == 4)
      add_four_words(rows, vectors, sums, input, stride, weights);
    else
      add_words(size, is_swapped, rows, vectors, sums, input, stride, weights);
    if (size == 1)
      add_words(1, is_swapped, rows, vectors, sums, input + DEPTH_UNIT, stride,
                weights + STEP_BYTES);
    weights += words * STEP_BYTES;
  } while ((input += words * DEPTH_UNIT) < end);
  store_sums(rows, vectors, sums, tile);
  tile->input += rows * stride;
  tile->sums += rows * SUMS_STRIDE;
  tile->row_starts += rows;
}

// The multiplications bound this tile, and a single row keeps them busy too.
INLINE void multiply_rows(int size, bool is_swapped, int vectors, IntegerTile *given,
                          int64_t rows) {
  IntegerTile tile = *given;
  int height = size == 4 ? 3 : TALLEST_TILE;
  for (; rows >= height; rows -= height)
    multiply_pairs(size, is_swapped, height, vectors, &tile);
  for (; rows > 0; rows--)
    multiply_pairs(size, is_swapped, 1, vectors, &tile);
  given->ahead = tile.ahead;
}

INLINE void multiply_columns(int vectors, IntegerTile *tile, int64_t rows) {
  if (tile->is_swapped && tile->summed_words == 2)
    multiply_rows(2, true, vectors, tile, rows);
  else if (tile->is_swapped)
    multiply_rows(1, true, vectors, tile, rows);
  else if (tile->summed_words == 4)
    multiply_rows(4, false, vectors, tile, rows);
  else if (tile->summed_words == 2)
    multiply_rows(2, false, vectors, tile, rows);
  else
    multiply_rows(1, false, vectors, tile, rows);
}

#else

// A step's lanes are pairs of 16-bit weights; on NEON, a vector has the first of its four pairs in
// its low half, and the second in its high half.
void ISA_NAME(integer_arrange)(const int8_t *packed, int64_t units, void *arranged) {
  int16_t *target = arranged;
  for (; units > 0; units--, packed += STEP_BYTES, target += STEP_BYTES) {
#if defined(BUILD_AVX2)
    const __m256i first = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 0, 1, 1, 4, 4, 5, 5, 8, 8, 9, 9, 12, 12, 13, 13));
    const __m256i second = _mm256_add_epi8(first, _mm256_set1_epi8(2));
    FOR_EACH_PART(part) {
      __m256i bytes = (__m256i)ints_load(packed + (ptrdiff_t)part * LANES * 4);
      __m256i *steps = (__m256i *)target + part;
      steps[0] = _mm256_srai_epi16(_mm256_shuffle_epi8(bytes, first), 8);
      steps[GROUP_VECTORS] = _mm256_srai_epi16(_mm256_shuffle_epi8(bytes, second), 8);
    }
#elif defined(BUILD_NEON)
    const uint8x16_t order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    FOR_EACH_PART(part) {
      int8x16_t bytes = vqtbl1q_s8(vld1q_s8(packed + part * GROUP), order);
      vst1q_s16(target + part * 8, vmovl_s8(vget_low_s8(bytes)));
      vst1q_s16(target + STEP_BYTES / 2 + part * 8, vmovl_high_s8(bytes));
    }
#else
    for (int i = 0; i < STEP_BYTES; i++)
      target[i % 4 / 2 * (STEP_BYTES / 2) + i / 4 * 2 + i % 2] = (int16_t)packed[i];
#endif
  }
}

#if HAS_ROW_TILE
#define ROW_AHEAD_BYTES 1024
// Products with half a byte neither saturate, nor overflow 16 bits within this many units.
#define NIBBLE_UNITS 8

#define NIBBLE_DEPTH ((int64_t)NIBBLE_UNITS * DEPTH_UNIT)
#define MOST_NIBBLE_RUNS 32

// The low and the high halves of NIBBLE_DEPTH bytes.
typedef __m256i Nibbles[2];

INLINE void split_nibbles(const Element *input, Nibbles nibbles) {
  const __m256i mask = _mm256_set1_epi8(0x0f);
  __m256i bytes = _mm256_packus_epi16((__m256i)ints_load(input), (__m256i)ints_load(input + 16));
  bytes = _mm256_permute4x64_epi64(bytes, 0xd8);
  nibbles[0] = bytes & mask;
  nibbles[1] = _mm256_srli_epi16(bytes, 4) & mask;
}

INLINE void add_nibble_products(Words *sums, const Nibbles nibbles, const char *weights) {
  __m256i shorts[2][GROUP_VECTORS] = {0};
  UNROLL
  for (ptrdiff_t unit = 0; unit < NIBBLE_UNITS; unit++, weights += STEP_BYTES) {
    __builtin_prefetch(weights + ROW_AHEAD_BYTES);
    __m256i columns[GROUP_VECTORS];
    FOR_EACH_PART(part) {
      columns[part] = (__m256i)ints_load(weights + part * sizeof(IntVector));
      __asm__("" : "+x"(columns[part])); // or it would be loaded for each half
    }
    UNROLL
    for (int half = 0; half < 2; half++) {
      __m256i word = (__m256i)load_word((const char *)&nibbles[half] + unit * DEPTH_UNIT);
      FOR_EACH_PART(part) {
        shorts[half][part] =
            _mm256_add_epi16(shorts[half][part], _mm256_maddubs_epi16(word, columns[part]));
        __asm__ volatile("" : "+x"(shorts[half][part]));
      }
    }
  }
  UNROLL
  for (int half = 0; half < 2; half++)
    FOR_EACH_PART(part)
      sums->parts[part] = ints_add(
          sums->parts[part],
          (IntVector)_mm256_madd_epi16(shorts[half][part], _mm256_set1_epi16(half ? 16 : 1)));
}

void ISA_NAME(integer_row_tile)(const IntegerTile *tile) {
  const __m256i even_pair = _mm256_set1_epi32(0x05040100);
  const __m256i odd_pair = _mm256_set1_epi32(0x07060302);
  const char *weights = tile->weights;
  Words sums = {0};
  int64_t k = 0;
  for (int64_t runs; (runs = min_int((tile->depth - k) / NIBBLE_DEPTH, MOST_NIBBLE_RUNS));) {
    Nibbles nibbles[MOST_NIBBLE_RUNS];
    for (int64_t run = 0; run < runs; run++, k += NIBBLE_DEPTH)
      split_nibbles(tile->input + k, nibbles[run]);
    for (int64_t run = 0; run < runs; run++, weights += NIBBLE_DEPTH * PANEL_WIDTH)
      add_nibble_products(&sums, nibbles[run], weights);
  }
  for (; k < tile->depth; k += DEPTH_UNIT, weights += STEP_BYTES) {
    int64_t unit;
    memcpy(&unit, tile->input + k, sizeof unit);
    __m256i even = _mm256_shuffle_epi8(_mm256_set1_epi64x(unit), even_pair);
    __m256i odd = _mm256_shuffle_epi8(_mm256_set1_epi64x(unit), odd_pair);
    FOR_EACH_PART(part) {
      __m256i bytes = (__m256i)ints_load(weights + part * sizeof(IntVector));
      __m256i low = _mm256_madd_epi16(_mm256_srai_epi16(_mm256_slli_epi16(bytes, 8), 8), even);
      __m256i high = _mm256_madd_epi16(_mm256_srai_epi16(bytes, 8), odd);
      sums.parts[part] = ints_add(sums.parts[part], (IntVector)_mm256_add_epi32(low, high));
    }
  }
  FOR_EACH_PART(part)
    ints_store(tile->sums + (ptrdiff_t)part * LANES, sums.parts[part]);
}
#endif

// Both multiplications come first: in the other order, Zen 3 sends more additions to their pipes.
INLINE void add_row_products(int vectors, IntVector *sums, IntVector word,
                             const IntVector *columns) {
#if defined(BUILD_AVX2) && !defined(BYTE_DOT)
  if (vectors == 2) {
    IntVector products;
    __asm__ volatile("vpmaddwd %4, %2, %3\n\tvpmaddwd %5, %2, %2\n\t"
                     "vpaddd %3, %0, %0\n\tvpaddd %2, %1, %1"
                     : "+x"(sums[0]), "+x"(sums[1]), "+&x"(word), "=&x"(products)
                     : "x"(columns[0]), "x"(columns[1]));
    return;
  }
#endif
  UNROLL
  for (int i = 0; i < vectors; i++)
    sums[i] = add_products(sums[i], word, columns[i]);
}

INLINE void multiply_step(int rows, int vectors, Sums sums, const char *input, int64_t stride,
                          const char *weights, int64_t panel_bytes) {
  IntVector columns[TILE_VECTORS];
  UNROLL
  for (int i = 0; i < vectors; i++)
    columns[i] = ints_load(weights + i / GROUP_VECTORS * panel_bytes +
                           i % GROUP_VECTORS * sizeof(IntVector));
  UNROLL
  for (int row = 0; row < rows; row++)
    add_row_products(vectors, sums[row], load_word(input + row * stride), columns);
}

INLINE void multiply_tile(int rows, int vectors, IntegerTile *tile) {
  Sums sums = {0};
  UNROLL
  for (int i = 0; i < rows * vectors; i++)
    if (sizeof(Element) > 1 && tile->accumulates)
      sums[i / vectors][i % vectors] =
          ints_load(tile->sums + i / vectors * SUMS_STRIDE + (ptrdiff_t)(i % vectors) * LANES);
  const char *input = (const char *)tile->input;
  const char *weights = tile->weights;
  const int8_t *ahead = tile->ahead;
  int64_t ahead_step = tile->ahead_step;
  int64_t stride = tile->input_stride * (int64_t)sizeof(Element);
  int64_t panel_bytes = tile->panel_bytes;
  for (const char *end = input + tile->depth * (int64_t)sizeof(Element); input < end;) {
    __builtin_prefetch(ahead += ahead_step, 0, 2);
    multiply_step(rows, vectors, sums, input, stride, weights, panel_bytes);
    if (sizeof(Element) > 1)
      multiply_step(rows, vectors, sums, input + 4, stride, weights + STEP_BYTES, panel_bytes);
    input += DEPTH_UNIT * sizeof(Element);
    weights += STEP_BYTES * sizeof(Element);
  }
  tile->ahead = ahead;
  store_sums(rows, vectors, sums, tile);
}

#endif

#if !defined(BYTE_PAIRS)
// Short tiles run below the full rate, so the last two share their rows evenly.
INLINE void multiply_columns(int vectors, IntegerTile *given, int64_t rows) {
  IntegerTile tile = *given;
  for (int64_t count; rows > 0; rows -= count) {
    count = rows <= TALLEST_TILE ? rows : rows < TALLEST_TILE + 3 ? 4 : TALLEST_TILE;
    prefetch_epilogue(&tile, count);
    if (count == 6)
      multiply_tile(6, vectors, &tile);
    else if (count == 5)
      multiply_tile(5, vectors, &tile);
    else if (count == 4)
      multiply_tile(4, vectors, &tile);
    else if (count == 3)
      multiply_tile(3, vectors, &tile);
    else if (count == 2)
      multiply_tile(2, vectors, &tile);
    else
      multiply_tile(1, vectors, &tile);
    tile.input += count * tile.input_stride;
    tile.sums += count * SUMS_STRIDE;
  }
  given->ahead = tile.ahead;
}
#endif

void ISA_NAME(integer_tiles)(IntegerTile *tile, int64_t rows, int64_t columns) {
  if (LANES == PANEL_WIDTH && columns <= PANEL_WIDTH)
    multiply_columns(1, tile, rows);
  else if (columns <= TILE_COLUMNS / 2)
    multiply_columns(TILE_VECTORS / 2, tile, rows);
  else if (LANES == PANEL_WIDTH && columns <= TILE_COLUMNS - PANEL_WIDTH)
    multiply_columns(TILE_VECTORS - 1, tile, rows);
  else
    multiply_columns(TILE_VECTORS, tile, rows);
}
