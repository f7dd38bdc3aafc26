#include "runtime/steps/winograd/split.h"

#include "runtime/steps/rates.h"

#include <math.h>

// With fewer tiles than this, a block would wait for its weights.
#define FEWEST_TILES 12
// The most floats that a block's values take, unless it has the fewest tiles.
#define MOST_VALUES 750000
// The most floats that staged values and sums take.
#define MOST_STAGED (3 << 20)
// What a value or sum that leaves the L2 cache costs, against a weight.
#define SPILL_SHARE 0.5
// The share of the L2 cache that a block's values and sums may take, or the weights beside them.
#define CACHE_PERCENT 60
#define STAGED_BLOCKS_PER_THREAD 4

// Costs are in multiply-adds. For one float: a transform, and its way from beyond the L2 cache.
#define TRANSFORM_COST 10.0
#define FETCH_COST 12.0
#define BARRIER_COST 75e3
// A tile under half of its full width waits for its own sums.
#define NARROW_SLOWDOWN 1.5

typedef struct {
  const Winograd *plan;
  const ConvWeights *weights;
  int64_t tiles, columns;
  int64_t room; // floats
  int64_t threads;
} Problem;

typedef struct {
  int64_t across, row_blocks, pass_columns;
  double cost; // of the busiest thread
} Cut;

// Of one weight. Its fetch hides behind the arithmetic, but the less the more threads compete.
static double weight_cost(const Problem *problem, double arithmetic, int64_t fetches) {
  double exposed = fmin(0.5 + 0.5 * (double)problem->threads, FETCH_COST);
  return fmax(arithmetic, FETCH_COST) + exposed * (double)fetches;
}

// The floats that a thread brings from beyond its L2 cache, or sends there, if it takes its tiles
// in `passes` blocks.
static double traffic(const Problem *problem, int64_t tiles, int64_t passes, int64_t columns) {
  const Winograd *plan = problem->plan;
  double weights = (double)(columns * plan->positions * plan->depth);
  int64_t sums = winograd_sums_stride(plan, min_int(columns, WINOGRAD_COLUMNS));
  if (divide_up(tiles, passes) * (plan->tile_stride + sums) <= problem->room)
    return weights * (double)passes;
  // These stay in the next cache, where weights may not.
  int64_t spilt = plan->tile_stride * (1 + divide_up(columns, WINOGRAD_COLUMNS)) +
                  2 * plan->positions * columns;
  return weights * (double)passes + SPILL_SHARE * (double)(tiles * spilt);
}

// In how many blocks a thread takes its tiles.
static int64_t count_passes(const Problem *problem, int64_t tiles, int64_t columns) {
  const Winograd *plan = problem->plan;
  // A block a little too large is better than two that are much too small.
  int64_t rows = max_int(divide_up(tiles, TILE_ROWS) - 1, 1) * TILE_ROWS;
  int64_t best = divide_up(rows, FEWEST_TILES);
  if (columns * plan->positions * plan->depth <= problem->room)
    return best;
  int64_t most = min_int(MOST_VALUES / plan->tile_stride, WINOGRAD_TILES - TILE_ROWS);
  for (int64_t block = FEWEST_TILES + TILE_ROWS; block <= most; block += TILE_ROWS) {
    int64_t passes = divide_up(rows, block);
    if (traffic(problem, tiles, passes, columns) < traffic(problem, tiles, best, columns))
      best = passes;
  }
  return best;
}

// When `across` threads stand side by side, and `down` below each other.
static Cut cut_whole(const Problem *problem, int64_t across, int64_t down) {
  const Winograd *plan = problem->plan;
  const ConvWeights *weights = problem->weights;
  int64_t columns = divide_up(problem->columns / PANEL_WIDTH, across) * PANEL_WIDTH;
  int64_t tiles = divide_up(problem->tiles, down);
  int64_t passes = count_passes(problem, tiles, columns);
  Cut cut = {across, passes * down,
             min_int(min_int(columns, weights->padded_columns), WINOGRAD_COLUMNS)};
  double arithmetic = (double)tiles;
  if (2 * cut.pass_columns < weights->kernels->tile_columns)
    arithmetic *= NARROW_SLOWDOWN;
  int64_t own_weights = columns * plan->positions * plan->depth;
  double values = (double)(plan->positions * plan->depth) *
                  fmax((double)columns / (double)weights->padded_columns, 1);
  // Tiles that several threads transform were mostly written by another.
  double value_cost = TRANSFORM_COST + (across > 1 && weights->groups == 1 ? FETCH_COST / 2 : 0);
  cut.cost =
      (double)own_weights *
          weight_cost(problem, arithmetic, own_weights <= problem->room ? 1 : passes) +
      (double)tiles * (values * value_cost + (double)(plan->positions * columns) * TRANSFORM_COST);
  return cut;
}

static Cut cut_staged(const Problem *problem) {
  const Winograd *plan = problem->plan;
  int64_t across = divide_up(problem->columns, WINOGRAD_COLUMNS);
  int64_t products = across * plan->positions;
  int64_t down = min_int(divide_up(STAGED_BLOCKS_PER_THREAD * problem->threads, products),
                         problem->tiles / FEWEST_TILES);
  down = max_int(down, divide_up(problem->tiles, WINOGRAD_TILES - TILE_ROWS));
  double own = (double)divide_up(products * down, problem->threads) / (double)down; // products
  double tiles = (double)problem->tiles;
  double depth = (double)plan->depth;
  double columns = (double)problem->columns / (double)across;
  double values = (double)(divide_up(problem->tiles, problem->threads) * plan->tile_stride);
  double sums = own * tiles * columns;
  double cost = own * depth * columns * weight_cost(problem, tiles, 1) +
                (values + sums) * TRANSFORM_COST +
                (values + ceil(own / (double)across) * tiles * depth + 2 * sums) * FETCH_COST +
                2 * BARRIER_COST;
  return (Cut){across, down, WINOGRAD_COLUMNS, cost};
}

WinogradSplit winograd_split(const Winograd *plan, const ConvWeights *weights, int64_t tiles,
                             bool may_stage, const Machine *machine) {
  int64_t columns = weights->groups * weights->padded_columns;
  int64_t room = (int64_t)(machine->l2_bytes / sizeof(float)) * CACHE_PERCENT / 100;
  Problem problem = {plan, weights, tiles, columns, room, 1};
  Cut best = cut_whole(&problem, 1, 1);
  int64_t threads = pool_task_count(machine->threads, 2 * best.cost / CONV_FLOPS_PER_NANOSECOND,
                                    machine->threads);
  problem.threads = threads;
  for (int64_t across = 1; across <= min_int(threads, columns / PANEL_WIDTH); across++) {
    Cut cut = cut_whole(&problem, across, min_int(threads / across, tiles));
    if (across == 1 || cut.cost < best.cost)
      best = cut;
  }
  if (may_stage && threads > 1 && weights->groups == 1 &&
      tiles <= MOST_STAGED / (plan->tile_stride + plan->positions * columns)) {
    Cut staged = cut_staged(&problem);
    BlockProblem products = {plan->positions, tiles, columns, .column_unit = WINOGRAD_COLUMNS};
    if (staged.cost < best.cost)
      return (WinogradSplit){true, blocks_cut(&products, staged.across, staged.row_blocks, 1, true),
                             WINOGRAD_COLUMNS};
  }
  BlockProblem whole = {1, tiles, columns, .column_unit = PANEL_WIDTH};
  return (WinogradSplit){false, blocks_cut(&whole, best.across, best.row_blocks, 1, threads > 1),
                         best.pass_columns};
}
