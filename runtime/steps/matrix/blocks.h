// Cuts matrix products into blocks: small enough for the cache, and enough of them for the threads.
#pragma once

#include "kernels/cpu/isa.h"
#include "support/pool.h"

#include <stdbool.h>

typedef struct BlockProblem {
  int64_t batches, rows, columns, depth;
  int64_t column_unit; // columns are cut at its multiples
  int64_t row_bytes;   // the cache that one row of the input takes
  int64_t most_rows;   // 0 for no limit of the caller's
} BlockProblem;

typedef struct Blocks {
  int64_t rows, columns, row_unit, column_unit;
  // In the order of the blocks, slowest first. A thread mostly stays within one column share.
  int64_t batches, column_shares, row_blocks, column_parts;
  int64_t count;
  int64_t most_rows; // in any one block
  bool shared;       // worth more than one thread
  double saving;     // the share of the plain product's time that the planned kernel saves
} Blocks;

typedef struct Block {
  int64_t batch, row, rows, column, columns;
} Block;

Blocks blocks_plan(const BlockProblem *problem, const Machine *machine);

// For a caller with a plan of its own, which leaves no block empty.
Blocks blocks_cut(const BlockProblem *problem, int64_t column_shares, int64_t row_blocks,
                  int64_t column_parts, bool shared);

Block blocks_at(const Blocks *blocks, int64_t index);

// The first column of the block that most likely comes next on the same thread.
int64_t blocks_next_column(const Blocks *blocks, int64_t index);

// Calls `task` with the index of each block.
void blocks_run(const Blocks *blocks, Pool *pool, PoolTask task, void *context);
