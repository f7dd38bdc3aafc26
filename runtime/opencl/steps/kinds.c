// The device's kernels, in order of preference.
#include "runtime/opencl/steps/copy.h"

// clang-format off
#define DEVICE_KINDS(X) \
  X(depthwise) X(conv) X(strided_conv) X(matmul) X(attention) X(recurrent) \
  X(pool) X(elementwise) X(reduce) X(softmax) X(normalize) X(taps) X(gather) \
  X(quantize) X(dequantize)
// clang-format on

#define DECLARE_KIND(name) extern const DeviceKind name##_kind;
DEVICE_KINDS(DECLARE_KIND)

#define KIND_ADDRESS(name) &name##_kind,
static const DeviceKind *const kinds[] = {DEVICE_KINDS(KIND_ADDRESS)};

static const DeviceKind upload_kind = {{.name = "upload"}};
static const DeviceKind download_kind = {{.name = "download"}};

static bool has_empty_view(View *const *views, int count) {
  for (int i = 0; i < count; i++)
    if (views[i] && type_count(&views[i]->type) == 0)
      return true;
  return false;
}

// No kind is asked about a step with empty data.
const StepKind *device_kind_for(const Device *device, const Step *step) {
  const Node *node = step->node;
  for (int i = 0; i < node->operand_count; i++)
    if (!op_reads_shape_from(node->op, i) && has_empty_view(step->operands + i, 1))
      return NULL;
  if (has_empty_view(step->results, node->result_count))
    return NULL;
  unsigned packed = step_packed_operands(step);
  for (int i = 0; i < COUNT_OF(kinds); i++)
    if (!(packed & ~kinds[i]->kind.packed_operands) &&
        (device->limits.exact_division || !kinds[i]->needs_exact_division) &&
        kinds[i]->kind.accepts(step))
      return &kinds[i]->kind;
  return NULL;
}

const StepKind *device_copy_kind(bool from_device, bool to_device) {
  return &(!from_device ? &upload_kind : to_device ? &copy_kind : &download_kind)->kind;
}
