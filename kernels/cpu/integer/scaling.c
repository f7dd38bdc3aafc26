// Depthwise convolution by a single tap, which is what a batch norm on bytes becomes.
#include "kernels/cpu/integer/depthwise.h"
#include "kernels/cpu/vector/bytes.h"

#define WAITING_SUMS 4096
#define MOST_COLUMNS (4L * GROUP)

// A lane of `weights` is a 16-bit number, and zero.
INLINE void scale_group(const uint8_t *source, int64_t count, uint8_t flip, Words weights,
                        int32_t *sums) {
  Words words = bytes_widen(bytes_load(source, count) ^ flip);
  FOR_EACH_PART(part) {
    IntVector lanes = words.parts[part];
#if defined(BUILD_AVX512)
    lanes = (IntVector)_mm512_madd_epi16((__m512i)lanes, (__m512i)weights.parts[part]);
#elif defined(BUILD_AVX2)
    lanes = (IntVector)_mm256_madd_epi16((__m256i)lanes, (__m256i)weights.parts[part]);
#else
    lanes *= (IntVector)((BitsVector)weights.parts[part] << 16) >> 16;
#endif
    ints_store(sums + (ptrdiff_t)part * LANES, lanes);
  }
}

static void scale_part(const IntegerDepthwise *depthwise, const IntegerBlock *part, int32_t *sums) {
  const int64_t step = part->input->strides[2];
  const uint8_t flip = part->input->flip;
  int64_t stride = round_up(part->columns, GROUP);
  for (int64_t first = 0; first < part->columns; first += GROUP) {
    const Words weights =
        ((const Words *)depthwise->weights)[(part->column + first) / GROUP * depthwise->cells];
    const uint8_t *source = part->input->data + part->row * step + part->column + first;
    int64_t count = part->columns - first;
    for (int32_t *row = sums + first, *end = row + part->rows * stride; row < end;
         row += stride, source += step)
      scale_group(source, count, flip, weights, row);
  }
  ISA_NAME(integer_finish_kernels)
      .finish(part, &(IntegerSums){sums, stride, depthwise->column_sums + part->column});
}

static void convolve(const IntegerDepthwise *depthwise, const IntegerBlock *block, void *scratch) {
  int64_t rows = WAITING_SUMS / min_int(round_up(block->columns, GROUP), MOST_COLUMNS);
  IntegerBlock part = *block;
  for (int64_t row = 0; row < block->rows; row += rows)
    for (int64_t column = 0; column < block->columns; column += MOST_COLUMNS) {
      part.row = block->row + row;
      part.rows = min_int(block->rows - row, rows);
      part.column = block->column + column;
      part.columns = min_int(block->columns - column, MOST_COLUMNS);
      scale_part(depthwise, &part, scratch);
    }
}

static size_t scratch_size(const IntegerDepthwise *depthwise, const ByteWindows *input) {
  (void)depthwise;
  (void)input;
  return (WAITING_SUMS + SPARE_SUM_ROWS * MOST_COLUMNS) * sizeof(int32_t);
}

const IntegerDepthwiseKernels ISA_NAME(integer_scaling_kernels) = {2, sizeof(int16_t), scratch_size,
                                                                   convolve};
