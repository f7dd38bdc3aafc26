// Makes a module something that runs, without a file in between.
#pragma once

#include "ir/module.h"

#include <aclc/run.h>

// The caller frees the model.
MUST_USE Status load_module(const Module *module, aclc_model **model);

// These load a model that lives until `arena` is destroyed.
MUST_USE Status load_bytes_in(Arena *arena, Bytes contents, aclc_model **model);
MUST_USE Status load_module_in(Arena *arena, const Module *module, aclc_model **model);

// A session that lives until `arena` is destroyed. The model must outlive it.
MUST_USE Status session_create_in(Arena *arena, const aclc_model *model,
                                  const aclc_session_options *options, aclc_session **session);
