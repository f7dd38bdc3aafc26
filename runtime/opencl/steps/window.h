// The geometry of convolutions and pools, as the kernels take it. A line is an image of one row.
#pragma once

#include "runtime/opencl/plan.h"

typedef struct ImageWindow {
  WindowAxis axes[2];
  int64_t image_stride, strides[2], channel_stride; // of the input
  bool is_transposed;
} ImageWindow;

// For convolutions: the same, and the residual does not widen the result.
bool conv_is_supported(const Step *step);

ImageWindow window_of(const Step *step);
void launch_window(Launch *launch, const ImageWindow *window);
