#include "codegen/driver/options.h"

#include "codegen/driver/network.h"
#include "ir/option_values.h"
#include "support/suggest.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  aclc_option info;
  // `value` lives in the options' arena.
  Status (*set)(aclc_options *options, const aclc_option *info, const char *value);
} Option;

bool names_contain(const Names *names, const char *name) {
  for (int i = 0; i < names->count; i++)
    if (strcmp(names->items[i], name) == 0)
      return true;
  return false;
}

static Status bad_value(const aclc_option *info, const char *value) {
  return status_error("--%s takes %s, not \"%s\"", info->name, info->argument, value);
}

// Stores the position of `value` among the choices that the option's argument lists.
static Status choose(const aclc_option *info, const char *value, int *choice) {
  int position = choice_position(info->argument, value);
  if (position < 0)
    return bad_value(info, value);
  *choice = position;
  return STATUS_OK;
}

static Status set_target(aclc_options *options, const aclc_option *info, const char *value) {
  TRY(choose(info, value, &(int){0}));
  options->has_target = true;
  options->target = (Target)enum_from_name(target_names, value);
  return STATUS_OK;
}

static Status set_math(aclc_options *options, const aclc_option *info, const char *value) {
  static const MathMode modes[] = {MATH_STRICT, MATH_DEFAULT, MATH_FAST};
  int choice = 0;
  TRY(choose(info, value, &choice));
  options->pass.math = modes[choice];
  return STATUS_OK;
}

static Status set_precision(aclc_options *options, const aclc_option *info, const char *value) {
  int choice = 0;
  TRY(choose(info, value, &choice));
  options->pass.precision = (Precision)(PRECISION_FP32 + choice);
  return STATUS_OK;
}

static Status add_float_layer(aclc_options *options, const aclc_option *info, const char *value) {
  (void)info;
  ARRAY_PUSH(options->arena, &options->pass.float_layers, value);
  return STATUS_OK;
}

static Status set_emit(aclc_options *options, const aclc_option *info, const char *value) {
  int choice = 0;
  TRY(choose(info, value, &choice));
  options->emit = (Emit)choice;
  return STATUS_OK;
}

static Status set_io_layout(aclc_options *options, const aclc_option *info, const char *value) {
  int choice = 0;
  TRY(choose(info, value, &choice));
  options->io_layout = (IoLayout)(IO_LAYOUT_NHWC + choice);
  return STATUS_OK;
}

static Status check_pass(const char *name) {
  if (pass_find(name))
    return STATUS_OK;
  Suggestion suggestion = {name};
  for (const Pass *pass = all_passes; pass->name; pass++)
    suggestion_consider(&suggestion, pass->name);
  return status_error("there is no pass \"%s\"%s", name,
                      suggestion.best ? suggestion_text(&suggestion, "").text
                                      : "; --list-passes shows them");
}

// Adds the names between commas, all or none. With `stages`, those are names too.
static Status add_passes(Arena *arena, Names *names, const char *list, bool stages) {
  Names extended = *names;
  char *rest = arena_string(arena, list);
  for (const char *name; (name = strtok_r(rest, ",", &rest));) {
    if (!stages || (strcmp(name, STAGE_IMPORT) != 0 && strcmp(name, STAGE_PACK) != 0))
      TRY(check_pass(name));
    ARRAY_PUSH(arena, &extended, name);
  }
  *names = extended;
  return STATUS_OK;
}

static Status set_passes(aclc_options *options, const aclc_option *info, const char *value) {
  (void)info;
  TRY(add_passes(options->arena, &options->passes, value, false));
  options->has_passes = true;
  return STATUS_OK;
}

static Status set_disabled(aclc_options *options, const aclc_option *info, const char *value) {
  (void)info;
  return add_passes(options->arena, &options->disabled_passes, value, false);
}

static Status set_dump(aclc_options *options, const aclc_option *info, const char *value) {
  (void)info;
  options->dump_all = options->dump_all || !*value;
  return add_passes(options->arena, &options->dumped, value, true);
}

static Status set_verify(aclc_options *options, const aclc_option *info, const char *value) {
  char *end = NULL;
  double tolerance = strtod(value, &end);
  if (*end || (*value && !(tolerance > 0)))
    return status_error("--%s takes a positive number, not \"%s\"", info->name, value);
  options->verify = true;
  options->tolerance = tolerance;
  return STATUS_OK;
}

static Status set_signature(aclc_options *options, const aclc_option *info, const char *value) {
  (void)info;
  options->signature = value;
  return STATUS_OK;
}

static Status add_cut(aclc_options *options, const aclc_option *info, const char *value) {
  Names *names = strcmp(info->name, "input") == 0 ? &options->inputs : &options->outputs;
  if (!names_contain(names, value))
    ARRAY_PUSH(options->arena, names, value);
  return STATUS_OK;
}

// Splits at the last "=", since names may hold one.
static Status split(Arena *arena, const aclc_option *info, const char *text, Assignment *parts) {
  char *name = arena_string(arena, text);
  char *equals = strrchr(name, '=');
  *parts = (Assignment){name, equals ? equals + 1 : ""};
  if (!equals || equals == name)
    return bad_value(info, text);
  *equals = '\0';
  return STATUS_OK;
}

static Status add_assignment(aclc_options *options, const aclc_option *info, const char *value) {
  Assignment assignment;
  TRY(split(options->arena, info, value, &assignment));
  if (!*assignment.value)
    return bad_value(info, value);
  ARRAY_PUSH(options->arena,
             strcmp(info->name, "const") == 0 ? &options->constants : &options->states, assignment);
  return STATUS_OK;
}

static Status add_pin(aclc_options *options, const aclc_option *info, const char *value) {
  bool is_dim = strcmp(info->name, "dim") == 0;
  Assignment assignment;
  TRY(split(options->arena, info, value, &assignment));
  Pin pin = {assignment.name};
  if (!shape_parse(assignment.value, &pin.shape) ||
      (is_dim && (pin.shape.rank != 1 || !type_is_static(&pin.shape))))
    return bad_value(info, value);
  TRY(status_wrap(type_check(&pin.shape), "--%s %s", info->name, value));
  ARRAY_PUSH(options->arena, is_dim ? &options->dims : &options->shapes, pin);
  return STATUS_OK;
}

static const Option table[] = {
    {{"target", "cpu|opencl|interp",
      "what to compile for. The default, cpu, gives one file for NEON, AVX2, AVX-512 and any other "
      "CPU; opencl runs on a GPU, or on the CPU where there is no driver"},
     set_target},
    {{"precision", "fp32|fp16|bf16|w8|int8",
      "the default is the model's own types. w8 is 8-bit weights with float arithmetic; int8 "
      "quantises activations too"},
     set_precision},
    {{"keep-float", "NAME", "leave this layer in fp32, whatever --precision says. Repeatable"},
     add_float_layer},
    {{"math", "strict|default|fast",
      "strict uses no fast algorithm for convolutions or matrix products; default stays within "
      "1e-4 of the source; fast may go beyond"},
     set_math},
    {{"shape", "NAME=1x3x224x224",
      "pin an input's shape; ? leaves a dimension as it is. Repeatable"},
     add_pin},
    {{"dim", "NAME=SIZE", "pin a named dimension, such as batch=1. Repeatable"}, add_pin},
    {{"const", "NAME=VALUE",
      "fix an input to a number, a list such as 1,2,3, or a .npy file. Repeatable"},
     add_assignment},
    {{"input", "NAME", "cut the graph, so that this tensor is an input. Repeatable"}, add_cut},
    {{"output", "NAME", "cut the graph, so that this tensor is an output. Repeatable"}, add_cut},
    {{"signature", "KEY", "the signature to compile, in a model that has several"}, set_signature},
    {{"state", "OUT=IN",
      "carry an output into an input from one run to the next, starting at zero. Repeatable"},
     add_assignment},
    {{"io-layout", "nhwc|nchw", "the layout in which the caller passes and gets images"},
     set_io_layout},
    {{"emit", "bin|ir|schedule|dot|html",
      "what to write: the compiled model (the default), the optimised IR, the kernel calls, "
      "a Graphviz graph, or a page with the graph before and after, the passes and the memory "
      "plan"},
     set_emit},
    {{"verify", "[TOLERANCE]",
      "run the imported graph in the interpreter beside the compiled one, and name the first "
      "tensor that departs by more than a relative L2 error of 1e-4"},
     set_verify},
    {{"passes", "A,B", "run just these passes, in this order"}, set_passes},
    {{"disable-pass", "PASS", "skip a pass. Repeatable"}, set_disabled},
    {{"dump-ir", "[PASS]",
      "print the IR after every pass, or after one; " STAGE_IMPORT " is before all, and " STAGE_PACK
      " after all"},
     set_dump},
};

const aclc_option *aclc_option_at(int index) {
  return index >= 0 && index < COUNT_OF(table) ? &table[index].info : NULL;
}

static const Pass *pass_at(int index) {
  const Pass *pass = all_passes;
  while (pass->name && pass - all_passes != index)
    pass++;
  return pass;
}

const char *aclc_pass_name(int index) {
  return pass_at(index)->name;
}

const char *aclc_pass_summary(int index) {
  return pass_at(index)->summary;
}

static Status set_option(aclc_options *options, Assignment given) {
  char *name = arena_string(options->arena, given.name);
  for (char *underscore; (underscore = strchr(name, '_'));)
    *underscore = '-';
  const char *value = arena_string(options->arena, given.value ? given.value : "");
  Suggestion suggestion = {name};
  for (int i = 0; i < COUNT_OF(table); i++) {
    const aclc_option *info = &table[i].info;
    suggestion_consider(&suggestion, info->name);
    if (strcmp(info->name, name) != 0)
      continue;
    if (!given.value && *info->argument != '[')
      return status_error("--%s needs %s", name, info->argument);
    TRY(table[i].set(options, info, value));
    ARRAY_PUSH(options->arena, &options->given, (Assignment){name, value});
    return STATUS_OK;
  }
  return status_error("unknown option \"%s\"%s", given.name, suggestion_text(&suggestion, "").text);
}

aclc_options *options_copy(Arena *arena, const aclc_options *options) {
  aclc_options *copy = ARENA_NEW(arena, aclc_options);
  copy->arena = arena;
  copy->dump_stream = options ? options->dump_stream : NULL;
  for (int i = 0; options && i < options->given.count; i++)
    status_free(set_option(copy, options->given.items[i])); // each succeeded before
  return copy;
}

typedef struct {
  Arena *arena;
  aclc_options *options;
  Assignment given;
} Call;

static Status create(void *context) {
  Call *call = context;
  call->arena = arena_create(NULL);
  call->options = options_copy(call->arena, NULL);
  return STATUS_OK;
}

aclc_error *aclc_options_create(aclc_options **options) {
  Call call = {0};
  Status status = arena_guard(create, &call);
  if (status)
    arena_destroy(call.arena);
  *options = call.options;
  return status;
}

void aclc_options_free(aclc_options *options) {
  if (options)
    arena_destroy(options->arena);
}

static Status set(void *context) {
  const Call *call = context;
  return set_option(call->options, call->given);
}

aclc_error *aclc_options_set(aclc_options *options, const char *name, const char *value) {
  return driver_guard(set, &(Call){.options = options, .given = {name, value}});
}

void aclc_options_set_dump_stream(aclc_options *options, FILE *stream) {
  options->dump_stream = stream;
}
