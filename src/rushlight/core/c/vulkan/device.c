/* Opens a device. Nothing beyond Vulkan 1.1 is asked about, or enabled, unless it is reported. */

#define FLOAT_CONTROLS "VK_KHR_shader_float_controls"

/* Cooperative matrices need all of these. */
typedef struct matrix_features {
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices;
  VkPhysicalDeviceVulkanMemoryModelFeatures memory_model;
  VkPhysicalDeviceShaderFloat16Int8Features halves;
  VkPhysicalDeviceSubgroupSizeControlFeatures subgroups;
} matrix_features;

static const char *const MATRIX_EXTENSIONS[] = {
    "VK_KHR_cooperative_matrix", "VK_KHR_vulkan_memory_model", "VK_KHR_shader_float16_int8",
    "VK_EXT_subgroup_size_control"};
enum { MATRIX_EXTENSION_COUNT = sizeof MATRIX_EXTENSIONS / sizeof *MATRIX_EXTENSIONS };

static void *chain_matrix_features(matrix_features *own) {
  *own = (matrix_features){
      {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR, &own->memory_model,
       .cooperativeMatrix = 1},
      {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES, &own->halves,
       .vulkanMemoryModel = 1, .vulkanMemoryModelDeviceScope = 1 /* for index checks' atomics */},
      {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES, &own->subgroups,
       .shaderFloat16 = 1},
      {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES, NULL,
       .computeFullSubgroups = 1},
  };
  return own;
}

static void ask_properties(const rl_gpu *gpu, VkDispatchable device, void *blank) {
  VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, blank};
  gpu->vk.GetPhysicalDeviceProperties2(device, &all);
}

static VkPhysicalDeviceFeatures ask_features(const rl_gpu *gpu, VkDispatchable device, void *more) {
  VkPhysicalDeviceFeatures2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, more};
  gpu->vk.GetPhysicalDeviceFeatures2(device, &all);
  return all.features;
}

static int has_matrix_features(const rl_gpu *gpu, VkDispatchable device, extension_list offered) {
  matrix_features found;
  for (int n = 0; n < MATRIX_EXTENSION_COUNT; n++)
    if (!has_extension(offered, MATRIX_EXTENSIONS[n])) return 0;
  ask_features(gpu, device, chain_matrix_features(&found));
  return found.matrices.cooperativeMatrix && found.memory_model.vulkanMemoryModel &&
         found.memory_model.vulkanMemoryModelDeviceScope && found.halves.shaderFloat16 &&
         found.subgroups.computeFullSubgroups;
}

static int is_of_use(const VkCooperativeMatrixPropertiesKHR *own) {
  return (own->MSize == 8 || own->MSize == 16) && own->NSize == own->MSize &&
         own->KSize == own->MSize && own->scope == VK_SCOPE_SUBGROUP_KHR &&
         own->AType == VK_COMPONENT_TYPE_FLOAT16_KHR && own->BType == own->AType &&
         own->CType == VK_COMPONENT_TYPE_FLOAT32_KHR && own->ResultType == own->CType;
}

/* Only where all subgroups have one size, as those shaders assume. */
static void find_matrices(const attempt *own, vk_finder *find, VkDispatchable device) {
  typedef VkResult lister(VkDispatchable, uint32_t *, VkCooperativeMatrixPropertiesKHR *);
  rl_gpu *const gpu = own->gpu;
  VkPhysicalDeviceSubgroupSizeControlProperties sizes = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  ask_properties(gpu, device, &sizes);
  lister *const list =
      (lister *)find(gpu->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
  uint32_t count = 0;
  if (!list || sizes.minSubgroupSize != sizes.maxSubgroupSize || sizes.minSubgroupSize < 8 ||
      sizes.minSubgroupSize > gpu->facts.limits.invocations || list(device, &count, NULL) < 0)
    return;
  VkCooperativeMatrixPropertiesKHR *const shapes = gpu_array(own, count, sizeof *shapes);
  for (uint32_t n = 0; shapes && n < count; n++)
    shapes[n].sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR;
  if (!shapes || list(device, &count, shapes) < 0) return;
  for (uint32_t n = 0; n < count; n++) {
    if (!is_of_use(&shapes[n])) continue;
    gpu->facts.limits.matrix_side = rl_max(gpu->facts.limits.matrix_side, shapes[n].MSize);
    gpu->facts.limits.subgroup = sizes.minSubgroupSize;
  }
}

static int is_discrete(const rl_gpu *gpu) {
  return gpu->type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}
static int is_software(const rl_gpu *gpu) { return gpu->type == VK_PHYSICAL_DEVICE_TYPE_CPU; }

static void find_limits(rl_gpu *gpu, const adapter *chosen) {
  const VkPhysicalDeviceLimits *const own = &chosen->properties.limits;
  VkPhysicalDeviceMaintenance3Properties more = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  ask_properties(gpu, chosen->handle, &more);
  const int64_t allocation_bytes = more.maxMemoryAllocationSize < RL_MOST_BYTES
                                       ? (int64_t)more.maxMemoryAllocationSize
                                       : RL_MOST_BYTES;
  const int64_t invocations =
      rl_min(own->maxComputeWorkGroupInvocations, own->maxComputeWorkGroupSize[0]);
  gpu->facts.limits = (rl_gpu_limits){
      /* Mali cannot run as many as it states of a shader that takes many registers. */
      .invocations = is_discrete(gpu) || is_software(gpu) ? invocations : rl_min(invocations, 256),
      .shared_bytes = own->maxComputeSharedMemorySize,
      .workgroups = rl_min(own->maxComputeWorkGroupCount[0], 1 << 20),
      .storage_buffers =
          rl_min(own->maxPerStageDescriptorStorageBuffers, own->maxDescriptorSetStorageBuffers),
      .storage_images = own->maxPerStageDescriptorStorageImages,
      .binding_bytes = rl_min(own->maxStorageBufferRange, allocation_bytes),
      .image_side = own->maxImageDimension2D,
      .allocation_bytes = allocation_bytes,
      .allocations = own->maxMemoryAllocationCount,
      /* Vulkan tells neither of these. A slow GPU of each kind does that much work in a quarter of
       * a second, and watchdogs allow about two. */
      .cores = is_discrete(gpu)   ? 128
               : is_software(gpu) ? 2
                                  : 8,
      .submission_work = INT64_C(1) << (is_discrete(gpu) ? 38 : 32),
  };
}

static void adopt_adapter(rl_gpu *gpu, const adapter *chosen) {
  static const char kinds[][11] = {"discrete", "integrated", "virtual", "other", "software"};
  const VkPhysicalDeviceProperties *const own = &chosen->properties;
  memcpy(gpu->facts.name, own->deviceName, sizeof gpu->facts.name - 1);
  gpu->facts.kind = kinds[rank_of_type(own->deviceType)];
  gpu->type = own->deviceType;
  gpu->queue_family = chosen->queue_family;
  gpu->timestamp_bits = chosen->timestamp_bits;
  gpu->tick_nanoseconds = own->limits.timestampPeriod;
  gpu->identity = add_to_key(sizeof(void *), own, offsetof(VkPhysicalDeviceProperties, deviceName));
  gpu->identity = add_to_key(gpu->identity, own->deviceName, strlen(gpu->facts.name));
  gpu->identity = add_to_key(gpu->identity, own->pipelineCacheUUID, sizeof own->pipelineCacheUUID);
  gpu->vk.GetPhysicalDeviceMemoryProperties(chosen->handle, &gpu->heaps);
  find_limits(gpu, chosen);
}

static int keeps_nan(const rl_gpu *gpu, VkDispatchable device) {
  VkPhysicalDeviceFloatControlsProperties controls = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES};
  ask_properties(gpu, device, &controls);
  return controls.shaderSignedZeroInfNanPreserveFloat32 != 0;
}

static int open_device(const attempt *own, vk_finder *find, VkDispatchable device) {
  static const char subset[] =
      "VK_KHR_portability_subset"; /* which must be enabled if it is there */
  rl_gpu *const gpu = own->gpu;
  const extension_list offered = list_extensions(own, device);
  const char *extensions[MATRIX_EXTENSION_COUNT + 2];
  uint32_t count = 0;
  if (has_matrix_features(gpu, device, offered)) find_matrices(own, find, device);
  for (; gpu->facts.limits.matrix_side && count < MATRIX_EXTENSION_COUNT; count++)
    extensions[count] = MATRIX_EXTENSIONS[count];
  gpu->keeps_nan = has_extension(offered, FLOAT_CONTROLS) && keeps_nan(gpu, device);
  if (gpu->keeps_nan) extensions[count++] = FLOAT_CONTROLS;
  if (has_extension(offered, subset)) extensions[count++] = subset;

  matrix_features for_matrices;
  const VkPhysicalDeviceFeatures features = {ask_features(gpu, device, NULL).robustBufferAccess};
  const VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                         .queueFamilyIndex = gpu->queue_family, .queueCount = 1,
                                         .pQueuePriorities = &(float){1}};
  const VkDeviceCreateInfo settings = {
      VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      gpu->facts.limits.matrix_side ? chain_matrix_features(&for_matrices) : NULL,
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queue,
      .enabledExtensionCount = count,
      .ppEnabledExtensionNames = extensions,
      .pEnabledFeatures = &features,
  };
  VkDispatchable made;
  if (!VK_CALL(own, CreateDevice, device, &settings, NULL, &made)) return 0;
  gpu->device = made;
  if (!find_functions(own, gpu->vk.GetDeviceProcAddr, made, VK_DEVICE_FUNCTIONS(VK_NAME),
                      &gpu->vk.CreateBuffer))
    return 0;
  gpu->vk.GetDeviceQueue(made, gpu->queue_family, 0, &gpu->queue);
  return 1;
}

static rl_gpu *share_gpu(rl_gpu *gpu) { return atomic_fetch_add(&gpu->users, 1), gpu; }

void rl_close_gpu(rl_gpu *gpu) {
  if (!gpu || atomic_fetch_sub(&gpu->users, 1) != 1) return;
  if (!is_inherited(gpu)) {
    if (gpu->device) gpu->vk.DestroyDevice(gpu->device, NULL);
    if (gpu->vk.DestroyInstance) gpu->vk.DestroyInstance(gpu->instance, NULL);
    rl_destroy_lock(&gpu->queue_lock);
  }
  free_chain(gpu->memory, gpu->allocator);
}

/* Null on failure. */
static rl_gpu *open_gpu(const rushlight_options *options, outcome *result) {
  const allocator from = {options->allocate, options->release, NULL, options->context};
  chain *first = NULL;
  rl_gpu *const gpu = add_to_chain(&first, &from, sizeof *gpu, 1, result);
  if (!gpu) return NULL;
  *gpu = (rl_gpu){.users = 1, .allocator = from, .memory = first, .process = rl_process()};
  rl_make_lock(&gpu->queue_lock);
  const attempt own = {gpu, &gpu->allocator, result, &(estate){0}};
  vk_finder *const find = open_loader(&own, options->vulkan_library);
  adapter chosen = {0};
  if (find && open_instance(&own, find) &&
      choose_adapter(&own, options->vulkan_device ? options->vulkan_device : "", &chosen)) {
    adopt_adapter(gpu, &chosen);
    open_device(&own, find, chosen.handle);
  }
  return end_attempt(&own) ? gpu : (rl_close_gpu(gpu), NULL);
}
