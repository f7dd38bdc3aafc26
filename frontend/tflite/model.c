// The model as a whole: which subgraph runs, and its inputs and outputs.
#include "frontend/common/signatures.h"
#include "frontend/tflite/node.h"
#include "interp/fold.h"
#include "support/suggest.h"

#include <string.h>

#define SCHEMA_VERSION 3
// A model may cost this much work, plus one for each 8 bytes of it.
#define BASE_WORK 1000000

Subgraph *tflite_subgraph(TfliteImporter *importer, int64_t index) {
  return index >= 0 && index < importer->subgraphs.count ? &importer->subgraphs.items[index] : NULL;
}

static void read_subgraphs(TfliteImporter *importer) {
  FlatVector subgraphs = flat_list(importer->model, MODEL_SUBGRAPHS);
  for (int i = 0; i < subgraphs.count; i++) {
    FlatTable table = flat_table_at(subgraphs, i);
    Subgraph subgraph = {flat_list(table, SUBGRAPH_TENSORS), flat_list(table, SUBGRAPH_INPUTS),
                         flat_list(table, SUBGRAPH_OUTPUTS), flat_list(table, SUBGRAPH_OPERATORS)};
    if (!problems_spend(&importer->problems,
                        1 + (size_t)subgraph.tensors.count + subgraph.operators.count))
      return;
    subgraph.read = ARENA_ARRAY(importer->scratch, TfliteTensor *, (size_t)subgraph.tensors.count);
    subgraph.variables = ARENA_ARRAY(importer->scratch, int, (size_t)subgraph.tensors.count);
    ARRAY_PUSH(importer->scratch, &importer->subgraphs, subgraph);
  }
}

// The signature's, or the first in a file without any.
static Status choose_subgraph(TfliteImporter *importer, int *index) {
  FlatVector signatures = flat_list(importer->model, MODEL_SIGNATURES);
  const char **keys = ARENA_ARRAY(importer->scratch, const char *, (size_t)signatures.count);
  int count = 0;
  for (; count < signatures.count && problems_spend(&importer->problems, 16); count++)
    keys[count] = flat_text(importer->scratch, flat_table_at(signatures, count), SIGNATURE_KEY);
  int chosen;
  TRY(signatures_choose(importer->scratch, importer->source, keys, count, &chosen));
  *index = chosen < 0 ? 0 : flat_int(flat_table_at(signatures, chosen), SIGNATURE_SUBGRAPH);
  return STATUS_OK;
}

static Status find_tensor(TfliteImporter *importer, const Subgraph *subgraph, const char *name,
                          int64_t *index) {
  Suggestion suggestion = {name};
  for (int i = 0; i < subgraph->tensors.count; i++) {
    const char *candidate = tflite_tensor_name(importer->scratch, subgraph, i);
    *index = i;
    if (strcmp(candidate, name) == 0)
      return STATUS_OK;
    suggestion_consider(&suggestion, candidate);
  }
  return status_error("has no tensor \"%s\"%s", name, suggestion_text(&suggestion, "").text);
}

static Status find_tensors(TfliteImporter *importer, const Subgraph *subgraph,
                           const char *const *names, int count, Ints *indices) {
  int64_t *items = ARENA_ARRAY(importer->scratch, int64_t, (size_t)count);
  *indices = (Ints){items, count};
  for (int i = 0; i < count; i++)
    TRY(find_tensor(importer, subgraph, names[i], &items[i]));
  return STATUS_OK;
}

static void describe_port(Port *port, const TfliteTensor *tensor) {
  const Quantization *quantization = &tensor->quantization;
  double zero_point = 0;
  if (quantization->scale && value_scalar(quantization->scale, &port->scale) &&
      quantization->zero_point && value_scalar(quantization->zero_point, &zero_point))
    port->zero_point = (int64_t)zero_point;
}

// Tensor names need not be unique, but those of ports must be. NULL for a tensor that has a port.
static const char *port_name(Map *taken, const TfliteTensor *tensor, int64_t index) {
  const char *name = tensor->name;
  while (map_get(taken, name) && map_get(taken, name) != tensor)
    name = arena_format(taken->arena, "%s_%d", name, (int)index);
  if (map_get(taken, name))
    return NULL;
  map_set(taken, name, (void *)tensor);
  return name;
}

static Status add_inputs(Frame *frame, Ints indices, Map *taken) {
  TfliteImporter *importer = frame->importer;
  Module *module = importer->module;
  for (int i = 0; i < indices.count; i++) {
    int64_t index = indices.items[i];
    const TfliteTensor *tensor = tflite_tensor(importer, frame->subgraph, index);
    if (!tensor)
      return status_error("is damaged: its input %d is no tensor", i);
    const char *name = port_name(taken, tensor, index);
    // Reading a tensor with a problem reports it, and a variable is state already.
    if (!name || tensor->problem || frame->subgraph->variables[index])
      continue;
    frame->values[index] = module_add_input(module, name, &tensor->type);
    describe_port(&module->inputs.items[module->inputs.count - 1], tensor);
  }
  return STATUS_OK;
}

static void add_outputs(Frame *frame, Ints indices, Value *const *values) {
  Module *module = frame->importer->module;
  Map taken = {frame->importer->scratch};
  for (int i = 0; i < indices.count; i++) {
    const TfliteTensor *tensor = tflite_tensor(frame->importer, frame->subgraph, indices.items[i]);
    const char *name = tensor ? port_name(&taken, tensor, indices.items[i]) : NULL;
    if (!name)
      continue;
    module_add_output(module, name, values[i]);
    describe_port(&module->outputs.items[module->outputs.count - 1], tensor);
  }
}

static Status import_main_subgraph(TfliteImporter *importer, Subgraph *subgraph) {
  const Source *source = importer->source;
  Module *module = importer->module;
  Ints cut_inputs, outputs;
  TRY(find_tensors(importer, subgraph, source->inputs, source->input_count, &cut_inputs));
  TRY(find_tensors(importer, subgraph, source->outputs, source->output_count, &outputs));
  bool whole = !cut_inputs.count && !outputs.count;
  if (!outputs.count)
    outputs = tflite_ints(importer->scratch, subgraph->outputs);
  if (!outputs.count)
    return status_error("its graph has no outputs");
  Builder builder = builder_at_end(module->graph, fold_node);
  Frame frame = frame_create(importer, subgraph, &builder,
                             tflite_values(importer, importer->variables.count), 0);
  Map taken = {importer->scratch};
  TRY(add_inputs(&frame, cut_inputs, &taken));
  int named_inputs = module->inputs.count;
  TRY(add_inputs(&frame, tflite_ints(importer->scratch, subgraph->inputs), &taken));
  int first_droppable = whole ? module->inputs.count : named_inputs;
  tflite_open_state(&frame);
  Value **values = tflite_values(importer, outputs.count);
  frame_run(&frame, outputs, whole, values);
  add_outputs(&frame, outputs, values);
  tflite_close_state(&frame, first_droppable);
  return STATUS_OK;
}

static Status import_model(TfliteImporter *importer) {
  importer->model = flat_root(&importer->file);
  int version = flat_int(importer->model, MODEL_VERSION);
  if (version != SCHEMA_VERSION)
    return status_error("has version %d of TFLite's schema, but only %d is supported", version,
                        SCHEMA_VERSION);
  tflite_read_codes(importer);
  read_subgraphs(importer);
  TRY(problems_status(&importer->problems));
  int index;
  TRY(choose_subgraph(importer, &index));
  Subgraph *subgraph = tflite_subgraph(importer, index);
  if (!subgraph)
    return status_error("is damaged: it has no subgraph %d", index);
  tflite_find_variables(importer);
  TRY(import_main_subgraph(importer, subgraph));
  tflite_add_metadata(importer, index);
  return problems_status(&importer->problems);
}

bool tflite_recognize(Bytes contents) {
  return flat_has_identifier(contents, "TFL3");
}

Status tflite_import(Module *module, const Source *source) {
  Arena *scratch = arena_create(module->arena);
  TfliteImporter importer = {
      .module = module,
      .source = source,
      .scratch = scratch,
      .file = {source->contents},
      .resources = {scratch},
      .constants = {scratch},
      .problems = {{scratch}, .work_left = BASE_WORK + (int64_t)source->contents.size / 8},
  };
  Status status = import_model(&importer);
  arena_destroy(scratch);
  if (importer.file.damaged) {
    status_free(status);
    return status_error("is a damaged or truncated TFLite file: it refers to data that it does not "
                        "have. Download or convert it again");
  }
  if (!status)
    module_release_unused(module);
  return status;
}
