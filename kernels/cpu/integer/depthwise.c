#include "kernels/cpu/integer/depthwise.h"

#include "kernels/cpu/integer/tile.h"

// LONG_PASS is how many cells of weights stay in registers.
#if defined(BYTE_DOT)
#define CELL_TAPS 4
#define LONG_PASS 6
#elif defined(BUILD_NEON)
#define CELL_TAPS 1
#define LONG_PASS 9
#else
#define CELL_TAPS 2
#define LONG_PASS 6
#endif

typedef struct {
  IntVector parts[GROUP * CELL_TAPS * sizeof(Element) / sizeof(IntVector)];
} Cell;

// The last CELL_TAPS pixels that were pushed, in the form from which a cell is soonest made.
#if defined(BUILD_AVX512)
typedef Cell Taps;

INLINE void push_tap(Taps *taps, ByteVector pixel, uint8_t flip) {
  const IntVector channels = (IntVector){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
                             << 24;
  taps->parts[0] = (IntVector)_mm512_mask_shuffle_epi8(
      (__m512i)((BitsVector)taps->parts[0] >> 8), 0x8888888888888888,
      _mm512_broadcast_i32x4((__m128i)pixel) ^ _mm512_set1_epi8((char)flip), (__m512i)channels);
}
#elif defined(BUILD_AVX2)
typedef struct {
  __m256i parts[2];
} Taps;

INLINE void push_tap(Taps *taps, ByteVector pixel, uint8_t flip) {
  __m256i both = _mm256_broadcastsi128_si256((__m128i)pixel) ^ _mm256_set1_epi8((char)flip);
#if defined(BYTE_DOT)
  FOR_EACH_PART(part) {
    IntVector channels = ((IntVector){0, 1, 2, 3, 4, 5, 6, 7} + part * LANES) << 24 | 0x808080;
    taps->parts[part] =
        _mm256_srli_epi32(taps->parts[part], 8) | _mm256_shuffle_epi8(both, (__m256i)channels);
  }
#else
  // Widened, and in the order that interleaving undoes.
  const Shorts channels = {0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15};
  taps->parts[0] = taps->parts[1];
  taps->parts[1] = _mm256_shuffle_epi8(both, (__m256i)(channels | 0x8000));
#endif
}
#else
typedef struct {
  ByteVector parts[CELL_TAPS];
} Taps;

INLINE void push_tap(Taps *taps, ByteVector pixel, uint8_t flip) {
  UNROLL
  for (int tap = 0; tap < CELL_TAPS; tap++)
    taps->parts[tap] = tap + 1 < CELL_TAPS ? taps->parts[tap + 1] : pixel ^ flip;
}
#endif

INLINE void store_cell(Cell *cell, Taps taps) {
#if defined(BYTE_DOT) && !defined(BUILD_NEON)
  FOR_EACH_PART(part)
    cell->parts[part] = (IntVector)taps.parts[part];
#elif defined(BUILD_AVX2)
  cell->parts[0] = (IntVector)_mm256_unpacklo_epi16(taps.parts[0], taps.parts[1]);
  cell->parts[1] = (IntVector)_mm256_unpackhi_epi16(taps.parts[0], taps.parts[1]);
#elif defined(BUILD_NEON) && defined(BYTE_DOT)
  uint8x16x2_t first = vzipq_u8(taps.parts[0], taps.parts[1]);
  uint8x16x2_t second = vzipq_u8(taps.parts[2], taps.parts[3]);
  UNROLL
  for (int i = 0; i < 2; i++) {
    uint16x8x2_t quads = vzipq_u16((uint16x8_t)first.val[i], (uint16x8_t)second.val[i]);
    cell->parts[2 * i] = (IntVector)quads.val[0];
    cell->parts[2 * i + 1] = (IntVector)quads.val[1];
  }
#elif defined(BUILD_NEON)
  cell->parts[0] = (IntVector)vmovl_u8(vget_low_u8(taps.parts[0]));
  cell->parts[1] = (IntVector)vmovl_high_u8(taps.parts[0]);
#else
  Words first = bytes_widen(taps.parts[0]);
  Words second = bytes_widen(taps.parts[1]);
  FOR_EACH_PART(part)
    cell->parts[part] = first.parts[part] | second.parts[part] << 16;
#endif
}

INLINE IntVector add_cell(IntVector sum, const IntVector *inputs, const IntVector *weights,
                          int part) {
#if defined(BUILD_AVX2) && !defined(BYTE_DOT)
  return ints_add(sum, (IntVector)_mm256_madd_epi16((__m256i)weights[part], (__m256i)inputs[part]));
#elif defined(BUILD_NEON) && defined(BYTE_DOT)
  return vdotq_s32(sum, (int8x16_t)inputs[part], (int8x16_t)weights[part]);
#elif defined(BUILD_NEON)
  int16x8_t input = (int16x8_t)inputs[part / 2];
  int16x8_t weight = (int16x8_t)weights[part / 2];
  return part % 2 ? vmlal_high_s16(sum, input, weight)
                  : vmlal_s16(sum, vget_low_s16(input), vget_low_s16(weight));
#elif defined(BYTE_DOT) || defined(BUILD_SSE)
  return add_products(sum, inputs[part], weights[part]);
#else
  IntVector low = (IntVector)((BitsVector)weights[part] << 16) >> 16;
  return sum + low * (inputs[part] & UINT16_MAX) + (weights[part] >> 16) * (inputs[part] >> 16);
#endif
}

// One panel of channels of one image.
typedef struct {
  const IntegerDepthwise *depthwise;
  DepthwiseAxis y, x;
  const uint8_t *data, *end;
  int64_t line_stride, pixel_stride, channels;
  uint8_t flip;
  uint8_t padding[GROUP];
  Cell *ring; // and after its rows, one of padding
  int64_t row_size;
  bool prefetches; // the panel is the first to touch its cache lines
} Lines;

// A cell shares all but `fresh` of its pixels with the one before. `width` is 0 in the padding.
INLINE void arrange_run(int fresh, const Lines *lines, const uint8_t *line, int64_t width,
                        int64_t start, int64_t channels, Cell *cell) {
  const uint8_t flip = lines->flip;
  const int64_t stride = lines->pixel_stride;
  const int64_t dilation = fresh < CELL_TAPS ? 1 : lines->x.dilation;
  const int64_t step = fresh < CELL_TAPS ? fresh : lines->depthwise->step;
  const Cell *end = cell + lines->depthwise->run_cells;
  Taps taps = {0};
#define PUSH_PIXEL(x)                                                                              \
  push_tap(                                                                                        \
      &taps,                                                                                       \
      bytes_load((uint64_t)(x) < (uint64_t)width ? line + (x)*stride : lines->padding, channels),  \
      flip)
  UNROLL
  for (int tap = fresh; tap < CELL_TAPS; tap++, start++)
    PUSH_PIXEL(start);
  for (; cell < end; cell++, start += step) {
    UNROLL
    for (int tap = 0; tap < fresh; tap++)
      PUSH_PIXEL(start + tap * dilation);
    store_cell(cell, taps);
  }
}

// `y` is negative for the row of padding.
static void arrange_line(const Lines *lines, int64_t y) {
  const IntegerDepthwise *depthwise = lines->depthwise;
  const uint8_t *line = lines->data + max_int(y, 0) * lines->line_stride;
  int64_t width = y < 0 ? 0 : lines->x.input;
  Cell *cell = lines->ring +
               (y < 0 ? depthwise->ring_rows : y & (depthwise->ring_rows - 1)) * lines->row_size;
  // The last pixel of the input may have no whole group of bytes after it.
  bool is_safe = lines->end - line >= (width - 1) * lines->pixel_stride + GROUP;
  int64_t fresh = is_safe && lines->x.dilation == 1 ? depthwise->step : 0;
  for (int64_t run = 0; run < depthwise->runs; run++, cell += depthwise->run_cells) {
    int64_t start = run * CELL_TAPS * lines->x.dilation - lines->x.pad_start;
    if (fresh == 1 && CELL_TAPS > 1)
      arrange_run(1, lines, line, width, start, GROUP, cell);
    else if (fresh == 2 && CELL_TAPS > 2)
      arrange_run(2, lines, line, width, start, GROUP, cell);
    else if (is_safe)
      arrange_run(CELL_TAPS, lines, line, width, start, GROUP, cell);
    else
      arrange_run(CELL_TAPS, lines, line, width, start, lines->channels, cell);
  }
}

// Multiplies `count` of the kernel's cells, for each result of a line.
INLINE void multiply_pass(int count, const Lines *lines, const Cell *const *inputs,
                          const Cell *given, bool accumulates, int32_t *sums) {
  const Cell *sources[LONG_PASS];
  IntVector weights[LONG_PASS][COUNT_OF(given->parts)];
  UNROLL
  for (int i = 0; i < count; i++) {
    sources[i] = inputs[i];
    UNROLL
    for (int part = 0; part < COUNT_OF(given->parts); part++)
      weights[i][part] = given[i].parts[part];
  }
  int64_t step = lines->depthwise->result_step;
  for (int64_t at = 0, end = lines->x.output * step; at < end; at += step, sums += GROUP)
    FOR_EACH_PART(part) {
      IntVector sum = accumulates ? ints_load(sums + (ptrdiff_t)part * LANES) : (IntVector){0};
      UNROLL
      for (int i = 0; i < count; i++)
        sum = add_cell(sum, sources[i][at].parts, weights[i], part);
      ints_store(sums + (ptrdiff_t)part * LANES, sum);
    }
}

static void convolve_line(const Lines *lines, int64_t top, const Cell *weights, int32_t *sums) {
  const IntegerDepthwise *depthwise = lines->depthwise;
  const Cell *inputs[MOST_DEPTHWISE_TAPS + CELL_MULTIPLE];
  int64_t count = 0;
  for (int64_t tap = 0, y = top; tap < lines->y.kernel; tap++, y += lines->y.dilation) {
    int64_t row = (uint64_t)y < (uint64_t)lines->y.input ? y & (depthwise->ring_rows - 1)
                                                         : depthwise->ring_rows;
    for (int64_t i = 0; i < depthwise->row_cells; i++)
      inputs[count++] = lines->ring + row * lines->row_size + i * depthwise->cell_step;
  }
  while (count < max_int(depthwise->cells, CELL_MULTIPLE))
    inputs[count++] = lines->ring + depthwise->ring_rows * lines->row_size;
  int64_t done = count >= LONG_PASS ? LONG_PASS : CELL_MULTIPLE;
  if (count >= LONG_PASS)
    multiply_pass(LONG_PASS, lines, inputs, weights, false, sums);
  else
    multiply_pass(CELL_MULTIPLE, lines, inputs, weights, false, sums);
  for (; done + LONG_PASS <= count; done += LONG_PASS)
    multiply_pass(LONG_PASS, lines, inputs + done, weights + done, true, sums);
  for (; done < count; done += CELL_MULTIPLE)
    multiply_pass(CELL_MULTIPLE, lines, inputs + done, weights + done, true, sums);
}

// For the line of results that starts at `row`, and the input of the next.
static void prefetch_line(const Lines *lines, const IntegerBlock *block, int64_t row, int64_t y) {
  RowsAhead results = result_rows(block->epilogue, row, block->column + GROUP - 1);
  prefetch_rows(&results, lines->x.output, true);
  for (int64_t end = min_int(y + lines->y.stride, lines->y.input); y >= 0 && y < end; y++)
    prefetch_rows(&(RowsAhead){(const char *)lines->data + y * lines->line_stride + GROUP - 1,
                               lines->pixel_stride},
                  lines->x.input, false);
}

static void convolve_panel(const Lines *lines, IntegerBlock block, Span rows, int32_t *sums) {
  const IntegerDepthwise *depthwise = lines->depthwise;
  const Cell *weights = (const Cell *)depthwise->weights + block.column / GROUP * depthwise->cells;
  IntegerSums waiting = {sums, GROUP, depthwise->column_sums + block.column, INPUT_OFFSET};
  int64_t reach = (lines->y.kernel - 1) * lines->y.dilation + 1;
  block.rows = 0;
  for (int64_t y = rows.begin, arranged = 0; y < rows.end; y++) {
    int64_t top = y * lines->y.stride - lines->y.pad_start;
    for (arranged = max_int(arranged, top); arranged < min_int(top + reach, lines->y.input);)
      arrange_line(lines, arranged++);
    if (lines->prefetches)
      prefetch_line(lines, &block, block.row + block.rows, top + reach);
    convolve_line(lines, top, weights, sums + block.rows * GROUP);
    block.rows += lines->x.output;
    if (block.rows == depthwise->band_rows * lines->x.output || y + 1 == rows.end) {
      VECTOR_NAME(integer_finish_kernels).finish(&block, &waiting);
      block.row += block.rows;
      block.rows = 0;
    }
  }
}

static int64_t ring_cells(const IntegerDepthwise *depthwise) {
  return (depthwise->ring_rows + 1) * depthwise->runs * depthwise->run_cells;
}

static size_t scratch_size(const IntegerDepthwise *depthwise, const ByteWindows *input) {
  return (size_t)ring_cells(depthwise) * sizeof(Cell) +
         (size_t)(depthwise->band_rows * input->axes[2].output + SPARE_SUM_ROWS) * sizeof(Words);
}

static void convolve(const IntegerDepthwise *depthwise, const IntegerBlock *block, void *scratch) {
  const ByteWindows *input = block->input;
  Lines lines = {
      depthwise,
      input->axes[1],
      input->axes[2],
      .end = input->end,
      .line_stride = input->strides[1],
      .pixel_stride = input->strides[2],
      .flip = input->flip ^ INPUT_OFFSET,
      .data = input->data,
      .ring = scratch,
      .row_size = depthwise->runs * depthwise->run_cells,
  };
  memset(lines.padding, windows_zero_point(input, block->row) ^ input->flip, GROUP);
  lines.channels = GROUP;
  arrange_line(&lines, -1);
  int64_t line = block->row / lines.x.output;
  Span rows = {line % lines.y.output, line % lines.y.output + block->rows / lines.x.output};
  IntegerBlock panel = *block;
  for (; panel.column < block->column + block->columns; panel.column += GROUP) {
    lines.channels = panel.columns = min_int(block->column + block->columns - panel.column, GROUP);
    lines.data = input->data + line / lines.y.output * input->image_stride + panel.column;
    lines.prefetches = depthwise->is_shared && (panel.column - block->column) % CACHE_LINE == 0;
    convolve_panel(&lines, panel, rows, (int32_t *)(lines.ring + ring_cells(depthwise)));
  }
}

const IntegerDepthwiseKernels ISA_NAME(integer_depthwise_kernels) = {CELL_TAPS, sizeof(Element),
                                                                     scratch_size, convolve};
