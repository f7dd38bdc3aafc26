// The transforms of a Winograd convolution. One launch does the weights and the input, and another
// the products. A work-item takes one channel of a tile or, of the weights, one pair of channels.
//
// Tiles would amplify the rounding of channels that cancel each other. So the first launch starts
// with a work-group for each of an image's 16 votes on that, which follows one pixel and one tap
// into one column.

// Unrelated channels give one aye in six.
#define DECIDING_VOTES 14

// Takes FROM_Y x FROM_X values, which READ(y, x) gives, to TO_Y x TO_X, for WRITE(y, x, value).
#define TRANSFORM(MATRIX, FROM, TO, READ, WRITE)                                                   \
  const float along_y[] = {MATRIX##_Y}, along_x[] = {MATRIX##_X};                                  \
  float rows[FROM##_Y][TO##_X];                                                                    \
  UNROLLED for (int y = 0; y < FROM##_Y; y++) {                                                    \
    float line[FROM##_X];                                                                          \
    UNROLLED for (int x = 0; x < FROM##_X; x++) {                                                  \
      line[x] = READ(y, x);                                                                        \
    }                                                                                              \
    UNROLLED for (int to = 0; to < TO##_X; to++) {                                                 \
      rows[y][to] = 0;                                                                             \
      UNROLLED for (int x = 0; x < FROM##_X; x++) {                                                \
        if (along_x[to * FROM##_X + x] != 0)                                                       \
          rows[y][to] += along_x[to * FROM##_X + x] * line[x];                                     \
      }                                                                                            \
    }                                                                                              \
  }                                                                                                \
  UNROLLED for (int to = 0; to < TO##_Y * TO##_X; to++) {                                          \
    float value = 0;                                                                               \
    UNROLLED for (int y = 0; y < FROM##_Y; y++) {                                                  \
      if (along_y[to / TO##_X * FROM##_Y + y] != 0)                                                \
        value += along_y[to / TO##_X * FROM##_Y + y] * rows[y][to % TO##_X];                       \
    }                                                                                              \
    WRITE(to / TO##_X, to % TO##_X, value);                                                        \
  }

#define FIND_IMAGE_TILE(tile)                                                                      \
  int image = tile, top, left;                                                                     \
  TAKE(left, image, TILES_X);                                                                      \
  TAKE(top, image, TILES_Y);                                                                       \
  top *= TILE_Y;                                                                                   \
  left *= TILE_X;                                                                                  \
  global const float *const pixels = input + image * INPUT_IMAGE_STRIDE

// Weights are [taps][channels][columns], and points are [points][rows][lanes].
#define POINT_AT(y, x, rows, row, lanes, lane) ((((y) * POINTS_X + (x)) * rows + row) * lanes + lane)
#define READ_TAP(y, x) weights[(((y) * TAPS_X + (x)) * CHANNELS + channel) * PITCH + column]
#define WRITE_WEIGHT(y, x, value)                                                                  \
  weight_points[POINT_AT(y, x, CHANNELS, channel, PITCH, column)] = value
#define IS_PIXEL(y, x) WINDOW_IS_INSIDE(top + (y) - PAD_Y, left + (x) - PAD_X)
#define READ_PIXEL(y, x)                                                                           \
  (IS_PIXEL(y, x) ? pixels[WINDOW_OFFSET(top + (y) - PAD_Y, left + (x) - PAD_X) + channel] : 0)
#define WRITE_INPUT(y, x, value) points[POINT_AT(y, x, TILES, tile, CHANNELS, channel)] = value
#define READ_PRODUCT(y, x) points[POINT_AT(y, x, TILES, tile, PITCH, column)]
#define WRITE_PIXEL(y, x, sum)                                                                     \
  is_finite &= isfinite(sum) != 0;                                                                 \
  if (top + (y) < OUTPUT_Y && left + (x) < OUTPUT_X) {                                             \
    int at[2] = {0};                                                                               \
    PIXEL((image * OUTPUT_Y + top + (y)) * OUTPUT_X + left + (x), at);                             \
    result[at[0] + column] =                                                                       \
        ACTIVATE((sum) + (has_bias ? bias[column] : 0) +                                           \
                 (has_residual ? residual[at[1] + column * RESIDUAL_STEP] : 0));                   \
  }

KERNEL {
  POINTERS
#if defined(WEIGHT_MATRIX_X)
  local float shared[GROUP];
  if (get_group_id(0) < ALL_VOTES) {
    const int vote = get_group_id(0) % 16, lane = get_local_id(0);
    const int column = vote * COLUMNS / 16, tap = vote % (TAPS_Y * TAPS_X);
    const int y = vote * 7 % 16 * (long)INPUT_Y / 16, x = vote * (long)INPUT_X / 16;
    global const float *const pixel =
        input + get_group_id(0) / 16 * INPUT_IMAGE_STRIDE + WINDOW_OFFSET(y, x);
    float sum = 0, squares = 0;
    for (int channel = lane; channel < CHANNELS; channel += GROUP) {
      const float term = pixel[channel] * READ_TAP(0, tap);
      sum += term;
      squares += term * term;
    }
    COMBINE_LANES(sum, PLUS, shared, lane, GROUP, 1);
    COMBINE_LANES(squares, PLUS, shared, lane, GROUP, 1);
    if (lane == 0)
      votes[get_group_id(0)] = squares > CANCELLATION * CANCELLATION * sum * sum;
    return;
  }
  ITEM(counted);
  const int item = counted - ALL_VOTES * GROUP;
  if (item < CHANNELS * COLUMNS) {
    int channel = item, column;
    TAKE(column, channel, COLUMNS);
    TRANSFORM(WEIGHT_MATRIX, TAPS, POINTS, READ_TAP, WRITE_WEIGHT)
    return;
  }
  int tile = item - CHANNELS * COLUMNS, channel;
  TAKE(channel, tile, CHANNELS);
  FIND_IMAGE_TILE(tile);
  TRANSFORM(INPUT_MATRIX, POINTS, POINTS, READ_PIXEL, WRITE_INPUT)

#else
  ITEM(item);
  int tile = item, column;
  TAKE(column, tile, COLUMNS);
  FIND_IMAGE_TILE(tile);
  bool is_finite = true;
  TRANSFORM(PRODUCT_MATRIX, POINTS, TILE, READ_PRODUCT, WRITE_PIXEL)

  // The tile is done again directly if channels cancel, or an infinity has turned it all to NaN.
  const uint4 ayes = popcount(((global const uint4 *)votes)[image]);
  const int redone = is_finite && SUM_OF_QUAD(ayes) < DECIDING_VOTES ? 0 : TILE_Y * TILE_X;
  _Pragma("unroll 1") for (int to = 0; to < redone; to++) {
    float sum = 0;
    _Pragma("unroll 1") for (int step = 0; step < TAPS_Y * TAPS_X * CHANNELS; step++) {
      const int tap = step / CHANNELS, channel = step % CHANNELS;
      const int y = to / TILE_X + tap / TAPS_X, x = to % TILE_X + tap % TAPS_X;
      if (IS_PIXEL(y, x))
        sum += READ_PIXEL(y, x) * READ_TAP(0, tap);
    }
    WRITE_PIXEL(to / TILE_X, to % TILE_X, sum)
  }
#endif
}
