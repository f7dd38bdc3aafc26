#include "ir/text_lexer.h"

#include <string.h>

static bool is_digit(int character) {
  return character >= '0' && character <= '9';
}

static bool is_letter(int character) {
  return ((character | 0x20) >= 'a' && (character | 0x20) <= 'z') || character == '_';
}

static bool is_word_character(int character) {
  return is_letter(character) || is_digit(character);
}

static bool is_number_character(int character) {
  return is_word_character(character) || character == '.' || character == '+' || character == '-';
}

bool lexer_is_name_character(int character) {
  return is_word_character(character) || character == '.' || character == '/';
}

// -1 past the end.
static int peek(const Lexer *lexer, int ahead) {
  return lexer->end - lexer->cursor > ahead ? (unsigned char)lexer->cursor[ahead] : -1;
}

static size_t skip_while(Lexer *lexer, bool (*belongs)(int)) {
  const char *start = lexer->cursor;
  while (belongs(peek(lexer, 0)))
    lexer->cursor++;
  return (size_t)(lexer->cursor - start);
}

static void skip_blanks(Lexer *lexer) {
  for (bool comment = false; lexer->cursor < lexer->end; lexer->cursor++) {
    char character = *lexer->cursor;
    comment = character == '#' || (comment && character != '\n');
    if (character == '\n' && lexer->line < INT32_MAX)
      lexer->line++;
    else if (!comment && character != ' ' && character != '\t' && character != '\r')
      return;
  }
}

static Status read_spelling(Lexer *lexer, TokenKind kind, size_t size) {
  Token *token = &lexer->token;
  if (size >= sizeof token->spelling)
    return status_error("a word or number is over %zu characters long", sizeof token->spelling - 1);
  token->kind = kind;
  memcpy(token->spelling, lexer->cursor - size, size);
  return STATUS_OK;
}

int lexer_hex_byte(int high, int low) {
  int byte = 0;
  for (int i = 0; i < 2; i++) {
    int digit = i ? low : high;
    if (!is_digit(digit) && ((digit | 0x20) < 'a' || (digit | 0x20) > 'f'))
      return -1;
    byte = byte * 16 + (is_digit(digit) ? digit - '0' : (digit | 0x20) - 'a' + 10);
  }
  return byte;
}

// Consumes one character of a string, or an escape. -1 if it is bad.
static int read_character(Lexer *lexer) {
  int character = peek(lexer, 0);
  int size = 1;
  if (character == '\\') {
    int letter = peek(lexer, 1);
    size = letter == 'x' ? 4 : 2;
    if (letter == 'x')
      character = lexer_hex_byte(peek(lexer, 2), peek(lexer, 3));
    else
      character = letter == 'n' ? '\n' : letter == '"' || letter == '\\' ? letter : -1;
  } else if (character == '\n') {
    character = -1;
  }
  lexer->cursor += character < 0 ? 0 : size;
  return character;
}

static Status read_string(Lexer *lexer) {
  Token *token = &lexer->token;
  const char *start = ++lexer->cursor;
  for (; peek(lexer, 0) != '"'; token->size++)
    if (read_character(lexer) < 0)
      return status_error("a string has no end, or an unknown escape");
  token->kind = TOKEN_STRING;
  token->text = arena_array(lexer->arena, token->size + 1, 1);
  lexer->cursor = start;
  for (size_t i = 0; i < token->size; i++)
    token->text[i] = (char)read_character(lexer);
  lexer->cursor++;
  return STATUS_OK;
}

static char *read_while(Lexer *lexer, bool (*belongs)(int)) {
  size_t size = skip_while(lexer, belongs);
  return memcpy(arena_array(lexer->arena, size + 1, 1), lexer->cursor - size, size);
}

static Status read_value(Lexer *lexer) {
  Token *token = &lexer->token;
  lexer->cursor++;
  bool quoted = peek(lexer, 0) == '"';
  if (quoted)
    TRY(read_string(lexer));
  const char *name = quoted ? token->text : read_while(lexer, lexer_is_name_character);
  if (!quoted && !*name)
    return status_error("expected a name or number after %%");
  bool numeric = !name[strspn(name, "0123456789")];
  const char *copy = "";
  if (peek(lexer, 0) == '~') {
    lexer->cursor++;
    copy = read_while(lexer, is_digit);
  }
  const char *quote = quoted && (numeric || strpbrk(name, "~\"")) ? "\"" : "";
  token->kind = TOKEN_VALUE;
  token->name = quoted || !numeric ? name : NULL;
  token->text =
      arena_format(lexer->arena, "%%%s%s%s%s%s", quote, name, quote, *copy ? "~" : "", copy);
  token->size = strlen(token->text);
  return STATUS_OK;
}

static Status read_token(Lexer *lexer) {
  int character = peek(lexer, 0);
  if (character < 0)
    return STATUS_OK;
  if (character == '"')
    return read_string(lexer);
  if (character == '%')
    return read_value(lexer);
  if (is_letter(character))
    return read_spelling(lexer, TOKEN_WORD, skip_while(lexer, is_word_character));
  bool arrow = character == '-' && peek(lexer, 1) == '>';
  if (!arrow && (character == '-' || is_digit(character)))
    return read_spelling(lexer, TOKEN_NUMBER, skip_while(lexer, is_number_character));
  if (!arrow && (!character || !strchr("()[]{}<>,:=?*", character)))
    return character > ' ' && character < 0x7f ? status_error("unexpected \"%c\"", character)
                                               : status_error("unexpected byte 0x%02x", character);
  lexer->cursor += 1 + arrow;
  return read_spelling(lexer, TOKEN_SYMBOL, 1U + arrow);
}

Lexer lexer_start(Arena *arena, Bytes text) {
  Lexer lexer = {arena, (const char *)text.data, (const char *)text.data + text.size, 1};
  if (text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0) // a byte order mark
    lexer.cursor += 3;
  lexer_advance(&lexer);
  return lexer;
}

Lexer lexer_start_phrase(Arena *arena, const char *text) {
  Lexer lexer = {arena, text, text + strlen(text), .is_phrase = true};
  lexer_advance(&lexer);
  return lexer;
}

void lexer_advance(Lexer *lexer) {
  skip_blanks(lexer);
  lexer->token = (Token){.line = lexer->line};
  lexer_check(lexer, lexer->line, read_token(lexer));
}

bool lexer_check(Lexer *lexer, int line, Status status) {
  if (lexer->error) {
    status_free(status);
  } else if (status) {
    lexer->error = arena_take_message(
        lexer->arena, lexer->is_phrase ? status : status_wrap(status, "line %d", line));
    lexer->cursor = lexer->end;
    lexer->token = (Token){TOKEN_END};
  }
  return !lexer->error;
}

void lexer_expected(Lexer *lexer, const char *what) {
  const Token *token = &lexer->token;
  const char *found = token->text ? token->text : token->spelling;
  lexer_check(lexer, token->line,
              token->kind == TOKEN_END ? status_error("expected %s, not the end", what)
                                       : status_error("expected %s, not \"%.80s\"", what, found));
}

bool lexer_at(const Lexer *lexer, const char *spelling) {
  return strcmp(lexer->token.spelling, spelling) == 0;
}

bool lexer_accept(Lexer *lexer, const char *spelling) {
  if (!lexer_at(lexer, spelling))
    return false;
  lexer_advance(lexer);
  return true;
}

void lexer_expect(Lexer *lexer, const char *spelling) {
  if (!lexer_accept(lexer, spelling))
    lexer_expected(lexer, arena_format(lexer->arena, "\"%s\"", spelling));
}

Token lexer_take(Lexer *lexer, TokenKind kind) {
  static const char *const kinds[] = {"the end",  "a symbol", "a word",
                                      "a number", "a string", "a value"};
  Token token = lexer->token;
  if (token.kind == kind) {
    lexer_advance(lexer);
    return token;
  }
  lexer_expected(lexer, kinds[kind]);
  return (Token){.kind = kind, .text = arena_string(lexer->arena, "")};
}

bool lexer_next_item(Lexer *lexer, int64_t index, const char *close) {
  if (lexer_accept(lexer, close))
    return false;
  if (index && !lexer_accept(lexer, ","))
    lexer_expected(lexer, arena_format(lexer->arena, "\",\" or \"%s\"", close));
  return !lexer->error;
}
