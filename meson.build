project(
  'aclc',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'buildtype=release', 'optimization=2', 'warning_level=2'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DACLC_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow',
  '-Wvla',
  '-Wmissing-prototypes',
  '-Wno-missing-field-initializers',
  '-fvisibility=hidden',
  '-ffp-contract=off',
  '-fno-math-errno',
  language: 'c',
)
if not get_option('avx512')
  add_project_arguments('-DWITHOUT_AVX512', language: 'c')
endif

# libaclrun is kept small. With -g, debuggers still get unwind tables, in .debug_frame.
lean_flags = ['-ffunction-sections', '-fdata-sections']
cold_flags = []
step_flags = []
if get_option('optimization') in ['2', '3']
  lean_flags += ['-fno-asynchronous-unwind-tables', '-fno-unwind-tables']
  # For size alone, x86 would copy every struct with a string instruction that is slow to start.
  cold_flags += ['-Os', cc.get_supported_arguments('-mstringop-strategy=libcall')]
  # Around the kernels, code is optimised for speed but not padded or duplicated.
  step_flags += cc.get_supported_arguments(
    '-fno-align-functions',
    '-fno-align-jumps',
    '-freorder-blocks-algorithm=simple',
  )
endif

includes = include_directories('.', 'include')

protoc = find_program('protoc-c', native: true)
runtime_dependencies = [
  cc.find_library('m'),
  dependency('threads'),
  cc.find_library('dl', required: false),
  dependency('libprotobuf-c'),
  dependency('libxxhash'),
]

# Each folder adds to these. libaclrun is the runtime's sources; libaclc is both.
runtime_sources = []
cold_sources = [] # the runtime's that have no loops over tensors
compiler_sources = []
kernel_sources = [] # built once for each instruction set

subdir('support')
subdir('ir')
subdir('interp')
subdir('kernels')
subdir('runtime')
subdir('frontend')
subdir('passes')
subdir('codegen')

cold_objects = static_library(
  'cold',
  cold_sources,
  c_args: lean_flags + cold_flags,
  include_directories: includes,
  dependencies: runtime_dependencies,
)
runtime_objects = static_library(
  'runtime',
  runtime_sources,
  c_args: lean_flags + step_flags,
  include_directories: includes,
  dependencies: runtime_dependencies,
  link_whole: [cold_objects, kernel_libraries],
)
compiler_objects = static_library(
  'compiler',
  compiler_sources,
  include_directories: includes,
  dependencies: runtime_dependencies,
)
runtime_internals = declare_dependency(
  link_with: runtime_objects,
  include_directories: includes,
  dependencies: runtime_dependencies,
)
compiler_internals = declare_dependency(
  link_with: compiler_objects,
  dependencies: runtime_internals,
)

subdir('tools')
subdir('examples')
subdir('scripts/packaging')
subdir('bench')
if get_option('python') != ''
  subdir('python/aclc')
endif
if get_option('tests')
  subdir('tests')
endif
