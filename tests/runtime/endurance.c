// Runs a model as a service would: many sessions on one pool, with changing shapes. It fails if a
// result ever differs by a bit from that of one thread, and prints by how many bytes the heap grew
// after the first half of the runs. The model has one f32 input, whose open sizes go from 1 to
// SIZES.
//
//   endurance MODEL.bin SESSIONS RUNS SIZES
#include "aclc/run.h"
#include "support/checksum.h"

#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { POOL_THREADS = 3, MOST_SESSIONS = 64, MOST_SIZES = 1024, MOST_ELEMENTS = 1 << 20 };

static aclc_model *model;
static aclc_pool *pool;
static long runs, sizes;
static float elements[MOST_ELEMENTS];
static uint64_t expected[MOST_SIZES];
static pthread_barrier_t meeting;

static void fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(aclc_error *error) {
  if (error)
    fail(aclc_error_message(error));
}

// Returns a checksum of the first output.
static uint64_t run_at(aclc_session *session, long size) {
  const aclc_port *port = aclc_model_input(model, 0);
  aclc_tensor tensor = {port->dtype, port->rank, .data = elements};
  for (int axis = 0; axis < port->rank; axis++)
    tensor.shape[axis] = port->shape[axis] < 0 ? 1 + size : port->shape[axis];
  if (aclc_tensor_bytes(&tensor) > sizeof elements)
    fail("the input is too large");
  check(aclc_session_set_input(session, 0, &tensor));
  check(aclc_session_run(session));
  check(aclc_session_output(session, 0, &tensor));
  return checksum_of(tensor.data, aclc_tensor_bytes(&tensor));
}

// The heap is measured between the two meetings.
static void pause_for_measuring(void) {
  pthread_barrier_wait(&meeting);
  pthread_barrier_wait(&meeting);
}

static size_t measure_heap(void) {
  pthread_barrier_wait(&meeting);
  struct mallinfo2 heap = mallinfo2();
  pthread_barrier_wait(&meeting);
  return heap.uordblks + heap.hblkhd;
}

static void *serve(void *first_size) {
  aclc_session *session = NULL;
  check(aclc_session_create(model, &(aclc_session_options){.pool = pool}, &session));
  for (int half = 0; half < 2; half++) {
    for (long run = 0; run < runs / 2; run++) {
      long size = (*(const long *)first_size + run) % sizes;
      if (run_at(session, size) != expected[size])
        fail("a result differs");
    }
    pause_for_measuring();
  }
  aclc_session_free(session);
  return NULL;
}

static void find_expected(void) {
  aclc_session *session = NULL;
  check(aclc_session_create(model, &(aclc_session_options){.threads = 1}, &session));
  for (int i = 0; i < MOST_ELEMENTS; i++)
    elements[i] = (float)(i % 251 * (i % 13) % 97) / 48 - 1;
  for (long size = 0; size < sizes; size++)
    expected[size] = run_at(session, size);
  aclc_session_free(session);
}

int main(int count, char **arguments) {
  if (count != 5)
    fail("usage: endurance MODEL.bin SESSIONS RUNS SIZES");
  long sessions = strtol(arguments[2], NULL, 10);
  runs = strtol(arguments[3], NULL, 10);
  sizes = strtol(arguments[4], NULL, 10);
  if (sessions < 1 || sessions > MOST_SESSIONS || sizes < 1 || sizes > MOST_SIZES)
    fail("too few or too many sessions or sizes");
  check(aclc_model_load(arguments[1], 0, &model));
  check(aclc_pool_create(POOL_THREADS, &pool));
  find_expected();

  pthread_t threads[MOST_SESSIONS];
  long first_sizes[MOST_SESSIONS];
  pthread_barrier_init(&meeting, NULL, (unsigned)sessions + 1);
  for (long i = 0; i < sessions; i++) {
    first_sizes[i] = i;
    pthread_create(&threads[i], NULL, serve, &first_sizes[i]);
  }
  size_t settled = measure_heap();
  printf("%zd\n", (ssize_t)(measure_heap() - settled));
  for (long i = 0; i < sessions; i++)
    pthread_join(threads[i], NULL);
  aclc_pool_free(pool);
  aclc_model_free(model);
  return 0;
}
