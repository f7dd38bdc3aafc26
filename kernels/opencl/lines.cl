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
#define SUM_LINE(total, term)                                                                      \
  do {                                                                                             \
    float lost = 0;                                                                                \
    OVER_LINE(ADD_TO(float, total, lost, term))                                                    \
    COMBINE_LINE(total, PLUS);                                                                     \
  } while (0)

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
#if IS_SUM
  SUM_LINE(total, x);
#else
  OVER_LINE(total = REDUCE(total, x))
  COMBINE_LINE(total, REDUCE);
#endif
  if (is_real && lane == 0)
    result[start[1]] = IS_MEAN ? total / LENGTH : total;

#elif defined(IS_LOG)
  float largest = -INFINITY, total = 0;
  OVER_LINE(largest = LARGER(largest, x))
  COMBINE_LINE(largest, LARGER);
#if IS_LOG
  // The largest element's 1 stays out of the total, or a logarithm near 0 would lose its digits.
  float ones = 0;
  SUM_LINE(ones, x - largest == 0 ? 1.0f : 0.0f);
  SUM_LINE(total, x - largest == 0 ? 0.0f : exp(x - largest));
  const float factor = log1p(ones - 1 + total);
#else
  SUM_LINE(total, exp(x - largest));
  const float factor = 1 / total;
#endif
  const bool is_masked = ZEROES_MASKED && largest == -INFINITY;
  OVER_LINE(result[at[1]] = is_masked ? 0 : IS_LOG ? x - largest - factor : exp(x - largest) * factor)

#else
  // The mean is `centre + rest`, in two floats, so that a large one does not cost precision.
  float centre = 0, rest = 0, variance = 0;
#if !IS_RMS
  SUM_LINE(centre, x);
  centre /= LENGTH;
  SUM_LINE(rest, x - centre);
  rest /= LENGTH;
#endif
  SUM_LINE(variance, (x - centre - rest) * (x - centre - rest));
  const float factor = 1 / sqrt(variance / LENGTH + EPSILON);
  OVER_LINE(result[at[1]] = (x - centre - rest) * factor * (has_scale ? scale[at[2]] : 1.0f) +
                            (has_bias ? bias[at[3]] : 0.0f))
#endif
}
