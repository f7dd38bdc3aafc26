#include "runtime/steps/integer/tiling.h"

#include "runtime/steps/rates.h"

#include <math.h>

// Costs, in multiply-adds of the 16-bit tile.
#define PRODUCT_COST 1.08 // of one in a tile, whose depth is short
#define WEIGHT_COST 3.5   // of one transformed weight
#define INPUT_COST 5.0    // of one transformed input
#define SUM_COST 7.0      // of one point's sum for one column
// Where bytes are multiplied as they are, few inputs make that slower than this.
#define USUAL_BYTE_SPEED 1.1

// These bound the scratch, whatever the file says.
#define MOST_REACH 32
#define MOST_CHANNELS 8192
#define MOST_TILES 100
#define FEWEST_TILES 16

static bool is_eligible(const IntegerLinear *linear) {
  const ConvShape *shape = &linear->shape;
  const WindowAxis *axes = shape->axes;
  for (int i = 1; i < CONV_AXES; i++)
    if (axes[i].dilation != 1 || axes[i].kernel > MOST_REACH || axes[i].stride > MOST_REACH)
      return false;
  return shape->groups == 1 && shape->channels % DEPTH_UNIT == 0 &&
         shape->channels <= MOST_CHANNELS && axes[0].kernel == 1 && axes[0].input == 1 &&
         axes[0].output == 1;
}

// The points that have weights, over all phases.
static int64_t used_points(const TileAxis *axis) {
  int64_t points = 0;
  for (int64_t phase = 0; phase < axis->phases; phase++)
    points += axis->points - (phase_taps(axis, phase) < axis->taps);
  return points;
}

static int64_t products(const IntegerWinograd *winograd) {
  return used_points(&winograd->y) * used_points(&winograd->x);
}

static int64_t stored_points(const IntegerWinograd *winograd) {
  return winograd->y.phases * winograd->y.points * winograd->x.phases * winograd->x.points;
}

static int64_t block_count(const IntegerTiling *tiling) {
  return tiling->blocks[0] * tiling->blocks[1];
}

// The time of the slowest thread.
static double tiling_cost(const IntegerTiling *tiling, const ConvShape *shape, int threads) {
  const IntegerWinograd *winograd = &tiling->winograd;
  double tiles = (double)tiling->tiles[0] * (double)tiling->tiles[1];
  double columns = (double)tiling->panels * PANEL_WIDTH;
  double blocks = (double)block_count(tiling);
  double weights = (double)(products(winograd) * shape->channels) * columns;
  double sums = (double)(winograd->y.points * winograd->x.points) * columns * tiles * SUM_COST;
  double inputs = (double)(stored_points(winograd) * shape->channels) * tiles * INPUT_COST;
  // A thread transforms the input of each block that it has a part of.
  double jobs = (double)shape->images * blocks * (double)tiling->column_shares;
  double tasks = (double)shape->images * blocks * (double)tiling->panels;
  return (weights * (tiles * PRODUCT_COST + WEIGHT_COST * blocks) + sums) * (double)shape->images *
             ceil(tasks / threads) / tasks +
         inputs / blocks * ceil(jobs / threads);
}

// Blocks are somewhat larger than L2, since each transforms the weights again.
static void cut_blocks(IntegerTiling *tiling, const Machine *machine) {
  IntegerWinograd *winograd = &tiling->winograd;
  int64_t tile_bytes =
      stored_points(winograd) * winograd->channels * (int64_t)sizeof(int16_t) +
      (winograd->y.points * winograd->x.points + winograd->y.results * winograd->x.results) *
          PANEL_WIDTH * (int64_t)sizeof(int32_t);
  int64_t most =
      clamp_int((int64_t)machine->l2_bytes * 3 / 2 / tile_bytes, FEWEST_TILES, MOST_TILES);
  tiling->blocks[1] = divide_up(tiling->tiles[1], most);
  int64_t across = divide_up(tiling->tiles[1], tiling->blocks[1]);
  tiling->blocks[0] = divide_up(tiling->tiles[0], most / across);
  winograd->most_tiles = across * divide_up(tiling->tiles[0], tiling->blocks[0]);
}

// Threads share rows where that is about as good, since the steps around do so too.
static double plan(IntegerTiling *tiling, const ConvShape *shape, const Machine *machine) {
  tiling->tiles[0] = divide_up(shape->axes[1].output, tiling->winograd.y.results);
  tiling->tiles[1] = divide_up(shape->axes[2].output, tiling->winograd.x.results);
  cut_blocks(tiling, machine);
  IntegerTiling whole = *tiling;
  double best = INFINITY;
  for (int64_t shares = 1; shares <= min_int(machine->threads, whole.panels); shares++) {
    IntegerTiling trial = whole;
    int64_t down = divide_up(machine->threads / shares, shape->images * whole.blocks[1]);
    trial.column_shares = shares;
    trial.blocks[0] = min_int(round_up(whole.blocks[0], down), whole.tiles[0]);
    double cost = tiling_cost(&trial, shape, machine->threads);
    if (cost < best) {
      best = cost;
      *tiling = trial;
    }
  }
  return best;
}

static double choose_tiles(IntegerTiling *tiling, const IntegerLinear *linear,
                           const Machine *machine) {
  const ConvShape *shape = &linear->shape;
  const WindowAxis *y = &shape->axes[1];
  const WindowAxis *x = &shape->axes[2];
  int64_t most_taps = linear->epilogue.weight_zeros ? 9 : MOST_PHASE_TAPS * MOST_PHASE_TAPS;
  int64_t chunks = divide_up(shape->channels, MOST_CHUNK_CHANNELS);
  int64_t chunk = round_up(divide_up(shape->channels, chunks), PANEL_WIDTH);
  double best = INFINITY;
  for (int64_t down = 1; down <= min_int(divide_up(y->kernel, y->stride), MOST_PHASE_TAPS); down++)
    for (int64_t across = down > 1 ? 1 : 2;
         across <= min_int(divide_up(x->kernel, x->stride), MOST_PHASE_TAPS) &&
         down * across <= most_taps;
         across++) {
      IntegerTiling trial = {
          tiling->kernels,
          {tile_axis(y->kernel, y->stride, down), tile_axis(x->kernel, x->stride, across),
           shape->channels, chunk},
          .panels = divide_up(shape->columns, PANEL_WIDTH),
      };
      double cost = plan(&trial, shape, machine);
      if (cost < best) {
        best = cost;
        *tiling = trial;
      }
    }
  return best;
}

void integer_tiling_bind(IntegerTiling *tiling, Step *step, const Machine *machine, Arena *arena) {
  const IntegerLinear *linear = step->state;
  const IntegerMatrixKernels *kernels = INTEGER_SELECT(integer_matrix_kernels, machine);
  tiling->kernels = kernels->winograd;
  if (!tiling->kernels || !is_eligible(linear))
    return;
  double plain = step->flops / 2;
  Machine used = *machine;
  used.threads = (int)pool_task_count(machine->threads, plain / INTEGER_MATRIX_OPS_PER_NANOSECOND,
                                      machine->threads);
  double gain = plain / used.threads / choose_tiles(tiling, linear, &used);
  if (gain <= (kernels->speed ? USUAL_BYTE_SPEED : 1))
    return;
  tiling->gain = gain;
  const IntegerWinograd *winograd = &tiling->winograd;
  const ConvShape *shape = &linear->shape;
  tiling->shared = used.threads > 1;
  tiling->held_offset = step_reserve(step, (size_t)machine->threads * BLOCK_ALIGNMENT);
  step_need_private(step, tiling->kernels->scratch_size(winograd));
  step->variant =
      arena_format(arena, "winograd %dx%d", (int)winograd->y.results, (int)winograd->x.results);
  step->flops = 2.0 * (double)(shape->images * tiling->tiles[0] * tiling->tiles[1]) *
                (double)(products(winograd) * shape->channels) * (double)shape->columns;
}

typedef struct {
  const IntegerTiling *tiling;
  const IntegerRun *run;
  int64_t blocks; // of all images
} Job;

// Tasks are in the order of column shares, blocks and panels.
static int64_t task_panel(const Job *job, int64_t task, int64_t *block) {
  const IntegerTiling *tiling = job->tiling;
  int64_t share = ((task / job->blocks + 1) * tiling->column_shares - 1) / tiling->panels;
  Span panels = span_part(tiling->panels, share, tiling->column_shares);
  task -= panels.begin * job->blocks;
  *block = task / (panels.end - panels.begin);
  return panels.begin + task % (panels.end - panels.begin);
}

// The block whose transformed input a thread holds. Each is in a cache line of its own.
static int64_t *held_block(const IntegerTiling *tiling, const StepContext *context, int thread) {
  return step_scratch(context, tiling->held_offset + (size_t)thread * BLOCK_ALIGNMENT);
}

static void run_panel(void *context, int64_t task, int thread) {
  const Job *job = context;
  const IntegerTiling *tiling = job->tiling;
  const IntegerRun *run = job->run;
  const ConvShape *shape = &((const IntegerLinear *)run->step->state)->shape;
  int64_t index;
  int64_t next = task_panel(job, min_int(task + 1, job->blocks * tiling->panels - 1), &index);
  int64_t column = task_panel(job, task, &index) * PANEL_WIDTH;
  TileBlock block = {
      &tiling->winograd, &run->windows, index / block_count(tiling),
      span_part(tiling->tiles[0], index / tiling->blocks[1] % tiling->blocks[0], tiling->blocks[0]),
      span_part(tiling->tiles[1], index % tiling->blocks[1], tiling->blocks[1])};
  void *scratch = step_private(run->context, thread);
  int64_t *held = held_block(tiling, run->context, thread);
  if (*held != index)
    tiling->kernels->transform(&block, scratch);
  *held = index;
  IntegerProduct product = integer_linear_product(run, column, next * PANEL_WIDTH);
  product.block.column = column;
  product.block.columns = min_int(shape->columns - column, PANEL_WIDTH);
  tiling->kernels->multiply(&block, &product, scratch);
}

void integer_tiling_run(const IntegerTiling *tiling, const IntegerRun *run) {
  const IntegerLinear *linear = run->step->state;
  Job job = {tiling, run, linear->shape.images * block_count(tiling)};
  for (int thread = 0; thread < pool_threads(run->context->pool); thread++)
    *held_block(tiling, run->context, thread) = -1;
  pool_for(tiling->shared ? run->context->pool : NULL, job.blocks * tiling->panels, run_panel,
           &job);
}
