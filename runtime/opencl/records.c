#include "runtime/opencl/records.h"

#include "support/checksum.h"

#include <string.h>

static const char signature[16] = "aclc opencl 1\n";

typedef struct {
  uint64_t owner, key, size, checksum;
} Header;

static uint64_t record_checksum(const Record *record) {
  return checksum_of(record->data, record->size) ^ record->owner ^ record->key;
}

Records records_create(Arena *arena) {
  return (Records){.index = {arena}};
}

const Record *records_find(const Records *records, uint64_t owner, uint64_t key) {
  return map_find(&records->index, (uint64_t[]){owner, key}, sizeof(uint64_t[2]));
}

void records_put(Records *records, Record record) {
  Arena *arena = records->index.arena;
  void **slot =
      map_slot(&records->index, (uint64_t[]){record.owner, record.key}, sizeof(uint64_t[2]));
  if (!*slot) {
    *slot = ARENA_NEW(arena, Record);
    ARRAY_PUSH(arena, &records->list, *slot);
  }
  record.data = arena_copy(arena, record.data, record.size);
  *(Record *)*slot = record;
}

Status records_parse(Records *records, Bytes file) {
  if (file.size < sizeof signature || memcmp(file.data, signature, sizeof signature) != 0)
    return status_error("this is not a tuning file");
  for (size_t at = sizeof signature; at < file.size;) {
    Header header;
    if (file.size - at < sizeof header)
      return status_error("the tuning file is cut short");
    memcpy(&header, file.data + at, sizeof header);
    at += sizeof header;
    if (file.size - at < header.size)
      return status_error("the tuning file is cut short");
    Record record = {header.owner, header.key, header.size, file.data + at};
    if (record_checksum(&record) != header.checksum)
      return status_error("the tuning file is damaged");
    records_put(records, record);
    at += header.size;
  }
  return STATUS_OK;
}

Status records_read(Records *records, const char *path) {
  Arena *mapping = arena_create(records->index.arena);
  Bytes file;
  Status status = file_map(mapping, path, &file);
  if (!status && file.size)
    status = status_wrap(records_parse(records, file), "%s", path);
  arena_destroy(mapping);
  return status;
}

static Status write_all(FILE *stream, void *context) {
  const Records *records = context;
  fwrite(signature, sizeof signature, 1, stream);
  for (int i = 0; i < records->list.count; i++) {
    const Record *record = records->list.items[i];
    Header header = {record->owner, record->key, record->size, record_checksum(record)};
    fwrite(&header, sizeof header, 1, stream);
    fwrite(record->data, 1, record->size, stream);
  }
  return STATUS_OK;
}

Status records_write(const Records *records, const char *path) {
  return file_replace(path, write_all, (void *)records);
}
