/* Moves tensors to the GPU and back. Shaders write whole words, so a narrower element takes one. */

enum { STAGING_BYTES = 32 << 20, WORD_BYTES = 4 };

/* A tensor's data in the host's memory. Bytes that must stay as they are count as words. */
typedef struct host_data {
  char *at;
  int64_t bytes;
  int32_t dtype;
} host_data;

static host_data data_of(const rushlight_tensor *tensor) {
  return (host_data){tensor->data, bytes_in(tensor), tensor->dtype};
}

static int is_narrow(int32_t dtype) { return size_of(dtype) < WORD_BYTES; }

static int64_t bytes_on_gpu(host_data own) {
  return is_narrow(own.dtype) ? own.bytes / size_of(own.dtype) * WORD_BYTES : own.bytes;
}

static uint32_t word_at(host_data own, int64_t n) {
  switch (own.dtype) {
    case RL_FLOAT16: return widen_half(((const uint16_t *)own.at)[n]);
    case RL_INT16: return (uint32_t)((const int16_t *)own.at)[n];
    case RL_UINT16: return ((const uint16_t *)own.at)[n];
    case RL_INT8: return (uint32_t)((const int8_t *)own.at)[n];
    case RL_BOOL: return own.at[n] != 0;
    default: return (uint8_t)own.at[n];
  }
}

/* These bytes of it, as the GPU holds them. Past its end they are zeros. */
static void spell_for_gpu(char *to, host_data from, int64_t start, int64_t bytes) {
  const int64_t held = rl_max(rl_min(bytes_on_gpu(from) - start, bytes), 0);
  if (is_narrow(from.dtype))
    for (int64_t n = 0; n < held / WORD_BYTES; n++)
      ((uint32_t *)to)[n] = word_at(from, start / WORD_BYTES + n);
  else if (held)
    memcpy(to, from.at + start, (size_t)held);
  memset(to + held, 0, (size_t)(bytes - held));
}

/* From a mapped value, which has been shown to the host. */
static void read_mapped(gpu_value from, host_data to) {
  if (!to.bytes) return;
  const uint32_t *const words = (const uint32_t *)mapping_of(from);
  if (!is_narrow(to.dtype))
    memcpy(to.at, words, (size_t)to.bytes);
  else if (size_of(to.dtype) == 1)
    for (int64_t n = 0; n < to.bytes; n++)
      to.at[n] = (char)(to.dtype == RL_BOOL ? words[n] != 0 : words[n]);
  else
    for (int64_t n = 0; n < to.bytes / 2; n++)
      ((uint16_t *)to.at)[n] =
          (uint16_t)(to.dtype == RL_FLOAT16 ? narrow_float(words[n]) : words[n]);
}

static void write_mapped(const attempt *own, gpu_value to, host_data from, int64_t start) {
  if (!is_going(own)) return;
  spell_for_gpu(mapping_of(to), from, start, to.bytes);
  show_to_gpu(own, to);
}

/* Fills each value, through one staging buffer however many need it. Weights come with their file.
 */
static int upload_values(const attempt *own, const gpu_value *to, const host_data *from,
                         int64_t count, const source *file) {
  const attempt brief = on_behalf_of(own, &(estate){0});
  int64_t needed = 0, used = 0;
  for (int64_t n = 0; n < count; n++) needed += mapping_of(to[n]) ? 0 : gpu_aligned(to[n].bytes);
  const gpu_value staging =
      needed ? new_buffer(&brief, rl_min(needed, STAGING_BYTES), FOR_STAGING) : (gpu_value){0};
  compute_graph batch = {0};
  for (int64_t n = 0; n < count; n++) {
    if (mapping_of(to[n])) write_mapped(own, to[n], from[n], 0);
    for (int64_t start = 0; start < to[n].bytes && is_going(own) && !mapping_of(to[n]);) {
      if (used == staging.bytes && run_once(own, &batch)) batch = (compute_graph){0}, used = 0;
      const gpu_value part =
          part_of(staging, used, rl_min(to[n].bytes - start, staging.bytes - used));
      write_mapped(own, part, from[n], start);
      add_copy(&brief, &batch, part, part_of(to[n], start, part.bytes));
      start += part.bytes;
      used += gpu_aligned(part.bytes);
    }
    if (file) forget_pages(file, from[n].at, from[n].bytes);
  }
  if (needed) run_once(own, &batch);
  return end_attempt(&brief);
}

/* Gives values that the host can read: these themselves, or copies. So a download that fails has
 * changed nothing. It runs even with nothing to copy, to learn whether the device is still there.
 */
static const gpu_value *expose_values(const attempt *own, const gpu_value *values, int64_t count) {
  gpu_value *const exposed = gpu_array(own, count, sizeof *exposed);
  compute_graph copies = {0};
  for (int64_t n = 0; exposed && n < count; n++)
    exposed[n] = values[n].bytes && mapping_of(values[n]) ? values[n]
                                                          : (gpu_value){.bytes = values[n].bytes};
  if (!exposed || !house_values(own, exposed, count, FOR_STAGING)) return NULL;
  for (int64_t n = 0; n < count; n++)
    if (exposed[n].resource != values[n].resource) add_copy(own, &copies, values[n], exposed[n]);
  run_once(own, &copies);
  for (int64_t n = 0; n < count; n++)
    if (exposed[n].bytes) show_to_host(own, exposed[n]);
  return is_going(own) ? exposed : NULL;
}

/* A tensor that stays on the GPU: a state, or what a host passes from one model to the next. */
struct rl_resident {
  rl_gpu *gpu;
  atomic_int users;
  estate estate;
  gpu_value value;
  struct rl_resident *next; /* among those that a run has made */
};

void rl_drop_resident(rl_resident *own) {
  if (!own || atomic_fetch_sub(&own->users, 1) != 1) return;
  rl_gpu *const gpu = own->gpu;
  free_estate(gpu, &gpu->allocator, &own->estate);
  rl_close_gpu(gpu);
}

/* Null on failure. */
static rl_resident *new_resident(const attempt *own, host_data like) {
  const attempt its = {own->gpu, &own->gpu->allocator, own->outcome, &(estate){0}};
  const int64_t bytes = gpu_aligned(rl_max(bytes_on_gpu(like), 1));
  rl_resident *const made = gpu_array(&its, 1, sizeof *made);
  const gpu_value value = new_buffer(&its, bytes, for_tensors(own->gpu));
  if (!made || !is_going(own)) return end_attempt(&its), NULL;
  *made = (rl_resident){share_gpu(own->gpu), 1, *its.owner, value};
  return made;
}

static int download_resident(const rl_resident *from, host_data to, outcome *result) {
  const attempt own = {from->gpu, &from->gpu->allocator, result, &(estate){0}};
  const gpu_value *const exposed =
      is_usable_gpu(&own) ? expose_values(&own, &from->value, 1) : NULL;
  if (exposed) read_mapped(*exposed, to);
  return end_attempt(&own);
}
