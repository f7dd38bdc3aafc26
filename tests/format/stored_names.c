// Prints every name that a model.bin can hold. Each line is an operator or group with its
// attributes, or an enumeration with its choices.
#include <stdio.h>

#include "ir/ops.h"
#include "ir/packing.h"

enum { PATH_SIZE = 256 };

static void print_choices(const char *path, const char *const *names) {
  // A stored file leaves out the first choice, so its place matters.
  printf("%s default=%s", path, names[0]);
  for (int i = 1; names[i]; i++)
    printf(" %s", names[i]);
  printf("\n");
}

static void print_fields(const char *owner, const Schema *schema) {
  printf("%s", owner);
  for (int i = 0; i < schema->field_count; i++)
    printf(" %s", schema->fields[i].name);
  printf("\n");

  for (int i = 0; i < schema->field_count; i++) {
    const Field *field = &schema->fields[i];
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "%s.%s", owner, field->name);
    if (field->kind == FIELD_STRUCT)
      print_fields(path, field->detail);
    else if (field->kind == FIELD_ENUM)
      print_choices(path, field->detail);
  }
}

int main(void) {
  print_choices("dtype", dtype_names);
  print_fields("packing", &packing_schema);
  for (Op op = 0; op < OP_COUNT; op++)
    print_fields(op_name(op), op_info(op)->schema);
  return 0;
}
