// The passes, and the one list that orders them. Each lives in the file of its name.
#pragma once

#include "ir/module.h"

typedef enum { MATH_DEFAULT, MATH_STRICT, MATH_FAST } MathMode;

// PRECISION_SOURCE keeps the model's own types.
typedef enum {
  PRECISION_SOURCE,
  PRECISION_FP32,
  PRECISION_FP16,
  PRECISION_BF16,
  PRECISION_W8,
  PRECISION_INT8,
} Precision;

typedef ARRAY(const char *) Names;

typedef struct Calibration Calibration;

typedef struct PassOptions {
  MathMode math;
  Precision precision;
  Names float_layers;             // the source's nodes or tensors that `precision` leaves in fp32
  const Calibration *calibration; // ranges for PRECISION_INT8, or NULL
} PassOptions;

typedef struct Pass {
  const char *name, *summary;
  Status (*run)(Module *module, const PassOptions *options);
} Pass;

// X(function, name, summary)
// clang-format off
#define PASSES(X) \
  X(fold_constants, "fold-constants", "compute what depends only on constants and static shapes") \
  X(remove_dead_code, "remove-dead-code", "remove nodes whose results nothing uses") \
  X(widen_floats, "widen-floats", "compute f16 and bf16 arithmetic in f32") \
  X(merge_common, "merge-common", "compute equal expressions once") \
  X(simplify, "simplify", "remove identities, and shorten chains of reshapes and transposes") \
  X(recognize_activations, "recognize-activations", "make one operator of each spelled-out activation") \
  X(recognize_assignments, "recognize-assignments", "make concats of the scatters that assign to slices") \
  X(permute_layout, "permute-layout", "keep images channels-last: sink and cancel transposes") \
  X(hoist_epilogues, "hoist-epilogues", "move activations and scales up to what can absorb them") \
  X(fold_batchnorm, "fold-batchnorm", "fold batch norm, scales and shifts into weights and biases") \
  X(flush_weights, "flush-weights", "zero the weights that vanish beside the rest of their tensor") \
  X(fuse_inputs, "fuse-inputs", "fuse padding and transposes into the operator that reads them") \
  X(fuse_epilogues, "fuse-epilogues", "fuse biases, residuals and activations into products") \
  X(gather_windows, "gather-windows", "pad, roll and cut windows in one gather, and multiply no padding") \
  X(recognize_integer, "recognize-integer", "move the scales of ONNX's integer products to their operands") \
  X(fuse_integer, "fuse-integer", "make integer operators of float ones between dequantize and quantize") \
  X(reorder_pointwise, "reorder-pointwise", "swap 1x1 convolutions with pools and resizes to save work") \
  X(separate_filters, "separate-filters", "make a convolution with one output the sum of a depthwise one") \
  X(skip_unread, "skip-unread", "stop computing the pixels and rows that nothing reads") \
  X(quantize_model, "quantize-model", "with --precision int8, quantise products and their inputs") \
  X(merge_siblings, "merge-siblings", "make one product of those that read the same input") \
  X(hoist_invariants, "hoist-invariants", "move work that never changes out of loops") \
  X(eliminate_split_concat, "eliminate-split-concat", "cancel splits and concats, or make them views") \
  X(simplify_loops, "simplify-loops", "give loops over a sequence a count, and scan their outputs") \
  X(fuse_lstm, "fuse-lstm", "recognise LSTM and GRU cells, and run their steps as one node") \
  X(fuse_gelu, "fuse-gelu", "recognise GELU written out with erf or tanh") \
  X(fuse_normalization, "fuse-normalization", "recognise softmax, layer norm and RMS norm") \
  X(fuse_attention, "fuse-attention", "recognise scaled dot-product attention") \
  X(split_phases, "split-phases", "turn transposed convolutions into plain ones, where that pays") \
  X(unroll_sums, "unroll-sums", "add the slices of a very short axis instead of reducing it") \
  X(fuse_depthwise, "fuse-depthwise", "run depthwise and pointwise convolutions band by band") \
  X(fuse_elementwise, "fuse-elementwise", "run chains of elementwise operators as one step") \
// clang-format on

#define DECLARE_PASS(function, ...) MUST_USE Status function(Module *, const PassOptions *);
PASSES(DECLARE_PASS)

// Every pass once, ended by an entry without a name.
extern const Pass all_passes[];

// The names of the passes that run by default, in order, ended by NULL. A name may recur.
extern const char *const default_pipeline[];

// True if the node's name, or its result's, is among `float_layers`.
bool pass_keeps_float(const PassOptions *options, const Node *node);

// NULL if there is no such pass.
const Pass *pass_find(const char *name);

// Runs a pass, infers types again, verifies the module and frees the constants it left unused.
MUST_USE Status pass_run(const Pass *pass, Module *module, const PassOptions *options);
