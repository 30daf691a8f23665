/* Whether the GPU's answer is the CPU's, and what has been found of a region on this driver. */

enum {
  STRAYS_PER_THOUSAND = 20, /* of an output's elements, where a tie may go either way */
  LAST_STRIKE = 3,
};

/* One call may be so ill-conditioned that no two machines agree on it. So a strike for a wrong
 * answer holds only against the same inputs, until it is the last. With neither, none is known. */
typedef struct verdict {
  int32_t is_in_favour, strikes;
  uint64_t inputs; /* a checksum of those that earned the latest strike */
} verdict;

typedef struct known_verdict {
  uint64_t key;
  verdict verdict;
  struct known_verdict *next;
} known_verdict;

static verdict recall(const attempt *own, gpu_region *region, uint64_t key) {
  verdict found = {0};
  rl_acquire(&region->lock);
  const known_verdict *known = region->verdicts;
  while (known && known->key != key) known = known->next;
  rl_release(&region->lock);
  if (known) return known->verdict;
  const rl_span note = read_note(own, region->folder, key);
  if (note.bytes == sizeof found) memcpy(&found, note.data, sizeof found);
  return found;
}

static void remember(const attempt *own, gpu_region *region, uint64_t key, verdict reached) {
  const attempt aside = {own->gpu, own->from, &(outcome){0}, &region->estate};
  char note[NOTE_HEAD_BYTES + sizeof reached];
  memcpy(note + NOTE_HEAD_BYTES, &reached, sizeof reached);
  write_note(own, region->folder, key, note, sizeof reached);
  rl_acquire(&region->lock);
  known_verdict *const made = gpu_array(&aside, 1, sizeof *made);
  if (made) *made = (known_verdict){key, reached, region->verdicts}, region->verdicts = made;
  rl_release(&region->lock);
}

/* Of those that came from the host. */
static uint64_t checksum_of_inputs(const workplace *place) {
  uint64_t sum = 0;
  for (int32_t n = 0; n < place->region->handle->signature.inputs.count; n++) {
    const slot *const own = place->tensors[n];
    if (!own->mirror)
      sum = sum * RL_HASH_STEP + rl_checksum(own->tensor.data, (size_t)own->bytes, NULL);
  }
  return sum;
}

/* Sizes that take the same pipelines are right or wrong together, but each has its own speed. */
static void make_keys(const gpu_region *region, scope *names, int32_t threads, recording *own) {
  uint64_t key = add_to_key(region->key, &(int64_t){region->plan - region->payload.plans.at}, 8);
  EACH (dispatch, region->plan->dispatches) {
    const launch chosen = plan_launch(region, dispatch, names);
    key = add_to_key(key + (chosen.workgroups > 0) + 2 * (uint64_t)chosen.is_sliced, &chosen.tile,
                     sizeof chosen.tile);
  }
  own->rightness_key = key;
  own->speed_key = add_to_key(key + (uint64_t)threads, own->capacities,
                              (size_t)region->varying.count * sizeof(int64_t));
}

static int holds_floats(int32_t dtype) { return dtype == RL_FLOAT16 || dtype == RL_FLOAT32; }

static float float_at(host_data own, int64_t n) {
  return own.dtype == RL_FLOAT16 ? as_float(word_at(own, n)) : ((const float *)own.at)[n];
}

/* Rounding errs by a share of a tensor's largest element, or where all cancel, by a trace. A few
 * large elements must not excuse all the rest, which are held to the tolerance as a whole too.
 * A mask's are huge, and the same on both sides, and excuse nothing. */
static int64_t count_stray_floats(const float *found, host_data expected, int64_t count,
                                  double tolerance) {
  const double trace = 0x1p-10, least_mask = 1e4;
  double largest = trace, power = trace * trace * (double)count, noise = 0;
  int64_t strays = 0;
  for (int64_t n = 0; n < count; n++) {
    const double size = __builtin_fabs(float_at(expected, n));
    if (!__builtin_isfinite(size) || (size >= least_mask && found[n] == float_at(expected, n)))
      continue;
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

static int agrees(const gpu_payload *payload, gpu_value exposed, host_data expected,
                  int is_output) {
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
  return strays <= (payload->has_ties && is_output ? count * STRAYS_PER_THOUSAND / 1000 : 0);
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
