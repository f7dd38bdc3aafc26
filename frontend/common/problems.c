#include "frontend/common/problems.h"

#include <string.h>

bool problems_add(Problems *problems, Status status) {
  if (!status)
    return true;
  Arena *arena = problems->seen.arena;
  const char *message = arena_take_message(arena, status);
  if (!map_get(&problems->seen, message)) {
    map_set(&problems->seen, message, problems);
    ARRAY_PUSH(arena, &problems->messages, message);
  }
  return false;
}

bool problems_spend(Problems *problems, size_t work) {
  problems->work_left -= (int64_t)work;
  return problems->work_left >= 0 ||
         problems_add(
             problems,
             status_error("its functions, loops and tensors expand far beyond the file's size"));
}

Status problems_status(const Problems *problems) {
  size_t size = 1;
  for (int i = 0; i < problems->messages.count; i++)
    size += strlen(problems->messages.items[i]) + 1;
  char *text = arena_array(problems->seen.arena, size, 1);
  char *end = text;
  for (int i = 0; i < problems->messages.count; i++)
    end = stpcpy(stpcpy(end, i ? "\n" : ""), problems->messages.items[i]);
  return problems->messages.count ? status_error("%s", text) : STATUS_OK;
}
