#include "tools/aclrun/inputs.h"
#include "tools/common/command.h"

#include "ir/tensor.h"
#include "support/numbers.h"

#include <errno.h>
#include <string.h>

// The sizes to try for open dimensions, in order: as a length, and as the side of an image.
static const struct {
  int64_t length, side;
} trial_sizes[] = {{128, 224}, {512, 256}, {16000, 64}, {1, 1}};

// The open dimensions of one input multiply to at most this; the leading ones give way.
#define MOST_CHOSEN_CELLS (1 << 20)

typedef struct {
  int size;
  bool first_input_only; // the other inputs' open dimensions are 1, as a state's batch is
} Trial;

static bool name_contains(const char *name, const char *const *words) {
  for (; name && *words; words++)
    if (strcasestr(name, *words))
      return true;
  return false;
}

static bool is_batch(const aclc_port *port, int axis) {
  static const char *const batches[] = {"batch", NULL};
  static const char *const lengths[] = {"seq", "time", "len", "step", "frame", "sample", NULL};
  const char *name = port->dim_names[axis];
  return name_contains(name, batches) ||
         (axis == 0 && port->rank > 1 && !name_contains(name, lengths));
}

static bool is_channels(const aclc_port *port, int axis) {
  static const char *const channels[] = {"channel", NULL};
  return name_contains(port->dim_names[axis], channels);
}

static int64_t trial_size(const aclc_port *port, int axis, int size) {
  if (is_batch(port, axis))
    return 1;
  if (is_channels(port, axis))
    return port->rank == 4 ? 3 : 1;
  int64_t dim = port->rank == 4 ? trial_sizes[size].side : trial_sizes[size].length;
  return port->rank > 4 ? min_int(dim, 32) : dim;
}

// The size of the dimension called `name` in the inputs made so far, or -1.
static int64_t size_by_name(const Job *job, const Feed *feeds, const char *name) {
  for (int i = 0; name && i < aclc_model_input_count(job->model); i++) {
    const aclc_port *port = aclc_model_input(job->model, i);
    for (int axis = 0; axis < port->rank && axis < feeds[i].tensor.rank; axis++)
      if (port->shape[axis] < 0 && port->dim_names[axis] && !strcmp(port->dim_names[axis], name))
        return feeds[i].tensor.shape[axis];
  }
  return -1;
}

static Status choose_shape(const Job *job, Feed *feeds, int input, int size, bool *open) {
  const aclc_port *port = aclc_model_input(job->model, input);
  if (port->rank < 0)
    return status_error("input \"%s\" may have any rank; give it a shape with --shape", port->name);
  aclc_tensor tensor = {.dtype = port->dtype, .rank = port->rank};
  int64_t chosen = 1;
  for (int axis = port->rank - 1; axis >= 0; axis--) {
    int64_t *dim = &tensor.shape[axis];
    *dim = port->shape[axis];
    if (*dim < 0)
      *dim = size_by_name(job, feeds, port->dim_names[axis]);
    if (*dim >= 0)
      continue;
    *open = true;
    *dim = trial_size(port, axis, size);
    if (chosen * *dim > MOST_CHOSEN_CELLS)
      *dim = 1;
    chosen *= *dim;
  }
  feeds[input].tensor = tensor;
  return STATUS_OK;
}

// Wide integers are indices, lengths and masks more often than not, so they are 0 or 1.
static Status fill(Arena *arena, aclc_tensor *array, uint64_t seed) {
  Tensor tensor = {.type = array_type(array)};
  TRY(type_check(&tensor.type));
  tensor.data = array_allocate(arena, array);
  DType dtype = tensor.type.dtype;
  if (dtype_class(dtype) == CLASS_NONE)
    memset(tensor.data, 0, aclc_tensor_bytes(array));
  else if (dtype_is_float(dtype))
    tensor_fill_random(&tensor, seed, -1, 1);
  else if (dtype_bits(dtype) <= 16)
    tensor_fill_random(&tensor, seed, (double)dtype_lowest(dtype),
                       (double)dtype_highest(dtype) + 1);
  else
    tensor_fill_random(&tensor, seed, array_count(array) == 1, 2);
  return STATUS_OK;
}

static Status make_inputs(Arena *arena, const Job *job, Trial trial, Feed *feeds, bool *open) {
  int count = aclc_model_input_count(job->model);
  for (int i = 0; i < count; i++) {
    const aclc_tensor *asked = NULL;
    TRY(job_asked_shape(job, i, &asked));
    feeds[i].tensor = asked ? *asked : (aclc_tensor){0};
    if (asked)
      feeds[i].tensor.dtype = aclc_model_input(job->model, i)->dtype;
  }
  for (int i = 0; i < count; i++) {
    int size = trial.first_input_only && *open ? COUNT_OF(trial_sizes) - 1 : trial.size;
    if (!feeds[i].tensor.dtype && port_is_required(aclc_model_input(job->model, i)))
      TRY(choose_shape(job, feeds, i, size, open));
    if (feeds[i].tensor.dtype)
      TRY(fill(arena, &feeds[i].tensor, (uint64_t)i + 1));
  }
  return STATUS_OK;
}

static void announce(const Job *job, const Feed *feeds) {
  const char *before = ": no -i, so running on seeded random inputs: ";
  for (int i = 0; i < aclc_model_input_count(job->model); i++)
    if (feeds[i].tensor.dtype) {
      Type type = array_type(&feeds[i].tensor);
      print_plain(stderr, "%s%s%s %s", *before == ':' ? program_invocation_short_name : "", before,
                  aclc_model_input(job->model, i)->name, type_text(&type).text);
      before = ", ";
    }
  if (*before == ',')
    fputc('\n', stderr);
}

Status inputs_run_random(Arena *arena, Job *job, Feed *feeds) {
  Status first_failure = STATUS_OK;
  for (int attempt = 0; attempt < 2 * COUNT_OF(trial_sizes); attempt++) {
    bool open = false;
    Status unmade = make_inputs(arena, job, (Trial){attempt / 2, attempt % 2}, feeds, &open);
    if (unmade)
      return status_join(first_failure, unmade);
    Status status = job_run(job, feeds);
    if (!status || !open) {
      status_free(first_failure);
      if (!job->settings->info)
        announce(job, feeds);
      return status;
    }
    if (first_failure)
      status_free(status);
    else
      first_failure = status;
  }
  return status_join(first_failure,
                     status_error("no size that was tried suits the open dimensions of the random "
                                  "inputs; give --shape NAME=1x3x224x224, or real inputs with -i"));
}

Status inputs_fill_unread(Arena *arena, const Job *job, Feed *feeds) {
  for (int i = 0; i < aclc_model_input_count(job->model); i++) {
    const aclc_port *port = aclc_model_input(job->model, i);
    if (feeds[i].tensor.dtype || port->state || port->has_default || port->rank < 0)
      continue;
    TRY(choose_shape(job, feeds, i, 0, &(bool){false}));
    TRY(fill(arena, &feeds[i].tensor, (uint64_t)i + 1));
  }
  return STATUS_OK;
}
