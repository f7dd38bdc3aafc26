#include "tools/aclrun/each.h"

#include "support/numbers.h"
#include "support/pool.h"
#include "tools/aclrun/folder.h"
#include "tools/aclrun/inputs.h"
#include "tools/aclrun/results.h"
#include "tools/aclrun/stream.h"
#include "tools/common/progress.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Files are decoded in groups on all threads, and then run in order.
enum { FILES_PER_THREAD = 8 };

static void list_standard_input(Arena *arena, Paths *paths) {
  char *line = NULL;
  size_t capacity = 0;
  while (getline(&line, &capacity, stdin) > 0) {
    line[strcspn(line, "\r\n")] = '\0';
    if (*line)
      ARRAY_PUSH(arena, paths, arena_string(arena, line));
  }
  free(line);
}

// One file on its way through.
typedef struct {
  Job *job;
  const Feed *shared;
  const Labels *labels;
  const char *path;
  Arena *arena;
  Feed *feeds;
  Status status;
} Item;

static Status decode(void *context) {
  Item *item = context;
  size_t size = (size_t)aclc_model_input_count(item->job->model) * sizeof(Feed);
  item->feeds = arena_copy(item->arena, item->shared, size);
  return inputs_read_file(item->arena, item->job, NULL, item->path, item->feeds);
}

static void decode_task(void *context, int64_t index, int thread) {
  (void)thread;
  Item *item = (Item *)context + index;
  item->status = arena_guard(decode, item);
}

// A leading apostrophe stops a spreadsheet from taking the text as a formula.
static void print_csv_text(const char *text) {
  bool formula = *text && strchr("=+-@\t\r", *text);
  bool quoted = strpbrk(text, ",;\"\t\r\n");
  printf("%s%s", quoted ? "\"" : "", formula ? "'" : "");
  for (; *text; text++) {
    if (*text == '"')
      putchar('"');
    putchar(*text);
  }
  fputs(quoted ? "\"" : "", stdout);
}

static void print_csv_classes(const char *path, const Classes *classes) {
  for (const Class *entry = classes->items; entry < classes->items + classes->count; entry++) {
    print_csv_text(path);
    printf(",%" PRId64 ",%" PRId64 ",", entry->rank, entry->index);
    print_csv_text(entry->label);
    printf(",%.7g,\n", entry->score);
  }
}

static Status run_item(Item *item, NamedArrays *outputs, Classes *classes) {
  Job *job = item->job;
  TRY(inputs_check_complete(item->arena, job, item->feeds));
  aclc_session_reset_state(job->session);
  TRY(stream_or_run(item->arena, job, item->feeds, outputs));
  if (job->settings->top)
    TRY(classes_find(item->arena, job, item->labels, outputs, classes));
  return STATUS_OK;
}

// Runs a decoded file and prints what came of it. False if it failed.
static bool finish_item(Item *item, Progress *progress) {
  const Settings *settings = item->job->settings;
  NamedArrays outputs = {0};
  Classes classes = {0};
  Status status = item->status;
  if (!status)
    status = status_wrap(run_item(item, &outputs, &classes), "%s", item->path);
  if (status || isatty(STDOUT_FILENO))
    progress_clear(progress);
  if (status) {
    if (settings->csv) {
      print_csv_text(item->path);
      fputs(",,,,,", stdout);
      print_csv_text(status_message(status));
      putchar('\n');
    }
    command_report(&aclrun_command, status);
    return false;
  }
  if (settings->csv) {
    print_csv_classes(item->path, &classes);
    return true;
  }
  print_plain(stdout, "%s:\n", item->path);
  if (settings->top)
    classes_print(&classes);
  else
    outputs_print(&outputs);
  return true;
}

static void destroy_pool(void *pool) {
  pool_destroy(pool);
}

Status each_run(Arena *arena, Job *job, const Feed *shared, const Labels *labels) {
  Paths paths = {0};
  if (strcmp(job->settings->each, "-") == 0)
    list_standard_input(arena, &paths);
  else
    TRY(list_folder(arena, job->settings->each, &paths));
  Pool *pool = NULL;
  TRY(pool_create(aclc_session_threads(job->session), &pool));
  arena_on_destroy(arena, destroy_pool, pool);
  int group = pool_threads(pool) * FILES_PER_THREAD;
  Item *items = ARENA_ARRAY(arena, Item, group);

  if (job->settings->csv)
    puts("file,rank,index,label,score,error");
  Progress progress = progress_start("files", paths.count);
  int failures = 0;
  for (int first = 0; first < paths.count && !ferror(stdout); first += group) {
    int count = (int)min_int(group, paths.count - first);
    for (int i = 0; i < count; i++)
      items[i] = (Item){job, shared, labels, paths.items[first + i], arena_create(arena)};
    pool_for(pool, count, decode_task, items);
    for (int i = 0; i < count; i++) {
      failures += !finish_item(&items[i], &progress);
      arena_destroy(items[i].arena);
      progress_update(&progress, first + i + 1);
    }
  }
  progress_clear(&progress);
  return failures ? status_error("%d of %d files failed", failures, paths.count) : STATUS_OK;
}
