// aclc: compiles a model to model.bin.
#include "tools/aclc/calibrate.h"
#include "tools/aclc/verify.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// The tool's own flags. The compiler's options follow them.
enum {
  FLAG_OUTPUT_FILE,
  FLAG_INPUT_FILE,
  FLAG_CALIBRATE,
  FLAG_CHECK,
  FLAG_LIST_PASSES,
  FIRST_OPTION,
  MOST_FLAGS = 64
};

static Flag flags[MOST_FLAGS] = {
    [FLAG_OUTPUT_FILE] = {NULL, "OUT",
                          "the file to write, or - for standard output. By default it is MODEL's "
                          "name with .bin or .html, and standard output for other text",
                          'o'},
    [FLAG_INPUT_FILE] =
        {NULL, "[NAME=]FILE",
         "an input for --verify, as aclrun takes it; by default, seeded random ones. Repeatable",
         'i'},
    [FLAG_CALIBRATE] = {"calibrate", "FILE|DIR",
                        "with --precision int8, fix the scales of activations from these inputs, "
                        "one run for each file"},
    [FLAG_CHECK] = {"check", NULL, "write nothing; list everything that is not supported"},
    [FLAG_LIST_PASSES] = {"list-passes", NULL, "list the passes"},
};

static Command command = {
    .name = "aclc",
    .summary = "compile a neural network",
    .usage = "MODEL [-o OUT] [FLAG]...",
    .description = "Compiles a neural network to one file that aclrun and libaclrun run. MODEL is "
                   "ONNX, a TensorFlow GraphDef or SavedModel folder, TFLite or text IR, told "
                   "apart by content. An ordinary model needs no flag: a dimension left open stays "
                   "open.",
    .examples = "aclc resnet.onnx -o resnet.bin\n"
                "aclc detector.onnx --shape images=1x3x640x640 --io-layout nhwc\n"
                "aclc vad.onnx --const sr=16000 --state stateN=state\n"
                "aclc resnet.onnx --verify -i cat.npy\n"
                "aclc resnet.onnx --emit html\n",
    .flags = flags,
    .flag_count = FIRST_OPTION,
};

typedef struct {
  Arena *arena;
  char **words;
  aclc_options *options;
  aclc_network *network;
  Settings run; // for --verify
  const char *model, *output, *calibration;
  const char *emit;
  bool check, verify, list_passes;
} Request;

static void add_option_flags(void) {
  for (const aclc_option *option; command.flag_count < MOST_FLAGS &&
                                  (option = aclc_option_at(command.flag_count - FIRST_OPTION));)
    flags[command.flag_count++] = (Flag){option->name, option->argument, option->help};
}

static void set_option(Request *request, const char *name, const char *value) {
  aclc_error *error = aclc_options_set(request->options, name, value);
  if (error) {
    const char *message = arena_string(request->arena, aclc_error_message(error));
    aclc_error_free(error);
    command_usage_error(&command, "%s", message);
  }
  if (strcmp(name, "emit") == 0)
    request->emit = value;
  request->verify = request->verify || strcmp(name, "verify") == 0;
}

static void parse_arguments(Request *request) {
  for (Arguments arguments = {&command, request->words}; arguments_next(&arguments);) {
    switch (arguments.flag) {
    case POSITIONAL:
      if (request->model)
        command_usage_error(&command, "takes one model, but was also given \"%s\"",
                            arguments.value);
      request->model = request->run.model = arguments.value;
      break;
    case FLAG_OUTPUT_FILE:
      request->output = arguments.value;
      break;
    case FLAG_INPUT_FILE:
      ARRAY_PUSH(request->arena, &request->run.inputs, arguments.value);
      break;
    case FLAG_CALIBRATE:
      request->calibration = arguments.value;
      break;
    case FLAG_CHECK:
      request->check = true;
      break;
    case FLAG_LIST_PASSES:
      request->list_passes = true;
      break;
    default:
      set_option(request, flags[arguments.flag].name, arguments.value);
    }
  }
  if (!request->model && !request->list_passes)
    command_usage_error(&command, "needs a model");
  if (request->run.inputs.count && !request->verify)
    command_usage_error(&command, "-i gives inputs to --verify, which is missing");
}

static const char *default_output(const Request *request) {
  if (strcmp(request->emit, "bin") != 0 && strcmp(request->emit, "html") != 0)
    return "-";
  static char path[PATH_MAX + 8];
  const char *model = request->model;
  size_t end = strlen(model);
  while (end > 1 && model[end - 1] == '/')
    end--;
  size_t dot = end;
  while (dot > 0 && model[dot] != '.' && model[dot - 1] != '/')
    dot--;
  bool has_extension = dot > 0 && model[dot] == '.' && model[dot - 1] != '/';
  snprintf(path, sizeof path, "%.*s.%s", (int)(has_extension ? dot : end), model, request->emit);
  return path;
}

static bool is_same_file(const char *a, const char *b) {
  struct stat first, second;
  return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

static aclc_error *compile(Request *request) {
  const char *output = request->output ? request->output : default_output(request);
  if (!request->check && is_same_file(request->model, output))
    return status_error("%s: the output would replace the model; name another with -o", output);
  bool stdout_is_taken = !request->check && strcmp(output, "-") == 0;
  if (stdout_is_taken && strcmp(request->emit, "bin") == 0 && isatty(STDOUT_FILENO))
    return status_error("standard output is a terminal; send the compiled model to a file or pipe");
  aclc_options_set_dump_stream(request->options, stdout_is_taken ? stderr : stdout);
  TRY(aclc_network_read(request->model, request->options, &request->network));
  if (request->calibration)
    TRY(calibrate_network(request->arena, request->network, &request->run, request->calibration));
  if (request->verify)
    TRY(verify_network(request->arena, request->network, &request->run));
  if (!request->check)
    return aclc_network_write(request->network, output);
  TRY(aclc_network_check(request->network));
  printf("%s: supported\n", request->model);
  return NULL;
}

static aclc_error *run(void *context) {
  Request *request = context;
  request->arena = arena_create(NULL);
  TRY(aclc_options_create(&request->options));
  add_option_flags();
  parse_arguments(request);
  if (!request->list_passes)
    return compile(request);
  for (int i = 0; aclc_pass_name(i); i++)
    printf("%-24s %s\n", aclc_pass_name(i), aclc_pass_summary(i));
  return NULL;
}

int main(int argc, char **argv) {
  Request request = {.words = argv + (argc > 0), .emit = "bin"};
  aclc_error *error = arena_guard(run, &request);
  for (int i = 0; request.network && aclc_network_notice(request.network, i); i++)
    print_plain(stderr, "aclc: %s: %s\n", request.model, aclc_network_notice(request.network, i));
  aclc_network_free(request.network);
  aclc_options_free(request.options);
  arena_destroy(request.arena);
  return command_report(&command, error);
}
