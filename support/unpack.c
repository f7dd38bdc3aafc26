#include "support/unpack.h"

static void *allocate(void *context, size_t size) {
  UnpackBudget *budget = context;
  budget->spent = budget->spent || size > budget->left;
  if (budget->spent)
    return NULL;
  budget->left -= size;
  return arena_array(budget->arena, size, 1);
}

static void leave_to_arena(void *context, void *memory) {
  (void)context;
  (void)memory;
}

void *unpack_within(UnpackBudget *budget, const ProtobufCMessageDescriptor *descriptor,
                    const uint8_t *bytes, size_t size) {
  ProtobufCAllocator allocator = {allocate, leave_to_arena, budget};
  return protobuf_c_message_unpack(descriptor, &allocator, size, bytes);
}
