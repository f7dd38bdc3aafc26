#include "runtime/opencl/steps/narrow.h"

#include "runtime/opencl/steps/copy.h"
#include "runtime/steps/matrix/weights.h"

_Static_assert(PANEL_WIDTH == 16, "PANEL in kernels/opencl/product_parts.cl");

bool narrow_accepts(const View *weights, const Packing *packing) {
  return !weights->packing ||
         (weights->packing->storage && !weights->packing->norms && weights_fit(weights, packing) &&
          type_count(&weights->type) < MOST_DEVICE_ELEMENTS / PANEL_WIDTH / 2);
}

static int64_t panel_count(const View *weights) {
  return weights->packing->groups * divide_up(weights->packing->columns, PANEL_WIDTH);
}

// For weights whose panels were rearranged, and so are not on the device as they are stored.
static void add_grids(Launch *launch, const View *weights) {
  PanelWeights panels = weights_panels(weights, 0);
  int64_t count =
      panel_count(weights) * divide_up(panels.depth, panels.block_depth) * 2 * PANEL_WIDTH;
  launch_reads(launch, "grids", "float",
               plan_table(launch->plan, panels.scales, (size_t)count * sizeof(float)));
}

bool narrow_suits_tensor_cores(const Device *device, const Product *product) {
  const Packing *packing = product->narrow ? product->narrow->packing : NULL;
  if (!device->limits.has_tensor_cores || device->limits.group_size < 32 || !packing ||
      packing->storage != DTYPE_F16 || packing->block_depth)
    return false;
  const float *grids = weights_panels(product->narrow, 0).scales;
  for (int64_t i = 0; i < panel_count(product->narrow) * PANEL_WIDTH; i++)
    if (grids[i + (i / PANEL_WIDTH + 1) * PANEL_WIDTH] != 0) // a zero point
      return false;
  return true;
}

Place plan_fragments(Plan *plan, const Product *product) {
  int64_t count = panel_count(product->narrow) * round_up(product->depth, 32) * PANEL_WIDTH;
  size_t size = (size_t)count * sizeof(cl_half);
  Place fragments = plan_arranged(plan, product->narrow, "fragments", size);
  Launch *launch = launch_filling(plan, &tensor_weights_template, fragments, size);
  launch_items(launch, count);
  launch_size(launch, "DEPTH", product->depth);
  launch_reads(launch, "panels", "ushort", place_of(product->narrow));
  launch_writes(launch, "fragments", "ushort", fragments);
  return fragments;
}

void launch_fragments(Launch *launch, const Product *product, Place fragments) {
  launch_reads(launch, "weights", "uint4", fragments);
  add_grids(launch, product->narrow);
}

static void add_blocks(Launch *launch, const PanelWeights *panels) {
  int64_t block_depth = min_int(panels->block_depth, panels->depth);
  launch_divisor(launch, "BLOCK_DEPTH", block_depth);
  launch_size(launch, "BLOCKS", divide_up(panels->depth, block_depth));
}

void launch_narrow_weights(Launch *launch, const Product *product) {
  const View *weights = product->narrow;
  PanelWeights panels = weights_panels(weights, 0);
  launch_macro(launch, "WEIGHT_QUAD", "NARROW_QUAD");
  launch_macro(launch, "STORED_QUAD", "STORED_%s", dtype_name(weights->packing->storage));
  add_blocks(launch, &panels);
  launch_reads(launch, "weights", "char", place_of(weights));
  launch_reads(launch, "grids", "float",
               (Place){weights, .offset = (size_t)((const char *)panels.scales -
                                                   (const char *)panels.data)});
}

Place plan_narrow_rows(Plan *plan, const View *weights) {
  DType storage = weights->packing->storage;
  int64_t steps = weights_panels(weights, 0).depth / (storage == DTYPE_I4 ? 2 : 1);
  Type type = TYPE_OF(dtype_is_float(storage) ? DTYPE_U16 : DTYPE_U8, panel_count(weights), steps,
                      PANEL_WIDTH);
  return plan_rearranged(plan, weights, &type, (int64_t[]){PANEL_WIDTH * steps, 1, steps},
                         type_count(&type));
}

void launch_narrow_rows(Launch *launch, const View *weights, Place rows) {
  PanelWeights panels = weights_panels(weights, 0);
  launch_macro(launch, "WEIGHTS_AT", "NARROW_WEIGHTS");
  launch_macro(launch, "ROW_QUAD", "ROW_QUAD_%s", dtype_name(weights->packing->storage));
  add_blocks(launch, &panels);
  launch_reads(launch, "matrix", "char", rows);
  add_grids(launch, weights);
}
