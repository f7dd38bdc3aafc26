#include "support/riff.h"

#include "support/numbers.h"

#include <string.h>

enum { FILE_HEADER_SIZE = 12, CHUNK_HEADER_SIZE = 8 };

int64_t riff_number(const uint8_t *bytes, int count) {
  int64_t number = 0;
  while (count--)
    number = number << 8 | bytes[count];
  return number;
}

RiffChunk riff_find(Bytes file, const char *name) {
  int64_t end = (int64_t)file.size;
  if (end < FILE_HEADER_SIZE || memcmp(file.data, "RIFF", 4) != 0)
    return (RiffChunk){0};
  for (int64_t at = FILE_HEADER_SIZE + CHUNK_HEADER_SIZE; at <= end;) {
    const uint8_t *header = file.data + at - CHUNK_HEADER_SIZE;
    RiffChunk chunk = {file.data + at, riff_number(header + 4, 4), end - at};
    if (memcmp(header, name, 4) == 0)
      return chunk;
    at += round_up(chunk.size, 2) + CHUNK_HEADER_SIZE;
  }
  return (RiffChunk){0};
}
