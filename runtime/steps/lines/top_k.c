// top_k, and arg_max of integers. An element and its position make one unsigned key that orders as
// they do, and a heap keeps the best keys so far, which most elements fail to enter.
#include "runtime/steps/lines/slabs.h"

#include <string.h>

// That are searched together for their best element.
#define MOST_LINES 256

typedef struct {
  Slabs slabs;
  int64_t k;
  uint32_t flipped_rank, flipped_position; // masks that make the wanted end the highest
} Selection;

static bool accepts(const Step *step) {
  if (step->node->op != OP_TOP_K && step->node->op != OP_ARG_MAX)
    return false;
  const Type *x = &step->operands[0]->type;
  bool has_type = x->dtype == DTYPE_F32 || x->dtype == DTYPE_I32 || dtype_is_byte(x->dtype);
  return has_type && type_count(x) > 0 && type_count(x) <= INT32_MAX;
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
  DType dtype = step->operands[0]->type.dtype;
  uint32_t sign = dtype == DTYPE_I32 || dtype == DTYPE_I8 ? BIT(dtype_bits(dtype) - 1) : 0;
  *(Selection *)step->state =
      (Selection){slabs_along(&step->operands[0]->type, order.axis), k,
                  order.smallest ? ~sign : sign, order.last ? 0 : UINT32_MAX};
  step->private_size = (size_t)max_int(k, MOST_LINES) * sizeof(uint64_t);
}

#define INLINE static inline __attribute__((always_inline))

// NaN ranks highest, and the two zeros alike.
INLINE uint32_t rank_of(DType dtype, const void *line, int64_t at) {
  const uint32_t sign = BIT(31);
  const uint32_t infinity = 0x7f800000;
  if (dtype == DTYPE_U8)
    return ((const uint8_t *)line)[at];
  uint32_t bits;
  memcpy(&bits, (const uint32_t *)line + at, sizeof bits);
  if (dtype == DTYPE_I32)
    return bits;
  uint32_t magnitude = bits & ~sign;
  uint32_t negative = 0 - (bits >> 31);
  return magnitude > infinity ? UINT32_MAX : sign + ((magnitude ^ negative) - negative);
}

INLINE uint64_t key_of(Selection selection, DType dtype, const void *line, int64_t i) {
  uint32_t rank = rank_of(dtype, line, i * selection.slabs.inner) ^ selection.flipped_rank;
  return (uint64_t)rank << 32 | ((uint32_t)i ^ selection.flipped_position);
}

// Puts `key` in or below a slot of a heap whose root is its lowest.
static inline void sink(uint64_t *heap, int64_t count, int64_t slot, uint64_t key) {
  for (int64_t child = 2 * slot + 1; child < count; slot = child, child = 2 * child + 1) {
    child += child + 1 < count && heap[child + 1] < heap[child];
    if (key < heap[child])
      break;
    heap[slot] = heap[child];
  }
  heap[slot] = key;
}

// For neighbouring lines, which are read together.
INLINE void find_best_keys(Selection selection, DType dtype, const char *lines, int64_t count,
                           uint64_t *best) {
  memset(best, 0, (size_t)count * sizeof *best);
  for (int64_t i = 0; i < selection.slabs.length; i++)
    for (int64_t line = 0; line < count; line++) {
      uint64_t key = key_of(selection, dtype, lines + line * (dtype == DTYPE_U8 ? 1 : 4), i);
      best[line] = key > best[line] ? key : best[line];
    }
}

INLINE uint64_t best_key(Selection selection, DType dtype, const void *line) {
  uint64_t best = 0;
  for (int64_t i = 0; i < selection.slabs.length; i++) {
    uint64_t key = key_of(selection, dtype, line, i);
    best = key > best ? key : best;
  }
  return best;
}

// The next position whose float is not plainly worse than the one with the `lowest` key.
INLINE int64_t skip_floats(Selection selection, const float *line, int64_t i, uint64_t lowest) {
  int64_t stride = selection.slabs.inner;
  float sign = selection.flipped_rank ? -1 : 1;
  float bound = sign * line[((uint32_t)lowest ^ selection.flipped_position) * stride];
  while (i + 1 < selection.slabs.length && sign * line[i * stride] < bound)
    i++;
  return i;
}

// Leaves the best keys in order. There are several `lines` only if k is 1.
INLINE void select_keys(Selection selection, DType dtype, const void *line, int64_t lines,
                        uint64_t *heap) {
  if (lines > 1) {
    find_best_keys(selection, dtype, line, lines, heap);
    return;
  }
  if (selection.k == 1) {
    *heap = best_key(selection, dtype, line);
    return;
  }
  for (int64_t i = selection.k - 1; i >= 0; i--)
    sink(heap, selection.k, i, key_of(selection, dtype, line, i));
  for (int64_t i = selection.k; i < selection.slabs.length; i++) {
    if (dtype == DTYPE_F32)
      i = skip_floats(selection, line, i, heap[0]);
    uint64_t key = key_of(selection, dtype, line, i);
    if (key > heap[0])
      sink(heap, selection.k, 0, key);
  }
  for (int64_t count = selection.k - 1; count > 0; count--) {
    uint64_t root = heap[0];
    sink(heap, count, 0, heap[count]);
    heap[count] = root;
  }
}

INLINE void copy_element(char *target, const char *source, int64_t size) {
  if (size == 1)
    *target = *source;
  else
    memcpy(target, source, sizeof(uint32_t));
}

static void select_lines(void *context, int64_t begin, int64_t end, int thread) {
  const StepJob *job = context;
  const Step *step = job->step;
  const Selection *selection = step->state;
  DType dtype = step->operands[0]->type.dtype;
  int64_t size = (int64_t)dtype_size(dtype);
  int64_t inner = selection->slabs.inner;
  uint64_t *keys = step_private(job->context, thread);
  char *values = step->node->op == OP_TOP_K ? step->results[0]->data : NULL;
  int64_t *positions = step->results[step->node->result_count - 1]->data;
  for (int64_t line = begin, lines; line < end; line += lines) {
    int64_t slab = line / inner * inner;
    lines = selection->k > 1 ? 1 : min_int(min_int(end, slab + inner) - line, MOST_LINES);
    const char *source =
        (char *)step->operands[0]->data + (slab * selection->slabs.length + line - slab) * size;
    if (dtype == DTYPE_F32)
      select_keys(*selection, DTYPE_F32, source, lines, keys);
    else if (dtype == DTYPE_I32)
      select_keys(*selection, DTYPE_I32, source, lines, keys);
    else
      select_keys(*selection, DTYPE_U8, source, lines, keys);
    for (int64_t i = 0; i < selection->k * lines; i++) {
      int64_t at = slab * selection->k + line - slab + (lines > 1 ? i : i * inner);
      positions[at] = (uint32_t)keys[i] ^ selection->flipped_position;
      if (values)
        copy_element(values + at * size,
                     source + (positions[at] * inner + (lines > 1 ? i : 0)) * size, size);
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
