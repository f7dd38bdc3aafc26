// The register tile of the integer products. One step multiplies a word of each input row by one
// 32-bit lane of weights for each column.
//
// With a dot-product instruction a word is four bytes, and packed weights are read as they are.
// Without, it is two 16-bit numbers, since the byte multiplications of AVX2 saturate; a panel is
// then widened once, for all the rows of a block. Arm's matrix instruction wants its own order too.
// BYTE_PAIRS is AVX2 on bytes, where excess.h finds that safe.
#pragma once

#include "kernels/cpu/vector/bytes.h"

// A variant's tables for 16-bit elements, and those that multiply nothing.
#define WIDENING_NAME(name) ISA_EXPAND(name, WIDENING_SUFFIX)
#define VECTOR_NAME(name) ISA_EXPAND(name, VECTOR_SUFFIX)

// The bytes of weights, in a panel, that one step takes.
#define STEP_BYTES (PANEL_WIDTH * 4)

#if !defined(BYTE_DOT)
typedef int16_t Element;
#else
typedef uint8_t Element;
#endif

// Elements are the unsigned bytes less this.
#if defined(BYTE_DOT) && defined(BUILD_NEON)
#define INPUT_OFFSET SIGNED_FLIP
#else
#define INPUT_OFFSET 0
#endif

#if defined(BYTE_MATRIX) || defined(BYTE_PAIRS)
#define DEPTH_MULTIPLE 8
#else
#define DEPTH_MULTIPLE DEPTH_UNIT
#endif

#if defined(BYTE_MATRIX) || !defined(BYTE_DOT)
#define ARRANGES_PANELS 1
#else
#define ARRANGES_PANELS 0
#endif

#if defined(BYTE_PAIRS)
#define TALLEST_TILE 4
#else
#define TALLEST_TILE TILE_ROWS
#endif
// Panels are arranged one at a time, so such a tile is one panel wide.
#define TILE_VECTORS (LANES == PANEL_WIDTH && !ARRANGES_PANELS ? 4 : PANEL_WIDTH / LANES)
#define TILE_COLUMNS ((int64_t)TILE_VECTORS * LANES)

#define SUMS_STRIDE TILE_COLUMNS

// Memory that the epilogue will want, and that another core may hold.
typedef struct RowsAhead {
  const char *data;
  int64_t stride;
} RowsAhead;

INLINE RowsAhead result_rows(const IntegerEpilogue *epilogue, int64_t row, int64_t column) {
  int64_t size = epilogue->gives_floats || epilogue->gives_sums ? sizeof(float) : 1;
  return (RowsAhead){(char *)epilogue->result + (row * epilogue->result_stride + column) * size,
                     epilogue->result_stride * size};
}

// Without data, unless the residual is bytes of its own.
INLINE RowsAhead residual_rows(const IntegerEpilogue *epilogue, int64_t row, int64_t column) {
  if (!epilogue->residual || epilogue->residual == epilogue->result)
    return (RowsAhead){0};
  return (RowsAhead){(const char *)epilogue->residual + row * epilogue->residual_stride + column,
                     epilogue->residual_stride};
}

INLINE void prefetch_rows(RowsAhead *rows, int64_t count, bool writes) {
  for (int64_t row = 0; row < count; row++, rows->data += rows->stride)
    if (writes)
      __builtin_prefetch(rows->data, 1);
    else
      __builtin_prefetch(rows->data);
}

typedef struct IntegerTile {
  const Element *input;
  int64_t input_stride;
  const void *weights;
  int64_t panel_bytes; // from one panel to the next
  int64_t depth;       // a multiple of DEPTH_MULTIPLE
  int32_t *sums;
  bool accumulates; // only where elements have 16 bits
  // Each DEPTH_MULTIPLE of depth prefetches here, and moves on by `ahead_step`.
  const int8_t *ahead;
  int64_t ahead_step;
  RowsAhead results, residual; // prefetched row by row, unless their data is NULL
  int summed_words; // with BYTE_PAIRS, the words whose products are added in 16 bits: 1, 2 or 4
  bool is_swapped;  // with BYTE_PAIRS, the input is signed and the weights are not
  const int32_t *row_starts; // if swapped, what each row's sums start from
} IntegerTile;

// Any number of rows, and up to TILE_COLUMNS columns. It leaves `ahead` where it got to.
void ISA_NAME(integer_tiles)(IntegerTile *tile, int64_t rows, int64_t columns);

// One row shares an arranged panel with no other, so it widens the packed one as it reads it.
#if defined(BUILD_AVX2) && !defined(BYTE_DOT)
#define HAS_ROW_TILE 1
void ISA_NAME(integer_row_tile)(const IntegerTile *tile);
#else
#define HAS_ROW_TILE 0
#endif

double ISA_NAME(integer_probe)(int64_t rounds);

// Turns `units` DEPTH_UNITs of a packed panel into what the tile reads, if it ARRANGES_PANELS.
void ISA_NAME(integer_arrange)(const int8_t *packed, int64_t units, void *arranged);

// Copies the windows of a block's rows, with zero points for the padding. Rows are `stride`
// elements apart, which leaves GATHER_SLACK to spare; with one tap, only the last row needs that.
#define GATHER_SLACK 64 // bytes
void ISA_NAME(integer_gather)(const IntegerBlock *block, Element *rows, int64_t stride);

// In every lane; on NEON, which multiplies by a lane, only in the first.
INLINE IntVector load_word(const void *source) {
  IntVector lanes;
#if defined(BUILD_AVX2)
  // Unlike the integer form, this is a mere load on AMD's cores.
  typedef int32_t __attribute__((aligned(1), may_alias)) Word;
  __asm__("vbroadcastss %1, %0" : "=x"(lanes) : "m"(*(const Word *)source));
#else
  int32_t word;
  memcpy(&word, source, sizeof word);
#if defined(BUILD_NEON)
  __asm__("" : "=w"(lanes) : "0"(word));
#else
  lanes = word + (IntVector){0};
#endif
#endif
  return lanes;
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
#elif defined(BUILD_SSE)
  sum = ints_add(sum, (IntVector)_mm_madd_epi16((__m128i)word, (__m128i)weights));
#else
  IntVector low = (IntVector)((BitsVector)weights << 16) >> 16;
  sum = ints_add(ints_add(sum, low * (int16_t)word[0]), (weights >> 16) * (word[0] >> 16));
#endif
  return sum;
}
