// Tells a model's format from its content, and hands it to that frontend.
#include "codegen/driver/network.h"
#include "frontend/frontend.h"
#include "frontend/protobuf.h"
#include "ir/text.h"
#include "runtime/model_file.h"

#include <libgen.h>
#include <string.h>

typedef struct {
  const char *name;
  bool (*recognize)(Bytes contents);
  Status (*import)(Module *module, const Source *source);
  bool has_signatures;
} Format;

static bool starts_with(Bytes contents, const char *prefix) {
  return contents.size >= strlen(prefix) && memcmp(contents.data, prefix, strlen(prefix)) == 0;
}

static Status text_import(Module *module, const Source *source) {
  if (source->input_count || source->output_count)
    return status_error("text IR cannot be cut with --input or --output; edit the text instead");
  return text_parse(module, source->contents, source->folder);
}

// Protobuf has no magic number. A ModelProto starts with one of its fields, nearly always the
// first: the IR version, a varint.
static bool onnx_recognize(Bytes contents) {
  return contents.size && contents.data[0] &&
         strchr("\x08\x12\x1a\x22\x28\x32\x3a\x42", contents.data[0]);
}

// What is in the message that follows `prefix`, which ends with its tag. Empty without the prefix.
static Bytes first_message(Bytes contents, const char *prefix) {
  if (!starts_with(contents, prefix))
    return (Bytes){0};
  Bytes rest = {contents.data + strlen(prefix), contents.size - strlen(prefix)};
  uint64_t length;
  return protobuf_take_varint(&rest, &length) ? rest : (Bytes){0};
}

// A GraphDef starts with a node, and that with its name.
static bool graph_def_recognize(Bytes contents) {
  return starts_with(first_message(contents, "\x0a"), "\x0a");
}

// Version 1, then a MetaGraphDef, which starts with its first or second field. An ONNX file of IR
// version 1 has text in that place.
static bool saved_model_recognize(Bytes contents) {
  Bytes graph = first_message(contents, "\x08\x01\x12");
  return starts_with(graph, "\x0a") || starts_with(graph, "\x12");
}

// The first that recognises a file reads it.
static const Format formats[] = {
    {"TFLite", tflite_recognize, tflite_import, true},
    {"text IR", text_recognize, text_import},
    {"TensorFlow GraphDef", graph_def_recognize, graph_def_import},
    {"TensorFlow SavedModel", saved_model_recognize, saved_model_import, true},
    {"ONNX", onnx_recognize, onnx_import},
};

static const Format *find_format(Bytes contents) {
  for (int i = 0; i < COUNT_OF(formats); i++)
    if (formats[i].recognize(contents))
      return &formats[i];
  return NULL;
}

const char *network_format_name(Bytes contents) {
  const Format *format = find_format(contents);
  return format ? format->name : NULL;
}

static Status unknown_format(Arena *arena) {
  const char *known = formats[0].name;
  for (int i = 1; i < COUNT_OF(formats); i++)
    known = arena_format(arena, "%s, %s", known, formats[i].name);
  return status_error("is not a model in a known format (%s)", known);
}

#define EXPORT_ADVICE "export it to ONNX, or to a SavedModel with Keras's model.export(folder)"
#define BINARY_ADVICE "write it with tf.io.write_graph(..., as_text=False)"

// Names the files that are often mistaken for a model.
static Status check_not_mistaken(Bytes contents) {
  static const struct {
    const char *prefix, *message;
  } mistakes[] = {
      {"version https://git-lfs", "is a Git LFS pointer, not the model; run \"git lfs pull\""},
      {"<!DOCTYPE", "is a web page, not a model; download the raw file"},
      {"<!doctype", "is a web page, not a model; download the raw file"},
      {"PK\003\004", "is a zip archive, such as a PyTorch or Keras checkpoint; " EXPORT_ADVICE},
      {"\211HDF", "is an HDF5 file, such as a Keras model; " EXPORT_ADVICE},
      {"node {", "is a GraphDef in text form; " BINARY_ADVICE},
      {"node{", "is a GraphDef in text form; " BINARY_ADVICE},
      {"saved_model_schema_version", "is a SavedModel in text form; save it as saved_model.pb"},
      {"\037\213", "is compressed with gzip; unpack it first"},
  };
  if (!contents.size)
    return status_error("is empty");
  if (model_file_recognize(contents))
    return status_error("is compiled already; run it with aclrun");
  if (starts_with(first_message(contents, "\x0a"), "\x12")) // a list of operator definitions
    return status_error(
        "is the .meta file of a TensorFlow checkpoint, which has no weights; export "
        "a SavedModel or a frozen graph");
  for (int i = 0; i < COUNT_OF(mistakes); i++)
    if (starts_with(contents, mistakes[i].prefix))
      return status_error("%s", mistakes[i].message);
  return STATUS_OK;
}

Status network_import(aclc_network *network, Bytes contents) {
  const aclc_options *options = network->options;
  Module *module = network->module;
  Source source = {.contents = contents,
                   .folder =
                       network->path ? dirname(arena_string(network->arena, network->path)) : NULL,
                   .path = network->path,
                   .signature = options->signature,
                   .inputs = options->inputs.items,
                   .input_count = options->inputs.count,
                   .outputs = options->outputs.items,
                   .output_count = options->outputs.count,
                   .shapes = options->shapes.items,
                   .shape_count = options->shapes.count};
  TRY(check_not_mistaken(contents));
  ARRAY_PUSH(module->arena, &module->sources, contents);
  const Format *format = find_format(contents);
  if (!format)
    return unknown_format(network->arena);
  if (options->signature && !format->has_signatures)
    return status_error("--signature does not apply to %s", format->name);
  return format->import(module, &source);
}
