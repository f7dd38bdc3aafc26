#include "support/library.h"
#include "tools/formats/image_decoders.h"

#include <png.h>
#include <setjmp.h>
#include <string.h>

#define PNG(function, ...) LIBRARY_CALL(reader->library, function, __VA_ARGS__)

typedef struct {
  void *library;
  png_structp png;
  png_infop info;
  Bytes unread;
  Status failure;
  jmp_buf escape;
} PngReader;

// libpng's callbacks can reach their data only through the library, which is not at hand there.
static _Thread_local PngReader *current_reader;

static _Noreturn void fail(png_structp png, const char *message) {
  (void)png;
  current_reader->failure = status_error("the PNG is damaged: %s", message);
  longjmp(current_reader->escape, 1);
}

static void ignore_warning(png_structp png, const char *message) {
  (void)png, (void)message;
}

static void read_bytes(png_structp png, png_bytep target, size_t size) {
  Bytes *unread = &current_reader->unread;
  if (size > unread->size)
    fail(png, "it is cut short");
  memcpy(target, unread->data, size);
  unread->data += size;
  unread->size -= size;
}

static void destroy_reader(void *resource) {
  PngReader *reader = resource;
  PNG(png_destroy_read_struct, &reader->png, &reader->info, NULL);
}

static Status read_pixels(Arena *arena, PngReader *reader, Image *image, Bytes *exif) {
  png_structp png = reader->png;
  PNG(png_set_read_fn, png, NULL, read_bytes);
  PNG(png_read_info, png, reader->info);
  int64_t width = PNG(png_get_image_width, png, reader->info);
  int64_t height = PNG(png_get_image_height, png, reader->info);
  TRY(image_check_size(width, height));
  PNG(png_set_expand, png);
  PNG(png_set_scale_16, png);
  PNG(png_set_strip_alpha, png);
  PNG(png_set_gray_to_rgb, png);
  int passes = PNG(png_set_interlace_handling, png);
  PNG(png_read_update_info, png, reader->info);

  uint8_t *pixels = image_allocate(arena, width, height, IMAGE_CHANNELS, image);
  for (int pass = 0; pass < passes; pass++)
    for (int64_t y = 0; y < height; y++)
      PNG(png_read_row, png, pixels + y * image->y_stride, NULL);
  PNG(png_read_end, png, reader->info);

  png_uint_32 exif_size = 0;
  png_bytep exif_data = NULL;
  if (PNG(png_get_eXIf_1, png, reader->info, &exif_size, &exif_data))
    *exif = (Bytes){exif_data, exif_size, false};
  return STATUS_OK;
}

Status image_decode_png(Arena *arena, Bytes file, Image *image, Bytes *exif) {
  PngReader *reader = ARENA_NEW(arena, PngReader);
  TRY(library_open("libpng16.so.16", &reader->library));
  arena_on_destroy(arena, destroy_reader, reader);
  reader->unread = file;
  current_reader = reader;
  if (setjmp(reader->escape))
    return current_reader->failure;
  reader->png = PNG(png_create_read_struct, PNG_LIBPNG_VER_STRING, NULL, fail, ignore_warning);
  reader->info = PNG(png_create_info_struct, reader->png);
  return reader->info ? read_pixels(arena, reader, image, exif) : status_out_of_memory();
}
