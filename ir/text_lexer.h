// The tokens of the text IR.
//
// The first failure sticks, and the text then seems to end, so that every loop over it stops.
#pragma once

#include "support/file.h"

typedef enum {
  TOKEN_END,
  TOKEN_SYMBOL, // punctuation
  TOKEN_WORD,
  TOKEN_NUMBER,
  TOKEN_STRING,
  TOKEN_VALUE,
} TokenKind;

typedef struct Token {
  TokenKind kind;
  int line;
  char spelling[64]; // of a symbol, word or number
  char *text;        // a string's contents, or a value as written but for quotes and escapes
  size_t size;       // of `text`
  const char *name;  // a value's name; NULL if it is numbered
} Token;

typedef struct Lexer {
  Arena *arena; // owns the texts of tokens
  const char *cursor, *end;
  int line;
  bool is_phrase;
  Token token;       // the next one
  const char *error; // the failure's message, in `arena`
} Lexer;

// True for the characters of a value's name that need no quotes.
bool lexer_is_name_character(int character);

// The byte that two hexadecimal digits spell, or -1.
int lexer_hex_byte(int high, int low);

Lexer lexer_start(Arena *arena, Bytes text);
// For a few words that are no file, so that errors name no line.
Lexer lexer_start_phrase(Arena *arena, const char *text);
void lexer_advance(Lexer *lexer);

// Consumes `status`. True on success with no earlier failure.
bool lexer_check(Lexer *lexer, int line, Status status);
// Fails with "expected <what>, not <the next token>".
void lexer_expected(Lexer *lexer, const char *what);

// For symbols and words. `accept` and `expect` consume the token.
bool lexer_at(const Lexer *lexer, const char *spelling);
bool lexer_accept(Lexer *lexer, const char *spelling);
void lexer_expect(Lexer *lexer, const char *spelling);

// Consumes and returns a token of this kind. After a failure its texts are empty.
Token lexer_take(Lexer *lexer, TokenKind kind);

// Walks a list with commas: true while item `index` follows, false once `close` is consumed.
bool lexer_next_item(Lexer *lexer, int64_t index, const char *close);
