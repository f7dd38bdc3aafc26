// Matrix products and convolutions. A work-group makes a tile of the result, TILE_DEPTH steps at a
// time, from two stages in local memory: it computes on one while the next is on its way.
// SLICES teams of work-items each take a part of every stage. If each work-item has all the tile's
// rows, it shares its weights with no other, and they go straight to its registers.
#define SHARES_WEIGHTS (TILE_ROWS > WORK_ROWS)
#define DEPTH_QUADS (TILE_DEPTH / 4)
#define COLUMN_QUADS (TILE_COLUMNS / 4)
#define INPUT_PITCH (DEPTH_QUADS + 1)
#define STAGE_QUADS (TILE_ROWS * INPUT_PITCH + SHARES_WEIGHTS * TILE_DEPTH * COLUMN_QUADS)
#define INPUT_LOADS ((TILE_ROWS * DEPTH_QUADS + GROUP - 1) / GROUP)
#define WEIGHT_LOADS ((TILE_DEPTH * COLUMN_QUADS + GROUP - 1) / GROUP)
#define TEAM_ROWS (TILE_ROWS / WORK_ROWS)
#define TEAM_COLUMNS (TILE_COLUMNS / WORK_COLUMNS)
#define WORK_QUADS (WORK_COLUMNS / 4)

// The position among a stage's weights of those that the work-item multiplies.
#define OWN_QUAD(turn, step, j)                                                                    \
  ((4 * ((turn) * SLICES + slice) + (step)) * COLUMN_QUADS + own_column + (j) * TEAM_COLUMNS)

#define FETCH_STAGE(start)                                                                         \
  LOAD_INPUT(next_input, rows, INPUT_LOADS, (start) + id % DEPTH_QUADS * 4)                        \
  UNROLLED for (int i = 0; i < WEIGHT_LOADS; i++) {                                                \
    const int quad = SHARES_WEIGHTS ? id + i * GROUP                                               \
                                    : OWN_QUAD(i / WORK_QUADS / 4, i / WORK_QUADS % 4, i % WORK_QUADS); \
    const int step = (start) + quad / COLUMN_QUADS;                                                \
    const int column = first_column + quad % COLUMN_QUADS * 4;                                     \
    next_weights[i] = step < depth_end && column < COLUMNS ? WEIGHT_QUAD(step, column) : (float4)0;  \
  }

// A sum that IS_LONG is taken in parts of this depth, which every TILE_DEPTH divides.
#define PART_DEPTH 1024
#define EACH_SUM(i) UNROLLED for (int i = 0; i < WORK_ROWS * WORK_QUADS; i++)
#define SUM_AT(i) sums[(i) / WORK_QUADS][(i) % WORK_QUADS]

KERNEL {
  POINTERS
  local float4 shared[LOCAL_QUADS];
  FIND_TILE
  const int id = get_local_id(0);
  const int own_column = id % TEAM_COLUMNS, own_row = id / TEAM_COLUMNS % TEAM_ROWS;
  const int slice = id / (TEAM_COLUMNS * TEAM_ROWS);

  Cell rows[INPUT_LOADS];
  float4 next_input[INPUT_LOADS], next_weights[WEIGHT_LOADS], sums[WORK_ROWS][WORK_QUADS];
  UNROLLED for (int i = 0; i < INPUT_LOADS; i++) {
    FIND_ROW(rows[i], first_row + (id + i * GROUP) / DEPTH_QUADS);
    next_input[i] = 0;
  }
  EACH_SUM(i) {
    SUM_AT(i) = 0;
  }
#if IS_LONG
  float4 totals[WORK_ROWS * WORK_QUADS], lost[WORK_ROWS * WORK_QUADS];
  EACH_SUM(i) {
    totals[i] = lost[i] = 0;
  }
#endif

  FETCH_STAGE(depth_start)
  for (int start = depth_start, side = 0; start < depth_end; start += TILE_DEPTH, side ^= 1) {
    local float4 *const inputs = shared + side * STAGE_QUADS;
    local float4 *const factors = inputs + TILE_ROWS * INPUT_PITCH;
    UNROLLED for (int i = 0; i < INPUT_LOADS; i++) {
      const int row = (id + i * GROUP) / DEPTH_QUADS;
      if (TILE_ROWS * DEPTH_QUADS % GROUP == 0 || row < TILE_ROWS)
        inputs[row * INPUT_PITCH + id % DEPTH_QUADS] = next_input[i];
    }
    float4 own_weights[WEIGHT_LOADS];
    UNROLLED for (int i = 0; i < WEIGHT_LOADS; i++) {
      if (!SHARES_WEIGHTS)
        own_weights[i] = next_weights[i];
      else if (TILE_DEPTH * COLUMN_QUADS % GROUP == 0 || id + i * GROUP < TILE_DEPTH * COLUMN_QUADS)
        factors[id + i * GROUP] = next_weights[i];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    FETCH_STAGE(start + TILE_DEPTH)

    UNROLLED for (int turn = 0; turn < DEPTH_QUADS / SLICES; turn++) {
      const int quad = turn * SLICES + slice;
      float4 left[WORK_ROWS];
      UNROLLED for (int i = 0; i < WORK_ROWS; i++) {
        left[i] = inputs[(own_row + i * TEAM_ROWS) * INPUT_PITCH + quad];
      }
      UNROLLED for (int step = 0; step < 4; step++) {
        UNROLLED for (int j = 0; j < WORK_QUADS; j++) {
#if SHARES_WEIGHTS
          const float4 right = factors[OWN_QUAD(turn, step, j)];
#else
          const float4 right = own_weights[(4 * turn + step) * WORK_QUADS + j];
#endif
          UNROLLED for (int i = 0; i < WORK_ROWS; i++) {
            sums[i][j] += left[i].x * right;
          }
        }
        UNROLLED for (int i = 0; i < WORK_ROWS; i++) {
          left[i] = left[i].yzwx;
        }
      }
    }
#if IS_LONG
    const bool is_last = start + TILE_DEPTH >= depth_end;
    if (is_last || (start + TILE_DEPTH) % PART_DEPTH == 0) {
      EACH_SUM(i) {
        ADD_TO(float4, totals[i], lost[i], SUM_AT(i));
        SUM_AT(i) = is_last ? totals[i] : (float4)0;
      }
    }
#endif
  }

#if SLICES > 1
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  UNROLLED for (int i = 0; i < WORK_ROWS; i++) {
    UNROLLED for (int j = 0; j < WORK_QUADS; j++) {
      const int row = own_row + i * TEAM_ROWS, column = own_column + j * TEAM_COLUMNS;
#if SLICES > 1
      shared[(slice * TILE_ROWS + row) * COLUMN_QUADS + column] = sums[i][j];
#else
      if (first_row + row < ROWS && first_column + 4 * column < COLUMNS)
        EMIT(first_row + row, first_column + 4 * column, sums[i][j]);
#endif
    }
  }
#if SLICES > 1
  EMIT_SLICES(shared, COLUMN_QUADS)
#endif
}
