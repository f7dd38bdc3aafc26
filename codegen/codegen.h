// From optimised IR to model.bin.
#pragma once

#include "passes/passes.h"

// Chooses each weight's packing, and with it the algorithm of the nodes that use it.
// A packed constant is left pending: its `packing` is set, its `data` is NULL and its `base` is the
// plain tensor, so that only one packed weight at a time is ever in memory.
// `notices` gains a line for each layer that could not take the precision; it may be NULL.
MUST_USE Status codegen_choose_packings(Module *module, const PassOptions *options, Names *notices);

// Writes a pending constant's packed data, of the size that `packing_size` gives.
void codegen_pack(const Tensor *pending, void *packed, Arena *scratch);

// Writes the module as model.bin. The same module gives the same bytes.
MUST_USE Status codegen_write(const Module *module, FILE *stream);

// The same into a block of `arena`.
MUST_USE Status codegen_write_memory(const Module *module, Arena *arena, Bytes *contents);
