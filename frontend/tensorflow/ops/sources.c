// Constants, placeholders, variables and random numbers.
#include "frontend/common/formulas.h"
#include "frontend/common/shapes.h"
#include "frontend/tensorflow/families.h"

static void import_constant(TfNode *node) {
  tf_ignore(node, "dtype");
  const Tf__Attribute *value = tf_attribute(node, "value", TF_KIND(TENSOR));
  if (!value) {
    tf_refuse(node, "has no value");
    return;
  }
  DType dtype;
  Status status = tf_dtype(value->tensor->dtype, &dtype);
  if (status)
    node->results[0].unusable =
        arena_string(node->scope->importer->scratch, status_message(status));
  else
    node->outputs[0] = tf_build_tensor(node->builder, value->tensor);
  status_free(status);
}

static void ignore_declared_type(TfNode *node) {
  tf_ignore(node, "dtype");
  tf_ignore(node, "shape");
}

// The model's inputs have their values from the start.
static void import_placeholder(TfNode *node) {
  ignore_declared_type(node);
  node->results[0].unusable = "it reads a placeholder that is not an input; name that with --input";
}

static void import_default(TfNode *node) {
  ignore_declared_type(node);
  tf_import_identity(node);
}

static void import_variable(TfNode *node) {
  static const char *const naming[] = {"shared_name", "container", "debug_name", "allowed_devices"};
  for (int i = 0; i < COUNT_OF(naming); i++)
    tf_ignore(node, naming[i]);
  ignore_declared_type(node);
  TfImporter *importer = node->scope->importer;
  const char *name = tf_variable_name(importer->scratch, node->vertex);
  TfVariable *variable = map_get(&importer->variables, name);
  if (!variable) {
    variable = ARENA_NEW(importer->scratch, TfVariable);
    *variable = (TfVariable){name, .is_reference = node->variant};
    map_set(&importer->variables, name, variable);
  }
  node->results[0].variable = variable;
}

// Freezing may have left a constant where the variable was.
static Value *read_first_input(TfNode *node) {
  tf_ignore(node, "dtype");
  TfVariable *variable = node->edges[0].variable;
  return tf_tensor_of(node, variable ? (TfEdge){tf_read_variable(node->scope->importer, variable)}
                                     : node->edges[0]);
}

static void import_read(TfNode *node) {
  node->outputs[0] = read_first_input(node);
}

static void import_variable_shape(TfNode *node) {
  node->outputs[0] = build_cast(node->builder, build_shape(node->builder, read_first_input(node)),
                                tf_type(node, "out_type", DTYPE_I32));
}

static void import_resource_gather(TfNode *node) {
  node->outputs[0] =
      tf_build_gather(node, read_first_input(node), tf_tensor_of(node, node->edges[1]),
                      tf_int(node, "batch_dims", 0));
}

static void import_resource_gather_nd(TfNode *node) {
  TF_CHOICE(node, "bad_indices_policy", "", "DEFAULT", "ERROR");
  node->outputs[0] = build_binary(node->builder, OP_GATHER_ND, read_first_input(node),
                                  tf_tensor_of(node, node->edges[1]));
}

static void import_assign(TfNode *node) {
  TfImporter *importer = node->scope->importer;
  TfVariable *variable = node->edges[0].variable;
  Value *old = read_first_input(node);
  Value *value = tf_tensor_of(node, node->edges[1]);
  if (node->variant != OP_IDENTITY)
    value = build_binary(node->builder, (Op)node->variant, old, value);
  node->outputs[0] = value;
  if (!variable || node->builder->error)
    return;
  if (node->builder->position->graph != importer->module->graph) {
    tf_refuse(node, "assigning variable \"%s\" inside a loop or branch is not supported",
              variable->name);
  } else if (!type_compatible(&old->type, &value->type)) {
    tf_refuse(node, "changing variable \"%s\" from %s to %s is not supported", variable->name,
              type_text(&old->type).text, type_text(&value->type).text);
  } else {
    importer->found_state |= !variable->is_state;
    map_set(&importer->model->assigned, variable->name, importer->model);
    variable->value = value;
  }
}

static Value *build_random(TfNode *node, DType dtype, bool normal, Value *shape) {
  uint64_t seed = (uint64_t)tf_int(node, "seed", 0) << 32 ^ (uint64_t)tf_int(node, "seed2", 0);
  return BUILD(node->builder, OP_RANDOM, (&(RandomAttributes){dtype, normal, (int64_t)seed}),
               shape);
}

static void import_random(TfNode *node) {
  node->outputs[0] =
      build_random(node, tf_type(node, "dtype", DTYPE_NONE), node->variant, node->inputs[0]);
}

static void import_random_integers(TfNode *node) {
  Builder *builder = node->builder;
  Value *lowest = node->inputs[1];
  Value *span =
      build_cast(builder, build_binary(builder, OP_SUB, node->inputs[2], lowest), DTYPE_F64);
  Value *offsets =
      build_binary(builder, OP_MUL, build_random(node, DTYPE_F64, false, node->inputs[0]), span);
  node->outputs[0] =
      build_binary(builder, OP_ADD, build_cast(builder, offsets, lowest->type.dtype), lowest);
}

static void import_multinomial(TfNode *node) {
  Builder *builder = node->builder;
  Value *logits = build_cast(builder, node->inputs[0], DTYPE_F64);
  Value *shape = build_multinomial_shape(builder, logits, node->inputs[1]);
  Value *classes = build_multinomial(builder, logits, build_random(node, DTYPE_F64, false, shape));
  node->outputs[0] = build_cast(builder, classes, tf_type(node, "output_dtype", DTYPE_I64));
}

const TfOperator tf_sources_operators[] = {
    {"Assign", import_assign, 2, OP_IDENTITY, TF_EDGES | TF_ASSIGNS},
    {"AssignAdd", import_assign, 2, OP_ADD, TF_EDGES | TF_ASSIGNS},
    {"AssignAddVariableOp", import_assign, 2, OP_ADD, TF_EDGES | TF_ASSIGNS},
    {"AssignSub", import_assign, 2, OP_SUB, TF_EDGES | TF_ASSIGNS},
    {"AssignSubVariableOp", import_assign, 2, OP_SUB, TF_EDGES | TF_ASSIGNS},
    {"AssignVariableOp", import_assign, 2, OP_IDENTITY, TF_EDGES | TF_ASSIGNS},
    {"Const", import_constant, 0},
    {"Multinomial", import_multinomial, 2},
    {"Placeholder", import_placeholder, 0},
    {"PlaceholderV2", import_placeholder, 0},
    {"PlaceholderWithDefault", import_default, 1, 0, TF_EDGES},
    {"RandomStandardNormal", import_random, 1, true},
    {"RandomUniform", import_random, 1, false},
    {"RandomUniformInt", import_random_integers, 3},
    {"ReadVariableOp", import_read, 1, 0, TF_EDGES | TF_READS},
    {"ResourceGather", import_resource_gather, 2, 0, TF_EDGES | TF_READS},
    {"ResourceGatherNd", import_resource_gather_nd, 2, 0, TF_EDGES | TF_READS},
    {"VarHandleOp", import_variable, 0, false},
    {"Variable", import_variable, 0, true},
    {"VariableShape", import_variable_shape, 1, 0, TF_EDGES},
    {"VariableV2", import_variable, 0, true},
    {0},
};
