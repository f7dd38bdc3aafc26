// protobuf-c copies every bytes field, recurses without limit, and can turn two bytes into a
// struct of hundreds. So a first pass checks the nesting and writes a slim copy of the input, in
// which each field left in place is a `Bytes`; protobuf-c then parses that on a budget.
#include "frontend/protobuf.h"

#include "support/unpack.h"

#include <string.h>

#define MAX_DEPTH 210
#define PADDED_LENGTH_SIZE 5
#define MAX_SLIM_SIZE ((size_t)INT32_MAX)
#define BUDGET_BASE ((size_t)16 << 20)
#define BUDGET_PER_BYTE 32

typedef struct {
  const uint8_t *at, *end;
} Cursor;

typedef struct {
  Bytes contents;
  ProtobufField in_place;
  uint8_t *slim; // NULL while measuring
  size_t size, bytes_in_place;
} Slimmer;

static bool read_varint(Cursor *cursor, uint64_t *value) {
  *value = 0;
  for (int shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
    uint8_t byte = *cursor->at++;
    *value |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80)
      return true;
  }
  return false;
}

bool protobuf_take_varint(Bytes *bytes, uint64_t *value) {
  Cursor cursor = {bytes->data, bytes->data + bytes->size};
  bool valid = read_varint(&cursor, value);
  *bytes = (Bytes){cursor.at, (size_t)(cursor.end - cursor.at), bytes->mapped};
  return valid;
}

// Steps over a field's value. For a length-prefixed one, `payload` is what follows the length.
static bool read_value(Cursor *cursor, unsigned wire_type, Cursor *payload) {
  uint64_t size = wire_type == PROTOBUF_C_WIRE_TYPE_64BIT ? 8 : 4;
  if (wire_type == PROTOBUF_C_WIRE_TYPE_VARINT)
    return read_varint(cursor, &size);
  if (wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) {
    if (!read_varint(cursor, &size))
      return false;
  } else if (wire_type != PROTOBUF_C_WIRE_TYPE_64BIT && wire_type != PROTOBUF_C_WIRE_TYPE_32BIT) {
    return false;
  }
  if (size > (uint64_t)(cursor->end - cursor->at))
    return false;
  *payload = (Cursor){cursor->at, cursor->at + size};
  cursor->at += size;
  return true;
}

static void emit(Slimmer *slimmer, const void *data, size_t size) {
  if (slimmer->slim)
    memcpy(slimmer->slim + slimmer->size, data, size);
  slimmer->size += size;
}

static void write_padded_length(uint8_t *destination, size_t length) {
  for (int i = 0; i < PADDED_LENGTH_SIZE; i++)
    destination[i] = ((length >> (7 * i)) & 0x7f) | (i + 1 < PADDED_LENGTH_SIZE ? 0x80 : 0);
}

static Status slim_message(Slimmer *slimmer, const ProtobufCMessageDescriptor *descriptor,
                           Cursor cursor, int depth);

// Writes a length, then the slim form of a message, or a reference if `descriptor` is NULL.
static Status slim_payload(Slimmer *slimmer, const ProtobufCMessageDescriptor *descriptor,
                           Cursor payload, int depth) {
  size_t start = slimmer->size += PADDED_LENGTH_SIZE;
  if (descriptor) {
    TRY(slim_message(slimmer, descriptor, payload, depth + 1));
  } else {
    Bytes reference = {payload.at, (size_t)(payload.end - payload.at), slimmer->contents.mapped};
    emit(slimmer, &reference, sizeof reference);
    slimmer->bytes_in_place += reference.size;
  }
  if (slimmer->slim)
    write_padded_length(slimmer->slim + start - PADDED_LENGTH_SIZE, slimmer->size - start);
  return STATUS_OK;
}

static Status slim_message(Slimmer *slimmer, const ProtobufCMessageDescriptor *descriptor,
                           Cursor cursor, int depth) {
  if (depth > MAX_DEPTH)
    return status_error("messages nest more than %d deep", MAX_DEPTH);
  while (cursor.at < cursor.end) {
    const uint8_t *start = cursor.at;
    uint64_t tag;
    Cursor payload = {0};
    bool valid = read_varint(&cursor, &tag) && tag >= 8 && tag <= UINT32_MAX;
    const uint8_t *after_tag = cursor.at;
    if (!valid || !read_value(&cursor, tag & 7, &payload))
      return status_error("is damaged or truncated: bad %s field at byte %td",
                          descriptor->short_name, start - slimmer->contents.data);
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(descriptor, (unsigned)(tag >> 3));
    bool nested = field && field->type == PROTOBUF_C_TYPE_MESSAGE;
    bool in_place = descriptor == slimmer->in_place.message && tag >> 3 == slimmer->in_place.number;
    if ((tag & 7) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED && (nested || in_place)) {
      emit(slimmer, start, (size_t)(after_tag - start));
      TRY(slim_payload(slimmer, nested ? field->descriptor : NULL, payload, depth));
    } else {
      emit(slimmer, start, (size_t)(cursor.at - start));
    }
  }
  return STATUS_OK;
}

Status protobuf_parse(Arena *arena, const ProtobufCMessageDescriptor *descriptor, Bytes contents,
                      ProtobufField in_place, void **message) {
  Cursor whole = {contents.data, contents.data + contents.size};
  Slimmer measure = {contents, in_place};
  TRY(slim_message(&measure, descriptor, whole, 0));
  if (measure.size > MAX_SLIM_SIZE)
    return status_error("holds more than the 2 GB that a protocol buffer can");
  Slimmer slimmer = {contents, in_place, arena_block(arena, measure.size)};
  TRY(slim_message(&slimmer, descriptor, whole, 0));
  file_drop_pages(contents);

  UnpackBudget budget = {arena,
                         BUDGET_BASE + BUDGET_PER_BYTE * (contents.size - slimmer.bytes_in_place)};
  *message = unpack_within(&budget, descriptor, slimmer.slim, slimmer.size);
  arena_free_block(arena, slimmer.slim);
  if (budget.spent)
    return status_error("is damaged: reading it takes over %d times its size in memory",
                        BUDGET_PER_BYTE);
  if (!*message)
    return status_error("is damaged: it is not a valid %s", descriptor->short_name);
  return STATUS_OK;
}

Bytes protobuf_in_place(ProtobufCBinaryData field) {
  Bytes bytes = {(const uint8_t *)""};
  if (field.len == sizeof bytes)
    memcpy(&bytes, field.data, sizeof bytes);
  return bytes;
}

const char *protobuf_text(Arena *arena, ProtobufCBinaryData field) {
  char *text = arena_array(arena, field.len + 1, 1);
  if (field.len)
    memcpy(text, field.data, field.len);
  return text;
}

static bool unknown_payload(const ProtobufCMessageUnknownField *field, unsigned number,
                            Bytes *bytes) {
  Cursor payload = {0};
  if (field->tag != number || field->wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED ||
      !read_value(&(Cursor){field->data, field->data + field->len}, field->wire_type, &payload))
    return false;
  *bytes = (Bytes){payload.at, (size_t)(payload.end - payload.at)};
  return true;
}

static const void *member_at(const ProtobufCMessage *message, unsigned offset) {
  return (const char *)message + offset;
}

const char *protobuf_newer_string(Arena *arena, const ProtobufCMessage *message, unsigned number) {
  const ProtobufCFieldDescriptor *field =
      protobuf_c_message_descriptor_get_field(message->descriptor, number);
  const char *text = field ? *(const char *const *)member_at(message, field->offset) : NULL;
  Bytes bytes;
  for (unsigned i = 0; i < message->n_unknown_fields; i++)
    if (unknown_payload(&message->unknown_fields[i], number, &bytes))
      text = protobuf_text(arena, (ProtobufCBinaryData){bytes.size, (uint8_t *)bytes.data});
  return text ? text : "";
}

Status protobuf_newer_messages(Arena *arena, const ProtobufCMessage *message, unsigned number,
                               const ProtobufCMessageDescriptor *item, ProtobufField in_place,
                               void ***items, size_t *count) {
  const ProtobufCFieldDescriptor *field =
      protobuf_c_message_descriptor_get_field(message->descriptor, number);
  if (field) {
    *items = *(void **const *)member_at(message, field->offset);
    *count = *(const size_t *)member_at(message, field->quantifier_offset);
    return STATUS_OK;
  }
  *items = ARENA_ARRAY(arena, void *, message->n_unknown_fields);
  *count = 0;
  Bytes bytes;
  for (unsigned i = 0; i < message->n_unknown_fields; i++)
    if (unknown_payload(&message->unknown_fields[i], number, &bytes))
      TRY(protobuf_parse(arena, item, bytes, in_place, &(*items)[(*count)++]));
  return STATUS_OK;
}
