// Weights of 4, 8 or 16 bits. They stay in the panels of ir/packing.h, and are widened as they
// load.
#pragma once

#include "runtime/opencl/steps/product.h"

// True for plain weights, and for narrow ones in this packing.
bool narrow_accepts(const View *weights, const Packing *packing);

// True if the product can run on the device's tensor cores.
bool narrow_suits_tensor_cores(const Device *device, const Product *product);
// The weights as the tensor cores take them.
Place plan_fragments(Plan *plan, const Product *product);

void launch_narrow_weights(Launch *launch, const Product *product);
void launch_fragments(Launch *launch, const Product *product, Place fragments);

// For recurrent.cl, which reads each column's steps side by side. The depth is whole quads.
Place plan_narrow_rows(Plan *plan, const View *weights);
void launch_narrow_rows(Launch *launch, const View *weights, Place rows);
