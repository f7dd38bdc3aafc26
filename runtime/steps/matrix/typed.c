// matmul of f64 and of wide integers. The weights are copied together one panel at a time.
#include "kernels/cpu/matrix/typed.h"

#include "kernels/cpu/copy.h"
#include "runtime/steps/matrix/matrices.h"
#include "runtime/steps/rates.h"

#include <string.h>

// A block of the input's rows stays in the second-level cache while the panels pass.
#define BLOCK_BYTES (256 << 10)
#define FEWEST_BLOCK_ROWS (8 * TYPED_TILE_ROWS)

typedef struct {
  TypedMultiply multiply;
  const CopyKernels *copier;
  Type batch;
  Matrices input, weights;
  int64_t size; // of an element
  int64_t block_rows, blocks, panel_columns, panels;
} TypedMatmul;

static bool accepts(const Step *step) {
  if (step->node->op != OP_MATMUL)
    return false;
  const MatmulAttributes *attributes = step->node->attributes;
  DType dtype = step->results[0]->type.dtype;
  bool has_type = dtype == DTYPE_F64 || (dtype_is_integer(dtype) && dtype_bits(dtype) >= 32);
  return has_type && step_is_all(step, dtype) && type_count(&step->operands[0]->type) > 0 &&
         attributes->activation.function == FUNCTION_IDENTITY && !step->operands[LINEAR_RESIDUAL] &&
         (!step->operands[LINEAR_BIAS] || step->operands[LINEAR_WEIGHTS]->type.rank > 1);
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  TypedMatmul *matmul = step->state;
  const TypedKernels *kernels = ISA_SELECT(typed_kernels, machine->isa);
  DType dtype = step->results[0]->type.dtype;
  matmul->size = (int64_t)dtype_size(dtype);
  matmul->multiply = dtype == DTYPE_F64        ? kernels->doubles
                     : dtype_bits(dtype) == 32 ? kernels->words
                                               : kernels->longs;
  matmul->copier = ISA_SELECT(copy_kernels, machine->isa);
  matmul->batch = matrices_batch(step);
  matmul->input = matrices_of(step, LINEAR_INPUT, matmul->batch.rank);
  matmul->weights = matrices_of(step, LINEAR_WEIGHTS, matmul->batch.rank);
  int64_t rows = matmul->input.outer;
  int64_t depth = matmul->input.depth;
  int64_t blocks =
      max_int(rows / max_int(BLOCK_BYTES / matmul->size / depth, FEWEST_BLOCK_ROWS), 1);
  matmul->block_rows = round_up(divide_up(rows, blocks), TYPED_TILE_ROWS);
  matmul->blocks = divide_up(rows, matmul->block_rows);
  matmul->panel_columns = kernels->panel_bytes / matmul->size;
  matmul->panels = divide_up(matmul->weights.outer, matmul->panel_columns);
  step->private_size = (size_t)(depth * kernels->panel_bytes);
  step->flops = 2 * (double)type_count(&step->results[0]->type) * (double)depth;
}

// A single tile reads the weights where they are, if it can.
static void gather_panel(const TypedMatmul *matmul, TypedProduct *product, char *panel) {
  const Matrices *weights = &matmul->weights;
  int64_t size = matmul->size;
  bool is_whole = product->columns == matmul->panel_columns;
  if (is_whole && weights->outer_stride == 1 && product->rows <= TYPED_TILE_ROWS)
    return;
  if (!is_whole)
    memset(panel, 0, (size_t)(weights->depth * matmul->panel_columns * size));
  CopyBlock block = {{weights->depth, weights->depth_stride * size, matmul->panel_columns * size},
                     {product->columns, weights->outer_stride * size, size},
                     size};
  matmul->copier->copy(&block, product->weights, panel);
  product->weights = panel;
  product->weight_stride = matmul->panel_columns;
}

// Transposed weights have the next panel in one piece. Of others it is enough to fetch the end of
// each row, whose start is in a line that this panel has touched.
static void aim_ahead(const TypedMatmul *matmul, TypedProduct *product, int64_t columns_left) {
  const Matrices *weights = &matmul->weights;
  bool is_transposed = weights->depth_stride == 1;
  int64_t column = min_int(is_transposed ? matmul->panel_columns : 2 * matmul->panel_columns - 1,
                           columns_left - 1);
  product->ahead = (const char *)product->weights + column * weights->outer_stride * matmul->size;
  product->ahead_stride = is_transposed ? matmul->panel_columns : weights->depth_stride;
}

static void multiply_panels(void *context, int64_t begin, int64_t end, int thread) {
  const StepJob *job = context;
  const TypedMatmul *matmul = job->step->state;
  const Matrices *input = &matmul->input;
  const Matrices *weights = &matmul->weights;
  View *const *operands = job->step->operands;
  int64_t size = matmul->size;
  for (int64_t item = begin; item < end; item++) {
    int64_t index = item / matmul->panels / matmul->blocks;
    int64_t row = item / matmul->panels % matmul->blocks * matmul->block_rows;
    int64_t column = item % matmul->panels * matmul->panel_columns;
    int64_t input_offset =
        matrices_offset(input, &matmul->batch, index) + row * input->outer_stride;
    int64_t weight_offset =
        matrices_offset(weights, &matmul->batch, index) + column * weights->outer_stride;
    int64_t result_offset = (index * input->outer + row) * weights->outer + column;
    TypedProduct product = {
        .input = (char *)operands[LINEAR_INPUT]->data + input_offset * size,
        .rows = min_int(matmul->block_rows, input->outer - row),
        .depth = input->depth,
        .row_stride = input->outer_stride,
        .depth_stride = input->depth_stride,
        .weights = (char *)operands[LINEAR_WEIGHTS]->data + weight_offset * size,
        .weight_stride = weights->depth_stride,
        .bias = operands[LINEAR_BIAS] ? (char *)operands[LINEAR_BIAS]->data + column * size : NULL,
        .result = (char *)job->step->results[0]->data + result_offset * size,
        .columns = min_int(matmul->panel_columns, weights->outer - column),
        .result_stride = weights->outer,
    };
    aim_ahead(matmul, &product, weights->outer - column);
    gather_panel(matmul, &product, step_private(job->context, thread));
    matmul->multiply(&product);
  }
}

static Status run(const Step *step, const StepContext *context) {
  const TypedMatmul *matmul = step->state;
  int64_t items = type_count(&matmul->batch) * matmul->blocks * matmul->panels;
  pool_for_ranges(context->pool, items,
                  step->flops / TYPED_MATRIX_FLOPS_PER_NANOSECOND / (double)items, multiply_panels,
                  &(StepJob){step, context});
  return STATUS_OK;
}

const StepKind typed_matmul_step = {
    .name = "typed_matmul",
    .state_size = sizeof(TypedMatmul),
    .operand_layouts = {LAYOUT_ANY, LAYOUT_ANY, LAYOUT_DENSE},
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
