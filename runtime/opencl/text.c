#include "runtime/opencl/text.h"

#include <stdio.h>
#include <string.h>

void text_add_list(Text *text, const char *format, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  size_t room = text->capacity - text->size;
  size_t added = (size_t)vsnprintf(room ? text->data + text->size : NULL, room, format, arguments);
  if (added >= room) {
    text->capacity = 2 * (text->size + added) + 256;
    text->data = memcpy(arena_array(text->arena, text->capacity, 1), text_string(text), text->size);
    vsnprintf(text->data + text->size, added + 1, format, again);
  }
  va_end(again);
  text->size += added;
}

void text_add(Text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  text_add_list(text, format, arguments);
  va_end(arguments);
}
