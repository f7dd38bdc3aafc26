// Random tensors and dropout. ONNX fixes their distributions, not their numbers.
#include "frontend/onnx/families.h"

#include <string.h>

enum { UNIFORM, NORMAL };

static int64_t float_seed(OnnxNode *node) {
  double seed = onnx_float(node, "seed", 0);
  int64_t bits;
  memcpy(&bits, &seed, sizeof bits);
  return bits;
}

static Value *draw(OnnxNode *node, DType dtype, int distribution, Value *shape) {
  return BUILD(node->builder, OP_RANDOM,
               &((RandomAttributes){dtype, distribution == NORMAL, float_seed(node)}), shape);
}

static void import_random(OnnxNode *node) {
  Builder *builder = node->builder;
  Value *like = node->input_count ? node->inputs[0] : NULL;
  DType dtype = onnx_dtype_attribute(node, "dtype", like ? like->type.dtype : DTYPE_F32);
  Value *shape = like ? build_shape(builder, like) : build_ints(builder, onnx_ints(node, "shape"));
  bool normal = node->variant == NORMAL;
  double offset = onnx_float(node, normal ? "mean" : "low", 0);
  double scale = normal ? onnx_float(node, "scale", 1) : onnx_float(node, "high", 1) - offset;
  node->outputs[0] = build_activation(builder, draw(node, dtype, node->variant, shape),
                                      (Activation){FUNCTION_AFFINE, scale, offset});
}

static void import_bernoulli(OnnxNode *node) {
  Builder *builder = node->builder;
  Value *x = node->inputs[0];
  Value *uniform = draw(node, DTYPE_F64, UNIFORM, build_shape(builder, x));
  Value *hits = build_binary(builder, OP_LESS, uniform, build_cast(builder, x, DTYPE_F64));
  node->outputs[0] = build_cast(builder, hits, onnx_dtype_attribute(node, "dtype", x->type.dtype));
}

// A sample is the first class whose cumulative probability exceeds a uniform number.
static void import_multinomial(OnnxNode *node) {
  Builder *builder = node->builder;
  Value *logits = build_cast(builder, node->inputs[0], DTYPE_F64);
  Value *probabilities = BUILD(builder, OP_SOFTMAX, &(SoftmaxAttributes){1}, logits);
  Value *cumulative = BUILD(builder, OP_ACCUMULATE, NULL, probabilities, build_int(builder, 1));
  Value *shape = BUILD_CONCAT(builder, 0, build_dim(builder, logits, 0),
                              build_ints(builder, INTS(onnx_int(node, "sample_size", 1), 1)));
  Value *bounds = build_unsqueeze(builder, build_slice(builder, cumulative, 1, 0, -1), INTS(1));
  Value *passed =
      build_binary(builder, OP_LESS_EQUAL, bounds, draw(node, DTYPE_F64, UNIFORM, shape));
  passed = build_cast(builder, passed, onnx_dtype_attribute(node, "dtype", DTYPE_I32));
  node->outputs[0] = build_reduce(builder, REDUCE_SUM, passed, INTS(2), false);
}

// A seed gives the mask of ONNX's reference implementation.
static void drop_at_random(OnnxNode *node, int64_t seed) {
  Builder *builder = node->builder;
  Value *x = node->inputs[0];
  Value *ratio = node->inputs[1] ? build_cast(builder, node->inputs[1], DTYPE_F32)
                                 : build_scalar(builder, DTYPE_F32, 0.5);
  ratio = build_select(builder, node->inputs[2], ratio, build_scalar(builder, DTYPE_F32, 0));
  ratio = build_as_scalar(builder, ratio);
  RandomAttributes random = {DTYPE_F32, .seed = seed, .twister = onnx_has(node, "seed")};
  Value *uniform = BUILD(builder, OP_RANDOM, &random, build_shape(builder, x));
  node->outputs[1] = build_binary(builder, OP_LESS_EQUAL, ratio, uniform);
  Value *share = build_activation(builder, ratio, (Activation){FUNCTION_AFFINE, -1, 1});
  Value *kept = build_binary(builder, OP_DIV, x, build_cast(builder, share, x->type.dtype));
  node->outputs[0] =
      build_select(builder, node->outputs[1], kept, build_scalar(builder, x->type.dtype, 0));
}

// Only the training_mode input of opset 12 turns dropout on.
static void import_dropout(OnnxNode *node) {
  Builder *builder = node->builder;
  int64_t seed = onnx_int(node, "seed", 0);
  if (node->opset < 12) {
    onnx_has(node, "ratio");
    onnx_has(node, "is_test");
  }
  double training = 0;
  if (node->inputs[2] && (!value_scalar(node->inputs[2], &training) || training != 0)) {
    drop_at_random(node, seed);
    return;
  }
  Value *x = node->outputs[0] = node->inputs[0];
  if (onnx_wants(node, 1))
    node->outputs[1] = build_fill(builder, node->opset < 10 ? x->type.dtype : DTYPE_BOOL, 1,
                                  build_shape(builder, x));
}

const OnnxOperator onnx_random_operators[] = {
    {"Bernoulli", import_bernoulli, 1, 1, 1},
    {"Dropout", import_dropout, 1, 3, 2},
    {"Multinomial", import_multinomial, 1, 1, 1},
    {"RandomNormal", import_random, 0, 0, 1, NORMAL},
    {"RandomNormalLike", import_random, 1, 1, 1, NORMAL},
    {"RandomUniform", import_random, 0, 0, 1, UNIFORM},
    {"RandomUniformLike", import_random, 1, 1, 1, UNIFORM},
    {0},
};
