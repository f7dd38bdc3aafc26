#include "tools/aclrun/settings.h"

#include "ir/option_values.h"
#include "support/numbers.h"
#include "support/pool.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_TOP = 5, MOST_RUNS = 100000000 };

typedef enum {
  FLAG_INPUT,
  FLAG_OUTPUT,
  FLAG_SHAPE,
  FLAG_THREADS,
  FLAG_INTERP,
  FLAG_DEVICE,
  FLAG_LIST_DEVICES,
  FLAG_TUNE,
  FLAG_PREPARE,
  FLAG_LABELS,
  FLAG_TOP,
  FLAG_PREPROCESS,
  FLAG_MEAN,
  FLAG_STD,
  FLAG_RESIZE,
  FLAG_EACH,
  FLAG_CSV,
  FLAG_STREAM,
  FLAG_CHUNK,
  FLAG_HOP,
  FLAG_BENCH,
  FLAG_PROFILE,
  FLAG_TRACE,
  FLAG_INFO,
  FLAG_JSON,
  FLAG_NO_CHECKSUM,
} FlagIndex;

static const Flag flags[] = {
    [FLAG_INPUT] = {"input", "[NAME=]FILE",
                    "an input: .npy, .npz, TensorProto .pb, PNG, JPEG, WAV, or a number", 'i'},
    [FLAG_OUTPUT] = {"output", "OUT", "write the outputs to .npz, or the only one to .npy", 'o'},
    [FLAG_SHAPE] = {"shape", "[NAME=]1x3x8x8", "the shape of a random input or an image"},
    [FLAG_THREADS] = {"threads", "N", "default: the CPUs that this process may use"},
    [FLAG_INTERP] = {"interp", NULL, "run in the reference interpreter"},
    [FLAG_DEVICE] = {"device", "N|NAME", "the OpenCL device; default: the first GPU"},
    [FLAG_LIST_DEVICES] = {"list-devices", NULL, "list the OpenCL devices"},
    [FLAG_TUNE] = {"tune", "FILE", "use the tuning in FILE; tune what it lacks, and add that"},
    [FLAG_PREPARE] = {"prepare", "FILE", "tune, and write the built programs to FILE as well"},
    [FLAG_LABELS] = {"labels", "FILE", "class names, one on each line; default: the model's"},
    [FLAG_TOP] = {"top", "K", "print the K best classes; default 5"},
    [FLAG_PREPROCESS] = {"preprocess", "KIND",
                         "how pixels become numbers: tf, imagenet, unit, raw"},
    [FLAG_MEAN] = {"mean", "R,G,B", "subtract this from raw pixels, or from unit ones"},
    [FLAG_STD] = {"std", "R,G,B", "then divide by this"},
    [FLAG_RESIZE] = {"resize", "HOW", "fit images by stretch (default), crop or letterbox"},
    [FLAG_EACH] = {"each", "DIR|-", "run for each file in DIR, or each name on standard input"},
    [FLAG_CSV] = {"csv", NULL, "with --each, print file,rank,index,label,score,error"},
    [FLAG_STREAM] = {"stream", NULL, "feed a long input chunk by chunk, carrying state"},
    [FLAG_CHUNK] = {"chunk", "N", "the length of a chunk, where the model leaves it open"},
    [FLAG_HOP] = {"hop", "N", "how far each chunk advances; default: its length"},
    [FLAG_BENCH] = {"bench", "N", "warm up, then time N runs"},
    [FLAG_PROFILE] = {"profile", NULL, "print each step's time beside its floor"},
    [FLAG_TRACE] = {"trace", "FILE", "write the steps as Chrome trace JSON, for Perfetto"},
    [FLAG_INFO] = {"info", NULL, "describe the model"},
    [FLAG_JSON] = {"json", NULL, "print one JSON object and nothing else"},
    [FLAG_NO_CHECKSUM] = {"no-checksum", NULL, "start sooner by not checking the weights"},
};

const Command aclrun_command = {
    .name = "aclrun",
    .summary = "run a compiled neural network",
    .usage = "MODEL.bin [-i [NAME=]FILE]... [-o OUT.npz] [FLAGS]",
    .description = "Runs a model that aclc compiled. With no -i it runs on seeded random inputs. "
                   "With no -o it prints each output's name, type, shape and first values.",
    .examples = "aclrun model.bin -i inputs.npz -o outputs.npz\n"
                "aclrun resnet.bin -i cat.png --preprocess imagenet --labels labels.txt\n"
                "aclrun resnet.bin --each photos --preprocess imagenet --labels labels.txt --csv\n"
                "aclrun vad.bin -i input=speech.wav --stream --chunk 576 --hop 512\n"
                "aclrun model.bin --bench 100 --threads 2 --profile\n",
    .flags = flags,
    .flag_count = COUNT_OF(flags),
};

#define REFUSE(...) command_usage_error(&aclrun_command, __VA_ARGS__)

bool channels_parse(const char *text, Channels *channels) {
  int count = 0;
  char *end = NULL;
  do {
    double value = strtod(text, &end);
    if (end == text || !isfinite(value))
      return false;
    for (int channel = count++; channel < IMAGE_CHANNELS; channel++)
      channels->values[channel] = value;
    text = end + 1;
  } while (*end == ',');
  channels->given = true;
  return !*end && (count == 1 || count == IMAGE_CHANNELS);
}

static Channels parse_channels(const Arguments *arguments) {
  Channels channels = {0};
  if (!channels_parse(arguments->value, &channels))
    REFUSE("--%s takes one number, or three as in 0.5,0.4,0.3", flags[arguments->flag].name);
  return channels;
}

// Counts from 1.
static int parse_choice(const Arguments *arguments, const char *choices) {
  int position = choice_position(choices, arguments->value);
  if (position < 0)
    REFUSE("--%s takes %s, not \"%s\"", flags[arguments->flag].name, choices, arguments->value);
  return position + 1;
}

static NamedArray parse_shape(Arena *arena, const char *text) {
  const char *equals = strrchr(text, '=');
  Type type;
  if (!shape_parse(equals ? equals + 1 : text, &type) || !type_is_static(&type))
    REFUSE("--shape takes a shape as in image=1x3x224x224, not \"%s\"", text);
  NamedArray shape = {equals ? arena_format(arena, "%.*s", (int)(equals - text), text) : NULL,
                      {.rank = type.rank}};
  for (int axis = 0; axis < type.rank; axis++)
    shape.tensor.shape[axis] = min_int(type.dims[axis], MAX_ELEMENTS);
  return shape;
}

static void take_flag(Arena *arena, const Arguments *arguments, Settings *settings) {
  const char *value = arguments->value;
  // clang-format off
  switch ((FlagIndex)arguments->flag) {
  case FLAG_INPUT: ARRAY_PUSH(arena, &settings->inputs, value); break;
  case FLAG_OUTPUT: settings->output = value; break;
  case FLAG_SHAPE: ARRAY_PUSH(arena, &settings->shapes, parse_shape(arena, value)); break;
  case FLAG_THREADS: settings->threads = (int)arguments_int(arguments, 1, POOL_MAX_THREADS); break;
  case FLAG_INTERP: settings->interpret = true; break;
  case FLAG_DEVICE: settings->device = value; break;
  case FLAG_LIST_DEVICES: settings->list_devices = true; break;
  case FLAG_TUNE: settings->tune = value; break;
  case FLAG_PREPARE: settings->prepare = value; break;
  case FLAG_LABELS: settings->labels = value; break;
  case FLAG_TOP: settings->top = (int)arguments_int(arguments, 1, INT32_MAX); break;
  case FLAG_PREPROCESS: settings->preprocess = parse_choice(arguments, "tf|imagenet|unit|raw"); break;
  case FLAG_MEAN: settings->mean = parse_channels(arguments); break;
  case FLAG_STD: settings->std = parse_channels(arguments); break;
  case FLAG_RESIZE: settings->resize = parse_choice(arguments, "stretch|crop|letterbox"); break;
  case FLAG_EACH: settings->each = value; break;
  case FLAG_CSV: settings->csv = true; break;
  case FLAG_STREAM: settings->stream = true; break;
  case FLAG_CHUNK: settings->chunk = arguments_int(arguments, 1, INT32_MAX); break;
  case FLAG_HOP: settings->hop = arguments_int(arguments, 1, INT32_MAX); break;
  case FLAG_BENCH: settings->bench = (int)arguments_int(arguments, 1, MOST_RUNS); break;
  case FLAG_PROFILE: settings->profile = true; break;
  case FLAG_TRACE: settings->trace = value; break;
  case FLAG_INFO: settings->info = true; break;
  case FLAG_JSON: settings->json = true; break;
  case FLAG_NO_CHECKSUM: settings->no_checksum = true; break;
  }
  // clang-format on
}

static void check_normalisation(const Settings *settings) {
  if (!settings->mean.given && !settings->std.given)
    return;
  if (settings->preprocess == PREPROCESS_TF || settings->preprocess == PREPROCESS_IMAGENET)
    REFUSE("--mean and --std go with --preprocess unit or raw");
  for (int channel = 0; channel < IMAGE_CHANNELS; channel++) {
    double mean = settings->mean.values[channel];
    double std = settings->std.given ? settings->std.values[channel] : 1;
    if (std <= 0)
      REFUSE("--std must be above 0");
    if (!settings->preprocess && (std < 1 || (mean > 0 && mean < 1)))
      REFUSE("--mean and --std look like fractions: add --preprocess unit if they are for pixels "
             "from 0 to 1, or --preprocess raw if for 0 to 255");
  }
}

static void check_combination(const Settings *settings) {
  if (!settings->model && !settings->list_devices)
    REFUSE("no model is named");
  if (settings->csv && !settings->each)
    REFUSE("--csv goes with --each");
  if ((settings->chunk || settings->hop) && !settings->stream)
    REFUSE("--chunk and --hop go with --stream");
  if (settings->stream && !settings->inputs.count && !settings->each)
    REFUSE("--stream needs a long input, given with -i");
  if (settings->each && (settings->output || settings->json || settings->bench ||
                         settings->profile || settings->trace || settings->info))
    REFUSE("--each does not go with -o, --json, --bench, --profile, --trace or --info");
  if (settings->info && settings->output)
    REFUSE("--info does not go with -o");
  if (settings->output && strcmp(settings->output, "-") == 0)
    REFUSE("-o needs a file name; for results on standard output, use --json");
  if (settings->trace && strcmp(settings->trace, "-") == 0)
    REFUSE("--trace needs a file name");
  if ((settings->tune && strcmp(settings->tune, "-") == 0) ||
      (settings->prepare && strcmp(settings->prepare, "-") == 0))
    REFUSE("--tune and --prepare need a file name");
  check_normalisation(settings);
}

void settings_parse(Arena *arena, char **argv, Settings *settings) {
  Arguments arguments = {&aclrun_command, argv + 1};
  while (arguments_next(&arguments)) {
    if (arguments.flag != POSITIONAL)
      take_flag(arena, &arguments, settings);
    else if (settings->model)
      REFUSE("\"%s\" is a second model; inputs follow -i", arguments.value);
    else
      settings->model = arguments.value;
  }
  check_combination(settings);
  if (!settings->top && (settings->labels || settings->csv))
    settings->top = DEFAULT_TOP;
}
