// One block of an integer convolution or matrix product.
#include "kernels/cpu/integer_excess.h"

#if defined(BYTE_PAIRS)
#define HAS_EXCESS 1
// Takes the blocks whose bytes are too large.
#define WIDENING_KERNELS integer_matrix_kernels_avx2
// Around a higher zero point, the input is centred instead.
#define HIGHEST_PLAIN_ZERO_POINT 24
// Shorter rows cost more to check than they gain.
#define LEAST_DEPTH 32
#define LEAST_SWAPPED_DEPTH 192
#else
#define HAS_EXCESS 0
#endif

#define CACHE_LINE 64
// The rows whose sums wait in L1 for their epilogue.
#define WAITING_ROWS (1536 / TILE_COLUMNS)

// Offsets into the scratch.
typedef struct {
  int64_t row_stride; // in elements
  size_t rows, row_sums, excess, panel, size;
} Layout;

static size_t whole_lines(int64_t bytes) {
  return (size_t)round_up(bytes, CACHE_LINE);
}

static Layout lay_out(int64_t rows, int64_t depth) {
  int64_t element = sizeof(Element);
  // An odd number of lines keeps the rows of a tile in different sets of the cache.
  size_t row_bytes = whole_lines(depth * element + GATHER_SLACK) | CACHE_LINE;
  Layout layout = {(int64_t)row_bytes / element, WAITING_ROWS * TILE_COLUMNS * sizeof(int32_t)};
  layout.row_sums = layout.rows + (size_t)rows * row_bytes;
  layout.excess = layout.row_sums + whole_lines(rows * (int64_t)sizeof(int32_t));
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
  sum = (uint32_t)(sums[0] + sums[1] + sums[2] + sums[3]);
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

// `sums` has the row sums of the block's first row.
static void multiply_strip(const IntegerBlock *strip, IntegerTile tile, IntegerSums sums,
                           Excess excess) {
  IntegerBlock part = *strip;
  for (int64_t left = strip->rows; left > 0; left -= part.rows, part.row += part.rows) {
    part.rows = left > WAITING_ROWS && left < WAITING_ROWS + TILE_ROWS
                    ? WAITING_ROWS - TILE_ROWS
                    : min_int(left, WAITING_ROWS);
    ISA_NAME(integer_tiles)(&tile, part.rows, part.columns);
#if HAS_EXCESS
    excess_add(&excess, &tile, (Span){part.row - strip->row, part.row - strip->row + part.rows});
#else
    (void)excess;
#endif
    ISA_EXPAND(integer_finish_kernels, VECTOR_SUFFIX).finish(&part, &sums);
    tile.input += part.rows * tile.input_stride;
    sums.row_sums = sums.row_sums ? sums.row_sums + part.rows : NULL;
  }
}

// False if the rows are better widened.
static bool try_multiply(const IntegerProduct *product, void *scratch) {
  const IntegerBlock *block = &product->block;
  Layout layout = lay_out(block->rows, product->depth);
  char *memory = scratch;
  int64_t units = divide_up(product->depth, DEPTH_UNIT);
  IntegerTile tile = {
      .input = (Element *)(memory + layout.rows),
      .input_stride = layout.row_stride,
      .panel_bytes = units * STEP_BYTES,
      .depth = round_up(product->depth, DEPTH_MULTIPLE),
      .sums = scratch,
      .sums_stride = TILE_COLUMNS,
      .ahead_step =
          min_int(divide_up(TILE_COLUMNS * DEPTH_MULTIPLE * TALLEST_TILE, block->rows), CACHE_LINE),
  };
#if HAS_EXCESS
  tile.is_swapped = windows_zero_point(block->input, block->row) > HIGHEST_PLAIN_ZERO_POINT;
  if (product->depth < (tile.is_swapped ? LEAST_SWAPPED_DEPTH : LEAST_DEPTH))
    return false;
#endif
  if (is_ready(block->input)) {
    tile.input_stride = block->input->strides[INTEGER_AXES - 1];
    tile.input = (const Element *)(block->input->data + block->row * tile.input_stride);
  } else {
    ISA_NAME(integer_gather)(block, (Element *)(memory + layout.rows), layout.row_stride);
  }
  IntegerSums sums = {scratch, TILE_COLUMNS, .input_offset = INPUT_OFFSET};
  bool arranges = ARRANGES_PANELS || tile.is_swapped;
  sums.weight_offset = tile.is_swapped ? SIGNED_FLIP : 0;
  if (block->epilogue->weight_zeros || tile.is_swapped) {
    sum_rows(product, &tile, (int32_t *)(memory + layout.row_sums));
    sums.row_sums = (int32_t *)(memory + layout.row_sums);
  }
  Excess excess = {(ExcessWord *)(memory + layout.excess)};
#if HAS_EXCESS
  if (!excess_remove(&excess, &tile, block, product->depth))
    return false;
#endif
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
    multiply_strip(&strip, tile, sums, excess);
  }
  return true;
}

static void multiply(const IntegerProduct *product, void *scratch) {
#if HAS_EXCESS
  if (!try_multiply(product, scratch))
    WIDENING_KERNELS.multiply(product, scratch);
#else
  try_multiply(product, scratch);
#endif
}

const IntegerMatrixKernels ISA_NAME(integer_matrix_kernels) = {
    INTEGER_ISA_NAME, TILE_COLUMNS, sizeof(Element), scratch_size, multiply,
};
