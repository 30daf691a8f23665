/* A Vulkan driver that runs nothing, since shaders are taken on trust. All that it makes is on the
 * heap, and it touches each range that it is told of, so that a sanitiser sees what is not there.
 */

enum { MOST_GPU_BYTES = 8 << 20 };

static struct idle_gpu {
  uint32_t type, is_coherent, has_matrices;
  int64_t calls, failing_call, submissions, failing_submission, objects, bytes;
  VkResult failure;
} idle_gpu;

/* Any object. A buffer's data is its memory's. */
typedef struct idle_object {
  char *data;
  uint64_t bytes;
} idle_object;

static idle_object *object_of(VkHandle handle) { return (idle_object *)(uintptr_t)handle; }

static VkResult idle_call(void) {
  return ++idle_gpu.calls == idle_gpu.failing_call ? idle_gpu.failure : 0;
}

static VkResult make_object(VkHandle *made, uint64_t bytes) {
  const VkResult result = idle_call();
  if (result) return result;
  *made = (uintptr_t)calloc(1, sizeof(idle_object));
  object_of(*made)->bytes = bytes;
  idle_gpu.objects++;
  return 0;
}

static void touch_range(VkHandle handle, uint64_t offset, uint64_t bytes) {
  const idle_object *const own = object_of(handle);
  EXPECT(bytes && bytes <= own->bytes && offset <= own->bytes - bytes);
  read_all(own->data + offset + bytes - 1, 1);
}

/* NOLINTBEGIN(misc-unused-parameters): they are Vulkan's */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"

static VkResult idle_Create(void *device, const void *settings, const void *heap, VkHandle *made) {
  return make_object(made, 0);
}

static void idle_Destroy(void *device, VkHandle own, const void *heap) {
  idle_gpu.objects--;
  free(object_of(own));
}

static VkResult idle_CreateInstance(const void *settings, const void *heap, VkHandle *made) {
  return make_object(made, 0);
}

static void idle_DestroyInstance(VkHandle own, const void *heap) { idle_Destroy(NULL, own, heap); }

static VkResult idle_EnumerateInstance(const char *layer, uint32_t *count, void *to) {
  return *count = 0, idle_call();
}

static VkResult idle_EnumeratePhysicalDevices(void *instance, uint32_t *count, void **to) {
  return *count = 1, *to = &idle_gpu, idle_call();
}

static VkResult idle_EnumerateDevice(void *device, const char *layer, uint32_t *count,
                                     VkExtensionProperties *to) {
  static const VkExtensionProperties all[] = {{"VK_KHR_shader_float_controls"},
                                              {"VK_KHR_cooperative_matrix"},
                                              {"VK_KHR_vulkan_memory_model"},
                                              {"VK_KHR_shader_float16_int8"},
                                              {"VK_EXT_subgroup_size_control"}};
  *count = idle_gpu.has_matrices ? COUNT_OF(all) : 1;
  if (to) memcpy(to, all, *count * sizeof *all);
  return idle_call();
}

static void idle_GetPhysicalDeviceProperties(void *device, VkPhysicalDeviceProperties *to) {
  *to = (VkPhysicalDeviceProperties){VK_API_VERSION_1_1, .deviceType = idle_gpu.type, "Idle"};
  to->limits = (VkPhysicalDeviceLimits){
      .maxImageDimension2D = 4096,
      .maxStorageBufferRange = MOST_GPU_BYTES / 8,
      .maxMemoryAllocationCount = 64,
      .maxPerStageDescriptorStorageBuffers = idle_gpu.has_matrices ? 64 : 4,
      .maxPerStageDescriptorStorageImages = 4,
      .maxDescriptorSetStorageBuffers = 64,
      .maxComputeSharedMemorySize = 16384,
      .maxComputeWorkGroupCount = {65535, 65535, 65535},
      .maxComputeWorkGroupInvocations = 128,
      .maxComputeWorkGroupSize = {128, 128, 64},
  };
}

static void idle_GetPhysicalDeviceProperties2(void *device, VkPhysicalDeviceProperties2 *to) {
  VkPhysicalDeviceMaintenance3Properties *const sizes = to->pNext;
  VkPhysicalDeviceSubgroupSizeControlProperties *const subgroups = to->pNext;
  VkPhysicalDeviceFloatControlsProperties *const floats = to->pNext;
  if (sizes->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES)
    sizes->maxMemoryAllocationSize = MOST_GPU_BYTES / 4;
  else if (floats->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES)
    floats->shaderSignedZeroInfNanPreserveFloat32 = 1;
  else
    subgroups->minSubgroupSize = subgroups->maxSubgroupSize = 32;
}

static VkResult idle_GetPhysicalDeviceCooperative(void *device, uint32_t *count,
                                                  VkCooperativeMatrixPropertiesKHR *to) {
  if (to)
    *to = (VkCooperativeMatrixPropertiesKHR){.MSize = 16,
                                             .NSize = 16,
                                             .KSize = 16,
                                             .CType = VK_COMPONENT_TYPE_FLOAT32_KHR,
                                             .ResultType = VK_COMPONENT_TYPE_FLOAT32_KHR,
                                             .scope = VK_SCOPE_SUBGROUP_KHR};
  return *count = 1, idle_call();
}

static void idle_GetPhysicalDeviceMemory(void *device, VkPhysicalDeviceMemoryProperties *to) {
  const uint32_t mapped = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
  const VkMemoryType only = {mapped | idle_gpu.is_coherent * VK_MEMORY_PROPERTY_HOST_COHERENT_BIT};
  *to = (VkPhysicalDeviceMemoryProperties){1, {only}, 1, {{MOST_GPU_BYTES}}};
}

static void idle_GetPhysicalDeviceQueue(void *device, uint32_t *count,
                                        VkQueueFamilyProperties *to) {
  *count = 1;
  *to = (VkQueueFamilyProperties){VK_QUEUE_COMPUTE_BIT, 1};
}

static VkResult idle_CreateBuffer(void *device, const VkBufferCreateInfo *settings,
                                  const void *heap, VkHandle *made) {
  return make_object(made, settings->size);
}

static VkResult idle_CreateImage(void *device, const VkImageCreateInfo *settings, const void *heap,
                                 VkHandle *made) {
  EXPECT(settings->extent[0] - 1 < 4096 && settings->extent[1] - 1 < 4096);
  return make_object(made, 256);
}

static void idle_GetRequirements(void *device, VkHandle own, VkMemoryRequirements *to) {
  *to = (VkMemoryRequirements){object_of(own)->bytes, 256, 1};
}

static VkResult idle_AllocateMemory(void *device, const VkMemoryAllocateInfo *settings,
                                    const void *heap, VkHandle *made) {
  const uint64_t bytes = settings->allocationSize;
  EXPECT(bytes && bytes <= MOST_GPU_BYTES / 4);
  if (idle_gpu.bytes + (int64_t)bytes > MOST_GPU_BYTES || make_object(made, bytes))
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  object_of(*made)->data = calloc(1, bytes);
  idle_gpu.bytes += (int64_t)bytes;
  return 0;
}

static void idle_FreeMemory(void *device, VkHandle own, const void *heap) {
  idle_gpu.bytes -= (int64_t)object_of(own)->bytes;
  free(object_of(own)->data);
  idle_Destroy(device, own, heap);
}

static VkResult idle_Bind(void *device, VkHandle own, VkHandle memory, uint64_t offset) {
  object_of(own)->data = object_of(memory)->data + offset;
  return idle_call();
}

static VkResult idle_MapMemory(void *device, VkHandle own, uint64_t offset, uint64_t bytes,
                               uint32_t flags, void **data) {
  return *data = object_of(own)->data + offset, idle_call();
}

static VkResult idle_Reconcile(void *device, uint32_t count, const VkMappedMemoryRange *ranges) {
  while (count--) touch_range(ranges[count].memory, ranges[count].offset, ranges[count].size);
  return idle_call();
}

static VkResult idle_CreateShaderModule(void *device, const VkShaderModuleCreateInfo *settings,
                                        const void *heap, VkHandle *made) {
  read_all(settings->pCode, (int64_t)settings->codeSize);
  return make_object(made, 0);
}

static VkResult idle_CreateComputePipelines(void *device, VkHandle cache, uint32_t count,
                                            const void *settings, const void *heap,
                                            VkHandle *made) {
  return make_object(made, 0);
}

static void idle_UpdateDescriptorSets(void *device, uint32_t count,
                                      const VkWriteDescriptorSet *own) {
  for (; count--; own++)
    if (own->pBufferInfo)
      touch_range(own->pBufferInfo->buffer, own->pBufferInfo->offset, own->pBufferInfo->range);
}

static void idle_CmdCopyBuffer(void *commands, VkHandle from, VkHandle to, uint32_t count,
                               const VkBufferCopy *part) {
  touch_range(from, part->srcOffset, part->size);
  touch_range(to, part->dstOffset, part->size);
}

static void idle_CmdPushConstants(void *commands, VkHandle layout, uint32_t stages, uint32_t offset,
                                  uint32_t bytes, const void *data) {
  EXPECT(offset + bytes <= 128);
  read_all(data, bytes);
}

/* A command buffer is its pool, which remembers only the word that it is to fill with 1. */

static VkResult idle_AllocateCommandBuffers(void *device,
                                            const VkCommandBufferAllocateInfo *settings,
                                            idle_object **made) {
  return *made = object_of(settings->commandPool), idle_call();
}

static void idle_CmdFillBuffer(idle_object *commands, VkHandle to, uint64_t offset,
                               uint64_t bytes) {
  touch_range(to, offset, bytes);
  commands->data = object_of(to)->data + offset;
}

static VkResult idle_QueueSubmit(void *queue, uint32_t count, const VkSubmitInfo *settings) {
  const idle_object *const commands = *settings->pCommandBuffers;
  if (++idle_gpu.submissions == idle_gpu.failing_submission) return idle_gpu.failure;
  if (commands->data) *(uint32_t *)commands->data = 1;
  return idle_call();
}

/* The first whose name begins so. The features that the core asks about start out true. */
__attribute__((visibility("default"))) rl_any_function vkGetInstanceProcAddr(void *owner,
                                                                             const char *name) {
#define ANSWER(start, function) {"vk" #start, (rl_any_function)(function)}
#define OWN(start) ANSWER(start, idle_##start)
  /* clang-format off */
  static const struct {
    const char *start;
    rl_any_function function;
  } answers[] = {
      OWN(CreateInstance), OWN(DestroyInstance), ANSWER(DestroyDevice, idle_DestroyInstance),
      OWN(EnumerateInstance), OWN(EnumeratePhysicalDevices), OWN(EnumerateDevice),
      OWN(GetPhysicalDeviceProperties2), OWN(GetPhysicalDeviceProperties),
      OWN(GetPhysicalDeviceCooperative), OWN(GetPhysicalDeviceMemory), OWN(GetPhysicalDeviceQueue),
      ANSWER(GetDeviceProcAddr, vkGetInstanceProcAddr), OWN(CreateBuffer),
      ANSWER(CreateImageView, idle_Create), OWN(CreateImage), OWN(AllocateMemory), OWN(FreeMemory),
      ANSWER(GetBufferMemory, idle_GetRequirements), ANSWER(GetImageMemory, idle_GetRequirements),
      OWN(Bind), OWN(MapMemory), ANSWER(Flush, idle_Reconcile), ANSWER(Invalidate, idle_Reconcile),
      OWN(CreateShaderModule), OWN(CreateComputePipelines), OWN(UpdateDescriptorSets),
      OWN(CmdCopyBuffer), OWN(CmdPushConstants), OWN(QueueSubmit),
      OWN(AllocateCommandBuffers), OWN(CmdFillBuffer), OWN(Create), OWN(Destroy),
  };
  /* clang-format on */
  for (int32_t n = 0; n < COUNT_OF(answers); n++)
    if (!strncmp(name, answers[n].start, strlen(answers[n].start))) return answers[n].function;
  return (rl_any_function)idle_call;
}

#pragma GCC diagnostic pop
/* NOLINTEND(misc-unused-parameters) */

/* The empty name is the program's own. */
static void offer_idle_gpu(dice *dice, rushlight_options *options) {
  idle_gpu = (struct idle_gpu){
      .type = one_in(dice, 2) ? VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU : (uint32_t)below(dice, 5),
      .is_coherent = one_in(dice, 2),
      .has_matrices = one_in(dice, 2),
      .failing_call = one_in(dice, 4) ? below(dice, 400) : 0,
      .failing_submission = one_in(dice, 3) ? below(dice, 8) : 0,
      .failure = one_in(dice, 2) ? VK_ERROR_DEVICE_LOST : VK_ERROR_OUT_OF_HOST_MEMORY,
  };
  options->vulkan_library = "";
  options->gpu_use = one_in(dice, 2) ? RUSHLIGHT_GPU_UNCHECKED : (int32_t)below(dice, 2);
}
