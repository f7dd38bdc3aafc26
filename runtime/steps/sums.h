// The limit on sums that are taken term by term in f32.
#pragma once

// Like terms round alike, so such a sum can be off by 1.2e-8 times their number. A step takes a
// longer one in parts, or leaves it to one that does.
#define LONGEST_PLAIN_SUM 4096
