// A batch of matrix products with an epilogue: the work of matmul, conv and attention.
#pragma once

#include "runtime/opencl/steps/window.h"

// As in kernels/opencl/product_parts.cl.
enum { AT_INPUT, AT_RESULT, AT_RESIDUAL, AT_WEIGHTS, AT_BIAS, PRODUCT_ARRAYS };

// Axes, with each array's stride along them.
typedef struct ProductAxes {
  int rank;
  int64_t dims[MAX_RANK], strides[PRODUCT_ARRAYS][MAX_RANK];
} ProductAxes;

void product_add_axis(ProductAxes *axes, int64_t dim, const int64_t *strides);

// The result's columns, and the bias, are dense.
typedef struct Product {
  ProductAxes batch, rows; // rows share their weights and bias
  int64_t columns, depth;
  Place input, weights, result;
  int64_t input_step, weight_step; // along the depth
  int64_t weight_column_stride;
  bool weights_are_padded;   // to whole quads of columns
  const View *narrow;        // if set, the weights instead; their batch strides count panels
  const ImageWindow *window; // if set, the depth is [taps..., channels] of an image
  int64_t channels;
  const View *bias, *residual;
  double scale;
  Activation activation;
} Product;

// What a product's time depends on.
typedef struct ProductShape {
  int64_t batches, rows, columns, depth;
} ProductShape;

ProductShape product_shape(const Product *product);

// Adds each tile and split that the device can run, with its estimated time.
void product_add_candidates(const Plan *plan, ProductShape shape, Algorithm algorithm,
                            Candidates *candidates);
// The time to write and read so many floats once more, in two further launches.
double transform_seconds(const Device *device, double floats);
// The cheapest of those, for a product that is not tuned.
Candidate product_likeliest(const Plan *plan, ProductShape shape);
// Adds the product's own candidates to the plan's, and chooses among all.
Choice product_choose(Plan *plan, const Product *product);
// The same for a product that comes with so many seconds of other work.
Choice product_choose_after(Plan *plan, const Product *product, double seconds);

void plan_product(Plan *plan, const Product *product, Choice choice);

// Of a tile.
int64_t tile_group_size(const Choice *tile);
int64_t tile_local_quads(const Choice *tile);

// A matmul of two views, whose strides and places are taken as they are; see ir/ops/linear.h.
typedef struct Matmul {
  const View *input, *weights, *result, *bias, *residual;
  bool transpose_input, transpose_weights;
} Matmul;

Product product_of_matmul(const Matmul *matmul);
