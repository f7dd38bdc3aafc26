#include "codegen/pictures/svg.h"

#include "codegen/pictures/label.h"
#include "codegen/pictures/layout.h"
#include "ir/text.h"

#include <string.h>

enum { BOX_WIDTH = 140, BOX_HEIGHT = 34, COLUMN_WIDTH = 152, ROW_HEIGHT = 56, BOX_CHARACTERS = 21 };
enum { MOST_DRAWN_BOXES = 20000 }; // beyond which browsers give up
enum { PLAN_WIDTH = 1000, PLAN_HEIGHT = 300 };

static void print_edge(FILE *stream, const Box *source, const Box *box) {
  int from = source->column * COLUMN_WIDTH + BOX_WIDTH / 2;
  int to = box->column * COLUMN_WIDTH + BOX_WIDTH / 2;
  int bottom = box->row * ROW_HEIGHT;
  int top = bottom - (ROW_HEIGHT - BOX_HEIGHT);
  fprintf(stream, "<path d='M%d %dV%dC%d %d %d %d %d %d'/>\n", from,
          source->row * ROW_HEIGHT + BOX_HEIGHT, top, from, bottom - 4, to, top + 4, to, bottom);
}

static void print_line(FILE *stream, Arena *arena, int y, const char *text) {
  if (strlen(text) > BOX_CHARACTERS)
    text = arena_format(arena, "%.*s\u2026", BOX_CHARACTERS - 1, text);
  fprintf(stream, "<text x='%d' y='%d'>", BOX_WIDTH / 2, y);
  markup_print(stream, text);
  fputs("</text>", stream);
}

// Types and attributes hold no text from the model.
static void print_details(FILE *stream, const Node *node) {
  fprintf(stream, "\n%s(", op_name(node->op));
  for (int i = 0, printed = 0; i < node->operand_count; i++) {
    if (!node->operands[i])
      continue;
    fprintf(stream, "%s%s", printed++ ? ", " : "", node->operands[i]->constant ? "constant " : "");
    markup_print(stream, type_text(&node->operands[i]->type).text);
  }
  fputs(")\n", stream);
  text_print_attributes(stream, op_info(node->op)->schema, node->attributes);
}

static void print_box(FILE *stream, Arena *arena, const Box *box) {
  const Node *node = box->node;
  const char *name = node ? label_name(node) : box->name ? box->name : box->kind;
  fprintf(stream, "<g class='%s' transform='translate(%d %d)'><title>",
          node ? label_family(node) : "port", box->column * COLUMN_WIDTH, box->row * ROW_HEIGHT);
  markup_print(stream, node ? name : arena_format(arena, "%s %s", box->kind, name));
  if (node)
    print_details(stream, node);
  fprintf(stream, "</title><rect width='%d' height='%d' rx='%d'/>", BOX_WIDTH, BOX_HEIGHT,
          node ? 5 : BOX_HEIGHT / 2);
  print_line(stream, arena, 14, node ? label_title(arena, node) : name);
  print_line(stream, arena, 28, box->value ? type_text(&box->value->type).text : "");
  fputs("</g>\n", stream);
}

static void print_layout(FILE *stream, Arena *arena, const GraphLayout *layout) {
  if (layout->boxes.count > MOST_DRAWN_BOXES) {
    fprintf(stream, "<p>%d nodes are too many to draw.</p>\n", layout->boxes.count);
    return;
  }
  int width = layout->columns * COLUMN_WIDTH;
  int height = layout->rows * ROW_HEIGHT;
  fprintf(stream, "<svg class='graph' width='%d' height='%d' viewBox='-2 -2 %d %d'>\n", width,
          height, width, height);
  for (int i = 0; i < layout->boxes.count; i++) {
    const Box *box = layout->boxes.items[i];
    for (int j = 0; j < box->sources.count; j++)
      print_edge(stream, box->sources.items[j], box);
    print_box(stream, arena, box);
  }
  fputs("</svg>\n", stream);
}

void svg_print_graph(FILE *stream, const Graph *graph) {
  Arena *arena = arena_create(graph->module->arena);
  GraphLayout layout = layout_graph(arena, graph);
  print_layout(stream, arena, &layout);
  arena_destroy(arena);
  FOR_EACH_NODE(node, graph) {
    for (int i = 0; i < node->region_count && node->op != OP_FUSION; i++) {
      fprintf(stream, "<details open><summary>%s of ",
              node->op != OP_IF ? "body"
              : i == IF_THEN    ? "then branch"
                                : "else branch");
      markup_print(stream, *label_name(node) ? label_name(node) : op_name(node->op));
      fputs("</summary>\n", stream);
      svg_print_graph(stream, node->regions[i]);
      fputs("</details>\n", stream);
    }
  }
}

static void print_buffer(FILE *stream, const Binding *binding, const Buffer *buffer, int first,
                         bool scratch) {
  const Node *node = binding->tasks.items[first]->step.node;
  double step = (double)PLAN_WIDTH / binding->tasks.count;
  double byte = (double)PLAN_HEIGHT / (double)binding->private_offset;
  fprintf(stream, "<g class='%s'><title>", scratch ? "scratch" : label_family(node));
  markup_print(stream, label_name(node));
  fprintf(stream,
          "\n%s of %s: %zu bytes at %zu</title><rect x='%.2f' y='%.2f' width='%.2f' "
          "height='%.2f'/></g>\n",
          scratch ? "scratch" : "result", op_name(node->op), buffer->size, buffer->offset,
          first * step, PLAN_HEIGHT - (double)(buffer->offset + buffer->size) * byte,
          (buffer->last + 1 - first) * step, (double)buffer->size * byte);
}

void svg_print_memory(FILE *stream, const Binding *binding) {
  fprintf(stream, "<svg class='memory' viewBox='0 0 %d %d'>\n", PLAN_WIDTH, PLAN_HEIGHT);
  for (int i = 0; i < binding->buffers.count; i++) {
    const Buffer *buffer = binding->buffers.items[i];
    if (buffer->kind == BUFFER_WORKSPACE && buffer->planned)
      print_buffer(stream, binding, buffer, buffer->first, false);
  }
  for (int i = 0; i < binding->tasks.count; i++)
    if (binding->tasks.items[i]->scratch.size)
      print_buffer(stream, binding, &binding->tasks.items[i]->scratch, i, true);
  fputs("</svg>\n", stream);
}
