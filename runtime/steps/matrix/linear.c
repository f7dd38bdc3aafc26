#include "runtime/steps/matrix/linear.h"

#include "ir/graph.h"
#include "runtime/steps/elementwise/broadcast.h"
#include "runtime/steps/elementwise/curve.h"

static bool find_curve(const Node *node, Curve *curve) {
  return curve_from_activation(node->op == OP_MATMUL
                                   ? ((const MatmulAttributes *)node->attributes)->activation
                                   : ((const ConvAttributes *)node->attributes)->activation,
                               curve);
}

bool linear_accepts(const Step *step, int64_t product_count) {
  Curve curve;
  return step_is_all(step, DTYPE_F32) && find_curve(step->node, &curve) &&
         type_count(&step->results[0]->type) == product_count;
}

static bool is_one_row(const Type *type) {
  return type_count(type) == type_dim(type, -1);
}

Linear linear_bind(Step *step) {
  Linear linear = {0};
  find_curve(step->node, &linear.curve);
  const View *residual = step->operands[LINEAR_RESIDUAL];
  const Type *result = &step->results[0]->type;
  if (residual && type_count(&residual->type) != type_count(result))
    linear.expands_residual =
        !is_one_row(&residual->type) || type_dim(&residual->type, -1) != type_dim(result, -1);
  if (linear.expands_residual)
    linear.residual_offset = step_reserve(step, type_bytes(result));
  return linear;
}

static void expand(const View *view, const Type *type, float *target) {
  const float *source = view->data;
  Walk walk;
  walk_views(&walk, type, 0, &view, 1);
  for (; walk.row < walk.rows; walk_next(&walk))
    for (int64_t i = 0; i < walk.length; i++)
      *target++ = source[walk.offsets[0] + i * walk.steps[0]];
}

Epilogue linear_epilogue(const Linear *linear, const Step *step, const StepContext *context) {
  const View *bias = step->operands[LINEAR_BIAS];
  const View *residual = step->operands[LINEAR_RESIDUAL];
  Epilogue epilogue = {.bias = bias ? bias->data : NULL, .curve = linear->curve};
  if (linear->expands_residual) {
    float *expanded = step_scratch(context, linear->residual_offset);
    expand(residual, &step->results[0]->type, expanded);
    epilogue.residual = expanded;
    epilogue.residual_stride = type_dim(&step->results[0]->type, -1);
  } else if (residual) {
    epilogue.residual = residual->data;
    epilogue.residual_stride = is_one_row(&residual->type) ? 0 : view_row_stride(residual);
  }
  return epilogue;
}
