// Failures are returned, never printed. A Status is NULL or an owned message.
#pragma once

#include <stdarg.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define MUST_USE __attribute__((warn_unused_result))

typedef struct aclc_error *Status;

#define STATUS_OK ((Status)0)

// Returns from the calling function if `expression` fails.
#define TRY(expression)                                                                            \
  do {                                                                                             \
    Status tried_ = (expression);                                                                  \
    if (tried_)                                                                                    \
      return tried_;                                                                               \
  } while (0)

MUST_USE __attribute__((returns_nonnull)) Status status_error(const char *format, ...)
    PRINTF_LIKE(1);

MUST_USE __attribute__((returns_nonnull, format(printf, 1, 0))) Status
status_format(const char *format, va_list arguments);

// A failure with this message, or success for NULL.
MUST_USE Status status_from_message(const char *message);

// The failure that can be reported without allocating.
MUST_USE __attribute__((returns_nonnull)) Status status_out_of_memory(void);

// Consumes `cause` and returns "context: cause". Success passes through.
MUST_USE Status status_wrap(Status cause, const char *format, ...) PRINTF_LIKE(2);

// Consumes both and returns their messages on consecutive lines. Either may be success.
MUST_USE Status status_join(Status first, Status second);

const char *status_message(Status status);
void status_free(Status status);
