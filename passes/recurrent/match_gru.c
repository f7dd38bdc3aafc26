// Matches a GRU cell from its new state:
//   new_hidden = update * hidden + (1 - update) * candidate
//             or candidate + update * (hidden - candidate)
// with the reset gate inside the candidate, before or after its recurrent product.
#include "passes/recurrent/cell.h"

enum { UPDATE, RESET, CANDIDATE, GATE_COUNT };

// weight * toward + (1 - weight) * from
typedef struct {
  Band weight, toward, from;
} Blend;

// Tries one of eight orders of operands.
static bool read_blend(Band sum, unsigned way, Blend *blend) {
  Band weighted;
  Band rest;
  Band factor;
  if (!band_operands(sum, OP_ADD, way & 1, &weighted, &rest) ||
      !band_operands(weighted, OP_MUL, way & 2, &blend->weight, &factor) ||
      !is_read_at_most(weighted.value, 1))
    return false;
  if (band_operands(factor, OP_SUB, false, &blend->toward, &blend->from) &&
      band_equal(blend->from, rest))
    return true;
  Band complement;
  Band other;
  blend->toward = factor;
  return band_operands(rest, OP_MUL, way & 4, &complement, &blend->from) &&
         read_complement(complement, &other) && band_equal(other, blend->weight);
}

static bool read_reset(Cell *cell, Band reset) {
  Gate *gate = &cell->gates[RESET];
  return is_read_at_most(reset.value, 1) && read_gate(reset, gate) &&
         activation_equal(gate->activation, cell->attributes.gate);
}

// A zero state leaves no product to take.
static bool take_recurrence(Cell *cell, Gate *gate, int index) {
  return band_is_zero(cell->hidden) ||
         gate_take_product(gate, cell->hidden, &cell->recurrent[index]);
}

// A product of reset * hidden.
static bool take_early_reset(Cell *cell) {
  Gate *candidate = &cell->gates[CANDIDATE];
  for (int i = 0; i < 2 * candidate->product_count; i++) {
    Band input = candidate->products[i / 2].input;
    Band reset;
    Band hidden;
    if (band_operands(input, OP_MUL, i % 2, &reset, &hidden) && band_equal(hidden, cell->hidden) &&
        read_reset(cell, reset))
      return gate_take_product(candidate, input, &cell->recurrent[CANDIDATE]);
  }
  return false;
}

static bool is_constant_vector(const Sum *sum) {
  for (int i = 0; i < sum->count; i++)
    if (!is_constant_row(sum->terms[i].value))
      return false;
  return true;
}

// A term reset * (a product of hidden + a bias).
static bool take_late_reset(Cell *cell) {
  Sum *sum = &cell->gates[CANDIDATE].sum;
  for (int i = 0; i < 2 * sum->count; i++) {
    Band reset;
    Band recurrence;
    Gate inner = {0};
    if (band_operands(sum->terms[i / 2], OP_MUL, i % 2, &reset, &recurrence) &&
        recurrence.width == cell->width && gate_add(&inner, recurrence) &&
        is_constant_vector(&inner.sum) && read_reset(cell, reset) &&
        take_recurrence(cell, &inner, CANDIDATE) && !inner.product_count) {
      cell->candidate_bias = inner.sum;
      cell->attributes.linear_before_reset = true;
      sum_remove(sum, i / 2);
      return true;
    }
  }
  return false;
}

// Where the gate weighs the candidate instead of the state, 1 - sigmoid(z) is sigmoid(-z).
static bool match_gates(Cell *cell, const Blend *blend, bool weighs_candidate) {
  Gate *gates = cell->gates;
  Band candidate = weighs_candidate ? blend->toward : blend->from;
  cell->hidden = weighs_candidate ? blend->from : blend->toward;
  cell->width = cell->hidden.width;
  if (!is_read_at_most(blend->weight.value, 2) || !is_read_at_most(candidate.value, 2) ||
      !read_gate(blend->weight, &gates[UPDATE]) || !is_gating(gates[UPDATE].activation) ||
      !read_gate(candidate, &gates[CANDIDATE]))
    return false;
  Activation gate = cell->attributes.gate = gates[UPDATE].activation;
  cell->attributes.candidate = gates[CANDIDATE].activation;
  gates[UPDATE].negated = weighs_candidate;
  if (weighs_candidate && gate.function == FUNCTION_HARD_SIGMOID && gate.beta != 0.5)
    return false;
  return (take_early_reset(cell) || take_late_reset(cell)) &&
         take_recurrence(cell, &gates[UPDATE], UPDATE) &&
         take_recurrence(cell, &gates[RESET], RESET) && cell_align_products(cell);
}

bool match_gru(const Node *node, Cell *cell) {
  for (unsigned way = 0; way < 16 && node->op == OP_ADD; way++) {
    Blend blend;
    if (!read_blend(band_of(node->results[0]), way, &blend))
      continue;
    *cell = (Cell){.op = OP_GRU, .gate_count = GATE_COUNT, .new_hidden = node->results[0]};
    if (match_gates(cell, &blend, way & 8))
      return true;
  }
  return false;
}
