// The one list of kernels, in order of preference.
#include "runtime/step.h"

// clang-format off
#define STEP_KINDS(X) \
  X(bottleneck) \
  X(depthwise) \
  X(pool) X(pool_indices) \
  X(pad) \
  X(gather) \
  X(scatter) \
  X(upsample) \
  X(resize) \
  X(tile) \
  X(matmul) X(half_conv) X(winograd) X(groups) X(stem) X(conv) X(spread) X(conv_transpose) \
  X(typed_matmul) \
  X(elementwise) \
  X(integer_depthwise) X(integer_conv) X(integer_matmul) X(integer_binary) X(integer_lstm) \
  X(integer_batches) X(integer_bottleneck) \
  X(quantize) X(dequantize) X(quantize_dynamic) X(lookup) \
  X(recurrent) \
  X(spectrum) \
  X(fourier) X(roi_pool) X(grid_sample) X(scan) \
  X(reduce_rows) X(reduce) \
  X(softmax_rows) X(softmax) \
  X(normalize_rows) X(normalize) \
  X(arg_max) X(accumulate) X(attention) \
  X(top_k) X(random) \
// clang-format on

#define DECLARE_KIND(name) extern const StepKind name##_step;
STEP_KINDS(DECLARE_KIND)

#define KIND_ADDRESS(name) &name##_step,
static const StepKind *const kinds[] = {STEP_KINDS(KIND_ADDRESS) NULL};

unsigned step_packed_operands(const Step *step) {
  unsigned packed = 0;
  for (int i = 0; i < step->node->operand_count; i++)
    if (step->operands[i] && step->operands[i]->packing)
      packed |= BIT(min_int(i, 31));
  return packed;
}

const StepKind *step_kind_for(const Step *step) {
  unsigned packed = step_packed_operands(step);
  for (const StepKind *const *kind = kinds; *kind; kind++)
    if (!(packed & ~(*kind)->packed_operands) && (*kind)->accepts(step))
      return *kind;
  return NULL;
}
