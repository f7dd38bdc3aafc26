#include "codegen/packings.h"
#include "codegen/tiling.h"
#include "runtime/steps/matrix/weights.h"

#include <math.h>

// Transformed weights must stay far from overflow.
#define LARGEST_TRANSFORMED_WEIGHT 1e30F

// Networks halve an image as they double its channels, so the channels hint at an open size.
static int64_t nominal_size(int axis_count, int64_t channels) {
  if (axis_count == 1)
    return 200;
  return clamp_int(4096 / channels, 10, axis_count == 2 ? 128 : 32);
}

static TilingProblem describe_conv(const Node *node, const Type *weights, const Packing *packing) {
  Type input = node->operands[LINEAR_INPUT]->type;
  TilingProblem problem = {
      .axis_count = weights->rank - 2,
      .groups = packing->groups,
      .channels = weights->dims[1],
      .columns = packing->columns,
      .exact = true,
  };
  if (input.rank == RANK_UNKNOWN)
    input = type_make(DTYPE_F32, weights->rank, NULL);
  problem.images = dim_is_known(input.dims[0]) ? input.dims[0] : 1;
  for (int axis = 1; axis <= problem.axis_count; axis++)
    if (!dim_is_known(input.dims[axis])) {
      input.dims[axis] = nominal_size(problem.axis_count, problem.groups * problem.channels);
      problem.exact = false;
    }
  window_axes(node, &input, weights, problem.axes);
  for (int axis = 0; axis < problem.axis_count; axis++)
    problem.axes[axis].output = max_int(problem.axes[axis].output, 1);
  return problem;
}

static bool can_be_transformed(const Tensor *weights) {
  const float *data = weights->data;
  int64_t count = tensor_count(weights);
  bool moderate = true;
  for (int64_t i = 0; i < count; i++)
    moderate &= fabsf(data[i]) < LARGEST_TRANSFORMED_WEIGHT;
  return moderate;
}

bool pack_conv(Packer *packer, Node *node) {
  if (node->op != OP_CONV && node->op != OP_CONV_TRANSPOSE)
    return false;
  const Tensor *weights = packer_weights(packer, node, LINEAR_WEIGHTS);
  if (!weights || weights->type.rank > TILING_AXES + 2)
    return false;
  AxisOrder order;
  Packing packing = conv_packing(node, &weights->type, order);
  if (node->op == OP_CONV && narrow_groups_packing(node, &weights->type, order, &packing)) {
    packer_pack(packer, node, LINEAR_WEIGHTS, &packing);
    return true;
  }
  Tiling tiling;
  PointList points;
  if (node->op == OP_CONV) {
    TilingProblem problem = describe_conv(node, &weights->type, &packing);
    if (tiling_choose(&problem, packer->options->math, &tiling) && can_be_transformed(weights)) {
      packing.tiles = (Ints){tiling.tiles, problem.axis_count};
      packing.phases = (Ints){tiling.phases, problem.axis_count};
      packing.points = winograd_points(tiling.sizes, problem.axis_count, points);
    }
  }
  if (!packer_pack_narrow(packer, node, LINEAR_WEIGHTS, &packing))
    packer_pack(packer, node, LINEAR_WEIGHTS, &packing);
  return true;
}
