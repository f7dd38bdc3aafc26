// attention, by heads and blocks of queries. Heads are strided views, so splitting and merging them
// costs no copy.
#include "kernels/cpu/attention/attention.h"
#include "kernels/cpu/copy.h"
#include "kernels/cpu/matrix/unpacked.h"
#include "runtime/steps/elementwise/broadcast.h"
#include "runtime/steps/matrix/paired_blocks.h"
#include "runtime/steps/rates.h"

// The queries and keys from which the paired tile pays.
#define FEWEST_PAIRED 160
// The queries from which it pays to copy keys and values whose rows are apart.
#define FEWEST_FOR_COPIES (2 * ATTENTION_QUERY_BLOCK)
// A key whose mask is this low gets no weight beside one whose mask is above the second bound.
#define HIDDEN (-1e30F)
#define SHOWN (-1e20F)
#define SOFTMAX_FLOPS 20
#define PAIRED_SHARE (2.0 / 3) // of the multiplications

enum { RESULT = ATTENTION_MASK + 1, VIEW_COUNT };

typedef struct Plan {
  const AttentionKernels *panels, *rows, *paired; // the last two are NULL where they do not apply
  const CopyKernels *copier;                      // likewise
  Head head;                                      // without addresses
  Walk heads;
  int64_t blocks, block_count; // of one head, and of all
  double block_nanoseconds;
  int64_t key_floats, value_floats;
} Plan;

// A thread's private memory.
typedef struct Workspace {
  const float *query, *key, *value; // what is packed
  int64_t keys;
  bool paired; // otherwise they are plain copies, if there is a copier
  _Alignas(BLOCK_ALIGNMENT) float floats[];
} Workspace;

static bool accepts(const Step *step) {
  if (step->node->op != OP_ATTENTION || !step_is_all(step, DTYPE_F32))
    return false;
  const Type *key = &step->operands[ATTENTION_KEY]->type;
  const View *mask = step->operands[ATTENTION_MASK];
  return type_count(key) > 0 && (!mask || type_dim(&mask->type, -1) == type_dim(key, -2));
}

static StridedMatrix matrix_of(const View *view) {
  int64_t column_stride =
      view && type_dim(&view->type, -1) > 1 ? view_broadcast_stride(view, -1) : 1;
  return (StridedMatrix){NULL, view_broadcast_stride(view, -2), column_stride};
}

static Head head_of(const Step *step) {
  const AttentionAttributes *attributes = step->node->attributes;
  const Type *key = &step->operands[ATTENTION_KEY]->type;
  const View *result = step->results[0];
  return (Head){
      .queries = type_dim(&result->type, -2),
      .keys = type_dim(key, -2),
      .depth = type_dim(key, -1),
      .width = type_dim(&result->type, -1),
      .query = matrix_of(step->operands[ATTENTION_QUERY]),
      .key = matrix_of(step->operands[ATTENTION_KEY]),
      .value = matrix_of(step->operands[ATTENTION_VALUE]),
      .mask = matrix_of(step->operands[ATTENTION_MASK]),
      .result_stride = view_broadcast_stride(result, -2),
      .scale = (float)attributes->scale,
      .zero_masked_rows = attributes->zero_masked_rows,
  };
}

static bool takes_paired_tile(const Step *step, const Head *head) {
  return ((const AttentionAttributes *)step->node->attributes)->fast_products &&
         head->mask.row_stride == 0 && head->queries >= FEWEST_PAIRED &&
         head->keys >= FEWEST_PAIRED && head->depth % 8 == 0 && head->width % 8 == 0 &&
         head->scale > 0x1p-20F && head->scale < 0x1p20F;
}

static bool suits_rows(const Plan *plan, const Head *head) {
  return plan->rows && head->queries <= UNPACKED_MOST_ROWS;
}

static void choose_kernels(const Step *step, const Machine *machine, Plan *plan) {
  const Head *head = &plan->head;
  bool dense = head->key.column_stride == 1 && head->value.column_stride == 1;
  plan->panels = ISA_SELECT(panel_attention_kernels, machine->isa);
  plan->rows = dense ? ISA_SELECT(row_attention_kernels, machine->isa) : NULL;
  if (dense && takes_paired_tile(step, head))
    plan->paired = paired_family(machine).attention;
  if (plan->paired)
    plan->paired->packed_sizes(head, &plan->key_floats, &plan->value_floats);
  if (head->queries >= FEWEST_FOR_COPIES &&
      (!dense || head->key.row_stride != head->depth || head->value.row_stride != head->width)) {
    plan->copier = ISA_SELECT(copy_kernels, machine->isa);
    plan->key_floats = max_int(plan->key_floats, head->keys * head->depth);
    plan->value_floats = max_int(plan->value_floats, head->keys * head->width);
  }
  plan->key_floats = round_up(plan->key_floats, PANEL_WIDTH);
  plan->value_floats = round_up(plan->value_floats, PANEL_WIDTH);
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  Plan *plan = step->state;
  plan->head = head_of(step);
  const Head *head = &plan->head;
  choose_kernels(step, machine, plan);
  const View *views[VIEW_COUNT];
  for (int i = 0; i < VIEW_COUNT; i++)
    views[i] = i == RESULT ? step->results[0] : step->operands[i];
  walk_views(&plan->heads, &step->results[0]->type, 2, views, VIEW_COUNT);
  int64_t heads = plan->heads.rows * plan->heads.length;
  plan->blocks = divide_up(head->queries, ATTENTION_QUERY_BLOCK);
  plan->block_count = heads * plan->blocks;
  int64_t floats = plan->key_floats + plan->value_floats +
                   ATTENTION_QUERY_BLOCK * (ATTENTION_SCORE_STRIDE + head->depth + head->width);
  step->private_size = sizeof(Workspace) + (size_t)floats * sizeof(float);
  double products = (double)(head->depth + head->width) * (plan->paired ? PAIRED_SHARE : 1);
  double query_flops = (double)head->keys * (2 * products + SOFTMAX_FLOPS);
  step->flops = (double)(heads * head->queries) * query_flops;
  step->variant = plan->paired ? "paired" : suits_rows(plan, head) ? "few queries" : NULL;
  // Reading the keys and values takes as long as a few more queries.
  plan->block_nanoseconds = (double)(head->queries + UNPACKED_MOST_ROWS) * query_flops /
                            (double)plan->blocks / ATTENTION_FLOPS_PER_NANOSECOND;
}

static Head locate_head(const Step *step, int64_t index) {
  const Plan *plan = step->state;
  int64_t offsets[WALK_ARRAYS];
  walk_locate(&plan->heads, index / plan->heads.length, offsets);
  float *starts[VIEW_COUNT];
  for (int i = 0; i < VIEW_COUNT; i++) {
    const View *view = i == RESULT ? step->results[0] : step->operands[i];
    int64_t offset = offsets[i] + index % plan->heads.length * plan->heads.steps[i];
    starts[i] = view ? (float *)view->data + offset : NULL;
  }
  Head head = plan->head;
  head.query.data = starts[ATTENTION_QUERY];
  head.key.data = starts[ATTENTION_KEY];
  head.value.data = starts[ATTENTION_VALUE];
  head.mask.data = starts[ATTENTION_MASK];
  head.result = starts[RESULT];
  return head;
}

// Leaves out the last keys, where padding or a causal mask hides them from every query.
static int64_t count_visible_keys(const Head *head) {
  int64_t visible = head->mask.data ? 0 : head->keys;
  for (int64_t row = head->mask.row_stride ? head->queries - 1 : 0;
       row >= 0 && visible < head->keys; row--) {
    const float *mask = head->mask.data + row * head->mask.row_stride;
    int64_t end = head->keys;
    while (end > visible && mask[end - 1] <= HIDDEN)
      end--;
    int64_t shown = 0;
    while (shown < end && !(mask[shown] > SHOWN))
      shown++;
    visible = shown < end ? end : head->keys;
  }
  return visible;
}

// A mask that only hides padding from all queries becomes a shorter head without one.
static void drop_padding(Head *head) {
  if (!head->mask.data || head->mask.row_stride != 0)
    return;
  head->keys = count_visible_keys(head);
  for (int64_t key = 0; key < head->keys; key++)
    if (head->mask.data[key] != 0)
      return;
  head->mask.data = NULL;
}

static void narrow_to_block(Head *head, int64_t first) {
  head->queries = min_int(head->queries - first, ATTENTION_QUERY_BLOCK);
  head->query.data += first * head->query.row_stride;
  if (head->mask.data)
    head->mask.data += first * head->mask.row_stride;
  head->result += first * head->result_stride;
  head->visible_keys = count_visible_keys(head);
}

static void copy_rows(const Plan *plan, const StridedMatrix *matrix, int64_t rows, int64_t columns,
                      float *target) {
  int64_t size = sizeof(float);
  CopyBlock block = {{rows, matrix->row_stride * size, columns * size},
                     {columns, matrix->column_stride * size, size},
                     size};
  plan->copier->copy(&block, (const char *)matrix->data, (char *)target);
}

// Heads that share keys and values share their packing, unless it depends on the queries.
static void pack_head(const Plan *plan, const Head *head, Workspace *space) {
  // The paired tile's error grows with all the values, even those that a mask hides.
  bool pairs = plan->paired && !head->mask.data && head->keys >= FEWEST_PAIRED;
  const float *query = pairs ? head->query.data : NULL;
  if (space->key == head->key.data && space->value == head->value.data && space->query == query &&
      space->keys == head->keys)
    return;
  *space = (Workspace){query, head->key.data, head->value.data, head->keys,
                       pairs && plan->paired->pack(head)};
  if (!space->paired && plan->copier) {
    copy_rows(plan, &head->key, head->keys, head->depth, head->packed_keys);
    copy_rows(plan, &head->value, head->keys, head->width, head->packed_values);
  }
}

static void attend_block(const Plan *plan, Head *head, bool paired) {
  if (!paired && plan->copier) {
    head->key = (StridedMatrix){head->packed_keys, head->depth, 1};
    head->value = (StridedMatrix){head->packed_values, head->width, 1};
  }
  (suits_rows(plan, head) ? plan->rows : paired ? plan->paired : plan->panels)->attend(head);
}

static void attend_blocks(void *context, int64_t begin, int64_t end, int thread) {
  const StepJob *job = context;
  const Plan *plan = job->step->state;
  Workspace *space = step_private(job->context, thread);
  for (int64_t block = begin; block < end; block++) {
    Head head = locate_head(job->step, block / plan->blocks);
    drop_padding(&head);
    head.packed_keys = space->floats;
    head.packed_values = head.packed_keys + plan->key_floats;
    head.scratch = head.packed_values + plan->value_floats;
    pack_head(plan, &head, space);
    narrow_to_block(&head, block % plan->blocks * ATTENTION_QUERY_BLOCK);
    attend_block(plan, &head, space->paired);
  }
}

static Status run(const Step *step, const StepContext *context) {
  const Plan *plan = step->state;
  StepJob job = {step, context};
  for (int thread = 0; thread < pool_threads(context->pool); thread++)
    ((Workspace *)step_private(context, thread))->key = NULL;
  pool_for_ranges(context->pool, plan->block_count, plan->block_nanoseconds, attend_blocks, &job);
  return STATUS_OK;
}

const StepKind attention_step = {
    .name = "attention",
    .state_size = sizeof(Plan),
    .operand_layouts = {LAYOUT_UNIT_STRIDE, LAYOUT_ANY, LAYOUT_ANY, LAYOUT_UNIT_STRIDE},
    .result_layout = LAYOUT_UNIT_STRIDE,
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
