// Turns float operators between dequantize and quantize into integer ones.
//
//   quantize(relu(conv(dequantize(x), dequantize(w))))   =>   integer_conv(x, w)
//   quantize(add(dequantize(a), dequantize(b)))          =>   integer_add(a, b), or a's residual
//   quantize(batch_norm(dequantize(x)))                  =>   integer_conv(x, one tap), depthwise
//   quantize(sigmoid(dequantize(x)))                     =>   lookup(x, table)
//   integer_mul(x, lookup(x, table))                     =>   lookup(x, another table)
//   quantize(reshape(dequantize(x)))                     =>   reshape(x)
//
// A product that no quantize follows gives floats. Scales are constant and one for each tensor,
// except that weights may have one for each column, and such a product's input a computed one.
#include "interp/fold.h"
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/integer/movement.h"
#include "passes/integer/product.h"
#include "passes/integer/scaling.h"
#include "passes/passes.h"

#include <string.h>

#define DEEPEST_TABLE 5
// The sum of so many bytes is exact in f32.
#define MOST_MEAN_PIXELS 65536

// True if the value is a function of each element of `*source`, dequantised bytes.
static bool depends_on_one_byte(Value *value, int depth, Value **source) {
  Quantized grid;
  if (read_quantized(value, OP_DEQUANTIZE, &grid)) {
    *source = *source ? *source : value;
    return *source == value;
  }
  if (is_plain_constant(value))
    return type_count(&value->type) == 1;
  if (depth == 0 || !value->node || !op_has(value->node->op, TRAIT_ELEMENTWISE))
    return false;
  for (int i = 0; i < value->node->operand_count; i++)
    if (!depends_on_one_byte(value->node->operands[i], depth - 1, source))
      return false;
  return true;
}

// Computes the value again, from `entries` in the place of its dequantised bytes.
static Value *tabulate(Builder *builder, Value *value, Value *entries) {
  if (value->constant)
    return build_reshape(builder, value, (Ints){0});
  const Node *node = value->node;
  if (node->op == OP_DEQUANTIZE)
    return entries;
  Value *operands[3];
  for (int i = 0; i < node->operand_count; i++)
    operands[i] = tabulate(builder, node->operands[i], entries);
  return build_value(builder, node->op, node->attributes, operands, node->operand_count);
}

// The table that changes nothing.
static Value *build_all_bytes(Builder *builder, DType dtype) {
  uint8_t all[LOOKUP_ENTRIES];
  for (int i = 0; i < LOOKUP_ENTRIES; i++)
    all[i] = (uint8_t)i;
  Type type = TYPE_OF(dtype, LOOKUP_ENTRIES);
  return build_constant(builder, &type, all);
}

static Value *build_lookup(Builder *builder, const Node *quantize) {
  Value *input = quantize->operands[QUANTIZE_INPUT];
  Value *source = NULL;
  if (!depends_on_one_byte(input, DEEPEST_TABLE, &source) || !source ||
      source->type.rank != input->type.rank)
    return NULL;
  Value *bytes = source->node->operands[QUANTIZE_INPUT];
  Value *all = build_all_bytes(builder, bytes->type.dtype);
  Value *entries = build_on_input(builder, source->node, NULL, all);
  if (!entries->node || !fold_node_always(entries->node, &entries))
    return NULL;
  Value *table = build_on_input(builder, quantize, NULL, tabulate(builder, input, entries));
  if (!table->constant)
    return NULL;
  if (table->type.dtype == all->type.dtype &&
      memcmp(table->constant->data, all->constant->data, LOOKUP_ENTRIES) == 0)
    return bytes;
  builder->origin = input->node->op == OP_DEQUANTIZE ? quantize->origin : input->node->origin;
  return build_binary(builder, OP_LOOKUP, bytes, table);
}

// Gives one operand of an addition to the integer product that makes the other.
static Value *build_with_residual(Builder *builder, Value *product, IntegerTerm own,
                                  Value *residual, IntegerTerm other, IntegerResult result) {
  const Node *dequantize = value_only_user(product);
  const Node *node = private_producer(product);
  if (!node || (node->op != OP_INTEGER_CONV && node->op != OP_INTEGER_MATMUL) ||
      !private_producer(dequantize->results[0]) || node->operands[LINEAR_RESIDUAL] ||
      !type_same_shape(&product->type, &residual->type))
    return NULL;
  IntegerLinearAttributes attributes = *(const IntegerLinearAttributes *)node->attributes;
  if (attributes.result.rounding != result.rounding ||
      attributes.result.zero_point != own.zero_point)
    return NULL;
  attributes.product_low = attributes.result.low - own.zero_point;
  attributes.product_high = attributes.result.high - own.zero_point;
  attributes.product_scale = own.scale;
  attributes.residual = other;
  attributes.result = result;
  Value *operands[INTEGER_OPERAND_COUNT];
  memcpy(operands, node->operands, sizeof operands);
  operands[LINEAR_RESIDUAL] = residual;
  builder->origin = node->origin;
  return build_value(builder, node->op, &attributes, operands, INTEGER_OPERAND_COUNT);
}

static Value *build_arithmetic(Builder *builder, const Node *node, const Destination *destination) {
  IntegerBinaryAttributes binary = {.result = destination->result};
  Value *a;
  Value *b;
  if (!read_term(node->operands[0], destination->scale, &binary.a, &a) ||
      !read_term(node->operands[1], node->op == OP_MUL ? 1 : destination->scale, &binary.b, &b))
    return NULL;
  if (node->op == OP_MUL)
    return BUILD(builder, OP_INTEGER_MUL, &binary, a, b);
  binary.b.scale *= node->op == OP_SUB ? -1 : 1;
  Value *fused = build_with_residual(builder, a, binary.a, b, binary.b, binary.result);
  fused = fused ? fused : build_with_residual(builder, b, binary.b, a, binary.a, binary.result);
  return fused ? fused : BUILD(builder, OP_INTEGER_ADD, &binary, a, b);
}

static Value *build_batches(Builder *builder, const Node *node, Destination destination) {
  const MatmulAttributes *matmul = node->attributes;
  IntegerBinaryAttributes binary = {0};
  Value *bytes[2];
  if (node->operands[LINEAR_BIAS] || node->operands[LINEAR_RESIDUAL] ||
      !destination_clip(&destination, matmul->activation) ||
      !read_term(node->operands[0], destination.scale, &binary.a, &bytes[0]) ||
      !read_term(node->operands[1], 1, &binary.b, &bytes[1]) || bytes[0]->type.rank < 2 ||
      bytes[1]->type.rank < 2 ||
      type_dim(&bytes[0]->type, matmul->transpose_input ? -2 : -1) > INTEGER_MOST_DEPTH)
    return NULL;
  for (int i = 0; i < COUNT_OF(bytes); i++) {
    int rank = bytes[i]->type.rank;
    int64_t order[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
      order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    if (i ? matmul->transpose_weights : matmul->transpose_input)
      bytes[i] = build_transpose(builder, bytes[i], (Ints){order, rank});
  }
  binary.result = destination.result;
  return BUILD(builder, OP_INTEGER_BATCH_MATMUL, &binary, bytes[0], bytes[1]);
}

static Value *build_average(Builder *builder, const Node *node, Destination destination) {
  IntegerPoolAttributes average = {*(const PoolAttributes *)node->attributes};
  Value *bytes;
  if (!destination_clip(&destination, average.pool.activation) ||
      !read_term(node->operands[0], destination.scale, &average.input, &bytes))
    return NULL;
  average.pool.activation = (Activation){0};
  average.result = destination.result;
  // TFLite averages the bytes as they are, which decides where halves go.
  if (average.result.rounding == ROUNDING_FIXED_POINT && average.input.scale == 1 &&
      average.input.zero_point == average.result.zero_point && !average.pool.count_padding &&
      pool_always_sees_input(&average.pool))
    average.input.zero_point = average.result.zero_point = 0;
  return BUILD(builder, OP_INTEGER_AVERAGE_POOL, &average, bytes);
}

// A mean over all the pixels of an image is a pool.
static Value *build_mean(Builder *builder, const Node *node, const Destination *destination) {
  const ReduceAttributes *reduce = node->attributes;
  const Type *type = &node->operands[0]->type;
  static const int64_t pixel_axes[] = {1, 2, 3};
  unsigned axes;
  if (reduce->reduction != REDUCE_MEAN || type->rank < 3 || type->rank > 5 ||
      !known_reduce_axes(node, &axes) || axes != BIT(type->rank - 1) - 2)
    return NULL;
  for (int axis = 1; axis < type->rank; axis++)
    if (!dim_is_known(type->dims[axis]) || type->dims[axis] == 0)
      return NULL;
  IntegerPoolAttributes average = {{{type->dims + 1, type->rank - 2}},
                                   .result = destination->result};
  Value *bytes;
  if (type_span(type, 1, type->rank - 1) > MOST_MEAN_PIXELS ||
      !read_term(node->operands[0], destination->scale, &average.input, &bytes))
    return NULL;
  Value *mean = BUILD(builder, OP_INTEGER_AVERAGE_POOL, &average, bytes);
  return reduce->keep_dims ? mean
                           : build_squeeze(builder, mean, (Ints){pixel_axes, type->rank - 2});
}

static Value *build_integer(Builder *builder, Map *cache, const Destination *destination) {
  const Node *node = private_producer(destination->value);
  if (!node)
    return NULL;
  builder->origin = node->origin;
  Value *scaled = build_integer_scaling(builder, destination);
  if (scaled)
    return scaled;
  if (node->op == OP_ADD || node->op == OP_SUB || node->op == OP_MUL)
    return build_arithmetic(builder, node, destination);
  if (node->op == OP_AVERAGE_POOL)
    return build_average(builder, node, *destination);
  if (node->op == OP_REDUCE)
    return build_mean(builder, node, destination);
  if (has_byte_weights(node))
    return build_product_of_bytes(builder, cache, node, *destination);
  return node->op == OP_MATMUL ? build_batches(builder, node, *destination) : NULL;
}

static bool fuse_into_bytes(Builder *builder, Node *node, void *cache) {
  if (node->op != OP_QUANTIZE)
    return sink_dequantize(builder, node);
  Destination destination;
  if (!read_destination(node, &destination))
    return false;
  Value *bytes = build_lookup(builder, node);
  bytes = bytes ? bytes : build_integer(builder, cache, &destination);
  return bytes ? replace_result(node, bytes) : hoist_quantize(builder, node);
}

// The bytes that a value is looked up from, or the value itself. NULL for a single number.
static Value *lookup_source(Value *value) {
  if (is_plain_constant(value) && type_count(&value->type) == 1)
    return NULL;
  const Node *lookup = value_producer(value, OP_LOOKUP);
  return lookup && is_plain_constant(lookup->operands[1]) ? lookup->operands[0] : value;
}

// What the value is for each byte of its source.
static Value *build_table(Builder *builder, Value *value) {
  const Value *source = lookup_source(value);
  if (!source)
    return build_reshape(builder, value, (Ints){0});
  return source == value ? build_all_bytes(builder, value->type.dtype) : value->node->operands[1];
}

// A function of one tensor, of lookups of it and of single numbers is one lookup.
static bool merge_lookups(Builder *builder, Node *node, void *context) {
  (void)context;
  bool is_lookup = node->op == OP_LOOKUP;
  if (!is_lookup && node->op != OP_INTEGER_ADD && node->op != OP_INTEGER_MUL)
    return false;
  Value *a = node->operands[0];
  Value *b = node->operands[1];
  Value *source = lookup_source(a);
  Value *other = is_lookup ? NULL : lookup_source(b);
  if (is_lookup ? source == a || !is_plain_constant(b) : source && other && source != other)
    return false;
  source = source ? source : other;
  if (!source || !dtype_is_byte(source->type.dtype) || source->type.rank == RANK_UNKNOWN ||
      source->type.rank != node->results[0]->type.rank)
    return false;
  Value *table = BUILD(builder, node->op, node->attributes, build_table(builder, a),
                       is_lookup ? b : build_table(builder, b));
  return replace_result(node, build_binary(builder, OP_LOOKUP, source, table));
}

static bool fuse_into_wide_numbers(Builder *builder, Node *node, void *cache) {
  if (node->op == OP_CAST && node->results[0]->type.dtype == DTYPE_I32) {
    Value *sums = build_product_of_sums(builder, cache, private_producer(node->operands[0]));
    return sums && replace_result(node, sums);
  }
  IntegerInput input;
  return has_byte_weights(node) && read_integer_input(builder, node, &input) &&
         replace_result(node, build_product_of_floats(builder, cache, node, input));
}

Status fuse_integer(Module *module, const PassOptions *options) {
  (void)options;
  if (module->target == TARGET_OPENCL) // whose products are all of floats
    return STATUS_OK;
  Map cache = {arena_create(module->arena)};
  Status status = rewrite_module(module, fuse_into_bytes, &cache);
  status = status ? status : rewrite_module(module, merge_lookups, NULL);
  status = status ? status : rewrite_module(module, fuse_into_wide_numbers, &cache);
  arena_destroy(cache.arena);
  return status;
}
