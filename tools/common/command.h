// The command line of a tool, its help and its manual page, all from one table of flags.
#pragma once

#include "support/status.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { EXIT_BAD_INPUT = 1, EXIT_BAD_USAGE = 2 };

typedef struct Flag {
  const char *name;     // without dashes; NULL if it has only a letter
  const char *argument; // NULL for none; one in [brackets] is optional, and follows "="
  const char *help;
  char letter; // 0 for none
} Flag;

typedef struct Command {
  const char *name;
  const char *summary; // a few words, for the top of the manual page
  const char *usage;   // what follows the name
  const char *description;
  const char *examples; // a line each
  const Flag *flags;
  int flag_count;
} Command;

// Start with `Arguments arguments = {&command, argv + 1}`.
typedef struct Arguments {
  const Command *command;
  char **rest;
  bool flags_ended;
  int flag;          // the current flag's index in the table, or POSITIONAL
  const char *value; // NULL if the flag has none
} Arguments;

#define POSITIONAL (-1)

// Moves to the next argument, or returns false at the end. Answers --help, --help=man and
// --version, and refuses unknown flags and missing values; all of these exit.
bool arguments_next(Arguments *arguments);

// The current value as an integer from `low` to `high`, or a usage error.
int64_t arguments_int(const Arguments *arguments, int64_t low, int64_t high);

// As fprintf, for text with names from a model or a folder, which must not steer the terminal:
// control characters but newline and tab become "?".
void print_plain(FILE *stream, const char *format, ...) PRINTF_LIKE(2);

// Prints the message and exits with EXIT_BAD_USAGE.
_Noreturn void command_usage_error(const Command *command, const char *format, ...) PRINTF_LIKE(2);

// Consumes the error and prints it, if there is one. Returns the exit status, which is also a
// failure if standard output could not be written.
int command_report(const Command *command, Status error);
