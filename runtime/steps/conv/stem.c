// Convolution over few input channels, as in a network's first layer. Its windows are too short to
// be pointed to one by one, so a line of results is a product whose steps of depth lie at fixed
// offsets. The input may have any layout; where there is padding, a patch of it is copied first.
#include "ir/packing.h"
#include "kernels/cpu/matrix/shallow.h"
#include "kernels/cpu/window/span.h"
#include "runtime/steps/conv/weights.h"
#include "runtime/steps/matrix/linear.h"
#include "runtime/steps/rates.h"

#include <string.h>

#define MOST_GROUP_CHANNELS 15
#define MOST_CHANNELS 64
#define NARROWEST_LINE 24
// Fewer columns than this are better served by dot products.
#define FEWEST_COLUMNS 5
// A patch of results is at most this wide, and as high as keeps its input near PATCH_FLOATS.
#define PATCH_PIXELS 240
#define PATCH_FLOATS 8192
#define MOST_PATCH_FLOATS (32 * PATCH_FLOATS)

typedef struct {
  int64_t line, pixel, channel;
} Strides;

typedef struct {
  const ShallowKernels *kernels;
  Linear linear;
  ConvShape shape;
  int64_t channels; // in all groups
  bool copies;
  Strides source, patch; // the same unless it copies
  int64_t patch_lines, down, across;
  int64_t offsets[SHALLOW_DEPTH];
} Stem;

static int64_t reach(const WindowAxis *axis, int64_t results) {
  return (results - 1) * axis->stride + axis->kernel;
}

static int64_t patch_width(const ConvShape *shape) {
  return reach(&shape->axes[2], min_int(shape->axes[2].output, PATCH_PIXELS));
}

static bool accepts(const Step *step) {
  if (!conv_accepts(step, OP_CONV) || step->operands[LINEAR_INPUT]->type.rank > 4)
    return false;
  const Packing *packing = step->operands[LINEAR_WEIGHTS]->packing;
  ConvShape shape = conv_shape(step);
  for (int axis = 0; axis < CONV_AXES; axis++)
    if (shape.axes[axis].dilation != 1 || shape.axes[axis].stride > SHALLOW_DEPTH)
      return false;
  int64_t channels = shape.groups * shape.channels;
  return packing && !packing->storage && conv_weights_are_direct(step) && conv_taps(&shape) > 1 &&
         shape.channels <= MOST_GROUP_CHANNELS && channels <= MOST_CHANNELS &&
         conv_taps(&shape) * shape.channels <= SHALLOW_DEPTH && shape.columns >= FEWEST_COLUMNS &&
         shape.axes[2].output >= NARROWEST_LINE &&
         shape.axes[1].kernel * patch_width(&shape) * channels <= MOST_PATCH_FLOATS;
}

// The copy keeps the input's order of channels and pixels.
static void plan_patch(Step *step) {
  Stem *stem = step->state;
  const WindowAxis *y = &stem->shape.axes[1];
  const WindowAxis *x = &stem->shape.axes[2];
  int64_t width = patch_width(&stem->shape);
  int64_t line = width * stem->channels;
  stem->patch_lines = clamp_int((PATCH_FLOATS / line - y->kernel) / y->stride + 1, 1, y->output);
  stem->down = divide_up(y->output, stem->patch_lines);
  stem->across = divide_up(x->output, PATCH_PIXELS);
  stem->copies = y->pad_start || y->pad_end || x->pad_start || x->pad_end;
  stem->patch = stem->source;
  if (!stem->copies)
    return;
  stem->patch =
      stem->source.pixel == 1 ? (Strides){line, 1, width} : (Strides){line, stem->channels, 1};
  step->private_size = (size_t)(reach(y, stem->patch_lines) * line) * sizeof(float);
}

static void bind(Step *step, const Machine *machine, Arena *arena) {
  (void)arena;
  Stem *stem = step->state;
  const View *input = step->operands[LINEAR_INPUT];
  const ConvShape *shape = &stem->shape;
  stem->shape = conv_shape(step);
  stem->kernels = ISA_SELECT(shallow_kernels, machine->isa);
  stem->linear = linear_bind(step);
  stem->channels = shape->groups * shape->channels;
  stem->source =
      (Strides){shape->strides[1], shape->strides[2], input->strides[input->type.rank - 1]};
  plan_patch(step);
  int64_t depth = conv_taps(shape) * shape->channels;
  for (int64_t k = 0; k < depth; k++) {
    int64_t tap = k / shape->channels;
    stem->offsets[k] = tap / shape->axes[2].kernel * stem->patch.line +
                       tap % shape->axes[2].kernel * stem->patch.pixel +
                       k % shape->channels * stem->patch.channel;
  }
  step->variant = "few channels";
  step->flops = 2.0 * (double)type_count(&step->results[0]->type) * (double)depth;
}

static void copy_pixels(const Stem *stem, const float *source, int64_t count, float *target) {
  Strides from = stem->source;
  if (from.pixel == 1) {
    for (int64_t channel = 0; channel < stem->channels; channel++)
      memcpy(target + channel * stem->patch.channel, source + channel * from.channel,
             (size_t)count * sizeof(float));
  } else if (from.channel == 1 && from.pixel == stem->channels) {
    memcpy(target, source, (size_t)(count * stem->channels) * sizeof(float));
  } else {
    for (int64_t pixel = 0; pixel < count; pixel++)
      for (int64_t channel = 0; channel < stem->channels; channel++)
        *target++ = source[pixel * from.pixel + channel * from.channel];
  }
}

static void clear_pixels(const Stem *stem, Span pixels, float *line) {
  for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel++)
    for (int64_t channel = 0; channel < stem->channels; channel++)
      line[pixel * stem->patch.pixel + channel * stem->patch.channel] = 0;
}

// Returns the input under the first window of these results, with zeros for the padding.
static const float *find_patch(const Stem *stem, const float *image, Span lines, Span pixels,
                               float *patch) {
  const WindowAxis *y = &stem->shape.axes[1];
  const WindowAxis *x = &stem->shape.axes[2];
  int64_t top = lines.begin * y->stride - y->pad_start;
  int64_t left = pixels.begin * x->stride - x->pad_start;
  if (!stem->copies)
    return image + top * stem->source.line + left * stem->source.pixel;
  int64_t width = reach(x, pixels.end - pixels.begin);
  Span inside = span_inside(left, 1, width, x->input);
  for (int64_t row = 0; row < reach(y, lines.end - lines.begin); row++) {
    float *line = patch + row * stem->patch.line;
    if (top + row < 0 || top + row >= y->input || inside.begin >= inside.end) {
      memset(line, 0, (size_t)stem->patch.line * sizeof(float));
      continue;
    }
    clear_pixels(stem, (Span){0, inside.begin}, line);
    copy_pixels(
        stem, image + (top + row) * stem->source.line + (left + inside.begin) * stem->source.pixel,
        inside.end - inside.begin, line + inside.begin * stem->patch.pixel);
    clear_pixels(stem, (Span){inside.end, width}, line);
  }
  return patch;
}

typedef struct {
  const Step *step;
  Epilogue epilogue;
  const StepContext *context;
} Run;

static void multiply_line(const Run *run, const float *input, int64_t first_pixel, int64_t count) {
  const Stem *stem = run->step->state;
  const ConvShape *shape = &stem->shape;
  const View *result = run->step->results[0];
  int64_t depth = conv_taps(shape) * shape->channels;
  MatrixProduct product = {
      .rows = count,
      .columns = shape->columns,
      .depth = depth,
      .input_stride = shape->axes[2].stride * stem->patch.pixel,
      .weights = run->step->operands[LINEAR_WEIGHTS]->data,
      .panel_stride = depth * PANEL_WIDTH,
      .result_stride = view_row_stride(result),
  };
  for (int64_t group = 0; group < shape->groups; group++) {
    product.input = input + group * shape->channels * stem->patch.channel;
    product.result =
        (float *)result->data + first_pixel * product.result_stride + group * shape->columns;
    product.epilogue = epilogue_at(&run->epilogue, first_pixel, group * shape->columns);
    stem->kernels->multiply(&product, stem->offsets);
    product.weights += round_up(shape->columns, PANEL_WIDTH) * depth;
  }
}

static void run_patches(void *context, int64_t begin, int64_t end, int thread) {
  const Run *run = context;
  const Stem *stem = run->step->state;
  const WindowAxis *y = &stem->shape.axes[1];
  const WindowAxis *x = &stem->shape.axes[2];
  const float *images = run->step->operands[LINEAR_INPUT]->data;
  for (int64_t index = begin; index < end; index++) {
    int64_t image = index / stem->across / stem->down;
    int64_t top = index / stem->across % stem->down * stem->patch_lines;
    int64_t left = index % stem->across * PATCH_PIXELS;
    Span lines = {top, min_int(top + stem->patch_lines, y->output)};
    Span pixels = {left, min_int(left + PATCH_PIXELS, x->output)};
    const float *patch = find_patch(stem, images + image * stem->shape.image_stride, lines, pixels,
                                    step_private(run->context, thread));
    for (int64_t line = top; line < lines.end; line++)
      multiply_line(run, patch + (line - top) * y->stride * stem->patch.line,
                    (image * y->output + line) * x->output + left, pixels.end - left);
  }
}

static Status run(const Step *step, const StepContext *context) {
  const Stem *stem = step->state;
  int64_t patches = stem->shape.images * stem->down * stem->across;
  pool_for_ranges(context->pool, patches, step->flops / (double)patches / CONV_FLOPS_PER_NANOSECOND,
                  run_patches,
                  &(Run){step, linear_epilogue(&stem->linear, step, context), context});
  return STATUS_OK;
}

const StepKind stem_step = {
    .name = "conv",
    .state_size = sizeof(Stem),
    .operand_layouts = {LAYOUT_ANY, LAYOUT_DENSE, LAYOUT_DENSE, LAYOUT_ROWS},
    .result_layout = LAYOUT_ROWS,
    .overwrites = BIT(LINEAR_RESIDUAL),
    .packed_operands = BIT(LINEAR_WEIGHTS),
    .accepts = accepts,
    .bind = bind,
    .run = run,
};
