// Feeds untrusted bytes to whichever reader takes them, and on through compiling and running.
#pragma once

#include "support/file.h"

// A SavedModel's folder, whose index of variables `fuzz_target` overwrites with each such input.
#define FUZZ_SAVED_MODEL "ACLC_FUZZ_SAVED_MODEL"

// Takes ONNX, a GraphDef, TFLite, text IR, a SavedModel's index, model.bin, .npy or a tuning file.
// Returns whether it was accepted all the way.
bool fuzz_target(Bytes input);

// Which of those it takes the input for, or NULL.
const char *fuzz_format(Bytes input);

MUST_USE Status fuzz_save(const char *path, Bytes contents);
