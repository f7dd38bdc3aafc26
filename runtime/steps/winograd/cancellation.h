// Cook-Toom tiles amplify the rounding of their sums over the channels. That is within the error
// budget unless the channels cancel each other, as where a layer takes the difference of two nearly
// equal feature maps. This looks for that in one tile of each image.
#pragma once

#include "kernels/cpu/winograd/winograd.h"

// A sum cancels if it is this many times smaller than unrelated terms of its terms' sizes give.
// The layers of trained networks give 0.5 to 1.4.
#define WINOGRAD_CANCELLATION 5.0f

// True if the step must be redone directly. The block starts at the first column, and has its
// values and weights.
bool winograd_channels_cancel(const Winograd *plan, const WinogradBlock *block);
