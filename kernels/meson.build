runtime_sources += files(
  'cpu/isa.c',
)

kernel_sources += files(
  'cpu/attention/panels.c',
  'cpu/attention/rows.c',
  'cpu/copy.c',
  'cpu/elementwise/activation.c',
  'cpu/elementwise/casts.c',
  'cpu/elementwise/elementwise.c',
  'cpu/lines/lines.c',
  'cpu/lines/short_norms.c',
  'cpu/matrix/dots.c',
  'cpu/matrix/matrix.c',
  'cpu/matrix/narrow.c',
  'cpu/matrix/shallow.c',
  'cpu/matrix/sparse.c',
  'cpu/matrix/strip.c',
  'cpu/matrix/typed.c',
  'cpu/matrix/unpacked.c',
  'cpu/probe.c',
  'cpu/recurrent/bytes.c',
  'cpu/recurrent/product.c',
  'cpu/recurrent/recurrent.c',
  'cpu/signal/fourier.c',
  'cpu/signal/spectrum.c',
  'cpu/window/depthwise.c',
  'cpu/window/groups.c',
  'cpu/window/taps.c',
  'cpu/winograd/lines.c',
  'cpu/winograd/narrow_transform.c',
  'cpu/winograd/product.c',
  'cpu/winograd/winograd.c',
)

subdir('opencl')

# Few x86 CPUs run the generic kernels, so there they are built for size. GCC then loses track of
# which branches set a variable; the other builds of the same sources still check that.
generic_flags = []
if host_machine.cpu_family() == 'x86_64'
  generic_flags = cold_flags + cc.get_supported_arguments('-Wno-maybe-uninitialized')
endif
instruction_sets = {'generic': generic_flags}
if host_machine.cpu_family() == 'x86_64'
  x86_flags = ['-mfma', '-mf16c', '-mprfchw']
  instruction_sets += {'avx2': ['-mavx2'] + x86_flags}
  if get_option('avx512')
    instruction_sets += {
      'avx512': ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl'] + x86_flags,
    }
  endif
elif host_machine.cpu_family() == 'aarch64'
  instruction_sets = {'neon': []}
endif

imitates_avx512 = get_option('c_args').contains('-DGENERIC_AS_AVX512')
paired_rows = files('cpu/paired/plain.c', 'cpu/paired/rows.c')
paired_sources = {
  'avx2': paired_rows + files('cpu/attention/paired.c', 'cpu/paired/paired.c'),
  'avx512': paired_rows,
  'generic': imitates_avx512 ? paired_rows : [],
}

kernel_libraries = []
foreach isa, flags : instruction_sets
  kernel_libraries += static_library(
    'kernels_' + isa,
    kernel_sources + paired_sources.get(isa, []),
    include_directories: includes,
    c_args: lean_flags + flags + [
      '-DISA_SUFFIX=' + isa,
      '-DBUILD_' + isa.to_upper(),
      # Generic kernels cannot spell out their multiply-adds, so loops that must agree would not.
      '-ffp-contract=' + (isa == 'generic' ? 'off' : 'fast'),
      '-Wno-psabi',
    ],
  )
endforeach

# 16-bit arithmetic: a library for each extension, on top of the float kernels of one set.
half_sets = {}
if host_machine.cpu_family() == 'aarch64'
  half_sets = {
    'neon_fp16': ['neon', '-march=armv8.2-a+fp16'],
    'neon_bf16': ['neon', '-march=armv8.2-a+bf16'],
  }
elif 'avx512' in instruction_sets
  half_sets = {'avx512_bf16': ['avx512', []], 'amx_bf16': ['avx512', []]}
elif imitates_avx512
  half_sets = {'avx512_bf16': ['generic', []], 'amx_bf16': ['generic', []]}
endif

foreach name, base : half_sets
  kernel_libraries += static_library(
    'half_' + name,
    name == 'amx_bf16' ? 'cpu/half/amx.c' : 'cpu/half/matrix.c',
    include_directories: includes,
    c_args: lean_flags + instruction_sets[base[0]] + [
      base[1],
      '-DISA_SUFFIX=' + base[0],
      '-DBUILD_' + base[0].to_upper(),
      '-DHALF_' + name.to_upper(),
      '-DHALF_SUFFIX=' + name,
      '-DHALF_NAME="@0@"'.format(name),
      '-ffp-contract=fast',
      '-Wno-psabi',
    ],
  )
endforeach

# The integer kernels have variants of their own. Their float operations are never fused, so that
# every CPU gives the same bytes.
integer_sets = {'generic': generic_flags + ['-DBUILD_GENERIC']}
if host_machine.cpu_family() == 'x86_64'
  avx2 = instruction_sets['avx2'] + ['-DBUILD_AVX2']
  integer_sets += {
    'avx2': avx2,
    'avx2_bytes': avx2 + ['-DBYTE_DOT', '-DBYTE_PAIRS'],
    'avx_vnni': avx2 + ['-DBYTE_DOT'],
  }
  if get_option('avx512')
    integer_sets += {'avx512_vnni': instruction_sets['avx512'] + ['-DBUILD_AVX512', '-DBYTE_DOT']}
  endif
elif host_machine.cpu_family() == 'aarch64'
  integer_sets = {
    'neon': ['-DBUILD_NEON'],
    'neon_dot': ['-DBUILD_NEON', '-DBYTE_DOT', '-march=armv8.2-a+dotprod'],
    'neon_i8mm': ['-DBUILD_NEON', '-DBYTE_DOT', '-DBYTE_MATRIX', '-march=armv8.2-a+dotprod+i8mm'],
  }
endif

# What multiplies no bytes is the same in all variants of an instruction set, and is built once.
foreach isa, flags : instruction_sets
  kernel_libraries += static_library(
    'integer_rows_' + isa,
    'cpu/integer/cell.c',
    'cpu/integer/finish.c',
    'cpu/integer/map.c',
    'cpu/integer/requantize.c',
    'cpu/integer/scaling.c',
    include_directories: includes,
    c_args: lean_flags + flags + ['-DISA_SUFFIX=' + isa, '-DBUILD_' + isa.to_upper(), '-Wno-psabi'],
  )
endforeach

foreach isa, flags : integer_sets
  vectors = isa == 'avx_vnni' ? 'avx2' : isa.split('_')[0]
  kernel_libraries += static_library(
    'integer_' + isa,
    isa == 'avx2_bytes' ? 'cpu/integer/excess.c' : [],
    isa == 'avx512_vnni' ? ['cpu/integer/amx.c', 'cpu/integer/depthwise_3x3.c'] : [],
    isa == 'avx2_bytes' ? [] : 'cpu/integer/depthwise.c',
    '-DBYTE_DOT' in flags ? [] : ['cpu/integer/transforms.c', 'cpu/integer/winograd.c'],
    'cpu/integer/gather.c',
    'cpu/integer/matrix.c',
    'cpu/integer/probe.c',
    'cpu/integer/tile.c',
    include_directories: includes,
    c_args: lean_flags + flags + [
      '-DISA_SUFFIX=' + isa,
      '-DVECTOR_SUFFIX=' + vectors,
      '-DWIDENING_SUFFIX=' + (vectors == 'avx512' ? 'avx2' : vectors),
      '-DINTEGER_ISA_NAME="@0@"'.format(isa),
      '-Wno-psabi',
    ],
  )
endforeach
