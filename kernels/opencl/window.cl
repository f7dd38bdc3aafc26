// Depthwise convolutions and pools. A work-item makes WIDTH channels of one pixel.
KERNEL {
  POINTERS
  ITEM(item);
  int pixel = item, channel, x, y;
  TAKE(channel, pixel, CHANNEL_GROUPS);
  channel *= WIDTH;
  int image = pixel;
  TAKE(x, image, OUTPUT_X);
  TAKE(y, image, OUTPUT_Y);
  x = x * STRIDE_X - PAD_X;
  y = y * STRIDE_Y - PAD_Y;
  global const float *const source =
      input + image * INPUT_IMAGE_STRIDE + channel / MULTIPLIER * INPUT_CHANNEL_STRIDE;

  FLOATS value = IS_MAXIMUM ? -INFINITY : 0.0f, lost = 0.0f;
  int count = 0;
  for (int tap_y = 0; tap_y < KERNEL_Y; tap_y++) {
    for (int tap_x = 0; tap_x < KERNEL_X; tap_x++) {
      const int row = y + tap_y * DILATION_Y, column = x + tap_x * DILATION_X;
      const bool is_inside = (uint)row < (uint)INPUT_Y && (uint)column < (uint)INPUT_X;
      count += COUNTS_PADDING ? row < PADDED_END_Y && column < PADDED_END_X : is_inside;
      const FLOATS cell = is_inside ? LOAD(source + row * INPUT_Y_STRIDE + column * INPUT_X_STRIDE)
                                    : (FLOATS)(IS_MAXIMUM ? -INFINITY : 0.0f);
#if IS_MAXIMUM
      value = LARGER(cell, value);
#elif IS_AVERAGE
      ADD_TO(FLOATS, value, lost, cell);
#else
      const int tap = tap_y * KERNEL_X + tap_x;
      const FLOATS weight = LOAD(weights + tap * CHANNEL_GROUPS * WIDTH + channel);
      if (is_inside)
        ADD_TO(FLOATS, value, lost, cell * weight);
#endif
    }
  }

  int at[2] = {0};
  PIXEL(pixel, at);
  if (IS_AVERAGE)
    value /= (float)count;
  if (has_bias)
    value += LOAD(bias + channel);
  if (has_residual)
    value += LOAD(residual + at[1] + channel * RESIDUAL_STEP);
  STORE(result + at[0] + channel, EACH(ACTIVATE, value));
}
