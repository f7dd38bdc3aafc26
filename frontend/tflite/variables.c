// Resource variables and variable tensors become hidden state. While a subgraph is imported, each
// variable stands for the value that was last assigned to it.
#include "frontend/common/source.h"
#include "frontend/tflite/node.h"
#include "interp/fold.h"

#include <string.h>

enum { HANDLE_CONTAINER, HANDLE_NAME };
enum { CALL_ONCE_SUBGRAPH };
// The oldest LSTMs have this many inputs, and keep their state in the two outputs before the last.
#define STATELESS_LSTM_INPUTS 18

Value *tflite_resource(TfliteImporter *importer, FlatTable operation) {
  Arena *scratch = importer->scratch;
  FlatTable options = flat_table(operation, OPERATOR_OPTIONS);
  const char *container = flat_text(scratch, options, HANDLE_CONTAINER);
  const char *name = flat_text(scratch, options, HANDLE_NAME);
  const char *key = arena_format(scratch, "%zu:%s%s", strlen(container), container, name);
  problems_spend(&importer->problems, strlen(key) / 64);
  Value *number = map_get(&importer->resources, key);
  if (!number) {
    Builder builder = builder_at_end(importer->module->graph, NULL);
    number = build_scalar(&builder, DTYPE_I32, importer->variables.count);
    map_set(&importer->resources, key, number);
    ARRAY_PUSH(scratch, &importer->variables, (Variable){name});
  }
  return number;
}

static void add_variable_tensor(TfliteImporter *importer, Subgraph *subgraph, int64_t index) {
  const TfliteTensor *tensor = tflite_tensor(importer, subgraph, index);
  if (!tensor || tensor->resource || subgraph->variables[index])
    return;
  ARRAY_PUSH(importer->scratch, &importer->variables,
             (Variable){tensor->name, subgraph, (int)index});
  subgraph->variables[index] = importer->variables.count;
}

static void find_in_subgraph(TfliteImporter *importer, Subgraph *subgraph) {
  for (int i = 0; i < subgraph->tensors.count; i++)
    if (flat_byte(flat_table_at(subgraph->tensors, i), TENSOR_IS_VARIABLE))
      add_variable_tensor(importer, subgraph, i);
  for (int i = 0; i < subgraph->operators.count; i++) {
    FlatTable operation = flat_table_at(subgraph->operators, i);
    FlatVector outputs = flat_list(operation, OPERATOR_OUTPUTS);
    if (tflite_is(importer, operation, "VAR_HANDLE"))
      tflite_resource(importer, operation);
    if (flat_list(operation, OPERATOR_INPUTS).count != STATELESS_LSTM_INPUTS || outputs.count < 3 ||
        !(tflite_is(importer, operation, "LSTM") ||
          tflite_is(importer, operation, "UNIDIRECTIONAL_SEQUENCE_LSTM")))
      continue;
    add_variable_tensor(importer, subgraph, flat_int_at(outputs, outputs.count - 3));
    add_variable_tensor(importer, subgraph, flat_int_at(outputs, outputs.count - 2));
  }
}

void tflite_find_variables(TfliteImporter *importer) {
  for (int i = 0; i < importer->subgraphs.count; i++)
    find_in_subgraph(importer, &importer->subgraphs.items[i]);
}

// Whatever data the file has for it, a variable tensor starts as zeros, or as its i8 zero point.
static Value *initial_tensor(Builder *builder, const TfliteTensor *tensor) {
  Value *zero = tensor->type.dtype == DTYPE_I8 ? tensor->quantization.zero_point : NULL;
  return build_binary(builder, OP_BROADCAST,
                      zero ? zero : build_scalar(builder, tensor->type.dtype, 0),
                      build_ints(builder, (Ints){tensor->shape.dims, tensor->shape.rank}));
}

static void run_initializers(Frame *frame, Builder *eager) {
  TfliteImporter *importer = frame->importer;
  for (int i = 0; i < frame->subgraph->operators.count && importer->problems.work_left >= 0; i++) {
    FlatTable operation = flat_table_at(frame->subgraph->operators, i);
    if (!tflite_is(importer, operation, "CALL_ONCE"))
      continue;
    Subgraph *subgraph = tflite_subgraph(
        importer, flat_int(flat_table(operation, OPERATOR_OPTIONS), CALL_ONCE_SUBGRAPH));
    if (!subgraph) {
      importer->file.damaged = true;
      return;
    }
    Frame call = frame_create(importer, subgraph, eager, frame->state, 1);
    frame_run(&call, (Ints){0}, true, NULL);
  }
}

static void add_state_input(Frame *frame, int number) {
  TfliteImporter *importer = frame->importer;
  Module *module = importer->module;
  Variable *variable = &importer->variables.items[number];
  Value *initial = frame->state[number];
  if (!initial->constant) {
    problems_add(&importer->problems,
                 status_error("variable \"%s\" does not start as a constant", variable->name));
    return;
  }
  const Type *type =
      variable->subgraph ? &variable->subgraph->read[variable->tensor]->type : &initial->type;
  const char *name = arena_format(module->arena, "%s#%d", variable->name, number);
  frame->state[number] = variable->input = module_add_input(module, name, type);
  module->inputs.items[variable->input->index].fallback = initial;
  module->inputs.items[variable->input->index].hidden = true;
}

void tflite_open_state(Frame *frame) {
  TfliteImporter *importer = frame->importer;
  Builder eager = builder_at_end(importer->module->graph, fold_node_always);
  for (int i = 0; i < importer->variables.count; i++) {
    const Variable *variable = &importer->variables.items[i];
    const TfliteTensor *tensor =
        variable->subgraph ? variable->subgraph->read[variable->tensor] : NULL;
    if (tensor && !tensor->problem &&
        problems_spend(&importer->problems, type_bytes(&tensor->shape) / BYTES_PER_WORK))
      frame->state[i] = initial_tensor(&eager, tensor);
  }
  problems_add(&importer->problems, builder_finish(&eager));
  run_initializers(frame, &eager);
  for (int i = 0; i < importer->variables.count; i++)
    if (frame->state[i])
      add_state_input(frame, i);
}

void tflite_close_state(Frame *frame, int first_droppable) {
  TfliteImporter *importer = frame->importer;
  Module *module = importer->module;
  Variable *variables = importer->variables.items;
  int count = importer->variables.count;
  bool *handed_on = ARENA_ARRAY(importer->scratch, bool, (size_t)module->value_count);
  for (int i = 0; i < count; i++)
    if (variables[i].input && frame->state[i] != variables[i].input)
      handed_on[frame->state[i]->id] = true;
  ARRAY(Value *) linked = {0};
  int first_output = module->outputs.count;
  for (int i = 0; i < count; i++) {
    Value *input = variables[i].input;
    if (!input || frame->state[i] == input || !(input->uses || handed_on[input->id]))
      continue;
    module_add_output(module, arena_format(importer->scratch, "%s.next", input->name),
                      frame->state[i]);
    module->outputs.items[module->outputs.count - 1].hidden = true;
    ARRAY_PUSH(importer->scratch, &linked, input);
  }
  for (int i = 0; i < count; i++)
    if (variables[i].input && frame->state[i] == variables[i].input)
      value_replace(variables[i].input, module->inputs.items[variables[i].input->index].fallback);
  // Until the links are made, this node keeps their inputs in use.
  Node *keeper = node_create(module->graph->yield, OP_LIST, NULL, linked.items, linked.count, 1);
  source_drop_unused_inputs(module, first_droppable);
  node_remove(keeper);
  for (int i = 0; i < linked.count; i++)
    ARRAY_PUSH(module->arena, &module->states,
               (StateLink){linked.items[i]->index, first_output + i});
}
