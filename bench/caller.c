// Calls a model through the C API as an application would: every call sets the inputs, runs and
// fetches the outputs. It takes the arguments of bench/peers.py after the peer's name, and answers
// as that does.
#include "support/clock.h"
#include "tools/common/median.h"
#include "tools/formats/npz.h"

#include <stdio.h>
#include <stdlib.h>

enum { FEWEST_RUNS = 3, MOST_RUNS = 100000 };
enum { MODEL = 1, INPUTS, OUTPUTS, THREADS, ARGUMENT_COUNT };

typedef struct {
  char **arguments;
  Arena *arena;
  aclc_model *model;
  aclc_session *session;
  NamedArrays inputs, outputs;
} Caller;

static Status call(Caller *caller) {
  for (int i = 0; i < caller->inputs.count; i++) {
    int index = 0;
    TRY(aclc_model_find_input(caller->model, caller->inputs.items[i].name, &index));
    TRY(aclc_session_set_input(caller->session, index, &caller->inputs.items[i].tensor));
  }
  TRY(aclc_session_run(caller->session));
  for (int i = 0; i < caller->outputs.count; i++)
    TRY(aclc_session_output(caller->session, i, &caller->outputs.items[i].tensor));
  return STATUS_OK;
}

// Prints the median, in milliseconds.
static Status time_round(Caller *caller, double seconds, double *times) {
  int count = 0;
  for (double end = clock_seconds() + seconds;
       count < FEWEST_RUNS || (count < MOST_RUNS && clock_seconds() < end); count++) {
    double start = clock_seconds();
    TRY(call(caller));
    times[count] = clock_seconds() - start;
  }
  printf("%f\n", sorted_median(times, count) * 1e3);
  return STATUS_OK;
}

static Status serve(void *context) {
  Caller *caller = context;
  Arena *arena = caller->arena = arena_create(NULL);
  aclc_session_options options = {.threads = (int)strtol(caller->arguments[THREADS], NULL, 10)};
  TRY(aclc_model_load(caller->arguments[MODEL], 0, &caller->model));
  TRY(aclc_session_create(caller->model, &options, &caller->session));
  TRY(npz_read(arena, caller->arguments[INPUTS], &caller->inputs));
  for (int i = 0; i < aclc_model_output_count(caller->model); i++)
    ARRAY_PUSH(arena, &caller->outputs, (NamedArray){aclc_model_output(caller->model, i)->name});
  TRY(call(caller));
  TRY(npz_save(arena, caller->arguments[OUTPUTS], &caller->outputs));
  puts("0");
  double *times = ARENA_ARRAY(arena, double, MOST_RUNS);
  for (char line[64]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);)
    TRY(time_round(caller, strtod(line, NULL), times));
  return STATUS_OK;
}

int main(int argc, char **argv) {
  Caller caller = {argv};
  Status status = argc == ARGUMENT_COUNT
                      ? arena_guard(serve, &caller)
                      : status_error("give a model.bin, inputs.npz, outputs.npz and threads");
  aclc_session_free(caller.session);
  aclc_model_free(caller.model);
  arena_destroy(caller.arena);
  if (!status)
    return EXIT_SUCCESS;
  fprintf(stderr, "caller: %s\n", status_message(status));
  status_free(status);
  return EXIT_FAILURE;
}
