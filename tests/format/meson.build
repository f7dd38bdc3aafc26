executable('stored_names', 'stored_names.c', dependencies: runtime_internals)
