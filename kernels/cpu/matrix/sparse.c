// Rows have their zeros in different places, so one row is done at a time, and every multiply-add
// loads a vector of weights. A block of weights therefore stays in L1 while the rows pass.
#include "kernels/cpu/matrix/sparse.h"

#include "kernels/cpu/matrix/epilogue_vector.h"
#include "kernels/cpu/matrix/narrow.h"

// A block has 4 KiB for each panel, and its depth fits a mask of 64 bits.
#define BLOCK_DEPTH 64
#if LANES == 16
#define FEWEST_PANELS 4
#define MOST_PANELS 8
#define PANEL_COUNTS(X) X(4) X(5) X(6) X(7) X(8)
#else
#define FEWEST_PANELS 3
#define MOST_PANELS 6
#define PANEL_COUNTS(X) X(3) X(4) X(5) X(6)
#endif
#define GROUP_ROWS 96
#define STEP_BYTES (PANEL_WIDTH * sizeof(float))

// Times, where a tile takes 1 for a multiply-add of vectors. LOAD_TIME is that of one that loads
// its weights: measured on Zen 3 for AVX2, and on the safe side of the load ports' rates for the
// others.
#if defined(BUILD_AVX2)
#define LOAD_TIME 1.22
#elif LANES == 16
#define LOAD_TIME 1.35
#elif defined(BUILD_NEON)
#define LOAD_TIME 1.55
#else
#define LOAD_TIME INFINITY
#endif
#define LATENCY_TIME 8.5 // of one multiply-add after another
#define BLOCK_TIME 45    // of starting and ending a row's turn in a block,
#define BLOCK_SUM_TIME 6 // and more for each vector of sums
#define FETCH_TIME 3.0   // of waiting for a vector of weights to reach L1; the rows share it
#define WORTHWHILE 0.97

static int64_t next_panels(int64_t remaining_columns) {
  int64_t panels = remaining_columns / PANEL_WIDTH;
  return panels < FEWEST_PANELS ? 0 : divide_up(panels, divide_up(panels, MOST_PANELS));
}

double ISA_NAME(sparse_time)(double zero_share, int64_t rows, int64_t columns, int64_t depth) {
  double vectors = (double)(next_panels(columns) * PANEL_WIDTH) / LANES;
  if (vectors == 0 || depth < PANEL_WIDTH)
    return INFINITY;
  double step = vectors * LOAD_TIME > LATENCY_TIME ? vectors * LOAD_TIME : LATENCY_TIME;
  double blocks = (double)divide_up(depth, BLOCK_DEPTH) / (double)depth;
  // A single row waits for its weights in a tile too.
  double fetch = rows > 1 ? FETCH_TIME / (double)max_int(rows, 8) : 0;
  return fetch +
         ((1 - zero_share) * step + blocks * (BLOCK_TIME + vectors * BLOCK_SUM_TIME)) / vectors;
}

int64_t ISA_NAME(sparse_columns)(const MatrixProduct *product, int64_t remaining) {
  int64_t rows = product->narrow ? NARROW_SPARSE_ROWS : product->rows;
  bool pays = product->zero_share > 0 && ISA_NAME(sparse_time)(product->zero_share, rows, remaining,
                                                               product->depth) < WORTHWHILE;
  return pays ? next_panels(remaining) * PANEL_WIDTH : 0;
}

#if defined(BUILD_AVX512) || defined(BUILD_AVX2)
INLINE uint64_t nonzero_lanes(Vector value) {
#if defined(BUILD_AVX512)
  return _mm512_cmp_ps_mask(value, (Vector){0}, _CMP_NEQ_UQ);
#else
  return (uint32_t)_mm256_movemask_ps((__m256)(value != 0));
#endif
}
#endif

// A bit for each float of a panel's width that is not zero.
INLINE uint64_t nonzero_run(const float *input) {
  uint64_t bits = 0;
#if defined(BUILD_AVX512) || defined(BUILD_AVX2)
  UNROLL
  for (int i = 0; i < PANEL_WIDTH; i += LANES)
    bits |= nonzero_lanes(vector_load(input + i)) << i;
#else
  IntVector zeros = {0};
  UNROLL
  for (int i = 0; i < PANEL_WIDTH; i += LANES) {
    IntVector weights;
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
      weights[lane] = 1 << (i + lane);
    zeros |= (vector_load(input + i) == 0) & weights;
  }
#if defined(BUILD_NEON)
  bits = (uint32_t)vaddvq_s32(zeros);
#else
  for (int lane = 0; lane < LANES; lane++)
    bits |= (uint32_t)zeros[lane];
#endif
  bits ^= (1 << PANEL_WIDTH) - 1;
#endif
  return bits;
}

// The last run may overlap the one before it. Less than one run counts as having no zeros.
INLINE uint64_t nonzero_bits(const float *input, int count) {
  if (count < PANEL_WIDTH)
    return ((uint64_t)1 << count) - 1;
  uint64_t bits = nonzero_run(input + count - PANEL_WIDTH) << (count - PANEL_WIDTH);
  UNROLL
  for (int i = 0; i < BLOCK_DEPTH - PANEL_WIDTH; i += PANEL_WIDTH)
    if (i < count - PANEL_WIDTH)
      bits |= nonzero_run(input + i) << i;
  return bits;
}

typedef struct {
  const float *input;
  uint64_t nonzeros;
} BlockRow;

// A group of rows, and up to BLOCK_DEPTH steps of depth.
typedef struct {
  const Strip *strip;
  int64_t first_row, rows;
  BlockRow inputs[GROUP_ROWS];
  int depth;
  const float *weights;
  int64_t panel_stride;
  uintptr_t ahead;        // the weights of the block that comes next, or 0
  bool is_first, is_last; // in the strip
  Vector bias[MOST_PANELS * PANEL_VECTORS];
  Vector sums[GROUP_ROWS * MOST_PANELS * PANEL_VECTORS]; // between blocks
} Block;

INLINE void scan_rows(Block *block, int64_t segment, int64_t offset, int depth) {
  const MatrixProduct product = *block->strip->product;
  for (int64_t i = 0, rows = block->rows, row = block->first_row; i < rows; i++, row++) {
    const float *input = product.segment_table ? product.segment_table[segment * product.rows + row]
                                               : product.input + row * product.input_stride;
    block->inputs[i] = (BlockRow){input + offset, nonzero_bits(input + offset, depth)};
  }
}

static __attribute__((noinline)) void find_nonzeros(Block *block, int64_t segment, int64_t offset) {
  if (block->depth == BLOCK_DEPTH)
    scan_rows(block, segment, offset, BLOCK_DEPTH);
  else
    scan_rows(block, segment, offset, block->depth);
}

INLINE void store_row(int vectors, Vector *sums, const Strip *strip, int64_t row) {
  const Epilogue *epilogue = &strip->epilogue;
  if (epilogue->residual) {
    const float *residual = epilogue->residual + row * epilogue->residual_stride;
    UNROLL
    for (int i = 0; i < vectors; i++)
      sums[i] += vector_load(residual + i * LANES);
  }
  if (epilogue->curve.kind == CURVE_CLIP) {
    Clamp clamp = epilogue_clamp(epilogue);
    UNROLL
    for (int i = 0; i < vectors; i++)
      sums[i] = clamp_apply(clamp, sums[i]);
  }
  float *result = strip->result + row * strip->product->result_stride;
  UNROLL
  for (int i = 0; i < vectors; i++)
    vector_store(result + i * LANES, sums[i]);
}

// Adds `factor` times one step of a panel's weights.
INLINE void add_panel(Vector *sums, Vector factor, const float *weights) {
#if defined(BUILD_NEON)
  float32x4x4_t loaded = vld1q_f32_x4(weights);
#endif
  UNROLL
  for (int i = 0; i < PANEL_VECTORS; i++) {
#if defined(BUILD_AVX2) || defined(BUILD_AVX512)
    // One instruction adds the two parts of the address, loads and multiplies.
    const UnalignedVector *source = (const UnalignedVector *)weights + i;
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sums[i]) : "v"(factor), "m"(*source));
#elif defined(BUILD_NEON)
    sums[i] = add_product(sums[i], factor, loaded.val[i]);
#else
    sums[i] = add_product(sums[i], factor, vector_load(weights + i * LANES));
#endif
  }
}

INLINE void add_nonzeros(int panel_count, Vector *sums, const float *input, uint64_t mask,
                         const char *const *panels) {
  for (; mask; mask &= mask - 1) {
    uint64_t k = (uint64_t)__builtin_ctzll(mask);
    Vector factor = vector_splat(input[k]);
    uint64_t offset = k * STEP_BYTES;
    __asm__("" : "+r"(offset));
    UNROLL
    for (int i = 0; i < panel_count; i++)
      add_panel(sums + i * PANEL_VECTORS, factor, (const float *)(panels[i] + offset));
  }
}

INLINE void multiply_block(int panel_count, bool is_last, Block *block) {
  const int vectors = panel_count * PANEL_VECTORS;
  const char *panels[MOST_PANELS];
  UNROLL
  for (int i = 0; i < panel_count; i++) {
    panels[i] = (const char *)(block->weights + i * block->panel_stride);
    __asm__("" : "+r"(panels[i]));
  }
  // Between them, the rows fetch a whole block of weights. One row alone would fetch what it skips.
  uintptr_t ahead = block->ahead - (uintptr_t)block->weights;
  const uintptr_t ahead_end =
      ahead + (block->rows > 1 && block->ahead ? BLOCK_DEPTH * STEP_BYTES : 0);
  const uintptr_t ahead_step = (uintptr_t)divide_up(BLOCK_DEPTH, block->rows) * STEP_BYTES;
  const Vector *start = block->is_first ? block->bias : block->sums;
  const int64_t start_step = block->is_first ? 0 : vectors;
  Vector *kept = block->sums;
  const BlockRow *end = block->inputs + block->rows;
  for (const BlockRow *row = block->inputs; row < end;
       row++, start += start_step, kept += vectors) {
    for (uintptr_t stop = ahead + ahead_step; ahead != ahead_end && ahead != stop;
         ahead += STEP_BYTES) {
      UNROLL
      for (int i = 0; i < panel_count; i++)
        __builtin_prefetch((const void *)((uintptr_t)panels[i] + ahead), 0, 2);
    }
    Vector sums[MOST_PANELS * PANEL_VECTORS];
    UNROLL
    for (int i = 0; i < vectors; i++)
      sums[i] = start[i];
    add_nonzeros(panel_count, sums, row->input, row->nonzeros, panels);
    if (is_last) {
      store_row(vectors, sums, block->strip, block->first_row + (row - block->inputs));
    } else {
      UNROLL
      for (int i = 0; i < vectors; i++)
        kept[i] = sums[i];
    }
  }
}

#define DEFINE_BLOCK(panels)                                                                       \
  static void multiply_block_##panels(Block *block) {                                              \
    block->is_last ? multiply_block(panels, true, block) : multiply_block(panels, false, block);   \
  }
PANEL_COUNTS(DEFINE_BLOCK)

#define BLOCK_ENTRY(panels) [panels] = multiply_block_##panels,
static void (*const block_functions[])(Block *) = {PANEL_COUNTS(BLOCK_ENTRY)};

// `done` is the depth of the strip before the block.
static void find_weights(Block *block, int64_t done) {
  const Strip *strip = block->strip;
  bool is_last_group = block->first_row + block->rows == strip->product->rows;
  block->weights = strip->weights + done * PANEL_WIDTH;
  block->panel_stride = strip->product->panel_stride;
  block->ahead = !block->is_last ? (uintptr_t)(block->weights + block->depth * PANEL_WIDTH)
                 : is_last_group ? strip->ahead.address
                                 : (uintptr_t)strip->weights;
}

static __attribute__((noinline)) void multiply_narrow_block(Block *block, int64_t done) {
  const Strip *strip = block->strip;
  const MatrixProduct *product = strip->product;
  _Alignas(64) float floats[MOST_PANELS][BLOCK_DEPTH * PANEL_WIDTH];
  int64_t panels = strip->columns / PANEL_WIDTH;
  for (int64_t i = 0; i < panels; i++) {
    int64_t index = strip->narrow_index + i * product->panel_stride + done * PANEL_WIDTH;
    ISA_NAME(narrow_widen)(product->narrow, index, block->depth, floats[i]);
  }
  block->weights = floats[0];
  block->panel_stride = COUNT_OF(floats[0]);
  block->ahead = 0;
  // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): a strip has at least FEWEST_PANELS
  block_functions[panels](block);
}

static void multiply_group(Block *block) {
  const Strip *strip = block->strip;
  for (int64_t segment = 0; segment < strip->segments; segment++) {
    for (int64_t done = 0; done < strip->depth; done += block->depth) {
      block->depth = (int)min_int(strip->depth - done, BLOCK_DEPTH);
      block->is_first = segment == 0 && done == 0;
      block->is_last = segment == strip->segments - 1 && done + block->depth == strip->depth;
      find_nonzeros(block, strip->first_segment + segment, strip->offset + done);
      if (strip->product->narrow) {
        multiply_narrow_block(block, segment * strip->depth + done);
      } else {
        find_weights(block, segment * strip->depth + done);
        block_functions[strip->columns / PANEL_WIDTH](block);
      }
    }
  }
}

void ISA_NAME(sparse_strip)(const Strip *strip) {
  Block block;
  block.strip = strip;
  for (int64_t column = 0; column < strip->columns; column += LANES)
    block.bias[column / LANES] = epilogue_bias(&strip->epilogue, column, LANES);
  int64_t rows = strip->product->rows;
  int64_t group_rows = divide_up(rows, divide_up(rows, GROUP_ROWS));
  for (block.first_row = 0; block.first_row < rows; block.first_row += group_rows) {
    block.rows = min_int(group_rows, rows - block.first_row);
    multiply_group(&block);
  }
}
