// top_k, and arg_max of integers. An element and its position make one unsigned key that orders as
// they do, and a heap keeps the best keys so far, which most elements fail to enter.
#include "runtime/steps/lines/slabs.h"

#include <string.h>

typedef struct {
  Slabs slabs;
  int64_t k;
  uint32_t flipped_rank, flipped_position; // masks that make the wanted end the highest
} Selection;

static bool accepts(const Step *step) {
  if (step->node->op != OP_TOP_K && step->node->op != OP_ARG_MAX)
    return false;
  const Type *x = &step->operands[0]->type;
  return (x->dtype == DTYPE_F32 || x->dtype == DTYPE_I32) && type_count(x) > 0 &&
         type_count(x) <= INT32_MAX;
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  (void)machine, (void)arena;
  ArgMaxAttributes order;
  if (step->node->op == OP_TOP_K) {
    const TopKAttributes *top_k = step->node->attributes;
    order = (ArgMaxAttributes){top_k->axis, top_k->smallest};
  } else {
    order = *(const ArgMaxAttributes *)step->node->attributes;
  }
  int64_t k = type_dim(&step->results[0]->type, order.axis);
  *(Selection *)step->state =
      (Selection){slabs_along(&step->operands[0]->type, order.axis), k,
                  order.smallest ? UINT32_MAX : 0, order.last ? 0 : UINT32_MAX};
  step->private_size = (size_t)k * sizeof(uint64_t);
}

// NaN ranks highest, and the two zeros alike.
static inline uint32_t rank_of(uint32_t bits, bool is_float) {
  const uint32_t sign = BIT(31);
  const uint32_t infinity = 0x7f800000;
  if (!is_float)
    return bits ^ sign;
  uint32_t magnitude = bits & ~sign;
  uint32_t negative = 0 - (bits >> 31);
  return magnitude > infinity ? UINT32_MAX : sign + ((magnitude ^ negative) - negative);
}

// Puts `key` in place of the root of a heap whose root is its lowest.
static inline void replace_root(uint64_t *heap, int64_t count, uint64_t key) {
  int64_t slot = 0;
  for (int64_t child = 1; child < count; slot = child, child = 2 * child + 1) {
    child += child + 1 < count && heap[child + 1] < heap[child];
    if (key < heap[child])
      break;
    heap[slot] = heap[child];
  }
  heap[slot] = key;
}

// Leaves the best keys in order. 0 is below every key but a line's first, which it stands for.
static inline void select_keys(Selection selection, const char *line, bool is_float,
                               uint64_t *heap) {
  memset(heap, 0, (size_t)selection.k * sizeof *heap);
  uint64_t lowest = 0;
  for (int64_t i = 0; i < selection.slabs.length; i++) {
    uint32_t bits;
    memcpy(&bits, line + i * selection.slabs.inner * sizeof bits, sizeof bits);
    uint64_t key = (uint64_t)(rank_of(bits, is_float) ^ selection.flipped_rank) << 32 |
                   ((uint32_t)i ^ selection.flipped_position);
    if (key > lowest) {
      replace_root(heap, selection.k, key);
      lowest = heap[0];
    }
  }
  for (int64_t count = selection.k - 1; count > 0; count--) {
    uint64_t root = heap[0];
    replace_root(heap, count, heap[count]);
    heap[count] = root;
  }
}

static void select_lines(void *context, int64_t begin, int64_t end, int thread) {
  const StepJob *job = context;
  const Step *step = job->step;
  const Selection *selection = step->state;
  const int64_t size = sizeof(uint32_t);
  int64_t inner = selection->slabs.inner;
  uint64_t *keys = step_private(job->context, thread);
  char *values = step->node->op == OP_TOP_K ? step->results[0]->data : NULL;
  int64_t *positions = step->results[step->node->result_count - 1]->data;
  for (int64_t line = begin; line < end; line++) {
    int64_t slab = line / inner * inner;
    const char *source =
        (char *)step->operands[0]->data + (slab * selection->slabs.length + line - slab) * size;
    if (step->operands[0]->type.dtype == DTYPE_F32)
      select_keys(*selection, source, true, keys);
    else
      select_keys(*selection, source, false, keys);
    for (int64_t i = 0, at = slab * selection->k + line - slab; i < selection->k;
         i++, at += inner) {
      positions[at] = (uint32_t)keys[i] ^ selection->flipped_position;
      if (values)
        memcpy(values + at * size, source + positions[at] * inner * size, size);
    }
  }
}

static Status run(const Step *step, const StepContext *context) {
  const Selection *selection = step->state;
  pool_for_ranges(context->pool, selection->slabs.outer * selection->slabs.inner,
                  (double)(selection->slabs.length + 40 * selection->k), select_lines,
                  &(StepJob){step, context});
  return STATUS_OK;
}

const StepKind top_k_step = {
    "top_k", sizeof(Selection), .accepts = accepts, .bind = bind, .run = run,
};
