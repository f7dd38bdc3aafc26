// The tiles of the product kernel, and the cost model that ranks them.
#include "runtime/opencl/steps/product.h"

#include <math.h>

// rows, columns, depth; a work-item's rows and columns; slices. The work-group's size must be a
// multiple of depth / 4, and that of the slices.
static const int tiles[][6] = {
    {128, 128, 8, 8, 8, 1},   {128, 128, 16, 8, 8, 1},  {128, 96, 16, 8, 12, 1},
    {128, 64, 16, 8, 8, 1},   {64, 96, 16, 4, 12, 1},   {128, 32, 16, 8, 4, 1},
    {64, 64, 16, 8, 4, 1},    {64, 64, 16, 4, 4, 1},    {64, 64, 32, 8, 4, 2},
    {64, 32, 16, 4, 4, 1},    {64, 32, 32, 8, 4, 4},    {32, 64, 32, 8, 4, 4},
    {32, 32, 32, 4, 4, 2},    {32, 32, 64, 4, 4, 4},    {32, 32, 64, 8, 4, 8},
    {16, 64, 64, 4, 4, 4},    {16, 32, 64, 4, 4, 8},    {32, 16, 64, 4, 4, 8},
    {16, 16, 128, 4, 4, 16},  {4, 64, 64, 4, 4, 16},    {1, 16, 256, 1, 4, 64},
    {32, 32, 16, 4, 4, 1},    {16, 16, 16, 4, 4, 1},    {4, 4, 4, 4, 4, 1},
    {16, 32, 128, 16, 4, 16}, {16, 16, 256, 16, 4, 32}, {8, 32, 256, 8, 4, 32},
    {8, 16, 256, 8, 4, 64},   {1, 32, 512, 1, 4, 32},
};

// For tensor cores: the depth is 32 for each slice, and the work is a warp's.
static const int warp_tiles[][6] = {
    {128, 64, 32, 32, 64, 1}, {128, 32, 32, 32, 32, 1}, {64, 128, 32, 32, 64, 1},
    {64, 64, 32, 32, 32, 1},  {64, 32, 32, 16, 32, 1},  {64, 64, 64, 32, 64, 2},
    {32, 64, 128, 32, 64, 4}, {32, 32, 128, 32, 32, 4}, {32, 32, 256, 32, 32, 8},
    {16, 64, 128, 16, 64, 4}, {16, 64, 256, 16, 64, 8}, {16, 32, 128, 16, 32, 4},
    {16, 32, 256, 16, 32, 8}, {16, 16, 256, 16, 16, 8}, {16, 16, 32, 16, 16, 1},
};

static const int splits[] = {1, 2, 3, 4, 6, 8, 12, 16, 32};

int64_t tile_group_size(const Choice *tile) {
  return (int64_t)(tile->rows / tile->work_rows) * (tile->columns / tile->work_columns) *
         tile->slices * (tile->algorithm == ALGORITHM_TENSOR ? 32 : 1);
}

int64_t tile_local_quads(const Choice *tile) {
  int64_t stage = tile->rows * (tile->depth / 4 + 1);
  if (tile->rows > tile->work_rows)
    stage += tile->depth * tile->columns / 4;
  int64_t sums = tile->slices > 1 ? tile->slices * tile->rows * tile->columns / 4 : 0;
  return tile->algorithm == ALGORITHM_TENSOR ? sums : max_int(2 * stage, sums);
}

// In the cycles of a compute unit of 128 lanes. Work-groups that share a unit share its arithmetic
// and its loads, but wait for memory at the same time.
static double gpu_seconds(const Device *device, ProductShape shape, const Choice *tile) {
  double size = (double)tile_group_size(tile);
  bool is_tensor = tile->algorithm == ALGORITHM_TENSOR;
  double work = tile->work_rows * tile->work_columns / (is_tensor ? 32.0 : 1);
  double groups = (double)(shape.batches * divide_up(shape.rows, tile->rows) *
                           divide_up(shape.columns, tile->columns) * tile->splits);
  double per_unit = ceil(groups / device->description.compute_units);
  double resident = fmax(1, fmin(floor(65536 / (size * (48 + 1.5 * work))),
                                 floor(14000 / (double)(tile_local_quads(tile) + 1))));
  double stages = (double)divide_up(divide_up(shape.depth, tile->splits), tile->depth);
  double operand_share = (tile->work_rows + tile->work_columns) / work;
  double arithmetic = (double)tile->rows * tile->columns * tile->depth / 128 *
                      (1 + 1.6 * operand_share) * (work > 32 && !device->limits.is_nvidia ? 2 : 1);
  double loads = (double)(tile->rows + tile->columns) * tile->depth / 12;
  if (is_tensor) {
    arithmetic = size / 32 * (2 * tile->work_rows + tile->work_columns);
    loads = 0;
  }
  double waves = ceil(per_unit / resident);
  double stage =
      fmax(per_unit * (arithmetic + loads / 2), waves * (500 + arithmetic * fmax(1, 256 / size)));
  double cycles = stages * stage + waves * 1500 + per_unit * tile->rows * tile->columns / 8;
  double parts = (double)(shape.batches * shape.rows * shape.columns) * tile->splits;
  if (tile->splits > 1)
    cycles += 5000 + parts / 4 / device->description.compute_units;
  if (!is_tensor && tile->rows == tile->work_rows) // its loads of weights are the shorter
    cycles *= 1.1;
  return cycles / 1.7e9;
}

// A CPU gains little from any tile, and takes long to build each: it keeps to one.
static double cpu_seconds(const Choice *tile) {
  return (1 + fabs(log2((double)tile_group_size(tile) / 64))) * tile->slices * tile->splits;
}

double transform_seconds(const Device *device, double floats) {
  return device->description.is_gpu ? 6e-6 + floats * 3.5e-10 / device->description.compute_units
                                    : 1;
}

static bool split_is_sensible(ProductShape shape, const Choice *tile) {
  int64_t part = round_up(divide_up(shape.depth, tile->splits), tile->depth);
  int64_t results = shape.batches * shape.rows * round_up(shape.columns, 4);
  return tile->splits == 1 ||
         (divide_up(shape.depth, part) == tile->splits && results * tile->splits <= 1 << 22);
}

void product_add_candidates(const Plan *plan, ProductShape shape, Algorithm algorithm,
                            Candidates *candidates) {
  const Device *device = plan->device;
  bool is_tensor = algorithm == ALGORITHM_TENSOR;
  for (int i = 0; i < (is_tensor ? COUNT_OF(warp_tiles) : COUNT_OF(tiles)); i++) {
    const int *row = is_tensor ? warp_tiles[i] : tiles[i];
    Choice tile = {algorithm, 0, row[0], row[1], row[2], row[3], row[4], row[5]};
    if (tile_group_size(&tile) > device->limits.group_size ||
        tile_local_quads(&tile) * (int64_t)sizeof(cl_float4) > device->limits.local_bytes)
      continue;
    for (int j = 0; j < COUNT_OF(splits); j++) {
      tile.splits = splits[j];
      if (!split_is_sensible(shape, &tile))
        continue;
      double seconds =
          device->description.is_gpu ? gpu_seconds(device, shape, &tile) : cpu_seconds(&tile);
      ARRAY_PUSH(plan->arena, candidates, (Candidate){tile, seconds});
    }
  }
}

Candidate product_likeliest(const Plan *plan, ProductShape shape) {
  Candidates candidates = {0};
  product_add_candidates(plan, shape, ALGORITHM_DIRECT, &candidates);
  return candidates_cheapest(&candidates);
}
