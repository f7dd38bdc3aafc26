// The chunks of a little-endian RIFF file, such as a WAV file.
#pragma once

#include "support/file.h"

typedef struct RiffChunk {
  const uint8_t *data; // NULL if there is no such chunk
  int64_t size;        // as its header states it
  int64_t available;   // the bytes from `data` to the end of the file
} RiffChunk;

RiffChunk riff_find(Bytes file, const char *name);

int64_t riff_number(const uint8_t *bytes, int count);
