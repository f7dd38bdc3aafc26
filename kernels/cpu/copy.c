#include "kernels/cpu/copy.h"

#include "kernels/cpu/vector/quad.h"
#include "support/numbers.h"

// From this size on, the C library's memcpy is worth its call.
#define LONG_ELEMENT 512
#define WORD ((int64_t)sizeof(float))
#define CHUNK ((int64_t)sizeof(Vector))
// The words in a cache line.
#define LINE 16

// Copies `size` bytes, at least `chunk`, as pieces of that constant size; the last may overlap.
// A chunk of 0 leaves the job to memcpy.
INLINE void copy_element(char *target, const char *source, int64_t size, int64_t chunk) {
  if (chunk == 0) {
    memcpy(target, source, (size_t)size);
    return;
  }
  for (int64_t done = 0; done < size - chunk; done += chunk)
    memcpy(target + done, source + done, (size_t)chunk);
  memcpy(target + size - chunk, source + size - chunk, (size_t)chunk);
}

// Calls `loop(arguments..., size, chunk)`, with constants wherever they pay.
#define WITH_ELEMENT_SIZE(size, loop, ...)                                                         \
  ((size) == 4              ? loop(__VA_ARGS__, 4, 4)                                              \
   : (size) == 8            ? loop(__VA_ARGS__, 8, 8)                                              \
   : (size) == 1            ? loop(__VA_ARGS__, 1, 1)                                              \
   : (size) == 2            ? loop(__VA_ARGS__, 2, 2)                                              \
   : (size) >= LONG_ELEMENT ? loop(__VA_ARGS__, size, 0)                                           \
   : (size) >= CHUNK        ? loop(__VA_ARGS__, size, CHUNK)                                       \
   : (size) > 8             ? loop(__VA_ARGS__, size, 8)                                           \
                            : loop(__VA_ARGS__, size, 2))

INLINE void copy_each(CopyAxis rows, CopyAxis columns, const char *source, char *target,
                      int64_t size, int64_t chunk) {
  for (int64_t row = 0; row < rows.count; row++) {
    const char *from = source + row * rows.source_stride;
    char *to = target + row * rows.target_stride;
    for (int64_t column = 0; column < columns.count; column++)
      copy_element(to + column * columns.target_stride, from + column * columns.source_stride, size,
                   chunk);
  }
}

// Repeats an element of up to 8 bytes along rows of at least CHUNK bytes.
INLINE void fill_rows(CopyAxis rows, int64_t bytes, const char *source, char *target,
                      int64_t size) {
  typedef uint64_t Pattern __attribute__((vector_size(CHUNK)));
  for (int64_t row = 0; row < rows.count; row++) {
    uint64_t bits;
    UNROLL
    for (int64_t done = 0; done < 8; done += size)
      memcpy((char *)&bits + done, source + row * rows.source_stride, (size_t)size);
    Pattern pattern = bits + (Pattern){0};
    char *to = target + row * rows.target_stride;
    for (int64_t done = 0; done < bytes - CHUNK; done += CHUNK)
      memcpy(to + done, &pattern, CHUNK);
    memcpy(to + bytes - CHUNK, &pattern, CHUNK);
  }
}

// Reads `loads` quads, and writes the first `stores` quads of their transpose.
INLINE void transpose_tile(const char *source, int64_t source_stride, int loads, char *target,
                           int64_t target_stride, int stores) {
  Quad quads[4];
  UNROLL
  for (int i = 0; i < 4; i++)
    quads[i] = i < loads ? quad_load(source + i * source_stride) : (Quad){0};
  quad_transpose(quads);
  UNROLL
  for (int i = 0; i < stores; i++)
    quad_store(target + i * target_stride, quads[i]);
}

// Reads a quad from each of LANES places, and writes their transpose as four vectors.
INLINE void transpose_wide_tile(const char *source, int64_t source_stride, char *target,
                                int64_t target_stride) {
  Vector vectors[4];
  UNROLL
  for (int i = 0; i < 4; i++)
    vectors[i] = vector_load_quads(source + i * source_stride, 4 * source_stride);
  vector_transpose_quads(vectors);
  UNROLL
  for (int i = 0; i < 4; i++)
    memcpy(target + i * target_stride, &vectors[i], CHUNK);
}

// For at least four rows and `width` columns, which is 4 or LANES; the last tiles overlap their
// neighbours. Each cache line of the target is finished at once, and those of the source stay in L1
// until they are used up.
INLINE void transpose_words(CopyAxis rows, CopyAxis columns, const char *source, char *target,
                            int width) {
  for (int64_t top = 0; top < rows.count; top += 4 * LINE)
    for (int64_t left = 0; left < columns.count; left += LINE)
      for (int64_t y = top; y < min_int(top + 4 * LINE, rows.count); y += 4) {
        int64_t row = min_int(y, rows.count - 4);
        for (int64_t x = left; x < min_int(left + LINE, columns.count); x += width) {
          int64_t column = min_int(x, columns.count - width);
          const char *from = source + row * WORD + column * columns.source_stride;
          char *to = target + row * rows.target_stride + column * WORD;
          if (width == LANES)
            transpose_wide_tile(from, columns.source_stride, to, rows.target_stride);
          else
            transpose_tile(from, columns.source_stride, 4, to, rows.target_stride, 4);
        }
      }
}

// Interleaves the first or second halves of two quads of elements of 1 or 2 bytes.
INLINE Quad zip_small(Quad a, Quad b, int half, int64_t size) {
  typedef uint8_t Bytes __attribute__((vector_size(sizeof(Quad))));
  typedef uint16_t Shorts __attribute__((vector_size(sizeof(Quad))));
#define ZIP_2(at, count) (at), (at) + (count), (at) + 1, (at) + 1 + (count)
#define ZIP_4(at, count) ZIP_2(at, count), ZIP_2((at) + 2, count)
  if (size == 2)
    return (Quad)(half ? SHUFFLE(Shorts, a, b, ZIP_4(4, 8)) : SHUFFLE(Shorts, a, b, ZIP_4(0, 8)));
  return (Quad)(half ? SHUFFLE(Bytes, a, b, ZIP_4(8, 16), ZIP_4(12, 16))
                     : SHUFFLE(Bytes, a, b, ZIP_4(0, 16), ZIP_4(4, 16)));
}

// A square of such elements, whose rows are one quad each.
INLINE void transpose_small_tile(const char *source, int64_t source_stride, char *target,
                                 int64_t target_stride, int64_t size) {
  const int64_t side = sizeof(Quad) / size;
  const int rounds = size == 1 ? 4 : 3;
  Quad rows[sizeof(Quad)], zipped[sizeof(Quad)];
  UNROLL
  for (int64_t i = 0; i < side; i++, source += source_stride)
    rows[i] = quad_load(source);
  UNROLL
  for (int round = 0; round < rounds; round++) {
    UNROLL
    for (int i = 0; i < side; i++)
      zipped[i] = zip_small(rows[i / 2], rows[(i + side) / 2], i % 2, size);
    UNROLL
    for (int i = 0; i < side; i++)
      rows[i] = zipped[i];
  }
  UNROLL
  for (int64_t i = 0; i < side; i++, target += target_stride)
    quad_store(target, rows[i]);
}

// Four by four elements of 8 bytes.
INLINE void transpose_long_tile(const char *source, int64_t source_stride, char *target,
                                int64_t target_stride) {
  UNROLL
  for (int64_t i = 0; i < 4; i++) {
    int64_t row = i / 2 * 2, column = i % 2 * 2;
    const char *from = source + column * source_stride + row * 8;
    char *to = target + row * target_stride + column * 8;
    Quad a = quad_load(from), b = quad_load(from + source_stride);
    quad_store(to, QUAD_SHUFFLE(a, b, 0, 1, 4, 5));
    quad_store(to + target_stride, QUAD_SHUFFLE(a, b, 2, 3, 6, 7));
  }
}

// The side of the tile for elements other than words.
static int64_t tile_side(int64_t size) {
  return size == 1 ? 16 : size == 2 ? 8 : size == 8 ? 4 : INT64_MAX;
}

// For at least a tile; the last ones overlap their neighbours.
static void transpose_tiles(CopyAxis rows, CopyAxis columns, const char *source, char *target,
                            int64_t size) {
  int64_t side = tile_side(size);
  for (int64_t y = 0; y < rows.count; y += side)
    for (int64_t x = 0; x < columns.count; x += side) {
      int64_t row = min_int(y, rows.count - side);
      int64_t column = min_int(x, columns.count - side);
      const char *from = source + row * size + column * columns.source_stride;
      char *to = target + row * rows.target_stride + column * size;
      if (size == 1)
        transpose_small_tile(from, columns.source_stride, to, rows.target_stride, 1);
      else if (size == 2)
        transpose_small_tile(from, columns.source_stride, to, rows.target_stride, 2);
      else
        transpose_long_tile(from, columns.source_stride, to, rows.target_stride);
    }
}

// Two planes of at least four words become dense pairs, and back. The last quads may overlap.
static void zip_pairs(const char *source, int64_t plane_stride, int64_t count, char *target) {
  for (int64_t done = 0; done < count; done += 4) {
    int64_t at = min_int(done, count - 4) * WORD;
    Quad a = quad_load(source + at);
    Quad b = quad_load(source + plane_stride + at);
    quad_store(target + 2 * at, QUAD_SHUFFLE(a, b, 0, 4, 1, 5));
    quad_store(target + 2 * at + sizeof a, QUAD_SHUFFLE(a, b, 2, 6, 3, 7));
  }
}

static void unzip_pairs(const char *source, int64_t count, char *target, int64_t plane_stride) {
  for (int64_t done = 0; done < count; done += 4) {
    int64_t at = min_int(done, count - 4) * WORD;
    Quad a = quad_load(source + 2 * at);
    Quad b = quad_load(source + 2 * at + sizeof a);
    quad_store(target + at, QUAD_SHUFFLE(a, b, 0, 2, 4, 6));
    quad_store(target + plane_stride + at, QUAD_SHUFFLE(a, b, 1, 3, 5, 7));
  }
}

// Three planes become dense pixels, and back. Each quad runs into the next pixel, which is written
// later; so the last pixels go one by one.
static void zip_triples(CopyAxis pixels, CopyAxis planes, const char *source, char *target) {
  for (; pixels.count > 4; pixels.count -= 4, source += 4 * WORD, target += 12 * WORD)
    transpose_tile(source, planes.source_stride, 3, target, 3 * WORD, 4);
  copy_each(pixels, planes, source, target, WORD, WORD);
}

static void unzip_triples(CopyAxis planes, CopyAxis pixels, const char *source, char *target) {
  for (; pixels.count > 4; pixels.count -= 4, source += 12 * WORD, target += 4 * WORD)
    transpose_tile(source, 3 * WORD, 4, target, planes.target_stride, 3);
  copy_each(planes, pixels, source, target, WORD, WORD);
}

// The same for bytes, as in a quantised image.
static void zip_byte_triples(CopyAxis pixels, CopyAxis planes, const char *source, char *target) {
#if defined(BUILD_NEON)
  for (; pixels.count >= 16; pixels.count -= 16, source += 16, target += 48) {
    uint8x16x3_t bytes;
    for (int i = 0; i < 3; i++)
      bytes.val[i] = vld1q_u8((const uint8_t *)source + i * planes.source_stride);
    vst3q_u8((uint8_t *)target, bytes);
  }
#elif defined(BUILD_AVX2) || defined(BUILD_AVX512)
  const __m128i order = _mm_setr_epi8(0, 1, 8, 2, 3, 10, 4, 5, 12, 6, 7, 14, -1, -1, -1, -1);
  for (; pixels.count >= 10; pixels.count -= 8, source += 8, target += 24) {
    __m128i pairs =
        _mm_unpacklo_epi8(_mm_loadl_epi64((const __m128i *)source),
                          _mm_loadl_epi64((const __m128i *)(source + planes.source_stride)));
    __m128i thirds =
        _mm_cvtepu8_epi16(_mm_loadl_epi64((const __m128i *)(source + 2 * planes.source_stride)));
    _mm_storeu_si128((__m128i *)target, _mm_shuffle_epi8(_mm_unpacklo_epi64(pairs, thirds), order));
    _mm_storeu_si128((__m128i *)(target + 12),
                     _mm_shuffle_epi8(_mm_unpackhi_epi64(pairs, thirds), order));
  }
#endif
  copy_each(pixels, planes, source, target, 1, 1);
}

// For words that are adjacent along the source's rows and the target's columns.
static bool try_transpose(CopyAxis rows, CopyAxis columns, const char *source, char *target) {
  if (rows.count >= 4 && columns.count >= LANES)
    transpose_words(rows, columns, source, target, LANES);
  else if (rows.count >= 4 && columns.count >= 4)
    transpose_words(rows, columns, source, target, 4);
  else if (columns.count == 3 && rows.target_stride == 3 * WORD)
    zip_triples(rows, columns, source, target);
  else if (columns.count == 2 && rows.count >= 4 && rows.target_stride == 2 * WORD)
    zip_pairs(source, columns.source_stride, rows.count, target);
  else if (rows.count == 3 && columns.source_stride == 3 * WORD)
    unzip_triples(rows, columns, source, target);
  else if (rows.count == 2 && columns.count >= 4 && columns.source_stride == 2 * WORD)
    unzip_pairs(source, columns.count, target, rows.target_stride);
  else
    return false;
  return true;
}

static bool try_fill(CopyAxis rows, int64_t bytes, const char *source, char *target, int64_t size) {
  if (size == 1)
    fill_rows(rows, bytes, source, target, 1);
  else if (size == 2)
    fill_rows(rows, bytes, source, target, 2);
  else if (size == 4)
    fill_rows(rows, bytes, source, target, 4);
  else if (size == 8)
    fill_rows(rows, bytes, source, target, 8);
  else
    return false;
  return true;
}

static void copy(const CopyBlock *block, const char *source, char *target) {
  CopyAxis rows = block->rows;
  CopyAxis columns = block->columns;
  int64_t size = block->size;
  int64_t bytes = columns.count * size;
  if (bytes == 0)
    return;
  if (columns.target_stride == size) {
    if (size == WORD && rows.source_stride == WORD && try_transpose(rows, columns, source, target))
      return;
    if (rows.source_stride == size && min_int(rows.count, columns.count) >= tile_side(size)) {
      transpose_tiles(rows, columns, source, target, size);
      return;
    }
    if (size == 1 && rows.source_stride == 1 && columns.count == 3 && rows.target_stride == 3) {
      zip_byte_triples(rows, columns, source, target);
      return;
    }
    if (columns.source_stride == 0 && bytes >= CHUNK && try_fill(rows, bytes, source, target, size))
      return;
    if (columns.source_stride == size) {
      size = bytes;
      columns = rows;
      rows.count = 1;
    }
  }
  WITH_ELEMENT_SIZE(size, copy_each, rows, columns, source, target);
}

INLINE void gather_each(const char *source, const int64_t *offsets, int64_t count, char *target,
                        int64_t size, int64_t chunk) {
  for (int64_t i = 0; i < count; i++)
    copy_element(target + i * size, source + offsets[i], size, chunk);
}

static void gather(const char *source, const int64_t *offsets, int64_t count, int64_t size,
                   char *target) {
  WITH_ELEMENT_SIZE(size, gather_each, source, offsets, count, target);
}

INLINE void scatter_each(const char *source, const int64_t *offsets, int64_t count, char *target,
                         int64_t size, int64_t chunk) {
  for (int64_t i = 0; i < count; i++)
    copy_element(target + offsets[i], source + i * size, size, chunk);
}

static void scatter(const char *source, const int64_t *offsets, int64_t count, int64_t size,
                    char *target) {
  WITH_ELEMENT_SIZE(size, scatter_each, source, offsets, count, target);
}

const CopyKernels ISA_NAME(copy_kernels) = {copy, gather, scatter};
