// Values that flags of both the compiler and aclrun take.
#pragma once

#include "ir/type.h"

// The position of `value` in a list such as "tf|imagenet|raw", or -1.
int choice_position(const char *choices, const char *value);

// Reads "1x3x?" or "1,3,?" as an f32 type, whose sizes the caller checks. False if it is malformed.
bool shape_parse(const char *text, Type *shape);
