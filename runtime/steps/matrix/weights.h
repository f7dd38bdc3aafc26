// The packings that the matrix and convolution steps take. The compiler gives weights these, and a
// step accepts no other.
#pragma once

#include "ir/graph.h"
#include "ir/packing.h"
#include "kernels/cpu/matrix/matrix.h"
#include "kernels/cpu/winograd/points.h"
#include "runtime/step.h"

// Holds the list that a packing's `order` points to.
typedef int64_t AxisOrder[MAX_RANK];

// For the static weights of a matmul: a group for each matrix.
Packing matmul_packing(const Node *node, const Type *weights, AxisOrder order);

// For the static weights of a conv: the depth is [kernel..., input channels].
Packing conv_packing(const Node *node, const Type *weights, AxisOrder order);

// The same with panels that run across the groups. If kernels/cpu/window/groups.h does not take
// them, it gives `conv_packing` and returns false.
bool narrow_groups_packing(const Node *node, const Type *weights, AxisOrder order,
                           Packing *packing);

// For the static recurrent weights or projection of an lstm, gru or rnn: a group for each gate of
// each direction.
Packing recurrent_packing(const Node *node, int operand, const Type *weights);

// True if the weights are plain, or have this packing in any storage.
bool weights_fit(const View *weights, const Packing *packing);

// The same for a matmul or conv on the CPU, whose narrow weights may also allow 16-bit arithmetic,
// and advise tiles.
bool weights_fit_product(const View *weights, const Packing *packing);

// Gives a packing f16 or bf16 storage, in the layout of kernels/cpu/half/half.h.
void packing_allow_half_arithmetic(Packing *packing, DType storage);

// For a view whose packing fits, in a product of `rows` rows in all.
PanelWeights weights_panels(const View *weights, int64_t rows);

// The step's variant if the weights are narrow, otherwise `variant`.
const char *weights_variant(const View *weights, const char *variant);

// The points of the Cook-Toom kernels for each of `count` sizes in turn, stored in `points`.
typedef double PointList[3 * WINOGRAD_MOST_POINTS];
Floats winograd_points(const int *sizes, int count, PointList points);

// True if the kernels have transforms for these numbers of points along the kernel's axes.
bool winograd_has_sizes(const int *sizes, int count);
