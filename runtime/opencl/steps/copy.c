#include "runtime/opencl/steps/copy.h"

// Work-items follow the target's order, so that neighbours write side by side.
static void describe_copy(Launch *launch, const View *source, Place origin, Place target,
                          const int64_t *strides) {
  const Type *type = &source->type;
  int64_t dims[MAX_RANK], from[MAX_RANK], to[MAX_RANK];
  for (int axis = 0; axis < type->rank; axis++) {
    int position = 0;
    for (int other = 0; other < type->rank; other++)
      position +=
          strides[other] > strides[axis] || (strides[other] == strides[axis] && other < axis);
    dims[position] = type->dims[axis];
    from[position] = source->strides[axis];
    to[position] = strides[axis];
  }
  Walk walk;
  walk_start(&walk, type->rank, dims, 2, (const int64_t *[]){from, to});
  launch_items(launch, type_count(type));
  launch_walk(launch, "WALK", &walk);
  launch_reads(launch, "source", device_storage_type(type->dtype), origin);
  launch_writes(launch, "target", device_storage_type(type->dtype), target);
  launch_macro(launch, "MOVE(from, to)", "target[to] = source[from]");
}

Place plan_rearranged(Plan *plan, const View *weights, const Type *type, const int64_t *strides,
                      int64_t count) {
  View source = *weights;
  source.type = *type;
  if (!type_same_shape(type, &weights->type))
    type_strides(type, source.strides);
  Text arrangement = {plan->arena};
  for (int axis = 0; axis < type->rank; axis++)
    text_add(&arrangement, "%d:%d ", (int)type->dims[axis], (int)strides[axis]);
  size_t size = (size_t)count * dtype_size(type->dtype);
  Place arranged = plan_arranged(plan, weights, text_string(&arrangement), size);
  describe_copy(launch_filling(plan, &copy_template, arranged, size), &source, place_of(weights),
                arranged, strides);
  return arranged;
}

static void plan_copy(Plan *plan) {
  const View *result = plan->step->results[0];
  const View *source = plan->step->operands[0];
  describe_copy(launch_create(plan, &copy_template), source, place_of(source), place_of(result),
                result->strides);
}

const DeviceKind copy_kind = {
    {.name = "cl copy", .operand_layouts = ANY_LAYOUTS, .result_layout = LAYOUT_ANY}, plan_copy};
