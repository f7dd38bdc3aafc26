#include "support/library.h"
#include "support/numbers.h"
#include "tools/formats/image_decoders.h"

#include <jpeglib.h>
#include <setjmp.h>
#include <string.h>

// Its message numbers depend on the configuration that jpeglib.h brings.
#include <jerror.h>

#define JPEG(function, ...) LIBRARY_CALL(reader->library, function, __VA_ARGS__)

#if JPEG_LIB_VERSION >= 70
#define ABI_VERSION (JPEG_LIB_VERSION / 10)
#else
#define ABI_VERSION JPEG_LIB_VERSION
#endif

enum { EXIF_MARKER = JPEG_APP0 + 1, SMALLEST_SCALE = 8, INK_CHANNELS = 4 };

typedef struct {
  struct jpeg_decompress_struct jpeg; // first, so that callbacks can find the rest
  struct jpeg_error_mgr errors;
  void *library;
  Status failure;
  jmp_buf escape;
} JpegReader;

static _Noreturn void fail(j_common_ptr jpeg) {
  JpegReader *reader = (JpegReader *)jpeg;
  char message[JMSG_LENGTH_MAX];
  jpeg->err->format_message(jpeg, message);
  reader->failure = status_error("the JPEG cannot be read: %s", message);
  longjmp(reader->escape, 1);
}

// After most warnings libjpeg makes up the missing pixels. Cameras cause the others routinely.
static void judge_message(j_common_ptr jpeg, int level) {
  int code = jpeg->err->msg_code;
  if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
      code != JWRN_NOT_SEQUENTIAL)
    fail(jpeg);
}

static void destroy_reader(void *resource) {
  JpegReader *reader = resource;
  JPEG(jpeg_destroy_decompress, &reader->jpeg);
}

static Bytes find_exif(Arena *arena, jpeg_saved_marker_ptr marker) {
  for (; marker; marker = marker->next)
    if (marker->data_length > sizeof EXIF_PREFIX &&
        memcmp(marker->data, EXIF_PREFIX, sizeof EXIF_PREFIX) == 0) {
      size_t size = marker->data_length - sizeof EXIF_PREFIX;
      return (Bytes){arena_copy(arena, marker->data + sizeof EXIF_PREFIX, size), size, false};
    }
  return (Bytes){0};
}

// JPEG files hold CMYK inverted, as Adobe's programs write it.
static void inks_to_rgb(uint8_t *pixels, int64_t count) {
  for (uint8_t *pixel = pixels; count > 0; count--, pixel += INK_CHANNELS)
    for (int channel = 0; channel < IMAGE_CHANNELS; channel++)
      pixel[channel] = (uint8_t)((pixel[channel] * pixel[INK_CHANNELS - 1] + 127) / 255);
}

static Status read_pixels(Arena *arena, JpegReader *reader, int64_t least_side, Image *image,
                          Bytes *exif) {
  j_decompress_ptr jpeg = &reader->jpeg;
  JPEG(jpeg_save_markers, jpeg, EXIF_MARKER, UINT16_MAX);
  JPEG(jpeg_read_header, jpeg, TRUE);
  TRY(image_check_size(jpeg->image_width, jpeg->image_height));
  *exif = find_exif(arena, jpeg->marker_list);

  int64_t side = min_int(jpeg->image_width, jpeg->image_height);
  jpeg->scale_num = jpeg->scale_denom = 1;
  while (least_side > 0 && jpeg->scale_denom < SMALLEST_SCALE &&
         side >= 2 * least_side * jpeg->scale_denom)
    jpeg->scale_denom *= 2;
  bool inks = jpeg->num_components == INK_CHANNELS;
  jpeg->out_color_space = inks ? JCS_CMYK : JCS_RGB;
  JPEG(jpeg_start_decompress, jpeg);

  uint8_t *pixels = image_allocate(arena, jpeg->output_width, jpeg->output_height,
                                   jpeg->output_components, image);
  while (jpeg->output_scanline < jpeg->output_height) {
    JSAMPROW row = pixels + jpeg->output_scanline * image->y_stride;
    JPEG(jpeg_read_scanlines, jpeg, &row, 1);
  }
  if (inks)
    inks_to_rgb(pixels, image->width * image->height);
  return STATUS_OK;
}

Status image_decode_jpeg(Arena *arena, Bytes file, int64_t least_side, Image *image, Bytes *exif) {
  JpegReader *volatile reader = ARENA_NEW(arena, JpegReader);
  TRY(library_open(arena_format(arena, "libjpeg.so.%d", ABI_VERSION), &reader->library));
  arena_on_destroy(arena, destroy_reader, reader);
  reader->jpeg.err = JPEG(jpeg_std_error, &reader->errors);
  reader->errors.error_exit = fail;
  reader->errors.emit_message = judge_message;
  if (setjmp(reader->escape))
    return reader->failure;
  JPEG(jpeg_CreateDecompress, &reader->jpeg, JPEG_LIB_VERSION, sizeof reader->jpeg);
  JPEG(jpeg_mem_src, &reader->jpeg, file.data, file.size);
  return read_pixels(arena, reader, least_side, image, exif);
}
