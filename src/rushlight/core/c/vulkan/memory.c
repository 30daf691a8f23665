/* Buffers and images, and the values that a graph makes of them. */

enum {
  GPU_ALIGNMENT = 256, /* the most that a device may ask of a binding's offset, or of a flush */
  GPU_CHUNK_BYTES = 256 << 20,
  ON_DEVICE = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
  MAPPED = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT,
  COHERENT = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
  CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
};

/* Sets of properties for memory to have, best first. Zero ends them. */
static const uint8_t FOR_DEVICE_ALONE[] = {ON_DEVICE, 0};
static const uint8_t FOR_BOTH[] = {ON_DEVICE | MAPPED | CACHED, ON_DEVICE | MAPPED, ON_DEVICE, 0};
static const uint8_t FOR_STAGING[] = {MAPPED | CACHED | COHERENT, MAPPED | CACHED, MAPPED, 0};
static const uint8_t FOR_UNIFORMS[] = {ON_DEVICE | MAPPED, MAPPED, 0};

/* Where the GPU shares the host's memory, tensors are mapped, and need no staging. */
static const uint8_t *for_tensors(const rl_gpu *gpu) {
  const int is_unified = gpu->type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU || is_software(gpu);
  return is_unified ? FOR_BOTH : FOR_DEVICE_ALONE;
}

/* A buffer or an image, with an allocation of its own. */
typedef struct gpu_resource {
  VkHandle handle, memory;
  VkHandle view; /* of an image */
  char *mapping; /* or null */
  int32_t is_coherent;
} gpu_resource;

/* Part of a buffer, or all of an image. */
typedef struct gpu_value {
  const gpu_resource *resource;
  int64_t offset, bytes;
} gpu_value;

static const VkImageSubresourceRange WHOLE_IMAGE = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};

static int64_t divide_up(int64_t number, int64_t step) { return (number + step - 1) / step; }
static int64_t gpu_aligned(int64_t bytes) {
  return divide_up(bytes, GPU_ALIGNMENT) * GPU_ALIGNMENT;
}

/* The first that will do and is untried, or -1. Special memory, such as protected, never does. */
static int32_t find_memory_type(const rl_gpu *gpu, VkMemoryRequirements needs, uint32_t wanted) {
  for (uint32_t n = 0; n < gpu->heaps.memoryTypeCount; n++) {
    const VkMemoryType type = gpu->heaps.memoryTypes[n];
    if (needs.memoryTypeBits >> n & 1 && (type.propertyFlags & wanted) == wanted &&
        type.propertyFlags < 2 * CACHED &&
        needs.size <= gpu->heaps.memoryHeaps[type.heapIndex].size)
      return (int32_t)n;
  }
  return ABSENT;
}

/* A heap that the host can map may be small, so a full one leads on to the next choice. */
static VkResult allocate_first(rl_gpu *gpu, VkMemoryRequirements needs, const uint8_t **choices,
                               gpu_resource *resource) {
  for (; **choices; ++*choices) {
    const int32_t type = find_memory_type(gpu, needs, **choices);
    if (type == ABSENT) continue;
    const VkMemoryAllocateInfo settings = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, needs.size,
                                           (uint32_t)type};
    resource->is_coherent = (gpu->heaps.memoryTypes[type].propertyFlags & COHERENT) != 0;
    const VkResult result = gpu->vk.AllocateMemory(gpu->device, &settings, NULL, &resource->memory);
    if (result != VK_ERROR_OUT_OF_DEVICE_MEMORY) return result;
    needs.memoryTypeBits &= ~(1u << type);
  }
  return VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

static int give_memory(const attempt *own, VkMemoryRequirements needs, const uint8_t *choices,
                       gpu_resource *resource) {
  rl_gpu *const gpu = own->gpu;
  gpu_object *const object = new_gpu_object(own, gpu->vk.FreeMemory);
  if (!object) return 0;
  const int has_room = atomic_fetch_add(&gpu->allocations, 1) < gpu->facts.limits.allocations &&
                       needs.size <= (uint64_t)gpu->facts.limits.allocation_bytes;
  if (!succeeded(own, has_room ? allocate_first(gpu, needs, &choices, resource)
                               : VK_ERROR_OUT_OF_DEVICE_MEMORY))
    return atomic_fetch_sub(&gpu->allocations, 1), 0;
  object->handle = resource->memory;
  return !(*choices & MAPPED) || VK_DEVICE_CALL(own, MapMemory, resource->memory, 0, UINT64_MAX, 0,
                                                (void **)&resource->mapping);
}

static gpu_value new_buffer(const attempt *own, int64_t bytes, const uint8_t *choices) {
  gpu_resource *const made = gpu_array(own, 1, sizeof *made);
  const VkHandle handle =
      VK_CREATE(own, Buffer, VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                .size = (uint64_t)gpu_aligned(rl_max(bytes, 1)),
                .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                         VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT);
  VkMemoryRequirements needs;
  if (!handle) return (gpu_value){0};
  own->gpu->vk.GetBufferMemoryRequirements(own->gpu->device, made->handle = handle, &needs);
  if (give_memory(own, needs, choices, made))
    (void)VK_DEVICE_CALL(own, BindBufferMemory, handle, made->memory, 0);
  return (gpu_value){made, 0, bytes};
}

static const gpu_resource *new_image(const attempt *own, int64_t width, int64_t height,
                                     int is_half) {
  const uint32_t format = is_half ? VK_FORMAT_R16G16B16A16_SFLOAT : VK_FORMAT_R32G32B32A32_SFLOAT;
  gpu_resource *const made = gpu_array(own, 1, sizeof *made);
  const VkHandle handle = VK_CREATE(
      own, Image, VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO, .imageType = VK_IMAGE_TYPE_2D,
      .format = format, .extent = {(uint32_t)width, (uint32_t)height, 1}, .mipLevels = 1,
      .arrayLayers = 1, .samples = VK_SAMPLE_COUNT_1_BIT, .usage = VK_IMAGE_USAGE_STORAGE_BIT);
  VkMemoryRequirements needs;
  if (!handle) return NULL;
  own->gpu->vk.GetImageMemoryRequirements(own->gpu->device, made->handle = handle, &needs);
  if (give_memory(own, needs, FOR_DEVICE_ALONE, made))
    (void)VK_DEVICE_CALL(own, BindImageMemory, handle, made->memory, 0);
  made->view = VK_CREATE(own, ImageView, VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO, .image = handle,
                         .viewType = VK_IMAGE_VIEW_TYPE_2D, .format = format,
                         .subresourceRange = WHOLE_IMAGE);
  return made;
}

/* Lays the values that have bytes but no buffer end to end, in as few buffers as will hold them. */
static int house_values(const attempt *own, gpu_value *values, int64_t count,
                        const uint8_t *choices) {
  const int64_t room = rl_min(GPU_CHUNK_BYTES, own->gpu->facts.limits.allocation_bytes / 2);
  for (int64_t first = 0, stop = 0; first < count && is_going(own);) {
    int64_t end = 0;
    for (; stop < count; stop++) {
      if (values[stop].resource) continue;
      if (end && end + values[stop].bytes > room) break;
      values[stop].offset = end;
      end += gpu_aligned(values[stop].bytes);
    }
    const gpu_resource *const buffer = end ? new_buffer(own, end, choices).resource : NULL;
    for (; first < stop; first++)
      if (!values[first].resource) values[first].resource = buffer;
  }
  return is_going(own);
}

static gpu_value part_of(gpu_value whole, int64_t offset, int64_t bytes) {
  return (gpu_value){whole.resource, whole.offset + offset, bytes};
}

static int values_overlap(gpu_value a, gpu_value b) {
  return a.resource == b.resource && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
}

static char *mapping_of(gpu_value own) {
  return own.resource->mapping ? own.resource->mapping + own.offset : NULL;
}

static VkMappedMemoryRange range_of(gpu_value own) {
  return (VkMappedMemoryRange){VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE, NULL, own.resource->memory,
                               (uint64_t)own.offset, (uint64_t)gpu_aligned(own.bytes)};
}

/* After the host has written a mapped value, and before it reads one. */

static void show_to_gpu(const attempt *own, gpu_value value) {
  const VkMappedMemoryRange range = range_of(value);
  if (!value.resource->is_coherent && value.bytes)
    (void)VK_DEVICE_CALL(own, FlushMappedMemoryRanges, 1, &range);
}

static void show_to_host(const attempt *own, gpu_value value) {
  const VkMappedMemoryRange range = range_of(value);
  if (!value.resource->is_coherent && value.bytes)
    (void)VK_DEVICE_CALL(own, InvalidateMappedMemoryRanges, 1, &range);
}
