// The epilogue of the integer products: zero points, scales, bias, residual and rounding.
#include "kernels/cpu/integer/requantize.h"
#include "kernels/cpu/matrix/epilogue_vector.h"

// Up to GROUP columns of a block.
typedef struct {
  int32_t *sums;
  int64_t stride;
  int64_t column, count;
  Words column_sums;
  int32_t input_offset;
} Strip;

INLINE int32_t *strip_at(const Strip *strip, int64_t row, int part) {
  return strip->sums + row * strip->stride + (ptrdiff_t)part * LANES;
}

static void subtract_weight_zeros(const IntegerBlock *block, const Strip *given,
                                  const int32_t *row_sums) {
  const Strip strip = *given;
  Words zeros;
  memcpy(&zeros, block->epilogue->weight_zeros + strip.column, sizeof zeros);
  for (int64_t row = 0, rows = block->rows; row < rows; row++)
    FOR_EACH_PART(part)
      ints_store(strip_at(&strip, row, part),
                 ints_add(ints_load(strip_at(&strip, row, part)),
                          ints_times(-zeros.parts[part], row_sums[row])));
}

static void strip_to_floats(const IntegerBlock *block, const Strip *given) {
  const Strip strip = *given;
  const ByteWindows input = *block->input;
  Epilogue floats = epilogue_at(&block->epilogue->floats, block->row, strip.column);
  Clamp clamp = epilogue_clamp(&floats);
  Vector scales[GROUP_VECTORS];
  Vector biases[GROUP_VECTORS];
  FOR_EACH_PART(part) {
    int64_t first = (int64_t)part * LANES;
    scales[part] = vector_load(block->epilogue->scales + strip.column + first);
    biases[part] = first < strip.count ? epilogue_bias(&floats, first, (int)(strip.count - first))
                                       : (Vector){0};
  }
  int64_t stride = block->epilogue->result_stride;
  float *target = (float *)block->epilogue->result + block->row * stride + strip.column;
  int64_t entry = block->row / input.entry_rows;
  int64_t left = (entry + 1) * input.entry_rows - block->row;
  for (int64_t row = 0, rows = block->rows; row < rows; row++, target += stride) {
    int32_t zero_point = (input.zero_points[entry] ^ input.flip) - strip.input_offset;
    float input_scale = input.scales ? input.scales[entry] : 1;
    FOR_EACH_PART(part) {
      int64_t first = (int64_t)part * LANES;
      if (first >= strip.count)
        break;
      IntVector sum = ints_add(ints_load(strip_at(&strip, row, part)),
                               ints_times(strip.column_sums.parts[part], -zero_point));
      Vector value = ints_to_floats(sum) * (scales[part] * input_scale) + biases[part];
      int count = (int)(strip.count - first);
      vector_store_some(target + first,
                        epilogue_after_bias(&floats, clamp, value, row, first, count), count);
    }
    if (--left == 0) {
      entry++;
      left = input.entry_rows;
    }
  }
}

static void strip_to_sums(const IntegerBlock *block, const Strip *strip) {
  const IntegerEpilogue *epilogue = block->epilogue;
  int32_t zero_point = windows_zero_point(block->input, 0) - strip->input_offset;
  int32_t *target =
      (int32_t *)epilogue->result + block->row * epilogue->result_stride + strip->column;
  Words bias = {0};
  if (epilogue->bias)
    memcpy(&bias, epilogue->bias + strip->column,
           (size_t)min_int(strip->count, GROUP) * sizeof(int32_t));
  for (int64_t row = 0; row < block->rows; row++, target += epilogue->result_stride)
    FOR_EACH_PART(part) {
      int64_t first = (int64_t)part * LANES;
      IntVector sum = ints_add(ints_add(ints_load(strip_at(strip, row, part)), bias.parts[part]),
                               ints_times(strip->column_sums.parts[part], -zero_point));
      if (first < strip->count)
        vector_store_some((float *)target + first, (Vector)sum, strip->count - first);
    }
}

static void finish(const IntegerBlock *block, const IntegerSums *sums) {
  const IntegerEpilogue *epilogue = block->epilogue;
  bool gives_bytes = !epilogue->gives_sums && !epilogue->gives_floats;
  for (int64_t first = 0; first < block->columns && (sums->row_sums || !gives_bytes);
       first += GROUP) {
    Strip strip = {sums->data + first, sums->stride, block->column + first,
                   min_int(block->columns - first, GROUP), .input_offset = sums->input_offset};
    FOR_EACH_PART(part)
      if (sums->column_sums)
        strip.column_sums.parts[part] =
            ints_load(sums->column_sums + first + (ptrdiff_t)part * LANES);
    if (sums->row_sums)
      subtract_weight_zeros(block, &strip, sums->row_sums);
    if (epilogue->gives_sums)
      strip_to_sums(block, &strip);
    else if (epilogue->gives_floats)
      strip_to_floats(block, &strip);
  }
  if (gives_bytes)
    ISA_NAME(integer_requantize)(block, sums);
  if (epilogue->gives_floats)
    epilogue_finish(&epilogue->floats,
                    (float *)epilogue->result + block->row * epilogue->result_stride +
                        block->column,
                    epilogue->result_stride, block->rows, block->columns);
}

const IntegerFinishKernels ISA_NAME(integer_finish_kernels) = {finish};
