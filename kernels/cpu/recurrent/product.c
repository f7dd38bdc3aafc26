#include "kernels/cpu/recurrent/product.h"

#include "kernels/cpu/matrix/tile.h"
#include "support/numbers.h"

// How far ahead of the arithmetic a tile fetches its weights, in steps of depth.
#define PREFETCH_DEPTH(panels) ((int64_t)((panels) == 1 ? 32 : 16))
// Where memory is the limit, x86 cores fetch more if they are left to it.
#if defined(__x86_64__)
#define PREFETCHES_FROM_MEMORY false
#else
#define PREFETCHES_FROM_MEMORY true
#endif
// With more weights for each gate, a layer hardly stays in any cache.
#define MOST_CACHED_GATE_FLOATS (1 << 20)
#define TURN_FLOATS ((int64_t)TILE_STEPS * PANEL_WIDTH)

// The panels whose sums fit the registers.
#define MOST_PANELS(rows)                                                                          \
  clamp_int(min_int(MOST_VECTORS, VECTOR_REGISTERS * 3 / 4 / (rows)) / PANEL_VECTORS, 1, MOST_GATES)

// The whole turns of the depth. The prefetching runs on into `next`.
INLINE void accumulate_turns(int rows, int panels, bool prefetch, TileSums sums,
                             const float *const *inputs, const float *weights, int64_t stride,
                             int64_t depth, const float *next) {
  int64_t last_ahead = max_int(depth - PREFETCH_DEPTH(panels), 0);
  const float *ahead = weights + (depth - last_ahead) * PANEL_WIDTH;
  for (int64_t k = 0; k < depth; k += TILE_STEPS, weights += TURN_FLOATS) {
    // Hidden from the compiler, which would keep a register for the address of every vector.
    __asm__("" : "+r"(weights), "+r"(stride));
    ahead = k == last_ahead ? next : ahead;
    UNROLL
    for (int line = 0; line < panels * TILE_STEPS; line++)
      if (prefetch)
        __builtin_prefetch(ahead + line / TILE_STEPS * stride +
                           (int64_t)(line % TILE_STEPS) * PANEL_WIDTH);
    tile_turn(rows, panels * PANEL_VECTORS, sums, inputs, k, weights, stride);
    ahead = floats_after(ahead, TURN_FLOATS);
  }
}

// Memory delivers more from more streams, so the two halves of the depth take turns.
INLINE void accumulate_halves(int rows, int panels, TileSums sums, const float *const *inputs,
                              const float *weights, int64_t stride, int64_t half) {
  for (int64_t k = 0; k < half; k++, weights += PANEL_WIDTH) {
    UNROLL
    for (int64_t part = 0; part < 2; part++) {
      const float *line = weights + part * half * PANEL_WIDTH;
      UNROLL
      for (int panel = 0; panel < panels; panel++)
        if (PREFETCHES_FROM_MEMORY)
          __builtin_prefetch(
              floats_after(line, panel * stride + PREFETCH_DEPTH(panels) * PANEL_WIDTH));
      tile_step(rows, panels * PANEL_VECTORS, sums, inputs, k + part * half, line, stride, 0);
    }
  }
}

INLINE void accumulate_tile(int rows, int panels, const MatrixProduct *product, int64_t first) {
  int64_t stride = product->panel_stride;
  const float *weights = product->weights + first * stride;
  float *result = product->result + first * PANEL_WIDTH;
  int vectors = panels * PANEL_VECTORS;
  const float *inputs[MOST_ACCUMULATED_ROWS];
  float *results[MOST_ACCUMULATED_ROWS];
  TileSums sums;
  UNROLL
  for (int row = 0; row < rows; row++) {
    inputs[row] = product->input + row * product->input_stride;
    results[row] = result + row * product->result_stride;
    UNROLL
    for (int64_t vector = 0; vector < vectors; vector++)
      sums[row][vector] = vector_load(results[row] + vector * LANES);
  }
  int64_t turns = product->depth - product->depth % TILE_STEPS;
  bool is_last = (first + panels) * PANEL_WIDTH == product->columns;
  if (stride > MOST_CACHED_GATE_FLOATS)
    accumulate_halves(rows, panels, sums, inputs, weights, stride, turns / 2);
  else if (product->next_weights)
    accumulate_turns(rows, panels, true, sums, inputs, weights, stride, turns,
                     is_last ? product->next_weights : weights + panels * stride);
  else
    accumulate_turns(rows, panels, false, sums, inputs, weights, stride, turns, NULL);
  for (int64_t k = turns; k < product->depth; k++)
    tile_step(rows, vectors, sums, inputs, k, weights + k * PANEL_WIDTH, stride, 0);
  UNROLL
  for (int row = 0; row < rows; row++) {
    UNROLL
    for (int64_t vector = 0; vector < vectors; vector++)
      vector_store(results[row] + vector * LANES, sums[row][vector]);
  }
}

// A function for each shape of tile, so that each has the registers to itself.
#define DEFINE_TILE(rows, panels)                                                                  \
  static void tile_##rows##_##panels(const MatrixProduct *product, int64_t first) {                \
    if ((panels) <= MOST_PANELS(rows))                                                             \
      accumulate_tile(rows, panels, product, first);                                               \
  }
#define DEFINE_TILES(rows)                                                                         \
  DEFINE_TILE(rows, 1) DEFINE_TILE(rows, 2) DEFINE_TILE(rows, 3) DEFINE_TILE(rows, 4)
#define TILES(rows)                                                                                \
  { tile_##rows##_1, tile_##rows##_2, tile_##rows##_3, tile_##rows##_4 }

DEFINE_TILES(1)
DEFINE_TILES(2)
DEFINE_TILES(3)
DEFINE_TILES(4)

typedef void (*Tile)(const MatrixProduct *product, int64_t first);

static int64_t most_panels(int64_t rows) {
  const int64_t limits[] = {MOST_PANELS(1), MOST_PANELS(2), MOST_PANELS(3), MOST_PANELS(4)};
  return limits[rows - 1];
}

// The tile that starts at panel `first`, and its panels.
static Tile tile_at(const MatrixProduct *product, int64_t first, int64_t *panels) {
  static const Tile tiles[MOST_ACCUMULATED_ROWS][MOST_GATES] = {TILES(1), TILES(2), TILES(3),
                                                                TILES(4)};
  int64_t most = most_panels(product->rows);
  int64_t rest = product->columns / PANEL_WIDTH - first;
  *panels = rest <= most ? rest : min_int(most, 2);
  return tiles[product->rows - 1][*panels - 1];
}

static void accumulate(const MatrixProduct *product) {
  for (int64_t first = 0, panels; first * PANEL_WIDTH < product->columns; first += panels)
    tile_at(product, first, &panels)(product, first);
}

const RecurrentProductKernels ISA_NAME(recurrent_product_kernels) = {accumulate};
