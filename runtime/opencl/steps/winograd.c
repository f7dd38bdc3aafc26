// Weights are transformed in every run, beside the input, so that the device holds them only once.
#include "runtime/opencl/steps/winograd.h"

#include "ir/interpolation.h"
#include "kernels/cpu/winograd/points.h"
#include "runtime/steps/elementwise/broadcast.h"
#include "runtime/steps/winograd/cancellation.h"

#include <math.h>

enum { MOST_AXIS_POINTS = 12, MOST_POINTS = 64, FEWEST_CHANNELS = 16 };
// Networks that make sound magnify their layers' errors, so their tiles are small, as on the CPU.
enum { MOST_SIGNAL_POINTS = 6 };
enum { IMAGE_VOTES = 16 }; // a byte each, as in kernels/opencl/winograd.cl

typedef enum { OF_WEIGHTS, OF_INPUT, OF_PRODUCTS } Stage;

typedef struct {
  const Product *direct;
  int tile[2], points[2];
  int64_t tiles[2];
  ProductShape shape; // a product for each point, with a row for each tile
  int64_t pitch;      // the columns, in whole quads
  Place votes;
} Tiling;

static Tiling tiling_of(const Plan *plan, const Product *direct, int results) {
  Tiling tiling = {direct, .pitch = round_up(direct->columns, 4)};
  tiling.shape =
      (ProductShape){1, plan->step->results[0]->type.dims[0], direct->columns, direct->channels};
  for (int i = 0; i < 2; i++) {
    const WindowAxis *axis = &direct->window->axes[i];
    tiling.tile[i] = axis->kernel > 1 ? results : 1;
    tiling.points[i] = (int)(tiling.tile[i] + axis->kernel - 1);
    tiling.tiles[i] = divide_up(axis->output, tiling.tile[i]);
    tiling.shape.batches *= tiling.points[i];
    tiling.shape.rows *= tiling.tiles[i];
  }
  return tiling;
}

static bool applies(const Step *step, const Product *direct) {
  const ConvAttributes *attributes = step->node->attributes;
  if (!attributes->fast_algorithms || attributes->groups > 1 || direct->narrow || !direct->window ||
      direct->window->is_transposed || direct->input_step != 1 ||
      direct->depth == direct->channels || !type_count(&step->operands[0]->type) ||
      min_int(direct->channels, direct->columns) < FEWEST_CHANNELS)
    return false;
  for (const WindowAxis *axis = direct->window->axes; axis < direct->window->axes + 2; axis++)
    if (axis->stride != 1 || axis->dilation != 1 || axis->kernel > MOST_AXIS_POINTS)
      return false;
  return true;
}

void winograd_add_candidates(Plan *plan, const Product *direct) {
  const Device *device = plan->device;
  const WindowAxis *axes = direct->window ? direct->window->axes : NULL;
  bool is_image = axes && axes[0].output > 1 && axes[1].output > 1;
  for (int results = 4; results <= 6 && applies(plan->step, direct); results += 2) {
    Tiling tiling = tiling_of(plan, direct, results);
    ProductShape shape = tiling.shape;
    double moved = (double)(shape.batches * shape.rows) * (double)(shape.depth + tiling.pitch);
    moved += (double)(shape.batches * shape.depth * tiling.pitch);
    if (max_int(tiling.points[0], tiling.points[1]) >
            (is_image ? MOST_AXIS_POINTS : MOST_SIGNAL_POINTS) ||
        shape.batches > MOST_POINTS ||
        moved > fmin((double)MOST_DEVICE_ELEMENTS, (double)device->limits.allocation / 16))
      continue;
    int first = plan->candidates.count;
    product_add_candidates(plan, shape, ALGORITHM_DIRECT, &plan->candidates);
    for (int i = first; i < plan->candidates.count; i++) {
      plan->candidates.items[i].choice.algorithm = ALGORITHM_WINOGRAD;
      plan->candidates.items[i].choice.results = results;
      plan->candidates.items[i].seconds += transform_seconds(device, moved);
    }
  }
}

// The entry in row `to` and column `from` of a stage's matrix; see ir/interpolation.h.
static double matrix_entry(Stage stage, int size, int tile, int to, int from) {
  if (size == 1)
    return 1;
  double points[MOST_AXIS_POINTS];
  for (int i = 0; i < size - 1; i++)
    points[i] = winograd_point(size, i);
  if (stage == OF_PRODUCTS)
    return from == size - 1 ? to == tile - 1 : pow(points[from], to);
  double coefficients[MOST_AXIS_POINTS];
  double value = interpolation_basis(points, size, to, coefficients);
  if (stage == OF_INPUT)
    return coefficients[from];
  return to == size - 1 ? from == size - tile : pow(points[to], from) / value;
}

static void add_matrices(Launch *launch, const Tiling *tiling, Stage stage) {
  static const char *const names[][2] = {{"WEIGHT_MATRIX_Y", "WEIGHT_MATRIX_X"},
                                         {"INPUT_MATRIX_Y", "INPUT_MATRIX_X"},
                                         {"PRODUCT_MATRIX_Y", "PRODUCT_MATRIX_X"}};
  Arena *arena = launch->plan->arena;
  for (int i = 0; i < 2; i++) {
    int size = tiling->points[i];
    int from = stage == OF_WEIGHTS ? size - tiling->tile[i] + 1 : size;
    int to = stage == OF_PRODUCTS ? tiling->tile[i] : size;
    Text matrix = {arena};
    for (int entry = 0; entry < to * from; entry++)
      text_add(&matrix, "%s,",
               float_literal(
                   arena, matrix_entry(stage, size, tiling->tile[i], entry / from, entry % from)));
    launch_macro(launch, names[stage][i], "%s", matrix.data);
  }
}

static Launch *launch_over_tiles(Plan *plan, const Tiling *tiling, int64_t items) {
  const Product *direct = tiling->direct;
  Launch *launch = launch_create(plan, &winograd_template);
  launch_items(launch, items);
  launch_window(launch, direct->window);
  for (int i = 0; i < 2; i++) {
    launch_constant(launch, i ? "TILE_X" : "TILE_Y", tiling->tile[i]);
    launch_constant(launch, i ? "POINTS_X" : "POINTS_Y", tiling->points[i]);
    launch_constant(launch, i ? "TAPS_X" : "TAPS_Y", direct->window->axes[i].kernel);
    launch_divisor(launch, i ? "TILES_X" : "TILES_Y", tiling->tiles[i]);
  }
  launch_divisor(launch, "CHANNELS", direct->channels);
  launch_divisor(launch, "COLUMNS", direct->columns);
  launch_size(launch, "PITCH", tiling->pitch);
  launch_size(launch, "TILES", tiling->shape.rows);
  launch_size(launch, "INPUT_IMAGE_STRIDE", direct->window->image_stride);
  launch_reads(launch, "input", "float", direct->input);
  launch_reads(launch, "weights", "float", direct->weights);
  return launch;
}

static void transform_operands(Plan *plan, const Tiling *tiling, const Product *product) {
  ProductShape shape = tiling->shape;
  int64_t votes = plan->step->results[0]->type.dims[0] * IMAGE_VOTES;
  Launch *launch = launch_over_tiles(
      plan, tiling, votes * items_in_group(plan) + (shape.columns + shape.rows) * shape.depth);
  launch_size(launch, "ALL_VOTES", votes);
  launch_float(launch, "CANCELLATION", WINOGRAD_CANCELLATION);
  launch_writes(launch, "votes", "uchar", tiling->votes);
  add_matrices(launch, tiling, OF_WEIGHTS);
  add_matrices(launch, tiling, OF_INPUT);
  launch_writes(launch, "weight_points", "float", product->weights);
  launch_writes(launch, "points", "float", product->input);
}

static void transform_products(Plan *plan, const Tiling *tiling, Place products) {
  const Product *direct = tiling->direct;
  const View *result = plan->step->results[0];
  Walk pixels;
  walk_views(&pixels, &result->type, 1, (const View *[]){result, direct->residual}, 2);
  Launch *launch = launch_over_tiles(plan, tiling, tiling->shape.rows * direct->columns);
  add_matrices(launch, tiling, OF_PRODUCTS);
  launch_walk(launch, "PIXEL", &pixels);
  launch_size(launch, "RESIDUAL_STEP", view_broadcast_stride(direct->residual, -1));
  launch_activation(launch, "ACTIVATE", direct->activation);
  launch_reads(launch, "points", "float", products);
  launch_reads(launch, "votes", "uchar", tiling->votes);
  launch_may_read(launch, "bias", direct->bias);
  launch_may_read(launch, "residual", direct->residual);
  launch_writes(launch, "result", "float", direct->result);
}

void plan_winograd(Plan *plan, const Product *direct, Choice choice) {
  Tiling tiling = tiling_of(plan, direct, choice.results);
  ProductShape shape = tiling.shape;
  int64_t pitch = tiling.pitch;
  size_t row_bytes = (size_t)(shape.batches * shape.rows) * sizeof(float);
  Product product = {.columns = pitch,
                     .depth = shape.depth,
                     .input_step = 1,
                     .weight_step = pitch,
                     .weight_column_stride = 1,
                     .scale = 1};
  product.weights =
      plan_scratch(plan, (size_t)(shape.batches * shape.depth * pitch) * sizeof(float));
  product.input = plan_scratch(plan, row_bytes * (size_t)shape.depth);
  product.result = plan_scratch(plan, row_bytes * (size_t)pitch);
  tiling.votes = plan_scratch(plan, (size_t)plan->step->results[0]->type.dims[0] * IMAGE_VOTES);
  product_add_axis(&product.rows, shape.rows,
                   (int64_t[PRODUCT_ARRAYS]){[AT_INPUT] = shape.depth, [AT_RESULT] = pitch});
  product_add_axis(&product.batch, shape.batches,
                   (int64_t[PRODUCT_ARRAYS]){[AT_INPUT] = shape.rows * shape.depth,
                                             [AT_RESULT] = shape.rows * pitch,
                                             [AT_WEIGHTS] = shape.depth * pitch});

  transform_operands(plan, &tiling, &product);
  plan_product(plan, &product, choice);
  transform_products(plan, &tiling, product.result);
  plan->step->variant = arena_format(plan->arena, "winograd %dx%d, %s", tiling.tile[0],
                                     tiling.tile[1], plan->step->variant);
}
