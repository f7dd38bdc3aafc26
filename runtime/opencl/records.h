// The format of tuning files and of the cache of programs: a signature, then records of bytes, each
// under a key for one device and driver, and each with a checksum.
#pragma once

#include "support/array.h"
#include "support/file.h"
#include "support/map.h"

typedef struct Record {
  uint64_t owner, key;
  size_t size;
  const void *data;
} Record;

typedef struct Records {
  ARRAY(Record *) list;
  Map index;
} Records;

Records records_create(Arena *arena);

// NULL if there is none.
const Record *records_find(const Records *records, uint64_t owner, uint64_t key);
// Copies the record, in place of any with its owner and key.
void records_put(Records *records, Record record);

// Adds a file's records, and refuses a damaged one.
MUST_USE Status records_parse(Records *records, Bytes file);
MUST_USE Status records_read(Records *records, const char *path);
MUST_USE Status records_write(const Records *records, const char *path);
