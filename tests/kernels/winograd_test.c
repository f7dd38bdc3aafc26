#include "codegen/packings.h"
#include "kernels/cpu/winograd/winograd.h"
#include "runtime/steps/matrix/weights.h"
#include "tests/kernels/harness.h"
#include "tests/kernels/linear_cases.h"

#include <math.h>

typedef struct {
  int count;
  int64_t kernel[3], strides[3], dilations[3], pads[6], inputs[3];
  int64_t tiles[3], phases[3];
  int sizes[3];
  int64_t groups, channels, columns;
  bool is_staged; // on several threads
} Case;

// An axis with a transform of `size` points, or with none if that is 1.
static void add_axis(Trial *trial, Case *c, int size, bool has_phases, int64_t largest_output) {
  int axis = c->count++;
  int64_t phases = has_phases ? pick(trial, 1, size > 1 ? 2 : 3) : 1;
  int64_t coefficients = size > 1 ? pick(trial, 2, min_int(size - 1, 7)) : 1;
  c->sizes[axis] = size;
  c->phases[axis] = phases;
  c->tiles[axis] = size - coefficients + 1;
  c->kernel[axis] = coefficients * phases - (size > 1 ? pick(trial, 0, phases - 1) : 0);
  c->strides[axis] = pick(trial, 1, size > 1 ? phases : 3);
  c->dilations[axis] = PICK_FROM(trial, 1, 1, 1, 2, 3);
  int64_t reach = (c->kernel[axis] - 1) * c->dilations[axis];
  c->inputs[axis] = pick(trial, 1, largest_output * c->strides[axis]) + reach - reach / 2;
}

static Value *build_case(Trial *trial, Case *c, Value **input) {
  Type image = type_make(DTYPE_F32, c->count + 2, NULL);
  Type weights = image;
  image.dims[0] = pick(trial, 1, 2);
  image.dims[c->count + 1] = c->groups * c->channels;
  weights.dims[0] = c->groups * c->columns;
  weights.dims[1] = c->channels;
  for (int axis = 0; axis < c->count; axis++) {
    int64_t reach = (c->kernel[axis] - 1) * c->dilations[axis];
    image.dims[1 + axis] = c->inputs[axis];
    weights.dims[2 + axis] = c->kernel[axis];
    c->pads[axis] = PICK_FROM(trial, 0, reach / 2, reach / 2, reach + 2);
    c->pads[c->count + axis] = c->pads[axis] ? pick(trial, 0, 1) : reach / 2;
  }
  ConvAttributes attributes = {
      .window = {{c->strides, c->count}, {c->dilations, c->count}, {c->pads, 2 * c->count}},
      .groups = c->groups,
      .activation = pick_activation(trial),
  };
  *input = trial_input(trial, image, -1, 1);
  return build_linear(trial, OP_CONV, &attributes, *input,
                      pick_weights(trial, weights, type_span(&weights, 1, weights.rank), true));
}

// Gives the weights the case's tiles, whatever the cost model would choose.
static void force_tiles(Trial *trial, const Case *c, Node *node) {
  AxisOrder order;
  PointList points;
  Packing packing = conv_packing(node, &node->operands[LINEAR_WEIGHTS]->type, order);
  packing.tiles = (Ints){c->tiles, c->count};
  packing.phases = (Ints){c->phases, c->count};
  packing.points = winograd_points(c->sizes, c->count, points);
  Packer packer = {trial->module, &trial->options, {trial->arena}};
  packer_pack(&packer, node, LINEAR_WEIGHTS, &packing);
}

static void check_case(Trial *trial, Case *c, int spoilt_inputs) {
  Value *input = NULL;
  Value *result = build_case(trial, c, &input);
  Tensor *pixels = trial_tensor(trial, input);
  for (int i = 0; i < spoilt_inputs; i++)
    tensor_set(pixels, pick(trial, 0, tensor_count(pixels) - 1),
               pick(trial, 0, 3) ? INFINITY : NAN);
  if (result->node)
    force_tiles(trial, c, result->node);
  // Each point multiplies the error by about 1.6.
  double error = 2e-6;
  for (int axis = 0; axis < c->count; axis++)
    error *= pow(1.6, (double)max_int(c->sizes[axis] - 4, 0));
  CHECK(trial, result, .kind = "conv", .variant = "winograd",
        .shared_variant = c->is_staged ? "staged" : NULL, .absolute = error);
}

static Case pick_channels(Trial *trial, int64_t groups) {
  return (Case){.groups = groups, .channels = pick(trial, 2, 19), .columns = pick(trial, 1, 35)};
}

KERNEL_TEST(winograd, every_size, 130) {
  Case c = pick_channels(trial, 1);
  add_axis(trial, &c, 3 + trial->round % (WINOGRAD_MOST_POINTS - 2), true, 40);
  check_case(trial, &c, 0);
}

static void add_plane(Trial *trial, Case *c, bool has_phases, int64_t largest_output) {
  int height = (int)PICK_FROM(trial, 1, 1, 3, 4, 5, 6, 7, 8, 9);
  int width = height > 1 && pick(trial, 0, 3) == 0 ? 1 : (int)pick(trial, 3, 8);
  add_axis(trial, c, height, has_phases, largest_output);
  add_axis(trial, c, width, has_phases, largest_output);
}

KERNEL_TEST(winograd, planes, 100) {
  Case c = pick_channels(trial, 1);
  add_plane(trial, &c, true, 9);
  check_case(trial, &c, 0);
}

KERNEL_TEST(winograd, few_channels, 60) {
  Case c = {.groups = 1, .channels = pick(trial, 1, 7), .columns = pick(trial, 1, 20)};
  add_axis(trial, &c, (int)pick(trial, 3, 8), true, 12);
  add_axis(trial, &c, (int)pick(trial, 3, 10), true, 30);
  check_case(trial, &c, 0);
}

KERNEL_TEST(winograd, volumes, 15) {
  Case c = pick_channels(trial, 1);
  add_axis(trial, &c, 1, true, 2);
  add_plane(trial, &c, trial->round % 2, 5);
  check_case(trial, &c, 0);
}

KERNEL_TEST(winograd, grouped, 20) {
  Case c = pick_channels(trial, pick(trial, 2, 9));
  add_plane(trial, &c, false, 7);
  check_case(trial, &c, 0);
}

KERNEL_TEST(winograd, many_channels, 10) {
  Case c = {.groups = 1, .channels = pick(trial, 65, 140), .columns = pick(trial, 65, 140)};
  add_plane(trial, &c, false, 6);
  check_case(trial, &c, 0);
}

KERNEL_TEST(winograd, many_tiles, 8) {
  Case c = pick_channels(trial, 1);
  add_plane(trial, &c, false, 60);
  check_case(trial, &c, 0);
}

// Few tiles and many weights, in panels that do not share out evenly among three threads.
KERNEL_TEST(winograd, staged, 8) {
  Case c = {.groups = 1, .channels = pick(trial, 190, 210), .is_staged = true};
  c.columns = trial->round % 2 ? pick(trial, 1, 16) : pick(trial, 97, 112);
  for (int axis = 0; axis < 2; axis++) {
    add_axis(trial, &c, 8, trial->round >= 4, 1);
    c.dilations[axis] = 1;
    c.inputs[axis] = c.kernel[axis];
  }
  check_case(trial, &c, trial->round % 4 == 3);
}

KERNEL_TEST(winograd, not_finite, 60) {
  Case c = pick_channels(trial, PICK_FROM(trial, 1, 1, 2));
  add_plane(trial, &c, c.groups == 1, 9);
  check_case(trial, &c, (int)pick(trial, 1, 2));
}

// The cost model's own choice, for the shapes that networks are made of.
KERNEL_TEST(winograd, chosen, 12) {
  static const int64_t kernels[][2] = {{3, 3}, {5, 5}, {1, 7}, {7, 1}};
  const int64_t *kernel = kernels[trial->round % 4];
  trial->options.math = (MathMode)(trial->round / 4);
  Value *input = trial_input(trial, TYPE_OF(DTYPE_F32, 1, 19, 23, 48), -1, 1);
  Value *weights = pick_weights(trial, TYPE_OF(DTYPE_F32, 48, 48, kernel[0], kernel[1]),
                                48 * kernel[0] * kernel[1], true);
  ConvAttributes attributes = {.window.padding = PADDING_SAME_UPPER};
  CHECK(trial, BUILD(trial->builder, OP_CONV, &attributes, input, weights), .kind = "conv",
        .variant = trial->options.math == MATH_STRICT ? "direct" : "winograd",
        .tolerance = trial->options.math == MATH_FAST ? 2e-4 : 3e-5);
}
