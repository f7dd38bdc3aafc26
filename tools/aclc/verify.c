#include "tools/aclc/verify.h"

#include "tools/aclrun/inputs.h"

Status verify_network(Arena *arena, aclc_network *network, const Settings *settings) {
  Job *job = ARENA_NEW(arena, Job);
  job->settings = settings;
  TRY(aclc_network_load(network, &job->model));
  TRY(job_open(arena, job));
  Feed *feeds = job_new_feeds(arena, job);
  if (settings->inputs.count) {
    TRY(inputs_read_all(arena, job, feeds));
    TRY(inputs_check_complete(arena, job, feeds));
  } else {
    TRY(inputs_run_random(arena, job, feeds));
    // The source may read inputs that the passes have made needless.
    TRY(inputs_fill_unread(arena, job, feeds));
  }
  int count = aclc_model_input_count(job->model);
  aclc_tensor *inputs = ARENA_ARRAY(arena, aclc_tensor, (size_t)count);
  for (int i = 0; i < count; i++)
    inputs[i] = feeds[i].tensor;
  double error = 0;
  TRY(aclc_network_verify(network, inputs, &error));
  fprintf(stderr, "%s: verified on %s; the largest relative L2 error of an output is %.2g\n",
          settings->model, aclc_session_backend(job->session), error);
  return STATUS_OK;
}
