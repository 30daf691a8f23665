/* Memory, as each arrangement has it, and the buffers and images in it. */

enum {
  LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
  VISIBLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT,
  COHERENT = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
  CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
  GARBAGE = 0x7b, /* as a float or an index, it is huge */
};

/* Each is made of the software device's one type. Vulkan promises a coherent type somewhere. */
static const VkPhysicalDeviceMemoryProperties ARRANGEMENTS[] = {
    [DISCRETE_MEMORY] = {3,
                         {{LOCAL, 0}, {VISIBLE | COHERENT, 1}, {VISIBLE | COHERENT | CACHED, 1}},
                         2,
                         {{1u << 31, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}, {1u << 31}}},
    [INCOHERENT_MEMORY] = {2,
                           {{LOCAL | VISIBLE | CACHED, 0}, {VISIBLE | COHERENT, 1}},
                           2,
                           {{1u << 31, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}, {1u << 28}}},
};

static void GetPhysicalDeviceMemoryProperties(adapter *own, VkPhysicalDeviceMemoryProperties *to) {
  *to = ARRANGEMENTS[driver.memory];
  if (!driver.memory) real.GetPhysicalDeviceMemoryProperties(own->real, to);
}

static void offer_every_type(VkMemoryRequirements *needs) {
  if (driver.memory)
    needs->memoryTypeBits = (1u << ARRANGEMENTS[driver.memory].memoryTypeCount) - 1;
}

static void GetBufferMemoryRequirements(VkDevice device, VkBuffer own, VkMemoryRequirements *to) {
  real.GetBufferMemoryRequirements(device, own, to);
  offer_every_type(to);
}

static void GetImageMemoryRequirements(VkDevice device, VkImage own, VkMemoryRequirements *to) {
  real.GetImageMemoryRequirements(device, own, to);
  offer_every_type(to);
}

static void scramble(object *memory) {
  if (memory->data) memset(memory->data, GARBAGE, memory->bytes);
  if (memory->host_copy) memset(memory->host_copy, GARBAGE, memory->bytes);
}

/* All that can be is mapped at once, and none starts as zeros. */
static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                               const VkAllocationCallbacks *heap, VkDeviceMemory *made) {
  DEMAND(info->allocationSize <= most_allocated_bytes(find(device)->adapter));
  DEMAND(driver.allocations < limits.maxMemoryAllocationCount);
  VkMemoryAllocateInfo passed = *info;
  if (driver.memory) passed.memoryTypeIndex = 0;
  *made = RUBBISH;
  if (fails()) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  const VkResult result = real.AllocateMemory(device, &passed, heap, made);
  if (result) return result;
  VkPhysicalDeviceMemoryProperties arranged;
  GetPhysicalDeviceMemoryProperties(find(device)->adapter, &arranged);
  object *const own = keep(device, *made, NULL);
  own->bytes = info->allocationSize;
  own->properties = arranged.memoryTypes[info->memoryTypeIndex].propertyFlags;
  if (driver.memory || own->properties & VISIBLE)
    real.MapMemory(device, *made, 0, VK_WHOLE_SIZE, 0, (void **)&own->data);
  if (driver.memory && (own->properties & (VISIBLE | COHERENT)) == VISIBLE)
    DEMAND(!posix_memalign((void **)&own->host_copy, limits.minMemoryMapAlignment, own->bytes));
  scramble(own);
  driver.allocations++;
  return VK_SUCCESS;
}

static void FreeMemory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks *heap) {
  if (memory) free(find(memory)->host_copy), driver.allocations--;
  forget(memory);
  real.FreeMemory(device, memory, heap);
}

static VkResult MapMemory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset,
                          VkDeviceSize bytes, VkMemoryMapFlags flags, void **data) {
  const object *const own = find(memory);
  DEMAND(own->device == device && own->properties & VISIBLE && !flags);
  DEMAND(bytes == VK_WHOLE_SIZE || offset + bytes <= own->bytes);
  *data = RUBBISH;
  if (fails()) return VK_ERROR_MEMORY_MAP_FAILED;
  *data = (own->host_copy ? own->host_copy : own->data) + offset;
  return VK_SUCCESS;
}

static void reconcile(const VkMappedMemoryRange *range, int is_flush) {
  const object *const own = find(range->memory);
  const VkDeviceSize start = range->offset, atom = limits.nonCoherentAtomSize;
  const VkDeviceSize end = range->size == VK_WHOLE_SIZE ? own->bytes : start + range->size;
  DEMAND(start <= end && end <= own->bytes);
  DEMAND(start % atom == 0 && (end % atom == 0 || end == own->bytes));
  if (!own->host_copy) return;
  char *const device = own->data + start, *const host = own->host_copy + start;
  memcpy(is_flush ? device : host, is_flush ? host : device, end - start);
  ++*(is_flush ? &driver.flushes : &driver.invalidations);
}

static VkResult FlushMappedMemoryRanges(VkDevice device, uint32_t count,
                                        const VkMappedMemoryRange *ranges) {
  if (fails()) return VK_ERROR_OUT_OF_HOST_MEMORY;
  for (uint32_t n = 0; n < count; n++) reconcile(&ranges[n], 1);
  return real.FlushMappedMemoryRanges(device, count, ranges);
}

static VkResult InvalidateMappedMemoryRanges(VkDevice device, uint32_t count,
                                             const VkMappedMemoryRange *ranges) {
  if (fails()) return VK_ERROR_OUT_OF_HOST_MEMORY;
  for (uint32_t n = 0; n < count; n++) reconcile(&ranges[n], 0);
  return real.InvalidateMappedMemoryRanges(device, count, ranges);
}

static void check_image(const VkImageCreateInfo *info) {
  DEMAND(info->extent.width <= limits.maxImageDimension2D);
  DEMAND(info->extent.height <= limits.maxImageDimension2D);
}

PLAIN_OBJECT(Buffer)
CHECKED_OBJECT(Image, check_image)
PLAIN_OBJECT(ImageView)

static VkResult BindBufferMemory(VkDevice device, VkBuffer own, VkDeviceMemory memory,
                                 VkDeviceSize offset) {
  if (find(memory)->data) find(own)->data = find(memory)->data + offset;
  return UNLESS_IT_FAILS(real.BindBufferMemory(device, own, memory, offset));
}

static VkResult BindImageMemory(VkDevice device, VkImage own, VkDeviceMemory memory,
                                VkDeviceSize offset) {
  return UNLESS_IT_FAILS(real.BindImageMemory(device, own, memory, offset));
}
