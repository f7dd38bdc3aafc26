// The operators that give one element for each of their operands': quantize and dequantize between
// f32 and bytes with a single scale, integer_add and integer_mul.
#include "runtime/step.h"
#include "runtime/steps/elementwise/broadcast.h"
#include "runtime/steps/integer/bytes.h"
#include "runtime/steps/rates.h"

#define PIECE_LENGTH 4096

enum { RESULT, FIRST, SECOND, ARRAYS };

typedef struct {
  const IntegerMapKernels *kernels;
  Walk walk;
  int64_t piece_length, pieces; // of each row
} ByteMap;

typedef struct {
  const Step *step;
  ByteTerm terms[2]; // of the operands; for quantize, only the first one's scale
  ByteResult result;
} Run;

static bool is_binary(const Step *step) {
  return step->node->op == OP_INTEGER_ADD || step->node->op == OP_INTEGER_MUL;
}

static bool accepts_conversion(const Step *step, Op op) {
  if (step->node->op != op)
    return false;
  DType input = step->operands[QUANTIZE_INPUT]->type.dtype;
  DType result = step->results[0]->type.dtype;
  DType bytes = op == OP_QUANTIZE ? result : input;
  const Type *scale = &step->operands[QUANTIZE_SCALE]->type;
  const View *zero_point = step->operands[QUANTIZE_ZERO_POINT];
  return dtype_is_byte(bytes) && (op == OP_QUANTIZE ? input : result) == DTYPE_F32 &&
         scale->dtype == DTYPE_F32 && type_count(scale) == 1 &&
         (!zero_point || (zero_point->type.dtype == bytes && type_count(&zero_point->type) == 1));
}

static bool accepts_quantize(const Step *step) {
  return accepts_conversion(step, OP_QUANTIZE);
}

static bool accepts_dequantize(const Step *step) {
  return accepts_conversion(step, OP_DEQUANTIZE);
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  ByteMap *map = step->state;
  map->kernels = ISA_SELECT(integer_map_kernels, machine->isa);
  const Type *type = &step->results[0]->type;
  const View *views[] = {step->results[0], step->operands[0], step->operands[is_binary(step)]};
  walk_views(&map->walk, type, 0, views, ARRAYS);
  const int64_t *steps = map->walk.steps;
  bool is_dense = steps[RESULT] == 1 && steps[FIRST] <= 1 && steps[SECOND] <= 1 &&
                  (is_binary(step) || steps[FIRST] == 1);
  map->piece_length = is_dense ? min_int(map->walk.length, PIECE_LENGTH) : 1;
  map->pieces = divide_up(map->walk.length, map->piece_length);
}

static void combine(const Run *run, const int64_t *offsets, int64_t count) {
  const Step *step = run->step;
  const ByteMap *map = step->state;
  ByteOperand operands[2];
  for (int i = 0; i < 2; i++)
    operands[i] = (ByteOperand){(const uint8_t *)step->operands[i]->data + offsets[FIRST + i],
                                run->terms[i], map->walk.steps[FIRST + i] == 0};
  (step->node->op == OP_INTEGER_ADD ? map->kernels->add : map->kernels->multiply)(
      operands[0], operands[1], run->result, (uint8_t *)step->results[0]->data + offsets[RESULT],
      count);
}

static void map_piece(const Run *run, const int64_t *offsets, int64_t count) {
  const Step *step = run->step;
  const IntegerMapKernels *kernels = ((const ByteMap *)step->state)->kernels;
  const void *source = step->operands[0]->data;
  void *target = step->results[0]->data;
  if (step->node->op == OP_QUANTIZE)
    kernels->quantize((const float *)source + offsets[FIRST], run->terms[0].scale, run->result,
                      (uint8_t *)target + offsets[RESULT], count);
  else if (step->node->op == OP_DEQUANTIZE)
    kernels->dequantize((const uint8_t *)source + offsets[FIRST], run->terms[0],
                        (float *)target + offsets[RESULT], count);
  else
    combine(run, offsets, count);
}

static void map_pieces(void *context, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const Run *run = context;
  const ByteMap *map = run->step->state;
  // Rows may be as short as a pixel, so none is located by division.
  Walk walk = map->walk;
  walk_seek(&walk, begin / map->pieces);
  int64_t first = begin % map->pieces * map->piece_length;
  for (int64_t item = begin; item < end; item++) {
    int64_t offsets[ARRAYS];
    for (int i = 0; i < ARRAYS; i++)
      offsets[i] = walk.offsets[i] + first * walk.steps[i];
    map_piece(run, offsets, min_int(map->piece_length, walk.length - first));
    first += map->piece_length;
    if (first >= walk.length) {
      first = 0;
      walk_next(&walk);
    }
  }
}

static void read_terms(Run *run) {
  const IntegerBinaryAttributes *attributes = run->step->node->attributes;
  run->terms[0] = byte_term(run->step->operands[0]->type.dtype, attributes->a);
  run->terms[1] = byte_term(run->step->operands[1]->type.dtype, attributes->b);
  run->result = byte_result(attributes->result);
}

static void read_parameters(Run *run) {
  const Step *step = run->step;
  const QuantizeAttributes *attributes = step->node->attributes;
  const View *zero_point = step->operands[QUANTIZE_ZERO_POINT];
  IntegerTerm term = {*(const float *)step->operands[QUANTIZE_SCALE]->data};
  if (zero_point)
    term.zero_point = element_get_int(zero_point->type.dtype, zero_point->data, 0);
  run->terms[0] = byte_term(step->operands[QUANTIZE_INPUT]->type.dtype, term);
  if (step->node->op == OP_QUANTIZE)
    run->result = byte_result_unclipped(attributes->to, attributes->rounding, term.zero_point);
}

static Status run(const Step *step, const StepContext *context) {
  const ByteMap *map = step->state;
  Run shared = {step};
  if (is_binary(step))
    read_terms(&shared);
  else
    read_parameters(&shared);
  pool_for_ranges(context->pool, map->walk.rows * map->pieces,
                  (double)map->piece_length / CONVERSIONS_PER_NANOSECOND, map_pieces, &shared);
  return STATUS_OK;
}

#define MAP_KIND(kind_name, accepts_node, overwritten)                                             \
  {                                                                                                \
    .name = (kind_name), .state_size = sizeof(ByteMap),                                            \
    .operand_layouts = {LAYOUT_UNIT_STRIDE, LAYOUT_UNIT_STRIDE}, .result_layout = LAYOUT_ROWS,     \
    .overwrites = (overwritten), .accepts = (accepts_node), .bind = bind, .run = run,              \
  }

const StepKind quantize_step = MAP_KIND("quantize", accepts_quantize, 0);
const StepKind dequantize_step = MAP_KIND("dequantize", accepts_dequantize, 0);
const StepKind integer_binary_step = MAP_KIND("integer_binary", is_binary, BIT(0) | BIT(1));
