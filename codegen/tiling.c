// Costs are in multiply-adds of the matrix tile. One file serves every CPU, so they describe a
// typical one.
#include "codegen/tiling.h"

#include "ir/interpolation.h"
#include "kernels/cpu/winograd/winograd.h"
#include "runtime/steps/matrix/weights.h"

#include <math.h>

// A weight comes from memory once in a run. That overlaps the arithmetic, but not wholly.
#define WEIGHT_COST 13.0
#define EXPOSED_WEIGHT_COST 3.0
// A batch has tiles enough for the largest transforms, which gain little there but swell the file
// and the time to load it. Its weights count for this much more.
#define BATCH_WEIGHT_COST 6.0
// One float's way out to the cache and back, between two stages.
#define MOVE_COST 5.0
// Starting and ending a tile, for each of its sums.
#define SUM_COST 4.0

// The most that a tile may amplify rounding errors. One layer's relative error is about 2e-7 times
// its amplification.
#define DEFAULT_AMPLIFICATION 50.0
#define FAST_AMPLIFICATION 160.0
// Networks that make sound magnify their layers' errors many times more than those that see images.
#define SIGNAL_AMPLIFICATION 2.5
// The error of the short sums that the largest transforms get, against that of the longest.
#define SHORT_SUM_ERROR 0.5

#define MOST_CHOICES (4 * WINOGRAD_MOST_POINTS)

// One way to treat one axis.
typedef struct {
  int size, tile, phases;
  int products; // for each tile: points times phases, less those that are zero
  double tiles, amplification;
} Choice;

static double sum_of_squared_powers(double base, int count) {
  double sum = 0;
  for (int i = 0; i < count; i++)
    sum = sum * base * base + 1;
  return sum;
}

// The root mean square of the products that a result sums, against those of a direct convolution.
static double amplification(int size, int tile) {
  int taps = size - tile + 1;
  double total = 0;
  PointList points;
  winograd_points(&size, 1, points);
  for (int point = 0; point < size; point++) {
    double x = point < size - 1 ? points[point] : 0;
    double polynomial[WINOGRAD_MOST_POINTS];
    double divisor = interpolation_basis(points, size, point, polynomial);
    double squares = 0;
    for (int degree = 0; degree < size; degree++)
      squares += polynomial[degree] * polynomial[degree];
    total += squares * sum_of_squared_powers(x, tile) * sum_of_squared_powers(x, taps) /
             (divisor * divisor);
  }
  return sqrt(total / (tile * taps));
}

static double count_tiles(const WindowAxis *axis, int tile, int64_t cell_step, bool exact) {
  if (exact)
    return (double)winograd_tile_count(axis->output, tile, cell_step);
  return ((double)axis->output + (double)((tile - 1) * cell_step) / 2) / tile;
}

// The first choice leaves the axis as it is. Phases serve strides, and shorten long kernels.
static int list_choices(const WindowAxis *axis, bool exact, Choice *choices) {
  int taps = (int)axis->kernel;
  int count = 0;
  choices[count++] = (Choice){1, 1, taps, taps, (double)axis->output, 1};
  for (int phases = 1; phases < taps && phases <= 4; phases++) {
    int extra = (int)divide_up(taps, phases) - 1;
    if (phases * axis->dilation % axis->stride)
      continue;
    for (int size = extra + 2; size <= WINOGRAD_MOST_POINTS && size * phases <= MAX_AXIS_VALUES;
         size++) {
      int tile = size - extra;
      double tiles = count_tiles(axis, tile, phases * axis->dilation / axis->stride, exact);
      choices[count++] = (Choice){
          size, tile, phases, (tile - 1) * phases + taps, tiles, amplification(size, tile)};
    }
  }
  return count;
}

// Of transforming one float along one axis.
static double transform_cost(int size) {
  return size == 1 ? 0 : 1.5 + 0.35 * size;
}

static double cost_of(const TilingProblem *problem, const Choice *const *choices) {
  double tiles = (double)problem->images;
  double products = 1;
  double positions = 1;
  double phases = 1;
  double input = MOVE_COST;
  double result = MOVE_COST + SUM_COST;
  double kept = 1;
  for (int i = 0; i < problem->axis_count; i++) {
    tiles *= choices[i]->tiles;
    products *= choices[i]->products;
    positions *= choices[i]->size;
    phases *= choices[i]->phases;
    input += transform_cost(choices[i]->size);
    result += transform_cost(choices[i]->size) * kept;
    kept *= (double)choices[i]->tile / choices[i]->size;
  }
  double columns = (double)round_up(problem->columns, positions > 1 ? PANEL_WIDTH : 8);
  if (positions == 1 && problem->columns <= 4 && problem->channels >= PANEL_WIDTH)
    columns = (double)problem->columns + 1; // the vectors run along the depth
  double weights = products * (double)problem->channels * columns;
  // An image of open size may well be smaller than guessed, and then the weights count for more.
  double caution = problem->exact ? 1 : 1.5;
  double cost = weights * (fmax(tiles, WEIGHT_COST * caution) + EXPOSED_WEIGHT_COST * caution);
  cost += weights * BATCH_WEIGHT_COST * (1 - 1 / fmax((double)problem->images, 1));
  if (positions == 1)
    return cost + tiles * columns * (SUM_COST + MOVE_COST / 2);
  double channels =
      (double)round_up(problem->groups * problem->channels, PANEL_WIDTH) / (double)problem->groups;
  return cost + tiles * positions * (phases * channels * input + columns * result);
}

static double most_amplification(const TilingProblem *problem, MathMode math) {
  int long_axes = 0;
  for (int i = 0; i < problem->axis_count; i++)
    long_axes += problem->axes[i].output > 1;
  if (math == MATH_FAST)
    return FAST_AMPLIFICATION;
  return long_axes > 1 ? DEFAULT_AMPLIFICATION : SIGNAL_AMPLIFICATION;
}

static bool is_allowed(const TilingProblem *problem, MathMode math, const Choice *const *choices,
                       Tiling *tiling) {
  double growth = 1;
  int64_t values = 1;
  for (int i = 0; i < problem->axis_count; i++) {
    tiling->tiles[i] = choices[i]->tile;
    tiling->phases[i] = choices[i]->phases;
    tiling->sizes[i] = choices[i]->size;
    growth *= choices[i]->amplification;
    if (choices[i]->size >= WINOGRAD_SHORT_SUM_POINTS && math != MATH_FAST)
      growth *= SHORT_SUM_ERROR;
    values *= (int64_t)choices[i]->size * choices[i]->phases;
    if (problem->groups > 1 && choices[i]->phases > 1)
      return false;
  }
  return growth <= most_amplification(problem, math) && values <= MAX_KERNEL_VALUES &&
         winograd_has_sizes(tiling->sizes, problem->axis_count);
}

bool tiling_choose(const TilingProblem *problem, MathMode math, Tiling *tiling) {
  Choice choices[TILING_AXES][MOST_CHOICES];
  const Choice *chosen[TILING_AXES] = {choices[0], choices[1], choices[2]};
  int counts[TILING_AXES];
  int combinations = 1;
  for (int i = 0; i < problem->axis_count; i++) {
    if (math == MATH_STRICT || problem->axes[i].kernel > MAX_AXIS_VALUES)
      return false;
    counts[i] = list_choices(&problem->axes[i], problem->exact, choices[i]);
    counts[i] = i < problem->axis_count - 2 ? 1 : counts[i];
    combinations *= counts[i];
  }
  // A small gain is not worth the larger file and the larger error.
  double direct = 0.92 * cost_of(problem, chosen);
  double best = direct;
  for (int combination = 1; combination < combinations; combination++) {
    for (int i = 0, rest = combination; i < problem->axis_count; rest /= counts[i++])
      chosen[i] = &choices[i][rest % counts[i]];
    Tiling candidate;
    double cost = cost_of(problem, chosen);
    if (cost < best && is_allowed(problem, math, chosen, &candidate)) {
      best = cost;
      *tiling = candidate;
    }
  }
  return best < direct;
}
