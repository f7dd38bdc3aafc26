// Imports one operator: finds its row and inputs, calls its import function, stores its outputs.
#include "frontend/common/shapes.h"
#include "frontend/tflite/quantization.h"

#include <string.h>

#define FAMILY_ROW(name) tflite_##name##_operators,
const TfliteOperator *const tflite_families[] = {TFLITE_FAMILIES(FAMILY_ROW) NULL};

// Old files have only the one-byte code, and new ones at most 127 in it.
static OperatorCode read_code(Arena *arena, FlatTable table) {
  int code =
      (int)max_int(flat_signed(table, CODE_OLD_BUILTIN, 1, 0), flat_int(table, CODE_BUILTIN));
  if (code == BUILTIN_CUSTOM)
    return (OperatorCode){flat_text(arena, table, CODE_CUSTOM), true};
  const char *name = tflite_builtin_name(code);
  return (OperatorCode){name ? name : arena_format(arena, "number %d", code)};
}

void tflite_read_codes(TfliteImporter *importer) {
  Map rows = {importer->scratch};
  for (const TfliteOperator *const *family = tflite_families; *family; family++)
    for (const TfliteOperator *row = *family; row->name; row++)
      map_set(&rows, row->name, (void *)row);
  FlatVector codes = flat_list(importer->model, MODEL_OPERATOR_CODES);
  for (int i = 0; i < codes.count && problems_spend(&importer->problems, 16); i++) {
    OperatorCode code = read_code(importer->module->arena, flat_table_at(codes, i));
    // A custom operator that shares a builtin's name, all in capitals, need not share its meaning.
    if (!code.custom || strpbrk(code.name, "abcdefghijklmnopqrstuvwxyz"))
      code.row = map_get(&rows, code.name);
    ARRAY_PUSH(importer->scratch, &importer->codes, code);
  }
}

static OperatorCode tflite_code(const TfliteImporter *importer, FlatTable operation) {
  int index = flat_int(operation, OPERATOR_CODE);
  if (index >= 0 && index < importer->codes.count)
    return importer->codes.items[index];
  operation.buffer->damaged = true;
  return (OperatorCode){""};
}

bool tflite_is(const TfliteImporter *importer, FlatTable operation, const char *builtin) {
  const TfliteOperator *row = tflite_code(importer, operation).row;
  return row && strcmp(row->name, builtin) == 0;
}

Value **tflite_values(const TfliteImporter *importer, int count) {
  return ARENA_ARRAY(importer->scratch, Value *, (size_t)count);
}

void tflite_stop_at_placeholders(Builder *builder, Value *const *values, int count) {
  for (int i = 0; i < count && !builder->error; i++)
    if (values[i] && values[i]->type.dtype == DTYPE_NONE)
      builder->error = "";
}

void tflite_import_direct(TfliteNode *node) {
  node->outputs[0] =
      build_value(node->builder, (Op)node->variant, NULL, node->inputs, node->input_count);
}

Activation tflite_activation(TfliteNode *node, int field) {
  static const Activation activations[] = {{FUNCTION_IDENTITY},
                                           {FUNCTION_RELU},
                                           {FUNCTION_CLIP, -1, 1},
                                           {FUNCTION_CLIP, 0, 6},
                                           {FUNCTION_TANH}};
  int code = flat_byte(node->options, field);
  if (code < COUNT_OF(activations))
    return activations[code];
  builder_fail(node->builder, "fused activation %d is not supported", code);
  return activations[0];
}

Value *tflite_activate(TfliteNode *node, Value *x, int field) {
  return build_activation(node->builder, x, tflite_activation(node, field));
}

int64_t tflite_constant_int(TfliteNode *node, int input, const char *role) {
  int64_t number;
  int count;
  if (value_ints(node->inputs[input], &number, 1, &count) && count == 1)
    return clamp_int(number, INT32_MIN, INT32_MAX);
  builder_fail(node->builder, "needs %s to be one constant integer", role);
  return 0;
}

static int64_t input_index(const TfliteNode *node, int input) {
  return flat_int_at(flat_list(node->table, OPERATOR_INPUTS), input);
}

Value *tflite_stored_input(TfliteNode *node, int input) {
  Value *value = NULL;
  if (node->input_tensors[input])
    builder_check(node->builder, frame_value(node->frame, input_index(node, input), &value));
  return value;
}

void tflite_update(TfliteNode *node, int input, Value *value) {
  int variable = node->frame->subgraph->variables[input_index(node, input)];
  if (!variable)
    return;
  Builder *builder = node->builder;
  const TfliteTensor *tensor = node->input_tensors[input];
  Value *shape = build_shape(builder, node->inputs[input]);
  if (tensor->type.rank && !dim_is_known(tensor->type.dims[0]))
    shape = BUILD_CONCAT(builder, 0, build_size(builder, -1),
                         build_slice(builder, shape, 0, 1, INT64_MAX));
  value = build_binary(builder, OP_RESHAPE, tflite_store(builder, value, tensor), shape);
  node->frame->state[variable - 1] = value;
}

Bytes tflite_custom_options(const TfliteNode *node) {
  uint64_t offset = (uint64_t)flat_signed(node->table, OPERATOR_LARGE_OPTIONS_OFFSET, 8, 0);
  if (offset > 1)
    return flat_range(node->table.buffer, offset,
                      (uint64_t)flat_signed(node->table, OPERATOR_LARGE_OPTIONS_SIZE, 8, 0));
  return flat_bytes(flat_vector(node->table, OPERATOR_CUSTOM_OPTIONS, 1));
}

static void refuse_operator(Builder *builder, OperatorCode code) {
  if (!code.custom)
    builder_fail(builder, "operator %s is not supported", code.name);
  else if (strncmp(code.name, "Flex", strlen("Flex")) == 0)
    builder_fail(builder, "a Flex operator needs TensorFlow to run; convert the model without "
                          "SELECT_TF_OPS, or compile its SavedModel instead");
  else if (strcmp(code.name, "edgetpu-custom-op") == 0)
    builder_fail(builder, "the model is compiled for an Edge TPU; use the file that "
                          "edgetpu_compiler was given");
  else
    builder_fail(builder, "custom operators are not supported, since their code is not in the "
                          "file; cut this one away with --input or --output");
}

static const TfliteTensor **new_tensors(const TfliteNode *node, int count) {
  return ARENA_ARRAY(node->frame->importer->scratch, const TfliteTensor *, (size_t)count);
}

static void find_inputs(TfliteNode *node, const TfliteOperator *row) {
  Frame *frame = node->frame;
  int room = (int)max_int(node->input_count, max_int(row->required_inputs, row->most_inputs));
  node->inputs = tflite_values(frame->importer, room);
  node->input_tensors = new_tensors(node, room);
  if (row->most_inputs != VARIADIC && node->input_count > row->most_inputs)
    builder_fail(node->builder, "has %d inputs, but at most %d are supported", node->input_count,
                 row->most_inputs);
  for (int i = 0; i < room; i++) {
    int64_t index = i < node->input_count ? input_index(node, i) : -1;
    if (index != -1) {
      node->input_tensors[i] = tflite_tensor(frame->importer, frame->subgraph, index);
      builder_check(node->builder, frame_value(frame, index, &node->inputs[i]));
    } else if (i < row->required_inputs || row->most_inputs == VARIADIC) {
      builder_fail(node->builder, "input %d is missing", i);
    }
  }
  tflite_stop_at_placeholders(node->builder, node->inputs, node->input_count);
}

static void find_outputs(TfliteNode *node, const TfliteOperator *row) {
  FlatVector outputs = flat_list(node->table, OPERATOR_OUTPUTS);
  node->outputs = tflite_values(node->frame->importer, outputs.count);
  node->output_tensors = new_tensors(node, outputs.count);
  if (row->outputs != VARIADIC && outputs.count != row->outputs)
    builder_fail(node->builder, "has %d outputs instead of %d", outputs.count, row->outputs);
  for (int i = 0; i < outputs.count; i++) {
    const TfliteTensor *tensor = node->output_tensors[i] =
        tflite_tensor(node->frame->importer, node->frame->subgraph, flat_int_at(outputs, i));
    if (!tensor)
      builder_fail(node->builder, "output %d is missing", i);
    else if (tensor->problem)
      builder_fail(node->builder, "%s", tensor->problem);
  }
}

// Wider integers are indices, or biases, whose operators know their scales.
static void dequantize_inputs(TfliteNode *node, Numbers numbers) {
  Frame *frame = node->frame;
  bool hybrid = numbers == NUMBERS_HYBRID && !node->input_tensors[0]->quantization.scale;
  for (int i = 0; i < node->input_count; i++) {
    Value *stored = node->inputs[i];
    if (!stored || dtype_bits(stored->type.dtype) > 16 ||
        !node->input_tensors[i]->quantization.scale)
      continue;
    const Quantization *quantization = &node->input_tensors[i]->quantization;
    int64_t index = input_index(node, i);
    bool mislabelled = hybrid && stored->type.dtype == DTYPE_U8 && !quantization->zero_point;
    if (mislabelled)
      stored = BUILD(node->builder, OP_BITCAST, &(CastAttributes){.to = DTYPE_I8}, stored);
    Value *uncached = NULL;
    Value **real =
        mislabelled || frame->subgraph->variables[index] ? &uncached : &frame->real_values[index];
    if (!*real)
      *real = tflite_dequantize(node->builder, stored, quantization);
    node->inputs[i] = *real;
  }
}

static void import_row(TfliteNode *node, const TfliteOperator *row) {
  node->variant = row->variant;
  find_inputs(node, row);
  find_outputs(node, row);
  if (!node->builder->error && row->numbers != NUMBERS_STORED)
    dequantize_inputs(node, row->numbers);
  if (!node->builder->error)
    row->import(node);
  for (int i = 0; i < node->output_count && !node->builder->error; i++) {
    Value **output = &node->outputs[i];
    const TfliteTensor *tensor = node->output_tensors[i];
    if (*output)
      *output = row->numbers == NUMBERS_STORED
                    ? build_cast(node->builder, *output, tensor->type.dtype)
                    : tflite_store(node->builder, *output, tensor);
  }
}

static void define_outputs(const TfliteNode *node) {
  Frame *frame = node->frame;
  FlatVector outputs = flat_list(node->table, OPERATOR_OUTPUTS);
  for (int i = 0; i < outputs.count; i++) {
    int64_t index = flat_int_at(outputs, i);
    if (index < 0 || index >= frame->subgraph->tensors.count || frame->values[index])
      continue;
    Value *value = node->builder->error ? builder_fail(node->builder, "failed") : node->outputs[i];
    if (!node->builder->error && value && !value->name && !frame->depth)
      value->name = node->output_tensors[i]->name;
    int variable = frame->subgraph->variables[index];
    *(variable ? &frame->state[variable - 1] : &frame->values[index]) = value;
  }
}

void frame_import_operator(Frame *frame, FlatTable operation) {
  TfliteImporter *importer = frame->importer;
  OperatorCode code = tflite_code(importer, operation);
  FlatVector outputs = flat_list(operation, OPERATOR_OUTPUTS);
  const TfliteTensor *first =
      outputs.count ? tflite_tensor(importer, frame->subgraph, flat_int_at(outputs, 0)) : NULL;
  Builder builder = *frame->builder;
  builder.error = NULL;
  builder.origin = (Origin){first ? first->name : code.name, code.name};
  FlatTable options = flat_table(operation, OPERATOR_OPTIONS);
  TfliteNode node = {.frame = frame,
                     .builder = &builder,
                     .table = operation,
                     .options = options.at ? options : flat_table(operation, OPERATOR_MORE_OPTIONS),
                     .input_count = flat_list(operation, OPERATOR_INPUTS).count,
                     .output_count = outputs.count};
  if (code.row)
    import_row(&node, code.row);
  else
    refuse_operator(&builder, code);
  define_outputs(&node);
  if (builder.error && builder.error[0])
    problems_add(&importer->problems, builder_finish(&builder));
}
