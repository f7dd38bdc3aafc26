// Runs one node as a step, in the way the binder would, and compares it with the interpreter.
#include "codegen/codegen.h"
#include "interp/fold.h"
#include "interp/interpreter.h"
#include "ir/packing.h"
#include "tests/kernels/buffers.h"
#include "tests/kernels/harness.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define THREADS 3

#if defined(GENERIC_AS_AVX512) && defined(WITHOUT_AVX512)
#define IMITATED_FEATURES (FEATURE_BF16 | FEATURE_TILES)
#else
#define IMITATED_FEATURES 0
#endif

typedef struct {
  Trial *trial;
  const Node *node;
  Expectation expectation;
  Tensor **expected;
  Tensor **first;  // the results of this instruction set's first run
  int overwritten; // the operand that shares the first result's memory, or -1
  Step step;
} Check;

static Status interpret(Check *check) {
  const Node *node = check->node;
  Arena *arena = check->trial->arena;
  Tensor **operands = ARENA_ARRAY(arena, Tensor *, (size_t)node->operand_count);
  for (int i = 0; i < node->operand_count; i++) {
    Value *operand = node->operands[i];
    if (operand && operand->node && !fold_node_always(operand->node, &operand))
      return status_error("operand %d is neither an input nor a constant", i);
    operands[i] = operand ? trial_tensor(check->trial, operand) : NULL;
  }
  check->expected = ARENA_ARRAY(arena, Tensor *, (size_t)node->result_count);
  return interpreter_evaluate(interpreter_create(arena, check->trial->module), node, operands,
                              check->expected);
}

// Consumes the outcome of a run, and succeeds if it is the expected one.
static Status expect_outcome(const Check *check, Status outcome) {
  const char *error = check->expectation.error;
  if (!error)
    return outcome;
  if (!outcome || !strstr(status_message(outcome), error))
    return status_join(status_error("should fail with \"%s\"", error), outcome);
  status_free(outcome);
  return STATUS_OK;
}

// Packs the weights, and moves every constant next to a guard page.
static Status place_constants(Trial *trial) {
  TRY(codegen_choose_packings(trial->module, &trial->options, NULL));
  for (int i = 0; i < trial->module->constants.count; i++) {
    Tensor *tensor = trial->module->constants.items[i]->constant;
    size_t size = type_bytes(&tensor->type);
    if (tensor->packing)
      TRY(packing_size(tensor->packing, &tensor->type, &size));
    void *memory = guarded_memory(trial->arena, size, true);
    if (!tensor->data)
      codegen_pack(tensor, memory, trial->arena);
    else if (size)
      memcpy(memory, tensor->data, size);
    tensor->data = memory;
  }
  return STATUS_OK;
}

static bool is_fixed(const Check *check, int operand) {
  return check->node->operands[operand]->constant || op_reads_shape_from(check->node->op, operand);
}

static View *dense_view(Arena *arena, const Type *type) {
  View *view = ARENA_NEW(arena, View);
  view->type = *type;
  type_strides(type, view->strides);
  return view;
}

static Status create_step(Check *check) {
  const Node *node = check->node;
  Arena *arena = check->trial->arena;
  Fact *facts = ARENA_ARRAY(arena, Fact, (size_t)node->operand_count);
  Inference *inference = ARENA_NEW(arena, Inference);
  *inference = (Inference){node, facts, ARENA_ARRAY(arena, Type, (size_t)node->result_count)};
  check->step = (Step){.node = node,
                       .operands = ARENA_ARRAY(arena, View *, (size_t)node->operand_count),
                       .results = ARENA_ARRAY(arena, View *, (size_t)node->result_count),
                       .inference = inference};
  for (int i = 0; i < node->operand_count; i++) {
    if (!node->operands[i])
      continue;
    const Tensor *tensor = trial_tensor(check->trial, node->operands[i]);
    View *view = check->step.operands[i] = dense_view(arena, &tensor->type);
    view->data = is_fixed(check, i) ? tensor->data : NULL;
    view->packing = tensor->packing;
    facts[i] = (Fact){&tensor->type, tensor->packing ? NULL : view->data};
  }
  TRY(inference_run(inference));
  for (int i = 0; i < node->result_count; i++)
    check->step.results[i] = dense_view(arena, &inference->results[i]);
  return STATUS_OK;
}

static Status choose_kind(Check *check) {
  const StepKind *forced = check->expectation.forced;
  const StepKind *kind = check->step.kind = forced ? forced : step_kind_for(&check->step);
  const char *found = kind ? kind->name : "no kind";
  const char *wanted = check->expectation.kind ? check->expectation.kind : "no kind";
  if (!forced && strcmp(found, wanted) != 0)
    return status_error("%s took the node, instead of %s", found, wanted);
  return STATUS_OK;
}

static Layout operand_layout(const Step *step, int operand) {
  return step->kind->operand_layouts[min_int(operand, STEP_LAYOUTS - 1)];
}

static void choose_strides(Check *check) {
  Trial *trial = check->trial;
  const Step *step = &check->step;
  for (int i = 0; i < check->node->result_count; i++)
    view_choose_strides(step->results[i], step->kind->result_layout, 0, &trial->seed);
  check->overwritten = -1;
  for (int i = 0; i < check->node->operand_count; i++) {
    View *view = step->operands[i];
    if (!view || is_fixed(check, i))
      continue;
    const View *result = step->results[0];
    if (check->overwritten < 0 && i < 32 && step->kind->overwrites & BIT(i) &&
        type_compatible(&view->type, &result->type) &&
        view_has_layout(result, operand_layout(step, i)) && pick(trial, 0, 1)) {
      memcpy(view->strides, result->strides, sizeof view->strides);
      check->overwritten = i;
    } else {
      unsigned repeated = trial->inputs.items[check->node->operands[i]->index].repeated_axes;
      view_choose_strides(view, operand_layout(step, i), repeated, &trial->seed);
    }
  }
}

static Status bind_step(Check *check, const Machine *machine) {
  Step *step = &check->step;
  for (int i = 0; i < check->node->operand_count; i++)
    if (step->operands[i] && !is_fixed(check, i))
      step->operands[i]->data = NULL;
  for (int i = 0; i < check->node->result_count; i++)
    step->results[i]->data = NULL;
  step->state = arena_array(check->trial->arena, 1, step->kind->state_size);
  step->scratch_size = step->private_size = 0;
  step->variant = NULL;
  step->kind->bind(step, machine, check->trial->arena);
  const char *variant = step->variant ? step->variant : "";
  const char *wanted = check->expectation.variant;
  if (machine->threads > 1 && check->expectation.shared_variant)
    wanted = check->expectation.shared_variant;
  if (wanted && !strstr(variant, wanted))
    return status_error("the variant is \"%s\", not \"%s\"", variant, wanted);
  return STATUS_OK;
}

static void place_views(Check *check, Arena *arena, bool at_end) {
  const Step *step = &check->step;
  for (int i = 0; i < check->node->result_count; i++)
    step->results[i]->data = guarded_memory(arena, view_extent(step->results[i]), at_end);
  for (int i = 0; i < check->node->operand_count; i++) {
    View *view = step->operands[i];
    if (!view || is_fixed(check, i))
      continue;
    view->data = i == check->overwritten ? step->results[0]->data
                                         : guarded_memory(arena, view_extent(view), at_end);
    view_write(view, trial_tensor(check->trial, check->node->operands[i])->data);
  }
}

static double largest_finite(const Tensor *tensor) {
  double largest = 0;
  for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
    double magnitude = fabs(tensor_get(tensor, i));
    largest = isfinite(magnitude) && magnitude > largest ? magnitude : largest;
  }
  return largest;
}

static Status compare(const Expectation *expectation, const Tensor *found, const Tensor *expected) {
  if (memcmp(found->data, expected->data, type_bytes(&found->type)) == 0)
    return STATUS_OK;
  if (dtype_class(found->type.dtype) == CLASS_NONE)
    return status_error("differs from the interpreter's");
  double slack = expectation->absolute + expectation->tolerance * largest_finite(expected);
  bool is_float = dtype_is_float(found->type.dtype);
  for (int64_t i = 0, count = tensor_count(found); i < count; i++) {
    double value = tensor_get(found, i);
    double wanted = tensor_get(expected, i);
    double allowed = slack + expectation->relative * fabs(wanted);
    bool same = is_float ? value == wanted || (isnan(value) && isnan(wanted))
                         : tensor_get_int(found, i) == tensor_get_int(expected, i);
    if (!same && !(allowed > 0 && isfinite(wanted) && fabs(value - wanted) <= allowed))
      return status_error("element %" PRId64 " is %.9g, not %.9g (within %.3g)", i, value, wanted,
                          allowed);
  }
  return STATUS_OK;
}

static Status check_result(Check *check, int index) {
  const View *view = check->step.results[index];
  Tensor *found = tensor_create(check->trial->arena, &view->type);
  view_read(view, found->data);
  if (!view_gaps_are_intact(view))
    return status_error("the gaps between its elements were written to");
  if (!check->first[index]) {
    check->first[index] = found;
    return compare(&check->expectation, found, check->expected[index]);
  }
  if (memcmp(found->data, check->first[index]->data, type_bytes(&view->type)) != 0)
    return status_join(status_error("its bits differ from those on one thread"),
                       compare(&(Expectation){0}, found, check->first[index]));
  return STATUS_OK;
}

static Status check_operands_are_unchanged(const Check *check, Arena *arena) {
  for (int i = 0; i < check->node->operand_count; i++) {
    const View *view = check->step.operands[i];
    if (!view || is_fixed(check, i) || i == check->overwritten)
      continue;
    const Tensor *original = trial_tensor(check->trial, check->node->operands[i]);
    Tensor *found = tensor_create(arena, &view->type);
    view_read(view, found->data);
    if (memcmp(found->data, original->data, type_bytes(&view->type)) != 0 ||
        !view_gaps_are_intact(view))
      return status_error("operand %d was written to", i);
  }
  return STATUS_OK;
}

static Status run_step(Check *check, Pool *pool, bool at_end) {
  const Step *step = &check->step;
  Arena *arena = arena_create(check->trial->arena);
  place_views(check, arena, at_end);
  size_t scratch_size = (size_t)round_up((int64_t)step->scratch_size, BLOCK_ALIGNMENT);
  size_t private_size = (size_t)round_up((int64_t)step->private_size, BLOCK_ALIGNMENT);
  StepContext context = {pool, guarded_memory(arena, scratch_size, at_end),
                         guarded_memory(arena, private_size * (size_t)pool_threads(pool), at_end),
                         private_size, &(uint64_t){0}};
  TRY(expect_outcome(check, step->kind->run(step, &context)));
  TRY(check_operands_are_unchanged(check, arena));
  for (int i = 0; i < check->node->result_count && !check->expectation.error; i++)
    TRY(status_wrap(check_result(check, i), "result %d", i));
  arena_destroy(arena);
  return STATUS_OK;
}

static Status check_machine(Check *check, Machine machine) {
  static Pool *pool;
  if (!pool)
    TRY(pool_create(THREADS, &pool));
  check->first = ARENA_ARRAY(check->trial->arena, Tensor *, (size_t)check->node->result_count);
  choose_strides(check);
  TRY(bind_step(check, &machine));
  TRY(run_step(check, NULL, true));
  machine.threads = THREADS;
  TRY(bind_step(check, &machine));
  TRY(status_wrap(run_step(check, pool, true), "%d threads", THREADS));
  // A step runs again without being bound again, and alone if the pool is busy.
  return status_wrap(run_step(check, NULL, false), "bound for %d threads, run on one", THREADS);
}

static Machine with_older_set(Machine machine, bool is_half) {
  machine.isa = machine.isa == ISA_AVX512 ? ISA_AVX2 : ISA_GENERIC;
  machine.features = is_half && machine.isa == ISA_GENERIC ? IMITATED_FEATURES : 0;
  return machine;
}

static Status check_node(Check *check) {
  TRY(status_wrap(expect_outcome(check, interpret(check)), "interpreter"));
  TRY(place_constants(check->trial));
  TRY(create_step(check));
  bool empty = true;
  for (int i = 0; i < check->node->result_count; i++)
    empty = empty && type_count(&check->step.results[i]->type) == 0;
  if (empty)
    return STATUS_OK;
  TRY(choose_kind(check));
  Machine machine;
  TRY(machine_detect(&machine));
  Precision precision = check->trial->options.precision;
  bool is_half = precision == PRECISION_FP16 || precision == PRECISION_BF16;
  // A feature that the step cannot use would only repeat a run.
  if (is_half)
    machine.features &= precision == PRECISION_FP16 ? FEATURE_FP16 : FEATURE_BF16 | FEATURE_TILES;
  else
    machine.features &= ~(unsigned)(FEATURE_FP16 | FEATURE_BF16);
  while (check->step.kind) {
    TRY(status_wrap(check_machine(check, machine), "%s, features %u", isa_name(machine.isa),
                    machine.features));
    if (machine.isa == ISA_BASELINE && !machine.features)
      break;
    if (machine.features) // drop the newest
      machine.features &= ~BIT(31 - __builtin_clz(machine.features));
    else
      machine = with_older_set(machine, is_half);
  }
  return STATUS_OK;
}

static const char *describe(const Check *check) {
  Arena *arena = check->trial->arena;
  const char *text = op_name(check->node->op);
  for (int i = 0; i < check->node->operand_count; i++)
    if (check->node->operands[i])
      text = arena_format(arena, "%s %s", text, type_text(&check->node->operands[i]->type).text);
  return arena_format(arena, "%s -> %s", text, type_text(&check->node->results[0]->type).text);
}

void trial_check(Trial *trial, const Value *result, Expectation expectation) {
  trial->checked = true;
  if (trial->builder->error || trial->failure)
    return;
  if (!result->node) {
    trial->failure = status_error("the value to check is not the result of a node");
    return;
  }
  Check check = {trial, result->node, expectation};
  Status status = check_node(&check);
  trial->failure = status ? status_wrap(status, "%s", describe(&check)) : STATUS_OK;
}
