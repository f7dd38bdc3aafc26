/* libaclrun: load a model.bin and run it.
 *
 * A function that can fail returns NULL on success, or an error that the caller frees. The library
 * never prints and never aborts. A model and a pool may be used from any number of threads; a
 * session from one at a time. */
#ifndef ACLC_RUN_H
#define ACLC_RUN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ACLC_API __attribute__((visibility("default")))

ACLC_API const char *aclc_version(void);

/* ---- Errors ---- */

typedef struct aclc_error aclc_error;

/* Names the cause; several causes stand on a line each. */
ACLC_API const char *aclc_error_message(const aclc_error *error);
ACLC_API void aclc_error_free(aclc_error *error);

/* ---- Tensors ---- */

#define ACLC_MAX_RANK 10

/* Types narrower than 8 bits take a byte for each element. */
typedef enum aclc_dtype {
  ACLC_BOOL = 1,
  ACLC_I2,
  ACLC_I4,
  ACLC_I8,
  ACLC_I16,
  ACLC_I32,
  ACLC_I64,
  ACLC_U2,
  ACLC_U4,
  ACLC_U8,
  ACLC_U16,
  ACLC_U32,
  ACLC_U64,
  ACLC_F4E2M1,
  ACLC_F8E4M3FN,
  ACLC_F8E4M3FNUZ,
  ACLC_F8E5M2,
  ACLC_F8E5M2FNUZ,
  ACLC_F8E8M0,
  ACLC_F16,
  ACLC_BF16,
  ACLC_F32,
  ACLC_F64,
  ACLC_C64,
  ACLC_C128,
  ACLC_F6E2M3,
  ACLC_F6E3M2
} aclc_dtype;

/* Such as "f32". */
ACLC_API const char *aclc_dtype_name(aclc_dtype dtype);
ACLC_API size_t aclc_dtype_size(aclc_dtype dtype);

/* Dense and row-major, with `data` aligned for its element type. */
typedef struct aclc_tensor {
  aclc_dtype dtype;
  int rank;
  int64_t shape[ACLC_MAX_RANK];
  const void *data;
} aclc_tensor;

ACLC_API size_t aclc_tensor_bytes(const aclc_tensor *tensor);

/* ---- Models ---- */

typedef struct aclc_model aclc_model;

/* Flags for loading. */
enum { ACLC_LOAD_NO_CHECKSUM = 1 };

/* Maps the file. Replace it by renaming, as aclc does, and never by writing into it. */
ACLC_API aclc_error *aclc_model_load(const char *path, unsigned flags, aclc_model **model);

/* Uses the memory in place if it is aligned to 64 bytes, so it must outlive the model. */
ACLC_API aclc_error *aclc_model_load_memory(const void *data, size_t size, unsigned flags,
                                            aclc_model **model);

/* Free its sessions first. */
ACLC_API void aclc_model_free(aclc_model *model);

/* An input or output. */
typedef struct aclc_port {
  const char *name;
  aclc_dtype dtype;
  int rank;                             /* -1 if any rank goes */
  int64_t shape[ACLC_MAX_RANK];         /* -1 where open */
  const char *dim_names[ACLC_MAX_RANK]; /* of open dimensions; may be NULL */
  double scale;                         /* of a quantised port, otherwise 0 */
  int64_t zero_point;
  bool optional;    /* an input that need not be set */
  bool has_default; /* an input whose value the model holds, unless it is set */
  bool state;       /* carried from one run to the next */
} aclc_port;

ACLC_API int aclc_model_input_count(const aclc_model *model);
ACLC_API int aclc_model_output_count(const aclc_model *model);

/* NULL for an index out of range. Valid as long as the model. */
ACLC_API const aclc_port *aclc_model_input(const aclc_model *model, int index);
ACLC_API const aclc_port *aclc_model_output(const aclc_model *model, int index);

/* The error for an unknown name lists the known ones. */
ACLC_API aclc_error *aclc_model_find_input(const aclc_model *model, const char *name, int *index);
ACLC_API aclc_error *aclc_model_find_output(const aclc_model *model, const char *name, int *index);

/* The source model's metadata. Keys count from 0, and end with NULL. A value is NULL if absent, and
 * is followed by a zero byte; `size` may be NULL. */
ACLC_API const char *aclc_model_metadata_key(const aclc_model *model, int index);
ACLC_API const char *aclc_model_metadata(const aclc_model *model, const char *key, size_t *size);

ACLC_API int aclc_model_format_version(const aclc_model *model);

/* ---- Threads ---- */

typedef struct aclc_pool aclc_pool;

/* Threads for sessions to share. 0 means the CPUs that this process may use. */
ACLC_API aclc_error *aclc_pool_create(int threads, aclc_pool **pool);
/* Free its sessions first. */
ACLC_API void aclc_pool_free(aclc_pool *pool);

/* ---- OpenCL devices ---- */

typedef struct aclc_device {
  char name[128], platform[128], driver[128];
  bool is_gpu;
  int compute_units;
  uint64_t memory; /* bytes */
} aclc_device;

/* Stores how many devices there are, and describes the first `capacity`. GPUs come first, and
 * device 0 is the default. With no driver there are none. */
ACLC_API aclc_error *aclc_list_devices(aclc_device *devices, int capacity, int *count);

/* ---- Sessions ---- */

typedef struct aclc_session aclc_session;

/* Zero it for the defaults. */
typedef struct aclc_session_options {
  int threads;     /* 0: the CPUs that this process may use; 1: the caller's thread alone */
  aclc_pool *pool; /* used instead of threads of the session's own */
  bool interpret;  /* run in the reference interpreter */
  bool profile;    /* time every step */
  /* For a model compiled for OpenCL: */
  const char *device; /* its number, or a part of its name or platform; NULL for the default */
  const char *tuning; /* a file from `aclc_session_save_tuning`, which is only read; or NULL */
} aclc_session_options;

/* `options` may be NULL. */
ACLC_API aclc_error *aclc_session_create(const aclc_model *model,
                                         const aclc_session_options *options,
                                         aclc_session **session);
ACLC_API void aclc_session_free(aclc_session *session);

/* The data is not copied: every later run reads it, until the input is set again.
 * It may be an output of the last run. NULL unsets the input. */
ACLC_API aclc_error *aclc_session_set_input(aclc_session *session, int index,
                                            const aclc_tensor *tensor);

/* Has later runs write an output into the caller's memory, which must not overlap an input.
 * A run fails if the output does not fit. NULL goes back to the session's own memory. */
ACLC_API aclc_error *aclc_session_set_output_buffer(aclc_session *session, int index, void *buffer,
                                                    size_t capacity);

/* Instead of one buffer, asks for an output's memory once in each run, when its size is known. The
 * function returns memory aligned for the output's type, or NULL to fail the run. */
typedef void *(*aclc_allocator)(void *context, size_t bytes);
ACLC_API aclc_error *aclc_session_set_output_allocator(aclc_session *session, int index,
                                                       aclc_allocator allocate, void *context);

ACLC_API aclc_error *aclc_session_run(aclc_session *session);

/* An output of the last run, valid until the next one. */
ACLC_API aclc_error *aclc_session_output(const aclc_session *session, int index,
                                         aclc_tensor *tensor);

/* Does everything that a first run would do for inputs of the shapes now set: binds the model, and
 * allocates and touches its memory. Inputs not yet set are taken as zeros, if their shapes are
 * fixed. State is left as it was. From then on, while shapes stay the same, a run on one thread
 * makes no allocation, takes no lock and makes no system call. */
ACLC_API aclc_error *aclc_session_prepare(aclc_session *session);

/* Makes the run in progress, or else the next, fail at its next step. Any thread may call this. */
ACLC_API void aclc_session_cancel(aclc_session *session);

/* Makes each run fail at the first step that would start after `seconds`. 0 means no limit. */
ACLC_API void aclc_session_set_time_limit(aclc_session *session, double seconds);

/* State starts as zeros, or as the model says, with 1 for an open dimension. Setting a state input
 * copies the tensor into the state. A failed run leaves the state as it was. */
ACLC_API void aclc_session_reset_state(aclc_session *session);

/* Stores the size of the state, and writes the state if that is at most `capacity`. */
ACLC_API aclc_error *aclc_session_save_state(aclc_session *session, void *buffer, size_t capacity,
                                             size_t *size);

/* Takes what a session of the same model saved. */
ACLC_API aclc_error *aclc_session_restore_state(aclc_session *session, const void *data,
                                                size_t size);

/* What really runs: "avx512", "avx2", "neon", "generic", "opencl" or "interp". */
ACLC_API const char *aclc_session_backend(const aclc_session *session);
ACLC_API int aclc_session_threads(const aclc_session *session);

/* NULL unless the back end is "opencl". */
ACLC_API const aclc_device *aclc_session_device(const aclc_session *session);

/* NULL, or a sentence for the user: why a model for OpenCL runs on the CPU, or why its tuning file
 * is not applied. */
ACLC_API const char *aclc_session_notice(const aclc_session *session);

/* The working memory that the runs so far have needed, weights aside. */
ACLC_API size_t aclc_session_memory(const aclc_session *session);
/* What the session holds on its OpenCL device, weights included. */
ACLC_API size_t aclc_session_device_memory(const aclc_session *session);

/* ---- Tuning for an OpenCL device ---- */

typedef void (*aclc_progress)(void *context, int done, int total);

typedef struct aclc_tuning_report {
  int tuned;    /* the steps for which the session's tuning had no entry, equal ones counted once */
  int rejected; /* candidates that were left out because their results differed */
} aclc_tuning_report;

/* As `aclc_session_prepare`, but also times the ways to do each step, and takes the fastest. Set
 * typical inputs first: each candidate's result is checked on them. `progress` and `report` may be
 * NULL. */
ACLC_API aclc_error *aclc_session_tune(aclc_session *session, aclc_progress progress, void *context,
                                       aclc_tuning_report *report);

/* Writes all that the session's tuning file held, also for other devices, and all that was tuned
 * since. `with_programs` adds the programs built so far, so that they need no compiler or cache. */
ACLC_API aclc_error *aclc_session_save_tuning(aclc_session *session, const char *path,
                                              bool with_programs);

/* ---- Steps and profiles ---- */

typedef struct aclc_step {
  const char *name;   /* the source node's */
  const char *op;     /* the IR operator */
  const char *kernel; /* "interp" where the interpreter runs it */
  const char *detail; /* its variant, and the types of its operands and results */
  double flops;       /* the operations of one call, where they are counted */
  double bytes;       /* the size of its operands and results */
  int64_t calls;      /* this and the times are kept by a session that profiles */
  double total_ms, min_ms;
  double start_ms; /* of its last call, from the start of that run */
  double last_ms;
} aclc_step;

/* The steps as last bound, in order. Valid until the next call on the session. */
ACLC_API aclc_error *aclc_session_steps(aclc_session *session, const aclc_step **steps, int *count);

#ifdef __cplusplus
}
#endif

#endif
