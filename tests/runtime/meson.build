# A sanitizer allocates and makes system calls of its own.
if get_option('b_sanitize') == 'none'
  executable(
    'realtime',
    'realtime.c',
    dependencies: runtime_internals,
    link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=posix_memalign,--wrap=pthread_mutex_lock',
  )
endif

executable('endurance', 'endurance.c', dependencies: runtime_internals)
