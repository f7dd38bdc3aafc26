// A patch is a padded copy of the input lines under some results of one image. In it the windows
// are evenly spaced, so a product can read them in place as rows, with one run for each line of the
// kernel. Each line ends in a few rows that have no result.
#pragma once

#include "kernels/cpu/window/depthwise.h"
#include "kernels/cpu/window/span.h"

#define MOST_PATCH_RUNS 7

typedef struct Patch {
  int64_t rows;
  int64_t width, pitch; // of each `pitch` rows, the first `width` have results
  int64_t first_cell;   // of the first row, in its line
  // The lines lie in `phases` groups of `lines`. Group p has every stride-th from `top + p` on.
  int64_t top, phases, lines;
} Patch;

// For rows that all have results.
static inline Patch patch_of_rows(int64_t rows) {
  return (Patch){rows, rows, rows};
}

// `first` counts the results of all images. False if these have no patch.
static inline bool patch_plan(const DepthwiseAxis *y, const DepthwiseAxis *x, int64_t first,
                              int64_t results, Patch *patch) {
  first %= y->output * x->output;
  int64_t reach = (x->output - 1) * x->stride + x->kernel;
  // One line's padding at the right is the next one's at the left, so there is a line to spare.
  int64_t cells = max_int(reach - x->pad_start, min_int(reach, x->input + x->pad_start));
  int64_t down = (y->kernel - 1) * y->dilation;
  *patch = (Patch){.width = x->output,
                   .pitch = max_int(divide_up(cells, x->stride), x->output),
                   .first_cell = first % x->output,
                   .top = first / x->output * y->stride - y->pad_start,
                   .phases = min_int(y->stride, down + 1)};
  int64_t breaks = (patch->first_cell + results - 1) / patch->width;
  patch->rows = results + breaks * (patch->pitch - patch->width);
  patch->lines = breaks + down / y->stride + 2;
  return first + results <= y->output * x->output && y->kernel <= MOST_PATCH_RUNS &&
         x->dilation == 1 && y->dilation > 0 && x->pad_start >= 0 &&
         x->kernel <= patch->pitch * x->stride;
}

// Where a run starts in the first row, counted in rows.
static inline int64_t patch_run_start(const Patch *patch, const DepthwiseAxis *y, int64_t run) {
  int64_t line = run * y->dilation;
  return (line % y->stride * patch->lines + line / y->stride) * patch->pitch + patch->first_cell;
}

// A row, as its place in its line and the number of results before it.
typedef struct PatchCursor {
  int64_t cell, result;
} PatchCursor;

static inline PatchCursor patch_seek(const Patch *patch, int64_t row) {
  int64_t cell = (patch->first_cell + row) % patch->pitch;
  return (PatchCursor){cell, (patch->first_cell + row) / patch->pitch * patch->width +
                                 min_int(cell, patch->width) - patch->first_cell};
}

// Passes at most `most` rows with results, within one line, and any rows without that follow them;
// but at most `left` in all. Returns how many it passed.
static inline int64_t patch_advance(const Patch *patch, PatchCursor *cursor, int64_t most,
                                    int64_t left) {
  int64_t results = clamp_int(patch->width - cursor->cell, 0, min_int(most, left));
  int64_t rows =
      cursor->cell + results < patch->width ? results : min_int(left, patch->pitch - cursor->cell);
  cursor->result += results;
  cursor->cell = cursor->cell + rows == patch->pitch ? 0 : cursor->cell + rows;
  return rows;
}
