// Attention on the paired tile, for heads without a mask. Everything is transposed: keys, and then
// channels of the values, are the tile's rows, and sixteen queries its columns. So a block of
// scores is at once a panel of weights, and softmax never has to look across a vector.
#include "kernels/cpu/attention/attention.h"
#include "kernels/cpu/matrix/matrix.h"
#include "kernels/cpu/paired/tile.h"
#include "kernels/cpu/vector/lines.h"
#include "kernels/cpu/vector/quad.h"

#define ROWS PAIRED_TILE_ROWS
#define TURN PAIRED_TURN
#define PANELS (ATTENTION_QUERY_BLOCK / PANEL_WIDTH)
// Values are scaled to this norm, between that of flat weights and that of a single peak.
#define VALUE_NORM 0.25F
// A score is off by a few roundings of the spread that it would have if its query and key were
// unrelated.
#define GREATEST_SPREAD 128
// A result is off by a few roundings of the values' common norm, but can be as small as the least
// of them. This is the least share of their mean square that each must have.
#define LEAST_VALUE_SHARE 0x1p-8F

// What follows the scaled keys in `packed_keys`, for each tile of them.
typedef struct KeyFacts {
  float excess[ROWS], unscale[ROWS];
  float bias[ROWS]; // -infinity past the last key
} KeyFacts;

typedef struct Packed {
  int64_t keys;       // rounded up to SIGN_PERIOD
  float *scaled_keys; // [tile of keys][turn][key][step]
  KeyFacts *facts;
  float *scaled_values;                // [block of keys][tile of channels][turn][channel][step]
  float *value_unscale, *value_excess; // [channel], and [block of keys][channel]
} Packed;

static Packed packed_of(const Head *head) {
  int64_t keys = round_up(head->keys, SIGN_PERIOD);
  float *unscale = head->packed_values + keys * head->width;
  return (Packed){keys,
                  head->packed_keys,
                  (KeyFacts *)(head->packed_keys + keys * head->depth),
                  head->packed_values,
                  unscale,
                  unscale + head->width};
}

static void packed_sizes(const Head *head, int64_t *key_floats, int64_t *value_floats) {
  int64_t keys = round_up(head->keys, SIGN_PERIOD);
  *key_floats = keys * head->depth + keys / ROWS * (int64_t)(sizeof(KeyFacts) / sizeof(float));
  *value_floats = (keys + 1 + divide_up(keys, ATTENTION_KEY_BLOCK)) * head->width;
}

// Two neighbouring rows. Those past the end repeat the last.
INLINE void find_pair(const StridedMatrix *matrix, int64_t first, int64_t count,
                      const float **rows) {
  rows[0] = matrix->data + min_int(first, count - 1) * matrix->row_stride;
  rows[1] = matrix->data + min_int(first + 1, count - 1) * matrix->row_stride;
}

// Their mean squares, one in each half.
INLINE Vector measure_pair(const StridedMatrix *matrix, int64_t first, int64_t count,
                           int64_t depth) {
  const float *rows[2];
  find_pair(matrix, first, count, rows);
  Vector squares = {0};
  for (int64_t k = 0; k < depth; k += TURN)
    squares += load_turn(rows, k) * load_turn(rows, k);
  squares += vector_exchange(squares, 1);
  return (squares + vector_exchange(squares, 2)) / (float)depth;
}

// Two neighbouring keys. Returns their mean squares.
static Vector pack_key_pair(const Head *head, int64_t key, const Packed *packed) {
  const float *rows[2];
  find_pair(&head->key, key, head->keys, rows);
  Vector squares = measure_pair(&head->key, key, head->keys, head->depth);
  Vector roots = rough_root(vector_at_least(squares, vector_splat(LEAST_SQUARE)));
  Vector scales = 1 / roots;
  Vector excess = {0};
  float *target = packed->scaled_keys + key / ROWS * ROWS * head->depth + key % ROWS * TURN;
  for (int64_t k = 0; k < head->depth; k += TURN, scales *= TURN_FLIP) {
    Vector x = load_turn(rows, k) * scales;
    vector_store(target + k * ROWS, x);
    excess -= x * vector_exchange(x, 1);
  }
  KeyFacts *facts = &packed->facts[key / ROWS];
  UNROLL
  for (int r = 0; r < 2; r++) {
    facts->excess[key % ROWS + r] = excess[r * TURN];
    facts->unscale[key % ROWS + r] = roots[r * TURN];
    facts->bias[key % ROWS + r] = key + r < head->keys ? 0 : -INFINITY;
  }
  return squares;
}

// One vector of channels, for the block of keys from `first` on.
static void pack_value_block(const Head *head, int64_t channel, int64_t first, Vector scales,
                             const Packed *packed) {
  int64_t keys = min_int(packed->keys - first, ATTENTION_KEY_BLOCK);
  int64_t present = head->keys - first;
  int64_t stride = head->value.row_stride;
  const float *source = head->value.data + first * stride + channel;
  float *target = packed->scaled_values + first * head->width + channel * keys;
  Vector excess = {0};
  Vector second_scales = scales;
  for (int64_t key = 0; key < keys; key += TURN, second_scales = -second_scales) {
    Vector x[TURN];
    UNROLL
    for (int i = 0; i < TURN; i++)
      x[i] = key + i < present
                 ? vector_load(source + (key + i) * stride) * (i == 1 ? second_scales : scales)
                 : (Vector){0};
    excess -= x[0] * x[1];
    vector_transpose_quads(x);
    UNROLL
    for (int r = 0; r < ROWS; r++)
      _mm256_storeu2_m128(target + (keys + key) * ROWS + r * TURN, target + key * ROWS + r * TURN,
                          x[r]);
  }
  vector_store(packed->value_excess + first / ATTENTION_KEY_BLOCK * head->width + channel, excess);
}

static bool pack_channels(const Head *head, int64_t channel, const Packed *packed) {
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
  Vector roots = vector_select(usable, rough_root(squares), vector_splat(1)) / VALUE_NORM;
  vector_store(packed->value_unscale + channel, (Vector)((IntVector)roots & usable));
  for (int64_t first = 0; first < packed->keys; first += ATTENTION_KEY_BLOCK)
    pack_value_block(head, channel, first, 1 / roots, packed);
  return !vector_any(~usable & (bits << 1 != 0));
}

static bool values_are_alike(const Head *head) {
  Vector least = vector_splat(INFINITY);
  Vector sum = {0};
  for (int64_t key = 0; key < head->keys; key += 2) {
    Vector squares = measure_pair(&head->value, key, head->keys, head->width);
    least = vector_min(least, squares);
    sum += squares;
  }
  float mean = (sum[0] + sum[TURN]) / (float)head->keys;
  return fold_lanes(FOLD_MIN, least) >= mean * LEAST_VALUE_SHARE;
}

static bool pack(const Head *head) {
  if (!values_are_alike(head))
    return false;
  Packed packed = packed_of(head);
  Vector keys = vector_splat(LEAST_SQUARE);
  for (int64_t key = 0; key < packed.keys; key += 2)
    keys = vector_max(keys, pack_key_pair(head, key, &packed));
  Vector queries = vector_splat(LEAST_SQUARE);
  for (int64_t row = 0; row < head->queries; row += 2)
    queries = vector_max(queries, measure_pair(&head->query, row, head->queries, head->depth));
  float key_square = fold_lanes(FOLD_MAX, keys);
  float query_square = fold_lanes(FOLD_MAX, queries);
  bool usable =
      key_square <= GREATEST_SQUARE && query_square <= GREATEST_SQUARE &&
      sqrtf(key_square * query_square * (float)head->depth) * head->scale <= GREATEST_SPREAD;
  for (int64_t channel = 0; channel < head->width; channel += LANES)
    usable &= pack_channels(head, channel, &packed);
  return usable;
}

// Sixteen queries, after the keys so far. A score times `factors` is a base-2 logarithm.
typedef struct Panel {
  Vector (*queries)[2], (*sums)[2];
  Vector excess[2], factors[2], peaks[2], totals[2];
} Panel;

// The queries must already be in the panel.
static void start_panel(const Head *head, Panel *panel) {
  for (int v = 0; v < 2; v++) {
    Vector squares = {0};
    for (int64_t k = 0; k < head->depth; k += 2)
      squares += panel->queries[k][v] * panel->queries[k][v] +
                 panel->queries[k + 1][v] * panel->queries[k + 1][v];
    squares /= (float)head->depth;
    Vector roots = rough_root(vector_at_least(squares, vector_splat(LEAST_SQUARE)));
    Vector scales = 1 / roots;
    Vector excess = {0};
    for (int64_t k = 0; k < head->depth; k += SIGN_PERIOD) {
      Vector(*x)[2] = panel->queries + k;
      UNROLL
      for (int i = 0; i < SIGN_PERIOD; i++)
        x[i][v] *= i == NEGATED_STEP ? -scales : scales;
      excess += x[0][v] * x[1][v] + x[TURN][v] * x[NEGATED_STEP][v];
    }
    panel->excess[v] = excess;
    panel->factors[v] = roots * (head->scale * (float)M_LOG2E);
    panel->peaks[v] = vector_splat(-FLT_MAX);
    panel->totals[v] = (Vector){0};
  }
  memset(panel->sums, 0, (size_t)head->width * sizeof *panel->sums);
}

#define FOR_EACH_SUM(r, v)                                                                         \
  UNROLL for (int r = 0; (r) < ROWS; (r)++) UNROLL for (int v = 0; (v) < 2; (v)++)

// A block of keys against a panel.
typedef struct Block {
  int64_t first, keys;
  Vector (*scores)[2];
  Vector excess[2], shrink[2]; // of the weights, and for the sums so far
} Block;

static void score(const Head *head, const Packed *packed, const Panel *panel, const Block *block) {
  int64_t depth = head->depth;
  const float *input = packed->scaled_keys + block->first * depth;
  const KeyFacts *facts = packed->facts + block->first / ROWS;
  const Vector *queries = panel->queries[0];
  for (Vector(*scores)[2] = block->scores, (*end)[2] = scores + block->keys; scores < end;
       scores += ROWS, input += ROWS * depth, facts++) {
    Vector sums[ROWS][2];
    FOR_EACH_SUM(r, v) {
      sums[r][v] = facts->excess[r] - panel->excess[v];
    }
    paired_accumulate(sums, input, queries, depth);
    FOR_EACH_SUM(r, v) {
      scores[r][v] = sums[r][v] * facts->unscale[r] + facts->bias[r];
    }
  }
}

static void weigh(Panel *panel, Block *block) {
  for (int v = 0; v < 2; v++) {
    Vector(*end)[2] = block->scores + block->keys;
    Vector peaks[ROWS] = {panel->peaks[v], panel->peaks[v], panel->peaks[v], panel->peaks[v]};
    for (Vector(*x)[2] = block->scores; x < end; x += ROWS) {
      UNROLL
      for (int r = 0; r < ROWS; r++)
        peaks[r] = vector_at_least(peaks[r], x[r][v]);
    }
    Vector peak =
        vector_at_least(vector_at_least(peaks[0], peaks[1]), vector_at_least(peaks[2], peaks[3]));
    Vector factor = panel->factors[v];
    Vector lowest = -FLOAT_EXPONENT_BIAS / factor;
    Vector total = {0};
    Vector excess = {0};
    for (Vector(*x)[2] = block->scores; x < end; x += SIGN_PERIOD) {
      Vector weights[SIGN_PERIOD];
      UNROLL
      for (int i = 0; i < SIGN_PERIOD; i++) {
        weights[i] = exp2_of_product(vector_at_least(x[i][v] - peak, lowest), factor);
        x[i][v] = i == NEGATED_STEP ? -weights[i] : weights[i];
      }
      total += ((weights[0] + weights[1]) + (weights[2] + weights[3])) +
               ((weights[4] + weights[5]) + (weights[6] + weights[7]));
      excess += weights[0] * weights[1] - weights[TURN] * weights[NEGATED_STEP];
    }
    block->shrink[v] = exp2_of_product(vector_at_least(panel->peaks[v] - peak, lowest), factor);
    block->excess[v] = excess;
    panel->totals[v] = panel->totals[v] * block->shrink[v] + total;
    panel->peaks[v] = peak;
  }
}

static void mix(const Head *head, const Packed *packed, const Panel *panel, const Block *block) {
  const float *input = packed->scaled_values + block->first * head->width;
  const float *excess = packed->value_excess + block->first / ATTENTION_KEY_BLOCK * head->width;
  for (int64_t channel = 0; channel < head->width; channel += ROWS) {
    Vector sums[ROWS][2];
    FOR_EACH_SUM(r, v) {
      sums[r][v] = excess[channel + r] - block->excess[v];
    }
    paired_accumulate(sums, input + channel * block->keys, block->scores[0], block->keys);
    Vector(*total)[2] = panel->sums + channel;
    FOR_EACH_SUM(r, v) {
      total[r][v] = total[r][v] * block->shrink[v] + sums[r][v];
    }
  }
}

// One vector of queries, from `first` on.
static void store_queries(const Head *head, const Packed *packed, const Panel *panel,
                          int64_t first) {
  int v = (int)(first % PANEL_WIDTH / LANES);
  Vector share = 1 / panel->totals[v];
  int64_t count = head->queries - first;
  int64_t stride = head->result_stride;
  float *result = head->result + first * stride;
  for (int64_t channel = 0; channel < head->width; channel += ROWS) {
    Vector x[ROWS];
    UNROLL
    for (int r = 0; r < ROWS; r++)
      x[r] = panel->sums[channel + r][v] * share * packed->value_unscale[channel + r];
    vector_transpose_quads(x);
    UNROLL
    for (int i = 0; i < LANES; i++)
      if (i < count)
        quad_store(result + i * stride + channel, i < ROWS ? _mm256_castps256_ps128(x[i % ROWS])
                                                           : _mm256_extractf128_ps(x[i % ROWS], 1));
  }
}

static void attend(const Head *head) {
  Packed packed = packed_of(head);
  Block block = {.scores = (Vector(*)[2])head->scratch};
  Vector(*queries)[2] = block.scores + ATTENTION_KEY_BLOCK;
  ISA_NAME(matrix_kernels)
      .pack(head->query.data, 1, head->query.row_stride, head->depth, head->queries,
            (float *)queries);
  Panel panels[PANELS];
  int64_t count = divide_up(head->queries, PANEL_WIDTH);
  for (int64_t i = 0; i < count; i++) {
    panels[i].queries = queries + i * head->depth;
    panels[i].sums = queries + PANELS * head->depth + i * head->width;
    start_panel(head, &panels[i]);
  }
  for (; block.first < packed.keys; block.first += ATTENTION_KEY_BLOCK) {
    block.keys = min_int(packed.keys - block.first, ATTENTION_KEY_BLOCK);
    for (Panel *panel = panels; panel < panels + count; panel++) {
      score(head, &packed, panel, &block);
      weigh(panel, &block);
      mix(head, &packed, panel, &block);
    }
  }
  for (int64_t first = 0; first < head->queries; first += LANES)
    store_queries(head, &packed, &panels[first / PANEL_WIDTH], first);
}

const AttentionKernels paired_attention_kernels = {attend, packed_sizes, pack};
