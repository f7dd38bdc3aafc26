// The image and sound libraries are opened when a file first needs one: linked as usual, they
// would add milliseconds to the start of every run.
#pragma once

#include "support/status.h"

#include <dlfcn.h>

// Calls a function of an open library, with the type that its header declares.
#define LIBRARY_CALL(library, function, ...)                                                       \
  ((__typeof__(&(function)))dlsym(library, #function))(__VA_ARGS__)

// The library stays open for good.
static inline MUST_USE Status library_open(const char *name, void **library) {
  *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
  return *library ? STATUS_OK : status_error("reading it needs %s: %s", name, dlerror());
}
