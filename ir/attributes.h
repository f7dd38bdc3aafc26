// Attributes are plain structs, described by a table of fields. Copying, comparing, printing,
// parsing and storing all work from that table. A zeroed struct holds every default.
#pragma once

#include "ir/type.h"
#include "support/arena.h"

typedef struct Ints {
  const int64_t *items;
  int count;
} Ints;

typedef struct Floats {
  const double *items;
  int count;
} Floats;

// A temporary list, valid until the end of the enclosing block.
#define INTS(...)                                                                                  \
  ((Ints){(const int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)})

// The item at `index`, or `fallback` past the end.
static inline int64_t ints_at(Ints list, int index, int64_t fallback) {
  return index < list.count ? list.items[index] : fallback;
}

static inline bool ints_all_equal(Ints list, int64_t number) {
  for (int i = 0; i < list.count; i++)
    if (list.items[i] != number)
      return false;
  return true;
}

bool ints_equal(Ints a, Ints b);

typedef enum {
  FIELD_BOOL,   // bool
  FIELD_INT,    // int64_t
  FIELD_FLOAT,  // double
  FIELD_ENUM,   // any enum; `detail` is its names, ended by NULL
  FIELD_INTS,   // Ints
  FIELD_FLOATS, // Floats
  FIELD_STRUCT, // `detail` is its Schema
  // An int64_t or Ints that names axes of the first operand. Negative ones count from the end, and
  // are made non-negative as soon as that operand's rank is known.
  FIELD_AXIS,
  FIELD_AXES,
} FieldKind;

typedef struct Field {
  const char *name; // stable: text IR and model.bin use it
  FieldKind kind;
  size_t offset;
  const void *detail;
} Field;

typedef struct Schema {
  size_t size;
  const Field *fields;
  int field_count;
} Schema;

#define FIELD(Struct, member, kind)                                                                \
  { #member, FIELD_##kind, offsetof(Struct, member), NULL }
#define FIELD_OF(Struct, member, kind, detail)                                                     \
  { #member, FIELD_##kind, offsetof(Struct, member), detail }
#define SCHEMA(Struct, ...)                                                                        \
  { sizeof(Struct), (const Field[]){__VA_ARGS__}, sizeof((Field[]){__VA_ARGS__}) / sizeof(Field) }

extern const Schema no_schema;

static inline void *field_address(const Field *field, const void *attributes) {
  return (char *)attributes + field->offset;
}

// NULL if there is no such field.
const Field *schema_field(const Schema *schema, const char *name);
// The position of `name` among an enum's names, or -1.
int enum_from_name(const char *const *names, const char *name);

bool field_is_default(const Field *field, const void *attributes);

// A deep copy. NULL gives the defaults.
void *attributes_copy(Arena *arena, const Schema *schema, const void *attributes);
bool attributes_equal(const Schema *schema, const void *a, const void *b);
uint64_t attributes_hash(const Schema *schema, const void *attributes, uint64_t seed);

// Makes the FIELD_AXIS and FIELD_AXES fields non-negative, in attributes that own their lists.
MUST_USE Status attributes_resolve_axes(const Schema *schema, void *attributes, int rank);
