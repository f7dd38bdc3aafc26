// Products of two activations. A thread packs the right matrix as the compiler packs weights.
#include "runtime/steps/elementwise/broadcast.h"
#include "runtime/steps/integer/bytes.h"
#include "runtime/steps/integer/linear.h"
#include "runtime/steps/rates.h"

#include <string.h>

#define MOST_ROWS 192
// A share of a batch packs its matrix again, so it has this many rows at least.
#define FEWEST_ROWS 48
#define UNIT_BYTES (PANEL_WIDTH * DEPTH_UNIT)

enum { LEFT, RIGHT, ARRAYS };

typedef struct {
  const IntegerMatrixKernels *kernels;
  Walk batches;
  int64_t rows, depth, columns;
  int64_t depth_stride, column_stride; // of the right matrix
  uint8_t left_zero, to_signed;
  IntegerEpilogue epilogue;
  int64_t shares; // of each batch
  size_t sums_offset, scratch_offset;
} Batches;

static bool accepts(const Step *step) {
  return step->node->op == OP_INTEGER_BATCH_MATMUL && type_dim(&step->operands[LEFT]->type, -1) > 0;
}

static void bind_epilogue(Batches *state, const Step *step, Arena *arena) {
  const IntegerBinaryAttributes *attributes = step->node->attributes;
  size_t count = (size_t)(state->columns + PANEL_WIDTH);
  double *scales = ARENA_ARRAY(arena, double, count);
  int32_t *zeros = ARENA_ARRAY(arena, int32_t, count);
  for (size_t i = 0; i < count; i++) {
    scales[i] = attributes->a.scale * attributes->b.scale;
    zeros[i] = (int32_t)attributes->b.zero_point - state->to_signed;
  }
  state->epilogue = (IntegerEpilogue){.bias = ARENA_ARRAY(arena, int32_t, count),
                                      .weight_zeros = zeros[0] ? zeros : NULL,
                                      .result_stride = view_row_stride(step->results[0]),
                                      .bytes = byte_result(attributes->result)};
  integer_bind_scales(&state->epilogue, scales, state->columns,
                      attributes->result.rounding == ROUNDING_FIXED_POINT, arena);
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  Batches *state = step->state;
  const View *left = step->operands[LEFT];
  const View *right = step->operands[RIGHT];
  const Type *result = &step->results[0]->type;
  *state = (Batches){
      .kernels = INTEGER_SELECT(integer_matrix_kernels, machine),
      .rows = type_dim(result, -2),
      .depth = type_dim(&left->type, -1),
      .columns = type_dim(result, -1),
      .depth_stride = view_broadcast_stride(right, -2),
      .column_stride = view_broadcast_stride(right, -1),
      .left_zero = (uint8_t)((const IntegerBinaryAttributes *)step->node->attributes)->a.zero_point,
      .to_signed = byte_flip(right->type.dtype) ^ SIGNED_FLIP,
  };
  walk_views(&state->batches, result, 2, (const View *[]){left, right}, ARRAYS);
  bind_epilogue(state, step, arena);
  state->shares = clamp_int(machine->threads / (state->batches.rows * state->batches.length), 1,
                            divide_up(state->rows, FEWEST_ROWS));
  int64_t columns = round_up(state->columns, PANEL_WIDTH);
  state->sums_offset = (size_t)(columns * round_up(state->depth, DEPTH_UNIT));
  state->scratch_offset = state->sums_offset + (size_t)columns * sizeof(int32_t);
  step->private_size = state->scratch_offset +
                       state->kernels->scratch_size(min_int(state->rows, MOST_ROWS), state->depth);
  step->variant = state->kernels->name;
  step->flops = 2.0 * (double)type_count(result) * (double)state->depth;
}

// The loops over whole units have fixed lengths, which compilers turn into vectors.
static void pack_unit(const Batches *state, const uint8_t *restrict source, int64_t depth,
                      int64_t columns, uint8_t *restrict target) {
  int64_t down = state->depth_stride;
  int64_t across = state->column_stride;
  bool is_whole = depth >= DEPTH_UNIT && columns >= PANEL_WIDTH;
  if (is_whole && down == 1) {
    for (int64_t i = 0; i < PANEL_WIDTH; i++)
      memcpy(target + i * DEPTH_UNIT, source + i * across, DEPTH_UNIT);
  } else if (is_whole && across == 1) {
    for (int64_t i = 0; i < PANEL_WIDTH; i++) {
      target[i * DEPTH_UNIT] = source[i];
      target[i * DEPTH_UNIT + 1] = source[i + down];
      target[i * DEPTH_UNIT + 2] = source[i + 2 * down];
      target[i * DEPTH_UNIT + 3] = source[i + 3 * down];
    }
  } else {
    for (int i = 0; i < UNIT_BYTES; i++)
      target[i] = i / DEPTH_UNIT < columns && i % DEPTH_UNIT < depth
                      ? source[i / DEPTH_UNIT * across + i % DEPTH_UNIT * down]
                      : state->to_signed;
  }
}

static void pack(const Batches *state, const uint8_t *source, uint8_t *packed, int32_t *sums) {
  const uint8_t to_signed = state->to_signed;
  for (int64_t column = 0; column < state->columns; column += PANEL_WIDTH) {
    int32_t parts[UNIT_BYTES] = {0};
    for (int64_t k = 0; k < state->depth; k += DEPTH_UNIT, packed += (ptrdiff_t)UNIT_BYTES) {
      pack_unit(state, source + column * state->column_stride + k * state->depth_stride,
                state->depth - k, state->columns - column, packed);
      for (int i = 0; i < UNIT_BYTES; i++)
        parts[i] += (int8_t)(packed[i] ^= to_signed);
    }
    for (const int32_t *part = parts; part < parts + (ptrdiff_t)UNIT_BYTES; part += DEPTH_UNIT)
      *sums++ = part[0] + part[1] + part[2] + part[3];
  }
}

static void multiply_share(const Step *step, int64_t batch, Span rows, char *memory) {
  const Batches *state = step->state;
  int64_t offsets[WALK_ARRAYS];
  walk_locate(&state->batches, batch / state->batches.length, offsets);
  const uint8_t *sources[ARRAYS];
  for (int i = 0; i < ARRAYS; i++)
    sources[i] = (const uint8_t *)step->operands[i]->data + offsets[i] +
                 batch % state->batches.length * state->batches.steps[i];
  int32_t *sums = (int32_t *)(memory + state->sums_offset);
  pack(state, sources[RIGHT], (uint8_t *)memory, sums);
  const View *left = step->operands[LEFT];
  ByteWindows windows =
      byte_matrix(sources[LEFT], state->rows, view_broadcast_stride(left, -2), state->depth);
  windows.flip = byte_flip(left->type.dtype);
  windows.zero_points = &state->left_zero;
  IntegerEpilogue epilogue = state->epilogue;
  epilogue.result =
      (uint8_t *)step->results[0]->data + batch * state->rows * epilogue.result_stride;
  for (int64_t row = rows.begin; row < rows.end; row += MOST_ROWS)
    state->kernels->multiply(
        &(IntegerProduct){
            {&windows, &epilogue, row, min_int(rows.end - row, MOST_ROWS), 0, state->columns},
            state->depth,
            (int8_t *)memory,
            sums,
            (int8_t *)memory},
        memory + state->scratch_offset);
}

static void multiply_shares(void *context, int64_t begin, int64_t end, int thread) {
  const StepJob *job = context;
  const Batches *state = job->step->state;
  for (int64_t item = begin; item < end; item++)
    multiply_share(job->step, item / state->shares,
                   span_part(state->rows, item % state->shares, state->shares),
                   step_private(job->context, thread));
}

static Status run(const Step *step, const StepContext *context) {
  const Batches *state = step->state;
  int64_t items = state->batches.rows * state->batches.length * state->shares;
  pool_for_ranges(context->pool, items,
                  step->flops / INTEGER_MATRIX_OPS_PER_NANOSECOND / (double)items, multiply_shares,
                  &(StepJob){step, context});
  return STATUS_OK;
}

const StepKind integer_batches_step = {
    .name = "integer_batches",
    .state_size = sizeof(Batches),
    .operand_layouts = {LAYOUT_UNIT_STRIDE, LAYOUT_ANY},
    .result_layout = LAYOUT_ROWS,
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
