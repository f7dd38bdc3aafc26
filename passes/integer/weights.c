#include "passes/integer/weights.h"

#include "passes/common/query.h"

#include <float.h>
#include <math.h>

// Longer kernels are balanced piece by piece.
#define MOST_BALANCED_TAPS 64

// Neighbouring pixels are alike, so what shows most is the sum of a kernel's rounding errors. The
// taps nearest to a half are rounded the other way until that sum is within half a step.
static void round_taps(const float *weights, int64_t count, float scale, int8_t *bytes) {
  float errors[MOST_BALANCED_TAPS];
  float total = 0;
  for (int64_t i = 0; i < count; i++) {
    bytes[i] = (int8_t)lrintf(weights[i] / scale);
    total += errors[i] = (float)bytes[i] - weights[i] / scale;
  }
  if (count < 2)
    return;
  float sign = copysignf(1, total);
  for (long left = lrintf(total * sign); left > 0; left--) {
    int64_t worst = 0;
    for (int64_t i = 1; i < count; i++)
      worst = errors[i] * sign > errors[worst] * sign ? i : worst;
    bytes[worst] = (int8_t)clamp_int(bytes[worst] - (int)sign, -INT8_MAX, INT8_MAX);
    errors[worst] -= sign;
  }
}

static void round_kernel(const float *weights, int64_t first, int64_t taps, float scale,
                         RoundedWeights rounded) {
  int64_t end = first + taps;
  for (int64_t i = first; i < end; i += MOST_BALANCED_TAPS)
    round_taps(weights + i, min_int(end - i, MOST_BALANCED_TAPS), scale, rounded.bytes + i);
  for (int64_t i = first; rounded.losses && i < end; i++)
    rounded.losses[first / taps] += weights[i] - (float)rounded.bytes[i] * scale;
}

bool quantize_columns(const Tensor *weights, int axis, float least_share, RoundedWeights rounded) {
  float *scales = rounded.scales;
  int64_t outer = type_span(&weights->type, 0, axis);
  int64_t columns = weights->type.dims[axis];
  int64_t inner = type_span(&weights->type, axis + 1, weights->type.rank);
  const float *weight = weights->data;
  bool finite = true;
  for (int64_t i = 0; i < outer; i++)
    for (int64_t column = 0; column < columns; column++)
      for (int64_t j = 0; j < inner; j++, weight++) {
        finite &= fabsf(*weight) <= FLT_MAX;
        scales[column] = fabsf(*weight) > scales[column] ? fabsf(*weight) : scales[column];
      }
  float least = FLT_MIN;
  for (int64_t column = 0; column < columns; column++)
    least = fmaxf(least, scales[column] / INT8_MAX * least_share);
  for (int64_t column = 0; column < columns; column++)
    scales[column] = fmaxf(scales[column] / INT8_MAX, least);
  int64_t taps = type_span(&weights->type, 2, weights->type.rank);
  for (int64_t i = 0; finite && i < outer * columns; i++)
    for (int64_t j = i * inner; j < (i + 1) * inner; j += taps)
      round_kernel(weights->data, j, taps, scales[i % columns], rounded);
  return finite;
}

// Padding is ignored: it hides few of an image's taps.
void correct_bias(Node *linear, const float *losses, const double *means) {
  const Value *bias = linear->operands[LINEAR_BIAS];
  if (bias && !is_plain_constant(bias))
    return;
  const Type *weights = &linear->operands[LINEAR_WEIGHTS]->type;
  int axis = linear_output_axis(linear);
  int64_t columns = weights->dims[axis];
  int64_t channels = weights->dims[!axis];
  int64_t groups = linear->op == OP_CONV ? ((const ConvAttributes *)linear->attributes)->groups : 1;
  Module *module = linear->graph->module;
  Type type = TYPE_OF(DTYPE_F32, columns);
  Tensor *corrected = tensor_create(module->arena, &type);
  for (int64_t column = 0; column < columns; column++) {
    const double *own_means = means + column / (columns / max_int(groups, 1)) * channels;
    double sum = bias ? tensor_get(bias->constant, column) : 0;
    for (int64_t channel = 0; channel < channels; channel++)
      sum += own_means[channel] *
             losses[axis ? channel * columns + column : column * channels + channel];
    tensor_set(corrected, column, sum);
  }
  node_set_operand(linear, LINEAR_BIAS, module_constant(module, corrected));
}
