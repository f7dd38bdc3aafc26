// Each thread has a share of the job's indices, held in one atomic word. A thread reads what the
// job is only after it has claimed an index, and a job is over when its indices are, so the caller
// never waits for a worker that has not begun.
#include "support/pool.h"

#include "support/clock.h"
#include "support/numbers.h"
#include "support/processors.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Two cache lines, since some processors fetch them in pairs.
#define OWN_LINE 128

// Unlike any answer of sched_getcpu.
#define NO_PROCESSOR (-2)

#define SPINS_PER_CHECK 64
#define YIELD_AFTER_SECONDS 30e-6
#define SLEEP_AFTER_SECONDS 700e-6

// Handing over a task, and the rows that it reads, costs about a microsecond.
#define SHORTEST_TASK_NANOSECONDS 2500
// Threads get several tasks, to even out their speeds, once each is this long.
#define SPARE_TASK_NANOSECONDS 10000
#define MOST_TASKS_PER_THREAD 8

// A share is: reserved (1 bit), end (31 bits), begin (32 bits).
#define RESERVED ((uint64_t)1 << 63)
#define END_SHIFT 32
#define MOST_INDICES INT32_MAX

typedef struct Job {
  PoolTask task;
  void *context;
  int64_t first;
  int threads;
} Job;

typedef struct Worker {
  alignas(OWN_LINE) _Atomic uint64_t share;
  atomic_uint calls; // counts the jobs offered, and the call to stop
  atomic_bool asleep;
  atomic_int processor; // where it has lately moved to, or NO_PROCESSOR
  Job job;
  Pool *pool;
  pthread_t thread;
  sem_t alarm;
  alignas(OWN_LINE) _Atomic int64_t arrivals; // at the barriers of the current team
  // The same number. Others take the line above away by reading it, so its owner reads this one.
  alignas(OWN_LINE) int64_t own_arrivals;
} Worker;

struct Pool {
  int threads;
  int running;         // the caller and the workers that exist in this process
  unsigned generation; // of the process that started them
  atomic_bool stopping;
  alignas(OWN_LINE) atomic_uint user; // 0, or the generation of the process that is using the pool
  _Atomic uint64_t callers;           // their process's generation, then 32 bits of their count
  alignas(OWN_LINE) _Atomic int64_t finished;
  Worker workers[];
};

struct Team {
  TeamMember member;
  void *context;
  int threads;
  Worker *workers;
};

// Rises in the child of each fork.
static atomic_uint process_generation = 1;

static void note_fork(void) {
  process_generation++;
}

static void watch_forks(void) {
  pthread_atfork(NULL, NULL, note_fork);
}

typedef struct Wait {
  unsigned spins;
  double start, seconds;
} Wait;

// One turn of a busy wait. A long wait offers the processor to others, who may be what it is for.
static void wait_turn(Wait *wait) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
  if (++wait->spins % SPINS_PER_CHECK != 0)
    return;
  double now = clock_seconds();
  if (wait->start == 0)
    wait->start = now;
  wait->seconds = now - wait->start;
  if (wait->seconds > YIELD_AFTER_SECONDS)
    sched_yield();
}

static void wait_until_reached(_Atomic int64_t *counter, int64_t goal) {
  Wait wait = {0};
  while (atomic_load_explicit(counter, memory_order_acquire) < goal)
    wait_turn(&wait);
}

// The owner takes from the front of its share, and others from the back.
static bool claim(Worker *owner, bool own, int64_t *index) {
  uint64_t share = atomic_load_explicit(&owner->share, memory_order_relaxed);
  for (;;) {
    int64_t begin = (uint32_t)share;
    int64_t end = (int64_t)((share & ~RESERVED) >> END_SHIFT);
    if (begin == end || (!own && (share & RESERVED)))
      return false;
    *index = own ? begin : end - 1;
    uint64_t rest = own ? share + 1 : share - ((uint64_t)1 << END_SHIFT);
    if (atomic_compare_exchange_weak(&owner->share, &share, rest))
      return true;
  }
}

// Returns the number of tasks done. A worker passes 1 for `threads`, and learns the real number
// from its first task.
static int64_t work(Pool *pool, int thread, int threads) {
  int64_t done = 0;
  for (int i = 0; i < threads; i++) {
    Worker *owner = &pool->workers[i == 0 ? thread : (thread + i) % threads];
    for (int64_t index; claim(owner, i == 0, &index); done++) {
      threads = owner->job.threads;
      owner->job.task(owner->job.context, owner->job.first + index, thread);
    }
  }
  return done;
}

// Whoever clears `asleep` owes the worker an alarm, unless it is the worker itself.
static void await_call(Worker *worker, unsigned answered) {
  Wait wait = {0};
  while (worker->calls == answered) {
    wait_turn(&wait);
    if (wait.seconds < SLEEP_AFTER_SECONDS)
      continue;
    worker->asleep = true;
    if (worker->calls == answered || !atomic_exchange(&worker->asleep, false))
      while (sem_wait(&worker->alarm) != 0) {
      }
    wait = (Wait){0};
  }
}

// Linux may queue a new or woken thread behind the caller, and leave it there for milliseconds
// while another processor idles. So the worker is barred from the caller's for a moment.
static void send_away(Worker *worker, int processor, bool wake) {
  cpu_set_t allowed;
  bool barred = pthread_getaffinity_np(worker->thread, sizeof allowed, &allowed) == 0 &&
                CPU_COUNT(&allowed) >= worker->pool->threads;
  if (barred) {
    cpu_set_t others = allowed;
    CPU_CLR((size_t)processor, &others);
    barred = pthread_setaffinity_np(worker->thread, sizeof others, &others) == 0;
  }
  worker->processor = NO_PROCESSOR;
  if (wake)
    sem_post(&worker->alarm);
  if (barred)
    pthread_setaffinity_np(worker->thread, sizeof allowed, &allowed);
}

// Returns true if the worker is owed an alarm.
static bool call(Worker *worker) {
  worker->calls++;
  return worker->asleep && atomic_exchange(&worker->asleep, false);
}

static void *serve(void *argument) {
  Worker *worker = argument;
  Pool *pool = worker->pool;
  int processor = NO_PROCESSOR;
  for (unsigned answered = 0;;) {
    int now = sched_getcpu();
    if (now != processor)
      worker->processor = processor = now;
    await_call(worker, answered);
    answered = worker->calls;
    if (pool->stopping)
      return NULL;
    int64_t done = work(pool, (int)(worker - pool->workers), 1);
    if (done)
      pool->finished += done;
  }
}

// Returns 0 or an error number. Workers block signals, which belong to the host program.
static int start_workers(Pool *pool) {
  memset(pool->workers, 0, (size_t)pool->threads * sizeof(Worker));
  pool->generation = process_generation;
  pool->running = 1;
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  int error = 0;
  while (!error && pool->running < pool->threads) {
    Worker *worker = &pool->workers[pool->running];
    worker->pool = pool;
    sem_init(&worker->alarm, 0, 0);
    error = pthread_create(&worker->thread, NULL, serve, worker);
    if (!error)
      send_away(worker, sched_getcpu(), false);
    pool->running += !error;
  }
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  return error;
}

int pool_default_threads(void) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return (int)clamp_int(sysconf(_SC_NPROCESSORS_ONLN), 1, POOL_MAX_THREADS);
  return processors_usable("", &allowed);
}

Status pool_create(int threads, Pool **pool) {
  *pool = NULL;
  if (threads < 1 || threads > POOL_MAX_THREADS)
    return status_error("the number of threads is %d; it can be 1 to %d", threads,
                        POOL_MAX_THREADS);
  if (threads == 1)
    return STATUS_OK;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  Pool *created = aligned_alloc(OWN_LINE, sizeof(Pool) + (size_t)threads * sizeof(Worker));
  if (!created)
    return status_out_of_memory();
  *created = (Pool){.threads = threads};
  int error = start_workers(created);
  if (error) {
    pool_destroy(created);
    return status_error("cannot start %d threads: %s", threads, strerror(error));
  }
  *pool = created;
  return STATUS_OK;
}

void pool_destroy(Pool *pool) {
  if (pool && pool->generation == process_generation) {
    pool->stopping = true;
    for (int i = 1; i < pool->running; i++)
      if (call(&pool->workers[i]))
        sem_post(&pool->workers[i].alarm);
    for (int i = 1; i < pool->running; i++) {
      pthread_join(pool->workers[i].thread, NULL);
      sem_destroy(&pool->workers[i].alarm);
    }
  }
  free(pool);
}

int pool_threads(const Pool *pool) {
  return pool ? pool->threads : 1;
}

// Callers left over from before a fork do not count.
void pool_enter(Pool *pool) {
  uint64_t none = (uint64_t)process_generation << 32;
  uint64_t seen = none;
  while (pool &&
         !atomic_compare_exchange_weak(&pool->callers, &seen, (seen < none ? none : seen) + 1)) {
  }
}

void pool_leave(Pool *pool) {
  if (pool)
    pool->callers--;
}

// Returns how many threads a job can have, or 0 if the caller is to do it alone. A user left over
// from before a fork does not count.
static int acquire(Pool *pool) {
  if (!pool)
    return 0;
  unsigned generation = process_generation;
  uint64_t callers = atomic_load_explicit(&pool->callers, memory_order_relaxed);
  int64_t others = callers >> 32 == generation ? max_int((uint32_t)callers, 1) - 1 : 0;
  if (pool->threads - others <= 1 || atomic_exchange(&pool->user, generation) == generation)
    return 0;
  if (pool->generation != generation)
    start_workers(pool); // jobs make do with as many as start
  return (int)min_int(pool->running, pool->threads - others);
}

static void release(Pool *pool) {
  atomic_store_explicit(&pool->user, 0, memory_order_release);
}

// `count` is at least the job's number of threads.
static void run_job(Pool *pool, const Job *job, int64_t count, uint64_t flags) {
  atomic_store_explicit(&pool->finished, 0, memory_order_relaxed);
  int processor = sched_getcpu();
  for (int i = 0; i < job->threads; i++) {
    Worker *worker = &pool->workers[i];
    uint64_t begin = (uint64_t)(count * i / job->threads);
    uint64_t end = (uint64_t)(count * (i + 1) / job->threads);
    worker->job = *job;
    atomic_store_explicit(&worker->share, flags | end << END_SHIFT | begin, memory_order_release);
    if (i == 0)
      continue;
    bool wake = call(worker);
    if (wake || worker->processor == processor)
      send_away(worker, processor, wake);
  }
  int64_t done = work(pool, 0, job->threads);
  wait_until_reached(&pool->finished, count - done);
}

void pool_for(Pool *pool, int64_t count, PoolTask task, void *context) {
  int threads = count > 1 ? acquire(pool) : 0;
  if (!threads) {
    for (int64_t index = 0; index < count; index++)
      task(context, index, 0);
    return;
  }
  for (int64_t first = 0; first < count; first += MOST_INDICES) {
    int64_t part = min_int(count - first, MOST_INDICES);
    run_job(pool, &(Job){task, context, first, (int)min_int(part, threads)}, part, 0);
  }
  release(pool);
}

int64_t pool_task_count(int threads, double nanoseconds, int64_t most) {
  if (threads <= 1 || most <= 1 || nanoseconds < 2 * SHORTEST_TASK_NANOSECONDS)
    return 1;
  double each = nanoseconds / threads;
  if (each < SHORTEST_TASK_NANOSECONDS)
    return min_int((int64_t)(nanoseconds / SHORTEST_TASK_NANOSECONDS), most);
  int64_t rounds = each < MOST_TASKS_PER_THREAD * SPARE_TASK_NANOSECONDS
                       ? max_int((int64_t)(each / SPARE_TASK_NANOSECONDS), 1)
                       : MOST_TASKS_PER_THREAD;
  return min_int(rounds * threads, most);
}

typedef struct Ranges {
  PoolRangeTask task;
  void *context;
  int64_t count, parts;
} Ranges;

static void run_range(void *context, int64_t index, int thread) {
  const Ranges *ranges = context;
  ranges->task(ranges->context, ranges->count * index / ranges->parts,
               ranges->count * (index + 1) / ranges->parts, thread);
}

void pool_for_ranges(Pool *pool, int64_t count, double item_nanoseconds, PoolRangeTask task,
                     void *context) {
  int64_t parts = pool_task_count(pool_threads(pool), (double)count * item_nanoseconds, count);
  if (parts > 1)
    pool_for(pool, parts, run_range, &(Ranges){task, context, count, parts});
  else if (count > 0)
    task(context, 0, count, 0);
}

static void run_member(void *context, int64_t index, int thread) {
  (void)index;
  Team *team = context;
  team->member(team->context, team, thread, team->threads);
}

void pool_team(Pool *pool, int most, TeamMember member, void *context) {
  Team team = {.member = member, .context = context, .threads = 1};
  int threads = most > 1 ? acquire(pool) : 0;
  if (!threads) {
    member(context, &team, 0, 1);
    return;
  }
  team.threads = (int)min_int(most, threads);
  team.workers = pool->workers;
  for (int thread = 0; thread < team.threads; thread++) {
    atomic_store_explicit(&team.workers[thread].arrivals, 0, memory_order_relaxed);
    team.workers[thread].own_arrivals = 0;
  }
  run_job(pool, &(Job){run_member, &team, 0, team.threads}, team.threads, RESERVED);
  release(pool);
}

// Each member counts on a line of its own, so that arriving is a plain store that does not stall.
void team_arrive(Team *team, int thread) {
  if (team->threads == 1)
    return;
  Worker *worker = &team->workers[thread];
  atomic_store_explicit(&worker->arrivals, ++worker->own_arrivals, memory_order_release);
}

const void *team_signal(const Team *team, int thread) {
  return &team->workers[thread].arrivals;
}

void team_wait(Team *team, int thread) {
  for (int other = 0; other < team->threads; other++)
    if (other != thread)
      wait_until_reached(&team->workers[other].arrivals, team->workers[thread].own_arrivals);
}

void team_barrier(Team *team, int thread) {
  team_arrive(team, thread);
  team_wait(team, thread);
}
