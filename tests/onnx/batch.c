// Compiles and runs models for batch.py, thousands of them in one process.
//
// Numbers are int64, and a blob is its size, then its bytes.
//   request  blob target, blob model, input count, tensors
//   reply    blob error; if that is empty: output count, tensors, step count, (blob op, blob
//   kernel)s tensor   blob element type, rank, dimensions, blob data
#include <aclc/compile.h>

#include <stdlib.h>
#include <string.h>

typedef struct {
  char *data;
  size_t size;
} Blob;

typedef struct {
  Blob target, source;
  int input_count;
  aclc_tensor *inputs;
  aclc_options *options;
  aclc_network *network;
  aclc_model *model;
  aclc_session *session;
} Job;

static int64_t read_number(void) {
  int64_t number;
  if (fread(&number, sizeof number, 1, stdin) != 1)
    exit(0);
  return number;
}

static Blob read_blob(void) {
  Blob blob = {.size = (size_t)read_number()};
  blob.data = calloc(blob.size + 1, 1);
  if (!blob.data || fread(blob.data, 1, blob.size, stdin) != blob.size)
    exit(1);
  return blob;
}

static aclc_tensor read_tensor(void) {
  Blob name = read_blob();
  aclc_tensor tensor = {ACLC_BOOL, (int)read_number()};
  while (tensor.dtype < ACLC_F6E3M2 && strcmp(aclc_dtype_name(tensor.dtype), name.data) != 0)
    tensor.dtype++;
  free(name.data);
  for (int axis = 0; axis < tensor.rank; axis++)
    tensor.shape[axis] = read_number();
  tensor.data = read_blob().data;
  return tensor;
}

static void write_number(int64_t number) {
  fwrite(&number, sizeof number, 1, stdout);
}

static void write_blob(const void *data, size_t size) {
  write_number((int64_t)size);
  if (size)
    fwrite(data, 1, size, stdout);
}

static void write_text(const char *text) {
  write_blob(text, strlen(text));
}

static void write_tensor(const aclc_tensor *tensor) {
  write_text(aclc_dtype_name(tensor->dtype));
  write_number(tensor->rank);
  for (int axis = 0; axis < tensor->rank; axis++)
    write_number(tensor->shape[axis]);
  write_blob(tensor->data, aclc_tensor_bytes(tensor));
}

static aclc_error *run(Job *job) {
  aclc_session_options session = {.threads = 1};
  aclc_error *error = aclc_options_create(&job->options);
  if (!error)
    error = aclc_options_set(job->options, "target", job->target.data);
  if (!error)
    error =
        aclc_network_read_memory(job->source.data, job->source.size, job->options, &job->network);
  if (!error)
    error = aclc_network_load(job->network, &job->model);
  if (!error)
    error = aclc_session_create(job->model, &session, &job->session);
  for (int i = 0; !error && i < job->input_count; i++)
    error = aclc_session_set_input(job->session, i, &job->inputs[i]);
  if (!error) // on a device, the run builds its kernels too
    aclc_session_set_time_limit(job->session, aclc_session_device(job->session) ? 900 : 20);
  return error ? error : aclc_session_run(job->session);
}

static void write_results(const Job *job) {
  write_number(aclc_model_output_count(job->model));
  for (int i = 0; i < aclc_model_output_count(job->model); i++) {
    aclc_tensor output;
    if (aclc_session_output(job->session, i, &output))
      exit(1);
    write_tensor(&output);
  }
  const aclc_step *steps;
  int count;
  if (aclc_session_steps(job->session, &steps, &count))
    exit(1);
  write_number(count);
  for (int i = 0; i < count; i++) {
    write_text(steps[i].op);
    write_text(steps[i].kernel);
  }
}

static void release(const Job *job) {
  aclc_session_free(job->session);
  aclc_model_free(job->model);
  aclc_network_free(job->network);
  aclc_options_free(job->options);
  for (int i = 0; i < job->input_count; i++)
    free((void *)job->inputs[i].data);
  free(job->inputs);
  free(job->source.data);
  free(job->target.data);
}

int main(void) {
  for (;;) {
    Job job = {read_blob()};
    job.source = read_blob();
    job.input_count = (int)read_number();
    job.inputs = calloc((size_t)job.input_count + 1, sizeof *job.inputs);
    for (int i = 0; i < job.input_count; i++)
      job.inputs[i] = read_tensor();
    aclc_error *error = run(&job);
    write_text(error ? aclc_error_message(error) : "");
    if (!error)
      write_results(&job);
    fflush(stdout);
    aclc_error_free(error);
    release(&job);
  }
}
