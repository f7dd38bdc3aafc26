#include "kernels/cpu/matrix/narrow.h"

#include "kernels/cpu/matrix/tile.h"
#include "kernels/cpu/vector/halves.h"
#include "kernels/cpu/vector/math.h"

#define PANELS (NARROW_COLUMNS / PANEL_WIDTH)
// With four lanes, a tile of both panels would not fit the registers.
#define TILE_PANELS (LANES == 4 ? 1 : PANELS)
#define PREFETCH_BYTES 768

INLINE IntVector load_bytes(const char *source) {
#if defined(BUILD_AVX512)
  return (IntVector)_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *)source));
#elif defined(BUILD_AVX2)
  return (IntVector)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)source));
#elif defined(BUILD_NEON)
  int32_t word;
  memcpy(&word, source, sizeof word);
  return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(word)))));
#elif defined(BUILD_SSE)
  int32_t word;
  memcpy(&word, source, sizeof word);
  __m128i pairs = _mm_unpacklo_epi8(_mm_cvtsi32_si128(word), _mm_cvtsi32_si128(word));
  return (IntVector)_mm_unpacklo_epi16(pairs, pairs) >> 24;
#else
  typedef int8_t Bytes __attribute__((vector_size(LANES), aligned(1), may_alias));
  return __builtin_convertvector(*(const Bytes *)source, IntVector);
#endif
}

INLINE IntVector load_unsigned_bytes(const char *source) {
#if defined(BUILD_AVX512)
  return (IntVector)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)source));
#elif defined(BUILD_AVX2)
  return (IntVector)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)source));
#else
  return load_bytes(source) & 0xff;
#endif
}

INLINE int64_t step_offset(WeightStorage storage, int64_t step) {
  if (storage == STORAGE_I4)
    return (step >> 1) * PANEL_WIDTH;
  if (storage == STORAGE_BF16_PAIRS)
    return (step >> 1) * PANEL_WIDTH * 4;
  return step * PANEL_WIDTH * (storage == STORAGE_I8 ? 1 : 2);
}

INLINE Vector load_weights(WeightStorage storage, const char *panel, int64_t step, int64_t vector) {
  const char *row = panel + step_offset(storage, step);
  if (storage == STORAGE_F16)
    return load_f16(row + vector * LANES * 2);
  if (storage == STORAGE_BF16)
    return load_bf16(row + vector * LANES * 2);
  if (storage == STORAGE_BF16_PAIRS) {
    BitsVector pairs = (BitsVector)vector_load((const float *)row + vector * LANES);
    return (Vector)(step & 1 ? pairs & 0xffff0000U : pairs << 16);
  }
  IntVector integers = load_bytes(row + vector * LANES);
  if (storage == STORAGE_I4)
    integers = (step & 1 ? integers : (IntVector)((BitsVector)integers << 28) >> 24) >> 4;
  return __builtin_convertvector(integers, Vector);
}

// A panel, and a step of depth in it.
typedef struct {
  const char *elements;
  const float *scales;
  int64_t step;
} Place;

INLINE Place locate(const PanelWeights *weights, int64_t index) {
  int64_t panel = index / PANEL_WIDTH / weights->depth;
  int64_t blocks = divide_up(weights->depth, weights->block_depth);
  return (Place){(const char *)weights->data + panel * weights->panel_bytes,
                 weights->scales + panel * blocks * 2 * PANEL_WIDTH,
                 index / PANEL_WIDTH - panel * weights->depth};
}

INLINE void widen(WeightStorage storage, const PanelWeights *weights, Place place, int64_t depth,
                  float *panel) {
  int64_t end = place.step + depth;
  for (int64_t step = place.step, block = step / weights->block_depth; step < end; block++) {
    Vector scales[2 * PANEL_VECTORS];
    UNROLL
    for (int64_t i = 0; i < COUNT_OF(scales); i++)
      scales[i] = vector_load(place.scales + block * 2 * PANEL_WIDTH + i * LANES);
    for (int64_t stop = min_int(end, (block + 1) * weights->block_depth); step < stop; step++) {
      __builtin_prefetch(place.elements + step_offset(storage, step + depth));
      UNROLL
      for (int vector = 0; vector < PANEL_VECTORS; vector++, panel += LANES) {
        Vector stored = load_weights(storage, place.elements, step, vector);
        vector_store(panel, (stored - scales[PANEL_VECTORS + vector]) * scales[vector]);
      }
    }
  }
}

void ISA_NAME(narrow_widen)(const PanelWeights *weights, int64_t index, int64_t depth,
                            float *panel) {
  Place place = locate(weights, index);
  if (weights->storage == STORAGE_I4)
    widen(STORAGE_I4, weights, place, depth, panel);
  else if (weights->storage == STORAGE_I8)
    widen(STORAGE_I8, weights, place, depth, panel);
  else if (weights->storage == STORAGE_F16)
    widen(STORAGE_F16, weights, place, depth, panel);
  else if (weights->storage == STORAGE_BF16)
    widen(STORAGE_BF16, weights, place, depth, panel);
  else
    widen(STORAGE_BF16_PAIRS, weights, place, depth, panel);
}

// Steps of one block, for the panels of one tile.
typedef struct {
  const float *inputs[NARROW_ROWS]; // at `begin`
  const char *elements[TILE_PANELS];
  const float *scales[TILE_PANELS];
  int64_t begin, end;
  float *sums;
} Stretch;

typedef struct {
  WeightStorage storage;
  int rows;
  bool has_zeros;
} Variant;

INLINE void add_step(Variant variant, const Stretch *stretch, int64_t step, TileSums sums) {
  UNROLL
  for (int i = 0; i < TILE_PANELS * PANEL_VECTORS; i++) {
    int64_t vector = i % PANEL_VECTORS;
    Vector weights =
        load_weights(variant.storage, stretch->elements[i / PANEL_VECTORS], step, vector);
    if (variant.has_zeros)
      weights -= vector_load(stretch->scales[i / PANEL_VECTORS] + PANEL_WIDTH + vector * LANES);
    UNROLL
    for (int row = 0; row < variant.rows; row++)
      sums[row][i] += weights * stretch->inputs[row][step - stretch->begin];
  }
}

// Two steps of 4-bit weights. Under the exponent of 2^23 a nibble is a float without a conversion,
// and the high one counts 16 times.
INLINE void add_nibbles(int rows, const Stretch *stretch, int64_t step, TileSums sums) {
  UNROLL
  for (int i = 0; i < TILE_PANELS * PANEL_VECTORS; i++) {
    int64_t lane = (int64_t)(i % PANEL_VECTORS) * LANES;
    const char *bytes = stretch->elements[i / PANEL_VECTORS] + step_offset(STORAGE_I4, step);
    Vector zeros = vector_load(stretch->scales[i / PANEL_VECTORS] + PANEL_WIDTH + lane);
    IntVector bits = load_unsigned_bytes(bytes + lane) ^ 0x4b000088;
    Vector low = (Vector)(bits & ~0xf0) - (zeros + (0x1p23F + 8));
    Vector high = (Vector)(bits & ~0x0f) - (zeros * 16 + (0x1p23F + 128));
    UNROLL
    for (int row = 0; row < rows; row++) {
      const float *input = stretch->inputs[row] + (step - stretch->begin);
      sums[row][i] += low * input[0];
      sums[row][i] += high * (input[1] / 16);
    }
  }
}

INLINE void add_stretch(Variant variant, Stretch stretch) {
  // One row takes turns between two sets of sums, so as not to wait for its own additions.
  TileSums sums = {{{0}}};
  TileSums odd_sums = {{{0}}};
  int64_t step = stretch.begin;
  if (step & 1)
    add_step(variant, &stretch, step++, sums);
  for (int64_t pair = step >> 1; pair < stretch.end >> 1; pair++, step += 2) {
    UNROLL
    for (int panel = 0; panel < TILE_PANELS; panel++)
      __builtin_prefetch(stretch.elements[panel] + step_offset(variant.storage, pair * 2) +
                         PREFETCH_BYTES);
    if (variant.storage == STORAGE_I4) {
      add_nibbles(variant.rows, &stretch, pair * 2, sums);
      continue;
    }
    add_step(variant, &stretch, pair * 2, sums);
    add_step(variant, &stretch, pair * 2 + 1, variant.rows == 1 ? odd_sums : sums);
  }
  if (step < stretch.end)
    add_step(variant, &stretch, step, sums);
  int rows = variant.rows;
  int vectors = TILE_PANELS * PANEL_VECTORS;
  FOR_EACH_SUM(row, vector) {
    float *total = stretch.sums + (int64_t)row * NARROW_COLUMNS + (int64_t)vector * LANES;
    Vector scale = vector_load(stretch.scales[vector / PANEL_VECTORS] +
                               (int64_t)(vector % PANEL_VECTORS) * LANES);
    vector_store(total, vector_load(total) + (sums[row][vector] + odd_sums[row][vector]) * scale);
  }
}

#define VARIANTS(X, rows)                                                                          \
  X(I4, rows, true)                                                                                \
  X(I8, rows, true)                                                                                \
  X(I8, rows, false) X(F16, rows, false) X(BF16, rows, false) X(BF16_PAIRS, rows, false)
#define DEFINE_VARIANT(storage, rows, has_zeros)                                                   \
  static void add_##storage##_##rows##_##has_zeros(const Stretch *stretch) {                       \
    add_stretch((Variant){STORAGE_##storage, rows, has_zeros}, *stretch);                          \
  }
VARIANTS(DEFINE_VARIANT, 1)
VARIANTS(DEFINE_VARIANT, 2)

#define VARIANT_ENTRY(storage, rows, has_zeros)                                                    \
  [(rows)-1][STORAGE_##storage][has_zeros] = add_##storage##_##rows##_##has_zeros,
static void (*const variants[NARROW_ROWS][STORAGE_COUNT][2])(const Stretch *) = {
    VARIANTS(VARIANT_ENTRY, 1) VARIANTS(VARIANT_ENTRY, 2)};

static bool has_zeros(WeightStorage storage, const Stretch *stretch) {
  if (storage != STORAGE_I8)
    return storage == STORAGE_I4;
  IntVector any = {0};
  UNROLL
  for (int i = 0; i < TILE_PANELS * PANEL_VECTORS; i++)
    any |= vector_load(stretch->scales[i / PANEL_VECTORS] + PANEL_WIDTH +
                       (int64_t)(i % PANEL_VECTORS) * LANES) != 0;
  return vector_any(any);
}

static void add_tile(const MatrixProduct *product, int64_t row, int64_t column, float *sums) {
  const PanelWeights *weights = product->narrow;
  int64_t rows = min_int(NARROW_ROWS, product->rows - row);
  Place places[TILE_PANELS];
  for (int64_t i = 0; i < TILE_PANELS; i++) {
    // A panel past the last repeats it, and its sums are not used.
    int64_t panel = min_int(column / PANEL_WIDTH + i, (product->columns - 1) / PANEL_WIDTH);
    places[i] = locate(weights, product->narrow_index + panel * product->panel_stride);
  }
  int64_t first = places[0].step;
  Stretch stretch = {.end = first};
  stretch.sums = sums;
  for (int64_t block = first / weights->block_depth; stretch.end < first + product->depth;
       block++) {
    stretch.begin = stretch.end;
    stretch.end = min_int(first + product->depth, (block + 1) * weights->block_depth);
    for (int64_t i = 0; i < rows; i++)
      stretch.inputs[i] =
          product->input + (row + i) * product->input_stride + stretch.begin - first;
    for (int i = 0; i < TILE_PANELS; i++) {
      stretch.elements[i] = places[i].elements;
      stretch.scales[i] = places[i].scales + block * 2 * PANEL_WIDTH;
    }
    variants[rows - 1][weights->storage][has_zeros(weights->storage, &stretch)](&stretch);
  }
}

void ISA_NAME(narrow_sums)(const MatrixProduct *product, int64_t row, int64_t column,
                           float sums[NARROW_ROWS][NARROW_COLUMNS]) {
  UNROLL
  for (int i = 0; i < NARROW_ROWS * NARROW_COLUMNS; i += LANES)
    vector_store(sums[i / NARROW_COLUMNS] + i % NARROW_COLUMNS, (Vector){0});
  for (int64_t done = 0; done < min_int(NARROW_COLUMNS, product->columns - column);
       done += (int64_t)TILE_PANELS * PANEL_WIDTH)
    add_tile(product, row, column + done, sums[0] + done);
}
