/* An open GPU, and work on it. Any of that may fail, and then the CPU takes over.
 *
 * Failure is sticky, as a load's is: once an attempt has failed, no later call reaches the driver,
 * and whatever would be made is null. */

struct rl_gpu {
  atomic_int users;
  allocator allocator; /* with no cap, since it may outlast any file */
  chain *memory;
  int64_t process;
  VkDispatchable instance, device, queue;
  uint32_t type, queue_family, timestamp_bits;
  float tick_nanoseconds;
  int32_t keeps_nan;
  uint64_t identity; /* of the device and its driver */
  atomic_int allocations;
  vk_functions vk;
  rl_lock queue_lock;
  VkPhysicalDeviceMemoryProperties heaps;
  rl_gpu_facts facts;
};

typedef VkResult vk_maker(VkDispatchable, const void *, const void *, VkHandle *);
typedef void vk_unmaker(VkDispatchable, VkHandle, const void *);

typedef struct gpu_object {
  vk_unmaker *destroy;
  VkHandle handle;
  struct gpu_object *next;
} gpu_object;

/* Memory and Vulkan's objects, which are all freed together. */
typedef struct estate {
  chain *memory;
  gpu_object *objects;
} estate;

typedef struct attempt {
  rl_gpu *gpu;
  const allocator *from;
  outcome *outcome; /* its message follows a colon, as a reason for falling back */
  estate *owner;    /* of what it makes */
} attempt;

/* An attempt's status says what kind of failure it has met. */
#define GPU_FAULT RUSHLIGHT_FAILED_CHECK
#define GPU_SHORTAGE RUSHLIGHT_OUT_OF_MEMORY /* which may pass */
#define GPU_UNSUITED RUSHLIGHT_BAD_INPUT     /* to these sizes, which is no cause for a warning */

static int is_going(const attempt *own) { return !own->outcome->status; }

static attempt on_behalf_of(const attempt *own, estate *owner) {
  return (attempt){own->gpu, own->from, own->outcome, owner};
}

static int is_lost(const rl_gpu *gpu) {
  return __atomic_load_n(&gpu->facts.is_lost, __ATOMIC_RELAXED);
}

static int is_inherited(const rl_gpu *gpu) { return gpu->process != rl_process(); }

/* `problem` is the rest of the sentence, after the device's name. */
SELDOM static int give_up(const attempt *own, rushlight_status kind, const char *problem) {
  return fail(own->outcome, kind, "the Vulkan device %s %s", own->gpu->facts.name, problem);
}

static int succeeded(const attempt *own, VkResult result) {
  if (result >= 0) return 1;
  if (result == VK_ERROR_DEVICE_LOST) {
    __atomic_store_n(&own->gpu->facts.is_lost, 1, __ATOMIC_RELAXED);
    return give_up(own, GPU_FAULT,
                   "was lost, as happens when its driver resets. Load the model again.");
  }
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY ||
      result == VK_ERROR_MEMORY_MAP_FAILED)
    return give_up(
        own, GPU_SHORTAGE,
        "is out of memory. Close other models, use smaller inputs, or quantise the model.");
  phrase problem = {0};
  append(&problem, "failed with error %d. Update its driver.", result);
  return give_up(own, GPU_FAULT, problem.text);
}

/* Before work on a device that was opened earlier. */
static int is_usable_gpu(const attempt *own) {
  if (is_inherited(own->gpu))
    return fail(own->outcome, RUSHLIGHT_CANNOT_BIND,
                "Vulkan cannot be used after fork, once the parent process has used it. Start the "
                "process afresh, as multiprocessing's 'spawn' does, and load the model there.");
  return !is_lost(own->gpu) || succeeded(own, VK_ERROR_DEVICE_LOST);
}

#define VK_CALL(own, name, ...) (is_going(own) && succeeded(own, (own)->gpu->vk.name(__VA_ARGS__)))
#define VK_DEVICE_CALL(own, name, ...) VK_CALL(own, name, (own)->gpu->device, __VA_ARGS__)

/* Zeroed. */
static void *gpu_array(const attempt *own, int64_t count, size_t size) {
  return add_to_chain(&own->owner->memory, own->from, times(count, (int64_t)size), 1, own->outcome);
}

/* Made before the object itself, which then cannot leak. */
static gpu_object *new_gpu_object(const attempt *own, vk_unmaker *destroy) {
  gpu_object *const object = gpu_array(own, 1, sizeof *object);
  if (!object) return NULL;
  *object = (gpu_object){destroy, 0, own->owner->objects};
  return own->owner->objects = object;
}

static VkHandle create_object(const attempt *own, vk_maker *create, vk_unmaker *destroy,
                              const void *settings) {
  gpu_object *const object = new_gpu_object(own, destroy);
  VkHandle made;
  if (!object || !succeeded(own, create(own->gpu->device, settings, NULL, &made))) return 0;
  return object->handle = made;
}

#define VK_CREATE(own, kind, ...)                                               \
  create_object(own, (own)->gpu->vk.Create##kind, (own)->gpu->vk.Destroy##kind, \
                &(Vk##kind##CreateInfo){__VA_ARGS__})

/* The estate may lie in its own memory. */
static void free_estate(rl_gpu *gpu, const allocator *from, estate *own) {
  const estate gone = *own;
  *own = (estate){0};
  for (const gpu_object *each = gone.objects; each && !is_inherited(gpu); each = each->next) {
    if (!each->handle) continue;
    each->destroy(gpu->device, each->handle, NULL);
    if (each->destroy == gpu->vk.FreeMemory) atomic_fetch_sub(&gpu->allocations, 1);
  }
  free_chain(gone.memory, *from);
}

static int end_attempt(const attempt *own) {
  free_estate(own->gpu, own->from, own->owner);
  return is_going(own);
}

static uint64_t add_to_key(uint64_t key, const void *data, size_t bytes) {
  for (const uint8_t *byte = data; bytes--; key ^= key >> 29) key = (key ^ *byte++) * RL_HASH_STEP;
  return key;
}
