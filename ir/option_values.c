#include "ir/option_values.h"

#include <stdlib.h>
#include <string.h>

int choice_position(const char *choices, const char *value) {
  for (int position = 0; *choices; position++) {
    size_t size = strcspn(choices, "|");
    if (size == strlen(value) && strncmp(choices, value, size) == 0)
      return position;
    choices += size + (choices[size] == '|');
  }
  return -1;
}

// "1x3x?x?", with "x" or "," between dimensions. A scalar's is empty.
bool shape_parse(const char *text, Type *shape) {
  *shape = (Type){.dtype = DTYPE_F32};
  while (*text && shape->rank < MAX_RANK) {
    if (shape->rank && *text != 'x' && *text != ',')
      return false;
    text += shape->rank > 0;
    size_t size = *text == '?' ? 1 : strspn(text, "0123456789");
    if (!size)
      return false;
    shape->dims[shape->rank++] = *text == '?' ? DIM_UNKNOWN : strtoll(text, NULL, 10);
    text += size;
  }
  return !*text;
}
