// Attention in one launch, if a few rows of scores fit local memory. Otherwise, or if that is the
// faster, it is two products with a softmax between them, and the scores lie in the step's scratch.
#include "runtime/opencl/steps/copy.h"
#include "runtime/opencl/steps/lines.h"
#include "runtime/opencl/steps/product.h"
#include "runtime/steps/elementwise/broadcast.h"

#include <math.h>

enum { FEWEST_KEYS = 128 }; // that there is room for, so that short sequences share a kernel

static View scores_of(const Step *step) {
  View scores = {step->results[0]->type};
  scores.type.dims[scores.type.rank - 1] = type_dim(&step->operands[ATTENTION_KEY]->type, -2);
  return scores;
}

static bool accepts(const Step *step) {
  if (step->node->op != OP_ATTENTION || !step_is_all(step, DTYPE_F32))
    return false;
  View scores = scores_of(step);
  return type_count(&scores.type) <= MOST_DEVICE_ELEMENTS / 16;
}

static int64_t power_of_two_from(int64_t least) {
  int64_t power = 1;
  while (power < least)
    power *= 2;
  return power;
}

typedef struct {
  int64_t batches, rows, keys;
  int64_t depth_quads, column_quads;
} Sizes;

static Sizes sizes_of(const Step *step) {
  const Type *result = &step->results[0]->type;
  const Type *key = &step->operands[ATTENTION_KEY]->type;
  return (Sizes){type_span(result, 0, result->rank - 2), type_dim(result, -2), type_dim(key, -2),
                 type_dim(key, -1) / 4, type_dim(result, -1) / 4};
}

// A fused choice has `rows` queries, room for `depth` keys, and `columns` work-items.
static bool fused_fits(const Device *device, const Sizes *sizes, const Choice *tile) {
  int64_t floats = (int64_t)tile->rows * (tile->depth + 4 * tile->columns + 17) + tile->columns;
  return tile->columns <= device->limits.group_size &&
         tile->columns >= max_int(sizes->depth_quads, sizes->column_quads) &&
         tile->rows < 2 * sizes->rows &&
         floats * (int64_t)sizeof(float) <= device->limits.local_bytes;
}

// Each work-group reads all keys and values, and waits for memory once in 8 quads of a work-item's.
static double fused_seconds(const Device *device, const Sizes *sizes, const Choice *tile) {
  double groups = (double)(sizes->batches * divide_up(sizes->rows, tile->rows));
  double per_unit = ceil(groups / device->description.compute_units);
  double quads = (double)(round_up(sizes->keys, tile->columns) * sizes->depth_quads +
                          sizes->keys * power_of_two_from(sizes->column_quads));
  double busy = per_unit * quads * (0.5 + tile->rows / 12.0);
  double waiting = ceil(per_unit / 4) * (3000 + (75 + 20 * tile->rows) * quads / tile->columns);
  return device->description.is_gpu ? (busy + waiting) / 1.7e9 : 1 + 1.0 / tile->rows;
}

static void add_fused_candidates(Plan *plan) {
  const Step *step = plan->step;
  for (int i = 0; i < ATTENTION_MASK; i++)
    if (!view_has_quads(step->operands[i]))
      return;
  Sizes sizes = sizes_of(step);
  Choice tile = {ALGORITHM_FUSED,
                 .depth = (int32_t)power_of_two_from(max_int(sizes.keys, FEWEST_KEYS))};
  for (tile.rows = 1; tile.rows <= 8 && view_has_quads(step->results[0]); tile.rows *= 2)
    for (tile.columns = 64; tile.columns <= 256; tile.columns *= 2)
      if (fused_fits(plan->device, &sizes, &tile))
        ARRAY_PUSH(plan->arena, &plan->candidates,
                   (Candidate){tile, fused_seconds(plan->device, &sizes, &tile)});
}

static void plan_fused(Plan *plan, Choice tile) {
  static const char *const pitches[] = {"QUERY_PITCH", "KEY_PITCH", "VALUE_PITCH", "RESULT_PITCH",
                                        "MASK_PITCH"};
  Step *step = plan->step;
  const AttentionAttributes *attributes = step->node->attributes;
  const View *result = step->results[0];
  const View *mask = step->operands[ATTENTION_MASK];
  const View *views[] = {step->operands[ATTENTION_QUERY], step->operands[ATTENTION_KEY],
                         step->operands[ATTENTION_VALUE], result, mask};
  Sizes sizes = sizes_of(step);
  Walk batch;
  walk_views(&batch, &result->type, 2, views, COUNT_OF(views));
  Launch *launch = launch_create(plan, &attention_template);
  launch_groups(launch, sizes.batches * divide_up(sizes.rows, tile.rows), tile.columns);
  launch_walk(launch, "BATCH", &batch);
  launch_divisor(launch, "ROW_TILES", divide_up(sizes.rows, tile.rows));
  launch_constant(launch, "TILE_ROWS", tile.rows);
  launch_constant(launch, "MOST_KEYS", tile.depth);
  launch_constant(launch, "COLUMN_LANES", power_of_two_from(sizes.column_quads));
  launch_constant(launch, "COLUMN_COUNT", sizes.column_quads);
  launch_constant(launch, "DEPTH_COUNT", sizes.depth_quads);
  launch_constant(launch, "ZEROES_MASKED", attributes->zero_masked_rows);
  launch_float(launch, "SCALE", attributes->scale);
  launch_size(launch, "ROWS", sizes.rows);
  launch_size(launch, "KEYS", sizes.keys);
  for (int i = 0; i < COUNT_OF(views); i++)
    launch_size(launch, pitches[i], view_broadcast_stride(views[i], -2));
  launch_size(launch, "MASK_STEP", view_broadcast_stride(mask, -1));
  launch_reads(launch, "queries", "float", place_of(views[0]));
  launch_reads(launch, "keys", "float", place_of(views[1]));
  launch_reads(launch, "values", "float", place_of(views[2]));
  launch_may_read(launch, "mask", mask);
  launch_writes(launch, "result", "float", place_of(result));
  step->flops = 8.0 * (double)(sizes.batches * sizes.rows * sizes.keys) *
                (double)(sizes.depth_quads + sizes.column_quads);
  step->variant = arena_format(plan->arena, "fused, %d queries by %d", tile.rows, tile.columns);
}

static void plan_attention(Plan *plan) {
  Step *step = plan->step;
  const AttentionAttributes *attributes = step->node->attributes;
  View scores = scores_of(step);
  type_strides(&scores.type, scores.strides);
  Product first = product_of_matmul(
      &(Matmul){step->operands[ATTENTION_QUERY], step->operands[ATTENTION_KEY], &scores,
                .residual = step->operands[ATTENTION_MASK], .transpose_weights = true});
  Product second =
      product_of_matmul(&(Matmul){&scores, step->operands[ATTENTION_VALUE], step->results[0]});
  second.input = (Place){0};
  Candidate scoring = product_likeliest(plan, product_shape(&first));
  add_fused_candidates(plan);
  Choice choice = product_choose_after(
      plan, &second,
      scoring.seconds + transform_seconds(plan->device, 2 * (double)type_count(&scores.type)));
  if (choice.algorithm == ALGORITHM_FUSED) {
    plan_fused(plan, choice);
    return;
  }
  first.result = plan_scratch(plan, type_bytes(&scores.type));
  first.scale = attributes->scale;
  second.input = plan_scratch(plan, type_bytes(&scores.type));
  plan_product(plan, &first, scoring.choice);
  plan_row_softmax(plan, &scores.type, first.result, second.input, attributes->zero_masked_rows);
  plan_product(plan, &second, choice);
}

const DeviceKind attention_kind = {{.name = "cl attention",
                                    .operand_layouts = ANY_LAYOUTS,
                                    .result_layout = LAYOUT_UNIT_STRIDE,
                                    .accepts = accepts},
                                   plan_attention};
