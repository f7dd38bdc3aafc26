// Arenas own all memory, and form a tree: destroying one destroys its children.
//
// Allocation never returns NULL. When memory runs out, control returns to the innermost
// `arena_guard`, which every public entry point sets up. Nothing leaks as long as each resource
// belongs to an arena, so register files and mappings with `arena_on_destroy`.
// One thread uses an arena at a time.
#pragma once

#include "support/status.h"

#include <stddef.h>

typedef struct Arena Arena;

// Runs `body`, and turns exhausted memory inside it into an error.
MUST_USE Status arena_guard(Status (*body)(void *context), void *context);

// `parent` is NULL for a root.
Arena *arena_create(Arena *parent);
void arena_destroy(Arena *arena);

// Frees everything in the arena, but keeps memory for reuse.
void arena_reset(Arena *arena);

// The bytes that the arena and its children hold.
size_t arena_size(const Arena *arena);

void arena_on_destroy(Arena *arena, void (*cleanup)(void *resource), void *resource);

// Zeroed, and aligned to 16 bytes.
__attribute__((returns_nonnull)) void *arena_array(Arena *arena, size_t count, size_t size);
#define ARENA_ARRAY(arena, Type, count) ((Type *)arena_array(arena, count, sizeof(Type)))
#define ARENA_NEW(arena, Type) ARENA_ARRAY(arena, Type, 1)

void *arena_copy(Arena *arena, const void *source, size_t size);
// NULL stays NULL.
char *arena_string(Arena *arena, const char *text);
char *arena_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2);

// Consumes `status` and returns its message, or NULL for success. A failure that is kept while work
// goes on must be kept like this, or it would leak when memory runs out.
const char *arena_take_message(Arena *arena, Status status);

// Blocks can be freed before their arena. They are aligned to 64 bytes and not zeroed.
#define BLOCK_ALIGNMENT 64
__attribute__((returns_nonnull)) void *arena_block(Arena *arena, size_t size);
void arena_free_block(Arena *arena, void *block);

// From now on freed blocks are kept for reuse, so that repeated work stops calling malloc.
void arena_recycle_blocks(Arena *arena);
