// Branches and loops.
#include "frontend/common/control.h"
#include "frontend/onnx/families.h"
#include "frontend/onnx/regions.h"

typedef struct {
  OnnxNode *node;
  const Onnx__GraphProto *graph;
} Branch;

static void build_branch(void *context, Builder *inner, Value *const *arguments, Value **results) {
  const Branch *branch = context;
  onnx_import_graph(branch->node, branch->graph, inner->position->graph, arguments, 0, results,
                    branch->node->output_count);
}

// The branch that a constant condition rules out is not looked at: it need not fit the shapes.
static void import_if(OnnxNode *node) {
  Branch then_branch = {node, onnx_graph(node, "then_branch")};
  Branch else_branch = {node, onnx_graph(node, "else_branch")};
  if (then_branch.graph && else_branch.graph)
    build_if(node->builder, node->inputs[0], build_branch, &then_branch, &else_branch,
             node->outputs, node->output_count);
}

// The body's condition input is true in every iteration that runs. Without a condition to start
// with, the one that the body gives still ends the loop, as in ONNX Runtime.
static void build_loop_iteration(OnnxNode *node, const OnnxLoop *loop, Builder *inner,
                                 Graph *region, Value **results) {
  Value **arguments = onnx_values(node, 2 + loop->carried_count);
  arguments[0] = region->parameters[0];
  arguments[1] = build_scalar(inner, DTYPE_BOOL, 1);
  for (int i = 0; i < loop->carried_count; i++)
    arguments[2 + i] = region->parameters[1 + i];
  onnx_import_graph(node, loop->body, region, arguments, 2 + loop->carried_count, results,
                    1 + loop->carried_count + loop->scanned_count);
  results[0] = build_as_scalar(inner, results[0]);
  for (int i = 1; i <= loop->carried_count; i++)
    if (region->parameters[i]->type.optional && !results[i]->type.optional)
      results[i] = build_unary(inner, OP_OPTIONAL, results[i]);
}

static bool all_present(OnnxNode *node, int first) {
  for (int i = first; i < node->input_count; i++)
    if (!node->inputs[i])
      return !onnx_refuse(node, "input %d is missing", i);
  return true;
}

static Value *scalar_input(OnnxNode *node, int index) {
  Value *value = index < node->input_count ? node->inputs[index] : NULL;
  return value ? build_as_scalar(node->builder, value) : NULL;
}

static void import_loop(OnnxNode *node) {
  OnnxLoop loop = {onnx_graph(node, "body"), scalar_input(node, 0), scalar_input(node, 1),
                   .build = build_loop_iteration};
  if (!loop.body || !all_present(node, 2))
    return;
  loop.carried_count = (int)max_int(node->input_count - 2, 0);
  loop.carried = loop.carried_count ? node->inputs + 2 : NULL;
  loop.scanned_count = (int)max_int((int)loop.body->n_output - 1 - loop.carried_count, 0);
  int count = loop.carried_count + loop.scanned_count;
  node->outputs = onnx_values(node, (int)max_int(count, node->output_count));
  onnx_build_loop(node, &loop, node->outputs);
}

// A Scan's inputs and outputs are its states, then its sequences.
typedef struct {
  const Onnx__GraphProto *body;
  Value *const *inputs;
  Value *lengths; // of the items of a batch, in opset 8; may be NULL
  int state_count, sequence_count;
  Ints input_axes, input_directions, output_axes, output_directions;
} Scan;

static void build_scan_iteration(OnnxNode *node, const OnnxLoop *loop, Builder *inner,
                                 Graph *region, Value **results) {
  const Scan *scan = loop->context;
  Value **arguments = onnx_values(node, scan->state_count + scan->sequence_count);
  for (int i = 0; i < scan->state_count; i++)
    arguments[i] = region->parameters[1 + i];
  for (int i = 0; i < scan->sequence_count; i++) {
    Value *step = region->parameters[0];
    if (ints_at(scan->input_directions, i, 0))
      step = build_binary(inner, OP_SUB, build_int(inner, -1), step);
    arguments[scan->state_count + i] = build_gather(inner, scan->inputs[scan->state_count + i],
                                                    step, ints_at(scan->input_axes, i, 0));
  }
  results[0] = build_scalar(inner, DTYPE_BOOL, 1);
  onnx_import_graph(node, scan->body, region, arguments, scan->state_count + scan->sequence_count,
                    results + 1, loop->carried_count + loop->scanned_count);
}

static void build_scan(OnnxNode *node, const Scan *scan, Value **results) {
  Builder *builder = node->builder;
  Value *length =
      build_dim(builder, scan->inputs[scan->state_count], ints_at(scan->input_axes, 0, 0));
  OnnxLoop loop = {.count = build_as_scalar(builder, length),
                   .carried = scan->inputs,
                   .carried_count = scan->state_count,
                   .scanned_count = (int)scan->body->n_output - scan->state_count,
                   .build = build_scan_iteration,
                   .context = scan};
  onnx_build_loop(node, &loop, results);
  for (int i = 0; i < loop.scanned_count; i++) {
    Value **stacked = &results[scan->state_count + i];
    int64_t axis = clamp_int(ints_at(scan->output_axes, i, 0), INT32_MIN, INT32_MAX);
    if (ints_at(scan->output_directions, i, 0))
      *stacked = build_reverse(builder, *stacked, 0);
    if (axis)
      *stacked = build_move_axis(builder, *stacked, 0, (int)axis);
  }
}

// Scans the first `length` steps of the scan's `sequences`, and pads what it stacks with zeros.
static void build_short_scan(OnnxNode *node, const Scan *scan, Value **sequences, Value *length,
                             Value **results) {
  Builder *builder = node->builder;
  Value *zero = build_size(builder, 0);
  Value *missing = build_binary(builder, OP_SUB, build_dim(builder, sequences[0], 0), length);
  for (int i = 0; i < scan->sequence_count; i++)
    sequences[i] = build_slice_between(builder, sequences[i], 0, zero, length);
  build_scan(node, scan, results);
  for (int i = scan->state_count; i < (int)scan->body->n_output; i++)
    results[i] = build_pad_axis(builder, results[i], 0, zero, missing, NULL);
}

// In opset 8 everything has a leading batch axis, and each item of the batch is a scan of its own.
static void build_batch_iteration(OnnxNode *node, const OnnxLoop *loop, Builder *inner,
                                  Graph *region, Value **results) {
  Scan scan = *(const Scan *)loop->context;
  Value **items = onnx_values(node, scan.state_count + scan.sequence_count);
  for (int i = 0; i < scan.state_count + scan.sequence_count; i++)
    items[i] = build_gather(inner, scan.inputs[i], region->parameters[0], 0);
  scan.inputs = items;
  OnnxNode nested = *node;
  nested.builder = inner;
  nested.scope = scope_create(node->scope, region);
  results[0] = build_scalar(inner, DTYPE_BOOL, 1);
  if (scan.lengths)
    build_short_scan(&nested, &scan, items + scan.state_count,
                     build_gather(inner, scan.lengths,
                                  build_unsqueeze(inner, region->parameters[0], INTS(0)), 0),
                     results + 1);
  else
    build_scan(&nested, &scan, results + 1);
}

static void import_scan(OnnxNode *node) {
  bool batched = node->opset < 9;
  Scan scan = {onnx_graph(node, "body"),
               node->inputs + batched,
               .sequence_count = (int)onnx_size(node, "num_scan_inputs"),
               .input_axes = onnx_ints(node, "scan_input_axes"),
               .input_directions =
                   onnx_ints(node, batched ? "directions" : "scan_input_directions"),
               .output_axes = onnx_ints(node, "scan_output_axes"),
               .output_directions = onnx_ints(node, "scan_output_directions")};
  scan.state_count = node->input_count - batched - scan.sequence_count;
  if (!scan.body || !all_present(node, batched))
    return;
  int count = (int)scan.body->n_output;
  if (scan.state_count < 0 || count < scan.state_count) {
    onnx_refuse(node, "num_scan_inputs does not fit its inputs and its body");
    return;
  }
  node->outputs = onnx_values(node, (int)max_int(count, node->output_count));
  if (!batched) {
    build_scan(node, &scan, node->outputs);
    return;
  }
  scan.lengths = node->inputs[0];
  Value *batch = build_as_scalar(node->builder, build_dim(node->builder, scan.inputs[0], 0));
  OnnxLoop loop = {
      .count = batch, .scanned_count = count, .build = build_batch_iteration, .context = &scan};
  onnx_build_loop(node, &loop, node->outputs);
}

static void build_map_iteration(OnnxNode *node, const OnnxLoop *loop, Builder *inner, Graph *region,
                                Value **results) {
  Value **arguments = onnx_values(node, node->input_count);
  for (int i = 0; i < node->input_count; i++)
    arguments[i] = node->inputs[i]->type.list
                       ? build_binary(inner, OP_LIST_GET, node->inputs[i], region->parameters[0])
                       : node->inputs[i];
  results[0] = build_scalar(inner, DTYPE_BOOL, 1);
  onnx_import_graph(node, loop->body, region, arguments, node->input_count, results + 1,
                    loop->carried_count);
  for (int i = 1; i <= loop->carried_count; i++)
    results[i] = build_binary(inner, OP_LIST_INSERT, region->parameters[i], results[i]);
}

static void import_sequence_map(OnnxNode *node) {
  Builder *builder = node->builder;
  const Onnx__GraphProto *body = onnx_graph(node, "body");
  if (!body || !all_present(node, 0))
    return;
  int count = (int)body->n_output;
  Value **lists = onnx_values(node, count);
  for (int i = 0; i < count; i++) {
    Type item;
    builder_check(builder, status_wrap(onnx_type(body->output[i]->type, &item, NULL),
                                       "its body's output %d", i));
    lists[i] = build_value(builder, OP_LIST, &(ContainerAttributes){item.dtype}, NULL, 0);
  }
  OnnxLoop loop = {body, build_unary(builder, OP_LIST_LENGTH, node->inputs[0]), .carried = lists,
                   .carried_count = count, .build = build_map_iteration};
  node->outputs = onnx_values(node, (int)max_int(count, node->output_count));
  onnx_build_loop(node, &loop, node->outputs);
}

const OnnxOperator onnx_control_operators[] = {
    {"If", import_if, 1, 1, VARIADIC},
    {"Loop", import_loop, 0, VARIADIC, VARIADIC},
    {"Scan", import_scan, 0, VARIADIC, VARIADIC},
    {"SequenceMap", import_sequence_map, 1, VARIADIC, VARIADIC},
    {0},
};
