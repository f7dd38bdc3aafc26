#include "ir/text_literals.h"

#include "ir/packing.h"
#include "ir/text.h"
#include "support/npy.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// A few words of text must not be able to fill the machine's memory.
#define MOST_GENERATED_BYTES ((size_t)2 << 30)

typedef struct {
  DType dtype; // bool, i64, u64 (past the range of i64) or f32, as it is spelled
  int64_t whole;
  double real;
} Number;

typedef ARRAY(Number) Numbers;

static bool number_follows(const Lexer *lexer) {
  return lexer->token.kind == TOKEN_NUMBER || lexer_at(lexer, "true") || lexer_at(lexer, "false") ||
         lexer_at(lexer, "inf") || lexer_at(lexer, "nan");
}

static Number parse_number(Lexer *lexer) {
  const char *text = lexer->token.spelling;
  char *end = NULL;
  Number number = {DTYPE_F32, 0, strtod(text, &end)};
  if (lexer_at(lexer, "true") || lexer_at(lexer, "false")) {
    number = (Number){DTYPE_BOOL, *text == 't', *text == 't'};
  } else if (!number_follows(lexer) || *end) {
    lexer_expected(lexer, "a number");
  } else if (!text[strspn(text, "-0123456789")]) {
    errno = 0;
    number.whole = *text == '-' ? strtoll(text, NULL, 10) : (int64_t)strtoull(text, NULL, 10);
    if (!errno)
      number.dtype = *text != '-' && number.whole < 0 ? DTYPE_U64 : DTYPE_I64;
  }
  lexer_advance(lexer);
  return number;
}

static int64_t parse_int(Lexer *lexer) {
  int line = lexer->token.line;
  Number number = parse_number(lexer);
  if (number.dtype != DTYPE_I64)
    lexer_check(lexer, line, status_error("expected an integer of 64 bits, not %g", number.real));
  return number.whole;
}

int parse_choice(Lexer *lexer, const char *const *names) {
  int choice = enum_from_name(names, lexer->token.spelling);
  if (choice >= 0) {
    lexer_advance(lexer);
    return choice;
  }
  const char *choices = "one of";
  for (int i = 0; names[i]; i++)
    choices = arena_format(lexer->arena, "%s %s", choices, names[i]);
  lexer_expected(lexer, choices);
  return 0;
}

static Dim parse_dim(Lexer *lexer, const char **name) {
  if (lexer->token.kind == TOKEN_WORD)
    *name = arena_string(lexer->arena, lexer_take(lexer, TOKEN_WORD).spelling);
  else if (lexer->token.kind == TOKEN_STRING)
    *name = lexer_take(lexer, TOKEN_STRING).text;
  else if (!lexer_accept(lexer, "?"))
    return max_int(parse_int(lexer), -1);
  return DIM_UNKNOWN;
}

static bool accept_wrapper(Lexer *lexer, const char *wrapper) {
  if (!lexer_accept(lexer, wrapper))
    return false;
  lexer_expect(lexer, "<");
  return true;
}

Type parse_type(Lexer *lexer, const char **dim_names) {
  int line = lexer->token.line;
  Type type = {.optional = accept_wrapper(lexer, "optional")};
  type.list = accept_wrapper(lexer, "list");
  type.dtype = (DType)(1 + parse_choice(lexer, dtype_names + 1));
  lexer_expect(lexer, "[");
  if (lexer_accept(lexer, "*")) {
    type.rank = RANK_UNKNOWN;
    lexer_expect(lexer, "]");
  } else {
    const char *name = NULL;
    while (type.rank <= MAX_RANK && lexer_next_item(lexer, type.rank, "]"))
      if (type.rank++ < MAX_RANK)
        type.dims[type.rank - 1] = parse_dim(lexer, dim_names ? &dim_names[type.rank - 1] : &name);
  }
  for (int i = 0; i < type.list + type.optional; i++)
    lexer_expect(lexer, ">");
  return lexer_check(lexer, line, type_check(&type)) ? type : (Type){.dtype = DTYPE_F32};
}

static void parse_list(Lexer *lexer, const Field *field, void *address) {
  ARRAY(int64_t) ints = {0};
  ARRAY(double) floats = {0};
  lexer_expect(lexer, "[");
  for (int i = 0; lexer_next_item(lexer, i, "]"); i++) {
    if (field->kind == FIELD_FLOATS)
      ARRAY_PUSH(lexer->arena, &floats, parse_number(lexer).real);
    else
      ARRAY_PUSH(lexer->arena, &ints, parse_int(lexer));
  }
  if (field->kind == FIELD_FLOATS)
    *(Floats *)address = (Floats){floats.items, floats.count};
  else
    *(Ints *)address = (Ints){ints.items, ints.count};
}

static void parse_field(Lexer *lexer, const Field *field, void *attributes) {
  void *address = field_address(field, attributes);
  const Schema *group = field->detail;
  switch (field->kind) {
  case FIELD_BOOL:
    *(bool *)address = parse_choice(lexer, (const char *const[]){"false", "true", NULL});
    break;
  case FIELD_INT:
  case FIELD_AXIS:
    *(int64_t *)address = parse_int(lexer);
    break;
  case FIELD_FLOAT:
    *(double *)address = parse_number(lexer).real;
    break;
  case FIELD_ENUM:
    *(int *)address = parse_choice(lexer, field->detail);
    break;
  case FIELD_STRUCT:
    if (lexer_at(lexer, "{"))
      parse_attributes(lexer, group, address);
    else if (group->fields[0].kind == FIELD_ENUM)
      parse_field(lexer, &group->fields[0], address);
    else
      lexer_expect(lexer, "{");
    break;
  default:
    parse_list(lexer, field, address);
  }
}

static Status unknown_attribute(Arena *arena, const Schema *schema, const char *name) {
  const char *known = schema->field_count ? "expected one of" : "expected none";
  for (int i = 0; i < schema->field_count; i++)
    known = arena_format(arena, "%s %s", known, schema->fields[i].name);
  return status_error("unknown attribute \"%s\": %s", name, known);
}

void parse_attributes(Lexer *lexer, const Schema *schema, void *attributes) {
  if (!lexer_accept(lexer, "{"))
    return;
  for (int i = 0; lexer_next_item(lexer, i, "}"); i++) {
    Token name = lexer_take(lexer, TOKEN_WORD);
    const Field *field = schema_field(schema, name.spelling);
    if (!field) {
      lexer_check(lexer, name.line, unknown_attribute(lexer->arena, schema, name.spelling));
    } else if (field->kind == FIELD_BOOL && !lexer_at(lexer, "=")) {
      *(bool *)field_address(field, attributes) = true;
    } else {
      lexer_expect(lexer, "=");
      parse_field(lexer, field, attributes);
    }
  }
}

static Status store_number(Tensor *tensor, int64_t index, Number number) {
  DType dtype = tensor->type.dtype;
  if (dtype_is_float(dtype)) {
    tensor_set(tensor, index, number.real);
    return STATUS_OK;
  }
  bool fits = number.dtype == DTYPE_U64
                  ? dtype == DTYPE_U64
                  : number.whole >= dtype_lowest(dtype) && number.whole <= dtype_highest(dtype);
  if (!fits || number.dtype == DTYPE_F32 || dtype_class(dtype) == CLASS_NONE)
    return status_error("%g is not a value of type %s", number.real, dtype_name(dtype));
  tensor_set_int(tensor, index, number.whole);
  return STATUS_OK;
}

// One number, or a list. With DTYPE_NONE, the type follows from how they are spelled.
static Status read_numbers(Lexer *lexer, Arena *heap, Type type, Tensor **tensor) {
  Numbers numbers = {0};
  bool list = lexer_accept(lexer, "[");
  while (list ? lexer_next_item(lexer, numbers.count, "]") : !numbers.count)
    ARRAY_PUSH(lexer->arena, &numbers, parse_number(lexer));
  if (type.dtype == DTYPE_NONE) {
    type = type_make(DTYPE_I64, list, &(Dim){numbers.count});
    for (int i = 0; i < numbers.count && type.dtype != DTYPE_F32; i++)
      if (numbers.items[i].dtype != DTYPE_I64)
        type.dtype = numbers.items[i].dtype;
  }
  int64_t count = type_count(&type);
  if (list && numbers.count != count)
    return status_error("%s takes %" PRId64 " elements, not %d", type_text(&type).text, count,
                        numbers.count);
  *tensor = tensor_create(heap, &type);
  for (int64_t i = 0; i < count; i++)
    TRY(store_number(*tensor, i, numbers.items[list ? i : 0]));
  return STATUS_OK;
}

static Tensor *parse_random(Lexer *lexer, Arena *heap, const Type *type) {
  double range[] = {-1, 1};
  lexer_expect(lexer, "(");
  int64_t seed = parse_int(lexer);
  if (lexer_at(lexer, ",")) {
    for (int i = 0; i < 2; i++) {
      lexer_expect(lexer, ",");
      range[i] = parse_number(lexer).real;
    }
  }
  lexer_expect(lexer, ")");
  Tensor *tensor = tensor_zeros(heap, type);
  tensor_fill_random(tensor, (uint64_t)seed, range[0], range[1]);
  return tensor;
}

static Token parse_string_argument(Lexer *lexer) {
  lexer_expect(lexer, "(");
  Token string = lexer_take(lexer, TOKEN_STRING);
  lexer_expect(lexer, ")");
  return string;
}

static Status read_bytes(Lexer *lexer, Arena *heap, const Type *type, Tensor **tensor) {
  Token digits = parse_string_argument(lexer);
  if (digits.size != 2 * type_bytes(type))
    return status_error("%s takes %zu hexadecimal digits, not %zu", type_text(type).text,
                        2 * type_bytes(type), digits.size);
  *tensor = tensor_create(heap, type);
  for (size_t i = 0; i < digits.size; i += 2) {
    int byte = lexer_hex_byte(digits.text[i], digits.text[i + 1]);
    if (byte < 0)
      return status_error("expected hexadecimal digits, not \"%.2s\"", digits.text + i);
    ((uint8_t *)(*tensor)->data)[i / 2] = (uint8_t)byte;
  }
  return STATUS_OK;
}

Status tensor_load_npy(Arena *heap, const char *path, Tensor **tensor) {
  Bytes file;
  aclc_tensor array;
  TRY(file_map(heap, path, &file));
  TRY(status_wrap(npy_read(heap, file, &array), "%s", path));
  Type type = type_make((DType)array.dtype, array.rank, array.shape);
  TRY(type_check(&type));
  *tensor = tensor_wrap(heap, &type, array.data);
  return STATUS_OK;
}

static Status read_npy(Lexer *lexer, const ConstantSource *source, Tensor **tensor) {
  const char *name = parse_string_argument(lexer).text;
  if (!source->folder)
    return status_error("text given in memory cannot refer to the file \"%s\"", name);
  if (*name == '/' || strstr(arena_format(lexer->arena, "/%s/", name), "/../"))
    return status_error("the file \"%s\" is outside the model's folder", name);
  const char *path = arena_format(lexer->arena, "%s/%s", source->folder, name);
  return tensor_load_npy(source->module->arena, path, tensor);
}

static Status read_tensor(Lexer *lexer, ConstantSource *source, Tensor **tensor) {
  Arena *heap = source->module->arena;
  if (lexer_accept(lexer, "npy"))
    return read_npy(lexer, source, tensor);
  if (lexer_at(lexer, "[") || number_follows(lexer))
    return read_numbers(lexer, heap, (Type){DTYPE_NONE}, tensor);
  Type type = parse_type(lexer, NULL);
  if (!type_is_static(&type))
    return status_error("a constant cannot have the open type %s", type_text(&type).text);
  if (lexer_accept(lexer, "bytes"))
    return read_bytes(lexer, heap, &type, tensor);
  source->generated_bytes += lexer_at(lexer, "[") ? 0 : type_bytes(&type);
  if (source->generated_bytes > MOST_GENERATED_BYTES)
    return status_error("filled and random constants take more than the limit of 2 GiB");
  if (!lexer_accept(lexer, "random"))
    return read_numbers(lexer, heap, type, tensor);
  *tensor = parse_random(lexer, heap, &type);
  return STATUS_OK;
}

// The result is pending, as codegen/codegen.h describes.
static Status read_packing(Lexer *lexer, Arena *heap, Tensor **tensor) {
  Packing packing = {0};
  size_t size = 0;
  parse_attributes(lexer, &packing_schema, &packing);
  TRY(packing_size(&packing, &(*tensor)->type, &size));
  Tensor *pending = tensor_wrap(heap, &(*tensor)->type, NULL);
  pending->data = NULL;
  pending->packing = attributes_copy(heap, &packing_schema, &packing);
  pending->base = *tensor;
  *tensor = pending;
  return STATUS_OK;
}

bool constant_follows(const Lexer *lexer) {
  return lexer_at(lexer, "npy") || lexer_at(lexer, "[") || number_follows(lexer) ||
         dtype_from_name(lexer->token.spelling) != DTYPE_NONE;
}

Value *parse_constant(Lexer *lexer, ConstantSource *source) {
  int line = lexer->token.line;
  Tensor *tensor = NULL;
  if (lexer_check(lexer, line, read_tensor(lexer, source, &tensor)) &&
      lexer_accept(lexer, "packed"))
    lexer_check(lexer, line, read_packing(lexer, source->module->arena, &tensor));
  return lexer->error ? NULL : module_constant(source->module, tensor);
}

Status text_parse_constant(Module *module, const char *text, Value **constant) {
  Arena *scratch = arena_create(module->arena);
  Lexer lexer = lexer_start_phrase(scratch, text);
  *constant = parse_constant(&lexer, &(ConstantSource){module});
  lexer_take(&lexer, TOKEN_END);
  Status status = status_from_message(lexer.error);
  arena_destroy(scratch);
  return status;
}
