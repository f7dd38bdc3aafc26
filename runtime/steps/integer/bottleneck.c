// A fusion of an integer depthwise convolution and the pointwise ones around it. Each thread takes
// its lines of the result through all of them, so that what lies between stays in its own cache.
// Where threads would share too few lines, the convolutions run one after the other instead.
#include "ir/fusion.h"
#include "runtime/steps/conv/depthwise.h"
#include "runtime/steps/integer/linear.h"
#include "runtime/steps/rates.h"

#include <string.h>

#define MOST_STAGES 3
// Each share of an image expands the lines around it again.
#define FEWEST_LINES 6
#define MOST_ROWS 192

extern const StepKind integer_conv_step, integer_depthwise_step;

typedef struct {
  Step step;
  View *operands[INTEGER_OPERAND_COUNT], *result;
  View constants[INTEGER_OPERAND_COUNT], own_result;
  size_t offset; // of its own result, in the scratch or in a thread's memory
} Stage;

typedef struct {
  Stage stages[MOST_STAGES];
  int count, depthwise;
  const IntegerMatrixKernels *kernels;
  int64_t shares;     // of each image; 0 if the stages run in turn
  int64_t band_lines; // of the result
  bool shared;
} Bottleneck;

static View dense_view(const Type *type, const Tensor *constant) {
  View view = {*type, .data = constant ? constant->data : NULL,
               constant ? constant->packing : NULL};
  type_strides(type, view.strides);
  return view;
}

// `input` is the view of the previous stage's result, or NULL for the first.
static bool read_stage(const Step *step, const Node *node, View *input, Stage *stage) {
  if (node->op != OP_INTEGER_CONV || node->operand_count != INTEGER_OPERAND_COUNT)
    return false;
  bool is_last = node->next == node->graph->yield;
  for (int i = 0; i < INTEGER_OPERAND_COUNT; i++) {
    const Value *value = node->operands[i];
    if (i == LINEAR_INPUT && input) {
      stage->operands[i] = input;
    } else if (value && value->constant && i != LINEAR_INPUT && i != LINEAR_RESIDUAL) {
      stage->constants[i] = dense_view(&value->type, value->constant);
      stage->operands[i] = &stage->constants[i];
    } else if (value) {
      if (value->node || value->constant ||
          !(i == LINEAR_INPUT || (i == LINEAR_RESIDUAL && is_last)))
        return false;
      stage->operands[i] = step->operands[value->index];
    }
  }
  stage->result = is_last ? step->results[0] : &stage->own_result;
  stage->step = (Step){.node = node, .operands = stage->operands, .results = &stage->result};
  const Type *result = &stage->own_result.type;
  if (result->rank != 4 || !dtype_is_byte(result->dtype) || type_count(result) == 0)
    return false;
  stage->step.kind = step_kind_for(&stage->step);
  return stage->step.kind == &integer_depthwise_step || stage->step.kind == &integer_conv_step;
}

static bool read_stages(const Step *step, Bottleneck *bottleneck) {
  if (step->node->op != OP_FUSION || step->node->result_count != 1 ||
      step->node->regions[0]->first->op != OP_INTEGER_CONV)
    return false;
  FusionTypes types;
  Status status = fusion_types(step->inference, &types);
  status_free(status);
  const Value *previous = NULL;
  const Graph *region = step->node->regions[0];
  FOR_EACH_NODE(node, region) {
    if (status || bottleneck->count == MOST_STAGES || node->op != OP_INTEGER_CONV ||
        (previous && node->operands[LINEAR_INPUT] != previous))
      return false;
    Stage *stage = &bottleneck->stages[bottleneck->count++];
    stage->own_result = dense_view(fusion_type_of(&types, node->results[0]), NULL);
    if (!read_stage(step, node, previous ? stage[-1].result : NULL, stage))
      return false;
    previous = node->results[0];
  }
  return region->yield->operands[0] == previous;
}

static bool accepts(const Step *step) {
  return read_stages(step, &(Bottleneck){0});
}

static const IntegerLinear *linear_of(const Stage *stage) {
  return stage->step.state;
}

// True if there is one depthwise stage, with at most one plain product on each side.
static bool has_bands(Bottleneck *bottleneck) {
  bottleneck->depthwise = bottleneck->stages[0].step.kind == &integer_conv_step;
  for (int i = 0; i < bottleneck->count; i++) {
    const Stage *stage = &bottleneck->stages[i];
    if (i == bottleneck->depthwise
            ? stage->step.kind != &integer_depthwise_step
            : !linear_of(stage)->windows.is_matrix || linear_of(stage)->shape.groups > 1)
      return false;
  }
  return bottleneck->count > 1 && bottleneck->count <= bottleneck->depthwise + 2;
}

static int64_t line_bytes(const Stage *stage) {
  return stage->own_result.strides[1];
}

static void plan_bands(Bottleneck *bottleneck, Step *step, const Machine *machine) {
  const Stage *depthwise = &bottleneck->stages[bottleneck->depthwise];
  const ConvShape *shape = &linear_of(depthwise)->shape;
  const DepthwiseAxis *y = &linear_of(depthwise)->windows.axes[1];
  int64_t threads = pool_task_count(
      machine->threads, step->flops / INTEGER_BOTTLENECK_OPS_PER_NANOSECOND, machine->threads);
  int64_t shares = divide_up(threads, shape->images);
  if (shares > 1 && y->input < shares * FEWEST_LINES * max_int(depthwise_reach(y, 1) / 2, 1))
    return;
  bottleneck->shares = min_int(shares, y->output);
  bottleneck->shared = threads > 1;
  int64_t bytes = line_bytes(depthwise) + y->stride * shape->axes[2].input * shape->groups;
  int64_t lines = divide_up(y->output, bottleneck->shares);
  int64_t fitting = max_int((int64_t)machine->l2_bytes / 2 / bytes, FEWEST_LINES);
  bottleneck->band_lines = divide_up(lines, divide_up(lines, fitting));
  for (int i = 0; i < bottleneck->count; i++)
    if (i != bottleneck->depthwise)
      step_need_private(step, bottleneck->kernels->scratch_size(
                                  MOST_ROWS, linear_of(&bottleneck->stages[i])->shape.channels));
  for (int i = 0; i + 1 < bottleneck->count; i++) {
    Stage *stage = &bottleneck->stages[i];
    lines = stage == depthwise ? bottleneck->band_lines
                               : min_int(depthwise_reach(y, bottleneck->band_lines), y->input);
    stage->offset = (size_t)round_up((int64_t)step->private_size, BLOCK_ALIGNMENT);
    step->private_size = stage->offset + (size_t)(lines * line_bytes(stage)) + BLOCK_ALIGNMENT;
  }
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  Bottleneck *bottleneck = step->state;
  read_stages(step, bottleneck);
  bottleneck->kernels = INTEGER_SELECT(integer_matrix_kernels, machine);
  for (int i = 0; i < bottleneck->count; i++) {
    Step *inner = &bottleneck->stages[i].step;
    inner->state = ARENA_ARRAY(arena, char, inner->kind->state_size);
    inner->kind->bind(inner, machine, arena);
    step->flops += inner->flops;
    step_need_private(step, inner->private_size);
    step->scratch_size = (size_t)max_int((int64_t)step->scratch_size, (int64_t)inner->scratch_size);
  }
  if (has_bands(bottleneck))
    plan_bands(bottleneck, step, machine);
  step->variant = bottleneck->shares ? "in bands" : "in turn";
  for (int i = 0; i + 1 < bottleneck->count && !bottleneck->shares; i++) {
    Stage *stage = &bottleneck->stages[i];
    stage->offset = (size_t)round_up((int64_t)step->scratch_size, BLOCK_ALIGNMENT);
    step->scratch_size = stage->offset + type_bytes(&stage->own_result.type);
  }
}

typedef struct {
  const Bottleneck *bottleneck;
  IntegerRun runs[MOST_STAGES];
} Job;

static void multiply_lines(const Bottleneck *bottleneck, const IntegerRun *run, Span lines,
                           void *scratch) {
  const Type *result = &run->step->results[0]->type;
  IntegerProduct product = integer_linear_product(run, 0, 0);
  int64_t rows = span_length(lines) * result->dims[2];
  int64_t length = rows ? round_up(divide_up(rows, divide_up(rows, MOST_ROWS)), 2L * TILE_ROWS) : 0;
  product.block.columns = result->dims[3];
  for (int64_t first = 0; first < rows; first += length) {
    product.block.row = lines.begin * result->dims[2] + first;
    product.block.rows = min_int(rows - first, length);
    bottleneck->kernels->multiply(&product, scratch);
  }
}

// Makes a stage write, and the next read, its lines from `first` on in a thread's memory. Lines
// are counted over all images.
static void aim_at_band(const Stage *stage, IntegerRun *runs, uint8_t *memory, Span lines) {
  uint8_t *band = memory + stage->offset;
  runs[0].epilogue.result = band - lines.begin * line_bytes(stage);
  runs[1].windows.data = runs[0].epilogue.result;
  runs[1].windows.end = band + span_length(lines) * line_bytes(stage) + BLOCK_ALIGNMENT;
}

static Span in_image(Span lines, int64_t image, int64_t height) {
  return (Span){lines.begin + image * height, lines.end + image * height};
}

static void run_share(void *context, int64_t index, int thread) {
  Job job = *(const Job *)context;
  const Bottleneck *bottleneck = job.bottleneck;
  const Stage *stages = bottleneck->stages;
  int middle = bottleneck->depthwise;
  bool projects = middle + 1 < bottleneck->count;
  const DepthwiseAxis *y = &linear_of(&stages[middle])->windows.axes[1];
  uint8_t *memory = step_private(job.runs[0].context, thread);
  int64_t image = index / bottleneck->shares;
  Span share = span_part(y->output, index % bottleneck->shares, bottleneck->shares);
  Span held = {0};
  for (Span band = {share.begin}; band.begin < share.end; band.begin = band.end) {
    band.end = min_int(band.begin + bottleneck->band_lines, share.end);
    if (middle) {
      Span read = in_image(depthwise_cells_read(y, band), image, y->input);
      int64_t kept = max_int(held.end - read.begin, 0);
      uint8_t *lines = memory + stages[0].offset;
      memmove(lines, lines + (span_length(held) - kept) * line_bytes(stages),
              (size_t)(kept * line_bytes(stages)));
      aim_at_band(stages, job.runs, memory, read);
      multiply_lines(bottleneck, job.runs, (Span){read.begin + kept, read.end}, memory);
      held = read;
    }
    Span lines = in_image(band, image, y->output);
    if (projects)
      aim_at_band(&stages[middle], &job.runs[middle], memory, lines);
    integer_depthwise_lines(&job.runs[middle], lines, memory);
    if (projects)
      multiply_lines(bottleneck, &job.runs[middle + 1], lines, memory);
  }
}

static Status run(const Step *step, const StepContext *context) {
  Bottleneck *bottleneck = step->state;
  Job job = {bottleneck};
  for (int i = 0; i < bottleneck->count; i++) {
    Stage *stage = &bottleneck->stages[i];
    stage->own_result.data =
        bottleneck->shares ? context->private_memory : step_scratch(context, stage->offset);
    if (bottleneck->shares)
      job.runs[i] = integer_linear_run(&stage->step, context);
    else
      TRY(stage->step.kind->run(&stage->step, context));
  }
  if (bottleneck->shares)
    pool_for(bottleneck->shared ? context->pool : NULL,
             step->results[0]->type.dims[0] * bottleneck->shares, run_share, &job);
  return STATUS_OK;
}

const StepKind integer_bottleneck_step = {
    .name = "integer_bottleneck",
    .state_size = sizeof(Bottleneck),
    .operand_layouts = {LAYOUT_ROWS, LAYOUT_ROWS, LAYOUT_ROWS, LAYOUT_ROWS, LAYOUT_ROWS},
    .result_layout = LAYOUT_ROWS,
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
