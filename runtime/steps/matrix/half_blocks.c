#include "runtime/steps/matrix/half_blocks.h"

#include "runtime/steps/rates.h"
#include "support/numbers.h"

#include <math.h>

// Smaller products wait for their weights, or spend their time on rounding the input.
#define FEWEST_ROWS 5
#define FEWEST_COLUMNS 8
#define MOST_ROWS 256
// A block's rounded input takes at most this share of the L2 cache, unless it is this short.
#define CACHE_SHARE 2
#define SHORT_BLOCK_ROWS 64
// In multiply-adds of the f32 tile: bringing a byte from beyond the L2 cache, and rounding a float.
#define FETCH_COST 2.5
#define ROUNDING_COST 4.0
// The share of fetching weights that the arithmetic does not hide.
#define EXPOSED_SHARE 0.2

const HalfKernels *half_kernels_for(const Packing *packing, int64_t rows, const Machine *machine) {
  if (!packing || !packing->rounds_input || rows < FEWEST_ROWS || packing->columns < FEWEST_COLUMNS)
    return NULL;
  bool is_bf16 = packing->storage == DTYPE_BF16;
  if (!(machine->features & (is_bf16 ? FEATURE_BF16 : FEATURE_FP16)))
    return NULL;
#if defined(__aarch64__)
  return is_bf16 ? &half_kernels_neon_bf16 : &half_kernels_neon_fp16;
#elif defined(__x86_64__) && (!defined(WITHOUT_AVX512) || defined(GENERIC_AS_AVX512))
  return machine_may_use_tiles(machine) ? &half_kernels_amx_bf16 : &half_kernels_avx512_bf16;
#else
  return NULL;
#endif
}

// Of a thread's share, which it takes in `passes` blocks.
static double share_cost(const HalfKernels *kernels, const BlockProblem *problem,
                         const Machine *machine, int64_t rows, int64_t columns, int64_t passes) {
  double weights = (double)columns * (double)problem->depth;
  double readings = 4 * weights < (double)machine->l2_bytes ? 1 : (double)passes;
  double fetching = FETCH_COST * 2 * weights * readings;
  double multiplying = (double)rows * weights / kernels->speed;
  // A thread that keeps to its own rows finds many in its cache, and leaves the result there.
  double input_bytes =
      (double)(rows * problem->row_bytes) * (columns < problem->columns ? 1.5 : 0.5);
  return fmax(multiplying, fetching) + EXPOSED_SHARE * fetching + FETCH_COST * input_bytes +
         ROUNDING_COST * (double)(rows * problem->depth);
}

Blocks half_blocks(const HalfKernels *kernels, const BlockProblem *problem,
                   const Machine *machine) {
  // Groups of columns start at whole panels, but perhaps not at whole tiles.
  int64_t column_unit = min_int(kernels->column_unit, max_int(problem->column_unit, PANEL_WIDTH));
  int64_t groups = divide_up(problem->rows, kernels->row_unit);
  int64_t units = divide_up(problem->columns, column_unit);
  int64_t fitting = (int64_t)machine->l2_bytes / CACHE_SHARE / (2 * problem->depth);
  int64_t most_rows = clamp_int(fitting, SHORT_BLOCK_ROWS, MOST_ROWS);
  most_rows = problem->most_rows ? min_int(problem->most_rows, most_rows) : most_rows;
  int64_t fewest = divide_up(groups, max_int(most_rows / kernels->row_unit, 1));
  double alone = share_cost(kernels, problem, machine, problem->rows, problem->columns, fewest);
  int64_t threads = pool_task_count(
      machine->threads, 2 * (double)problem->batches * alone / MATRIX_FLOPS_PER_NANOSECOND,
      machine->threads);
  int64_t shares = divide_up(threads, problem->batches);
  Blocks blocks = {
      .rows = problem->rows,
      .columns = problem->columns,
      .row_unit = kernels->row_unit,
      .column_unit = column_unit,
      .batches = problem->batches,
      .column_shares = 1,
      .row_blocks = 1,
      .column_parts = 1,
      .shared = threads > 1,
  };
  double best = 0;
  for (int64_t across = 1; across <= min_int(shares, units); across++) {
    int64_t down = min_int(shares / across, groups);
    int64_t row_blocks = min_int(round_up(fewest, down), groups);
    double cost = share_cost(kernels, problem, machine, divide_up(groups, down) * kernels->row_unit,
                             divide_up(units, across) * column_unit, divide_up(row_blocks, down));
    if (across == 1 || cost < best) {
      best = cost;
      blocks.column_shares = across;
      blocks.row_blocks = row_blocks;
    }
  }
  blocks.count = blocks.batches * blocks.column_shares * blocks.row_blocks;
  blocks.most_rows = divide_up(groups, blocks.row_blocks) * kernels->row_unit;
  return blocks;
}
