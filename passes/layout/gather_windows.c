// Window attention pads an image, rolls it and cuts it into windows, and undoes that afterwards.
// All of this only moves whole rows of channels, so one gather does it, and a product next to it
// can run on the side that has fewer rows.
//
//   transpose(roll(x))               =>   gather(x, rows)
//   matmul(norm(transpose(pad(x))))  =>   gather(matmul(norm(concat(x, one row of zeros))), rows)
//   slice(transpose(matmul(x)))      =>   matmul(gather(x, rows))
//
// Shapes must be static. The rows are found by moving their numbers in the same way.
#include "passes/common/order.h"
#include "passes/common/pieces.h"
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/passes.h"

#define MOST_MOVES 48
#define MOST_ROW_OPERATIONS 4
#define FEWEST_CHANNELS 16
// Copying a float takes as long as this many multiply-adds.
#define COPY_COST 16
// Rows are kept as [1, 1, rows, channels], which suits convolutions too.
#define ROW_AXIS 2

// How a value's rows follow from those of one source.
typedef struct {
  Value *source;
  const Node *moves[MOST_MOVES]; // once for each path that leads through them
  int move_count, transposes, concats, pads;
} Route;

static int64_t row_count(const Value *value) {
  return type_span(&value->type, 0, value->type.rank - 1);
}

static bool has_rows(const Value *value) {
  return type_is_static(&value->type) && value->type.rank >= 2 && type_count(&value->type) > 0 &&
         dtype_is_float(value->type.dtype) && type_dim(&value->type, -1) >= FEWEST_CHANNELS;
}

static bool pads_with_zero_rows(const Node *node, int last) {
  Dim before[MAX_RANK], after[MAX_RANK];
  return ((const PadAttributes *)node->attributes)->mode == PAD_CONSTANT &&
         (!node->operands[2] || is_filled_with(node->operands[2], 0)) &&
         known_pad_amounts(node, before, after) && before[last] == 0;
}

// The node may be NULL.
static bool moves_rows(const Node *node) {
  if (!node || node->result_count != 1 || !node->operand_count || !node->operands[0] ||
      !has_rows(node->operands[0]) || !has_rows(node->results[0]) ||
      type_dim(&node->operands[0]->type, -1) != type_dim(&node->results[0]->type, -1))
    return false;
  int last = node->results[0]->type.rank - 1;
  Order order;
  SliceRanges ranges;
  switch (node->op) {
  case OP_TRANSPOSE:
    return node_as_order(node, &order) && order.axes[last] == last;
  case OP_SLICE:
    return known_slice_ranges(node, &ranges) && ranges.steps[last] == 1;
  case OP_CONCAT:
    return node->operand_count == 2 && axis_from_start(split_concat_axis(node), last + 1) != last;
  case OP_PAD:
    return pads_with_zero_rows(node, last);
  default:
    return op_has(node->op, TRAIT_RESHAPES);
  }
}

// False if the rows have several sources, or take too many moves.
static bool trace(Value *value, Route *route) {
  const Node *node = value->node;
  if (!moves_rows(node)) {
    bool is_only_source = !route->source || route->source == value;
    route->source = value;
    return is_only_source;
  }
  if (route->move_count == MOST_MOVES)
    return false;
  route->moves[route->move_count++] = node;
  route->transposes += node->op == OP_TRANSPOSE;
  route->concats += node->op == OP_CONCAT;
  route->pads += node->op == OP_PAD;
  return trace(node->operands[0], route) &&
         (node->op != OP_CONCAT || trace(node->operands[1], route));
}

// For each row of a traced value, its number among the source's `count`; `count` for padding.
static Value *build_numbers(Builder *builder, const Value *value, int64_t count) {
  const Node *node = value->node;
  Type shape = value->type;
  shape.dims[shape.rank - 1] = 1;
  Value *end = build_int(builder, count);
  Value *numbers = moves_rows(node) ? build_numbers(builder, node->operands[0], count)
                                    : BUILD(builder, OP_RANGE, NULL, build_int(builder, 0), end,
                                            build_int(builder, 1));
  if (!moves_rows(node) || op_has(node->op, TRAIT_RESHAPES))
    return build_constant_reshape(builder, numbers, &shape);
  if (node->op == OP_CONCAT)
    return BUILD_CONCAT(builder, split_concat_axis(node), numbers,
                        build_numbers(builder, node->operands[1], count));
  if (node->op == OP_PAD)
    return BUILD(builder, OP_PAD, NULL, numbers, node->operands[1], end, node->operands[3]);
  return build_on_input(builder, node, NULL, numbers);
}

static Value *build_rows(Builder *builder, Value *x, const Route *route) {
  int64_t channels = type_dim(&x->type, -1);
  Value *rows = build_reshape(builder, x, INTS(1, 1, row_count(x), channels));
  if (!route->pads)
    return rows;
  Value *zeros = build_binary(builder, OP_BROADCAST, build_scalar(builder, x->type.dtype, 0),
                              build_ints(builder, INTS(1, 1, 1, channels)));
  return BUILD_CONCAT(builder, ROW_AXIS, rows, zeros);
}

// Takes `rows` along the route that ends in `moved`.
static Value *build_gathered(Builder *builder, Value *rows, const Value *moved,
                             const Route *route) {
  Value *numbers = build_numbers(builder, moved, row_count(route->source));
  return BUILD(builder, OP_GATHER, &(GatherAttributes){.axis = ROW_AXIS}, rows,
               build_reshape(builder, numbers, INTS(-1)));
}

static bool is_movable_product(const Node *node) {
  return is_row_product(node) && !node->operands[LINEAR_RESIDUAL] && has_rows(node->results[0]) &&
         has_rows(node->operands[LINEAR_INPUT]) &&
         (node->op == OP_MATMUL || node->results[0]->type.rank == 4);
}

static bool is_row_norm(const Node *node) {
  if (!node || node->op != OP_NORMALIZE || !has_rows(node->results[0]))
    return false;
  for (int i = 1; i < node->operand_count; i++)
    if (node->operands[i] && node->operands[i]->type.rank != 1)
      return false;
  return ints_equal(((const NormalizeAttributes *)node->attributes)->axes,
                    INTS(node->results[0]->type.rank - 1));
}

static Value *build_on_rows(Builder *builder, const Node *node, Value *rows) {
  if (op_has(node->op, TRAIT_RESHAPES))
    return rows;
  if (node->op != OP_NORMALIZE)
    return build_on_input(builder, node, NULL, rows);
  NormalizeAttributes norm = *(const NormalizeAttributes *)node->attributes;
  norm.axes = INTS(ROW_AXIS + 1);
  return build_on_input(builder, node, &norm, rows);
}

// In multiply-adds, of running the product on `fewer` rows less, while `copied` rows grow `wider`.
static double saving(const Node *product, int64_t fewer, int64_t copied, int64_t wider) {
  return (double)fewer * (double)type_count(&product->operands[LINEAR_WEIGHTS]->type) -
         (double)copied * (double)wider * COPY_COST;
}

static int64_t widening(const Node *product) {
  return type_dim(&product->results[0]->type, -1) - type_dim(&product->operands[0]->type, -1);
}

static bool multiply_before_padding(Builder *builder, Node *product) {
  const Node *operations[MOST_ROW_OPERATIONS] = {product};
  int count = 1;
  for (const Node *node; count < MOST_ROW_OPERATIONS; operations[count++] = node) {
    node = private_producer(operations[count - 1]->operands[0]);
    if (!is_row_norm(node) && !(moves_rows(node) && op_has(node->op, TRAIT_RESHAPES)))
      break;
  }
  Value *moved = operations[count - 1]->operands[0];
  Route route = {0};
  if (!trace(moved, &route) || !route.pads)
    return false;
  int64_t fewer = row_count(moved) - row_count(route.source) - 1;
  if (fewer <= 0 || saving(product, fewer, row_count(moved), widening(product)) <= 0)
    return false;
  Value *rows = build_rows(builder, route.source, &route);
  while (count)
    rows = build_on_rows(builder, operations[--count], rows);
  return replace_result(
      product, build_constant_reshape(builder, build_gathered(builder, rows, moved, &route),
                                      &product->results[0]->type));
}

static bool is_on_route(const Node *node, const Route *route) {
  for (int i = 0; i < route->move_count; i++)
    if (route->moves[i] == node)
      return true;
  return false;
}

static bool feeds_only(const Value *value, const Route *route) {
  FOR_EACH_USE(use, value) {
    if (!is_on_route(use->node, route))
      return false;
  }
  return true;
}

// True if nothing else reads what lies between the source and the end.
static bool is_private(const Route *route) {
  for (int i = 1; i < route->move_count; i++)
    if (route->moves[i]->graph != route->moves[0]->graph ||
        !feeds_only(route->moves[i]->results[0], route))
      return false;
  return true;
}

// True if the node ends a private route.
static bool ends_route(Node *node, Route *route) {
  if (!moves_rows(node))
    return false;
  FOR_EACH_USE(use, node->results[0]) {
    if (moves_rows(use->node))
      return false;
  }
  return trace(node->results[0], route) && is_private(route);
}

// It takes two of: fewer rows, a sum that the product can then absorb, and a copy that is made
// anyway. Plain slices are left to skip-unread.
static bool multiply_after_cropping(Builder *builder, Node *node) {
  Route route = {0};
  if (!ends_route(node, &route) || route.pads)
    return false;
  Value *moved = node->results[0];
  const Node *product = route.source->node;
  if (!is_movable_product(product) || product->graph != node->graph ||
      !feeds_only(route.source, &route))
    return false;
  const Node *user = value_only_user(moved);
  int64_t fewer = row_count(route.source) - row_count(moved);
  int gains = (fewer > 0) + (user && user->op == OP_ADD) + (route.transposes + route.concats > 0);
  if (fewer < 0 || gains < 2 || saving(product, fewer, row_count(moved), -widening(product)) < 0 ||
      (product->op == OP_CONV && moved->type.rank != 4))
    return false;
  Value *x = product->operands[LINEAR_INPUT];
  Type shape = moved->type;
  shape.dims[shape.rank - 1] = type_dim(&x->type, -1);
  Value *gathered = build_gathered(builder, build_rows(builder, x, &route), moved, &route);
  return replace_result(node, build_on_input(builder, product, NULL,
                                             build_constant_reshape(builder, gathered, &shape)));
}

static bool move_product(Builder *builder, Node *node, void *context) {
  (void)context;
  return is_movable_product(node) ? multiply_before_padding(builder, node)
                                  : multiply_after_cropping(builder, node);
}

static bool merge_moves(Builder *builder, Node *node, void *context) {
  (void)context;
  Route route = {0};
  if (!ends_route(node, &route) || !route.transposes || route.concats + route.pads == 0)
    return false;
  Value *moved = node->results[0];
  Value *rows = build_rows(builder, route.source, &route);
  return replace_result(
      node,
      build_constant_reshape(builder, build_gathered(builder, rows, moved, &route), &moved->type));
}

Status gather_windows(Module *module, const PassOptions *options) {
  (void)options;
  TRY(rewrite_module(module, move_product, NULL));
  return rewrite_module(module, merge_moves, NULL);
}
