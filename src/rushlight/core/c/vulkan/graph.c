/* A compute graph: nodes that declare how they use values. Barriers follow from that alone.
 * It is recorded once, as submissions that are each short enough for a watchdog, and replayed. */

enum {
  COMPUTE_STAGE = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
  TRANSFER_STAGE = VK_PIPELINE_STAGE_TRANSFER_BIT,
  HOST_STAGE = VK_PIPELINE_STAGE_HOST_BIT,
  WORK_A_BYTE = 4,    /* in operations */
  MOST_SLICES = 1024, /* of one dispatch */
  FENCE_SPIN_NANOSECONDS = 3000000,
};

typedef struct gpu_argument {
  gpu_value value;
  int32_t access; /* RL_GPU_READ, RL_GPU_WRITE or both */
  uint32_t type;  /* of its descriptor */
} gpu_argument;

typedef struct gpu_pipeline {
  VkHandle handle, layout, descriptors;
  rl_tile tile;
  int32_t is_sliced;
  struct gpu_pipeline *next; /* of the same shader */
} gpu_pipeline;

/* A dispatch, or with no pipeline, a copy of as much as both its arguments hold. */
typedef struct execute_node {
  const gpu_pipeline *pipeline;
  LIST(gpu_argument) arguments; /* in the order of their groups, which is that of the bindings */
  LIST(int32_t) pushed;
  int64_t workgroups, work;
  const struct gpu_dispatch *origin;
  VkHandle descriptors;
  struct execute_node *next;
} execute_node;

typedef struct compute_graph {
  execute_node *first, *last;
  int32_t dispatch_count;
  LIST(const gpu_resource *) images; /* whose contents last for one run */
} compute_graph;

typedef struct submission {
  VkDispatchable commands;
  struct submission *next;
} submission;

typedef struct replay {
  submission *first;
  VkHandle fence;
  gpu_value seal; /* a word that it sets last, since a lost device may signal the fence anyway */
  VkHandle clock; /* if it takes the time: before the first dispatch, and after each */
} replay;

/* Null on failure. */
static execute_node *add_node(const attempt *own, compute_graph *graph, int32_t argument_count) {
  execute_node *const node =
      gpu_array(own, 1, sizeof *node + (size_t)argument_count * sizeof(gpu_argument));
  if (!node) return NULL;
  node->arguments.at = (gpu_argument *)(node + 1);
  node->arguments.count = argument_count;
  *(graph->last ? &graph->last->next : &graph->first) = node;
  return graph->last = node;
}

static void add_copy(const attempt *own, compute_graph *graph, gpu_value from, gpu_value to) {
  from.bytes = to.bytes = rl_min(from.bytes, to.bytes);
  execute_node *const node = from.bytes ? add_node(own, graph, 2) : NULL;
  if (!node) return;
  node->arguments.at[0] = (gpu_argument){from, RL_GPU_READ};
  node->arguments.at[1] = (gpu_argument){to, RL_GPU_WRITE};
  node->work = WORK_A_BYTE * from.bytes;
}

static int64_t count_slices(const rl_gpu *gpu, int64_t work, int64_t workgroups) {
  const int64_t needed = divide_up(work, gpu->facts.limits.submission_work);
  return rl_max(rl_min(rl_min(needed, workgroups), MOST_SLICES), 1);
}

/* Descriptors */

static void write_descriptors(const attempt *own, VkHandle pool, execute_node *node) {
  const VkDescriptorSetAllocateInfo settings = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                                NULL, pool, 1, &node->pipeline->descriptors};
  if (!VK_DEVICE_CALL(own, AllocateDescriptorSets, &settings, &node->descriptors)) return;
  EACH (argument, node->arguments) {
    const gpu_value value = argument->value;
    const VkDescriptorImageInfo image = {0, value.resource->view, VK_IMAGE_LAYOUT_GENERAL};
    const VkDescriptorBufferInfo buffer = {value.resource->handle, (uint64_t)value.offset,
                                           (uint64_t)value.bytes};
    const VkWriteDescriptorSet write = {VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                        .dstSet = node->descriptors,
                                        .dstBinding = (uint32_t)(argument - node->arguments.at),
                                        .descriptorCount = 1,
                                        .descriptorType = argument->type,
                                        .pImageInfo = image.imageView ? &image : NULL,
                                        .pBufferInfo = image.imageView ? NULL : &buffer};
    own->gpu->vk.UpdateDescriptorSets(own->gpu->device, 1, &write, 0, NULL);
  }
}

/* Once all the nodes are there. */
static void describe_arguments(const attempt *own, const compute_graph *graph) {
  VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1},
                                  {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, 1},
                                  {VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, 1}};
  enum { KINDS = sizeof sizes / sizeof *sizes };
  if (!graph->dispatch_count) return;
  for (const execute_node *node = graph->first; node; node = node->next)
    EACH (argument, node->arguments)
      for (int n = 0; n < KINDS; n++) sizes[n].descriptorCount += sizes[n].type == argument->type;
  const VkHandle pool = VK_CREATE(
      own, DescriptorPool, VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
      .maxSets = (uint32_t)graph->dispatch_count, .poolSizeCount = KINDS, .pPoolSizes = sizes);
  for (execute_node *node = graph->first; node; node = node->next)
    if (node->pipeline) write_descriptors(own, pool, node);
}

/* Recording */

typedef struct recorder {
  const attempt *attempt;
  const vk_functions *vk;
  replay *replay;
  VkHandle pool;
  submission *current;
  int64_t work;                  /* in that */
  uint32_t stage;                /* of the last node */
  const execute_node *unordered; /* the first since the last barrier */
  int32_t unordered_count;
  uint32_t timestamps;
} recorder;

static int begin_submission(recorder *own) {
  const VkCommandBufferAllocateInfo settings = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                                .commandPool = own->pool, .commandBufferCount = 1};
  const VkCommandBufferBeginInfo start = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  if (own->current) (void)VK_CALL(own->attempt, EndCommandBuffer, own->current->commands);
  submission *const next = gpu_array(own->attempt, 1, sizeof *next);
  if (!next) return 0;
  *(own->current ? &own->current->next : &own->replay->first) = next;
  own->current = next;
  own->work = 0;
  return VK_DEVICE_CALL(own->attempt, AllocateCommandBuffers, &settings, &next->commands) &&
         VK_CALL(own->attempt, BeginCommandBuffer, next->commands, &start);
}

static int make_room_for(recorder *own, int64_t work) {
  if (own->work && own->work + work > own->attempt->gpu->facts.limits.submission_work &&
      !begin_submission(own))
    return 0;
  own->work += work;
  return 1;
}

static uint32_t writes_of(uint32_t stages) {
  return (stages & COMPUTE_STAGE ? VK_ACCESS_SHADER_WRITE_BIT : 0) |
         (stages & TRANSFER_STAGE ? VK_ACCESS_TRANSFER_WRITE_BIT : 0);
}

static uint32_t uses_of(uint32_t stage) {
  return writes_of(stage) | (stage == COMPUTE_STAGE    ? VK_ACCESS_SHADER_READ_BIT
                             : stage == TRANSFER_STAGE ? VK_ACCESS_TRANSFER_READ_BIT
                                                       : VK_ACCESS_HOST_READ_BIT);
}

/* A change of stage waits for everything, earlier submissions included. Write-after-read gets a
 * full barrier too, because some drivers drop a weaker one. An image is made ready by its own. */
static void add_barrier(recorder *own, uint32_t stage, const gpu_resource *image) {
  const uint32_t sources = stage == own->stage ? stage : COMPUTE_STAGE | TRANSFER_STAGE;
  const VkMemoryBarrier memory = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, writes_of(sources),
                                  uses_of(stage)};
  const VkImageMemoryBarrier layout = {
      VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER, .srcAccessMask = memory.srcAccessMask,
      .dstAccessMask = memory.dstAccessMask,  .newLayout = VK_IMAGE_LAYOUT_GENERAL,
      .srcQueueFamilyIndex = UINT32_MAX,      .dstQueueFamilyIndex = UINT32_MAX,
      .image = image ? image->handle : 0,     .subresourceRange = WHOLE_IMAGE};
  own->vk->CmdPipelineBarrier(own->current->commands, sources, stage, 0, 1, &memory, 0, NULL,
                              image != NULL, &layout);
  own->stage = stage;
  own->unordered_count = 0;
}

/* After many independent nodes a barrier costs little, and looking further back would not. */
static int must_wait(const recorder *own, const execute_node *node) {
  if (own->unordered_count == 256) return 1;
  for (const execute_node *earlier = own->unordered; earlier != node; earlier = earlier->next)
    EACH (theirs, earlier->arguments)
      EACH (ours, node->arguments)
        if ((theirs->access | ours->access) & RL_GPU_WRITE &&
            values_overlap(theirs->value, ours->value))
          return 1;
  return 0;
}

static void take_time(recorder *own) {
  if (own->replay->clock)
    own->vk->CmdWriteTimestamp(own->current->commands, COMPUTE_STAGE, own->replay->clock,
                               own->timestamps++);
}

/* Slices write apart, but nothing else tells the validation layers so, nor a cautious driver. */
static void record_dispatch(recorder *own, const execute_node *node, int64_t slices) {
  const vk_functions *const vk = own->vk;
  const gpu_pipeline *const pipeline = node->pipeline;
  const uint32_t workgroups = (uint32_t)divide_up(node->workgroups, slices);
  if (!own->timestamps) take_time(own);
  for (uint32_t slice = 0; slice < slices; slice++) {
    if (slice && !make_room_for(own, node->work / slices)) return;
    if (slice) add_barrier(own, COMPUTE_STAGE, NULL);
    VkDispatchable commands = own->current->commands;
    vk->CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->handle);
    vk->CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->layout, 0, 1,
                              &node->descriptors, 0, NULL);
    if (node->pushed.count)
      vk->CmdPushConstants(commands, pipeline->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                           (uint32_t)node->pushed.count * sizeof(int32_t), node->pushed.at);
    slices > 1 ? vk->CmdDispatchBase(commands, 0, slice, (uint32_t)slices - 1, workgroups, 1, 1)
               : vk->CmdDispatch(commands, workgroups, 1, 1);
  }
  take_time(own);
}

static void record_copy(const recorder *own, gpu_value from, gpu_value to) {
  const VkBufferCopy part = {(uint64_t)from.offset, (uint64_t)to.offset, (uint64_t)from.bytes};
  own->vk->CmdCopyBuffer(own->current->commands, from.resource->handle, to.resource->handle, 1,
                         &part);
}

static void record_node(recorder *own, const execute_node *node) {
  const uint32_t stage = node->pipeline ? COMPUTE_STAGE : TRANSFER_STAGE;
  const int64_t slices = node->pipeline && node->pipeline->is_sliced
                             ? count_slices(own->attempt->gpu, node->work, node->workgroups)
                             : 1;
  if (!make_room_for(own, node->work / slices)) return;
  if (stage != own->stage || (own->unordered_count && must_wait(own, node)))
    add_barrier(own, stage, NULL);
  node->pipeline ? record_dispatch(own, node, slices)
                 : record_copy(own, node->arguments.at[0].value, node->arguments.at[1].value);
  if (!own->unordered_count++) own->unordered = node;
}

/* Afterwards the host may read whatever it has written. */
static replay record_graph(const attempt *own, const compute_graph *graph, int takes_time) {
  const uint32_t timestamps = (uint32_t)graph->dispatch_count + 1;
  replay made = {.seal = new_buffer(own, sizeof(uint32_t), FOR_STAGING)};
  made.fence = VK_CREATE(own, Fence, VK_STRUCTURE_TYPE_FENCE_CREATE_INFO);
  if (takes_time)
    made.clock = VK_CREATE(own, QueryPool, VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                           .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = timestamps);
  recorder writer = {own, &own->gpu->vk, &made,
                     VK_CREATE(own, CommandPool, VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                               .queueFamilyIndex = own->gpu->queue_family)};
  if (!begin_submission(&writer)) return (replay){0};
  if (takes_time) writer.vk->CmdResetQueryPool(writer.current->commands, made.clock, 0, timestamps);
  EACH (image, graph->images) add_barrier(&writer, COMPUTE_STAGE, *image);
  for (const execute_node *node = graph->first; node && is_going(own); node = node->next)
    record_node(&writer, node);
  if (!is_going(own)) return (replay){0};
  if (writer.stage != TRANSFER_STAGE) add_barrier(&writer, TRANSFER_STAGE, NULL);
  writer.vk->CmdFillBuffer(writer.current->commands, made.seal.resource->handle, 0,
                           sizeof(uint32_t), 1);
  add_barrier(&writer, HOST_STAGE, NULL);
  return VK_CALL(own, EndCommandBuffer, writer.current->commands) ? made : (replay){0};
}

/* Running */

static int submit_replay(const attempt *own, const replay *recorded) {
  rl_acquire(&own->gpu->queue_lock);
  for (const submission *each = recorded->first; each; each = each->next) {
    const VkSubmitInfo settings = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                                   .pCommandBuffers = &each->commands};
    (void)VK_CALL(own, QueueSubmit, own->gpu->queue, 1, &settings,
                  each->next ? 0 : recorded->fence);
  }
  rl_release(&own->gpu->queue_lock);
  return is_going(own);
}

/* Waking from a blocking wait takes longer than many whole inferences on a large GPU. Any other
 * shares its power, or its very cores, with the thread that would spin. */
static int await_fence(const attempt *own, VkHandle fence) {
  const rl_gpu *const gpu = own->gpu;
  const int64_t deadline = rl_nanoseconds() + FENCE_SPIN_NANOSECONDS;
  VkResult result = VK_NOT_READY;
  while (is_discrete(gpu) && result == VK_NOT_READY && rl_nanoseconds() < deadline)
    result = gpu->vk.GetFenceStatus(gpu->device, fence);
  return succeeded(own, result) && VK_DEVICE_CALL(own, WaitForFences, 1, &fence, 1, UINT64_MAX) &&
         VK_DEVICE_CALL(own, ResetFences, 1, &fence);
}

static int is_sealed(const attempt *own, gpu_value seal) {
  show_to_host(own, seal);
  const int is_whole = *(const uint32_t *)mapping_of(seal) == 1 && !is_lost(own->gpu);
  return is_going(own) && (is_whole || succeeded(own, VK_ERROR_DEVICE_LOST));
}

/* Even if it fails, the GPU has finished with it, and so what it uses may be freed. */
static int run_replay(const attempt *own, const replay *recorded) {
  rl_gpu *const gpu = own->gpu;
  if (!is_going(own)) return 0;
  *(uint32_t *)mapping_of(recorded->seal) = 0;
  show_to_gpu(own, recorded->seal);
  if (submit_replay(own, recorded) && await_fence(own, recorded->fence) &&
      is_sealed(own, recorded->seal))
    return 1;
  rl_acquire(&gpu->queue_lock);
  succeeded(own, gpu->vk.QueueWaitIdle(gpu->queue));
  rl_release(&gpu->queue_lock);
  return 0;
}

static int run_once(const attempt *own, const compute_graph *graph) {
  const attempt brief = on_behalf_of(own, &(estate){0});
  const replay recorded = record_graph(&brief, graph, 0);
  run_replay(&brief, &recorded);
  return end_attempt(&brief);
}
