/* The part of Vulkan's interface that we use, so that building needs no SDK. A test holds it to
 * Khronos's headers. Members that we neither set nor read are grouped as `unused`. */

typedef uint64_t VkHandle;    /* of anything that a device makes */
typedef void *VkDispatchable; /* an instance, a device, a queue or a command buffer */
typedef int32_t VkResult;

enum {
  VK_API_VERSION_1_1 = 1 << 22 | 1 << 12,

  VK_NOT_READY = 1,
  VK_ERROR_OUT_OF_HOST_MEMORY = -1,
  VK_ERROR_OUT_OF_DEVICE_MEMORY = -2,
  VK_ERROR_DEVICE_LOST = -4,
  VK_ERROR_MEMORY_MAP_FAILED = -5,

  VK_STRUCTURE_TYPE_APPLICATION_INFO = 0,
  VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO = 1,
  VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO = 2,
  VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO = 3,
  VK_STRUCTURE_TYPE_SUBMIT_INFO = 4,
  VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO = 5,
  VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE = 6,
  VK_STRUCTURE_TYPE_FENCE_CREATE_INFO = 8,
  VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO = 11,
  VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO = 12,
  VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO = 14,
  VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO = 15,
  VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO = 16,
  VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO = 17,
  VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO = 18,
  VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO = 29,
  VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO = 30,
  VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO = 32,
  VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO = 33,
  VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO = 34,
  VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET = 35,
  VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO = 39,
  VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO = 40,
  VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO = 42,
  VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER = 45,
  VK_STRUCTURE_TYPE_MEMORY_BARRIER = 46,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2 = 1000059000,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2 = 1000059001,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES = 1000082000,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES = 1000168000,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES = 1000197000,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES = 1000211000,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES = 1000225000,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES = 1000225002,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR = 1000506000,
  VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR = 1000506001,

  VK_PHYSICAL_DEVICE_TYPE_OTHER = 0,
  VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU = 1,
  VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU = 2,
  VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU = 3,
  VK_PHYSICAL_DEVICE_TYPE_CPU = 4,
  VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR = 1,
  VK_QUEUE_COMPUTE_BIT = 2,
  VK_COMPONENT_TYPE_FLOAT16_KHR = 0,
  VK_COMPONENT_TYPE_FLOAT32_KHR = 1,
  VK_SCOPE_SUBGROUP_KHR = 3,

  VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT = 1,
  VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT = 2,
  VK_MEMORY_PROPERTY_HOST_COHERENT_BIT = 4,
  VK_MEMORY_PROPERTY_HOST_CACHED_BIT = 8,
  VK_BUFFER_USAGE_TRANSFER_SRC_BIT = 1,
  VK_BUFFER_USAGE_TRANSFER_DST_BIT = 2,
  VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT = 0x10,
  VK_BUFFER_USAGE_STORAGE_BUFFER_BIT = 0x20,

  VK_IMAGE_TYPE_2D = 1,
  VK_IMAGE_VIEW_TYPE_2D = 1,
  VK_IMAGE_LAYOUT_GENERAL = 1,
  VK_IMAGE_ASPECT_COLOR_BIT = 1,
  VK_IMAGE_USAGE_STORAGE_BIT = 8,
  VK_SAMPLE_COUNT_1_BIT = 1,
  VK_FORMAT_R16G16B16A16_SFLOAT = 97,
  VK_FORMAT_R32G32B32A32_SFLOAT = 109,

  VK_DESCRIPTOR_TYPE_STORAGE_IMAGE = 3,
  VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER = 6,
  VK_DESCRIPTOR_TYPE_STORAGE_BUFFER = 7,
  VK_SHADER_STAGE_COMPUTE_BIT = 0x20,
  VK_PIPELINE_BIND_POINT_COMPUTE = 1,
  VK_PIPELINE_CREATE_DISPATCH_BASE_BIT = 0x10,
  VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT = 2,

  VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT = 0x800,
  VK_PIPELINE_STAGE_TRANSFER_BIT = 0x1000,
  VK_PIPELINE_STAGE_HOST_BIT = 0x4000,
  VK_ACCESS_SHADER_READ_BIT = 0x20,
  VK_ACCESS_SHADER_WRITE_BIT = 0x40,
  VK_ACCESS_TRANSFER_READ_BIT = 0x800,
  VK_ACCESS_TRANSFER_WRITE_BIT = 0x1000,
  VK_ACCESS_HOST_READ_BIT = 0x2000,

  VK_QUERY_TYPE_TIMESTAMP = 2,
  VK_QUERY_RESULT_64_BIT = 1,
};

#define VK_CHAINED \
  int32_t sType;   \
  void *pNext

/* Instances and devices */

typedef struct VkApplicationInfo {
  VK_CHAINED;
  const char *pApplicationName;
  uint32_t applicationVersion;
  const char *pEngineName;
  uint32_t engineVersion, apiVersion;
} VkApplicationInfo;

typedef struct VkInstanceCreateInfo {
  VK_CHAINED;
  uint32_t flags;
  const VkApplicationInfo *pApplicationInfo;
  uint32_t enabledLayerCount;
  const char *const *ppEnabledLayerNames;
  uint32_t enabledExtensionCount;
  const char *const *ppEnabledExtensionNames;
} VkInstanceCreateInfo;

typedef struct VkExtensionProperties {
  char extensionName[256];
  uint32_t specVersion;
} VkExtensionProperties;

typedef struct VkPhysicalDeviceLimits {
  uint32_t unused0, maxImageDimension2D, unused1[5], maxStorageBufferRange, unused2;
  uint32_t maxMemoryAllocationCount, unused3;
  uint64_t unused4[2];
  uint32_t unused5[3], maxPerStageDescriptorStorageBuffers, unused6;
  uint32_t maxPerStageDescriptorStorageImages, unused7[5], maxDescriptorSetStorageBuffers;
  uint32_t unused8[26], maxComputeSharedMemorySize, maxComputeWorkGroupCount[3];
  uint32_t maxComputeWorkGroupInvocations, maxComputeWorkGroupSize[3], unused9[13];
  size_t unused10;
  uint64_t unused11[3];
  uint32_t unused12[22];
  float timestampPeriod;
  uint32_t unused13[12];
  uint64_t unused14[3];
} VkPhysicalDeviceLimits;

typedef struct VkPhysicalDeviceProperties {
  uint32_t apiVersion, driverVersion, vendorID, deviceID, deviceType;
  char deviceName[256];
  uint8_t pipelineCacheUUID[16];
  VkPhysicalDeviceLimits limits;
  uint32_t unused[5];
} VkPhysicalDeviceProperties;

typedef struct VkPhysicalDeviceProperties2 {
  VK_CHAINED;
  VkPhysicalDeviceProperties properties;
} VkPhysicalDeviceProperties2;

typedef struct VkPhysicalDeviceMaintenance3Properties {
  VK_CHAINED;
  uint32_t unused;
  uint64_t maxMemoryAllocationSize;
} VkPhysicalDeviceMaintenance3Properties;

typedef struct VkPhysicalDeviceFloatControlsProperties {
  VK_CHAINED;
  uint32_t unused0[3], shaderSignedZeroInfNanPreserveFloat32, unused1[13];
} VkPhysicalDeviceFloatControlsProperties;

typedef struct VkPhysicalDeviceSubgroupSizeControlProperties {
  VK_CHAINED;
  uint32_t minSubgroupSize, maxSubgroupSize, unused[2];
} VkPhysicalDeviceSubgroupSizeControlProperties;

typedef struct VkCooperativeMatrixPropertiesKHR {
  VK_CHAINED;
  uint32_t MSize, NSize, KSize, AType, BType, CType, ResultType, unused, scope;
} VkCooperativeMatrixPropertiesKHR;

typedef struct VkPhysicalDeviceFeatures {
  uint32_t robustBufferAccess, unused[54];
} VkPhysicalDeviceFeatures;

typedef struct VkPhysicalDeviceFeatures2 {
  VK_CHAINED;
  VkPhysicalDeviceFeatures features;
} VkPhysicalDeviceFeatures2;

typedef struct VkPhysicalDeviceShaderFloat16Int8Features {
  VK_CHAINED;
  uint32_t shaderFloat16, shaderInt8;
} VkPhysicalDeviceShaderFloat16Int8Features;

typedef struct VkPhysicalDeviceVulkanMemoryModelFeatures {
  VK_CHAINED;
  uint32_t vulkanMemoryModel, vulkanMemoryModelDeviceScope, unused;
} VkPhysicalDeviceVulkanMemoryModelFeatures;

typedef struct VkPhysicalDeviceSubgroupSizeControlFeatures {
  VK_CHAINED;
  uint32_t subgroupSizeControl, computeFullSubgroups;
} VkPhysicalDeviceSubgroupSizeControlFeatures;

typedef struct VkPhysicalDeviceCooperativeMatrixFeaturesKHR {
  VK_CHAINED;
  uint32_t cooperativeMatrix, unused;
} VkPhysicalDeviceCooperativeMatrixFeaturesKHR;

typedef struct VkQueueFamilyProperties {
  uint32_t queueFlags, queueCount, timestampValidBits, unused[3];
} VkQueueFamilyProperties;

typedef struct VkDeviceQueueCreateInfo {
  VK_CHAINED;
  uint32_t flags, queueFamilyIndex, queueCount;
  const float *pQueuePriorities;
} VkDeviceQueueCreateInfo;

typedef struct VkDeviceCreateInfo {
  VK_CHAINED;
  uint32_t flags, queueCreateInfoCount;
  const VkDeviceQueueCreateInfo *pQueueCreateInfos;
  uint32_t enabledLayerCount;
  const char *const *ppEnabledLayerNames;
  uint32_t enabledExtensionCount;
  const char *const *ppEnabledExtensionNames;
  const VkPhysicalDeviceFeatures *pEnabledFeatures;
} VkDeviceCreateInfo;

/* Memory */

typedef struct VkMemoryType {
  uint32_t propertyFlags, heapIndex;
} VkMemoryType;

typedef struct VkMemoryHeap {
  uint64_t size;
  uint32_t flags;
} VkMemoryHeap;

typedef struct VkPhysicalDeviceMemoryProperties {
  uint32_t memoryTypeCount;
  VkMemoryType memoryTypes[32];
  uint32_t memoryHeapCount;
  VkMemoryHeap memoryHeaps[16];
} VkPhysicalDeviceMemoryProperties;

typedef struct VkMemoryRequirements {
  uint64_t size, alignment;
  uint32_t memoryTypeBits;
} VkMemoryRequirements;

typedef struct VkMemoryAllocateInfo {
  VK_CHAINED;
  uint64_t allocationSize;
  uint32_t memoryTypeIndex;
} VkMemoryAllocateInfo;

typedef struct VkMappedMemoryRange {
  VK_CHAINED;
  VkHandle memory;
  uint64_t offset, size;
} VkMappedMemoryRange;

typedef struct VkBufferCreateInfo {
  VK_CHAINED;
  uint32_t flags;
  uint64_t size;
  uint32_t usage, sharingMode, queueFamilyIndexCount;
  const uint32_t *pQueueFamilyIndices;
} VkBufferCreateInfo;

typedef struct VkImageCreateInfo {
  VK_CHAINED;
  uint32_t flags, imageType, format, extent[3], mipLevels, arrayLayers, samples, tiling, usage;
  uint32_t sharingMode, queueFamilyIndexCount;
  const uint32_t *pQueueFamilyIndices;
  uint32_t initialLayout;
} VkImageCreateInfo;

typedef struct VkImageSubresourceRange {
  uint32_t aspectMask, baseMipLevel, levelCount, baseArrayLayer, layerCount;
} VkImageSubresourceRange;

typedef struct VkImageViewCreateInfo {
  VK_CHAINED;
  uint32_t flags;
  VkHandle image;
  uint32_t viewType, format, components[4];
  VkImageSubresourceRange subresourceRange;
} VkImageViewCreateInfo;

/* Pipelines and descriptors */

typedef struct VkShaderModuleCreateInfo {
  VK_CHAINED;
  uint32_t flags;
  size_t codeSize;
  const uint32_t *pCode;
} VkShaderModuleCreateInfo;

typedef struct VkPipelineCacheCreateInfo {
  VK_CHAINED;
  uint32_t flags;
  size_t initialDataSize;
  const void *pInitialData;
} VkPipelineCacheCreateInfo;

typedef struct VkDescriptorSetLayoutBinding {
  uint32_t binding, descriptorType, descriptorCount, stageFlags;
  const VkHandle *pImmutableSamplers;
} VkDescriptorSetLayoutBinding;

typedef struct VkDescriptorSetLayoutCreateInfo {
  VK_CHAINED;
  uint32_t flags, bindingCount;
  const VkDescriptorSetLayoutBinding *pBindings;
} VkDescriptorSetLayoutCreateInfo;

typedef struct VkPushConstantRange {
  uint32_t stageFlags, offset, size;
} VkPushConstantRange;

typedef struct VkPipelineLayoutCreateInfo {
  VK_CHAINED;
  uint32_t flags, setLayoutCount;
  const VkHandle *pSetLayouts;
  uint32_t pushConstantRangeCount;
  const VkPushConstantRange *pPushConstantRanges;
} VkPipelineLayoutCreateInfo;

typedef struct VkSpecializationMapEntry {
  uint32_t constantID, offset;
  size_t size;
} VkSpecializationMapEntry;

typedef struct VkSpecializationInfo {
  uint32_t mapEntryCount;
  const VkSpecializationMapEntry *pMapEntries;
  size_t dataSize;
  const void *pData;
} VkSpecializationInfo;

typedef struct VkPipelineShaderStageCreateInfo {
  VK_CHAINED;
  uint32_t flags, stage;
  VkHandle module;
  const char *pName;
  const VkSpecializationInfo *pSpecializationInfo;
} VkPipelineShaderStageCreateInfo;

typedef struct VkComputePipelineCreateInfo {
  VK_CHAINED;
  uint32_t flags;
  VkPipelineShaderStageCreateInfo stage;
  VkHandle layout, basePipelineHandle;
  int32_t basePipelineIndex;
} VkComputePipelineCreateInfo;

typedef struct VkDescriptorPoolSize {
  uint32_t type, descriptorCount;
} VkDescriptorPoolSize;

typedef struct VkDescriptorPoolCreateInfo {
  VK_CHAINED;
  uint32_t flags, maxSets, poolSizeCount;
  const VkDescriptorPoolSize *pPoolSizes;
} VkDescriptorPoolCreateInfo;

typedef struct VkDescriptorSetAllocateInfo {
  VK_CHAINED;
  VkHandle descriptorPool;
  uint32_t descriptorSetCount;
  const VkHandle *pSetLayouts;
} VkDescriptorSetAllocateInfo;

typedef struct VkDescriptorImageInfo {
  VkHandle sampler, imageView;
  uint32_t imageLayout;
} VkDescriptorImageInfo;

typedef struct VkDescriptorBufferInfo {
  VkHandle buffer;
  uint64_t offset, range;
} VkDescriptorBufferInfo;

typedef struct VkWriteDescriptorSet {
  VK_CHAINED;
  VkHandle dstSet;
  uint32_t dstBinding, dstArrayElement, descriptorCount, descriptorType;
  const VkDescriptorImageInfo *pImageInfo;
  const VkDescriptorBufferInfo *pBufferInfo;
  const VkHandle *pTexelBufferView;
} VkWriteDescriptorSet;

/* Commands */

typedef struct VkCommandPoolCreateInfo {
  VK_CHAINED;
  uint32_t flags, queueFamilyIndex;
} VkCommandPoolCreateInfo;

typedef struct VkCommandBufferAllocateInfo {
  VK_CHAINED;
  VkHandle commandPool;
  uint32_t level, commandBufferCount;
} VkCommandBufferAllocateInfo;

typedef struct VkCommandBufferBeginInfo {
  VK_CHAINED;
  uint32_t flags;
  const void *pInheritanceInfo;
} VkCommandBufferBeginInfo;

typedef struct VkMemoryBarrier {
  VK_CHAINED;
  uint32_t srcAccessMask, dstAccessMask;
} VkMemoryBarrier;

typedef struct VkImageMemoryBarrier {
  VK_CHAINED;
  uint32_t srcAccessMask, dstAccessMask, oldLayout, newLayout;
  uint32_t srcQueueFamilyIndex, dstQueueFamilyIndex;
  VkHandle image;
  VkImageSubresourceRange subresourceRange;
} VkImageMemoryBarrier;

typedef struct VkBufferCopy {
  uint64_t srcOffset, dstOffset, size;
} VkBufferCopy;

typedef struct VkQueryPoolCreateInfo {
  VK_CHAINED;
  uint32_t flags, queryType, queryCount, pipelineStatistics;
} VkQueryPoolCreateInfo;

typedef struct VkFenceCreateInfo {
  VK_CHAINED;
  uint32_t flags;
} VkFenceCreateInfo;

typedef struct VkSubmitInfo {
  VK_CHAINED;
  uint32_t waitSemaphoreCount;
  const VkHandle *pWaitSemaphores;
  const uint32_t *pWaitDstStageMask;
  uint32_t commandBufferCount;
  const VkDispatchable *pCommandBuffers;
  uint32_t signalSemaphoreCount;
  const VkHandle *pSignalSemaphores;
} VkSubmitInfo;

/* Functions, as X(result, name, parameters), by where their addresses come from. */

typedef rl_any_function vk_finder(VkDispatchable owner, const char *name);

// clang-format off
#define VK_GLOBAL_FUNCTIONS(X)                                                                     \
  X(VkResult, EnumerateInstanceExtensionProperties, const char *, uint32_t *,                      \
    VkExtensionProperties *)                                                                       \
  X(VkResult, CreateInstance, const VkInstanceCreateInfo *, const void *, VkDispatchable *)

#define VK_INSTANCE_FUNCTIONS(X)                                                                   \
  X(void, DestroyInstance, VkDispatchable, const void *)                                           \
  X(void, DestroyDevice, VkDispatchable, const void *)                                             \
  X(VkResult, EnumeratePhysicalDevices, VkDispatchable, uint32_t *, VkDispatchable *)              \
  X(VkResult, EnumerateDeviceExtensionProperties, VkDispatchable, const char *, uint32_t *,        \
    VkExtensionProperties *)                                                                       \
  X(void, GetPhysicalDeviceProperties, VkDispatchable, VkPhysicalDeviceProperties *)               \
  X(void, GetPhysicalDeviceProperties2, VkDispatchable, VkPhysicalDeviceProperties2 *)             \
  X(void, GetPhysicalDeviceFeatures2, VkDispatchable, VkPhysicalDeviceFeatures2 *)                 \
  X(void, GetPhysicalDeviceMemoryProperties, VkDispatchable, VkPhysicalDeviceMemoryProperties *)   \
  X(void, GetPhysicalDeviceQueueFamilyProperties, VkDispatchable, uint32_t *,                      \
    VkQueueFamilyProperties *)                                                                     \
  X(VkResult, CreateDevice, VkDispatchable, const VkDeviceCreateInfo *, const void *,              \
    VkDispatchable *)                                                                              \
  X(rl_any_function, GetDeviceProcAddr, VkDispatchable, const char *)

#define VK_MAKER(X, name) X(VkResult, name, VkDispatchable, const void *, const void *, VkHandle *)
#define VK_UNMAKER(X, name) X(void, name, VkDispatchable, VkHandle, const void *)
#define VK_OBJECT(X, kind) VK_MAKER(X, Create##kind) VK_UNMAKER(X, Destroy##kind)

#define VK_DEVICE_FUNCTIONS(X)                                                                     \
  VK_OBJECT(X, Buffer) VK_OBJECT(X, Image) VK_OBJECT(X, ImageView) VK_OBJECT(X, ShaderModule)      \
  VK_OBJECT(X, PipelineCache) VK_OBJECT(X, PipelineLayout) VK_OBJECT(X, DescriptorSetLayout)       \
  VK_OBJECT(X, DescriptorPool) VK_OBJECT(X, CommandPool) VK_OBJECT(X, QueryPool)                   \
  VK_OBJECT(X, Fence) VK_MAKER(X, AllocateMemory) VK_UNMAKER(X, FreeMemory)                        \
  VK_UNMAKER(X, DestroyPipeline)                                                                   \
  X(VkResult, CreateComputePipelines, VkDispatchable, VkHandle, uint32_t,                          \
    const VkComputePipelineCreateInfo *, const void *, VkHandle *)                                 \
  X(VkResult, GetPipelineCacheData, VkDispatchable, VkHandle, size_t *, void *)                    \
  X(void, GetBufferMemoryRequirements, VkDispatchable, VkHandle, VkMemoryRequirements *)           \
  X(void, GetImageMemoryRequirements, VkDispatchable, VkHandle, VkMemoryRequirements *)            \
  X(VkResult, BindBufferMemory, VkDispatchable, VkHandle, VkHandle, uint64_t)                      \
  X(VkResult, BindImageMemory, VkDispatchable, VkHandle, VkHandle, uint64_t)                       \
  X(VkResult, MapMemory, VkDispatchable, VkHandle, uint64_t, uint64_t, uint32_t, void **)          \
  X(VkResult, FlushMappedMemoryRanges, VkDispatchable, uint32_t, const VkMappedMemoryRange *)      \
  X(VkResult, InvalidateMappedMemoryRanges, VkDispatchable, uint32_t, const VkMappedMemoryRange *) \
  X(VkResult, AllocateDescriptorSets, VkDispatchable, const VkDescriptorSetAllocateInfo *,         \
    VkHandle *)                                                                                    \
  X(void, UpdateDescriptorSets, VkDispatchable, uint32_t, const VkWriteDescriptorSet *, uint32_t,  \
    const void *)                                                                                  \
  X(VkResult, AllocateCommandBuffers, VkDispatchable, const VkCommandBufferAllocateInfo *,         \
    VkDispatchable *)                                                                              \
  X(VkResult, BeginCommandBuffer, VkDispatchable, const VkCommandBufferBeginInfo *)                \
  X(VkResult, EndCommandBuffer, VkDispatchable)                                                    \
  X(void, CmdPipelineBarrier, VkDispatchable, uint32_t, uint32_t, uint32_t, uint32_t,              \
    const VkMemoryBarrier *, uint32_t, const void *, uint32_t, const VkImageMemoryBarrier *)       \
  X(void, CmdCopyBuffer, VkDispatchable, VkHandle, VkHandle, uint32_t, const VkBufferCopy *)       \
  X(void, CmdFillBuffer, VkDispatchable, VkHandle, uint64_t, uint64_t, uint32_t)                   \
  X(void, CmdBindPipeline, VkDispatchable, uint32_t, VkHandle)                                     \
  X(void, CmdBindDescriptorSets, VkDispatchable, uint32_t, VkHandle, uint32_t, uint32_t,           \
    const VkHandle *, uint32_t, const uint32_t *)                                                  \
  X(void, CmdPushConstants, VkDispatchable, VkHandle, uint32_t, uint32_t, uint32_t, const void *)  \
  X(void, CmdDispatch, VkDispatchable, uint32_t, uint32_t, uint32_t)                               \
  X(void, CmdDispatchBase, VkDispatchable, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t,       \
    uint32_t)                                                                                      \
  X(void, CmdResetQueryPool, VkDispatchable, VkHandle, uint32_t, uint32_t)                         \
  X(void, CmdWriteTimestamp, VkDispatchable, uint32_t, VkHandle, uint32_t)                         \
  X(VkResult, GetQueryPoolResults, VkDispatchable, VkHandle, uint32_t, uint32_t, size_t, void *,   \
    uint64_t, uint32_t)                                                                            \
  X(void, GetDeviceQueue, VkDispatchable, uint32_t, uint32_t, VkDispatchable *)                    \
  X(VkResult, QueueSubmit, VkDispatchable, uint32_t, const VkSubmitInfo *, VkHandle)               \
  X(VkResult, QueueWaitIdle, VkDispatchable)                                                       \
  X(VkResult, GetFenceStatus, VkDispatchable, VkHandle)                                            \
  X(VkResult, WaitForFences, VkDispatchable, uint32_t, const VkHandle *, uint32_t, uint64_t)       \
  X(VkResult, ResetFences, VkDispatchable, uint32_t, const VkHandle *)
// clang-format on

#define VK_MEMBER(result, name, ...) result (*name)(__VA_ARGS__); /* NOLINT: it is a declarator */
#define VK_NAME(result, name, ...) #name "\0"

typedef struct vk_functions {
  VK_GLOBAL_FUNCTIONS(VK_MEMBER)
  VK_INSTANCE_FUNCTIONS(VK_MEMBER)
  VK_DEVICE_FUNCTIONS(VK_MEMBER)
} vk_functions;
