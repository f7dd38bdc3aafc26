// SavedModels: a graph, its signatures, and the bundle that its restore operation reads.
#include "frontend/common/signatures.h"
#include "frontend/tensorflow/bundle.h"
#include "frontend/tensorflow/node.h"

#include <stdlib.h>
#include <string.h>

static int tag_rank(const Tf__MetaGraphDef *meta) {
  for (size_t i = 0; meta->info && i < meta->info->n_tags; i++)
    if (strcmp(meta->info->tags[i], "serve") == 0)
      return meta->info->n_tags == 1 ? 2 : 1;
  return 0;
}

// The graph for serving on no particular device.
static const Tf__MetaGraphDef *choose_graph(const Tf__SavedModel *saved) {
  const Tf__MetaGraphDef *best = NULL;
  for (size_t i = 0; i < saved->n_meta_graphs; i++)
    if (!best || tag_rank(saved->meta_graphs[i]) > tag_rank(best))
      best = saved->meta_graphs[i];
  return best;
}

// With --output, none is needed.
static Status choose_signature(const TfModel *model, const Tf__MetaGraphDef *meta,
                               const Tf__SignatureDef **chosen) {
  const char **keys = ARENA_ARRAY(model->arena, const char *, meta->n_signatures);
  Tf__SignatureDef **signatures = ARENA_ARRAY(model->arena, Tf__SignatureDef *, meta->n_signatures);
  int count = 0;
  for (size_t i = 0; i < meta->n_signatures; i++) {
    const Tf__MetaGraphDef__NamedSignature *entry = meta->signatures[i];
    if (!entry->signature || strncmp(entry->key, "__saved_model_", strlen("__saved_model_")) == 0)
      continue;
    keys[count] = entry->key;
    signatures[count++] = entry->signature;
  }
  int index;
  Status status = signatures_choose(model->arena, model->source, keys, count, &index);
  *chosen = index < 0 ? NULL : signatures[index];
  if (*chosen || (model->source->output_count && !model->source->signature)) {
    status_free(status);
    return STATUS_OK;
  }
  return status ? status
                : status_error("has no signature; save it with tf.saved_model.save(..., "
                               "signatures=...), or name its outputs with --output");
}

static int compare_names(const void *a, const void *b) {
  return strcmp(((const TfPort *)a)->name, ((const TfPort *)b)->name);
}

// In the order of their keys, since a map has none of its own.
static Status list_ports(const TfModel *model, Tf__SignatureDef__Port *const *entries, size_t count,
                         TfPorts *ports) {
  for (size_t i = 0; i < count; i++) {
    const Tf__SignatureDef__TensorInfo *info = entries[i]->info;
    if (!info || !info->name[0])
      return status_error("\"%s\" is a sparse or ragged tensor, which is not supported",
                          entries[i]->key);
    TfPort port = {entries[i]->key, tf_find_output(&model->graph, info->name), info};
    if (!port.output.vertex || port.output.index == TF_CONTROL)
      return status_error("its signature names \"%s\", which its graph lacks", info->name);
    ARRAY_PUSH(model->arena, ports, port);
  }
  if (count)
    qsort(ports->items, count, sizeof *ports->items, compare_names);
  return STATUS_OK;
}

// The string at `index` of the constant that a RestoreV2 has as this input. A list that is
// too short repeats its last string.
static const char *restored_text(Arena *arena, TfOutput restored, int input) {
  const TfVertex *constant = tf_skip_identities(restored.vertex->inputs[input]).vertex;
  const Tf__Attribute *value = tf_peek(constant, "value", TF_KIND(TENSOR));
  int64_t count = value ? (int64_t)value->tensor->n_strings : 0;
  return count ? protobuf_text(arena, value->tensor->strings[min_int(restored.index, count - 1)])
               : "";
}

// Notes the key from which a node assigns a variable, if it does. Inside a function, the variable
// is an input of `call`.
static void note_assignment(TfModel *model, const TfVertex *vertex, const TfBody *function,
                            const TfVertex *call) {
  if ((!tf_is(vertex, "Assign") && !tf_is(vertex, "AssignVariableOp")) || vertex->data_count != 2)
    return;
  TfOutput restored = tf_skip_identities(vertex->inputs[1]);
  if (!tf_is(restored.vertex, "RestoreV2") || restored.vertex->data_count != 3)
    return;
  const TfVertex *variable = tf_skip_identities(vertex->inputs[0]).vertex;
  if (function && !variable->proto) {
    TfVertex *argument = map_find(&function->names, variable->name, strlen(variable->name));
    if (argument != variable || argument - function->vertices >= call->data_count)
      return;
    variable = tf_skip_identities(call->inputs[argument - function->vertices]).vertex;
  }
  TfSavedName name = {restored_text(model->arena, restored, 1),
                      restored_text(model->arena, restored, 2)};
  map_set(&model->saved_keys, tf_variable_name(model->arena, variable),
          arena_copy(model->arena, &name, sizeof name));
}

static bool visit_restore(TfOutput output, void *context) {
  TfImporter *importer = context;
  const Tf__Attribute *callee = tf_peek(output.vertex, "f", TF_KIND(FUNCTION));
  const TfBody *function = callee ? tf_find_function(importer, callee->function->name) : NULL;
  note_assignment(importer->model, output.vertex, NULL, NULL);
  if (function && problems_spend(&importer->problems, (size_t)function->vertex_count))
    for (int i = 0; i < function->vertex_count; i++)
      note_assignment(importer->model, &function->vertices[i], function, output.vertex);
  return true;
}

// The restore operation ties variables to keys in the same way for TensorFlow 1's savers and
// TensorFlow 2's object graphs.
static Status find_saved_keys(TfModel *model, const Tf__MetaGraphDef *meta) {
  TfOutput restore = tf_find_output(&model->graph, meta->saver ? meta->saver->restore_op : "");
  TfImporter importer = {
      model, .scratch = model->arena,
      .problems = {{model->arena}, .work_left = (int64_t)model->source->contents.size}};
  if (restore.vertex)
    tf_walk(model->arena, &restore, 1, visit_restore, &importer);
  return problems_status(&importer.problems);
}

static Status import_saved(TfModel *model, Module *module) {
  void *saved;
  TRY(protobuf_parse(model->arena, &tf__saved_model__descriptor, model->source->contents,
                     TF_TENSOR_CONTENT, &saved));
  const Tf__MetaGraphDef *meta = choose_graph(saved);
  if (!meta)
    return status_error("is damaged or truncated: it has no graph");
  TRY(tf_open_model(model, meta->graph));
  const Tf__SignatureDef *signature = NULL;
  TRY(choose_signature(model, meta, &signature));
  TfPorts inputs = {0};
  TfPorts outputs = {0};
  if (signature) {
    TRY(list_ports(model, signature->inputs, signature->n_inputs, &inputs));
    TRY(list_ports(model, signature->outputs, signature->n_outputs, &outputs));
  }
  TRY(find_saved_keys(model, meta));
  if (model->saved_keys.count)
    TRY(tf_bundle_open(model->arena, module, model->source, &model->bundle));
  return tf_import_model(model, module, inputs, outputs);
}

Status saved_model_import(Module *module, const Source *source) {
  TfModel model = {arena_create(module->arena), source, .saved_model = true};
  Status status = import_saved(&model, module);
  arena_destroy(model.arena);
  return status;
}
