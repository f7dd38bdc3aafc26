#include "passes/common/pieces.h"

#include "passes/common/query.h"
#include "passes/common/rewrite.h"

int64_t split_concat_axis(const Node *node) {
  return ((const SplitConcatAttributes *)node->attributes)->axis;
}

const int64_t *part_offsets(Map *cache, const Node *node) {
  bool joins = node->op == OP_CONCAT;
  Value *const *parts = joins ? node->operands : node->results;
  int count = joins ? node->operand_count : node->result_count;
  void **slot = map_slot(cache, &node->id, sizeof node->id);
  int64_t *offsets = *slot;
  if (!offsets) {
    offsets = *slot = ARENA_ARRAY(cache->arena, int64_t, (size_t)count + 1);
    for (int i = 0; i < count; i++)
      offsets[i + 1] = dim_add(offsets[i], type_dim(&parts[i]->type, split_concat_axis(node)));
  }
  return dim_is_known(offsets[count]) ? offsets : NULL;
}

bool slice_as_piece(const Node *slice, Piece *piece) {
  if (!slice || slice->op != OP_SLICE)
    return false;
  const Type *whole = &slice->operands[0]->type;
  SliceRanges ranges;
  if (!known_slice_ranges(slice, &ranges) ||
      (slice->operands[4] && !is_filled_with(slice->operands[4], 1)))
    return false;
  int cut_axes = 0;
  for (int axis = 0; axis < whole->rank; axis++) {
    if (dim_same(ranges.counts[axis], whole->dims[axis]))
      continue;
    if (!dim_is_known(ranges.counts[axis]) || !dim_is_known(whole->dims[axis]))
      return false;
    *piece = (Piece){slice->operands[0], axis, ranges.starts[axis],
                     ranges.starts[axis] + ranges.counts[axis]};
    cut_axes++;
  }
  return cut_axes == 1;
}

bool value_as_piece(Map *cache, const Value *value, Piece *piece) {
  const Node *split = value_producer(value, OP_SPLIT);
  if (!split)
    return slice_as_piece(value->node, piece);
  const int64_t *offsets = part_offsets(cache, split);
  if (!offsets)
    return false;
  *piece = (Piece){split->operands[0], split_concat_axis(split), offsets[value->index],
                   offsets[value->index + 1]};
  return true;
}

Value *build_piece(Builder *builder, const Piece *piece) {
  if (piece->start == 0 && piece->end == type_dim(&piece->whole->type, piece->axis))
    return piece->whole;
  return build_slice(builder, piece->whole, piece->axis, piece->start, piece->end);
}

bool lists_run(const Value *indices, Dim size, int64_t *start) {
  if (!dim_is_known(size) || !is_plain_constant(indices) || type_count(&indices->type) == 0)
    return false;
  int64_t count = type_count(&indices->type);
  int64_t first = tensor_get_int(indices->constant, 0);
  if (first < -size || first > (first < 0 ? 0 : size) - count)
    return false;
  for (int64_t i = 1; i < count; i++)
    if (tensor_get_int(indices->constant, i) != first + i)
      return false;
  *start = first < 0 ? first + size : first;
  return true;
}

bool gather_to_slice(Builder *builder, Node *node) {
  const GatherAttributes *gather = node->attributes;
  Value *x = node->operands[0];
  const Value *indices = node->operands[1];
  int64_t start;
  // Shape arithmetic is done once, at binding, and gains nothing.
  if (x->elements || gather->batch_dims ||
      !lists_run(indices, type_dim(&x->type, gather->axis), &start))
    return false;
  int64_t count = type_count(&indices->type);
  Value *run = build_piece(builder, &(Piece){x, gather->axis, start, start + count});
  if (indices->type.rank == 0)
    run = build_squeeze(builder, run, INTS(gather->axis));
  else if (indices->type.rank > 1)
    run = build_constant_reshape(builder, run, &node->results[0]->type);
  return run && replace_result(node, run);
}
