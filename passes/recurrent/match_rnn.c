// Matches a plain recurrent cell:
//   new_hidden = activation(a sum with a product of hidden)
// That is any dense layer, so it counts as a cell only where a loop carries it.
#include "passes/recurrent/cell.h"

bool match_rnn(const Node *node, Cell *cell) {
  const Node *owner = node->graph->owner;
  if (!owner || owner->op != OP_LOOP || node->result_count != 1 || op_has(node->op, TRAIT_RESHAPES))
    return false;
  Band result = band_of(node->results[0]);
  *cell =
      (Cell){.op = OP_RNN, .width = result.width, .gate_count = 1, .new_hidden = node->results[0]};
  Gate *gate = &cell->gates[0];
  if (result.value != cell->new_hidden || !read_gate(result, gate))
    return false;
  cell->attributes.candidate = gate->activation;
  for (int i = 0; i < gate->product_count; i++) {
    cell->hidden = gate->products[i].input;
    if (cell->hidden.width == cell->width && next_in_loop(cell->hidden.value) == cell->new_hidden)
      return gate_take_product(gate, cell->hidden, &cell->recurrent[0]);
  }
  return false;
}
