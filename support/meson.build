runtime_sources += files(
  'arena.c',
  'array.c',
  'map.c',
  'pool.c',
  'walk.c',
)

cold_sources += files(
  'file.c',
  'npy.c',
  'processors.c',
  'riff.c',
  'status.c',
  'suggest.c',
  'unpack.c',
)
