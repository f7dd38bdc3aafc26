// Depthwise convolution by a 3x3 kernel on AVX-512, which has the registers to arrange nothing in
// memory. A cell is one column of the window, and is added at once to each result that reads it.
// Channels are taken a cache line at a time.
#include "kernels/cpu/integer/depthwise.h"
#include "kernels/cpu/integer/tile.h"

#define SIDE 3
#define PANELS (CACHE_LINE / GROUP)
#define WAITING_PIXELS 56

typedef struct {
  IntVector panels[PANELS];
} Cell;

// The three lines under one line of results.
typedef struct {
  const uint8_t *starts[SIDE];
  int64_t steps[SIDE], width;
  __m512i flip, padding; // the second is flipped
  __mmask16 words;       // of a cache line, those that are channels
} Lines;

INLINE Cell read_cell(const Lines *lines, int64_t x) {
  if ((uint64_t)x >= (uint64_t)lines->width) {
    IntVector padding = (IntVector)lines->padding;
    return (Cell){{padding, padding, padding, padding}};
  }
  // Interleaving stays within quarters of a vector, so each is first given a word of every panel.
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  __m512i taps[SIDE];
  UNROLL
  for (int y = 0; y < SIDE; y++) {
    // Compilers would load in an instruction of its own.
    __asm__("vpxord %2, %1, %0%{%3%}%{z%}"
            : "=v"(taps[y])
            : "v"(lines->flip),
              "m"(*(const UnalignedIntVector *)(lines->starts[y] + x * lines->steps[y])),
              "Yk"(lines->words));
    taps[y] = _mm512_permutexvar_epi32(order, taps[y]);
  }
  __m512i upper[] = {_mm512_unpacklo_epi8(taps[0], taps[1]),
                     _mm512_unpackhi_epi8(taps[0], taps[1])};
  __m512i lower[] = {_mm512_unpacklo_epi8(taps[2], taps[2]),
                     _mm512_unpackhi_epi8(taps[2], taps[2])};
  Cell cell;
  UNROLL
  for (ptrdiff_t i = 0; i < 2; i++) {
    cell.panels[2 * i] = (IntVector)_mm512_unpacklo_epi16(upper[i], lower[i]);
    cell.panels[2 * i + 1] = (IntVector)_mm512_unpackhi_epi16(upper[i], lower[i]);
  }
  return cell;
}

INLINE Cell add_cell(Cell sums, Cell cell, const IntVector *const *weights, int column) {
  UNROLL
  for (int i = 0; i < PANELS; i++)
    sums.panels[i] = add_products(sums.panels[i], cell.panels[i], weights[i][column]);
  return sums;
}

// `count` results, whose first window starts at `x`. The first passes of the loop only open sums.
INLINE void convolve_run(int stride, const Lines *lines, const IntVector *const *given, int64_t x,
                         int64_t count, Cell *sums) {
  IntVector kept[PANELS][SIDE];
  const IntVector *weights[PANELS];
  UNROLL
  for (int i = 0; i < PANELS * SIDE; i++) {
    kept[i / SIDE][i % SIDE] = given[i / SIDE][i % SIDE];
    weights[i / SIDE] = kept[i / SIDE];
  }
  Cell older = {0};
  Cell newer = {0};
  for (int64_t i = stride - SIDE; i < count; i++, x += stride) {
    Cell cell = read_cell(lines, x);
    Cell closed = add_cell(older, cell, weights, 2);
    UNROLL
    for (int panel = 0; panel < PANELS; panel++)
      sums[max_int(i, 0)].panels[panel] = closed.panels[panel];
    Cell opened = add_cell((Cell){0}, cell, weights, 0);
    older = stride == 1 ? add_cell(newer, cell, weights, 1)
                        : add_cell(opened, read_cell(lines, x + 1), weights, 1);
    newer = opened;
  }
}

static void convolve_panels(const IntegerDepthwise *depthwise, IntegerBlock block, Cell *sums) {
  const ByteWindows *input = block.input;
  const DepthwiseAxis y = input->axes[1];
  const DepthwiseAxis x = input->axes[2];
  char zero_point = (char)windows_zero_point(input, block.row);
  const __m512i padding = _mm512_set1_epi8((char)(zero_point ^ input->flip));
  Lines lines = {.width = x.input,
                 .flip = _mm512_set1_epi8((char)input->flip),
                 .padding = _mm512_set1_epi8(zero_point),
                 .words = (__mmask16)(BIT(block.columns / DEPTH_UNIT) - 1)};
  const IntVector *weights[PANELS];
  for (int64_t i = 0; i < PANELS; i++)
    weights[i] = (const IntVector *)depthwise->weights +
                 (block.column + min_int(i * GROUP, block.columns - 1)) / GROUP * SIDE;
  IntegerSums waiting = {(int32_t *)sums, CACHE_LINE, depthwise->column_sums + block.column};
  int64_t line = block.row / x.output;
  const uint8_t *image = input->data + line / y.output * input->image_stride + block.column;
  int64_t top = line % y.output * y.stride - y.pad_start;
  int64_t end = block.row + block.rows;
  for (block.rows = 0; block.row < end; top += y.stride) {
    UNROLL
    for (int64_t tap = 0; tap < SIDE; tap++) {
      int64_t at = top + tap * y.dilation;
      bool is_inside = (uint64_t)at < (uint64_t)y.input;
      lines.starts[tap] = is_inside ? image + at * input->strides[1] : (const uint8_t *)&padding;
      lines.steps[tap] = is_inside ? input->strides[2] : 0;
    }
    for (int64_t first = 0, count; first < x.output; first += count) {
      count = min_int(x.output - first, WAITING_PIXELS);
      if (x.stride == 1)
        convolve_run(1, &lines, weights, first - x.pad_start, count, sums + block.rows);
      else
        convolve_run(2, &lines, weights, 2 * first - x.pad_start, count, sums + block.rows);
      block.rows += count;
      if (block.rows + x.output > WAITING_PIXELS || block.row + block.rows == end) {
        VECTOR_NAME(integer_finish_kernels).finish(&block, &waiting);
        block.row += block.rows;
        block.rows = 0;
      }
    }
  }
}

static size_t scratch_size(const IntegerDepthwise *depthwise, const ByteWindows *input) {
  (void)depthwise;
  (void)input;
  return (WAITING_PIXELS + SPARE_SUM_ROWS) * sizeof(Cell);
}

static void convolve(const IntegerDepthwise *depthwise, const IntegerBlock *block, void *scratch) {
  IntegerBlock part = *block;
  for (int64_t end = block->column + block->columns; part.column < end; part.column += CACHE_LINE) {
    part.columns = min_int(end - part.column, CACHE_LINE);
    convolve_panels(depthwise, part, scratch);
  }
}

const IntegerDepthwiseKernels integer_depthwise_3x3_kernels = {DEPTH_UNIT, 1, scratch_size,
                                                               convolve};
