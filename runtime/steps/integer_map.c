// The operators that give one element for each of their operands': quantize and dequantize between
// f32 and bytes with a single scale, integer_add and integer_mul.
#include "runtime/step.h"
#include "runtime/steps/broadcast.h"
#include "runtime/steps/bytes.h"

#define PIECE_LENGTH 4096
#define ELEMENTS_PER_NANOSECOND 6.0

enum { RESULT, FIRST, SECOND, ARRAYS };

typedef struct {
  const IntegerMapKernels *kernels;
  Walk walk;
  int64_t piece_length, pieces; // of each row
} ByteMap;

typedef struct {
  const Step *step;
  ByteTerm term; // of the first operand; for quantize, only its scale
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
  const IntegerBinaryAttributes *attributes = step->node->attributes;
  ByteOperand operands[2];
  for (int i = 0; i < 2; i++)
    operands[i] =
        (ByteOperand){(const uint8_t *)step->operands[i]->data + offsets[FIRST + i],
                      byte_term(step->operands[i]->type.dtype, i ? attributes->b : attributes->a),
                      map->walk.steps[FIRST + i] == 0};
  (step->node->op == OP_INTEGER_ADD ? map->kernels->add : map->kernels->multiply)(
      operands[0], operands[1], byte_result(attributes->result),
      (uint8_t *)step->results[0]->data + offsets[RESULT], count);
}

static void map_piece(const Run *run, const int64_t *offsets, int64_t count) {
  const Step *step = run->step;
  const IntegerMapKernels *kernels = ((const ByteMap *)step->state)->kernels;
  const void *source = step->operands[0]->data;
  void *target = step->results[0]->data;
  if (step->node->op == OP_QUANTIZE)
    kernels->quantize((const float *)source + offsets[FIRST], run->term.scale, run->result,
                      (uint8_t *)target + offsets[RESULT], count);
  else if (step->node->op == OP_DEQUANTIZE)
    kernels->dequantize((const uint8_t *)source + offsets[FIRST], run->term,
                        (float *)target + offsets[RESULT], count);
  else
    combine(run, offsets, count);
}

static void map_pieces(void *context, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const Run *run = context;
  const ByteMap *map = run->step->state;
  for (int64_t item = begin; item < end; item++) {
    int64_t first = item % map->pieces * map->piece_length;
    int64_t offsets[WALK_ARRAYS];
    walk_locate(&map->walk, item / map->pieces, offsets);
    for (int i = 0; i < ARRAYS; i++)
      offsets[i] += first * map->walk.steps[i];
    map_piece(run, offsets, min_int(map->piece_length, map->walk.length - first));
  }
}

static void read_parameters(Run *run) {
  const Step *step = run->step;
  const QuantizeAttributes *attributes = step->node->attributes;
  const View *zero_point = step->operands[QUANTIZE_ZERO_POINT];
  IntegerTerm term = {*(const float *)step->operands[QUANTIZE_SCALE]->data};
  if (zero_point)
    term.zero_point = element_get_int(zero_point->type.dtype, zero_point->data, 0);
  run->term = byte_term(step->operands[QUANTIZE_INPUT]->type.dtype, term);
  if (step->node->op == OP_QUANTIZE)
    run->result = byte_result_unclipped(attributes->to, attributes->rounding, term.zero_point);
}

static Status run(const Step *step, const StepContext *context) {
  const ByteMap *map = step->state;
  Run shared = {step};
  if (step->node->op == OP_QUANTIZE || step->node->op == OP_DEQUANTIZE)
    read_parameters(&shared);
  pool_for_ranges(context->pool, map->walk.rows * map->pieces,
                  (double)map->piece_length / ELEMENTS_PER_NANOSECOND, map_pieces, &shared);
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
