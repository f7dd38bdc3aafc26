// Matches an LSTM cell from its output:
//   new_cell   = clip(forget * cell + input * candidate)
//   new_hidden = output * activation(new_cell)
#include "passes/recurrent/cell.h"

#include "passes/common/query.h"

// Moves a term `vector * state` from a gate to `peephole`.
static void take_peephole(Gate *gate, Band state, Sum *peephole) {
  *peephole = (Sum){0};
  for (int i = 0; i < 2 * gate->sum.count; i++) {
    Band vector;
    Band other;
    if (band_operands(gate->sum.terms[i / 2], OP_MUL, i % 2, &vector, &other) &&
        band_equal(other, state) && is_constant_row(vector.value)) {
      peephole->terms[peephole->count++] = vector;
      sum_remove(&gate->sum, i / 2);
      return;
    }
  }
}

// The layer norm over just these columns that gives a band, or NULL.
static const Node *norm_of(Band band) {
  const Node *norm = value_producer(band.value, OP_NORMALIZE);
  const NormalizeAttributes *attributes = norm ? norm->attributes : NULL;
  bool fits = norm && band_is_whole(band) && !attributes->rms && attributes->axes.count == 1 &&
              attributes->axes.items[0] == band.value->type.rank - 1;
  return fits && is_read_at_most(band.value, 1) ? norm : NULL;
}

// Adds a norm's scale or bias, which may be absent, to constant terms. False if they are not such.
static bool add_norm_operand(Gate *terms, Band normalized, Value *operand) {
  if (operand && !gate_add(terms, band_in(normalized, operand)))
    return false;
  for (int i = 0; i < terms->sum.count; i++)
    if (!is_constant_row(terms->sum.terms[i].value))
      return false;
  return terms->product_count == 0;
}

// If the cell's last gate is a layer norm plus constants, leaves only what is normalised in it.
static bool take_norm(Cell *cell, Gate *gate) {
  int index = 0;
  while (index < gate->sum.count && !norm_of(gate->sum.terms[index]))
    index++;
  if (index == gate->sum.count || gate->product_count)
    return true;
  Band normalized = gate->sum.terms[index];
  const Node *norm = normalized.value->node;
  double epsilon = ((const NormalizeAttributes *)norm->attributes)->epsilon;
  sum_remove(&gate->sum, index);
  Gate scale = {.sum.number = !norm->operands[1]};
  if (normalized.width != cell->width || !add_norm_operand(&scale, normalized, norm->operands[1]) ||
      !add_norm_operand(gate, normalized, norm->operands[2]) ||
      (!scale.sum.count && scale.sum.number == 0) ||
      (cell->norm_count && epsilon != cell->attributes.epsilon))
    return false;
  cell->attributes.epsilon = epsilon;
  cell->norm_scales[cell->norm_count] = scale.sum;
  cell->norm_biases[cell->norm_count++] = gate->sum;
  *gate = (Gate){gate->activation};
  return gate_add(gate, band_of(norm->operands[0]));
}

static bool add_gate(Cell *cell, Band band, Band state, Sum *peephole) {
  Gate *gate = &cell->gates[cell->gate_count++];
  if (!read_gate(band, gate) || !take_norm(cell, gate) ||
      !activation_equal(gate->activation, cell->attributes.gate))
    return false;
  take_peephole(gate, state, peephole);
  return true;
}

static Coupling coupling_of(Band input, Band forget) {
  Band other;
  if (read_complement(input, &other) && band_equal(other, forget))
    return COUPLING_INPUT_FROM_FORGET;
  if (read_complement(forget, &other) && band_equal(other, input))
    return COUPLING_FORGET_FROM_INPUT;
  return COUPLING_NONE;
}

// Tries one of the eight ways to read a * b + c * d as forget * cell + input * candidate.
static bool match_gates(Cell *cell, Band sum, Band output, unsigned way) {
  Band kept;
  Band added;
  Band forget;
  Band input;
  Band candidate;
  if (!band_operands(sum, OP_ADD, way & 1, &kept, &added) ||
      !band_operands(kept, OP_MUL, way & 2, &forget, &cell->cell) ||
      !band_operands(added, OP_MUL, way & 4, &input, &candidate) ||
      !is_read_at_most(kept.value, 1) || !is_read_at_most(added.value, 1))
    return false;
  Coupling coupling = cell->attributes.coupling = coupling_of(input, forget);
  int readers = coupling == COUPLING_NONE ? 1 : 2;
  if (!is_read_at_most(input.value, readers) || !is_read_at_most(forget.value, readers) ||
      !is_read_at_most(candidate.value, 1))
    return false;

  Sum *peephole = cell->peepholes;
  cell->gate_count = cell->norm_count = 0;
  if (coupling != COUPLING_INPUT_FROM_FORGET && !add_gate(cell, input, cell->cell, peephole++))
    return false;
  if (coupling != COUPLING_FORGET_FROM_INPUT && !add_gate(cell, forget, cell->cell, peephole++))
    return false;
  Gate *candidate_gate = &cell->gates[cell->gate_count++];
  if (!read_gate(candidate, candidate_gate) || !take_norm(cell, candidate_gate))
    return false;
  cell->attributes.candidate = candidate_gate->activation;
  return add_gate(cell, output, band_of(cell->new_cell), peephole) &&
         (!cell->norm_count || cell->norm_count == cell->gate_count) && cell_align_products(cell);
}

static bool add_projection_bias(Projection *projection, Value *bias) {
  if (!is_constant_row(bias))
    return false;
  if (!band_is_zero(band_of(bias)))
    projection->bias.terms[projection->bias.count++] = band_of(bias);
  return true;
}

// Follows the only users of a cell's output through a matmul, a bias and a clip.
static Projection read_projection(const Value *shown) {
  Projection projection = {0};
  const Node *node = value_only_user(shown);
  if (!node || node->op != OP_MATMUL || node->graph != shown->node->graph ||
      node->operands[LINEAR_INPUT] != shown || node->operands[LINEAR_RESIDUAL] ||
      !read_block(node, &projection.block) || !is_matrix(node->results[0]) ||
      (node->operands[LINEAR_BIAS] &&
       !add_projection_bias(&projection, node->operands[LINEAR_BIAS])))
    return (Projection){0};
  Activation activation = linear_activation(node);
  projection.result = node->results[0];
  projection.clip = symmetric_bound(activation);
  if (activation.function != FUNCTION_IDENTITY)
    return projection.clip ? projection : (Projection){0};

  const Node *next = value_only_user(projection.result);
  if (next && next->op == OP_ADD &&
      type_same_shape(&next->results[0]->type, &projection.result->type) &&
      add_projection_bias(&projection, next->operands[next->operands[0] == projection.result])) {
    projection.result = next->results[0];
    next = value_only_user(projection.result);
  }
  if (next && node_as_activation(next, &activation) && symmetric_bound(activation)) {
    projection.result = next->results[0];
    projection.clip = symmetric_bound(activation);
  }
  return projection;
}

static bool match_product(const Node *node, bool swapped, Cell *cell) {
  Band output;
  Band squashed;
  Band state;
  Gate output_gate;
  RecurrentAttributes *attributes = &cell->attributes;
  if (!band_operands(band_of(node->results[0]), OP_MUL, swapped, &output, &squashed) ||
      !read_activation(squashed, &attributes->output, &state) || !band_is_whole(state) ||
      !is_read_at_most(output.value, 1) || !read_gate(output, &output_gate) ||
      !is_gating(output_gate.activation))
    return false;
  attributes->gate = output_gate.activation;
  cell->width = state.width;
  cell->new_cell = state.value;
  Activation clip;
  Band sum;
  attributes->cell_clip = read_activation(state, &clip, &sum) ? symmetric_bound(clip) : 0;
  for (unsigned way = 0; way < 8; way++)
    if (match_gates(cell, attributes->cell_clip ? sum : state, output, way))
      return true;
  return false;
}

bool match_lstm(const Node *node, Cell *cell) {
  if (node->op != OP_MUL)
    return false;
  *cell = (Cell){.op = OP_LSTM, .new_hidden = node->results[0]};
  if (!match_product(node, false, cell) && !match_product(node, true, cell))
    return false;
  cell->projection = read_projection(cell->new_hidden);
  return true;
}
