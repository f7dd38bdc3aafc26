// The families of operators, and what their import functions share.
#pragma once

#include "frontend/common/shapes.h"
#include "frontend/onnx/node.h"

// clang-format off
#define ONNX_FAMILIES(X) \
  X("", activation) \
  X("", arithmetic) \
  X("", attention) \
  X("", constant) \
  X("", container) \
  X("", control) \
  X("", indexing) \
  X("", linear) \
  X("", loss) \
  X("", movement) \
  X("", normalize) \
  X("", packed) \
  X("", quantize) \
  X("", random) \
  X("", recurrent) \
  X("", reduce) \
  X("", resize) \
  X("", signal) \
  X("", stateful) \
  X("", text) \
  X("", vision) \
  X("", window) \
  X("ai.onnx.preview", preview) \
  X(ONNX_MICROSOFT, microsoft_attention) \
  X(ONNX_MICROSOFT, microsoft_fused) \
  X(ONNX_MICROSOFT, microsoft_quantized)
// clang-format on

#define DECLARE_FAMILY(domain, name) extern const OnnxOperator onnx_##name##_operators[];
ONNX_FAMILIES(DECLARE_FAMILY)

// The IR operator that the row's variant names, on the node's inputs as they are.
void onnx_import_direct(OnnxNode *node);

// The activation of that name, taking the parameters that it has from the fronts of the two lists.
Activation onnx_named_activation(OnnxNode *node, const char *name, Floats *alphas, Floats *betas);

// x sigmoid(alpha x).
void onnx_import_swish(OnnxNode *node, double default_alpha);

// A matrix of the axes before `axis` by the rest.
Value *onnx_flatten(OnnxNode *node, Value *x, int64_t axis);

// The f32 statistics that a normalize works with.
void onnx_build_norm_statistics(OnnxNode *node, Value *x, const NormalizeAttributes *norm,
                                Value **mean, Value **inverse_deviation);

// These read the node's attributes, as those of Conv, Gemm and so on, for the given operands.
// Optional operands may be NULL.
Value *onnx_build_conv(OnnxNode *node, Value *x, Value *weights, Value *bias);
Value *onnx_build_gemm(OnnxNode *node, Value *a, Value *b, Value *c, double beta);
Value *onnx_build_average_pool(OnnxNode *node, Value *x);
// The rank of a convolution's operands, from whichever tells it.
int onnx_conv_rank(OnnxNode *node, const Value *x, const Value *weights);
// Imports the node as an OP_LSTM, OP_GRU or OP_RNN, from the first inputs.
void onnx_build_recurrent(OnnxNode *node, Op op);

// f32 from quantised values, and quantised values of the zero point's type, or else of `fallback`.
Value *onnx_dequantized(Builder *builder, Value *x, Value *scale, Value *zero_point, int64_t axis);
Value *onnx_quantized(Builder *builder, Value *x, Value *scale, Value *zero_point, DType fallback);
// The results of DynamicQuantizeLinear: u8 values, their scale and their zero point.
void onnx_build_dynamic_quantize(Builder *builder, Value *x, Value **results);
// An operand of a matrix product as f32, with a scale for the whole, each row (-2) or column (-1).
Value *onnx_dequantized_matrix(Builder *builder, Value *x, Value *scale, Value *zero_point,
                               int axis);
// These are also operators of the com.microsoft domain.
void onnx_import_quantize(OnnxNode *node);
void onnx_import_qlinear_conv(OnnxNode *node);

// Before opset 13, all the axes from `axis` on counted as one.
typedef enum { ONNX_SOFTMAX, ONNX_LOG_SOFTMAX, ONNX_HARDMAX } OnnxSoftmax;
Value *onnx_build_softmax(OnnxNode *node, OnnxSoftmax kind, Value *x, int64_t axis, int64_t opset);
// Over all axes from 2 on, which it keeps.
Value *onnx_reduce_spatial(Builder *builder, Reduction reduction, Value *x);

// Rotates x, [B, heads, S, D] or [B, S, heads*D], as the node's attributes say. The caches are rows
// that `positions` picks, or [B, S, D/2] without it.
Value *onnx_build_rotary(OnnxNode *node, Value *x, Value *cos, Value *sin, Value *positions);

// Cuts the bytes of the last axis into fields of 1, 2, 4 or 8 bits, lowest first. With `axis` -1 a
// byte's fields are neighbours; with -2 all the first fields come first.
Value *onnx_bit_fields(Builder *builder, Value *bytes, int bits, int64_t axis);
void onnx_import_dequantize_packed(OnnxNode *node);

// f32[count].
Value *onnx_float_list(Builder *builder, Floats list);
