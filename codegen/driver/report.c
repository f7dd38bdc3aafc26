#include "codegen/driver/report.h"

#include "codegen/driver/schedule.h"
#include "codegen/pictures/label.h"
#include "codegen/pictures/svg.h"
#include "runtime/session.h"

#include <string.h>

typedef struct {
  const char *step;
  int total; // a fusion counts as one node
  int counts[OP_COUNT];
  uint64_t fingerprint; // differs if any node does
} Census;

struct History {
  Bytes first_picture;
  ARRAY(Census) steps;
};

static const char style[] =
    ":root{color-scheme:light dark;--line:#8885;--faint:#8881}\n"
    "body{font:15px/1.45 system-ui,sans-serif;margin:0 auto;padding:1em 2em;max-width:1500px}\n"
    "h1{margin:.3em 0;overflow-wrap:anywhere}h2{margin:1.5em 0 .4em}nav a{margin-right:1em}\n"
    ".figures{display:flex;flex-wrap:wrap;gap:1em;margin:1em 0}\n"
    ".figures div{background:var(--faint);border-radius:8px;padding:.5em 1.2em}\n"
    ".figures b{display:block;font-size:1.5em}\n"
    "table{border-collapse:collapse;width:100%;font-size:14px}\n"
    "td,th{text-align:left;vertical-align:top;padding:.2em .8em .2em 0;"
    "border-bottom:1px solid var(--line)}\n"
    "td:last-child{overflow-wrap:anywhere}td:first-child,.number,ins,del{white-space:nowrap}\n"
    ".number{text-align:right}.idle{opacity:.5}\n"
    "ins,del{text-decoration:none;margin-right:.6em}ins{color:#1a8f4c}del{color:#d0453a}\n"
    ".pair{display:grid;grid-template-columns:1fr 1fr;gap:1em}.pair>div{min-width:0}\n"
    ".pane{overflow:auto;max-height:80vh;border:1px solid var(--line);border-radius:8px;"
    "padding:1em}\n"
    "path{fill:none;stroke:#888}text{font-size:11px;text-anchor:middle;fill:#111}\n"
    "text:first-of-type{font-weight:600}\n"
    "rect{fill:var(--fill);stroke:#0005}g:hover rect{stroke:#e60;stroke-width:2}\n"
    ".memory{border:solid var(--line);border-width:0 0 1px 1px}.memory rect{stroke-width:.4}\n"
    ".key span{background:var(--fill);color:#111;border-radius:4px;padding:.1em .6em}\n"
    ".product{--fill:#a9cdf5}.recurrent{--fill:#d3baf2}.elementwise{--fill:#b8e6c1}\n"
    ".reduce{--fill:#fbdc9c}.move{--fill:#e2e2e2}.control{--fill:#f7b9b4}\n"
    ".port{--fill:#fff}.scratch{--fill:#c9c0b0}\n";

static void count_nodes(const Graph *graph, Census *census) {
  FOR_EACH_NODE(node, graph) {
    census->total++;
    census->counts[node->op]++;
    census->fingerprint = attributes_hash(op_info(node->op)->schema, node->attributes,
                                          census->fingerprint * 31 + (uint64_t)node->id);
    for (int i = 0; i < node->operand_count; i++)
      census->fingerprint =
          census->fingerprint * 31 + (uint64_t)(node->operands[i] ? node->operands[i]->id : -1);
    for (int i = 0; i < node->region_count && node->op != OP_FUSION; i++)
      count_nodes(node->regions[i], census);
  }
}

static Status draw(FILE *stream, void *graph) {
  svg_print_graph(stream, graph);
  return STATUS_OK;
}

Status report_note_step(aclc_network *network, const char *name) {
  if (!network->history) {
    network->history = ARENA_NEW(network->arena, History);
    TRY(file_capture(network->arena, draw, network->module->graph,
                     &network->history->first_picture));
  }
  Census census = {name};
  count_nodes(network->module->graph, &census);
  ARRAY_PUSH(network->arena, &network->history->steps, census);
  return STATUS_OK;
}

typedef struct {
  char text[32];
} SizeText;

static SizeText size_text(double bytes) {
  static const char *const units[] = {"bytes", "kB", "MB", "GB"};
  int unit = 0;
  for (; bytes >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
    bytes /= 1000;
  SizeText result;
  snprintf(result.text, sizeof result.text, "%.3g %s", bytes, units[unit]);
  return result;
}

static void print_figures(FILE *stream, const aclc_network *network, const Schedule *schedule) {
  const History *history = network->history;
  double weights = 0, flops = 0;
  for (int i = 0; i < network->module->constants.count; i++)
    weights += (double)type_bytes(&network->module->constants.items[i]->type);
  for (int i = 0; schedule && i < schedule->step_count; i++)
    flops += schedule->steps[i].flops;
  fprintf(stream,
          "<div class='figures'><div><b>%d &rarr; %d</b>nodes</div><div><b>%s</b>weights, before "
          "packing</div>\n",
          history->steps.items[0].total, history->steps.items[history->steps.count - 1].total,
          size_text(weights).text);
  if (schedule)
    fprintf(stream,
            "<div><b>%d</b>steps on %s</div><div><b>%.3g</b>GFLOP</div><div><b>%s</b>working "
            "memory</div>\n",
            schedule->step_count, aclc_session_backend(schedule->session), flops * 1e-9,
            size_text((double)aclc_session_memory(schedule->session)).text);
  fputs("</div>\n", stream);
}

static void print_graphs(FILE *stream, const aclc_network *network) {
  static const char *const families[] = {"product", "recurrent", "elementwise",
                                         "reduce",  "move",      "control"};
  fputs("<h2 id='graph'>Graph</h2><p class='key'>Point at a node for its name and attributes.\n",
        stream);
  for (int i = 0; i < COUNT_OF(families); i++)
    fprintf(stream, "<span class='%s'>%s</span>\n", families[i], families[i]);
  fprintf(stream,
          "</p><div class='pair'><div><b>As imported</b><div class='pane' "
          "id='before'>\n%s</div></div>\n"
          "<div><b>As compiled</b><div class='pane' id='after'>\n",
          (const char *)network->history->first_picture.data);
  svg_print_graph(stream, network->module->graph);
  fputs("</div></div></div>\n", stream);
}

static void print_passes(FILE *stream, const History *history) {
  fputs("<h2 id='passes'>Passes</h2>\n"
        "<table><tr><th>pass<th>purpose<th class='number'>nodes<th>change\n",
        stream);
  for (int i = 0; i < history->steps.count; i++) {
    const Census *after = &history->steps.items[i];
    const Census *before = i ? after - 1 : &(Census){0};
    const Pass *pass = pass_find(after->step);
    bool idle = before->fingerprint == after->fingerprint;
    fprintf(stream, "<tr%s><td>%s<td>", idle ? " class='idle'" : "", after->step);
    markup_print(stream, pass ? pass->summary
                         : i  ? "lay weights out for the kernels"
                              : "read the model");
    fprintf(stream, "<td class='number'>%d<td>", after->total);
    if (!idle && memcmp(before->counts, after->counts, sizeof after->counts) == 0)
      fputs("the same operators, rewritten", stream);
    for (Op op = 0; op < OP_COUNT; op++) {
      int change = after->counts[op] - before->counts[op];
      if (change)
        fprintf(stream, change > 0 ? "<ins>+%d %s</ins> " : "<del>&minus;%d %s</del> ",
                change > 0 ? change : -change, op_name(op));
    }
    fputc('\n', stream);
  }
  fputs("</table>\n", stream);
}

static void print_memory(FILE *stream, const aclc_session *session) {
  const Binding *largest = NULL;
  for (int id = 0; session->executor && id < session->model->module->node_count; id++) {
    const Binding *binding = &session->executor->bindings[id];
    if (binding->valid && binding->private_offset > (largest ? largest->private_offset : 0))
      largest = binding;
  }
  if (!largest) {
    fputs("<p>No step needs a planned buffer.</p>\n", stream);
    return;
  }
  fprintf(stream,
          "<p class='key'>The largest run of steps that are bound together: %d steps from left to "
          "right, and %s of addresses from the bottom up. A block is a step's result while it is "
          "needed, or its <span class='scratch'>scratch</span>. Each thread has %s more for "
          "itself.</p>\n",
          largest->tasks.count, size_text((double)largest->private_offset).text,
          size_text((double)largest->private_stride).text);
  svg_print_memory(stream, largest);
}

static void print_steps(FILE *stream, const Schedule *schedule) {
  fputs("<h2 id='steps'>Steps</h2><p>For the inputs", stream);
  for (int i = 0; i < schedule->inputs.count; i++) {
    fputs(i ? ", " : " ", stream);
    markup_print(stream, schedule->inputs.items[i].name);
    fprintf(stream, " %s", schedule->inputs.items[i].value);
  }
  fputs(".</p>\n<table><tr><th>step<th>operator<th>kernel<th "
        "class='number'>MFLOP<th>detail<th>source node\n",
        stream);
  for (int i = 0; i < schedule->step_count; i++) {
    const aclc_step *step = &schedule->steps[i];
    fprintf(stream, "<tr><td>%d<td>%s<td>%s<td class='number'>%.1f<td>", i, step->op, step->kernel,
            step->flops * 1e-6);
    markup_print(stream, step->detail);
    fputs("<td>", stream);
    markup_print(stream, step->name);
    fputc('\n', stream);
  }
  fputs("</table>\n", stream);
}

static void print_head(FILE *stream, const char *path) {
  const char *name = !path ? "model" : strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
  fputs("<!DOCTYPE html>\n<html lang='en'><meta charset='utf-8'>\n"
        "<meta name='viewport' content='width=device-width'>\n"
        "<meta http-equiv='Content-Security-Policy' "
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n<title>",
        stream);
  markup_print(stream, name);
  fprintf(stream, "</title>\n<style>\n%s</style>\n<h1>", style);
  markup_print(stream, name);
  fputs("</h1>\n<nav><a href='#graph'>Graph</a><a href='#passes'>Passes</a>"
        "<a href='#memory'>Memory plan</a><a href='#steps'>Steps</a></nav>\n",
        stream);
}

void report_print(FILE *stream, const aclc_network *network) {
  Arena *arena = arena_create(network->arena);
  Schedule schedule;
  Status unscheduled = schedule_create(arena, network->module, &schedule);
  print_head(stream, network->path);
  print_figures(stream, network, unscheduled ? NULL : &schedule);
  print_graphs(stream, network);
  print_passes(stream, network->history);
  fputs("<h2 id='memory'>Memory plan</h2>\n", stream);
  if (unscheduled) {
    fputs("<p id='steps'>", stream);
    markup_print(stream, status_message(unscheduled));
    fputs("</p>\n", stream);
  } else {
    print_memory(stream, schedule.session);
    print_steps(stream, &schedule);
  }
  fputs("</html>\n", stream);
  status_free(unscheduled);
  arena_destroy(arena);
}
