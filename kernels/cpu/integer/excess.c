#include "kernels/cpu/integer/excess.h"

#include <stdlib.h>

#define LANE_BOUND 256
#define SWAPPED_LANE_BOUND 127
#define MARKED_WORDS 64
#define EVEN_BYTES 0x00ff00ffU
#define ALL_BYTES 0x01010101U

// Cycles on Zen 3 for one word and one panel: widened, and summed in groups of 1, 2 and 4 words.
#define WIDENED_CYCLES 2.5
static const double word_cycles[] = {2.08, 1.68, 1.45};
#define GROUP_SIZES COUNT_OF(word_cycles)
#define EXCESS_CYCLES 3.5
// Once for all panels.
#define MARKING_CYCLES 0.3
#define TAKING_CYCLES 25.0
#define CENTRING_CYCLES 10.0 // of a row

#define SAMPLED_VECTORS 48

// Bytes, and how far from their centre they may be.
typedef struct {
  uint32_t *words;
  uint8_t flip, centre;
  bool is_swapped;
} Bytes;

// A bit for each word of a vector whose group of `size` words is over the bound.
INLINE uint64_t mark(Bytes bytes, int64_t first, int size) {
  __m256i values = (__m256i)ints_load(bytes.words + first) ^ _mm256_set1_epi8((char)bytes.flip);
  __m256i middle = _mm256_set1_epi8((char)bytes.centre);
  if (bytes.is_swapped)
    values = _mm256_subs_epu8(values, middle) | _mm256_subs_epu8(middle, values);
  __m256i sums = _mm256_maddubs_epi16(values, _mm256_set1_epi8(1));
  if (size > 1)
    sums = _mm256_add_epi16(sums, _mm256_shuffle_epi32(sums, 0xb1));
  if (size > 2)
    sums = _mm256_add_epi16(sums, _mm256_shuffle_epi32(sums, 0x4e));
  __m256i over = _mm256_subs_epu16(
      sums, _mm256_set1_epi16(bytes.is_swapped ? SWAPPED_LANE_BOUND : LANE_BOUND));
  return (unsigned)_mm256_movemask_ps((__m256)_mm256_cmpgt_epi32(over, _mm256_setzero_si256()));
}

// Counts the marked words of some vectors.
typedef struct {
  int64_t words, marked[GROUP_SIZES];
} Sample;

INLINE void sample_vector(Sample *sample, Bytes bytes, int64_t first) {
  sample->words += LANES;
  UNROLL
  for (int i = 0; i < GROUP_SIZES; i++)
    sample->marked[i] += __builtin_popcountll(mark(bytes, first, 1 << i));
}

// The fastest size of a group, up to `largest`; 0 if widening is faster.
static int choose_size(const Sample *sample, int largest, double panels, double *cycles) {
  int best = 0;
  *cycles = WIDENED_CYCLES;
  for (int i = 0; i < GROUP_SIZES && 1 << i <= largest; i++) {
    double share = (double)sample->marked[i] / (double)(sample->words << i);
    // Where many groups are over the bound, they are so by more than one word.
    double cost =
        word_cycles[i] + share * (EXCESS_CYCLES * (1 + share * (2 << i)) + TAKING_CYCLES / panels);
    if (cost < *cycles) {
      best = 1 << i;
      *cycles = cost;
    }
  }
  return best;
}

bool excess_may_pay(int64_t depth, int64_t columns, bool is_swapped) {
  double gain = (WIDENED_CYCLES - word_cycles[0]) * (double)columns / PANEL_WIDTH - MARKING_CYCLES;
  return gain * (double)depth / DEPTH_UNIT > (is_swapped ? CENTRING_CYCLES : 0);
}

double excess_speed(const ByteWindows *input) {
  int32_t zero_point = windows_zero_point(input, 0);
  Bytes bytes = {.flip = input->flip, (uint8_t)zero_point, excess_swaps(zero_point)};
  const DepthwiseAxis *axes = input->axes;
  Sample sample = {0};
  for (int64_t i = 0; i < SAMPLED_VECTORS; i++) {
    const uint8_t *at =
        input->data + i * axes[1].input / SAMPLED_VECTORS * input->strides[1] +
        i * 29 % axes[2].input * input->strides[2] +
        i % divide_up(input->channels, sizeof(IntVector)) * (int64_t)sizeof(IntVector);
    bytes.words = (uint32_t *)at;
    if (input->end - at >= (ptrdiff_t)sizeof(IntVector))
      sample_vector(&sample, bytes, 0);
  }
  double cycles = WIDENED_CYCLES;
  if (sample.words)
    choose_size(&sample, bytes.is_swapped ? 2 : 4, 8, &cycles);
  return WIDENED_CYCLES / cycles;
}

static Bytes row_bytes(const IntegerTile *tile, const IntegerBlock *block, int64_t row) {
  return (Bytes){(uint32_t *)(tile->input + row * tile->input_stride), 0,
                 tile->is_swapped ? (uint8_t)windows_zero_point(block->input, block->row + row) : 0,
                 tile->is_swapped};
}

static int choose_summed_words(const IntegerTile *tile, const IntegerBlock *block) {
  int64_t vectors = divide_up(tile->depth, sizeof(IntVector));
  int64_t count = min_int(divide_up(block->rows * vectors, 16), SAMPLED_VECTORS);
  Sample sample = {0};
  for (int64_t i = 0, vector = 0; i < count; i++, vector = vector + 1 < vectors ? vector + 1 : 0)
    sample_vector(&sample, row_bytes(tile, block, (uint32_t)(i * block->rows) / (uint32_t)count),
                  vector * LANES);
  bool fits_four = !tile->is_swapped && (tile->depth | tile->input_stride) % GROUP == 0;
  double cycles;
  return choose_size(&sample, fits_four ? 4 : 2, (double)block->columns / PANEL_WIDTH, &cycles);
}

// Two 16-bit sums of distances, against the bound.
static bool fits(uint32_t lanes, uint32_t bound) {
  return (lanes & UINT16_MAX) <= bound && lanes >> 16 <= bound;
}

// The even bytes of a word less their centre, in 16 bits each.
static uint32_t centred_halves(uint32_t word, uint32_t centre) {
  return (((word & UINT8_MAX) - centre) & UINT16_MAX) | ((word >> 16 & UINT8_MAX) - centre) << 16;
}

static uint32_t distances(uint32_t halves) {
  return (uint32_t)abs((int16_t)halves) | (uint32_t)abs((int16_t)(halves >> 16)) << 16;
}

// Keeps what fits of a group, in order. `place` has the offsets of its first word.
INLINE ExcessWord *take_group(ExcessWord *next, Bytes bytes, uint32_t *words, int size,
                              ExcessWord place) {
  uint32_t lanes = 0;
  for (int i = 0; i < size; i++, place.weights += STEP_BYTES) {
    if (bytes.is_swapped) {
      place.values[0] = centred_halves(words[i], bytes.centre);
      place.values[1] = centred_halves(words[i] >> 8, bytes.centre);
      uint32_t more = lanes + distances(place.values[0]) + distances(place.values[1]);
      bool stays = fits(more, SWAPPED_LANE_BOUND);
      *next = place;
      next += !stays;
      lanes = stays ? more : lanes;
      words[i] = stays ? words[i] : bytes.centre * ALL_BYTES;
      continue;
    }
    uint32_t even = words[i] & EVEN_BYTES;
    uint32_t both = even + (words[i] >> 8 & EVEN_BYTES);
    // Half a word always fits alone.
    place.values[0] = even;
    *next = place;
    bool splits = !fits(both, LANE_BOUND);
    next += splits;
    both -= splits ? even : 0;
    place.values[0] = words[i] - (splits ? even : 0);
    *next = place;
    bool stays = fits(lanes + both, LANE_BOUND);
    next += !stays;
    lanes += stays ? both : 0;
    words[i] = stays ? place.values[0] : 0;
  }
  return next;
}

// Takes from `count` words that start at row `row`, and centres them. NULL if it passes `last`.
INLINE ExcessWord *take_words(ExcessWord *next, const ExcessWord *last, Bytes bytes,
                              const IntegerTile *tile, int64_t row, int64_t count, int size) {
  uint32_t row_words = (uint32_t)tile->input_stride / DEPTH_UNIT;
  for (int64_t first = 0; first < count; first += MARKED_WORDS) {
    int64_t length = min_int(count - first, MARKED_WORDS);
    uint64_t marks = 0;
    for (int64_t i = (length - 1) / LANES * LANES; i >= 0; i -= LANES)
      marks = marks << LANES | mark(bytes, first + i, size);
    marks &= UINT64_MAX / (BIT(size) - 1) & UINT64_MAX >> (MARKED_WORDS - length);
    if (next > last)
      return NULL;
    for (; marks; marks &= marks - 1) {
      uint32_t at = (uint32_t)(first + __builtin_ctzll(marks));
      next = take_group(next, bytes, bytes.words + at, size,
                        (ExcessWord){(int32_t)((row + at / row_words) * (int64_t)sizeof(Words)),
                                     (int32_t)(at % row_words * STEP_BYTES)});
    }
  }
  for (int64_t i = 0; bytes.is_swapped && i < count; i += LANES)
    ints_store(bytes.words + i,
               (IntVector)_mm256_sub_epi8((__m256i)ints_load(bytes.words + i),
                                          _mm256_set1_epi8((char)bytes.centre) &
                                              first_lanes((int)min_int(count - i, LANES))));
  return next;
}

static ExcessWord *take_rows(ExcessWord *next, const ExcessWord *last, Bytes bytes,
                             const IntegerTile *tile, Span rows) {
  int64_t count = span_length(rows) * tile->input_stride / DEPTH_UNIT;
  Bytes plain = {bytes.words};
  Bytes swapped = {bytes.words, 0, bytes.centre, true};
  if (bytes.is_swapped)
    return take_words(next, last, swapped, tile, rows.begin, count, tile->summed_words);
  if (tile->summed_words == 1)
    return take_words(next, last, plain, tile, rows.begin, count, 1);
  return take_words(next, last, plain, tile, rows.begin, count, tile->summed_words);
}

#define STREAMS 4

bool excess_remove(Excess *excess, IntegerTile *tile, const IntegerBlock *block, int64_t depth) {
  tile->summed_words = choose_summed_words(tile, block);
  ExcessWord *next = tile->summed_words ? excess->words : NULL;
  const ExcessWord *last =
      excess->words + excess_capacity(block->rows, depth) - 2L * MARKED_WORDS - STREAMS - 1;
  int64_t entry_rows = block->input->entry_rows;
  for (Span rows = {0}; next && rows.begin < block->rows; rows.begin = rows.end) {
    rows.end = tile->is_swapped ? round_up(block->row + rows.begin + 1, entry_rows) - block->row
                                : block->rows;
    rows.end = min_int(rows.end, block->rows);
    next = take_rows(next, last, row_bytes(tile, block, rows.begin), tile, rows);
  }
  if (!next)
    return false;
  excess->count = next - excess->words;
  memset(next, 0, STREAMS * sizeof *next);
  return true;
}

INLINE IntVector word_products(const ExcessWord *word, __m256i weights, bool is_swapped) {
  __m256i values = (__m256i)load_word(word->values);
  if (!is_swapped)
    return (IntVector)_mm256_madd_epi16(_mm256_maddubs_epi16(values, weights),
                                        _mm256_set1_epi16(1));
  return (IntVector)_mm256_add_epi32(
      _mm256_madd_epi16(weights & _mm256_set1_epi16(UINT8_MAX), values),
      _mm256_madd_epi16(_mm256_srli_epi16(weights, 8), (__m256i)load_word(word->values + 1)));
}

// Neighbouring words often add to the same sums, so the list is read at several places at once.
INLINE void add_words(Excess excess, const char *panel, char *sums, bool is_swapped) {
  int64_t length = divide_up(excess.count, STREAMS);
  for (int64_t i = 0; i < length; i++) {
    UNROLL
    for (int stream = 0; stream < STREAMS; stream++) {
      const ExcessWord word = excess.words[stream * length + i];
      Words products;
      FOR_EACH_PART(part)
        products.parts[part] = word_products(
            &excess.words[stream * length + i],
            (__m256i)ints_load(panel + word.weights + part * sizeof(IntVector)), is_swapped);
      FOR_EACH_PART(part) {
        char *target = sums + word.sums + part * sizeof(IntVector);
        ints_store(target, ints_add(ints_load(target), products.parts[part]));
      }
    }
  }
}

void excess_add(Excess excess, const IntegerTile *tile) {
  if (tile->is_swapped)
    add_words(excess, tile->weights, (char *)tile->sums, true);
  else
    add_words(excess, tile->weights, (char *)tile->sums, false);
}
