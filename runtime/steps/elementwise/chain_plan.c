// Running a chain. The result's axes are merged as far as the strides allow, and the last two are
// cut into blocks: a piece of a long row, or several short rows. Whatever is not dense across a
// block passes through a buffer, where a repeated operand stays from one block to the next.
#include "runtime/steps/elementwise/chain.h"
#include "runtime/steps/rates.h"

#define BUFFER_BYTES 2048
#define BUFFER_SPACING (BUFFER_BYTES + 64)
// Shorter rows always share a block.
#define LONG_ROW 96

// Slots are the inputs, then the result, then the buffers of the instructions.
#define MAX_SLOTS (CHAIN_MAX_INPUTS + 1 + CHAIN_MAX_INSTRUCTIONS)

typedef struct Stream {
  const View *view;
  size_t size; // of an element
  int64_t row_stride, column_stride;
  bool buffered;
} Stream;

typedef struct Instruction {
  ChainInstruction operation; // with slots for operands
  uint8_t target;
} Instruction;

struct ChainPlan {
  const ElementwiseKernels *kernels;
  const ActivationKernels *activations;
  Instruction *instructions;
  Stream *streams; // the inputs, then the result
  int instruction_count, input_count, slot_count;
  Walk walk;
  int64_t rows, columns, block_rows, block_columns;
  int64_t blocks_down, blocks_across, block_count;
  double block_nanoseconds;
};

// Gives each instruction a buffer that holds nothing still needed.
static void assign_slots(ChainPlan *plan, const Chain *chain) {
  int last_reader[CHAIN_MAX_INPUTS + CHAIN_MAX_INSTRUCTIONS] = {0};
  for (int i = 0; i < chain->instruction_count; i++)
    for (int j = 0; j < 3; j++)
      last_reader[chain->instructions[i].operands[j]] = i;
  int busy_until[MAX_SLOTS];
  plan->slot_count = plan->input_count + 1;
  for (int i = 0; i < chain->instruction_count; i++) {
    Instruction *instruction = &plan->instructions[i];
    instruction->operation = chain->instructions[i];
    uint8_t *operands = instruction->operation.operands;
    for (int j = 0; j < 3; j++)
      if (operands[j] >= CHAIN_MAX_INPUTS)
        operands[j] = plan->instructions[operands[j] - CHAIN_MAX_INPUTS].target;
    int slot = plan->input_count + (i + 1 < chain->instruction_count);
    while (slot > plan->input_count && slot < plan->slot_count && busy_until[slot] >= i)
      slot++;
    plan->slot_count += slot == plan->slot_count;
    busy_until[slot] = last_reader[CHAIN_MAX_INPUTS + i];
    instruction->target = (uint8_t)slot;
  }
}

static void split_axes(ChainPlan *plan, const Type *shape) {
  const View *views[WALK_ARRAYS];
  for (int i = 0; i <= plan->input_count; i++)
    views[i] = plan->streams[i].view;
  Walk *walk = &plan->walk;
  walk_views(walk, shape, 0, views, plan->input_count + 1);
  plan->rows = walk->rank > 0 ? walk->dims[walk->rank - 1] : 1;
  plan->columns = walk->length;
  for (int i = 0; i <= plan->input_count; i++) {
    plan->streams[i].row_stride = walk->rank > 0 ? walk->strides[walk->rank - 1][i] : 0;
    plan->streams[i].column_stride = walk->steps[i];
  }
}

// Long rows share a block only if that costs no copy in each.
static bool shares_blocks(const ChainPlan *plan) {
  for (int i = 0; i <= plan->input_count && plan->columns >= LONG_ROW; i++) {
    const Stream *stream = &plan->streams[i];
    if (stream->column_stride == 1 && stream->row_stride != 0 &&
        stream->row_stride != plan->columns)
      return false;
  }
  return true;
}

static void cut_blocks(ChainPlan *plan, double element_nanoseconds) {
  size_t widest = 4;
  for (int i = 0; i < plan->instruction_count; i++)
    widest = (size_t)max_int((int64_t)widest, plan->instructions[i].operation.size);
  for (int i = 0; i < plan->input_count; i++)
    widest = (size_t)max_int((int64_t)widest, (int64_t)plan->streams[i].size);
  int64_t capacity = (int64_t)(BUFFER_BYTES / widest);
  plan->block_columns = min_int(plan->columns, capacity);
  plan->block_rows = shares_blocks(plan) ? clamp_int(capacity / plan->columns, 1, plan->rows) : 1;
  plan->blocks_across = divide_up(plan->columns, plan->block_columns);
  plan->blocks_down = divide_up(plan->rows, plan->block_rows);
  plan->block_count = plan->walk.rows / plan->rows * plan->blocks_down * plan->blocks_across;
  for (int i = 0; i <= plan->input_count; i++) {
    Stream *stream = &plan->streams[i];
    stream->buffered =
        stream->column_stride != 1 || (plan->block_rows > 1 && stream->row_stride != plan->columns);
    element_nanoseconds += (double)stream->size / STREAMED_BYTES_PER_NANOSECOND / 2;
  }
  plan->block_nanoseconds = element_nanoseconds * (double)(plan->block_rows * plan->block_columns);
}

static const View *view_of(ChainInput input, Arena *arena) {
  if (input.view)
    return input.view;
  View *view = ARENA_NEW(arena, View);
  view->type = input.constant->type;
  view->data = input.constant->data;
  type_strides(&view->type, view->strides);
  return view;
}

ChainPlan *chain_plan(const Chain *chain, Step *step, Arena *arena) {
  ChainPlan *plan = ARENA_NEW(arena, ChainPlan);
  plan->kernels = ISA_SELECT(elementwise_kernels, chain->isa);
  plan->activations = ISA_SELECT(activation_kernels, chain->isa);
  plan->instruction_count = chain->instruction_count;
  plan->input_count = chain->input_count;
  plan->instructions = ARENA_ARRAY(arena, Instruction, chain->instruction_count);
  plan->streams = ARENA_ARRAY(arena, Stream, chain->input_count + 1);
  for (int i = 0; i <= chain->input_count; i++) {
    const View *view = i < chain->input_count ? view_of(chain->inputs[i], arena) : step->results[0];
    plan->streams[i] = (Stream){view, dtype_size(view->type.dtype)};
  }
  assign_slots(plan, chain);
  split_axes(plan, &step->results[0]->type);
  cut_blocks(plan, chain->nanoseconds);
  step->private_size = (size_t)plan->slot_count * BUFFER_SPACING;
  return plan;
}

// One thread's slots, and what its input buffers hold.
typedef struct Workspace {
  char *slots[MAX_SLOTS];
  const char *sources[CHAIN_MAX_INPUTS];
  int64_t counts[CHAIN_MAX_INPUTS];
} Workspace;

typedef struct Block {
  const int64_t *plane_offsets;
  int64_t row, column, rows, columns;
} Block;

static char *block_address(const ChainPlan *plan, const Block *block, int index) {
  const Stream *stream = &plan->streams[index];
  int64_t offset = block->plane_offsets[index] + block->row * stream->row_stride +
                   block->column * stream->column_stride;
  return (char *)stream->view->data + (size_t)offset * stream->size;
}

static Patch block_patch(const Block *block, const Stream *stream) {
  return (Patch){block->rows, block->columns, stream->row_stride, stream->column_stride};
}

static void run_block(const ChainPlan *plan, const Block *block, Workspace *space) {
  int64_t count = block->rows * block->columns;
  for (int i = 0; i <= plan->input_count; i++) {
    const Stream *stream = &plan->streams[i];
    char *address = block_address(plan, block, i);
    if (!stream->buffered) {
      space->slots[i] = address;
    } else if (i < plan->input_count &&
               (space->sources[i] != address || space->counts[i] < count)) {
      Patch patch = block_patch(block, stream);
      plan->kernels->gather(space->slots[i], address, &patch, stream->size);
      space->sources[i] = address;
      space->counts[i] = count;
    }
  }
  for (int i = 0; i < plan->instruction_count; i++) {
    const ChainInstruction *operation = &plan->instructions[i].operation;
    void *target = space->slots[plan->instructions[i].target];
    const void *first = space->slots[operation->operands[0]];
    if (operation->loop)
      operation->loop(target, first,
                      operation->has_bounds ? (const void *)&operation->bounds
                                            : space->slots[operation->operands[1]],
                      space->slots[operation->operands[2]], count);
    else
      plan->activations->apply(&operation->curve, first, target, count);
  }
  const Stream *result = &plan->streams[plan->input_count];
  if (result->buffered) {
    Patch patch = block_patch(block, result);
    plan->kernels->scatter(block_address(plan, block, plan->input_count),
                           space->slots[plan->input_count], &patch, result->size);
  }
}

typedef struct Job {
  const ChainPlan *plan;
  const StepContext *context;
} Job;

static void run_blocks(void *context, int64_t begin, int64_t end, int thread) {
  const Job *job = context;
  const ChainPlan *plan = job->plan;
  Workspace space;
  for (int i = 0; i < plan->slot_count; i++)
    space.slots[i] = (char *)step_private(job->context, thread) + (size_t)i * BUFFER_SPACING;
  for (int i = 0; i < plan->input_count; i++)
    space.sources[i] = NULL;
  int64_t offsets[WALK_ARRAYS];
  int64_t band = begin / plan->blocks_across;
  int64_t plane = band / plan->blocks_down;
  Block block = {offsets, band % plan->blocks_down * plan->block_rows,
                 begin % plan->blocks_across * plan->block_columns};
  for (int64_t i = begin; i < end; i++) {
    if (i == begin || (block.row == 0 && block.column == 0))
      walk_locate(&plan->walk, plane++ * plan->rows, offsets);
    block.rows = min_int(plan->block_rows, plan->rows - block.row);
    block.columns = min_int(plan->block_columns, plan->columns - block.column);
    run_block(plan, &block, &space);
    block.column += block.columns;
    if (block.column == plan->columns) {
      block.column = 0;
      block.row = block.row + block.rows == plan->rows ? 0 : block.row + block.rows;
    }
  }
}

void chain_run(const ChainPlan *plan, const StepContext *context) {
  pool_for_ranges(context->pool, plan->block_count, plan->block_nanoseconds, run_blocks,
                  &(Job){plan, context});
}
