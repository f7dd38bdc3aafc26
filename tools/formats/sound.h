// WAV files.
#pragma once

#include "support/file.h"

// Samples are interleaved, and run from -1 to 1.
typedef struct {
  const float *samples;
  int64_t frames;
  int channels, rate;
} Sound;

bool sound_has_magic(Bytes file);

MUST_USE Status sound_read(Arena *arena, Bytes file, Sound *sound);

// The mean of a frame's channels.
float sound_mono(const Sound *sound, int64_t frame);

int16_t sound_sample_to_16_bits(float sample);

// The bytes of a plain 16-bit WAV file, the one kind that TensorFlow's DecodeWav reads.
MUST_USE Status sound_encode(Arena *arena, const Sound *sound, Bytes *file);
