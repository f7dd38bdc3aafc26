#include "passes/recurrent/gate.h"

#include "passes/common/pieces.h"
#include "passes/common/query.h"

#include <string.h>

// Deeper sums are left as they are, which keeps the work for each cell constant.
#define MOST_DEPTH 6

bool activation_equal(Activation a, Activation b) {
  return attributes_equal(&activation_schema, &a, &b);
}

bool is_gating(Activation activation) {
  return activation.function == FUNCTION_SIGMOID || activation.function == FUNCTION_HARD_SIGMOID;
}

double symmetric_bound(Activation activation) {
  bool symmetric = activation.function == FUNCTION_CLIP && activation.alpha == -activation.beta;
  return symmetric && activation.beta > 0 ? activation.beta : 0;
}

bool is_read_at_most(const Value *value, int most) {
  int slices = MOST_GATES;
  if (!value)
    return true;
  FOR_EACH_USE(use, value)
    if (--*(use->node->op == OP_SLICE ? &slices : &most) < 0)
      return false;
  return true;
}

bool read_activation(Band band, Activation *activation, Band *argument) {
  const Node *node = band.value ? band.value->node : NULL;
  if (!node || !node_as_activation(node, activation))
    return false;
  *argument = band_in(band, node->operands[0]);
  return argument->value != NULL;
}

bool read_complement(Band band, Band *other) {
  Activation activation;
  if (read_activation(band, &activation, other))
    return activation_equal(activation, (Activation){FUNCTION_AFFINE, -1, 1});
  const Node *node = value_producer(band.value, OP_SUB);
  if (!node || !is_filled_with(node->operands[0], 1))
    return false;
  *other = band_in(band, node->operands[1]);
  return other->width == band.width;
}

static bool is_fixed(const Value *weights) {
  const Node *dequantize = value_producer(weights, OP_DEQUANTIZE);
  for (int i = 0; dequantize && i < dequantize->operand_count; i++)
    if (dequantize->operands[i] && !dequantize->operands[i]->constant)
      return false;
  return dequantize || is_plain_constant(weights);
}

bool read_block(const Node *matmul, Block *block) {
  const MatmulAttributes *attributes = matmul->attributes;
  Value *weights = matmul->operands[LINEAR_WEIGHTS];
  if (attributes->transpose_input || weights->type.rank != 2 || !is_fixed(weights))
    return false;
  *block = (Block){.matrix = weights,
                   .transposed = attributes->transpose_weights,
                   .depth = weights->type.dims[attributes->transpose_weights]};
  return is_matrix(matmul->operands[LINEAR_INPUT]) &&
         weights->type.dims[!attributes->transpose_weights] ==
             type_dim(&matmul->results[0]->type, -1);
}

static bool add_product(Gate *gate, Value *input, Block *block) {
  if (gate->product_count == MOST_PRODUCTS || !is_matrix(input))
    return false;
  block->depth = type_dim(&input->type, -1);
  Band band = band_of(input);
  if (!band_is_zero(band))
    gate->products[gate->product_count++] = (Product){band, *block};
  block->first_row += block->depth;
  return true;
}

// A product of concat(x, h) is one of x plus one of h.
static bool add_products(Gate *gate, Value *input, Block block) {
  const Node *concat = value_producer(matrix_source(input), OP_CONCAT);
  if (!concat || concat->operand_count > MOST_PRODUCTS - 1 ||
      split_concat_axis(concat) != concat->results[0]->type.rank - 1)
    return add_product(gate, input, &block);
  for (int i = 0; i < concat->operand_count; i++)
    if (!add_product(gate, concat->operands[i], &block))
      return false;
  return true;
}

static bool add_terms(Gate *gate, Band band, int depth);

// All of a matmul but its activation.
static bool add_matmul(Gate *gate, Band band, Block block, int depth) {
  const Node *node = band.value->node;
  block.first_column = band.first;
  for (int i = LINEAR_BIAS; i <= LINEAR_RESIDUAL; i++)
    if (node->operands[i] && !add_terms(gate, band_in(band, node->operands[i]), depth + 1))
      return false;
  return add_products(gate, node->operands[LINEAR_INPUT], block);
}

static bool add_addend(Sum *sum, Band band) {
  double number;
  if (value_scalar(band.value, &number)) {
    sum->number += number;
  } else {
    if (sum->count == MOST_ADDENDS)
      return false;
    // In a fixed order, so that steps that commute their operands still share one bias.
    int place = sum->count++;
    for (; place > 0 && sum->terms[place - 1].value->id > band.value->id; place--)
      sum->terms[place] = sum->terms[place - 1];
    sum->terms[place] = band;
  }
  return true;
}

static bool add_terms(Gate *gate, Band band, int depth) {
  if (!band.value)
    return band_is_zero(band);
  const Node *node = band.value->node;
  if (!node || depth > MOST_DEPTH || band.width == 1)
    return add_addend(&gate->sum, band);
  if (node->op == OP_ADD && is_read_at_most(band.value, 1))
    return add_terms(gate, band_in(band, node->operands[0]), depth + 1) &&
           add_terms(gate, band_in(band, node->operands[1]), depth + 1);
  Activation activation;
  Band argument;
  if (read_activation(band, &activation, &argument) && activation.function == FUNCTION_AFFINE &&
      activation.alpha == 1) {
    gate->sum.number += activation.beta;
    return add_terms(gate, argument, depth + 1);
  }
  Block block;
  if (node->op == OP_MATMUL && linear_activation(node).function == FUNCTION_IDENTITY &&
      read_block(node, &block))
    return add_matmul(gate, band, block, depth);
  return add_addend(&gate->sum, band);
}

bool gate_add(Gate *gate, Band band) {
  return add_terms(gate, band, 0);
}

bool read_gate(Band band, Gate *gate) {
  *gate = (Gate){0};
  Band argument;
  if (read_activation(band, &gate->activation, &argument))
    return gate_add(gate, argument);
  const Node *matmul = value_producer(band.value, OP_MATMUL);
  Block block;
  if (!matmul || !read_block(matmul, &block))
    return false;
  gate->activation = linear_activation(matmul);
  return add_matmul(gate, band, block, 0);
}

bool gate_take_product(Gate *gate, Band input, Block *block) {
  for (int i = gate->product_count - 1; i >= 0; i--)
    if (band_equal(gate->products[i].input, input)) {
      *block = gate->products[i].block;
      gate->product_count--;
      memmove(&gate->products[i], &gate->products[i + 1],
              (size_t)(gate->product_count - i) * sizeof(Product));
      return true;
    }
  return false;
}

bool is_constant_row(const Value *value) {
  if (!is_plain_constant(value) || !is_matrix(value))
    return false;
  size_t row_bytes = type_bytes(&value->type) / (size_t)matrix_rows(value);
  const char *data = value->constant->data;
  return memcmp(data, data + row_bytes, type_bytes(&value->type) - row_bytes) == 0;
}

void sum_remove(Sum *sum, int index) {
  sum->count--;
  memmove(&sum->terms[index], &sum->terms[index + 1], (size_t)(sum->count - index) * sizeof(Band));
}
