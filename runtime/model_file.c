// The sections of model.bin: header, checksum, and the graph's encoding.
#include "runtime/model_file.h"

#include "ir/infer.h"
#include "ir/verify.h"
#include "runtime/model_format.h"
#include "runtime/model_graph.h"
#include "support/checksum.h"
#include "support/unpack.h"

#include <inttypes.h>
#include <string.h>

// Real graphs decode to about 15 times their size.
enum { BUDGET_PER_BYTE = 48, BUDGET_BASE = 1 << 20 };

bool model_file_recognize(Bytes contents) {
  size_t size = strlen(MODEL_MAGIC);
  return contents.size >= size && memcmp(contents.data, MODEL_MAGIC, size) == 0;
}

static uint64_t weights_offset(const ModelHeader *header) {
  return model_align(sizeof *header + header->graph_size);
}

static Status read_header(Bytes contents, ModelHeader *header) {
  if (!model_file_recognize(contents))
    return status_error("not a compiled model; make one with \"aclc MODEL -o model.bin\"");
  if (contents.size < sizeof *header)
    return status_error("the file is cut short");
  memcpy(header, contents.data, sizeof *header);
  if (header->version < 1 || header->version > MODEL_FORMAT_VERSION)
    return status_error("the file has format version %" PRIu32 ", and this release reads up to "
                        "version %d; upgrade, or compile the model again",
                        header->version, MODEL_FORMAT_VERSION);
  if (header->graph_size > MODEL_LARGEST_GRAPH || header->weights_size > INT64_MAX)
    return status_error("the file's header is damaged");
  uint64_t size = weights_offset(header) + header->weights_size + sizeof(uint64_t);
  if (size != contents.size)
    return status_error("the file is %s: it has %zu bytes, and should have %" PRIu64,
                        size > contents.size ? "cut short" : "damaged", contents.size, size);
  return STATUS_OK;
}

static Status check_sum(Bytes contents) {
  uint64_t expected;
  size_t size = contents.size - sizeof expected;
  memcpy(&expected, contents.data + size, sizeof expected);
  return checksum_of(contents.data, size) == expected
             ? STATUS_OK
             : status_error("the file is damaged: its checksum does not match");
}

static Status decode(Module *module, Bytes contents, const ModelHeader *header, Arena *scratch) {
  UnpackBudget budget = {scratch, BUDGET_BASE + header->graph_size * BUDGET_PER_BYTE};
  const Stored__Model *model = unpack_within(&budget, &stored__model__descriptor,
                                             contents.data + sizeof *header, header->graph_size);
  if (!model)
    return status_error("the file is damaged: its graph cannot be decoded");
  Bytes weights = {contents.data + weights_offset(header), header->weights_size};
  return model_graph_read(module, model, weights, scratch);
}

Status model_file_read(Module *module, Bytes contents, bool checksum, int *version) {
  ModelHeader header = {0};
  TRY(read_header(contents, &header));
  *version = (int)header.version;
  if (checksum)
    TRY(check_sum(contents));
  Arena *scratch = arena_create(module->arena);
  Status status = decode(module, contents, &header, scratch);
  arena_destroy(scratch);
  TRY(status);
  TRY(graph_infer(module->graph));
  return module_verify(module);
}
