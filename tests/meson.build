# Criterion cannot run under an emulator, so a cross build has only the plain test programs.
criterion = dependency('criterion', required: false)
if criterion.found() and not meson.is_cross_build()
  subdir('unit')
endif
subdir('kernels')
subdir('onnx')
subdir('runtime')
subdir('tensorflow')
subdir('tflite')
subdir('fuzz')
subdir('format')
