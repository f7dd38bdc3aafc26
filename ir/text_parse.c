// Reads the statements of the text IR.
#include "ir/infer.h"
#include "ir/text.h"
#include "ir/text_literals.h"
#include "ir/verify.h"
#include "support/map.h"

#include <string.h>

// A type that the text states, to be compared once its outermost node has been inferred.
typedef struct {
  const Value *value;
  Type type;
  int line;
} Claim;

typedef struct {
  Lexer lexer;
  Module *module;
  ConstantSource constants;
  Map values;                    // by how they are written
  Map input_ports, output_ports; // from a name to its index
  ARRAY(const char *) scoped;    // the keys of `values` that the open regions have added
  ARRAY(Claim) claims;
  int depth;
} Parser;

static void parse_statement(Parser *parser, Graph *graph);

static char *keep_string(const Parser *parser, const char *text) {
  return arena_string(parser->module->arena, text);
}

static void define(Parser *parser, const Token *token, Value *value) {
  void **slot = map_slot(&parser->values, token->text, token->size);
  if (*slot)
    lexer_check(&parser->lexer, token->line, status_error("%s is defined twice", token->text));
  *slot = value;
  value->name = keep_string(parser, token->name);
  if (parser->depth && !value->constant)
    ARRAY_PUSH(parser->lexer.arena, &parser->scoped, token->text);
}

static void parse_claim(Parser *parser, const Value *value, const char **dim_names) {
  int line = parser->lexer.token.line;
  Type type = parse_type(&parser->lexer, dim_names);
  ARRAY_PUSH(parser->lexer.arena, &parser->claims, (Claim){value, type, line});
}

static void check_claims(Parser *parser) {
  for (int i = 0; i < parser->claims.count && !parser->lexer.error; i++) {
    const Claim *claim = &parser->claims.items[i];
    if (!type_compatible(&claim->type, &claim->value->type))
      lexer_check(&parser->lexer, claim->line,
                  status_error("the type is %s, not %s", type_text(&claim->value->type).text,
                               type_text(&claim->type).text));
  }
  parser->claims.count = 0;
}

// NULL after a failure.
static Value *parse_operand(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  if (constant_follows(lexer))
    return parse_constant(lexer, &parser->constants);
  Token token = lexer_take(lexer, TOKEN_VALUE);
  Value *value = map_get(&parser->values, token.text);
  if (!value)
    lexer_check(lexer, token.line, status_error("%s is not defined here", token.text));
  return value;
}

static Values parse_operands(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  Values operands = {0};
  lexer_expect(lexer, "(");
  while (lexer_next_item(lexer, operands.count, ")"))
    ARRAY_PUSH(lexer->arena, &operands, lexer_accept(lexer, "_") ? NULL : parse_operand(parser));
  return operands;
}

static void parse_parameters(Parser *parser, Graph *region) {
  Lexer *lexer = &parser->lexer;
  while (lexer_next_item(lexer, region->parameter_count, ")")) {
    Token token = lexer_take(lexer, TOKEN_VALUE);
    Value *parameter = graph_add_parameter(region, &(Type){.rank = RANK_UNKNOWN}, NULL);
    define(parser, &token, parameter);
    if (lexer_accept(lexer, ":"))
      parse_claim(parser, parameter, NULL);
  }
}

static void parse_region(Parser *parser, Node *node, const char *keyword) {
  Lexer *lexer = &parser->lexer;
  if (parser->depth == MAX_NESTING) {
    lexer_check(lexer, lexer->token.line,
                status_error("regions nest more than %d deep", MAX_NESTING));
    return;
  }
  Graph *region = graph_create(parser->module);
  int outer_count = parser->scoped.count;
  node_add_region(node, region);
  parser->depth++;
  lexer_expect(lexer, keyword);
  if (lexer_accept(lexer, "("))
    parse_parameters(parser, region);
  lexer_expect(lexer, "{");
  while (!lexer->error && !lexer_accept(lexer, "yield"))
    parse_statement(parser, region);
  Values results = parse_operands(parser);
  graph_set_results(region, results.items, results.count);
  lexer_expect(lexer, "}");
  parser->depth--;
  while (parser->scoped.count > outer_count)
    map_set(&parser->values, parser->scoped.items[--parser->scoped.count], NULL);
}

static const char *parse_optional_string(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  return lexer_accept(lexer, "_") ? NULL
                                  : keep_string(parser, lexer_take(lexer, TOKEN_STRING).text);
}

// All that follows the operands.
static void parse_node_details(Parser *parser, Node *node) {
  Lexer *lexer = &parser->lexer;
  const Schema *schema = op_info(node->op)->schema;
  void *attributes = attributes_copy(lexer->arena, schema, NULL);
  parse_attributes(lexer, schema, attributes);
  node_set_attributes(node, attributes);
  for (int i = 0; i < node->result_count && lexer_accept(lexer, i ? "," : ":"); i++)
    parse_claim(parser, node->results[i], NULL);
  if (lexer_accept(lexer, "from")) {
    lexer_expect(lexer, "(");
    node->origin.name = parse_optional_string(parser);
    lexer_expect(lexer, ",");
    node->origin.op = parse_optional_string(parser);
    lexer_expect(lexer, ")");
  }
  if (node->op == OP_IF) {
    parse_region(parser, node, "then");
    parse_region(parser, node, "else");
  } else if (node->op == OP_LOOP || node->op == OP_FUSION) {
    parse_region(parser, node, "do");
  }
}

static void parse_node(Parser *parser, Graph *graph, const Token *results, int result_count) {
  Lexer *lexer = &parser->lexer;
  int line = lexer->token.line;
  Op op = op_from_name(lexer->token.spelling);
  if (op == OP_COUNT || op == OP_YIELD) {
    lexer_expected(lexer, result_count    ? "an operator or a constant"
                          : parser->depth ? "a node or \"yield\""
                                          : "a statement");
    return;
  }
  lexer_advance(lexer);
  Values operands = parse_operands(parser);
  Node *node = node_create(graph->yield, op, NULL, operands.items, operands.count, result_count);
  parse_node_details(parser, node);
  for (int i = 0; i < result_count; i++)
    define(parser, &results[i], node->results[i]);
  if (parser->depth || lexer->error)
    return;
  lexer_check(lexer, line, node_infer_with_regions(node));
  check_claims(parser);
}

static void parse_statement(Parser *parser, Graph *graph) {
  Lexer *lexer = &parser->lexer;
  ARRAY(Token) results = {0};
  if (lexer->token.kind == TOKEN_VALUE) {
    do
      ARRAY_PUSH(lexer->arena, &results, lexer_take(lexer, TOKEN_VALUE));
    while (lexer_accept(lexer, ","));
    lexer_expect(lexer, "=");
  }
  if (results.count != 1 || !constant_follows(lexer)) {
    parse_node(parser, graph, results.items, results.count);
    return;
  }
  Value *constant = parse_constant(lexer, &parser->constants);
  if (constant)
    define(parser, &results.items[0], constant);
}

// `value` is the token that stands for the port's value.
static const char *parse_port_name(Lexer *lexer, const Token *value) {
  if (value->kind == TOKEN_VALUE && !lexer->error && !lexer_at(lexer, "as"))
    return value->name ? value->name : value->text + 1;
  lexer_expect(lexer, "as");
  return lexer_take(lexer, TOKEN_STRING).text;
}

static void finish_port(Parser *parser, Port *port, Map *names, int index) {
  parse_attributes(&parser->lexer, &port_schema, port);
  for (int axis = 0; axis < MAX_RANK; axis++)
    port->dim_names[axis] = keep_string(parser, port->dim_names[axis]);
  map_set(names, port->name, arena_copy(parser->lexer.arena, &index, sizeof index));
}

static void parse_input(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  Module *module = parser->module;
  Token token = lexer_take(lexer, TOKEN_VALUE);
  const char *name = parse_port_name(lexer, &token);
  const char *dim_names[MAX_RANK] = {0};
  lexer_expect(lexer, ":");
  Type type = parse_type(lexer, dim_names);
  define(parser, &token, module_add_input(module, name, &type));
  Port *port = &module->inputs.items[module->inputs.count - 1];
  memcpy((void *)port->dim_names, (const void *)dim_names, sizeof dim_names);
  finish_port(parser, port, &parser->input_ports, module->inputs.count - 1);
  if (lexer_accept(lexer, "="))
    port->fallback = parse_operand(parser);
}

static void parse_output(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  Module *module = parser->module;
  Token token = lexer->token;
  Value *value = parse_operand(parser);
  module_add_output(module, parse_port_name(lexer, &token), value);
  Port *port = &module->outputs.items[module->outputs.count - 1];
  if (lexer_accept(lexer, ":"))
    parse_claim(parser, value, port->dim_names);
  check_claims(parser);
  finish_port(parser, port, &parser->output_ports, module->outputs.count - 1);
}

static int parse_port_reference(Lexer *lexer, const Map *ports, const char *kind) {
  Token name = lexer_take(lexer, TOKEN_STRING);
  const int *index = map_get(ports, name.text);
  if (!index)
    lexer_check(lexer, name.line, status_error("there is no %s \"%s\"", kind, name.text));
  return index ? *index : 0;
}

static void parse_state(Parser *parser) {
  int output = parse_port_reference(&parser->lexer, &parser->output_ports, "output");
  lexer_expect(&parser->lexer, "->");
  int input = parse_port_reference(&parser->lexer, &parser->input_ports, "input");
  ARRAY_PUSH(parser->module->arena, &parser->module->states, (StateLink){input, output});
}

static void parse_metadata(Parser *parser) {
  Token key = lexer_take(&parser->lexer, TOKEN_STRING);
  lexer_expect(&parser->lexer, "=");
  Token value = lexer_take(&parser->lexer, TOKEN_STRING);
  module_add_metadata(parser->module, key.text, value.text, value.size);
}

bool text_recognize(Bytes contents) {
  size_t size = contents.size < 256 ? contents.size : 256;
  for (size_t i = 0; i < size; i++)
    if (contents.data[i] < ' ' && (!contents.data[i] || !strchr("\t\r\n", contents.data[i])))
      return false;
  return size > 0;
}

Status text_parse(Module *module, Bytes text, const char *folder) {
  if (text.size > INT32_MAX / 2)
    return status_error("text IR is limited to 1 GiB");
  Arena *scratch = arena_create(module->arena);
  Parser parser = {
      lexer_start(scratch, text), module, {module, folder}, {scratch}, {scratch}, {scratch}};
  Lexer *lexer = &parser.lexer;
  while (lexer->token.kind != TOKEN_END) {
    if (lexer_accept(lexer, "input"))
      parse_input(&parser);
    else if (lexer_accept(lexer, "output"))
      parse_output(&parser);
    else if (lexer_accept(lexer, "state"))
      parse_state(&parser);
    else if (lexer_accept(lexer, "metadata"))
      parse_metadata(&parser);
    else if (lexer_accept(lexer, "target"))
      module->target = (Target)parse_choice(lexer, target_names);
    else
      parse_statement(&parser, module->graph);
  }
  Status status = status_from_message(lexer->error);
  arena_destroy(scratch);
  return status ? status : module_verify(module);
}
