// What this machine can do at best, measured on the spot in a few tenths of a second.
#pragma once

#include "support/arena.h"

#include <stdbool.h>

// Rates are per second, for all the threads together.
typedef struct {
  double flops;
  double cache_bytes, memory_bytes;
  double byte_operations; // as `flops`, for products of bytes
  size_t cache_size;      // of the last level
} Ceilings;

MUST_USE Status ceilings_measure(Arena *arena, int threads, Ceilings *ceilings);

// The least seconds in which the machine could do `flops`, perhaps on bytes, and touch `bytes`.
double ceilings_floor(const Ceilings *ceilings, double flops, bool on_bytes, double bytes);
