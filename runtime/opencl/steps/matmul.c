#include "runtime/opencl/steps/copy.h"
#include "runtime/opencl/steps/narrow.h"
#include "runtime/steps/elementwise/broadcast.h"
#include "runtime/steps/matrix/weights.h"

// An operand as a batch of matrices, [..., outer, depth]. A vector has one row.
static View as_rows(const View *view, bool depth_is_last) {
  View rows = *view;
  int last = (int)max_int(view->type.rank - 1, 1);
  rows.type.rank = last + 1;
  if (view->type.rank == 1) {
    rows.type.dims[1] = 1;
    rows.strides[1] = 0;
  } else if (depth_is_last) {
    return rows;
  }
  View swapped = rows;
  for (int i = 0; i < 2; i++) {
    swapped.type.dims[last - i] = rows.type.dims[last - 1 + i];
    swapped.strides[last - i] = rows.strides[last - 1 + i];
  }
  return swapped;
}

Product product_of_matmul(const Matmul *matmul) {
  View input = as_rows(matmul->input, !matmul->transpose_input);
  View weights = as_rows(matmul->weights, matmul->transpose_weights);
  Product product = {.columns = type_dim(&weights.type, -2),
                     .depth = type_dim(&input.type, -1),
                     .input = place_of(matmul->input),
                     .weights = place_of(matmul->weights),
                     .result = place_of(matmul->result),
                     .input_step = input.strides[input.type.rank - 1],
                     .weight_step = weights.strides[weights.type.rank - 1],
                     .weight_column_stride = weights.strides[weights.type.rank - 2],
                     .bias = matmul->bias,
                     .residual = matmul->residual,
                     .scale = 1};
  const View *result = matmul->result;
  bool has_rows = matmul->input->type.rank > 1;
  int batch_rank = result->type.rank - has_rows - (matmul->weights->type.rank > 1);
  for (int axis = 0; axis < batch_rank + has_rows; axis++) {
    int own_axis = axis - batch_rank - 2;
    int64_t strides[PRODUCT_ARRAYS] = {
        [AT_INPUT] = view_broadcast_stride(&input, own_axis),
        [AT_RESULT] = result->strides[axis],
        [AT_RESIDUAL] = view_broadcast_stride(matmul->residual, axis - result->type.rank),
        [AT_WEIGHTS] = axis < batch_rank ? view_broadcast_stride(&weights, own_axis) : 0,
    };
    product_add_axis(strides[AT_WEIGHTS] ? &product.batch : &product.rows, result->type.dims[axis],
                     strides);
  }
  return product;
}

static bool accepts(const Step *step) {
  if (step->node->op != OP_MATMUL || !step_is_all(step, DTYPE_F32))
    return false;
  const View *weights = step->operands[LINEAR_WEIGHTS];
  const View *residual = step->operands[LINEAR_RESIDUAL];
  AxisOrder order;
  Packing packing = matmul_packing(step->node, &weights->type, order);
  if (!narrow_accepts(weights, &packing) || (weights->packing && weights->type.rank != 2))
    return false;
  // Weights that are a vector leave the result's last axis to the input's rows.
  if (weights->type.rank == 1)
    return !step->operands[LINEAR_BIAS] && !residual;
  if (!residual)
    return true;
  Fact operands[] = {step->inference->operands[0], step->inference->operands[1], {0}, {0}};
  Type product;
  Status status = inference_run(&(Inference){step->node, operands, &product});
  status_free(status);
  return !status && type_same_shape(&product, &step->results[0]->type);
}

// Weights that never change become [..., depth, columns], with whole quads of columns.
static Place arrange(Plan *plan, View *weights, bool transposed) {
  const View *given = plan->step->operands[LINEAR_WEIGHTS];
  int last = weights->type.rank - 1;
  int64_t count = round_up(weights->type.dims[last - transposed], 4);
  weights->strides[last - transposed] = 1;
  for (int axis = last; axis >= 0; axis--) {
    if (axis == last - transposed)
      continue;
    weights->strides[axis] = count;
    count *= weights->type.dims[axis];
  }
  return plan_rearranged(plan, given, &given->type, weights->strides, count);
}

static void plan_matmul(Plan *plan) {
  const Step *step = plan->step;
  const MatmulAttributes *attributes = step->node->attributes;
  View *given = step->operands[LINEAR_WEIGHTS];
  View weights = *given;
  bool arranges = slot_of(given)->invariant && !given->packing && weights.type.rank > 1 &&
                  type_count(&weights.type) < MOST_DEVICE_ELEMENTS / 4;
  Place place = arranges ? arrange(plan, &weights, attributes->transpose_weights) : place_of(given);
  Product product = product_of_matmul(&(Matmul){
      step->operands[LINEAR_INPUT], &weights, step->results[0], step->operands[LINEAR_BIAS],
      step->operands[LINEAR_RESIDUAL], attributes->transpose_input, attributes->transpose_weights});
  product.weights = place;
  product.weights_are_padded = arranges;
  product.activation = attributes->activation;
  product.narrow = given->packing ? given : NULL;
  plan_product(plan, &product, product_choose(plan, &product));
}

const DeviceKind matmul_kind = {
    {.name = "cl matmul",
     .operand_layouts = {LAYOUT_ANY, LAYOUT_ANY, LAYOUT_DENSE, LAYOUT_ANY},
     .result_layout = LAYOUT_UNIT_STRIDE,
     .packed_operands = BIT(LINEAR_WEIGHTS),
     .accepts = accepts},
    plan_matmul};
