#include "tools/formats/sound.h"

#include <math.h>
#include <string.h>

bool sound_has_magic(Bytes file) {
  return file.size >= 12 && memcmp(file.data + 8, "WAVE", 4) == 0;
}

float sound_mono(const Sound *sound, int64_t frame) {
  float sum = 0;
  for (int channel = 0; channel < sound->channels; channel++)
    sum += sound->samples[frame * sound->channels + channel];
  return sum / (float)sound->channels;
}

int16_t sound_sample_to_16_bits(float sample) {
  return (int16_t)lrintf(fminf(fmaxf(sample * -INT16_MIN, INT16_MIN), INT16_MAX));
}

// Little-endian, like every machine that aclc runs on.
typedef struct {
  char riff[4];
  uint32_t riff_size;
  char wave[4], format[4];
  uint32_t format_size;
  uint16_t encoding, channels;
  uint32_t rate, bytes_per_second;
  uint16_t frame_bytes, sample_bits;
  char data[4];
  uint32_t data_size;
  int16_t samples[];
} WavFile;

Status sound_encode(Arena *arena, const Sound *sound, Bytes *file) {
  uint16_t frame_bytes = (uint16_t)(sound->channels * sizeof(int16_t));
  size_t size = sizeof(WavFile) + (size_t)sound->frames * frame_bytes;
  if (size > UINT32_MAX)
    return status_error("the sound is too long for a WAV file's 4 GB");
  WavFile *wav = arena_block(arena, size);
  *wav = (WavFile){.riff = {'R', 'I', 'F', 'F'},
                   .riff_size = (uint32_t)(size - offsetof(WavFile, wave)),
                   .wave = {'W', 'A', 'V', 'E'},
                   .format = {'f', 'm', 't', ' '},
                   .format_size = offsetof(WavFile, data) - offsetof(WavFile, encoding),
                   .encoding = 1,
                   .channels = (uint16_t)sound->channels,
                   .rate = (uint32_t)sound->rate,
                   .bytes_per_second = (uint32_t)sound->rate * frame_bytes,
                   .frame_bytes = frame_bytes,
                   .sample_bits = 16,
                   .data = {'d', 'a', 't', 'a'},
                   .data_size = (uint32_t)(size - sizeof(WavFile))};
  for (int64_t i = 0; i < sound->frames * sound->channels; i++)
    wav->samples[i] = sound_sample_to_16_bits(sound->samples[i]);
  *file = (Bytes){(const uint8_t *)wav, size, false};
  return STATUS_OK;
}

#ifdef WITH_SOUND

#include "support/library.h"
#include "support/numbers.h"
#include "support/riff.h"

#include <inttypes.h>
#include <pthread.h>
#include <sndfile.h>

// A program that writes to a pipe cannot know the size of its data. It states 0, or about 2 or 4
// GB.
#define SMALLEST_STREAMED_SIZE 0x7fff0000

typedef struct {
  void *library;
  SNDFILE *file;
  Bytes bytes;
  sf_count_t position;
} SoundReader;

static sf_count_t memory_size(void *context) {
  return (sf_count_t)((const SoundReader *)context)->bytes.size;
}

static sf_count_t memory_tell(void *context) {
  return ((const SoundReader *)context)->position;
}

static sf_count_t memory_seek(sf_count_t offset, int whence, void *context) {
  SoundReader *reader = context;
  sf_count_t origin = whence == SEEK_END   ? memory_size(reader)
                      : whence == SEEK_CUR ? reader->position
                                           : 0;
  if (offset < -origin || offset > INT64_MAX - origin)
    return -1;
  reader->position = origin + offset;
  return reader->position;
}

static sf_count_t memory_read(void *target, sf_count_t size, void *context) {
  SoundReader *reader = context;
  size = min_int(size, memory_size(reader) - reader->position);
  if (size <= 0)
    return 0;
  memcpy(target, reader->bytes.data + reader->position, (size_t)size);
  reader->position += size;
  return size;
}

// libsndfile reads a file that is cut off as if it were whole, and one of size 0 as empty.
static Status check_data_size(Arena *arena, Bytes *file) {
  RiffChunk data = riff_find(*file, "data");
  if (data.size > data.available && data.size < SMALLEST_STREAMED_SIZE)
    return status_error("the WAV file is cut off: it has %" PRId64 " of its %" PRId64
                        " bytes of sound",
                        data.available, data.size);
  if (data.data && data.size == 0 &&
      riff_number(file->data + offsetof(WavFile, riff_size), 4) !=
          (int64_t)(file->size - offsetof(WavFile, wave))) {
    uint8_t *copy = arena_copy(arena, file->data, file->size);
    memset(copy + (data.data - file->data) - sizeof(uint32_t), 0xff, sizeof(uint32_t));
    *file = (Bytes){copy, file->size};
  }
  return STATUS_OK;
}

static void close_reader(void *resource) {
  const SoundReader *reader = resource;
  if (reader->file)
    LIBRARY_CALL(reader->library, sf_close, reader->file);
}

static Status open_file(SoundReader *reader, SF_INFO *info) {
  static SF_VIRTUAL_IO memory = {
      .get_filelen = memory_size, .seek = memory_seek, .read = memory_read, .tell = memory_tell};
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // libsndfile keeps this error globally
  pthread_mutex_lock(&lock);
  reader->file = LIBRARY_CALL(reader->library, sf_open_virtual, &memory, SFM_READ, info, reader);
  Status status = reader->file ? STATUS_OK
                               : status_error("the WAV file cannot be read: %s",
                                              LIBRARY_CALL(reader->library, sf_strerror, NULL));
  pthread_mutex_unlock(&lock);
  return status;
}

Status sound_read(Arena *arena, Bytes file, Sound *sound) {
  TRY(check_data_size(arena, &file));
  SoundReader *reader = ARENA_NEW(arena, SoundReader);
  reader->bytes = file;
  TRY(library_open("libsndfile.so.1", &reader->library));
  arena_on_destroy(arena, close_reader, reader);
  SF_INFO info = {0};
  TRY(open_file(reader, &info));
  float *samples = arena_array(arena, (size_t)info.frames, info.channels * sizeof(float));
  int64_t frames =
      LIBRARY_CALL(reader->library, sf_readf_float, reader->file, samples, info.frames);
  if (frames <= 0)
    return status_error("the WAV file holds no samples");
  *sound = (Sound){samples, frames, info.channels, info.samplerate};
  return STATUS_OK;
}

#else

Status sound_read(Arena *arena, Bytes file, Sound *sound) {
  (void)arena, (void)file, (void)sound;
  return status_error("this build reads no sound; build with libsndfile");
}

#endif
