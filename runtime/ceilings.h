// What this machine can do at best, measured on the spot in a few tenths of a second.
#pragma once

#include "support/arena.h"

#include <stdbool.h>

// Rates are per second, for all the threads together.
typedef struct {
  double flops;
  double near_bytes, cache_bytes, memory_bytes; // from L2, the last level, and memory
  double byte_operations;                       // as `flops`, for products of bytes
  size_t near_size, cache_size;
} Ceilings;

MUST_USE Status ceilings_measure(Arena *arena, int threads, Ceilings *ceilings);

typedef struct {
  double flops;
  bool on_bytes;
  double bytes;
  double cold_bytes; // those of `bytes` that no cache can have kept since the last run
} Work;

// The least seconds in which the machine could do the work.
double ceilings_floor(const Ceilings *ceilings, Work work);
