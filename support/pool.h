// The thread pool. Workers spin briefly between jobs, then sleep. The caller is thread 0.
//
// A NULL pool means the caller's thread alone. Sessions may share a pool: a caller that finds it
// busy does the job by itself. Tasks must not allocate from an arena, or start another job.
#pragma once

#include "support/status.h"

#include <stdint.h>

typedef struct Pool Pool;

// The CPUs that this process may really use: affinity, cgroup quota, and big cores only.
int pool_default_threads(void);

#define POOL_MAX_THREADS 1024

// One thread gives the NULL pool. After a fork, the child's first job starts new workers.
MUST_USE Status pool_create(int threads, Pool **pool);
void pool_destroy(Pool *pool);
int pool_threads(const Pool *pool);

// Bracket a series of jobs, such as a session's run. Each caller keeps a processor busy by itself,
// so a job goes without one worker for each other caller.
void pool_enter(Pool *pool);
void pool_leave(Pool *pool);

// Calls `task` once for each index below `count`. Thread t starts on the t-th contiguous share, so
// that it meets the rows it wrote in the previous job, and then takes work from slower threads.
typedef void (*PoolTask)(void *context, int64_t index, int thread);
void pool_for(Pool *pool, int64_t count, PoolTask task, void *context);

// How many tasks a job deserves that would take one thread about `nanoseconds`: 1 if sharing it
// would not pay, and never more than `most`. A core does roughly 50 floating-point operations, or
// moves 20 bytes, in a nanosecond.
int64_t pool_task_count(int threads, double nanoseconds, int64_t most);

// Cuts `count` items, of about `item_nanoseconds` each, into as many ranges as they deserve. Where
// the cuts fall depends on the thread count, so an item's result must not depend on its range.
typedef void (*PoolRangeTask)(void *context, int64_t begin, int64_t end, int thread);
void pool_for_ranges(Pool *pool, int64_t count, double item_nanoseconds, PoolRangeTask task,
                     void *context);

// Calls `member` at the same time on `threads` threads, which is between 1 and `most`.
typedef struct Team Team;
typedef void (*TeamMember)(void *context, Team *team, int thread, int threads);
void pool_team(Pool *pool, int most, TeamMember member, void *context);

// Waits until every member of the team has arrived.
void team_barrier(Team *team, int thread);
// The same in two halves, with other work between them. Waiting twice does no harm.
void team_arrive(Team *team, int thread);
void team_wait(Team *team, int thread);
// What a member of a team of several writes when it arrives, for it to prefetch.
const void *team_signal(const Team *team, int thread);
