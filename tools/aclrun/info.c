#include "tools/aclrun/info.h"

#include "tools/common/command.h"

#include <ctype.h>
#include <inttypes.h>

enum { SHOWN_METADATA = 72 };

typedef const aclc_port *(*PortGetter)(const aclc_model *model, int index);

static void print_ports(Arena *arena, const aclc_model *model, const char *role, PortGetter get) {
  const aclc_port *port = NULL;
  for (int i = 0; (port = get(model, i)); i++) {
    print_plain(stdout, "%-9s %s: %s", role, port->name, port_type_text(arena, port));
    if (port->scale != 0)
      printf(", scale %.9g, zero point %" PRId64, port->scale, port->zero_point);
    puts(port->state ? ", state" : port->optional ? ", optional" : "");
  }
}

static void print_metadata(const aclc_model *model) {
  const char *key = NULL;
  for (int i = 0; (key = aclc_model_metadata_key(model, i)); i++) {
    size_t size = 0;
    const char *value = aclc_model_metadata(model, key, &size);
    size_t shown = 0;
    while (shown < size && shown < SHOWN_METADATA && !iscntrl((unsigned char)value[shown]))
      shown++;
    print_plain(stdout, "%-9s %s: %.*s", "metadata", key, (int)shown, value);
    if (shown < size)
      printf("... (%zu bytes)", size);
    putchar('\n');
  }
}

void info_print(Arena *arena, const Job *job, size_t memory) {
  print_ports(arena, job->model, "input", aclc_model_input);
  print_ports(arena, job->model, "output", aclc_model_output);
  print_metadata(job->model);
  if (memory)
    printf("%-9s %zu KiB for a run, besides the weights\n", "memory", (memory + 1023) / 1024);
  printf("%-9s %s\n", "backend", aclc_session_backend(job->session));
  printf("%-9s version %d\n", "format", aclc_model_format_version(job->model));
}

static json_t *ports_json(Arena *arena, const aclc_model *model, PortGetter get) {
  json_t *list = json_array();
  const aclc_port *port = NULL;
  for (int i = 0; (port = get(model, i)); i++) {
    json_t *entry =
        json_pack("{so ss so sb sb}", "name", json_text(arena, port->name), "dtype",
                  aclc_dtype_name(port->dtype), "shape", json_shape(port->rank, port->shape),
                  "optional", port->optional, "state", port->state);
    if (port->scale != 0) {
      json_object_set_new(entry, "scale", json_number(port->scale));
      json_object_set_new(entry, "zero_point", json_integer(port->zero_point));
    }
    json_array_append_new(list, entry);
  }
  return list;
}

void info_add_json(Arena *arena, const Job *job, size_t memory, json_t *report) {
  json_t *metadata = json_object();
  const char *key = NULL;
  for (int i = 0; (key = aclc_model_metadata_key(job->model, i)); i++) {
    json_t *valid_key = json_text(arena, key);
    json_object_set_new(metadata, json_string_value(valid_key),
                        json_text(arena, aclc_model_metadata(job->model, key, NULL)));
    json_decref(valid_key);
  }
  json_object_set_new(report, "inputs", ports_json(arena, job->model, aclc_model_input));
  json_object_set_new(report, "outputs", ports_json(arena, job->model, aclc_model_output));
  json_object_set_new(report, "metadata", metadata);
  json_object_set_new(report, "memory_bytes",
                      memory ? json_integer((json_int_t)memory) : json_null());
  json_object_set_new(report, "format_version",
                      json_integer(aclc_model_format_version(job->model)));
}
