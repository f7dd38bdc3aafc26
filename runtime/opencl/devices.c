// Lists the devices of all platforms, and reads their limits.
#include "runtime/opencl/context.h"
#include "support/checksum.h"

#include <CL/cl_ext.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 64, LARGEST_GROUP = 256 };

typedef struct {
  cl_device_id ids[MOST_DEVICES];
  aclc_device descriptions[MOST_DEVICES];
  int count;
} DeviceList;

// Zero if the driver does not know the property.
#define PROPERTY(id, Type, name) (*(Type *)read_property(id, name, (Type[1]){0}, sizeof(Type)))

static void *read_property(cl_device_id id, cl_device_info name, void *value, size_t size) {
  opencl.GetDeviceInfo(id, name, size, value, NULL);
  return value;
}

typedef struct {
  char text[1024];
} PropertyText;

static PropertyText text_property(cl_device_id id, cl_device_info name) {
  PropertyText value = {""};
  read_property(id, name, value.text, sizeof value.text - 1);
  return value;
}

static aclc_device describe(cl_platform_id platform, cl_device_id id) {
  aclc_device device = {
      .is_gpu = PROPERTY(id, cl_device_type, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU,
      .compute_units = (int)max_int(PROPERTY(id, cl_uint, CL_DEVICE_MAX_COMPUTE_UNITS), 1),
      .memory = PROPERTY(id, cl_ulong, CL_DEVICE_GLOBAL_MEM_SIZE),
  };
  snprintf(device.name, sizeof device.name, "%.127s", text_property(id, CL_DEVICE_NAME).text);
  snprintf(device.driver, sizeof device.driver, "%.127s",
           text_property(id, CL_DRIVER_VERSION).text);
  opencl.GetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof device.platform - 1, device.platform,
                         NULL);
  return device;
}

static void add_devices(DeviceList *list, cl_platform_id platform, bool gpus) {
  cl_device_id ids[MOST_DEVICES];
  cl_uint count = 0;
  if (opencl.GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MOST_DEVICES, ids, &count) != CL_SUCCESS)
    return;
  for (int i = 0; i < min_int(count, MOST_DEVICES) && list->count < MOST_DEVICES; i++) {
    list->ids[list->count] = ids[i];
    list->descriptions[list->count] = describe(platform, ids[i]);
    list->count += list->descriptions[list->count].is_gpu == gpus;
  }
}

static DeviceList all_devices;

// Once, since drivers set themselves up in these calls, and not all of them under a lock.
static void list_devices(void) {
  cl_platform_id platforms[MOST_PLATFORMS];
  cl_uint count = 0;
  if (!opencl_load() || opencl.GetPlatformIDs(MOST_PLATFORMS, platforms, &count) != CL_SUCCESS)
    return;
  for (int gpus = 1; gpus >= 0; gpus--)
    for (int i = 0; i < min_int(count, MOST_PLATFORMS); i++)
      add_devices(&all_devices, platforms[i], gpus);
}

static const DeviceList *device_list(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, list_devices);
  return &all_devices;
}

aclc_error *aclc_list_devices(aclc_device *devices, int capacity, int *count) {
  const DeviceList *list = device_list();
  *count = list->count;
  for (int i = 0; i < min_int(capacity, list->count); i++)
    devices[i] = list->descriptions[i];
  return STATUS_OK;
}

static Limits read_limits(cl_device_id id) {
  size_t item_sizes[8] = {0};
  read_property(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, item_sizes, sizeof item_sizes);
  Limits limits = {
      .group_size = LARGEST_GROUP,
      .local_bytes = (int64_t)PROPERTY(id, cl_ulong, CL_DEVICE_LOCAL_MEM_SIZE),
      .allocation = PROPERTY(id, cl_ulong, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
      .has_cache = PROPERTY(id, cl_ulong, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE) > 0,
      .shares_memory = PROPERTY(id, cl_bool, CL_DEVICE_HOST_UNIFIED_MEMORY),
      .exact_division = PROPERTY(id, cl_device_fp_config, CL_DEVICE_SINGLE_FP_CONFIG) &
                        CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT,
  };
  int64_t largest =
      min_int((int64_t)PROPERTY(id, size_t, CL_DEVICE_MAX_WORK_GROUP_SIZE), (int64_t)item_sizes[0]);
  while (limits.group_size > max_int(largest, 1))
    limits.group_size /= 2;
  cl_uint capability = PROPERTY(id, cl_uint, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV);
  limits.is_nvidia = capability > 0;
  limits.has_tensor_cores = capability >= 8;
  return limits;
}

static bool is_named(const DeviceList *list, int index, const char *wanted) {
  if (wanted[strspn(wanted, "0123456789")] == '\0')
    return *wanted && strtol(wanted, NULL, 10) == index;
  return strcasestr(list->descriptions[index].name, wanted) ||
         strcasestr(list->descriptions[index].platform, wanted);
}

static Status unknown_device(Arena *arena, const DeviceList *list, const char *wanted) {
  const char *known = list->count ? "" : "none";
  for (int i = 0; i < list->count; i++)
    known = arena_format(arena, "%s%s%d (%s)", known, i ? ", " : "", i, list->descriptions[i].name);
  return status_error("there is no OpenCL device \"%s\"; this machine has %s", wanted, known);
}

Status device_find(Device *device, const char *wanted) {
  const DeviceList *list = device_list();
  int index = 0;
  while (wanted && index < list->count && !is_named(list, index, wanted))
    index++;
  if (index == list->count)
    return wanted ? unknown_device(device->arena, list, wanted) : STATUS_OK;
  device->id = list->ids[index];
  device->description = list->descriptions[index];
  device->limits = read_limits(device->id);
  const char *identity = arena_format(device->arena, "%s\n%s\n%s\n%s", device->description.name,
                                      device->description.platform, device->description.driver,
                                      text_property(device->id, CL_DEVICE_VERSION).text);
  device->identity = checksum_of(identity, strlen(identity));
  return STATUS_OK;
}
