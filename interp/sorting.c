// top_k and unique. NaN counts as the largest number.
#include "interp/evaluate.h"
#include "interp/ranking.h"
#include "support/array.h"
#include "support/map.h"

#include <stdlib.h>
#include <string.h>

// Leaves the first k of a strided line in `best`, in order.
static void select_best(const Tensor *x, int64_t offset, int64_t stride, int64_t length,
                        bool smallest, Ranked *best, int64_t k) {
  for (int64_t i = 0; i < k; i++)
    best[i] = (Ranked){UINT64_MAX, INT64_MAX};
  for (int64_t i = 0; i < length; i++) {
    uint64_t key = sort_key(x, offset + i * stride);
    Ranked entry = {smallest ? key : ~key, i};
    if (comes_before(entry, best[0]))
      heap_sink(best, k, 0, entry);
  }
  for (int64_t count = k; count > 1; count--)
    best[count - 1] = heap_pop(best, count);
}

Status evaluate_top_k(Evaluation *evaluation) {
  const TopKAttributes *top_k = evaluation->node->attributes;
  const Tensor *x = evaluation->operands[0];
  Tensor *values = evaluation->results[0];
  if (tensor_count(values) == 0)
    return STATUS_OK;
  int axis;
  TRY(axis_resolve(top_k->axis, x->type.rank, &axis));
  int64_t length = x->type.dims[axis];
  int64_t k = values->type.dims[axis];
  int64_t stride = type_span(&x->type, axis + 1, x->type.rank);
  int64_t size = (int64_t)dtype_size(x->type.dtype);
  Ranked *best = ARENA_ARRAY(evaluation->scratch, Ranked, (size_t)k);
  for (int64_t line = 0, lines = tensor_count(values) / k; line < lines; line++) {
    int64_t source = line / stride * length * stride + line % stride;
    int64_t target = line / stride * k * stride + line % stride;
    select_best(x, source, stride, length, top_k->smallest, best, k);
    for (int64_t i = 0; i < k; i++, target += stride) {
      memcpy((char *)values->data + target * size,
             (char *)x->data + (source + best[i].index * stride) * size, (size_t)size);
      tensor_set_int(evaluation->results[1], target, best[i].index);
    }
  }
  return STATUS_OK;
}

// The slices that are equal to one another.
typedef struct {
  int64_t first, size;
  int64_t place; // in the result
  int64_t length;
  uint64_t keys[];
} Group;

typedef ARRAY(Group *) Groups;

static int compare_groups(const void *left, const void *right) {
  const Group *a = *(Group *const *)left;
  const Group *b = *(Group *const *)right;
  for (int64_t i = 0; i < a->length; i++)
    if (a->keys[i] != b->keys[i])
      return a->keys[i] < b->keys[i] ? -1 : 1;
  return 0;
}

// Returns the groups in the order in which they first occur, and notes that of each slice.
static Groups find_groups(Arena *arena, const Tensor *x, Group **memberships) {
  int64_t length = x->type.dims[0] ? type_span(&x->type, 1, x->type.rank) : 0;
  size_t bytes = (size_t)length * sizeof(uint64_t);
  uint64_t *keys = ARENA_ARRAY(arena, uint64_t, (size_t)length);
  Map known = {arena};
  Groups groups = {0};
  for (int64_t slice = 0; slice < x->type.dims[0]; slice++) {
    for (int64_t i = 0; i < length; i++)
      keys[i] = sort_key(x, slice * length + i);
    void **slot = map_slot(&known, keys, bytes);
    if (!*slot) {
      Group *group = *slot = arena_array(arena, 1, sizeof *group + bytes);
      *group = (Group){slice, .length = length};
      memcpy(group->keys, keys, bytes);
      ARRAY_PUSH(arena, &groups, group);
    }
    memberships[slice] = *slot;
    memberships[slice]->size++;
  }
  return groups;
}

Status evaluate_unique(Evaluation *evaluation) {
  const UniqueAttributes *unique = evaluation->node->attributes;
  const Tensor *x = evaluation->operands[0];
  int64_t count = x->type.dims[0];
  Group **memberships = ARENA_ARRAY(evaluation->scratch, Group *, (size_t)count);
  Groups groups = find_groups(evaluation->scratch, x, memberships);
  if (unique->sorted && count)
    qsort(groups.items, (size_t)groups.count, sizeof(Group *), compare_groups);

  Tensor **results = evaluation->results;
  for (int i = 0; i < 4; i++) {
    Type type = i == 0 ? x->type : TYPE_OF(DTYPE_I64, 0);
    type.dims[0] = i == 2 ? count : groups.count;
    results[i] = tensor_zeros(evaluation->heap, &type);
  }
  size_t bytes = count ? type_bytes(&x->type) / (size_t)count : 0;
  for (int64_t place = 0; place < groups.count; place++) {
    Group *group = groups.items[place];
    group->place = place;
    memcpy((char *)results[0]->data + (size_t)place * bytes,
           (char *)x->data + (size_t)group->first * bytes, bytes);
    tensor_set_int(results[1], place, group->first);
    tensor_set_int(results[3], place, group->size);
  }
  for (int64_t slice = 0; slice < count; slice++)
    ((int64_t *)results[2]->data)[slice] = memberships[slice]->place;
  return STATUS_OK;
}
