#include "frontend/common/signatures.h"

#include <string.h>

#define MOST_LISTED 50

static const char *list_keys(Arena *arena, const char *const *keys, int count) {
  const char *list = count ? "" : "none";
  for (int i = 0; i < count && i < MOST_LISTED; i++)
    list = arena_format(arena, "%s%s\"%.100s\"", list, i ? ", " : "", keys[i]);
  return list;
}

Status signatures_choose(Arena *arena, const Source *source, const char *const *keys, int count,
                         int *chosen) {
  const char *asked = source->signature;
  for (*chosen = 0; *chosen < count; ++*chosen)
    if (strcmp(keys[*chosen], asked ? asked : "serving_default") == 0)
      return STATUS_OK;
  *chosen = !asked && count == 1 ? 0 : -1;
  if (asked)
    return status_error("has no signature \"%s\"; it has %s", asked, list_keys(arena, keys, count));
  if (count > 1)
    return status_error("has several signatures; choose one with --signature: %s",
                        list_keys(arena, keys, count));
  return STATUS_OK;
}
