#include "runtime/opencl/steps/product.h"

#include "ir/packing.h"
#include "runtime/opencl/steps/narrow.h"
#include "runtime/steps/elementwise/broadcast.h"

void product_add_axis(ProductAxes *axes, int64_t dim, const int64_t *strides) {
  for (int array = 0; array < PRODUCT_ARRAYS; array++)
    axes->strides[array][axes->rank] = strides[array];
  axes->dims[axes->rank++] = dim;
}

static Walk walk_of(const ProductAxes *axes, int arrays) {
  const int64_t *strides[PRODUCT_ARRAYS];
  for (int array = 0; array < PRODUCT_ARRAYS; array++)
    strides[array] = axes->strides[array];
  Walk walk;
  walk_start(&walk, axes->rank, axes->dims, arrays, strides);
  return walk;
}

static int64_t count_of(const ProductAxes *axes) {
  int64_t count = 1;
  for (int axis = 0; axis < axes->rank; axis++)
    count *= axes->dims[axis];
  return count;
}

ProductShape product_shape(const Product *product) {
  return (ProductShape){count_of(&product->batch), count_of(&product->rows), product->columns,
                        product->depth};
}

static bool starts_on_quads(const Product *product, int array, Place place) {
  const ProductAxes *both[] = {&product->batch, &product->rows};
  for (int i = 0; i < COUNT_OF(both); i++)
    for (int axis = 0; axis < both[i]->rank; axis++)
      if (both[i]->dims[axis] != 1 && both[i]->strides[array][axis] % 4)
        return false;
  return place_is_aligned(place);
}

static bool input_has_quads(const Product *product) {
  const ImageWindow *window = product->window;
  for (int i = 0; window && i < 2; i++)
    if (window->axes[i].input != 1 && window->strides[i] % 4)
      return false;
  return product->input_step == 1 && (window ? product->channels : product->depth) % 4 == 0 &&
         starts_on_quads(product, AT_INPUT, product->input);
}

static bool weights_have_quads(const Product *product) {
  return product->weight_column_stride == 1 && product->weight_step % 4 == 0 &&
         (product->weights_are_padded || product->columns % 4 == 0) &&
         starts_on_quads(product, AT_WEIGHTS, product->weights);
}

static bool result_has_quads(const Product *product) {
  const View *residual = product->residual;
  return product->columns % 4 == 0 && starts_on_quads(product, AT_RESULT, product->result) &&
         (!product->bias || starts_on_quads(product, AT_BIAS, place_of(product->bias))) &&
         (!residual || (view_broadcast_stride(residual, -1) == 1 &&
                        starts_on_quads(product, AT_RESIDUAL, place_of(residual))));
}

Choice product_choose(Plan *plan, const Product *product) {
  return product_choose_after(plan, product, 0);
}

Choice product_choose_after(Plan *plan, const Product *product, double seconds) {
  int first = plan->candidates.count;
  ProductShape shape = product_shape(product);
  bool tensor_cores = narrow_suits_tensor_cores(plan->device, product);
  product_add_candidates(plan, shape, tensor_cores ? ALGORITHM_TENSOR : ALGORITHM_DIRECT,
                         &plan->candidates);
  for (int i = first; i < plan->candidates.count; i++)
    plan->candidates.items[i].seconds += seconds;
  Text text = {plan->arena};
  text_add(&text, "product %d %d %d %d, quads %d %d %d", (int)shape.batches, (int)shape.rows,
           (int)shape.columns, (int)shape.depth, input_has_quads(product),
           weights_have_quads(product), result_has_quads(product));
  for (int i = 0; product->window && i < 2; i++)
    text_add(&text, ", window %d %d", (int)product->window->axes[i].kernel,
             (int)product->window->axes[i].stride);
  if (product->narrow)
    text_add(&text, ", %s", dtype_name(product->narrow->packing->storage));
  text_add(&text, ", of %d", plan->candidates.count);
  return plan_choose(plan, text.data);
}

static Launch *launch_over_product(Plan *plan, const Template *template, const Product *product) {
  ProductShape shape = product_shape(product);
  Walk batch = walk_of(&product->batch, PRODUCT_ARRAYS);
  Walk rows = walk_of(&product->rows, AT_WEIGHTS);
  Launch *launch = launch_create(plan, template);
  launch_walk(launch, "BATCH", &batch);
  launch_walk(launch, "ROW", &rows);
  launch_divisor(launch, "BATCHES", shape.batches);
  launch_divisor(launch, "ROWS", shape.rows);
  launch_size(launch, "COLUMNS", shape.columns);
  return launch;
}

static void add_epilogue(Launch *launch, const Product *product) {
  launch_macro(launch, "EMIT", "EMIT_RESULT");
  launch_constant(launch, "QUAD_RESULT", result_has_quads(product));
  launch_size(launch, "RESIDUAL_STEP", view_broadcast_stride(product->residual, -1));
  launch_float(launch, "SCALE", product->scale);
  launch_activation(launch, "ACTIVATE", product->activation);
  launch_may_read(launch, "bias", product->bias);
  launch_may_read(launch, "residual", product->residual);
  launch_writes(launch, "result", "float", product->result);
}

static void add_input(Launch *launch, const Product *product) {
  launch_macro(launch, "GATHER", product->window ? "WINDOW" : "PLAIN");
  if (product->window) {
    launch_window(launch, product->window);
    launch_divisor(launch, "CHANNELS", product->channels);
  }
  bool quads = input_has_quads(product);
  launch_constant(launch, "QUAD_INPUT", quads);
  (quads ? launch_constant : launch_size)(launch, "INPUT_STEP", product->input_step);
  launch_size(launch, "DEPTH", product->depth);
  launch_reads(launch, "input", "float", product->input);
}

static void add_plain_weights(Launch *launch, const Product *product) {
  bool quads = weights_have_quads(product);
  launch_macro(launch, "WEIGHT_QUAD", quads ? "ALIGNED_QUAD" : "STRIDED_QUAD");
  launch_size(launch, "WEIGHT_STEP", product->weight_step);
  launch_size(launch, "WEIGHT_PITCH", product->weight_column_stride);
  launch_reads(launch, "weights", "float", product->weights);
}

static void add_tiles(Launch *launch, ProductShape shape, const Choice *tile) {
  int64_t row_tiles = divide_up(shape.rows, tile->rows);
  int64_t column_tiles = divide_up(shape.columns, tile->columns);
  launch_groups(launch, shape.batches * row_tiles * column_tiles * tile->splits,
                tile_group_size(tile));
  launch_divisor(launch, "ROW_TILES", row_tiles);
  launch_divisor(launch, "COLUMN_TILES", column_tiles);
  launch_size(launch, "SPLIT_DEPTH", round_up(divide_up(shape.depth, tile->splits), tile->depth));
  launch_sum_length(launch, shape.depth / tile->splits / tile->slices);
  launch_constant(launch, "TILE_ROWS", tile->rows);
  launch_constant(launch, "TILE_COLUMNS", tile->columns);
  launch_constant(launch, "TILE_DEPTH", tile->depth);
  launch_constant(launch, "WORK_ROWS", tile->work_rows);
  launch_constant(launch, "WORK_COLUMNS", tile->work_columns);
  launch_constant(launch, "SLICES", tile->slices);
  launch_constant(launch, "LOCAL_QUADS", tile_local_quads(tile));
}

static Launch *launch_with_weights(Plan *plan, const Product *product, Algorithm algorithm) {
  if (algorithm == ALGORITHM_TENSOR) {
    Place fragments = plan_fragments(plan, product);
    Launch *launch = launch_over_product(plan, &tensor_product_template, product);
    launch_fragments(launch, product, fragments);
    return launch;
  }
  Launch *launch = launch_over_product(plan, &product_template, product);
  (product->narrow ? launch_narrow_weights : add_plain_weights)(launch, product);
  return launch;
}

void plan_product(Plan *plan, const Product *product, Choice choice) {
  ProductShape shape = product_shape(product);
  plan->step->flops +=
      2.0 * (double)(shape.batches * shape.rows * shape.columns) * (double)shape.depth;
  plan->step->variant = arena_format(plan->arena, "%stile %dx%dx%d by %dx%d, sliced %d, split %d",
                                     choice.algorithm == ALGORITHM_TENSOR ? "tensor cores, " : "",
                                     choice.rows, choice.columns, choice.depth, choice.work_rows,
                                     choice.work_columns, choice.slices, choice.splits);
  Launch *launch = launch_with_weights(plan, product, choice.algorithm);
  add_input(launch, product);
  add_tiles(launch, shape, &choice);
  if (choice.splits == 1) {
    add_epilogue(launch, product);
    return;
  }
  int64_t row_quads = divide_up(shape.columns, 4);
  int64_t quads = shape.batches * shape.rows * row_quads;
  Place parts = plan_scratch(plan, (size_t)(quads * choice.splits) * sizeof(cl_float4));
  launch_macro(launch, "EMIT", "EMIT_PART");
  launch_writes(launch, "parts", "float4", parts);

  launch = launch_over_product(plan, &product_sum_template, product);
  launch_items(launch, quads);
  launch_divisor(launch, "ROW_QUADS", row_quads);
  launch_size(launch, "SPLITS", choice.splits);
  launch_reads(launch, "parts", "float4", parts);
  add_epilogue(launch, product);
}
