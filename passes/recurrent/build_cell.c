// Gathers a cell's weights in the operator's layout, and builds its node.
#include "passes/recurrent/matrix.h"

#include <string.h>

// The recurrent matrix, or that of the input half.
static Value *build_gate_matrix(Builder *builder, SharedWeights *shared, const Cell *cell,
                                bool recurrent) {
  MatrixPlan plan = {.gates = cell->gate_count,
                     .products = recurrent ? 1 : cell->gates[0].product_count,
                     .width = cell->width,
                     .rank = recurrent ? 3 : 2};
  for (int gate = 0; gate < cell->gate_count; gate++) {
    plan.negated[gate] = cell->gates[gate].negated;
    for (int i = 0; i < plan.products; i++)
      plan.blocks[gate][i] =
          recurrent ? cell->recurrent[gate] : cell->gates[gate].products[i].block;
  }
  return build_matrix(builder, shared, &plan);
}

// Everything that decides sums laid side by side; a key, like MatrixPlan.
typedef struct {
  Band terms[MOST_GATES][MOST_ADDENDS];
  double numbers[MOST_GATES];
  int64_t negated[MOST_GATES];
  int64_t count, width, dtype, one_row, as_vector;
} SumPlan;

static SumPlan plan_sums(const Cell *cell, const Sum *sums, int count, int64_t width) {
  SumPlan plan = {
      .count = count, .width = width, .one_row = true, .dtype = cell->new_hidden->type.dtype};
  for (int i = 0; i < count; i++) {
    memcpy(plan.terms[i], sums[i].terms, (size_t)sums[i].count * sizeof(Band));
    plan.numbers[i] = sums[i].number;
  }
  return plan;
}

// The one band that is the sums side by side, if there is such a thing.
static Band joined_band(const SumPlan *plan) {
  Band first = plan->terms[0][0];
  for (int i = 0; i < plan->count; i++)
    if (plan->numbers[i] != 0 || plan->negated[i] || plan->terms[i][1].value ||
        !band_equal(plan->terms[i][0],
                    (Band){first.value, first.first + i * plan->width, plan->width}))
      return (Band){0};
  return (Band){first.value, first.first, plan->count * plan->width};
}

static Value *build_term(Builder *builder, const SumPlan *plan, Band band) {
  Value *term = build_band(builder, band);
  return plan->one_row && matrix_rows(term) != 1 ? build_slice(builder, term, 0, 0, 1) : term;
}

static Value *build_sum(Builder *builder, const SumPlan *plan, int index) {
  double number = plan->numbers[index];
  if (!plan->terms[index][0].value)
    return build_scalar(builder, (DType)plan->dtype, plan->negated[index] ? -number : number);
  Value *sum = build_term(builder, plan, plan->terms[index][0]);
  for (int i = 1; i < MOST_ADDENDS && plan->terms[index][i].value; i++)
    sum = build_binary(builder, OP_ADD, sum, build_term(builder, plan, plan->terms[index][i]));
  if (number != 0)
    sum = build_with_scalar(builder, OP_ADD, sum, number);
  return plan->negated[index] ? build_unary(builder, OP_NEG, sum) : sum;
}

static Value *build_side_by_side(Builder *builder, const SumPlan *plan) {
  Value *parts[MOST_GATES];
  int tall = -1; // a part with a row for each sequence
  for (int i = 0; i < plan->count; i++) {
    parts[i] = build_sum(builder, plan, i);
    tall = matrix_rows(parts[i]) != 1 ? i : tall;
  }
  for (int i = 0; i < plan->count; i++) {
    const Type *type = &parts[i]->type;
    if (type->rank == 2 && type->dims[1] == plan->width && (tall < 0 || matrix_rows(parts[i]) != 1))
      continue;
    Value *rows = tall >= 0 ? build_dim(builder, parts[tall], 0) : build_ints(builder, INTS(1));
    Value *shape = BUILD_CONCAT(builder, 0, rows, build_ints(builder, INTS(plan->width)));
    parts[i] = build_binary(builder, OP_BROADCAST, parts[i], shape);
  }
  return build_concat(builder, parts, (int)plan->count, 1);
}

// [rows, count * width], or a vector. NULL if every sum is zero.
static Value *build_sums(Builder *builder, SharedWeights *shared, const SumPlan *plan) {
  bool empty = true;
  for (int i = 0; i < plan->count; i++)
    empty = empty && !plan->terms[i][0].value && plan->numbers[i] == 0;
  Value *sums = map_find(&shared->constants, plan, sizeof *plan);
  sums = sums ? sums : map_find(&shared->computed, plan, sizeof *plan);
  if (empty || sums)
    return sums;
  Band joined = joined_band(plan);
  sums = joined.value && (!plan->one_row || matrix_rows(joined.value) == 1)
             ? build_band(builder, joined)
             : build_side_by_side(builder, plan);
  if (plan->as_vector)
    sums = build_reshape(builder, sums, INTS(plan->count * plan->width));
  *map_slot(sums->constant ? &shared->constants : &shared->computed, plan, sizeof *plan) = sums;
  return sums;
}

static Value *build_vectors(Builder *builder, SharedWeights *shared, const Cell *cell,
                            const Sum *sums, int count, int64_t width) {
  SumPlan plan = plan_sums(cell, sums, count, width);
  return build_sums(builder, shared, &plan);
}

// A bias is the same in every step; a row that is computed most likely is not.
static bool is_bias(const Cell *cell, Band term) {
  if (cell->gates[0].product_count && is_constant_row(term.value))
    return true;
  return matrix_rows(term.value) == 1 &&
         (term.value->constant || term.value->type.rank < 2 || term.width == 1);
}

// The bias of the gates, or their other terms.
static Value *build_addends(Builder *builder, SharedWeights *shared, const Cell *cell, bool bias) {
  Sum sums[MOST_GATES] = {0};
  for (int gate = 0; gate < cell->gate_count; gate++) {
    const Sum *all = &cell->gates[gate].sum;
    sums[gate].number = bias ? all->number : 0;
    for (int i = 0; i < all->count; i++)
      if (is_bias(cell, all->terms[i]) == bias)
        sums[gate].terms[sums[gate].count++] = all->terms[i];
  }
  SumPlan plan = plan_sums(cell, sums, cell->gate_count, cell->width);
  plan.one_row = plan.as_vector = bias;
  for (int gate = 0; gate < cell->gate_count; gate++)
    plan.negated[gate] = cell->gates[gate].negated;
  return build_sums(builder, shared, &plan);
}

// As [rows, gates * width].
static Value *build_input_half(Builder *builder, SharedWeights *shared, const Cell *cell) {
  const Gate *gate = &cell->gates[0];
  Value *bias = build_addends(builder, shared, cell, true);
  Value *rest = build_addends(builder, shared, cell, false);
  if (gate->product_count) {
    Value *inputs[MOST_PRODUCTS];
    for (int i = 0; i < gate->product_count; i++)
      inputs[i] = build_band(builder, gate->products[i].input);
    return BUILD(builder, OP_MATMUL, &(MatmulAttributes){.transpose_weights = true},
                 build_concat(builder, inputs, gate->product_count, 1),
                 build_gate_matrix(builder, shared, cell, false), bias, rest);
  }
  if (bias && rest)
    return build_binary(builder, OP_ADD, rest, bias);
  if (bias || rest)
    return bias ? bias : rest;
  Type zeros = TYPE_OF(cell->new_hidden->type.dtype, cell->gate_count * cell->width);
  return module_constant(builder->module, tensor_zeros(builder->module->arena, &zeros));
}

static Value *build_state(Builder *builder, Band state) {
  return state.value ? build_steps(builder, build_band(builder, state), 1, state.width) : NULL;
}

static void build_lstm_options(Builder *builder, SharedWeights *shared, const Cell *cell,
                               Value **operands) {
  const Projection *projection = &cell->projection;
  operands[LSTM_CELL] = build_state(builder, cell->cell);
  operands[LSTM_PEEPHOLES] =
      build_vectors(builder, shared, cell, cell->peepholes, cell->gate_count - 1, cell->width);
  operands[LSTM_NORM_SCALE] =
      build_vectors(builder, shared, cell, cell->norm_scales, cell->norm_count, cell->width);
  operands[LSTM_NORM_BIAS] =
      build_vectors(builder, shared, cell, cell->norm_biases, cell->norm_count, cell->width);
  if (!projection->result)
    return;
  int64_t width = type_dim(&projection->result->type, -1);
  MatrixPlan plan = {
      .blocks = {{projection->block}}, .gates = 1, .products = 1, .width = width, .rank = 3};
  operands[LSTM_PROJECTION] = build_matrix(builder, shared, &plan);
  operands[LSTM_PROJECTION_BIAS] =
      build_vectors(builder, shared, cell, &projection->bias, 1, width);
}

void build_cell(Builder *builder, SharedWeights *shared, const Cell *cell, Value **output,
                Value **new_cell) {
  Value *operands[LSTM_OPERAND_COUNT] = {0};
  Value *gates = build_input_half(builder, shared, cell);
  operands[RECURRENT_GATES] = build_steps(builder, gates, 1, cell->gate_count * cell->width);
  operands[RECURRENT_WEIGHTS] = build_gate_matrix(builder, shared, cell, true);
  operands[RECURRENT_HIDDEN] = build_state(builder, cell->hidden);
  if (cell->op == OP_LSTM)
    build_lstm_options(builder, shared, cell, operands);
  if (cell->op == OP_GRU)
    operands[GRU_CANDIDATE_BIAS] =
        build_vectors(builder, shared, cell, &cell->candidate_bias, 1, cell->width);

  RecurrentAttributes attributes = cell->attributes;
  attributes.projection_clip = cell->projection.clip;
  const OpInfo *info = op_info(cell->op);
  Value *results[LSTM_FINAL_CELL + 1];
  build_node(builder, cell->op, &attributes, operands, info->most_operands, results, info->results);
  const Value *shown = cell->projection.result ? cell->projection.result : cell->new_hidden;
  *output = build_shaped_as(builder, results[RECURRENT_SEQUENCE], &shown->type);
  if (cell->op == OP_LSTM)
    *new_cell = build_shaped_as(builder, results[LSTM_FINAL_CELL], &cell->new_cell->type);
}
