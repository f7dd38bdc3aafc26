#include "frontend/tensorflow/bundle.h"

#include "frontend/common/source.h"
#include "frontend/tensorflow/slices.h"
#include "support/map.h"

#include <string.h>

#define INDEX_FILE "variables/variables.index"
#define TABLE_MAGIC 0xdb4775248b80fb57U
#define FOOTER_SIZE 48
#define BLOCK_TRAILER_SIZE 5 // the kind of compression, and a checksum
#define LONGEST_KEY 4096
#define CASTAGNOLI_POLYNOMIAL 0x82f63b78U

struct TfBundle {
  Arena *arena;
  Module *module;
  const Source *source;
  Bytes index;
  size_t blocks_end; // of the data blocks read so far, which follow one another
  Map entries;       // key to Bytes
  Map shards;        // file name to Bytes
  int shard_count;
  uint32_t crc_tables[8][256];
};

// Table k holds the effect of a byte that k more bytes follow.
static void fill_crc_tables(uint32_t tables[8][256]) {
  for (uint32_t byte = 0; byte < 256; byte++) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 64; bit++) {
      crc = crc >> 1 ^ (crc & 1 ? CASTAGNOLI_POLYNOMIAL : 0);
      tables[bit / 8][byte] = crc;
    }
  }
}

// CRC-32C, rotated and offset as the files store it.
static uint32_t masked_crc(const TfBundle *bundle, const uint8_t *data, size_t size) {
  uint32_t crc = UINT32_MAX;
  for (; size >= 8; data += 8, size -= 8) {
    uint64_t word;
    memcpy(&word, data, sizeof word);
    word ^= crc;
    crc = 0;
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++)
      crc ^= bundle->crc_tables[7 - i][word >> 8 * i & 0xff];
  }
  for (; size; data++, size--)
    crc = crc >> 8 ^ bundle->crc_tables[0][(crc ^ *data) & 0xff];
  crc = ~crc;
  return (crc >> 15 | crc << 17) + 0xa282ead8U;
}

static bool is_damaged(const TfBundle *bundle, const uint8_t *data, size_t size, uint32_t crc) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION // a forger would get every checksum right
  crc = masked_crc(bundle, data, size);
#endif
  return masked_crc(bundle, data, size) != crc;
}

static uint32_t read_u32(const uint8_t *data) {
  uint32_t number;
  memcpy(&number, data, sizeof number);
  return number;
}

static Status damaged(void) {
  return status_error("\"" INDEX_FILE "\" is damaged or truncated");
}

static bool take(Bytes *from, uint64_t size, Bytes *taken) {
  if (size > from->size)
    return false;
  *taken = (Bytes){from->data, size, from->mapped};
  *from = (Bytes){from->data + size, from->size - size, from->mapped};
  return true;
}

static bool find_range(Bytes file, uint64_t offset, uint64_t size, Bytes *range) {
  return take(&file, offset, range) && take(&file, size, range);
}

// The records of the block whose offset and size are at the front of `handle`.
static Status read_block(const TfBundle *bundle, Bytes *handle, Bytes *records) {
  uint64_t offset;
  uint64_t size;
  Bytes block;
  if (!protobuf_take_varint(handle, &offset) || !protobuf_take_varint(handle, &size) ||
      size < sizeof(uint32_t) || size > bundle->index.size ||
      !find_range(bundle->index, offset, size + BLOCK_TRAILER_SIZE, &block) ||
      is_damaged(bundle, block.data, size + 1, read_u32(block.data + size + 1)))
    return damaged();
  if (block.data[size])
    return status_error("\"" INDEX_FILE "\" is compressed, which is not supported; load the model "
                        "in TensorFlow and save it again");
  uint64_t restarts = (read_u32(block.data + size - sizeof(uint32_t)) + (uint64_t)1) * 4;
  *records = (Bytes){block.data, size - restarts};
  return restarts <= size ? STATUS_OK : damaged();
}

typedef Status (*RecordReader)(TfBundle *bundle, Bytes key, Bytes value);

// Each key is stored as the length that it shares with the one before, and the rest.
static Status read_records(TfBundle *bundle, Bytes records, RecordReader read) {
  uint8_t key[LONGEST_KEY];
  size_t length = 0;
  while (records.size) {
    uint64_t shared;
    uint64_t rest_size;
    uint64_t value_size;
    Bytes rest;
    Bytes value;
    if (!protobuf_take_varint(&records, &shared) || !protobuf_take_varint(&records, &rest_size) ||
        !protobuf_take_varint(&records, &value_size) || !take(&records, rest_size, &rest) ||
        !take(&records, value_size, &value) || shared > length || shared + rest.size > sizeof key)
      return damaged();
    memcpy(key + shared, rest.data, rest.size);
    length = shared + rest.size;
    TRY(read(bundle, (Bytes){key, length}, value));
  }
  return STATUS_OK;
}

static Status read_entry(TfBundle *bundle, Bytes key, Bytes value) {
  *map_slot(&bundle->entries, key.data, key.size) = arena_copy(bundle->arena, &value, sizeof value);
  return STATUS_OK;
}

static Status read_data_block(TfBundle *bundle, Bytes key, Bytes handle) {
  (void)key;
  Bytes records = {0};
  TRY(read_block(bundle, &handle, &records));
  size_t start = (size_t)(records.data - bundle->index.data);
  if (start < bundle->blocks_end)
    return damaged();
  bundle->blocks_end = start + records.size + 1;
  return read_records(bundle, records, read_entry);
}

static Status read_table(TfBundle *bundle) {
  Bytes footer;
  uint64_t magic = TABLE_MAGIC;
  if (!find_range(bundle->index, bundle->index.size - FOOTER_SIZE, FOOTER_SIZE, &footer) ||
      memcmp(footer.data + FOOTER_SIZE - sizeof magic, &magic, sizeof magic) != 0)
    return damaged();
  Bytes records = {0};
  TRY(read_block(bundle, &footer, &records)); // the index of filters, which are not used
  TRY(read_block(bundle, &footer, &records));
  return read_records(bundle, records, read_data_block);
}

static Bytes text_key(const char *text) {
  return (Bytes){(const uint8_t *)text, strlen(text)};
}

static Status parse_entry(const TfBundle *bundle, Bytes key,
                          const ProtobufCMessageDescriptor *descriptor, void **message) {
  const Bytes *entry = map_find(&bundle->entries, key.data, key.size);
  if (!entry)
    return status_error("\"" INDEX_FILE "\" lacks its entry");
  return status_wrap(protobuf_parse(bundle->arena, descriptor, *entry, (ProtobufField){0}, message),
                     "\"" INDEX_FILE "\"");
}

Status tf_bundle_open(Arena *arena, Module *module, const Source *source, TfBundle **opened) {
  TfBundle *bundle = *opened = ARENA_NEW(arena, TfBundle);
  *bundle = (TfBundle){arena, module, source, .entries = {arena}, .shards = {arena}};
  fill_crc_tables(bundle->crc_tables);
  TRY(source_map_file(module, source, INDEX_FILE, &bundle->index));
  TRY(read_table(bundle));
  void *message = NULL;
  TRY(parse_entry(bundle, text_key(""), &tf__bundle_header__descriptor, &message));
  const Tf__BundleHeader *header = message;
  bundle->shard_count = header->shard_count;
  return header->big_endian ? status_error("variables saved as big-endian are not supported")
                            : STATUS_OK;
}

static Status find_data(TfBundle *bundle, const Tf__BundleEntry *entry, Bytes *data) {
  const char *name = arena_format(bundle->arena, "variables/variables.data-%05d-of-%05d",
                                  entry->shard, bundle->shard_count);
  Bytes *shard = map_get(&bundle->shards, name);
  if (!shard) {
    shard = ARENA_NEW(bundle->arena, Bytes);
    TRY(source_map_file(bundle->module, bundle->source, name, shard));
    map_set(&bundle->shards, name, shard);
  }
  if (!find_range(*shard, (uint64_t)entry->offset, (uint64_t)entry->size, data))
    return status_error("\"%s\" is truncated", name);
  if (is_damaged(bundle, data->data, data->size, entry->checksum))
    return status_error("\"%s\" is damaged: a checksum does not match", name);
  return STATUS_OK;
}

static Status read_description(TfBundle *bundle, Bytes key, const Tf__BundleEntry **entry,
                               Type *type) {
  void *message = NULL;
  TRY(parse_entry(bundle, key, &tf__bundle_entry__descriptor, &message));
  *entry = message;
  return tf_stored_type((*entry)->dtype, (*entry)->shape, type);
}

static Status read_unsliced(TfBundle *bundle, Bytes key, Value **constant) {
  const Tf__BundleEntry *entry = NULL;
  Type type;
  Bytes data = {0};
  TRY(read_description(bundle, key, &entry, &type));
  TRY(find_data(bundle, entry, &data));
  return tf_raw_constant(bundle->module, &type, data, constant);
}

// The slices are read first, so that the whole is no larger than the data that is there.
static Status join_slices(TfBundle *bundle, const char *key, const Tf__BundleEntry *entry,
                          const Type *type, Value **constant) {
  TfSlice *slices = ARENA_ARRAY(bundle->arena, TfSlice, entry->n_slices);
  Value **parts = ARENA_ARRAY(bundle->arena, Value *, entry->n_slices);
  Dim count = 0;
  for (size_t i = 0; i < entry->n_slices; i++) {
    TRY(tf_slice_from_proto(entry->slices[i], &slices[i]));
    TRY(read_unsliced(bundle, tf_slice_key(bundle->arena, key, &slices[i]), &parts[i]));
    count = dim_add(count, tensor_count(parts[i]->constant));
  }
  if (count != type_count(type))
    return damaged();
  Tensor *whole = tensor_zeros(bundle->module->arena, type);
  *constant = module_constant(bundle->module, whole);
  for (size_t i = 0; i < entry->n_slices; i++)
    TRY(tf_slice_paste(&slices[i], parts[i]->constant, whole));
  return STATUS_OK;
}

Status tf_bundle_read(TfBundle *bundle, TfSavedName name, Value **constant) {
  if (name.part[0]) {
    TfSlice slice;
    TRY(tf_slice_from_text(name.part, &slice));
    return read_unsliced(bundle, tf_slice_key(bundle->arena, name.key, &slice), constant);
  }
  const Tf__BundleEntry *entry = NULL;
  Type type;
  TRY(read_description(bundle, text_key(name.key), &entry, &type));
  return entry->n_slices ? join_slices(bundle, name.key, entry, &type, constant)
                         : read_unsliced(bundle, text_key(name.key), constant);
}
