#include "runtime/steps/elementwise/curve.h"

#include <math.h>

#define CURVE_OF_FUNCTION(id) [FUNCTION_##id] = CURVE_##id,
static const CurveKind kinds[FUNCTION_COUNT] = {CURVES(CURVE_OF_FUNCTION)};

bool curve_from_activation(Activation activation, Curve *curve) {
  if (activation.function == FUNCTION_RELU) {
    *curve = (Curve){CURVE_CLIP, 0, INFINITY};
    return true;
  }
  *curve = (Curve){kinds[activation.function], (float)activation.alpha, (float)activation.beta};
  // The kernels' bounds must be numbers.
  return curve->kind != CURVE_CLIP || !(isnan(curve->alpha) || isnan(curve->beta));
}
