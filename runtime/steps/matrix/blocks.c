#include "runtime/steps/matrix/blocks.h"

#include "kernels/cpu/matrix/matrix.h"
#include "runtime/steps/rates.h"
#include "support/numbers.h"

// What it costs, in multiply-adds, to bring one float to a core from beyond its own cache.
#define FETCH_COST 6.0

// With fewer rows than this, a block would wait for its weights.
#define FEWEST_ROWS 48
#define MOST_ROWS 192

static double block_cost(const BlockProblem *problem, int64_t rows, int64_t columns) {
  double weights = (double)columns * (double)problem->depth;
  double input = (double)rows * (double)problem->row_bytes / sizeof(float);
  return (double)rows * weights + FETCH_COST * (weights + input + (double)(rows * columns));
}

// Of `shares` threads, how many should stand side by side, each with weights of its own.
static int64_t choose_column_shares(const BlockProblem *problem, int64_t shares) {
  int64_t tiles = divide_up(problem->rows, TILE_ROWS);
  int64_t units = divide_up(problem->columns, problem->column_unit);
  int64_t best = 1;
  double best_cost = 0;
  for (int64_t across = 1; across <= min_int(shares, units); across++) {
    int64_t rows = min_int(divide_up(tiles, shares / across) * TILE_ROWS, problem->rows);
    double cost = block_cost(problem, rows, divide_up(units, across) * problem->column_unit);
    if (across == 1 || cost < best_cost) {
      best = across;
      best_cost = cost;
    }
  }
  return best;
}

Blocks blocks_cut(const BlockProblem *problem, int64_t column_shares, int64_t row_blocks,
                  int64_t column_parts, bool shared) {
  // Where blocks are short or few, equal lengths matter more than whole tiles.
  int64_t unit = problem->rows < row_blocks * 2 * TILE_ROWS || row_blocks == 2 ? 1 : TILE_ROWS;
  int64_t tiles = divide_up(divide_up(problem->rows, unit), row_blocks);
  return (Blocks){
      .rows = problem->rows,
      .columns = problem->columns,
      .row_unit = unit,
      .column_unit = problem->column_unit,
      .batches = problem->batches,
      .column_shares = column_shares,
      .row_blocks = row_blocks,
      .column_parts = column_parts,
      .count = problem->batches * column_shares * row_blocks * column_parts,
      .most_rows = min_int(tiles * unit, problem->rows),
      .shared = shared,
  };
}

Blocks blocks_plan(const BlockProblem *problem, const Machine *machine) {
  int64_t tiles = divide_up(problem->rows, TILE_ROWS);
  int64_t units = divide_up(problem->columns, problem->column_unit);
  double cost = (double)problem->batches * block_cost(problem, problem->rows, problem->columns);
  int64_t wanted = pool_task_count(machine->threads, 2 * cost / MATRIX_FLOPS_PER_NANOSECOND,
                                   problem->batches * tiles * units);
  int64_t shares = divide_up(min_int(wanted, machine->threads), problem->batches);
  int64_t across = choose_column_shares(problem, shares);
  int64_t down = shares / across;

  int64_t fitting = (int64_t)machine->l2_bytes / 2 / max_int(problem->row_bytes, 1);
  int64_t most_rows = clamp_int(fitting, FEWEST_ROWS + TILE_ROWS, MOST_ROWS);
  if (problem->most_rows)
    most_rows = clamp_int(problem->most_rows, TILE_ROWS, most_rows);
  int64_t tasks = divide_up(wanted, problem->batches * across);
  int64_t row_blocks =
      max_int(divide_up(tiles, most_rows / TILE_ROWS), min_int(tasks, problem->rows / FEWEST_ROWS));
  row_blocks = min_int(round_up(row_blocks, down), tiles);
  int64_t parts = clamp_int(tasks / row_blocks, 1, units / across);
  return blocks_cut(problem, across, row_blocks, parts, wanted > 1);
}

// Where the `index`-th of `parts` nearly equal parts starts.
static int64_t cut_at(int64_t length, int64_t unit, int64_t index, int64_t parts) {
  int64_t units = divide_up(length, unit);
  return min_int((units / parts * index + units % parts * index / parts) * unit, length);
}

Block blocks_at(const Blocks *blocks, int64_t index) {
  int64_t part = index % blocks->column_parts;
  index /= blocks->column_parts;
  int64_t row_block = index % blocks->row_blocks;
  index /= blocks->row_blocks;
  part += index % blocks->column_shares * blocks->column_parts;
  int64_t parts = blocks->column_shares * blocks->column_parts;
  Block block = {
      .batch = index / blocks->column_shares,
      .row = cut_at(blocks->rows, blocks->row_unit, row_block, blocks->row_blocks),
      .column = cut_at(blocks->columns, blocks->column_unit, part, parts),
  };
  block.rows =
      cut_at(blocks->rows, blocks->row_unit, row_block + 1, blocks->row_blocks) - block.row;
  block.columns = cut_at(blocks->columns, blocks->column_unit, part + 1, parts) - block.column;
  return block;
}

int64_t blocks_next_column(const Blocks *blocks, int64_t index) {
  return blocks_at(blocks, min_int(index + 1, blocks->count - 1)).column;
}

void blocks_run(const Blocks *blocks, Pool *pool, PoolTask task, void *context) {
  pool_for(blocks->shared ? pool : NULL, blocks->count, task, context);
}
