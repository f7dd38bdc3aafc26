#include "runtime/steps/matrix/weights.h"

#include "ir/narrowing.h"
#include "ir/recurrent.h"
#include "kernels/cpu/half/half.h"
#include "kernels/cpu/window/groups.h"
#include "kernels/cpu/winograd/winograd.h"

// The order that moves one axis to the end.
static Ints order_with_last(int rank, int last, AxisOrder order) {
  for (int axis = 0; axis < rank - 1; axis++)
    order[axis] = axis + (axis >= last);
  order[rank - 1] = last;
  return (Ints){order, rank};
}

Packing matmul_packing(const Node *node, const Type *weights, AxisOrder order) {
  const MatmulAttributes *attributes = node->attributes;
  int rank = weights->rank;
  if (rank < 2)
    return (Packing){.groups = 1, .columns = 1, .panel_width = PANEL_WIDTH};
  int depth_axis = attributes->transpose_weights ? rank - 1 : rank - 2;
  return (Packing){
      .order = order_with_last(rank, depth_axis, order),
      .groups = type_span(weights, 0, rank - 2),
      .columns = weights->dims[2 * rank - 3 - depth_axis],
      .panel_width = PANEL_WIDTH,
  };
}

Packing conv_packing(const Node *node, const Type *weights, AxisOrder order) {
  const ConvAttributes *attributes = node->attributes;
  int64_t groups = max_int(attributes->groups, 1);
  return (Packing){
      .order = order_with_last(weights->rank, 1, order),
      .groups = groups,
      .columns = weights->dims[0] / groups,
      .panel_width = PANEL_WIDTH,
  };
}

bool narrow_groups_packing(const Node *node, const Type *weights, AxisOrder order,
                           Packing *packing) {
  *packing = conv_packing(node, weights, order);
  if (packing->groups == 1 || packing->columns != weights->dims[1] ||
      !groups_have_width(packing->columns))
    return false;
  packing->columns *= packing->groups;
  packing->groups = 1;
  return true;
}

Packing recurrent_packing(const Node *node, int operand, const Type *weights) {
  int64_t gates = operand == RECURRENT_WEIGHTS ? recurrent_gate_count(node) : 1;
  return (Packing){
      .groups = weights->dims[0] * gates,
      .columns = weights->dims[1] / gates,
      .panel_width = PANEL_WIDTH,
  };
}

bool weights_fit(const View *weights, const Packing *packing) {
  if (!weights->packing)
    return true;
  Packing stored = *packing;
  stored.storage = weights->packing->storage;
  stored.block_depth = weights->packing->block_depth;
  return packing_equals(weights->packing, &stored);
}

void packing_allow_half_arithmetic(Packing *packing, DType storage) {
  packing->storage = storage;
  packing->block_depth = 0;
  packing->depth_unit = storage == DTYPE_BF16 ? 2 : 0;
  packing->depth_multiple = HALF_DEPTH_MULTIPLE;
  packing->rounds_input = true;
}

bool weights_fit_product(const View *weights, const Packing *packing) {
  const Packing *found = weights->packing;
  Packing stored = *packing;
  if (found && found->storage) {
    stored.tiles = found->tiles;
    stored.phases = found->phases;
    stored.points = found->points;
  }
  if (!found || !found->rounds_input)
    return weights_fit(weights, &stored);
  packing_allow_half_arithmetic(&stored, found->storage);
  return packing_equals(found, &stored);
}

static const struct {
  WeightStorage storage;
  const char *variant;
} storages[DTYPE_COUNT] = {
    [DTYPE_I4] = {STORAGE_I4, "4-bit weights"},
    [DTYPE_I8] = {STORAGE_I8, "8-bit weights"},
    [DTYPE_F16] = {STORAGE_F16, "f16 weights"},
    [DTYPE_BF16] = {STORAGE_BF16, "bf16 weights"},
};

PanelWeights weights_panels(const View *weights, int64_t rows) {
  const Packing *packing = weights->packing;
  if (!packing->storage)
    return (PanelWeights){.data = weights->data};
  int64_t depth = type_count(&weights->type) / (packing->groups * packing->columns);
  int64_t panels = packing->groups * divide_up(packing->columns, PANEL_WIDTH);
  int64_t bytes = (int64_t)narrowing_element_bytes(packing, depth);
  const char *scales = (const char *)weights->data + panels * bytes;
  return (PanelWeights){.storage = packing->depth_unit ? STORAGE_BF16_PAIRS
                                                       : storages[packing->storage].storage,
                        .data = weights->data,
                        .scales = (const float *)scales,
                        .depth = depth,
                        .block_depth = packing->block_depth ? packing->block_depth : depth,
                        .few_rows = rows <= 4,
                        .panel_bytes = bytes};
}

const char *weights_variant(const View *weights, const char *variant) {
  return weights->packing && weights->packing->storage ? storages[weights->packing->storage].variant
                                                       : variant;
}

Floats winograd_points(const int *sizes, int count, PointList points) {
  Floats list = {points, 0};
  for (int axis = 0; axis < count; axis++)
    for (int i = 0; i < sizes[axis] - 1; i++)
      points[list.count++] = winograd_point(sizes[axis], i);
  return list;
}

bool winograd_has_sizes(const int *sizes, int count) {
  int positions = 1;
  for (int axis = 0; axis < count; axis++) {
    if (sizes[axis] == 2 || sizes[axis] > (axis < count - 2 ? 1 : WINOGRAD_MOST_POINTS))
      return false;
    positions *= sizes[axis];
  }
  return positions > 1 && positions <= WINOGRAD_POSITIONS;
}
