// WAV files that a model decodes itself.
#include "interp/evaluate.h"
#include "support/riff.h"

#include <string.h>

#define SMALLEST_FORMAT_SIZE 16
#define FORMAT_PCM 1

static bool is_whole(RiffChunk chunk) {
  return chunk.data && chunk.size <= chunk.available;
}

static void convert(RiffChunk sound, int64_t channels, Tensor *audio) {
  int64_t samples = min_int(audio->type.dims[0], sound.size / 2 / channels);
  int64_t width = audio->type.dims[1];
  for (int64_t channel = 0; channel < width && samples; channel++) {
    const uint8_t *source = sound.data + 2 * min_int(channel, channels - 1);
    float *target = (float *)audio->data + channel;
    for (int64_t i = 0; i < samples; i++) {
      int16_t sample;
      memcpy(&sample, source + 2 * i * channels, sizeof sample);
      target[i * width] = (float)sample * 0x1p-15F;
    }
  }
}

Status evaluate_decode_wav(Evaluation *evaluation) {
  const WavAttributes *wav = evaluation->node->attributes;
  Bytes file = {evaluation->operands[0]->data, (size_t)tensor_count(evaluation->operands[0])};
  RiffChunk format = riff_find(file, "fmt ");
  RiffChunk sound = riff_find(file, "data");
  if (!is_whole(format) || !is_whole(sound) || format.size < SMALLEST_FORMAT_SIZE ||
      memcmp(file.data + 8, "WAVE", 4) != 0)
    return status_error("its input is not a whole WAV file");
  int64_t channels = riff_number(format.data + 2, 2);
  if (riff_number(format.data, 2) != FORMAT_PCM || riff_number(format.data + 14, 2) != 16 ||
      !channels)
    return status_error("the WAV file must hold 16-bit PCM");
  Type type = TYPE_OF(DTYPE_F32, wav->samples ? wav->samples : sound.size / 2 / channels,
                      wav->channels ? wav->channels : channels);
  TRY(type_check(&type));
  evaluation->results[0] = tensor_zeros(evaluation->heap, &type);
  convert(sound, channels, evaluation->results[0]);
  evaluation->results[1] = tensor_create(evaluation->heap, &evaluation->inference->results[1]);
  tensor_set_int(evaluation->results[1], 0, riff_number(format.data + 4, 4));
  return STATUS_OK;
}
