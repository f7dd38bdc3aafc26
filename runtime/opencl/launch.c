#include "runtime/opencl/launch.h"

#include "runtime/opencl/plan.h"
#include "runtime/steps/sums.h"

#include <string.h>

Launch *launch_create(Plan *plan, const Template *template) {
  Launch *launch = ARENA_NEW(plan->arena, Launch);
  launch->plan = plan;
  launch->template = template;
  launch->specializes = plan->specializes;
  launch->macros = launch->parameters = launch->pointers = launch->cleanup = (Text){plan->arena};
  ARRAY_PUSH(plan->arena, &plan->launches, launch);
  return launch;
}

void launch_macro(Launch *launch, const char *name, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  text_add(&launch->macros, "#define %s ", name);
  text_add_list(&launch->macros, format, arguments);
  text_add(&launch->macros, "\n");
  va_end(arguments);
  text_add(&launch->cleanup, "#undef %.*s\n", (int)strcspn(name, "("), name);
}

void launch_constant(Launch *launch, const char *name, int64_t value) {
  launch_macro(launch, name, value < 0 ? "(%d)" : "%d", (int)value);
}

const char *float_literal(Arena *arena, double value) {
  float narrow = (float)value;
  uint32_t bits;
  memcpy(&bits, &narrow, sizeof bits);
  return arena_format(arena, "as_float(%#xu)", bits);
}

void launch_float(Launch *launch, const char *name, double value) {
  launch_macro(launch, name, "%s", float_literal(launch->plan->arena, value));
}

void launch_size(Launch *launch, const char *name, int64_t value) {
  if (launch->specializes) {
    launch_constant(launch, name, value);
    return;
  }
  text_add(&launch->parameters, ", const int %s", name);
  ARRAY_PUSH(launch->plan->arena, &launch->arguments, (Argument){.value = (int)value});
}

// Granlund and Montgomery's division by multiplication.
void launch_divisor(Launch *launch, const char *name, int64_t value) {
  Arena *arena = launch->plan->arena;
  int shift = 0;
  while (((int64_t)1 << shift) < value)
    shift++;
  uint64_t magic = ((((uint64_t)1 << shift) - (uint64_t)value) << 32) / (uint64_t)value + 1;
  launch_size(launch, name, value);
  launch_size(launch, arena_format(arena, "%s_MAGIC", name), (int32_t)(uint32_t)magic);
  launch_size(launch, arena_format(arena, "%s_SHIFT", name), shift);
}

void launch_sum_length(Launch *launch, int64_t terms) {
  launch_constant(launch, "IS_LONG", terms > LONGEST_PLAIN_SUM);
}

void launch_groups(Launch *launch, int64_t groups, int64_t group_size) {
  launch->groups = groups;
  launch->group_size = group_size;
  launch_constant(launch, "GROUP", group_size);
}

int64_t items_in_group(const Plan *plan) {
  return min_int(plan->device->limits.group_size, 128);
}

void launch_items(Launch *launch, int64_t items) {
  int64_t group_size = items_in_group(launch->plan);
  launch_size(launch, "ITEMS", items);
  launch_groups(launch, divide_up(items, group_size), group_size);
}

const char *activation_call(Arena *arena, Activation activation, const char *x) {
  return arena_format(arena, "curve_%s(%s, %s, %s)", op_name(op_of_function(activation.function)),
                      x, float_literal(arena, activation.alpha),
                      float_literal(arena, activation.beta));
}

void launch_activation(Launch *launch, const char *name, Activation activation) {
  Arena *arena = launch->plan->arena;
  launch_macro(launch, arena_format(arena, "%s(x)", name), "%s",
               activation_call(arena, activation, "x"));
}

void launch_walk(Launch *launch, const char *name, const Walk *walk) {
  Arena *arena = launch->plan->arena;
  Text body = {arena};
  for (int axis = walk->rank; axis >= 0; axis--) {
    bool is_row = axis == walk->rank;
    if (axis > 0) {
      const char *dim = arena_format(arena, "%s_DIM_%d", name, axis);
      launch_divisor(launch, dim, is_row ? walk->length : walk->dims[axis]);
      text_add(&body, "TAKE(position_, rest_, %s); ", dim);
    }
    for (int array = 0; array < walk->arrays; array++) {
      const char *stride = arena_format(arena, "%s_STRIDE_%d_%d", name, axis, array);
      launch_size(launch, stride, is_row ? walk->steps[array] : walk->strides[axis][array]);
      text_add(&body, "at[%d] += %s * %s; ", array, axis ? "position_" : "rest_", stride);
    }
  }
  launch_macro(launch, arena_format(arena, "%s(index, at)", name),
               "do { int rest_ = index, position_; %s} while (0)", text_string(&body));
}

static void add_pointer(Launch *launch, const char *name, const char *type, Place place,
                        bool is_read) {
  const char *access = is_read ? "const " : "";
  text_add(&launch->parameters, ", global %schar *%s%s_buffer, const ulong %s_offset", access,
           is_read ? "restrict " : "", name, name);
  text_add(&launch->pointers, "global %s%s *const %s = (global %s%s *)(%s_buffer + %s_offset); ",
           access, type, name, access, type, name, name);
  ARRAY_PUSH(launch->plan->arena, &launch->arguments, (Argument){true, .place = place});
}

void launch_reads(Launch *launch, const char *name, const char *type, Place place) {
  add_pointer(launch, name, type, place, true);
}

void launch_writes(Launch *launch, const char *name, const char *type, Place place) {
  add_pointer(launch, name, type, place, false);
}

void launch_may_read(Launch *launch, const char *name, const View *view) {
  launch_constant(launch, arena_format(launch->plan->arena, "has_%s", name), view != NULL);
  if (view)
    launch_reads(launch, name, "float", place_of(view));
  else
    text_add(&launch->pointers, "global const float *const %s = 0; ", name);
}

void launch_checks(Launch *launch, Status (*describe_fault)(int64_t value, int64_t limit)) {
  launch->plan->describe_fault = describe_fault;
  launch->takes_moment = true;
  launch_writes(launch, "fault", "long", (Place){.memory = launch->plan->device->fault});
}

const char *launch_preamble(const Launch *launch) {
  return arena_format(launch->plan->arena, "%s#define PARAMETERS %s%s\n#define POINTERS %s\n",
                      text_string(&launch->macros), text_string(&launch->parameters) + 1,
                      launch->takes_moment ? ", const int2 moment" : "",
                      text_string(&launch->pointers));
}

bool place_is_aligned(Place place) {
  return (place.offset + (place.view ? slot_of((View *)place.view)->offset : 0)) % 16 == 0;
}

bool view_has_quads(const View *view) {
  int last = view->type.rank - 1;
  if (last < 0 || view->type.dims[last] % 4 || view->strides[last] != 1)
    return false;
  for (int axis = 0; axis < last; axis++)
    if (view->type.dims[axis] != 1 && view->strides[axis] % 4)
      return false;
  return place_is_aligned(place_of(view));
}

const char *device_type(DType dtype) {
  static const char *const names[DTYPE_COUNT] = {
      [DTYPE_BOOL] = "uchar", [DTYPE_I8] = "char", [DTYPE_U8] = "uchar", [DTYPE_I16] = "short",
      [DTYPE_U16] = "ushort", [DTYPE_I32] = "int", [DTYPE_I64] = "long", [DTYPE_F32] = "float",
  };
  return names[dtype];
}

const char *device_storage_type(DType dtype) {
  static const char *const names[] = {
      [1] = "uchar", [2] = "ushort", [4] = "uint", [8] = "uint2", [16] = "uint4"};
  return names[dtype_size(dtype)];
}
