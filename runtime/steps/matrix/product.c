#include "runtime/steps/matrix/product.h"

#include "runtime/steps/matrix/weights.h"
#include "runtime/steps/matrix/zeros.h"

#include <math.h>

ProductPlan product_plan(Step *step, const BlockProblem *problem, int64_t columns, int64_t depth,
                         const Machine *machine) {
  const View *weights = step->operands[LINEAR_WEIGHTS];
  ProductPlan plan = {
      .plain = ISA_SELECT(matrix_kernels, machine->isa),
      .half = half_kernels_for(weights->packing, problem->rows, machine),
      .weights = weights,
  };
  plan.paired = paired_plan(problem, depth, weights, machine, &plan.blocks);
  if (plan.half) {
    plan.blocks = half_blocks(plan.half, problem, machine);
    plan.scratch_size = plan.half->scratch_size(plan.blocks.most_rows, problem->depth);
  } else if (plan.paired) {
    plan.scratch_size = plan.paired->scratch_size(plan.blocks.most_rows, depth);
  } else {
    plan.blocks = blocks_plan(problem, machine);
  }
  step->flops = 2.0 * (double)type_count(&step->results[0]->type) * (double)problem->depth *
                (plan.paired ? plan.paired->multiplications : 1);
  plan.least_zeros =
      plan.half ? INFINITY
                : zeros_worth_skipping(step, plan.plain, columns, depth, 1 - plan.blocks.saving);
  return plan;
}

const char *product_variant(const ProductPlan *plan, const char *plain, const char *paired) {
  if (plan->half)
    return plan->half->name;
  return plan->paired ? paired : weights_variant(plan->weights, plain);
}

void product_multiply(const ProductPlan *plan, const MatrixProduct *product, int64_t column,
                      void *scratch) {
  if (plan->half)
    plan->half->multiply(product, scratch);
  else if (plan->paired && product->zero_share == 0)
    plan->paired->multiply(product, paired_norms(plan->weights, column), scratch);
  else
    plan->plain->multiply(product);
}
