#include "tools/common/command.h"

#include "support/numbers.h"
#include "support/suggest.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { HELP_COLUMN = 28, HELP_WIDTH = 80 };

enum { FLAG_HELP, FLAG_VERSION };
static const Flag common_flags[] = {
    [FLAG_HELP] = {"help", "[man]", "print this help, or the manual page", 'h'},
    [FLAG_VERSION] = {"version", NULL, "print the version"},
};

// The command's own flags, then the common ones, then NULL.
static const Flag *flag_at(const Command *command, int index) {
  int common = index - command->flag_count;
  if (common < 0)
    return &command->flags[index];
  return common < COUNT_OF(common_flags) ? &common_flags[common] : NULL;
}

static bool requires_value(const Flag *flag) {
  return flag->argument && flag->argument[strlen(flag->argument) - 1] != ']';
}

typedef struct {
  char text[128];
} FlagText;

static FlagText flag_text(const Flag *flag, bool with_argument) {
  FlagText result;
  char letter[] = {'-', flag->letter, flag->name ? ',' : 0, ' ', 0};
  const char *argument = with_argument && flag->argument ? flag->argument : "";
  bool optional = *argument && !requires_value(flag);
  snprintf(result.text, sizeof result.text, "%s%s%s%s%s",
           flag->letter && (with_argument || !flag->name) ? letter : "", flag->name ? "--" : "",
           flag->name ? flag->name : "",
           optional    ? "[="
           : *argument ? " "
                       : "",
           argument + optional);
  return result;
}

// Fills lines from `indent` to HELP_WIDTH. The cursor stands at `indent`.
static void print_wrapped(const char *text, int indent) {
  for (int column = indent; *text; text += strspn(text, " ")) {
    int size = (int)strcspn(text, " ");
    if (column > indent && column + 1 + size > HELP_WIDTH)
      column = printf("\n%*s", indent, "") - 1;
    column += printf("%s%.*s", column > indent ? " " : "", size, text);
    text += size;
  }
  putchar('\n');
}

static void print_help(const Command *command) {
  printf("usage: %s %s\n\n", command->name, command->usage);
  print_wrapped(command->description, 0);
  putchar('\n');
  for (int i = 0; flag_at(command, i); i++) {
    int column = printf("  %s", flag_text(flag_at(command, i), true).text);
    if (column + 2 > HELP_COLUMN)
      column = printf("\n") - 1;
    printf("%*s", HELP_COLUMN - column, "");
    print_wrapped(flag_at(command, i)->help, HELP_COLUMN);
  }
  printf("\nExamples:\n  ");
  for (const char *cursor = command->examples; *cursor; cursor++)
    printf(*cursor == '\n' && cursor[1] ? "%c  " : "%c", *cursor);
}

static void print_roff(const char *requests, const char *text) {
  printf("%s\\&", requests);
  for (; *text; text++)
    printf(*text == '-' || *text == '\\' ? "\\%c" : "%c", *text == '\\' ? 'e' : *text);
  putchar('\n');
}

static void print_manual(const Command *command) {
  printf(".TH %s 1 \"\" \"aclc %s\"\n.SH NAME\n%s \\- %s\n.SH SYNOPSIS\n.B %s\n", command->name,
         ACLC_VERSION, command->name, command->summary, command->name);
  print_roff("", command->usage);
  print_roff(".SH DESCRIPTION\n", command->description);
  printf(".SH OPTIONS\n");
  for (int i = 0; flag_at(command, i); i++) {
    print_roff(".TP\n.B ", flag_text(flag_at(command, i), true).text);
    print_roff("", flag_at(command, i)->help);
  }
  print_roff(".SH EXIT STATUS\n",
             "0 when done, 1 for a bad model, input or environment, 2 for a bad command line.");
  print_roff(".SH EXAMPLES\n.nf\n", command->examples);
  printf(".fi\n");
}

static _Noreturn void answer(const Command *command, int common_flag, const char *value) {
  if (common_flag == FLAG_VERSION)
    printf("%s %s\n", command->name, ACLC_VERSION);
  else if (value && strcmp(value, "man") == 0)
    print_manual(command);
  else
    print_help(command);
  exit(command_report(command, STATUS_OK));
}

// Also gives the value that is attached to the word, if any.
static int find_flag(const Command *command, const char *word, const char **attached) {
  bool is_long = word[1] == '-';
  char name[64];
  size_t size = strcspn(word, "=");
  snprintf(name, sizeof name, "%.*s", (int)size - 1 - is_long, word + 1 + is_long);
  Suggestion suggestion = {name};
  for (int i = 0; flag_at(command, i); i++)
    if (flag_at(command, i)->name)
      suggestion_consider(&suggestion, flag_at(command, i)->name);
  // "-output" lacks a dash; it is not "-o utput".
  bool is_letter = !is_long && !(suggestion.best && strcmp(suggestion.best, name) == 0);
  for (int i = 0; flag_at(command, i); i++) {
    const Flag *flag = flag_at(command, i);
    if (is_long ? flag->name && strcmp(flag->name, name) == 0
                : is_letter && flag->letter == word[1]) {
      *attached = is_long ? (word[size] ? word + size + 1 : NULL) : (word[2] ? word + 2 : NULL);
      return i;
    }
  }
  command_usage_error(command, "unknown flag \"%.*s\"%s", (int)size, word,
                      suggestion_text(&suggestion, "--").text);
}

bool arguments_next(Arguments *arguments) {
  const Command *command = arguments->command;
  if (*arguments->rest && !arguments->flags_ended && strcmp(*arguments->rest, "--") == 0) {
    arguments->flags_ended = true;
    arguments->rest++;
  }
  if (!*arguments->rest)
    return false;
  const char *word = *arguments->rest++;
  arguments->flag = POSITIONAL;
  arguments->value = word;
  if (arguments->flags_ended || word[0] != '-' || !word[1])
    return true;
  arguments->flag = find_flag(command, word, &arguments->value);
  const Flag *flag = flag_at(command, arguments->flag);
  if (arguments->value && !flag->argument)
    command_usage_error(command, "%s takes no value", flag_text(flag, false).text);
  if (!arguments->value && requires_value(flag)) {
    if (!*arguments->rest)
      command_usage_error(command, "%s needs %s", flag_text(flag, false).text, flag->argument);
    arguments->value = *arguments->rest++;
  }
  if (arguments->flag >= command->flag_count)
    answer(command, arguments->flag - command->flag_count, arguments->value);
  return true;
}

int64_t arguments_int(const Arguments *arguments, int64_t low, int64_t high) {
  char *end = NULL;
  errno = 0;
  int64_t number = strtoll(arguments->value, &end, 10);
  if (errno || end == arguments->value || *end || number < low || number > high)
    command_usage_error(arguments->command,
                        "%s takes a whole number from %" PRId64 " to %" PRId64 ", not \"%s\"",
                        flag_text(flag_at(arguments->command, arguments->flag), false).text, low,
                        high, arguments->value);
  return number;
}

void print_plain(FILE *stream, const char *format, ...) {
  va_list values;
  va_start(values, format);
  char *text = NULL;
  int size = vasprintf(&text, format, values);
  va_end(values);
  if (size < 0) {
    fputs("out of memory\n", stream);
    return;
  }
  for (int i = 0; i < size; i++)
    if ((unsigned char)text[i] < ' ' && text[i] != '\n' && text[i] != '\t')
      text[i] = '?';
  fputs(text, stream);
  free(text);
}

void command_usage_error(const Command *command, const char *format, ...) {
  va_list values;
  va_start(values, format);
  fprintf(stderr, "%s: ", command->name);
  vfprintf(stderr, format, values);
  fprintf(stderr, "\nusage: %s %s\n\"%s --help\" lists the flags.\n", command->name, command->usage,
          command->name);
  va_end(values);
  exit(EXIT_BAD_USAGE);
}

int command_report(const Command *command, Status error) {
  if (!error && (fflush(stdout) || ferror(stdout)))
    error = status_error("standard output: %s", strerror(errno));
  if (!error)
    return 0;
  print_plain(stderr, "%s: %s\n", command->name, status_message(error));
  status_free(error);
  return EXIT_BAD_INPUT;
}
