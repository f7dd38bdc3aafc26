/* libaclc: everything that the aclc tool does. It holds libaclrun too.
 *
 * Errors are as in <aclc/run.h>. Options may be read from any number of threads; a network is used
 * from one at a time. */
#ifndef ACLC_COMPILE_H
#define ACLC_COMPILE_H

#include "run.h"

#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Options ---- */

/* Wherever options are taken, NULL means the defaults, and they are copied. */
typedef struct aclc_options aclc_options;

ACLC_API aclc_error *aclc_options_create(aclc_options **options);
ACLC_API void aclc_options_free(aclc_options *options);

/* Takes what the tool's flag --name takes, as in ("dim", "batch=1"); "_" may stand for "-" in the
 * name. Setting a repeatable option again adds to it. `value` is NULL where it is left out. */
ACLC_API aclc_error *aclc_options_set(aclc_options *options, const char *name, const char *value);

/* Where "dump-ir" writes; by default, nowhere. */
ACLC_API void aclc_options_set_dump_stream(aclc_options *options, FILE *stream);

typedef struct aclc_option {
  const char *name;
  const char *argument; /* the form of its value; in [brackets] if it may be left out */
  const char *help;
} aclc_option;

/* These count from 0, and end with NULL. */
ACLC_API const aclc_option *aclc_option_at(int index);
ACLC_API const char *aclc_pass_name(int index);
ACLC_API const char *aclc_pass_summary(int index);

/* ---- Compiling ---- */

/* Reads a model, compiles it and writes it. */
ACLC_API aclc_error *aclc_compile(const char *model_path, const char *output_path,
                                  const aclc_options *options);

/* A model on its way through the compiler. */
typedef struct aclc_network aclc_network;

/* The format is told from the content. The error lists all that is not supported. */
ACLC_API aclc_error *aclc_network_read(const char *path, const aclc_options *options,
                                       aclc_network **network);

/* The memory must outlive the network. Such a model cannot refer to other files. */
ACLC_API aclc_error *aclc_network_read_memory(const void *data, size_t size,
                                              const aclc_options *options, aclc_network **network);

ACLC_API void aclc_network_free(aclc_network *network);

/* Sets the session's inputs to sample number `index`, and runs it once. */
typedef aclc_error *(*aclc_sample_runner)(void *context, int index, aclc_model *model,
                                          aclc_session *session);

/* With the option "precision" set to "int8", fixes the scales of activations from their ranges on
 * `count` samples. `run` is called while the network is compiled, and again if it is verified. */
ACLC_API aclc_error *aclc_network_calibrate(aclc_network *network, aclc_sample_runner run,
                                            void *context, int count);

/* The first of the following calls compiles the network. */

/* Compiles, and writes nothing. */
ACLC_API aclc_error *aclc_network_check(aclc_network *network);

/* Writes what the option "emit" asks for. "-" is standard output. A failure leaves an existing
 * file as it was. */
ACLC_API aclc_error *aclc_network_write(aclc_network *network, const char *path);

/* The same into memory, which is aligned to 64 bytes and lives as long as the network. */
ACLC_API aclc_error *aclc_network_write_memory(aclc_network *network, const void **data,
                                               size_t *size);

/* Gives a model to run, with no file in between. It may outlive the network. */
ACLC_API aclc_error *aclc_network_load(aclc_network *network, aclc_model **model);

/* Runs the graph as it was read, in the interpreter, beside the compiled model. The option "verify"
 * must be set. `inputs` has an entry for each of the model's inputs, with a dtype of 0 for one that
 * is left unset. Stores the outputs' largest relative L2 error. If that is beyond the tolerance,
 * the error names the first source tensor that departs. */
ACLC_API aclc_error *aclc_network_verify(aclc_network *network, const aclc_tensor *inputs,
                                         double *largest_error);

/* Once the network is compiled: lines that its user should see, such as one for each layer whose
 * weights do not fit the requested precision. They count from 0, end with NULL, and live as long as
 * the network. */
ACLC_API const char *aclc_network_notice(const aclc_network *network, int index);

/* ---- Building a network in C ----
 *
 * Types, constants and operations are written as in the text IR, and formatted as by printf.
 * The first failure sticks: from then on these calls do nothing and give NULL, and the call that
 * compiles the network returns it. Values belong to their network, until it is compiled. */

typedef struct aclc_value aclc_value;

#define ACLC_FORMAT(index) __attribute__((format(printf, index, (index) + 1)))

ACLC_API aclc_error *aclc_network_create(const aclc_options *options, aclc_network **network);

/* A type such as "f32[batch,224,224,3]". */
ACLC_API aclc_value *aclc_build_input(aclc_network *network, const char *name, const char *type,
                                      ...) ACLC_FORMAT(3);
ACLC_API void aclc_build_output(aclc_network *network, const char *name, aclc_value *value);

/* Constants: a copy of a tensor; a .npy file; text such as "[1, -1]" or "f32[8,3] random(1)". */
ACLC_API aclc_value *aclc_build_constant(aclc_network *network, const aclc_tensor *tensor);
ACLC_API aclc_value *aclc_build_npy(aclc_network *network, const char *path);
ACLC_API aclc_value *aclc_build_literal(aclc_network *network, const char *constant, ...)
    ACLC_FORMAT(2);

/* An operator with its attributes, such as "softmax {axis=1}". An absent operand is NULL. */
ACLC_API aclc_value *aclc_build(aclc_network *network, aclc_value *const *operands,
                                int operand_count, const char *operation, ...) ACLC_FORMAT(4);

/* The same for an operator with several results. */
ACLC_API void aclc_build_results(aclc_network *network, aclc_value **results, int result_count,
                                 aclc_value *const *operands, int operand_count,
                                 const char *operation, ...) ACLC_FORMAT(6);

/* In C, stands for both `operands` and `operand_count`. */
#define ACLC_OPERANDS(...)                                                                         \
  (aclc_value *[]){__VA_ARGS__}, (int)(sizeof((aclc_value *[]){__VA_ARGS__}) / sizeof(aclc_value *))

/* Names the nodes that follow, for messages and profiles. */
ACLC_API void aclc_build_scope(aclc_network *network, const char *name);

ACLC_API void aclc_build_metadata(aclc_network *network, const char *key, const void *value,
                                  size_t size);

/* A value's type, with -1 where it is open, and a constant's data. All zero for NULL. */
ACLC_API aclc_tensor aclc_value_tensor(const aclc_value *value);

#ifdef __cplusplus
}
#endif

#endif
