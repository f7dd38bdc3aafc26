#include "runtime/steps/matrix/paired_blocks.h"

#include "runtime/steps/rates.h"
#include "support/numbers.h"

#include <math.h>

#define MOST_ROWS_BY_ROWS 256
// The share of the plain product's time below which the paired one is chosen.
#define WORTHWHILE 0.94
#define ROWS_WORTHWHILE 0.975
// The kernels pair columns whose norms are within this factor of 1.
#define WIDEST_NORM 0x1p50F
#define PLAIN_UNIT_COST 0.2
// What it takes to gather, multiply and scatter a column, beside its plain product.
#define SCATTERED_COST 1.6
// Threads that share rows must pass them between their caches.
#define EXCHANGE_COST 1.05

PairedFamily paired_family(const Machine *machine) {
#if defined(__x86_64__)
#ifdef GENERIC_AS_AVX512
  if (machine->isa == ISA_GENERIC)
    return (PairedFamily){&paired_row_kernels_generic};
#endif
  // Of AMD's cores, Zen 3 brought both this extension and adders with ports of their own.
  if (!__builtin_cpu_is("amd") || !__builtin_cpu_supports("vpclmulqdq"))
    return (PairedFamily){0};
  if (machine->isa == ISA_AVX2)
    return (PairedFamily){&paired_row_kernels_avx2, &strassen_kernels_avx2,
                          &paired_attention_kernels_avx2};
#ifndef WITHOUT_AVX512
  if (machine->isa == ISA_AVX512)
    return (PairedFamily){&paired_row_kernels_avx512};
#endif
#endif
  (void)machine;
  return (PairedFamily){0};
}

typedef double BlockTime(const PairedKernels *kernels, int64_t rows, int64_t columns,
                         int64_t depth);

// A block's time over that of the plain product, as measured on Zen 3: the tiles, then preparing
// the weights, the result and the input.
static double strassen_time(const PairedKernels *kernels, int64_t rows, int64_t columns,
                            int64_t depth) {
  int64_t spare = columns % PAIRED_COLUMNS <= PANEL_WIDTH ? columns % PAIRED_COLUMNS : 0;
  double strips = (double)divide_up(depth, PAIRED_STRIP_DEPTH);
  double paired = (kernels->tile_time * (double)round_up(rows, PAIRED_ROWS) + 6.6) / (double)rows +
                  10.5 * strips / (double)depth;
  return (paired * (double)round_up(columns - spare, PAIRED_COLUMNS) + (double)spare + 15) /
         (double)columns;
}

// The same without Strassen's level. The plain product loses as much as this one to a small depth.
static double row_paired_time(const PairedKernels *kernels, int64_t rows, int64_t columns,
                              int64_t depth) {
  int64_t unit = kernels->column_unit;
  int64_t whole = columns % unit > unit / 2 ? round_up(columns, unit) : columns;
  double tiles = kernels->tile_time * (double)(round_up(depth, kernels->depth_unit) * whole) /
                 (double)(depth * columns);
  return tiles + 3.5 / (double)rows + 10.5 / (double)columns + 4 / (double)depth;
}

// Threads that take different rows each fetch all the weights, and the other way round.
static double row_block_time(const PairedKernels *kernels, int64_t rows, int64_t columns,
                             int64_t depth) {
  return row_paired_time(kernels, rows, columns, depth) + 4 / (double)rows + 4 / (double)columns;
}

// The cut whose busiest thread finishes first.
static void cut_blocks(Blocks *blocks, int64_t most_rows, int64_t threads, int64_t depth,
                       const PairedKernels *kernels, BlockTime *block_time) {
  int64_t groups = divide_up(blocks->rows, blocks->row_unit);
  int64_t units = divide_up(blocks->columns, blocks->column_unit);
  int64_t fewest = divide_up(groups, max_int(most_rows / blocks->row_unit, 1));
  double best = 0;
  for (int64_t across = 1; across <= min_int(threads, units); across++) {
    int64_t side_by_side = max_int(threads / (across * blocks->batches), 1);
    int64_t down = min_int(round_up(fewest, side_by_side), groups);
    int64_t rows = divide_up(groups, down) * blocks->row_unit;
    int64_t columns = divide_up(units, across) * blocks->column_unit;
    int64_t count = blocks->batches * across * down;
    double time = (double)(divide_up(count, threads) * rows * columns) *
                  block_time(kernels, rows, columns, depth);
    time *= across > 1 ? EXCHANGE_COST : 1;
    if (across == 1 || time < best) {
      best = time;
      blocks->column_shares = across;
      blocks->row_blocks = down;
      blocks->count = count;
      blocks->most_rows = rows;
    }
  }
}

WeightNorms paired_norms(const View *weights, int64_t column) {
  int64_t columns = weights->packing->columns;
  int64_t depth = type_count(&weights->type) / columns;
  columns = round_up(columns, PANEL_WIDTH);
  const float *norms = (const float *)weights->data + columns * depth;
  return (WeightNorms){norms + column, norms + columns};
}

static bool may_pair(const Packing *packing) {
  return packing && packing->norms && packing->groups == 1 && !packing->storage;
}

const PairedKernels *paired_by_rows(int64_t rows, int64_t columns, int64_t depth,
                                    const Packing *packing, const Machine *machine) {
  const PairedKernels *kernels = paired_family(machine).rows;
  bool pays = kernels && may_pair(packing) && rows > 0 && depth > 0 &&
              row_paired_time(kernels, rows, columns, depth) <= ROWS_WORTHWHILE;
  return pays ? kernels : NULL;
}

// The columns that cannot be paired, counted in whole units. Trained weights often have a few, in
// channels that died.
static int64_t count_plain_columns(const View *weights, int64_t unit) {
  const float *norms = paired_norms(weights, 0).columns;
  int64_t plain = 0;
  for (int64_t column = 0; column < weights->packing->columns; column++)
    if (norms[column] != 0 && !(norms[column] > 1 / WIDEST_NORM && norms[column] < WIDEST_NORM)) {
      plain += unit;
      column = column / unit * unit + unit - 1;
    }
  return plain;
}

const PairedKernels *paired_plan(const BlockProblem *problem, int64_t depth, const View *weights,
                                 const Machine *machine, Blocks *blocks) {
  PairedFamily family = paired_family(machine);
  if (!family.rows || !may_pair(weights->packing) || depth == 0 || problem->rows == 0)
    return NULL;
  int64_t most_rows =
      min_int(problem->most_rows ? problem->most_rows : INT64_MAX, PAIRED_MOST_ROWS);
  int64_t rows = min_int(problem->rows, most_rows);
  double time = family.strassen && depth % family.strassen->depth_unit == 0 &&
                        rows >= family.strassen->row_unit
                    ? strassen_time(family.strassen, rows, problem->columns, depth)
                    : INFINITY;
  double row_time = row_paired_time(family.rows, rows, problem->columns, problem->depth);
  if (time > WORTHWHILE && row_time > ROWS_WORTHWHILE)
    return NULL;
  double columns = (double)problem->columns;
  time += SCATTERED_COST * (double)count_plain_columns(weights, 1) / columns;
  row_time +=
      PLAIN_UNIT_COST * (double)count_plain_columns(weights, family.rows->column_unit) / columns;
  bool by_rows = !family.strassen || time > fmin(WORTHWHILE, row_time);
  if (by_rows && row_time > ROWS_WORTHWHILE)
    return NULL;
  if (by_rows)
    most_rows = min_int(most_rows, MOST_ROWS_BY_ROWS);
  double work =
      (double)(problem->batches * problem->rows * problem->columns) * (double)problem->depth;
  int64_t threads =
      pool_task_count(machine->threads, 2 * work / PAIRED_FLOPS_PER_NANOSECOND, machine->threads);
  const PairedKernels *kernels = by_rows ? family.rows : family.strassen;
  *blocks = (Blocks){
      .rows = problem->rows,
      .columns = problem->columns,
      .row_unit = kernels->row_unit,
      .column_unit = kernels->column_unit,
      .batches = problem->batches,
      .column_parts = 1,
      .shared = threads > 1,
      .saving = 1 - (by_rows ? row_time : time),
  };
  cut_blocks(blocks, most_rows, threads, depth, kernels, by_rows ? row_block_time : strassen_time);
  return kernels;
}
