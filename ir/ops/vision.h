// Operators of detection and warping networks. Images are channels-last.
#pragma once

#include "ir/ops/window.h"

// non_max_suppression(boxes [B, N, 4], scores [B, C, N], most, overlap, threshold?) is i64[K, 3]:
// the batch, class and index of each box kept, best first within a batch and class. A box is two
// opposite corners. It is dropped if its score is not above `threshold`, if its intersection over
// union with one already kept is above `overlap`, or if `most` are kept already.
enum {
  SUPPRESSION_BOXES,
  SUPPRESSION_SCORES,
  SUPPRESSION_MOST,
  SUPPRESSION_OVERLAP,
  SUPPRESSION_THRESHOLD
};

typedef enum {
  ROI_AVERAGE,   // of bilinear samples
  ROI_MAX,       // of the four weighted terms of each bilinear sample
  ROI_MAX_CELLS, // of the cells that a bin touches, with the box rounded to whole cells
} RoiMode;

// roi_pool(x [N, H, W, C], boxes [R, 4], images [R]) is [R, height, width, C].
// A box is (left, top, right, bottom), in units of `scale` cells.
typedef struct RoiPoolAttributes {
  RoiMode mode;
  int64_t height, width;
  int64_t samples; // along each side of a bin; 0 for one per cell
  double scale;
  bool half_pixel; // otherwise boxes are not shifted by half a cell, and are at least one cell wide
} RoiPoolAttributes;

typedef enum { BORDER_ZEROS, BORDER_EDGE, BORDER_REFLECT } Border;

// grid_sample(x [N, spatial..., C], grid [N, points..., coordinates]) is [N, points..., C], of x's
// rank. Coordinates name the last spatial axis first, and span an axis from -1 to 1.
typedef struct GridSampleAttributes {
  ResizeMode mode;
  Border border;
  bool align_corners; // the span ends in the middle of the outer cells, not at their edges
  bool in_cells;      // coordinates are positions of cells instead
} GridSampleAttributes;

// decode_image(file u8[bytes]) is u8[height, width, 3]: the red, green and blue of a BMP, JPEG,
// JPEG 2000, PNG, PNM, TIFF or WebP file. Anything else has no rows and no columns.
// clang-format off
#define VISION_OPERATORS(X) \
  X(DECODE_IMAGE, decode_image, decode_image, 1, 1, 1, no, TRAIT_DYNAMIC) \
  X(NON_MAX_SUPPRESSION, non_max_suppression, non_max_suppression, 4, 5, 1, no, TRAIT_DYNAMIC) \
  X(ROI_POOL, roi_pool, roi_pool, 3, 3, 1, roi_pool, 0) \
  X(GRID_SAMPLE, grid_sample, grid_sample, 2, 2, 1, grid_sample, 0)
// clang-format on
