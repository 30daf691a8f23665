/* The instance, and the devices that it lists. */

static const char *const VALIDATION = "VK_LAYER_KHRONOS_validation";

static VkBool32 hear(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                     VkDebugUtilsMessageTypeFlagsEXT type,
                     const VkDebugUtilsMessengerCallbackDataEXT *data, void *context) {
  (void)severity, (void)type, (void)context;
  complain("%s: %s", data->pMessageIdName, data->pMessage);
  return VK_FALSE;
}

static void *real_extension(VkInstance instance, const char *name) {
  return (void *)real.GetInstanceProcAddr(instance, name);
}

static VkResult create_validated(VkInstanceCreateInfo info, VkInstance *made) {
  const char *extensions[16] = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                                VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
  for (uint32_t n = 0; n < info.enabledExtensionCount; n++)
    extensions[2 + n] = info.ppEnabledExtensionNames[n];
  const VkValidationFeatureEnableEXT hazards =
      VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  info.pNext = &(VkValidationFeaturesEXT){VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                          .enabledValidationFeatureCount = 1, &hazards};
  info.enabledLayerCount = 1, info.ppEnabledLayerNames = &VALIDATION;
  info.enabledExtensionCount += 2, info.ppEnabledExtensionNames = extensions;
  const VkResult result = real.CreateInstance(&info, NULL, made);
  if (result) return result;
  const VkDebugUtilsMessengerCreateInfoEXT listening = {
      VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT, .pfnUserCallback = hear};
  const PFN_vkCreateDebugUtilsMessengerEXT listen =
      real_extension(*made, "vkCreateDebugUtilsMessengerEXT");
  return listen(*made, &listening, NULL, &keep(NULL, *made, NULL)->messenger);
}

static VkResult CreateInstance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *heap,
                               VkInstance *made) {
  DEMAND(info->pApplicationInfo && info->pApplicationInfo->apiVersion == VK_API_VERSION_1_1);
  DEMAND(!info->pNext && !info->enabledLayerCount && !heap);
  DEMAND(!driver.is_baseline || (!info->enabledExtensionCount && !info->flags));
  static VkInstance spare; /* or the loader would load every driver again for each instance */
  if (!spare) real.CreateInstance(info, NULL, &spare);
  *made = RUBBISH;
  if (!driver.skips_validation) return UNLESS_IT_FAILS(create_validated(*info, made));
  const VkResult result = UNLESS_IT_FAILS(real.CreateInstance(info, NULL, made));
  if (!result) keep(NULL, *made, NULL);
  return result;
}

static void DestroyInstance(VkInstance instance, const VkAllocationCallbacks *heap) {
  if (instance && find(instance)->messenger) {
    const PFN_vkDestroyDebugUtilsMessengerEXT stop =
        real_extension(instance, "vkDestroyDebugUtilsMessengerEXT");
    stop(instance, find(instance)->messenger, NULL);
  }
  forget(instance);
  real.DestroyInstance(instance, heap);
}

static VkResult EnumerateInstanceExtensionProperties(const char *layer, uint32_t *count,
                                                     VkExtensionProperties *to) {
  if (driver.is_baseline) return *count = 0, UNLESS_IT_FAILS(VK_SUCCESS);
  return UNLESS_IT_FAILS(real.EnumerateInstanceExtensionProperties(layer, count, to));
}

static VkPhysicalDeviceType real_kind(VkPhysicalDevice device) {
  VkPhysicalDeviceProperties properties;
  real.GetPhysicalDeviceProperties(device, &properties);
  return properties.deviceType;
}

/* Only a software device can pose as another kind, since all of its memory can be mapped. */
static VkResult EnumeratePhysicalDevices(VkInstance instance, uint32_t *room,
                                         VkPhysicalDevice *to) {
  adapter *const adapters = find(instance)->adapters;
  VkPhysicalDevice listed[MOST_ADAPTERS], software = NULL;
  uint32_t count = COUNT_OF(listed);
  const VkResult result = UNLESS_IT_FAILS(real.EnumeratePhysicalDevices(instance, &count, listed));
  if (result < 0) return result;
  for (uint32_t n = 0; n < count; n++)
    if (real_kind(listed[n]) == VK_PHYSICAL_DEVICE_TYPE_CPU) software = listed[n];
  if (driver.kind_count) count = software ? (uint32_t)driver.kind_count : 0;
  for (uint32_t n = 0; n < count; n++) {
    adapters[n] = driver.kind_count ? (adapter){instance, software, driver.kinds[n]}
                                    : (adapter){instance, listed[n], real_kind(listed[n])};
    listed[n] = &adapters[n];
  }
  return give(listed, count, sizeof(VkPhysicalDevice), room, to);
}

static void GetPhysicalDeviceQueueFamilyProperties(adapter *own, uint32_t *count,
                                                   VkQueueFamilyProperties *to) {
  real.GetPhysicalDeviceQueueFamilyProperties(own->real, count, to);
  for (uint32_t n = 0; driver.is_baseline && to && n < *count; n++) to[n].timestampValidBits = 0;
}

/* Android's profiles of 2021 and 2022 promise a compute shader only Vulkan's least limits. */
static void cut_to_baseline(VkPhysicalDeviceLimits *limits) {
  limits->maxImageDimension2D = limits->maxMemoryAllocationCount = 4096;
  limits->maxUniformBufferRange = limits->maxComputeSharedMemorySize = 16384;
  limits->maxStorageBufferRange = 1 << 27;
  limits->maxPushConstantsSize = limits->maxComputeWorkGroupInvocations = 128;
  limits->maxBoundDescriptorSets = 4;
  limits->maxPerStageDescriptorStorageBuffers = limits->maxPerStageDescriptorStorageImages = 4;
  limits->maxPerStageDescriptorUniformBuffers = 12;
  limits->maxDescriptorSetStorageBuffers = 24;
  limits->minUniformBufferOffsetAlignment = limits->minStorageBufferOffsetAlignment = 256;
  limits->nonCoherentAtomSize = 256;
  limits->bufferImageGranularity = 131072;
  limits->timestampComputeAndGraphics = VK_FALSE;
  for (int axis = 0; axis < 3; axis++) {
    limits->maxComputeWorkGroupCount[axis] = 65535;
    limits->maxComputeWorkGroupSize[axis] = axis < 2 ? 128 : 64;
  }
}

static void GetPhysicalDeviceProperties(adapter *own, VkPhysicalDeviceProperties *to) {
  static const char *const KINDS[] = {"Other", "Integrated", "Discrete", "Virtual", "Software"};
  real.GetPhysicalDeviceProperties(own->real, to);
  to->deviceType = own->kind;
  to->driverVersion += (uint32_t)driver.driver_version;
  if (driver.kind_count) sprintf(to->deviceName, "%s test device", KINDS[own->kind]);
  if (driver.is_baseline) to->apiVersion = VK_API_VERSION_1_1, cut_to_baseline(&to->limits);
  if (driver.minor_version) to->apiVersion = VK_MAKE_API_VERSION(0, 1, driver.minor_version, 0);
  if (driver.most_bound_bytes) to->limits.maxStorageBufferRange = driver.most_bound_bytes;
  if (driver.most_allocations) to->limits.maxMemoryAllocationCount = driver.most_allocations;
}

static VkDeviceSize most_allocated_bytes(const adapter *own) {
  VkPhysicalDeviceMaintenance3Properties sizes = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &sizes};
  real.GetPhysicalDeviceProperties2(own->real, &all);
  if (driver.most_allocated_bytes) return (VkDeviceSize)driver.most_allocated_bytes;
  return driver.is_baseline ? 1 << 30 : sizes.maxMemoryAllocationSize;
}
