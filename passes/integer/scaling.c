#include "passes/integer/scaling.h"

#include "passes/common/channel_lines.h"

#include <math.h>

#define LARGEST_BIAS 0x1p30
// In steps of the result.
#define LARGEST_ERROR (1.0 / 16)

// y = (x * weight + bias) * scale, at most `error` away from a Line.
typedef struct {
  double weight, bias, scale, error;
} IntegerLine;

// Any weight gives the slope, so it is chosen for the whole bias that is nearest to the shift.
static IntegerLine fit_line(Line line) {
  double unit = fmax(fabs(line.shift), 1) / LARGEST_BIAS;
  IntegerLine best = {0, rint(line.shift / unit), unit, fabs(line.scale) * UINT8_MAX};
  for (int weight = 1; weight <= INT8_MAX && best.error > 0; weight++) {
    double scale = fabs(line.scale) / weight;
    double bias = rint(line.shift / scale);
    double error = fabs(bias * scale - line.shift);
    if (fabs(bias) < LARGEST_BIAS && error < best.error)
      best = (IntegerLine){copysign(weight, line.scale), bias, scale, error};
  }
  return best;
}

static Value *create_constant(Module *module, Type type) {
  return module_constant(module, tensor_create(module->arena, &type));
}

static Value *build_from_lines(Builder *builder, const Destination *destination,
                               ChannelLines *lines) {
  Quantized grid;
  Value *x = lines_prepend_preceding(lines, destination->value);
  if (x == destination->value || !read_quantized(x, OP_DEQUANTIZE, &grid) ||
      !type_same_shape(&x->type, &destination->value->type))
    return NULL;
  int64_t dims[] = {lines->count, 1, 1, 1};
  Module *module = builder->module;
  Value *operands[INTEGER_OPERAND_COUNT] = {
      grid.input,
      create_constant(module, type_make(DTYPE_I8, x->type.rank, dims)),
      create_constant(module, TYPE_OF(DTYPE_I32, lines->count)),
      [INTEGER_SCALES] = create_constant(module, TYPE_OF(DTYPE_F64, lines->count)),
      [INTEGER_INPUT_ZERO] = build_scalar(builder, grid.dtype, (double)grid.zero_point),
  };
  for (int64_t i = 0; i < lines->count; i++) {
    IntegerLine line = fit_line((Line){lines->items[i].scale * grid.scale / destination->scale,
                                       lines->items[i].shift / destination->scale});
    if (!(line.error <= LARGEST_ERROR))
      return NULL;
    tensor_set(operands[LINEAR_WEIGHTS]->constant, i, line.weight);
    tensor_set(operands[LINEAR_BIAS]->constant, i, line.bias);
    tensor_set(operands[INTEGER_SCALES]->constant, i, line.scale);
  }
  IntegerLinearAttributes attributes = {{.groups = lines->count}, destination->result};
  return build_value(builder, OP_INTEGER_CONV, &attributes, operands, INTEGER_OPERAND_COUNT);
}

Value *build_integer_scaling(Builder *builder, const Destination *destination) {
  int rank = destination->value->type.rank;
  if (!channel_line_input(destination->value->node) || rank < 3 || rank > 4 ||
      destination->result.rounding == ROUNDING_FIXED_POINT)
    return NULL;
  Arena *arena = arena_create(builder->module->arena);
  ChannelLines lines;
  Value *bytes = lines_create(arena, destination->value, &lines) && lines.count > 1
                     ? build_from_lines(builder, destination, &lines)
                     : NULL;
  arena_destroy(arena);
  return bytes;
}
