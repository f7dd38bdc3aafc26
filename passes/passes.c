#include "passes/passes.h"

#include "ir/infer.h"
#include "ir/verify.h"

#include <string.h>

#define PASS_ENTRY(function, name, summary) {name, summary, function},
const Pass all_passes[] = {PASSES(PASS_ENTRY){NULL, NULL, NULL}};

// clang-format off
const char *const default_pipeline[] = {
    // Bring the graph into a canonical form.
    "remove-dead-code",
    "fold-constants",
    "fuse-gelu", // while an f16 model's rounded constants can be told from wrong ones
    "widen-floats",
    "simplify",
    "fold-constants",
    "merge-common",
    "simplify-loops",
    "remove-dead-code",

    // Recognise larger operators, while they are still spelled as in the source.
    "recognize-activations",
    "fuse-normalization",
    "fuse-lstm",
    "fuse-gelu",
    "recognize-assignments",
    "fuse-attention",

    // Settle the layout, and move work into convolutions and matrix products.
    "permute-layout",
    "recognize-integer",
    "hoist-epilogues",
    "fold-batchnorm",
    "simplify",
    "fuse-inputs",
    "fuse-epilogues",
    "gather-windows",
    "fuse-epilogues",
    "flush-weights",
    "split-phases",
    "fuse-integer",

    // Remove copies and needless work.
    "eliminate-split-concat",
    "reorder-pointwise",
    "skip-unread",
    "quantize-model",
    "hoist-invariants",
    "merge-common",
    "merge-siblings",
    "separate-filters",
    "remove-dead-code",
    "unroll-sums",
    "fuse-depthwise",
    "fuse-elementwise",
    NULL,
};
// clang-format on

bool pass_keeps_float(const PassOptions *options, const Node *node) {
  const char *names[] = {node->origin.name, node->result_count ? node->results[0]->name : NULL};
  for (int i = 0; i < options->float_layers.count; i++)
    for (int j = 0; j < COUNT_OF(names); j++)
      if (names[j] && strcmp(names[j], options->float_layers.items[i]) == 0)
        return true;
  return false;
}

const Pass *pass_find(const char *name) {
  for (const Pass *pass = all_passes; pass->name; pass++)
    if (strcmp(pass->name, name) == 0)
      return pass;
  return NULL;
}

Status pass_run(const Pass *pass, Module *module, const PassOptions *options) {
  TRY(pass->run(module, options));
  TRY(graph_infer(module->graph));
  TRY(status_wrap(module_verify(module), "internal error after pass %s", pass->name));
  module_release_unused(module);
  return STATUS_OK;
}
