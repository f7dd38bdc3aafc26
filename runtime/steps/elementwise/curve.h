#pragma once

#include "ir/ops/elementwise.h"
#include "kernels/cpu/elementwise/activation.h"

// False if the kernels do not have the function.
bool curve_from_activation(Activation activation, Curve *curve);
