// Attention on the paired tile, for heads without a mask. Everything is transposed: keys, and then
// channels of the values, are the tile's rows, and 24 queries its columns. So a block of
// scores is at once a panel of weights, and softmax never has to look across a vector.
#include "kernels/cpu/attention/attention.h"
#include "kernels/cpu/paired/scales.h"
#include "kernels/cpu/paired/square_tile.h"
#include "kernels/cpu/vector/lines.h"
#include "kernels/cpu/vector/quad.h"
#include "support/numbers.h"

#define QUAD 4
#define PANEL_QUERIES (SQUARE * LANES)
#define PANELS (ATTENTION_QUERY_BLOCK / PANEL_QUERIES)
// Whole tiles and whole turns. The scores of a block stay in the nearest cache.
#define KEY_BLOCK (9 * SQUARE * LANES)
// Values are scaled to this norm, between that of flat weights and that of a single peak.
#define VALUE_NORM 0.25F
// A score is off by a few roundings of the spread that it would have if its query and key were
// unrelated.
#define GREATEST_SPREAD 128
// A result is off by a few roundings of the values' common norm, but can be as small as the least
// of them. This is the least share of their mean square that each must have.
#define LEAST_VALUE_SHARE 0x1p-8F

_Static_assert((KEY_BLOCK + 2 * SQUARE) * PANEL_QUERIES <=
                   ATTENTION_QUERY_BLOCK * ATTENTION_SCORE_STRIDE,
               "the scores, and the padding of the sums, fit");

// What follows the scaled keys in `packed_keys`, for each tile of them.
typedef struct KeyFacts {
  float excess[SQUARE + 1], unscale[SQUARE];
  float bias[SQUARE]; // -infinity past the last key
} KeyFacts;

typedef struct Packed {
  int64_t keys; // rounded up to whole turns
  int64_t key_tiles, channel_tiles;
  InputTurn *scaled_keys; // [tile of keys][turn]
  KeyFacts *facts;
  InputTurn *scaled_values;          // [block of keys][tile of channels][turn]
  float (*value_excess)[SQUARE + 1]; // [block of keys][tile of channels]
  float *value_unscale;              // [channel]
} Packed;

static Packed count_packed(const Head *head) {
  int64_t keys = round_up(head->keys, LANES);
  return (Packed){keys, divide_up(keys, SQUARE), divide_up(head->width, SQUARE)};
}

static Packed packed_of(const Head *head) {
  Packed packed = count_packed(head);
  packed.scaled_keys = (InputTurn *)head->packed_keys;
  packed.facts = (KeyFacts *)(packed.scaled_keys + packed.key_tiles * head->depth / LANES);
  packed.scaled_values = (InputTurn *)head->packed_values;
  packed.value_excess = (void *)(packed.scaled_values + packed.channel_tiles * packed.keys / LANES);
  packed.value_unscale =
      packed.value_excess[divide_up(packed.keys, KEY_BLOCK) * packed.channel_tiles];
  return packed;
}

static void packed_sizes(const Head *head, int64_t *key_floats, int64_t *value_floats) {
  Packed packed = count_packed(head);
  *key_floats =
      packed.key_tiles * (SQUARE * head->depth + (int64_t)(sizeof(KeyFacts) / sizeof(float)));
  *value_floats = packed.channel_tiles *
                      (SQUARE * packed.keys + (SQUARE + 1) * divide_up(packed.keys, KEY_BLOCK)) +
                  head->width;
}

// Rows past the end repeat the last.
INLINE void find_rows(const StridedMatrix *matrix, int64_t first, int64_t count, int wanted,
                      const float **rows) {
  UNROLL
  for (int r = 0; r < wanted; r++)
    rows[r] = matrix->data + min_int(first + r, count - 1) * matrix->row_stride;
}

// The mean squares of a vector of rows.
static Vector measure_rows(const StridedMatrix *matrix, int64_t first, int64_t count,
                           int64_t depth) {
  const float *rows[LANES];
  find_rows(matrix, first, count, LANES, rows);
  Vector squares[LANES] = {{0}};
  for (int64_t k = 0; k < depth; k += LANES) {
    UNROLL
    for (int r = 0; r < LANES; r++)
      squares[r] += vector_load(rows[r] + k) * vector_load(rows[r] + k);
  }
  return sum_each(squares) / (float)depth;
}

// Four columns of a vector of rows.
INLINE void load_columns(const float *const *rows, int64_t first, Vector columns[QUAD]) {
  UNROLL
  for (int i = 0; i < QUAD; i++)
    columns[i] = _mm256_loadu2_m128(rows[QUAD + i] + first, rows[i] + first);
  vector_transpose_quads(columns);
}

// Up to LANES tiles of keys. Returns their greatest mean squares.
static Vector pack_keys(const Head *head, int64_t first_tile, const Packed *packed) {
  float roots[SQUARE * LANES];
  float scales[SQUARE * LANES];
  Vector greatest = {0};
  for (int i = 0; i < SQUARE * LANES; i += LANES) {
    Vector squares = measure_rows(&head->key, first_tile * SQUARE + i, head->keys, head->depth);
    Vector root = rough_root(vector_at_least(squares, vector_splat(LEAST_SQUARE)));
    vector_store(roots + i, root);
    vector_store(scales + i, 1 / root);
    greatest = vector_max(greatest, squares);
  }
  int64_t turns = head->depth / LANES;
  for (int64_t tile = first_tile; tile < min_int(first_tile + LANES, packed->key_tiles); tile++) {
    int64_t within = (tile - first_tile) * SQUARE;
    KeyFacts *facts = &packed->facts[tile];
    const float *rows[SQUARE];
    find_rows(&head->key, tile * SQUARE, head->keys, SQUARE, rows);
    place_input(rows, scales + within, 0, turns, packed->scaled_keys + tile * turns, facts->excess);
    for (int r = 0; r < SQUARE; r++) {
      facts->unscale[r] = roots[within + r];
      facts->bias[r] = tile * SQUARE + r < head->keys ? 0 : -INFINITY;
    }
  }
  return greatest;
}

// Up to QUAD tiles of channels, for the block of keys from `first` on.
static void pack_values(const Head *head, int64_t first_tile, int64_t first, const Packed *packed) {
  Vector transposed[SQUARE * QUAD][KEY_BLOCK / LANES];
  int64_t turns = min_int(packed->keys - first, KEY_BLOCK) / LANES;
  int64_t channels = min_int(head->width - first_tile * SQUARE, (int64_t)SQUARE * QUAD);
  for (int64_t turn = 0; turn < turns; turn++) {
    const float *rows[LANES];
    find_rows(&head->value, first + turn * LANES, head->keys, LANES, rows);
    IntVector present =
        (IntVector)first_lanes((int)min_int(head->keys - first - turn * LANES, LANES));
    for (int64_t channel = 0; channel < channels; channel += QUAD) {
      Vector columns[QUAD];
      load_columns(rows, first_tile * SQUARE + channel, columns);
      UNROLL
      for (int i = 0; i < QUAD; i++)
        transposed[channel + i][turn] = (Vector)((IntVector)columns[i] & present);
    }
  }
  for (int64_t channel = 0, tile = first_tile; channel < channels; channel += SQUARE, tile++) {
    const float *rows[SQUARE];
    float scales[SQUARE];
    for (int r = 0; r < SQUARE; r++) {
      int64_t row = min_int(channel + r, channels - 1);
      float unscale = packed->value_unscale[first_tile * SQUARE + row];
      rows[r] = (const float *)transposed[row];
      scales[r] = unscale == 0 ? 0 : 1 / unscale;
    }
    place_input(rows, scales, 0, turns,
                packed->scaled_values + first / LANES * packed->channel_tiles + tile * turns,
                packed->value_excess[first / KEY_BLOCK * packed->channel_tiles + tile]);
  }
}

// A vector of them. False if they cannot be paired.
static bool measure_channels(const Head *head, int64_t channel, const Packed *packed) {
  Vector sums[2] = {{0}};
  BitsVector bits = {0};
  for (int64_t key = 0; key < head->keys; key++) {
    Vector x = vector_load(head->value.data + key * head->value.row_stride + channel);
    Vector sum = sums[0] + x * x;
    sums[0] = sums[1];
    sums[1] = sum;
    bits |= (BitsVector)x;
  }
  Vector squares = (sums[0] + sums[1]) / (float)head->keys;
  IntVector usable = is_in_range(squares);
  Vector roots = rough_root(squares) / VALUE_NORM;
  vector_store(packed->value_unscale + channel, (Vector)((IntVector)roots & usable));
  return !vector_any(~usable & (bits << 1 != 0));
}

static bool values_are_alike(const Head *head) {
  Vector least = vector_splat(INFINITY);
  Vector sum = {0};
  for (int64_t key = 0; key < head->keys; key += LANES) {
    Vector squares = measure_rows(&head->value, key, head->keys, head->width);
    least = vector_min(least, squares);
    sum += squares;
  }
  float mean = vector_sum(sum) / (float)round_up(head->keys, LANES);
  return fold_lanes(FOLD_MIN, least) >= mean * LEAST_VALUE_SHARE;
}

static bool pack(const Head *head) {
  if (!values_are_alike(head))
    return false;
  Packed packed = packed_of(head);
  Vector keys = vector_splat(LEAST_SQUARE);
  for (int64_t tile = 0; tile < packed.key_tiles; tile += LANES)
    keys = vector_max(keys, pack_keys(head, tile, &packed));
  Vector queries = vector_splat(LEAST_SQUARE);
  for (int64_t row = 0; row < head->queries; row += LANES)
    queries = vector_max(queries, measure_rows(&head->query, row, head->queries, head->depth));
  float key_square = fold_lanes(FOLD_MAX, keys);
  float query_square = fold_lanes(FOLD_MAX, queries);
  bool usable =
      key_square <= GREATEST_SQUARE && query_square <= GREATEST_SQUARE &&
      sqrtf(key_square * query_square * (float)head->depth) * head->scale <= GREATEST_SPREAD;
  for (int64_t channel = 0; channel < head->width; channel += LANES)
    usable &= measure_channels(head, channel, &packed);
  for (int64_t first = 0; usable && first < packed.keys; first += KEY_BLOCK)
    for (int64_t tile = 0; tile < packed.channel_tiles; tile += QUAD)
      pack_values(head, tile, first, &packed);
  return usable;
}

// The scores of a key, or a step of the queries, or a channel of the sums.
typedef Vector Line[SQUARE];

// PANEL_QUERIES queries, after the keys so far. A score times `factors` is a base-2 logarithm.
typedef struct Panel {
  Line *queries, *sums;
  Square excess;
  Line factors, peaks, totals;
} Panel;

// One vector of queries, from `first` on.
static void start_queries(const Head *head, int64_t first, Panel *panel) {
  int v = (int)(first / LANES % SQUARE);
  Vector squares = measure_rows(&head->query, first, head->queries, head->depth);
  Vector roots = rough_root(vector_at_least(squares, vector_splat(LEAST_SQUARE)));
  Vector scales = 1 / roots;
  const float *rows[LANES];
  find_rows(&head->query, first, head->queries, LANES, rows);
  Vector excess[2] = {{0}};
  for (int64_t k = 0; k < head->depth; k += LANES) {
    Vector x[LANES];
    load_columns(rows, k, x);
    load_columns(rows, k + QUAD, x + QUAD);
    UNROLL
    for (int i = 0; i < LANES; i++)
      panel->queries[k + i][v] = x[i] *= scales;
    UNROLL
    for (int i = 0; i < LANES; i += 2)
      add_weight_excess(excess, i, x[i], x[i + 1]);
  }
  store_weight_excess(panel->excess, v, excess);
  panel->factors[v] = roots * (head->scale * (float)M_LOG2E);
  panel->peaks[v] = vector_splat(-FLT_MAX);
  panel->totals[v] = (Vector){0};
}

// A block of keys against a panel.
typedef struct Block {
  int64_t first, keys;
  Line *scores;
  Square excess; // of the weights
  Line shrink;   // for the sums so far
} Block;

static void score(const Head *head, const Packed *packed, const Panel *panel, const Block *block) {
  int64_t turns = head->depth / LANES;
  const InputTurn *input = packed->scaled_keys + block->first / SQUARE * turns;
  const KeyFacts *facts = packed->facts + block->first / SQUARE;
  const WeightTurn *queries = (const WeightTurn *)panel->queries;
  Fetcher idle = {(uintptr_t)queries, 0};
  for (Line *scores = block->scores, *end = scores + block->keys; scores < end;
       scores += SQUARE, input += turns, facts++) {
    Square sums;
    square_multiply(sums, input, facts->excess, queries, panel->excess, turns, &idle);
    FOR_EACH_IN_SQUARE(r, v) {
      scores[r][v] = sums[r][v] * facts->unscale[r] + facts->bias[r];
    }
  }
}

// One vector of queries.
static void weigh(Panel *panel, Block *block, int v) {
  Line *end = block->scores + block->keys;
  Vector peaks[QUAD] = {panel->peaks[v], panel->peaks[v], panel->peaks[v], panel->peaks[v]};
  for (Line *x = block->scores; x < end; x += QUAD) {
    UNROLL
    for (int r = 0; r < QUAD; r++)
      peaks[r] = vector_at_least(peaks[r], x[r][v]);
  }
  Vector peak =
      vector_at_least(vector_at_least(peaks[0], peaks[1]), vector_at_least(peaks[2], peaks[3]));
  Vector factor = panel->factors[v];
  Vector lowest = -FLOAT_EXPONENT_BIAS / factor;
  Vector total = {0};
  Vector excess[2] = {{0}};
  for (Line *x = block->scores; x < end; x += LANES) {
    Vector weights[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++)
      x[i][v] = weights[i] = exp2_of_product(vector_at_least(x[i][v] - peak, lowest), factor);
    total += ((weights[0] + weights[1]) + (weights[2] + weights[3])) +
             ((weights[4] + weights[5]) + (weights[6] + weights[7]));
    UNROLL
    for (int i = 0; i < LANES; i += 2)
      add_weight_excess(excess, i, weights[i], weights[i + 1]);
  }
  block->shrink[v] = exp2_of_product(vector_at_least(panel->peaks[v] - peak, lowest), factor);
  store_weight_excess(block->excess, v, excess);
  panel->totals[v] = panel->totals[v] * block->shrink[v] + total;
  panel->peaks[v] = peak;
}

static void mix(const Packed *packed, const Panel *panel, const Block *block) {
  int64_t tiles = packed->channel_tiles;
  int64_t turns = block->keys / LANES;
  const InputTurn *input = packed->scaled_values + block->first / LANES * tiles;
  float(*excess)[SQUARE + 1] = packed->value_excess + block->first / KEY_BLOCK * tiles;
  const WeightTurn *weights = (const WeightTurn *)block->scores;
  Fetcher idle = {(uintptr_t)weights, 0};
  for (int64_t tile = 0; tile < tiles; tile++, input += turns) {
    Square sums;
    square_multiply(sums, input, excess[tile], weights, block->excess, turns, &idle);
    Line *total = panel->sums + tile * SQUARE;
    FOR_EACH_IN_SQUARE(r, v) {
      total[r][v] = total[r][v] * block->shrink[v] + sums[r][v];
    }
  }
}

// One vector of queries, from `first` on.
static void store_queries(const Head *head, const Packed *packed, const Panel *panel,
                          int64_t first) {
  int v = (int)(first / LANES % SQUARE);
  Vector share = 1 / panel->totals[v];
  int64_t count = head->queries - first;
  int64_t stride = head->result_stride;
  float *result = head->result + first * stride;
  for (int64_t channel = 0; channel < head->width; channel += QUAD) {
    Vector x[QUAD];
    UNROLL
    for (int r = 0; r < QUAD; r++)
      x[r] = panel->sums[channel + r][v] * share * packed->value_unscale[channel + r];
    vector_transpose_quads(x);
    UNROLL
    for (int i = 0; i < LANES; i++)
      if (i < count)
        quad_store(result + i * stride + channel, i < QUAD ? _mm256_castps256_ps128(x[i % QUAD])
                                                           : _mm256_extractf128_ps(x[i % QUAD], 1));
  }
}

static void attend(const Head *head) {
  Packed packed = packed_of(head);
  Block block = {.scores = (Line *)head->scratch};
  Panel panels[PANELS];
  int64_t count = divide_up(head->queries, PANEL_QUERIES);
  int64_t channels = packed.channel_tiles * SQUARE;
  for (int64_t i = 0; i < count; i++) {
    panels[i].queries = block.scores + KEY_BLOCK + i * (head->depth + channels);
    panels[i].sums = panels[i].queries + head->depth;
    memset(panels[i].sums, 0, (size_t)channels * sizeof(Line));
  }
  for (int64_t first = 0; first < count * PANEL_QUERIES; first += LANES)
    start_queries(head, first, &panels[first / PANEL_QUERIES]);
  for (; block.first < packed.keys; block.first += KEY_BLOCK) {
    block.keys = min_int(packed.keys - block.first, KEY_BLOCK);
    for (Panel *panel = panels; panel < panels + count; panel++) {
      score(head, &packed, panel, &block);
      for (int v = 0; v < SQUARE; v++)
        weigh(panel, &block, v);
      mix(&packed, panel, &block);
    }
  }
  for (int64_t first = 0; first < head->queries; first += LANES)
    store_queries(head, &packed, &panels[first / PANEL_QUERIES], first);
}

const AttentionKernels ISA_NAME(paired_attention_kernels) = {attend, packed_sizes, pack};
