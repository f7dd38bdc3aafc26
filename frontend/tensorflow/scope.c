// Imports nodes on demand, so that their order in the file and whatever only training needs do not
// matter.
#include "frontend/tensorflow/flow.h"

bool tf_report(TfImporter *importer, Status status) {
  return problems_add(&importer->problems, status);
}

TfEdge tf_failed_edge(TfImporter *importer) {
  return (TfEdge){module_placeholder(importer->module)};
}

TfScope *tf_scope_create(const TfScope *outer, const TfBody *function, Node *position) {
  TfScope *scope = ARENA_NEW(outer->importer->scratch, TfScope);
  *scope = (TfScope){.importer = outer->importer,
                     .parent = function ? NULL : outer,
                     .body = function ? function : outer->body,
                     .position = position,
                     .edges = {outer->importer->scratch},
                     .depth = outer->depth + 1};
  return scope;
}

void tf_bind(TfScope *scope, TfOutput output, TfEdge edge) {
  void **slot = map_slot(&scope->edges, &output, sizeof output);
  if (!*slot)
    *slot = arena_copy(scope->importer->scratch, &edge, sizeof edge);
}

const TfEdge *tf_bound(const TfScope *scope, TfOutput output) {
  const TfEdge *edge = NULL;
  for (; scope && !edge; scope = scope->parent)
    edge = map_find(&scope->edges, &output, sizeof output);
  return edge;
}

TfEdge tf_lookup(const TfScope *scope, TfOutput output) {
  const TfEdge *edge = tf_bound(scope, output);
  if (edge)
    return *edge;
  const TfEdge *mark = tf_bound(scope, (TfOutput){output.vertex, TF_CONTROL});
  if (!mark || tf_edge_failed(*mark))
    return tf_failed_edge(scope->importer);
  return (TfEdge){.unusable = arena_format(
                      scope->importer->scratch, "output %d of \"%s\" (%s) is not supported",
                      (int)output.index, output.vertex->name, output.vertex->op)};
}

// A node on the way to its inputs.
typedef struct {
  TfVertex *vertex;
  TfOutputs needs;
  int next;
  bool ask_again; // the rest of its needs depends on the values of these
} Visit;

// An assignment waits for all its control inputs, since any of them may read the old value.
static void list_needs(TfScope *scope, Arena *arena, Visit *visit) {
  const TfVertex *vertex = visit->vertex;
  const TfOperator *row = vertex->row;
  unsigned flags = row ? row->flags : 0;
  for (int i = vertex->data_count; i < vertex->input_count; i++)
    if (flags & TF_ASSIGNS ? vertex->inputs[i].vertex->proto != NULL
                           : tf_orders_variables(scope->importer, vertex->inputs[i].vertex))
      ARRAY_PUSH(arena, &visit->needs, vertex->inputs[i]);
  visit->ask_again = flags & TF_JOINS && !tf_list_flow_needs(scope, vertex, arena, &visit->needs);
  for (int i = 0; i < tf_inputs_read(vertex); i++)
    ARRAY_PUSH(arena, &visit->needs, vertex->inputs[i]);
}

static bool is_ready(const TfScope *scope, TfOutput output) {
  return tf_bound(scope, output) || tf_bound(scope, (TfOutput){output.vertex, TF_CONTROL});
}

static void give_up(TfScope *scope, TfVertex *vertex, Status status) {
  tf_report(scope->importer, status);
  tf_bind(scope, (TfOutput){vertex, TF_CONTROL}, tf_failed_edge(scope->importer));
}

static void import_needed(TfScope *scope, Arena *arena, TfOutput root) {
  Map open = {arena};
  ARRAY(Visit) stack = {0};
  ARRAY_PUSH(arena, &stack, {.needs = {&root, 1, 1}});
  while (stack.count && problems_spend(&scope->importer->problems, 1)) {
    Visit *visit = &stack.items[stack.count - 1];
    if (visit->next < visit->needs.count) {
      TfOutput need = visit->needs.items[visit->next++];
      if (is_ready(scope, need))
        continue;
      void **mark = map_slot(&open, &(TfOutput){need.vertex}, sizeof need);
      if (*mark)
        give_up(scope, need.vertex,
                status_error("the graph has a cycle: \"%s\" depends on itself", need.vertex->name));
      else if (!need.vertex->proto)
        give_up(scope, need.vertex,
                status_error("a node reads \"%s\", which nothing produces", need.vertex->name));
      else
        ARRAY_PUSH(arena, &stack, {need.vertex, .ask_again = true});
      *mark = &open;
    } else if (visit->ask_again) {
      list_needs(scope, arena, visit);
    } else {
      if (visit->vertex)
        tf_import_node(scope, visit->vertex);
      stack.count--;
    }
  }
}

TfEdge tf_evaluate(TfScope *scope, TfOutput output) {
  if (scope->depth >= MAX_NESTING) {
    tf_report(
        scope->importer,
        status_error("its functions, loops and branches nest more than %d deep", MAX_NESTING));
  } else if (!is_ready(scope, output) &&
             (output.index != TF_CONTROL || tf_orders_variables(scope->importer, output.vertex))) {
    Arena *arena = arena_create(scope->importer->scratch);
    import_needed(scope, arena, output);
    arena_destroy(arena);
  }
  return tf_lookup(scope, output);
}
