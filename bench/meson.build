executable('rebind', 'rebind.c', dependencies: runtime_internals)
executable('caller', 'caller.c', dependencies: file_formats)
