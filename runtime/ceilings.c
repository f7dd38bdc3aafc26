#include "runtime/ceilings.h"

#include "kernels/cpu/integer/integer.h"
#include "kernels/cpu/probe.h"
#include "support/clock.h"
#include "support/numbers.h"
#include "support/pool.h"

#include <math.h>
#include <string.h>

// Each probe has a turn in every pass, so that no one disturbance spoils all its trials.
enum { PASSES = 6, ROUNDS = 200000, SHORT_TRIALS = 5, CACHE_SWEEPS = 16 };
#define MEMORY_PROBE_BYTES ((int64_t)256 << 20)

typedef struct {
  const ProbeKernels *kernels;
  const IntegerMatrixKernels *integers;
  Pool *pool;
  float *data;
  int64_t share; // floats for each thread
  int sweeps;
} Probe;

static void multiply_task(void *context, int64_t index, int thread) {
  (void)index, (void)thread;
  const Probe *probe = context;
  probe->kernels->multiply_add(ROUNDS, 1e-6F);
}

static void bytes_task(void *context, int64_t index, int thread) {
  (void)index, (void)thread;
  const Probe *probe = context;
  probe->integers->probe(ROUNDS / 4);
}

static void read_task(void *context, int64_t index, int thread) {
  (void)thread;
  const Probe *probe = context;
  for (int sweep = 0; sweep < probe->sweeps; sweep++)
    probe->kernels->read(probe->data + index * probe->share, probe->share);
}

// How often in a second the threads complete `task`, at best.
static double best_rate(Probe *probe, PoolTask task, int trials) {
  int threads = pool_threads(probe->pool);
  double best = INFINITY;
  for (int trial = 0; trial < trials; trial++) {
    double start = clock_seconds();
    pool_for(probe->pool, threads, task, probe);
    best = fmin(best, clock_seconds() - start);
  }
  return threads / best;
}

static double read_rate(Probe *probe, int64_t bytes_each, int sweeps, int trials) {
  int64_t most = MEMORY_PROBE_BYTES / pool_threads(probe->pool);
  probe->share = min_int(bytes_each, most) / (int64_t)sizeof(float) / PROBE_BLOCK * PROBE_BLOCK;
  probe->sweeps = sweeps;
  return best_rate(probe, read_task, trials) * (double)probe->share * sizeof(float) * sweeps;
}

static void raise_to(double *ceiling, double rate) {
  *ceiling = fmax(*ceiling, rate);
}

static void raise_ceilings(Probe *probe, int64_t past_l2, Ceilings *ceilings) {
  raise_to(&ceilings->flops, best_rate(probe, multiply_task, SHORT_TRIALS) * ROUNDS *
                                 probe->kernels->flops_per_round);
  raise_to(&ceilings->byte_operations,
           best_rate(probe, bytes_task, SHORT_TRIALS) * probe->integers->probe(ROUNDS / 4));
  raise_to(&ceilings->near_bytes, read_rate(probe, past_l2 / 4, CACHE_SWEEPS, SHORT_TRIALS));
  raise_to(&ceilings->cache_bytes, read_rate(probe, past_l2, CACHE_SWEEPS, SHORT_TRIALS));
  raise_to(&ceilings->memory_bytes, read_rate(probe, MEMORY_PROBE_BYTES, 1, 1));
}

Status ceilings_measure(Arena *arena, int threads, Ceilings *ceilings) {
  Machine machine;
  TRY(machine_detect(&machine));
  Probe probe = {.kernels = ISA_SELECT(probe_kernels, machine.isa),
                 INTEGER_SELECT(integer_matrix_kernels, &machine)};
  // Pages that were never written are all one page, which would be read from the cache.
  probe.data = memset(arena_block(arena, MEMORY_PROBE_BYTES), 0x3c, MEMORY_PROBE_BYTES);
  TRY(pool_create(threads, &probe.pool));
  *ceilings = (Ceilings){0};
  for (int pass = 0; pass < PASSES; pass++)
    raise_ceilings(&probe, 2 * (int64_t)machine.l2_bytes, ceilings);
  ceilings->near_size = machine.l2_bytes * (size_t)threads;
  ceilings->cache_size = (size_t)max_int((int64_t)machine.l3_bytes, (int64_t)machine.l2_bytes);
  pool_destroy(probe.pool);
  arena_free_block(arena, probe.data);
  return STATUS_OK;
}

double ceilings_floor(const Ceilings *ceilings, Work work) {
  double cached = fmin(work.bytes - work.cold_bytes, (double)ceilings->cache_size);
  double near = fmin(cached, (double)ceilings->near_size);
  double moving = near / ceilings->near_bytes + (cached - near) / ceilings->cache_bytes +
                  (work.bytes - cached) / ceilings->memory_bytes;
  return fmax(work.flops / (work.on_bytes ? ceilings->byte_operations : ceilings->flops), moving);
}
