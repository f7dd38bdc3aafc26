// What comes before and after the tiles of kernels/cpu/half/half.h: rounding a block's input, and
// the epilogue. The rounded input is [rows / GROUP_ROWS][depth /
// STEP_DEPTH][GROUP_ROWS][STEP_DEPTH], so that a tile reads it in order. Rows past the last hold
// anything.
#pragma once

#include "kernels/cpu/half/half.h"
#include "kernels/cpu/matrix/epilogue_vector.h"
#include "kernels/cpu/vector/halves.h"
#include "support/numbers.h"

#if defined(HALF_AMX_BF16)
enum { GROUP_ROWS = 16, STEP_DEPTH = 32, SCALES_ROWS = false };
#elif defined(HALF_AVX512_BF16)
enum { GROUP_ROWS = 6, STEP_DEPTH = 16, SCALES_ROWS = false };
#elif defined(HALF_NEON_BF16)
enum { GROUP_ROWS = 12, STEP_DEPTH = 4, SCALES_ROWS = false };
#else
enum { GROUP_ROWS = 8, STEP_DEPTH = 8, SCALES_ROWS = true };
#endif

#define STEP_ELEMENTS ((int64_t)GROUP_ROWS * STEP_DEPTH)

typedef struct HalfBlock {
  const MatrixProduct *product;
  int64_t depth; // of all segments, in whole steps
  uint16_t *input;
  float *lines;      // scratch for the floats of a group
  float *row_scales; // what each row was divided by, if SCALES_ROWS
  const char *weights;
  int64_t panel_bytes;
  const float *column_scales; // of each panel in turn, 2 * PANEL_WIDTH apart
} HalfBlock;

// A multiple of 64.
static inline size_t half_block_size(int64_t rows, int64_t depth) {
  rows = round_up(rows, GROUP_ROWS);
  depth = round_up(depth, STEP_DEPTH);
  int64_t floats = rows + GROUP_ROWS * (depth + LANES);
  return (size_t)round_up(rows * depth * 2 + floats * (int64_t)sizeof(float), CACHE_LINE);
}

// The power of two that brings a row's largest magnitude between 1 and 2, or else below 1.
INLINE float scale_of_row(const float *const *starts, int64_t start_step, int64_t offset,
                          int64_t segments, int64_t depth) {
  Vector peaks[2] = {{0}};
  for (int64_t segment = 0; segment < segments; segment++) {
    const float *source = starts[segment * start_step] + offset;
    int64_t k = 0;
    for (; k + 2 * LANES <= depth; k += 2 * LANES) {
      peaks[0] = vector_at_least(vector_abs(vector_load(source + k)), peaks[0]);
      peaks[1] = vector_at_least(vector_abs(vector_load(source + k + LANES)), peaks[1]);
    }
    for (; k < depth; k += LANES)
      peaks[0] = vector_at_least(vector_abs(vector_load_some(source + k, depth - k)), peaks[0]);
  }
  IntVector bits = (IntVector)vector_at_least(peaks[0], peaks[1]);
  int64_t exponent = 0;
  UNROLL
  for (int lane = 0; lane < LANES; lane++)
    exponent = max_int(exponent, bits[lane] >> 23 & 255);
  return ((Vector)(IntVector){(int32_t)clamp_int(exponent, 1, 254) << 23})[0];
}

INLINE void store_rounded(uint16_t *row, uint64_t k, Vector x, float factor) {
  uint16_t *target = row + k / STEP_DEPTH * STEP_ELEMENTS + k % STEP_DEPTH;
#if defined(HALF_NEON_FP16)
  store_f16(target, x * factor);
#elif defined(BUILD_NEON)
  uint16x4_t rounded;
  __asm__("bfcvtn %0.4h, %1.4s" : "=w"(rounded) : "w"(x));
  vst1_u16(target, rounded);
#elif defined(BUILD_AVX512)
  Halves rounded;
  __asm__("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(x));
  *(Halves *)target = rounded;
#else
  store_bf16(target, x);
#endif
  (void)factor;
}

// Rounds two vectors to neighbouring elements of one step.
INLINE void store_rounded_pair(uint16_t *target, Vector first, Vector second) {
#if defined(BUILD_AVX512)
  Vector rounded;
  __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(rounded) : "v"(first), "v"(second));
  memcpy(target, &rounded, sizeof rounded);
#else
  store_rounded(target, 0, first, 1);
  store_rounded(target, LANES, second, 1);
#endif
}

// Rounds `count` floats to the row's elements from `done` on, a multiple of LANES.
INLINE void round_run(const float *source, int64_t count, float factor, uint16_t *row,
                      uint64_t done) {
  int64_t k = 0;
#if defined(BUILD_AVX512)
  if (STEP_DEPTH == 2 * LANES && done % STEP_DEPTH == 0)
    for (uint16_t *target = row + done * GROUP_ROWS; k + STEP_DEPTH <= count;
         k += STEP_DEPTH, target += STEP_ELEMENTS)
      store_rounded_pair(target, vector_load(source + k), vector_load(source + k + LANES));
#endif
  for (; k + LANES <= count; k += LANES)
    store_rounded(row, done + (uint64_t)k, vector_load(source + k), factor);
  if (k < count)
    store_rounded(row, done + (uint64_t)k, vector_load_part(source + k, (int)(count - k)), factor);
}

// At most GROUP_ROWS rows. Run s of row r starts at `starts[s * stride + r] + offset`.
typedef struct Group {
  const float *const *starts;
  int64_t rows, stride, offset, segments, depth;
  const float *own_starts[GROUP_ROWS];
} Group;

// Segments that end inside a vector are joined in `lines`.
INLINE void find_group(const HalfBlock *block, int64_t first_row, float *lines, Group *group) {
  const MatrixProduct *product = block->product;
  int64_t depth = product->depth;
  group->depth = depth;
  group->stride = product->rows;
  if (product->segment_table && depth % LANES == 0) {
    group->starts = product->segment_table + first_row;
    group->offset = product->segment_offset;
    group->segments = product->segments;
    return;
  }
  group->starts = group->own_starts;
  group->offset = 0;
  group->segments = 1;
  int64_t segments = product_segments(product);
  for (int64_t row = 0; row < group->rows; row++, lines += block->depth + LANES) {
    group->own_starts[row] = segments > 1 ? lines : product_row(product, first_row + row, 0);
    for (int64_t segment = 0; segments > 1 && segment < segments; segment++) {
      const float *source = product_row(product, first_row + row, segment);
      for (int64_t k = 0; k < depth; k += LANES)
        vector_store(lines + segment * depth + k, vector_load_some(source + k, depth - k));
    }
  }
  group->depth *= segments;
}

// Rounds some of the product's rows to the start of the block's input.
static inline void half_block_round(const HalfBlock *block, int64_t first_row, int64_t rows) {
  int64_t depth = block->depth;
  uint16_t *target = block->input;
  for (int64_t end = first_row + rows; first_row < end;
       first_row += GROUP_ROWS, target += GROUP_ROWS * depth) {
    Group group;
    group.rows = min_int(GROUP_ROWS, end - first_row);
    find_group(block, first_row, block->lines, &group);
    float factors[GROUP_ROWS];
    for (int64_t row = 0; SCALES_ROWS && row < group.rows; row++) {
      block->row_scales[first_row + row] =
          scale_of_row(group.starts + row, group.stride, group.offset, group.segments, group.depth);
      factors[row] = 1 / block->row_scales[first_row + row];
    }
    for (int64_t segment = 0; segment < group.segments; segment++)
      for (int64_t row = 0; row < group.rows; row++)
        round_run(group.starts[segment * group.stride + row] + group.offset, group.depth,
                  SCALES_ROWS ? factors[row] : 1, target + row * STEP_DEPTH,
                  (uint64_t)(segment * group.depth));
    for (int64_t k = round_up(group.segments * group.depth, LANES); k < depth; k += LANES)
      for (int64_t row = 0; row < group.rows; row++)
        store_rounded(target + row * STEP_DEPTH, (uint64_t)k, (Vector){0}, 1);
  }
}

// `scratch` has `half_block_size` bytes.
static inline HalfBlock half_block_start(const MatrixProduct *product, void *scratch) {
  const PanelWeights *weights = product->narrow;
  int64_t panel = product->narrow_index / PANEL_WIDTH / weights->depth;
  int64_t rows = round_up(product->rows, GROUP_ROWS);
  HalfBlock block = {
      .product = product,
      .depth = round_up(weights->depth, STEP_DEPTH),
      .input = scratch,
      .weights = (const char *)weights->data + panel * weights->panel_bytes,
      .panel_bytes = weights->panel_bytes,
      .column_scales = weights->scales + panel * 2 * PANEL_WIDTH,
  };
  block.lines = (float *)(block.input + rows * block.depth);
  block.row_scales = block.lines + GROUP_ROWS * (block.depth + LANES);
  return block;
}

// The epilogue of some rows of one panel, but for a curve other than a clip.
INLINE void half_block_store(const HalfBlock *block, int64_t first_row, int64_t rows,
                             int64_t column, int columns, const float *sums, int64_t sums_stride) {
  const MatrixProduct *product = block->product;
  Epilogue epilogue = epilogue_at(&product->epilogue, first_row, column);
  Clamp clamp = epilogue_clamp(&epilogue);
  int64_t stride = product->result_stride;
  float *result = product->result + first_row * stride + column;
  Vector scales[PANEL_WIDTH / LANES];
  Vector biases[PANEL_WIDTH / LANES];
  UNROLL
  for (int i = 0; i < PANEL_WIDTH; i += LANES) {
    scales[i / LANES] = vector_load(block->column_scales + column * 2 + i);
    biases[i / LANES] = i < columns ? epilogue_bias(&epilogue, i, columns - i) : (Vector){0};
  }
  for (int64_t row = 0; row < rows; row++) {
    float row_scale = SCALES_ROWS ? block->row_scales[first_row + row] : 1;
    UNROLL
    for (int i = 0; i < PANEL_WIDTH && i < columns; i += LANES) {
      Vector sum = vector_load(sums + row * sums_stride + i) * scales[i / LANES];
      sum = (SCALES_ROWS ? sum * row_scale : sum) + biases[i / LANES];
      sum = epilogue_after_bias(&epilogue, clamp, sum, row, i, columns - i);
      vector_store_some(result + row * stride + i, sum, columns - i);
    }
  }
}

// The same for the columns from `column` on, at most `most_columns` of them.
INLINE void half_block_finish(const HalfBlock *block, int64_t first_row, int64_t rows,
                              int64_t column, int64_t most_columns, const float *sums) {
  int64_t columns = min_int(most_columns, block->product->columns - column);
  for (int64_t i = 0; i < columns; i += PANEL_WIDTH)
    if (columns - i >= PANEL_WIDTH)
      half_block_store(block, first_row, rows, column + i, PANEL_WIDTH, sums + i, most_columns);
    else
      half_block_store(block, first_row, rows, column + i, (int)(columns - i), sums + i,
                       most_columns);
}

// Applies any other curve to a tile, once it is stored.
INLINE void half_block_curve(const HalfBlock *block, int64_t first_row, int64_t rows,
                             int64_t column, int64_t most_columns) {
  const MatrixProduct *product = block->product;
  epilogue_finish(&product->epilogue, product->result + first_row * product->result_stride + column,
                  product->result_stride, rows, min_int(most_columns, product->columns - column));
}
