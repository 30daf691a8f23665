/* Command buffers, the work in each submission, and the loss of a device. */

PLAIN_OBJECT(CommandPool)
PLAIN_OBJECT(Fence)
PLAIN_OBJECT(QueryPool)

static VkResult AllocateCommandBuffers(VkDevice device, const VkCommandBufferAllocateInfo *info,
                                       VkCommandBuffer *made) {
  memset(made, 0, info->commandBufferCount * sizeof(VkCommandBuffer));
  const VkResult result = UNLESS_IT_FAILS(real.AllocateCommandBuffers(device, info, made));
  for (uint32_t n = 0; !result && n < info->commandBufferCount; n++)
    keep(device, made[n], info->commandPool);
  return result;
}

static VkResult BeginCommandBuffer(VkCommandBuffer commands, const VkCommandBufferBeginInfo *info) {
  object *const own = find(commands);
  own->workgroups = own->copies = own->has_run = 0;
  driver.recordings++;
  return UNLESS_IT_FAILS(real.BeginCommandBuffer(commands, info));
}

static VkResult EndCommandBuffer(VkCommandBuffer commands) {
  return UNLESS_IT_FAILS(real.EndCommandBuffer(commands));
}

static void count_workgroups(VkCommandBuffer commands, const uint32_t *base,
                             const uint32_t *count) {
  for (int axis = 0; axis < 3; axis++)
    DEMAND((uint64_t)base[axis] + count[axis] <= limits.maxComputeWorkGroupCount[axis]);
  find(commands)->workgroups += (int64_t)count[0] * count[1] * count[2];
}

static void CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  count_workgroups(commands, (uint32_t[3]){0}, (uint32_t[]){x, y, z});
  real.CmdDispatch(commands, x, y, z);
}

static void CmdDispatchBase(VkCommandBuffer commands, uint32_t base_x, uint32_t base_y,
                            uint32_t base_z, uint32_t x, uint32_t y, uint32_t z) {
  count_workgroups(commands, (uint32_t[]){base_x, base_y, base_z}, (uint32_t[]){x, y, z});
  driver.slices += base_z > 0;
  real.CmdDispatchBase(commands, base_x, base_y, base_z, x, y, z);
}

static void CmdCopyBuffer(VkCommandBuffer commands, VkBuffer source, VkBuffer target,
                          uint32_t count, const VkBufferCopy *parts) {
  find(commands)->copies += count;
  real.CmdCopyBuffer(commands, source, target, count, parts);
}

static void CmdFillBuffer(VkCommandBuffer commands, VkBuffer target, VkDeviceSize offset,
                          VkDeviceSize bytes, uint32_t word) {
  object *const own = find(commands);
  own->filled = (uint32_t *)(find(target)->data + offset), own->filling = word;
  real.CmdFillBuffer(commands, target, offset, bytes, word);
}

static void CmdPipelineBarrier(VkCommandBuffer commands, VkPipelineStageFlags before,
                               VkPipelineStageFlags after, VkDependencyFlags flags, uint32_t count,
                               const VkMemoryBarrier *memory, uint32_t buffer_count,
                               const VkBufferMemoryBarrier *buffers, uint32_t image_count,
                               const VkImageMemoryBarrier *images) {
  if (driver.drops_barriers) return;
  real.CmdPipelineBarrier(commands, before, after, flags, count, memory, buffer_count, buffers,
                          image_count, images);
}

/* For the calls that can report it. The real device is left idle, and all its memory garbage. */
static int is_lost(VkDevice device) {
  object *const own = find(device);
  if (own->is_lost || !driver.loses_device || ++driver.calls != driver.failing_call)
    return own->is_lost;
  real.DeviceWaitIdle(device);
  for (object *each = objects; each; each = each->next)
    if (each->device == device && each->properties) scramble(each);
  return own->is_lost = 1;
}

#define UNLESS_IT_IS_LOST(device, call) \
  (!is_lost(device) ? UNLESS_IT_FAILS(call) : driver.hides_loss ? VK_SUCCESS : VK_ERROR_DEVICE_LOST)

static VkResult submit(VkQueue queue, const VkSubmitInfo *info, VkFence fence) {
  DEMAND(info->commandBufferCount == 1);
  object *const own = find(*info->pCommandBuffers);
  const int is_skipped = driver.skips_work || (driver.skips_repeats && own->has_run);
  own->has_run = 1;
  driver.submissions++, driver.workgroups += own->workgroups, driver.copies += own->copies;
  if (own->workgroups > driver.most_workgroups) driver.most_workgroups = own->workgroups;
  if (driver.delay_milliseconds) usleep(1000 * (useconds_t)driver.delay_milliseconds);
  if (fence) find(fence)->is_skipped = is_skipped;
  if (is_skipped && own->filled) *own->filled = own->filling;
  return is_skipped ? VK_SUCCESS : real.QueueSubmit(queue, 1, info, fence);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *info,
                            VkFence fence) {
  DEMAND(count == 1);
  return UNLESS_IT_IS_LOST(find(queue)->device, submit(queue, info, fence));
}

static VkResult WaitForFences(VkDevice device, uint32_t count, const VkFence *fences, VkBool32 all,
                              uint64_t patience) {
  DEMAND(count == 1);
  if (find(*fences)->is_skipped) return VK_SUCCESS;
  return UNLESS_IT_IS_LOST(device, real.WaitForFences(device, count, fences, all, patience));
}

/* It waits, so that every run makes as many calls. */
static VkResult GetFenceStatus(VkDevice device, VkFence fence) {
  return WaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX);
}

static VkResult ResetFences(VkDevice device, uint32_t count, const VkFence *fences) {
  return UNLESS_IT_FAILS(real.ResetFences(device, count, fences));
}

static VkResult QueueWaitIdle(VkQueue queue) {
  return UNLESS_IT_IS_LOST(find(queue)->device, real.QueueWaitIdle(queue));
}

static VkResult GetQueryPoolResults(VkDevice device, VkQueryPool pool, uint32_t first,
                                    uint32_t count, size_t bytes, void *to, VkDeviceSize stride,
                                    VkQueryResultFlags flags) {
  return UNLESS_IT_IS_LOST(
      device, real.GetQueryPoolResults(device, pool, first, count, bytes, to, stride, flags));
}
