// The integer product on AMX, in squares of 32 rows by 32 columns. Each step of depth also finishes
// some rows of the square before, so that the tile unit and the vector units work at once.
//
// Nothing is read past the rows or the depth: a last, partial group of either reaches back over the
// one before.
#include "kernels/cpu/integer/amx.h"

#include "kernels/cpu/vector/amx.h"
#include "kernels/cpu/window/patch.h"

#define SIDE ((int64_t)2 * AMX_ROWS)
#define SUMS_ROW_BYTES (SIDE * (int64_t)sizeof(int32_t))
#define STRIP_PANELS 4
// Gathering a tile of input takes about as long as this many of its multiplications.
#define GATHER_COST 3

typedef struct {
  int32_t sums[2][SIDE][SIDE];
  // The last weights of each run, after zeros for the depth that the step before took.
  int8_t tails[MOST_PATCH_RUNS][STRIP_PANELS][AMX_BYTES];
} Scratch;

_Static_assert(sizeof(Scratch) + AMX_BYTES <= AMX_SCRATCH_BYTES, "with room to reach back");

// Each row is some runs of bytes.
typedef struct {
  const uint8_t *data;
  Patch patch;
  int64_t stride, runs, run_bytes, run_offsets[MOST_PATCH_RUNS];
  const int32_t *row_sums;
} Rows;

// Sums that wait for their epilogue.
typedef struct {
  IntegerBlock block; // from the next result on
  IntegerSums sums;
  int64_t left;
  PatchCursor cursor;
} Pending;

typedef struct {
  const IntegerProduct *product;
  Rows rows;
  Scratch *scratch;
  int64_t panel_bytes, step_rows;
  Pending pending;
  int turn; // of the two buffers of sums
  RowsAhead results, residual;
  int64_t rows_ahead;
  const int8_t *ahead; // later weights
  int64_t lines_ahead; // in each step
} Job;

static void finish_rows(Job *job, int64_t count) {
  const Rows *rows = &job->rows;
  Pending *pending = &job->pending;
  int64_t fetched = min_int(count, job->rows_ahead);
  job->rows_ahead -= fetched;
  prefetch_rows(&job->results, fetched, true);
  if (job->residual.data)
    prefetch_rows(&job->residual, fetched, false);
  while (count > 0 && pending->left > 0) {
    int64_t before = pending->cursor.result;
    int64_t taken = patch_advance(&rows->patch, &pending->cursor, max_int(count, job->step_rows),
                                  pending->left);
    pending->block.rows = pending->cursor.result - before;
    if (pending->block.rows)
      VECTOR_NAME(integer_finish_kernels).finish(&pending->block, &pending->sums);
    pending->block.row += pending->block.rows;
    pending->sums.data += taken * SIDE;
    if (pending->sums.row_sums)
      pending->sums.row_sums += taken;
    pending->left -= taken;
    count -= taken;
  }
}

// What the square at a row and column of the block will leave to be finished.
INLINE Pending pending_at(const Job *job, int64_t row, int64_t column) {
  const Rows *rows = &job->rows;
  Pending pending = {job->product->block,
                     {NULL, SIDE, job->product->column_sums + column,
                      .row_sums = rows->row_sums ? rows->row_sums + row : NULL},
                     min_int(SIDE, rows->patch.rows - row),
                     patch_seek(&rows->patch, row)};
  pending.block.row += pending.cursor.result;
  pending.block.column += column;
  pending.block.columns = min_int(SIDE, pending.block.columns - column);
  return pending;
}

INLINE void aim_at_results(Job *job, const Pending *next) {
  const IntegerEpilogue *epilogue = next->block.epilogue;
  int64_t last = next->block.column + next->block.columns - 1;
  job->results = result_rows(epilogue, next->block.row, last);
  job->residual = residual_rows(epilogue, next->block.row, last);
  job->rows_ahead = next->left;
}

// `lower` is the distance to the lower rows, and `right` to the second panel, or 0 for none.
INLINE void add_step(const uint8_t *input, int64_t stride, int64_t lower, const int8_t *weights,
                     int64_t right) {
  AMX_LOAD_ROWS(4, input, stride);
  AMX_STREAM(6, weights);
  AMX_ADD_BYTES(0, 4, 6);
  if (right) {
    AMX_STREAM(7, weights + right);
    AMX_ADD_BYTES(1, 4, 7);
  }
  if (lower) {
    AMX_LOAD_ROWS(5, input + lower, stride);
    AMX_ADD_BYTES(2, 5, 6);
    if (right)
      AMX_ADD_BYTES(3, 5, 7);
  }
}

INLINE void between_steps(Job *job) {
  const int8_t *ahead = job->ahead;
  for (int64_t line = 0; line < job->lines_ahead; line++, ahead += CACHE_LINE)
    __builtin_prefetch(ahead, 0, 2);
  job->ahead = ahead;
  if (job->pending.left | job->rows_ahead)
    finish_rows(job, job->step_rows);
}

static void multiply_square(Job *job, int64_t row, int64_t column) {
  const Rows *rows = &job->rows;
  Pending next = pending_at(job, row, column);
  aim_at_results(job, &next);
  int64_t upper = min_int(row, rows->patch.rows - AMX_ROWS);
  int64_t lower = min_int(rows->patch.rows - AMX_ROWS - upper, AMX_ROWS);
  int64_t stride = rows->stride;
  int64_t tail = rows->run_bytes % AMX_ROW_BYTES;
  int64_t panel = column / PANEL_WIDTH;
  bool is_wide = next.block.columns > PANEL_WIDTH;
  const int8_t *weights = job->product->weights + panel * job->panel_bytes;
  AMX_ZERO(0);
  AMX_ZERO(1);
  AMX_ZERO(2);
  AMX_ZERO(3);
  for (int64_t run = 0; run < rows->runs; run++) {
    const uint8_t *input = rows->data + upper * stride + rows->run_offsets[run];
    for (const uint8_t *end = input + rows->run_bytes - tail; input < end;
         input += AMX_ROW_BYTES, weights += AMX_BYTES) {
      add_step(input, stride, lower * stride, weights, is_wide * job->panel_bytes);
      between_steps(job);
    }
    if (tail) {
      add_step(input + tail - AMX_ROW_BYTES, stride, lower * stride,
               job->scratch->tails[run][panel % STRIP_PANELS], is_wide * AMX_BYTES);
      between_steps(job);
      weights += tail * PANEL_WIDTH;
    }
  }
  int32_t *sums = job->scratch->sums[job->turn ^= 1][0];
  AMX_STORE(0, sums, SUMS_ROW_BYTES);
  if (is_wide)
    AMX_STORE(1, sums + PANEL_WIDTH, SUMS_ROW_BYTES);
  if (lower)
    AMX_STORE(2, sums + lower * SIDE, SUMS_ROW_BYTES);
  if (lower && is_wide)
    AMX_STORE(3, sums + lower * SIDE + PANEL_WIDTH, SUMS_ROW_BYTES);
  finish_rows(job, SIDE);
  job->pending = next;
  job->pending.sums.data = sums + (row - upper) * SIDE;
}

static void copy_tails(const Job *job, Span columns) {
  const Rows *rows = &job->rows;
  int64_t tail = rows->run_bytes % AMX_ROW_BYTES * PANEL_WIDTH;
  for (int64_t panel = columns.begin / PANEL_WIDTH; tail && panel * PANEL_WIDTH < columns.end;
       panel++)
    for (int64_t run = 0; run < rows->runs; run++) {
      int8_t *target = job->scratch->tails[run][panel % STRIP_PANELS];
      const int8_t *end = job->product->weights + panel * job->panel_bytes +
                          (run + 1) * rows->run_bytes * PANEL_WIDTH;
      for (int64_t i = -AMX_BYTES; i < 0; i += AMX_ROW_BYTES)
        ints_store(target + AMX_BYTES + i, i < -tail ? (IntVector){0} : ints_load(end + i));
    }
}

static void multiply(const IntegerProduct *product, const Rows *rows, void *scratch) {
  int64_t steps = rows->runs * divide_up(rows->run_bytes, AMX_ROW_BYTES);
  Job job = {product, *rows, scratch, rows->runs * rows->run_bytes * PANEL_WIDTH};
  // Each call of the epilogue has its price, so only the slow one is spread over two steps.
  job.step_rows = steps > 1 && product->block.epilogue->residual ? AMX_ROWS : SIDE;
  job.lines_ahead = divide_up(2 * AMX_BYTES / CACHE_LINE, divide_up(rows->patch.rows, SIDE));
  amx_start();
  for (Span columns = {0}; columns.end < product->block.columns; columns.begin = columns.end) {
    columns.end =
        min_int(columns.begin + (int64_t)STRIP_PANELS * PANEL_WIDTH, product->block.columns);
    job.ahead = columns.end < product->block.columns
                    ? product->weights + columns.end / PANEL_WIDTH * job.panel_bytes
                    : product->next_weights;
    copy_tails(&job, columns);
    for (int64_t row = 0; row < rows->patch.rows; row += SIDE)
      for (int64_t column = columns.begin; column < columns.end; column += SIDE)
        multiply_square(&job, row, column);
  }
  amx_stop();
  finish_rows(&job, SIDE);
}

void integer_amx_multiply(const IntegerProduct *product, const uint8_t *rows, int64_t stride,
                          const int32_t *row_sums, void *scratch) {
  multiply(product,
           &(Rows){rows, patch_of_rows(product->block.rows), stride, 1,
                   round_up(product->depth, DEPTH_UNIT), .row_sums = row_sums},
           scratch);
}

// Copies `lines` lines of one image, every `stride`-th from `top` on, each with its padding.
static void copy_lines(const IntegerBlock *block, int64_t image, int64_t top, int64_t lines,
                       int64_t cells, uint8_t *target) {
  ByteWindows windows = *block->input;
  DepthwiseAxis *axes = windows.axes;
  windows.data += image * windows.image_stride;
  windows.zero_points += block->row / windows.entry_rows;
  windows.entry_rows = lines;
  axes[1].pad_start = -top;
  axes[1].kernel = axes[2].output = 1;
  axes[1].output = lines;
  axes[2].kernel = cells;
  ISA_NAME(integer_gather)
  (&(IntegerBlock){&windows, .rows = lines}, target, cells * windows.channels);
}

static bool patch_pays(const IntegerProduct *product, const Rows *rows) {
  int64_t gathered = product->block.rows * divide_up(product->depth, AMX_ROW_BYTES);
  int64_t steps = rows->patch.rows * rows->runs * divide_up(rows->run_bytes, AMX_ROW_BYTES);
  return (steps - gathered) * divide_up(product->block.columns, PANEL_WIDTH) <
         gathered * GATHER_COST;
}

bool integer_amx_convolve(const IntegerProduct *product, uint8_t *patch, int64_t room,
                          void *scratch) {
  const IntegerBlock *block = &product->block;
  const DepthwiseAxis *z = &block->input->axes[0];
  const DepthwiseAxis *y = &block->input->axes[1];
  const DepthwiseAxis *x = &block->input->axes[2];
  int64_t channels = block->input->channels;
  Rows rows = {patch, .stride = x->stride * channels, y->kernel, x->kernel * channels};
  if (product->depth == channels || block->epilogue->weight_zeros || z->kernel * z->output > 1 ||
      z->pad_start || rows.run_bytes % DEPTH_UNIT ||
      !patch_plan(y, x, block->row, block->rows, &rows.patch) || !patch_pays(product, &rows))
    return false;
  int64_t lines = rows.patch.lines;
  int64_t line_bytes = rows.patch.pitch * rows.stride;
  if (rows.patch.phases * lines > (room - GATHER_SLACK) / line_bytes)
    return false;
  for (int64_t phase = 0; phase < rows.patch.phases; phase++)
    copy_lines(block, block->row / (y->output * x->output), rows.patch.top + phase, lines,
               rows.patch.pitch * x->stride, patch + phase * lines * line_bytes);
  for (int64_t run = 0; run < rows.runs; run++)
    rows.run_offsets[run] = patch_run_start(&rows.patch, y, run) * rows.stride;
  multiply(product, &rows, scratch);
  return true;
}
