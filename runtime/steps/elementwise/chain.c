// Choosing the instructions of a chain.
#include "runtime/steps/elementwise/chain.h"

#include "runtime/steps/elementwise/curve.h"

#include <math.h>

#define LOOP_NANOSECONDS 0.05
#define FUNCTION_NANOSECONDS 0.4

#define NUMBER_CASE(id)                                                                            \
  case DTYPE_##id:                                                                                 \
    return NUMBER_##id;

// NUMBER_COUNT if the kernels do not have the type.
static Number number_of(DType dtype) {
  switch (dtype) {
    NUMBER_TYPES(NUMBER_CASE)
  default:
    return NUMBER_COUNT;
  }
}

#define OPERATION_CASE(id)                                                                         \
  case OP_##id:                                                                                    \
    return OPERATION_##id;

static Operation operation_of(Op op) {
  switch (op) {
    OPERATIONS(OPERATION_CASE)
  default:
    return OPERATION_COUNT;
  }
}

ElementLoop element_loop(Isa isa, Op op, DType dtype) {
  if (operation_of(op) == OPERATION_COUNT || number_of(dtype) == NUMBER_COUNT)
    return NULL;
  return ISA_SELECT(elementwise_kernels, isa)->operations[number_of(dtype)][operation_of(op)];
}

// The type that stands in for one without loops of its own.
static DType promoted(DType dtype) {
  if (dtype == DTYPE_U32)
    return DTYPE_I64;
  if (dtype_size(dtype) >= sizeof(float))
    return dtype;
  return dtype_is_float(dtype) ? DTYPE_F32 : DTYPE_I32;
}

ChainValue chain_input(const View *view, const Value *value) {
  ChainValue input = view ? (ChainValue){view->type.dtype, {.view = view}}
                          : (ChainValue){value->type.dtype, {.constant = value->constant}};
  input.is_scalar = value && value_scalar(value, &input.scalar);
  return input;
}

static ChainValue refuse(Chain *chain) {
  chain->refused = true;
  return (ChainValue){DTYPE_NONE};
}

// Inputs are entered when first read, as a scalar may become part of an instruction instead.
static uint8_t operand_number(Chain *chain, const ChainValue *operand) {
  ChainInput input = operand->input;
  if (!input.view && !input.constant)
    return (uint8_t)operand->number;
  for (int i = 0; i < chain->input_count; i++)
    if (chain->inputs[i].view == input.view && chain->inputs[i].constant == input.constant)
      return (uint8_t)i;
  if (chain->input_count == CHAIN_MAX_INPUTS)
    return (uint8_t)refuse(chain).number;
  chain->inputs[chain->input_count] = input;
  return (uint8_t)chain->input_count++;
}

static ChainValue append(Chain *chain, ChainInstruction instruction, DType result,
                         const ChainValue *operands, int count) {
  if (chain->instruction_count == CHAIN_MAX_INSTRUCTIONS)
    return refuse(chain);
  for (int i = 0; i < COUNT_OF(instruction.operands); i++)
    instruction.operands[i] = operand_number(chain, &operands[min_int(i, count - 1)]);
  instruction.size = (uint8_t)dtype_size(result);
  chain->instructions[chain->instruction_count] = instruction;
  chain->nanoseconds += LOOP_NANOSECONDS;
  return (ChainValue){result, .number = CHAIN_MAX_INPUTS + chain->instruction_count++};
}

static ChainValue add_curve(Chain *chain, Curve curve, ChainValue x) {
  if (curve.kind >= CURVE_EXP)
    chain->nanoseconds += FUNCTION_NANOSECONDS;
  return append(chain, (ChainInstruction){.curve = curve}, DTYPE_F32, &x, 1);
}

static ChainValue add_loop(Chain *chain, Op op, const ChainValue *operands, int count) {
  DType dtype = operands[count - 1].dtype;
  ElementLoop loop = element_loop(chain->isa, op, dtype);
  if (!loop)
    return refuse(chain);
  if (op == OP_EXP || op == OP_SIGMOID || op == OP_TANH)
    chain->nanoseconds += 4 * FUNCTION_NANOSECONDS;
  bool compares = op == OP_EQUAL || op == OP_LESS || op == OP_LESS_EQUAL;
  return append(chain, (ChainInstruction){loop}, compares ? DTYPE_BOOL : dtype, operands, count);
}

// The bounds become numbers of type `within` first.
static ChainValue add_clip(Chain *chain, ChainValue x, double low, double high, DType within) {
  ChainInstruction clip = {element_loop(chain->isa, OP_CLIP, x.dtype), .bounds.real = {low, high},
                           .has_bounds = true};
  for (int i = 0; i < 2 && !dtype_is_float(within); i++) {
    int64_t element = 0;
    element_set(within, &element, 0, i ? high : low);
    clip.bounds.whole[i] = element_get_int(within, &element, 0);
  }
  return clip.loop ? append(chain, clip, x.dtype, &x, 1) : refuse(chain);
}

static ChainValue add_cast(Chain *chain, ChainValue x, DType to) {
  if (number_of(x.dtype) == NUMBER_COUNT || number_of(to) == NUMBER_COUNT)
    return refuse(chain);
  if (x.dtype == to)
    return x;
  ElementLoop loop = ISA_SELECT(cast_kernels, chain->isa)->loops[number_of(x.dtype)][number_of(to)];
  if (loop)
    return append(chain, (ChainInstruction){loop}, to, &x, 1);
  if (promoted(x.dtype) != x.dtype)
    return add_cast(chain, add_cast(chain, x, promoted(x.dtype)), to);
  // These would be rounded twice. An integer that f32 cannot hold overflows f16 anyway.
  if (to == DTYPE_BF16 || (to == DTYPE_F16 && x.dtype == DTYPE_F64))
    return refuse(chain);
  ChainValue wide = add_cast(chain, x, promoted(to));
  if (dtype_is_float(x.dtype))
    wide = add_clip(chain, wide, -INFINITY, INFINITY, to);
  return add_cast(chain, wide, to);
}

static ChainValue add_power(Chain *chain, ChainValue base, ChainValue exponent) {
  if (base.dtype != DTYPE_F32)
    return refuse(chain);
  if (exponent.is_scalar && (exponent.scalar == 2 || exponent.scalar == 3)) {
    ChainValue square = add_loop(chain, OP_MUL, (ChainValue[]){base, base}, 2);
    return exponent.scalar == 2 ? square : add_loop(chain, OP_MUL, (ChainValue[]){square, base}, 2);
  }
  if (exponent.dtype != DTYPE_F32)
    exponent = add_cast(chain, exponent, DTYPE_F32);
  chain->nanoseconds += 4 * FUNCTION_NANOSECONDS;
  return add_loop(chain, OP_POW, (ChainValue[]){base, exponent}, 2);
}

// The curve that gives the same bits as `op` with a constant on the given side, if there is one.
static bool is_affine(Op op, int side, float constant, Curve *curve) {
  if (op == OP_MUL)
    *curve = (Curve){CURVE_AFFINE, constant, -0.0F};
  else if (op == OP_SUB && side == 1)
    *curve = (Curve){CURVE_AFFINE, 1, -constant};
  else
    *curve = (Curve){CURVE_AFFINE, op == OP_SUB ? -1.0F : 1.0F, constant};
  return op == OP_MUL || op == OP_ADD || op == OP_SUB;
}

// For operands of f32, f64, i32 or i64.
static ChainValue add_operation(Chain *chain, Op op, const void *attributes,
                                const ChainValue *operands, int count) {
  const UnaryAttributes *unary = attributes;
  DType dtype = operands[0].dtype;
  if (dtype != DTYPE_F32 && (op == OP_CLIP || op == OP_RELU))
    return op == OP_CLIP ? add_clip(chain, operands[0], unary->alpha, unary->beta, dtype)
                         : add_clip(chain, operands[0], 0, INFINITY, dtype);
  if (op == OP_SIGN && dtype_is_integer(dtype))
    return add_clip(chain, operands[0], -1, 1, dtype);
  if (op == OP_POW)
    return add_power(chain, operands[0], operands[1]);
  if (dtype != DTYPE_F32)
    return add_loop(chain, op, operands, count);
  Curve curve;
  Activation activation;
  if (node_as_activation(&(Node){.op = op, .attributes = attributes}, &activation))
    return curve_from_activation(activation, &curve) ? add_curve(chain, curve, operands[0])
                                                     : refuse(chain);
  for (int side = 0; count == 2 && side < 2; side++)
    if (operands[side].is_scalar && is_affine(op, side, (float)operands[side].scalar, &curve))
      return add_curve(chain, curve, operands[1 - side]);
  return add_loop(chain, op, operands, count);
}

ChainValue chain_add(Chain *chain, Op op, const void *attributes, const ChainValue *operands,
                     int count) {
  DType dtype = operands[count - 1].dtype;
  if (op == OP_CAST) {
    const CastAttributes *cast = attributes;
    bool saturates = cast->saturate && dtype_is_float(cast->to) && dtype_bits(cast->to) <= 16;
    return saturates || dtype == cast->to ? refuse(chain) : add_cast(chain, operands[0], cast->to);
  }
  dtype = op == OP_POW ? operands[0].dtype : dtype;
  if (promoted(dtype) == dtype && op != OP_SELECT)
    return add_operation(chain, op, attributes, operands, count);
  if (element_loop(chain->isa, op, dtype) || op == OP_SELECT || dtype == DTYPE_BOOL)
    return add_loop(chain, op, operands, count);
  ChainValue wide[2] = {0};
  for (int i = 0; i < count; i++)
    wide[i] = add_cast(chain, operands[i], promoted(operands[i].dtype));
  const UnaryAttributes *unary = attributes;
  ChainValue result = op == OP_CLIP && !dtype_is_float(dtype)
                          ? add_clip(chain, wide[0], unary->alpha, unary->beta, dtype)
                          : add_operation(chain, op, attributes, wide, count);
  return result.dtype == DTYPE_BOOL ? result : add_cast(chain, result, dtype);
}

// True if the next instruction alone reads this one's result.
static bool feeds_only_next(const Chain *chain, int index) {
  int last_reader = -1;
  for (int i = index + 1; i < chain->instruction_count; i++)
    for (int j = 0; j < COUNT_OF(chain->instructions[i].operands); j++)
      if (chain->instructions[i].operands[j] == CHAIN_MAX_INPUTS + index)
        last_reader = i;
  return last_reader == index + 1;
}

// The instruction has taken on the work of the next one, which is removed.
static void absorb_next(Chain *chain, int index) {
  chain->instruction_count--;
  chain->nanoseconds -= LOOP_NANOSECONDS;
  for (int i = index + 1; i < chain->instruction_count; i++) {
    ChainInstruction *instruction = &chain->instructions[i];
    *instruction = chain->instructions[i + 1];
    for (int j = 0; j < COUNT_OF(instruction->operands); j++)
      instruction->operands[j] -= instruction->operands[j] > CHAIN_MAX_INPUTS + index;
  }
}

static bool is_relu(const ChainInstruction *instruction) {
  const Curve *curve = &instruction->curve;
  return !instruction->loop && curve->kind == CURVE_CLIP && curve->alpha == 0 &&
         !signbit(curve->alpha) && curve->beta == INFINITY;
}

void chain_shorten(Chain *chain) {
  const ElementwiseKernels *kernels = ISA_SELECT(elementwise_kernels, chain->isa);
  const ElementLoop *loops = kernels->operations[NUMBER_F32];
  for (int i = 0; i + 1 < chain->instruction_count; i++) {
    ChainInstruction *product = &chain->instructions[i];
    const ChainInstruction *next = product + 1;
    if (product->loop != loops[OPERATION_MUL] || next->loop != loops[OPERATION_ADD] ||
        next->operands[0] == next->operands[1] || !feeds_only_next(chain, i))
      continue;
    product->loop = kernels->multiply_add;
    product->operands[2] = next->operands[next->operands[0] == CHAIN_MAX_INPUTS + i];
    absorb_next(chain, i);
    if (feeds_only_next(chain, i) && is_relu(next)) {
      product->loop = kernels->multiply_add_relu;
      absorb_next(chain, i);
    }
  }
}
