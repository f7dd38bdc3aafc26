#include "kernels/cpu/recurrent/bytes.h"

#include "kernels/cpu/vector/math.h"
#include "kernels/cpu/vector/quad.h"

// The rows of a panel that one vector holds. A turn takes two vectors.
#define ROWS (LANES / 4)
// No sum of this many products overflows.
#define BLOCK_DEPTH 256
#define PREFETCH_BYTES 1024

#if defined(BUILD_AVX512)
#define X86(name, a, b) ((Shorts)_mm512_##name##_epi16((__m512i)(a), (__m512i)(b)))
#elif defined(BUILD_AVX2)
#define X86(name, a, b) ((Shorts)_mm256_##name##_epi16((__m256i)(a), (__m256i)(b)))
#elif defined(BUILD_SSE)
#define X86(name, a, b) ((Shorts)_mm_##name##_epi16((__m128i)(a), (__m128i)(b)))
#endif

// It starts a rounded state. For each turn, a vector follows: each of its quads repeats the pair of
// numbers for the rows that the two vectors of weights have in that place.
typedef struct {
  float scale, total; // total is the sum of the rounded numbers
} Header;

typedef int16_t Shorts __attribute__((vector_size(sizeof(Vector))));
typedef uint32_t BitsQuad __attribute__((vector_size(sizeof(Quad))));

static void round_state(const float *state, int64_t depth, float *rounded) {
  Vector largest = vector_splat(0x1p-100F);
  for (int64_t k = 0; k < depth; k += LANES)
    largest = vector_max(largest, vector_abs(vector_load_some(state + k, depth - k)));
  float limit = 0;
  for (int lane = 0; lane < LANES; lane++)
    limit = largest[lane] > limit || isnan(largest[lane]) ? largest[lane] : limit;
  Vector total = {0};
  float *pairs = rounded + PANEL_WIDTH;
  for (int64_t k = 0; k < depth; k += LANES) {
    Vector shifted = vector_load_some(state + k, depth - k) * (INT16_MAX / limit) + FLOAT_ROUNDER;
    total += shifted - FLOAT_ROUNDER;
    UNROLL
    for (int i = 0; i < LANES / 2; i++, pairs += 4) {
      int row = i / ROWS * 2 * ROWS + i % ROWS;
      uint32_t pair = (((BitsVector)shifted)[row] & UINT16_MAX) | ((BitsVector)shifted)[row + ROWS]
                                                                      << 16;
      quad_store(pairs, (Quad)(pair + (BitsQuad){0}));
    }
  }
  memcpy(rounded, &(Header){limit / INT16_MAX, vector_sum(total)}, sizeof(Header));
}

#if defined(BUILD_NEON)

#define MOST_SEQUENCES 4
#define EVEN_OFFSET 0

INLINE void multiply_block(const char *weights, const float *pairs, int64_t depth, Quad totals[4]) {
  int32x4_t sums[4] = {0};
  for (; depth > 0; depth -= 2, pairs += LANES, weights += 2 * PANEL_WIDTH) {
    __builtin_prefetch(weights + PREFETCH_BYTES);
    int16x8_t pair = (int16x8_t)vector_load(pairs);
    int8x16x2_t rows = vld1q_s8_x2((const int8_t *)weights);
    UNROLL
    for (int half = 0; half < 2; half++) {
      int16x8_t first = half ? vmovl_high_s8(rows.val[0]) : vmovl_s8(vget_low_s8(rows.val[0]));
      int16x8_t second = half ? vmovl_high_s8(rows.val[1]) : vmovl_s8(vget_low_s8(rows.val[1]));
      int32x4_t *low = &sums[2 * half], *high = low + 1;
      *low = vmlal_laneq_s16(vmlal_laneq_s16(*low, vget_low_s16(first), pair, 0),
                             vget_low_s16(second), pair, 1);
      *high = vmlal_high_laneq_s16(vmlal_high_laneq_s16(*high, first, pair, 0), second, pair, 1);
    }
  }
  UNROLL
  for (int i = 0; i < 4; i++)
    totals[i] += vcvtq_f32_s32(sums[i]);
}

#elif defined(X86)

#define MOST_SEQUENCES INT64_MAX
#define EVEN_OFFSET 128

INLINE Quad sum_quads(BitsVector sums) {
  IntQuad quads[ROWS];
  memcpy(quads, &sums, sizeof sums);
  UNROLL
  for (int i = 1; i < ROWS; i++)
    quads[0] += quads[i];
  return __builtin_convertvector(quads[0], Quad);
}

// A short holds two columns, and is 256 times the odd one plus the even one without its sign. So
// the product of whole shorts gives the even columns, once that of the odd ones is taken off.
INLINE void multiply_block(const char *weights, const float *pairs, int64_t depth, Quad totals[4]) {
  BitsVector whole[2] = {0}, odd[2] = {0};
#pragma GCC unroll 2
  for (; depth > 0; depth -= 2 * ROWS, pairs += LANES, weights += 2 * sizeof(Vector)) {
    __builtin_prefetch(weights + PREFETCH_BYTES);
    Vector pair = vector_load(pairs);
    Shorts first = (Shorts)vector_load((const float *)weights) ^ EVEN_OFFSET;
    Shorts second = (Shorts)vector_load((const float *)weights + LANES) ^ EVEN_OFFSET;
    UNROLL
    for (int half = 0; half < 2; half++) {
      Shorts mixed = half ? X86(unpackhi, first, second) : X86(unpacklo, first, second);
      whole[half] += (BitsVector)X86(madd, mixed, pair);
      odd[half] += (BitsVector)X86(madd, mixed >> 8, pair);
    }
  }
  UNROLL
  for (int half = 0; half < 2; half++, totals += 2) {
    Quad evens = sum_quads(whole[half] - (odd[half] << 8));
    Quad odds = sum_quads(odd[half]);
    totals[0] += QUAD_SHUFFLE(evens, odds, 0, 4, 1, 5);
    totals[1] += QUAD_SHUFFLE(evens, odds, 2, 6, 3, 7);
  }
}

#endif

#if defined(MOST_SEQUENCES)

// A last turn may reach past its panel, into another or the scales, where the state is zero.
static void accumulate_panel(const PanelWeights *weights, int64_t panel, const float *rounded,
                             float *sums) {
  const char *bytes = (const char *)weights->data + panel * weights->panel_bytes;
  Quad totals[4] = {0};
  for (int64_t k = 0; k < weights->depth; k += BLOCK_DEPTH)
    multiply_block(bytes + k * PANEL_WIDTH, rounded + PANEL_WIDTH + 2 * k,
                   min_int(weights->depth - k, BLOCK_DEPTH), totals);
  Header header;
  memcpy(&header, rounded, sizeof header);
  const float *scales = weights->scales + panel * 2 * PANEL_WIDTH;
  UNROLL
  for (int i = 0; i < 4; i++, scales += 4, sums += 4) {
    Quad zeros = quad_load(scales + PANEL_WIDTH) + (Quad){EVEN_OFFSET, 0, EVEN_OFFSET, 0};
    quad_store(sums, quad_load(sums) +
                         (totals[i] - zeros * header.total) * header.scale * quad_load(scales));
  }
}

static void accumulate(const ByteGates *product) {
  int64_t rounded_stride = ROUNDED_STATE_FLOATS(product->weights->depth);
  for (int64_t gate = 0; gate < product->gates; gate++)
    for (int64_t i = 0; i < product->sequences; i++)
      accumulate_panel(product->weights, product->first + gate * product->gate_stride,
                       product->rounded + i * rounded_stride,
                       product->sums + i * product->sums_stride + gate * PANEL_WIDTH);
}

const RecurrentByteKernels ISA_NAME(recurrent_byte_kernels) = {MOST_SEQUENCES, round_state,
                                                               accumulate};

#else

const RecurrentByteKernels ISA_NAME(recurrent_byte_kernels) = {0, round_state};

#endif
