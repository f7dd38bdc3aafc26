// Roughly what one core gets through in a nanosecond. Steps estimate their time from these, and the
// pool decides from that time how many threads they deserve.
#pragma once

// Floating-point operations, of which a multiply-add is two.
#define MATRIX_FLOPS_PER_NANOSECOND 80.0
#define PAIRED_FLOPS_PER_NANOSECOND 100.0
#define CONV_FLOPS_PER_NANOSECOND 60.0
#define ATTENTION_FLOPS_PER_NANOSECOND 50.0
#define TYPED_MATRIX_FLOPS_PER_NANOSECOND 30.0
#define DEPTHWISE_FLOPS_PER_NANOSECOND 40.0

// The same on bytes.
#define INTEGER_MATRIX_OPS_PER_NANOSECOND 160.0
#define INTEGER_BOTTLENECK_OPS_PER_NANOSECOND 120.0
#define INTEGER_DEPTHWISE_RESULTS_PER_NANOSECOND 4.0

// Single passes over memory.
#define CONVERSIONS_PER_NANOSECOND 6.0
#define LOOKUPS_PER_NANOSECOND 8.0
#define STREAMED_BYTES_PER_NANOSECOND 40.0
// A copy of rows that several threads wrote, and will read. One thread would have to fetch them
// from the others' caches, so sharing pays long before the copy itself takes any time.
#define SHARED_BYTES_PER_NANOSECOND 7.0
