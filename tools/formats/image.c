#include "tools/formats/image.h"

#include <inttypes.h>
#include <string.h>

static bool is_png(Bytes file) {
  return file.size >= 4 && memcmp(file.data, "\x89PNG", 4) == 0;
}

bool image_has_magic(Bytes file) {
  return is_png(file) || (file.size >= 3 && memcmp(file.data, "\xff\xd8\xff", 3) == 0);
}

#ifdef WITH_IMAGES

#include "support/library.h"
#include "tools/formats/image_decoders.h"

#include <libexif/exif-data.h>

Status image_check_size(int64_t width, int64_t height) {
  if (width * height > IMAGE_MAX_PIXELS)
    return status_error("the image is %" PRId64 "x%" PRId64 ", but the limit is %d megapixels",
                        width, height, IMAGE_MAX_PIXELS / 1000000);
  return STATUS_OK;
}

uint8_t *image_allocate(Arena *arena, int64_t width, int64_t height, int pixel_bytes,
                        Image *image) {
  uint8_t *pixels = arena_block(arena, (size_t)(width * height * pixel_bytes));
  *image = (Image){pixels, width, height, pixel_bytes, width * pixel_bytes};
  return pixels;
}

static Status read_orientation(Arena *arena, Bytes exif, int *orientation) {
  void *library = NULL;
  TRY(library_open("libexif.so.12", &library));
  size_t size = sizeof EXIF_PREFIX + exif.size;
  uint8_t *block = arena_array(arena, size, 1);
  memcpy(block, EXIF_PREFIX, sizeof EXIF_PREFIX);
  memcpy(block + sizeof EXIF_PREFIX, exif.data, exif.size);
  ExifData *data = LIBRARY_CALL(library, exif_data_new_from_data, block, (unsigned)size);
  if (!data)
    return status_out_of_memory();
  const ExifEntry *entry =
      LIBRARY_CALL(library, exif_content_get_entry, data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2)
    *orientation = LIBRARY_CALL(library, exif_get_short, entry->data,
                                LIBRARY_CALL(library, exif_data_get_byte_order, data));
  LIBRARY_CALL(library, exif_data_unref, data);
  return STATUS_OK;
}

// EXIF's orientations 2 to 4 mirror an image; 1 plus 4 to 4 plus 4 do so after transposing it.
static void turn_upright(Image *image, int orientation) {
  if (orientation < 1 || orientation > 8)
    return;
  if (orientation > 4) {
    *image = (Image){image->origin, image->height, image->width, image->y_stride, image->x_stride};
    orientation -= 4;
  }
  if (orientation == 2 || orientation == 3) {
    image->origin += (image->width - 1) * image->x_stride;
    image->x_stride = -image->x_stride;
  }
  if (orientation == 3 || orientation == 4) {
    image->origin += (image->height - 1) * image->y_stride;
    image->y_stride = -image->y_stride;
  }
}

Status image_read(Arena *arena, Bytes file, int64_t least_side, Image *image) {
  Bytes exif = {0};
  TRY(is_png(file) ? image_decode_png(arena, file, image, &exif)
                   : image_decode_jpeg(arena, file, least_side, image, &exif));
  int orientation = 1;
  if (exif.size > 0)
    TRY(read_orientation(arena, exif, &orientation));
  turn_upright(image, orientation);
  return STATUS_OK;
}

#else

Status image_read(Arena *arena, Bytes file, int64_t least_side, Image *image) {
  (void)arena, (void)file, (void)least_side, (void)image;
  return status_error("this build reads no images; build with libpng, libjpeg and libexif");
}

#endif
