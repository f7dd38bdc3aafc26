// roi_pool and grid_sample on images. Each output pixel is a weighted sum of input pixels, whose
// taps are the product of a list of rows and a list of columns.
#include "ir/sampling.h"

#include "kernels/cpu/window/taps.h"
#include "runtime/step.h"

// The points of a grid whose taps are listed before they are blended.
enum { POINT_BATCH = 64 };

typedef struct {
  const TapKernels *kernels;
  int64_t height, width, channels;
} Sampling;

static void bind_sampling(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  const Dim *dims = step->operands[0]->type.dims;
  *(Sampling *)step->state =
      (Sampling){ISA_SELECT(tap_kernels, machine->isa), dims[1], dims[2], dims[3]};
  step->flops = 8 * (double)type_count(&step->results[0]->type);
}

static bool samples_float_images(const Step *step) {
  const Type *x = &step->operands[0]->type;
  return x->rank == 4 && x->dtype == DTYPE_F32 && type_count(x) > 0 &&
         step->operands[1]->type.dtype == DTYPE_F32;
}

typedef struct {
  int64_t count;
  int64_t *cells;
  double *weights;
} Line;

// Appends the taps of a pixel of the image that starts at `origin`, and returns their new count.
static inline int64_t cross_lines(const Sampling *sampling, int64_t origin, Line rows, Line columns,
                                  int64_t count, int64_t *offsets, float *weights) {
  for (int64_t y = 0; y < rows.count; y++)
    for (int64_t x = 0; x < columns.count; x++) {
      offsets[count] =
          origin + (rows.cells[y] * sampling->width + columns.cells[x]) * sampling->channels;
      weights[count] = (float)(rows.weights[y] * columns.weights[x]);
      count += rows.cells[y] != GRID_OUTSIDE && columns.cells[x] != GRID_OUTSIDE;
    }
  return count;
}

static bool accepts_regions(const Step *step) {
  return step->node->op == OP_ROI_POOL && samples_float_images(step) &&
         ((const RoiPoolAttributes *)step->node->attributes)->mode == ROI_AVERAGE;
}

typedef struct {
  int64_t image;
  RoiExtent rows, columns;
} Region;

static void bind_regions(Step *step, const Machine *machine, Arena *arena) {
  bind_sampling(step, machine, arena);
  const Sampling *sampling = step->state;
  step->scratch_size = (size_t)step->results[0]->type.dims[0] * sizeof(Region);
  step->private_size =
      (size_t)(sampling->height + sampling->width) * (sizeof(int64_t) + sizeof(double)) +
      (size_t)(sampling->height * sampling->width) * (sizeof(int64_t) + sizeof(float));
}

// Neighbouring samples share cells, so each cell is listed once, with the sum of its weights.
static void list_bin(const RoiExtent *extent, int64_t bin, Line *line) {
  line->count = 0;
  for (int64_t i = 0; i < extent->samples; i++) {
    RoiSample sample = roi_sample(extent, bin, i);
    for (int side = 0; side < 2 && sample.inside; side++) {
      int64_t at = line->count - 1;
      while (at >= 0 && line->cells[at] != sample.cells[side])
        at--;
      if (at < 0) {
        at = line->count++;
        line->cells[at] = sample.cells[side];
        line->weights[at] = 0;
      }
      line->weights[at] += sample.weights[side] / (double)extent->samples;
    }
  }
}

static void pool_bin_rows(void *context, int64_t begin, int64_t end, int thread) {
  const StepJob *job = context;
  const Sampling *sampling = job->step->state;
  const View *result = job->step->results[0];
  int64_t pixels = sampling->height * sampling->width;
  int64_t sides = sampling->height + sampling->width;
  int64_t *offsets = step_private(job->context, thread);
  Line rows = {0, offsets + pixels, (double *)(offsets + pixels + sides)};
  Line columns = {0, rows.cells + sampling->height, rows.weights + sampling->height};
  float *weights = (float *)(rows.weights + sides);
  float *target = (float *)result->data + begin * result->type.dims[2] * sampling->channels;
  for (int64_t item = begin; item < end; item++) {
    const Region *region = (const Region *)job->context->scratch + item / result->type.dims[1];
    list_bin(&region->rows, item % result->type.dims[1], &rows);
    for (int64_t bin = 0; bin < region->columns.bins; bin++, target += sampling->channels) {
      list_bin(&region->columns, bin, &columns);
      int64_t firsts[] = {0, cross_lines(sampling, region->image * pixels * sampling->channels,
                                         rows, columns, 0, offsets, weights)};
      sampling->kernels->blend((BlendTaps){firsts, offsets, weights}, 1, sampling->channels,
                               job->step->operands[0]->data, target);
    }
  }
}

static Status run_regions(const Step *step, const StepContext *context) {
  const RoiPoolAttributes *pool = step->node->attributes;
  const Sampling *sampling = step->state;
  const View *images = step->operands[2];
  int64_t image_count = step->operands[0]->type.dims[0];
  int64_t count = step->results[0]->type.dims[0];
  for (int64_t i = 0; i < count; i++) {
    const float *box = (const float *)step->operands[1]->data + 4 * i;
    Region *region = (Region *)context->scratch + i;
    region->image = element_get_int(images->type.dtype, images->data, i);
    if (region->image < 0 || region->image >= image_count)
      return index_error(region->image, image_count);
    TRY(roi_extent(pool, box[1], box[3], pool->height, sampling->height, &region->rows));
    TRY(roi_extent(pool, box[0], box[2], pool->width, sampling->width, &region->columns));
  }
  pool_for_ranges(context->pool, count * pool->height,
                  (double)pool->width * (40 + (double)sampling->channels / 2), pool_bin_rows,
                  &(StepJob){step, context});
  return STATUS_OK;
}

const StepKind roi_pool_step = {
    "roi_pool",           sizeof(Sampling),   .accepts = accepts_regions,
    .bind = bind_regions, .run = run_regions,
};

static bool accepts_grid(const Step *step) {
  return step->node->op == OP_GRID_SAMPLE && samples_float_images(step);
}

typedef struct {
  int64_t firsts[POINT_BATCH + 1];
  int64_t offsets[POINT_BATCH * GRID_MOST_TAPS * GRID_MOST_TAPS];
  float weights[POINT_BATCH * GRID_MOST_TAPS * GRID_MOST_TAPS];
} PointTaps;

// Between two cells the border plays no part.
static inline bool lies_between_cells(double position, int64_t size) {
  return position >= 0 && position < (double)(size - 1);
}

static inline int64_t list_point(const Sampling *sampling, const GridSampleAttributes *sample,
                                 const float *point, int64_t origin, int64_t count,
                                 PointTaps *taps) {
  double y = grid_position(sample, point[1], sampling->height);
  double x = grid_position(sample, point[0], sampling->width);
  if (sample->mode == RESIZE_LINEAR && lies_between_cells(y, sampling->height) &&
      lies_between_cells(x, sampling->width)) {
    int64_t rows[] = {(int64_t)y, (int64_t)y + 1};
    int64_t columns[] = {(int64_t)x, (int64_t)x + 1};
    return cross_lines(
        sampling, origin, (Line){2, rows, (double[]){(double)rows[1] - y, y - (double)rows[0]}},
        (Line){2, columns, (double[]){(double)columns[1] - x, x - (double)columns[0]}}, count,
        taps->offsets, taps->weights);
  }
  GridTaps rows = grid_taps(sample, y, sampling->height);
  GridTaps columns = grid_taps(sample, x, sampling->width);
  return cross_lines(sampling, origin, (Line){rows.count, rows.cells, rows.weights},
                     (Line){columns.count, columns.cells, columns.weights}, count, taps->offsets,
                     taps->weights);
}

static void sample_points(void *context, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const Step *step = context;
  const Sampling sampling = *(const Sampling *)step->state;
  const float *grid = step->operands[1]->data;
  int64_t per_image = type_span(&step->results[0]->type, 1, 3);
  PointTaps taps;
  taps.firsts[0] = 0;
  for (int64_t count; begin < end; begin += count) {
    int64_t origin = begin / per_image * sampling.height * sampling.width * sampling.channels;
    count = min_int(min_int(POINT_BATCH, end - begin), per_image - begin % per_image);
    for (int64_t i = 0; i < count; i++)
      taps.firsts[i + 1] = list_point(&sampling, step->node->attributes, grid + 2 * (begin + i),
                                      origin, taps.firsts[i], &taps);
    sampling.kernels->blend((BlendTaps){taps.firsts, taps.offsets, taps.weights}, count,
                            sampling.channels, step->operands[0]->data,
                            (float *)step->results[0]->data + begin * sampling.channels);
  }
}

static Status run_grid(const Step *step, const StepContext *context) {
  const Sampling *sampling = step->state;
  pool_for_ranges(context->pool, type_span(&step->results[0]->type, 0, 3),
                  12 + (double)sampling->channels / 4, sample_points, (void *)step);
  return STATUS_OK;
}

const StepKind grid_sample_step = {
    "grid_sample",         sizeof(Sampling), .accepts = accepts_grid,
    .bind = bind_sampling, .run = run_grid,
};
