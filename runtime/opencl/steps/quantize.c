// quantize and dequantize between f32 and integers, with one scale or a scale along an axis.
#include "runtime/opencl/plan.h"

static bool is_small_integer(DType dtype) {
  return dtype_is_integer(dtype) && device_type(dtype) && dtype_bits(dtype) <= 16;
}

static bool accepts(const Step *step, Op op) {
  if (step->node->op != op || ((const QuantizeAttributes *)step->node->attributes)->block_size)
    return false;
  DType from = step->operands[QUANTIZE_INPUT]->type.dtype;
  DType to = step->results[0]->type.dtype;
  const View *zero_point = step->operands[QUANTIZE_ZERO_POINT];
  return step->operands[QUANTIZE_SCALE]->type.dtype == DTYPE_F32 &&
         (!zero_point || is_small_integer(zero_point->type.dtype)) &&
         (op == OP_QUANTIZE ? from == DTYPE_F32 && is_small_integer(to)
                            : to == DTYPE_F32 && is_small_integer(from));
}

static bool accepts_quantize(const Step *step) {
  return accepts(step, OP_QUANTIZE);
}

static bool accepts_dequantize(const Step *step) {
  return accepts(step, OP_DEQUANTIZE);
}

static void plan_quantize(Plan *plan) {
  static const char *const names[] = {"input", "scale", "zero_point"};
  const Step *step = plan->step;
  const QuantizeAttributes *attributes = step->node->attributes;
  const View *result = step->results[0];
  const Type *type = &result->type;
  Launch *launch = launch_create(plan, &elementwise_template);
  int64_t along_axis[COUNT_OF(names)][MAX_RANK] = {0};
  for (int i = 0; i < COUNT_OF(names); i++) {
    const View *operand = step->operands[i];
    if (operand)
      launch_reads(launch, names[i], device_type(operand->type.dtype), place_of(operand));
    if (operand && i != QUANTIZE_INPUT && type_count(&operand->type) > 1)
      along_axis[i][attributes->axis + (attributes->axis < 0 ? type->rank : 0)] = 1;
  }
  Walk walk;
  walk_start(&walk, type->rank, type->dims, 4,
             (const int64_t *[]){result->strides, step->operands[QUANTIZE_INPUT]->strides,
                                 along_axis[QUANTIZE_SCALE], along_axis[QUANTIZE_ZERO_POINT]});
  launch_walk(launch, "WALK", &walk);
  launch_items(launch, type_count(type));
  launch_writes(launch, "result", device_type(type->dtype), place_of(result));
  const char *zero = step->operands[QUANTIZE_ZERO_POINT] ? "zero_point[at[3]]" : "0";
  if (step->node->op == OP_DEQUANTIZE)
    launch_macro(launch, "CHAIN", "result[at[0]] = (input[at[1]] - %s) * scale[at[2]];", zero);
  else
    launch_macro(launch, "CHAIN",
                 "const float steps = %s(input[at[1]] / scale[at[2]]) + %s; "
                 "result[at[0]] = isnan(steps) ? 0 : convert_%s_sat(steps);",
                 attributes->rounding == ROUNDING_HALF_EVEN ? "rint" : "round", zero,
                 device_type(type->dtype));
}

const DeviceKind quantize_kind = {{.name = "cl quantize",
                                   .operand_layouts = {LAYOUT_ANY},
                                   .result_layout = LAYOUT_ANY,
                                   .accepts = accepts_quantize},
                                  plan_quantize,
                                  .needs_exact_division = true};

const DeviceKind dequantize_kind = {{.name = "cl dequantize",
                                     .operand_layouts = {LAYOUT_ANY},
                                     .result_layout = LAYOUT_ANY,
                                     .accepts = accepts_dequantize},
                                    plan_quantize};
