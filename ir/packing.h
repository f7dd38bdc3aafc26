// How a weight was rearranged for the kernels. The tensor keeps its logical type. The layout is
// described by data, so that the interpreter and any later release can read it.
#pragma once

#include "ir/attributes.h"
#include "ir/tensor.h"

// The tensor is transposed by `order` (empty for none) and seen as [groups, columns, depth], where
// depth is a whole number of trailing axes.
// It is stored as [groups][columns / panel_width][depth][panel_width], with the last panel of each
// group padded with zeros.
//
// With `tiles`, the transposed tensor is f32 [groups * columns, kernel..., channels], and the depth
// [kernel..., channels] is stored as [points..., phases..., channels] for a Cook-Toom convolution;
// see ir/interpolation.h. With a `storage` too, the taps are stored as they are, and the tiles are
// only advice to a kernel that transforms them as it goes.
struct Packing {
  Ints order;
  int64_t groups, columns;
  int64_t panel_width;
  Ints tiles;    // for each kernel axis, the results that one tile gives
  Ints phases;   // for each kernel axis; empty means ones
  Floats points; // the finite points of each kernel axis in turn
  // For f32: after the last panel comes the root mean square of each stored column, infinite for
  // one that is sparse. Then, for each step of depth, the mean square over the columns once each is
  // divided by its norm, lessened where few columns read the step. Fast products need these, so
  // `--math strict` leaves them out. `packing_equals` ignores this.
  bool norms;
  // If set, f32 weights are stored as i4, i8, f16 or bf16, and are (stored - zero) * scale. In i4 a
  // byte holds two steps of depth, the first in its low half. After the last panel come the f32
  // [panel][block][scales, zeros][panel_width], for each `block_depth` steps, or for all if that is
  // 0.
  DType storage;
  int64_t block_depth;
  // If above 1, a panel is [depth / depth_unit][panel_width][depth_unit], padded with zeros.
  int64_t depth_unit;
  // For i8: after the last panel comes the sum of each stored column, as i32.
  bool sums;
  // For f16 and bf16 storage: the stored depth is padded with zeros to a multiple of this.
  int64_t depth_multiple;
  // For f16 and bf16 storage: a product may round its input to that type too, and compute in it.
  // Zeros are then 0, and f16 elements at most 256 in magnitude.
  bool rounds_input;
};

extern const Schema packing_schema;

// Refuses a packing that does not fit the static type, and gives the size of the packed data.
MUST_USE Status packing_size(const Packing *packing, const Type *type, size_t *bytes);

// Rearranges the dense elements of `plain`, which the packing must fit. Returns false if a
// narrow `storage` had to round them.
bool packing_pack(const Packing *packing, const Type *type, const void *plain, void *packed,
                  Arena *scratch);

// Writes the plain, dense elements of a packed tensor.
void packing_unpack(const Tensor *packed, void *plain, Arena *scratch);

// True if `packing` is the given one. It may be NULL.
bool packing_equals(const Packing *packing, const Packing *expected);
