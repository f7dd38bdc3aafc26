// Decodes an untrusted protocol buffer, whose empty messages could take any amount of memory.
#pragma once

#include "support/arena.h"

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

typedef struct UnpackBudget {
  Arena *arena; // gets the message
  size_t left;  // bytes
  bool spent;
} UnpackBudget;

// NULL if the bytes are not such a message, or if it takes more than the budget.
void *unpack_within(UnpackBudget *budget, const ProtobufCMessageDescriptor *descriptor,
                    const uint8_t *bytes, size_t size);
