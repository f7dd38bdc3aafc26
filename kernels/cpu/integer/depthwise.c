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

INLINE void store_cell(Cell *cell, const ByteVector *taps) {
#if defined(BUILD_AVX512)
  __m512i all = _mm512_castsi128_si512((__m128i)taps[0]);
  all = _mm512_inserti32x4(all, (__m128i)taps[1], 1);
  all = _mm512_inserti32x4(all, (__m128i)taps[2], 2);
  all = _mm512_inserti32x4(all, (__m128i)taps[3], 3);
  const __m128i across = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  all = _mm512_permutexvar_epi32(_mm512_cvtepu8_epi32(across), all);
  cell->parts[0] = (IntVector)_mm512_shuffle_epi8(all, _mm512_broadcast_i32x4(across));
#elif defined(BUILD_AVX2) && defined(BYTE_DOT)
  __m128i pairs[2][2];
  UNROLL
  for (ptrdiff_t i = 0; i < 2; i++) {
    pairs[i][0] = _mm_unpacklo_epi8((__m128i)taps[2 * i], (__m128i)taps[2 * i + 1]);
    pairs[i][1] = _mm_unpackhi_epi8((__m128i)taps[2 * i], (__m128i)taps[2 * i + 1]);
  }
  FOR_EACH_PART(part)
    cell->parts[part] =
        (IntVector)_mm256_setr_m128i(_mm_unpacklo_epi16(pairs[0][part], pairs[1][part]),
                                     _mm_unpackhi_epi16(pairs[0][part], pairs[1][part]));
#elif defined(BUILD_AVX2)
  cell->parts[0] =
      (IntVector)_mm256_cvtepu8_epi16(_mm_unpacklo_epi8((__m128i)taps[0], (__m128i)taps[1]));
  cell->parts[1] =
      (IntVector)_mm256_cvtepu8_epi16(_mm_unpackhi_epi8((__m128i)taps[0], (__m128i)taps[1]));
#elif defined(BUILD_NEON) && defined(BYTE_DOT)
  uint8x16x2_t first = vzipq_u8(taps[0], taps[1]);
  uint8x16x2_t second = vzipq_u8(taps[2], taps[3]);
  UNROLL
  for (int i = 0; i < 2; i++) {
    uint16x8x2_t quads = vzipq_u16((uint16x8_t)first.val[i], (uint16x8_t)second.val[i]);
    cell->parts[2 * i] = (IntVector)quads.val[0];
    cell->parts[2 * i + 1] = (IntVector)quads.val[1];
  }
#elif defined(BUILD_NEON)
  cell->parts[0] = (IntVector)vmovl_u8(vget_low_u8(taps[0]));
  cell->parts[1] = (IntVector)vmovl_high_u8(taps[0]);
#else
  Words first = bytes_widen(taps[0]);
  Words second = bytes_widen(taps[1]);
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
  ByteVector padding; // flipped
  Span inside;        // the cells of a shared run that touch no padding
  Cell *ring;         // and after its rows, one of padding
  int64_t row_size;
  bool prefetches; // the panel is the first to touch its cache lines
} Lines;

INLINE void arrange_edge(const Lines *lines, const uint8_t *line, int64_t start, Cell *cell) {
  ByteVector taps[CELL_TAPS];
  UNROLL
  for (int tap = 0; tap < CELL_TAPS; tap++, start += lines->x.dilation)
    taps[tap] = (uint64_t)start < (uint64_t)lines->x.input
                    ? bytes_load(line + start * lines->pixel_stride, lines->channels) ^ lines->flip
                    : lines->padding;
  store_cell(cell, taps);
}

static void arrange_line(const Lines *given, int64_t y) {
  const Lines lines = *given;
  const IntegerDepthwise depthwise = *lines.depthwise;
  const uint8_t *line = lines.data + y * lines.line_stride;
  Cell *cell = lines.ring + (y & (depthwise.ring_rows - 1)) * lines.row_size;
  // The last pixel of the input may have no whole group of bytes after it.
  bool is_safe = lines.end - line >= (lines.x.input - 1) * lines.pixel_stride + GROUP;
  for (int64_t run = 0; run < depthwise.runs; run++) {
    int64_t start = run * CELL_TAPS * lines.x.dilation - lines.x.pad_start;
    for (int64_t i = 0; i < depthwise.run_cells;) {
      if (i != lines.inside.begin || !is_safe) {
        arrange_edge(&lines, line, start + i++ * depthwise.step, cell++);
        continue;
      }
      const uint8_t *pixel = line + (start + i * depthwise.step) * lines.pixel_stride;
      for (; i < lines.inside.end; i++, pixel += depthwise.step * lines.pixel_stride) {
        ByteVector taps[CELL_TAPS];
        UNROLL
        for (int tap = 0; tap < CELL_TAPS; tap++)
          taps[tap] =
              bytes_load(pixel + tap * lines.x.dilation * lines.pixel_stride, GROUP) ^ lines.flip;
        store_cell(cell++, taps);
      }
    }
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
      .padding = (ByteVector){0} + (uint8_t)(windows_zero_point(input, block->row) ^ INPUT_OFFSET),
      .ring = scratch,
      .row_size = depthwise->runs * depthwise->run_cells,
  };
  lines.inside = span_inside(-lines.x.pad_start, depthwise->step, depthwise->run_cells,
                             lines.x.input - (CELL_TAPS - 1) * lines.x.dilation);
  if (depthwise->runs > 1 || lines.inside.begin == lines.inside.end)
    lines.inside.begin = -1;
  for (int64_t i = 0; i < lines.row_size; i++)
    arrange_edge(&lines, input->data, -CELL_TAPS * lines.x.dilation,
                 lines.ring + depthwise->ring_rows * lines.row_size + i);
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
