// Attention in one launch. A work-group takes TILE_ROWS queries, whose scores stay in local memory.
// Every array is read in quads. The BATCH walk has the query, key, value, result and mask.
#define ROW_LANES (GROUP / TILE_ROWS)
#define SCORE_PITCH (MOST_KEYS + 16) // so that neighbouring rows start in different banks
#define EACH_ROW(i) UNROLLED for (int i = 0; i < TILE_ROWS; i++)

KERNEL {
  POINTERS
  local float scores[TILE_ROWS * SCORE_PITCH], shared[GROUP], factors[TILE_ROWS];
  local float4 quads[TILE_ROWS * GROUP]; // the queries, and later the sums
  const int id = get_local_id(0);
  int batch = get_group_id(0), first_row, at[5] = {0};
  TAKE(first_row, batch, ROW_TILES);
  first_row *= TILE_ROWS;
  BATCH(batch, at);

  for (int item = id; item < TILE_ROWS * DEPTH_COUNT; item += GROUP) {
    const int row = min(first_row + item / DEPTH_COUNT, ROWS - 1);
    quads[item] = LOAD_QUAD(queries + at[0] + row * QUERY_PITCH + item % DEPTH_COUNT * 4);
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  // A work-item for each key.
  for (int key = id; key < KEYS; key += GROUP) {
    float4 sums[TILE_ROWS];
    EACH_ROW(i) {
      sums[i] = 0;
    }
    UNROLLED_BY_8 for (int step = 0; step < DEPTH_COUNT; step++) {
      const float4 quad = LOAD_QUAD(keys + at[1] + key * KEY_PITCH + 4 * step);
      EACH_ROW(i) {
        sums[i] += quads[i * DEPTH_COUNT + step] * quad;
      }
    }
    EACH_ROW(i) {
      const int masked = at[4] + min(first_row + i, ROWS - 1) * MASK_PITCH + key * MASK_STEP;
      scores[i * SCORE_PITCH + key] = SUM_OF_QUAD(sums[i]) * SCALE + (has_mask ? mask[masked] : 0);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  // ROW_LANES work-items for each query.
  const int lane = id % ROW_LANES;
  local float *const line = scores + id / ROW_LANES * SCORE_PITCH;
  float largest = -INFINITY, total = 0;
  for (int key = lane; key < KEYS; key += ROW_LANES)
    largest = LARGER(largest, line[key]);
  COMBINE_LANES(largest, LARGER, shared, lane, ROW_LANES, 1);
  const bool is_masked = ZEROES_MASKED && largest == -INFINITY;
  for (int key = lane; key < KEYS; key += ROW_LANES)
    total += line[key] = is_masked ? 0 : exp(line[key] - largest);
  COMBINE_LANES(total, PLUS, shared, lane, ROW_LANES, 1);
  if (lane == 0)
    factors[id / ROW_LANES] = is_masked ? 0 : 1 / total;
  barrier(CLK_LOCAL_MEM_FENCE);

  // For each quad of columns, GROUP / COLUMN_LANES work-items share the keys.
  float4 sums[TILE_ROWS];
  EACH_ROW(i) {
    sums[i] = 0;
  }
  const int column = 4 * min(id % COLUMN_LANES, COLUMN_COUNT - 1);
  UNROLLED_BY_8 for (int key = id / COLUMN_LANES; key < KEYS; key += GROUP / COLUMN_LANES) {
    const float4 quad = LOAD_QUAD(values + at[2] + key * VALUE_PITCH + column);
    EACH_ROW(i) {
      sums[i] += scores[i * SCORE_PITCH + key] * quad;
    }
  }
  EACH_ROW(i) {
    quads[i * GROUP + id] = sums[i] * factors[i];
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  for (int item = id; item < TILE_ROWS * COLUMN_LANES; item += GROUP) {
    const int row = item / COLUMN_LANES, quad = item % COLUMN_LANES;
    float4 sum = 0;
    for (int part = quad; part < GROUP; part += COLUMN_LANES)
      sum += quads[row * GROUP + part];
    if (first_row + row < ROWS && quad < COLUMN_COUNT)
      STORE_QUAD(result + at[3] + (first_row + row) * RESULT_PITCH + 4 * quad, sum);
  }
}
