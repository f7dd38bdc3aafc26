#include "support/arena.h"

#include "support/numbers.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Clang has its own way of saying so.
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define ADDRESS_SANITIZER
#endif
#endif

#if defined(__SANITIZE_ADDRESS__) || defined(ADDRESS_SANITIZER)
#include <sanitizer/asan_interface.h>
#define RED_ZONE 16
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define RED_ZONE 0
#endif

enum { FIRST_CHUNK = 4096, LARGEST_CHUNK = 1 << 20, SIZE_CLASSES = 48 };
#define LARGEST_ALLOCATION ((size_t)1 << (SIZE_CLASSES - 2))

// Sits BLOCK_ALIGNMENT bytes before the memory it describes.
typedef struct Block {
  struct Block *previous, *next;
  size_t capacity;
} Block;

typedef struct Cleanup {
  struct Cleanup *next;
  void (*function)(void *);
  void *resource;
} Cleanup;

struct Arena {
  Arena *parent, *first_child, *previous, *next;
  Block *live;
  Block *spare[SIZE_CLASSES];
  bool recycles;
  Cleanup *cleanups;
  char *cursor;
  size_t available, chunk_size;
  size_t capacity; // of its blocks, live and spare
};

static _Thread_local jmp_buf *innermost_guard;

Status arena_guard(Status (*body)(void *context), void *context) {
  jmp_buf guard;
  jmp_buf *outer = innermost_guard;
  if (_setjmp(guard)) {
    innermost_guard = outer;
    return status_out_of_memory();
  }
  innermost_guard = &guard;
  Status status = body(context);
  innermost_guard = outer;
  return status;
}

static _Noreturn void exhausted(void) {
  if (innermost_guard)
    _longjmp(*innermost_guard, 1);
  abort(); // Only a program that allocates outside any guard gets here.
}

Arena *arena_create(Arena *parent) {
  Arena *arena = calloc(1, sizeof *arena);
  if (!arena)
    exhausted();
  arena->parent = parent;
  if (parent) {
    arena->next = parent->first_child;
    if (arena->next)
      arena->next->previous = arena;
    parent->first_child = arena;
  }
  return arena;
}

static void *block_memory(Block *block) {
  return (char *)block + BLOCK_ALIGNMENT;
}

static void release_contents(Arena *arena) {
  while (arena->first_child)
    arena_destroy(arena->first_child);
  for (Cleanup *cleanup = arena->cleanups; cleanup; cleanup = cleanup->next)
    cleanup->function(cleanup->resource);
  arena->cleanups = NULL;
  while (arena->live)
    arena_free_block(arena, block_memory(arena->live));
  arena->available = 0;
  arena->chunk_size = 0;
}

void arena_reset(Arena *arena) {
  arena->recycles = true;
  release_contents(arena);
}

void arena_destroy(Arena *arena) {
  if (!arena)
    return;
  arena->recycles = false;
  release_contents(arena);
  for (int size_class = 0; size_class < SIZE_CLASSES; size_class++) {
    for (Block *block = arena->spare[size_class], *next; block; block = next) {
      next = block->next;
      free(block);
    }
  }
  if (arena->next)
    arena->next->previous = arena->previous;
  if (arena->previous)
    arena->previous->next = arena->next;
  else if (arena->parent)
    arena->parent->first_child = arena->next;
  free(arena);
}

size_t arena_size(const Arena *arena) {
  size_t total = arena->capacity;
  for (const Arena *child = arena->first_child; child; child = child->next)
    total += arena_size(child);
  return total;
}

void arena_recycle_blocks(Arena *arena) {
  arena->recycles = true;
}

static int floor_log2(size_t size) {
  return 63 - __builtin_clzll(size);
}

static Block *obtain_block(Arena *arena, size_t size) {
  size_t capacity = size < BLOCK_ALIGNMENT ? BLOCK_ALIGNMENT : size;
  if (arena->recycles) {
    int size_class = floor_log2(capacity - 1) + 1;
    Block *block = arena->spare[size_class];
    if (block) {
      arena->spare[size_class] = block->next;
      return block;
    }
    capacity = (size_t)1 << size_class;
  }
  void *memory = NULL;
  if (posix_memalign(&memory, BLOCK_ALIGNMENT, BLOCK_ALIGNMENT + capacity))
    exhausted();
  Block *block = memory;
  block->capacity = capacity;
  arena->capacity += capacity;
  return block;
}

void *arena_block(Arena *arena, size_t size) {
  if (size > LARGEST_ALLOCATION)
    exhausted();
  Block *block = obtain_block(arena, size);
  block->previous = NULL;
  block->next = arena->live;
  if (block->next)
    block->next->previous = block;
  arena->live = block;
  ASAN_POISON_MEMORY_REGION(block_memory(block), block->capacity);
  ASAN_UNPOISON_MEMORY_REGION(block_memory(block), size);
  return block_memory(block);
}

void arena_free_block(Arena *arena, void *block) {
  if (!block)
    return;
  Block *header = (Block *)((char *)block - BLOCK_ALIGNMENT);
  if (header->next)
    header->next->previous = header->previous;
  if (header->previous)
    header->previous->next = header->next;
  else
    arena->live = header->next;
  if (!arena->recycles) {
    arena->capacity -= header->capacity;
    free(header);
    return;
  }
  int size_class = floor_log2(header->capacity);
  header->next = arena->spare[size_class];
  arena->spare[size_class] = header;
  ASAN_POISON_MEMORY_REGION(block, header->capacity);
}

static void start_chunk(Arena *arena, size_t at_least) {
  size_t size = arena->chunk_size ? arena->chunk_size * 2 : FIRST_CHUNK;
  while (size < at_least)
    size *= 2;
  size = size < LARGEST_CHUNK ? size : LARGEST_CHUNK;
  arena->cursor = arena_block(arena, size);
  arena->available = arena->chunk_size = size;
  ASAN_POISON_MEMORY_REGION(arena->cursor, size);
}

void *arena_array(Arena *arena, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes))
    exhausted();
  if (bytes > LARGEST_CHUNK / 4)
    return memset(arena_block(arena, bytes), 0, bytes);
  size_t footprint = (size_t)round_up((int64_t)bytes, 16) + RED_ZONE;
  if (footprint >= arena->available)
    start_chunk(arena, footprint);
  void *memory = arena->cursor;
  arena->cursor += footprint;
  arena->available -= footprint;
  ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
  return memset(memory, 0, bytes);
}

void arena_on_destroy(Arena *arena, void (*cleanup)(void *resource), void *resource) {
  Cleanup *entry = ARENA_NEW(arena, Cleanup);
  *entry = (Cleanup){arena->cleanups, cleanup, resource};
  arena->cleanups = entry;
}

void *arena_copy(Arena *arena, const void *source, size_t size) {
  void *copy = arena_array(arena, size, 1);
  return size ? memcpy(copy, source, size) : copy;
}

char *arena_string(Arena *arena, const char *text) {
  return text ? arena_copy(arena, text, strlen(text) + 1) : NULL;
}

char *arena_format(Arena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);
  char *text = arena_array(arena, size, 1);
  va_start(arguments, format);
  vsnprintf(text, size, format, arguments);
  va_end(arguments);
  return text;
}

typedef struct Copying {
  Arena *arena;
  const char *text;
} Copying;

static Status copy_text(void *context) {
  Copying *copying = context;
  copying->text = arena_string(copying->arena, copying->text);
  return STATUS_OK;
}

const char *arena_take_message(Arena *arena, Status status) {
  if (!status)
    return NULL;
  Copying copying = {arena, status_message(status)};
  Status failure = arena_guard(copy_text, &copying);
  status_free(status);
  if (failure)
    exhausted();
  return copying.text;
}
