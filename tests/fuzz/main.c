// fuzz mutate FIRST END FILE...   tries mutations FIRST to END - 1, taking the files in turn.
//                                 One that crashes or hangs is kept as finding-NUMBER.
// fuzz replay FILE...             tries the files as they are.
// fuzz starve FILE...             fails each allocation in turn.
//
// Prints how many inputs were accepted, or how many allocations there were.
#include "tests/fuzz/allocator.h"
#include "tests/fuzz/mutate.h"
#include "tests/fuzz/target.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

// Processor time, so that a busy machine does not pass for a hang.
#define HANG_SECONDS 10

// Shared with the child process, which may die at any point.
typedef struct Progress {
  int64_t next, end, accepted;
} Progress;

typedef struct Seeds {
  Bytes *files;
  int count;
} Seeds;

static void require(Status status) {
  if (!status)
    return;
  fprintf(stderr, "%s\n", status_message(status));
  exit(2);
}

static Seeds read_seeds(Arena *arena, char **paths, int count) {
  Seeds seeds = {ARENA_ARRAY(arena, Bytes, (size_t)count), count};
  for (int i = 0; i < count; i++)
    require(file_map(arena, paths[i], &seeds.files[i]));
  return seeds;
}

static Bytes mutation(Arena *arena, Seeds seeds, int64_t number) {
  return mutate(arena, seeds.files[number % seeds.count], (uint64_t)number);
}

static void try_mutations(Seeds seeds, Progress *progress) {
  for (; progress->next < progress->end; progress->next++) {
    Arena *arena = arena_create(NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = HANG_SECONDS}, NULL);
    progress->accepted += fuzz_target(mutation(arena, seeds, progress->next));
    arena_destroy(arena);
  }
}

// Carries on in a new child after each finding.
static int mutate_all(Arena *arena, Seeds seeds, int64_t first, int64_t end) {
  Progress *progress =
      mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (progress == MAP_FAILED)
    return 2;
  int status = 0;
  for (*progress = (Progress){first, end}; progress->next < end; progress->next++) {
    pid_t child = fork();
    if (child == 0) {
      try_mutations(seeds, progress);
      exit(0);
    }
    int outcome = 0;
    if (child < 0 || waitpid(child, &outcome, 0) < 0)
      return 2;
    if (outcome == 0)
      break;
    char *name = arena_format(arena, "finding-%" PRId64, progress->next);
    fprintf(stderr, "%s: wait status %d\n", name, outcome);
    require(fuzz_save(name, mutation(arena, seeds, progress->next)));
    status = 1;
  }
  printf("%" PRId64 "\n", progress->accepted);
  return status;
}

static int replay(Seeds seeds) {
  int accepted = 0;
  for (int i = 0; i < seeds.count; i++)
    accepted += fuzz_target(seeds.files[i]);
  printf("%d\n", accepted);
  return 0;
}

// Once no allocation fails any more, the outcome must be what it was at first.
static int starve(Seeds seeds) {
  int64_t total = 0;
  for (int i = 0; i < seeds.count; i++) {
    allocator_fail_after(-1);
    bool expected = fuzz_target(seeds.files[i]), accepted = false;
    for (int64_t count = 0; allocator_countdown() < 0; count++, total++) {
      allocator_fail_after(count);
      accepted = fuzz_target(seeds.files[i]);
    }
    allocator_fail_after(-1);
    if (accepted != expected)
      return 1;
  }
  printf("%" PRId64 "\n", total);
  return 0;
}

static int dispatch(Arena *arena, int count, char **words) {
  if (count > 4 && strcmp(words[1], "mutate") == 0)
    return mutate_all(arena, read_seeds(arena, words + 4, count - 4), strtoll(words[2], NULL, 10),
                      strtoll(words[3], NULL, 10));
  if (count > 2 && strcmp(words[1], "replay") == 0)
    return replay(read_seeds(arena, words + 2, count - 2));
  if (count > 2 && strcmp(words[1], "starve") == 0)
    return starve(read_seeds(arena, words + 2, count - 2));
  fprintf(stderr, "usage: fuzz mutate FIRST END FILE... | replay FILE... | starve FILE...\n");
  return 2;
}

int main(int count, char **words) {
  static Arena *arena; // within the leak checker's reach when a child exits
  arena = arena_create(NULL);
  int status = dispatch(arena, count, words);
  arena_destroy(arena);
  return status;
}
