/* A region as all of a file's models share it: its plan, its weights and its pipelines. */

typedef struct gpu_region {
  rl_gpu *gpu;
  const char *folder; /* for notes, or null */
  uint64_t key;       /* of the payload and the driver */
  gpu_payload payload;
  const gpu_plan *plan;
  rl_terms varying;   /* the sizes that a recording is made for */
  gpu_value *weights; /* by value */

  rl_lock lock; /* over the rest, which grows as calls meet new sizes */
  estate estate;
  VkHandle cache;
  int32_t is_cache_stale;
  size_t saved_bytes;
  gpu_pipeline **pipelines; /* by shader */
  struct known_verdict *verdicts;
} gpu_region;

/* Adds the execution mode SignedZeroInfNanPreserve, which GLSL cannot ask for conditionally.
 * `to` has room for NAN_WORDS more. It gives the new length. */
enum { NAN_WORDS = 13 };
static size_t copy_spirv(uint32_t *to, rl_span code, int preserves_nan) {
  enum { HEADER_WORDS = 5, EXTENSION = 10, ENTRY_POINT = 15, EXECUTION_MODE = 16, CAPABILITY = 17 };
  enum { PRESERVING_CAPABILITY = 4466, PRESERVING_MODE = 4461 };
  static const struct {
    uint32_t capability[2], extension;
    char name[24];
  } declarations = {
      {2 << 16 | CAPABILITY, PRESERVING_CAPABILITY}, 7 << 16 | EXTENSION, "SPV_KHR_float_controls"};
  const size_t words = (size_t)code.bytes / WORD_BYTES;
  size_t at = HEADER_WORDS;
  memcpy(to, code.data, (size_t)code.bytes);
  while (at + 2 < words && (to[at] & 0xffff) == CAPABILITY) at += 2;
  const size_t first = at;
  while (at + 2 < words && (to[at] & 0xffff) != ENTRY_POINT)
    at += to[at] >> 16 ? to[at] >> 16 : words;
  if (!preserves_nan || at + 2 >= words || at + (to[at] >> 16) > words) return (size_t)code.bytes;
  const size_t second = at + (to[at] >> 16);
  const uint32_t mode[] = {4 << 16 | EXECUTION_MODE, to[at + 2], PRESERVING_MODE, 32};
  enum { MODE_WORDS = 4 };
  _Static_assert(sizeof declarations + sizeof mode == NAN_WORDS * sizeof *to, "what is added");
  memmove(to + second + NAN_WORDS, to + second, (words - second) * WORD_BYTES);
  memcpy(to + second + NAN_WORDS - MODE_WORDS, mode, sizeof mode);
  memmove(to + first + NAN_WORDS - MODE_WORDS, to + first, (second - first) * WORD_BYTES);
  memcpy(to + first, &declarations, sizeof declarations);
  return (words + NAN_WORDS) * WORD_BYTES;
}

static uint32_t descriptor_type_of(const planned_value *value) {
  return value->place == RL_GPU_IMAGE   ? VK_DESCRIPTOR_TYPE_STORAGE_IMAGE
         : value->place == RL_GPU_SIZES ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
                                        : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
}

static void make_layouts(const attempt *own, const gpu_plan *plan, const gpu_dispatch *dispatch,
                         gpu_pipeline *made) {
  VkDescriptorSetLayoutBinding bindings[RL_GPU_MOST_BINDINGS], *next = bindings;
  for (uint32_t n = 0; n < (uint32_t)dispatch->binding_count; n++)
    bindings[n] = (VkDescriptorSetLayoutBinding){n, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                 VK_SHADER_STAGE_COMPUTE_BIT};
  EACH (group, dispatch->groups)
    EACH (value, group->values)
      next++->descriptorType = descriptor_type_of(&plan->values.at[*value]);
  const VkPushConstantRange pushed = {VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                      RL_GPU_MOST_GATHERED * sizeof(int32_t)};
  made->descriptors =
      VK_CREATE(own, DescriptorSetLayout, VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                .bindingCount = (uint32_t)dispatch->binding_count, .pBindings = bindings);
  made->layout = VK_CREATE(own, PipelineLayout, VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                           .setLayoutCount = 1, .pSetLayouts = &made->descriptors,
                           .pushConstantRangeCount = 1, .pPushConstantRanges = &pushed);
}

static void open_pipeline_cache(const attempt *own, const attempt *brief, gpu_region *region) {
  const rl_span saved = read_note(brief, region->folder, region->key);
  region->saved_bytes = (size_t)saved.bytes;
  region->cache = VK_CREATE(own, PipelineCache, VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                            .initialDataSize = region->saved_bytes, .pInitialData = saved.data);
}

static int build_pipeline(const attempt *own, gpu_region *region, const gpu_dispatch *dispatch,
                          gpu_pipeline *made) {
  enum { CONSTANT_COUNT = sizeof made->tile / sizeof(int32_t) };
  const attempt brief = on_behalf_of(own, &(estate){0});
  if (!region->cache) open_pipeline_cache(own, &brief, region);
  make_layouts(own, region->plan, dispatch, made);
  const rl_span spirv = region->payload.shaders.at[dispatch->shader];
  uint32_t *const code = gpu_array(&brief, spirv.bytes / WORD_BYTES + NAN_WORDS, WORD_BYTES);
  const size_t code_bytes = code ? copy_spirv(code, spirv, own->gpu->keeps_nan) : 0;
  VkSpecializationMapEntry entries[CONSTANT_COUNT];
  for (uint32_t n = 0; n < CONSTANT_COUNT; n++)
    entries[n] = (VkSpecializationMapEntry){n, n * WORD_BYTES, WORD_BYTES};
  const VkSpecializationInfo tile = {CONSTANT_COUNT, entries, sizeof made->tile, &made->tile};
  const VkComputePipelineCreateInfo settings = {
      VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .flags = made->is_sliced ? VK_PIPELINE_CREATE_DISPATCH_BASE_BIT : 0,
      .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .flags = made->tile.subgroup
                             ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
                             : 0,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module =
                    VK_CREATE(&brief, ShaderModule, VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                              .codeSize = code_bytes, .pCode = code),
                .pName = "main", .pSpecializationInfo = made->tile.threads ? &tile : NULL},
      .layout = made->layout,
  };
  gpu_object *const object = new_gpu_object(own, own->gpu->vk.DestroyPipeline);
  if (object &&
      VK_DEVICE_CALL(own, CreateComputePipelines, region->cache, 1, &settings, NULL,
                     &made->handle) &&
      !(object->handle = made->handle)) /* some drivers say so with a code that is no error */
    give_up(own, GPU_FAULT, "cannot build a shader. Update its driver.");
  region->is_cache_stale = 1;
  return end_attempt(&brief);
}

/* It is built when it is first needed. Null on failure. */
static const gpu_pipeline *find_pipeline(const attempt *own, gpu_region *region,
                                         const gpu_dispatch *dispatch, rl_tile tile,
                                         int is_sliced) {
  const attempt shared = on_behalf_of(own, &region->estate);
  gpu_pipeline **const first = &region->pipelines[dispatch->shader];
  rl_acquire(&region->lock);
  gpu_pipeline *found = *first;
  while (found && (found->is_sliced != is_sliced || memcmp(&found->tile, &tile, sizeof tile) != 0))
    found = found->next;
  if (!found && (found = gpu_array(&shared, 1, sizeof *found))) {
    *found = (gpu_pipeline){.tile = tile, .is_sliced = is_sliced, .next = *first};
    if (build_pipeline(&shared, region, dispatch, found)) *first = found;
  }
  rl_release(&region->lock);
  return is_going(own) ? found : NULL;
}

static void save_pipelines(const attempt *own, gpu_region *region) {
  const attempt aside = {own->gpu, own->from, &(outcome){0}, &(estate){0}};
  const rl_gpu *const gpu = own->gpu;
  size_t bytes = 0;
  rl_acquire(&region->lock);
  if (is_going(own) && region->folder && region->is_cache_stale &&
      !gpu->vk.GetPipelineCacheData(gpu->device, region->cache, &bytes, NULL) &&
      bytes != region->saved_bytes) {
    char *const note = gpu_array(&aside, NOTE_HEAD_BYTES + (int64_t)bytes, 1);
    if (note &&
        !gpu->vk.GetPipelineCacheData(gpu->device, region->cache, &bytes, note + NOTE_HEAD_BYTES))
      write_note(own, region->folder, region->key, note, (int64_t)(region->saved_bytes = bytes));
  }
  region->is_cache_stale = 0;
  rl_release(&region->lock);
  end_attempt(&aside);
}
