// What the operator families use to choose their weights' packings.
#pragma once

#include "codegen/codegen.h"
#include "ir/packing.h"
#include "support/map.h"

typedef struct Packer {
  Module *module;
  const PassOptions *options;
  Map packed;     // for each plain constant, the packed values made from it
  size_t garbage; // bytes of plain constants that are no longer used
  Names *notices; // may be NULL
} Packer;

// The operand's tensor if it is a plain f32 constant that is not empty, otherwise NULL.
// Weights with an infinity or NaN stay plain, since the faster products would lose it.
// An operand that is dequantize(constant) becomes such a constant first.
const Tensor *packer_weights(Packer *packer, Node *node, int operand);

// Replaces that operand by a pending constant. Users of one constant and packing share it.
void packer_pack(Packer *packer, Node *node, int operand, const Packing *packing);

// Stores that operand in fewer bits, if the source did or the precision asks for it. False if it is
// to stay f32. Any tiles of the packing become advice.
bool packer_pack_narrow(Packer *packer, Node *node, int operand, const Packing *packing);

// One function for each family, tried in this order. It returns true if the node was its own.
// clang-format off
#define PACKING_CHOOSERS(X) \
  X(pack_opencl) \
  X(pack_depthwise) \
  X(pack_matmul) \
  X(pack_recurrent) \
  X(pack_conv) \
  X(pack_attention) \
  X(pack_integer) \
// clang-format on

#define DECLARE_CHOOSER(function) bool function(Packer *packer, Node *node);
PACKING_CHOOSERS(DECLARE_CHOOSER)
