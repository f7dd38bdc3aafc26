// Lists a session's steps, for schedules and profiles.
#include "runtime/report.h"

#include "ir/packing.h"
#include "runtime/session.h"

#include <math.h>

typedef struct {
  const aclc_session *session;
  Arena *arena;
  ARRAY(aclc_step) steps;
  ARRAY(double) constant_bytes;
} Report;

static aclc_step describe(const Node *node, const char *kernel, const Timing *timing) {
  const char *name = node->origin.name;
  if (!name && node->result_count)
    name = node->results[0]->name;
  return (aclc_step){.name = name ? name : "",
                     .op = op_name(node->op),
                     .kernel = kernel,
                     .detail = "",
                     .calls = timing->calls,
                     .total_ms = timing->total * 1e3,
                     .min_ms = timing->shortest * 1e3,
                     .start_ms = timing->start * 1e3,
                     .last_ms = timing->last * 1e3};
}

static double view_bytes(const View *view) {
  size_t bytes = type_bytes(&view->type);
  if (view->packing)
    status_free(packing_size(view->packing, &view->type, &bytes));
  return (double)bytes;
}

// A lookup reads no more of its table than it writes.
static double bytes_read(const Task *task, int operand) {
  const Step *step = &task->step;
  double bytes = view_bytes(step->operands[operand]);
  return operand == 0 && step->node->op == OP_GATHER ? fmin(bytes, view_bytes(step->results[0]))
                                                     : bytes;
}

static void count_bytes(Report *report, aclc_step *step, const Task *task) {
  const Node *node = task->step.node;
  double constant = 0;
  for (int i = 0; i < task->operand_count; i++) {
    double bytes = task->step.operands[i] ? bytes_read(task, i) : 0;
    step->bytes += bytes;
    if (i < node->operand_count && node->operands[i] && node->operands[i]->constant)
      constant += bytes;
  }
  for (int i = 0; i < task->result_count; i++)
    step->bytes += task->step.results[i] ? view_bytes(task->step.results[i]) : 0;
  ARRAY_PUSH(report->arena, &report->constant_bytes, constant);
}

static void add_views(Report *report, aclc_step *step, View *const *views, int count) {
  enum { MOST_SHOWN = 6 };
  for (int i = 0; i < count; i++) {
    if (views[i] && i <= MOST_SHOWN)
      step->detail = arena_format(report->arena, "%s%s%s", step->detail, *step->detail ? " " : "",
                                  i < MOST_SHOWN ? type_text(&views[i]->type).text : "...");
  }
}

static void add_task(Report *report, const Task *task) {
  const Step *bound = &task->step;
  aclc_step step = describe(bound->node, bound->kind ? bound->kind->name : "interp", &task->timing);
  step.flops = bound->flops;
  count_bytes(report, &step, task);
  step.detail = bound->variant ? bound->variant : "";
  add_views(report, &step, bound->operands, task->operand_count);
  step.detail = arena_format(report->arena, "%s ->", step.detail);
  add_views(report, &step, bound->results, task->result_count);
  if (task->once)
    step.detail = arena_format(report->arena, "%s, once for each shape", step.detail);
  ARRAY_PUSH(report->arena, &report->steps, step);
}

static void add_graph(Report *report, const Graph *graph);

static void add_interpreted(Report *report, const Node *node) {
  const Executor *executor = report->session->executor;
  bool timed = executor && executor->dynamic_timings;
  ARRAY_PUSH(report->arena, &report->steps,
             describe(node, node->region_count ? "control" : "interp",
                      timed ? &executor->dynamic_timings[node->id] : &(Timing){0}));
  ARRAY_PUSH(report->arena, &report->constant_bytes, 0);
  for (int i = 0; i < node->region_count; i++)
    add_graph(report, node->regions[i]);
}

static void add_graph(Report *report, const Graph *graph) {
  const Executor *executor = report->session->executor;
  if (!executor) {
    FOR_EACH_NODE(node, graph)
      add_interpreted(report, node);
    return;
  }
  const Segments *segments = &executor->partition.graphs[graph->yield->id];
  for (int i = 0; i < segments->count; i++) {
    const Node *first = segments->items[i].first;
    const Binding *binding = &executor->bindings[first->id];
    if (segments->items[i].dynamic)
      add_interpreted(report, first);
    for (int task = 0; binding->valid && task < binding->tasks.count; task++)
      add_task(report, binding->tasks.items[task]);
  }
}

static Status make_report(void *context) {
  Report *report = context;
  arena_reset(report->arena);
  add_graph(report, report->session->model->module->graph);
  return STATUS_OK;
}

Status report_steps(aclc_session *session, const aclc_step **steps, const double **constant_bytes,
                    int *count) {
  Report report = {.session = session, .arena = session->report};
  Status status = arena_guard(make_report, &report);
  *steps = report.steps.items;
  *constant_bytes = report.constant_bytes.items;
  *count = status ? 0 : report.steps.count;
  return status;
}

aclc_error *aclc_session_steps(aclc_session *session, const aclc_step **steps, int *count) {
  const double *constant_bytes = NULL;
  return report_steps(session, steps, &constant_bytes, count);
}
