#include "frontend/common/source.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

// Copying this much at a time keeps a large weight from being in memory twice.
#define COPY_CHUNK ((size_t)4 << 20)
#define SMALLEST_DROP ((size_t)16 << 10)

// Both paths are canonical.
static bool is_under(const char *path, const char *folder) {
  size_t length = strlen(folder);
  return strncmp(path, folder, length) == 0 && (path[length] == '/' || length == 1);
}

static bool belongs_to_model(const Source *source, const char *path) {
  char real[PATH_MAX];
  if (realpath(source->folder, real) && is_under(path, real))
    return true;
  return source->path && realpath(source->path, real) &&
         strcmp(source->path, source->folder) != 0 && is_under(path, dirname(real));
}

Status source_map_file(Module *module, const Source *source, const char *relative,
                       Bytes *contents) {
  if (!source->folder)
    return status_error("needs the file \"%s\", so the model must be read from a file too",
                        relative);
  char path[PATH_MAX];
  if (relative[0] == '/')
    return status_error("\"%s\" is not a path relative to the model's folder", relative);
  if (!realpath(arena_format(module->arena, "%s/%s", source->folder, relative), path))
    return status_error("cannot read \"%s\" in the model's folder: %s", relative, strerror(errno));
  if (!belongs_to_model(source, path))
    return status_error("\"%s\" is outside the model's folder", relative);
  TRY(file_map(module->arena, path, contents));
  ARRAY_PUSH(module->arena, &module->sources, *contents);
  return STATUS_OK;
}

Tensor *source_tensor(Arena *heap, const Type *type, Bytes bytes) {
  if ((uintptr_t)bytes.data % dtype_size(type->dtype) == 0)
    return tensor_wrap(heap, type, bytes.data);
  Tensor *tensor = tensor_create(heap, type);
  for (size_t done = 0; done < bytes.size; done += COPY_CHUNK) {
    size_t size = bytes.size - done < COPY_CHUNK ? bytes.size - done : COPY_CHUNK;
    memcpy((char *)tensor->data + done, bytes.data + done, size);
    if (size >= SMALLEST_DROP)
      file_drop_pages((Bytes){bytes.data + done, size, bytes.mapped});
  }
  return tensor;
}

Value *source_add_input(Module *module, const Source *source, const char *name, const Type *type) {
  Type pinned = *type;
  for (int i = 0; i < source->shape_count && type->rank == RANK_UNKNOWN && type_is_tensor(type);
       i++)
    if (strcmp(source->shapes[i].name, name) == 0)
      pinned = type_make(type->dtype, source->shapes[i].shape.rank, source->shapes[i].shape.dims);
  return module_add_input(module, name, &pinned);
}

void source_drop_unused_inputs(Module *module, int first) {
  for (int i = module->inputs.count - 1; i >= first; i--)
    if (!module->graph->parameters[i]->uses)
      module_remove_input(module, i);
}

void source_unpack(const uint8_t *data, size_t stride, Tensor *tensor) {
  DType dtype = tensor->type.dtype;
  int bits = dtype_bits(dtype);
  int sign = dtype_class(dtype) == CLASS_SIGNED ? 1 << (bits - 1) : 0;
  uint8_t *elements = tensor->data;
  for (size_t i = 0, count = (size_t)tensor_count(tensor); i < count; i++) {
    size_t bit = i * (size_t)bits;
    int last = data[(bit + (size_t)bits - 1) / 8 * stride]; // a field may span two bytes
    int field = (last << 8 | data[bit / 8 * stride]) >> bit % 8 & ((1 << bits) - 1);
    elements[i] = dtype == DTYPE_BOOL ? field != 0 : (uint8_t)((field ^ sign) - sign);
  }
}
