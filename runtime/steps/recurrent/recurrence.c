// With few sequences, a step takes as long as reading the recurrent matrix does. So each weight
// that is read serves two steps. The cells are done group by group, and once a group's new state is
// known, the weights that later groups apply to its old state are applied to the new one too, as a
// start on the next step. That step takes the groups in reverse order, and needs only the other
// triangle of the matrix:
//
//             inputs of group   0 1 2 3        0 1 2 3
//     gates of group 0          1 . . .        1 2 2 2       1: read for this step
//                    1          2 1 . .        . 1 2 2       2: read for this step and the next
//                    2          2 2 1 .        . . 1 2
//                    3          2 2 2 1        . . . 1
//                               even steps     odd steps
//
// Threads share the cells of each group, and so each keeps to its own part of the matrix.
#include "runtime/steps/recurrent/recurrence.h"

#include "kernels/cpu/window/span.h"

#include <string.h>

// With more sequences a step is bound by arithmetic. That comes sooner if the matrix, of at most
// MOST_CACHED_CELLS, is in a cache, and at once if it is below FEWEST_SHARED_CELLS.
#define MOST_PAIRED_SEQUENCES 6
#define MOST_PAIRED_SEQUENCES_IN_CACHE 2
#define MOST_CACHED_CELLS 640
// More groups save little traffic, and smaller ones leave threads too little work between meetings.
// Layers below FEWEST_SHARED_CELLS hardly gain from threads.
#define MOST_GROUPS 16
#define GROUP_UNIT 64
#define FEWEST_SHARED_CELLS 192

#define MOST_PREFETCHED_CELLS 128

// One thread at one step.
typedef struct {
  const Recurrence *layer;
  Team *team;
  int thread, threads;
  int64_t groups, step, time;
  int now;                // the parity of the step
  int64_t position;       // in this step's order of groups
  Span own;               // this thread's cells of that group
  MatrixProduct *product; // kept from part to part, since clearing one takes a small part's time
} Cursor;

static bool has_early_reset(const Recurrence *layer) {
  return layer->op == OP_GRU && !layer->cell.late_reset;
}

int64_t recurrence_group_cells(const Recurrence *layer, bool needs_all_cells) {
  int64_t cells = round_up(layer->cell.cells, PANEL_WIDTH);
  int64_t most_sequences = cells > MOST_CACHED_CELLS      ? MOST_PAIRED_SEQUENCES
                           : cells >= FEWEST_SHARED_CELLS ? MOST_PAIRED_SEQUENCES_IN_CACHE
                                                          : 1;
  if (needs_all_cells || layer->bytes || has_early_reset(layer) || layer->steps < 3 ||
      layer->batch > most_sequences || cells <= GROUP_UNIT)
    return cells;
  return round_up(divide_up(cells, MOST_GROUPS),
                  cells < FEWEST_SHARED_CELLS ? GROUP_UNIT / 2 : GROUP_UNIT);
}

// This thread's part of a range, in whole units.
static Span share_of(const Cursor *cursor, Span range, int64_t unit) {
  if (cursor->threads == 1)
    return range;
  Span units = span_part(divide_up(span_length(range), unit), cursor->thread, cursor->threads);
  return (Span){min_int(range.begin + units.begin * unit, range.end),
                min_int(range.begin + units.end * unit, range.end)};
}

// The cells at a position in this step's order of groups; empty past the end.
static Span group_at(const Cursor *cursor, int64_t position) {
  const Recurrence *layer = cursor->layer;
  if (position >= cursor->groups)
    return (Span){0};
  int64_t begin = (cursor->now ? cursor->groups - 1 - position : position) * layer->group_cells;
  return (Span){begin, min_int(begin + layer->group_cells, layer->cell.cells)};
}

static void prefetch_to_write(const void *address) {
#if defined(__x86_64__)
  // Compilers leave it out unless they are told of a newer CPU.
  __asm__("prefetchw %0" : : "m"(*(const char *)address));
#else
  __builtin_prefetch(address, 1);
#endif
}

// Asks at once for the state that other threads wrote, and for the lines that this one will write.
static void prefetch_state(const Cursor *cursor, int parity, Span wanted, Span own) {
  const Recurrence *layer = cursor->layer;
  if (cursor->threads == 1 || layer->batch > 1)
    return;
  for (int64_t cell = wanted.begin; cell < wanted.end; cell += PANEL_WIDTH)
    __builtin_prefetch(layer->hidden[parity] + cell);
  for (int64_t cell = own.begin; cell < own.end; cell += PANEL_WIDTH)
    prefetch_to_write(layer->hidden[!cursor->now] + cell);
}

// What the wait at this position is for: the others' signals, and the group that they finished.
static void prefetch_news(const Cursor *cursor) {
  for (int other = 0; other < cursor->threads; other++)
    if (other != cursor->thread)
      __builtin_prefetch(team_signal(cursor->team, other));
  int64_t position = cursor->position;
  prefetch_state(cursor, position ? !cursor->now : cursor->now,
                 group_at(cursor, max_int(position - 1, 0)), cursor->own);
}

// Adds weights[gates of `cells`, inputs] times the rows of `input` to this step's sums. If
// `paired`, `input` is the state, and the new state's product goes to the next step's sums.
typedef struct {
  Span cells, gates, inputs;
  const float *input;
  bool paired;
  bool precedes_wait; // the news is fetched half-way
} Part;

// The two states lie side by side, and so do their sums, so paired rows make one matrix.
// Odd steps go through the blocks backwards, and so start on weights that are still in the cache.
static void multiply_part(const Cursor *cursor, const Part *part) {
  const Recurrence *layer = cursor->layer;
  int64_t gates = layer->cell.gates;
  int64_t copies = part->paired ? 2 : 1;
  MatrixProduct *product = cursor->product;
  product->rows = copies * layer->sequences;
  product->columns = span_length(part->gates) * PANEL_WIDTH;
  product->depth = span_length(part->inputs);
  product->input = (part->paired ? layer->hidden[0] : part->input) + part->inputs.begin;
  int64_t first = layer->first_weight + part->gates.begin * product->panel_stride +
                  part->inputs.begin * PANEL_WIDTH;
  float *sums = layer->sums[part->paired ? 0 : cursor->now] + part->gates.begin * PANEL_WIDTH;
  bool few_rows =
      copies * layer->batch <= MOST_ACCUMULATED_ROWS && layer->weights.storage == STORAGE_F32;
  int64_t blocks = divide_up(span_length(part->cells), PANEL_WIDTH);
  int64_t stride = cursor->now ? -PANEL_WIDTH : PANEL_WIDTH;
  int64_t cell = part->cells.begin + (cursor->now ? (blocks - 1) * PANEL_WIDTH : 0);
  int64_t news_at = part->precedes_wait ? blocks / 2 + 1 : 0;
  for (; blocks > 0 && product->depth; blocks--, cell += stride) {
    product->epilogue.residual = product->result = sums + cell * gates;
    int64_t index = first + cell * layer->outputs;
    int64_t next = index + (blocks > 1 ? stride * layer->outputs : 0);
    product_set_weights(product, &layer->weights, index, layer->prefetch ? next : -1);
    (few_rows ? layer->products->accumulate : layer->matrix->multiply)(product);
    if (blocks == news_at)
      prefetch_news(cursor);
  }
}

// The same for a whole step on bytes. Each thread rounds all of the state for itself.
static void multiply_bytes(const Cursor *cursor, const Part *part) {
  const Recurrence *layer = cursor->layer;
  for (int64_t i = 0; i < layer->sequences; i++)
    layer->bytes->round_state(part->input + i * layer->width, layer->outputs,
                              layer->rounded + i * ROUNDED_STATE_FLOATS(layer->outputs));
  ByteGates product = {.weights = &layer->weights,
                       .gate_stride = divide_up(layer->cell.cells, PANEL_WIDTH),
                       .gates = layer->cell.gates,
                       .rounded = layer->rounded,
                       .sequences = layer->sequences,
                       .sums_stride = layer->width * layer->cell.gates};
  int64_t first = layer->first_weight / layer->outputs / PANEL_WIDTH;
  int64_t blocks = divide_up(span_length(part->cells), PANEL_WIDTH);
  for (int64_t i = 0; i < blocks; i++) {
    int64_t block = part->cells.begin / PANEL_WIDTH + (cursor->now ? blocks - 1 - i : i);
    product.first = first + block;
    product.sums = layer->sums[cursor->now] + block * PANEL_WIDTH * product.gates;
    layer->bytes->accumulate(&product);
  }
}

static bool is_active(const Cursor *cursor, int64_t sequence) {
  const Recurrence *layer = cursor->layer;
  if (layer->mask)
    return layer->mask[cursor->time * layer->batch + sequence];
  return !layer->lengths || cursor->time < layer->lengths[sequence];
}

static float *row_at(const Cursor *cursor, const SequenceRows *rows, int64_t sequence) {
  return rows->data + cursor->time * rows->step_stride + sequence * rows->sequence_stride;
}

// Past its end, a sequence keeps its state and shows zeros. A masked step shows the state.
static void hold_state(const Cursor *cursor, int64_t sequence, Span outputs) {
  const Recurrence *layer = cursor->layer;
  int64_t start = sequence * layer->width + outputs.begin;
  size_t bytes = (size_t)span_length(outputs) * sizeof(float);
  memcpy(layer->hidden[!cursor->now] + start, layer->hidden[cursor->now] + start, bytes);
  float *output = row_at(cursor, &layer->output, sequence) + outputs.begin;
  if (layer->mask)
    memcpy(output, layer->hidden[cursor->now] + start, bytes);
  else
    memset(output, 0, bytes);
}

// Gives the new state, or else a result that is still to be multiplied, in `shown`.
static void finish_cells(const Cursor *cursor, RecurrentFinish finish, Span sequences, Span cells,
                         bool is_state) {
  const Recurrence *layer = cursor->layer;
  int64_t gates = layer->cell.gates;
  for (int64_t i = sequences.begin; i < sequences.end && cells.begin < cells.end; i++) {
    int64_t start = i * layer->width;
    RecurrentRow row = {
        .gates = row_at(cursor, &layer->gates, i),
        .sums = layer->sums[cursor->now] + start * gates,
        .hidden = layer->hidden[cursor->now] + start,
        .cell = layer->cell_state + start,
        .new_hidden = (is_state ? layer->hidden[!cursor->now] : layer->shown) + start,
        .output = is_state ? row_at(cursor, &layer->output, i) : NULL,
    };
    if (is_active(cursor, i)) {
      finish(&layer->cell, &row, cells.begin, cells.end);
      continue;
    }
    memset(row.sums + cells.begin * gates, 0,
           (size_t)(round_up(span_length(cells), PANEL_WIDTH) * gates) * sizeof(float));
    if (is_state)
      hold_state(cursor, i, cells);
  }
}

static void project(const Cursor *cursor) {
  const Recurrence *layer = cursor->layer;
  Span own = share_of(cursor, (Span){0, layer->outputs}, PANEL_WIDTH);
  float *result = layer->hidden[!cursor->now] + own.begin;
  MatrixProduct product = {
      .rows = layer->sequences,
      .columns = span_length(own),
      .depth = layer->cell.cells,
      .input = layer->shown,
      .input_stride = layer->width,
      .panel_stride = layer->cell.cells * PANEL_WIDTH,
      .result = result,
      .result_stride = layer->width,
      .epilogue = {.bias = layer->projection_bias ? layer->projection_bias + own.begin : NULL,
                   .curve = {CURVE_CLIP, -layer->projection_clip, layer->projection_clip}},
  };
  product_set_weights(&product, &layer->projection,
                      layer->first_projection + own.begin * layer->cell.cells, -1);
  layer->matrix->multiply(&product);
  for (int64_t i = 0; i < layer->sequences; i++)
    if (is_active(cursor, i))
      memcpy(row_at(cursor, &layer->output, i) + own.begin, result + i * layer->width,
             (size_t)span_length(own) * sizeof(float));
    else
      hold_state(cursor, i, own);
}

static RecurrentFinish finish_of(const Recurrence *layer) {
  const RecurrentKernels *kernels = layer->kernels;
  return layer->op == OP_LSTM ? kernels->lstm : layer->op == OP_GRU ? kernels->gru : kernels->rnn;
}

static bool has_zero_state(const Cursor *cursor) {
  return cursor->step == 0 && cursor->layer->starts_at_zero;
}

// What finishing the cells reads and writes is new in every step, so it is far from the core.
static void prefetch_rows(const Cursor *cursor, Span cells) {
  const Recurrence *layer = cursor->layer;
  if (layer->batch > 1 || span_length(cells) > MOST_PREFETCHED_CELLS)
    return;
  const float *gates = row_at(cursor, &layer->gates, 0);
  for (int64_t cell = cells.begin; cell < cells.end; cell += PANEL_WIDTH) {
    for (int64_t gate = 0; gate < layer->cell.gates; gate++)
      __builtin_prefetch(gates + gate * layer->cell.cells + cell);
    prefetch_to_write(row_at(cursor, &layer->output, 0) + min_int(cell, layer->outputs - 1));
  }
}

// A step that reads the whole matrix.
static void run_whole_step(const Cursor *cursor) {
  const Recurrence *layer = cursor->layer;
  Span sequences = {0, layer->sequences};
  Span cells = {0, layer->cell.cells};
  Part part = {.cells = share_of(cursor, cells, PANEL_WIDTH),
               .gates = {0, layer->cell.gates - has_early_reset(layer)},
               .inputs = {0, has_zero_state(cursor) ? 0 : layer->outputs},
               .input = layer->hidden[cursor->now]};
  prefetch_state(cursor, cursor->now, part.inputs, part.cells);
  prefetch_rows(cursor, part.cells);
  (layer->bytes && !has_zero_state(cursor) ? multiply_bytes : multiply_part)(cursor, &part);
  if (has_early_reset(layer)) {
    finish_cells(cursor, layer->kernels->gru_reset, sequences, part.cells, false);
    team_barrier(cursor->team, cursor->thread);
    part.gates = (Span){part.gates.end, layer->cell.gates};
    part.input = layer->shown;
    multiply_part(cursor, &part);
  }
  if (layer->cell.norm_scale) {
    team_barrier(cursor->team, cursor->thread);
    sequences = share_of(cursor, sequences, 1);
  }
  finish_cells(cursor, finish_of(layer), sequences, layer->cell.norm_scale ? cells : part.cells,
               !layer->projection.data);
  team_barrier(cursor->team, cursor->thread);
  if (layer->projection.data) {
    project(cursor);
    team_barrier(cursor->team, cursor->thread);
  }
}

// The first step has had no start, so there it also takes in the groups that follow.
static void multiply_diagonal(const Cursor *cursor, int64_t position, bool precedes_wait) {
  const Recurrence *layer = cursor->layer;
  Span group = group_at(cursor, position);
  Part part = {.cells = share_of(cursor, group, PANEL_WIDTH),
               .gates = {0, layer->cell.gates},
               .inputs = {group.begin, cursor->step == 0 ? layer->cell.cells : group.end},
               .input = layer->hidden[cursor->now],
               .precedes_wait = precedes_wait};
  if (!has_zero_state(cursor))
    multiply_part(cursor, &part);
}

// With the inputs of the groups from position `first` to before `end`.
static void multiply_finished(const Cursor *cursor, int64_t first, int64_t end,
                              bool precedes_wait) {
  const Recurrence *layer = cursor->layer;
  if (first >= end)
    return;
  Span a = group_at(cursor, first);
  Span b = group_at(cursor, end - 1);
  Part part = {.cells = cursor->own,
               .gates = {0, layer->cell.gates},
               .inputs = {min_int(a.begin, b.begin), max_int(a.end, b.end)},
               .input = layer->hidden[cursor->now],
               .paired = cursor->step + 1 < layer->steps,
               .precedes_wait = precedes_wait};
  multiply_part(cursor, &part);
}

// A large layer's waits are short beside its work, which is better read in long runs.
static void multiply_large_group(const Cursor *cursor) {
  if (cursor->position == 0)
    team_wait(cursor->team, cursor->thread);
  multiply_diagonal(cursor, cursor->position, false);
  team_wait(cursor->team, cursor->thread);
  multiply_finished(cursor, 0, cursor->position, false);
}

// News from another core can take as long as a group's arithmetic. So each wait comes after work
// that does not need the group finished last. The first two groups have none of their own, and
// share the diagonals of the later ones.
static void multiply_small_group(const Cursor *cursor) {
  int64_t position = cursor->position;
  int64_t middle = cursor->groups / 2 + 1;
  Span diagonals = position == 0 ? (Span){1, middle} : (Span){middle, cursor->groups};
  for (int64_t i = diagonals.begin; position < 2 && i < diagonals.end; i++)
    multiply_diagonal(cursor, i, i + 1 == diagonals.end);
  multiply_finished(cursor, 0, position - 1, true);
  team_wait(cursor->team, cursor->thread);
  prefetch_news(cursor);
  if (position == 0)
    multiply_diagonal(cursor, 0, false);
  multiply_finished(cursor, max_int(position - 1, 0), position, false);
}

// The same sums in the same order, for one thread, which reads them in longer runs.
// Narrow weights round at the end of each run, so they must be cut as for several threads.
static void multiply_group_alone(const Cursor *cursor) {
  int64_t cut = cursor->now ? max_int(cursor->position - 1, 0) : 0;
  multiply_diagonal(cursor, cursor->position, false);
  multiply_finished(cursor, 0, cut, false);
  multiply_finished(cursor, cut, cursor->position, false);
}

static void run_group(Cursor *cursor) {
  const Recurrence *layer = cursor->layer;
  cursor->own = share_of(cursor, group_at(cursor, cursor->position), PANEL_WIDTH);
  prefetch_rows(cursor, cursor->own);
  if (layer->cell.cells > MOST_CACHED_CELLS)
    multiply_large_group(cursor);
  else if (cursor->threads == 1 && layer->weights.storage == STORAGE_F32)
    multiply_group_alone(cursor);
  else
    multiply_small_group(cursor);
  if (cursor->threads > 1)
    prefetch_to_write(team_signal(cursor->team, cursor->thread));
  finish_cells(cursor, finish_of(layer), (Span){0, layer->sequences}, cursor->own, true);
  team_arrive(cursor->team, cursor->thread);
}

static void copy_own_cells(const Cursor *cursor, float *target, const float *source) {
  const Recurrence *layer = cursor->layer;
  for (int64_t position = 0; position < cursor->groups; position++) {
    Span own = share_of(cursor, group_at(cursor, position), PANEL_WIDTH);
    for (int64_t start = own.begin; start < layer->sequences * layer->width; start += layer->width)
      memcpy(target + start, source + start, (size_t)span_length(own) * sizeof(float));
  }
}

int64_t recurrence_work_size(const Recurrence *layer) {
  int64_t rounded = layer->bytes ? ROUNDED_STATE_FLOATS(layer->outputs) : 0;
  return layer->sequences * (layer->width * (1 + 2 * layer->cell.gates) + rounded);
}

void recurrence_start(Recurrence *layer, float *work) {
  int64_t plane = layer->sequences * layer->width;
  memset(work, 0, (size_t)recurrence_work_size(layer) * sizeof(float));
  layer->cell_state = work;
  layer->sums[0] = work + plane;
  layer->sums[1] = layer->sums[0] + plane * layer->cell.gates;
  layer->rounded = layer->sums[1] + plane * layer->cell.gates;
}

// Each thread keeps its sums and cell state in memory of its own: side by side, one core's
// prefetcher would take them from the other. A norm needs them together.
void recurrence_run(void *recurrence, Team *team, int thread, int threads) {
  const Recurrence *shared = recurrence;
  Recurrence own = *shared;
  const Recurrence *layer = &own;
  MatrixProduct product = {
      .input_stride = layer->width,
      .panel_stride = round_up(layer->cell.cells, PANEL_WIDTH) * layer->outputs,
      .result_stride = layer->width * layer->cell.gates,
      .epilogue.residual_stride = layer->width * layer->cell.gates,
  };
  Cursor cursor = {layer,
                   team,
                   thread,
                   threads,
                   divide_up(layer->cell.cells, layer->group_cells),
                   .product = &product};
  bool apart = thread > 0 && !layer->cell.norm_scale;
  if (apart) {
    recurrence_start(&own, shared->cell_state + thread * shared->thread_stride);
    copy_own_cells(&cursor, own.cell_state, shared->cell_state);
  }
  for (; cursor.step < layer->steps; cursor.step++) {
    cursor.time = layer->reverse ? layer->steps - 1 - cursor.step : cursor.step;
    cursor.now = (int)(cursor.step & 1);
    if (cursor.groups == 1)
      run_whole_step(&cursor);
    else
      for (cursor.position = 0; cursor.position < cursor.groups; cursor.position++)
        run_group(&cursor);
  }
  if (apart)
    copy_own_cells(&cursor, shared->cell_state, own.cell_state);
}
