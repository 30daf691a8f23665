/* Pipelines and their descriptors, held to the limits that were reported. */

/* The real module is made with each pipeline, since the real device may be unable to take it. */
typedef struct VkShaderModule_T {
  size_t count;
  uint32_t words[];
} module;

static VkResult CreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info,
                                   const VkAllocationCallbacks *heap, module **made) {
  (void)heap;
  *made = RUBBISH;
  if (fails()) return VK_ERROR_OUT_OF_HOST_MEMORY;
  DEMAND(info->codeSize % 4 == 0 && (uintptr_t)info->pCode % 4 == 0);
  module *const own = *made = malloc(sizeof *own + info->codeSize);
  own->count = info->codeSize / 4;
  memcpy(own->words, info->pCode, info->codeSize);
  if (driver.miscompiles) miscompile(own->words, own->count);
  keep(device, own, NULL);
  return VK_SUCCESS;
}

static void DestroyShaderModule(VkDevice device, module *own, const VkAllocationCallbacks *heap) {
  (void)device, (void)heap;
  forget(own);
  free(own);
}

/* Says whether the real device can run it. */
static int check_stage(VkDevice device, const VkPipelineShaderStageCreateInfo *stage) {
  const needs own =
      needs_of(stage->module->words, stage->module->count, stage->pSpecializationInfo);
  const int has_matrices = (own.abilities & bit_of("cooperativeMatrix")) != 0;
  const int has_full_subgroups =
      (stage->flags & VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT) != 0;
  DEMAND(!(own.abilities & ~find(device)->enabled));
  DEMAND(own.invocations <= limits.maxComputeWorkGroupInvocations);
  DEMAND(own.invocations <= limits.maxComputeWorkGroupSize[0]);
  DEMAND(own.shared_bytes <= limits.maxComputeSharedMemorySize);
  DEMAND(!has_matrices || has_full_subgroups);
  DEMAND(!has_full_subgroups || is_enabled(device, "computeFullSubgroups"));
  DEMAND(!stage->pNext || is_enabled(device, "subgroupSizeControl"));
  if (own.has_device_scope && is_enabled(device, "vulkanMemoryModel"))
    DEMAND(is_enabled(device, "vulkanMemoryModelDeviceScope"));
  driver.pipelines++;
  driver.pipelines_keeping_nan += (own.abilities & bit_of(FLOAT_CONTROLS)) != 0;
  driver.pipelines_with_matrices += has_matrices;
  return !has_matrices || !is_pretence(find(device)->adapter, MATRICES);
}

static VkResult CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                       const VkComputePipelineCreateInfo *info,
                                       const VkAllocationCallbacks *heap, VkPipeline *made) {
  DEMAND(count == 1);
  *made = VK_NULL_HANDLE;
  if (!check_stage(device, &info->stage) || fails()) return VK_ERROR_UNKNOWN;
  VkComputePipelineCreateInfo passed = *info;
  const VkShaderModuleCreateInfo code = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                         .codeSize = 4 * info->stage.module->count,
                                         info->stage.module->words};
  VkResult result = real.CreateShaderModule(device, &code, heap, &passed.stage.module);
  if (result) return result;
  result = real.CreateComputePipelines(device, cache, 1, &passed, heap, made);
  real.DestroyShaderModule(device, passed.stage.module, heap);
  if (!result) keep(device, *made, NULL);
  return result;
}

static void DestroyPipeline(VkDevice device, VkPipeline own, const VkAllocationCallbacks *heap) {
  forget(own);
  real.DestroyPipeline(device, own, heap);
}

static void count_cached(const VkPipelineCacheCreateInfo *info) {
  driver.cached_bytes += (int64_t)info->initialDataSize;
}

static VkResult GetPipelineCacheData(VkDevice device, VkPipelineCache own, size_t *size, void *to) {
  return UNLESS_IT_FAILS(real.GetPipelineCacheData(device, own, size, to));
}

static void check_layout(const VkPipelineLayoutCreateInfo *info) {
  DEMAND(info->setLayoutCount == 1);
  for (uint32_t n = 0; n < info->pushConstantRangeCount; n++) {
    const VkPushConstantRange pushed = info->pPushConstantRanges[n];
    DEMAND(pushed.offset + pushed.size <= limits.maxPushConstantsSize);
  }
}

static uint32_t count_of(const VkDescriptorSetLayoutCreateInfo *info, VkDescriptorType type) {
  uint32_t count = 0;
  for (uint32_t n = 0; n < info->bindingCount; n++)
    if (info->pBindings[n].descriptorType == type) count += info->pBindings[n].descriptorCount;
  return count;
}

static void check_bindings(const VkDescriptorSetLayoutCreateInfo *info) {
  const uint32_t buffers = count_of(info, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER);
  const uint32_t uniforms = count_of(info, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER);
  const uint32_t images = count_of(info, VK_DESCRIPTOR_TYPE_STORAGE_IMAGE);
  DEMAND(buffers <= limits.maxPerStageDescriptorStorageBuffers);
  DEMAND(uniforms <= limits.maxPerStageDescriptorUniformBuffers);
  DEMAND(images <= limits.maxPerStageDescriptorStorageImages);
}

CHECKED_OBJECT(PipelineCache, count_cached)
CHECKED_OBJECT(PipelineLayout, check_layout)
CHECKED_OBJECT(DescriptorSetLayout, check_bindings)
PLAIN_OBJECT(DescriptorPool)

static VkResult AllocateDescriptorSets(VkDevice device, const VkDescriptorSetAllocateInfo *info,
                                       VkDescriptorSet *made) {
  memset(made, 0, info->descriptorSetCount * sizeof(VkDescriptorSet));
  return UNLESS_IT_FAILS(real.AllocateDescriptorSets(device, info, made));
}

static void UpdateDescriptorSets(VkDevice device, uint32_t count,
                                 const VkWriteDescriptorSet *writes, uint32_t copy_count,
                                 const VkCopyDescriptorSet *copies) {
  for (const VkWriteDescriptorSet *own = writes; own < writes + count; own++) {
    const VkDescriptorBufferInfo *const span = own->pBufferInfo;
    if (own->descriptorType == VK_DESCRIPTOR_TYPE_STORAGE_BUFFER) {
      DEMAND(span->range <= limits.maxStorageBufferRange);
      DEMAND(span->offset % limits.minStorageBufferOffsetAlignment == 0);
    } else if (own->descriptorType == VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER) {
      DEMAND(span->range <= limits.maxUniformBufferRange);
      DEMAND(span->offset % limits.minUniformBufferOffsetAlignment == 0);
    }
  }
  real.UpdateDescriptorSets(device, count, writes, copy_count, copies);
}
