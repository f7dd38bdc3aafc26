#include "ir/interpolation.h"

#include "support/numbers.h"

#include <math.h>
#include <string.h>

typedef double Matrix[MAX_AXIS_VALUES][MAX_AXIS_VALUES];
typedef double Lanes[MAX_INTERPOLATED_WIDTH];

static bool are_distinct_and_finite(const double *points, int count) {
  for (int i = 0; i < count; i++) {
    if (!isfinite(points[i]))
      return false;
    for (int j = 0; j < i; j++)
      if (points[i] == points[j])
        return false;
  }
  return true;
}

// Takes the axis's points from the front of `points`.
static bool describe_axis(int64_t taps, int64_t phases, int64_t tile, Floats *points,
                          InterpolationAxis *axis) {
  if (min_int(taps, min_int(phases, tile)) < 1 ||
      max_int(taps, max_int(phases, tile)) > MAX_AXIS_VALUES)
    return false;
  int size = (int)(tile + divide_up(taps, phases) - 1);
  if (size * phases > MAX_AXIS_VALUES || size - 1 > points->count ||
      !are_distinct_and_finite(points->items, size - 1))
    return false;
  *axis = (InterpolationAxis){(int)taps, (int)phases, (int)tile, size, points->items};
  if (size > 1)
    *points = (Floats){points->items + size - 1, points->count - (size - 1)};
  return true;
}

Status interpolation_describe(const Packing *packing, const Type *type,
                              Interpolation *interpolation) {
  int count = packing->tiles.count;
  if (type->dtype != DTYPE_F32 || count > MAX_KERNEL_AXES || type->rank != count + 2 ||
      packing->panel_width > MAX_INTERPOLATED_WIDTH ||
      type->dims[ints_at(packing->order, 0, 0)] != packing->groups * packing->columns)
    return status_error("its tiles do not fit %s", type_text(type).text);
  *interpolation = (Interpolation){
      .axis_count = count,
      .channels = type->dims[ints_at(packing->order, count + 1, count + 1)],
      .panel_width = packing->panel_width,
      .taps = 1,
      .positions = 1,
      .phases = 1,
  };
  Floats points = packing->points;
  for (int i = 0; i < count; i++) {
    InterpolationAxis *axis = &interpolation->axes[i];
    if (!describe_axis(type->dims[ints_at(packing->order, i + 1, i + 1)],
                       ints_at(packing->phases, i, 1), packing->tiles.items[i], &points, axis))
      return status_error("its tile, phases and points do not fit kernel axis %d", i);
    interpolation->taps *= axis->taps;
    interpolation->positions *= axis->size;
    interpolation->phases *= axis->phases;
  }
  if (points.count || interpolation->positions * interpolation->phases > MAX_KERNEL_VALUES)
    return status_error("it has too many points");
  return STATUS_OK;
}

double interpolation_basis(const double *points, int size, int point, double *coefficients) {
  double value = 1;
  for (int degree = 0; degree < size; degree++)
    coefficients[degree] = degree == 0;
  for (int other = 0; other < size - 1; other++) {
    if (other == point)
      continue;
    for (int degree = size - 1; degree >= 0; degree--)
      coefficients[degree] =
          (degree ? coefficients[degree - 1] : 0) - points[other] * coefficients[degree];
    value *= point < size - 1 ? points[point] - points[other] : 1;
  }
  return value;
}

void interpolation_factors(const InterpolationAxis *axis, Matrix matrix) {
  int finite = axis->size - 1;
  for (int point = 0; point < finite; point++) {
    double basis[MAX_AXIS_VALUES];
    double power = 1 / interpolation_basis(axis->points, axis->size, point, basis);
    for (int tap = 0; tap < axis->taps; tap++) {
      if (tap && tap % axis->phases == 0)
        power *= axis->points[point];
      matrix[point * axis->phases + tap % axis->phases][tap] = power;
    }
  }
  for (int tap = (axis->size - axis->tile) * axis->phases; tap < axis->taps; tap++)
    matrix[finite * axis->phases + tap % axis->phases][tap] = 1;
}

// Multiplies `right` by the inverse of the positive definite `left`, which it destroys.
static void solve(Matrix left, int size, Matrix right) {
  for (int pivot = 0; pivot < size; pivot++)
    for (int row = 0; row < size; row++) {
      double factor = left[row][pivot] / left[pivot][pivot];
      for (int column = 0; column < MAX_AXIS_VALUES && row != pivot; column++) {
        left[row][column] -= factor * left[pivot][column];
        right[row][column] -= factor * right[pivot][column];
      }
    }
  for (int row = 0; row < size; row++)
    for (int column = 0; column < MAX_AXIS_VALUES; column++)
      right[row][column] /= left[row][row];
}

// Least squares, with each value weighted against its own rounding. Interpolating through only as
// many points as there are taps would amplify that rounding.
static void fill_recovery(const InterpolationAxis *axis, Matrix matrix) {
  Matrix factors = {{0}};
  Matrix normal = {{0}};
  interpolation_factors(axis, factors);
  for (int value = 0; value < axis->size * axis->phases; value++) {
    double squares = 0;
    for (int tap = 0; tap < axis->taps; tap++)
      squares += factors[value][tap] * factors[value][tap];
    for (int tap = 0; tap < axis->taps && squares > 0; tap++) {
      matrix[tap][value] = factors[value][tap] / squares;
      for (int other = 0; other < axis->taps; other++)
        normal[tap][other] += matrix[tap][value] * factors[value][other];
    }
  }
  solve(normal, axis->taps, matrix);
}

// Where each value, in the order [point][phase] of each axis in turn, lies in a stored panel.
static void fill_places(const Interpolation *interpolation, int64_t *places) {
  for (int64_t index = 0; index < interpolation->positions * interpolation->phases; index++) {
    int64_t rest = index;
    int64_t phase_step = 1;
    int64_t point_step = interpolation->phases;
    places[index] = 0;
    for (int i = interpolation->axis_count - 1; i >= 0; i--) {
      const InterpolationAxis *axis = &interpolation->axes[i];
      places[index] += rest % axis->phases * phase_step;
      rest /= axis->phases;
      places[index] += rest % axis->size * point_step;
      rest /= axis->size;
      phase_step *= axis->phases;
      point_step *= axis->size;
    }
  }
}

// target[outer][row][inner] is the sum of matrix[row][column] * source[outer][column][inner].
static void multiply_axis(Matrix matrix, int rows, int columns, int64_t outer, int64_t inner,
                          Lanes *restrict source, Lanes *restrict target) {
  for (int64_t block = 0; block < outer; block++, source += columns * inner)
    for (int row = 0; row < rows; row++)
      for (int64_t i = 0; i < inner; i++, target++) {
        Lanes sum = {0};
        for (int column = 0; column < columns; column++) {
#pragma GCC unroll 16
          for (int lane = 0; lane < MAX_INTERPOLATED_WIDTH; lane++)
            sum[lane] += matrix[row][column] * source[column * inner + i][lane];
        }
        memcpy(target, sum, sizeof sum);
      }
}

// Applies each axis's matrix to the `count` values in the first buffer, and returns the last.
static Lanes *multiply_axes(const Interpolation *interpolation, bool forward, int64_t count,
                            InterpolationSpace *space) {
  int64_t outer = 1;
  for (int i = 0; i < interpolation->axis_count; i++) {
    const InterpolationAxis *axis = &interpolation->axes[i];
    int rows = forward ? axis->size * axis->phases : axis->taps;
    int columns = forward ? axis->taps : axis->size * axis->phases;
    count /= columns;
    multiply_axis(space->matrices[i], rows, columns, outer, count, space->values[i % 2],
                  space->values[1 - i % 2]);
    outer *= rows;
  }
  return space->values[interpolation->axis_count % 2];
}

static void convert_panel(const Interpolation *interpolation, bool forward, const float *source,
                          float *target, InterpolationSpace *space) {
  memset(space->matrices, 0, sizeof space->matrices);
  for (int i = 0; i < interpolation->axis_count; i++)
    (forward ? interpolation_factors : fill_recovery)(&interpolation->axes[i], space->matrices[i]);
  fill_places(interpolation, space->places);
  int64_t stored = interpolation->positions * interpolation->phases;
  int64_t source_count = forward ? interpolation->taps : stored;
  int64_t target_count = forward ? stored : interpolation->taps;
  int64_t width = interpolation->panel_width;
  int64_t stride = interpolation->channels * width;
  for (int64_t offset = 0; offset < stride; offset += width) {
    for (int64_t i = 0; i < source_count; i++) {
      const float *lanes = source + (forward ? i : space->places[i]) * stride + offset;
      for (int lane = 0; lane < MAX_INTERPOLATED_WIDTH; lane++)
        space->values[0][i][lane] = lane < width ? lanes[lane] : 0;
    }
    Lanes *values = multiply_axes(interpolation, forward, source_count, space);
    for (int64_t i = 0; i < target_count; i++) {
      float *lanes = target + (forward ? space->places[i] : i) * stride + offset;
      for (int lane = 0; lane < width; lane++)
        lanes[lane] = (float)values[i][lane];
    }
  }
}

void interpolation_evaluate(const Interpolation *interpolation, const float *taps, float *values,
                            InterpolationSpace *space) {
  convert_panel(interpolation, true, taps, values, space);
}

void interpolation_recover(const Interpolation *interpolation, const float *values, float *taps,
                           InterpolationSpace *space) {
  convert_panel(interpolation, false, values, taps, space);
}
