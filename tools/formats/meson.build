format_sources = files('arrays.c', 'image.c', 'image_resample.c', 'npz.c', 'sound.c', 'tensor_proto.c')
format_arguments = []
format_dependencies = [compiler_internals, dependency('minizip'), dependency('zlib')]

# Only the headers of these libraries are needed: support/library.h opens them when a file calls for it.
has_images = true
foreach header : ['png.h', 'jpeglib.h', 'libexif/exif-data.h']
  found = cc.check_header(header, prefix: '#include <stdio.h>', required: get_option('images'))
  has_images = has_images and found
endforeach
if has_images
  format_sources += files('image_jpeg.c', 'image_png.c')
  format_arguments += '-DWITH_IMAGES'
endif
if cc.check_header('sndfile.h', required: get_option('sound'))
  format_arguments += '-DWITH_SOUND'
endif
format_dependencies += cc.find_library('dl', required: false)

file_formats = declare_dependency(
  link_with: static_library(
    'formats',
    format_sources,
    onnx_parser[1],
    c_args: format_arguments,
    dependencies: format_dependencies,
  ),
  dependencies: format_dependencies,
)
