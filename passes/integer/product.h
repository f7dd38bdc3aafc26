// Builds the integer form of a matmul or conv whose weights are dequantised bytes.
#pragma once

#include "passes/integer/quantized.h"
#include "support/map.h"

// True for a dequantize, which may be NULL, of constants whose scale varies along `axis` at most.
bool is_constant_by_axis(const Node *node, int axis);

// True for a matmul by one matrix, or a conv, in f32 and with static weights.
bool has_integer_form(const Node *linear);
// True if, besides, its weights are constant bytes with a scale for all or for each column.
bool has_byte_weights(const Node *linear);

// True for a product in f64, which may be NULL, of bytes less their zero points: ONNX's
// MatMulInteger or ConvInteger.
bool is_exact_product(const Node *node);

// The bytes, with a scale and zero point that have their leading dimensions.
typedef struct IntegerInput {
  Value *bytes, *scale, *zero_point;
} IntegerInput;

// False unless the node's input is dequantised bytes.
bool read_integer_input(Builder *builder, const Node *linear, IntegerInput *input);

// These are for a node that `has_byte_weights`. `cache` lets nodes share their converted weights.
Value *build_product_of_floats(Builder *builder, Map *cache, const Node *linear,
                               IntegerInput input);
// NULL if the node's input, bias, residual or activation do not allow it.
Value *build_product_of_bytes(Builder *builder, Map *cache, const Node *linear,
                              Destination destination);

// As i32. NULL unless the node, which may be NULL, is an exact product by a constant matrix.
Value *build_product_of_sums(Builder *builder, Map *cache, const Node *linear);

// True if a residual certainly has the shape of the node's product.
bool adds_element_by_element(const Node *linear, const Value *residual);
