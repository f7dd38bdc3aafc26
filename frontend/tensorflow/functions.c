// The model's library of functions.
#include "frontend/tensorflow/flow.h"

#include <string.h>

TfBody *tf_find_function(TfImporter *importer, const char *name) {
  TfModel *model = importer->model;
  TfBody *body = map_get(&model->functions, name);
  if (!body || body->linked)
    return body;
  TfBody linked = *body;
  Status status = tf_link_body(model->arena, &model->operators, body->function->nodes,
                               body->function->n_nodes, &linked);
  bool affordable = problems_spend(&importer->problems, body->function->n_nodes);
  if (!tf_report(importer, status_wrap(status, "function \"%s\"", name)) || !affordable) {
    map_set(&model->functions, name, NULL);
    return NULL;
  }
  *body = linked;
  body->linked = true;
  tf_analyze_flow(model->arena, body);
  return body;
}

static bool uses_variables(TfImporter *importer, const TfVertex *vertex, int depth);

static bool function_uses_variables(TfImporter *importer, const char *name, int depth) {
  TfBody *body = tf_find_function(importer, name);
  if (!body || depth >= MAX_NESTING)
    return body;
  if (body->variable_use == TF_USE_UNKNOWN) {
    body->variable_use = TF_USES_NO_VARIABLE;
    for (int i = 0; i < body->vertex_count && body->variable_use != TF_USES_VARIABLES; i++)
      if (uses_variables(importer, &body->vertices[i], depth + 1))
        body->variable_use = TF_USES_VARIABLES;
  }
  return body->variable_use == TF_USES_VARIABLES;
}

// An operator that is not supported counts if its name says that it changes a resource, so that
// it is refused and not skipped.
static bool uses_variables(TfImporter *importer, const TfVertex *vertex, int depth) {
  if (vertex->row ? vertex->row->flags & (TF_READS | TF_ASSIGNS)
                  : strstr(vertex->op, "Resource") || strstr(vertex->op, "Scatter") ||
                        function_uses_variables(importer, vertex->op, depth))
    return true;
  for (size_t i = 0; vertex->proto && i < vertex->proto->n_attributes; i++) {
    const Tf__Attribute *value = vertex->proto->attributes[i]->value;
    if (value && value->kind_case == TF_KIND(FUNCTION) &&
        function_uses_variables(importer, value->function->name, depth))
      return true;
    for (size_t j = 0; value && value->kind_case == TF_KIND(LIST) && j < value->list->n_functions;
         j++)
      if (function_uses_variables(importer, value->list->functions[j]->name, depth))
        return true;
  }
  return false;
}

// A node that only gathers control edges stands for those that it gathers.
bool tf_orders_variables(TfImporter *importer, const TfVertex *vertex) {
  return tf_is(vertex, "NoOp") ||
         (importer->model->saved_model &&
          (vertex->follows_assignment || uses_variables(importer, vertex, 0)));
}
