// One block of an integer convolution or matrix product.
#include "kernels/cpu/integer/depthwise.h"
#include "kernels/cpu/integer/excess.h"
#include "kernels/cpu/integer/winograd.h"

#if defined(BUILD_AVX512)
#include "kernels/cpu/integer/amx.h"
#else
#define AMX_SCRATCH_BYTES 0
#endif

#if defined(BYTE_PAIRS)
#define HAS_EXCESS 1
// Takes the blocks whose bytes are too large.
#define WIDENING_KERNELS WIDENING_NAME(integer_matrix_kernels)
#else
#define HAS_EXCESS 0
#endif

// The rows whose sums wait in L1 for their epilogue. An excess is added to a whole block's.
#define WAITING_ROWS (3264 / TILE_COLUMNS)
// Longer rows that lie side by side would crowd into a few sets of a cache with four ways.
#define MOST_DENSE_DEPTH (HAS_EXCESS ? INT64_MAX : 255)

// Offsets into the scratch.
typedef struct {
  int64_t row_stride; // in elements
  size_t rows, row_sums, row_starts, excess, panel, size;
} Layout;

static size_t whole_lines(int64_t bytes) {
  return (size_t)round_up(bytes, CACHE_LINE);
}

static Layout lay_out(int64_t rows, int64_t depth) {
  int64_t element = sizeof(Element);
  // An odd number of lines keeps the rows of a tile in different sets of the cache.
  size_t row_bytes = whole_lines(depth * element + GATHER_SLACK) | CACHE_LINE;
  Layout layout = {
      (int64_t)row_bytes / element,
      (size_t)max_int(WAITING_ROWS * TILE_COLUMNS * sizeof(int32_t), AMX_SCRATCH_BYTES)};
  layout.row_sums = layout.rows + (size_t)rows * row_bytes;
  layout.row_starts = layout.row_sums + whole_lines(rows * (int64_t)sizeof(int32_t));
  layout.excess = layout.row_starts + whole_lines(rows * (int64_t)sizeof(int32_t));
  layout.panel = layout.excess + whole_lines(HAS_EXCESS * excess_capacity(rows, depth) *
                                             (int64_t)sizeof(ExcessWord));
  layout.size = layout.panel + (size_t)((ARRANGES_PANELS || HAS_EXCESS) *
                                        round_up(depth, DEPTH_MULTIPLE) * PANEL_WIDTH * element);
  return layout;
}

static size_t scratch_size(int64_t rows, int64_t depth) {
  size_t size = lay_out(rows, depth).size;
#if HAS_EXCESS
  size = (size_t)max_int((int64_t)size, (int64_t)WIDENING_KERNELS.scratch_size(rows, depth));
#endif
  return size;
}

// True if the input is already the matrix that the tile wants.
static bool is_ready(const ByteWindows *input) {
  return sizeof(Element) == 1 && !HAS_EXCESS && input->is_matrix && input->flip == INPUT_OFFSET &&
         input->channels % DEPTH_MULTIPLE == 0;
}

static uint32_t sum_row(const Element *row, int64_t depth) {
  uint32_t sum = 0;
  int64_t k = 0;
#if defined(BUILD_AVX2) && defined(BYTE_DOT)
  __m256i sums = _mm256_setzero_si256();
  for (; k + 32 <= depth; k += 32)
    sums += _mm256_sad_epu8((__m256i)ints_load(row + k), _mm256_setzero_si256());
  __m128i half = _mm256_castsi256_si128(sums) + _mm256_extracti128_si256(sums, 1);
  for (; k + 8 <= depth; k += 8)
    half += _mm_sad_epu8(_mm_loadl_epi64((const __m128i *)(row + k)), _mm_setzero_si128());
  sum = (uint32_t)(half[0] + half[1]);
#endif
  for (; k + GROUP <= depth; k += GROUP)
    for (int i = 0; i < GROUP; i++) // of a fixed length, which compilers turn into vectors
      sum += (uint8_t)(row[k + i] ^ INPUT_OFFSET);
  for (; k < depth; k++)
    sum += (uint8_t)(row[k] ^ INPUT_OFFSET);
  return sum;
}

static void sum_rows(const IntegerProduct *product, const IntegerTile *tile, int32_t *sums) {
  const IntegerBlock *block = &product->block;
  for (int64_t row = 0; row < block->rows; row++)
    sums[row] =
        (int32_t)(sum_row(tile->input + row * tile->input_stride, product->depth) -
                  (uint32_t)(product->depth * windows_zero_point(block->input, block->row + row)));
}

// Most strips of bytes end in a cache line that the strip before has touched.
static void aim_at_epilogue(IntegerTile *tile, const IntegerBlock *strip, bool is_first) {
  const IntegerEpilogue *epilogue = strip->epilogue;
  int64_t last = strip->column + strip->columns - 1;
  tile->results = result_rows(epilogue, strip->row, last);
  tile->residual = (RowsAhead){0};
  if (!is_first && !epilogue->gives_floats && tile->results.stride % CACHE_LINE == 0 &&
      (int64_t)((uintptr_t)tile->results.data % CACHE_LINE) >= strip->columns)
    tile->results.data = NULL;
  else
    tile->residual = residual_rows(epilogue, strip->row, last);
}

// `sums` has the row sums of the block's first row.
static void multiply_strip(const IntegerBlock *strip, IntegerTile *tile, IntegerSums sums,
                           Excess excess, bool is_first) {
  IntegerBlock part = *strip;
  const Element *input = tile->input;
  for (int64_t left = strip->rows; left > 0; left -= part.rows, part.row += part.rows) {
    part.rows = left > WAITING_ROWS && left < WAITING_ROWS + TILE_ROWS
                    ? WAITING_ROWS - TILE_ROWS
                    : min_int(left, WAITING_ROWS);
    aim_at_epilogue(tile, &part, is_first);
#if HAS_ROW_TILE
    if (strip->rows == 1)
      ISA_NAME(integer_row_tile)(tile);
    else
#endif
      ISA_NAME(integer_tiles)(tile, part.rows, part.columns);
#if HAS_EXCESS
    excess_add(excess, tile);
#else
    (void)excess;
#endif
    VECTOR_NAME(integer_finish_kernels).finish(&part, &sums);
    tile->input += part.rows * tile->input_stride;
    sums.row_sums = sums.row_sums ? sums.row_sums + part.rows : NULL;
  }
  tile->input = input;
}

static void lay_rows(const IntegerProduct *product, IntegerTile *tile, Element *rows) {
  const IntegerBlock *block = &product->block;
  const ByteWindows *input = block->input;
  int64_t depth = product->depth;
  if (is_ready(input)) {
    tile->input_stride = input->strides[INTEGER_AXES - 1];
    tile->input = (const Element *)(input->data + block->row * tile->input_stride);
    return;
  }
  if (depth == input->channels && depth == tile->depth && depth <= MOST_DENSE_DEPTH)
    tile->input_stride = depth;
  else if (HAS_EXCESS)
    tile->input_stride = tile->depth + (int64_t)sizeof(IntVector);
  tile->input = rows;
  ISA_NAME(integer_gather)(block, rows, tile->input_stride);
  for (int64_t row = 0; HAS_EXCESS && row < block->rows && tile->input_stride > depth; row++) {
    uint32_t centre = tile->is_swapped ? (uint32_t)windows_zero_point(input, block->row + row) : 0;
    IntVector filler = (IntVector)((BitsVector){0} + centre * 0x01010101U);
    ints_store(rows + row * tile->input_stride + depth, filler);
    ints_store(rows + row * tile->input_stride + tile->depth, filler);
  }
}

// False if the rows are better widened. Unless it `minds_excess`, no pair of products may saturate.
static bool try_multiply(const IntegerProduct *product, bool minds_excess, void *scratch) {
  const IntegerBlock *block = &product->block;
  Layout layout = lay_out(block->rows, product->depth);
  char *memory = scratch;
  int64_t units = divide_up(product->depth, DEPTH_UNIT);
  int32_t *row_sums = (int32_t *)(memory + layout.row_sums);
  int32_t *row_starts = (int32_t *)(memory + layout.row_starts);
  IntegerTile tile = {
      .input_stride = layout.row_stride,
      .panel_bytes = units * STEP_BYTES,
      .depth = round_up(product->depth, DEPTH_MULTIPLE),
      .sums = scratch,
      .ahead_step =
          min_int(divide_up(TILE_COLUMNS * DEPTH_MULTIPLE * TALLEST_TILE, block->rows), CACHE_LINE),
      .summed_words = 1,
      .is_swapped = minds_excess && excess_swaps(windows_zero_point(block->input, block->row)),
      .row_starts = row_starts,
  };
#if HAS_EXCESS
  // Swapping arranges each panel, which one row does not repay.
  if (minds_excess && (!excess_may_pay(product->depth, block->columns, tile.is_swapped) ||
                       (tile.is_swapped && block->rows == 1)))
    return false;
#endif
#if defined(BUILD_AVX512)
  bool uses_amx = product->uses_amx && block->rows >= INTEGER_AMX_ROWS;
  if (uses_amx && integer_amx_convolve(product, (Element *)(memory + layout.rows),
                                       (int64_t)(layout.row_sums - layout.rows), scratch))
    return true;
#endif
  lay_rows(product, &tile, (Element *)(memory + layout.rows));
  IntegerSums sums = {scratch, TILE_COLUMNS, .input_offset = INPUT_OFFSET,
                      .row_sums = block->epilogue->weight_zeros ? row_sums : NULL};
  if (block->epilogue->weight_zeros || tile.is_swapped)
    sum_rows(product, &tile, row_sums);
#if defined(BUILD_AVX512)
  if (uses_amx) {
    integer_amx_multiply(product, tile.input, tile.input_stride, sums.row_sums, scratch);
    return true;
  }
#endif
  for (int64_t row = 0; tile.is_swapped && row < block->rows; row += LANES)
    ints_store(row_starts + row, ints_times(ints_load(row_sums + row), -SIGNED_FLIP));
  Excess excess = {(ExcessWord *)(memory + layout.excess)};
#if HAS_EXCESS
  if (minds_excess && !excess_remove(&excess, &tile, block, product->depth))
    return false;
#endif
  bool arranges = (ARRANGES_PANELS || tile.is_swapped) && !(HAS_ROW_TILE && block->rows == 1);
  IntegerBlock strip = *block;
  for (int64_t first = 0; first < block->columns; first += TILE_COLUMNS) {
    strip.column = block->column + first;
    strip.columns = min_int(block->columns - first, TILE_COLUMNS);
    const int8_t *packed = product->weights + first * units * DEPTH_UNIT;
    tile.weights = arranges ? memory + layout.panel : (const void *)packed;
    if (arranges)
      ISA_NAME(integer_arrange)(packed, units, memory + layout.panel);
    tile.ahead = first + TILE_COLUMNS < block->columns ? packed + TILE_COLUMNS * units * DEPTH_UNIT
                                                       : product->next_weights;
    sums.column_sums = tile.is_swapped ? NULL : product->column_sums + first;
    multiply_strip(&strip, &tile, sums, excess, first == 0);
  }
  return true;
}

static void multiply(const IntegerProduct *product, void *scratch) {
#if HAS_EXCESS
  IntegerProduct part = *product;
  for (int64_t first = 0; first < product->block.rows; first += WAITING_ROWS) {
    part.block.row = product->block.row + first;
    part.block.rows = min_int(product->block.rows - first, WAITING_ROWS);
    if (!try_multiply(&part, true, scratch) &&
        !(part.has_small_weights && try_multiply(&part, false, scratch)))
      WIDENING_KERNELS.multiply(&part, scratch);
  }
#else
  try_multiply(product, false, scratch);
#endif
}

extern const IntegerDepthwiseKernels ISA_NAME(integer_depthwise_kernels);
extern const IntegerDepthwiseKernels WIDENING_NAME(integer_depthwise_kernels);
extern const IntegerDepthwiseKernels integer_depthwise_3x3_kernels;
extern const IntegerWinogradKernels WIDENING_NAME(integer_winograd_kernels);

const IntegerMatrixKernels ISA_NAME(integer_matrix_kernels) = {
    INTEGER_ISA_NAME,
    TILE_COLUMNS,
    sizeof(Element),
    scratch_size,
    multiply,
    ISA_NAME(integer_probe),
#if defined(BYTE_DOT) && !HAS_EXCESS
    .depthwise = &ISA_NAME(integer_depthwise_kernels),
#else
    .depthwise = &WIDENING_NAME(integer_depthwise_kernels),
    .winograd = &WIDENING_NAME(integer_winograd_kernels),
#endif
    .widening_depthwise = &WIDENING_NAME(integer_depthwise_kernels),
#if defined(BUILD_AVX512)
    .depthwise_3x3 = &integer_depthwise_3x3_kernels,
#endif
#if HAS_EXCESS
    .speed = excess_speed,
    .widening = &WIDENING_KERNELS,
#endif
};
