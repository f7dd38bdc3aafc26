// Measures ranges by running the float model, with the least and greatest element of each value and
// its means as further outputs.
#include "codegen/driver/loading.h"
#include "codegen/driver/network.h"
#include "passes/common/rewrite.h"
#include "runtime/session.h"

#include <math.h>

enum { PROBE_LOW, PROBE_HIGH, PROBE_MEANS, PROBES };

static Value *build_probe(Builder *builder, Value *value, int probe) {
  if (probe != PROBE_MEANS)
    return BUILD(builder, OP_REDUCE,
                 &(ReduceAttributes){probe == PROBE_LOW ? REDUCE_MIN : REDUCE_MAX}, value);
  int64_t axes[MAX_RANK];
  int count = 0;
  for (; count < value->type.rank - 1; count++)
    axes[count] = count;
  return BUILD(builder, OP_REDUCE, &(ReduceAttributes){REDUCE_MEAN}, value,
               count ? build_ints(builder, (Ints){axes, count}) : NULL);
}

// One sample's share. A value may be empty in some samples.
static void add_means(Range *range, const Tensor *means, int samples) {
  for (int64_t i = 0; range->means && i < tensor_count(means); i++)
    range->means[i] += isfinite(tensor_get(means, i)) ? tensor_get(means, i) / samples : 0;
}

static Status load_probed(Arena *arena, Module *module, Value *const *values, int count,
                          aclc_model **model) {
  Graph *graph = module->graph;
  int outputs = module->outputs.count;
  Value **results = ARENA_ARRAY(arena, Value *, (size_t)(outputs + PROBES * count));
  for (int i = 0; i < PROBES * count; i++) {
    Value *value = values[i / PROBES];
    Builder builder = builder_before(value->node ? value->node->next : graph->first, NULL);
    Value *probe = build_probe(&builder, value, i % PROBES);
    TRY(builder_finish(&builder));
    module_add_output(module, arena_format(module->arena, "calibration probe %d", i), probe);
  }
  Status status = load_module_in(arena, module, model);
  for (int i = 0; i < module->outputs.count; i++)
    results[i] = graph->yield->operands[i];
  graph_set_results(graph, results, outputs);
  module->outputs.count = outputs;
  for (int i = 0; i < PROBES * count; i++)
    node_remove(results[outputs + i]->node);
  return status;
}

static Status measure_in(Arena *arena, const Samples *samples, Module *module, Value *const *values,
                         int count, Range *ranges) {
  aclc_model *model = NULL;
  aclc_session *session = NULL;
  TRY(load_probed(arena, module, values, count, &model));
  TRY(session_create_in(arena, model, NULL, &session));
  for (int sample = 0; sample < samples->count; sample++) {
    TRY(samples->run(samples->context, sample, model, session));
    Tensor *const *probes = session->outputs + module->outputs.count;
    for (int i = 0; i < count; i++, probes += PROBES) {
      ranges[i].low = fmin(ranges[i].low, tensor_get(probes[PROBE_LOW], 0));
      ranges[i].high = fmax(ranges[i].high, tensor_get(probes[PROBE_HIGH], 0));
      add_means(&ranges[i], probes[PROBE_MEANS], samples->count);
      if (isnan(tensor_get(probes[PROBE_LOW], 0)) || !isfinite(ranges[i].high - ranges[i].low)) {
        Status cause = status_error("a value is not finite on calibration sample %d", sample + 1);
        return values[i]->node ? node_error(values[i]->node, cause) : cause;
      }
    }
  }
  return STATUS_OK;
}

static Status measure(const Calibration *calibration, Module *module, Value *const *values,
                      int count, Range *ranges) {
  Arena *arena = arena_create(module->arena);
  Status status = measure_in(arena, (const Samples *)calibration, module, values, count, ranges);
  arena_destroy(arena);
  return status;
}

aclc_error *aclc_network_calibrate(aclc_network *network, aclc_sample_runner run, void *context,
                                   int count) {
  if (network->options->pass.precision != PRECISION_INT8)
    return status_error("calibration needs --precision int8");
  if (network->stage > STAGE_IMPORTED)
    return status_error("the network is compiled already");
  if (count < 1)
    return status_error("calibration needs at least one sample");
  network->samples = (Samples){{measure}, run, context, count};
  return NULL;
}
