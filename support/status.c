#include "support/status.h"

#include <stdio.h>
#include <stdlib.h>

struct aclc_error {
  char *message;
};

static char out_of_memory_message[] = "out of memory";
static struct aclc_error out_of_memory = {out_of_memory_message};

Status status_out_of_memory(void) {
  return &out_of_memory;
}

Status status_format(const char *format, va_list arguments) {
  Status status = malloc(sizeof *status);
  if (status && vasprintf(&status->message, format, arguments) >= 0)
    return status;
  free(status);
  return &out_of_memory;
}

Status status_error(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  Status status = status_format(format, arguments);
  va_end(arguments);
  return status;
}

Status status_from_message(const char *message) {
  return message ? status_error("%s", message) : STATUS_OK;
}

static Status combine(Status first, const char *separator, Status second) {
  Status both = status_error("%s%s%s", first->message, separator, second->message);
  status_free(first);
  status_free(second);
  return both;
}

Status status_wrap(Status cause, const char *format, ...) {
  if (!cause)
    return STATUS_OK;
  va_list arguments;
  va_start(arguments, format);
  Status context = status_format(format, arguments);
  va_end(arguments);
  return combine(context, ": ", cause);
}

Status status_join(Status first, Status second) {
  if (!first || !second)
    return first ? first : second;
  return combine(first, "\n", second);
}

const char *status_message(Status status) {
  return status ? status->message : "";
}

void status_free(Status status) {
  if (!status || status == &out_of_memory)
    return;
  free(status->message);
  free(status);
}
