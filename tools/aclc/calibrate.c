#include "tools/aclc/calibrate.h"

#include "tools/aclrun/folder.h"
#include "tools/aclrun/inputs.h"
#include "tools/common/progress.h"

#include <math.h>
#include <sys/stat.h>

typedef struct {
  Arena *arena;
  const Settings *settings;
  Paths paths;
  Progress progress;
} Files;

static Status check_values(Arena *arena, const aclc_port *port, const aclc_tensor *array) {
  int64_t count = array_count(array);
  if (count == 0)
    return status_error("%s is empty", input_description(arena, port));
  for (int64_t i = 0; i < count; i++)
    if (!isfinite(array_get(array, i)))
      return status_error("%s holds a value that is not finite", input_description(arena, port));
  return STATUS_OK;
}

static Status check_and_run(Arena *arena, Job *job, const Feed *feeds) {
  TRY(inputs_check_complete(arena, job, feeds));
  for (int i = 0; i < aclc_model_input_count(job->model); i++)
    if (feeds[i].tensor.dtype)
      TRY(check_values(arena, aclc_model_input(job->model, i), &feeds[i].tensor));
  return job_run(job, feeds);
}

static aclc_error *run_file(void *context, int index, aclc_model *model, aclc_session *session) {
  Files *files = context;
  if (index == 0)
    files->progress = progress_start("samples", files->paths.count);
  const char *path = files->paths.items[index];
  Arena *arena = arena_create(files->arena);
  Job job = {files->settings, model, session};
  Feed *feeds = job_new_feeds(arena, &job);
  Status status = inputs_read_file(arena, &job, NULL, path, feeds);
  status = status ? status : status_wrap(check_and_run(arena, &job, feeds), "%s", path);
  arena_destroy(arena);
  progress_update(&files->progress, index + 1);
  if (status || index + 1 == files->paths.count)
    progress_clear(&files->progress);
  return status_wrap(status, "--calibrate");
}

Status calibrate_network(Arena *arena, aclc_network *network, const Settings *settings,
                         const char *path) {
  Files *files = ARENA_NEW(arena, Files);
  *files = (Files){arena, settings};
  struct stat info;
  if (stat(path, &info) == 0 && S_ISDIR(info.st_mode))
    TRY(status_wrap(list_folder(arena, path, &files->paths), "--calibrate"));
  else
    ARRAY_PUSH(arena, &files->paths, path);
  return aclc_network_calibrate(network, run_file, files, files->paths.count);
}
