// Imports one call of a subgraph: the operators that are needed, in the file's order.
#include "frontend/tflite/node.h"

#include <inttypes.h>

Frame frame_create(TfliteImporter *importer, Subgraph *subgraph, Builder *builder, Value **state,
                   int depth) {
  int count = subgraph->tensors.count;
  problems_spend(&importer->problems,
                 1 + (count + subgraph->operators.count + importer->variables.count) / 8);
  return (Frame){importer,
                 subgraph,
                 builder,
                 state,
                 depth,
                 tflite_values(importer, count),
                 tflite_values(importer, count)};
}

Status frame_value(Frame *frame, int64_t index, Value **value) {
  Module *module = frame->importer->module;
  const TfliteTensor *tensor = tflite_tensor(frame->importer, frame->subgraph, index);
  if (!tensor)
    return status_error("is damaged: there is no tensor %" PRId64, index);
  int variable = frame->subgraph->variables[index];
  *value = frame->values[index];
  if (!*value && tensor->problem)
    return status_error("%s", tensor->problem);
  if (!*value)
    *value = variable ? frame->state[variable - 1] : tensor->constant;
  if (!*value && type_count(&tensor->shape) == 0)
    *value = module_constant(module, tensor_zeros(module->arena, &tensor->shape));
  if (!*value)
    return status_error("tensor \"%s\" has no data, and no earlier operator produces it",
                        tensor->name);
  return STATUS_OK;
}

typedef struct {
  Frame *frame;
  bool whole;
  bool *tensors, *operators, *variables; // which are needed
  int *handles;                          // for each tensor, 1 + the variable that it names, or 0
  bool calls;                            // a needed operator calls a subgraph
} Needs;

static bool is_tensor(const Needs *needs, int64_t index) {
  return index >= 0 && index < needs->frame->subgraph->tensors.count;
}

static bool calls_subgraph(const TfliteImporter *importer, FlatTable operation) {
  return tflite_is(importer, operation, "WHILE") || tflite_is(importer, operation, "IF") ||
         tflite_is(importer, operation, "STABLEHLO_COMPOSITE");
}

static bool changes_needed_variable(const Needs *needs, FlatTable operation) {
  const TfliteImporter *importer = needs->frame->importer;
  FlatVector inputs = flat_list(operation, OPERATOR_INPUTS);
  if (!importer->variables.count)
    return false;
  if (tflite_is(importer, operation, "ASSIGN_VARIABLE")) {
    int64_t handle = flat_int_at(inputs, 0);
    int variable = is_tensor(needs, handle) ? needs->handles[handle] : 0;
    return needs->whole || needs->calls || (variable && needs->variables[variable - 1]);
  }
  for (int i = 0; i < inputs.count; i++) {
    int64_t index = flat_int_at(inputs, i);
    if (is_tensor(needs, index) && needs->frame->subgraph->variables[index] &&
        (needs->whole || needs->tensors[index]))
      return true;
  }
  return needs->whole &&
         (calls_subgraph(importer, operation) || tflite_is(importer, operation, "CALL_ONCE"));
}

static bool gives_needed_tensor(const Needs *needs, FlatTable operation) {
  FlatVector outputs = flat_list(operation, OPERATOR_OUTPUTS);
  for (int i = 0; i < outputs.count; i++) {
    int64_t index = flat_int_at(outputs, i);
    if (is_tensor(needs, index) && needs->tensors[index] && !needs->frame->values[index])
      return true;
  }
  return false;
}

static void need_tensor(Needs *needs, int64_t index) {
  if (!is_tensor(needs, index))
    return;
  needs->tensors[index] = true;
  if (needs->handles[index])
    needs->variables[needs->handles[index] - 1] = true;
}

// One sweep from the last operator to the first. True if it found more.
static bool find_needed_operators(Needs *needs) {
  TfliteImporter *importer = needs->frame->importer;
  FlatVector operators = needs->frame->subgraph->operators;
  bool found = false;
  for (int i = operators.count - 1; i >= 0; i--) {
    FlatTable operation = flat_table_at(operators, i);
    FlatVector inputs = flat_list(operation, OPERATOR_INPUTS);
    if (!problems_spend(&importer->problems,
                        1 + inputs.count / 4 + flat_list(operation, OPERATOR_OUTPUTS).count / 4))
      return false;
    if (needs->operators[i] ||
        !(gives_needed_tensor(needs, operation) || changes_needed_variable(needs, operation)))
      continue;
    found = needs->operators[i] = true;
    needs->calls = needs->calls || calls_subgraph(importer, operation);
    for (int input = 0; input < inputs.count; input++)
      need_tensor(needs, flat_int_at(inputs, input));
  }
  return found;
}

static void find_handles(Needs *needs) {
  TfliteImporter *importer = needs->frame->importer;
  FlatVector operators = needs->frame->subgraph->operators;
  for (int i = 0; i < operators.count; i++) {
    FlatTable operation = flat_table_at(operators, i);
    int64_t output = flat_int_at(flat_list(operation, OPERATOR_OUTPUTS), 0);
    if (tflite_is(importer, operation, "VAR_HANDLE") && is_tensor(needs, output))
      needs->handles[output] =
          1 + (int)tensor_get_int(tflite_resource(importer, operation)->constant, 0);
  }
}

void frame_run(Frame *frame, Ints outputs, bool whole, Value **values) {
  TfliteImporter *importer = frame->importer;
  const Subgraph *subgraph = frame->subgraph;
  Arena *arena = importer->scratch;
  Needs needs = {frame,
                 whole,
                 ARENA_ARRAY(arena, bool, (size_t)subgraph->tensors.count),
                 ARENA_ARRAY(arena, bool, (size_t)subgraph->operators.count),
                 ARENA_ARRAY(arena, bool, (size_t)importer->variables.count),
                 ARENA_ARRAY(arena, int, (size_t)subgraph->tensors.count)};
  if (!whole && importer->problems.work_left >= 0)
    find_handles(&needs);
  for (int i = 0; i < outputs.count; i++)
    need_tensor(&needs, outputs.items[i]);
  // In a cut, a variable that is read brings in its assignment, which comes later.
  while (find_needed_operators(&needs) && !whole && importer->variables.count)
    continue;
  for (int i = 0; i < subgraph->operators.count && importer->problems.work_left >= 0; i++)
    if (needs.operators[i])
      frame_import_operator(frame, flat_table_at(subgraph->operators, i));
  for (int i = 0; i < outputs.count; i++)
    if (importer->problems.work_left < 0 ||
        !problems_add(&importer->problems, frame_value(frame, outputs.items[i], &values[i])))
      values[i] = module_placeholder(importer->module);
}
