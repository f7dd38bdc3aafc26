// Reductions, softmax and norms. LANES work-items share a line of LENGTH elements. Neighbouring
// work-items take neighbouring elements of a line or, if ACROSS, neighbouring lines.
// The walks' arrays are the input, the result, the scale and the bias.
#define OVER_LINE(statement)                                                                       \
  for (int position = lane; position < LENGTH && is_real; position += LANES) {                     \
    int at[4] = {start[0], start[1], start[2], start[3]};                                          \
    ELEMENT(position, at);                                                                         \
    const float x = input[at[0]];                                                                  \
    statement;                                                                                     \
  }
#define COMBINE_LINE(value, combine)                                                               \
  COMBINE_LANES(value, combine, shared, lane, LANES, (ACROSS ? GROUP / LANES : 1))

KERNEL {
  POINTERS
  local float shared[GROUP];
  const int id = get_local_id(0);
  const int lane = ACROSS ? id / (GROUP / LANES) : id % LANES;
  const int line = get_group_id(0) * (GROUP / LANES) + (ACROSS ? id % (GROUP / LANES) : id / LANES);
  const bool is_real = line < LINES;
  int start[4] = {0};
  LINE(is_real ? line : 0, start);

#if defined(REDUCE)
  float total = NEUTRAL;
  OVER_LINE(total = REDUCE(total, x))
  COMBINE_LINE(total, REDUCE);
  if (is_real && lane == 0)
    result[start[1]] = IS_MEAN ? total / LENGTH : total;

#elif defined(IS_LOG)
  float largest = -INFINITY, total = 0;
  OVER_LINE(largest = LARGER(largest, x))
  COMBINE_LINE(largest, LARGER);
#if IS_LOG
  // The largest element's 1 stays out of the total, or a logarithm near 0 would lose its digits.
  float ones = 0;
  OVER_LINE(x - largest == 0 ? (ones += 1) : (total += exp(x - largest)))
  COMBINE_LINE(ones, PLUS);
  COMBINE_LINE(total, PLUS);
  const float factor = log1p(ones - 1 + total);
#else
  OVER_LINE(total += exp(x - largest))
  COMBINE_LINE(total, PLUS);
  const float factor = 1 / total;
#endif
  const bool is_masked = ZEROES_MASKED && largest == -INFINITY;
  OVER_LINE(result[at[1]] = is_masked ? 0 : IS_LOG ? x - largest - factor : exp(x - largest) * factor)

#else
  // The mean is `centre + rest`, in two floats, so that a large one does not cost precision.
  float centre = 0, rest = 0, variance = 0;
#if !IS_RMS
  OVER_LINE(centre += x)
  COMBINE_LINE(centre, PLUS);
  centre /= LENGTH;
  OVER_LINE(rest += x - centre)
  COMBINE_LINE(rest, PLUS);
  rest /= LENGTH;
#endif
  OVER_LINE(variance += (x - centre - rest) * (x - centre - rest))
  COMBINE_LINE(variance, PLUS);
  const float factor = 1 / sqrt(variance / LENGTH + EPSILON);
  OVER_LINE(result[at[1]] = (x - centre - rest) * factor * (has_scale ? scale[at[2]] : 1.0f) +
                            (has_bias ? bias[at[3]] : 0.0f))
#endif
}
