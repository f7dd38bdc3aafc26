#include "kernels/cpu/recurrent/recurrent.h"

#include "kernels/cpu/vector/math.h"

static Vector apply_any(const Curve *curve, Vector x) {
  if (curve->kind == CURVE_SIGMOID)
    return vector_sigmoid(x);
  if (curve->kind == CURVE_TANH)
    return vector_tanh(x);
  float lanes[LANES];
  vector_store(lanes, x);
  ISA_NAME(activation_kernels).apply(curve, lanes, lanes, LANES);
  return vector_load(lanes);
}

// In the functions below, `usual` is a constant: unclipped sigmoid gates, and tanh elsewhere.
static bool is_usual(const RecurrentCell *cell) {
  return cell->gate.kind == CURVE_SIGMOID && cell->candidate.kind == CURVE_TANH &&
         cell->gate_clip == INFINITY;
}

INLINE Vector gate_of(const RecurrentCell *cell, bool usual, Vector z) {
  return usual ? vector_sigmoid(z)
               : apply_any(&cell->gate, vector_clamp(z, -cell->gate_clip, cell->gate_clip));
}

INLINE Vector candidate_of(const RecurrentCell *cell, bool usual, Vector z) {
  return usual ? vector_tanh(z)
               : apply_any(&cell->candidate, vector_clamp(z, -cell->gate_clip, cell->gate_clip));
}

// Of a vector with `cells` elements for each gate.
INLINE Vector load_cells(const RecurrentCell *cell, const float *vector, int64_t gate,
                         int64_t index) {
  return vector_load_some(vector + gate * cell->cells + index, cell->cells - index);
}

INLINE float *sum_at(const RecurrentCell *cell, const RecurrentRow *row, int64_t gate,
                     int64_t index) {
  int64_t within = index & (PANEL_WIDTH - 1);
  return row->sums + (index - within) * cell->gates + gate * PANEL_WIDTH + within;
}

INLINE Vector take_sum(const RecurrentCell *cell, const RecurrentRow *row, int64_t gate,
                       int64_t index) {
  float *place = sum_at(cell, row, gate, index);
  Vector sum = vector_load(place);
  vector_store(place, (Vector){0});
  return sum;
}

INLINE Vector take_both_halves(const RecurrentCell *cell, const RecurrentRow *row, int64_t gate,
                               int64_t index) {
  return load_cells(cell, row->gates, gate, index) + take_sum(cell, row, gate, index);
}

INLINE void store_hidden(const RecurrentCell *cell, const RecurrentRow *row, int64_t index,
                         Vector hidden) {
  vector_store(row->new_hidden + index, hidden);
  if (row->output)
    vector_store_some(row->output + index, hidden, cell->cells - index);
}

// With the peephole on the cell state as it is now. The candidate is the last gate but one.
INLINE Vector take_lstm_linear(const RecurrentCell *cell, const RecurrentRow *row, int64_t gate,
                               int64_t index) {
  int64_t candidate = cell->gates - 2;
  Vector z = take_both_halves(cell, row, gate, index);
  if (cell->peepholes && gate != candidate)
    z += load_cells(cell, cell->peepholes, min_int(gate, candidate), index) *
         vector_load(row->cell + index);
  return z;
}

INLINE Vector take_lstm_gate(const RecurrentCell *cell, const RecurrentRow *row, int64_t gate,
                             int64_t index) {
  return cell->norm_scale ? take_sum(cell, row, gate, index)
                          : take_lstm_linear(cell, row, gate, index);
}

INLINE void update_cells(const RecurrentCell *cell, bool usual, const RecurrentRow *row,
                         int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; i += LANES) {
    Vector first = gate_of(cell, usual, take_lstm_gate(cell, row, 0, i));
    Vector input = cell->input_from_forget ? 1 - first : first;
    Vector forget = cell->forget_from_input ? 1 - first : first;
    if (cell->gates == MOST_GATES)
      forget = gate_of(cell, usual, take_lstm_gate(cell, row, 1, i));
    Vector candidate = candidate_of(cell, usual, take_lstm_gate(cell, row, cell->gates - 2, i));
    Vector state = forget * vector_load(row->cell + i) + input * candidate;
    vector_store(row->cell + i, vector_clamp(state, -cell->cell_clip, cell->cell_clip));
  }
}

INLINE void show_cells(const RecurrentCell *cell, bool usual, const RecurrentRow *row,
                       int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; i += LANES) {
    Vector output = gate_of(cell, usual, take_lstm_gate(cell, row, cell->gates - 1, i));
    Vector state = vector_load(row->cell + i);
    store_hidden(cell, row, i,
                 output * (usual ? vector_tanh(state) : apply_any(&cell->output, state)));
  }
}

// Leaves the gate's whole input in its sums.
static void normalize_gate(const RecurrentCell *cell, const RecurrentRow *row, int64_t gate) {
  int64_t cells = cell->cells;
  Vector total = {0};
  for (int64_t i = 0; i < cells; i += LANES) {
    float *place = sum_at(cell, row, gate, i);
    vector_store(place, take_lstm_linear(cell, row, gate, i));
    total += vector_load_some(place, cells - i);
  }
  float mean = vector_sum(total) / (float)cells;
  Vector squares = {0};
  for (int64_t i = 0; i < cells; i += LANES) {
    float *place = sum_at(cell, row, gate, i);
    vector_store(place, vector_load(place) - mean);
    Vector centred = vector_load_some(place, cells - i);
    squares += centred * centred;
  }
  float scale = 1 / sqrtf(vector_sum(squares) / (float)cells + cell->epsilon);
  for (int64_t i = 0; i < cells; i += LANES) {
    float *place = sum_at(cell, row, gate, i);
    Vector z = vector_load(place) * scale * load_cells(cell, cell->norm_scale, gate, i);
    vector_store(place, cell->norm_bias ? z + load_cells(cell, cell->norm_bias, gate, i) : z);
  }
}

// Two short loops overlap their iterations better than one long one.
INLINE void finish_lstm(const RecurrentCell *cell, bool usual, const RecurrentRow *row,
                        int64_t begin, int64_t end) {
  for (int64_t gate = 0; cell->norm_scale && gate < cell->gates - 1; gate++)
    normalize_gate(cell, row, gate);
  update_cells(cell, usual, row, begin, end);
  if (cell->norm_scale)
    normalize_gate(cell, row, cell->gates - 1);
  show_cells(cell, usual, row, begin, end);
}

// The commonest cell, on whole blocks. Each stage takes several blocks, whose long chains of
// dependent operations then overlap. Returns where it stopped.
static int64_t finish_plain_lstm(int64_t cells, float cell_clip, RecurrentRow row, int64_t begin,
                                 int64_t end) {
  enum { STAGE_CELLS = 64 };
  end -= end % PANEL_WIDTH;
  for (; begin < end; begin += STAGE_CELLS) {
    int64_t count = min_int(STAGE_CELLS, end - begin);
    float values[MOST_GATES][STAGE_CELLS];
    for (int64_t block = 0; block < count; block += PANEL_WIDTH) {
      float *sums = row.sums + (begin + block) * MOST_GATES;
      UNROLL
      for (int i = 0; i < MOST_GATES * PANEL_WIDTH; i += LANES) {
        int gate = i / PANEL_WIDTH;
        int64_t index = block + i % PANEL_WIDTH;
        vector_store(values[gate] + index,
                     vector_load(sums + i) + vector_load(row.gates + gate * cells + begin + index));
        vector_store(sums + i, (Vector){0});
      }
    }
    for (int64_t i = 0; i < count; i += LANES) {
      Vector added =
          vector_tanh(vector_load(values[2] + i)) / sigmoid_denominator(vector_load(values[0] + i));
      vector_store(values[0] + i, added);
    }
    for (int64_t i = 0; i < count; i += LANES) {
      Vector kept =
          vector_load(row.cell + begin + i) / sigmoid_denominator(vector_load(values[1] + i));
      vector_store(row.cell + begin + i,
                   vector_clamp(kept + vector_load(values[0] + i), -cell_clip, cell_clip));
    }
    for (int64_t i = 0; i < count; i += LANES) {
      Vector hidden = vector_tanh(vector_load(row.cell + begin + i)) /
                      sigmoid_denominator(vector_load(values[3] + i));
      vector_store(row.new_hidden + begin + i, hidden);
      if (row.output)
        vector_store(row.output + begin + i, hidden);
    }
  }
  return end;
}

static void lstm(const RecurrentCell *cell, const RecurrentRow *row, int64_t begin, int64_t end) {
  bool usual = is_usual(cell) && cell->output.kind == CURVE_TANH;
  if (usual && cell->gates == MOST_GATES && !cell->peepholes && !cell->norm_scale)
    begin = finish_plain_lstm(cell->cells, cell->cell_clip, *row, begin, end);
  if (usual)
    finish_lstm(cell, true, row, begin, end);
  else
    finish_lstm(cell, false, row, begin, end);
}

enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };

static void gru_reset(const RecurrentCell *cell, const RecurrentRow *row, int64_t begin,
                      int64_t end) {
  for (int64_t i = begin; i < end; i += LANES) {
    Vector reset = gate_of(cell, false, take_both_halves(cell, row, GRU_RESET, i));
    vector_store(row->new_hidden + i, reset * vector_load(row->hidden + i));
  }
}

INLINE void finish_gru(const RecurrentCell *cell, bool usual, const RecurrentRow *row,
                       int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; i += LANES) {
    Vector update = gate_of(cell, usual, take_both_halves(cell, row, GRU_UPDATE, i));
    Vector recurrence = take_sum(cell, row, GRU_CANDIDATE, i);
    if (cell->candidate_bias)
      recurrence += load_cells(cell, cell->candidate_bias, 0, i);
    if (cell->late_reset)
      recurrence *= gate_of(cell, usual, take_both_halves(cell, row, GRU_RESET, i));
    Vector candidate =
        candidate_of(cell, usual, load_cells(cell, row->gates, GRU_CANDIDATE, i) + recurrence);
    store_hidden(cell, row, i, (1 - update) * candidate + update * vector_load(row->hidden + i));
  }
}

static void gru(const RecurrentCell *cell, const RecurrentRow *row, int64_t begin, int64_t end) {
  if (is_usual(cell))
    finish_gru(cell, true, row, begin, end);
  else
    finish_gru(cell, false, row, begin, end);
}

static void rnn(const RecurrentCell *cell, const RecurrentRow *row, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; i += LANES)
    store_hidden(cell, row, i, candidate_of(cell, false, take_both_halves(cell, row, 0, i)));
}

const RecurrentKernels ISA_NAME(recurrent_kernels) = {lstm, gru, rnn, gru_reset};
