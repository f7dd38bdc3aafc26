// Runs one direction of a recurrent layer over some of its sequences.
#pragma once

#include "ir/ops.h"
#include "kernels/cpu/recurrent/bytes.h"
#include "kernels/cpu/recurrent/recurrent.h"
#include "support/pool.h"

// Rows for each step of each sequence. Strides count floats.
typedef struct SequenceRows {
  float *data;
  int64_t step_stride, sequence_stride;
} SequenceRows;

typedef struct Recurrence {
  const RecurrentKernels *kernels;
  const RecurrentProductKernels *products;
  const RecurrentByteKernels *bytes; // if set, the state is rounded for these
  const MatrixKernels *matrix;
  Op op;
  RecurrentCell cell;
  int64_t steps, sequences, outputs;
  int64_t batch; // all the sequences of the layer, on which the order of the sums may depend
  bool reverse;
  bool prefetch;          // the weights do not stay in the core's own cache
  int64_t group_cells;    // from `recurrence_group_cells`
  const int64_t *lengths; // or NULL
  const uint8_t *mask;    // or NULL; its steps are `batch` apart
  SequenceRows gates, output;
  PanelWeights weights;    // with a group for each gate
  int64_t first_weight;    // of this direction
  PanelWeights projection; // its data may be NULL
  int64_t first_projection;
  const float *projection_bias; // or NULL
  float projection_clip;

  // Rows for each sequence, `width` floats apart, and `width * gates` for the sums.
  int64_t width;
  bool starts_at_zero;
  float *hidden[2]; // side by side; step t reads hidden[t % 2], and writes the other
  float *shown;     // what is multiplied again within a step
  float *sums[2], *cell_state, *rounded;
  int64_t thread_stride; // from the work memory of one member of the team to the next
} Recurrence;

// How many cells are done between two meetings of the threads. It decides the order of the sums, so
// it depends only on the layer. Norms and projections need all cells.
int64_t recurrence_group_cells(const Recurrence *layer, bool needs_all_cells);

// The floats of work memory that each thread needs.
int64_t recurrence_work_size(const Recurrence *layer);
// Puts zero sums and cell state in the first thread's work memory.
void recurrence_start(Recurrence *layer, float *work);

// A TeamMember.
void recurrence_run(void *recurrence, Team *team, int thread, int threads);
