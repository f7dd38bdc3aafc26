#include "passes/loops/scans.h"

#include "passes/common/pieces.h"
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/loops/index.h"

// No axis is this long, so a slice that ends here reaches its end.
#define PAST_ANY_END INT32_MAX

static bool has_index(const Graph *body, const Value *value, int64_t element, LoopIndex expected) {
  LoopIndex index;
  return loop_index(body, value, element, &index) && index.advances == expected.advances &&
         (expected.offset == PAST_ANY_END ? index.offset >= PAST_ANY_END
                                          : index.offset == expected.offset);
}

// True if the value is buffer[start:end], along the first axis.
static bool is_slice_of(const Value *value, const Value *buffer, LoopIndex start, LoopIndex end) {
  const Node *slice = value_producer(value, OP_SLICE);
  if (!slice || slice->operands[0] != buffer ||
      (slice->operands[4] && !is_filled_with(slice->operands[4], 1)))
    return false;
  Dim count = type_count(&slice->operands[1]->type);
  bool matches = dim_is_known(count) && count > 0;
  for (int64_t i = 0; matches && i < count; i++)
    matches = has_index(buffer->graph, slice->operands[1], i, i ? (LoopIndex){0} : start) &&
              has_index(buffer->graph, slice->operands[2], i,
                        i ? (LoopIndex){.offset = PAST_ANY_END} : end) &&
              (!slice->operands[3] ||
               has_index(buffer->graph, slice->operands[3], i, (LoopIndex){.offset = i}));
  return matches;
}

// The item that `next` puts in the tensor `buffer` at the position of the iteration, or NULL.
static Value *written_item(const Value *buffer, const Node *next) {
  if (next->op == OP_SCATTER_ND)
    return next->operands[0] == buffer && is_iteration_plus(buffer->graph, next->operands[1], 0) &&
                   ((const ScatterAttributes *)next->attributes)->mode == SCATTER_SET
               ? next->operands[2]
               : NULL;
  bool is_splice = next->op == OP_CONCAT && next->operand_count == 3 &&
                   split_concat_axis(next) == 0 && type_dim(&next->operands[1]->type, 0) == 1 &&
                   is_slice_of(next->operands[0], buffer, (LoopIndex){0}, (LoopIndex){true, 0}) &&
                   is_slice_of(next->operands[2], buffer, (LoopIndex){true, 1},
                               (LoopIndex){.offset = PAST_ANY_END});
  return is_splice ? next->operands[1] : NULL;
}

static bool is_only_stacked(const Value *list) {
  FOR_EACH_USE(use, list) {
    const ListStackAttributes *stack = use->node->attributes;
    if (use->node->op != OP_LIST_STACK || use->index != 0 || stack->concat)
      return false;
  }
  return true;
}

// True if each iteration overwrites the first item of a list.
static bool keeps_last_item(const Graph *body, const Node *next) {
  return next->op == OP_LIST_PUT && has_index(body, next->operands[1], 0, (LoopIndex){0});
}

// The item that `next` adds to an empty list, or puts in the place of the one before; or NULL.
static Value *listed_item(const Node *loop, int slot, const Node *next) {
  const Value *list = loop->regions[0]->parameters[1 + slot];
  const Value *initial = loop->operands[LOOP_FIRST_CARRIED + slot];
  if (!next->operand_count || next->operands[0] != list || !initial->type.vacant ||
      !is_only_stacked(loop->results[slot]))
    return NULL;
  if (next->op == OP_LIST_INSERT)
    return next->operands[2] ? NULL : next->operands[1];
  bool appends = next->op == OP_LIST_PUT && is_iteration_plus(list->graph, next->operands[1], 0);
  return appends || keeps_last_item(list->graph, next) ? next->operands[2] : NULL;
}

static Value *filled_item(const Node *loop, int slot) {
  const Graph *body = loop->regions[0];
  const Value *parameter = body->parameters[1 + slot];
  const Node *next = body->yield->operands[1 + slot]->node;
  if (!loop->results[slot]->uses || !next || parameter->type.optional)
    return NULL;
  Value *item =
      parameter->type.list ? listed_item(loop, slot, next) : written_item(parameter, next);
  return item && item->type.rank != RANK_UNKNOWN && item->type.rank < MAX_RANK ? item : NULL;
}

// The scanned items, then what the loop did not reach of the buffer.
static Value *build_buffer(Builder *builder, const Node *loop, Value *initial, Value *scanned) {
  Value *shape = build_unary(builder, OP_SHAPE, initial);
  if (loop_runs(loop, type_dim(&initial->type, 0)))
    return build_binary(builder, OP_RESHAPE, scanned, shape);
  Value *count = build_reshape(builder, build_iteration_count(builder, loop), INTS(1));
  Value *written =
      build_binary(builder, OP_RESHAPE, scanned,
                   BUILD_CONCAT(builder, 0, count, build_slice(builder, shape, 0, 1, MAX_RANK)));
  Value *rest =
      BUILD(builder, OP_SLICE, NULL, initial, count, build_ints(builder, INTS(INT64_MAX)));
  return BUILD_CONCAT(builder, 0, written, rest);
}

static void replace_stacks(Builder *builder, const Value *list, Value *scanned) {
  while (list->uses) {
    Node *stack = list->uses->node;
    int axis = (int)((const ListStackAttributes *)stack->attributes)->axis;
    replace_result(stack, build_move_axis(builder, scanned, 0, axis));
    node_remove(stack);
  }
}

// A copy of the loop that takes over its body, and scans `items` as well.
static void extend_loop(Builder *builder, Node *loop, Value *const *items, int count,
                        Value **results) {
  Graph *body = loop->regions[0];
  for (int i = 0; i < count; i++)
    node_append_operand(body->yield, items[i]);
  loop->region_count = 0;
  build_with_regions(builder, OP_LOOP, body, NULL, loop->operands, loop->operand_count, results,
                     loop->result_count + count);
}

bool scan_filled_values(Builder *builder, Node *loop) {
  Arena *scratch = arena_create(builder->module->arena);
  const Graph *body = loop->regions[0];
  ARRAY(Value *) items = {0};
  ARRAY(int) slots = {0};
  for (int slot = 0; slot < loop->operand_count - LOOP_FIRST_CARRIED; slot++) {
    Value *item = filled_item(loop, slot);
    if (item) {
      ARRAY_PUSH(scratch, &items, item);
      ARRAY_PUSH(scratch, &slots, slot);
    }
  }
  if (items.count) {
    Value **results = ARENA_ARRAY(scratch, Value *, (size_t)(loop->result_count + items.count));
    extend_loop(builder, loop, items.items, items.count, results);
    for (int i = 0; i < slots.count && !builder->error; i++) {
      Value *filled = loop->results[slots.items[i]];
      Value *initial = loop->operands[LOOP_FIRST_CARRIED + slots.items[i]];
      Value *scanned = results[loop->result_count + i];
      if (keeps_last_item(body, body->yield->operands[1 + slots.items[i]]->node))
        scanned = build_slice(builder, scanned, 0, -1, INT64_MAX);
      if (filled->type.list)
        replace_stacks(builder, filled, scanned);
      else
        value_replace(filled, build_buffer(builder, loop, initial, scanned));
    }
    replace_results(loop, results);
  }
  arena_destroy(scratch);
  return items.count > 0;
}
