// Measures each part of a tensor, and quantises it. A long part is cut into pieces that threads
// share, first to measure and then to quantise.
#include "runtime/steps/integer/bytes.h"
#include "runtime/steps/matrix/linear.h"
#include "runtime/steps/rates.h"

#include <math.h>

#define PIECE_LENGTH 8192

typedef struct {
  const IntegerMapKernels *kernels;
  int64_t parts, length, pieces;
} Dynamic;

typedef struct {
  const Step *step;
  float (*ranges)[2]; // of each piece
} Run;

static bool accepts(const Step *step) {
  return step->node->op == OP_QUANTIZE_DYNAMIC && step->operands[0]->type.dtype == DTYPE_F32 &&
         type_count(&step->operands[0]->type) > 0;
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  Dynamic *dynamic = step->state;
  dynamic->kernels = ISA_SELECT(integer_map_kernels, machine->isa);
  dynamic->parts = type_count(&step->results[QUANTIZE_SCALE]->type);
  dynamic->length = type_count(&step->operands[0]->type) / dynamic->parts;
  dynamic->pieces = divide_up(dynamic->length, PIECE_LENGTH);
  step->scratch_size = (size_t)(dynamic->parts * dynamic->pieces) * sizeof(float[2]);
}

static Span piece_at(const Dynamic *dynamic, int64_t index) {
  int64_t start = index / dynamic->pieces * dynamic->length;
  int64_t first = index % dynamic->pieces * PIECE_LENGTH;
  return (Span){start + first, start + min_int(first + PIECE_LENGTH, dynamic->length)};
}

static void measure_pieces(void *context, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const Run *run = context;
  const Dynamic *dynamic = run->step->state;
  for (int64_t index = begin; index < end; index++) {
    Span piece = piece_at(dynamic, index);
    dynamic->kernels->measure((const float *)run->step->operands[0]->data + piece.begin,
                              piece.end - piece.begin, run->ranges[index]);
  }
}

static void choose_parameters(const Run *run, int64_t part) {
  const Dynamic *dynamic = run->step->state;
  float range[2] = {run->ranges[part][0], run->ranges[part][1]};
  if (dynamic->pieces > 1)
    dynamic->kernels->measure(run->ranges[part * dynamic->pieces], 2 * dynamic->pieces, range);
  float scale = (range[1] - range[0]) / UINT8_MAX;
  scale = scale == 0 ? 1 : scale;
  ((float *)run->step->results[QUANTIZE_SCALE]->data)[part] = scale;
  element_set(DTYPE_U8, run->step->results[QUANTIZE_ZERO_POINT]->data, part,
              rintf(-range[0] / scale));
}

static void quantize_pieces(void *context, int64_t begin, int64_t end, int thread) {
  const Run *run = context;
  const Dynamic *dynamic = run->step->state;
  View *const *results = run->step->results;
  for (int64_t index = begin; index < end; index++) {
    int64_t part = index / dynamic->pieces;
    if (dynamic->pieces == 1) {
      measure_pieces(context, index, index + 1, thread);
      choose_parameters(run, part);
    }
    Span piece = piece_at(dynamic, index);
    int32_t zero_point = ((const uint8_t *)results[QUANTIZE_ZERO_POINT]->data)[part];
    dynamic->kernels->quantize((const float *)run->step->operands[0]->data + piece.begin,
                               ((const float *)results[QUANTIZE_SCALE]->data)[part],
                               (ByteResult){zero_point, -zero_point, UINT8_MAX - zero_point},
                               (uint8_t *)results[QUANTIZE_INPUT]->data + piece.begin,
                               piece.end - piece.begin);
  }
}

static Status run(const Step *step, const StepContext *context) {
  const Dynamic *dynamic = step->state;
  Run shared = {step, context->scratch};
  int64_t count = dynamic->parts * dynamic->pieces;
  double nanoseconds = (double)min_int(dynamic->length, PIECE_LENGTH) / CONVERSIONS_PER_NANOSECOND;
  if (dynamic->pieces > 1) {
    pool_for_ranges(context->pool, count, nanoseconds, measure_pieces, &shared);
    for (int64_t part = 0; part < dynamic->parts; part++)
      choose_parameters(&shared, part);
  }
  pool_for_ranges(context->pool, count, nanoseconds, quantize_pieces, &shared);
  return STATUS_OK;
}

const StepKind quantize_dynamic_step = {
    .name = "quantize_dynamic",
    .state_size = sizeof(Dynamic),
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
