#include "ir/resize.h"

#include "ir/checks.h"
#include "ir/ops/axes.h"

#include <inttypes.h>
#include <math.h>

const char *const resize_mode_names[] = {"nearest", "linear", "cubic", NULL};
static const char *const coordinates_names[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
static const char *const nearest_names[] = {"half_down", "half_up", "floor", "ceil", NULL};
static const char *const aspect_names[] = {"stretch", "not_larger", "not_smaller", NULL};

const Schema resize_schema =
    SCHEMA(ResizeAttributes, FIELD(ResizeAttributes, axes, AXES),
           FIELD_OF(ResizeAttributes, mode, ENUM, resize_mode_names),
           FIELD_OF(ResizeAttributes, coordinates, ENUM, coordinates_names),
           FIELD_OF(ResizeAttributes, nearest, ENUM, nearest_names),
           FIELD_OF(ResizeAttributes, aspect, ENUM, aspect_names),
           FIELD(ResizeAttributes, antialias, BOOL), FIELD(ResizeAttributes, exclude_outside, BOOL),
           FIELD(ResizeAttributes, cubic_coefficient, FLOAT),
           FIELD(ResizeAttributes, extrapolation, FLOAT));

// The axes that the operands describe, in their order.
typedef struct {
  ResizeAxis *items[MAX_RANK];
  int count;
} Chosen;

static Status choose_axes(Ints listed, int rank, ResizeAxis *axes, Chosen *chosen) {
  unsigned seen = 0;
  *chosen = (Chosen){0};
  for (int i = 0; i < (listed.count ? listed.count : rank); i++) {
    int axis;
    TRY(axis_claim(ints_at(listed, i, i), rank, &seen, &axis));
    chosen->items[chosen->count++] = &axes[axis];
  }
  return STATUS_OK;
}

static Status expect_float_vector(const Fact *fact, int count, const char *role) {
  Type vector = TYPE_OF(fact->type->dtype, count);
  TRY(expect_float(fact->type, role));
  return expect_type(fact->type, &vector, role);
}

static Dim whole_cells(double length) {
  return length < (double)MAX_ELEMENTS ? (Dim)length : MAX_ELEMENTS;
}

static Status apply_scales(const Fact *scales, const Chosen *chosen) {
  TRY(expect_float_vector(scales, chosen->count, "scales"));
  for (int i = 0; i < chosen->count; i++) {
    ResizeAxis *axis = chosen->items[i];
    axis->output = DIM_UNKNOWN;
    if (!scales->data)
      continue;
    double scale = element_get(scales->type->dtype, scales->data, i);
    if (!(scale > 0 && isfinite(scale)))
      return status_error("cannot scale by %g", scale);
    axis->stretched = scale;
    axis->given_as_float = scales->type->dtype != DTYPE_F64 && scale != floor(scale);
    double length = scale * (double)axis->input;
    if (scale == 1)
      axis->output = axis->input;
    else if (dim_is_known(axis->input))
      axis->output = whole_cells(axis->given_as_float ? (float)length : length);
  }
  return STATUS_OK;
}

// Gives every chosen axis the smallest or largest of their scales.
static void keep_aspect(Aspect aspect, const Chosen *chosen) {
  ResizeAxis best = *chosen->items[0];
  bool known = true;
  for (int i = 0; i < chosen->count; i++) {
    const ResizeAxis *axis = chosen->items[i];
    known = known && dim_is_known(axis->input) && dim_is_known(axis->output);
    bool smaller = axis->stretched * best.original < best.stretched * axis->original;
    if (smaller == (aspect == ASPECT_NOT_LARGER))
      best = *axis;
  }
  for (int i = 0; i < chosen->count; i++) {
    ResizeAxis *axis = chosen->items[i];
    axis->stretched = best.stretched;
    axis->original = best.original;
    axis->output = known ? whole_cells((double)axis->input * best.stretched / best.original + 0.5)
                         : DIM_UNKNOWN;
  }
}

static Status apply_sizes(const Fact *sizes, Aspect aspect, const Chosen *chosen) {
  DimList list;
  TRY(fact_list(sizes, "sizes", &list));
  if (list.count != -1 && list.count != chosen->count)
    return status_error("has %d sizes for %d axes", list.count, chosen->count);
  for (int i = 0; i < chosen->count; i++) {
    ResizeAxis *axis = chosen->items[i];
    axis->output = list.count == -1 ? DIM_UNKNOWN : list.items[i];
    if (!dim_is_known(axis->output) || !dim_is_known(axis->input))
      continue;
    if (axis->output < 0 || (axis->input == 0 && axis->output != 0))
      return status_error("cannot resize %" PRId64 " cells to %" PRId64, axis->input, axis->output);
    axis->stretched = (double)axis->output;
    axis->original = (double)max_int(axis->input, 1);
  }
  if (aspect != ASPECT_STRETCH && chosen->count)
    keep_aspect(aspect, chosen);
  return STATUS_OK;
}

static Status apply_region(const Fact *region, const Chosen *chosen) {
  TRY(expect_float_vector(region, 2 * chosen->count, "the region"));
  for (int i = 0; i < chosen->count && region->data; i++) {
    chosen->items[i]->region_start = element_get(region->type->dtype, region->data, i);
    chosen->items[i]->region_end =
        element_get(region->type->dtype, region->data, chosen->count + i);
  }
  return STATUS_OK;
}

Status resize_axes(const Inference *inference, ResizeAxis *axes) {
  const ResizeAttributes *attributes = inference->node->attributes;
  const Fact *operands = inference->operands;
  const Type *x = operands[RESIZE_INPUT].type;
  for (int i = 0; i < x->rank; i++)
    axes[i] = (ResizeAxis){
        .input = x->dims[i], .output = x->dims[i], .stretched = 1, .original = 1, .region_end = 1};
  Chosen chosen;
  TRY(choose_axes(attributes->axes, x->rank, axes, &chosen));
  if (attributes->coordinates == COORDINATES_TF_CROP_AND_RESIZE && operands[RESIZE_REGION].type)
    TRY(apply_region(&operands[RESIZE_REGION], &chosen));
  return operands[RESIZE_SCALES].type
             ? apply_scales(&operands[RESIZE_SCALES], &chosen)
             : apply_sizes(&operands[RESIZE_SIZES], attributes->aspect, &chosen);
}

Status infer_resize(Inference *inference) {
  const ResizeAttributes *attributes = inference->node->attributes;
  const Type *x = inference->operands[RESIZE_INPUT].type;
  if (!inference->operands[RESIZE_SCALES].type == !inference->operands[RESIZE_SIZES].type)
    return status_error("needs either scales or sizes");
  if (attributes->mode != RESIZE_NEAREST)
    TRY(expect_number(x, "the input"));
  inference->results[0] = *x;
  if (x->rank == RANK_UNKNOWN)
    return STATUS_OK;
  ResizeAxis axes[MAX_RANK];
  TRY(resize_axes(inference, axes));
  for (int i = 0; i < x->rank; i++)
    inference->results[0].dims[i] = axes[i].output;
  return STATUS_OK;
}

bool resize_axis_is_identity(const ResizeAxis *axis) {
  return axis->input == axis->output && axis->stretched == axis->original &&
         axis->region_start == 0 && axis->region_end == 1;
}

static double unscaled(const ResizeAttributes *attributes, const ResizeAxis *axis,
                       double position) {
  double result = position * axis->original / axis->stretched;
  return axis->given_as_float && attributes->mode == RESIZE_NEAREST ? (float)result : result;
}

// Where an output cell lies among the input cells.
static double source_position(const ResizeAttributes *attributes, const ResizeAxis *axis,
                              double cell) {
  double last_input = (double)(axis->input - 1);
  double last_output = (double)(axis->output - 1);
  double centred = unscaled(attributes, axis, cell + 0.5) - 0.5;
  switch (attributes->coordinates) {
  case COORDINATES_HALF_PIXEL:
    break;
  case COORDINATES_HALF_PIXEL_SYMMETRIC:
    return centred + ((double)axis->input - unscaled(attributes, axis, (double)axis->output)) / 2;
  case COORDINATES_PYTORCH_HALF_PIXEL:
    return axis->output > 1 ? centred : 0;
  case COORDINATES_ALIGN_CORNERS:
    return axis->output > 1 ? cell * last_input / last_output : 0;
  case COORDINATES_ASYMMETRIC:
    return unscaled(attributes, axis, cell);
  case COORDINATES_TF_HALF_PIXEL_FOR_NN:
    return unscaled(attributes, axis, cell + 0.5);
  case COORDINATES_TF_CROP_AND_RESIZE: {
    double part = axis->output > 1 ? cell / last_output : 0.5;
    return (axis->region_start * (1 - part) + axis->region_end * part) * last_input;
  }
  }
  return centred;
}

static double nearest_cell(Nearest nearest, double position) {
  if (nearest == NEAREST_HALF_DOWN)
    return ceil(position - 0.5);
  if (nearest == NEAREST_HALF_UP)
    return floor(position + 0.5);
  return nearest == NEAREST_FLOOR ? floor(position) : ceil(position);
}

double cubic_weight(double a, double distance) {
  if (distance < 1)
    return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

static double filter_weight(const ResizeAttributes *attributes, double distance) {
  if (attributes->mode == RESIZE_LINEAR)
    return fmax(1 - distance, 0);
  return cubic_weight(attributes->cubic_coefficient, distance);
}

// Antialiasing widens the filter by this much when the axis shrinks.
static double filter_widening(const ResizeAttributes *attributes, const ResizeAxis *axis) {
  return attributes->antialias ? fmax(axis->original / axis->stretched, 1) : 1;
}

int64_t resize_most_taps(const ResizeAttributes *attributes, const ResizeAxis *axis) {
  if (attributes->mode == RESIZE_NEAREST)
    return 1;
  double radius = attributes->mode == RESIZE_CUBIC ? 2 : 1;
  return 2 * (int64_t)ceil(radius * filter_widening(attributes, axis));
}

int64_t resize_taps(const ResizeAttributes *attributes, const ResizeAxis *axis, int64_t cell,
                    ResizeTap *taps) {
  if (resize_axis_is_identity(axis)) {
    taps[0] = (ResizeTap){cell, 1};
    return 1;
  }
  int64_t last = axis->input - 1;
  double position = source_position(attributes, axis, (double)cell);
  if (attributes->coordinates == COORDINATES_TF_CROP_AND_RESIZE &&
      !(position >= 0 && position <= (double)last))
    return 0;
  if (attributes->mode == RESIZE_NEAREST) {
    taps[0] =
        (ResizeTap){clamp_int((int64_t)nearest_cell(attributes->nearest, position), 0, last), 1};
    return 1;
  }
  int64_t width = resize_most_taps(attributes, axis);
  int64_t first = (int64_t)floor(position) + 1 - width / 2;
  double widening = filter_widening(attributes, axis);
  int64_t count = 0;
  double total = 0;
  for (int64_t index = first; index < first + width; index++) {
    double weight = filter_weight(attributes, fabs((double)index - position) / widening);
    if (weight == 0 || (attributes->exclude_outside && (index < 0 || index > last)))
      continue;
    taps[count++] = (ResizeTap){clamp_int(index, 0, last), weight};
    total += weight;
  }
  for (int64_t i = 0; i < count; i++)
    taps[i].weight /= total;
  return count;
}
