// The epilogue of the integer products: zero points, scales, bias, residual and rounding.
#include "kernels/cpu/fixed_vector.h"

// Up to GROUP columns of a block.
typedef struct {
  IntegerSums sums;
  int64_t column, count;
  Words column_sums, weight_zeros;
} Strip;

// Corrected for the weights' zero points, but not for the input's.
INLINE IntVector strip_sum(const Strip *strip, int64_t row, int part) {
  IntVector sum = ints_load(strip->sums.data + row * strip->sums.stride + (ptrdiff_t)part * LANES);
  if (strip->sums.row_sums)
    sum = ints_add(sum, ints_times(-strip->weight_zeros.parts[part], strip->sums.row_sums[row]));
  return sum;
}

// Each combination that matters is compiled with these as constants.
typedef struct {
  bool fixed_point, half_away, has_residual;
} Form;

INLINE void strip_to_bytes(const IntegerBlock *block, Strip strip, Form form) {
  const IntegerEpilogue epilogue = *block->epilogue;
  ByteResult result = epilogue.bytes;
  ByteResult product = form.has_residual ? epilogue.product : result;
  result.half_away = product.half_away = form.half_away;
  int32_t zero_point = windows_zero_point(block->input, 0) - strip.sums.input_offset;
  Words offsets;
  Vector scales[GROUP_VECTORS];
  FixedScale fixed[GROUP_VECTORS];
  FOR_EACH_PART(part) {
    int64_t column = strip.column + (int64_t)part * LANES;
    offsets.parts[part] = ints_add(ints_load(epilogue.bias + column),
                                   ints_times(strip.column_sums.parts[part], -zero_point));
    scales[part] = vector_load(epilogue.scales + column);
    fixed[part] = form.fixed_point ? fixed_scale(ints_load(epilogue.multipliers + column),
                                                 ints_load(epilogue.shifts + column))
                                   : (FixedScale){0};
  }
  uint8_t *target = (uint8_t *)epilogue.result + block->row * epilogue.result_stride + strip.column;
  int64_t residual_offset = block->row * epilogue.residual_stride + strip.column;
  for (int64_t row = 0, rows = block->rows; row < rows; row++, target += epilogue.result_stride) {
    Words words = {0};
    Vector values[GROUP_VECTORS];
    if (form.has_residual)
      words = bytes_widen(
          bytes_load(epilogue.residual + residual_offset + row * epilogue.residual_stride,
                     strip.count) ^
          epilogue.residual_term.flip);
    FOR_EACH_PART(part) {
      IntVector sum = ints_add(strip_sum(&strip, row, part), offsets.parts[part]);
      Vector scaled = ints_to_floats(sum) * scales[part];
      IntVector rounded = form.fixed_point ? ints_clamp(multiply_fixed(sum, &fixed[part]),
                                                        product.low, product.high) +
                                                 product.zero_point
                                           : result_round(product, scaled);
      values[part] = form.has_residual ? ints_to_floats(rounded) * epilogue.product_scale +
                                             term_value(epilogue.residual_term, words.parts[part])
                                       : scaled;
      words.parts[part] = rounded;
    }
    bytes_store(target,
                form.fixed_point && !form.has_residual ? bytes_narrow(words)
                                                       : result_bytes(result, values),
                strip.count);
  }
}

static void strip_to_floats(const IntegerBlock *block, const Strip *given) {
  const Strip strip = *given;
  const ByteWindows input = *block->input;
  Epilogue floats = epilogue_at(&block->epilogue->floats, block->row, strip.column);
  float low = floats.curve.kind == CURVE_CLIP ? floats.curve.alpha : -INFINITY;
  float high = floats.curve.kind == CURVE_CLIP ? floats.curve.beta : INFINITY;
  Vector scales[GROUP_VECTORS];
  Vector biases[GROUP_VECTORS];
  FOR_EACH_PART(part) {
    int64_t first = (int64_t)part * LANES;
    scales[part] = vector_load(block->epilogue->scales + strip.column + first);
    biases[part] = floats.bias && first < strip.count
                       ? vector_load_some(floats.bias + first, strip.count - first)
                       : (Vector){0};
  }
  int64_t stride = block->epilogue->result_stride;
  float *target = (float *)block->epilogue->result + block->row * stride + strip.column;
  int64_t entry = block->row / input.entry_rows;
  int64_t left = (entry + 1) * input.entry_rows - block->row;
  for (int64_t row = 0, rows = block->rows; row < rows; row++, target += stride) {
    int32_t zero_point = (input.zero_points[entry] ^ input.flip) - strip.sums.input_offset;
    float input_scale = input.scales ? input.scales[entry] : 1;
    FOR_EACH_PART(part) {
      int64_t first = (int64_t)part * LANES;
      if (first >= strip.count)
        break;
      IntVector sum = ints_add(strip_sum(&strip, row, part),
                               ints_times(strip.column_sums.parts[part], -zero_point));
      Vector value = ints_to_floats(sum) * (scales[part] * input_scale) + biases[part];
      if (floats.residual)
        value += vector_load_some(floats.residual + row * floats.residual_stride + first,
                                  strip.count - first);
      vector_store_some(target + first, vector_clamp(value, low, high), strip.count - first);
    }
    if (--left == 0) {
      entry++;
      left = input.entry_rows;
    }
  }
}

static void strip_to_sums(const IntegerBlock *block, const Strip *strip) {
  const IntegerEpilogue *epilogue = block->epilogue;
  int32_t zero_point = windows_zero_point(block->input, 0) - strip->sums.input_offset;
  int32_t *target =
      (int32_t *)epilogue->result + block->row * epilogue->result_stride + strip->column;
  Words bias = {0};
  if (epilogue->bias)
    memcpy(&bias, epilogue->bias + strip->column,
           (size_t)min_int(strip->count, GROUP) * sizeof(int32_t));
  for (int64_t row = 0; row < block->rows; row++, target += epilogue->result_stride)
    FOR_EACH_PART(part)
      ints_store(target + (ptrdiff_t)part * LANES,
                 ints_add(ints_add(strip_sum(strip, row, part), bias.parts[part]),
                          ints_times(strip->column_sums.parts[part], -zero_point)));
}

// Whole groups have no decisions left in their loop.
INLINE void usual_strip_to_bytes(const IntegerBlock *block, Strip strip, Form form) {
  if (strip.count < GROUP || strip.sums.row_sums) {
    strip_to_bytes(block, strip, form);
    return;
  }
  strip.count = GROUP;
  strip.sums.row_sums = NULL;
  strip_to_bytes(block, strip, form);
}

static void finish_strip(const IntegerBlock *block, const Strip *strip) {
  const IntegerEpilogue *epilogue = block->epilogue;
  bool is_fixed = epilogue->multipliers != NULL;
  bool has_residual = epilogue->residual != NULL;
  if (epilogue->gives_sums)
    strip_to_sums(block, strip);
  else if (epilogue->gives_floats)
    strip_to_floats(block, strip);
  else if (is_fixed && !has_residual)
    usual_strip_to_bytes(block, *strip, (Form){.fixed_point = true});
  else if (epilogue->bytes.half_away)
    strip_to_bytes(block, *strip, (Form){is_fixed, true, has_residual});
  else if (has_residual)
    usual_strip_to_bytes(block, *strip, (Form){.has_residual = true});
  else
    usual_strip_to_bytes(block, *strip, (Form){0});
}

static void finish(const IntegerBlock *block, const IntegerSums *sums) {
  for (int64_t first = 0; first < block->columns; first += GROUP) {
    Strip strip = {*sums, block->column + first, block->columns - first};
    strip.sums.data = sums->data + first;
    FOR_EACH_PART(part) {
      int64_t column = first + (int64_t)part * LANES;
      if (sums->column_sums)
        strip.column_sums.parts[part] = ints_load(sums->column_sums + column);
      if (sums->row_sums)
        strip.weight_zeros.parts[part] =
            ints_load(block->epilogue->weight_zeros + block->column + column);
    }
    finish_strip(block, &strip);
  }
  const IntegerEpilogue *epilogue = block->epilogue;
  const Curve *curve = &epilogue->floats.curve;
  if (curve->kind != CURVE_IDENTITY && curve->kind != CURVE_CLIP)
    epilogue->activations->apply_rows(
        curve, (float *)epilogue->result + block->row * epilogue->result_stride + block->column,
        block->rows, block->columns, epilogue->result_stride);
}

const IntegerFinishKernels ISA_NAME(integer_finish_kernels) = {finish};
