#include "support/numbers.h"
#include "support/pool.h"
#include "support/processors.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, MOST_ITEMS = 67 };

static Pool *pool;

static void create_pool(void) {
  cr_assert_null(pool_create(THREADS, &pool));
}

static void destroy_pool(void) {
  pool_destroy(pool);
}

TestSuite(pool, .init = create_pool, .fini = destroy_pool, .timeout = 120);

static void count_visit(void *context, int64_t index, int thread) {
  ((int *)context)[index] += thread >= 0 && thread < THREADS;
}

static void count_range(void *context, int64_t begin, int64_t end, int thread) {
  for (int64_t index = begin; index < end; index++)
    count_visit(context, index, thread);
}

static bool visits_each_index_once(Pool *on, int rounds) {
  for (int round = 0; round < rounds; round++) {
    int visits[MOST_ITEMS] = {0};
    int count = round % MOST_ITEMS;
    if (round % 2)
      pool_for(on, count, count_visit, visits);
    else
      pool_for_ranges(on, count, 1000, count_range, visits);
    for (int i = 0; i < MOST_ITEMS; i++)
      if (visits[i] != (i < count))
        return false;
  }
  return true;
}

typedef struct Relay {
  int64_t values[THREADS];
  atomic_int mistakes, members;
} Relay;

static void relay_member(void *context, Team *team, int thread, int threads) {
  Relay *relay = context;
  relay->members++;
  for (int round = 1; round <= 5; round++) {
    relay->values[thread] = round;
    team_barrier(team, thread);
    relay->mistakes += relay->values[(thread + 1) % threads] != round;
    team_barrier(team, thread);
  }
}

// The size of the team, or 0 if a barrier let a member through early.
static int run_relay(Pool *on, int most) {
  Relay relay = {0};
  pool_team(on, most, relay_member, &relay);
  return relay.mistakes ? 0 : relay.members;
}

Test(pool, visits_each_index_once) {
  cr_assert(visits_each_index_once(pool, 20000));
  cr_assert(visits_each_index_once(NULL, 200));
}

Test(pool, teams_meet_at_barriers) {
  for (int most = 1; most <= THREADS + 1; most++)
    cr_assert_eq(run_relay(pool, most), min_int(most, THREADS));
  cr_assert_eq(run_relay(NULL, 3), 1);
}

Test(pool, sleeping_workers_wake) {
  for (int round = 0; round < 10; round++) {
    usleep(300 * round);
    cr_assert_eq(run_relay(pool, THREADS), THREADS);
  }
}

static void note_affinity(void *sets, Team *team, int thread, int threads) {
  (void)threads;
  team_barrier(team, thread);
  sched_getaffinity(0, sizeof(cpu_set_t), (cpu_set_t *)sets + thread);
}

static bool pair_keeps_affinity(const cpu_set_t *allowed) {
  Pool *pair = NULL;
  cr_assert_eq(sched_setaffinity(0, sizeof *allowed, allowed), 0);
  cr_assert_null(pool_create(2, &pair));
  bool kept = true;
  for (int round = 0; round < 4; round++) {
    cpu_set_t sets[2];
    pool_team(pair, 2, note_affinity, sets);
    kept &= CPU_EQUAL(&sets[0], allowed) && CPU_EQUAL(&sets[1], allowed);
    usleep(2000 * round);
  }
  pool_destroy(pair);
  return kept;
}

Test(pool, new_and_woken_workers_keep_the_affinity_of_the_caller) {
  cpu_set_t allowed;
  cr_assert_eq(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  cr_assert(pair_keeps_affinity(&allowed));
  CPU_ZERO(&allowed);
  CPU_SET((size_t)sched_getcpu(), &allowed);
  cr_assert(pair_keeps_affinity(&allowed));
}

static void *use_shared_pool(void *good) {
  *(bool *)good = visits_each_index_once(pool, 5000) && run_relay(pool, 2) > 0;
  return NULL;
}

Test(pool, is_shared_by_callers) {
  pthread_t callers[3];
  bool good[3];
  for (int i = 0; i < 3; i++)
    cr_assert_eq(pthread_create(&callers[i], NULL, use_shared_pool, &good[i]), 0);
  for (int i = 0; i < 3; i++) {
    pthread_join(callers[i], NULL);
    cr_assert(good[i]);
  }
}

static void note_team_size(void *size, Team *team, int thread, int threads) {
  (void)team;
  if (thread == 0)
    *(int *)size = threads;
}

Test(pool, other_callers_take_the_places_of_workers) {
  int size = 0;
  for (int callers = 1; callers <= THREADS + 1; callers++) {
    pool_enter(pool);
    pool_team(pool, THREADS, note_team_size, &size);
    cr_assert_eq(size, max_int(THREADS + 1 - callers, 1));
  }
  for (int callers = 1; callers <= THREADS + 1; callers++)
    pool_leave(pool);
  pool_team(pool, THREADS, note_team_size, &size);
  cr_assert_eq(size, THREADS);
}

Test(pool, works_after_fork) {
  cr_assert_eq(run_relay(pool, THREADS), THREADS);
  pid_t child = fork();
  if (child == 0) {
    bool good = visits_each_index_once(pool, 500) && run_relay(pool, THREADS) == THREADS;
    pool_destroy(pool);
    _exit(!good);
  }
  int status = -1;
  cr_assert_eq(waitpid(child, &status, 0), child);
  cr_assert_eq(status, 0);
  cr_assert_eq(run_relay(pool, THREADS), THREADS);
}

Test(pool, small_jobs_stay_on_one_thread) {
  cr_assert_eq(pool_task_count(16, 3000, 100), 1);
  cr_assert_eq(pool_task_count(1, 1e9, 100), 1);
  cr_assert_eq(pool_task_count(16, 10000, 100), 4);
  cr_assert_eq(pool_task_count(3, 1e9, 1000) % 3, 0);
  cr_assert_eq(pool_task_count(4, 1e9, 5), 5);
}

Test(pool, refuses_impossible_thread_counts) {
  Pool *other = NULL;
  Status status = pool_create(0, &other);
  cr_assert(status && strstr(status_message(status), "threads"));
  status_free(status);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
  (void)info, (void)kind, (void)walk;
  return remove(path);
}

// How many of four processors are usable on a system with these files: path, text, path, text...
static int usable_with(const char *const *files) {
  char root[] = "/tmp/processors-XXXXXX";
  cr_assert_not_null(mkdtemp(root));
  for (; *files; files += 2) {
    char path[256];
    (void)snprintf(path, sizeof path, "%s/%s", root, files[0]);
    for (char *slash = strchr(path + strlen(root), '/'); slash; slash = strchr(slash + 1, '/')) {
      *slash = '\0';
      mkdir(path, S_IRWXU);
      *slash = '/';
    }
    FILE *file = fopen(path, "w");
    cr_assert(file && fputs(files[1], file) >= 0 && fclose(file) == 0);
  }
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  for (int cpu = 1; cpu <= 4; cpu++)
    CPU_SET(cpu, &allowed);
  int usable = processors_usable(root, &allowed);
  nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
  return usable;
}
#define USABLE_WITH(...) usable_with((const char *[]){__VA_ARGS__, NULL})
#define CAPACITY(cpu) "sys/devices/system/cpu/cpu" #cpu "/cpu_capacity"

Test(processors, little_cores_are_left_out) {
  cr_assert_eq(USABLE_WITH(CAPACITY(0), "4096\n", CAPACITY(1), "414\n", CAPACITY(2), "870\n",
                           CAPACITY(3), "870\n", CAPACITY(4), "1024\n"),
               3);
}

Test(processors, quotas_of_both_cgroup_versions_bind) {
  cr_assert_eq(USABLE_WITH("proc/self/cgroup", "0::/\n", "sys/fs/cgroup/cpu.max", "max 100000\n"),
               4);
  cr_assert_eq(USABLE_WITH("proc/self/cgroup", "0::/a/b\n", "sys/fs/cgroup/a/b/cpu.max",
                           "300000 100000\n", "sys/fs/cgroup/a/cpu.max", "250000 100000\n"),
               2);
  cr_assert_eq(USABLE_WITH("proc/self/cgroup", "3:cpuset:/x\n2:cpu,cpuacct:/docker/1\n",
                           "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n",
                           "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"),
               1);
}
