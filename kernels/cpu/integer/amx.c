// The integer tile on AMX, 32 rows by 32 columns at a time. Nothing is read past the rows or the
// depth: a last, partial group of either reaches back over the one before.
#include "kernels/cpu/vector/amx.h"
#include "kernels/cpu/integer/tile.h"

#define SIDE ((int64_t)2 * AMX_ROWS)
#define SUMS_ROW_BYTES (SUMS_STRIDE * (int64_t)sizeof(int32_t))
// A step here does the work of about this many steps of the vector tile.
#define VECTOR_STEPS (AMX_ROWS * SIDE * SIDE / (TALLEST_TILE * TILE_COLUMNS))

typedef struct {
  const Element *upper, *lower; // the second is NULL if there are only 16 rows
  int64_t stride;
  bool is_wide;
} Rows;

INLINE void add_step(Rows rows, int64_t k, const int8_t *left, const int8_t *right) {
  AMX_STREAM_ROWS(4, rows.upper + k, rows.stride);
  AMX_LOAD(6, left);
  AMX_ADD_BYTES(0, 4, 6);
  if (rows.is_wide) {
    AMX_LOAD(7, right);
    AMX_ADD_BYTES(1, 4, 7);
  }
  if (rows.lower) {
    AMX_STREAM_ROWS(5, rows.lower + k, rows.stride);
    AMX_ADD_BYTES(2, 5, 6);
    if (rows.is_wide)
      AMX_ADD_BYTES(3, 5, 7);
  }
}

// `tails` has the last step's weights, with zeros for the depth that the step before took.
INLINE void multiply_square(IntegerTile *tile, Rows rows, int64_t panel,
                            int8_t tails[TILE_VECTORS][AMX_BYTES]) {
  const int8_t *weights = (const int8_t *)tile->weights + panel * tile->panel_bytes;
  const int8_t *ahead = tile->ahead;
  int64_t depth = tile->depth;
  int64_t lines = divide_up(tile->ahead_step * VECTOR_STEPS, CACHE_LINE);
  AMX_ZERO(0);
  AMX_ZERO(1);
  AMX_ZERO(2);
  AMX_ZERO(3);
  for (int64_t k = 0; k + AMX_ROW_BYTES <= depth; k += AMX_ROW_BYTES, weights += AMX_BYTES) {
    add_step(rows, k, weights, weights + tile->panel_bytes);
    for (int64_t line = 0; line < lines; line++, ahead += CACHE_LINE)
      __builtin_prefetch(ahead, 0, 2);
  }
  if (depth % AMX_ROW_BYTES)
    add_step(rows, depth - AMX_ROW_BYTES, tails[panel], tails[panel + 1]);
  tile->ahead = ahead;
}

void integer_amx_tiles(IntegerTile *tile, int64_t rows, int64_t columns) {
  _Alignas(CACHE_LINE) int8_t tails[TILE_VECTORS][AMX_BYTES];
  int64_t panels = divide_up(columns, PANEL_WIDTH);
  int64_t tail = tile->depth % AMX_ROW_BYTES * PANEL_WIDTH;
  for (int64_t panel = 0; tail && panel < panels; panel++) {
    memset(tails[panel], 0, (size_t)(AMX_BYTES - tail));
    memcpy(tails[panel] + AMX_BYTES - tail,
           (const int8_t *)tile->weights + (panel + 1) * tile->panel_bytes - tail, (size_t)tail);
  }
  int64_t stride = tile->input_stride;
  for (int64_t panel = 0; panel < panels; panel += 2)
    for (int64_t row = 0; row < rows; row += SIDE) {
      int64_t upper = min_int(row, rows - AMX_ROWS);
      int64_t lower = min_int(row + AMX_ROWS, rows - AMX_ROWS);
      Rows square = {tile->input + upper * stride,
                     lower > upper ? tile->input + lower * stride : NULL, stride,
                     panel + 1 < panels};
      multiply_square(tile, square, panel, tails);
      int32_t *sums = tile->sums + panel * PANEL_WIDTH;
      AMX_STORE(0, sums + upper * SUMS_STRIDE, SUMS_ROW_BYTES);
      AMX_STORE(1, sums + upper * SUMS_STRIDE + PANEL_WIDTH, SUMS_ROW_BYTES);
      if (square.lower) {
        AMX_STORE(2, sums + lower * SUMS_STRIDE, SUMS_ROW_BYTES);
        AMX_STORE(3, sums + lower * SUMS_STRIDE + PANEL_WIDTH, SUMS_ROW_BYTES);
      }
    }
}
