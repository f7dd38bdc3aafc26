// Reading files by mapping them, and replacing them all at once.
#pragma once

#include "support/arena.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define HUGE_PAGE ((size_t)2 << 20)

typedef struct Bytes {
  const uint8_t *data;
  size_t size;
  bool mapped; // backed by a file, so that its pages can be dropped and read again
} Bytes;

// Maps a regular file read-only until `arena` is destroyed. Errors name the path.
MUST_USE Status file_map(Arena *arena, const char *path, Bytes *contents);

// Asks that what is not yet cached of a whole mapped file be read into huge pages.
void file_prefer_huge_pages(Bytes contents);

// Gives the memory behind a part of a mapped file back to the system. The bytes stay readable.
void file_drop_pages(Bytes part);

typedef Status (*FileWriter)(FILE *stream, void *context);

// Writes to a temporary name, and renames it to `path` only if all went well.
// "-" is standard output; devices and pipes are written in place.
MUST_USE Status file_replace(const char *path, FileWriter write, void *context);

// Collects what `write` writes in a block of `arena`, followed by a zero byte.
MUST_USE Status file_capture(Arena *arena, FileWriter write, void *context, Bytes *contents);
