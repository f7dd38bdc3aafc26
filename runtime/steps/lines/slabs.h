// A tensor seen as [outer, length, inner], for work along its middle axis. Where `inner` is 1 its
// lines are rows; otherwise each of the `outer` slabs is a matrix, and its lines are columns.
#pragma once

#include "kernels/cpu/lines/lines.h"
#include "runtime/step.h"

typedef struct Slabs {
  int64_t outer, length, inner;
} Slabs;

// With axes `begin` to `end - 1` in the middle.
Slabs slabs_around(const Type *type, int begin, int end);

// With one axis in the middle, which may count from the end.
Slabs slabs_along(const Type *type, int64_t axis);

#define SLABS_MOST_STAGES ((MAX_RANK + 1) / 2)

// A reduce as one stage for each run of neighbouring axes, outermost first. Returns their number.
int slabs_of_reduce(const Step *step, Slabs *stages);

// While the step runs, since its axis may change.
MUST_USE Status slabs_of_accumulate(const Step *step, Slabs *slabs);

// True if each row, of a line or a slab, is one along the type's last axis, so that LAYOUT_ROWS
// will do. Otherwise the tensor must be dense.
bool slabs_follow_rows(Slabs slabs, const Type *type);

// The distance between the rows of a view of these slabs; NULL stands for a dense one.
int64_t slabs_row_stride(Slabs slabs, const View *view);

// `line` is the number of the first of them. Columns are numbered slab after slab.
typedef void (*LinesTask)(const void *context, const Lines *lines, int64_t line);

typedef struct SlabJob {
  Slabs slabs;
  int64_t source_stride, target_stride;
  bool folds;         // the target has one element for each line, and is dense
  int64_t group;      // columns are cut at multiples of this, which is at most LINES_MOST_COLUMNS
  double nanoseconds; // for each element
  LinesTask task;
} SlabJob;

// Shares the lines among threads. `target` may be NULL if the task writes elsewhere.
void slabs_run(const SlabJob *job, const void *context, const float *source, float *target,
               Pool *pool);
