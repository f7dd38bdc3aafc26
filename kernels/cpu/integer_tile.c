#include "kernels/cpu/integer_tile.h"

typedef IntVector Sums[TALLEST_TILE][TILE_VECTORS];

#if defined(BUILD_NEON)
// NEON multiplies by the first lane of a vector.
INLINE IntVector load_word(const void *source) {
  int32_t word;
  memcpy(&word, source, sizeof word);
  IntVector lanes;
  __asm__("" : "=w"(lanes) : "0"(word));
  return lanes;
}
#else
INLINE IntVector load_word(const void *source) {
  int32_t word;
  memcpy(&word, source, sizeof word);
  return word + (IntVector){0};
}
#endif

INLINE void store_sums(int rows, int vectors, Sums sums, const IntegerTile *tile) {
  int32_t *target = tile->sums;
  int64_t sums_stride = tile->sums_stride;
  UNROLL
  for (int i = 0; i < rows * vectors; i++)
    ints_store(target + i / vectors * sums_stride + (ptrdiff_t)(i % vectors) * LANES,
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
      ints_store(tile->sums + row * tile->sums_stride + i * LANES,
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

// Two words of a row times their weights, the unsigned of them first. In assembly for the same
// reason as `add_products`.
INLINE IntVector add_pair(int summed_words, IntVector sum, const IntVector *unsigneds,
                          IntVector first, IntVector second) {
  static const IntVector ones = {ONES, ONES, ONES, ONES, ONES, ONES, ONES, ONES};
  IntVector low;
  IntVector high;
#define MULTIPLY_BYTES "vpmaddubsw %5, %3, %1\n\tvpmaddubsw %6, %4, %2\n\t"
#define PAIR_OPERANDS : "+x"(sum), "=&x"(low), "=&x"(high) : "x"(unsigneds[0]), "x"(unsigneds[1]), "x"(first), "x"(second), "m"(ones)
  if (summed_words == 2)
    __asm__ volatile(MULTIPLY_BYTES
                     "vpaddw %2, %1, %1\n\tvpmaddwd %7, %1, %1\n\tvpaddd %1, %0, %0" PAIR_OPERANDS);
  else
    __asm__ volatile(MULTIPLY_BYTES "vpmaddwd %7, %1, %1\n\tvpmaddwd %7, %2, %2\n\t"
                                    "vpaddd %1, %0, %0\n\tvpaddd %2, %0, %0" PAIR_OPERANDS);
  return sum;
}

// After an odd number of units, zeros meet the bytes that follow the panel.
INLINE void multiply_pairs(int summed_words, bool is_swapped, int rows, int vectors,
                           IntegerTile *tile) {
  Sums sums = {0};
  const uint8_t *input = tile->input;
  const char *weights = tile->weights;
  const int8_t *ahead = tile->ahead;
  int64_t ahead_step = tile->ahead_step;
  int64_t stride = tile->input_stride;
  for (const uint8_t *end = input + tile->depth; input < end;
       input += 8, weights += 2L * STEP_BYTES) {
    __builtin_prefetch(ahead += ahead_step, 0, 2);
    IntVector columns[2 * TILE_VECTORS];
    UNROLL
    for (int i = 0; i < 2 * TILE_VECTORS; i++)
      columns[i] = ints_load(weights + i * sizeof(IntVector));
    UNROLL
    for (int row = 0; row < rows; row++) {
      IntVector words[] = {load_word(input + row * stride), load_word(input + row * stride + 4)};
      UNROLL
      for (int i = 0; i < vectors; i++)
        sums[row][i] = is_swapped ? add_pair(summed_words, sums[row][i],
                                             (IntVector[]){columns[i], columns[TILE_VECTORS + i]},
                                             words[0], words[1])
                                  : add_pair(summed_words, sums[row][i], words, columns[i],
                                             columns[TILE_VECTORS + i]);
    }
  }
  tile->ahead = ahead;
  store_sums(rows, vectors, sums, tile);
}

INLINE void multiply_tile(int rows, int vectors, IntegerTile *tile) {
  if (tile->summed_words == 2 && tile->is_swapped)
    multiply_pairs(2, true, rows, vectors, tile);
  else if (tile->summed_words == 2)
    multiply_pairs(2, false, rows, vectors, tile);
  else if (tile->is_swapped)
    multiply_pairs(1, true, rows, vectors, tile);
  else
    multiply_pairs(1, false, rows, vectors, tile);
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

// In assembly, because compilers otherwise copy or spill the sums of a tile that fills the
// registers.
INLINE IntVector add_products(IntVector sum, IntVector word, IntVector weights) {
#if defined(BUILD_AVX512)
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(word), "v"(weights));
#elif defined(BUILD_AVX2) && defined(BYTE_DOT)
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(word), "x"(weights));
#elif defined(BUILD_AVX2)
  IntVector products;
  __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
          : "+x"(sum), "=&x"(products)
          : "x"(word), "x"(weights));
#elif defined(BUILD_NEON) && defined(BYTE_DOT)
  __asm__ volatile("sdot %0.4s, %2.16b, %1.4b[0]" : "+w"(sum) : "w"(word), "w"(weights));
#elif defined(BUILD_NEON)
  __asm__ volatile("smlal %0.4s, %2.4h, %1.h[0]\n\tsmlal2 %0.4s, %2.8h, %1.h[1]"
                   : "+w"(sum)
                   : "x"(word), "w"(weights));
#else
  IntVector low = (IntVector)((BitsVector)weights << 16) >> 16;
  sum = ints_add(ints_add(sum, low * (int16_t)word[0]), (weights >> 16) * (word[0] >> 16));
#endif
  return sum;
}

INLINE void multiply_tile(int rows, int vectors, IntegerTile *tile) {
  Sums sums = {0};
  const char *input = (const char *)tile->input;
  const char *weights = tile->weights;
  const int8_t *ahead = tile->ahead;
  int64_t ahead_step = tile->ahead_step;
  int64_t stride = tile->input_stride * (int64_t)sizeof(Element);
  int64_t panel_bytes = tile->panel_bytes;
  for (const char *end = input + tile->depth * (int64_t)sizeof(Element); input < end;) {
    __builtin_prefetch(ahead += ahead_step, 0, 2);
#if !defined(BYTE_DOT) // which has one step
    UNROLL
#endif
    for (int step = 0; step < (int)sizeof(Element); step++, input += 4, weights += STEP_BYTES) {
      IntVector columns[TILE_VECTORS];
      UNROLL
      for (int i = 0; i < vectors; i++)
        columns[i] = ints_load(weights + i / GROUP_VECTORS * panel_bytes +
                               i % GROUP_VECTORS * sizeof(IntVector));
      UNROLL
      for (int row = 0; row < rows; row++) {
        IntVector word = load_word(input + row * stride);
        UNROLL
        for (int i = 0; i < vectors; i++)
          sums[row][i] = add_products(sums[row][i], word, columns[i]);
      }
    }
  }
  tile->ahead = ahead;
  store_sums(rows, vectors, sums, tile);
}

#endif

// Short tiles run below the full rate, so the last two share their rows evenly.
INLINE void multiply_rows(int vectors, IntegerTile *given, int64_t rows) {
  IntegerTile tile = *given;
  for (int64_t count; rows > 0; rows -= count) {
    count = rows <= TALLEST_TILE ? rows : rows < TALLEST_TILE + 3 ? 4 : TALLEST_TILE;
    if (TALLEST_TILE > 4 && count == 6)
      multiply_tile(6, vectors, &tile);
    else if (TALLEST_TILE > 4 && count == 5)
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
    tile.sums += count * tile.sums_stride;
  }
  given->ahead = tile.ahead;
}

void ISA_NAME(integer_tiles)(IntegerTile *tile, int64_t rows, int64_t columns) {
  if (LANES == PANEL_WIDTH && columns <= PANEL_WIDTH)
    multiply_rows(1, tile, rows);
  else if (columns <= TILE_COLUMNS / 2)
    multiply_rows(TILE_VECTORS / 2, tile, rows);
  else if (LANES == PANEL_WIDTH && columns <= TILE_COLUMNS - PANEL_WIDTH)
    multiply_rows(TILE_VECTORS - 1, tile, rows);
  else
    multiply_rows(TILE_VECTORS, tile, rows);
}
