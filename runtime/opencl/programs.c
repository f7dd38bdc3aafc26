#include "runtime/opencl/programs.h"

#include "runtime/opencl/tune.h"
#include "support/checksum.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
  const Device *device;
  Text source;
  int kernel_count;
  cl_program handle;
  cl_int code; // of building it
} Program;

typedef struct {
  Program *program;
  int number;
} Kernel;

static const char *build_options(const Device *device) {
  return device->limits.exact_division ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                                       : "-cl-std=CL1.2 -w -DINEXACT_DIVISION";
}

static void release_program(void *resource) {
  const Program *program = resource;
  if (program->handle)
    opencl.ReleaseProgram(program->handle);
}

static Program *program_create(Device *device, Arena *scratch) {
  Program *program = ARENA_NEW(device->built, Program);
  *program = (Program){device, {scratch}};
  arena_on_destroy(device->built, release_program, program);
  text_add(&program->source, "%s%s%s", common_template.text, product_parts_template.text,
           recurrent_parts_template.text);
  return program;
}

static void **kernel_slot(Device *device, const Launch *launch) {
  const char *key =
      arena_format(launch->plan->arena, "%s\n%s", launch->template->name, launch_preamble(launch));
  XXH128_hash_t hash = XXH3_128bits(key, strlen(key));
  return map_slot(&device->kernels, &hash, sizeof hash);
}

static Kernel *add_kernel(Device *device, Program *program, const Launch *launch) {
  Kernel *kernel = ARENA_NEW(device->built, Kernel);
  *kernel = (Kernel){program, program->kernel_count++};
  text_add(&program->source,
           "#define NAME %s_%d_\n%s%s%s#undef NAME\n#undef PARAMETERS\n#undef POINTERS\n",
           launch->template->name, kernel->number, launch_preamble(launch), launch->template->text,
           text_string(&launch->cleanup));
  return kernel;
}

static Status check_build(const Program *program) {
  Status status = opencl_check(program->code, "build a program");
  size_t size = 0;
  cl_device_id id = program->device->id;
  if (!status || !program->handle ||
      opencl.GetProgramBuildInfo(program->handle, id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size))
    return status;
  char *log = arena_array(program->source.arena, size + 1, 1);
  opencl.GetProgramBuildInfo(program->handle, id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
  return status_join(status, status_error("%.2000s", log));
}

static Status compile(Program *program) {
  const Device *device = program->device;
  const char *source = program->source.data;
  program->handle =
      opencl.CreateProgramWithSource(device->context, 1, &source, NULL, &program->code);
  if (program->code == CL_SUCCESS)
    program->code =
        opencl.BuildProgram(program->handle, 1, &device->id, build_options(device), NULL, NULL);
  return check_build(program);
}

static bool load_binary(Program *program, const Record *record) {
  const Device *device = program->device;
  if (!record)
    return false;
  const unsigned char *binary = record->data;
  cl_int code = CL_SUCCESS;
  program->handle = opencl.CreateProgramWithBinary(device->context, 1, &device->id, &record->size,
                                                   &binary, NULL, &code);
  if (code == CL_SUCCESS &&
      !opencl.BuildProgram(program->handle, 1, &device->id, build_options(device), NULL, NULL))
    return true;
  release_program(program);
  program->handle = NULL;
  return false;
}

static Status add_binary(Records *records, uint64_t owner, uint64_t key, cl_program program) {
  size_t size = 0;
  TRY(opencl_check(
      opencl.GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL),
      "measure a program"));
  void *binary = arena_array(records->index.arena, size, 1);
  TRY(opencl_check(
      opencl.GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL),
      "export a program"));
  records_put(records, (Record){owner, key, size, binary});
  return STATUS_OK;
}

// NULL if there is to be no cache.
static char *cache_path(Arena *arena, uint64_t key) {
  static const char *const homes[][2] = {
      {"ACLC_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "/aclc"}, {"HOME", "/.cache/aclc"}};
  for (int i = 0; i < COUNT_OF(homes); i++) {
    const char *home = secure_getenv(homes[i][0]);
    if (home && *home)
      return arena_format(arena, "%s%s/%016" PRIx64 ".program", home, homes[i][1], key);
    if (home && i == 0)
      break;
  }
  return NULL;
}

static void make_folders(char *path) {
  for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    mkdir(path, S_IRWXU);
    *slash = '/';
  }
}

// The cache only saves time, so a file that cannot be read or written is no failure.
static Status build_or_load(Device *device, Program *program, Arena *scratch) {
  uint64_t owner = device->identity;
  uint64_t key = checksum_of(program->source.data, program->source.size);
  char *path = cache_path(scratch, key ^ owner);
  if (!load_binary(program, records_find(&device->tuning, owner, key))) {
    Records cached = records_create(scratch);
    if (path)
      status_free(records_read(&cached, path));
    if (!load_binary(program, records_find(&cached, owner, key))) {
      TRY(compile(program));
      if (path) {
        make_folders(path);
        Status status = add_binary(&cached, owner, key, program->handle);
        status_free(status ? status : records_write(&cached, path));
      }
    }
  }
  records_put(&device->programs, (Record){owner, key, sizeof(cl_program), &program->handle});
  return STATUS_OK;
}

static void release_kernel(void *launch) {
  if (((Launch *)launch)->kernel)
    opencl.ReleaseKernel(((Launch *)launch)->kernel);
}

static Status create_kernel(Launch *launch, const Kernel *kernel) {
  Arena *arena = launch->plan->arena;
  cl_int code = CL_SUCCESS;
  arena_on_destroy(arena, release_kernel, launch);
  launch->kernel = opencl.CreateKernel(
      kernel->program->handle,
      arena_format(arena, "%s_%d_", launch->template->name, kernel->number), &code);
  return opencl_check(code, "create a kernel");
}

static Status build_in(Arena *scratch, Device *device, const Launches *launches, bool trials) {
  Kernel **kernels = ARENA_ARRAY(scratch, Kernel *, (size_t)launches->count);
  Program *program = NULL;
  for (int i = 0; i < launches->count; i++) {
    void **slot = kernel_slot(device, launches->items[i]);
    if (!*slot || ((Kernel *)*slot)->program->code != CL_SUCCESS) {
      program = program ? program : program_create(device, scratch);
      *slot = add_kernel(device, program, launches->items[i]);
    }
    kernels[i] = *slot;
  }
  if (program)
    TRY(trials ? compile(program) : build_or_load(device, program, scratch));
  for (int i = 0; i < launches->count; i++)
    TRY(create_kernel(launches->items[i], kernels[i]));
  return STATUS_OK;
}

static Status build(Device *device, const Launches *launches, bool trials) {
  Arena *scratch = arena_create(device->arena);
  Status status = build_in(scratch, device, launches, trials);
  arena_destroy(scratch);
  return status_wrap(status, "%s", device->description.name);
}

Status programs_build(Device *device, const Launches *launches) {
  return build(device, launches, device->tuner && device->tuner->is_confirming);
}

Status programs_build_trials(Device *device, const Launches *launches) {
  return build(device, launches, true);
}

bool launch_fits(const Launch *launch) {
  size_t largest = 0;
  opencl.GetKernelWorkGroupInfo(launch->kernel, launch->plan->device->id, CL_KERNEL_WORK_GROUP_SIZE,
                                sizeof largest, &largest, NULL);
  return launch->group_size <= (int64_t)largest;
}

Status programs_export(const Device *device, Records *records) {
  for (int i = 0; i < device->programs.list.count; i++) {
    const Record *record = device->programs.list.items[i];
    TRY(add_binary(records, record->owner, record->key, *(const cl_program *)record->data));
  }
  return STATUS_OK;
}
