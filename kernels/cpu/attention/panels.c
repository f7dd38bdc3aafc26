// Attention with a query in each lane. Scores and sums are kept transposed, so softmax never looks
// across a vector, and keys and values are read where they lie, one number at a time.
#include "kernels/cpu/attention/attention.h"
#include "kernels/cpu/copy.h"
#include "kernels/cpu/vector/math.h"

#define VECTORS 3 // in a panel
#define PANELS (ATTENTION_QUERY_BLOCK / (VECTORS * LANES))
#define MOST_ROWS 8
#define KEY_BLOCK 128

// One number for each query of a panel.
typedef Vector Row[VECTORS];

// target[r] = target[r] * kept + the sum over s of matrix[r][s] * factors[s]
typedef struct Product {
  StridedMatrix matrix;
  int64_t rows, steps;
  const Row *factors;
  Row *target;
  const Vector *kept; // if NULL, the target is not read
} Product;

#define EACH_VECTOR(v) _Pragma("GCC unroll 3") for (int v = 0; (v) < vectors; (v)++)

// Rows past the end repeat the last, and are not stored.
INLINE void multiply_tile(const Product *product, int64_t first, int rows, int vectors) {
  const float *sources[MOST_ROWS];
  Vector sums[MOST_ROWS][VECTORS];
  int64_t present = product->rows - first;
  UNROLL
  for (int r = 0; r < rows; r++) {
    sources[r] =
        product->matrix.data + (first + min_int(r, present - 1)) * product->matrix.row_stride;
    EACH_VECTOR(v) sums[r][v] = (Vector){0};
  }
  int64_t at = 0;
  int64_t stride = product->matrix.column_stride;
  const Row *factors = product->factors;
  const Row *end = factors + product->steps;
#pragma GCC unroll 2
  do {
    Row loaded;
    EACH_VECTOR(v) loaded[v] = (*factors)[v];
    UNROLL
    for (int r = 0; r < rows; r++) {
      EACH_VECTOR(v) sums[r][v] += loaded[v] * sources[r][at];
      // On Arm, GCC would load all the rows first, and run out of registers.
      if (r + 1 == MOST_ROWS / 2)
        __asm__ volatile("" ::: "memory");
    }
    at += stride;
  } while (++factors < end);
  Row *target = product->target + first;
  const Vector *kept = product->kept;
  UNROLL
  for (int r = 0; r < rows; r++)
    if (r < present)
      EACH_VECTOR(v) target[r][v] = kept ? target[r][v] * kept[v] + sums[r][v] : sums[r][v];
}

INLINE void multiply_tiles(Product product, int vectors) {
  int rows = VECTOR_REGISTERS == 32 || vectors == 1 ? MOST_ROWS : MOST_ROWS / 2;
  for (int64_t first = 0; first < product.rows; first += rows)
    multiply_tile(&product, first, rows, vectors);
}

__attribute__((noinline)) static void multiply(const Product *product, int vectors) {
  if (vectors == VECTORS)
    multiply_tiles(*product, VECTORS);
  else if (vectors == 2)
    multiply_tiles(*product, 2);
  else
    multiply_tiles(*product, 1);
}

// Some queries, after the keys so far. Weights are relative to the peak.
typedef struct Panel {
  int64_t first, count;
  int vectors;
  Row *queries, *sums;
  Row peaks, totals;
} Panel;

// The panel's rows of `matrix`, from one of its columns on, become `count` rows. Spare lanes are 0.
static void load_columns(const Panel *panel, const StridedMatrix *matrix, int64_t column,
                         int64_t count, Row *target) {
  const int64_t size = sizeof(float);
  for (int64_t i = 0; panel->count % LANES && i < count; i++)
    target[i][panel->vectors - 1] = (Vector){0};
  CopyBlock block = {
      {count, size, sizeof(Row)}, {panel->count, matrix->row_stride * size, size}, size};
  const float *source = matrix->data + panel->first * matrix->row_stride + column;
  ISA_NAME(copy_kernels).copy(&block, (const char *)source, (char *)target);
}

static void start_panel(const Head *head, Panel *panel) {
  load_columns(panel, &head->query, 0, head->depth, panel->queries);
  float scale = head->scale;
  for (int v = 0; v < panel->vectors; v++) {
    for (Row *row = panel->queries, *end = row + head->depth; row < end; row++)
      (*row)[v] *= scale;
    // A finite peak keeps the weights of a wholly masked block at zero.
    panel->peaks[v] = vector_splat(-FLT_MAX);
    panel->totals[v] = (Vector){0};
  }
}

// Some keys against a panel.
typedef struct Block {
  int64_t first, keys;
  Row *scores;
  Row kept; // the share of the target that the next product keeps
} Block;

static void score(const Head *head, const Panel *panel, Block *block) {
  Product product = {head->key, block->keys, head->depth, panel->queries, block->scores};
  product.matrix.data += block->first * head->key.row_stride;
  if (head->mask.data) {
    for (int v = 0; v < VECTORS; v++)
      block->kept[v] = vector_splat(1);
    product.kept = block->kept;
    if (head->mask.row_stride)
      load_columns(panel, &head->mask, block->first, block->keys, block->scores);
    else
      for (int64_t key = 0; key < block->keys; key++)
        for (int v = 0; v < VECTORS; v++)
          block->scores[key][v] = vector_splat(head->mask.data[block->first + key]);
  }
  multiply(&product, panel->vectors);
}

// It may miss a NaN, which then shows in that key's weight.
INLINE Vector find_peak(const Row *scores, int64_t keys, int v, Vector peak) {
  Vector other = vector_at_least(peak, scores[keys - 1][v]);
  for (int64_t key = 0; key + 1 < keys; key += 2) {
    peak = vector_at_least(peak, scores[key][v]);
    other = vector_at_least(other, scores[key + 1][v]);
  }
  return vector_at_least(peak, other);
}

static void weigh(Panel *panel, Block *block) {
  Row *scores = block->scores;
  int64_t keys = block->keys;
  for (int v = 0; v < panel->vectors; v++) {
    Vector peak = find_peak(scores, keys, v, panel->peaks[v]);
    Vector total = {0};
#pragma GCC unroll 2
    for (int64_t key = 0; key < keys; key++) {
      scores[key][v] = vector_exp_bounded(scores[key][v] - peak);
      total += scores[key][v];
    }
    block->kept[v] = vector_exp_bounded(panel->peaks[v] - peak);
    panel->totals[v] = panel->totals[v] * block->kept[v] + total;
    panel->peaks[v] = peak;
  }
}

static void mix(const Head *head, const Panel *panel, const Block *block) {
  const StridedMatrix *value = &head->value;
  Product product = {
      {value->data + block->first * value->row_stride, value->column_stride, value->row_stride},
      head->width,
      block->keys,
      block->scores,
      panel->sums,
      block->first ? block->kept : NULL,
  };
  multiply(&product, panel->vectors);
}

static void store_panel(const Head *head, const Panel *panel) {
  const int64_t size = sizeof(float);
  for (int v = 0; v < panel->vectors; v++) {
    Vector share = 1 / panel->totals[v];
    if (head->zero_masked_rows)
      share = (Vector)((IntVector)share & (panel->totals[v] != 0));
    for (Row *row = panel->sums, *end = row + head->width; row < end; row++)
      (*row)[v] *= share;
  }
  CopyBlock block = {
      {panel->count, size, head->result_stride * size}, {head->width, sizeof(Row), size}, size};
  float *result = head->result + panel->first * head->result_stride;
  ISA_NAME(copy_kernels).copy(&block, (const char *)panel->sums, (char *)result);
}

static void attend(const Head *head) {
  Block block = {.scores = (Row *)head->scratch};
  Panel panels[PANELS];
  int64_t vectors = divide_up(head->queries, LANES);
  int64_t count = divide_up(vectors, VECTORS);
  for (int64_t i = 0, first = 0; i < count; first += panels[i++].count) {
    Panel *panel = &panels[i];
    panel->first = first;
    panel->vectors = (int)divide_up(vectors - first / LANES, count - i);
    panel->count = min_int(panel->vectors * LANES, head->queries - first);
    panel->queries = block.scores + KEY_BLOCK + i * (head->depth + head->width);
    panel->sums = panel->queries + head->depth;
    start_panel(head, panel);
  }
  for (; block.first < head->visible_keys; block.first += KEY_BLOCK) {
    block.keys = min_int(head->visible_keys - block.first, KEY_BLOCK);
    for (Panel *panel = panels; panel < panels + count; panel++) {
      score(head, panel, &block);
      weigh(panel, &block);
      mix(head, panel, &block);
    }
  }
  for (Panel *panel = panels; panel < panels + count; panel++)
    store_panel(head, panel);
}

const AttentionKernels ISA_NAME(panel_attention_kernels) = {attend};
