/* The real functions, and the driver's accounts of complaints, calls and objects. */

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT_OF(array) ((uint32_t)(sizeof(array) / sizeof *(array)))
#define EXPORTED __attribute__((visibility("default")))

/* All are Vulkan 1.1's. The core may ask for no other, so each that can fail is made to. */
/* clang-format off */
#define OBJECT(X, Kind) X(Create##Kind) X(Destroy##Kind)
#define WATCHED(X) \
  OBJECT(X, Instance) OBJECT(X, Device) OBJECT(X, Buffer) OBJECT(X, Image) OBJECT(X, ImageView) \
  OBJECT(X, ShaderModule) OBJECT(X, PipelineCache) OBJECT(X, PipelineLayout) OBJECT(X, Fence) \
  OBJECT(X, DescriptorSetLayout) OBJECT(X, DescriptorPool) OBJECT(X, CommandPool) \
  OBJECT(X, QueryPool) X(EnumerateInstanceExtensionProperties) \
  X(EnumeratePhysicalDevices) X(EnumerateDeviceExtensionProperties) X(GetDeviceProcAddr) \
  X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) \
  X(GetPhysicalDeviceFeatures2) X(GetPhysicalDeviceQueueFamilyProperties) X(GetDeviceQueue) \
  X(GetPhysicalDeviceMemoryProperties) X(GetBufferMemoryRequirements) X(AllocateMemory) \
  X(GetImageMemoryRequirements) X(FreeMemory) X(MapMemory) X(BindBufferMemory) \
  X(BindImageMemory) X(FlushMappedMemoryRanges) X(InvalidateMappedMemoryRanges) \
  X(CreateComputePipelines) X(DestroyPipeline) X(GetPipelineCacheData) X(UpdateDescriptorSets) \
  X(AllocateDescriptorSets) X(AllocateCommandBuffers) X(BeginCommandBuffer) X(EndCommandBuffer) \
  X(CmdDispatch) X(CmdDispatchBase) X(CmdCopyBuffer) X(CmdFillBuffer) X(CmdPipelineBarrier) \
  X(QueueSubmit) \
  X(GetFenceStatus) X(WaitForFences) X(ResetFences) X(QueueWaitIdle) X(GetQueryPoolResults)
#define PASSED_ON(X) \
  X(CmdBindPipeline) X(CmdBindDescriptorSets) X(CmdPushConstants) \
  X(CmdResetQueryPool) X(CmdWriteTimestamp)
/* clang-format on */

#define FIELD(name) PFN_vk##name name;
static struct {
  WATCHED(FIELD) PASSED_ON(FIELD) FIELD(GetInstanceProcAddr) FIELD(DeviceWaitIdle)
} real;

EXPORTED controls driver;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* It prints too, for a test that can see only a child's output. */
__attribute__((format(printf, 1, 2))) static void complain(const char *format, ...) {
  char line[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  for (char *at = line; (at = strchr(at, '\n'));) *at = ' ';
  fprintf(stderr, "Vulkan: %s\n", line);
  pthread_mutex_lock(&lock);
  const size_t used = strlen(driver.complaints);
  snprintf(driver.complaints + used, sizeof driver.complaints - used, "%s\n", line);
  pthread_mutex_unlock(&lock);
}

#define DEMAND(rule) ((rule) ? (void)0 : complain("%s needs %s", __func__, #rule))

static int fails(void) { return !driver.loses_device && ++driver.calls == driver.failing_call; }

#define UNLESS_IT_FAILS(call) (fails() ? VK_ERROR_OUT_OF_HOST_MEMORY : (call))

/* What the core holds as a VkPhysicalDevice. */
typedef struct VkPhysicalDevice_T {
  VkInstance instance;
  VkPhysicalDevice real;
  VkPhysicalDeviceType kind;
} adapter;

enum { MOST_ADAPTERS = 16 };

typedef struct object {
  struct object *next;
  const void *handle;
  const void *parent; /* which takes it along when it goes */
  VkDevice device;

  /* Of an instance */
  VkDebugUtilsMessengerEXT messenger;
  adapter adapters[MOST_ADAPTERS];
  /* Of a device */
  adapter *adapter;
  uint32_t enabled; /* a bit for each of ABILITIES */
  int is_lost;
  /* Of memory. A buffer has `data` too */
  char *data, *host_copy;
  VkDeviceSize bytes;
  VkMemoryPropertyFlags properties;
  /* Of a command buffer */
  int64_t workgroups, copies;
  uint32_t *filled, filling; /* the first word of its last fill */
  int has_run;
  /* Of a fence */
  int is_skipped;
} object;

static object *objects;

static object *keep(VkDevice device, const void *handle, const void *parent) {
  object *const own = calloc(1, sizeof *own);
  pthread_mutex_lock(&lock);
  own->next = objects, own->handle = handle, own->parent = parent, own->device = device;
  objects = own;
  driver.objects++;
  pthread_mutex_unlock(&lock);
  return own;
}

/* To go on without it would only crash somewhere less telling. */
static object *find(const void *handle) {
  pthread_mutex_lock(&lock);
  object *own = objects;
  while (own && own->handle != handle) own = own->next;
  pthread_mutex_unlock(&lock);
  if (!own) complain("%p was never made, or has been destroyed", handle), abort();
  return own;
}

static void forget(const void *handle) {
  if (!handle) return;
  find(handle);
  int outlives = 0;
  pthread_mutex_lock(&lock);
  for (object **link = &objects, *own; (own = *link);)
    if (own->handle == handle || own->parent == handle) {
      *link = own->next;
      free(own);
      driver.objects--;
    } else {
      outlives |= own->device == handle;
      link = &own->next;
    }
  pthread_mutex_unlock(&lock);
  if (outlives) complain("an object outlives its device");
}

/* What a call that fails leaves in its result is undefined. */
#define RUBBISH ((void *)0xbad0)

#define CHECKED_OBJECT(Kind, check)                                                             \
  static VkResult Create##Kind(VkDevice device, const Vk##Kind##CreateInfo *info,               \
                               const VkAllocationCallbacks *heap, Vk##Kind *made) {             \
    check(info);                                                                                \
    *made = RUBBISH;                                                                            \
    const VkResult result = UNLESS_IT_FAILS(real.Create##Kind(device, info, heap, made));       \
    if (!result) keep(device, *made, NULL);                                                     \
    return result;                                                                              \
  }                                                                                             \
  static void Destroy##Kind(VkDevice device, Vk##Kind own, const VkAllocationCallbacks *heap) { \
    forget(own);                                                                                \
    real.Destroy##Kind(device, own, heap);                                                      \
  }

#define PLAIN_OBJECT(Kind) CHECKED_OBJECT(Kind, (void))

/* Vulkan's way to give a list. */
static VkResult give(const void *items, uint32_t count, size_t size, uint32_t *room, void *to) {
  const int is_cut = to && *room < count;
  if (!is_cut) *room = count;
  if (to) memcpy(to, items, *room * size);
  return is_cut ? VK_INCOMPLETE : VK_SUCCESS;
}
