// The entry for libFuzzer. It tests the reader that takes the file named by ACLC_FUZZ_LIKE, and
// passes over mutations that another would take, or the search would drift to the easiest format.
#include "tests/fuzz/target.h"

#include <stdlib.h>

// NOLINTBEGIN(*-identifier-naming, *-non-const-parameter)
int LLVMFuzzerInitialize(int *count, char ***words);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *chosen_format;

int LLVMFuzzerInitialize(int *count, char ***words) {
  (void)count;
  const char *path = getenv("ACLC_FUZZ_LIKE");
  Arena *arena = arena_create(NULL);
  Bytes example = {0};
  if (path)
    status_free(file_map(arena, path, &example));
  chosen_format = fuzz_format(example);
  arena_destroy(arena);
  if (!chosen_format) {
    fprintf(stderr, "%s: ACLC_FUZZ_LIKE must name a file of the format to test\n", **words);
    exit(2);
  }
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Bytes input = {data, size, false};
  if (fuzz_format(input) == chosen_format)
    fuzz_target(input);
  return 0;
}
// NOLINTEND(*-identifier-naming, *-non-const-parameter)
