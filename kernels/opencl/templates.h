// The OpenCL C of this folder, embedded at build time. A program is common.cl and the *_parts.cl,
// and then a template for each kernel, between the macros that runtime/opencl/plan.h defines.
#pragma once

typedef struct Template {
  const char *name, *text;
} Template;

extern const Template attention_template, common_template, compare_template, copy_template,
    elementwise_template, gather_template, lines_template, product_template, product_parts_template,
    product_sum_template, recurrent_template, recurrent_norm_template, recurrent_parts_template,
    recurrent_start_template, taps_template, tensor_product_template, tensor_weights_template,
    window_template, winograd_template;
