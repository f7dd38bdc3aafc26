#include "ir/packing.h"

#include "ir/interpolation.h"
#include "ir/narrowing.h"
#include "support/numbers.h"

#include <math.h>
#include <string.h>

#define MAX_PANEL_WIDTH 256
#define MAX_DEPTH_UNIT 64
// A column is sparse if over a quarter of its weights are below this share of its norm.
#define NEGLIGIBLE_WEIGHT 0x1p-10F
// A column hardly reads a step of depth where its weight is below this share of its norm.
#define FAINT_WEIGHT 0x1p-6F

const Schema packing_schema = SCHEMA(
    Packing, FIELD(Packing, order, INTS), FIELD(Packing, groups, INT), FIELD(Packing, columns, INT),
    FIELD(Packing, panel_width, INT), FIELD(Packing, tiles, INTS), FIELD(Packing, phases, INTS),
    FIELD(Packing, points, FLOATS), FIELD(Packing, norms, BOOL),
    FIELD_OF(Packing, storage, ENUM, dtype_names), FIELD(Packing, block_depth, INT),
    FIELD(Packing, depth_unit, INT), FIELD(Packing, sums, BOOL),
    FIELD(Packing, depth_multiple, INT), FIELD(Packing, rounds_input, BOOL));

// A packing worked out for one type.
typedef struct {
  int depth_axis; // the first of the transposed axes that make up the depth
  int64_t depth, stored_depth, panels;
  Interpolation interpolation; // if there are tiles
} Panels;

bool packing_equals(const Packing *packing, const Packing *expected) {
  if (!packing)
    return false;
  Packing layout = *packing;
  layout.norms = expected->norms;
  return attributes_equal(&packing_schema, &layout, expected);
}

static bool is_order(Ints order, int rank) {
  unsigned seen = 0;
  for (int i = 0; i < order.count; i++)
    if (order.items[i] >= 0 && order.items[i] < rank)
      seen |= BIT(order.items[i]);
  return order.count == 0 || (order.count == rank && seen == BIT(rank) - 1);
}

static Status check_elements(const Packing *packing, const Type *type) {
  bool is_half = packing->storage == DTYPE_F16 || packing->storage == DTYPE_BF16;
  if (packing->panel_width < 1 || packing->panel_width > MAX_PANEL_WIDTH)
    return status_error("its panel width is not between 1 and %d", MAX_PANEL_WIDTH);
  if (packing->norms && type->dtype != DTYPE_F32)
    return status_error("only f32 has norms");
  if (packing->storage && (!narrowing_has_storage(packing->storage) || type->dtype != DTYPE_F32 ||
                           packing->norms || packing->panel_width % 4))
    return status_error("it cannot be stored as %s", dtype_name(packing->storage));
  if (packing->block_depth < 0 || packing->block_depth > type_count(type))
    return status_error("its blocks do not fit %s", type_text(type).text);
  if (packing->depth_unit < 0 || packing->depth_unit > MAX_DEPTH_UNIT ||
      (packing->depth_unit && !is_half &&
       (packing->tiles.count || packing->norms || packing->storage)))
    return status_error("its depth cannot be stored in units of that size");
  if (packing->sums && (type->dtype != DTYPE_I8 || packing->panel_width % sizeof(int32_t)))
    return status_error("only i8, in panels of whole words, has sums");
  if (packing->depth_multiple < 0 || packing->depth_multiple > MAX_DEPTH_UNIT ||
      (!is_half && (packing->depth_multiple || packing->rounds_input)))
    return status_error("only f16 and bf16 are padded, by at most %d, or round their input",
                        MAX_DEPTH_UNIT);
  return STATUS_OK;
}

static Status describe_panels(const Packing *packing, const Type *type, Panels *panels) {
  if (!type_is_static(type) || type_count(type) == 0 || !is_order(packing->order, type->rank))
    return status_error("its order does not fit %s", type_text(type).text);
  TRY(check_elements(packing, type));
  int64_t leading = 1;
  int64_t wanted = 0;
  int axis = 0;
  if (packing->groups > 0 && checked_multiply(packing->groups, packing->columns, &wanted))
    for (; axis < type->rank && leading < wanted; axis++)
      leading *= type->dims[ints_at(packing->order, axis, axis)];
  if (leading != wanted)
    return status_error("its groups and columns do not fit %s", type_text(type).text);
  panels->depth_axis = axis;
  panels->depth = type_count(type) / leading;
  panels->stored_depth = round_up(panels->depth, max_int(packing->depth_unit, 1));
  panels->panels = divide_up(packing->columns, packing->panel_width);
  if (packing->tiles.count) {
    Interpolation *interpolation = &panels->interpolation;
    TRY(interpolation_describe(packing, type, interpolation));
    panels->stored_depth =
        interpolation->positions * interpolation->phases * interpolation->channels;
  }
  return STATUS_OK;
}

Status packing_size(const Packing *packing, const Type *type, size_t *bytes) {
  Panels panels = {0};
  TRY(status_wrap(describe_panels(packing, type, &panels), "bad packing"));
  int64_t columns = packing->groups * panels.panels * packing->panel_width;
  *bytes = (size_t)(columns * panels.stored_depth +
                    (packing->norms ? columns + panels.stored_depth : 0)) *
           dtype_size(type->dtype);
  if (packing->storage)
    *bytes = (size_t)(packing->groups * panels.panels) *
             (narrowing_element_bytes(packing, panels.depth) +
              (size_t)narrowing_scale_count(packing, panels.depth) * sizeof(float));
  *bytes += packing->sums ? (size_t)columns * sizeof(int32_t) : 0;
  return STATUS_OK;
}

// The plain offset of each index of the transposed axes `begin` to `end - 1`.
static int64_t *plain_offsets(const Packing *packing, const Type *type, int begin, int end,
                              int64_t count, Arena *arena) {
  int64_t strides[MAX_RANK];
  type_strides(type, strides);
  int64_t *offsets = ARENA_ARRAY(arena, int64_t, (size_t)count);
  int64_t filled = 1;
  for (int i = end - 1; i >= begin; i--) {
    int64_t axis = ints_at(packing->order, i, i);
    for (int64_t index = filled; index < filled * type->dims[axis]; index++)
      offsets[index] = offsets[index - filled] + strides[axis];
    filled *= type->dims[axis];
  }
  return offsets;
}

// One panel's place in the plain tensor.
typedef struct {
  char *plain;
  const int64_t *column_offsets, *depth_offsets;
  int64_t columns, depth, width, unit;
} PlainPanel;

static inline __attribute__((always_inline)) void copy_elements(PlainPanel place, char *panel,
                                                                size_t size, bool to_panel) {
  for (int64_t k = 0; k < place.depth; k++) {
    char *slots = panel + (size_t)(k * place.width - k % place.unit * (place.width - 1)) * size;
    char *row = place.plain + (size_t)place.depth_offsets[k] * size;
    for (int64_t column = 0; column < place.columns; column++) {
      char *element = row + (size_t)place.column_offsets[column] * size;
      char *slot = slots + (size_t)(column * place.unit) * size;
      memcpy(to_panel ? slot : element, to_panel ? element : slot, size);
    }
  }
}

static void copy_panel(PlainPanel place, void *panel, size_t size, bool to_panel) {
  if (to_panel && (place.columns < place.width || place.depth % place.unit))
    memset(panel, 0, (size_t)(round_up(place.depth, place.unit) * place.width) * size);
  if (to_panel && size == sizeof(float))
    copy_elements(place, panel, sizeof(float), true);
  else if (to_panel && size == 1)
    copy_elements(place, panel, 1, true);
  else
    copy_elements(place, panel, size, to_panel);
}

// Adds `share` of each scaled weight's square to its step, and `share` to `readers` unless it is
// faint.
static void measure_panel(const float *panel, int64_t depth, int64_t width, float share,
                          float *norms, float *steps, float *readers) {
  double squares[MAX_PANEL_WIDTH] = {0};
  for (int64_t k = 0; k < depth; k++)
    for (int64_t column = 0; column < width; column++)
      squares[column] += (double)panel[k * width + column] * panel[k * width + column];
  float scales[MAX_PANEL_WIDTH];
  int64_t negligible[MAX_PANEL_WIDTH] = {0};
  for (int64_t column = 0; column < width; column++) {
    norms[column] = (float)sqrt(squares[column] / (double)depth);
    scales[column] = isnormal(norms[column]) ? 1 / norms[column] : 0;
  }
  for (int64_t k = 0; k < depth; k++) {
    float sum = 0;
    int reading = 0;
    for (int64_t column = 0; column < width; column++) {
      float scaled = scales[column] == 0 ? 0 : panel[k * width + column] * scales[column];
      negligible[column] += fabsf(scaled) < NEGLIGIBLE_WEIGHT;
      reading += fabsf(scaled) >= FAINT_WEIGHT;
      sum += scaled * scaled;
    }
    steps[k] += sum * share;
    readers[k] += (float)reading * share;
  }
  for (int64_t column = 0; column < width; column++)
    if (norms[column] != 0 && negligible[column] > depth / 4)
      norms[column] = INFINITY;
}

static void measure(const Packing *packing, const Panels *panels, float *packed, Arena *scratch) {
  int64_t count = packing->groups * panels->panels;
  int64_t width = packing->panel_width;
  int64_t depth = panels->stored_depth;
  float *norms = packed + count * depth * width;
  float *steps = memset(norms + count * width, 0, (size_t)depth * sizeof(float));
  float share = 1 / (float)(packing->groups * packing->columns);
  float *readers = ARENA_ARRAY(scratch, float, (size_t)depth);
  for (int64_t i = 0; i < count; i++)
    measure_panel(packed + i * depth * width, depth, width, share, norms + i * width, steps,
                  readers);
  // A few columns with large weights must not speak for the many that ignore a step.
  for (int64_t k = 0; k < depth; k++)
    steps[k] *= readers[k] * readers[k] * readers[k];
}

static void sum_columns(const Packing *packing, const Panels *panels, int8_t *packed) {
  int64_t count = packing->groups * panels->panels;
  int64_t width = packing->panel_width;
  int64_t unit = max_int(packing->depth_unit, 1);
  uint32_t *sums = (uint32_t *)(packed + count * panels->stored_depth * width);
  memset(sums, 0, (size_t)(count * width) * sizeof *sums);
  for (int64_t panel = 0; panel < count; panel++, sums += width)
    for (int64_t k = 0; k < panels->stored_depth; k += unit)
      for (int64_t column = 0; column < width; column++)
        for (int64_t i = 0; i < unit; i++)
          sums[column] += (uint32_t)*packed++;
}

// Moves a panel between the plain tensor and narrow storage, by way of `floats`.
static bool convert_narrow(const Packing *packing, const Panels *panels, PlainPanel place,
                           int64_t index, char *packed, float *floats, bool to_packed) {
  size_t bytes = narrowing_element_bytes(packing, panels->depth);
  char *elements = packed + (size_t)index * bytes;
  float *scales = (float *)(packed + (size_t)(packing->groups * panels->panels) * bytes) +
                  index * narrowing_scale_count(packing, panels->depth);
  if (!to_packed)
    narrowing_load(packing, panels->depth, elements, scales, floats);
  copy_panel(place, floats, sizeof(float), to_packed);
  return !to_packed || narrowing_store(packing, panels->depth, floats, elements, scales);
}

static bool convert(const Packing *packing, const Type *type, char *plain, char *packed,
                    bool to_packed, Arena *scratch) {
  Panels panels = {0};
  status_free(describe_panels(packing, type, &panels));
  Arena *arena = arena_create(scratch);
  size_t size = dtype_size(type->dtype);
  int64_t width = packing->panel_width;
  const int64_t *columns =
      plain_offsets(packing, type, 0, panels.depth_axis, packing->groups * packing->columns, arena);
  PlainPanel place = {.depth = panels.depth, .width = width};
  place.unit = packing->storage ? 1 : max_int(packing->depth_unit, 1);
  place.plain = plain;
  place.depth_offsets =
      plain_offsets(packing, type, panels.depth_axis, type->rank, panels.depth, arena);
  InterpolationSpace *space =
      packing->tiles.count && !packing->storage ? arena_block(arena, sizeof *space) : NULL;
  void *taps =
      arena_block(arena, space || packing->storage ? (size_t)(panels.depth * width) * size : 0);
  bool exact = true;
  for (int64_t index = 0; index < packing->groups * panels.panels; index++) {
    int64_t first = index % panels.panels * width;
    place.column_offsets = columns + index / panels.panels * packing->columns + first;
    place.columns = min_int(width, packing->columns - first);
    if (packing->storage) {
      exact &= convert_narrow(packing, &panels, place, index, packed, taps, to_packed);
      continue;
    }
    void *panel = packed + (size_t)(index * panels.stored_depth * width) * size;
    if (space && !to_packed)
      interpolation_recover(&panels.interpolation, panel, taps, space);
    copy_panel(place, space ? taps : panel, size, to_packed);
    if (space && to_packed)
      interpolation_evaluate(&panels.interpolation, taps, panel, space);
  }
  if (packing->norms && to_packed)
    measure(packing, &panels, (float *)packed, arena);
  if (packing->sums && to_packed)
    sum_columns(packing, &panels, (int8_t *)packed);
  arena_destroy(arena);
  return exact;
}

bool packing_pack(const Packing *packing, const Type *type, const void *plain, void *packed,
                  Arena *scratch) {
  return convert(packing, type, (char *)plain, packed, true, scratch);
}

void packing_unpack(const Tensor *packed, void *plain, Arena *scratch) {
  convert(packed->packing, &packed->type, plain, packed->data, false, scratch);
}
