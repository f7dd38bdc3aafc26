#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static Status system_error(const char *path) {
  return status_error("%s: %s", path, strerror(errno));
}

static void unmap(void *resource) {
  const Bytes *contents = resource;
  if (contents->mapped)
    munmap((void *)contents->data, contents->size);
}

static Status map_descriptor(int descriptor, const char *path, Bytes *contents) {
  struct stat info;
  if (fstat(descriptor, &info))
    return system_error(path);
  if (!S_ISREG(info.st_mode))
    return status_error("%s: is %s", path,
                        S_ISDIR(info.st_mode) ? "a folder, not a file" : "not a regular file");
  if (info.st_size == 0) {
    *contents = (Bytes){(const uint8_t *)"", 0, false};
    return STATUS_OK;
  }
  void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED)
    return system_error(path);
  *contents = (Bytes){data, (size_t)info.st_size, true};
  return STATUS_OK;
}

Status file_map(Arena *arena, const char *path, Bytes *contents) {
  Bytes *mapping = ARENA_NEW(arena, Bytes);
  arena_on_destroy(arena, unmap, mapping);
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    return system_error(path);
  Status status = map_descriptor(descriptor, path, mapping);
  close(descriptor);
  *contents = *mapping;
  return status;
}

void file_prefer_huge_pages(Bytes contents) {
  if (contents.mapped)
    madvise((void *)contents.data, contents.size, MADV_HUGEPAGE);
}

void file_drop_pages(Bytes part) {
  if (!part.mapped)
    return;
  size_t into_page = (uintptr_t)part.data % (size_t)sysconf(_SC_PAGESIZE);
  madvise((void *)(part.data - into_page), part.size + into_page, MADV_DONTNEED);
}

typedef struct {
  FileWriter write;
  FILE *stream;
  void *context;
} Writing;

static Status call_writer(void *context) {
  const Writing *writing = context;
  return writing->write(writing->stream, writing->context);
}

static Status write_stream(FILE *stream, const char *path, FileWriter write, void *context) {
  if (!stream)
    return system_error(path);
  Status status = arena_guard(call_writer, &(Writing){write, stream, context});
  if (!status && (fflush(stream) || ferror(stream)))
    status = system_error(path);
  if (stream != stdout && fclose(stream) && !status)
    status = system_error(path);
  return status;
}

Status file_replace(const char *path, FileWriter write, void *context) {
  if (strcmp(path, "-") == 0)
    return write_stream(stdout, "standard output", write, context);
  struct stat info;
  bool exists = stat(path, &info) == 0;
  if (exists && !S_ISREG(info.st_mode))
    return write_stream(fopen(path, "wbe"), path, write, context);

  static atomic_uint serial;
  char resolved[PATH_MAX];
  char temporary[PATH_MAX + 32];
  const char *target = realpath(path, resolved) ? resolved : path; // keeps a symbolic link
  snprintf(temporary, sizeof temporary, "%s.%d-%u.tmp", target, getpid(), serial++);
  FILE *stream = fopen(temporary, "wbxe");
  if (stream && exists)
    fchmod(fileno(stream), info.st_mode & 0777);
  // Linux caches a file in pieces as large as its writes, and maps those that it can as huge pages.
  char *buffer = stream ? malloc(HUGE_PAGE) : NULL;
  if (buffer)
    setvbuf(stream, buffer, _IOFBF, HUGE_PAGE);
  Status status = write_stream(stream, path, write, context);
  free(buffer);
  if (!status && rename(temporary, target))
    status = system_error(path);
  if (status && stream)
    unlink(temporary);
  return status;
}

typedef struct {
  char *data;
  size_t size;
} Capture;

static void free_capture(void *resource) {
  free(((Capture *)resource)->data);
}

Status file_capture(Arena *arena, FileWriter write, void *context, Bytes *contents) {
  Arena *scratch = arena_create(arena);
  Capture *capture = ARENA_NEW(scratch, Capture);
  arena_on_destroy(scratch, free_capture, capture);
  Status status =
      write_stream(open_memstream(&capture->data, &capture->size), "memory", write, context);
  if (!status) {
    size_t size = capture->size;
    *contents = (Bytes){memcpy(arena_block(arena, size + 1), capture->data, size + 1), size, false};
  }
  arena_destroy(scratch);
  return status;
}
