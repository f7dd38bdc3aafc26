// Lays the windows of a convolution out as the rows of a matrix, in the form that the tile reads.
#include "kernels/cpu/integer/tile.h"

#if defined(BYTE_DOT)
#define CHUNK (LANES * 4)
#else
#define CHUNK GROUP
#endif

typedef uint8_t Chunk __attribute__((vector_size(CHUNK), aligned(1), may_alias));
typedef Element ElementChunk
    __attribute__((vector_size(CHUNK * sizeof(Element)), aligned(1), may_alias));

INLINE void store_chunk(Element *target, Chunk bytes) {
#if defined(BUILD_AVX2) && !defined(BYTE_DOT)
  _mm256_storeu_si256((__m256i *)target, _mm256_cvtepu8_epi16((__m128i)bytes));
#else
  *(ElementChunk *)target = __builtin_convertvector(bytes, ElementChunk);
#endif
}

INLINE void store_group(Element *target, ByteVector bytes) {
#if defined(BYTE_DOT)
  bytes_store(target, bytes, GROUP);
#else
  store_chunk(target, (Chunk)bytes);
#endif
}

// One run of every row along a line of the result. Runs are written in order, so each may spill
// into the next, and the last into the slack.
typedef struct {
  Element *target;
  int64_t stride;
  const uint8_t *end;
  uint8_t flip, padding;
} Run;

INLINE void copy(const Run *run, Element *target, const uint8_t *source, int64_t count) {
  int64_t i = 0;
  for (int64_t end = min_int(count, run->end - source - CHUNK + 1); i < end; i += CHUNK)
    store_chunk(target + i, *(const Chunk *)(source + i) ^ run->flip);
  for (; i < count; i++)
    target[i] = source[i] ^ run->flip;
}

INLINE void fill(const Run *run, Element *target, int64_t count) {
  for (int64_t i = 0; i < count; i += CHUNK)
    store_chunk(target + i, (Chunk){0} + run->padding);
}

// Runs as short as a few pixels of a photograph. Returns how many it took: all, or near the end
// none.
INLINE int64_t copy_short(Run run, const uint8_t *source, int64_t step, int64_t count,
                          int64_t results) {
  if (run.end - source < (results - 1) * step + 2L * GROUP)
    return 0;
  for (int64_t i = 0; i < results; i++, source += step, run.target += run.stride) {
    store_group(run.target, bytes_load(source, GROUP) ^ run.flip);
    if (count > GROUP)
      store_group(run.target + GROUP, bytes_load(source + GROUP, GROUP) ^ run.flip);
  }
  return results;
}

// `cells` neighbouring pixels for each result, the first at `start`. `line` is NULL in the padding.
static void gather_run(const ByteWindows *windows, Run run, const uint8_t *line, int64_t start,
                       int64_t cells, int64_t results) {
  const DepthwiseAxis axis = windows->axes[INTEGER_AXES - 1];
  int64_t pixel_stride = windows->strides[INTEGER_AXES - 1];
  int64_t channels = windows->channels;
  int64_t last = line ? axis.input - cells : -1;
  bool is_short = cells * channels <= 2L * GROUP;
  for (int64_t done; results > 0;
       results -= done, start += done * axis.stride, run.target += done * run.stride) {
    done = 1;
    if (start >= 0 && start <= last) {
      const uint8_t *source = line + start * pixel_stride;
      if (is_short)
        done = copy_short(run, source, axis.stride * pixel_stride, cells * channels,
                          min_int(results, (last - start) / axis.stride + 1));
      else
        copy(&run, run.target, source, cells * channels);
      is_short = false;
      continue;
    }
    Span inside = span_inside(start, 1, cells, line ? axis.input : 0);
    fill(&run, run.target, inside.begin * channels);
    if (inside.begin < inside.end)
      copy(&run, run.target + inside.begin * channels, line + (start + inside.begin) * pixel_stride,
           (inside.end - inside.begin) * channels);
    fill(&run, run.target + inside.end * channels, (cells - inside.end) * channels);
  }
}

// Moves along one axis to the input that a result cell's tap reads; NULL in the padding.
static const uint8_t *step_into(const ByteWindows *windows, const uint8_t *source, int index,
                                int64_t cell, int64_t tap) {
  const DepthwiseAxis *axis = &windows->axes[index];
  int64_t position = cell * axis->stride + tap * axis->dilation - axis->pad_start;
  return source && (uint64_t)position < (uint64_t)axis->input
             ? source + position * windows->strides[index]
             : NULL;
}

static void gather_line(const ByteWindows *windows, Run run, int64_t number, Span results) {
  const DepthwiseAxis *axes = windows->axes;
  int64_t plane = number / axes[1].output;
  const uint8_t *image = windows->data + plane / axes[0].output * windows->image_stride;
  bool joins_cells = axes[2].dilation == 1 && windows->strides[2] == windows->channels;
  int64_t cells = joins_cells ? axes[2].kernel : 1;
  int64_t start = results.begin * axes[2].stride - axes[2].pad_start;
  for (int64_t z = 0; z < axes[0].kernel; z++) {
    const uint8_t *slice = step_into(windows, image, 0, plane % axes[0].output, z);
    for (int64_t y = 0; y < axes[1].kernel; y++) {
      const uint8_t *line = step_into(windows, slice, 1, number % axes[1].output, y);
      for (int64_t x = 0; x < axes[2].kernel; x += cells, run.target += cells * windows->channels)
        gather_run(windows, run, line, start + x * axes[2].dilation, cells,
                   results.end - results.begin);
    }
  }
}

void ISA_NAME(integer_gather)(const IntegerBlock *block, Element *rows, int64_t stride) {
  const ByteWindows *windows = block->input;
  if (windows->is_matrix && stride == windows->channels && stride == windows->strides[2]) {
    Run run = {.end = windows->end, .flip = windows->flip ^ INPUT_OFFSET};
    copy(&run, rows, windows->data + block->row * stride, block->rows * stride);
    return;
  }
  int64_t width = windows->axes[INTEGER_AXES - 1].output;
  int64_t number = block->row / width;
  Span results = {block->row % width};
  for (int64_t row = 0; row < block->rows; row += results.end - results.begin, results.begin = 0) {
    results.end = min_int(width, results.begin + block->rows - row);
    Run run = {rows + row * stride, stride, windows->end, windows->flip ^ INPUT_OFFSET,
               (uint8_t)(windows_zero_point(windows, block->row + row) ^ INPUT_OFFSET)};
    gather_line(windows, run, number++, results);
  }
}
