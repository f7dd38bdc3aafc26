// Recognises LSTM and GRU cells by their dataflow, and runs their steps as one node.
//
//   i, g, f, o = split(matmul(concat(x0, h0), w) + b)
//   c1 = sigmoid(f + 1) * c0 + sigmoid(i) * tanh(g)       gates = matmul(x, w_x, b')
//   h1 = sigmoid(o) * tanh(c1)                       =>   y, h, c = lstm(gates, w_h, h0, c0)
//   ... the same for x1, x2 ...
//   y = concat(h1, h2, ...)
//
// Each cell with constant matrices first becomes a node of one step. Such nodes, the model's own
// included, then take the place of a counted loop around them, or are joined where they have the
// same weights and hand on their state.
#include "ir/infer.h"
#include "passes/common/rewrite.h"
#include "passes/passes.h"
#include "passes/recurrent/cell.h"
#include "passes/recurrent/chain.h"
#include "passes/recurrent/loop.h"

typedef Status (*Stage)(Graph *graph, const PassOptions *options, Arena *scratch);

static Status run_on_graph(Stage stage, Graph *graph, const PassOptions *options) {
  FOR_EACH_NODE(node, graph) {
    int taken = taken_branch(node);
    for (int i = 0; i < node->region_count && node->op != OP_FUSION; i++)
      if (taken < 0 || taken == i)
        TRY(run_on_graph(stage, node->regions[i], options));
  }
  Arena *scratch = arena_create(graph->module->arena);
  Status status = stage(graph, options, scratch);
  arena_destroy(scratch);
  return status;
}

// Every stage counts the uses of values, so none may leave dead code for the next.
static Status run_stage(Stage stage, Module *module, const PassOptions *options) {
  int node_count = module->node_count;
  TRY(run_on_graph(stage, module->graph, options));
  if (module->node_count == node_count)
    return STATUS_OK;
  TRY(remove_dead_code(module, options));
  return graph_infer(module->graph);
}

Status fuse_lstm(Module *module, const PassOptions *options) {
  TRY(remove_dead_code(module, options));
  TRY(run_stage(fuse_cells, module, options));
  TRY(run_stage(replace_loops, module, options));
  return run_stage(join_chains, module, options);
}
