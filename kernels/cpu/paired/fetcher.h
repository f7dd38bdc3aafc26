// A tile that is given one fetches a cache line in each turn, of the weights that come next.
#pragma once

#include "kernels/cpu/vector/vector.h"

typedef struct Fetcher {
  uintptr_t address, step;
  uintptr_t panel; // bytes, for a tile that fetches from two
} Fetcher;

#define FETCH_AHEAD "prefetcht1 (%[ahead])\nadd %[step], %[ahead]\n"
