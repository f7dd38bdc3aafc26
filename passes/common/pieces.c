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

bool gather_to_slice(Builder *builder, Node *node) {
  const GatherAttributes *gather = node->attributes;
  Value *x = node->operands[0];
  const Value *indices = node->operands[1];
  Dim size = type_dim(&x->type, gather->axis);
  // Shape arithmetic is done once, at binding, and gains nothing.
  if (x->elements || gather->batch_dims || !dim_is_known(size) || !is_plain_constant(indices) ||
      type_count(&indices->type) == 0)
    return false;
  int64_t count = type_count(&indices->type);
  int64_t first = tensor_get_int(indices->constant, 0);
  if (first < -size || first > (first < 0 ? 0 : size) - count)
    return false;
  for (int64_t i = 1; i < count; i++)
    if (tensor_get_int(indices->constant, i) != first + i)
      return false;
  int64_t start = first < 0 ? first + size : first;
  Value *run = build_piece(builder, &(Piece){x, gather->axis, start, start + count});
  if (indices->type.rank == 0)
    run = build_squeeze(builder, run, INTS(gather->axis));
  else if (indices->type.rank > 1)
    run = build_constant_reshape(builder, run, &node->results[0]->type);
  return run && replace_result(node, run);
}

// The piece of x that scatter_nd's constant indices list in row-major order, if they list one.
static bool scattered_piece(Value *x, const Tensor *indices, Piece *piece) {
  int depth = (int)type_dim(&indices->type, -1);
  int64_t count = tensor_count(indices) / depth;
  Type box = type_make(x->type.dtype, depth, x->type.dims);
  *piece = (Piece){x, 0, 0, box.dims[0]};
  for (int axis = 0; axis < depth; axis++) {
    int64_t first = tensor_get_int(indices, axis);
    int64_t last = tensor_get_int(indices, (count - 1) * depth + axis);
    if (first < 0 || last < first || last >= box.dims[axis])
      return false;
    if (last + 1 - first < box.dims[axis])
      *piece = (Piece){x, axis, first, last + 1};
  }
  box.dims[piece->axis] = piece->end - piece->start;
  for (int64_t i = 0; i < count; i++)
    for (int64_t axis = depth - 1, rest = i; axis >= 0; rest /= box.dims[axis--])
      if (tensor_get_int(indices, i * depth + axis) !=
          rest % box.dims[axis] + (axis == piece->axis ? piece->start : 0))
        return false;
  return count == type_count(&box);
}

bool scatter_to_concat(Builder *builder, Node *node) {
  Value *x = node->operands[0];
  const Value *indices = node->operands[1];
  Piece piece;
  if (((const ScatterAttributes *)node->attributes)->mode != SCATTER_SET ||
      !type_is_static(&x->type) || !is_plain_constant(indices) || type_count(&indices->type) == 0 ||
      !scattered_piece(x, indices->constant, &piece))
    return false;
  Type box = x->type;
  box.dims[piece.axis] = piece.end - piece.start;
  Value *before = build_piece(builder, &(Piece){x, piece.axis, 0, piece.start});
  Value *after = build_piece(builder, &(Piece){x, piece.axis, piece.end, x->type.dims[piece.axis]});
  Value *updates = build_constant_reshape(builder, node->operands[2], &box);
  return replace_result(node, BUILD_CONCAT(builder, piece.axis, before, updates, after));
}
