// Reductions, and the operators that scale by one.
#include "interp/wide.h"

#include <math.h>

// A tensor's elements in groups: those of one group differ only along the axes of a mask.
typedef struct {
  Type type, kept; // `kept` has one element for each group
  int64_t elements, count, size;
} Groups;

static Groups groups_of(const Type *type, unsigned mask) {
  Groups groups = {.type = *type, .kept = *type, .elements = type_count(type), .size = 1};
  for (int axis = 0; axis < type->rank; axis++)
    if (mask & BIT(axis)) {
      groups.size *= type->dims[axis];
      groups.kept.dims[axis] = 1;
    }
  groups.count = type_count(&groups.kept);
  return groups;
}

static int64_t group_of(const Groups *groups, int64_t element) {
  return broadcast_source(&groups->kept, &groups->type, element);
}

static unsigned axis_bit(const Type *type, int64_t axis) {
  return BIT(axis_from_start(axis, type->rank));
}

// The position of an element along an axis.
static int64_t position_along(const Type *type, int64_t axis, int64_t element) {
  int resolved = axis_from_start(axis, type->rank);
  return element / type_span(type, resolved + 1, type->rank) % type->dims[resolved];
}

static Wide *neutral_values(Arena *arena, const Groups *groups, Reduction reduction) {
  Wide *values = ARENA_ARRAY(arena, Wide, (size_t)groups->count);
  for (int64_t i = 0; i < groups->count; i++)
    values[i] = wide_neutral(groups->type.dtype, reduction);
  return values;
}

// An integer mean truncates, and is 0 for no elements.
static Wide divide_sum(DType dtype, Wide sum, int64_t count) {
  if (dtype_is_float(dtype))
    return (Wide){.real = sum.real / (double)count};
  if (dtype == DTYPE_U64)
    return (Wide){.whole = sum.whole / (uint64_t)max_int(count, 1)};
  return (Wide){.whole = (uint64_t)((int64_t)sum.whole / max_int(count, 1))};
}

static Wide *reduce_groups(Arena *arena, const Groups *groups, const Tensor *x,
                           Reduction reduction) {
  Wide *values = neutral_values(arena, groups, reduction);
  for (int64_t i = 0; i < groups->elements; i++) {
    Wide *value = &values[group_of(groups, i)];
    *value = wide_combine(x->type.dtype, reduction, *value, wide_get(x, i));
  }
  for (int64_t i = 0; i < groups->count && reduction == REDUCE_MEAN; i++)
    values[i] = divide_sum(x->type.dtype, values[i], groups->size);
  return values;
}

Status evaluate_reduce(Evaluation *evaluation) {
  const ReduceAttributes *attributes = evaluation->node->attributes;
  const Tensor *x = evaluation->operands[0];
  unsigned mask;
  TRY(reduce_axes(evaluation->inference, &mask));
  Groups groups = groups_of(&x->type, mask);
  const Wide *values = reduce_groups(evaluation->scratch, &groups, x, attributes->reduction);
  for (int64_t i = 0; i < groups.count; i++)
    wide_set(evaluation->results[0], i, values[i]);
  return STATUS_OK;
}

Status evaluate_arg_max(Evaluation *evaluation) {
  const ArgMaxAttributes *attributes = evaluation->node->attributes;
  const Tensor *x = evaluation->operands[0];
  Groups groups = groups_of(&x->type, axis_bit(&x->type, attributes->axis));
  Wide *best = neutral_values(evaluation->scratch, &groups, REDUCE_SUM);
  // Of equal values the first one met stays, so `last` walks backwards.
  for (int64_t step = 0; step < groups.elements; step++) {
    int64_t i = attributes->last ? groups.elements - 1 - step : step;
    int64_t group = group_of(&groups, i);
    int64_t position = position_along(&x->type, attributes->axis, i);
    Wide value = wide_get(x, i);
    if (position == (attributes->last ? groups.size - 1 : 0) ||
        wide_beats(x->type.dtype, value, best[group], attributes->smallest)) {
      best[group] = value;
      tensor_set_int(evaluation->results[0], group, position);
    }
  }
  return STATUS_OK;
}

Status evaluate_accumulate(Evaluation *evaluation) {
  const AccumulateAttributes *attributes = evaluation->node->attributes;
  const Tensor *x = evaluation->operands[0];
  if (tensor_count(x) == 0)
    return STATUS_OK;
  int axis;
  TRY(axis_resolve(tensor_get_int(evaluation->operands[1], 0), x->type.rank, &axis));
  Groups groups = groups_of(&x->type, BIT(axis));
  Wide *totals = neutral_values(evaluation->scratch, &groups, attributes->reduction);
  for (int64_t step = 0; step < groups.elements; step++) {
    int64_t i = attributes->reverse ? groups.elements - 1 - step : step;
    Wide *total = &totals[group_of(&groups, i)];
    Wide before = *total;
    *total = wide_combine(x->type.dtype, attributes->reduction, before, wide_get(x, i));
    wide_set(evaluation->results[0], i, attributes->exclusive ? before : *total);
  }
  return STATUS_OK;
}

Status evaluate_softmax(Evaluation *evaluation) {
  const SoftmaxAttributes *attributes = evaluation->node->attributes;
  const Tensor *x = evaluation->operands[0];
  if (tensor_count(x) == 0)
    return STATUS_OK;
  Groups groups = groups_of(&x->type, axis_bit(&x->type, attributes->axis));
  const Wide *largest = reduce_groups(evaluation->scratch, &groups, x, REDUCE_MAX);
  // The largest elements are counted apart, so that their terms of 1 cannot swallow the rest.
  Wide *peaks = neutral_values(evaluation->scratch, &groups, REDUCE_SUM);
  Wide *rests = neutral_values(evaluation->scratch, &groups, REDUCE_SUM);
  for (int64_t i = 0; i < groups.elements; i++) {
    int64_t group = group_of(&groups, i);
    double shifted = tensor_get(x, i) - largest[group].real;
    (shifted == 0 ? peaks : rests)[group].real += exp(shifted);
  }
  for (int64_t i = 0; i < groups.elements; i++) {
    int64_t group = group_of(&groups, i);
    double shifted = tensor_get(x, i) - largest[group].real;
    double others = peaks[group].real - 1 + rests[group].real;
    tensor_set(evaluation->results[0], i,
               attributes->log ? shifted - log1p(others) : exp(shifted) / (1 + others));
  }
  return STATUS_OK;
}

static double broadcast_or(const Tensor *part, const Type *whole, int64_t index, double fallback) {
  return part ? tensor_get(part, broadcast_source(&part->type, whole, index)) : fallback;
}

Status evaluate_normalize(Evaluation *evaluation) {
  const NormalizeAttributes *attributes = evaluation->node->attributes;
  const Tensor *x = evaluation->operands[0];
  if (tensor_count(x) == 0)
    return STATUS_OK;
  unsigned mask = 0;
  for (int i = 0; i < attributes->axes.count; i++)
    mask |= axis_bit(&x->type, attributes->axes.items[i]);
  Groups groups = groups_of(&x->type, mask);
  const Wide *means = attributes->rms ? neutral_values(evaluation->scratch, &groups, REDUCE_SUM)
                                      : reduce_groups(evaluation->scratch, &groups, x, REDUCE_MEAN);
  Wide *squares = neutral_values(evaluation->scratch, &groups, REDUCE_SUM);
  for (int64_t i = 0; i < groups.elements; i++) {
    int64_t group = group_of(&groups, i);
    double centred = tensor_get(x, i) - means[group].real;
    squares[group].real += centred * centred;
  }
  for (int64_t i = 0; i < groups.elements; i++) {
    int64_t group = group_of(&groups, i);
    double deviation = sqrt(squares[group].real / (double)groups.size + attributes->epsilon);
    double normal = (tensor_get(x, i) - means[group].real) / deviation;
    tensor_set(evaluation->results[0], i,
               normal * broadcast_or(evaluation->operands[1], &x->type, i, 1) +
                   broadcast_or(evaluation->operands[2], &x->type, i, 0));
  }
  return STATUS_OK;
}

Status evaluate_batch_norm(Evaluation *evaluation) {
  const BatchNormAttributes *attributes = evaluation->node->attributes;
  const Tensor *x = evaluation->operands[0];
  int64_t count = tensor_count(x);
  for (int64_t i = 0; i < count; i++) {
    int64_t channel = position_along(&x->type, attributes->axis, i);
    double scale = tensor_get(evaluation->operands[1], channel);
    double bias = tensor_get(evaluation->operands[2], channel);
    double mean = tensor_get(evaluation->operands[3], channel);
    double variance = tensor_get(evaluation->operands[4], channel);
    tensor_set(evaluation->results[0], i,
               (tensor_get(x, i) - mean) / sqrt(variance + attributes->epsilon) * scale + bias);
  }
  return STATUS_OK;
}
