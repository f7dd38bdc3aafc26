# The installed libraries, their headers, and the files by which build systems find them.

objcopy = find_program(
  run_command(cc.cmd_array(), '-print-prog-name=objcopy', check: true).stdout().strip(),
  native: true,
)
pkgconfig = import('pkgconfig')

static_needs = ['-lprotobuf-c', '-lxxhash', '-lm', '-pthread']
libraries = {
  'aclrun': ['Runs compiled neural networks', [runtime_objects]],
  'aclc': ['Compiles and runs neural networks', [compiler_objects, runtime_objects]],
}

# Older linkers, and those for Arm, only warn of this option; older loaders do not know its result.
pack_relocations = '-Wl,-z,pack-relative-relocs'
packed_relocations = []
if cc.has_multi_link_arguments(pack_relocations, '-Wl,--fatal-warnings') and cc.compiles(
  '#include <features.h>\n_Static_assert(__GLIBC_PREREQ(2, 36), "");',
)
  packed_relocations += pack_relocations
endif

foreach name, library : libraries
  # Hidden symbols in an archive would still collide with a program's own. Linked into one object,
  # they can be made local.
  joined = custom_target(
    input: library[1],
    output: name + '-joined.o',
    command: [cc.cmd_array(), '-r', '-nostdlib', '-Wl,--whole-archive', '@INPUT@', '-o', '@OUTPUT@'],
  )
  sealed = custom_target(
    input: joined,
    output: name + '.o',
    command: [objcopy, '--localize-hidden', '@INPUT@', '@OUTPUT@'],
  )
  static_library(name, sealed, install: true)

  # A cross build's dependencies may be archives that cannot go into a shared library.
  if get_option('default_library') != 'static'
    shared = shared_library(
      name,
      link_whole: library[1],
      link_args: ['-Wl,--gc-sections', packed_relocations],
      dependencies: runtime_dependencies,
      version: meson.project_version(),
      install: true,
    )
    pkgconfig.generate(shared, name: name, description: library[0], libraries_private: static_needs)
  endif
endforeach

install_headers(files('../../include/aclc/compile.h', '../../include/aclc/run.h'), subdir: 'aclc')

# The way from the libraries to the headers is relative, so that the prefix can move.
fs = import('fs')
headers = get_option('includedir')
if fs.is_absolute(get_option('libdir'))
  headers = get_option('prefix') / headers
endif
if not fs.is_absolute(headers)
  foreach part : get_option('libdir').split('/')
    headers = '..' / headers
  endforeach
endif
cmake_values = {
  'VERSION': meson.project_version(),
  'HEADERS': headers,
  'STATIC_NEEDS': ';'.join(static_needs),
}
foreach file : ['aclc-config.cmake', 'aclc-config-version.cmake']
  configure_file(
    input: file + '.in',
    output: file,
    configuration: cmake_values,
    install_dir: get_option('libdir') / 'cmake' / 'aclc',
  )
endforeach

if meson.can_run_host_binaries()
  foreach name, tool : {'aclc': aclc, 'aclrun': aclrun}
    custom_target(
      output: name + '.1',
      command: [tool, '--help=man'],
      capture: true,
      install: true,
      install_dir: get_option('mandir') / 'man1',
    )
  endforeach
endif
