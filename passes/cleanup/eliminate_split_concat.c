// Cancels splits, slices and gathers against concats, and marks the splits and concats that remain
// as views, so that the binder lets their parts share the memory of the whole.
//
//   a, b = split(concat(x, y))             =>   x, y
//   concat(x[0:2], x[2:5], z)              =>   concat(x[0:5], z)
//   concat(concat(x, y), z)                =>   concat(x, y, z)
//   c = concat(x, y); d = concat(x, y, z)  =>   c = concat(x, y); d = concat(c, z)
//
// The last form is how a dense block grows in one buffer. Stacking and unstacking are concats and
// splits between reshapes, which cancel as well.
#include "passes/cleanup/simplify.h"
#include "passes/common/pieces.h"
#include "passes/passes.h"

// The index of the part that holds the element at `position`.
static int part_at(const int64_t *offsets, int count, int64_t position) {
  int low = 0;
  for (int high = count; high - low > 1;) {
    int middle = low + (high - low) / 2;
    *(offsets[middle] <= position ? &low : &high) = middle;
  }
  return low;
}

// A piece of a concat, taken from its parts instead, or NULL. Several parts need a new concat.
static Value *take_from_parts(Builder *builder, Map *cache, const Piece *piece, bool may_join) {
  const Node *concat = value_producer(piece->whole, OP_CONCAT);
  const int64_t *offsets = concat ? part_offsets(cache, concat) : NULL;
  if (!offsets || split_concat_axis(concat) != piece->axis || piece->start >= piece->end)
    return NULL;
  int first = part_at(offsets, concat->operand_count, piece->start);
  int last = part_at(offsets, concat->operand_count, piece->end - 1);
  if (first != last && !may_join)
    return NULL;
  Value **parts = ARENA_ARRAY(cache->arena, Value *, (size_t)(last + 1 - first));
  for (int i = first; i <= last; i++)
    parts[i - first] = build_piece(
        builder, &(Piece){concat->operands[i], piece->axis, max_int(piece->start - offsets[i], 0),
                          min_int(piece->end, offsets[i + 1]) - offsets[i]});
  return build_concat(builder, parts, last + 1 - first, piece->axis);
}

// A slice that goes straight into another concat can hand it the parts. That is how assignments to
// one tensor add up. The limit keeps a long run of them from growing quadratically.
static bool only_feeds_short_concat(const Node *node) {
  enum { MOST_PARTS = 32 };
  const Node *user = value_only_user(node->results[0]);
  const Node *concat = node->operands[0]->node;
  return node->op == OP_SLICE && user && user->op == OP_CONCAT &&
         split_concat_axis(user) == split_concat_axis(concat) &&
         concat->operand_count <= MOST_PARTS;
}

static bool cancel_against_concat(Builder *builder, Node *node, Map *cache) {
  if (!value_producer(node->operands[0], OP_CONCAT))
    return false;
  // Smaller concats replace the large one only if all of its readers take them.
  bool may_join = private_producer(node->operands[0]) || only_feeds_short_concat(node);
  Value **parts = ARENA_ARRAY(cache->arena, Value *, (size_t)node->result_count);
  for (int i = 0; i < node->result_count; i++) {
    Piece piece;
    if (!value_as_piece(cache, node->results[i], &piece))
      return false;
    parts[i] = take_from_parts(builder, cache, &piece, may_join);
    if (!parts[i])
      return false;
  }
  return replace_results(node, parts);
}

static bool merge_slices(Builder *builder, Node *node, Map *cache) {
  Piece outer;
  Piece inner;
  if (!slice_as_piece(node, &outer) || !value_as_piece(cache, outer.whole, &inner) ||
      inner.axis != outer.axis)
    return false;
  Piece both = {inner.whole, inner.axis, inner.start + outer.start, inner.start + outer.end};
  return replace_result(node, build_piece(builder, &both));
}

static bool is_nested_concat(const Value *value) {
  const Node *inner = private_producer(value);
  const Node *outer = value_only_user(value);
  return inner && inner->op == OP_CONCAT && outer->op == OP_CONCAT &&
         split_concat_axis(inner) == split_concat_axis(outer);
}

// The parts that are not empty, with those of nested concats in their place.
static Values flat_parts(Arena *arena, const Node *concat) {
  Values parts = {0};
  Values pending = {0};
  ARRAY_PUSH(arena, &pending, concat->results[0]);
  while (pending.count) {
    Value *part = pending.items[--pending.count];
    if (part == concat->results[0] || is_nested_concat(part)) {
      for (int i = part->node->operand_count - 1; i >= 0; i--)
        ARRAY_PUSH(arena, &pending, part->node->operands[i]);
    } else if (type_dim(&part->type, split_concat_axis(concat)) != 0) {
      ARRAY_PUSH(arena, &parts, part);
    }
  }
  return parts;
}

// The number of parts, from the first on, that are all the results of one split in order, or 0.
static int whole_split_length(Value *const *parts, int count, int64_t axis) {
  const Node *split = value_producer(parts[0], OP_SPLIT);
  if (!split || split_concat_axis(split) != axis || split->result_count > count)
    return 0;
  for (int i = 0; i < split->result_count; i++)
    if (parts[i] != split->results[i])
      return 0;
  return split->result_count;
}

// One value for as many of the first parts as lie next to each other in another.
static Value *join_neighbours(Builder *builder, Map *cache, Value *const *parts, int count,
                              int64_t axis, int *length) {
  *length = whole_split_length(parts, count, axis);
  if (*length)
    return parts[0]->node->operands[0];
  *length = 1;
  Piece run;
  Piece next;
  if (!value_as_piece(cache, parts[0], &run) || run.axis != axis)
    return parts[0];
  for (; *length < count && value_as_piece(cache, parts[*length], &next) &&
         next.whole == run.whole && next.axis == axis && next.start == run.end;
       ++*length)
    run.end = next.end;
  return *length > 1 ? build_piece(builder, &run) : parts[0];
}

static bool shorten_concat(Builder *builder, Node *node, Map *cache) {
  // The outermost concat takes a whole nest apart at once, which keeps long chains linear.
  if (is_nested_concat(node->results[0]))
    return false;
  int64_t axis = split_concat_axis(node);
  Values parts = flat_parts(cache->arena, node);
  int count = 0;
  for (int i = 0, length; i < parts.count; i += length)
    parts.items[count++] =
        join_neighbours(builder, cache, parts.items + i, parts.count - i, axis, &length);
  bool same = count == node->operand_count;
  for (int i = 0; same && i < count; i++)
    same = parts.items[i] == node->operands[i];
  return count && !same && replace_result(node, build_concat(builder, parts.items, count, axis));
}

static bool cancel(Builder *builder, Node *node, void *context) {
  if (simplify_movement(builder, node))
    return true;
  switch (node->op) {
  case OP_GATHER:
    return gather_to_slice(builder, node);
  case OP_SLICE:
    return merge_slices(builder, node, context) || cancel_against_concat(builder, node, context);
  case OP_SPLIT:
    return cancel_against_concat(builder, node, context);
  case OP_CONCAT:
    return shorten_concat(builder, node, context);
  default:
    return false;
  }
}

// A sequence of parts that some concat begins with.
typedef struct {
  Node *concat; // of exactly these parts, or NULL
} Prefix;

static void reuse_earlier_concat(Node *node, Map *prefixes) {
  Prefix *prefix = NULL;
  const Node *longest = NULL;
  int covered = 0;
  for (int i = 0; i < node->operand_count; i++) {
    int64_t key[] = {(intptr_t)prefix, node->operands[i]->id, split_concat_axis(node)};
    void **slot = map_slot(prefixes, key, sizeof key);
    prefix = *slot = *slot ? *slot : ARENA_NEW(prefixes->arena, Prefix);
    if (prefix->concat && prefix->concat->graph == node->graph && i + 1 < node->operand_count) {
      longest = prefix->concat;
      covered = i;
    }
  }
  if (prefix)
    prefix->concat = node;
  if (!longest)
    return;
  node_set_operand(node, covered, longest->results[0]);
  node_set_operands(node, node->operands + covered, node->operand_count - covered);
}

static bool mark_view(Builder *builder, Node *node, void *context) {
  (void)builder;
  if ((node->op != OP_CONCAT && node->op != OP_SPLIT) || node->results[0]->elements)
    return false;
  if (node->op == OP_CONCAT)
    reuse_earlier_concat(node, context);
  node_set_attributes(node, &(SplitConcatAttributes){split_concat_axis(node), .view = true});
  return false;
}

Status eliminate_split_concat(Module *module, const PassOptions *options) {
  (void)options;
  Arena *scratch = arena_create(module->arena);
  Status status = rewrite_module(module, cancel, &(Map){scratch});
  if (!status)
    status = rewrite_module(module, mark_view, &(Map){scratch});
  arena_destroy(scratch);
  return status;
}
