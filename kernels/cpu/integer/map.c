// Elementwise operators and pools on quantised bytes.
#include "kernels/cpu/vector/bytes.h"

// Runs `body` with `left`, the elements from `i` on, as a constant for whole groups.
#define FOR_EACH_GROUP(count, body)                                                                \
  do {                                                                                             \
    int64_t i = 0;                                                                                 \
    for (const int64_t left = GROUP; i + GROUP <= (count); i += GROUP)                             \
      (body);                                                                                      \
    const int64_t left = (count)-i;                                                                \
    if (left)                                                                                      \
      (body);                                                                                      \
  } while (0)

INLINE ByteVector quantize_group(const float *source, float scale, ByteResult result,
                                 int64_t count) {
  Words words = {0};
  FOR_EACH_PART(part) {
    int64_t first = (int64_t)part * LANES;
    if (first >= count)
      break;
    Vector ratio = vector_load_some(source + first, count - first) / scale;
    words.parts[part] = result_round(result, ratio) & ~vector_is_nan(ratio);
  }
  return bytes_narrow(words);
}

static void quantize(const float *source, float scale, ByteResult result, uint8_t *target,
                     int64_t count) {
  FOR_EACH_GROUP(count,
                 bytes_store(target + i, quantize_group(source + i, scale, result, left), left));
}

INLINE void dequantize_group(const uint8_t *source, ByteTerm term, float *target, int64_t count) {
  Words words = bytes_widen(bytes_load(source, count) ^ term.flip);
  FOR_EACH_PART(part) {
    int64_t first = (int64_t)part * LANES;
    if (first < count)
      vector_store_some(target + first, term_value(term, words.parts[part]), count - first);
  }
}

static void dequantize(const uint8_t *source, ByteTerm term, float *target, int64_t count) {
  FOR_EACH_GROUP(count, dequantize_group(source + i, term, target + i, left));
}

#define MEASURED_VECTORS 4

// The range holds zero, so the lanes past the end change nothing.
static void measure(const float *source, int64_t count, float range[2]) {
  Vector lows[MEASURED_VECTORS] = {0};
  Vector highs[MEASURED_VECTORS] = {0};
  IntVector unordered = {0};
  for (int64_t i = 0; i < count;) {
    UNROLL
    for (int j = 0; j < MEASURED_VECTORS && i < count; j++, i += LANES) {
      Vector value = vector_load_some(source + i, count - i);
      lows[j] = vector_at_most(value, lows[j]);
      highs[j] = vector_at_least(value, highs[j]);
      unordered |= vector_is_nan(value);
    }
  }
  UNROLL
  for (int j = 1; j < MEASURED_VECTORS; j++) {
    lows[0] = vector_at_most(lows[j], lows[0]);
    highs[0] = vector_at_least(highs[j], highs[0]);
  }
  range[0] = range[1] = 0;
  for (int lane = 0; lane < LANES; lane++) {
    range[0] = lows[0][lane] < range[0] ? lows[0][lane] : range[0];
    range[1] = highs[0][lane] > range[1] ? highs[0][lane] : range[1];
  }
  if (vector_any(unordered))
    range[0] = range[1] = NAN;
}

INLINE Words operand_group(ByteOperand operand, int64_t first, int64_t count) {
  return bytes_widen((operand.repeats ? (ByteVector){0} + *operand.data
                                      : bytes_load(operand.data + first, count)) ^
                     operand.term.flip);
}

INLINE ByteVector combine_group(bool multiplies, ByteOperand a, ByteOperand b, ByteResult result,
                                int64_t first, int64_t count) {
  Words words = operand_group(a, first, count);
  Words others = operand_group(b, first, count);
  Vector values[GROUP_VECTORS];
  FOR_EACH_PART(part) {
    Vector x = term_value(a.term, words.parts[part]);
    Vector y = term_value(b.term, others.parts[part]);
    values[part] = multiplies ? x * y : x + y;
  }
  return result_bytes(result, values);
}

static void add(ByteOperand a, ByteOperand b, ByteResult result, uint8_t *target, int64_t count) {
  FOR_EACH_GROUP(count, bytes_store(target + i, combine_group(false, a, b, result, i, left), left));
}

static void multiply(ByteOperand a, ByteOperand b, ByteResult result, uint8_t *target,
                     int64_t count) {
  FOR_EACH_GROUP(count, bytes_store(target + i, combine_group(true, a, b, result, i, left), left));
}

// The table as the CPU's shuffles want it, and how many bytes they take at once.
#if defined(BUILD_AVX2) || defined(BUILD_AVX512)
#define LOOKED_UP 32
typedef struct {
  __m256i rows[16];
} Table;

// A shuffle reads 16 entries, and gives 0 for a negative index. Each half of the table is stored
// as differences, so that an index collects them up to its own row.
INLINE void read_table(Table *table, const uint8_t *bytes) {
  for (int row = 0; row < 16; row++) {
    ByteVector entries = bytes_load(bytes + (ptrdiff_t)row * GROUP, GROUP);
    if (row % 8)
      entries ^= bytes_load(bytes + (ptrdiff_t)(row - 1) * GROUP, GROUP);
    table->rows[row] = _mm256_broadcastsi128_si256((__m128i)entries);
  }
}

INLINE void look_up_some(const Table *table, const uint8_t *source, uint8_t *target) {
  __m256i bytes = _mm256_loadu_si256((const __m256i *)source);
  __m256i index = bytes & _mm256_set1_epi8(INT8_MAX);
  __m256i low = _mm256_setzero_si256();
  __m256i high = low;
  UNROLL
  for (int row = 0; row < 8; row++, index = _mm256_sub_epi8(index, _mm256_set1_epi8(GROUP))) {
    low ^= _mm256_shuffle_epi8(table->rows[row], index);
    high ^= _mm256_shuffle_epi8(table->rows[row + 8], index);
  }
  _mm256_storeu_si256((__m256i *)target, _mm256_blendv_epi8(low, high, bytes));
}
#elif defined(BUILD_NEON)
#define LOOKED_UP GROUP
typedef struct {
  uint8x16x4_t quarters[4];
} Table;

INLINE void read_table(Table *table, const uint8_t *bytes) {
  UNROLL
  for (int i = 0; i < 4; i++)
    table->quarters[i] = vld1q_u8_x4(bytes + 64 * i);
}

INLINE void look_up_some(const Table *table, const uint8_t *source, uint8_t *target) {
  ByteVector index = vld1q_u8(source);
  vst1q_u8(target, vqtbl4q_u8(table->quarters[0], index) |
                       vqtbl4q_u8(table->quarters[1], index ^ 64) |
                       vqtbl4q_u8(table->quarters[2], index ^ 128) |
                       vqtbl4q_u8(table->quarters[3], index ^ 192));
}
#endif

static void look_up(const ByteRows *given, const uint8_t *entries) {
  ByteRows rows = *given;
#if defined(LOOKED_UP)
  Table table;
  read_table(&table, entries);
#endif
  for (; rows.count > 0;
       rows.count--, rows.source += rows.source_stride, rows.target += rows.target_stride) {
    int64_t i = 0;
#if defined(LOOKED_UP)
    for (; i + LOOKED_UP <= rows.length; i += LOOKED_UP)
      look_up_some(&table, rows.source + i, rows.target + i);
#endif
    for (; i < rows.length; i++)
      rows.target[i] = entries[rows.source[i]];
  }
}

INLINE ByteVector bytes_max(ByteVector a, ByteVector b) {
#if defined(BUILD_AVX2) || defined(BUILD_AVX512)
  return (ByteVector)_mm_max_epu8((__m128i)a, (__m128i)b);
#elif defined(BUILD_NEON)
  return vmaxq_u8(a, b);
#else
  return a ^ ((a ^ b) & (ByteVector)(b > a));
#endif
}

INLINE IntVector maximum_vector(const BytePoolRow *row, const uint8_t *source) {
  typedef uint8_t Bytes __attribute__((vector_size(sizeof(IntVector))));
  Bytes largest = {0};
  for (int64_t tap = 0; tap < row->taps; tap++) {
    Bytes bytes = (Bytes)ints_load(source + row->offsets[tap]) ^ row->term.flip;
#if defined(BUILD_AVX512)
    largest = (Bytes)_mm512_max_epu8((__m512i)largest, (__m512i)bytes);
#elif defined(BUILD_AVX2)
    largest = (Bytes)_mm256_max_epu8((__m256i)largest, (__m256i)bytes);
#else
    largest ^= (largest ^ bytes) & (Bytes)(bytes > largest);
#endif
  }
  return (IntVector)(largest ^ row->term.flip);
}

INLINE ByteVector maximum_group(const BytePoolRow *row, const uint8_t *source, int64_t count) {
  ByteVector largest = {0};
  for (int64_t tap = 0; tap < row->taps; tap++)
    largest = bytes_max(largest, bytes_load(source + row->offsets[tap], count) ^ row->term.flip);
  return largest ^ row->term.flip;
}

INLINE IntVector round_average(const BytePoolRow *row, IntVector sums) {
  int32_t zeros = (int32_t)row->taps * row->term.zero_point;
  return result_round(row->result, ints_to_floats(sums - zeros) / row->divisor * row->term.scale);
}

INLINE ByteVector average_group(const BytePoolRow *row, const uint8_t *source, int64_t count) {
  Words sums = {0};
  for (int64_t tap = 0; tap < row->taps; tap++) {
    Words words = bytes_widen(bytes_load(source + row->offsets[tap], count) ^ row->term.flip);
    FOR_EACH_PART(part)
      sums.parts[part] += words.parts[part];
  }
  FOR_EACH_PART(part)
    sums.parts[part] = round_average(row, sums.parts[part]);
  return bytes_narrow(sums);
}

#define VECTOR_BYTES ((int64_t)sizeof(IntVector))
#define TAPS_IN_16_BITS (UINT16_MAX / UINT8_MAX)

// Each byte of a lane has its own sums, so nothing is shuffled.
INLINE IntVector average_vector(const BytePoolRow *row, const uint8_t *source) {
  BitsVector sums[4] = {0};
  for (int64_t tap = 0; tap < row->taps;) {
    Shorts both = {0};
    Shorts odd = {0};
    for (int64_t end = min_int(tap + TAPS_IN_16_BITS, row->taps); tap < end; tap++) {
      Shorts pairs =
          (Shorts)ints_load(source + row->offsets[tap]) ^ (uint16_t)(row->term.flip * 0x101);
      both += pairs;
      odd += pairs >> 8;
    }
    BitsVector halves[] = {(BitsVector)(both - (odd << 8)), (BitsVector)odd};
    UNROLL
    for (int i = 0; i < 4; i++)
      sums[i] += i < 2 ? halves[i] & UINT16_MAX : halves[i - 2] >> 16;
  }
  BitsVector bytes = {0};
  UNROLL
  for (int i = 0; i < 4; i++)
    bytes |= ((BitsVector)round_average(row, (IntVector)sums[i]) & UINT8_MAX) << 8 * i;
  return (IntVector)bytes;
}

INLINE void pool(bool averages, BytePoolRow row) {
  int64_t done = averages || VECTOR_BYTES > GROUP ? row.channels / VECTOR_BYTES * VECTOR_BYTES : 0;
  for (int64_t pixel = 0; pixel < row.pixels; pixel++) {
    const uint8_t *source = row.source + pixel * row.source_stride;
    uint8_t *target = row.target + pixel * row.target_stride;
    for (int64_t i = 0; i < done; i += VECTOR_BYTES)
      ints_store(target + i,
                 averages ? average_vector(&row, source + i) : maximum_vector(&row, source + i));
    FOR_EACH_GROUP(row.channels - done,
                   bytes_store(target + done + i,
                               averages ? average_group(&row, source + done + i, left)
                                        : maximum_group(&row, source + done + i, left),
                               left));
  }
}

static void maximum(const BytePoolRow *row) {
  pool(false, *row);
}

static void average(const BytePoolRow *row) {
  pool(true, *row);
}

const IntegerMapKernels ISA_NAME(integer_map_kernels) = {
    quantize, dequantize, measure, add, multiply, look_up, maximum, average,
};
