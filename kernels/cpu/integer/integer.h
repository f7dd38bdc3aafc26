// Kernels on quantised bytes; ir/ops/integer.h says what they compute. They are built for more
// instruction sets than the float kernels, and all of those give the same bits.
#pragma once

#include "kernels/cpu/window/depthwise.h"

#include <stdbool.h>

// Weights are packed as [columns / PANEL_WIDTH][depth / DEPTH_UNIT][PANEL_WIDTH][DEPTH_UNIT].
#define DEPTH_UNIT 4
#define INTEGER_AXES 3

// Kernels read every byte as unsigned, after an exclusive or with `flip`: SIGNED_FLIP for i8, or 0.
#define SIGNED_FLIP 0x80

// A byte stands for ((byte ^ flip) - zero_point) * scale.
typedef struct ByteTerm {
  uint8_t flip;
  int32_t zero_point;
  float scale;
} ByteTerm;

// A number v is stored as the low byte of clip(round(v), low, high) + zero_point.
typedef struct ByteResult {
  int32_t zero_point, low, high;
  bool half_away; // otherwise halves round to even
} ByteResult;

// The input of a convolution or pool. A matrix is one image, of one line of pixels.
typedef struct ByteWindows {
  bool is_matrix;
  DepthwiseAxis axes[INTEGER_AXES];
  int64_t image_stride, strides[INTEGER_AXES];
  int64_t channels;
  const uint8_t *data, *end; // the memory between them may all be read
  uint8_t flip;
  // Entry i serves the `entry_rows` rows of the result from i * entry_rows on.
  const uint8_t *zero_points; // not flipped yet
  const float *scales;        // NULL for ones
  int64_t entry_rows;
} ByteWindows;

// What becomes of the sums of a whole result.
typedef struct IntegerEpilogue {
  // An entry for each column, and PANEL_WIDTH more.
  const float *scales;
  const int32_t *bias;
  const int32_t *weight_zeros;         // may be NULL
  const int32_t *multipliers, *shifts; // if not NULL, these replace the scales
  void *result;
  int64_t result_stride;

  // The result is i32; the bias may be NULL, and is not padded.
  bool gives_sums;

  bool gives_floats;
  Epilogue floats;

  ByteResult bytes;
  const uint8_t *residual; // may be NULL, or the result
  int64_t residual_stride;
  ByteTerm residual_term;
  ByteResult product; // how the product is rounded before the residual is added
  float product_scale;
  bool is_bounded; // every number that is rounded to a byte is known to fit 32 bits
} IntegerEpilogue;

// Some rows and columns of a result.
typedef struct IntegerBlock {
  const ByteWindows *input;
  const IntegerEpilogue *epilogue;
  int64_t row, rows, column, columns;
} IntegerBlock;

typedef struct IntegerProduct {
  IntegerBlock block;
  int64_t depth;
  const int8_t *weights;      // the panel of the block's first column
  const int32_t *column_sums; // of those weights
  const int8_t *next_weights; // what the caller multiplies by next, to be prefetched
  bool uses_amx;              // where the block is large enough
  bool has_small_weights;     // two products with bytes always fit 16 bits
} IntegerProduct;

// The least that AMX takes.
#define INTEGER_AMX_ROWS 16
#define INTEGER_AMX_DEPTH 64

typedef struct IntegerMatrixKernels {
  const char *name;
  int64_t tile_columns;
  int64_t element_bytes; // of the input, as the tile reads it
  size_t (*scratch_size)(int64_t rows, int64_t depth);
  void (*multiply)(const IntegerProduct *product, void *scratch);
  // Multiplies at the peak rate for a while, and returns how many operations that was.
  double (*probe)(int64_t rounds);
  // The first takes no weights with zero points, unless it is the second.
  const struct IntegerDepthwiseKernels *depthwise, *widening_depthwise;
  // May be NULL. Like the first, for 3x3 kernels with their axes swapped, on whole DEPTH_UNITs of
  // channels, and along the line undilated and with a stride of at most 2.
  const struct IntegerDepthwiseKernels *depthwise_3x3;
  const struct IntegerWinogradKernels *winograd; // NULL where `multiply` is always faster
  // For kernels whose speed depends on the input, otherwise NULL: how many times as fast they are
  // as the `widening` ones.
  double (*speed)(const ByteWindows *input);
  const struct IntegerMatrixKernels *widening;
} IntegerMatrixKernels;

// Sums that wait for their epilogue, which may change them. Each row may be read up to a multiple
// of PANEL_WIDTH, and so may this many rows after the last.
#define SPARE_SUM_ROWS 3
typedef struct IntegerSums {
  int32_t *data;
  int64_t stride;
  // NULL if the input's zero point was subtracted before the product. Otherwise the product took
  // its unsigned bytes less `input_offset`.
  const int32_t *column_sums;
  int32_t input_offset;
  const int32_t *row_sums; // of the input less its zero point, if the weights have zero points
} IntegerSums;

typedef struct IntegerFinishKernels {
  void (*finish)(const IntegerBlock *block, const IntegerSums *sums);
} IntegerFinishKernels;

// Dense operands, but for one that `repeats` its first element.
typedef struct ByteOperand {
  const uint8_t *data;
  ByteTerm term;
  bool repeats;
} ByteOperand;

// Pixel p of the target combines the pixels at `source + p * source_stride + offsets[t]`.
typedef struct BytePoolRow {
  const uint8_t *source;
  uint8_t *target;
  int64_t pixels, channels, source_stride, target_stride;
  const int64_t *offsets;
  int64_t taps; // may be 0
  ByteTerm term;
  float divisor;
  ByteResult result; // of an average
} BytePoolRow;

typedef struct ByteRows {
  const uint8_t *source;
  uint8_t *target;
  int64_t count, length, source_stride, target_stride;
} ByteRows;

// A target may be its source, where their elements are equally large.
typedef struct IntegerMapKernels {
  // Divides by `scale`. NaN becomes the byte 0.
  void (*quantize)(const float *source, float scale, ByteResult result, uint8_t *target,
                   int64_t count);
  void (*dequantize)(const uint8_t *source, ByteTerm term, float *target, int64_t count);
  // The lowest and the highest of the values and zero. NaN spreads to both.
  void (*measure)(const float *source, int64_t count, float range[2]);
  void (*add)(ByteOperand a, ByteOperand b, ByteResult result, uint8_t *target, int64_t count);
  void (*multiply)(ByteOperand a, ByteOperand b, ByteResult result, uint8_t *target, int64_t count);
  void (*look_up)(const ByteRows *rows, const uint8_t *table);
  void (*maximum)(const BytePoolRow *row);
  void (*average)(const BytePoolRow *row);
} IntegerMapKernels;

typedef struct CellScale {
  int32_t multiplier, shift;
} CellScale;

// One step of the LSTM of ir/ops/integer_lstm.h. Arrays have room for whole panels.
typedef struct IntegerCell {
  int gates;
  int64_t cells;
  const int32_t *input_sums, *hidden_sums; // [gates][cells]
  CellScale input_scales[4], hidden_scales[4], peephole_scales[4], norm_scales[4], gated_scale;
  const int16_t *peepholes, *norm_weights; // or NULL; these and the bias are not padded
  const int32_t *norm_bias;
  int32_t gated_zero;
  int32_t *state; // 16-bit numbers
  int state_bits;
  int32_t lowest_state, highest_state;
  int32_t *activations; // scratch, for each gate
} IntegerCell;

#define MOST_INTEGER_CELLS (1 << 17)

typedef struct CellMoments {
  int64_t total, squares;
} CellMoments;

// result = clamp(sums scale + zero, lowest, highest)
typedef struct ByteScaling {
  CellScale scale;
  int32_t zero, lowest, highest;
} ByteScaling;

// In the order of their use. The output gate comes after `update`, since its peephole sees that.
typedef struct IntegerCellKernels {
  void (*add_gate)(const IntegerCell *cell, int gate);
  CellMoments (*measure_gate)(const IntegerCell *cell, int gate);
  void (*normalize_gate)(const IntegerCell *cell, int gate, int32_t mean,
                         CellScale inverse_deviation);
  void (*activate_gate)(const IntegerCell *cell, int gate);
  void (*update)(const IntegerCell *cell);
  void (*show)(const IntegerCell *cell, int8_t *gated);
  void (*finish_bytes)(const ByteScaling *scaling, const int32_t *sums, int64_t count,
                       int8_t *result);
} IntegerCellKernels;

// As ISA_DECLARE and ISA_SELECT. AVX-512 without VNNI runs AVX2's kernels.
// clang-format off
#define HAS_FEATURE(machine, feature) (((machine)->features & FEATURE_##feature) != 0)
#define INTEGER_SELECT_AVX2(name, machine) \
  ((machine)->isa == ISA_GENERIC ? &name##_generic : \
   HAS_FEATURE(machine, BYTE_DOT) ? &name##_avx_vnni : &name##_avx2_bytes)
#if defined(__x86_64__)
#define INTEGER_DECLARE(Table, name) \
  extern const Table name##_generic, name##_avx2, name##_avx2_bytes, name##_avx_vnni, \
    name##_avx512_vnni
#ifdef WITHOUT_AVX512
#define INTEGER_SELECT INTEGER_SELECT_AVX2
#else
#define INTEGER_SELECT(name, machine) \
  ((machine)->isa == ISA_AVX512 && HAS_FEATURE(machine, BYTE_DOT) ? &name##_avx512_vnni : \
   INTEGER_SELECT_AVX2(name, machine))
#endif
#elif defined(__aarch64__)
#define INTEGER_DECLARE(Table, name) \
  extern const Table name##_neon, name##_neon_dot, name##_neon_i8mm
#define INTEGER_SELECT(name, machine) \
  (!HAS_FEATURE(machine, BYTE_DOT) ? &name##_neon : \
   HAS_FEATURE(machine, BYTE_MATRIX) ? &name##_neon_i8mm : &name##_neon_dot)
#else
#define INTEGER_DECLARE ISA_DECLARE
#define INTEGER_SELECT(name, machine) ISA_SELECT(name, (machine)->isa)
#endif
// clang-format on

INTEGER_DECLARE(IntegerMatrixKernels, integer_matrix_kernels);
ISA_DECLARE(IntegerFinishKernels, integer_finish_kernels);
ISA_DECLARE(IntegerCellKernels, integer_cell_kernels);
ISA_DECLARE(IntegerMapKernels, integer_map_kernels);

// The unsigned zero point of the input under a row of the result.
static inline int32_t windows_zero_point(const ByteWindows *windows, int64_t row) {
  return windows->zero_points[row < windows->entry_rows ? 0 : row / windows->entry_rows] ^
         windows->flip;
}
