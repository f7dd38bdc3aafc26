// Keeps one copy of equal constants, and computes equal pure expressions once.
//
//   a = add(x, y); b = add(y, x); c = mul(a, b)   =>   a = add(x, y); c = mul(a, a)
#include "passes/common/rewrite.h"
#include "passes/passes.h"
#include "support/map.h"

#include <string.h>
#include <xxhash.h>

// Nearly all weights differ within this many bytes, so the rest of them is never read.
enum { SAMPLE_BYTES = 256 };

static uint64_t constant_hash(const Value *value, size_t most_bytes) {
  const Type *type = &value->type;
  uint64_t seed = XXH3_64bits_withSeed(type->dims, (size_t)type->rank * sizeof(Dim), type->dtype);
  size_t size = type_bytes(type);
  return XXH3_64bits_withSeed(value->constant->data, size < most_bytes ? size : most_bytes, seed);
}

static bool constants_equal(const Value *a, const Value *b) {
  return a->type.dtype == b->type.dtype && type_same_shape(&a->type, &b->type) &&
         memcmp(a->constant->data, b->constant->data, type_bytes(&a->type)) == 0;
}

// Enters the constant under a hash of its first bytes. False if a different one has that place.
static bool merge_constant(Map *seen, Value *value, size_t most_bytes) {
  uint64_t hash = constant_hash(value, most_bytes);
  void **first = map_slot(seen, &hash, sizeof hash);
  if (!*first)
    *first = value;
  else if (constants_equal(*first, value))
    value_replace(value, *first);
  else
    return false;
  return true;
}

static void merge_constants(Module *module, Arena *scratch) {
  Map by_sample = {scratch};
  Map by_contents = {scratch};
  for (int i = 0; i < module->constants.count; i++) {
    Value *value = module->constants.items[i];
    if (value->uses && type_is_tensor(&value->type) && !value->constant->packing &&
        !merge_constant(&by_sample, value, SAMPLE_BYTES))
      merge_constant(&by_contents, value, SIZE_MAX);
  }
}

// The id of an operand, with those of a commutative operator in ascending order.
static int operand_key(const Node *node, int index) {
  if (op_has(node->op, TRAIT_COMMUTATIVE) && node->operands[0]->id > node->operands[1]->id)
    index = 1 - index;
  return node->operands[index] ? node->operands[index]->id : -1;
}

static uint64_t node_hash(const Node *node) {
  uint64_t hash = attributes_hash(op_info(node->op)->schema, node->attributes, node->op);
  for (int i = 0; i < node->operand_count; i++)
    hash = XXH3_64bits_withSeed(&(int){operand_key(node, i)}, sizeof(int), hash);
  return hash;
}

static bool nodes_equal(const Node *a, const Node *b) {
  if (a->op != b->op || a->operand_count != b->operand_count || a->result_count != b->result_count)
    return false;
  for (int i = 0; i < a->operand_count; i++)
    if (operand_key(a, i) != operand_key(b, i))
      return false;
  return attributes_equal(op_info(a->op)->schema, a->attributes, b->attributes);
}

static bool merge_node(Builder *builder, Node *node, void *context) {
  (void)builder;
  if (node->region_count || !node_is_pure(node))
    return false;
  uint64_t hash = node_hash(node);
  void **slot = map_slot(context, &hash, sizeof hash);
  Node *earlier = *slot;
  if (earlier && earlier->graph && node_ancestor_in(node, earlier->graph) &&
      nodes_equal(earlier, node))
    return replace_results(node, earlier->results);
  *slot = node;
  return false;
}

Status merge_common(Module *module, const PassOptions *options) {
  (void)options;
  Arena *scratch = arena_create(module->arena);
  merge_constants(module, scratch);
  Status status = rewrite_module(module, merge_node, &(Map){scratch});
  arena_destroy(scratch);
  return status;
}
