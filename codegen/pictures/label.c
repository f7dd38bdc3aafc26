#include "codegen/pictures/label.h"

#include <string.h>

static const char *fusion_title(Arena *arena, const Graph *region) {
  enum { MOST_NAMED = 6 };
  const char *title = "";
  int count = 0;
  FOR_EACH_NODE(inner, region)
    if (count++ <= MOST_NAMED)
      title = arena_format(arena, "%s%s%s", title, *title ? ", " : "",
                           count <= MOST_NAMED ? op_name(inner->op) : "...");
  return title;
}

const char *label_title(Arena *arena, const Node *node) {
  if (node->op == OP_FUSION)
    return fusion_title(arena, node->regions[0]);
  const Field *field = schema_field(op_info(node->op)->schema, "activation");
  if (!field)
    return op_name(node->op);
  Function function = ((const Activation *)field_address(field, node->attributes))->function;
  bool residual = node->operand_count > LINEAR_RESIDUAL && node->operands[LINEAR_RESIDUAL];
  return arena_format(arena, "%s%s%s%s", op_name(node->op), residual ? " + add" : "",
                      function ? " + " : "", function ? op_name(op_of_function(function)) : "");
}

const char *label_name(const Node *node) {
  if (node->origin.name)
    return node->origin.name;
  return node->result_count && node->results[0]->name ? node->results[0]->name : "";
}

const char *label_family(const Node *node) {
#define FAMILY_CASE(id, ...) case OP_##id:
  if (node->op == OP_FUSION || op_has(node->op, TRAIT_ELEMENTWISE))
    return "elementwise";
  switch (node->op) {
    LINEAR_OPERATORS(FAMILY_CASE)
  case OP_CONV:
  case OP_CONV_TRANSPOSE:
  case OP_INTEGER_CONV:
  case OP_INTEGER_MATMUL:
  case OP_INTEGER_BATCH_MATMUL:
    return "product";
  case OP_INTEGER_ADD:
  case OP_INTEGER_MUL:
  case OP_LOOKUP:
    return "elementwise";
    INTEGER_LSTM_OPERATORS(FAMILY_CASE)
    RECURRENT_OPERATORS(FAMILY_CASE)
    return "recurrent";
    REDUCE_OPERATORS(FAMILY_CASE)
  case OP_MAX_POOL:
  case OP_AVERAGE_POOL:
  case OP_INTEGER_AVERAGE_POOL:
    return "reduce";
  default:
    return node->region_count ? "control" : "move";
  }
}

// The length of the printable UTF-8 character that starts the text, or 0.
static int character_size(const unsigned char *text) {
  static const uint32_t lowest[] = {0, ' ', 0xa0, 0x800, 0x10000};
  int size = *text < 0x80   ? 1
             : *text < 0xc0 ? 0
             : *text < 0xe0 ? 2
             : *text < 0xf0 ? 3
             : *text < 0xf8 ? 4
                            : 0;
  uint32_t code = size == 1 ? *text : *text & (0x7fU >> size);
  for (int i = 1; i < size; i++) {
    if ((text[i] & 0xc0) != 0x80)
      return 0;
    code = code << 6 | (text[i] & 0x3f);
  }
  bool excluded =
      code == 0x7f || (code >= 0xd800 && code < 0xe000) || code == 0xfffe || code == 0xffff;
  return code >= lowest[size] && code <= 0x10ffff && !excluded ? size : 0;
}

void markup_print(FILE *stream, const char *text) {
  while (*text) {
    int size = character_size((const unsigned char *)text);
    if (*text == '\\') // Graphviz would expand \N, even when it is written as an entity
      fputs("&#10741;", stream);
    else if (strchr("<>&\"'[]", *text))
      fprintf(stream, "&#%d;", *text);
    else
      fprintf(stream, "%.*s", size ? size : 1, size ? text : "?");
    text += size ? size : 1;
  }
}
