// Image files that a model decodes itself. Leptonica reads exactly the formats that ONNX lists.
#include "interp/evaluate.h"
#include "support/library.h"

#include <pthread.h>

// Its interface is declared here, so that building needs nothing of it.
// NOLINTBEGIN(readability-identifier-naming)
typedef struct Pix Pix;
int findFileFormatBuffer(const uint8_t *bytes, int *format);
Pix *pixReadMem(const uint8_t *bytes, size_t size);
Pix *pixConvertTo32(Pix *image);
int pixGetDimensions(const Pix *image, int *width, int *height, int *depth);
uint32_t *pixGetData(Pix *image);
void pixDestroy(Pix **image);
int setMsgSeverity(int least);
// NOLINTEND(readability-identifier-naming)
enum { BMP = 1, JPEG = 2, PNG = 3, TIFF = 4, PNM = 11, JPEG_2000 = 14, WEBP = 15 };
#define SIGNATURE_SIZE 12
#define NO_MESSAGES 6
#define CHANNELS 3

static void *leptonica;

// Release 1.83 renamed the library.
static void load(void) {
  Status status = library_open("libleptonica.so.6", &leptonica);
  if (status)
    status_free(library_open("liblept.so.5", &leptonica));
  status_free(status);
  if (leptonica)
    LIBRARY_CALL(leptonica, setMsgSeverity, NO_MESSAGES);
}

static bool has_listed_format(const Tensor *file) {
  int format = 0;
  if (tensor_count(file) >= SIGNATURE_SIZE)
    LIBRARY_CALL(leptonica, findFileFormatBuffer, file->data, &format);
  return (format >= BMP && format <= TIFF) || format == PNM || format == JPEG_2000 ||
         format == WEBP;
}

// A word for each pixel, with red in its top byte. NULL if the file cannot be decoded.
static Pix *decode(const Tensor *file) {
  Pix *stored = has_listed_format(file)
                    ? LIBRARY_CALL(leptonica, pixReadMem, file->data, (size_t)tensor_count(file))
                    : NULL;
  Pix *words = stored ? LIBRARY_CALL(leptonica, pixConvertTo32, stored) : NULL;
  LIBRARY_CALL(leptonica, pixDestroy, &stored);
  return words;
}

Status evaluate_decode_image(Evaluation *evaluation) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
  if (!leptonica)
    return status_error("decoding images needs the Leptonica library (libleptonica.so.6 or "
                        "liblept.so.5), which is not installed");
  Pix *image = decode(evaluation->operands[0]);
  int width = 0;
  int height = 0;
  const uint32_t *words = NULL;
  if (image) {
    LIBRARY_CALL(leptonica, pixGetDimensions, image, &width, &height, NULL);
    words = LIBRARY_CALL(leptonica, pixGetData, image);
  }
  Type type = TYPE_OF(DTYPE_U8, height, width, CHANNELS);
  evaluation->results[0] = tensor_create(evaluation->heap, &type);
  uint8_t *target = evaluation->results[0]->data;
  for (int64_t pixel = 0; pixel < (int64_t)height * width; pixel++)
    for (int channel = 0; channel < CHANNELS; channel++)
      *target++ = (uint8_t)(words[pixel] >> 8 * (CHANNELS - channel));
  LIBRARY_CALL(leptonica, pixDestroy, &image);
  return STATUS_OK;
}
