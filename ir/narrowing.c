#include "ir/narrowing.h"

#include "support/numbers.h"

#include <float.h>
#include <math.h>
#include <string.h>

// How far a weight may lie from a multiple of the scale, as a share of the largest.
#define GRID_TOLERANCE 1e-6F

bool narrowing_has_storage(DType storage) {
  return storage == DTYPE_I4 || storage == DTYPE_I8 || storage == DTYPE_F16 ||
         storage == DTYPE_BF16;
}

static int64_t block_depth(const Packing *packing, int64_t depth) {
  return packing->block_depth ? packing->block_depth : depth;
}

size_t narrowing_element_bytes(const Packing *packing, int64_t depth) {
  depth = round_up(depth, max_int(packing->depth_multiple, 1));
  depth = round_up(depth, max_int(packing->depth_unit, 1));
  int64_t rows = packing->storage == DTYPE_I4 ? divide_up(depth, 2) : depth;
  return (size_t)(rows * packing->panel_width) * dtype_size(packing->storage);
}

int64_t narrowing_scale_count(const Packing *packing, int64_t depth) {
  return divide_up(depth, block_depth(packing, depth)) * 2 * packing->panel_width;
}

// The weights of one column within one block.
typedef struct {
  const float *first;
  int64_t count, stride;
  float lowest, highest;
} Run;

typedef struct {
  float scale, zero;
} Grid;

static Run measure_run(const float *first, int64_t count, int64_t stride) {
  Run run = {first, count, stride, 0, 0};
  for (int64_t i = 0; i < count; i++) {
    float weight = first[i * stride];
    run.lowest = weight < run.lowest ? weight : run.lowest;
    run.highest = weight > run.highest ? weight : run.highest;
  }
  return run;
}

static bool lies_on_grid(const Run *run, float scale, float tolerance) {
  for (int64_t i = 0; i < run->count; i++) {
    float weight = run->first[i * run->stride];
    if (!(fabsf(weight - rintf(weight / scale) * scale) <= tolerance))
      return false;
  }
  return true;
}

// Tries each number of steps that the largest weight could be from zero.
static bool find_grid(const Run *run, DType storage, Grid *grid) {
  float largest = fmaxf(-run->lowest, run->highest);
  float lowest = (float)dtype_lowest(storage);
  float highest = (float)dtype_highest(storage);
  for (int steps = 1; steps <= (int)(highest - lowest); steps++) {
    float scale = largest == 0 ? 1 : largest / (float)steps;
    if (!lies_on_grid(run, scale, largest * GRID_TOLERANCE))
      continue;
    float below = rintf(run->lowest / scale);
    float above = rintf(run->highest / scale);
    *grid = (Grid){scale, fmaxf(lowest - below, 0) + fminf(highest - above, 0)};
    return above - below <= highest - lowest;
  }
  return false;
}

// f16 is scaled by a power of two, which brings the largest weight between 128 and 256.
static Grid nearest_grid(const Run *run, DType storage) {
  float largest = fmaxf(-run->lowest, run->highest);
  if (storage == DTYPE_BF16 || largest == 0)
    return (Grid){1, 0};
  float scale = storage == DTYPE_F16 ? ldexpf(1, ilogbf(largest) - 7)
                                     : largest / (float)dtype_highest(storage);
  return (Grid){fmaxf(scale, FLT_MIN), 0};
}

static int64_t element_index(const Packing *packing, int64_t step, int64_t column) {
  int64_t unit = packing->depth_unit;
  return unit > 1 ? (step / unit * packing->panel_width + column) * unit + step % unit
                  : step * packing->panel_width + column;
}

static float load_element(const Packing *packing, const void *elements, int64_t step,
                          int64_t column) {
  int64_t width = packing->panel_width;
  if (packing->storage != DTYPE_I4)
    return (float)element_get(packing->storage, elements, element_index(packing, step, column));
  uint8_t nibble = ((const uint8_t *)elements)[step / 2 * width + column] >> (step % 2 * 4);
  return (float)element_get(DTYPE_I4, &nibble, 0);
}

static void store_element(const Packing *packing, void *elements, int64_t step, int64_t column,
                          float value) {
  int64_t width = packing->panel_width;
  if (packing->storage == DTYPE_I4)
    ((uint8_t *)elements)[step / 2 * width + column] |= (lrintf(value) & 15) << (step % 2 * 4);
  else if (packing->storage == DTYPE_I8)
    ((int8_t *)elements)[step * width + column] = (int8_t)lrintf(value);
  else
    element_set(packing->storage, elements, element_index(packing, step, column), value);
}

bool narrowing_store(const Packing *packing, int64_t depth, const float *panel, void *elements,
                     float *scales) {
  int64_t width = packing->panel_width;
  int64_t block = block_depth(packing, depth);
  bool exact = true;
  memset(elements, 0, narrowing_element_bytes(packing, depth));
  for (int64_t start = 0; start < depth; start += block, scales += 2 * width) {
    int64_t count = min_int(block, depth - start);
    for (int64_t column = 0; column < width; column++) {
      Run run = measure_run(panel + start * width + column, count, width);
      Grid grid;
      if (dtype_is_float(packing->storage) || !find_grid(&run, packing->storage, &grid)) {
        grid = nearest_grid(&run, packing->storage);
        exact = exact && dtype_is_float(packing->storage);
      }
      scales[column] = grid.scale;
      scales[width + column] = grid.zero;
    }
    for (int64_t step = start; step < start + count; step++)
      for (int64_t column = 0; column < width; column++) {
        float value = panel[step * width + column] / scales[column] + scales[width + column];
        store_element(packing, elements, step, column, value);
        exact = exact && (!dtype_is_float(packing->storage) ||
                          load_element(packing, elements, step, column) == value);
      }
  }
  return exact;
}

void narrowing_load(const Packing *packing, int64_t depth, const void *elements,
                    const float *scales, float *panel) {
  int64_t width = packing->panel_width;
  for (int64_t step = 0; step < depth; step++) {
    const float *block = scales + step / block_depth(packing, depth) * 2 * width;
    for (int64_t column = 0; column < width; column++)
      panel[step * width + column] =
          (load_element(packing, elements, step, column) - block[width + column]) * block[column];
  }
}
