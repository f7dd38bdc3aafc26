// Runs the imported graph in the interpreter beside the compiled one.
//
// The compiled model keeps few of the source's tensors, and exposing them all would undo the very
// fusions under test. So when an output departs, the search bisects: each trial compiles the source
// again with just the tensors that are live at one cut as extra outputs.
#include "codegen/driver/compare.h"
#include "codegen/driver/loading.h"
#include "codegen/driver/network.h"
#include "passes/common/query.h"
#include "runtime/device.h"
#include "runtime/model_file.h"
#include "runtime/session.h"

#include <math.h>

typedef struct {
  aclc_network *network;
  const aclc_tensor *inputs;
  double *largest_error;
  double tolerance;
  Arena *arena;
  aclc_model *reference;
  aclc_session *interpreted;
  // By the id of a value in the source. Every reading of it gives the same ids.
  Tensor **expected;
} Verification;

typedef struct {
  const Value *value; // of the reference; NULL if nothing departs
  const char *name;
  Difference difference;
} Departure;

static Status set_inputs(const Verification *verification, aclc_session *session) {
  for (int i = 0; i < aclc_model_input_count(verification->reference); i++)
    if (verification->inputs[i].dtype)
      TRY(aclc_session_set_input(session, i, &verification->inputs[i]));
  return STATUS_OK;
}

static Status run_compiled(const Verification *verification, Arena *arena, const Module *module,
                           aclc_session **session) {
  aclc_model *model = NULL;
  TRY(load_module_in(arena, module, &model));
  TRY(session_create_in(arena, model, NULL, session));
  TRY(set_inputs(verification, *session));
  TRY(status_wrap(aclc_session_run(*session), "the compiled model fails where the source runs"));
  for (int i = 0; i < module->outputs.count; i++)
    TRY(device_fetch((*session)->device, (*session)->outputs[i]));
  return STATUS_OK;
}

static void keep_tensor(void *context, const Value *value, const Tensor *tensor) {
  Verification *verification = context;
  if (value->name && !value->node->graph->owner && type_is_tensor(&tensor->type))
    verification->expected[value->id] =
        tensor_copy(verification->arena, &tensor->type, tensor->data);
}

static Status run_reference(Verification *verification, bool keep_all) {
  aclc_session_options options = {.threads = 1, .interpret = true};
  TRY(session_create_in(verification->arena, verification->reference, &options,
                        &verification->interpreted));
  verification->interpreted->interpreter->observe = keep_all ? keep_tensor : NULL;
  verification->interpreted->interpreter->context = verification;
  TRY(set_inputs(verification, verification->interpreted));
  return aclc_session_run(verification->interpreted);
}

// The kept tensors that the first `cut` nodes define, and later ones use. In order.
static Values live_at(const Verification *verification, Arena *arena, const Module *module,
                      int cut) {
  bool *before = ARENA_ARRAY(arena, bool, (size_t)module->node_count);
  const Node *node = module->graph->first;
  for (int i = 0; i < cut; i++, node = node->next)
    before[node->id] = true;
  Values live = {0};
  for (node = module->graph->first; before[node->id]; node = node->next) {
    for (int i = 0; i < node->result_count; i++) {
      bool used_later = false;
      FOR_EACH_USE(use, node->results[i])
        used_later = used_later || !before[node_ancestor_in(use->node, module->graph)->id];
      if (used_later && verification->expected[node->results[i]->id])
        ARRAY_PUSH(arena, &live, node->results[i]);
    }
  }
  return live;
}

static Status create_trial(const Verification *verification, Arena *arena, aclc_network **trial) {
  *trial = network_create(arena, verification->network->options);
  (*trial)->is_trial = true;
  (*trial)->samples = verification->network->samples;
  return model_file_read((*trial)->module, verification->network->source, false, &(int){0});
}

// The source tensor that a product reads, if it was kept.
static Value *layer_input(const Verification *verification, const Node *node) {
  if (!is_linear(node))
    return NULL;
  Value *value = node->operands[LINEAR_INPUT];
  if (!value->name && value_producer(value, OP_TRANSPOSE))
    value = value->node->operands[0];
  return verification->expected[value->id] ? value : NULL;
}

// Lists the error that has built up where each product starts. Those tensors survive fusion.
static Status report_layers(const Verification *verification, Arena *arena, FILE *stream) {
  aclc_network *trial = NULL;
  TRY(create_trial(verification, arena, &trial));
  int first = trial->module->outputs.count;
  ARRAY(Port) layers = {0};
  ARRAY(const Tensor *) expected = {0};
  FOR_EACH_NODE(node, trial->module->graph) {
    Value *value = layer_input(verification, node);
    if (!value)
      continue;
    module_add_output(trial->module, arena_format(arena, "layer input %d", layers.count), value);
    ARRAY_PUSH(arena, &layers, (Port){node->origin.name ? node->origin.name : value->name});
    ARRAY_PUSH(arena, &expected, verification->expected[value->id]);
  }
  TRY(network_advance(trial, STAGE_PACKED));
  aclc_session *session = NULL;
  TRY(run_compiled(verification, arena, trial->module, &session));
  fprintf(stream, "relative L2 error of the input of each layer:\n");
  for (int i = 0; i < layers.count; i++)
    fprintf(stream, "%10.2e  %s\n",
            tensors_compare(session->outputs[first + i], expected.items[i], 1).error,
            layers.items[i].name);
  return STATUS_OK;
}

// Leaves `departure` alone if all is well at the cut.
static Status try_cut(const Verification *verification, Arena *arena, int cut,
                      Departure *departure) {
  aclc_network *trial = NULL;
  TRY(create_trial(verification, arena, &trial));
  int first = trial->module->outputs.count;
  Values exposed = live_at(verification, arena, trial->module, cut);
  for (int i = 0; i < exposed.count; i++)
    module_add_output(trial->module, exposed.items[i]->name, exposed.items[i]);
  TRY(network_advance(trial, STAGE_PACKED));
  aclc_session *session = NULL;
  TRY(run_compiled(verification, arena, trial->module, &session));
  Values live = live_at(verification, arena, verification->reference->module, cut);
  for (int i = live.count - 1; i >= 0; i--) {
    const Value *value = live.items[i];
    Difference difference = tensors_compare(
        session->outputs[first + i], verification->expected[value->id], verification->tolerance);
    if (difference.departs)
      *departure = (Departure){value, value->name, difference};
  }
  return STATUS_OK;
}

static Status find_first(Verification *verification, Departure *departure) {
  const Module *source = verification->reference->module;
  TRY(run_reference(verification, true));
  ARRAY(int) cuts = {0}; // after each node that gives a source tensor
  int position = 0;
  FOR_EACH_NODE(node, source->graph) {
    bool named = false;
    for (int i = 0; i < node->result_count; i++)
      named = named || node->results[i]->name;
    position++;
    if (named)
      ARRAY_PUSH(verification->arena, &cuts, position);
  }
  for (int low = 0, high = cuts.count; low < high;) {
    int middle = low + (high - low) / 2;
    Departure found = {0};
    Arena *arena = arena_create(verification->arena);
    TRY(try_cut(verification, arena, cuts.items[middle], &found));
    arena_destroy(arena);
    if (found.value) {
      *departure = found;
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return STATUS_OK;
}

static Status compare_outputs(const Verification *verification, Arena *arena,
                              Departure *departure) {
  const Module *source = verification->reference->module;
  aclc_session *session = NULL;
  TRY(run_compiled(verification, arena, verification->network->module, &session));
  for (int i = source->outputs.count - 1; i >= 0; i--) {
    Difference difference = tensors_compare(
        session->outputs[i], verification->interpreted->outputs[i], verification->tolerance);
    if (difference.error > *verification->largest_error)
      *verification->largest_error = difference.error;
    if (difference.departs)
      *departure =
          (Departure){source->graph->yield->operands[i], source->outputs.items[i].name, difference};
  }
  return STATUS_OK;
}

// The interpreter rounds every result of a narrow type, and compiled code only some.
static double usual_tolerance(const Graph *source, const PassOptions *options) {
  static const double lowered[] = {[PRECISION_FP16] = 1e-2,
                                   [PRECISION_BF16] = 5e-2,
                                   [PRECISION_W8] = 0.1,
                                   [PRECISION_INT8] = 0.25};
  double tolerance = fmax(options->math == MATH_FAST ? 1e-2 : 1e-4, lowered[options->precision]);
  FOR_EACH_NODE(node, source) {
    DType dtype = node->result_count ? node->results[0]->type.dtype : DTYPE_NONE;
    if (dtype == DTYPE_F16 || dtype == DTYPE_BF16)
      tolerance = fmax(tolerance, lowered[dtype == DTYPE_F16 ? PRECISION_FP16 : PRECISION_BF16]);
  }
  return tolerance;
}

static Status verify(Verification *verification) {
  aclc_network *network = verification->network;
  TRY(load_bytes_in(verification->arena, network->source, &verification->reference));
  const aclc_options *options = network->options;
  verification->tolerance =
      options->tolerance > 0
          ? options->tolerance
          : usual_tolerance(verification->reference->module->graph, &options->pass);
  size_t values = (size_t)verification->reference->module->value_count;
  verification->expected = ARENA_ARRAY(verification->arena, Tensor *, values);
  FILE *stream = network->options->dump_stream;
  bool lists_layers = stream && network->options->pass.precision > PRECISION_FP32;
  TRY(run_reference(verification, lists_layers));
  Departure output = {0};
  Arena *arena = arena_create(verification->arena);
  if (lists_layers)
    TRY(report_layers(verification, arena, stream));
  TRY(compare_outputs(verification, arena, &output));
  arena_destroy(arena);
  if (!output.value)
    return STATUS_OK;
  Status outcome = status_error(
      "output \"%s\" departs from the source by %.3g (relative L2); the tolerance is %g",
      output.name, output.difference.error, verification->tolerance);
  Departure first = output;
  Status failure = find_first(verification, &first);
  if (failure)
    return status_join(outcome, failure);
  Status cause = status_error("\"%s\" is the first tensor that departs, by %.3g", first.name,
                              first.difference.error);
  return status_join(outcome, first.value->node ? node_error(first.value->node, cause) : cause);
}

static Status verify_guarded(void *context) {
  Verification *verification = context;
  aclc_network *network = verification->network;
  if (!network->options->verify)
    return status_error("a network can be verified only if the option \"verify\" is set");
  TRY(network_name_file(network, network_advance(network, STAGE_PACKED)));
  verification->arena = arena_create(network->arena);
  return network_name_file(network, verify(verification));
}

aclc_error *aclc_network_verify(aclc_network *network, const aclc_tensor *inputs,
                                double *largest_error) {
  Verification verification = {network, inputs, largest_error};
  *largest_error = 0;
  Status status = driver_guard(verify_guarded, &verification);
  arena_destroy(verification.arena);
  return status;
}
