// matmul. Weights that the compiler did not pack are packed a few panels at a time, and an input
// whose rows are not dense is copied a block at a time.
#include "kernels/cpu/copy.h"
#include "kernels/cpu/matrix/unpacked.h"
#include "runtime/steps/matrix/linear.h"
#include "runtime/steps/matrix/matrices.h"
#include "runtime/steps/matrix/product.h"
#include "runtime/steps/matrix/weights.h"
#include "runtime/steps/matrix/zeros.h"
#include "runtime/steps/sums.h"

// Matrices with fewer rows are multiplied slowly enough to be worth copying together.
#define FEWEST_SEPARATE_ROWS 24
// Without packing, each of a vector's four or more lanes takes a plain sum.
#define MOST_UNPACKED_DEPTH (4 * (int64_t)LONGEST_PLAIN_SUM)

typedef struct {
  ProductPlan product;
  const UnpackedKernels *unpacked; // used instead, if set
  const CopyKernels *copier;
  Linear linear;
  Matrices input, weights;
  PanelWeights panels; // if the weights are packed
  Type batch;
  Type gathered; // if it has axes, the input's rows are copied together from matrices along these
  int64_t result_stride, result_batch_stride;
  size_t copies_offset; // of the input's rows, in a thread's memory
} Matmul;

typedef struct {
  const Step *step;
  Epilogue epilogue;
  const StepContext *context;
  double zero_share;
} Run;

static bool accepts(const Step *step) {
  if (step->node->op != OP_MATMUL)
    return false;
  const View *weights = step->operands[LINEAR_WEIGHTS];
  // Weights that are a vector leave the result's last axis to the input's rows.
  if (weights->type.rank == 1 && (step->operands[LINEAR_BIAS] || step->operands[LINEAR_RESIDUAL]))
    return false;
  AxisOrder order;
  Packing packing = matmul_packing(step->node, &weights->type, order);
  Type batch = matrices_batch(step);
  int64_t rows = matrices_of(step, LINEAR_INPUT, batch.rank).outer;
  return weights_fit_product(weights, &packing) &&
         linear_accepts(step,
                        dim_multiply(dim_multiply(type_count(&batch), rows), packing.columns));
}

// Batch axes that share the weights and continue the input's rows become more rows.
static void join_batches(Matmul *matmul) {
  Matrices *input = &matmul->input;
  if (matmul->result_batch_stride != input->outer * matmul->result_stride)
    return;
  for (; matmul->batch.rank > 0; matmul->batch.rank--) {
    int axis = matmul->batch.rank - 1;
    if (input->outer == 1)
      input->outer_stride = input->batch_strides[axis];
    if (matmul->batch.dims[axis] != 1 &&
        (matmul->weights.batch_strides[axis] ||
         input->batch_strides[axis] != input->outer * input->outer_stride))
      return;
    input->outer *= matmul->batch.dims[axis];
    matmul->result_batch_stride *= matmul->batch.dims[axis];
  }
}

// Small matrices that share the weights but lie apart, as after a transpose, become one by copying.
static void gather_batches(Matmul *matmul) {
  bool pays = matmul->input.outer < FEWEST_SEPARATE_ROWS && type_count(&matmul->batch) > 1 &&
              matmul->result_batch_stride == matmul->input.outer * matmul->result_stride &&
              matmul->weights.outer >= PANEL_WIDTH;
  for (int axis = 0; axis < matmul->batch.rank; axis++)
    pays = pays && !matmul->weights.batch_strides[axis];
  if (!pays)
    return;
  matmul->gathered = matmul->batch;
  matmul->input.outer *= type_count(&matmul->batch);
  matmul->batch.rank = 0;
}

static bool copies_rows(const Matmul *matmul) {
  return matmul->input.depth_stride != 1 || matmul->gathered.rank;
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  Matmul *matmul = step->state;
  const View *weights = step->operands[LINEAR_WEIGHTS];
  matmul->copier = ISA_SELECT(copy_kernels, machine->isa);
  matmul->linear = linear_bind(step);
  matmul->batch = matrices_batch(step);
  matmul->input = matrices_of(step, LINEAR_INPUT, matmul->batch.rank);
  matmul->weights = matrices_of(step, LINEAR_WEIGHTS, matmul->batch.rank);
  int64_t stride = view_row_stride(step->results[0]);
  bool rows_run_along_result = weights->type.rank == 1 && step->operands[0]->type.rank > 1;
  matmul->result_stride = rows_run_along_result ? 1 : stride;
  matmul->result_batch_stride = rows_run_along_result ? stride : stride * matmul->input.outer;
  join_batches(matmul);
  gather_batches(matmul);

  int64_t depth_bytes = matmul->input.depth * (int64_t)sizeof(float);
  BlockProblem problem = {
      .batches = type_count(&matmul->batch),
      .rows = matmul->input.outer,
      .columns = matmul->weights.outer,
      .depth = matmul->input.depth,
      .column_unit = ISA_SELECT(matrix_kernels, machine->isa)->tile_columns,
      .row_bytes = depth_bytes,
  };
  matmul->product = product_plan(step, &problem, problem.columns, problem.depth, machine);
  step->variant = product_variant(&matmul->product, NULL, "paired");
  if (weights->packing) {
    matmul->panels = weights_panels(weights, problem.rows);
  } else if (problem.rows <= UNPACKED_MOST_ROWS && problem.depth <= MOST_UNPACKED_DEPTH &&
             (matmul->weights.depth_stride == 1 || matmul->weights.outer_stride == 1)) {
    matmul->unpacked = ISA_SELECT(unpacked_kernels, machine->isa);
    step->variant = "few rows";
  }
  matmul->copies_offset =
      weights->packing ? matmul->product.scratch_size : (size_t)(problem.column_unit * depth_bytes);
  int64_t copied_rows = copies_rows(matmul) ? matmul->product.blocks.most_rows : 0;
  step->private_size =
      matmul->copies_offset + (size_t)round_up(copied_rows * depth_bytes, BLOCK_ALIGNMENT);
}

// The rows from `first` on, of the matrix at `matrix` or of those gathered from there.
static void make_rows_dense(const Matmul *matmul, const float *matrix, int64_t first,
                            MatrixProduct *product, float *copy) {
  const Matrices *input = &matmul->input;
  int64_t size = sizeof(float);
  int64_t height = input->outer / type_count(&matmul->gathered);
  for (int64_t row = first, end = first + product->rows, rows; row < end; row += rows) {
    rows = min_int(height - row % height, end - row);
    CopyBlock block = {{rows, input->outer_stride * size, input->depth * size},
                       {input->depth, input->depth_stride * size, size},
                       size};
    const float *source = matrix + matrices_offset(input, &matmul->gathered, row / height) +
                          row % height * input->outer_stride;
    matmul->copier->copy(&block, (const char *)source,
                         (char *)(copy + (row - first) * input->depth));
  }
  product->input = copy;
  product->input_stride = product->depth;
}

static void multiply_by_plain_weights(const Matmul *matmul, const MatrixProduct *whole,
                                      const float *weights, float *packed) {
  int64_t stride = matmul->weights.outer_stride;
  MatrixProduct part = *whole;
  if (matmul->unpacked) {
    part.weights = weights;
    matmul->unpacked->multiply(&part, matmul->weights.depth_stride, stride);
    return;
  }
  const MatrixKernels *kernels = matmul->product.plain;
  part.weights = packed;
  for (int64_t column = 0; column < whole->columns; column += part.columns) {
    part.columns = min_int(kernels->tile_columns, whole->columns - column);
    part.result = whole->result + column;
    part.epilogue = epilogue_at(&whole->epilogue, 0, column);
    kernels->pack(weights + column * stride, matmul->weights.depth_stride, stride, part.depth,
                  part.columns, packed);
    kernels->multiply(&part);
  }
}

static void run_block(void *context, int64_t index, int thread) {
  const Run *run = context;
  const Matmul *matmul = run->step->state;
  View *const *operands = run->step->operands;
  Block block = blocks_at(&matmul->product.blocks, index);
  char *scratch = step_private(run->context, thread);
  const float *matrix = (const float *)operands[LINEAR_INPUT]->data +
                        matrices_offset(&matmul->input, &matmul->batch, block.batch);
  MatrixProduct product = {
      .rows = block.rows,
      .columns = block.columns,
      .depth = matmul->input.depth,
      .input_stride = matmul->input.outer_stride,
      .panel_stride = matmul->input.depth * PANEL_WIDTH,
      .result = (float *)run->step->results[0]->data + block.batch * matmul->result_batch_stride +
                block.row * matmul->result_stride + block.column,
      .result_stride = matmul->result_stride,
      .epilogue =
          epilogue_at(&run->epilogue, block.batch * matmul->input.outer + block.row, block.column),
      .zero_share = run->zero_share,
      .has_few_columns = matmul->weights.outer < PANEL_WIDTH,
  };
  if (copies_rows(matmul))
    make_rows_dense(matmul, matrix, block.row, &product,
                    (float *)(scratch + matmul->copies_offset));
  else
    product.input = matrix + block.row * matmul->input.outer_stride;
  int64_t first = matrices_offset(&matmul->weights, &matmul->batch, block.batch);
  if (!operands[LINEAR_WEIGHTS]->packing) {
    const float *weights = (const float *)operands[LINEAR_WEIGHTS]->data + first;
    multiply_by_plain_weights(
        matmul, &product, weights + block.column * matmul->weights.outer_stride, (float *)scratch);
    return;
  }
  product_set_weights(&product, &matmul->panels, first + block.column * product.depth,
                      first + blocks_next_column(&matmul->product.blocks, index) * product.depth);
  product_multiply(&matmul->product, &product, block.column, scratch);
}

static Status run(const Step *step, const StepContext *context) {
  const Matmul *matmul = step->state;
  Run shared = {step, linear_epilogue(&matmul->linear, step, context), context,
                zeros_sample(step->operands[LINEAR_INPUT], matmul->product.least_zeros)};
  blocks_run(&matmul->product.blocks, context->pool, run_block, &shared);
  return STATUS_OK;
}

const StepKind matmul_step = {
    .name = "matmul",
    .state_size = sizeof(Matmul),
    .operand_layouts = {LAYOUT_ANY, LAYOUT_ANY, LAYOUT_DENSE, LAYOUT_ROWS},
    .result_layout = LAYOUT_ROWS,
    .overwrites = BIT(LINEAR_RESIDUAL),
    .packed_operands = BIT(LINEAR_WEIGHTS),
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
