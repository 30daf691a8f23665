/* Whether the GPU's answer is the CPU's, and what has been found of a region on this driver. */

enum {
  UNKNOWN = 0,
  IN_FAVOUR = 'y',
  AGAINST = 'n',
  STRAYS_PER_THOUSAND = 20, /* of a tensor's elements, where a tie may go either way */
};

static char recall(const attempt *own, gpu_region *region, uint64_t key) {
  rl_acquire(&region->lock);
  const verdict *found = region->verdicts;
  while (found && found->key != key) found = found->next;
  rl_release(&region->lock);
  if (found) return found->letter;
  const rl_span note = read_note(own, region->folder, key);
  return note.bytes == 1 ? note.data[0] : (char)UNKNOWN;
}

static void remember(const attempt *own, gpu_region *region, uint64_t key, char letter) {
  const attempt aside = {own->gpu, own->from, &(outcome){0}, &region->estate};
  char note[NOTE_HEAD_BYTES + 1] = {[NOTE_HEAD_BYTES] = letter};
  write_note(own, region->folder, key, note, 1);
  rl_acquire(&region->lock);
  verdict *const made = gpu_array(&aside, 1, sizeof *made);
  if (made) *made = (verdict){key, letter, region->verdicts}, region->verdicts = made;
  rl_release(&region->lock);
}

/* Sizes that take the same pipelines are right or wrong together, but each has its own speed. */
static void make_keys(const gpu_region *region, scope *names, recording *own) {
  uint64_t key = add_to_key(region->key, &(int64_t){region->plan - region->payload.plans.at}, 8);
  EACH (dispatch, region->plan->dispatches) {
    const launch chosen = plan_launch(region, dispatch, names);
    key = add_to_key(key + (chosen.workgroups > 0) + 2 * (uint64_t)chosen.is_sliced, &chosen.tile,
                     sizeof chosen.tile);
  }
  own->rightness_key = key;
  own->speed_key =
      add_to_key(~key, own->capacities, (size_t)region->varying.count * sizeof(int64_t));
}

static int holds_floats(int32_t dtype) { return dtype == RL_FLOAT16 || dtype == RL_FLOAT32; }

static float float_at(host_data own, int64_t n) {
  return own.dtype == RL_FLOAT16 ? as_float(word_at(own, n)) : ((const float *)own.at)[n];
}

/* Rounding errs by a share of a tensor's largest element, or where all cancel, by a trace. A few
 * large elements must not excuse all the rest, which are held to the tolerance as a whole too. */
static int64_t count_stray_floats(const float *found, host_data expected, int64_t count,
                                  double tolerance) {
  const double trace = 0x1p-10;
  double largest = trace, power = trace * trace * (double)count, noise = 0;
  int64_t strays = 0;
  for (int64_t n = 0; n < count; n++) {
    const double size = __builtin_fabs(float_at(expected, n));
    if (!__builtin_isfinite(size)) continue;
    if (size > largest) largest = size;
    power += size * size;
  }
  for (int64_t n = 0; n < count; n++) {
    const double a = found[n], b = float_at(expected, n);
    if (__builtin_fabs(a - b) <= tolerance * largest)
      noise += (a - b) * (a - b);
    else
      strays += a != b && (a == a || b == b);
  }
  return noise <= tolerance * tolerance * power ? strays : count;
}

static int agrees(const gpu_payload *payload, gpu_value exposed, host_data expected) {
  const int64_t size = size_of(expected.dtype), count = expected.bytes / size;
  int64_t strays = 0;
  if (!count) return 1;
  const char *const found = mapping_of(exposed);
  if (holds_floats(expected.dtype))
    strays = count_stray_floats((const float *)found, expected, count, payload->tolerance);
  else
    for (int64_t n = 0; n < count; n++)
      strays += is_narrow(expected.dtype)
                    ? ((const uint32_t *)found)[n] != word_at(expected, n)
                    : memcmp(found + n * size, expected.at + n * size, (size_t)size) != 0;
  return strays <= (payload->has_ties ? count * STRAYS_PER_THOUSAND / 1000 : 0);
}

/* Whether it looks like a call to warm up, with all zeros or all ones, which proves little. */
static int is_blank(const workplace *place) {
  int has_many = 0;
  for (int32_t n = 0; n < place->region->handle->signature.inputs.count; n++) {
    const slot *const own = place->tensors[n];
    const char *const data = own->tensor.data;
    const int64_t size = size_of(own->tensor.dtype);
    if (is_state_slot(own) || own->bytes <= size) continue;
    if (own->mirror || memcmp(data, data + size, (size_t)(own->bytes - size)) != 0) return 0;
    has_many = 1;
  }
  return has_many;
}
